"""One panel: its title, its axes and its marks."""

from wardgate.display.blocks import Bars, Boxes, Flow, Guide, Heatmap, Line, Panel, Points, Steps
from wardgate.report.drawing import axes
from wardgate.report.drawing.axes import Frame, Limits, Scale, limits_of, named_ticks, round_ticks
from wardgate.report.drawing.canvas import FAINT, LINE_HEIGHT, SOFT, Canvas, outline, shortened, text_width, wrapped
from wardgate.report.drawing.flow import draw_flow
from wardgate.report.drawing.heatmap import KEY_WIDTH, draw_heatmap
from wardgate.report.drawing.margins import at_risk_width, draw_at_risk, draw_notes, notes_width, overhang
from wardgate.report.drawing.marks import draw_marks, extent, thickness
from wardgate.report.drawing.styles import Styles

_WIDEST_NAME, _LONG_NAME = 260, 150
Ticks = list[tuple[float, str]]


def heatmap_of(panel: Panel) -> Heatmap | None:
    return next((mark for mark in panel.marks if isinstance(mark, Heatmap) and mark.values and mark.values[0]), None)


def has_diagonal(panel: Panel) -> bool:
    """Such a panel, of calibration or an ROC curve, is drawn square."""
    return any(isinstance(mark, Guide) and mark.axis == "diagonal" for mark in panel.marks)


def limits(panel: Panel, axis: str) -> Limits:
    """From left to right, or from the bottom up."""
    names, given = (panel.x_ticks, panel.x_limits) if axis == "x" else (panel.y_ticks, panel.y_limits)
    heatmap = heatmap_of(panel)
    if heatmap:
        return (-0.5, len(heatmap.values[0]) - 0.5) if axis == "x" else (len(heatmap.values) - 0.5, -0.5)
    values = [value for mark in panel.marks for value in extent(mark, axis)]
    if axis == "x" and panel.x_log:
        return axes.log_limits(given, margin=0) if given else axes.log_limits(values)
    if axis == "x" and panel.at_risk and not given:
        return limits_of([*values, *panel.at_risk.times], margin=0)
    if given or names:
        low, high = limits_of(given or (-0.5, len(names) - 0.5), margin=0)
        backwards = (axis == "y" and names) or (given and given[0] > given[1])
        return (high, low) if backwards else (low, high)
    from_zero = any(isinstance(mark, Bars if axis == "x" else Steps) for mark in panel.marks)
    return limits_of(values, from_zero=from_zero)


def row_height(panel: Panel) -> float:
    """Room for one named row, which several series may share. A long name may take two lines."""
    least = 2 * LINE_HEIGHT if any(text_width(name) > _LONG_NAME for name in panel.y_ticks) else 20
    if any(isinstance(mark, Bars | Boxes) for mark in panel.marks):
        return min(max(least, 22, 13 / thickness(panel.marks)), 90)
    offsets = {round(y % 1, 2) for mark in panel.marks if isinstance(mark, Points) for y in mark.y}
    return min(max(least, 14 * len(offsets)), 60)


def names_width(panel: Panel, width: float) -> float:
    return min(max(map(text_width, panel.y_ticks), default=0), width * 0.45, _WIDEST_NAME)


def title_lines(panel: Panel, width: float) -> list[str]:
    return wrapped(panel.title, (width - 60) * 0.92, 2)  # bold is wider


def draw_panel(panel: Panel, styles: Styles, width: float, names: float, title_rows: int) -> Canvas:
    """`names` is the room for the rows' names; with none, a neighbour shows them."""
    canvas, top = Canvas(width), 8.0
    if title_rows:
        top += title_rows * LINE_HEIGHT + 4
    flow = next((mark for mark in panel.marks if isinstance(mark, Flow)), None)
    if flow:
        _title(canvas, panel, 0, width)
        canvas.place(draw_flow(flow, width), 0, top - 8)
        return canvas
    if panel.y_notes_title:
        top += LINE_HEIGHT
    frame, y_ticks = _frame(panel, width, top, names)
    _title(canvas, panel, frame.x.start, width - names)
    _y_axis(canvas, frame, panel, y_ticks)
    _x_axis(canvas, frame, panel)
    heatmap = heatmap_of(panel)
    if heatmap:
        draw_heatmap(canvas, frame, heatmap)
    draw_marks(canvas, frame, panel.marks, styles)
    draw_notes(canvas, frame, panel)
    if panel.at_risk:
        draw_at_risk(canvas, frame, panel.at_risk, styles)
    return canvas


def _title(canvas: Canvas, panel: Panel, left: float, width: float) -> None:
    for number, line in enumerate(title_lines(panel, width)):
        canvas.text(left, 10 + number * LINE_HEIGHT, line, font_weight="bold")


def _frame(panel: Panel, width: float, top: float, names: float) -> tuple[Frame, Ticks]:
    """The area inside the axes, and the y axis's ticks, whose width decides where it starts."""
    x_limits, y_limits = limits(panel, "x"), limits(panel, "y")
    rows = abs(y_limits[1] - y_limits[0])
    left = 32.0 if panel.y_label else 14.0
    right = width - 16 - notes_width(panel, width)
    if heatmap_of(panel):
        room, columns = right - KEY_WIDTH - left - names, x_limits[1] + 0.5
        right = left + names + min(room, 72 * columns)
        height = min(rows * max(16, min(room / columns, 40)), 900 if rows <= 60 and rows > columns else 640)
    elif panel.y_ticks:
        height = min(max(rows * row_height(panel), 50), 1000)
    elif has_diagonal(panel):
        height = min(width - 80, 400)
    else:
        height = min(max(width * 0.52, 130), 290)
    if panel.y_ticks or heatmap_of(panel):
        named = named_ticks(panel.y_ticks, y_limits, int(height / 13)) if names else []
        lines = 2 if height / rows > 2 * LINE_HEIGHT - 1 else 1
        ticks, left = [(at, "\n".join(wrapped(name, names, lines))) for at, name in named], left + names
    else:
        ticks = round_ticks(y_limits, int(height / 24))
        left += max([24, *(text_width(text) for _, text in ticks)])
    if panel.at_risk:
        left, right = max(left, at_risk_width(panel.at_risk, width)), min(right, width - overhang(panel.at_risk) - 4)
    x_scale = Scale(x_limits, left, right, log=panel.x_log and not heatmap_of(panel))
    return Frame(x_scale, Scale(y_limits, top + height, top)), ticks


def _y_axis(canvas: Canvas, frame: Frame, panel: Panel, ticks: Ticks) -> None:
    for value, text in ticks:
        lines = text.split("\n")
        for number, line in enumerate(lines):
            y = frame.y(value) + (number - (len(lines) - 1) / 2) * (LINE_HEIGHT - 2)
            canvas.text(frame.x.start - 7, y, line, "end", fill=SOFT)
    if not heatmap_of(panel):
        ruled = named_ticks(panel.y_ticks, frame.y.limits, 100) or ticks
        canvas.stroke("".join(frame.path([(x, y) for x in frame.x.limits]) for y, _ in ruled), FAINT)
    if panel.y_label:
        label = shortened(panel.y_label, frame.y.start - frame.y.end + 40)
        beside_ticks = frame.x.start - max([24, *(text_width(text) for _, text in ticks)]) - 22
        canvas.text(beside_ticks if panel.at_risk else 10, (frame.y.start + frame.y.end) / 2, label, "middle", turn=-90)


def _x_ticks(frame: Frame, panel: Panel) -> Ticks:
    length = frame.x.end - frame.x.start
    if panel.x_ticks or heatmap_of(panel):
        return named_ticks(panel.x_ticks, frame.x.limits, int(length / 13))
    if panel.at_risk:
        return [(time, f"{time:,g}") for time in panel.at_risk.times if frame.x.shows(time)]
    if panel.x_log:
        return axes.log_ticks(frame.x.limits, int(length / 44))
    drawn = {x for mark in panel.marks if isinstance(mark, Line) for x in mark.x}
    whole = len(drawn) > 2 and all(float(x).is_integer() for x in drawn)
    widest = max((text_width(text) for _, text in round_ticks(frame.x.limits, 8)), default=0)
    return round_ticks(frame.x.limits, min(int(length / max(widest + 14, 36)), 10), whole=whole)


def _x_axis(canvas: Canvas, frame: Frame, panel: Panel) -> None:
    floor, length, ticks = frame.y.start, frame.x.end - frame.x.start, _x_ticks(frame, panel)
    stubs = "".join(outline([(frame.x(value), floor), (frame.x(value), floor + 4)]) for value, _ in ticks)
    canvas.stroke(outline([(frame.x.start, floor), (frame.x.end, floor)]) + stubs, SOFT)
    widest = max((text_width(text) for _, text in ticks), default=0)
    canvas.height = floor + 22
    if panel.x_ticks and widest + 6 > length / max(len(ticks), 1):
        # The names would touch, so they are turned. `sine` is that of the angle.
        turn, sine = (-45, 0.71) if length / len(ticks) > 20 else (-90, 1)
        for value, text in ticks:
            room = 160 if turn == -90 else min(160, frame.x(value) / sine)
            canvas.text(frame.x(value), floor + 9, shortened(text, room), "end", fill=SOFT, turn=turn)
        canvas.height = floor + 20 + min(widest, 160) * sine
    else:
        for value, text in ticks:
            canvas.text(frame.x(value), floor + 14, text, "middle", fill=SOFT)
    for line in wrapped(panel.x_label, length + 20, 2):
        canvas.text(frame.x.start + length / 2, canvas.height + 9, line, "middle")
        canvas.height += LINE_HEIGHT + 1
