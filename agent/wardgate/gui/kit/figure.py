"""The report's figures. Each of a figure's SVG sheets is drawn off the window's thread, once it is in sight."""

from collections.abc import Sequence
from itertools import count
from math import ceil

from PySide6.QtCore import QRect, QSize, Qt
from PySide6.QtGui import QImage, QPainter, QPaintEvent, QPixmap, QPixmapCache
from PySide6.QtSvg import QSvgRenderer
from PySide6.QtWidgets import QSizePolicy, QWidget

from wardgate.display.blocks import Figure
from wardgate.gui.kit.layout import GAP, Holder
from wardgate.gui.kit.text import text
from wardgate.gui.pdf import svg_image
from wardgate.gui.work import Worker
from wardgate.report.drawing.figure import WIDTH, figure_svgs

_numbers = count()


def _sheets(figure: Figure, width: int) -> list[tuple[bytes, QSize]]:
    svgs = [svg.encode() for svg in figure_svgs(figure, width)]
    return [(svg, QSvgRenderer(svg).defaultSize()) for svg in svgs]


class SvgView(QWidget):
    """On white, in either theme, as it will be printed."""

    def __init__(self, worker: Worker, title: str, svg: bytes, size: QSize) -> None:
        super().__init__()
        self._worker, self._svg, self._size, self._number = worker, svg, size, next(_numbers)
        self._drawing = False
        self.setAccessibleName(f"Figure: {title}")
        policy = QSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        policy.setHeightForWidth(True)
        self.setSizePolicy(policy)

    def _fitted(self, width: int) -> QSize:
        return self._size * min(1.0, max(1, width - 2 * GAP) / self._size.width())

    def heightForWidth(self, width: int) -> int:
        return self._fitted(width).height() + 2 * GAP

    def paintEvent(self, event: QPaintEvent) -> None:
        size, ratio = self._fitted(self.width()), self.devicePixelRatioF()
        pixels = QSize(ceil(size.width() * ratio), ceil(size.height() * ratio))
        key, pixmap, painter = f"figure {self._number} {pixels.width()}", QPixmap(), QPainter(self)
        painter.fillRect(0, 0, size.width() + 2 * GAP, self.height(), Qt.GlobalColor.white)
        if QPixmapCache.find(key, pixmap):
            painter.drawPixmap(QRect(GAP, GAP, size.width(), size.height()), pixmap)
        elif not self._drawing:
            self._drawing = True
            self._worker.prepare(self, lambda: svg_image(self._svg, pixels), lambda image: self._keep(key, image))
        painter.end()

    def _keep(self, key: str, image: QImage) -> None:
        # Sheets that are in sight together must all fit, or they would keep drawing one another out.
        QPixmapCache.setCacheLimit(max(QPixmapCache.cacheLimit(), 8 * image.sizeInBytes() // 1024))
        QPixmapCache.insert(key, QPixmap.fromImage(image))
        self._drawing = False
        self.update()


class FigureView(Holder):
    def __init__(self, worker: Worker, figure: Figure, width: int = WIDTH) -> None:
        def show(sheets: Sequence[tuple[bytes, QSize]]) -> None:
            caption = [text(figure.caption, "note")] if figure.caption else []
            self.hold(
                text(figure.title, "strong"), *(SvgView(worker, figure.title, *sheet) for sheet in sheets), *caption
            )

        super().__init__(text(figure.title, "strong"), text("Drawing the figure…", "note"))
        worker.prepare(self, lambda: _sheets(figure, width), show)
