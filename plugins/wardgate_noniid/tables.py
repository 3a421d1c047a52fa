"""Degrees beside the raw effects, and the table of significance and effect bands."""

import numpy as np

from wardgate.api import Table, summaries
from wardgate_noniid.shift import Shift, View

MOST_CELLS = 10_000
STARS, BANDS = (0.05, 0.01, 0.001), (0, 0.2, 0.5, 0.8)

formatting = summaries.formatting


def sites(shift: Shift) -> Table:
    rest, sizes = shift.rest, shift.summary.sizes

    def largest(site: int, of_numbers: bool) -> str:
        effects = np.where(rest.is_number == of_numbers, np.abs(rest.effect[:, site]), np.nan)
        if np.isnan(effects).all():
            return formatting.NONE
        return f"{np.nanmax(effects):.2f}, {shift.features[np.nanargmax(effects)]}"

    rows = tuple(
        (
            shift.sites[site],
            formatting.count(sizes[site]),
            f"{rest.degree[site]:.2f}" if rest.compared[site] else formatting.NONE,
            f"{rest.significant[:, site].sum()} of {rest.compared[site]}",
            largest(site, True),
            largest(site, False),
        )
        for site in np.argsort(-rest.degree, kind="stable").tolist()
    )
    return Table(
        title="Each site against the rest",
        columns=("Site", "Patients", "Degree", "Features that differ", "Largest d", "Largest V"),
        rows=rows,
        notes=(
            "The degree counts significant tests, so it grows with the number of patients and ignores how large the "
            "differences are. Read it beside Cohen's d and Cramér's V. V is low where one side is much the smaller.",
        ),
    )


def bands(shift: Shift) -> list[Table]:
    return [_bands(shift, view) for view in shift.views(max(MOST_CELLS // len(shift.features), 8))]


def _bands(shift: Shift, view: View) -> Table:
    contrast = view.contrast
    rows = [("Degree", *(f"{contrast.degree[at]:.2f}" if contrast.compared[at] else "–" for at in view.columns))]
    for of_numbers, heading in ((False, "Categories: χ² and Cramér's V"), (True, "Numbers: Welch's t and Cohen's d")):
        if len(features := np.flatnonzero(contrast.is_number == of_numbers)):
            rows.append((heading,))
        for row in features:
            cells = (_cell(contrast.corrected[row, at], abs(contrast.effect[row, at])) for at in view.columns)
            rows.append((shift.features[row], *cells))
    return Table(
        title=f"Effect and significance, for {view.title}",
        columns=("", *view.columns.values()),
        rows=tuple(rows),
        notes=(
            "Effect: + up to 0.2, ++ up to 0.5, +++ up to 0.8, ++++ above. After Bonferroni's correction for "
            f"{len(shift.features)} features: * p < 0.05, ** p < 0.01, *** p < 0.001. A dash: the feature could not "
            "be compared, because one side lacks it, withheld its mean, or merged all its levels.",
        ),
    )


def _cell(p: float, effect: float) -> str:
    if np.isnan(p):
        return formatting.NONE
    marks = "+" * sum(effect > band for band in BANDS), "*" * sum(p < level for level in STARS)
    return " ".join(filter(None, [f"{effect:.2f}", *marks]))
