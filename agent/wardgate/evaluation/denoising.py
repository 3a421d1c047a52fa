"""From one class's noisy cumulative sums to its number of patients at each point of the grid.

Differences of the sums would be mostly noise, and often negative. So the log density is fitted to the sums, under a
Gaussian process prior about a nearly normal density of the same location and scale. The prior matters only where the
noise hides the shape: in the tails, and between neighbouring points.
"""

from dataclasses import dataclass

import numpy as np

from wardgate_gate.arrays import Array
from wardgate_gate.statistics.evaluation import GRID

_POINTS = len(GRID)
_WIDTHS = np.gradient(GRID)
# What a patient at each point adds to each of the sums, and then to the count.
_DESIGN = np.vstack([np.triu(np.ones((_POINTS - 1, _POINTS)), 1) - 0.5, np.ones(_POINTS)])
_MIN_SD = 0.1  # about one step of the grid
_MAX_ITERATIONS = 200
_MAX_LOG_STEP = 2.0
_TOLERANCE = 1e-9


@dataclass(frozen=True)
class Histogram:
    patients: Array
    covariance: Array  # of its errors, from the noise
    raw: Array  # unbiased, but so noisy that only its smooth and bounded sums are of use
    raw_covariance: Array
    noise: float  # the SD of a mean of the sums, as a share of the patients


def denoise(sums: Array, variances: Array) -> Histogram:
    """Both arrays end with the count of patients, which must be positive."""
    design, observed = _DESIGN / np.sqrt(variances)[:, None], sums / np.sqrt(variances)
    first, _ = _fit(design, observed, sums[-1], *_location_and_scale(sums, variances))
    mean = np.average(GRID, weights=first)
    sd = np.sqrt(np.average((GRID - mean) ** 2, weights=first))
    patients, covariance = _fit(design, observed, sums[-1], mean, max(sd, _MIN_SD))
    inverse, noise = np.linalg.inv(_DESIGN), np.sum(1 / variances[:-1]) ** -0.5 / sums[-1]
    return Histogram(patients, covariance, inverse @ sums, (inverse * variances) @ inverse.T, noise)


def _location_and_scale(sums: Array, variances: Array) -> tuple[float, float]:
    """Of the logistic distribution that is nearest to the sums, from a coarse search."""
    middles = (GRID[1:] + GRID[:-1]) / 2
    means, sds = (axis.ravel() for axis in np.meshgrid(middles, np.geomspace(_MIN_SD, 5, 12)))
    expected = -sums[-1] / 2 * np.tanh(0.9 * (middles - means[:, None]) / sds[:, None])
    best = np.argmin((expected - sums[:-1]) ** 2 @ (1 / variances[:-1]))
    return means[best], sds[best]


def _prior(patients: float, mean: float, sd: float) -> tuple[Array, Array]:
    """The log histogram's mean, and a square root of its covariance."""
    standard = (GRID - mean) / sd
    log_density = np.log(_WIDTHS) - 6 * np.hypot(standard, 5.5)  # hyperbolic: nearly normal, with exponential tails
    distance = np.sqrt(3) * np.abs(standard - standard[:, None])
    trends = np.column_stack([10 * np.ones(_POINTS), standard, 0.7 * np.hypot(standard, 1)])
    covariance = trends @ trends.T + 0.5 * (1 + distance) * np.exp(-distance) + 0.1 * np.eye(_POINTS)
    return np.log(patients) + log_density - np.logaddexp.reduce(log_density), np.linalg.cholesky(covariance)


def _fit(design: Array, observed: Array, patients: float, mean: float, sd: float) -> tuple[Array, Array]:
    """The posterior mode by Newton's method, and Laplace's approximation about it."""
    centre, root = _prior(patients, mean, sd)

    def cost(effects: Array) -> float:
        return np.sum((design @ np.exp(centre + root @ effects) - observed) ** 2) + effects @ effects

    effects = np.zeros(_POINTS)
    for _ in range(_MAX_ITERATIONS):
        histogram = np.exp(centre + root @ effects)
        slopes = histogram[:, None] * root
        jacobian, residual_slope = design @ slopes, design.T @ (design @ histogram - observed)
        information = jacobian.T @ jacobian + np.eye(_POINTS)
        hessian = information + (slopes.T * residual_slope) @ root
        try:
            np.linalg.cholesky(hessian)
        except np.linalg.LinAlgError:  # far from the mode it need not be convex
            hessian = information + (slopes.T * np.maximum(residual_slope, 0)) @ root
        step = -np.linalg.solve(hessian, slopes.T @ residual_slope + effects)
        if np.abs(step).max() < _TOLERANCE:
            break
        change = (root @ step)[histogram > 1e-6]
        step /= max(np.abs(change).max() / _MAX_LOG_STEP, (root @ step).max() / (5 * _MAX_LOG_STEP), 1)
        before = cost(effects) * (1 + 1e-9)
        while cost(effects + step) > before:
            step /= 2
        effects += step
    return histogram, slopes @ np.linalg.solve(information, slopes.T)
