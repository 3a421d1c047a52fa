"""Reading one model's blocks out of a `CoxOutput`."""

from copy import copy

import numpy as np

from wardgate import api
from wardgate.api import specialised

_ROUNDING = 1e-3  # more than a total's own, in a sum that is zero
NOISE_SDS = 3  # a sum within so many SDs of its noise counts as none
_ALARM_SDS = 5  # beyond so many, it has noise that was not stated
_DISGUISE = 0.05  # more than the share by which a site's jitter and scaling move an exact sum


class Sums:
    """The sums are for the gate's `columns`, whose noise is independent. `change` maps them to the model's own."""

    def __init__(self, output: specialised.CoxOutput, position: int, *, shared: bool = False) -> None:
        self._figures, self._basis, self._title = output.figures, output.bases[position], f"model {position + 1}"
        self.columns, self.k = output.columns[position], output.figures.k
        self.shared = shared
        self.is_level = np.array([api.modelling.is_level(column) for column in self.columns])
        self.categories = np.array([one.variable if isinstance(one, api.Level) else "" for one in self.columns])
        self.events, self.score = self.vector("events"), self.vector("score")
        self.information = self.matrix("information")
        self.total_events = max(float(self.events.values[0]), 1)
        self.change_with_constant, self.change = self._basis.change, self._basis.change.copy()
        if not shared:  # a constant has no part in a partial likelihood, so its sums are only noise
            self.change[0] = 0

    def with_estimates(self, events: api.Estimate, score: api.Estimate, information: api.Estimate) -> "Sums":
        changed = copy(self)
        changed.events, changed.score, changed.information = events, score, information
        return changed

    @property
    def means(self) -> api.Array:
        """Of the model's columns, among the events."""
        return self.change_with_constant.T @ self.events.values / self.total_events

    @property
    def is_absent(self) -> api.Array:
        """Flags the gate's columns whose score every site hid."""
        return self.score.hidden & (self.score.variances == 0)

    @property
    def is_beyond_cap(self) -> bool:
        """Whether some patient's expected events are far over the cap.

        A site then adds their excess as noise to every exact sum, and states no variance for it. In a partial
        likelihood it shows in the constant's sums, which are otherwise zero.
        """
        if self.shared:
            return self._is_inconsistent()
        sent = ((self.score, 0), (self.information, (0, 0)))
        return any(
            sums.exact[at] and abs(sums.values[at]) > _ROUNDING + _ALARM_SDS * np.sqrt(sums.variances[at])
            for sums, at in sent
        )

    def _is_inconsistent(self) -> bool:
        """A full likelihood's information is never negative, and its first row and the score add up to the events."""
        score, information, events = self.score, self.information, self.events
        exact = np.flatnonzero(score.exact & information.exact.diagonal() & information.exact[0] & ~events.hidden)
        if not len(exact):
            return False
        block, expected = np.ix_(exact, exact), information.values[0]
        noise = np.sqrt(score.variances + information.variances[0] + events.variances)
        is_off = np.abs(score.values + expected - events.values) > _ALARM_SDS * noise + _DISGUISE * np.abs(expected)
        slack = _ROUNDING * len(exact) + _ALARM_SDS * np.sqrt(information.variances[block].sum())
        is_negative = information.exact[block].all() and np.linalg.eigvalsh(information.values[block])[0] < -slack
        return bool(is_off[exact].any() or is_negative)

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
