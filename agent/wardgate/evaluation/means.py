"""Figures of the outcome as a whole, which are means over patients: the loss, the error and the accuracy."""

from typing import cast

import numpy as np

from wardgate.evaluation.results import MAIN, Estimate, FigureName, Z
from wardgate.evaluation.sums import Sums
from wardgate_gate.arrays import Array

Figures = dict[FigureName, Estimate]
MAX_NOISE_SHARE = 0.05  # of the patients. Past it a mean is mostly noise, and is not shown
_STEPS_PAST_MEDIAN = 2  # each step is four times the last, so these hold normal errors of up to 2.7 SDs or more


def whole_outcome(sums: Sums, model: int) -> Figures:
    counts = sums.counts(model, None)
    if counts is None:
        return {}
    output, figures = sums.output, Figures()
    gap = sums.entries.get((model, None, "loss_difference"))
    if gap is not None:
        difference = _without_interval(_mean(np.array([0.0, 1.0]), gap, counts))
        main = whole_outcome(sums, MAIN).get("loss")
        if main:
            noise = np.hypot(main.noise, difference.noise)
            figures["loss"] = Estimate.around(main.value + difference.value, noise=noise)
        return figures | {"loss_difference": difference}
    for name, grid in output.grids.items():
        entry = sums.entries[model, None, name]
        if np.sqrt(entry[1, 0]) <= MAX_NOISE_SHARE * counts[0, 0]:
            found = _mean(grid, entry, counts).within(grid[0], grid[-1])
            figures[cast(FigureName, name)] = _without_interval(found) if name == "loss" else found
    if output.detail == "full" and "mse" in figures and "loss" not in output.grids:
        figures["loss"] = _without_interval(figures["mse"])
    return in_own_units(figures, output.scaling)


def _without_interval(estimate: Estimate) -> Estimate:
    return Estimate.around(estimate.value, noise=estimate.noise)


def _mean(grid: Array, entry: Array, counts: Array) -> Estimate:
    """The mean of a value, from how many patients lie beyond each step of its grid.

    The far steps are mostly empty, and would add only their noise. So the sum stops one step after the last that
    plainly holds patients. The sampling variance is the largest that the sums allow.
    """
    (beyond, variances), (patients, count_variance) = entry, counts[:, 0]
    last_held = np.flatnonzero(beyond > 3 * np.sqrt(variances)).max(initial=-1)
    median = np.count_nonzero(beyond > patients / 2) - 1
    last_used = max(last_held + 1, median + _STEPS_PAST_MEDIAN if median >= 0 else 0)
    used = slice(last_used + 1)
    widths, squares = np.diff(grid)[used], np.diff((grid - grid[0]) ** 2)[used]
    mean = widths @ beyond[used] / patients
    noise = np.sqrt(widths**2 @ variances[used] + mean**2 * count_variance) / patients
    sampling = max(squares @ np.maximum(beyond[used], 0) / patients - mean**2, 0) / patients
    return Estimate.around(grid[0] + mean, np.sqrt(sampling + noise**2), noise)


def in_own_units(figures: Figures, scaling: tuple[float, float] | None) -> Figures:
    """A number's mean prediction, and the root of its mean squared error."""
    if scaling is None:
        return figures
    (origin, spread), figures = scaling, dict(figures)
    mean = figures.get("mean_prediction")
    if mean:
        figures["mean_prediction"] = Estimate.around(origin + spread * mean.value, noise=spread * mean.noise)
    mse = figures.get("mse")
    if mse:
        value, low, high = spread * np.sqrt(np.maximum([mse.value, mse.low, mse.high], 0))
        se = (high - low) / (2 * Z)
        figures["mse"] = Estimate(value=value, low=low, high=high, se=se, noise=se * mse.noise / (mse.se or 1))
    return figures
