"""Rows, columns and panels, on one scale of spacing."""

from typing import TypeVar

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QBoxLayout, QFrame, QHBoxLayout, QLayout, QScrollArea, QTabWidget, QVBoxLayout, QWidget

TIGHT, GAP, WIDE, MARGIN = 4, 10, 18, 28
FORM_WIDTH, PAGE_WIDTH = 620, 1100
Part = QWidget | QLayout | None  # what a row or column holds; None is empty space that stretches
LayoutT = TypeVar("LayoutT", bound=QBoxLayout)
WidgetT = TypeVar("WidgetT", bound=QWidget)


def fill(layout: LayoutT, *parts: Part) -> LayoutT:
    for part in parts:
        if part is None:
            layout.addStretch(1)
        elif isinstance(part, QWidget):
            layout.addWidget(part, part.property("stretch") or 0)
        else:
            layout.addLayout(part)
    return layout


def _spaced(layout: LayoutT, gap: int, margins: tuple[int, int]) -> LayoutT:
    layout.setSpacing(gap)
    layout.setContentsMargins(*margins, *margins)
    return layout


def column(*parts: Part, gap: int = GAP, margins: tuple[int, int] = (0, 0)) -> QVBoxLayout:
    return fill(_spaced(QVBoxLayout(), gap, margins), *parts)


def row(*parts: Part, gap: int = GAP, margins: tuple[int, int] = (0, 0)) -> QHBoxLayout:
    return fill(_spaced(QHBoxLayout(), gap, margins), *parts)


def stretch(part: QWidget | QLayout, share: int = 1) -> QWidget:
    """It takes this share of the room that is left in its row or column."""
    widget = part if isinstance(part, QWidget) else panel(part)
    widget.setProperty("stretch", share)
    return widget


def styled(widget: WidgetT, look: str) -> WidgetT:
    """`look` names a rule of theme.qss."""
    widget.setProperty("look", look)
    if widget.testAttribute(Qt.WidgetAttribute.WA_WState_Polished):
        widget.style().unpolish(widget)
        widget.style().polish(widget)
    return widget


def panel(layout: QLayout, look: str = "") -> QFrame:
    frame = styled(QFrame(), look)
    frame.setLayout(layout)
    return frame


def card(*parts: Part, gap: int = GAP) -> QFrame:
    return panel(column(*parts, gap=gap, margins=(WIDE, WIDE - 2)), "card")


def narrow(*parts: Part, width: int = FORM_WIDTH) -> QHBoxLayout:
    """No wider than is good to read, however wide the window is."""
    inner = stretch(column(*parts, gap=WIDE - 4), 1000)
    inner.setMaximumWidth(width)
    return row(inner, None, gap=0)


def scrolling(*parts: Part, gap: int = WIDE) -> QScrollArea:
    area, layout = QScrollArea(), column(*parts, None, gap=gap)
    layout.setContentsMargins(0, 0, TIGHT, GAP)
    area.setWidgetResizable(True)
    area.setAccessibleName("Contents")
    area.setWidget(panel(layout))
    stretch(area)
    return area


def tabs(name: str, pages: dict[str, QWidget]) -> QTabWidget:
    widget = QTabWidget()
    for title, page in pages.items():
        widget.addTab(page, title)
    widget.setAccessibleName(name)
    widget.tabBar().setAccessibleName(name)
    widget.tabBar().setUsesScrollButtons(False)
    widget.tabBar().setDrawBase(False)
    stretch(widget)
    return widget


class Holder(QWidget):
    """A place whose contents are replaced as a whole."""

    def __init__(self, *parts: Part) -> None:
        super().__init__()
        self._layout = column()
        self._content: QWidget | None = None
        self.setLayout(self._layout)
        self.hold(*parts)

    def hold(self, *parts: Part, gap: int = GAP) -> None:
        if self._content:
            self._content.hide()
            self._content.deleteLater()
        self._content = panel(column(*parts, gap=gap))
        self._layout.addWidget(self._content)
        if self.isVisible():
            self._content.show()  # now and not later, so that its controls can take the focus
