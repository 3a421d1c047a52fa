"""Degrees beside the raw effects, and the table of significance and effect bands."""

import numpy as np

from wardgate.api import Table
from wardgate.api.formatting import NONE, count
from wardgate_noniid.comparisons import Comparisons, Selection

MAX_COLUMNS = 10
MAX_SITES_IN_MAIN = 20
STARS, BANDS = (0.05, 0.01, 0.001), (0, 0.2, 0.5, 0.8)


def sites(compared: Comparisons) -> Table:
    rest, sizes = compared.rest, compared.summary.sizes

    def largest(site: int, of_numbers: bool) -> str:
        effects = np.where(rest.is_number == of_numbers, np.abs(rest.effect[:, site]), np.nan)
        if np.isnan(effects).all():
            return NONE
        return f"{np.nanmax(effects):.2f}, {compared.labels[np.nanargmax(effects)]}"

    rows = tuple(
        (
            compared.sites[site],
            count(sizes[site]) if sizes[site] else NONE,
            f"{rest.degree[site]:.2f}",
            f"{rest.significant[:, site].sum()} of {rest.compared[site]}",
            largest(site, True),
            largest(site, False),
        )
        for site in np.argsort(-rest.degree, kind="stable").tolist()
        if rest.compared[site]
    )
    return Table(
        title="Each site against the rest",
        columns=("Site", "Patients, about", "Degree", "Features that differ", "Largest d", "Largest V"),
        rows=rows,
        place="main" if len(rows) <= MAX_SITES_IN_MAIN else "appendix",
        notes=(
            "The degree counts significant tests, so it grows with the number of patients and ignores how large the "
            "differences are. Read it beside Cohen's d and Cramér's V. V is low where one side is much the smaller.",
        ),
    )


def bands(compared: Comparisons) -> list[Table]:
    return [_bands(compared, selection) for selection in compared.selections(MAX_COLUMNS)]


def _bands(compared: Comparisons, selection: Selection) -> Table:
    contrast = selection.contrast
    degrees = contrast.degree[list(selection.columns)]
    rows = [("Degree", *(NONE if np.isnan(degree) else f"{degree:.2f}" for degree in degrees))]
    for of_numbers, heading in ((False, "Categories: χ² and Cramér's V"), (True, "Numbers: Welch's t and Cohen's d")):
        features = np.flatnonzero(contrast.is_number == of_numbers)
        if len(features):
            rows.append((heading,))
        for row in features:
            cells = (
                _cell(contrast.corrected[row, column], abs(contrast.effect[row, column]))
                for column in selection.columns
            )
            rows.append((compared.labels[row], *cells))
    return Table(
        title=f"Effect and significance, for {selection.title}",
        columns=("", *selection.columns.values()),
        rows=tuple(rows),
        place="main" if len(selection.columns) == 1 else "appendix",
        notes=(
            "Effect: + up to 0.2, ++ up to 0.5, +++ up to 0.8, ++++ above. After Bonferroni's correction for "
            f"{len(compared.features)} features: * p < 0.05, ** p < 0.01, *** p < 0.001. A dash: the feature could not "
            "be compared, because one side lacks it or has too few patients, or its mean is mostly noise.",
        ),
    )


def _cell(p: float, effect: float) -> str:
    if np.isnan(p):
        return NONE
    marks = "+" * sum(effect > band for band in BANDS), "*" * sum(p < level for level in STARS)
    return " ".join(filter(None, [f"{effect:.2f}", *marks]))
