"""What a recipient can work out about the outcomes of a held-out part, from all the figures that it was sent.

This is `drafts.isolation` with rounding taken into account. Honest models are much alike, so the exact differences
of their figures would rest on a few patients, but those differences are lost in the rounding. The recipient is taken
to know every patient's predictors. A figure is a column of weights, with a row for each indicator of each patient.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations
from typing import Self

import numpy as np

from wardgate_gate.arrays import Array
from wardgate_gate.drafts.isolation import span
from wardgate_gate.scoring.floor import Floor

LEAST_DOUBT = 1 / 3  # the variance that must remain in the best estimate of a thin count
_WIDEST_GAPS = 5
_LITTLE = 0.005


@dataclass(frozen=True, eq=False)
class Known:
    patients: int
    exact: Array  # an orthonormal basis of the sums that are known exactly
    rounded: Array  # the weights of the others, in standard deviations of their rounding: half steps
    _strains: dict[int, float] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def nothing(cls, indicators: int, patients: int) -> Self:
        return cls(patients, np.zeros((indicators * patients, 0)), np.zeros((indicators * patients, 0)))

    def with_exact(self, weights: Sequence[Array]) -> "Known":
        added = self._beyond_exact(np.column_stack([one.ravel() for one in weights]))
        added = span(added[:, np.linalg.norm(added, axis=0) > 1e-6])
        return Known(self.patients, np.hstack([self.exact, added]), self.rounded)

    def _beyond_exact(self, columns: Array) -> Array:
        return columns - self.exact @ (self.exact.T @ columns)

    def with_rounded(self, figures: Sequence[tuple[Array, float]]) -> "Known":
        columns = (weights.ravel() / (step / 2) for weights, step in figures)
        return Known(self.patients, self.exact, np.column_stack([self.rounded, *columns]))

    @cached_property
    def is_faint(self) -> bool:
        """Whether all the rounded figures together move by under half a step for any patient, as at a large site."""
        return bool((np.abs(self.rounded).max(axis=0, initial=0) ** 2).sum() <= 1)

    @cached_property
    def _axes(self) -> tuple[Array, Array, Array]:
        """What the rounded figures add to the exact ones: orthogonal columns, their squared lengths, and the turn."""
        added = self._beyond_exact(self.rounded)
        strengths, turn = np.linalg.eigh(added.T @ added)
        return added @ turn, np.maximum(strengths, 0), turn

    @property
    def basis(self) -> Array:
        """The patients' rows of an orthonormal basis of all the figures, in which the rounding has rows too."""
        axes, strengths, _ = self._axes
        return np.hstack([self.exact, axes / np.sqrt(strengths + 1)])

    def singles_out(self, k: int, caution: float = 1.0, before: "Known | None" = None) -> bool:
        """Whether m patients, fewer than k, carry over m/(m + caution) of a combination, its rounding included.

        That is a half for one patient. Caution only keeps room, so it does not stop what adds little to `before`.
        """
        strain = self._strain(k)
        return strain > 1 or (strain * caution > 1 and (before is None or strain > before._strain(k) + _LITTLE))

    def _strain(self, k: int) -> float:
        if k not in self._strains:
            self._strains[k] = self._search(k)
        return self._strains[k]

    def _search(self, k: int) -> float:
        """The greatest odds of a group's share, over its size; any figure above 1 will do for one that is too great.

        Groups of over a quarter of the part are left to `pins_thin_count`.
        """
        basis = self.basis
        sizes = np.arange(1, min(k - 1, max(self.patients // 4, 1)) + 1)
        leverage = np.einsum("ij,ij->i", basis, basis)
        # A group with a strain of ½ has a member who carries this much, so most large sites need no search.
        by_indicator = leverage.reshape(-1, self.patients)
        suspects = np.flatnonzero(by_indicator.sum(axis=0) > 1 / (sizes[-1] + 2))
        if not suspects.size:
            return 0.0
        strain = 0.0
        directions = basis[by_indicator[:, suspects].argmax(axis=0) * self.patients + suspects]
        for _ in range(6):  # from each suspect, move to the combination that its heaviest patients carry best
            directions /= np.maximum(np.linalg.norm(directions, axis=1, keepdims=True), 1e-300)
            combined = (directions @ basis.T).reshape(len(directions), -1, self.patients)
            carried = (combined**2).sum(axis=1)
            heaviest = -np.sort(np.partition(-carried, len(sizes) - 1)[:, : len(sizes)])
            shares = heaviest.cumsum(axis=1).max(axis=0)
            strain = max(strain, (shares / np.maximum(1 - shares, 1e-12) / sizes).max() - 1e-9)
            if strain > 1:
                break
            directions = (combined * (carried >= heaviest[:, -1:])[:, None]).reshape(len(directions), -1) @ basis
        return strain

    def peculiar(self, column: int) -> Array:
        """Indicators × patients: the part of a rounded figure's weights that no other figure shares."""
        axes, strengths, turn = self._axes
        return (axes @ (turn[column] / (strengths + 1))).reshape(-1, self.patients)

    def pins_thin_count(
        self, contrast: Array, happened: Array, among: Array, orders: Sequence[Array], floor: Floor, caution: float
    ) -> bool:
        """Whether the figures nearly fix the events of a group that has fewer than k of them, or of non-events.

        `contrast` makes the event from the indicators. The groups are runs of those `among`, sorted by each order.
        """
        (axes, strengths, _), k = self._axes, floor.k
        exact, added = (
            np.tensordot(contrast, part.reshape(len(contrast), self.patients, part.shape[1]), 1)[among]
            for part in (self.exact, axes)
        )
        columns = np.column_stack([np.ones(len(exact)), happened[among], floor.marks[among], exact, added])
        totals = np.vstack([_totals_of_thin_runs(columns, order[among], floor) for order in orders])
        size, (of_exact, of_added) = totals[:, 0], np.hsplit(totals[:, 3:] ** 2, [exact.shape[1]])
        variance = np.minimum(k / 2 / size, 0.25)  # of one patient's outcome, in a group with few events
        before = variance * (size * (contrast @ contrast) - of_exact.sum(axis=1))
        learned = variance**2 * (of_added / (np.outer(variance, strengths) + 1)).sum(axis=1)
        # A group that is nearly one whose count was released has little doubt to begin with.
        return bool((before - learned < caution * np.minimum(LEAST_DOUBT, before / 6) - 1e-9).any())


def _totals_of_thin_runs(columns: Array, order: Array, floor: Floor) -> Array:
    """A run reaches one end of the order, or lies between two of its widest gaps. Columns begin: 1, event, mark."""
    ranked = np.argsort(order, kind="stable")
    widest = np.sort(np.argsort(np.diff(order[ranked]))[-_WIDEST_GAPS:] + 1)
    inner = np.array(list(combinations(widest, 2)), int).reshape(-1, 2)
    every = np.arange(1, len(order) + 1)
    starts = np.concatenate([0 * every, every - 1, inner[:, 0]])
    ends = np.concatenate([every, 0 * every + len(order), inner[:, 1]])
    counts = _running(columns[:, :3].take(ranked, axis=0))
    sizes, events, marks = (counts.take(ends, axis=0) - counts.take(starts, axis=0)).T
    thin = np.minimum(events, sizes - events) < floor.for_groups(marks)
    starts, ends = starts[thin], ends[thin]
    # At a large site few patients are in any thin run, and the other columns are summed over only them.
    open_runs = np.bincount(starts, minlength=len(counts)) - np.bincount(ends, minlength=len(counts))
    inside = np.flatnonzero(open_runs.cumsum())
    running = _running(columns[ranked[inside]])
    return running[np.searchsorted(inside, ends)] - running[np.searchsorted(inside, starts)]


def _running(columns: Array) -> Array:
    return np.vstack([np.zeros(columns.shape[1]), columns.cumsum(axis=0)])
