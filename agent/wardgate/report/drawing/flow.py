"""An attrition diagram: stages down the left, and losses off to the right."""

from collections.abc import Sequence

from wardgate.display.blocks import Flow
from wardgate.report.drawing.canvas import LINE_HEIGHT, SOFT, Canvas, outline, wrapped
from wardgate.report.drawing.styles import PALETTE

_PADDING, _GAP = 10, 16


def draw_flow(flow: Flow, width: float) -> Canvas:
    canvas, stage_width = Canvas(width), min(width * 0.45, 300)
    spine, top = stage_width / 2, 1.0
    for number, stage in enumerate(flow.stages, 1):
        bottom = canvas.height = _box(canvas, [stage.text], 1, stage_width, top, "#eaf3f9", PALETTE[0])
        top = bottom + 2 * _GAP
        if stage.losses:
            canvas.height = _box(canvas, stage.losses, spine + 50, width - 1, bottom + _GAP, "#fff", SOFT)
            middle, top = (bottom + _GAP + canvas.height) / 2, canvas.height + _GAP
            canvas.stroke(outline([(spine, middle), (spine + 44, middle)]), SOFT)
            canvas.shape("path", d=f"M{spine + 50} {middle}l-7 -4v8z", fill=SOFT)
        if number < len(flow.stages):
            canvas.stroke(outline([(spine, bottom), (spine, top - 6)]), SOFT)
            canvas.shape("path", d=f"M{spine} {top}l-4 -7h8z", fill=SOFT)
    return canvas


def _box(canvas: Canvas, texts: Sequence[str], left: float, right: float, top: float, fill: str, edge: str) -> float:
    """Returns its bottom."""
    lines = [line for text in texts for line in wrapped(text, right - left - 2 * _PADDING, 4)]
    pitch = LINE_HEIGHT + 3
    bottom = top + len(lines) * pitch + _PADDING
    canvas.box((left, top), (right, bottom), fill, stroke=edge, rx=4)
    for number, line in enumerate(lines):
        canvas.text(left + _PADDING, top + _PADDING / 2 + (number + 0.5) * pitch, line)
    return bottom
