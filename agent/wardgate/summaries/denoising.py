"""The likeliest histogram behind a noisy one, given the number of values, their mean and their SD."""

import numpy as np

from wardgate.summaries.tally import Spread
from wardgate_gate.arrays import Array

ITERATIONS = 12
ROUGHNESS = 0.3  # how far a true count strays from its neighbours' level, as a share, beyond chance
HEAPING = 0.1  # how far all values may lie to one side of their bins' middles, in bins


def _empty_between_whole_numbers(edges: Array, counts: Array, noise: Array, n: float) -> Array:
    """Flags the bins that hold no whole number, if they are empty but for noise and plainly would not be by chance."""
    fractional = np.ceil(edges[:-1]) >= edges[1:]
    fractional[-1] &= edges[-1] % 1 != 0  # the last bin includes its upper edge
    sd = np.sqrt(noise[fractional].sum())
    return fractional & (counts[fractional].sum() < 3 * sd) & (n * fractional.mean() > 6 * sd)


def denoised(edges: Array, low: Array, high: Array, noise: Array, spread: Spread) -> Array:
    """`low` and `high` are each bin's noisy count, and differ where it was hidden. `noise` is its variance.

    A smooth curve is the prior, with Poisson variance, so that a nearly empty bin takes up hardly any noise. The
    counts and then the moments update it, as in a Kalman filter, and the result is smoothed into the next prior.
    """
    widths, n = np.diff(edges), float(spread.n)
    sd = max(float(spread.sd), widths.min() / 2)
    z, steps = (edges[:-1] + widths / 2 - spread.mean) / sd, widths / sd
    # A Gaussian kernel, with Silverman's bandwidth.
    kernel = np.exp(-0.5 * ((z[:, None] - z) / max(0.9 * n**-0.2, steps.min() / 2)) ** 2) * steps[:, None]
    kernel /= kernel.sum(axis=0)
    # `terms @ counts` should equal `moments`: the number, sum and sum of squares, with Sheppard's correction.
    terms = np.stack([np.ones(len(z)), z, z**2 - steps**2 / 12])
    moments = np.array([n, 0, (n - 1) * spread.variance / sd**2])
    moment_noise = np.array([1e-6, n**2 * spread.mean_noise / sd**2, n**2 * spread.variance_noise / sd**4])

    fractional = _empty_between_whole_numbers(edges, high, noise, n)
    if fractional.any():
        kernel = kernel * ~fractional[:, None]
        low, high = low * ~fractional, high * ~fractional

    counts = np.maximum(low, 0) + np.minimum(high - low, n * steps * np.exp(-0.5 * z**2) / 2.5)
    for _ in range(ITERATIONS):
        prior = kernel @ counts + 1e-3
        seen = np.clip(prior, low, high)
        # A count far above its neighbours is a true spike, such as of zeros.
        uncertainty = prior + (ROUGHNESS * prior) ** 2 + np.maximum((seen - prior) ** 2 - 9 * (noise + prior), 0)
        gain = np.where((low < high) & (seen == prior), 0, uncertainty / (uncertainty + noise))
        counts, uncertainty = prior + gain * (seen - prior), uncertainty * (1 - gain)
        # Values do not lie at their bins' middles, which also keeps the moments from fitting exactly.
        slopes = np.stack([0 * z, np.ones(len(z)), 2 * np.abs(z) + steps]) * steps
        within_bins = slopes**2 @ prior / 12 + HEAPING**2 * (slopes @ prior) ** 2
        covariance = (terms * uncertainty) @ terms.T + np.diag(moment_noise + within_bins)
        counts = np.maximum(counts + uncertainty * (np.linalg.solve(covariance, moments - terms @ counts) @ terms), 0)
    return counts * n / max(counts.sum(), 1e-9)
