"""One step towards a likelihood's maximum, from totals that may be noisy."""

from collections.abc import Callable

import numpy as np

from wardgate_gate.arrays import Array
from wardgate_gate.protection.blocks import Estimate

# Coefficients → the stand-in table's log-likelihood, score and information. Linear terms do not matter.
Objective = Callable[[Array], tuple[float, Array, Array]]
_STAND_IN_ERROR = 0.15  # how far the stand-in's information may be from the truth, as a correlation
_MIN_SHARE = 0.2  # with noise, the information in any direction is taken as at least this share of the stand-in's


def maximise(objective: Objective, at: Array, score: Array, information: Array) -> tuple[Array, Array]:
    """The new coefficients, and the information there. `information` must be positive definite.

    The objective is stretched and tilted until its score and information at `at` are the true ones, which keeps it
    concave. Where it has no maximum, as under separation, the step ends after a bounded distance.
    """
    start_value, start_score, curvature = objective(at)
    ridge = 1e-6 * information
    stretch = matching(curvature + ridge, information)
    tilt = np.linalg.solve(stretch.T, score) - start_score
    step, value, slope = np.zeros(len(at)), start_value, start_score + tilt
    for _ in range(25):
        direction = np.linalg.solve(curvature + ridge, slope)
        if slope @ direction < 1e-9:
            break
        direction *= min(1, 2 / np.abs(direction).max())  # columns are scaled, so 2 is a long way for any of them
        for _ in range(30):
            trial_value, trial_score, trial_curvature = objective(at + step + direction)
            trial_value += float(tilt @ (step + direction))
            if trial_value >= value - 1e-12 * abs(value):
                step, value, slope, curvature = step + direction, trial_value, trial_score + tilt, trial_curvature
                break
            direction /= 2
        else:
            break
    return at + np.linalg.solve(stretch, step), stretch.T @ (curvature + ridge) @ stretch


def matching(given: Array, wanted: Array) -> Array:
    """The matrix A nearest the identity for which A′·given·A is `wanted`."""
    root = np.linalg.cholesky(given)
    values, vectors = _relative_eigenvalues(wanted, root)
    return np.linalg.solve(root.T, (vectors * np.sqrt(np.maximum(values, 1e-12))) @ vectors.T @ root.T)


def shrunk(matrix: Estimate, expected: Array, sizes: Array | None = None) -> Array:
    """Exact entries as they are, and the others drawn towards what is `expected` as far as their noise warrants.

    `sizes` is the diagonal against which an entry's error is judged, by default that of `expected`.
    """
    sizes = expected.diagonal() if sizes is None else sizes
    doubt = _STAND_IN_ERROR**2 * np.abs(np.outer(sizes, sizes)) + 1e-300
    trust = np.where(matrix.hidden, 0.0, doubt / (doubt + matrix.variances))
    values = np.where(matrix.exact, matrix.values, trust * matrix.values + (1 - trust) * expected)
    return np.asarray((values + values.T) / 2)


def floored(information: Array, expected: Array, share: float = _MIN_SHARE) -> Array:
    """Positive definite: at least this share of `expected` in every direction."""
    root = np.linalg.cholesky(expected)
    values, vectors = _relative_eigenvalues(information, root)
    return np.asarray(root @ (vectors * np.maximum(values, share)) @ vectors.T @ root.T)


def covariance(information: Array, noise: Array, squared_scores: Array | None = None) -> Array:
    """Of the estimates. `noise` is the covariance of the score's noise, and `squared_scores` makes it a sandwich."""
    inverse = np.linalg.inv(information)
    return np.asarray(inverse @ ((information if squared_scores is None else squared_scores) + noise) @ inverse)


def _relative_eigenvalues(matrix: Array, root: Array) -> tuple[Array, Array]:
    whitened = np.linalg.solve(root, np.linalg.solve(root, matrix).T)
    values, vectors = np.linalg.eigh((whitened + whitened.T) / 2)
    return values, vectors
