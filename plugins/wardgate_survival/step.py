"""One step towards a proportional hazards model's maximum: its score and prior under noise, and how far is left."""

import math

import numpy as np

from wardgate import api
from wardgate.api import modelling, specialised
from wardgate_survival.sums import Sums

_SHORT_STEP = 1  # standard errors: over a shorter one, a forecast is missed mainly by the gate's jitter
MIN_SHARE = 0.05  # of the stand-in's information, where an exact matrix has a little noise


def usable_score(sums: Sums) -> api.Array:
    """Noise must not leave a level with no events, or none expected: the likelihood would have no maximum."""
    score = sums.score.values.copy()
    if not sums.shared:
        score[0] = 0
    events = np.clip(sums.events.values, 0.5, max(sums.total_events - 0.5, 0.5))
    possible = np.clip(score, -0.9 * (sums.total_events - events), 0.9 * events)
    return np.where(sums.is_level & ~sums.score.exact, possible, score)


def floored(information: api.Array, expected: api.Array, share: float, has_noise: api.Array) -> api.Array:
    """At least a share of what is `expected`, unless exact sums show less, as for two nearly collinear numbers."""
    if share > MIN_SHARE and not has_noise.all():
        exact, stretch = np.ix_(~has_noise, ~has_noise), np.eye(len(expected))
        usual, least = (modelling.floored(information[exact], expected[exact], at) for at in (share, MIN_SHARE))
        stretch[exact] = modelling.matching(expected[exact], expected[exact] - (usual - least) / share)
        expected = stretch.T @ expected @ stretch
    return modelling.floored(information, expected, share)


def prior_precision(sums: Sums) -> api.Array:
    """Its precision, for the gate's columns. A level is drawn towards the others' mean, as the first may be thin."""
    are_alike = (sums.categories == sums.categories[:, None]) & (sums.categories != "")
    precision = -(are_alike / np.maximum(are_alike.sum(axis=0), 1))
    np.fill_diagonal(precision, np.arange(len(precision)) > 0)
    return np.asarray(precision / modelling.PRIOR_SD**2)


def with_prior(score: api.Array, information: api.Array, pull: api.Array, at: api.Array) -> api.Array:
    """The score that leads to Newton's estimate, with each slope drawn towards 0 as far as its noise warrants."""
    target = at + np.linalg.solve(information, score)
    drawn_in = np.linalg.solve(np.eye(len(at)) + pull, target)
    return information @ (drawn_in - at)


def confined(of_noise: api.Array, prior: api.Array, has_noise: api.Array) -> api.Array:
    """The prior keeps a thin level's estimate from straying, so the other terms feel only that much of its noise."""
    drawn_in = np.linalg.solve(np.eye(len(of_noise)) + of_noise @ prior, of_noise)
    return np.where(np.outer(has_noise, has_noise), of_noise, drawn_in)


def has_noisy_error(sent: api.Estimate, change: api.Array, information: api.Array) -> api.Array:
    """Flags the standard errors that noise can move by a tenth. The entry for two levels that seldom meet has some."""
    covariance = np.linalg.inv(information)
    noise = [modelling.noise_in_form(sent.variances * sent.exact, change @ column) for column in covariance]
    return np.asarray(noise > 0.2 * covariance.diagonal())


def likelihood_of(design: api.Array, weights: api.Array, events: float, *, shared: bool) -> modelling.Objective:
    """The stand-in rows as one risk set."""

    def objective(moves: api.Array) -> tuple[float, api.Array, api.Array]:
        risks = weights * np.exp(np.clip(design @ moves, -100, 100))
        if shared:
            return -events * risks.sum(), -events * risks @ design, events * design.T * risks @ design
        shares = risks / risks.sum()
        centred = design - shares @ design
        return -events * math.log(risks.sum()), -events * shares @ design, events * centred.T * shares @ centred

    return objective


def take(
    objective: modelling.Objective, design: api.Array, score: api.Array, information: api.Array, slack: api.Array
) -> tuple[api.Array, api.Array]:
    """To the stand-in's maximum, or Newton's step where noise has left it without one, or over `slack` beyond."""
    moves, at_end = modelling.maximise(objective, design, score, information)
    plain = np.linalg.solve(information, score)
    has_run_away = (np.abs(moves) > np.abs(plain) + slack).any()
    return (plain, information) if has_run_away else (moves, at_end)


def score_covariance(
    model: specialised.Hazards, sums: Sums, free: list[int], at_start: api.Array, at_end: api.Array
) -> api.Array:
    """With weights it is the robust one (Lin and Wei, 1989), carried to the new coefficients."""
    if not model.weights:
        return at_end
    given = sums.matrix("squared scores")
    squares = sums.in_own_columns(given.values)[np.ix_(free, free)]
    squares = modelling.floored(squares, at_start, 1e-6 if given.exact[1:, 1:].all() else 1)
    return modelling.carried(squares, at_start, at_end)


def forecast_lag(forecast: api.Array, covariance: api.Array, last_moves: api.Array, moves: api.Array) -> float:
    """How far an estimate, or an interval's end, may be out because the stand-in lacks a skewed predictor's tail.

    In standard errors. Its last `forecast` of the covariance shows how much it errs for a step of a given length.
    """
    errors = np.sqrt(covariance.diagonal())
    missed = np.abs(np.log(forecast.diagonal() / covariance.diagonal()))
    last, lengths = np.abs(last_moves / errors), np.abs(moves / errors)
    shares = lengths / np.maximum(np.maximum(last, lengths), _SHORT_STEP)
    return float((missed * shares * np.maximum(lengths / 2, 1)).max())


def distance_left(moves: api.Array, variances: api.Array, design: api.Array, weights: api.Array) -> float:
    """In standard errors: the last step, times the relative change that it made in the patients' risks."""
    in_errors = np.abs(moves / np.sqrt(variances)).max()
    relative = (weights @ (design @ moves) ** 4) ** 0.25
    return float(min((in_errors + 1) * min(relative / 4, 1), modelling.UNKNOWN_DISTANCE))
