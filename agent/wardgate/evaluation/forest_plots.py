"""Forest plots of the sites' own figures, with their mean, I² and a prediction interval."""

from collections.abc import Iterator, Mapping
from itertools import product

from wardgate.display.blocks import Figure, Guide, Mark, Panel, Points
from wardgate.evaluation.heterogeneity import across_sites
from wardgate.evaluation.results import MAIN, Estimate, FigureName, Performance
from wardgate.evaluation.view import View
from wardgate.evaluation.wording import TITLES, shared_decimals, show

MAX_ROWS = 30
_REFERENCE: dict[FigureName, float] = {"auc": 0.5, "difference": 0, "intercept": 0, "slope": 1}
_LIMITS: dict[FigureName, tuple[float, float]] = {"intercept": (-3, 3), "slope": (-1, 3)}
_CAPTION = (
    "Intervals are 95% intervals, and include the noise. The mean is from a random-effects meta-analysis of the sites "
    "that were large enough to report. I² is the share of the variation that lies between sites, and the prediction "
    "interval is where a new site's true figure is expected."
)


def _points(rows: Mapping[int, Estimate], colour: int) -> Points:
    values, lows, highs = zip(*((row.value, row.low, row.high) for row in rows.values()), strict=True)
    return Points(x=values, y=tuple(map(float, rows)), x_interval=(lows, highs), colour=colour)


def _panels(view: View, name: FigureName, model: int) -> tuple[Panel, ...]:
    sections = product(view.sites.items(), view.levels)
    panels = (_panel(view.heading(title, level), sites, name, model, level) for (title, sites), level in sections)
    return tuple(filter(None, panels))


def _panel(
    title: str, sites: Mapping[str, Performance], name: FigureName, model: int, level: int | None
) -> Panel | None:
    found = {site: figure for site, scored in sites.items() if (figure := scored.figure(name, model, level))}
    if len(found) < 2:
        return None
    largest = sorted(found, key=lambda site: -sites[site].patients)[:MAX_ROWS]
    rows = [(site, found[site]) for site in sorted(largest, key=lambda site: -found[site].value)]
    marks: list[Mark] = [Guide(axis="x", at=_REFERENCE[name]), _points({y: row for y, (_, row) in enumerate(rows)}, 0)]
    if len(found) > MAX_ROWS:
        title += f", the {MAX_ROWS} largest sites"
    decimals = shared_decimals([row for _, row in rows])
    notes = [show(row, decimals) for _, row in rows]
    between = across_sites(sites.values(), name, model, level)
    if between:
        new_site = between.mean.replace(low=between.prediction[0], high=between.prediction[1])
        marks.append(_points({len(rows): between.mean, len(rows) + 1: new_site}, 1))
        rows += [(f"Mean of {between.sites} (I² = {between.i2:.0%})", between.mean), ("Prediction interval", new_site)]
        notes += [show(between.mean, decimals), show(new_site, decimals)]
    limits = None
    if name in _LIMITS:  # a small site's interval would flatten the others
        values = [_REFERENCE[name], *(row.value for _, row in rows)]
        low = max(min(row.low for _, row in rows), min(_LIMITS[name][0], *values))
        high = min(max(row.high for _, row in rows), max(_LIMITS[name][1], *values))
        limits = (min(low, _REFERENCE[name]) - 0.1, max(high, _REFERENCE[name]) + 0.1)
    return Panel(
        title=title,
        x_label=TITLES[name],
        x_limits=limits,
        y_ticks=tuple(label for label, _ in rows),
        y_notes=tuple(notes),
        y_notes_title="Estimate (95% CI)",
        marks=tuple(marks),
    )


def by_site(view: View) -> Iterator[Figure]:
    names: tuple[FigureName, ...] = ("auc", "intercept", "slope")
    for name in names:
        panels = _panels(view, name, MAIN)
        if panels:
            title = f"{TITLES[name]} of {view.names[MAIN]}, by site"
            is_short = name == "auc" and len(view.levels) == 1
            yield Figure(title=title, panels=panels, caption=_CAPTION, place="main" if is_short else "appendix")


def gain_over_own(view: View, own: int | None) -> Iterator[Figure]:
    panels = () if own is None else _panels(view, "difference", own)
    if own is not None and panels:
        caption = f"The AUC of {view.names[MAIN]} minus that of {view.names[own]}, on the same patients. {_CAPTION}"
        place = "main" if len(view.levels) == 1 else "appendix"
        yield Figure(title="Each site's gain over its own model", panels=panels, caption=caption, place=place)
