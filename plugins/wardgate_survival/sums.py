"""Reading one model's blocks out of a `CoxOutput`."""

import numpy as np

from wardgate import api
from wardgate.api import specialised

_ROUNDING = 1e-3  # more than a total's own, in a sum that is zero
_NOISE_SDS = 5


class Sums:
    """The sums are for the gate's `columns`, whose noise is independent. `change` maps them to the model's own."""

    def __init__(self, output: specialised.CoxOutput, position: int, *, shared: bool = False) -> None:
        self._figures, self._basis, self._title = output.figures, output.bases[position], f"model {position + 1}"
        self.columns, self.k = output.columns[position], output.figures.k
        self.is_level = np.array([api.modelling.is_level(column) for column in self.columns])
        self.events, self.score = self.vector("events"), self.vector("score")
        self.information = self.matrix("information")
        self.total_events = max(float(self.events.values[0]), 1)
        self.change_with_constant, self.change = self._basis.change, self._basis.change.copy()
        self.means = self.change.T @ self.events.values / self.total_events  # of the model's columns, among the events
        if not shared:  # a constant has no part in a partial likelihood, so its sums are only noise
            self.change[0] = 0

    @property
    def is_absent(self) -> api.Array:
        """Flags the gate's columns whose score every site hid."""
        return self.score.hidden & (self.score.variances == 0)

    @property
    def is_beyond_cap(self) -> bool:
        """Whether some patient's expected events are far over the cap. Only for a partial likelihood.

        A site then adds their excess as noise to every exact sum, and states no variance for it. It shows in the
        constant's sums, which are otherwise zero.
        """
        sent = ((self.score, 0), (self.information, (0, 0)))
        return any(
            sums.exact[at] and abs(sums.values[at]) > _ROUNDING + _NOISE_SDS * np.sqrt(sums.variances[at])
            for sums, at in sent
        )

    def has(self, name: str) -> bool:
        return bool(self._figures.select(f"{self._title}, {name}: ").values.size)

    def vector(self, name: str) -> api.Estimate:
        return self._basis.vector(self._figures, f"{self._title}, {name}")

    def matrix(self, name: str) -> api.Estimate:
        return self._basis.matrix(self._figures, f"{self._title}, {name}")

    def in_own_columns(self, matrix: api.Array) -> api.Array:
        return self.change.T @ matrix @ self.change

    def made_of(self, flags: api.Array) -> api.Array:
        """Flags the model's columns that are made of any flagged column of the gate's."""
        return np.abs(self.change).T @ flags > 0
