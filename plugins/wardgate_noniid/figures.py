"""The clustered degrees, the features' contributions, and degree against error."""

from collections.abc import Mapping
from itertools import compress
from typing import Any

import numpy as np

from wardgate.api import Array, Figure, Heatmap, Panel, Points
from wardgate_noniid.comparisons import Comparisons

MAX_FEATURES = MAX_SITES = 40
MAX_NAMED = 12


def _heatmap(values: Array, label: str) -> Heatmap:
    cells = np.where(np.isnan(values), np.array(None), values.round(4))
    return Heatmap(values=cells.tolist(), label=label, limits=(0, float(np.nan_to_num(values).max()) or 1))


def clustered(matrix: Array) -> Array:
    """An order that puts similar sites side by side: Ward's linkage of their rows of degrees.

    The degree itself is a poor distance, because a small site is near everyone.
    """
    from scipy.cluster.hierarchy import leaves_list, linkage
    from scipy.spatial.distance import pdist

    return leaves_list(linkage(pdist(np.nan_to_num(matrix)), "ward", optimal_ordering=True))


def degrees(compared: Comparisons) -> Figure:
    shown = np.array(compared.summary.largest(MAX_SITES))
    order = shown[clustered(compared.matrix[np.ix_(shown, shown)])]
    which = "each pair of sites" if len(shown) == len(compared.sites) else f"the {len(shown)} largest sites"
    names = tuple(compared.sites[site] for site in order)
    panel = Panel(x_ticks=names, y_ticks=names, marks=(_heatmap(compared.matrix[np.ix_(order, order)], "Degree"),))
    return Figure(
        title=f"Non-IID degree between {which}",
        place="finding",
        panels=(panel,),
        caption="Similar sites stand together. 0 means that no feature differs significantly, which is common between "
        "small sites. 1 means that all do, and all equally. A dash or a white cell could not be compared.",
    )


def contributions(compared: Comparisons) -> list[Figure]:
    selection = compared.selections(MAX_SITES)[0]
    contrast, columns = selection.contrast, np.array(list(selection.columns))
    if not contrast.significant[:, columns].any():
        return []
    order = np.argsort(-contrast.contribution[:, columns].sum(axis=1), kind="stable")[:MAX_FEATURES]
    values = np.where(np.isnan(contrast.p), np.nan, contrast.contribution)[np.ix_(order, columns)]
    panel = Panel(
        x_ticks=tuple(selection.columns.values()),
        y_ticks=tuple(compared.labels[row] for row in order),
        marks=(_heatmap(100 * values, "Hundredths of the degree"),),
    )
    caption = (
        "A column adds up to its degree."
        if len(order) == len(compared.features)
        else f"The {len(order)} of {len(compared.features)} features that contribute most."
    )
    title = f"Each feature's contribution, for {selection.title}"
    return [Figure(title=title, panels=(panel,), caption=f"{caption} A dash or a white cell could not be compared.")]


def against_error(compared: Comparisons, others: Mapping[str, Mapping[str, Any]]) -> list[Figure]:
    degree = dict(compress(zip(compared.sites, compared.rest.degree.tolist(), strict=True), compared.rest.compared))
    panels, sizes = [], []
    for analysis, entry in others.items():
        from_auc = {site: 1 - auc for site, auc in entry.get("test_auc", {}).items()}
        for label, errors in (("Test error", entry.get("test_error", {})), ("1 − test AUC", from_auc)):
            sites = [site for site in degree if site in errors]
            if len(sites) < 2:
                continue
            x, y = tuple(degree[site] for site in sites), tuple(errors[site] for site in sites)
            trend = f", r = {np.corrcoef(x, y)[0, 1]:.2f}" if len(sites) > 4 and np.ptp(x) and np.ptp(y) else ""
            sizes.append(len(sites))
            points = Points(x=x, y=y, names=tuple(sites) if len(sites) <= MAX_NAMED else ())
            title = f"{analysis}: {len(sites)} sites{trend}"
            panels.append(Panel(title=title, x_label="Degree against the rest", y_label=label, marks=(points,)))
    # Two points show no trend, so they are drawn only for want of more.
    panels = [panel for panel, size in zip(panels, sizes, strict=True) if size > 2] or panels
    caption = (
        "The shared model on each site's test part, where the site released the figure. Error also depends on how "
        "common the outcome is at a site, and the degree on the site's size."
    )
    return [Figure(title="Degree against each site's error", panels=tuple(panels), caption=caption)] if panels else []
