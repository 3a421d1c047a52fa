"""Counts of events and non-events between cuts on the predicted risk."""

from collections.abc import Iterable
from itertools import pairwise

import numpy as np

from wardgate_gate.arrays import Array
from wardgate_gate.scoring import metrics
from wardgate_gate.scoring.sheets import Bin, Confusion

MOST_BINS = 10
# A cut that leaves is one of these, so that it is never a patient's own risk. They are finer for rare outcomes.
GRID = np.concatenate([np.arange(1, 100), np.arange(100, 1000, 10)]) / 1000


def between(risks: Array, events: Array, cuts: Iterable[float]) -> Array:
    """A row for each interval, from the lowest: its non-events and its events."""
    edges = sorted(cuts)
    cells = 2 * np.searchsorted(edges, risks, "right") + events
    return np.bincount(cells, minlength=2 * len(edges) + 2).reshape(-1, 2)


def confusion(risks: Array, events: Array, threshold: float) -> Confusion:
    (true_negative, false_negative), (false_positive, true_positive) = between(risks, events, [threshold]).tolist()
    return Confusion(
        threshold=threshold,
        true_positive=true_positive,
        false_positive=false_positive,
        false_negative=false_negative,
        true_negative=true_negative,
    )


def bins(risks: Array, events: Array, cuts: Iterable[float]) -> tuple[Bin, ...]:
    spans = ((start, (risks >= start) & (risks < end)) for start, end in pairwise([0.0, *sorted(cuts), np.inf]))
    return tuple(
        Bin(start=start, risk=risks[inside].mean(), patients=int(inside.sum()), events=int(events[inside].sum()))
        for start, inside in spans
        if inside.any()
    )


def quantiles(risks: Array, groups: int) -> Array:
    return np.unique(np.quantile(risks, np.arange(1, groups) / groups))


def on_grid(cuts: Array) -> list[float]:
    return np.unique(GRID[np.abs(GRID - cuts[:, None]).argmin(axis=1)]).tolist()


def spaced(risks: Array, k: int) -> Array:
    """Cuts of the grid with at least k patients between any two, and beyond the outermost, whatever the outcomes."""
    cuts, left = [], len(risks)
    for cut, above in zip(GRID, metrics.at_least(risks, GRID), strict=True):
        if left - above >= k and above >= k:
            cuts.append(cut)
            left = above
    return np.array(cuts)
