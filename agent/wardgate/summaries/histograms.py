"""Histograms of a summary's numbers, overall and by site."""

from dataclasses import dataclass

import numpy as np

from wardgate.blocks import Figure, Line, Panel, Steps
from wardgate.summaries.quantiles import Bins, overall_histogram
from wardgate.summaries.table import heading
from wardgate.summaries.tally import Summary, Tally
from wardgate_gate.arrays import Array
from wardgate_gate.variables import Number

MAX_PANELS = MAX_SITES = 12


@dataclass(frozen=True)
class _Bars:
    label: str
    edges: Array
    counts: Array  # a row for each site, and a last for all together

    @classmethod
    def of(cls, name: str, summary: Summary) -> "_Bars":
        bins = Bins.of(tally := summary.tallies[name])
        counts, edges = np.vstack([bins.spread_evenly(), overall_histogram(summary.whole(name))]), bins.edges
        # Whole numbers fall unevenly into bins a few units wide, and would draw a comb.
        if len(edges) > 20 and 1 < (step := np.diff(edges).max()) < 4 and step % 1:
            counts = np.add.reduceat(counts, range(0, len(edges) - 1, 2), axis=1)
            edges = np.append(edges[:-1:2], edges[-1])
        return cls(heading(name, tally), edges, counts)

    def overall(self, counted: str) -> Panel:
        widths, counts = np.diff(self.edges), self.counts[-1]
        heights = 100 * counts / counts.sum() * np.median(widths) / widths
        steps = Steps(x=self.edges.tolist(), y=heights.round(4).tolist(), filled=True)
        return Panel(x_label=self.label, y_label=f"% of {counted} per {np.median(widths):.3g}", marks=(steps,))

    def by_site(self, sites: dict[int, str]) -> Panel:
        """Each site's histogram stands on its own line. The lines are numbered downward."""
        x = np.repeat(self.edges, 2)[1:-1].tolist()
        height = 2 if len(sites) <= MAX_SITES // 2 else 1  # in lines
        marks = []
        for place, density in enumerate(self.counts[list(sites)] / np.diff(self.edges)):
            if density.any():
                tops = (height * (place - 0.85 * np.repeat(density / density.max(), 2))).round(3).tolist()
                marks.append(Line(colour=0, x=x, y=tops, band=((height * place,) * len(x), tops)))
        names = tuple(text for name in sites.values() for text in (name, "")[:height])
        limits = (-height, len(names) - height + 0.2)
        return Panel(x_label=self.label, y_ticks=names, y_limits=limits, marks=tuple(marks))


def histograms(summary: Summary, title: str) -> list[Figure]:
    """Of many numbers, those whose means differ most between the sites."""
    numbers = {
        name: tally
        for name, tally in summary.tallies.items()
        if isinstance(tally.variable, Number) and Bins.of(summary.whole(name)).counts.any()
    }
    if not numbers:
        return []
    chosen = set(sorted(numbers, key=lambda name: -_between_sites(numbers[name]))[:MAX_PANELS])
    shown = [_Bars.of(name, summary) for name in numbers if name in chosen]
    caption = "All sites together. Bars have noise, and where patients are few their shape is estimated."
    if len(shown) < len(numbers):
        caption += f" These {len(shown)} of {len(numbers)} numbers differ most between sites; results.json holds all."
    counted = "patients" if summary.unit == "patients" else "visits"
    figures = [Figure(title=title, panels=tuple(bars.overall(counted) for bars in shown), caption=caption)]
    if len(summary.sites) > 1 and any(bars.counts[:-1].any() for bars in shown):
        sites = {site: summary.sites[site] for site in summary.largest(MAX_SITES)}
        caption = (
            "Each is scaled to its own tallest bar. Joined bins are drawn flat, and the first and last run to the ends "
            "of the study's range, whether or not anyone is there."
        )
        if len(sites) < len(summary.sites):
            caption += f" These are the {len(sites)} largest of {len(summary.sites)} sites."
        panels = tuple(bars.by_site(sites) for bars in shown)
        figures.append(Figure(title=f"{title}, by site", panels=panels, caption=caption, place="appendix"))
    return figures


def _between_sites(tally: Tally) -> float:
    """The share of the variance that lies between the sites' means."""
    n, mean, sd = tally.pooled()
    return float(tally.n @ (tally.mean - mean) ** 2 / (n * sd**2)) if sd else 0.0
