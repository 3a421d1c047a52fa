"""The summary of rows that one person holds: without noise or a minimum cell, and nothing can be released."""

from collections.abc import Mapping

import numpy as np

from wardgate.summaries.tally import Summary, Tally
from wardgate_gate.arrays import Array
from wardgate_gate.cohort.rows import Rows
from wardgate_gate.variables import Number


def of_rows(sets: Mapping[str, Rows]) -> Summary:
    """Each set of rows stands for a site. All have the same variables."""
    tallies = {}
    for name, variable in next(iter(sets.values())).variables.items():
        size, moments = variable.missing_code + 1, np.zeros((len(sets), 3))
        if isinstance(variable, Number):
            moments = np.array([_moments(rows.values[name][~rows.lacks(name)]) for rows in sets.values()], float)
        tallies[name] = Tally(
            variable=variable,
            group=np.tile(np.arange(size), (len(sets), 1)),
            counts=np.array([np.bincount(rows.codes(name), minlength=size) for rows in sets.values()]),
            n=moments[:, 0].astype(int),
            mean=moments[:, 1],
            sd=moments[:, 2],
        )
    return Summary(unit="patients", sites=tuple(sets), tallies=tallies)


def _moments(values: Array) -> tuple[int, float, float]:
    """n, mean and SD."""
    if not len(values):
        return 0, 0.0, 0.0
    shifted = values - values[0]  # so that a constant's SD is exactly 0
    return len(values), values[0] + shifted.mean(), shifted.std(ddof=1) if len(values) > 1 else 0.0
