"""The curves of an evaluation. Each function yields nothing where there is nothing to draw."""

from collections.abc import Iterator

from wardgate.display.blocks import Figure, Guide, Line, Panel, Text
from wardgate.evaluation.results import MAIN, CurveName, Performance
from wardgate.evaluation.view import View

MAX_CURVES = 4
GREY = -1
_LABELS: dict[CurveName, tuple[str, str, str]] = {
    "roc": ("ROC curve", "1 − specificity", "Sensitivity"),
    "calibration": ("Calibration", "Predicted risk", "Share with the outcome"),
}


def _lines(view: View, scored: Performance, level: int | None, name: CurveName) -> list[Line]:
    """Only the first model has its band, since several would hide each other."""
    lines = []
    for model, label in enumerate(view.names):
        curve = scored.result(model, level).curves.get(name)
        if curve:
            band = (curve.low, curve.high) if curve.low and model == MAIN else None
            lines.append(Line(label=label, colour=model, x=curve.x, y=curve.y, band=band))
    return lines[:MAX_CURVES]


def roc_and_calibration(view: View) -> Iterator[Figure | Text]:
    panels, sections = [], list(view.sections())
    for heading, level, scored in sections:
        for name, (title, x_label, y_label) in _LABELS.items():
            lines = _lines(view, scored, level, name)
            if not lines:
                continue
            limits = (0.0, min(1.0, 1.05 * max(max(*line.x, *line.y) for line in lines)))
            panel = Panel(
                title=heading if len(sections) > 1 else title,
                x_label=x_label,
                y_label=y_label,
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
