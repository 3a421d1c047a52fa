"""Colours, dashes and markers, and the legend that explains them."""

from collections.abc import Sequence
from dataclasses import dataclass

from wardgate.blocks import Bars, Boxes, Line, Panel, Points, Steps
from wardgate.report.drawing.canvas import SOFT, Canvas, Point, outline, shortened, text_width

Series = Line | Points | Steps | Bars | Boxes
# Okabe and Ito's colours for colour-blind readers, with grey for their yellow, which is faint on white.
PALETTE = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#999999")
_DASHES = ("", "2,2", "9,3,2,3")
_CORNERS = (
    ((-1, -1), (1, -1), (1, 1), (-1, 1)),
    ((0, -1.3), (1.25, 1), (-1.25, 1)),
    ((0, -1.4), (1.3, 0), (0, 1.4), (-1.3, 0)),
    ((0, 1.3), (1.25, -1), (-1.25, -1)),
)
MOST_STYLES = len(PALETTE) * len(_DASHES)


@dataclass(frozen=True)
class Style:
    colour: str
    dashes: str = ""
    marker: int = 0

    def mark(self, canvas: Canvas, at: Point, tip: str = "", size: float = 3.3) -> None:
        if not self.marker:
            canvas.shape("circle", tip, cx=at[0], cy=at[1], r=size, fill=self.colour)
        else:
            corners = ((at[0] + x * size * 0.9, at[1] + y * size * 0.9) for x, y in _CORNERS[self.marker - 1])
            canvas.shape("path", tip, d=outline(corners) + "z", fill=self.colour)


class Styles:
    """A label looks the same in each of these panels."""

    def __init__(self, panels: Sequence[Panel]) -> None:
        self._series = [mark for panel in panels for mark in panel.marks if isinstance(mark, Series)]
        taken = {one.colour % len(PALETTE) for one in self._series if one.colour is not None and one.label}
        free = [position for position in range(MOST_STYLES) if position not in taken]
        labels = dict.fromkeys(one.label for one in self._series if one.colour is None)
        # Past what a reader can tell apart, the series become one grey crowd.
        self._crowd = len(labels) if len(labels) > len(free) else 0
        self._positions = {} if self._crowd else dict(zip(labels, free, strict=False))

    def of(self, series: Series) -> Style:
        position = self._positions.get(series.label, -1) if series.colour is None else series.colour
        round_, colour = divmod(position, len(PALETTE))
        dashes = "6,4" if isinstance(series, Line) and series.dashed else _DASHES[max(round_, 0) % len(_DASHES)]
        return Style(PALETTE[colour], dashes, max(position, 0) % (len(_CORNERS) + 1))

    def of_label(self, label: str) -> Style | None:
        return next((self.of(series) for series in self._series if series.label == label), None)

    def legend(self, width: float) -> Canvas:
        entries: dict[str, Series] = {}
        for one in self._series:
            in_crowd = self._crowd and one.colour is None
            entries.setdefault(f"{self._crowd} others, too many to name" if in_crowd else one.label, one)
        entries.pop("", None)
        canvas, x, y = Canvas(width), 8.0, 10.0
        for label, series in list(entries.items())[: 2 * MOST_STYLES]:
            label = shortened(label, width - 60)
            if x + (needed := 30 + text_width(label)) > width:
                x, y = 8, y + 18
            self._key(canvas, series, x, y)
            canvas.text(x + 28, y, label, fill=SOFT)
            x, canvas.height = x + needed + 16, y + 14
        return canvas

    def _key(self, canvas: Canvas, series: Series, x: float, y: float) -> None:
        style = self.of(series)
        if isinstance(series, Bars | Boxes) or (isinstance(series, Steps) and series.filled):
            canvas.box((x + 4, y - 5), (x + 22, y + 5), style.colour, fill_opacity=fill_opacity(series))
        elif not isinstance(series, Points):
            canvas.stroke(outline([(x, y), (x + 22, y)]), style.colour, 2, style.dashes)
        if isinstance(series, Points) or (isinstance(series, Line) and series.markers):
            style.mark(canvas, (x + 11, y))


def own_legends(panels: Sequence[Panel]) -> bool:
    """One legend misleads where the panels share no label, or where one look stands for several."""
    styles = Styles(panels)
    series = [[mark for mark in panel.marks if isinstance(mark, Series) and mark.label] for panel in panels]
    labels = [{one.label for one in some} for some in series]
    chosen = {one.label: (one.kind, styles.of(one)) for some in series for one in some if one.colour is not None}
    unrelated = sum(map(len, labels)) == len(set().union(*labels))
    return sum(map(bool, labels)) > 1 and (unrelated or len(set(chosen.values())) < len(chosen))


def fill_opacity(series: Series) -> float:
    return 0.9 if isinstance(series, Bars) else 0.3
