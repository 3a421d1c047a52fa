"""What a step shows about the fit."""

import numpy as np

from wardgate.modelling.glm_round import Round
from wardgate.modelling.glm_step import Step
from wardgate_gate.arrays import Array
from wardgate_gate.models.columns import Level
from wardgate_gate.statistics.glm import Glm

UNKNOWN_DISTANCE = 1e6  # beyond any tolerance, yet finite, so that it can be stored
_MATERIAL_NOISE = 0.2  # as a share of an estimate's variance. It widens the interval by about a tenth

# The share of a step that is left to go, for each unit of change in the linear predictor.
_LEFT_BY_NEWTON = 1 / 2  # the next term of the score's Taylor series
_LEFT_BY_STAND_IN = 1 / 4  # it supplies part of that term, but knows nothing of site intercepts
_LEFT_IF_LINEAR = 0.01  # of the whole step, which is exact but for the gate's jitter
_MIN_SPREAD = 1e-9  # keeps a divisor above zero where no slope is set

_SEPARATED_LOG_ODDS = 7  # a risk within about 1 in 1,000 of 0 or 1, which counts as decided
_MIN_DECIDED_SHARE = 0.5  # of the patients, so that a few extreme ones are not taken for separation
_MIN_DECIDED_EACH_WAY = 0.01  # a rare outcome also has many risks near 0, but none near 1


def thin_columns(round_: Round, step: Step) -> list[int]:
    """Those with noise, in a fit that is otherwise exact."""
    if round_.is_noisy:
        return []
    # A largest level takes up the others' noise, which is usually small beside its own error.
    is_largest_level = round_.change[0] != 0
    noise_matters = (step.noise_variances > _MATERIAL_NOISE * step.covariance.diagonal())[: round_.columns]
    is_thin = (round_.column_has_noise & ~is_largest_level) | noise_matters
    return [at for at in step.free if at and is_thin[at]]


def added_error(step: Step, earlier_covariance: Array, columns: list[int]) -> float:
    """The most error that a round's noise adds to one of these estimates, in its earlier standard errors."""
    before, after = earlier_covariance.diagonal()[columns], step.covariance.diagonal()[columns]
    if not after.all():  # the noise hides a term that had an estimate
        return UNKNOWN_DISTANCE
    return float(np.sqrt(np.maximum(after - before, step.noise_variances[columns]) / before).max(initial=0))


def distance_left(round_: Round, step: Step) -> float:
    """From the maximum, in standard errors: the last step, times the relative change it made in patients' weights.

    Newton's method would leave half of that change. The stand-in leaves a quarter, where it knows the model's form.
    """
    model, columns, moves = round_.model, round_.columns, step.moves
    errors = np.sqrt(step.covariance.diagonal().clip(0))
    # A thin level moves with each round's noise, so neither its coefficient nor its patients count.
    counted = errors > 0
    counted_rows = np.ones(len(round_.weights), bool)
    if not round_.is_noisy:
        counted[:columns] &= ~round_.column_has_noise
        counted_rows &= ~round_.gate_design[:, round_.has_noise].any(axis=1)
    step_in_errors = np.abs(moves[counted] / errors[counted]).max(initial=0)
    distance = step_in_errors * _share_left(round_, step, counted_rows)
    if model.clusters and model.family != "linear" and not round_.is_noisy:
        distance = max(distance, _robust_error_lag(round_, step, counted_rows, counted[:columns]))
    return float(min(distance, UNKNOWN_DISTANCE))


def _share_left(round_: Round, step: Step, counted_rows: Array) -> float:
    """The distance from the maximum, as a share of the last step."""
    model, columns, moves = round_.model, round_.columns, step.moves
    shares = round_.weights / round_.weights.sum()
    change = _fourth_power_mean(round_.design @ moves[:columns], shares * counted_rows)
    spread = _fourth_power_mean(round_.eta - shares @ round_.eta, shares)  # how far the stand-in had to forecast
    if model.family == "linear":
        left = _LEFT_IF_LINEAR
    elif model.site == "none":
        left = change * _LEFT_BY_STAND_IN
    else:
        left = change * _LEFT_BY_NEWTON
    left += round_.forecast_error * min(change / max(spread, _MIN_SPREAD), 1)
    for at, variance in step.variances.items():
        from_end = at - len(moves)  # the gate may have more columns than the model, but they end alike
        if round_.sums.score.exact[from_end]:
            left += abs(moves[at]) / variance.scale * _LEFT_BY_NEWTON
    if columns not in step.variances:
        further_moves = moves[columns : columns + len(model.further)]
        left += np.abs(further_moves).max(initial=0) * _LEFT_BY_NEWTON
    return min(left, 1)


def _fourth_power_mean(values: Array, shares: Array) -> float:
    """Like a root mean square, but the extreme rows, where a step errs most, count for more."""
    return (shares @ values**4) ** 0.25


def _robust_error_lag(round_: Round, step: Step, counted_rows: Array, counted_columns: Array) -> float:
    """How far the end of a robust interval may be from its final place, in standard errors.

    The squared scores are those from before the step, and the stand-in cannot tell how real residuals changed. A
    standard error is then out by about half of the change in the linear predictor, taken as a root mean square with
    each row weighted by its part in that error. An interval's end moves by twice as much.
    """
    columns = round_.columns
    changes = counted_rows * (round_.design @ step.moves[:columns])
    influences = round_.design @ step.covariance[:columns, :columns][:, counted_columns]
    variances = round_.likelihood(influences, round_.eta)[2].diagonal()
    times_squared_changes = round_.likelihood(influences * changes[:, None], round_.eta)[2].diagonal()
    return float(np.sqrt(times_squared_changes / variances).max(initial=0))


def is_saturated(model: Glm) -> bool:
    """Whether the events in each level of its only predictor fix the whole fit, so that one exact round solves it."""
    is_plain = model.site == "none" and not (model.offset or model.weights or model.clusters)
    is_one_category = len(model.inputs) == 1 and all(isinstance(column, Level) for column in model.columns[1:])
    return is_plain and is_one_category and model.family in ("logistic", "poisson")


def is_separated(round_: Round, step: Step) -> bool:
    """Whether the predictors seem to decide a logistic model's outcome."""
    if round_.model.family != "logistic":
        return False
    eta = round_.design @ step.estimates[: round_.columns]
    near_one = np.average(eta > _SEPARATED_LOG_ODDS, weights=round_.weights)
    near_zero = np.average(eta < -_SEPARATED_LOG_ODDS, weights=round_.weights)
    return bool(near_one + near_zero > _MIN_DECIDED_SHARE and min(near_one, near_zero) > _MIN_DECIDED_EACH_WAY)
