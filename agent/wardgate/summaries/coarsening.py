"""The levels that several sites all kept apart. A grouping gives each code the first code of its group."""

import numpy as np

from wardgate.summaries.tally import Tally
from wardgate_gate.arrays import Array


def _flat(group: Array) -> Array:
    return (group + group.shape[1] * np.arange(len(group))[:, None]).ravel()


def join(first: Array, second: Array) -> Array:
    """Row by row, the finest grouping that splits no group of either."""
    joined, groupings = first.ravel(), (_flat(second), _flat(first))
    while True:
        before = joined
        for flat in groupings:
            least = joined.copy()
            np.minimum.at(least, flat, joined)
            joined = least[flat]
        if np.array_equal(joined, before):
            return joined.reshape(first.shape)


def join_all(group: Array) -> Array:
    """The finest grouping that splits no site's group."""
    while len(group) > 1:
        half = (len(group) + 1) // 2
        group = join(group[:half], group[-half:])
    return group[0]


def regroup(counts: Array, group: Array) -> Array:
    """Row by row, add counts up into a coarser grouping."""
    group = np.broadcast_to(group, counts.shape)
    return np.bincount(_flat(group), counts.ravel(), counts.size).reshape(counts.shape)


def apportion(tally: Tally, rounds: int = 50) -> Array:
    """Sites × codes: an estimate that splits each merged group as all the sites' patients split."""
    at_most = tally.at_most
    counts = np.ones(at_most.shape)
    for _ in range(rounds):
        shares = np.broadcast_to(counts.sum(axis=0) + 1e-12, counts.shape)
        before, counts = counts, at_most * shares / np.take_along_axis(regroup(shares, tally.group), tally.group, 1)
        if np.abs(counts - before).max(initial=0) < 0.01:
            break
    return counts
