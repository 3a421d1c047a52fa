"""From one class's noisy cumulative sums to its number of patients at each point of the grid.

Differences of the sums would be mostly noise, and often negative. So the log density is fitted to the sums, under a
Gaussian process prior about a nearly normal density of the same location and scale. The prior matters only where the
noise hides the shape: in the tails, and between neighbouring points.
"""

from dataclasses import dataclass

import numpy as np

from wardgate.modelling.optimiser import newton
from wardgate_gate.arrays import Array
from wardgate_gate.statistics.evaluation import GRID

_POINTS = len(GRID)
_WIDTHS = np.gradient(GRID)
# What a patient at each point adds to each of the sums, and then to the count.
_DESIGN = np.vstack([np.triu(np.ones((_POINTS - 1, _POINTS)), 1) - 0.5, np.ones(_POINTS)])
_MIN_SD = 0.1  # about one step of the grid
_MAX_LOG = 40
_RESTARTS = 4  # with 100,000 patients, an odd shape takes more steps than `newton` allows at once
_TOLERANCE = 0.02  # in SDs of the noise's effect
_INVERSE = np.linalg.inv(_DESIGN)
# Logistic distributions for a coarse search: their means and SDs, and what a patient of each adds to the sums.
_MIDDLES = (GRID[1:] + GRID[:-1]) / 2
_MEANS, _SDS = (axis.ravel() for axis in np.meshgrid(_MIDDLES, np.geomspace(_MIN_SD, 5, 12)))
_SHAPES = -np.tanh(0.9 * (_MIDDLES - _MEANS[:, None]) / _SDS[:, None]) / 2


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
    nearest = np.argmin((sums[-1] * _SHAPES - sums[:-1]) ** 2 @ (1 / variances[:-1]))
    first, _ = _fit(design, observed, sums[-1], _MEANS[nearest], _SDS[nearest])
    mean = np.average(GRID, weights=first)
    sd = np.sqrt(np.average((GRID - mean) ** 2, weights=first))
    patients, covariance = _fit(design, observed, sums[-1], mean, max(sd, _MIN_SD))
    noise = np.sum(1 / variances[:-1]) ** -0.5 / sums[-1]
    return Histogram(patients, covariance, _INVERSE @ sums, (_INVERSE * variances) @ _INVERSE.T, noise)


def _prior(patients: float, mean: float, sd: float) -> tuple[Array, Array]:
    """The log histogram's mean, and a square root of its covariance."""
    standard = (GRID - mean) / sd
    log_density = np.log(_WIDTHS) - 6 * np.hypot(standard, 5.5)  # hyperbolic: nearly normal, with exponential tails
    distance = np.sqrt(3) * np.abs(standard - standard[:, None])
    trends = np.column_stack([10 * np.ones(_POINTS), standard, 0.7 * np.hypot(standard, 1)])
    covariance = trends @ trends.T + 0.5 * (1 + distance) * np.exp(-distance) + 0.1 * np.eye(_POINTS)
    return np.log(patients) + log_density - np.logaddexp.reduce(log_density), np.linalg.cholesky(covariance)


def _fit(design: Array, observed: Array, patients: float, mean: float, sd: float) -> tuple[Array, Array]:
    """The posterior mode, and Laplace's approximation about it."""
    centre, root = _prior(patients, mean, sd)
    products, totals = design.T @ design, design.T @ observed

    def log_posterior(effects: Array) -> tuple[float, Array, Array]:
        histogram = np.exp(np.minimum(centre + root @ effects, _MAX_LOG))
        residuals, excess = design @ histogram - observed, histogram * (products @ histogram - totals)
        # Far from the mode it need not be concave, so only the residuals that add curvature count.
        curvature = products * np.outer(histogram, histogram) + np.diag(np.maximum(excess, 0))
        value = -(residuals @ residuals + effects @ effects) / 2
        return value, -root.T @ excess - effects, root.T @ curvature @ root + np.eye(_POINTS)

    effects = np.zeros(_POINTS)
    for _ in range(_RESTARTS):
        effects, _ = newton(log_posterior, effects, tolerance=_TOLERANCE)
    histogram = np.exp(centre + root @ effects)
    slopes = histogram[:, None] * root
    return histogram, slopes @ np.linalg.solve(slopes.T @ products @ slopes + np.eye(_POINTS), slopes.T)
