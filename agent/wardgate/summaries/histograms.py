"""Histograms of a summary's numbers, overall and by site."""

import numpy as np

from wardgate.blocks import Figure, Panel, Steps
from wardgate.summaries.quantiles import Bins
from wardgate.summaries.table import heading
from wardgate.summaries.tally import Summary, Tally
from wardgate_gate.arrays import Array
from wardgate_gate.variables import Number

MOST_PANELS = 12
MOST_OUTLINES = 5


def histograms(summary: Summary, title: str) -> list[Figure]:
    """Of many numbers, those whose means differ most between the sites."""
    numbers = {
        name: tally
        for name, tally in summary.tallies.items()
        if isinstance(tally.variable, Number) and Bins.of(tally).counts.any()
    }
    if not numbers:
        return []
    shown = set(sorted(numbers, key=lambda name: -_between_sites(numbers[name]))[:MOST_PANELS])
    sites = summary.largest(MOST_OUTLINES) if len(summary.sites) > 1 else []
    caption = (
        "A site's merged bins are drawn as one flat step, and its first and last may run to the ends of the range."
    )
    if 0 < len(sites) < len(summary.sites):
        caption += f" The outlines are the {len(sites)} largest of {len(summary.sites)} sites."
    if len(shown) < len(numbers):
        caption += f" These {len(shown)} of {len(numbers)} numbers differ most between sites; results.json holds all."
    panels = tuple(_panel(summary, name, sites) for name in numbers if name in shown)
    return [Figure(title=title, panels=panels, caption=caption)]


def _between_sites(tally: Tally) -> float:
    """The share of the variance that lies between the sites' means."""
    n, mean, sd = tally.pooled()
    return float(tally.n @ (tally.mean - mean) ** 2 / (n * sd**2)) if sd else 0.0


def _panel(summary: Summary, name: str, sites: list[int]) -> Panel:
    bins = Bins.of(summary.tallies[name])
    mass, edges = bins.spread_evenly(), bins.edges
    # Whole numbers fall unevenly into bins a few units wide, and would draw a comb.
    if len(edges) > 20 and 1 < (step := np.diff(edges).max()) < 4 and step % 1:
        mass, edges = np.add.reduceat(mass, range(0, len(edges) - 1, 2), axis=1), np.append(edges[:-1:2], edges[-1])
    bar = float(np.median(np.diff(edges)))

    def steps(label: str, counts: Array, filled: bool = False) -> Steps:
        heights = 100 * counts / counts.sum() * bar / np.diff(edges)
        return Steps(label=label, x=tuple(edges.tolist()), y=tuple(heights.round(4).tolist()), filled=filled)

    outlines = [steps(summary.sites[site], mass[site]) for site in sites if mass[site].any()]
    return Panel(
        x_label=heading(name, summary.tallies[name]),
        y_label=f"% of {'patients' if summary.unit == 'patients' else 'visits'} per {bar:.3g}",
        marks=(steps("All sites", mass.sum(axis=0), filled=True), *outlines),
    )
