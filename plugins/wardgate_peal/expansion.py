"""A site's description of its likelihood around one covariance G₀, as sums over its patients.

With M = Z′V⁻¹Z and U = Z′V⁻¹W at G₀, and for the patterns D of the covariance's shape, it holds:

    matrices     F = Σ W′V⁻¹W, and Σ U′DU for each pattern
    totals       Σ log|V|, Σ tr(DM), Σ tr(DMD′M), Σ tr(ΦU′DU) for the coefficients' covariance Φ, and the
                 cubes Σ tr(DMD′MD″M)
    residuals    Σ u′Du and Σ u′DMD′u, where u = Uv for the site's best contrast v

`series.py` reads them.
"""

import numpy as np

from wardgate.api import Array, CrossProducts, Record, Residuals, Weighting
from wardgate_peal.blurring import Blur
from wardgate_peal.fitting import Pooled
from wardgate_peal.likelihood import SiteEffects
from wardgate_peal.patients import Patients, Weighted, times
from wardgate_peal.terms import Terms
from wardgate_peal.totals import choices


class Recipe(Record):
    """Which sums to send, and how to keep them from singling anyone out. It stays at the site.

    A blur is the size of a random change to every patient's weights, in all as large as that many patients.
    None leaves those sums out.
    """

    seed: int
    base_blur: float = 0
    slope_blur: float | None = None  # of the residuals' first-order totals
    matrix_blur: float | None = None  # of the first-order matrices
    omitted: tuple[int, ...] = ()  # from those matrices only
    curvature_blur: float | None = None
    cubes: bool = False
    stays: bool = False  # at the second exchange's G₀, in the third


def anchor(terms: Terms, sums: Array, pooled: Pooled | None) -> tuple[Array, Array]:
    """The site's best contrast and its covariance. The coordinator can find them too, from the site's F."""
    if pooled:
        layout = terms.layout(pooled.sites)
        effects = SiteEffects(sums, layout.site, layout.site_structure.matrix(pooled.site_covariance))
        return effects.within @ pooled.contrast, effects.spread(pooled.covariance * layout.restricted)
    covariance, sizes = np.zeros_like(sums), np.abs(sums.diagonal()[:-1])
    # The ridge keeps columns that are collinear at this site from amplifying the sums' rounding.
    covariance[:-1, :-1] = np.linalg.inv(sums[:-1, :-1] + np.diag(1e-5 * sizes + 1e-12 * sizes.max()))
    return np.eye(len(sums))[-1] - covariance @ sums[-1], covariance


class Expansion:
    def __init__(self, terms: Terms, patients: Patients, centre: Array, pooled: Pooled | None) -> None:
        self.terms, self.count, self._pooled = terms, patients.count, pooled
        self._at, self._patterns = Weighted(patients, centre), terms.structure.patterns
        self._pairs = choices(len(self._patterns), 2)
        self._turned = np.tensordot(self._patterns, self._at.information, 1)  # DM
        self._blur = Blur(self._at.information, self._patterns)

    def draft(self, recipe: Recipe) -> CrossProducts:
        terms, zw = self.terms, self._at.patients.zw
        base = self._seen(self._blur.noise((recipe.seed, 0), recipe.base_blur, 0)) - self._at.uncertainty
        sums = self._at.patients.plain + (zw @ times(base, zw).swapaxes(1, 2)).sum(axis=0)
        contrast, covariance = anchor(terms, sums, self._pooled)
        matrices, residuals = [self._weighting(base, plain=1)], []
        if recipe.slope_blur is not None:
            residuals = self._slopes((recipe.seed, 1), recipe.slope_blur, ())
        if recipe.matrix_blur is not None:
            matrices += self._slopes((recipe.seed, 2), recipe.matrix_blur, recipe.omitted)
        if recipe.curvature_blur is not None:
            noise = self._blur.noise((recipe.seed, 3), recipe.curvature_blur, 2)
            middles = (self._patterns[k] @ self._turned[j] + noise[j, k] for j, k in self._pairs)
            residuals = residuals + [self._weighting(self._seen(middle)) for middle in middles]
        return CrossProducts(
            columns=tuple(terms.columns),
            outcome=terms.outcome,
            random=terms.random,
            weightings=tuple(matrices),
            totals=np.array(self._totals(recipe, covariance)).T,
            residuals=Residuals(coefficients=-contrast[:-1], weightings=tuple(residuals)) if residuals else None,
        )

    def _totals(self, recipe: Recipe, covariance: Array) -> list[Array]:
        """In the order of `totals.py`."""
        at, turned = self._at, self._turned
        # Rounded up past the next ten, so that it counts no small group.
        omitted = np.ceil(len(recipe.omitted) / 10 + 1) * 10 / self.count if recipe.omitted else 0
        blurs = (self._blur.share(blur or 0) for blur in (recipe.base_blur, recipe.slope_blur, recipe.matrix_blur))
        notes = [*blurs, omitted, recipe.stays, recipe.cubes]
        totals = [np.full(self.count, note / self.count) for note in notes]
        totals += [at.log_determinants, *np.einsum("diim->dm", turned)]
        if recipe.slope_blur is not None:
            totals += [np.einsum("ijm,jim->m", turned[j], turned[k]) for j, k in self._pairs]
            totals += [*np.tensordot(self._patterns, np.einsum("iwm,jwm->ijm", at.scores, covariance @ at.scores), 2)]
        if recipe.cubes:
            twice = {(j, k): times(turned[j], turned[k]) for j, k in self._pairs}
            totals += [np.einsum("ijm,jim->m", twice[j, k], turned[n]) for j, k, n in choices(len(turned), 3)]
        return totals

    def _slopes(self, seed: tuple[int, int], blur: float, omitted: tuple[int, ...]) -> list[Weighting]:
        included = ~np.isin(np.arange(self.count), omitted)
        middles = (self._patterns[..., None] + self._blur.noise(seed, blur, 1)) * included
        return [self._weighting(self._seen(middle)) for middle in middles]

    def _seen(self, middle: Array) -> Array:
        """The weights C for which W′ZCZ′W is U′·middle·U."""
        return times(self._at.shrinkage.swapaxes(0, 1), times(middle, self._at.shrinkage))

    def _weighting(self, weights: Array, plain: float = 0) -> Weighting:
        units = self.terms.random_units
        symmetric = (weights + weights.swapaxes(0, 1)) * (np.outer(units, units) / 2)[:, :, None]
        return Weighting(plain=plain, weights=np.moveaxis(symmetric, -1, 0))
