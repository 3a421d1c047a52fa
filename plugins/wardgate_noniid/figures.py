"""The clustered degrees, the features' contributions, and degree against error."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from wardgate.api import Array, Figure, Heatmap, Panel, Points
from wardgate_noniid.shift import Shift

MOST_FEATURES = MOST_SITES = 40
MOST_NAMED = 12
MOST_ORDERED_BEST = 100


def _heatmap(values: Array, label: str) -> Heatmap:
    cells = np.where(np.isnan(values), np.array(None), values.round(4))
    return Heatmap(values=cells.tolist(), label=label, limits=(0, float(np.nan_to_num(values).max()) or 1))


def clustered(matrix: Array) -> Array:
    """An order that puts similar sites side by side: Ward's linkage of their rows of degrees.

    The degree itself is a poor distance, because a small site is near everyone.
    """
    from scipy.cluster.hierarchy import leaves_list, linkage
    from scipy.spatial.distance import pdist

    return leaves_list(linkage(pdist(np.nan_to_num(matrix)), "ward", optimal_ordering=len(matrix) <= MOST_ORDERED_BEST))


def degrees(shift: Shift) -> Figure:
    order = clustered(shift.matrix)
    names = tuple(shift.sites[site] for site in order)
    panel = Panel(x_ticks=names, y_ticks=names, marks=(_heatmap(shift.matrix[np.ix_(order, order)], "Degree"),))
    return Figure(
        title="Non-IID degree between each pair of sites",
        panels=(panel,),
        caption="Similar sites stand together. 0 means that no feature differs significantly, which is common between "
        "small sites. 1 means that all do, and all equally.",
    )


def contributions(shift: Shift) -> list[Figure]:
    view = shift.views(MOST_SITES)[0]
    contrast, columns = view.contrast, np.array(list(view.columns))
    if not contrast.significant[:, columns].any():
        return []
    order = np.argsort(-contrast.contribution[:, columns].sum(axis=1), kind="stable")[:MOST_FEATURES]
    values = np.where(np.isnan(contrast.p), np.nan, contrast.contribution)[np.ix_(order, columns)]
    panel = Panel(
        x_ticks=tuple(view.columns.values()),
        y_ticks=tuple(shift.features[row] for row in order),
        marks=(_heatmap(100 * values, "Hundredths of the degree"),),
    )
    caption = (
        "A column adds up to its degree."
        if len(order) == len(shift.features)
        else f"The {len(order)} of {len(shift.features)} features that contribute most."
    )
    title = f"Each feature's contribution, for {view.title}"
    return [Figure(title=title, panels=(panel,), caption=f"{caption} A dash or a white cell could not be compared.")]


def against_error(shift: Shift, others: Mapping[str, Mapping[str, Any]]) -> list[Figure]:
    degree = {site: float(shift.rest.degree[at]) for at, site in enumerate(shift.sites) if shift.rest.compared[at]}
    panels, sizes = [], []
    for analysis, entry in others.items():
        from_auc = {site: 1 - auc for site, auc in entry.get("test_auc", {}).items()}
        for label, errors in (("Test error", entry.get("test_error", {})), ("1 − test AUC", from_auc)):
            if len(sites := [site for site in degree if site in errors]) < 2:
                continue
            x, y = tuple(degree[site] for site in sites), tuple(errors[site] for site in sites)
            trend = f", r = {np.corrcoef(x, y)[0, 1]:.2f}" if len(sites) > 4 and np.ptp(x) and np.ptp(y) else ""
            sizes.append(len(sites))
            panels.append(
                Panel(
                    title=f"{analysis}: {len(sites)} sites{trend}",
                    x_label="Degree against the rest",
                    y_label=label,
                    marks=(Points(x=x, y=y, names=tuple(sites) if len(sites) <= MOST_NAMED else ()),),
                )
            )
    # Two points show no trend, so they are drawn only for want of more.
    panels = [panel for panel, size in zip(panels, sizes, strict=True) if size > 2] or panels
    caption = (
        "The shared model on each site's test part, where the site released the figure. Error also depends on how "
        "common the outcome is at a site, and the degree on the site's size."
    )
    return [Figure(title="Degree against each site's error", panels=tuple(panels), caption=caption)] if panels else []
