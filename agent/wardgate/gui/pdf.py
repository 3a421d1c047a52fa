"""Figures as vector PDF and as PNG, drawn by Qt from the report's own SVG. It needs no window."""

import sys
from collections.abc import Sequence

from PySide6.QtCore import QBuffer, QIODevice, QMarginsF, QRectF, QSize, QSizeF, Qt
from PySide6.QtGui import QImage, QImageWriter, QPageSize, QPainter, QPdfWriter
from PySide6.QtSvg import QSvgRenderer
from PySide6.QtWidgets import QApplication

from wardgate.report.word import PNG_SCALE

_POINTS_PER_PIXEL = 0.6  # a full-width figure is then 182 mm, a journal's two columns


def _load_fonts() -> None:
    if not QApplication.instance():
        # Fonts need an application, and a Linux server may have no display.
        QApplication(["wardgate", "-platform", "offscreen"] if sys.platform == "linux" else [])


def svg_image(svg: bytes, size: QSize) -> QImage:
    image = QImage(size, QImage.Format.Format_RGB32)
    image.fill(Qt.GlobalColor.white)
    with QPainter(image) as painter:
        QSvgRenderer(svg).render(painter)
    return image


def svg_to_png(sheet: str) -> bytes:
    _load_fonts()
    out, size = QBuffer(), QSvgRenderer(sheet.encode()).defaultSize() * PNG_SCALE
    out.open(QIODevice.OpenModeFlag.WriteOnly)
    QImageWriter(out, b"png").write(svg_image(sheet.encode(), size))
    return bytes(out.data().data())


def svgs_to_pdf(sheets: Sequence[str]) -> bytes:
    """A page for each sheet, cut to its size."""
    _load_fonts()
    out, painter = QBuffer(), QPainter()
    out.open(QIODevice.OpenModeFlag.WriteOnly)
    writer = QPdfWriter(out)
    writer.setCreator("Wardgate")
    for sheet in sheets:
        renderer = QSvgRenderer(sheet.encode())
        size = QSizeF(renderer.defaultSize()) * _POINTS_PER_PIXEL
        writer.setPageSize(QPageSize(size, QPageSize.Unit.Point, "", QPageSize.SizeMatchPolicy.ExactMatch))
        writer.setPageMargins(QMarginsF())
        if painter.isActive():
            writer.newPage()
        else:
            painter.begin(writer)
        renderer.render(painter, QRectF(0, 0, writer.width(), writer.height()))
    painter.end()
    return bytes(out.data().data())
