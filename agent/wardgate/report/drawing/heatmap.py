"""A grid of values, from pale to dark, with its key."""

from itertools import groupby

from wardgate.display.blocks import Heatmap
from wardgate.report.drawing.axes import Frame, Scale, limits_of, round_ticks
from wardgate.report.drawing.canvas import INK, SOFT, Canvas, shortened, text_width

KEY_WIDTH = 84
_SHADES = 32
# Lightness falls steadily, so the order survives colour blindness and a grey printer.
_PALE, _MIDDLE, _DARK = (240, 247, 232), (74, 170, 190), (10, 40, 105)


def _colour(shade: int) -> str:
    share = 2 * shade / (_SHADES - 1)
    start, end, share = (_PALE, _MIDDLE, share) if share < 1 else (_MIDDLE, _DARK, share - 1)
    return "#" + "".join(f"{round(a + (b - a) * share):02x}" for a, b in zip(start, end, strict=True))


def draw_heatmap(canvas: Canvas, frame: Frame, heatmap: Heatmap) -> None:
    known = (value for row in heatmap.values for value in row if value is not None)
    low, high = limits = limits_of(heatmap.limits or known, margin=0)

    def shade_of(value: float | None) -> int | None:
        return None if value is None else int(min(max((value - low) / (high - low) * _SHADES, 0), _SHADES - 1))

    shades = [list(map(shade_of, row)) for row in heatmap.values]
    _cells(canvas, frame, shades)
    style = _number_format(max(-low, high))
    if frame.y.length(1) >= 15:
        for y, row in enumerate(heatmap.values):
            for x, value in enumerate(row):
                text = "–" if value is None else format(value, style).replace("-", "−")
                if text_width(text) + 4 < frame.x.length(1):
                    canvas.text(*frame(x, y), text, "middle", fill="#fff" if (shades[y][x] or 0) > 19 else INK)
    left, key = frame.x.end + 14, Scale((0, _SHADES), min(frame.y.start, frame.y.end + 220), frame.y.end)
    for shade in range(_SHADES):
        canvas.box((left, key(shade) + 0.5), (left + 12, key(shade + 1)), _colour(shade))
    for value, text in round_ticks(limits, int(key.length(_SHADES) / 36)):
        canvas.text(left + 17, Scale(limits, key.start, key.end)(value), text, fill=SOFT)
    label = shortened(heatmap.label, max(key.length(_SHADES), 140))
    canvas.text(left + KEY_WIDTH - 22, key(_SHADES / 2), label, "middle", fill=SOFT, turn=-90)


def _number_format(largest: float) -> str:
    if largest >= 100:
        return ".0f"
    if largest >= 10:
        return ".1f"
    return ".2f" if largest > 0.05 else ".2g"


def _cells(canvas: Canvas, frame: Frame, shades: list[list[int | None]]) -> None:
    """One path for each shade, in the grid's own units: 466 sites make 217,000 cells."""
    paths: dict[int, list[str]] = {}
    for y, row in enumerate(shades):
        x = 0
        for shade, run in groupby(row):
            length = len(list(run))
            if shade is not None:
                paths.setdefault(shade, []).append(f"M{x} {y}.5h{length}")
            x += length
    place = f"translate({frame.x.start:.1f} {frame.y.end:.1f}) scale({frame.x.length(1):.5f} {frame.y.length(1):.5f})"
    for shade, runs in paths.items():
        canvas.shape(
            "path", d="".join(runs), fill="none", stroke=_colour(shade), transform=place, shape_rendering="crispEdges"
        )
