"""One step towards a `Glm`'s maximum, and the covariance at its end."""

import math
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from wardgate.modelling import glm_denoising
from wardgate.modelling.glm_round import Round
from wardgate.modelling.optimiser import carried, covariance, floored, maximise, sandwich, schur_complement
from wardgate_gate.arrays import Array, sigmoid
from wardgate_gate.errors import Refusal
from wardgate_gate.models.columns import Level
from wardgate_gate.models.families import COUNT_FAMILIES, derivatives

# The gate's sums need these above zero.
MIN_SITE_VARIANCE = 1e-5
MIN_ALPHA = 1e-4
_MAX_STEP = 4  # in the SD of the linear predictor. A longer one is usually due to noise
_INTERCEPT_SLACK = 0.5  # beyond Newton's step, where it is random
_CAUTION_SDS = 2  # of a Poisson slope's noise: about the reach of a 95% interval
_TINY_INFORMATION = 1e-9  # keeps a matrix invertible

# Floors on the information in any direction, as shares of the stand-in's.
_MIN_EXACT_SHARE = 1e-6  # just enough to invert it
_MIN_NOISY_SHARE = 0.2  # so that noise can make a step at most five times too long
_FURTHER_FLOOR_DIVISOR = 100  # a further parameter has no forecast, and may be closely tied to the columns

# For the step in a variance.
_MAX_CURVATURE_RATIO = 4  # a curvature so many times over or under the expected one is replaced by that
_NOISE_DAMPING = 4  # the step is halved where its noise's SD is half of the variance's scale

# For a linear model's residual variance. One step can shrink it only to these shares, so that it stays positive.
_MIN_EXACT_RATIO = 1e-3
_MIN_NOISY_RATIO = 0.1  # a greater fall may well be noise
_MIN_LOG_VARIANCE = -25  # a perfect fit would take it to minus infinity

# For an ordinal model's cuts. One step can narrow a gap only so many times, so that they stay in order.
_MAX_FIRST_NARROWING = 1e3  # the starting cuts are a guess
_MAX_NARROWING = 4
_MIN_GRADE_IN_KS = 2  # under noise, the fewest patients at a level of the outcome
_MIN_CUT_GAP = 1e-3
_CUT_SWEEPS = 30  # each closes part of the distance to the levels' shares
_MIN_SHARE = 1e-12  # keeps a logit finite


@dataclass(frozen=True)
class Variance:
    """A parameter that is a variance t between units: the sites' intercepts', or the negative binomial's α."""

    lowest: float
    scale: float  # t + v, where v is the variance of one unit's own estimate
    information: float  # about t, as expected


@dataclass(frozen=True)
class Step:
    """Arrays are for the model's parameters: its columns, then any further ones, then any sites' variance."""

    estimates: Array
    moves: Array
    covariance: Array  # with the noise. Zero for what is held
    noise_variances: Array  # the part of its diagonal that is due to noise
    free: list[int]  # the columns that were estimated
    collinear: list[int]
    unlearned: list[int]
    variances: dict[int, Variance]
    is_shortened: bool  # whether it stopped at `_MAX_STEP`, short of the stand-in's maximum


def take_step(
    round_: Round, collinear: Collection[int], unlearned: Collection[int], ridge: float, prior_sd: float | None
) -> Step:
    model, columns, at = round_.model, round_.columns, round_.model.parameters
    usable, swamped = glm_denoising.usable_information(round_), glm_denoising.swamped_levels(round_)
    has_one_gate_column = (round_.change != 0).sum(axis=0) == 1
    has_swamped_part = swamped @ np.abs(round_.change) > 0
    is_swamped = has_one_gate_column & has_swamped_part
    unlearned = {*unlearned, *np.flatnonzero(is_swamped).tolist()}
    collinear, unlearned = glm_denoising.held_columns(round_, usable.own, collinear, unlearned)
    held = [*collinear, *unlearned]
    free = [column for column in range(columns) if column not in held]
    if model.family == "linear" and round_.is_first and not round_.is_noisy:  # the residuals' size is not yet known
        swamped |= round_.is_level & round_.has_noise
    score, noise = glm_denoising.usable_score(round_, swamped)

    penalty = _ridge_penalty(round_, ridge, noise.diagonal()[:columns])
    if prior_sd and (round_.is_noisy or model.family in COUNT_FAMILIES):  # their noise has the size of the range
        of_prior = _prior_penalty(round_, usable.own, noise, free, prior_sd)
        penalty += of_prior
        noise[:columns, :columns] += np.diag((of_prior * prior_sd) ** 2)  # so that intervals allow for its bias
    information = usable.own.copy()
    information[:columns, :columns] += np.diag(penalty)
    score[:columns] -= penalty * model.coefficients
    variances = _variances(round_)
    _adjust_further_parameters(round_, variances, information, score, noise)

    moves, further = np.zeros(len(at)), list(range(columns, len(at)))
    moves[held] = -at[held]
    while True:
        score_left = score - information @ moves
        moved, at_start, at_end, is_shortened = _solve(round_, information, score_left, penalty, free, further)
        too_low = next((i for i in further if i in variances and at[i] + moved[i] < variances[i].lowest), None)
        if too_low is None:
            break
        moves[too_low] = variances[too_low].lowest - at[too_low]
        further.remove(too_low)
    moves += moved
    estimates, kept = at + moves, free + further
    block = np.ix_(kept, kept)
    if prior_sd and round_.is_noisy and model.family == "poisson":
        size = len(free)
        at_end[:size, :size] = _cautious(round_, at_end[:size, :size], estimates[free], noise, penalty, free)

    squares = None
    if model.family == "linear":
        ratio = _residual_variance_ratio(round_, moves, score, len(free))
        estimates[columns] = max(model.further[0] + math.log(ratio), _MIN_LOG_VARIANCE)
        moves[columns] = math.log(ratio) if model.site == "random" else 0  # otherwise no coefficient depends on it
        squares = ratio * at_end
    if model.family == "ordinal":
        _settle_cuts(round_, estimates)
    if model.clusters:
        squares = carried(glm_denoising.usable_squared_scores(round_, usable, score, kept, at_start), at_start, at_end)
    whole, noise_variances = np.zeros_like(information), np.zeros(len(at))
    whole[block] = covariance(at_end, noise[block], squares)
    noise_variances[kept] = sandwich(at_end, noise[block]).diagonal()
    return Step(estimates, moves, whole, noise_variances, free, collinear, unlearned, variances, is_shortened)


def _ridge_penalty(round_: Round, ridge: float, noise: Array) -> Array:
    """Flags for "missing" often agree on all but a few patients, so noise would drive their weights far apart."""
    model, moments = round_.model, round_.moments
    is_flag = np.array([isinstance(column, Level) and column.level is None for column in model.columns])
    is_level = np.isin(round_.design, (0, 1)).all(axis=0)
    for_levels = np.where(is_flag, 1 + noise, 1)
    column_variances = np.maximum(moments.diagonal() - moments[0] ** 2, 0)
    penalty = ridge * np.where(is_level, for_levels, column_variances)
    penalty[0] = 0
    if model.family == "linear":  # its information is over the residual variance
        penalty *= math.exp(-model.further[0])
    return penalty


def _prior_penalty(round_: Round, information: Array, noise: Array, free: list[int], prior_sd: float) -> Array:
    """Noise can put the score where the likelihood has no maximum, or one far out, with a narrow Wald interval.

    So each slope gets a normal prior on zero, weighted by its noise's variance over its sampling variance.
    """
    block, penalty = np.ix_(free, free), np.zeros(round_.columns)
    information = floored(information[block], round_.in_own_columns(round_.expected)[block])
    noise_variances = sandwich(information, noise[block]).diagonal()
    sampling_variances = np.linalg.inv(information).diagonal()
    penalty[free] = noise_variances / sampling_variances / prior_sd**2
    penalty[0] = 0
    return penalty


def _cautious(round_: Round, at_end: Array, estimates: Array, noise: Array, penalty: Array, free: list[int]) -> Array:
    """Poisson information grows exponentially with a slope, so noise that inflates one also narrows its interval.

    This keeps it at most what it would be with each slope `_CAUTION_SDS` of its noise nearer to zero.
    """
    design, prior = round_.design[:, free], np.diag(penalty[free])

    def information_at(coefficients: Array) -> Array:
        eta = design @ coefficients
        information = round_.likelihood(design, eta - eta.max())[2]
        information *= round_.expected[0, 0] / information[0, 0]
        return information + prior + _TINY_INFORMATION * round_.expected[0, 0] * np.eye(len(free))

    noise_variances = sandwich(information_at(np.zeros(len(free))), noise[np.ix_(free, free)]).diagonal()
    margins = _CAUTION_SDS * np.sqrt(noise_variances)
    nearer_to_zero = estimates - estimates.clip(-margins, margins)
    at_nearer = carried(at_end, information_at(estimates), information_at(nearer_to_zero))
    wider_covariance = floored(np.linalg.inv(at_nearer), np.linalg.inv(at_end), share=1)
    return np.linalg.inv(wider_covariance)


def _variances(round_: Round) -> dict[int, Variance]:
    model, sites, found = round_.model, round_.sites, {}
    if model.family == "negative-binomial":
        precisions = 1 / (model.further[0] + 1 / round_.y)
        total, squares = float(round_.weights @ precisions), float(round_.weights @ precisions**2)
        found[round_.columns] = Variance(MIN_ALPHA, total / squares, squares / 2)
    if model.site == "random":
        total, squares = 0, 0
        if round_.has_exact_information and round_.sums.sites.exact.all():
            total, squares = round_.sums.sites.values
        if not squares > 0:  # take the sites to be of one size
            precision = 1 / (model.site_variance + sites / round_.in_own_columns(round_.expected)[0, 0])
            total, squares = sites * precision, sites * precision**2
        found[len(model.parameters) - 1] = Variance(MIN_SITE_VARIANCE, total / squares, squares / 2)
    return found


def _adjust_further_parameters(
    round_: Round, variances: dict[int, Variance], information: Array, score: Array, noise: Array
) -> None:
    """Newton's step is poor for a variance. This changes `information` and `score` in place, to give a better one.

    The step is then exact where all units' own estimates have the same error.
    """
    model, columns, rows = round_.model, round_.columns, round_.sums.rows
    if model.family == "linear":  # its step is taken as a share of the residual variance
        information[columns, :columns] = information[:columns, columns] = 0
        curvature = information[columns, columns] - score[columns]
        expected = rows / 2  # each row's information about a log variance is ½
        is_usable = model.site == "random" and curvature > expected / _MAX_CURVATURE_RATIO
        information[columns, columns] = curvature if is_usable else expected
    for at, variance in variances.items():
        information[at, at] -= 2 * score[at] / variance.scale
        left = schur_complement(information, [at], list(range(at)))[0, 0]
        is_plausible = variance.information / _MAX_CURVATURE_RATIO < left < variance.information * _MAX_CURVATURE_RATIO
        if noise[at, at] or not is_plausible:
            information[at] = information[:, at] = 0
            information[at, at] = variance.information
            score[at] /= 1 + _NOISE_DAMPING * noise[at, at] / (variance.information * variance.scale) ** 2


def _solve(
    round_: Round, information: Array, score: Array, penalty: Array, free: list[int], further: list[int]
) -> tuple[Array, Array, Array, bool]:
    """The moves, the information at their start and at their end, and whether they were shortened.

    The information is that of the `free` columns and `further` parameters. The columns move to the stand-in's maximum,
    with the further parameters profiled out by Newton's step.
    """
    model, kept, size = round_.model, free + further, len(free)
    at_start, score = information[np.ix_(kept, kept)], score[kept]
    reference = np.diag(np.abs(at_start.diagonal()) + _TINY_INFORMATION)
    reference[:size, :size] = round_.in_own_columns(round_.expected)[np.ix_(free, free)]
    if model.site == "random":
        taken = 1 - 1 / (1 + model.site_variance * reference[0, 0] / round_.sites)
        reference -= taken * np.outer(reference[0], reference[0]) / reference[0, 0]
    reference[size:, size:] /= _FURTHER_FLOOR_DIVISOR
    at_start = floored(at_start, reference, _MIN_EXACT_SHARE if round_.has_exact_information else _MIN_NOISY_SHARE)
    slopes = np.linalg.solve(at_start[size:, size:], at_start[size:, :size])
    through_further = at_start[:size, size:] @ slopes
    design, penalty = round_.design[:, free], penalty[free]

    def objective(moves: Array) -> tuple[float, Array, Array]:
        value, slope, curvature = round_.likelihood(design, round_.eta + design @ moves)
        return value - penalty @ moves**2 / 2, slope - penalty * moves, curvature + np.diag(penalty)

    profile_score = score[:size] - slopes.T @ score[size:]
    drawn = design[: round_.rows_before_tails]
    profiled = at_start[:size, :size] - through_further
    step, curvature = maximise(objective, drawn, profile_score, profiled)
    if model.site == "random":  # the stand-in has no sites, so a long step in a level can carry its intercept away
        by_newton = (profile_score[0] - profiled[0, 1:] @ step[1:]) / profiled[0, 0]
        step[0] = np.clip(step[0], by_newton - _INTERCEPT_SLACK, by_newton + _INTERCEPT_SLACK)
    length = math.sqrt(np.cov(design @ step, aweights=round_.weights, ddof=0))
    is_shortened = model.family != "linear" and length > _MAX_STEP
    if is_shortened:  # noise can leave a direction with no curvature, and a step in it without end
        step /= length / _MAX_STEP
    moves, at_end = np.zeros(len(information)), at_start.copy()
    moves[free], at_end[:size, :size] = step, curvature + through_further
    moves[further] = np.linalg.solve(at_start[size:, size:], score[size:]) - slopes @ step
    return moves, at_start, at_end, is_shortened


def _residual_variance_ratio(round_: Round, moves: Array, score: Array, estimated: int) -> float:
    """A linear model's residual variance at the new coefficients, over the one that the sums were taken at."""
    columns, rows = round_.columns, round_.sums.rows
    explained = moves[:columns] @ score[:columns] / rows
    ratio = max(1 + moves[columns] - explained, _MIN_NOISY_RATIO if round_.is_noisy else _MIN_EXACT_RATIO)
    degrees_used = {"none": estimated, "fixed": estimated + round_.sites - 1, "random": 0}[round_.model.site]
    return float(ratio * rows / max(rows - degrees_used, 1))


def _settle_cuts(round_: Round, estimates: Array) -> None:
    """Keeps an ordinal model's cuts in order, in place. The first round's are set to give each level its patients."""
    model, columns = round_.model, round_.columns
    cuts = slice(columns, columns + len(model.further))
    if round_.is_first:
        counts = _patients_by_level(round_)
        if round_.is_noisy and counts.min() < _MIN_GRADE_IN_KS * round_.sums.k:  # its two cuts would run away
            grade = round_.variables[model.outcome].spell((int(counts.argmin()),))
            raise Refusal(
                f"Few patients or none have {model.outcome} = {grade}, so an ordinal model cannot place that level. "
                "Join it to a neighbouring one."
            )
        wanted = _logit(np.cumsum(counts)[:-1] / counts.sum())
        eta, weights = round_.design[:, 1:] @ estimates[1:columns], round_.weights / round_.weights.sum()
        found = wanted + weights @ eta
        for _ in range(_CUT_SWEEPS):
            found += wanted - _logit(weights @ sigmoid(found - eta[:, None]))
        estimates[0], estimates[cuts] = -found[0], found[1:] - found[0]
    old_gaps, new_gaps = np.diff([0, *model.further]), np.diff([0, *estimates[cuts]])
    max_narrowing = _MAX_FIRST_NARROWING if round_.is_first else _MAX_NARROWING
    min_gaps = np.maximum(old_gaps / max_narrowing, _MIN_CUT_GAP)
    estimates[cuts] = np.cumsum(np.maximum(new_gaps, min_gaps))


def _patients_by_level(round_: Round) -> Array:
    """At equal log odds for all, the scores of the intercept and the cuts are linear in these counts."""
    model, score = round_.model, round_.sums.score.values
    levels = np.arange(len(model.further) + 2)
    each = derivatives("ordinal", levels, np.full(len(levels), model.coefficients[0]), model.further, 1)
    per_patient = np.c_[np.ones(len(levels)), each.score, each.further_score]
    return np.maximum(np.linalg.solve(per_patient.T, [round_.sums.rows, score[0], *score[round_.sent :]]), 1)


def _logit(shares: Array) -> Array:
    shares = np.clip(shares, _MIN_SHARE, 1 - _MIN_SHARE)
    return np.log(shares / (1 - shares))
