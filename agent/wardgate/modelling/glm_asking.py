"""Where to ask for the next round's sums, so that their locks open and their noise is least."""

import math

import numpy as np

from wardgate.modelling.glm_round import Round
from wardgate.modelling.glm_step import Step
from wardgate_gate.arrays import Array, sigmoid
from wardgate_gate.models.columns import variables_of
from wardgate_gate.models.families import COUNT_FAMILIES
from wardgate_gate.statistics.real_weight import FULL_SHARE
from wardgate_gate.variables import Category, Number

_RESIDUAL_SDS = 4  # a linear model's cap
_HEADROOM = 3  # a count model's, over the stand-in's highest mean: a skewed predictor has a longer tail than its
_NOISY_HEADROOM = 1.5  # where the noise grows with the cap
_MAX_EXPOSURE = 4  # the longest time at risk that is allowed for, over the mean one
# A level's lock needs its events to come to k quarters of the cap. These caps are in units of its events ÷ k.
_SURE_TO_OPEN, _LIKELY_TO_OPEN, _MAY_OPEN = 1.5, 2.2, 3.3
_MAX_CAPS = 2, 4  # times the outcome's top: usually, and where the means need it. A thin level's noise grows with it
_TINY = 3  # times k patients
_RETREAT = 0.7
_FIRST_HEADROOM = 2  # with less than this under the cap, the first estimates are not asked at


def next_request(round_: Round, step: Step) -> tuple[float, Array]:
    """The cap, and flags for the gate's columns that should have no coefficient.

    A coefficient on a column whose lock stays shut puts noise on every sum. Without it, the stand-in supplies that
    column's effect. That is the better guide for a tiny level, and in any model whose noise has the size of its cap.
    """
    model, outcome = round_.model, round_.variables[round_.model.outcome]
    is_shut = round_.has_noise & (not round_.is_noisy)
    if model.family == "linear" and isinstance(outcome, Number):
        width = (outcome.range[1] - outcome.range[0]) / outcome.spread
        return min(width, _RESIDUAL_SDS * math.exp(step.estimates[round_.columns] / 2)), is_shut
    if model.family in COUNT_FAMILIES:
        top = outcome.range[1] if isinstance(outcome, Number) else 1
        cap, is_light = _for_counts(round_, step, top, is_shut & round_.is_level)
        return max(cap, 1e-6), is_light
    # As the gate counts them: a patient whose risk is near 0 or 1 carries weight only by chance.
    risks = sigmoid(round_.design @ step.estimates[: round_.columns])
    carrying = (
        np.minimum(4 * risks * (1 - risks) / FULL_SHARE, 1) if model.family == "logistic" else np.ones(len(risks))
    )
    patients = round_.sums.patients * (round_.weights * carrying) @ (round_.gate_design != 0) / round_.weights.sum()
    return 1, is_shut & (patients < _TINY * round_.sums.k)


def _means(round_: Round, step: Step) -> tuple[Array, float]:
    """The stand-in's at the mean time at risk, and how many times longer a patient's time may be."""
    means = np.exp(np.minimum(round_.design @ step.estimates[: round_.columns], 50))
    offset = round_.variables.get(round_.model.offset or "")
    if not isinstance(offset, Number):
        return means, 1
    exposure = round_.size / round_.sums.rows
    return means * exposure, min(offset.range[1] / exposure, _MAX_EXPOSURE)


def _for_counts(round_: Round, step: Step, top: float, is_shut: Array) -> tuple[float, Array]:
    """Exact sums need a cap above every patient's mean, yet low enough for each level to carry real weight."""
    model, sums, (means, margin) = round_.model, round_.sums, _means(round_, step)
    drawn, shares = slice(round_.rows_before_tails), round_.weights / round_.weights.sum()
    highest = margin * means[drawn].max()
    if round_.is_noisy:  # there the cap holds a site's intercept too
        return min(_NOISY_HEADROOM * highest * (1 if model.site == "none" else 2), top), is_shut
    needed = margin * np.quantile(means[drawn], 1 - 1 / sums.rows, weights=shares[drawn], method="inverted_cdf")
    max_cap = np.clip(_HEADROOM * highest, *np.multiply(_MAX_CAPS, top))
    max_weight = model.weights.max_weight if model.weights else 1
    units = sums.rows * (shares * means) @ (round_.gate_design != 0) / sums.k / max_weight
    is_light = is_shut | (round_.is_level & (_MAY_OPEN * units < min(needed, max_cap)))
    is_light[0] = False
    cell_units = sums.rows * _sums_by_cell(round_, shares * means) / sums.k / max_weight
    unit = cell_units[_MAY_OPEN * cell_units >= min(needed, max_cap)].min(initial=units[~is_light].min())
    ample = np.clip(_HEADROOM * highest, _SURE_TO_OPEN * unit, _LIKELY_TO_OPEN * unit)
    return max(min(max(ample, needed), max_cap), 0 if round_.is_first else model.cap), is_light


def _sums_by_cell(round_: Round, values: Array) -> Array:
    """For each cell of each interaction of categories. Its lock counts every cell, even those without a column."""
    categories = {name for name, variable in round_.variables.items() if isinstance(variable, Category)}
    crossed = {frozenset(variables_of([column]) & categories) for column in round_.sums.columns}
    sums: list[Array] = [np.zeros(0)]
    for names in crossed:
        if len(names) > 1:
            codes = [round_.rows.values[name].astype(np.intp) for name in sorted(names)]
            cells = np.ravel_multi_index(codes, [code.max() + 1 for code in codes])
            sums.append(np.bincount(cells, values))
    return np.concatenate(sums)


def may_pass_cap(round_: Round, step: Step, cap: float) -> bool:
    """Whether the first estimates of a count model are too steep to ask at. They overshoot along a skewed predictor."""
    if round_.model.family not in COUNT_FAMILIES or not round_.is_first or round_.is_noisy:
        return False
    means, margin = _means(round_, step)
    return bool(_FIRST_HEADROOM * margin * means[: round_.rows_before_tails].max() > cap)


def nearer_to_zero(round_: Round, coefficients: Array) -> Array:
    """A count model's coefficients with smaller slopes, which lower the highest means, and the same events in all."""
    nearer = coefficients * _RETREAT
    before, after = np.exp(np.minimum([round_.design @ coefficients, round_.design @ nearer], 50)) @ round_.weights
    nearer[0] += math.log(before / after)
    return nearer
