"""Synthetic patients, who stand in at the coordinator for the network's. They are drawn from released figures."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from wardgate import api
from wardgate_fedavg.layout import Layout

ROWS = 3000


@dataclass(frozen=True)
class Synthetic:
    design: api.Array
    patients: float  # that they stand for
    supported: api.Array  # for each input, whether k patients are behind it
    thin_references: tuple[str, ...]

    @classmethod
    def from_summary(cls, layout: Layout, summary: api.summaries.Summary) -> Self:
        """A first guess, from the figures of the sites that could send their own. Its predictors are independent."""
        rng, values, supported, thin = np.random.default_rng(layout.options.seed), {}, [], []
        for name in layout.options.predictors:
            variable, counts = layout.design.variables[name], counts_of(layout, summary, name)
            shares = counts + np.append(np.full(len(counts) - 1, 0.5), 0)
            values[name] = rng.choice(len(counts), ROWS, p=shares / shares.sum())
            if isinstance(variable, api.Number):
                drawn = np.clip(rng.normal(*moments_of(layout, summary, name), ROWS), *variable.range)
                values[name] = np.where(values[name] == variable.missing_code, np.nan, drawn)
            elif name in summary.tallies and counts[0] < summary.tallies[name].k:
                thin.append(name)
        design = api.build(layout.inputs, api.Rows.of(layout.design.variables, values))
        supported = np.ptp(design, axis=0) > 0
        return cls(api.rounded(design), float(summary.sizes.sum()), supported, tuple(thin))


def counts_of(layout: Layout, summary: api.summaries.Summary, name: str) -> api.Array:
    """By level or bin, with missing last."""
    if not summary.sites or name not in summary.tallies:
        return np.zeros(layout.design.variables[name].missing_code + 1)
    return np.maximum(api.summaries.completed(summary.tallies[name]).counts.sum(axis=0), 0)


def moments_of(layout: Layout, summary: api.summaries.Summary, name: str) -> tuple[float, float]:
    """A number's mean and SD. The study's constants stand in for what no site could send."""
    number = layout.design.number(name, "predictors")
    if not summary.sites or name not in summary.tallies or not summary.tallies[name].n.any():
        return number.origin, number.spread
    tally = summary.tallies[name]
    pooled = tally.spread.pooled()
    # A variance that is lost in its noise must not be taken for a tiny one.
    return float(pooled.mean), float(np.sqrt(max(pooled.variance, np.sqrt(pooled.of_variance)))) or number.spread
