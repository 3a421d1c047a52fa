"""Levels with almost no events, as the first round's sums show them."""

import math
from collections.abc import Sequence

import numpy as np

from wardgate import api
from wardgate_survival.sums import NOISE_SDS, Sums


def new_references(columns: Sequence[api.Column], sums: Sums) -> tuple[int, ...]:
    """Where a category's first level shows neither events nor expected events, its largest serves as the reference.

    It refuses a first or largest level that has only expected events: the others' hazard ratios would run away.
    """
    if not sums.score.exact.any():
        return ()
    change, references = sums.change_with_constant, []
    levels = {at: column.variable for at, column in enumerate(columns) if isinstance(column, api.Level)}
    for name in dict.fromkeys(levels.values()):
        positions = [at for at in levels if levels[at] == name]
        first = change[:, 0] - change[:, positions].sum(axis=1)
        if _lacks_events(first, sums):
            raise api.Refusal(
                f"The first level of {name} has many patients but almost no events, so it cannot be the reference. "
                "Put another level first in its `levels`, or join it to one."
            )
        # The gate sends the largest level as everyone less the others.
        if any(change[0, at] and _lacks_events(change[:, at], sums) for at in positions):
            raise api.Refusal(
                f"The largest level of {name} has almost no events. Join it to another, or leave its patients out."
            )
        is_empty = all(abs(first @ sent.values) < _doubt(first, sent) for sent in (sums.events, sums.score))
        if is_empty and not sums.score.exact[first != 0].all():
            references.append(max(positions, key=lambda at: (change[0, at], sums.means[at])))
    return tuple(references)


def _lacks_events(level: api.Array, sums: Sums) -> bool:
    """Whether it has about k events at most, and far more were expected. `level` is over the gate's columns."""
    events, shortfall = level @ sums.events.values, -level @ sums.score.values
    is_thin = not sums.score.exact[level != 0].all() and events < sums.k + _doubt(level, sums.events)
    return bool(is_thin and shortfall > max(_doubt(level, sums.score), events))


def _doubt(level: api.Array, sent: api.Estimate) -> float:
    return NOISE_SDS * math.sqrt(np.square(level) @ sent.variances)
