"""The few shapes that figures need. All text passes through `markup_text`, so none is ever parsed."""

import re
import unicodedata
from collections.abc import Iterable
from functools import cache
from html import escape

INK, SOFT, FAINT = "#1c2530", "#56616e", "#e6eaee"
FONT_SIZE, LINE_HEIGHT = 12, 15
Point = tuple[float, float]
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def markup_text(text: str) -> str:
    return escape(_NOT_IN_XML.sub("\ufffd", text))


@cache
def _advance(character: str) -> float:
    """A character's width in ems. The reader's computer chooses the font, so no measure of it could be exact.

    These are close to those of DejaVu Sans, which is the widest font that stands in for Arial.
    """
    if character in " iljI.,:;'!|/":
        return 0.31
    if character in "tfr()[]-":
        return 0.39
    if character in "mwMW%@":
        return 0.95
    if unicodedata.east_asian_width(character) in ("W", "F"):
        return 1
    return 0.7 if character.isupper() else 0.62


def text_width(text: str) -> float:
    return FONT_SIZE * sum(map(_advance, text))


def _fitting(text: str, width: float) -> int:
    """How many characters fit, and at least one."""
    for count, character in enumerate(text):
        width -= FONT_SIZE * _advance(character)
        if width < -0.01:
            return max(count, 1)
    return len(text)


def shortened(text: str, width: float) -> str:
    """The middle goes, since long names tend to differ at their ends."""
    if _fitting(text, width) == len(text):
        return text
    room = width - FONT_SIZE
    return f"{text[: _fitting(text, room * 0.6)]}…{text[-_fitting(text[::-1], room * 0.4) :]}"


def wrapped(text: str, width: float, most_lines: int) -> list[str]:
    lines: list[str] = []
    for rest in text.splitlines():
        while len(lines) < most_lines - 1 and _fitting(rest, width) < len(rest):
            cut = _fitting(rest, width)
            space = rest.rfind(" ", 1, cut + 1)
            cut = space if space > 0 else cut
            lines.append(rest[:cut])
            rest = rest[cut:].lstrip()
        lines.append(shortened(rest, width))
    return lines[:most_lines]


def _attributes(values: dict[str, str | float]) -> str:
    return "".join(
        f' {name.replace("_", "-")}="{markup_text(value) if isinstance(value, str) else format(round(value, 2), "g")}"'
        for name, value in values.items()
    )


def outline(points: Iterable[Point]) -> str:
    """Path data."""
    return "M" + "L".join(f"{x:.1f} {y:.1f}" for x, y in points)


class Canvas:
    """It grows downwards: whoever draws sets `height`."""

    def __init__(self, width: float) -> None:
        self.width, self.height = width, 0.0
        self._parts: list[str] = []

    def shape(self, tag: str, tip: str = "", **attributes: str | float) -> None:
        end = f"><title>{markup_text(tip)}</title></{tag}>" if tip else "/>"
        self._parts.append(f"<{tag}{_attributes(attributes)}{end}")

    def stroke(self, path: str, colour: str, width: float = 1, dashes: str = "") -> None:
        if path:
            dashes = dashes or "none"
            self.shape("path", d=path, fill="none", stroke=colour, stroke_width=width, stroke_dasharray=dashes)

    def box(self, corner: Point, opposite: Point, fill: str, **style: str | float) -> None:
        (left, right), (top, bottom) = (sorted(pair) for pair in zip(corner, opposite, strict=True))
        self.shape("rect", "", x=left, y=top, width=right - left, height=bottom - top, fill=fill, **style)

    def text(self, x: float, y: float, text: str, anchor: str = "start", *, turn: int = 0, **style: str) -> None:
        """`y` is the middle of the line, and `turn` is in degrees."""
        style = {"text_anchor": anchor, "fill": INK} | style
        if turn:
            style["transform"] = f"rotate({turn} {x:.1f} {y:.1f})"
        self._parts.append(f"<text{_attributes({'x': x, 'y': y + 4, **style})}>{markup_text(text)}</text>")

    def place(self, other: "Canvas", x: float, y: float) -> None:
        self._parts += [f'<g transform="translate({x:.0f} {y:.0f})">', *other._parts, "</g>"]
        self.height = max(self.height, y + other.height)

    def svg(self, title: str) -> str:
        width, height = f"{self.width:.0f}", f"{self.height + 2:.0f}"
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" version="1.2" baseProfile="tiny" role="img" width="{width}" '
            f'height="{height}" viewBox="0 0 {width} {height}"><desc>{markup_text(title)}</desc>'
            f'<rect width="{width}" height="{height}" fill="#fff"/>'
            f'<g font-family="Arial" font-size="{FONT_SIZE}" stroke-linejoin="round">{"".join(self._parts)}</g></svg>'
        )
