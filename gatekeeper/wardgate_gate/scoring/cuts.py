"""Counts of events and non-events between cuts on the predicted risk."""

from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np

from wardgate_gate.arrays import Array
from wardgate_gate.scoring import metrics
from wardgate_gate.scoring.sheets import Bin, Confusion

MOST_BINS = 10
# A cut that leaves is one of these, so that it is never a patient's own risk. They are finer for rare outcomes.
GRID = np.concatenate([np.arange(1, 100), np.arange(100, 1000, 10)]) / 1000


def confusion(risks: Array, events: Array, threshold: float) -> Confusion:
    true_negative, false_negative, false_positive, true_positive = map(
        int, np.bincount(2 * (risks >= threshold) + events, minlength=4)
    )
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


def candidate_edges(risks: Array, groups: int, taken: Sequence[float]) -> list[float]:
    """Quantiles, moved onto the grid. A cut that is already released takes the place of the nearest."""
    edges = np.unique(GRID[np.abs(GRID - quantiles(risks, groups)[:, None]).argmin(axis=1)])
    replaced = [np.abs(edges - cut).argmin() for cut in taken]
    return sorted({*np.delete(edges, replaced).tolist(), *taken})


def spaced(risks: Array, k: int) -> Array:
    """Cuts of the grid with at least k patients between any two, and beyond the outermost, whatever the outcomes."""
    cuts, left = [], len(risks)
    for cut, above in zip(GRID, metrics.at_least(risks, GRID), strict=True):
        if left - above >= k and above >= k:
            cuts.append(cut)
            left = above
    return np.array(cuts)
