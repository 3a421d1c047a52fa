"""Columns of text beside a panel: a forest plot's estimates, and a survival figure's numbers at risk."""

from wardgate.display.blocks import AtRisk, Panel
from wardgate.report.drawing.axes import Frame
from wardgate.report.drawing.canvas import LINE_HEIGHT, Canvas, outline, shortened, text_width
from wardgate.report.drawing.styles import Styles

_KEY_WIDTH, _GAP, _BOLD = 20, 12, 1.08


def notes_width(panel: Panel, width: float) -> float:
    if not panel.y_notes:
        return 0
    widest = max(_BOLD * text_width(panel.y_notes_title), *map(text_width, panel.y_notes))
    return min(widest + _GAP, width * 0.35)


def draw_notes(canvas: Canvas, frame: Frame, panel: Panel) -> None:
    right, room = canvas.width - 8, notes_width(panel, canvas.width)
    if panel.y_notes and panel.y_notes_title:
        canvas.text(right, frame.y.end - 9, shortened(panel.y_notes_title, room), "end", font_weight="bold")
    for row, note in enumerate(panel.y_notes):
        if frame.y.shows(row):
            canvas.text(right, frame.y(row), shortened(note, room), "end")


def overhang(table: AtRisk) -> float:
    """How far a number, centred under the first or last time, reaches past it."""
    return min(max((text_width(count) for _, counts in table.rows for count in counts), default=0) / 2, 40)


def at_risk_width(table: AtRisk, width: float) -> float:
    """The room that the rows' labels need to the left of the time axis."""
    labels = max((text_width(label) for label, _ in table.rows), default=0)
    return min(labels, width * 0.25) + _KEY_WIDTH + _GAP + overhang(table)


def draw_at_risk(canvas: Canvas, frame: Frame, table: AtRisk, styles: Styles) -> None:
    y = canvas.height + 12
    canvas.text(2, y, shortened(table.title, canvas.width / _BOLD), font_weight="bold")
    room = frame.x.start - _KEY_WIDTH - _GAP - overhang(table)
    for label, counts in table.rows:
        y += LINE_HEIGHT + 2
        style = styles.of_label(label)
        if style:
            canvas.stroke(outline([(2, y), (_KEY_WIDTH - 4, y)]), style.colour, 2, style.dashes)
        canvas.text(_KEY_WIDTH + 2, y, shortened(label, room + 1))
        for time, count in zip(table.times, counts, strict=True):
            if frame.x.shows(time):
                canvas.text(frame.x(time), y, count, "middle")
    canvas.height = y + 10
