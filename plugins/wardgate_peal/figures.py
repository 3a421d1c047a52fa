"""The report's figures."""

import numpy as np

from wardgate.api import Array, Figure, Guide, Line, Number, Panel, modelling, summaries
from wardgate.api.formatting import decimals_for, listed
from wardgate_peal.curves import POINTS, axis_label, columns_at, course_panel, mean_curve, profile_over
from wardgate_peal.inference import Estimates
from wardgate_peal.messages import Result
from wardgate_peal.terms import Terms

MAX_PANELS, MAX_CURVES = 9, 6
MAX_BAND = 10  # times the outcome's range. A wider band rests on a term that could not be estimated


def spelled_knots(terms: Terms) -> str:
    return listed([f"{knot:g}" for knot in terms.knots], len(terms.knots))


def time_histogram(terms: Terms, result: Result) -> list[Figure]:
    title, note = "When the visits took place", ""
    if terms.knots:
        title += ", and the spline's knots"
        note = f"Vertical lines mark the knots, at {spelled_knots(terms)}. "
    guides = [Guide(axis="x", at=knot) for knot in terms.knots]
    return [
        figure.replace(
            panels=tuple(panel.replace(marks=(*panel.marks, *guides)) for panel in figure.panels),
            caption=note + figure.caption,
        )
        for figure in summaries.histograms(result.diagnostics.visits.only([terms.options.time]), title)
    ]


def forest(terms: Terms, estimates: Estimates) -> list[Figure]:
    known = [effect for effect in estimates.fixed if effect.term not in estimates.unknown]
    lines = modelling.lines(terms.fixed, known)
    if not any(line.drawn and line.coefficient for line in lines):
        return []
    title = f"Fixed effects on {axis_label(terms, terms.options.outcome)}"
    caption = "The intercept, and any spline's coefficients, are not shown."
    return [modelling.forest_plot(title, "difference", lines, ratio=False, caption=caption)]


def trajectories(terms: Terms, result: Result) -> list[Figure]:
    options, tallies = terms.options, result.diagnostics.patients.tallies
    named = terms.design.label
    names = [name for name in options.variables[2:] if any(name in term for term in options.terms)]
    times = np.linspace(*_observed_span(terms, result), POINTS)
    typical = dict.fromkeys(options.variables[2:], 0.0) | {name: _typical(tallies[name]) for name in names}

    def panel(title: str, changes: dict[str, dict[str, float]]) -> Panel:
        covariance = result.average_covariance * result.residual
        lines: list[Line] = []
        for label, change in changes.items():
            columns = columns_at(terms, profile_over(terms, times, typical | change))
            line = mean_curve(terms, label, times, columns, result.average_contrast, covariance)
            if np.ptp(line.band or 0) < MAX_BAND * np.ptp(terms.scale.range):
                lines.append(line.replace(colour=len(lines)))
        return course_panel(terms, *lines).replace(title=title)

    panels = [] if names else [panel("", {"": {}})]
    for name in names[:MAX_PANELS]:
        changes = {f"{named(name)}: {label}": {name: value} for label, value in _choices(tallies[name]).items()}
        panels.append(panel(f"By {named(name)}", changes))
    panels = [drawn for drawn in panels if drawn.marks]
    if not panels:
        return []
    bands: Array = np.array([mark.band for drawn in panels for mark in drawn.marks if isinstance(mark, Line)])
    margin = 0.04 * np.ptp(bands) or 1.0
    limits = (float(bands.min() - margin), float(bands.max() + margin))
    held = [f"{named(name)} {_spelled(tallies[name], typical[name])}" for name in names]
    caption = "Mean courses with 95% confidence bands, averaged over the contributing sites."
    if len(held) > 1:
        caption += f" What a panel does not vary is held at: {', '.join(held)}."
    panels = [drawn.replace(y_limits=limits) for drawn in panels]
    title = f"Predicted course of {named(options.outcome)}"
    return [Figure(title=title, panels=tuple(panels), caption=caption, place="finding")]


def _observed_span(terms: Terms, result: Result) -> tuple[float, float]:
    tally = result.diagnostics.visits.tallies[terms.options.time]
    ends = summaries.quantiles(tally, (0.005, 0.995)).overall if tally.counts.any() else np.full(2, np.nan)
    return (float(ends[0]), float(ends[1])) if ends[0] < ends[1] else terms.design.number(terms.options.time, "").range


def _round_values(tally: summaries.Tally, variable: Number, probabilities: tuple[float, ...]) -> list[float]:
    found = summaries.quantiles(tally, probabilities).overall if tally.counts.any() else np.array([np.nan])
    decimals = decimals_for(variable.spread, 2)
    return np.unique(np.nan_to_num(found, nan=variable.origin).round(decimals)).tolist()


def _typical(tally: summaries.Tally) -> float:
    if isinstance(tally.variable, Number):
        return _round_values(tally, tally.variable, (0.5,))[0]
    return float(tally.counts.sum(axis=0)[:-1].argmax())


def _choices(tally: summaries.Tally) -> dict[str, float]:
    if isinstance(tally.variable, Number):
        values = _round_values(tally, tally.variable, (0.1, 0.5, 0.9))
    else:
        values = sorted(np.argsort(-tally.counts.sum(axis=0)[:-1], kind="stable")[:MAX_CURVES].tolist())
    return {_spelled(tally, value): value for value in values}


def _spelled(tally: summaries.Tally, value: float) -> str:
    return f"{value:g}" if isinstance(tally.variable, Number) else tally.variable.levels[int(value)]
