"""Widgets side by side that wrap onto further lines, as words do."""

from collections.abc import Sequence

from PySide6.QtCore import QPoint, QRect
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QSizePolicy, QWidget

from wardgate.gui.kit.layout import GAP, MARGIN


class WrappingRow(QWidget):
    def __init__(self, widgets: Sequence[QWidget]) -> None:
        super().__init__()
        self._widgets = widgets
        for widget in widgets:
            widget.setParent(self)
        policy = QSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        policy.setHeightForWidth(True)
        self.setSizePolicy(policy)

    def _places(self, width: int) -> list[QRect]:
        places: list[QRect] = []
        corner = QPoint(0, 0)
        for widget in self._widgets:
            size = widget.sizeHint()
            if places and corner.x() + size.width() > width:
                corner = QPoint(0, places[-1].bottom() + GAP)
            places.append(QRect(corner, size))
            corner = QPoint(places[-1].right() + MARGIN, corner.y())
        return places

    def heightForWidth(self, width: int) -> int:
        return max((place.bottom() + 1 for place in self._places(width)), default=0)

    def resizeEvent(self, event: QResizeEvent) -> None:
        for widget, place in zip(self._widgets, self._places(self.width()), strict=True):
            widget.setGeometry(place)
