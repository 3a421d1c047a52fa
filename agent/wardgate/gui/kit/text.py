"""Labels. None of them ever reads its text as markup."""

from collections.abc import Iterable, Sequence

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFrame, QLabel, QLayout, QSizePolicy, QWidget

from wardgate.gui.kit.layout import GAP, MARGIN, TIGHT, card, column, panel, row, stretch, styled
from wardgate.gui.kit.wrapping import WrappingRow

# A tone is the kind of news that some words are. Each has a sign, and a colour in theme.qss.
MARKS = {"good": "✓", "warn": "▲", "bad": "✕", "next": "●", "quiet": "–"}
_SHORT_FACT = 50  # letters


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


def action_card(title: str, words: str, button: QWidget) -> QFrame:
    return card(row(stretch(column(text(title, "heading"), text(words, "soft"), gap=2)), button, gap=MARGIN))


def drop_zone(title: str, words: str, button: QWidget) -> QWidget:
    labels = text(title, "heading"), text(words, "soft")
    for label in labels:
        label.setAlignment(Qt.AlignmentFlag.AlignCenter)
    return stretch(panel(column(None, *labels, row(None, button, None), None, margins=(MARGIN, MARGIN)), "drop"))


def facts(pairs: Iterable[tuple[str, str]]) -> QLayout:
    """Each value under its name. Short ones stand side by side, long ones below them, and empty ones are left out."""
    short, long = [], []
    for name, value in pairs:
        if len(value) > _SHORT_FACT:
            look = "strong" if " " in value else "note"  # a hash is set small, to fit
            long.append(column(text(name, "note"), text(value, look), gap=1))
        elif value:
            short.append(panel(column(text(name, "note", wrap=False), text(value, "strong", wrap=False), gap=1)))
    return column(WrappingRow(short), *long)


def steps(names: Sequence[str], now: int) -> QLayout:
    """Numbered steps across the screen. Those before the index `now` are ticked."""
    labels = []
    for index, name in enumerate(names):
        sign, look, state = str(index + 1), "step", ""
        if index < now:
            sign, state = MARKS["good"], ", done"
        elif index == now:
            look, state = "step-now", ", now"
        label = text(f"{sign}  {name}", look)
        label.setAccessibleName(f"Step {index + 1}, {name}{state}")
        labels.append(stretch(label))
    return row(*labels, gap=TIGHT + 2)
