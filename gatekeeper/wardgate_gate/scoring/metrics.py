"""The statistics, on plain arrays. `events` is a flag for each patient, and both classes must be present."""

import numpy as np

from wardgate_gate.arrays import Array, sigmoid
from wardgate_gate.scoring.sheets import Estimate

REPLICATES = 2000
SUREST = 1e-12  # a risk is kept this far from 0 and 1 wherever its logarithm is taken
_DRAWS_AT_ONCE = 2**16  # small enough to stay in the processor's cache


def share_below(scores: Array, others: Array) -> Array:
    """For each score, the share of the others that it outranks, with ties counting half."""
    others, order, shares = np.sort(others), np.argsort(scores), np.empty(len(scores))
    rising = scores[order]  # searching in order is several times faster
    shares[order] = np.searchsorted(others, rising, "left") + np.searchsorted(others, rising, "right")
    return shares / (2 * len(others))


def delong(scores: Array, events: Array, minus: Array | None = None) -> Estimate:
    """The AUC, or its paired difference from that of `minus`, with DeLong's interval."""

    def placements(of: Array) -> list[Array]:
        return [share_below(of[events], of[~events]), share_below(of[~events], of[events])]

    sides = placements(scores)
    if minus is not None:
        sides = [ours - theirs for ours, theirs in zip(sides, placements(minus), strict=True)]
    variance = sum(side.var() / max(len(side) - 1, 1) for side in sides)
    return Estimate.around(sides[0].mean(), np.sqrt(variance))


def bootstrap_aucs(scores: Array, events: Array) -> Array:
    """The AUC in resamples within each class. They depend on `events` alone, so two models' replicates are paired."""
    cases, others = scores[events], scores[~events]
    ordered = np.sort(others)
    place = np.searchsorted(ordered, others, "left") + 1
    below, up_to = np.searchsorted(ordered, cases, "left"), np.searchsorted(ordered, cases, "right")
    for_cases, for_others = np.random.default_rng(0).spawn(2)
    width, batch = len(others) + 1, max(_DRAWS_AT_ONCE // len(scores), 1)
    wins = []
    for done in range(0, REPLICATES, batch):
        size = min(batch, REPLICATES - done)
        drawn = place[for_others.integers(len(others), size=(size, len(others)))] + width * np.arange(size)[:, None]
        beaten = np.bincount(drawn.ravel(), minlength=size * width).reshape(size, width).cumsum(axis=1)
        chosen = for_cases.integers(len(cases), size=(size, len(cases)))
        wins.append(np.take_along_axis(beaten[:, below] + beaten[:, up_to], chosen, axis=1).sum(axis=1))
    return np.concatenate(wins) / (2 * len(cases) * len(others))


def percentile(value: float, replicates: Array) -> Estimate:
    low, high = np.quantile(replicates, [0.025, 0.975])
    return Estimate(value=value, low=low, high=high, se=replicates.std(ddof=1))


def at_least(scores: Array, thresholds: Array) -> Array:
    """How many of the scores reach each threshold."""
    return len(scores) - np.searchsorted(np.sort(scores), thresholds, "left")


def average_precision(scores: Array, events: Array) -> float:
    """The area under the precision-recall curve, without interpolation."""
    cases = np.sort(scores[events])
    return float(np.mean(at_least(cases, cases) / at_least(scores, cases)))


def youden(scores: Array, events: Array, thresholds: Array) -> float:
    """The threshold with the greatest sum of sensitivity and specificity: the first, where several tie."""
    cases, others = scores[events], scores[~events]
    gain = at_least(cases, thresholds) * len(others) - at_least(others, thresholds) * len(cases)
    return float(thresholds[np.argmax(gain)])


def logit(risks: Array) -> Array:
    risks = np.clip(risks, SUREST, 1 - SUREST)
    return np.log(risks / (1 - risks))


def calibration_intercept(risks: Array, events: Array) -> Estimate | None:
    """With the slope held at 1."""
    return _logistic(np.ones((len(risks), 1)), logit(risks), events)


def calibration_slope(risks: Array, events: Array) -> Estimate | None:
    """With a free intercept. There is none unless the two classes' risks overlap."""
    logits = logit(risks)
    if logits[events].min() >= logits[~events].max() or logits[~events].min() >= logits[events].max():
        return None
    return _logistic(np.column_stack([np.ones(len(risks)), logits - logits.mean()]), 0 * logits, events)


def _logistic(columns: Array, offset: Array, events: Array) -> Estimate | None:
    """The last coefficient of a logistic regression, by Newton's method with step halving."""

    def loss(coefficients: Array) -> float:
        return np.logaddexp(0, np.where(events, -1, 1) * (offset + columns @ coefficients)).sum()

    fit = np.zeros(columns.shape[1])
    lowest = loss(fit)
    for _ in range(100):
        risks = sigmoid(offset + columns @ fit)
        covariance = np.linalg.pinv((columns.T * (risks * (1 - risks))) @ columns, hermitian=True)
        gradient = columns.T @ (events - risks)
        step = covariance @ gradient
        if gradient @ step < 1e-14 and np.abs(gradient).max() < 1e-4:
            return Estimate.around(fit[-1], np.sqrt(covariance[-1, -1]))
        before = lowest * (1 + 1e-12)
        while (lowest := loss(fit + step)) > before:
            step /= 2
        fit += step
    return None
