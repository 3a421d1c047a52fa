"""What a step shows about the fit."""

import numpy as np

from wardgate.modelling.glm_round import Round
from wardgate.modelling.glm_step import Step
from wardgate_gate.arrays import Array
from wardgate_gate.models.columns import Level
from wardgate_gate.statistics.glm import Glm

UNKNOWN_DISTANCE = 1e6
_SEPARATED_LOG_ODDS = 7  # for half of the patients
_MATERIAL_NOISE = 0.2  # as a share of an estimate's variance


def _columns_with_noise(round_: Round) -> Array:
    return np.abs(round_.change).T @ round_.has_noise > 0


def thin_columns(round_: Round, step: Step) -> list[int]:
    """Those with noise, in a fit that is otherwise exact."""
    if round_.is_noisy:
        return []
    # A largest level takes up the others' noise, which is usually small beside its own error.
    is_largest_level = round_.change[0] != 0
    noise_matters = (step.noise_variances > _MATERIAL_NOISE * step.covariance.diagonal())[: round_.columns]
    is_thin = (_columns_with_noise(round_) & ~is_largest_level) | noise_matters
    return [at for at in step.free if at and is_thin[at]]


def distance_left(round_: Round, step: Step) -> float:
    """From the maximum, in standard errors: the last step, times the relative change it made in patients' weights.

    Newton's method would leave half of that change. The stand-in leaves a quarter, where it knows the model's form.
    """
    model, columns, moves = round_.model, round_.columns, step.moves
    errors = np.sqrt(step.covariance.diagonal().clip(0))
    # A thin level moves with each round's noise, so neither its coefficient nor its patients count.
    counted = (errors > 0) & (round_.is_noisy | ~np.pad(_columns_with_noise(round_), (0, len(moves) - columns)))
    in_errors = np.abs(moves[counted] / errors[counted]).max(initial=0)
    shares = round_.weights / round_.weights.sum()
    counted_rows = round_.is_noisy | ~round_.gate_design[:, round_.has_noise].any(axis=1)
    change = ((shares * counted_rows) @ (round_.design @ moves[:columns]) ** 4) ** 0.25
    spread = (shares @ (round_.eta - shares @ round_.eta) ** 4) ** 0.25  # how far the stand-in had to forecast

    relative = 0.01 if model.family == "linear" else change / (4 if model.site == "none" else 2)
    relative += round_.forecast_error * min(change / max(spread, 1e-9), 1)
    for at, variance in step.variances.items():
        if round_.sums.score.exact[at - len(moves)]:
            relative += abs(moves[at]) / variance.scale / 2
    if columns not in step.variances:
        relative += np.abs(moves[columns : columns + len(model.further)]).max(initial=0) / 2
    distance = in_errors * min(relative, 1)
    if model.clusters and model.family != "linear" and not round_.is_noisy:
        distance = max(distance, _robust_error_lag(round_, step, counted_rows, counted[:columns]))
    return float(min(distance, UNKNOWN_DISTANCE))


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
    eta = round_.design @ step.estimates[: round_.columns]
    extremes = [np.average(sign * eta > _SEPARATED_LOG_ODDS, weights=round_.weights) for sign in (1, -1)]
    return bool(round_.model.family == "logistic" and sum(extremes) > 0.5 and min(extremes) > 0.01)
