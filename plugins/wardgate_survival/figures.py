"""The curves, with their numbers at risk."""

from collections.abc import Sequence

import numpy as np

from wardgate import api
from wardgate_survival.messages import Curve, Points, Result
from wardgate_survival.options import Options

_SMOOTH_POINTS = 80
_MAX_BANDS = 4  # more would hide one another


def _marks(label: str, colour: int, steps: Points, smooth: Points, *, band: bool) -> list[api.Mark]:
    if not steps:
        return []
    x, *values = np.array([(one.time, one.estimate, one.low, one.high) for one in smooth or steps]).T
    if smooth and len(x) > 2:
        from scipy.interpolate import PchipInterpolator

        fine = np.linspace(x[0], x[-1], _SMOOTH_POINTS)
        x, values = fine, [PchipInterpolator(x, own)(fine) for own in values]
    y, low, high = map(tuple, values)
    line = api.Line(
        label=label,
        colour=colour,
        x=tuple(x),
        y=y,
        band=(low, high) if band else None,
        stepped=not smooth,
        dashed=bool(smooth),
    )
    exact = [one for one in steps[1:] if one.exact] if smooth else []
    return [
        line,
        *[api.Points(colour=colour, x=tuple(one.time for one in exact), y=tuple(one.estimate for one in exact))]
        * bool(exact),
    ]


def curve_figure(options: Options, design: api.Design, result: Result) -> api.Figure:
    curves, unit = result.curves, design.number(options.time, "time").unit
    groups: Sequence[Curve] = curves.groups
    labels = [one.label if options.by else "All patients" for one in groups]
    time = design.label(options.time)
    x_label = f"{time} ({unit})" if unit and unit.casefold() != time.casefold() else time
    end = max(one.steps[-1].time for one in groups if one.steps)
    rows = tuple((label, one.at_risk) for label, one in zip(labels, groups, strict=True))

    def panel(title: str, y_label: str, lines: Sequence[tuple[Points, Points]], top: float = 1) -> api.Panel:
        marks = [
            _marks(label, colour, *own, band=len(groups) <= _MAX_BANDS)
            for colour, (label, own) in enumerate(zip(labels, lines, strict=True))
        ]
        return api.Panel(
            title=title,
            x_label=x_label[:1].upper() + x_label[1:],
            y_label=y_label,
            x_limits=(0, end),
            y_limits=(0, top),
            marks=tuple(mark for own in marks for mark in own),
            at_risk=api.AtRisk(times=curves.at_risk_times, rows=rows) if curves.at_risk_times else None,
        )

    if len(result.causes) == 1:
        title, panels = (
            "Event-free survival",
            [panel("", "Event-free probability", [(one.steps, one.smooth) for one in groups])],
        )
    else:
        top = min(np.ceil(10 * max(point.high for one in groups for own in one.incidence for point in own)) / 10, 1)
        title, panels = (
            "Cumulative incidence",
            [
                panel(
                    cause,
                    "Cumulative incidence",
                    [(one.incidence[at], one.smooth_incidence[at]) if one.steps else ((), ()) for one in groups],
                    top,
                )
                for at, cause in enumerate(result.causes)
            ],
        )
    caption = ["Shading is the 95% confidence interval."] * (len(groups) <= _MAX_BANDS)
    if any(one.steps and not one.smooth for one in groups):
        caption.append(f"A solid line falls in steps of at least {curves.k} events.")
    if any(one.smooth for one in groups):
        caption.append("A dashed line is a smooth estimate, for a group with too few events to draw in steps.")
    if any(one.smooth and point.exact for one in groups for point in one.steps[1:]):
        caption.append("A dot is the life-table estimate where the count of events is exact.")
    caption += ["Numbers at risk have noise of about 2 patients."] * bool(curves.at_risk_times and result.in_totals)
    caption += ["Numbers at risk have noise."] * bool(curves.at_risk_times and not result.in_totals)
    for cause, test in result.log_rank.items():
        p = api.modelling.spell_p(test.p)
        of_cause = f" for {cause}" if len(result.causes) > 1 else ""
        caption.append(f"Log-rank p {'< ' + p[1:] if p[0] == '<' else '= ' + p}{of_cause}, stratified by site.")
    by = f", by {design.label(options.by)}" if options.by else ""
    return api.Figure(
        title=f"{title}: {design.label(options.event)}{by}",
        panels=tuple(panels),
        caption=" ".join(caption),
        place="finding",
    )
