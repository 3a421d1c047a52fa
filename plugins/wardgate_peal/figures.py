"""The report's figures."""

import numpy as np

from wardgate.api import Array, Figure, Guide, Line, Mark, Number, Panel, Points, summaries
from wardgate_peal.inference import Estimates
from wardgate_peal.messages import Result
from wardgate_peal.terms import INTERCEPT, Terms
from wardgate_peal.trajectories import POINTS, axis_label, columns_at, mean_curve, profile_over

MAX_PANELS, MAX_CURVES, MAX_BAND = 9, 6, 10


def time_histogram(terms: Terms, result: Result) -> list[Figure]:
    title = "When the visits took place" + ", and the spline's knots" * bool(terms.knots)
    guides = [Guide(axis="x", at=knot) for knot in terms.knots]
    knots = f"Vertical lines mark the knots, at {summaries.formatting.listed([f'{k:g}' for k in terms.knots], 20)}. "
    return [
        figure.replace(
            panels=tuple(panel.replace(marks=(*panel.marks, *guides)) for panel in figure.panels),
            caption=knots * bool(guides) + figure.caption,
        )
        for figure in summaries.histograms(result.diagnostics.visits.only([terms.options.time]), title)
    ]


def forest(terms: Terms, fits: dict[str, Estimates], title: str) -> Figure:
    """A number's effect is shown for a step of useful size, so that it can share an axis with the categories'."""
    hidden = {INTERCEPT}.union(*(fit.unknown for fit in fits.values()))
    shown = [position for position, label in enumerate(terms.labels) if label not in hidden] or [0]
    steps = np.array([_step(terms, terms.term_of[position]) for position in shown])
    marks: list[Mark] = [Guide(axis="x", at=0)]
    for place, (label, fit) in enumerate(fits.items()):
        table = np.array([[fit.fixed[i].estimate, fit.fixed[i].low, fit.fixed[i].high] for i in shown])
        middle, low, high = (tuple(column.tolist()) for column in table.T * steps)
        rows = np.arange(len(shown)) + 0.3 * (place - (len(fits) - 1) / 2)
        marks.append(Points(label=label, x=middle, y=tuple(rows.tolist()), x_interval=(low, high)))
    ticks = [terms.labels[i] + f", per {step:g}" * bool(step != 1) for i, step in zip(shown, steps, strict=True)]
    label = f"Difference in {axis_label(terms, terms.options.outcome)}"
    panel = Panel(x_label=label, y_ticks=tuple(ticks), marks=tuple(marks))
    return Figure(title=title, panels=(panel,), caption="Estimates with 95% intervals. The intercept is not shown.")


def _step(terms: Terms, term: str) -> float:
    names = next(names for names in terms.options.terms if ":".join(names) == term)
    variables = [terms.design.variables[name] for name in names if not (terms.knots and name == terms.options.time)]
    return float(np.prod([10 ** np.floor(np.log10(one.spread) + 0.1) for one in variables if isinstance(one, Number)]))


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
            if np.ptp(line.band or 0) < MAX_BAND * np.ptp(terms.scale.range):  # or it rests on a term that is unknown
                lines.append(line)
        labels = axis_label(terms, options.time), axis_label(terms, options.outcome)
        marks = tuple(line.replace(colour=position) for position, line in enumerate(lines))
        return Panel(title=title, x_label=labels[0], y_label=labels[1], marks=marks)

    panels = [
        panel(
            f"By {named(name)}",
            {f"{named(name)} {label}": {name: value} for label, value in _choices(tallies[name]).items()},
        )
        for name in names[:MAX_PANELS]
    ] or [panel("", {"": {}})]
    if not (panels := [one for one in panels if one.marks]):
        return []
    bands: Array = np.array([mark.band for one in panels for mark in one.marks if isinstance(mark, Line)])
    margin = 0.04 * np.ptp(bands) or 1.0
    limits = (float(bands.min() - margin), float(bands.max() + margin))
    held = [f"{named(name)} {_name(tallies[name], typical[name])}" for name in names]
    caption = "Mean courses with 95% confidence bands, averaged over the contributing sites."
    caption += f" What a panel does not vary is held at: {', '.join(held)}." * (len(held) > 1)
    panels = [one.replace(y_limits=limits) for one in panels]
    return [
        Figure(
            title=f"Predicted course of {named(options.outcome)}",
            panels=tuple(panels),
            caption=caption,
            place="finding",
        )
    ]


def _observed_span(terms: Terms, result: Result) -> tuple[float, float]:
    tally = result.diagnostics.visits.tallies[terms.options.time]
    ends = summaries.quantiles(tally, (0.005, 0.995)).overall if tally.counts.any() else np.full(2, np.nan)
    return (float(ends[0]), float(ends[1])) if ends[0] < ends[1] else terms.design.number(terms.options.time, "").range


def _round_values(tally: summaries.Tally, variable: Number, probabilities: tuple[float, ...]) -> list[float]:
    found = summaries.quantiles(tally, probabilities).overall if tally.counts.any() else np.array([np.nan])
    decimals = summaries.formatting.decimals_for(variable.spread, 2)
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
    return {_name(tally, value): value for value in values}


def _name(tally: summaries.Tally, value: float) -> str:
    return f"{value:g}" if isinstance(tally.variable, Number) else tally.variable.levels[int(value)]
