"""Wald intervals and tests. `df` makes them t and F, for a linear model or few clusters."""

import math
from collections.abc import Collection, Sequence

import numpy as np

from wardgate.modelling.terms import Terms
from wardgate_gate.arrays import Array
from wardgate_gate.record import Record


class Coefficient(Record):
    """On the link's scale, in the data's own units, with a 95% interval. These are its keys in results.json."""

    term: str
    estimate: float
    se: float
    low: float
    high: float
    p: float


class WaldTest(Record):
    term: str  # spelled `age` or `group:visit`
    statistic: float  # χ²
    df: int
    p: float


def coefficient(term: str, estimate: float, se: float, df: float | None = None) -> Coefficient:
    from scipy.special import stdtr, stdtrit

    df, estimate, se = df or 1e12, float(estimate), max(float(se), 1e-150)
    half, p = float(stdtrit(df, 0.975)) * se, float(2 * stdtr(df, -abs(estimate) / se))
    return Coefficient(term=term, estimate=estimate, se=se, low=estimate - half, high=estimate + half, p=p)


def contrast(term: str, weights: Array, estimates: Array, covariance: Array, df: float | None = None) -> Coefficient:
    """A weighted sum of the leading estimates."""
    size = len(weights)
    variance = weights @ covariance[:size, :size] @ weights
    return coefficient(term, float(weights @ estimates[:size]), math.sqrt(max(variance, 0)), df)


def coefficients(
    terms: Terms, estimates: Array, covariance: Array, *, skip: Collection[int] = (), df: float | None = None
) -> tuple[Coefficient, ...]:
    """From the estimates for `terms.columns`. A model without an intercept gives 0 for it, and skips position 0."""
    return tuple(
        contrast(label, terms.to_data[at], estimates, covariance, df)
        for at, label in enumerate(terms.labels)
        if at not in skip
    )


def wald_test(term: str, estimates: Array, covariance: Array, at: Sequence[int], df: float | None = None) -> WaldTest:
    """That the estimates at these positions are all zero."""
    from scipy.special import chdtrc, fdtrc

    errors = np.sqrt(np.maximum(covariance.diagonal()[list(at)], 1e-300))
    z, correlation = estimates[list(at)] / errors, covariance[np.ix_(at, at)] / np.outer(errors, errors)
    statistic = float(z @ np.linalg.lstsq(correlation, z)[0])
    p = fdtrc(len(at), df, statistic / len(at)) if df else chdtrc(len(at), statistic)
    return WaldTest(term=term, statistic=statistic, df=len(at), p=float(p))


def tests(
    terms: Terms, estimates: Array, covariance: Array, *, skip: Collection[int] = (), df: float | None = None
) -> tuple[WaldTest, ...]:
    """One for each term, of its coefficients as they are printed."""
    size = len(terms.columns)
    values, variances = terms.to_data @ estimates[:size], terms.to_data @ covariance[:size, :size] @ terms.to_data.T
    kept = {term: [at for at in positions if at not in skip] for term, positions in terms.positions.items()}
    return tuple(wald_test(":".join(term), values, variances, at, df) for term, at in kept.items() if at)
