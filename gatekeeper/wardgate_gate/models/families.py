"""Each family's log-likelihood for one row, and its derivatives by the linear predictor η and any further parameters.

| Family            | Outcome                    | Further parameters                                               |
| logistic          | 0 or 1                     |                                                                  |
| poisson           | a count, or 0 or 1         |                                                                  |
| linear            | scaled, as by `Value`      | the log of the residual variance                                 |
| negative-binomial | a count                    | α, where the variance is μ + αμ²                                 |
| ordinal           | the level's position       | rising δ₂, δ₃ …, where logit P(y ≥ j) = η − δⱼ, and δ₁ = 0       |
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from wardgate_gate.arrays import Array, sigmoid

Family = Literal["logistic", "poisson", "linear", "negative-binomial", "ordinal"]
COUNT_FAMILIES = ("poisson", "negative-binomial")
NO_CAP = 1e20  # it only keeps the arithmetic finite


@dataclass(frozen=True)
class Derivatives:
    """Each array has one entry a row. Second derivatives are negated, so that they sum to the observed information."""

    likelihood: Array
    score: Array
    weight: Array
    further_score: Array  # rows × further parameters
    cross: Array  # rows × further parameters: by η and each of them
    further_weight: Array  # rows × further parameters × further parameters


@dataclass(frozen=True)
class Bounds:
    """The largest size of each derivative. Noisy sums are clipped to them."""

    score: float
    weight: float
    further_score: float = 0
    cross: float = 0
    further_weight: float = 0


def derivatives(
    family: Family, y: Array, eta: Array, further: Sequence[float], cap: float, *, with_likelihood: bool = True
) -> Derivatives:
    """`cap` is the most that a count's mean, or a linear model's residual, is taken to be.

    Without `with_likelihood` that field may be zero, which spares a logistic model two thirds of its work.
    """
    none = np.zeros((len(y), 0))
    if family == "logistic":
        mean = sigmoid(eta)
        likelihood = y * eta - _softplus(eta) if with_likelihood else np.zeros(len(y))
        return Derivatives(likelihood, y - mean, mean * (1 - mean), none, none, none[:, :, None])
    if family == "ordinal":
        return _ordinal(y.astype(np.intp), eta, further)
    if family == "linear":
        precision, residual = math.exp(-further[0]), np.clip(y - eta, -cap, cap)
        half, score = precision * residual**2 / 2, precision * residual
        weight = np.full(len(y), precision)
        huber = -half - score * (y - eta - residual)  # beyond the cap it goes on falling, at the clipped score's slope
        return Derivatives(huber, score, weight, half[:, None] - 0.5, score[:, None], half[:, None, None])
    capped = np.clip(eta, -100, math.log(cap))
    mean = np.exp(capped)
    if family == "poisson":
        return Derivatives(y * eta - mean * (1 + eta - capped), y - mean, mean, none, none, none[:, :, None])
    return _negative_binomial(y, capped, further[0])


def clipped(family: Family, y: Array, eta: Array, further: Sequence[float], cap: float, bounds: Bounds) -> Derivatives:
    """Within the bounds. Where a row's score is held at its bound, its other derivatives stand still too."""
    if family == "negative-binomial":
        eta = np.maximum(eta, np.log(np.maximum(y - bounds.score, 1e-100) / (1 + further[0] * bounds.score)))
    rows = derivatives(family, y, eta, further, cap, with_likelihood=False)
    if not further:
        return rows
    return replace(rows, **{name: getattr(rows, name).clip(-bound, bound) for name, bound in vars(bounds).items()})


def _softplus(eta: Array) -> Array:
    """log(1 + exp(η)), in half the time of np.logaddexp."""
    return np.maximum(eta, 0) + np.log(1 + np.exp(-np.abs(eta)))


def _negative_binomial(y: Array, eta: Array, alpha: float) -> Derivatives:
    from scipy.special import digamma, polygamma

    mean, size = np.exp(eta), 1 / alpha
    inflation, (counts, position) = 1 + alpha * mean, np.unique(y, return_inverse=True)
    score, log_inflation = (y - mean) / inflation, np.log1p(alpha * mean)
    by_size = (digamma(counts + size) - digamma(size))[position] - log_inflation - alpha * score
    twice_by_size = (polygamma(1, counts + size) - polygamma(1, size))[position]
    twice_by_size += alpha**2 * (mean + score) / inflation
    return Derivatives(
        likelihood=y * eta - (y + size) * log_inflation,
        score=score,
        weight=mean * (1 + alpha * y) / inflation**2,
        further_score=(-(size**2) * by_size)[:, None],
        cross=(score * mean / inflation)[:, None],
        further_weight=(-(size**4) * twice_by_size - 2 * size**3 * by_size)[:, None, None],
    )


def _ordinal(y: Array, eta: Array, further: Sequence[float]) -> Derivatives:
    """P(y) = F(η − δ_y) × (1 − F(η − δ_{y+1})) × (1 − exp(−gap)), which is stable far out in either tail."""
    cuts = np.array([-np.inf, 0, *further, np.inf])
    at_least, above = sigmoid(eta - cuts[y]), sigmoid(eta - cuts[y + 1])
    gaps = np.diff(cuts)
    by_gap = (1 / np.expm1(gaps))[y]
    lower, upper = np.eye(len(cuts))[y, 2:-1], np.eye(len(cuts))[y + 1, 2:-1]
    of_lower, of_upper = at_least * (1 - at_least), above * (1 - above)
    densities, gap = lower * of_lower[:, None] + upper * of_upper[:, None], upper - lower
    of_gap = (by_gap * (1 + by_gap))[:, None, None] * gap[:, :, None] * gap[:, None, :]
    return Derivatives(
        likelihood=-np.logaddexp(0, cuts[y] - eta) - np.logaddexp(0, eta - cuts[y + 1]),
        score=1 - at_least - above,
        weight=of_lower + of_upper,
        further_score=upper * (above + by_gap)[:, None] - lower * (1 - at_least + by_gap)[:, None],
        cross=-densities,
        further_weight=densities[:, :, None] * np.eye(len(further)) + of_gap,
    )


def bounds(family: Family, further: Sequence[float], cap: float, highest: float) -> Bounds:
    """`highest` is the top of a count's range. The bounds on further parameters are about four SDs."""
    if family == "logistic":
        return Bounds(1, 0.25)
    if family == "poisson":
        return Bounds(max(cap, highest), cap)
    if family == "linear":
        precision = math.exp(-further[0])
        return Bounds(precision * cap, precision, 8, precision * cap, 8)
    if family == "ordinal":
        by_gap = 1 + 1 / math.expm1(np.diff([0, *further]).min(initial=100))
        return Bounds(1, 0.5, by_gap, 0.25, by_gap**2)
    usual = min(cap, 1 / further[0])  # the weight of a patient whose count equals their mean
    score = min(max(cap, highest), 8 * usual + 8)
    return Bounds(score, 4 * usual, 8 * usual, score * usual, 16 * usual**2)


def drifts(family: Family, further: Sequence[float], cap: float, score: float) -> Bounds:
    """How far a site's other rows move in all, when its intercept shifts to take up one row's `score`.

    Their scores all move one way, by that much in all. Each other derivative moves by at most its slope against the
    score, which is 1 for the weight. That is summed over squared distances from the columns' means, which average at
    most a quarter of the squared span, unless a cap leaves some rows still.
    """
    if family == "linear":
        of_square = math.sqrt(17 * math.exp(-further[0])) * cap  # its half, less a half, is clipped at 8
        return Bounds(score, 0, of_square, score, of_square)
    if family == "ordinal":
        return Bounds(score, score / 4, score, 1.25 * score, score)
    # The negative binomial's α has no such bound, so its sums are taken without the site's intercept.
    return Bounds(score, score / 4 if family == "logistic" else score)


def slopes(family: Family) -> tuple[float, float]:
    """How far a row's score, and its other derivatives, move for each unit of η, as shares of their ranges."""
    return {"logistic": (0.25, 0.4), "ordinal": (0.25, 1.0)}.get(family, (1.0, 2.0))
