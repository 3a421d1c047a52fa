"""What a recipient can work out about the outcomes of a held-out part, from all the figures that it was sent.

This is `drafts.isolation` with rounding taken into account. Honest models are much alike, so the exact differences
of their figures would rest on a few patients, but those differences are lost in the rounding. The recipient is taken
to know every patient's predictors. A figure is a column of weights, with a row for each indicator of each patient.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations
from typing import Self

import numpy as np

from wardgate_gate.arrays import Array
from wardgate_gate.drafts.isolation import span
from wardgate_gate.scoring.floor import Floor
from wardgate_gate.scoring.strain import Strain

LEAST_DOUBT = 1 / 3  # the variance that must remain in the best estimate of a thin count
_WIDEST_GAPS = 5
_LITTLE = 0.005


@dataclass(frozen=True, eq=False)
class Blurred:
    """One figure that is not known exactly."""

    weights: Array
    blur: float = 1.0  # the standard deviation of its rounding: half a step

    @property
    def column(self) -> Array:
        return self.weights.ravel() / self.blur

    @cached_property
    def reach(self) -> float:
        """The most that one patient moves it, in units of its blur."""
        return float(np.abs(self.weights).max(initial=0)) / self.blur


@dataclass(frozen=True, eq=False)
class Known:
    patients: int
    exact: Array  # an orthonormal basis of the sums that are known exactly
    rounded: tuple[Blurred, ...] = ()
    _begun: Array | None = field(default=None, repr=False)  # `_orthogonal` for the first few of `rounded`
    _strains: dict[int, Strain] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def nothing(cls, indicators: int, patients: int) -> Self:
        return cls(patients, np.zeros((indicators * patients, 0)))

    def with_exact(self, weights: Sequence[Array]) -> "Known":
        added = self._beyond_exact([one.ravel() for one in weights])
        added = span(added[:, np.linalg.norm(added, axis=0) > 1e-6])
        return Known(self.patients, np.hstack([self.exact, added]), self.rounded)

    def _beyond_exact(self, columns: Iterable[Array]) -> Array:
        beyond: Array = np.fromiter(columns, np.dtype((float, (len(self.exact),))))
        beyond -= beyond @ self.exact @ self.exact.T
        return beyond.T

    def with_rounded(self, figures: Sequence[tuple[Array, float]]) -> "Known":
        rounded = (*self.rounded, *(Blurred(weights, step / 2) for weights, step in figures))
        return Known(self.patients, self.exact, rounded, None if self.is_faint else self._orthogonal[0])

    @cached_property
    def is_faint(self) -> bool:
        """Whether all the rounded figures together move by under half a step for any patient, as at a large site."""
        return sum(one.reach**2 for one in self.rounded) <= 1

    @cached_property
    def _orthogonal(self) -> tuple[Array, Array]:
        """The rounded figures' part of `basis`, and the triangle that made its last columns from the newest figures.

        This is Gram–Schmidt, which costs far less than starting again for each figure that is tried.
        """
        begun = self.exact[:, :0] if self._begun is None else self._begun
        new = self._beyond_exact(one.column for one in self.rounded[begun.shape[1] :])
        overlap = begun.T @ new
        triangle = np.linalg.inv(np.linalg.cholesky(np.eye(new.shape[1]) + new.T @ new - overlap.T @ overlap))
        if not begun.size:
            return new @ triangle.T, triangle
        return np.hstack([begun, (new - begun @ overlap) @ triangle.T]), triangle

    @property
    def basis(self) -> Array:
        """The patients' rows of an orthonormal basis of all the figures, in which the rounding has rows too."""
        return np.hstack([self.exact, self._orthogonal[0]])

    def singles_out(self, k: int, caution: float = 1.0, before: "Known | None" = None) -> bool:
        """Whether m patients, fewer than k, carry over m/(m + caution) of a combination, its rounding included.

        That is a half for one patient. Caution only keeps room, so it does not stop what adds little to `before`.
        """
        strain = self._strain(k)
        if (found := strain.up_to(1 / caution)) <= 1 / caution:
            return False
        if found > 1 or before is None:
            return True
        limit = min(before._strain(k).up_to(1) + _LITTLE, 1)
        return strain.up_to(limit) > limit

    def _strain(self, k: int) -> Strain:
        if k not in self._strains:
            self._strains[k] = Strain(self.basis, self.patients, k)
        return self._strains[k]

    def peculiar(self, column: int) -> Array:
        """Indicators × patients: the part of a figure's weights that no other shares. It must be one just added."""
        columns, triangle = self._orthogonal
        first = len(self.rounded) - len(triangle)
        assert column >= first
        return (columns[:, first:] @ triangle[:, column - first]).reshape(-1, self.patients)

    def pins_thin_count(
        self, contrast: Array, happened: Array, among: Array, orders: Sequence[Array], floor: Floor, caution: float
    ) -> bool:
        """Whether the figures nearly fix the events of a group that has fewer than k of them, or of non-events.

        `contrast` makes the event from the indicators. The groups are runs of those `among`, sorted by each order.
        """
        events, floor, basis = happened[among], floor.among(among), self.basis
        columns = np.tensordot(contrast, basis.reshape(len(contrast), self.patients, basis.shape[1]), 1)[among]
        runs = [_totals_of_thin_runs(columns, events, order[among], floor) for order in orders]
        size = np.concatenate([sizes for sizes, _ in runs])
        of_exact, of_rounded = np.hsplit(np.vstack([totals for _, totals in runs]), [self.exact.shape[1]])
        variance = np.minimum(floor.k / 2 / size, 0.25)  # of one patient's outcome, in a group with few events
        before = variance * (size * (contrast @ contrast) - (of_exact**2).sum(axis=1))
        # A group that is nearly one whose count was released has little doubt to begin with.
        spare = before - caution * np.minimum(LEAST_DOUBT, before / 6) + 1e-9
        # Without the rounding a recipient would learn this much, which clears most runs.
        unsure = variance * (of_rounded**2).sum(axis=1) > spare
        return bool(unsure.any() and (self._learned(of_rounded[unsure], variance[unsure]) > spare[unsure]).any())

    def _learned(self, totals: Array, variance: Array) -> Array:
        """How much of the variance of each run's count the rounded figures explain."""
        columns = self._orthogonal[0]
        signal, turn = np.linalg.eigh(columns.T @ columns)  # the share of each axis that is not rounding
        spread = np.outer(variance, signal) + np.maximum(1 - signal, 0)
        return variance**2 * ((totals @ turn) ** 2 / spread).sum(axis=1)


def _totals_of_thin_runs(columns: Array, events: Array, order: Array, floor: Floor) -> tuple[Array, Array]:
    """With their sizes first. A run reaches one end of the order, or lies between two of its widest gaps."""
    ranked = np.argsort(order, kind="stable")
    widest = np.sort(np.argsort(np.diff(order[ranked]))[-_WIDEST_GAPS:] + 1)
    inner = np.array(list(combinations(widest.tolist(), 2)), int).reshape(-1, 2)
    every = np.arange(1, len(order) + 1)
    starts = np.concatenate([0 * every, every - 1, inner[:, 0]])
    ends = np.concatenate([every, 0 * every + len(order), inner[:, 1]])
    cases, marks = (its[ends] - its[starts] for its in (_running(events[ranked]), _running(floor.marks[ranked])))
    thin = np.minimum(cases, ends - starts - cases) < floor.for_groups(marks)
    starts, ends = starts[thin], ends[thin]
    # At a large site few patients are in any thin run, and the columns are summed over only them.
    open_runs = np.bincount(starts, minlength=len(order) + 1) - np.bincount(ends, minlength=len(order) + 1)
    inside = np.flatnonzero(open_runs.cumsum())
    running = _running(columns[ranked[inside]])
    return ends - starts, running[np.searchsorted(inside, ends)] - running[np.searchsorted(inside, starts)]


def _running(values: Array) -> Array:
    return np.cumulative_sum(values, axis=0, include_initial=True)
