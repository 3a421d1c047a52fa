"""Labels. None of them ever reads its text as markup."""

from collections.abc import Iterable, Sequence

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFrame, QLabel, QLayout, QSizePolicy, QWidget

from wardgate.gui.kit.layout import GAP, MARGIN, TIGHT, card, column, panel, row, styled, wide

MARKS = {"good": "✓", "warn": "▲", "bad": "✕", "next": "●", "quiet": "–"}
_SHORT, _LETTERS_IN_ROW = 50, 85


def text(words: str, look: str = "", *, wrap: bool = True) -> QLabel:
    label = styled(QLabel(), look)
    label.setTextFormat(Qt.TextFormat.PlainText)
    label.setText(words)
    label.setWordWrap(wrap)
    label.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
    if wrap:
        policy = label.sizePolicy()
        policy.setHorizontalPolicy(QSizePolicy.Policy.Ignored)  # or one long word would widen the window
        label.setSizePolicy(policy)
    return label


def marked(words: str, tone: str) -> str:
    """With a sign of its own, so that nothing depends on colour."""
    return f"{MARKS[tone]} {words}"


def badge(words: str, tone: str) -> QLabel:
    label = text(marked(words, tone), tone, wrap=False)
    label.setAccessibleName(words)
    label.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Fixed)
    return label


def callout(words: str, look: str = "problem") -> QFrame:
    return panel(column(text(words), margins=(GAP + 2, GAP)), look)


def offer(title: str, words: str, button: QWidget) -> QFrame:
    return card(row(wide(column(text(title, "heading"), text(words, "soft"), gap=2)), button, gap=MARGIN))


def drop_zone(title: str, words: str, button: QWidget) -> QWidget:
    labels = text(title, "heading"), text(words, "soft")
    for label in labels:
        label.setAlignment(Qt.AlignmentFlag.AlignCenter)
    return wide(panel(column(None, *labels, row(None, button, None), None, margins=(MARGIN, MARGIN)), "drop"))


def facts(pairs: Iterable[tuple[str, str]]) -> QLayout:
    """Short ones stand side by side, and long ones below them."""
    rows: list[list[QLayout]] = []
    long, room = [], 0
    for name, value in pairs:
        if len(value) > _SHORT:
            look = "strong" if " " in value else "note"
            long.append(column(text(name, "note", wrap=False), text(value, look), gap=1))
        elif value:
            letters = max(len(name), len(value)) + 3
            if letters > room:
                rows.append([])
                room = _LETTERS_IN_ROW
            room -= letters
            rows[-1].append(column(text(name, "note", wrap=False), text(value, "strong", wrap=False), gap=1))
    return column(*(row(*short, None, gap=MARGIN) for short in rows), *long)


def steps(names: Sequence[str], now: int) -> QLayout:
    labels = []
    for at, name in enumerate(names):
        label = text(f"{MARKS['good'] if at < now else at + 1}  {name}", "step-now" if at == now else "step")
        label.setAccessibleName(f"Step {at + 1}, {name}{', done' if at < now else ', now' if at == now else ''}")
        labels.append(wide(label))
    return row(*labels, gap=TIGHT + 2)
