"""The likelihood from sums by site: each site's is a series around the G₀ at which it took them.

With U = Z′V⁻¹W and M = Z′V⁻¹Z for each of m patients, let M̄ be the mean of M in the covariance's shape, E = M − M̄,
Δ = G − G₀ and K = (I + ΔM̄)⁻¹Δ. Then

    F(G) = F(G₀) − Σ U′(K − KEK + …)U
    Σ log|V(G)| = Σ log|V(G₀)| + m log|I + ΔM̄| − Σ tr((KE)²)/2 + …

The first terms are exact where all patients have the same visits. Σ U′KEKU would single patients out, so it is taken
at its expectation given the visits.
"""

from collections.abc import Sequence
from typing import Self

import numpy as np

from wardgate.api import Array, Floats, Record
from wardgate.api.specialised import random_effects
from wardgate_peal.fitting import Evaluated
from wardgate_peal.released import ReleasedSums
from wardgate_peal.structure import Structure, inverse_where_known

# The trust region: the largest root mean squares of KE and of KM. Beyond it the deviance is made to rise steeply.
MAX_UNEVEN, MAX_CHANGE = 0.3, 0.7
SMALL_SITE = 30  # with so few patients the slopes' noise is about their own size, which halves the region
MIN_SHARE = 0.2  # of F, in any direction. Noise in the slopes could otherwise take it to zero
# A blur is scaled to the outcome's whole variation, which is about this many times a visit's own.
BLUR_IN_RESIDUALS = 2.0


class Series(Record):
    """One site's polynomials in the coordinates of K."""

    released: ReleasedSums
    centre: Floats  # G₀
    blurs: Floats  # of F, in standard errors, and of its slopes, as a share
    own_contrast: Floats  # of the site alone
    anchor: Floats  # the contrast that the noise on counts leaves as it is
    information: Floats  # M̄
    slopes: Floats  # of F
    curvature: Floats  # the mean of tr((KE)²)
    residual_curvature: Floats  # Σ U′KEKU for the residuals, at its expectation
    change: Floats  # the mean square size of KM, as a quadratic form
    unevenness: Floats  # and that of KE

    @classmethod
    def around(
        cls, centre: Array, coefficients: Array, sums: ReleasedSums, blur: Sequence[float] | None, structure: Structure
    ) -> Self:
        """`coefficients` are the task's, and `blur` is the noise that the gate added to F and to its slopes."""
        patients, (first, *_, last) = sums.patients, np.eye(len(sums.sums))
        own = np.append(-np.linalg.pinv(sums.sums[:-1, :-1], hermitian=True) @ sums.sums[:-1, -1], 1)
        anchor = np.append(-coefficients, 1) if coefficients[1:].any() else own
        anchor = anchor - first * (sums.sums[0] @ anchor) / sums.sums[0, 0]  # with the site's own intercept
        information = structure.covariance(sums.traces / structure.cells / patients)
        products = structure.coordinates(structure.patterns[:, None] @ information @ structure.patterns)  # KM̄K
        even = patients * products @ structure.traces(information)
        uneven = sums.squares - even
        blurs = BLUR_IN_RESIDUALS * np.array(blur or (0, 0)) / np.sqrt(patients)
        # The slopes' products with the site's own residuals are shrunk to zero, as far as they are noise.
        noisy = (sums.slopes @ own * (1 - last)) * blurs[1] ** 2 / (1 + blurs[1] ** 2)
        slopes = sums.slopes - noisy[:, None] * last[:, None] - noisy[..., None] * last
        slopes[:, -1, -1] += 2 * noisy @ anchor
        change = (even + _absolute(uneven, even)) / patients
        return cls(
            released=sums,
            centre=centre,
            blurs=blurs,
            own_contrast=own,
            anchor=anchor,
            information=information,
            slopes=slopes,
            curvature=uneven / patients,
            residual_curvature=uneven * (own @ sums.sums @ own) / sums.rows,
            change=change + np.diag(change.diagonal()),  # each slope's own noise does not cancel where the slopes do
            unevenness=_absolute(uneven, even) / patients,
        )


def _absolute(form: Array, unit: Array) -> Array:
    """Where one variance rises and another falls, tr((KE)²) can cancel though KE is large. This form cannot."""
    if not form.any():
        return form
    root = random_effects.of_eigenvalues(lambda values: 1 / np.sqrt(inverse_where_known(values)), unit)
    return root @ random_effects.of_eigenvalues(np.abs, np.linalg.solve(root, np.linalg.solve(root, form).T)) @ root


class SeriesLikelihood:
    """All the sites' series. Indexing gives a field for all of them. A site with full noise adds the same at any G."""

    def __init__(self, sites: Sequence[Series], structure: Structure) -> None:
        self._structure = structure
        fields = Series.model_fields.keys() - {"released"}
        self._stacked = {name: np.array([getattr(site, name) for site in sites]) for name in fields}
        self._stacked["sums"] = np.array([site.released.sums for site in sites])
        self.patients = np.array([site.released.patients for site in sites])
        self.rows = sum(site.released.rows for site in sites)
        self._log_determinant = sum(site.released.log_determinant for site in sites)
        max_change = MAX_CHANGE * self.patients / (self.patients + SMALL_SITE)
        self._region = self["unevenness"] / MAX_UNEVEN**2 + self["change"] / max_change[:, None, None] ** 2

    def __getitem__(self, field: str) -> Array:
        return self._stacked[field]

    def information(self, covariances: Array) -> Array:
        has_none = np.einsum("hii->h", self["information"]) == 0
        return self["information"] + has_none[:, None, None] * np.eye(self._structure.size)

    def _steps(self, covariances: Array) -> tuple[Array, Array]:
        """The coordinates of K, and (I + ΔM̄)⁻¹."""
        shift = covariances - self["centre"]
        inverse = np.linalg.inv(np.eye(self._structure.size) + shift @ self["information"])
        return self._structure.coordinates(inverse @ shift), inverse

    def distances(self, covariances: Array) -> tuple[Array, Array, Array]:
        """The root mean squares of KM and KE at each site, and whether the trust region holds it back."""
        steps, _ = self._steps(covariances)
        change, uneven, reach = (
            np.vecdot(steps, np.matvec(form, steps)).clip(0)
            for form in (self["change"], self["unevenness"], self._region)
        )
        return np.sqrt(change), np.sqrt(uneven), reach > 1

    def at(self, covariances: Array) -> Evaluated:
        steps, inverse = self._steps(covariances)
        of_residuals, uneven, outward = (
            np.matvec(form, steps) for form in (self["residual_curvature"], self["curvature"], self._region)
        )
        sums = self["sums"] - np.einsum("hd,hdij->hij", steps, self["slopes"])
        sums[:, -1, -1] += np.vecdot(steps, of_residuals)
        np.linalg.cholesky(sums - MIN_SHARE * self["sums"] + 1e-9 * np.eye(len(sums[0])))  # raises beyond that
        beyond = (np.vecdot(steps, outward) - 1).clip(0)
        per_patient = beyond**2 - np.linalg.slogdet(inverse).logabsdet - np.vecdot(steps, uneven) / 2

        def gradient(weights: Array) -> Array:
            in_steps = (
                self.patients[:, None] * (4 * beyond[:, None] * outward - uneven)
                - np.einsum("hij,hdij->hd", weights, self["slopes"])
                + 2 * weights[:, -1, -1:] * of_residuals
            )
            through = inverse.swapaxes(1, 2) @ self._structure.matrix(in_steps / self._structure.cells) @ inverse
            return through + self.patients[:, None, None] * (self["information"] @ inverse)

        return Evaluated(sums, float(self._log_determinant + self.patients @ per_patient), gradient)
