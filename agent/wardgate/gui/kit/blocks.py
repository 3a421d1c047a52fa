"""A result's text, tables and figures, as widgets."""

from collections.abc import Iterable
from itertools import islice

from PySide6.QtCore import QTimer
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QWidget

from wardgate.display.blocks import Block, Table
from wardgate.gui.kit.controls import Button
from wardgate.gui.kit.figure import FigureView
from wardgate.gui.kit.layout import GAP, TIGHT, Part, column, fill, row, stretch
from wardgate.gui.kit.table import TableView
from wardgate.gui.kit.text import callout, text
from wardgate.gui.work import Worker
from wardgate.report.drawing.figure import WIDTH
from wardgate.report.page import numeric_columns

_LOOKS = {"plain": "", "heading": "subheading", "note": "note"}
_AT_A_TIME = 3


def _table(table: Table) -> Part:
    name = table.title or ", ".join(filter(None, table.columns[:4])) or "Table"
    view = TableView(name, table.columns, table.rows, numeric=numeric_columns(table))
    copy = Button("Copy", view.copy, "link", name=f"Copy {name}")
    title = [row(stretch(text(table.title, "strong")), copy)] if table.title else []
    return column(*title, view, *(text(note, "note") for note in table.notes), gap=TIGHT + 2)


class Blocks(QWidget):
    """It grows a few blocks at a time once it is shown, so that no page holds the window up.

    Building them earlier would be slower too: Qt styles a widget afresh whenever any ancestor gets a parent.
    """

    def __init__(self, worker: Worker, blocks: Iterable[Block], figure_width: int = WIDTH) -> None:
        super().__init__()
        self._figure_width = figure_width
        self._worker, self._rest, self._layout = worker, iter(blocks), column(gap=GAP + 4)
        self.setLayout(self._layout)
        self._timer = QTimer(self, interval=1)
        self._timer.timeout.connect(self._grow)

    def showEvent(self, event: QShowEvent) -> None:
        self._timer.start()

    @property
    def is_growing(self) -> bool:
        return self._timer.isActive()

    def _grow(self) -> None:
        blocks = list(islice(self._rest, _AT_A_TIME))
        fill(self._layout, *map(self._part, blocks))
        if len(blocks) < _AT_A_TIME:
            self._timer.stop()

    def _part(self, block: Block) -> Part:
        if block.kind == "figure":
            return FigureView(self._worker, block, self._figure_width)
        if block.kind == "table":
            return _table(block)
        return callout(block.text) if block.tone == "problem" else text(block.text, _LOOKS[block.tone])
