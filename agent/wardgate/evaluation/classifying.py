"""Sensitivity, specificity and the predictive values at a threshold of risk."""

import numpy as np

from wardgate.evaluation.results import Classification, Estimate, Z
from wardgate.evaluation.risks import Risks
from wardgate_gate.arrays import Array

_CELLS = ("true_positive", "false_negative", "false_positive", "true_negative")
# Each rate's numerator, and the rest of its denominator.
_RATES = {
    "sensitivity": ([0], [1]),
    "specificity": ([3], [2]),
    "ppv": ([0], [2]),
    "npv": ([3], [1]),
    "accuracy": ([0, 3], [1, 2]),
}
_MIN_DISAGREEMENT = 2.0  # in standard deviations


def classify(risks: Risks, threshold: float, gate_sums: Array | None = None, k: int = 0) -> Classification:
    """`gate_sums` is the gate's own sum at the threshold: a row of values and one of variances, with a column a class.

    That sum is half of the positive patients less the negative ones. A predictive value needs k in its denominator.
    """
    positive = risks.positive(threshold)
    calls = np.array([positive, 1 - positive])
    cells, covariance = risks.patients @ calls.T, np.zeros((2, 2, 2, 2))  # by class and call
    for row, histogram in enumerate(risks.histograms):
        covariance[row, :, row] = calls @ histogram.covariance @ calls.T
    signs = np.array([1, -1])
    for row, (value, variance) in enumerate(() if gate_sums is None else gate_sums.T):
        # The smooth histogram is the more precise, unless many patients share one risk beside the threshold. So the
        # gate's sum takes over as far as the two disagree.
        gap = value - signs @ cells[row] / 2
        gap_variance = variance + signs @ covariance[row, :, row] @ signs / 4
        weight = max(1 - (_MIN_DISAGREEMENT**2 * gap_variance / max(gap**2, 1e-12)) ** 2, 0)
        cells[row] = np.clip(cells[row] + weight * gap * signs, 0, risks.sizes[row])
        covariance[row, :, row] += weight * variance * np.outer(signs, signs)
    counts = cells.ravel()
    return Classification(
        threshold=threshold,
        rates={
            name: _proportion(counts, covariance.reshape(4, 4), hits, misses)
            for name, (hits, misses) in _RATES.items()
            if counts[hits + misses].sum() >= max(k if name in ("ppv", "npv") else 0, 1)
        },
        counts={name: round(count) if count >= k else None for name, count in zip(_CELLS, counts, strict=True)},
    )


def _proportion(counts: Array, covariance: Array, hits: list[int], misses: list[int]) -> Estimate:
    """With Wilson's score interval. Each of its arms is widened for the noise."""
    size = counts[hits + misses].sum()
    share, gradient = counts[hits].sum() / size, np.zeros(len(counts))
    gradient[hits], gradient[misses] = (1 - share) / size, -share / size
    noise = np.sqrt(max(float(gradient @ covariance @ gradient), 0))
    centre, margin = size * share + Z**2 / 2, Z * np.sqrt(size * share * (1 - share) + Z**2 / 4)
    below, above = (np.hypot((centre + sign * margin) / (size + Z**2) - share, Z * noise) for sign in (-1, 1))
    found = Estimate(value=share, low=share - below, high=share + above, se=(below + above) / (2 * Z), noise=noise)
    return found.within(0, 1)
