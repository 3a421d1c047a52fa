"""Histograms of a summary's numbers, overall and by site."""

import math
from dataclasses import dataclass

import numpy as np

from wardgate.display.blocks import Figure, Line, Panel, Steps
from wardgate.summaries.quantiles import Bins, overall_histogram, rebinned
from wardgate.summaries.table import MAX_SITES, heading
from wardgate.summaries.tally import Summary, Tally
from wardgate_gate.arrays import Array
from wardgate_gate.variables import Number

MAX_PANELS = 12
_MAX_ROUGHNESS = 0.25
_FINE_GRID = 20  # bins. A study that asks for fewer, or for uneven ones, has chosen them, so they are drawn as they are


def histograms(summary: Summary, title: str) -> list[Figure]:
    """Of many numbers, those whose means differ most between the sites."""
    numbers = {
        name: tally
        for name, tally in summary.tallies.items()
        if isinstance(tally.variable, Number) and Bins.of(summary.whole(name)).counts.any()
    }
    if not numbers:
        return []
    chosen = set(sorted(numbers, key=lambda name: -_share_between_sites(numbers[name]))[:MAX_PANELS])
    shown = [_Histogram.of(name, summary) for name in numbers if name in chosen]
    caption = "All sites together. The bars are estimated from counts with noise."
    if len(shown) < len(numbers):
        caption += f" These {len(shown)} of {len(numbers)} numbers differ most between sites; results.json holds all."
    counted = "patients" if summary.unit == "patients" else "visits"
    panels = tuple(histogram.overall_panel(counted) for histogram in shown)
    figures = [Figure(title=title, panels=panels, caption=caption)]
    if len(summary.sites) > 1 and any(histogram.by_site.any() for histogram in shown):
        sites = {row: summary.sites[row] for row in summary.largest(MAX_SITES)}
        caption = (
            "Each is scaled to its own tallest bar. Joined bins are drawn flat, and the first and last run to the ends "
            "of the study's range, whether or not anyone is there."
        )
        if len(sites) < len(summary.sites):
            caption += f" These are the {len(sites)} largest of {len(summary.sites)} sites."
        panels = tuple(histogram.panel_by_site(sites) for histogram in shown)
        figures.append(Figure(title=f"{title}, by site", panels=panels, caption=caption, place="appendix"))
    return figures


@dataclass(frozen=True)
class _Histogram:
    label: str
    edges: Array
    overall: Array
    by_site: Array  # sites × bars

    @classmethod
    def of(cls, name: str, summary: Summary) -> "_Histogram":
        tally, whole = summary.tallies[name], summary.whole(name)
        bins, edges = Bins.of(tally), _edges_to_draw(whole)
        by_site = np.array([rebinned(counts, bins.edges, edges) for counts in bins.spread_evenly()])
        return cls(heading(name, tally), edges, overall_histogram(whole, edges), by_site)

    def overall_panel(self, counted: str) -> Panel:
        widths = np.diff(self.edges)
        usual = np.median(widths)
        heights = 100 * self.overall / self.overall.sum() * usual / widths
        y_label = f"% of {counted}" if np.allclose(widths, usual, atol=0) else f"% of {counted} per {usual:.3g}"
        steps = Steps(x=self.edges.tolist(), y=heights.round(4).tolist(), filled=True)
        return Panel(x_label=self.label, y_label=y_label, marks=(steps,))

    def panel_by_site(self, sites: dict[int, str]) -> Panel:
        """Each site's histogram stands on its own line. The lines are numbered downward."""
        x = np.repeat(self.edges, 2)[1:-1].tolist()
        height = 2 if len(sites) <= MAX_SITES // 2 else 1  # in lines
        marks = []
        for position, density in enumerate(self.by_site[list(sites)] / np.diff(self.edges)):
            if density.any():
                tops = (height * (position - 0.85 * np.repeat(density / density.max(), 2))).round(3).tolist()
                marks.append(Line(colour=0, x=x, y=tops, band=((height * position,) * len(x), tops)))
        names = tuple(text for name in sites.values() for text in (name, "")[:height])
        limits = (-height, len(names) - height + 0.2)
        return Panel(x_label=self.label, y_ticks=names, y_limits=limits, marks=tuple(marks))


def _edges_to_draw(tally: Tally) -> Array:
    """Equal steps over a study's range, such as of 2.56 years, are drawn as round ones, such as of 5."""
    bins = Bins.of(tally)
    low, high, widths = bins.edges[0], bins.edges[-1], np.diff(bins.edges)
    if len(widths) < _FINE_GRID or not np.allclose(widths, widths[0], atol=0):
        return bins.edges
    whole_numbers, width = bins.whole_numbers(), _round_up(widths[0])
    if width <= 1 and whole_numbers is not None:
        return np.append(whole_numbers - 0.5, whole_numbers[-1] + 0.5)
    if math.isclose(width, widths[0]) and math.isclose(low / width, round(low / width)):
        return bins.edges
    if _roughness(tally, bins, whole_numbers) > _MAX_ROUGHNESS:
        # Values heap on round numbers, as blood pressures do, and a round edge would split a heap. Keep the bins, in
        # pairs where they can be, since single ones would draw a comb.
        return bins.edges if len(widths) % 2 else bins.edges[::2]
    width = _round_up(1.5 * widths[0])  # bars hardly wider than the bins would show where the two overlap
    return width * np.arange(math.floor(low / width + 1e-9), math.ceil(high / width - 1e-9) + 1)


def _roughness(tally: Tally, bins: Bins, whole_numbers: Array | None) -> float:
    """How far the bins lie from the mean of their two neighbours, as a share of all the patients."""
    heights = overall_histogram(tally, bins.edges)
    if whole_numbers is not None:
        heights = heights / np.maximum(np.bincount(bins.bin_of(whole_numbers), minlength=len(heights)), 1)
    return float(np.abs(np.diff(heights, 2)).sum() / 2 / heights.sum())


def _round_up(width: float) -> float:
    """To 1, 2 or 5 times a power of ten."""
    power = 10.0 ** math.floor(math.log10(width))
    return next(size * power for size in (1, 2, 5, 10) if size * power >= width * (1 - 1e-9))


def _share_between_sites(tally: Tally) -> float:
    """The share of the variance that lies between the sites' means."""
    n, mean, sd = tally.pooled()
    return float(tally.n @ (tally.mean - mean) ** 2 / (n * sd**2)) if sd else 0.0
