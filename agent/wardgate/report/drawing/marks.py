"""Each kind of series, drawn inside a frame."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from wardgate.display.blocks import Bars, Boxes, Guide, Line, Mark, Points, Steps
from wardgate.report.drawing.axes import Frame
from wardgate.report.drawing.canvas import SOFT, Canvas, Point, outline, shortened, text_width
from wardgate.report.drawing.styles import Series, Style, Styles, fill_opacity

_MAX_NAMED = 60


def extent(mark: Mark, axis: str) -> Iterator[float]:
    """The values that the axis must show."""
    if isinstance(mark, Guide) and mark.axis == axis:
        yield mark.at
    elif isinstance(mark, Boxes):
        yield from mark.y if axis == "y" else (value for box in mark.boxes for value in box)
    elif isinstance(mark, Series):
        yield from getattr(mark, axis)
    if isinstance(mark, Points):
        interval = mark.x_interval if axis == "x" else mark.y_interval
        if interval:
            yield from interval[0] + interval[1]
    if isinstance(mark, Line) and mark.band and axis == "y":
        yield from mark.band[0] + mark.band[1]
    if isinstance(mark, Bars | Boxes) and axis == "y" and mark.y:
        yield from (min(mark.y) - 0.5, max(mark.y) + 0.5)


def thickness(marks: Sequence[Mark]) -> float:
    """Of bars and boxes, in the data's units, so that the closest two do not touch."""
    positions = sorted({round(y, 6) for mark in marks if isinstance(mark, Bars | Boxes) for y in mark.y})
    return min((after - before for before, after in pairwise(positions)), default=1.0)


def draw_marks(canvas: Canvas, frame: Frame, marks: Sequence[Mark], styles: Styles) -> None:
    half = min(frame.y.length(thickness(marks)) * 0.4, 11)
    for mark in sorted(marks, key=lambda mark: not isinstance(mark, Guide)):
        match mark:
            case Guide():
                _guide(canvas, frame, mark)
            case Line():
                _line(canvas, frame, mark, styles.of(mark))
            case Points():
                _points(canvas, frame, mark, styles.of(mark))
            case Steps():
                _steps(canvas, frame, mark, styles.of(mark))
            case Bars():
                _bars(canvas, frame, mark, styles.of(mark), half)
            case Boxes():
                _boxes(canvas, frame, mark, styles.of(mark), half)
    _names(canvas, frame, [mark for mark in marks if isinstance(mark, Points)])


def _guide(canvas: Canvas, frame: Frame, guide: Guide) -> None:
    ends = {
        "x": [(guide.at, y) for y in frame.y.limits],
        "y": [(x, guide.at) for x in frame.x.limits],
        "diagonal": [(x, x + guide.at) for x in frame.x.limits],
    }
    canvas.stroke(frame.path(ends[guide.axis]), SOFT, 1, "4,3")


def _area(canvas: Canvas, frame: Frame, corners: Sequence[Point], style: Style, opacity: float) -> None:
    if corners:
        canvas.shape("path", d=outline(frame(*at) for at in corners) + "z", fill=style.colour, fill_opacity=opacity)


def _line(canvas: Canvas, frame: Frame, line: Line, style: Style) -> None:
    if line.band:
        low, high = (list(zip(line.x, side, strict=True)) for side in line.band)
        _area(canvas, frame, low + high[::-1], style, 0.16)
    points = list(zip(line.x, line.y, strict=True))
    canvas.stroke(frame.path(points), style.colour, 1.8, style.dashes)
    if line.markers or len(points) == 1:
        for point in points:
            if frame.shows(*point):
                style.mark(canvas, frame(*point), size=2.8)


def _points(canvas: Canvas, frame: Frame, points: Points, style: Style) -> None:
    intervals = []
    if points.x_interval:
        intervals += [[(low, y), (high, y)] for low, high, y in zip(*points.x_interval, points.y, strict=True)]
        _arrows(canvas, frame, [end for interval in intervals for end in interval], style)
    if points.y_interval:
        intervals += [[(x, low), (x, high)] for low, high, x in zip(*points.y_interval, points.x, strict=True)]
    canvas.stroke("".join(map(frame.path, intervals)), style.colour, 1.3)
    size = 3.3 if len(points.x) < 200 else 2
    for x, y, name in zip(points.x, points.y, points.names or [""] * len(points.x), strict=True):
        if frame.shows(x, y):
            style.mark(canvas, frame(x, y), name, size)


def _arrows(canvas: Canvas, frame: Frame, ends: Sequence[Point], style: Style) -> None:
    """Where an interval runs off the side."""
    for x, y in ends:
        if frame.y.shows(y) and not frame.x.shows(x):
            tip, level = frame(x, y)
            back = tip + (6 if frame.x.share(x) < 0 else -6)
            canvas.stroke(outline([(back, level - 3.5), (tip, level), (back, level + 3.5)]), style.colour, 1.3)


def _steps(canvas: Canvas, frame: Frame, steps: Steps, style: Style) -> None:
    if not steps.y:
        return
    tops = [(x, height) for edges, height in zip(pairwise(steps.x), steps.y, strict=True) for x in edges]
    corners = [(steps.x[0], 0.0), *tops, (steps.x[-1], 0.0)]
    if steps.filled:
        _area(canvas, frame, corners, style, fill_opacity(steps))
    canvas.stroke(frame.path(corners), style.colour, 1 if steps.filled else 1.4, style.dashes)


def _bars(canvas: Canvas, frame: Frame, bars: Bars, style: Style, half: float) -> None:
    for length, y in zip(bars.x, bars.y, strict=True):
        if frame.y.shows(y):
            corners = (frame.x(0), frame.y(y) - half), (frame.x(length), frame.y(y) + half)
            canvas.box(*corners, style.colour, fill_opacity=fill_opacity(bars))


def _boxes(canvas: Canvas, frame: Frame, boxes: Boxes, style: Style, half: float) -> None:
    for (low, lower, median, upper, high), y in zip(boxes.boxes, boxes.y, strict=True):
        if frame.y.shows(y):
            top, bottom = frame.y(y) - half, frame.y(y) + half
            canvas.stroke(frame.path([(low, y), (lower, y)]) + frame.path([(upper, y), (high, y)]), style.colour, 1.2)
            corners = (frame.x(lower), top), (frame.x(upper), bottom)
            canvas.box(*corners, style.colour, fill_opacity=fill_opacity(boxes), stroke=style.colour)
            if frame.x.shows(median):
                canvas.stroke(outline([(frame.x(median), top), (frame.x(median), bottom)]), style.colour, 2.2)


def _names(canvas: Canvas, frame: Frame, series: Sequence[Points]) -> None:
    """Beside each point, where there is room. The others keep their tooltip."""
    named = [(x, y, name) for points in series for x, y, name in zip(points.x, points.y, points.names, strict=False)]
    spots = [(*frame(x, y), shortened(name, 130)) for x, y, name in named if name and frame.shows(x, y)]
    if len(spots) > _MAX_NAMED:
        return
    taken = [(x - 3, x + 3, y) for x, y, _ in spots]
    for x, y, name in spots:
        width = text_width(name)
        beside = [(left, y + rise) for rise in (0, -12, 12) for left in (x + 7, x - 7 - width)]
        for left, middle in beside:
            free = all(end < left or left + width < start or abs(middle - at) >= 11 for start, end, at in taken)
            if free and frame.x.start <= left <= canvas.width - width:
                canvas.text(left, middle, name, fill=SOFT)
                taken.append((left, left + width, middle))
                break
