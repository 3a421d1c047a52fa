"""The coordinator's picture of each site's likelihood, from the sums of `expansion.py`.

Let M̄ be the patients' mean information, in the covariance's shape, E = M − M̄, Δ = G − G₀ and K = (I + ΔM̄)⁻¹Δ. Then

    F(G) = F(G₀) − Σ U′(K − KEK + …)U
    g(G) = g(G₀) + m log|I + ΔM̄| − Σ tr((KE)²)/2 + …

These are exact where all patients have the same visits. Only F's corner has its second-order term.
"""

from collections.abc import Sequence
from typing import Self

import numpy as np

from wardgate.api import Array, CrossProductsOutput, Floats, Record
from wardgate_peal.expansion import NOTES, anchor, count_totals
from wardgate_peal.fitting import Evaluated, Pooled
from wardgate_peal.structure import Structure
from wardgate_peal.terms import Terms

# The trust region: the largest root mean squares of KE and KM at which the series is believed.
MOST_UNEVEN, MOST_CHANGE = 0.4, 1.2


class Series(Record):
    """One site. Slopes and curvatures are in the coordinates of K."""

    patients: int
    rows: int
    order: int  # of the totals: 0, 1 or 2
    missing: float  # the share of patients who are not in the slope matrices
    base_blur: float
    slope_blur: float
    anchored: bool  # whether the residuals were taken around the pooled coefficients
    centre: Floats
    information: Floats  # M̄
    sums: Floats
    sum_slopes: Floats
    corner_curvature: Floats
    log_determinant: float
    determinant_slopes: Floats
    change: Floats  # the mean of tr((KM)²), as a quadratic form
    unevenness: Floats  # and that of tr((KE)²)

    @classmethod
    def read(cls, output: CrossProductsOutput, terms: Terms, centre: Array, pooled: Pooled | None) -> Self:
        structure, patients, size = terms.structure, output.patients, len(terms.structure)
        order = [count_totals(structure, order) for order in range(3)].index(len(output.totals))
        if output.matrices.shape not in [(count, terms.width, terms.width) for count in (1, 1 + size)]:
            raise ValueError("the matrices do not fit the model")
        lengths = [NOTES, 1, size, len(structure.pairs[0]), size, size]
        notes, determinant, information, squares, leverage, slopes, curvature = np.split(
            output.totals, np.cumsum(lengths)
        )
        information = structure.matrix(information / structure.cells / patients)
        sums, has_slopes = output.matrices[0], len(output.matrices) > 1
        sum_slopes = output.matrices[1:].copy() if has_slopes else np.zeros((size, *sums.shape))
        missing = float(notes[2]) if has_slopes else 1.0
        bent = structure.patterns[:, None] @ information @ structure.patterns
        even = np.einsum("abij,ji->ab", bent, information)
        change, determinant_slopes, corner = even, np.zeros(size), np.zeros((size, size))
        if order:
            change, (contrast, covariance) = _symmetric(structure, squares) / patients, anchor(terms, sums, pooled)
            if missing:  # the totals cover everyone, and supply what the matrices lack
                determinant_slopes = np.tensordot(sum_slopes, covariance, 2) - leverage
                sum_slopes[:, -1, -1] += slopes - sum_slopes @ contrast @ contrast
            # Without its own total, the curvature is taken at its expectation under the model.
            corner = (change - even) * patients * (contrast @ sums @ contrast) / output.rows
            if order > 1:
                corner = _symmetric(structure, curvature) - structure.coordinates(bent) @ slopes
        return cls(
            patients=patients,
            rows=output.rows,
            order=order,
            missing=missing,
            base_blur=float(notes[0]),
            slope_blur=float(notes[1]),
            anchored=pooled is not None,
            centre=centre,
            information=information,
            sums=sums,
            sum_slopes=sum_slopes,
            corner_curvature=corner,
            log_determinant=float(determinant[0]),
            determinant_slopes=determinant_slopes,
            change=change,
            unevenness=change - even,
        )


def _symmetric(structure: Structure, upper: Array) -> Array:
    matrix = np.zeros((len(structure), len(structure)))
    matrix[structure.pairs] = matrix[structure.pairs[::-1]] = upper
    return matrix


class Network:
    """All the sites' series. A site that sent no slopes adds the same to the likelihood at every G."""

    def __init__(self, sites: Sequence[Series], structure: Structure) -> None:
        self.sites, self._structure = sites, structure
        self._stacked = {name: np.array([getattr(site, name) for site in sites]) for name in Series.model_fields}
        self.patients, self.rows = self["patients"], int(self["rows"].sum())
        self._moving = self.patients * (self["order"] > 0)
        self._region = self["unevenness"] / MOST_UNEVEN**2 + self["change"] / MOST_CHANGE**2

    def __getitem__(self, field: str) -> Array:
        return self._stacked[field]

    def information(self, covariances: Array) -> Array:
        return self["information"]

    def _steps(self, covariances: Array) -> tuple[Array, Array]:
        """The coordinates of K, and (I + ΔM̄)⁻¹."""
        shift = covariances - self["centre"]
        inverse = np.linalg.inv(np.eye(self._structure.size) + shift @ self["information"])
        return self._structure.coordinates(inverse @ shift), inverse

    def distances(self, covariances: Array) -> tuple[Array, Array, Array]:
        """The root mean squares of KM and KE at each site, and whether the trust region holds it back."""
        steps, _ = self._steps(covariances)
        change, uneven, reach = (
            np.einsum("ha,hab,hb->h", steps, form, steps).clip(0)
            for form in (self["change"], self["unevenness"], self._region)
        )
        return np.sqrt(change), np.sqrt(uneven), (reach > 1) & (self["order"] > 0)

    def at(self, covariances: Array) -> Evaluated:
        steps, inverse = self._steps(covariances)
        corner, uneven, outward = (
            np.einsum("hab,hb->ha", form, steps)
            for form in (self["corner_curvature"], self["unevenness"], self._region)
        )
        sums = self["sums"] - np.einsum("hd,hdij->hij", steps, self["sum_slopes"])
        sums[:, -1, -1] += (steps * corner).sum(axis=1)
        beyond = ((steps * outward).sum(axis=1) - 1).clip(0)
        per_patient = beyond**2 - np.linalg.slogdet(inverse).logabsdet - (steps * uneven).sum(axis=1) / 2
        total = self["log_determinant"].sum() + np.vdot(self["determinant_slopes"], steps) + self._moving @ per_patient

        def gradient(weights: Array) -> Array:
            in_steps = (
                self["determinant_slopes"]
                + self._moving[:, None] * (4 * beyond[:, None] * outward - uneven)
                - np.einsum("hij,hdij->hd", weights, self["sum_slopes"])
                + 2 * weights[:, -1, -1:] * corner
            )
            through = inverse.swapaxes(1, 2) @ self._structure.matrix(in_steps / self._structure.cells) @ inverse
            return through + self._moving[:, None, None] * (self["information"] @ inverse)

        return Evaluated(sums, float(total), gradient)
