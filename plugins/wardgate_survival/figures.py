"""The curves, with their numbers at risk."""

from collections.abc import Iterator, Sequence

import numpy as np

from wardgate import api
from wardgate.api import specialised
from wardgate_survival.messages import Curve, Points, Result
from wardgate_survival.options import Options

_SMOOTH_POINTS = 80
_MAX_BANDS = 4  # more would hide one another


def _marks(label: str, colour: int, steps: Points, smooth: Points, *, band: bool) -> list[api.Line | api.Points]:
    """The ends of the steps are joined by straight lines, as is usual for a life table.

    A staircase would hold each value through a step of many events, and cross curves whose steps end at other times.
    """
    if not steps:
        return []
    x, *values = np.array([(point.time, point.estimate, point.low, point.high) for point in smooth or steps]).T
    if smooth and len(x) > 2:
        from scipy.interpolate import PchipInterpolator

        fine = np.linspace(x[0], x[-1], _SMOOTH_POINTS)
        x, values = fine, [PchipInterpolator(x, row)(fine) for row in values]
    y, low, high = map(tuple, values)
    marks: list[api.Line | api.Points] = [
        api.Line(label=label, colour=colour, x=tuple(x), y=y, band=(low, high) if band else None, dashed=bool(smooth))
    ]
    dots = [(point.time, point.estimate) for point in steps[1:] if smooth and point.exact]
    if dots:
        times, estimates = zip(*dots, strict=True)
        marks.append(api.Points(colour=colour, x=times, y=estimates))
    return marks


def curve_figure(options: Options, design: api.Design, result: Result) -> api.Figure:
    curves, unit = result.curves, design.number(options.time, "time").unit
    groups: Sequence[Curve] = curves.groups
    labels = [curve.label if options.by else "All patients" for curve in groups]
    time = design.label(options.time)
    x_label = f"{time} ({unit})" if unit and unit.casefold() != time.casefold() else time
    end = max(curve.steps[-1].time for curve in groups if curve.steps)
    rows = tuple((label, curve.at_risk) for label, curve in zip(labels, groups, strict=True))

    def panel(title: str, y_label: str, lines: Sequence[tuple[Points, Points]], top: float = 1) -> api.Panel:
        marks = [
            _marks(label, colour, *line, band=len(groups) <= _MAX_BANDS)
            for colour, (label, line) in enumerate(zip(labels, lines, strict=True))
        ]
        return api.Panel(
            title=title,
            x_label=x_label[:1].upper() + x_label[1:],
            y_label=y_label,
            x_limits=(0, end),
            y_limits=(0, top),
            marks=tuple(mark for of_group in marks for mark in of_group),
            at_risk=specialised.AtRisk(times=curves.at_risk_times, rows=rows) if curves.at_risk_times else None,
        )

    if len(result.causes) == 1:
        title = "Event-free survival"
        panels = [panel("", "Event-free probability", [(curve.steps, curve.smooth) for curve in groups])]
    else:
        title, panels = "Cumulative incidence", []
        highest = max(point.high for curve in groups for points in curve.incidence for point in points)
        for at, cause in enumerate(result.causes):
            lines = [(curve.incidence[at], curve.smooth_incidence[at]) if curve.steps else ((), ()) for curve in groups]
            panels.append(panel(cause, title, lines, min(np.ceil(10 * highest) / 10, 1)))
    by = f", by {design.label(options.by)}" if options.by else ""
    return api.Figure(
        title=f"{title}: {design.label(options.event)}{by}",
        panels=tuple(panels),
        caption=" ".join(_caption(options, result)),
        place="finding",
    )


def _caption(options: Options, result: Result) -> Iterator[str]:
    curves, groups = result.curves, result.curves.groups
    if any(curve.steps and not curve.smooth for curve in groups):
        yield f"A solid line joins the life-table estimates at the ends of steps of at least {curves.k} events."
    if any(curve.smooth for curve in groups):
        yield "A dashed line is a smooth estimate, for a group with too few events to draw in steps."
    if any(curve.smooth and point.exact for curve in groups for point in curve.steps[1:]):
        yield "A dot is the life-table estimate where the count of events is exact."
    if len(groups) <= _MAX_BANDS:
        yield "Shading is the 95% confidence interval."
    if options.weights != "none":
        yield "The curves are not weighted."
    if curves.at_risk_times:
        yield "Numbers at risk have noise, to protect patients."
    for cause, test in result.log_rank.items():
        of_cause = f" for {cause}" if len(result.causes) > 1 else ""
        yield f"Log-rank {api.modelling.p_equals(test.p)}{of_cause}, stratified by site."
