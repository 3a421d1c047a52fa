"""The curves of an evaluation. Each function yields nothing where there is nothing to draw."""

from collections.abc import Iterator
from typing import Literal

from wardgate.display.blocks import Figure, Guide, Line, Panel, Text
from wardgate.evaluation.results import MAIN, Performance
from wardgate.evaluation.view import View

MAX_CURVES = 4
GREY = -1


def _lines(
    view: View, scored: Performance, level: int | None, name: Literal["roc", "calibration", "net_benefit"]
) -> list[Line]:
    """Only the first model has its band, since several would hide each other."""
    lines = []
    for model, label in enumerate(view.names):
        if curve := scored.result(model, level).curves.get(name):
            band = (curve.low, curve.high) if curve.low and model == MAIN else None
            lines.append(Line(label=label, colour=model, x=curve.x, y=curve.y, band=band))
    return lines[:MAX_CURVES]


def roc_and_calibration(view: View) -> Iterator[Figure | Text]:
    panels, sections = [], list(view.sections())
    for heading, level, scored in sections:
        if lines := _lines(view, scored, level, "roc"):
            panel = Panel(
                title=heading if len(sections) > 1 else "ROC curve",
                x_label="1 − specificity",
                y_label="Sensitivity",
                x_limits=(0, 1),
                y_limits=(0, 1),
                marks=(Guide(axis="diagonal"), *lines),
            )
            panels.append(panel)
        if lines := _lines(view, scored, level, "calibration"):
            limits = (0.0, min(1.0, 1.05 * max(max(*line.x, *line.y) for line in lines)))
            panel = Panel(
                title=heading if len(sections) > 1 else "Calibration",
                x_label="Predicted risk",
                y_label="Share with the outcome",
                x_limits=limits,
                y_limits=limits,
                marks=(Guide(axis="diagonal"), *lines),
            )
            panels.append(panel)
    caption = (
        "A calibrated model follows the diagonal. Its curve is a spline, from the 1st to the 99th centile of risk, "
        f"with a 95% confidence band for {view.names[MAIN]}."
    )
    if panels:
        yield Figure(title=f"Discrimination and calibration for {view.label()}", panels=tuple(panels), caption=caption)
    elif any(scored.result(MAIN, level).thresholds for _, level, scored in sections):
        text = "There are too few events or non-events, or the risks are too alike, for curves and a slope."
        yield Text(text=text, tone="note")


def decision_curves(view: View) -> Iterator[Figure]:
    panels = []
    for heading, level, scored in view.sections():
        lines = _lines(view, scored, level, "net_benefit")
        if level is None or not lines:
            continue
        share = scored.events[level] / scored.at_risk[level]
        risks = (0.0, *(risk for risk in lines[0].x if risk < share), share)
        benefits = tuple(share - (1 - share) * risk / (1 - risk) for risk in risks)
        everyone = Line(label="Treat everyone", colour=GREY, dashed=True, x=risks, y=benefits)
        panel = Panel(
            title=heading,
            x_label="Threshold of risk",
            y_label="Net benefit",
            y_limits=(-0.1 * share, 1.1 * share),
            marks=(Guide(axis="y"), everyone, *lines),
        )
        panels.append(panel)
    caption = "A model is useful at the thresholds where it is above both treating everyone and treating nobody (zero)."
    if panels:
        yield Figure(title=f"Decision curve for {view.label()}", panels=tuple(panels), caption=caption)
