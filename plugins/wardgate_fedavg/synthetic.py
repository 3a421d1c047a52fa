"""Synthetic patients, who stand in at the coordinator for the network's. They are drawn from released figures."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from wardgate import api
from wardgate.api import modelling
from wardgate_fedavg.layout import Layout, Units

ROWS = 4000
WIDE = 2.5  # see `width`
NOISE_SDS = 3
MAX_OFF_CENTRE = 1.5  # in SDs


@dataclass(frozen=True)
class Synthetic:
    draw_design: Callable[[], api.Array]
    patients: float  # that they stand for
    counts: api.Array  # for each input that is a level, its patients
    supported: api.Array  # for each input, whether k patients have it other than zero
    thin_references: tuple[str, ...]  # the categories whose first level fewer than k patients have

    @cached_property
    def design(self) -> api.Array:
        """It is slow to draw, and a regression that is fitted from its sums never needs it."""
        return self.draw_design()

    @classmethod
    def from_summary(cls, layout: Layout, summary: api.summaries.Summary) -> Self:
        """A first guess, from the figures of the sites that could send their own. Its predictors are independent."""
        k = max((tally.k for tally in summary.tallies.values()), default=0)
        design, patients = draw(layout, summary, ROWS), float(summary.sizes.sum())
        categories = [name for name in layout.options.predictors if layout.design.variables[name].type == "category"]
        counts = {name: counts_of(layout, summary, name) for name in categories}
        thin = (name for name in categories if counts[name].any() and counts[name][0] < k)
        behind = (design != 0).mean(axis=0) * patients
        return cls(lambda: design, patients, behind, behind >= k, tuple(thin))

    @classmethod
    def from_moments(cls, layout: Layout, fitting: modelling.Fitting, k: int) -> Self:
        """With the means and covariances of all the patients in the regression's first total."""
        # An indicator's mean gives its patients, to within the jitter of the sums.
        behind = fitting.moments[0, 1:] * fitting.size
        counts = dict(zip(layout.inputs, behind.tolist(), strict=True))
        supported, thin = [], []
        for column in layout.inputs:
            recorded = fitting.size - counts.get(api.Level(variable=column.variable, level=None), 0)
            # Where hardly anyone has a predictor, its flag for "missing" is a second intercept.
            supported.append(round(min(counts[column], recorded) if isinstance(column, api.Level) else recorded) >= k)
        for name in layout.options.predictors:
            others = sum(count for column, count in counts.items() if column.variable == name)
            if isinstance(layout.design.variables[name], api.Category) and round(fitting.size - others) < k:
                thin.append(name)
        is_held = np.isin(np.arange(len(supported)) + 1, np.setdiff1d(fitting.unlearned, fitting.references))
        drawn = partial(_draw_with_moments, layout, fitting.moments, fitting.references)
        return cls(drawn, fitting.size, behind, ~is_held & supported, tuple(thin))

    def with_moments(self, layout: Layout, moments: api.Array) -> Self:
        return replace(self, draw_design=partial(_draw_with_moments, layout, moments, ()))


def _draw_with_moments(layout: Layout, moments: api.Array, references: tuple[int, ...]) -> api.Array:
    # A level that stands in for a thin first one is drawn as that first level, and then moved to its own column.
    is_drawn = ~np.isin(np.arange(len(moments)), references)
    moments = moments * np.outer(is_drawn, is_drawn)
    table = modelling.draw_table(layout.design.variables, (api.One(), *layout.inputs), moments)
    design = modelling.build(layout.inputs, table.rows.take(_systematic_sample(table.weights, ROWS)))
    for position in np.flatnonzero(~is_drawn[1:]):
        design[:, position] += 1 - design[:, layout.columns_of(layout.inputs[position].variable)].sum(axis=1)
    return api.rounded(design)


def _systematic_sample(weights: api.Array, size: int) -> api.Array:
    """Positions, each as often as its share of the weights."""
    return np.searchsorted(np.cumsum(weights) / weights.sum(), (np.arange(size) + 0.5) / size)


def draw(layout: Layout, summary: api.summaries.Summary, rows: int, site: str | None = None) -> api.Array:
    """A design matrix with independent predictors, like those of one site or else of all."""
    rng, values = np.random.default_rng(layout.options.seed), {}
    for name in layout.options.predictors:
        variable, counts = layout.design.variables[name], counts_of(layout, summary, name, site)
        shares = counts + np.append(np.full(len(counts) - 1, 1 / len(counts)), 0)
        values[name] = rng.permutation(_systematic_sample(shares, rows))
        if isinstance(variable, api.Number):
            drawn = np.clip(rng.normal(*moments_of(layout, summary, name, site), rows), *variable.range)
            values[name] = np.where(values[name] == variable.missing_code, np.nan, drawn)
    return api.rounded(modelling.build(layout.inputs, api.Rows.of(layout.design.variables, values)))


def counts_of(layout: Layout, summary: api.summaries.Summary, name: str, site: str | None = None) -> api.Array:
    """By level or bin, with missing last."""
    if not summary.sites or name not in summary.tallies:
        return np.zeros(layout.design.variables[name].missing_code + 1)
    tally = summary.tallies[name]
    counts = np.maximum(api.summaries.completed(tally).counts, 0)
    counts[~tally.recorded, -1] = tally.counts[~tally.recorded, -1]
    return counts[summary.sites.index(site)] if site in summary.sites else counts.sum(axis=0)


def moments_of(
    layout: Layout, summary: api.summaries.Summary, name: str, site: str | None = None, guess: float = 0
) -> tuple[float, float]:
    """A number's mean and SD. The study's constants stand in for what no site could send.

    The SD is as near to `guess` as its noise allows: by default twice the mean's distance from the range's nearer end.
    """
    number = layout.design.number(name, "predictors")
    if not summary.sites or name not in summary.tallies or not summary.tallies[name].n.any():
        return number.origin, guess or number.spread
    tally = summary.tallies[name]
    spread = tally.steadied.take(summary.sites.index(site)) if site in summary.sites else None
    if not spread or not spread.n:
        spread = tally.spread.pooled()
    guess = guess or 2 * (np.abs(np.subtract(number.range, spread.mean)).min() + np.sqrt(spread.mean_noise))
    # A variance that is lost in its noise must not be taken for a tiny one.
    noise = np.sqrt(spread.variance_noise)
    variance = np.clip(guess**2, spread.variance - NOISE_SDS * noise, max(spread.variance, noise))
    return float(spread.mean), float(np.sqrt(variance)) or number.spread


def units_of(layout: Layout, summary: api.summaries.Summary) -> dict[str, Units]:
    """For the numbers whose centre or scale the study left to a range that is far wider than their values.

    A gap counts as the centre, where it would outweigh the other patients and erase the slope. The steps of local
    training are too short for a number that hardly varies on its scale.
    """
    found = {}
    for name in layout.options.predictors:
        if isinstance(number := layout.design.variables[name], api.Number):
            (mean, sd), units = moments_of(layout, summary, name), Units()
            if number.center is None and abs(mean - number.origin) > MAX_OFF_CENTRE * sd:
                units = Units(center=float(np.clip(number.nearest_round(mean), *number.range)))
            if number.scale is None and not layout.is_consensus and number.spread > WIDE * sd:
                units = units.replace(scale=max(number.nearest_round(sd), number.round_step))
            if units != Units():
                found[name] = units
    return found


def width(layout: Layout, summary: api.summaries.Summary, name: str) -> float:
    """A number's scale in the study, over its SD. It is large where the values fill a sliver of the range."""
    variable = layout.design.variables[name]
    return variable.spread / moments_of(layout, summary, name)[1] if isinstance(variable, api.Number) else 1


def is_lost_in_noise(layout: Layout, summary: api.summaries.Summary, name: str) -> bool:
    """Whether this is a wide number whose synthetic values may be far from the real ones."""
    if width(layout, summary, name) <= WIDE:
        return False
    spread = summary.tallies[name].spread.pooled()
    return bool(spread.variance < NOISE_SDS * np.sqrt(spread.variance_noise))
