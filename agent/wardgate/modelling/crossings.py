"""The entries of a total for two levels at once, where their lock stayed shut.

Such an entry is one cell of a 2 × 2 table, of which some cell is thin. The table's margins are known, and the first
round gave each cell's patients, so little is left to guess.
"""

from dataclasses import replace

import numpy as np

from wardgate.modelling.glm_round import Round
from wardgate_gate.arrays import Array
from wardgate_gate.protection.blocks import Estimate

_SHARED_ERROR = 0.2  # of the stand-in's mean weight in a cell, as a share
_SWEEPS = 30


def doubt(forecast: Array, per_patient: float, unevenness: float) -> Array:
    """The variance of the error in the stand-in's forecast of a group's weight."""
    return unevenness * per_patient * forecast + (_SHARED_ERROR * forecast) ** 2


def completed(round_: Round, given: Estimate, unevenness: float) -> Estimate:
    """With those entries estimated. `unevenness` is the variance of the patients' weights, over their squared mean."""
    first, second = _shut(round_, given)
    if round_.model.site != "none" or not len(first):
        return given
    cells, noisy, noise = _cells(round_, given.values, first, second), given.values[first, second], given.variances
    per_patient = given.values[0, 0] / round_.sums.patients
    variance = 1 / (1 / doubt(cells, per_patient, unevenness)).sum(axis=(0, 1))
    move = variance / (variance + noise[first, second]) * (noisy - cells[1, 1])
    move = move.clip(-np.minimum(cells[0, 0], cells[1, 1]), np.minimum(cells[0, 1], cells[1, 0]))
    values, variances = _with(given.values, first, second, cells[1, 1] + move), _with(noise, first, second, 0)
    return replace(given, values=values, variances=variances)


def expected(round_: Round, given: Estimate) -> Array:
    """The stand-in's information, with the first round's patients in those entries' cells."""
    first, second = _shut(round_, given)
    return _with(round_.expected, first, second, _cells(round_, round_.expected, first, second)[1, 1])


def _shut(round_: Round, given: Estimate) -> tuple[Array, ...]:
    is_exact = given.exact[: round_.sent, : round_.sent]
    is_open_level = round_.is_level & is_exact.diagonal() & is_exact[0]
    return np.nonzero(np.triu(np.outer(is_open_level, is_open_level) & ~is_exact & (round_.expected > 0)))


def _cells(round_: Round, margins: Array, first: Array, second: Array) -> Array:
    """2 × 2 × entries: each cell's patients times their weight in the stand-in, fitted to the margins by scaling."""

    def table(matrix: Array) -> Array:
        both, one, other = matrix[first, second], matrix[0, first], matrix[0, second]
        return np.maximum([[matrix[0, 0] - one - other + both, other - both], [one - both, both]], 1e-6 * matrix[0, 0])

    design = round_.gate_design
    cells = table(round_.first.information) * table(round_.expected) / table(design.T * round_.weights @ design)
    wanted = np.array([margins[0, 0] - margins[0], margins[0]]).clip(1e-9)
    for _ in range(_SWEEPS):
        cells *= (wanted[:, first] / cells.sum(axis=1))[:, None]
        cells *= wanted[:, second] / cells.sum(axis=0)
    return cells


def _with(matrix: Array, first: Array, second: Array, entries: Array | float) -> Array:
    changed = matrix.copy()
    changed[first, second] = changed[second, first] = entries
    return changed
