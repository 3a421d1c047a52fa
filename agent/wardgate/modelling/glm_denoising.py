"""Making a round's sums usable despite their noise, and finding the columns that they say nothing about."""

import math
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from wardgate.modelling import crossings, terms
from wardgate.modelling.glm_round import Round
from wardgate.modelling.optimiser import floored, noise_in_form, schur_complement, shrunk, unexplained
from wardgate_gate.arrays import Array
from wardgate_gate.models.families import derivatives
from wardgate_gate.protection.blocks import Estimate
from wardgate_gate.protection.minimum_cell import MAX_MARGIN
from wardgate_gate.statistics import site_intercepts
from wardgate_gate.variables import Category

COLLINEAR = 1e-7  # the share of a column that the earlier ones leave unexplained
_NOISE_SDS = 3  # information that is within so many SDs of its noise counts as none
_FAINT_SDS = 2 * _NOISE_SDS  # a column with less information than this is too rare to learn, rather than collinear
_MAX_NOISE = 3  # in a thin level's coefficient: on the log scale, or in residual SDs. With more, it says nothing
_MIN_EVENTS = 0.5  # and non-events, in a level. With none, its coefficient would be infinite
_RARE_ONE_IN = 20  # a thin level rarer than this is mostly noise, so its entries are drawn further to the stand-in's

# The variance of the patients' parts in a sum, over their squared mean. Uneven parts make a small group's sum unsure.
_UNEVEN_WEIGHTS = 0.5
_UNEVEN_SQUARES = 4  # a few large residuals make up most of the squared scores

# For robust errors. The dispersion is the squared scores over the information, and is 1 if the model is right.
_MIN_DISPERSION = 0.2  # noise could take it to zero, and the intervals' width with it
_SQUARES_LEEWAY = 3  # squared scores may stray so many times further from their forecast than information may
_MIN_SQUARES_SHARE = 0.3  # of their forecast, in any direction, so that noise cannot make an interval very narrow

# These keep a divisor above zero.
_TINY_SUM = 1e-9
_TINY_VARIANCE = 1e-12


@dataclass(frozen=True)
class Information:
    own: Array  # for the model's parameters. With fixed site intercepts, the stand-in's own intercept is put back
    sent: Array  # for the gate's columns, and then the further parameters
    sizes: Array  # the diagonal against which the noise in `sent` was judged


def usable_information(round_: Round) -> Information:
    """Noisy entries are drawn towards the stand-in's."""
    sent, plain = round_.sent, round_.expected
    given = crossings.completed(round_, round_.sums.information, _UNEVEN_WEIGHTS)
    of_intercept, expected = _through_intercept(plain), _expected_information(round_)
    is_known = given.exact.diagonal()[:sent]
    sizes = np.append(plain.diagonal(), expected.diagonal()[sent:])
    if is_known[0]:  # a few patients' sum of a number is in doubt by about their count times its SD
        sizes[1:sent] -= of_intercept.diagonal()[1:]
        is_thin_level = round_.is_level & ~is_known
        discounts = np.minimum(_RARE_ONE_IN * plain.diagonal() / plain[0, 0], 1)
        sizes[:sent] *= np.where(is_thin_level, discounts, 1)
    information = shrunk(given, expected, sizes)
    if round_.is_noisy and not round_.is_first:
        information[:sent, :sent] = _shrunk_when_whitened(round_, expected[:sent, :sent])
    if is_known.any() and not is_known.all():  # keep the thin columns' own information positive
        known, thin = np.flatnonzero(is_known).tolist(), np.flatnonzero(~is_known).tolist()
        left = schur_complement(information, thin, known)
        information[np.ix_(thin, thin)] += floored(left, schur_complement(plain, thin, known)) - left
    if is_known[0] and round_.light:
        _forecast_light_columns(round_, information, expected)
    with_intercept = information.copy()
    if round_.model.site == "fixed":
        with_intercept[0] = with_intercept[:, 0] = 0
        with_intercept[:sent, :sent] += of_intercept
    return Information(round_.sums.change.T @ with_intercept @ round_.sums.change, information, sizes)


def _forecast_light_columns(round_: Round, information: Array, expected: Array) -> None:
    """Relates them to the other columns as in the stand-in, which has their exact first moments. It works in place.

    What a cell adds to its main effects is a small difference of large entries, so their noise would decide it.
    """
    light = round_.light
    others = [column for column in range(len(round_.has_noise)) if column not in light]
    slopes = np.linalg.lstsq(expected[np.ix_(others, others)], expected[np.ix_(others, light)])[0]
    cross = information[np.ix_(others, others)] @ slopes
    information[np.ix_(others, light)], information[np.ix_(light, others)] = cross, cross.T
    information[np.ix_(light, light)] = slopes.T @ cross + schur_complement(expected, light, others)


def _through_intercept(information: Array) -> Array:
    """The part of the information that goes to estimating the intercept."""
    return np.outer(information[0], information[0]) / information[0, 0]


def _expected_information(round_: Round) -> Array:
    """The stand-in's, less what any site intercepts take up. Further parameters that it lacks are as they were sent."""
    model, given = round_.model, round_.sums.information
    plain = crossings.expected(round_, given)
    taken = 0.0  # the share of the intercept's information that the sites' own intercepts take up
    if model.site == "fixed":
        taken = 1.0
    elif model.site == "random":
        taken = 1 - np.clip(given.values[0, 0] / plain[0, 0], 0, 1)
    if model.family == "ordinal":
        rows = derivatives("ordinal", round_.y, round_.eta, model.further, 1)
        plain = site_intercepts.information(round_.gate_design, round_.weights, rows)
    expected = np.where(given.exact, given.values, np.diag(given.values.diagonal()))
    expected[: len(plain), : len(plain)] = plain - taken * _through_intercept(plain)
    return expected


def _shrunk_when_whitened(round_: Round, expected: Array) -> Array:
    """A number far from the middle of its range has its variance as the small difference of large, noisy entries.

    So the noise is judged on columns that are centred, uncorrelated and of unit variance in the stand-in.
    """
    given, block = round_.sums.information, np.s_[: round_.sent, : round_.sent]
    root = np.linalg.cholesky(round_.expected)
    whiten, never = np.linalg.inv(root), np.zeros(expected.shape, bool)
    excess = whiten @ np.where(given.hidden[block], 0, given.values[block] - expected) @ whiten.T
    # An entry and its mirror image share one draw of noise, which at most doubles the variance.
    variances = 2 * whiten**2 @ given.variances[block] @ whiten.T**2
    believed = shrunk(Estimate(excess, variances, never, never), np.zeros_like(excess), np.ones(round_.sent))
    return expected + root @ believed @ root.T


def _max_noise(round_: Round) -> float:
    model = round_.model
    if model.family == "linear":
        residual_sd = math.exp(model.further[0] / 2)
        return _MAX_NOISE * residual_sd
    return _MAX_NOISE


def swamped_levels(round_: Round) -> Array:
    """Flags the gate's columns of thin levels whose score is nearly all noise. It would move the other terms."""
    if round_.is_noisy:
        return np.zeros(round_.sent, bool)
    model, sums = round_.model, round_.sums
    total = sums.information.values[0, 0]
    if model.site != "none" or not round_.is_first:
        total = round_.expected[0, 0]
    elif sums.observed.values.size:  # as it will be once the intercept is fitted
        events = max(sums.observed.values[0], 1)
        total = events * (1 - events / sums.rows) if model.family == "logistic" else events
    information = total * np.average(round_.gate_design, axis=0, weights=round_.weights)
    noise = sums.observed.variances if sums.observed.values.size else sums.score.variances[: round_.sent]
    is_swamped = np.sqrt(noise) > _max_noise(round_) * information
    return is_swamped & round_.is_level


def held_columns(
    round_: Round, information: Array, collinear: Collection[int], unlearned: Collection[int]
) -> tuple[list[int], list[int]]:
    """Adds to the collinear and unlearned columns each that adds nothing, beyond noise, to the ones before it."""
    sent, score = round_.sent, round_.sums.score
    variances = round_.sums.information.variances[:sent, :sent]
    is_absent = (score.hidden & (score.variances == 0) & ~score.exact)[:sent]
    expected = round_.in_own_columns(round_.expected)
    of_columns = information[: round_.columns, : round_.columns]
    collinear, unlearned, kept = sorted(collinear), sorted(unlearned), [0]
    has_noise = round_.column_has_noise
    is_level = np.array([*map(terms.is_level, round_.model.columns)])
    for at in range(1, round_.columns):
        if at in collinear or at in unlearned:
            continue
        is_exact = not has_noise[at]
        # Two thin levels that nearly agree could explain any number, by the noise in their entries with it.
        is_left_out = has_noise & is_level & (is_exact and not is_level[at])
        residual = unexplained(of_columns, at, [other for other in kept if not (other and is_left_out[other])])
        added = residual @ of_columns @ residual
        # With site intercepts nothing completes the entry of two levels that seldom differ, so its noise stays.
        is_judged = round_.is_first or (round_.model.site != "none" and is_exact)
        is_noise = is_judged and added < _NOISE_SDS * noise_in_form(variances, round_.change @ residual)
        squares = round_.change[:, at] ** 2
        is_faint = information[at, at] < _FAINT_SDS * math.sqrt(squares @ variances @ squares)
        has_absent_part = squares @ is_absent > 0
        if has_absent_part or (is_noise and is_faint):
            unlearned.append(at)
        elif is_noise or abs(added) < COLLINEAR * max(expected[at, at], information[at, at]):
            collinear.append(at)
        else:
            kept.append(at)
    return collinear, unlearned


def usable_score(round_: Round, swamped: Array) -> tuple[Array, Array]:
    """For the model's parameters, with its noise's covariance. A `swamped` level's score leads its effect to zero."""
    model, sums, sent, plain = round_.model, round_.sums, round_.sent, round_.expected
    score, variances = sums.score.values.copy(), sums.score.variances.copy()
    if model.family in ("logistic", "poisson"):
        is_thin = round_.is_level & round_.has_noise
        possible_score, possible_variances = _with_possible_events(round_)
        score[:sent] = np.where(is_thin, possible_score, score[:sent])
        variances[:sent] = np.where(is_thin, possible_variances, variances[:sent])
    # By site, a part that is hidden had about k events at most, or k patients.
    per_patient = np.abs(round_.gate_design).max(axis=0) ** 2 * max(1, plain[0, 0] / round_.weights.sum())
    hidden_variances = np.minimum(plain.diagonal(), (sums.k + MAX_MARGIN) * per_patient)
    variances[:sent] += np.where(sums.score.hidden[:sent], hidden_variances, 0)
    at, information = np.flatnonzero(swamped), plain.diagonal()[swamped]
    intercept_move, effects = score[0] / plain[0, 0], round_.change @ model.coefficients
    score[at] = information * (intercept_move - effects[at])
    variances[at] = np.minimum((_max_noise(round_) * information) ** 2, variances[at])
    if model.site == "fixed":
        score[0] = variances[0] = 0
    return sums.change.T @ score, sums.change.T @ (variances[:, None] * sums.change)


def _with_possible_events(round_: Round) -> tuple[Array, Array]:
    """The score if each level's events are between ½ and its size less ½. Beyond, the likelihood has no maximum.

    With its noise's variances. Beside exact sums, a level's noisy expected events are drawn towards the stand-in's.
    """
    model, sums, sent = round_.model, round_.sums, round_.sent
    score, variances = sums.score.values[:sent], sums.score.variances[:sent]
    fitted, expected = (round_.weights * round_.y) @ round_.gate_design, sums.expected
    if expected.values.size and expected.exact[0] and model.site == "none":
        fitted = np.abs(fitted) * max(expected.values[0], _TINY_SUM) / fitted[0]
        doubt = crossings.doubt(fitted, fitted[0] / sums.patients, _UNEVEN_WEIGHTS) + _TINY_VARIANCE
        trust = doubt / (doubt + expected.variances)
        fitted += trust * (expected.values - fitted)
        score, variances = sums.observed.values - fitted, sums.observed.variances + trust * expected.variances
    elif expected.values.size:
        fitted = np.where(expected.exact, expected.values, fitted)
    is_binary = isinstance(round_.variables[model.outcome], Category) and not model.offset
    level_sizes = round_.weights @ round_.gate_design
    max_events = np.maximum(level_sizes - _MIN_EVENTS, _MIN_EVENTS) if is_binary else np.inf
    events = np.clip(fitted + score, _MIN_EVENTS, max_events)
    return events - fitted, variances


def usable_squared_scores(
    round_: Round, information: Information, score: Array, kept: list[int], at_start: Array
) -> Array:
    """The clusters' squared scores for the `kept` parameters: centred, and scaled by G ÷ (G − 1) for G clusters."""
    sums, given = round_.sums, crossings.completed(round_, round_.sums.squared_scores, _UNEVEN_SQUARES)
    dispersion = _dispersion(given, information.sent, round_.sent)
    squares = shrunk(given, dispersion * information.sent, _SQUARES_LEEWAY * dispersion * information.sizes)
    clusters = max(2, round_.sites if round_.model.clusters == "sites" else sums.patients)
    centred = sums.change.T @ squares @ sums.change - np.outer(score, score) / clusters
    scaled = centred[np.ix_(kept, kept)] * clusters / (clusters - 1)
    min_share = 0 if given.exact.diagonal().all() else _MIN_SQUARES_SHARE
    return floored(scaled, dispersion * at_start, min_share)


def _dispersion(squared_scores: Estimate, information: Array, sent: int) -> float:
    """From the exact columns. Where all have noise, each column counts by its precision."""
    is_exact, sizes = squared_scores.exact.diagonal(), information.diagonal()[:sent]
    precisions = sizes / squared_scores.variances.diagonal()[:sent].clip(_TINY_SUM)
    weights = is_exact[:sent] if is_exact.any() else precisions
    weights = weights * ~squared_scores.hidden.diagonal()[:sent]
    ratio = weights @ squared_scores.values.diagonal()[:sent] / max(weights @ sizes, _TINY_SUM)
    return max(ratio, _MIN_DISPERSION)
