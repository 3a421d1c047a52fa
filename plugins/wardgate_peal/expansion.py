"""A site's description of its likelihood around one covariance G₀, as sums over its patients.

With M = Z′V⁻¹Z and U = Z′V⁻¹W at G₀, and for the patterns D of the covariance's shape, it holds:

    matrices     F = Σ W′V⁻¹W, and Σ U′DU for each pattern
    totals       Σ log|V|, Σ tr(DM), Σ tr(DMD′M), Σ tr(ΦU′DU) for the coefficients' covariance Φ, and the
                 cubes Σ tr(DMD′MD″M)
    residuals    Σ u′Du and Σ u′DMD′u, where u = Uv for the site's best contrast v

`series.py` reads them.
"""

from functools import cached_property

import numpy as np

from wardgate.api import Array, CrossProducts, Record, Residuals, Weighting
from wardgate_peal.fitting import Pooled
from wardgate_peal.likelihood import SiteEffects
from wardgate_peal.patients import Patients, Weighted, between, times
from wardgate_peal.structure import inverse_where_known, of_eigenvalues
from wardgate_peal.terms import Terms
from wardgate_peal.totals import choices

MOST_BLUR = 0.4


class Recipe(Record):
    """Which sums to send, and how to keep them from singling anyone out. It stays at the site.

    A blur is the size of a random change to every patient's weights, in all as large as that many patients.
    None leaves those sums out.
    """

    seed: int
    base_blur: float = 0
    slope_blur: float | None = 0
    curvature_blur: float | None = 0
    cubes: bool = True
    slope_matrices: bool = True
    omitted: tuple[int, ...] = ()  # from the slope matrices only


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
        mean = self._at.information.mean(axis=-1)
        self._whitening = of_eigenvalues(lambda values: np.sqrt(inverse_where_known(values)), mean)
        self._sizes = np.sqrt(np.einsum("dij,dji->d", self._patterns @ mean, self._patterns @ mean).clip(0))

    def draft(self, recipe: Recipe) -> CrossProducts:
        at, terms, pairs = self._at, self.terms, choices(len(self._patterns), 2)
        base = self._blurred(recipe, 0, recipe.base_blur, 1) - at.uncertainty
        matrices, residuals = [self._weighting(base, plain=1)], []
        contrast, covariance = anchor(terms, self._sums(base), self._pooled)
        # Rounded up to tens, so that it counts no small group.
        missing = np.ceil(len(recipe.omitted) / 10 + 1) * 10 / self.count if recipe.omitted else 0
        notes = [self._share(recipe.base_blur), self._share(recipe.slope_blur or 0), min(missing, 1), recipe.cubes]
        totals = [np.full(self.count, note / self.count) for note in notes]
        totals += [at.log_determinants, *np.tensordot(self._patterns, at.information, 2)]
        if recipe.slope_blur is not None:
            turned = np.tensordot(self._patterns, at.information, 1)
            totals += [np.einsum("ijm,jim->m", turned[j], turned[k]) for j, k in pairs]
            totals += [*np.tensordot(self._patterns, np.einsum("iwm,jwm->ijm", at.scores, covariance @ at.scores), 2)]
            if recipe.cubes:
                twice = {(j, k): times(turned[j], turned[k]) for j, k in pairs}
                totals += [np.einsum("ijm,jim->m", twice[j, k], turned[n]) for j, k, n in choices(len(turned), 3)]
            residuals = self._slopes_blurred(recipe, 1, np.ones(self.count))
            if recipe.slope_matrices and recipe.omitted:  # with a blur of their own, or a difference would show who
                matrices += self._slopes_blurred(recipe, 2, ~np.isin(np.arange(self.count), recipe.omitted))
            elif recipe.slope_matrices:
                matrices += residuals
            if recipe.curvature_blur is not None:
                residuals = residuals + [
                    self._weighting(
                        self._seen(self._patterns[k] @ turned[j])
                        + self._blurred(recipe, (3, j, k), recipe.curvature_blur, self._sizes[j] * self._sizes[k])
                    )
                    for j, k in pairs
                ]
        return CrossProducts(
            columns=tuple(terms.columns),
            outcome=terms.outcome,
            random=terms.random,
            weightings=tuple(matrices),
            totals=np.array(totals).T,
            residuals=Residuals(coefficients=-contrast[:-1], weightings=tuple(residuals)) if residuals else None,
        )

    def _sums(self, weights: Array) -> Array:
        patients = self._at.patients
        return patients.plain + (patients.zw @ times(weights, patients.zw).swapaxes(1, 2)).sum(axis=0)

    def _seen(self, middle: Array) -> Array:
        """The weights C for which W′ZCZ′W is U′·middle·U."""
        return times(self._at.shrinkage.swapaxes(0, 1), times(middle, self._at.shrinkage))

    @cached_property
    def _slopes(self) -> list[Array]:
        return [self._seen(np.repeat(pattern[:, :, None], self.count, axis=2)) for pattern in self._patterns]

    def _slopes_blurred(self, recipe: Recipe, stream: int, included: Array) -> list[Weighting]:
        return [
            self._weighting((slope + self._blurred(recipe, (stream, j), recipe.slope_blur or 0, size)) * included)
            for j, (slope, size) in enumerate(zip(self._slopes, self._sizes, strict=True))
        ]

    def _share(self, blur: float) -> float:
        return float(min(blur / np.sqrt(self.count), MOST_BLUR))

    def _blurred(self, recipe: Recipe, stream: int | tuple[int, ...], blur: float, size: float) -> Array | float:
        """Noise in the weights that nobody else knows. With it, the other patients never cancel out of a sum."""
        if not blur:
            return 0.0
        rng = np.random.default_rng([recipe.seed, *np.atleast_1d(stream)])
        noise = rng.uniform(-1, 1, self._at.information.shape) * np.sqrt(3 / len(self._whitening))
        return self._share(blur) * size * self._seen(between(self._whitening, noise))

    def _weighting(self, weights: Array, plain: float = 0) -> Weighting:
        units = self.terms.random_units
        symmetric = (weights + weights.swapaxes(0, 1)) * (np.outer(units, units) / 2)[:, :, None]
        return Weighting(plain=plain, weights=np.moveaxis(symmetric, -1, 0))
