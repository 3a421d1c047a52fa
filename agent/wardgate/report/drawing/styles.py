"""Colours, dashes and markers, and the legend that explains them."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

from wardgate.display.blocks import Bars, Boxes, Line, Panel, Points, Steps
from wardgate.report.drawing.canvas import SOFT, Canvas, Point, outline, shortened, text_width

Series = Line | Points | Steps | Bars | Boxes
# Okabe and Ito's colours for colour-blind readers, with grey for their yellow, which is faint on white.
PALETTE = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#999999")
_GREY = -1
_DASHES = ("", "2,2", "9,3,2,3")
_CORNERS = (  # of each marker but the circle
    ((-1, -1), (1, -1), (1, 1), (-1, 1)),
    ((0, -1.3), (1.25, 1), (-1.25, 1)),
    ((0, -1.4), (1.3, 0), (0, 1.4), (-1.3, 0)),
    ((0, 1.3), (1.25, -1), (-1.25, -1)),
)
MAX_STYLES = len(PALETTE) * len(_DASHES)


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
        taken = {series.colour % len(PALETTE) for series in self._series if series.colour is not None and series.label}
        free = [position for position in range(MAX_STYLES) if position not in taken]
        labels = dict.fromkeys(series.label for series in self._series if series.colour is None)
        # Past what a reader can tell apart, these series are all grey, and the legend only counts them.
        self._unnamed = len(labels) if len(labels) > len(free) else 0
        self._positions = {} if self._unnamed else dict(zip(labels, free, strict=False))

    def of(self, series: Series) -> Style:
        """Once the colours run out, they start again with other dashes."""
        position = self._positions.get(series.label, _GREY) if series.colour is None else series.colour
        lap, colour = divmod(position, len(PALETTE))
        dashes = "6,4" if isinstance(series, Line) and series.dashed else _DASHES[max(lap, 0) % len(_DASHES)]
        return Style(PALETTE[colour], dashes, max(position, 0) % (len(_CORNERS) + 1))

    def of_label(self, label: str) -> Style | None:
        return next((self.of(series) for series in self._series if series.label == label), None)

    def legend(self, width: float) -> Canvas:
        entries: dict[str, Series] = {}
        for series in self._series:
            is_unnamed = self._unnamed and series.colour is None
            entries.setdefault(f"{self._unnamed} others, too many to name" if is_unnamed else series.label, series)
        entries.pop("", None)
        canvas, x, y = Canvas(width), 8.0, 10.0
        for label, series in list(entries.items())[: 2 * MAX_STYLES]:
            label = shortened(label, width - 60)
            needed = 30 + text_width(label)
            if x + needed > width:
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


def needs_own_legends(panels: Sequence[Panel]) -> bool:
    """One legend misleads where the panels share no label, or where one look stands for several."""
    styles = Styles(panels)
    by_panel = [[mark for mark in panel.marks if isinstance(mark, Series) and mark.label] for panel in panels]
    labels = [{mark.label for mark in marks} for marks in by_panel if marks]
    looks = {mark.label: (mark.kind, styles.of(mark)) for mark in chain(*by_panel) if mark.colour is not None}
    shares_no_label = sum(map(len, labels)) == len(set(chain(*labels)))
    return len(labels) > 1 and (shares_no_label or len(set(looks.values())) < len(looks))


def fill_opacity(series: Series) -> float:
    return 0.9 if isinstance(series, Bars) else 0.3
