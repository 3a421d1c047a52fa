"""How a table shares its width among its columns. All sizes are in pixels."""

from collections.abc import Sequence
from heapq import nlargest
from typing import NamedTuple

from PySide6.QtGui import QFontMetrics

PADDING = 26
_SHORT_CELL = 170  # such as an estimate with its interval, which should not wrap
_MAX_WIDTH = 520


class Need(NamedTuple):
    """Three widths for one column, from the best to the worst."""

    unwrapped: int
    comfortable: int  # only long cells wrap
    least: int  # every cell may wrap, but no word is cut, since it may be a number


def _widest(metrics: QFontMetrics, texts: list[str]) -> int:
    return max(map(metrics.horizontalAdvance, nlargest(3, texts, key=len)), default=0)


def need_of(heading: str, cells: Sequence[str], heading_font: QFontMetrics, cell_font: QFontMetrics) -> Need:
    content = "\n".join(cell[:400] for cell in cells)
    cell, title = _widest(cell_font, content.split("\n")), heading_font.horizontalAdvance(heading)
    least = max(_widest(cell_font, content.split()), _widest(heading_font, heading.split()))
    comfortable = max(least, min(cell, _SHORT_CELL), title // 3)
    unwrapped = max(comfortable, cell, min(title, _MAX_WIDTH // 2))
    return Need(*(min(width, _MAX_WIDTH) + PADDING for width in (unwrapped, comfortable, least)))


def column_widths(needs: Sequence[Need], room: int) -> list[int]:
    """Cells wrap as far as is needed to fit. Where even that is not enough, the widths exceed the room."""
    unwrapped, comfortable, least = zip(*needs, strict=True)
    if sum(unwrapped) <= room:
        return [width * room // sum(unwrapped) for width in unwrapped]
    for wider, narrower in ((unwrapped, comfortable), (comfortable, least)):
        if sum(narrower) <= room:
            share = (room - sum(narrower)) / (sum(wider) - sum(narrower))
            return [int(low + (high - low) * share) for low, high in zip(narrower, wider, strict=True)]
    return list(comfortable)
