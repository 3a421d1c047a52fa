"""Newton's method, and the matrix algebra for taking its steps from totals that may be noisy."""

from collections.abc import Callable

import numpy as np

from wardgate_gate.arrays import Array, rounded
from wardgate_gate.protection.blocks import Estimate

# Coefficients → a concave log-likelihood, its score and its information.
Objective = Callable[[Array], tuple[float, Array, Array]]
PRIOR_SD = 1.5  # of a level's coefficient, or a scaled number's. It draws in an estimate that is mostly noise
_STAND_IN_ERROR = 0.15  # how far the stand-in's information may be from the truth, as a correlation
_MAX_ITERATIONS = 25
_MAX_HALVINGS = 30


def newton(
    objective: Objective, start: Array, max_step: float = 2, tolerance: float = 1e-5, design: Array | None = None
) -> tuple[Array, Array]:
    """The maximum and the information there, by Newton's method with step halving.

    No coefficient moves by more than `max_step` at once, so the result is finite even under separation. One may, if no
    row of `design` then does, as with a number that fills little of its range. It stops within `tolerance` standard
    errors.
    """
    at = start
    value, score, information = objective(at)
    for _ in range(_MAX_ITERATIONS):
        step = np.linalg.solve(information, score)
        if score @ step < tolerance**2:
            break
        length = np.abs(step).max()
        if length > max_step and design is not None:
            length = min(length, np.abs(design @ step).max())
        step *= max_step / length if length > max_step else 1
        for _ in range(_MAX_HALVINGS):
            trial = objective(at + step)
            if trial[0] >= value - 1e-12 * abs(value):
                break
            step /= 2
        else:
            break
        at, (value, score, information) = at + step, trial
    return at, information


def maximise(objective: Objective, design: Array, score: Array, information: Array) -> tuple[Array, Array]:
    """The moves of the coefficients and the information at their end, given the true `score` and `information`.

    `objective` is that of the stand-in rows in `design`. It is stretched to have the true information, which must be
    positive definite, and a linear term is added to give it the true score. Both keep it concave.
    """
    start = np.zeros(len(score))
    _, own_score, own_information = objective(start)
    ridge = 1e-6 * information
    stretch = matching(own_information + ridge, information)
    tilt = np.linalg.solve(stretch.T, score) - own_score

    def matched(step: Array) -> tuple[float, Array, Array]:
        value, slope, curvature = objective(step)
        return value + float(tilt @ step), slope + tilt, curvature + ridge

    step, curvature = newton(matched, start, design=design)
    return np.linalg.solve(stretch, step), stretch.T @ curvature @ stretch


def matching(given: Array, wanted: Array) -> Array:
    """The matrix A nearest the identity for which A′·given·A is `wanted`."""
    root = np.linalg.cholesky(given)
    values, vectors = _relative_eigenvalues(wanted, root)
    return np.linalg.solve(root.T, (vectors * np.sqrt(np.maximum(values, 1e-12))) @ vectors.T @ root.T)


def carried(matrix: Array, at_start: Array, at_end: Array) -> Array:
    """Changes a matrix as the information changed, from `at_start` to `at_end`."""
    stretch = matching(at_start, at_end)
    return stretch.T @ matrix @ stretch


def shrunk(matrix: Estimate, expected: Array, sizes: Array | None = None) -> Array:
    """Each entry is drawn towards what is `expected` as far as its noise warrants.

    `sizes` is the diagonal against which an entry's error is judged, by default that of `expected`.
    """
    sizes = expected.diagonal() if sizes is None else sizes
    prior_variances = _STAND_IN_ERROR**2 * np.abs(np.outer(sizes, sizes)) + 1e-300
    trust = np.where(matrix.hidden, 0.0, prior_variances / (prior_variances + matrix.variances))
    values = trust * matrix.values + (1 - trust) * expected
    return (values + values.T) / 2


def floored(information: Array, expected: Array, share: float = 0.2) -> Array:
    """Positive definite: at least this share of `expected` in every direction."""
    root = np.linalg.cholesky(expected)
    values, vectors = _relative_eigenvalues(information, root)
    return root @ (vectors * np.maximum(values, share)) @ vectors.T @ root.T


def without_effect(coefficients: Array, change: Array, dropped: Array) -> Array:
    """The nearest coefficients at which the gate's `dropped` columns have none. `change` maps the model's to those."""
    return rounded(np.linalg.lstsq(change, change @ coefficients * ~dropped)[0].round(10), 8)


def schur_complement(information: Array, wanted: list[int], others: list[int]) -> Array:
    """The information about the `wanted` columns that is left once the `others` are estimated too."""
    cross = information[np.ix_(others, wanted)]
    explained = cross.T @ np.linalg.lstsq(information[np.ix_(others, others)], cross)[0]
    return information[np.ix_(wanted, wanted)] - explained


def unexplained(information: Array, column: int, others: list[int]) -> Array:
    """The column less its regression on the others, as a weight for each column."""
    weights = np.zeros(len(information))
    weights[others] = -np.linalg.lstsq(information[np.ix_(others, others)], information[others, column])[0]
    weights[column] = 1
    return weights


def noise_in_form(variances: Array, weights: Array) -> float:
    """The SD of the noise in w′·M·w, for a symmetric matrix whose entries have these variances."""
    squares = weights**2
    return float(np.sqrt(2 * squares @ variances @ squares - squares**2 @ variances.diagonal()))


def covariance(information: Array, noise: Array, squared_scores: Array | None = None) -> Array:
    """Of the estimates. `noise` is the covariance of the score's noise, and `squared_scores` makes it a sandwich."""
    return sandwich(information, (information if squared_scores is None else squared_scores) + noise)


def sandwich(information: Array, of_score: Array) -> Array:
    """The estimates' covariance that comes from this covariance of the score."""
    inverse = np.linalg.inv(information)
    return inverse @ of_score @ inverse


def _relative_eigenvalues(matrix: Array, root: Array) -> tuple[Array, Array]:
    whitened = np.linalg.solve(root, np.linalg.solve(root, matrix).T)
    values, vectors = np.linalg.eigh((whitened + whitened.T) / 2)
    return values, vectors
