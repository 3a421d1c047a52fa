"""A coarse outline of how sharply a regression's loss rises around its weights.

The exact curvature holds every two-way table of the predictors. The outline holds one-way figures, blurred to
ten patients, and the strong correlations to one decimal where their table has no thin cell.
"""

from typing import Self

import numpy as np

from wardgate_gate.arrays import Array, Floats, Integers, significant
from wardgate_gate.drafts.base import is_thin
from wardgate_gate.drafts.network_sample import Response
from wardgate_gate.record import Record

WEAKEST_CORRELATION = 0.2


class Curvature(Record):
    """Each patient is weighted by the variance of their prediction. An input that was not learned has zeros."""

    totals: Floats  # of the weights, for each output
    means: Floats  # outputs × inputs
    variances: Floats  # outputs × inputs
    pairs: Integers  # positions in the inputs × inputs table, above its diagonal
    correlations: Floats  # for each pair

    @classmethod
    def of(cls, response: Response, inputs: Array) -> Self:
        sample, weights = response.sample, response.variance
        design, patients = sample.design, len(sample)
        shares = weights / weights.sum(axis=0)
        means = shares.T @ design
        variances = np.maximum(shares.T @ design**2 - means**2, 0)
        tens = np.clip(np.round(means * patients / 10) * 10, 5, patients - 5) / patients
        varies = variances > 1e-12
        step = 10 ** np.floor(np.log10(np.sqrt(np.where(varies, variances, 1))) - 0.5)
        blurred = sample.is_indicator & varies
        pairs, correlations = _strong_correlations(response, inputs & varies.all(axis=0))
        return cls(
            totals=significant(weights.sum(axis=0), 2),
            means=inputs * significant(np.where(blurred, tens, np.round(means / step) * step), 4),
            variances=inputs * significant(np.where(blurred, tens * (1 - tens), variances * varies), 2),
            pairs=pairs,
            correlations=correlations,
        )

    def fits(self, outputs: int, inputs: int) -> bool:
        """Whether it could be the outline of a regression of this shape."""
        return (
            self.totals.shape == (outputs,)
            and self.means.shape == self.variances.shape == (outputs, inputs)
            and self.pairs.shape == self.correlations.shape == (self.pairs.size,)
            and bool(((self.pairs >= 0) & (self.pairs < inputs**2) & (np.abs(self.correlations) <= 1)).all())
            and self.totals.min() > 0
            and self.variances.min() >= 0
            and max(self.totals.max(), self.variances.max(), np.abs(self.means).max()) < 1e15
        )

    @property
    def size(self) -> int:
        return self.totals.size + self.means.size + self.variances.size + self.correlations.size


def _strong_correlations(response: Response, inputs: Array) -> tuple[Array, Array]:
    """Between different variables only: those of one variable's levels follow from their means."""
    sample, chosen = response.sample, np.flatnonzero(inputs)
    if len(chosen) < 2:
        return np.zeros(0, int), np.zeros(0)
    design = sample.design[:, chosen]
    covariance = np.cov(design, rowvar=False, aweights=response.variance.sum(axis=1))
    spread = np.sqrt(np.diag(covariance))
    rounded = np.round(covariance / np.outer(spread, spread), 1)
    one, other = np.nonzero(np.triu(np.abs(rounded) >= WEAKEST_CORRELATION, 1))
    both, counts, indicator = (design.T @ design)[one, other], design.sum(axis=0), sample.is_indicator[chosen]
    cells = [both, counts[one] - both, counts[other] - both, len(sample) - counts[one] - counts[other] + both]
    thin = indicator[one] & indicator[other] & is_thin(np.array(cells), sample.k).any(axis=0)
    uses = [sample.inputs[position].uses for position in chosen.tolist()]
    apart = np.array([uses[a] != uses[b] for a, b in zip(one, other, strict=True)], bool)
    one, other = one[apart & ~thin], other[apart & ~thin]
    return chosen[one] * len(inputs) + chosen[other], rounded[one, other]
