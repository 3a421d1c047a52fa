"""What a step shows about the fit, and the cap to ask for next."""

import math

import numpy as np

from wardgate.modelling.glm_round import Round
from wardgate.modelling.glm_step import Step
from wardgate_gate.arrays import Array
from wardgate_gate.variables import Number

UNKNOWN_DISTANCE = 1e6
_SEPARATED_LOG_ODDS = 7  # for half of the patients


def _columns_with_noise(round_: Round) -> Array:
    return np.abs(round_.change).T @ round_.has_noise > 0


def thin_columns(round_: Round, step: Step) -> list[int]:
    """Those with noise, in a fit that is otherwise exact."""
    if round_.is_noisy:
        return []
    # A largest level takes up the others' noise, which is usually small beside its own error.
    is_largest_level = round_.change[0] != 0
    noise_matters = (step.noise_variances > 0.2 * step.covariance.diagonal())[: round_.columns]
    is_thin = (_columns_with_noise(round_) & ~is_largest_level) | noise_matters
    return [at for at in step.free if at and is_thin[at]]


def tiny_levels(round_: Round) -> Array:
    """Flags the gate's columns that have noise, and so few patients that the stand-in is as good a guide."""
    patients = round_.sums.patients * np.average(round_.gate_design != 0, axis=0, weights=round_.weights)
    return round_.has_noise & (patients < 3 * round_.sums.k) & (not round_.is_noisy)


def distance_left(round_: Round, step: Step) -> float:
    """From the maximum, in standard errors: the last step, times the relative change it made in patients' weights."""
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
    distance = float(min(in_errors * min(relative, 1), UNKNOWN_DISTANCE))
    return max(distance, 1.0) if _is_capped(round_) else distance


def is_separated(round_: Round, step: Step) -> bool:
    """Whether the predictors seem to decide a logistic model's outcome."""
    eta = round_.design @ step.estimates[: round_.columns]
    extremes = [np.average(sign * eta > _SEPARATED_LOG_ODDS, weights=round_.weights) for sign in (1, -1)]
    return bool(round_.model.family == "logistic" and sum(extremes) > 0.5 and min(extremes) > 0.01)


def _is_capped(round_: Round) -> bool:
    """Whether some patients' fitted means were held back by the cap."""
    beyond = round_.sums.beyond_cap
    return not round_.is_noisy and bool((beyond.values > 3.5 * np.sqrt(beyond.variances)).any())


def next_cap(round_: Round, step: Step) -> float:
    """On a linear model's residual, or a count's mean. A higher one holds back fewer patients, but needs more noise."""
    model, outcome = round_.model, round_.variables[round_.model.outcome]
    if model.family == "linear" and isinstance(outcome, Number):
        width = (outcome.range[1] - outcome.range[0]) / outcome.spread
        return min(width, 4 * math.exp(step.estimates[round_.columns] / 2)) if round_.is_noisy else 2 * width
    if model.family not in ("poisson", "negative-binomial"):
        return 1
    sums, offset = round_.sums, round_.variables.get(model.offset or "")
    means = np.exp(np.minimum(round_.design @ step.estimates[: round_.columns], 50))
    margin = 1.0 if model.site == "none" else 2.0
    if isinstance(offset, Number):
        exposure = round_.size / sums.rows
        means, margin = means * exposure, margin * min(offset.range[1] / exposure, 4)
    highest = means[: round_.rows_before_tails].max() * margin
    top = outcome.range[1] if isinstance(outcome, Number) else 1
    if round_.is_noisy:
        return max(min(1.5 * highest, top), 1e-6)
    # Without noise it may be as high as still lets each level carry the real weight that its lock needs.
    events = sums.rows * (round_.weights * means / round_.weights.sum()) @ (round_.gate_design != 0)
    allowed = events[events >= sums.k].min(initial=events[0]) * 1.5 / sums.k
    allowed /= model.weights.max_weight if model.weights else 1
    before = 0 if round_.is_first else model.cap * (4 if _is_capped(round_) else 1)
    return max(min(max(3 * highest, allowed, before), 2 * top), 1e-6)
