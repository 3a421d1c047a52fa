"""All the sites' series together, within the region where they can be believed."""

from collections.abc import Sequence

import numpy as np

from wardgate.api import Array
from wardgate_peal.fitting import Evaluated
from wardgate_peal.series import Series
from wardgate_peal.structure import Structure

# The trust region: the largest root mean squares of KE and of KM. Beyond it the deviance is made to rise steeply.
MOST_UNEVEN, MOST_CHANGE = 0.3, 0.7


class Network:
    """Indexing gives a field of `Series` for all sites. A site that sent no slopes adds the same at every G."""

    def __init__(self, sites: Sequence[Series], structure: Structure) -> None:
        self._structure = structure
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
            _dot(steps, _apply(form, steps)).clip(0) for form in (self["change"], self["unevenness"], self._region)
        )
        return np.sqrt(change), np.sqrt(uneven), (reach > 1) & (self["order"] > 0)

    def at(self, covariances: Array) -> Evaluated:
        steps, inverse = self._steps(covariances)
        bend, cubic = (np.einsum("ha,habc->hbc", steps, self[name]) for name in ("bend", "cubic"))
        corner, uneven, outward, cubic = (
            _apply(form, steps)
            for form in (self["corner_curvature"], self["determinant_curvature"], self._region, cubic)
        )
        sums = self["sums"] - np.einsum("hd,hdij->hij", steps - _apply(bend.swapaxes(1, 2), steps), self["sum_slopes"])
        sums[:, -1, -1] += _dot(steps, corner)
        beyond = (_dot(steps, outward) - 1).clip(0)
        per_patient = beyond**2 - np.linalg.slogdet(inverse).logabsdet - _dot(steps, uneven) / 2
        per_site = self["log_determinant"] + _dot(steps, self["determinant_slopes"] + cubic)

        def gradient(weights: Array) -> Array:
            in_slopes = np.einsum("hij,hdij->hd", weights, self["sum_slopes"])
            in_steps = (
                self["determinant_slopes"]
                + 3 * cubic
                + self._moving[:, None] * (4 * beyond[:, None] * outward - uneven)
                + 2 * _apply(bend, in_slopes)
                - in_slopes
                + 2 * weights[:, -1, -1:] * corner
            )
            through = inverse.swapaxes(1, 2) @ self._structure.matrix(in_steps / self._structure.cells) @ inverse
            return through + self._moving[:, None, None] * (self["information"] @ inverse)

        return Evaluated(sums, float(per_site.sum() + self._moving @ per_patient), gradient)


def _apply(matrices: Array, vectors: Array) -> Array:
    return np.einsum("hab,hb->ha", matrices, vectors)


def _dot(left: Array, right: Array) -> Array:
    return np.einsum("ha,ha->h", left, right)
