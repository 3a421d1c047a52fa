"""The pages that the command line prints and the report writes, as widgets."""

from collections.abc import Iterable
from itertools import islice

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QWidget

from wardgate.blocks import Block, Table
from wardgate.gui.kit.figure import FigureView
from wardgate.gui.kit.layout import (
    GAP,
    PAGE_WIDTH,
    TIGHT,
    WIDE,
    Holder,
    Part,
    column,
    fill,
    narrow,
    row,
    scrolling,
    wide,
)
from wardgate.gui.kit.table import TableView
from wardgate.gui.kit.text import callout, facts, text
from wardgate.gui.work import Worker
from wardgate.report.page import Page, Section, numeric_columns

_LOOKS = {"plain": "", "heading": "subheading", "note": "note"}
_AT_A_TIME = 6


def _table(table: Table) -> Part:
    name = table.title or ", ".join(filter(None, table.columns[:4])) or "Table"
    view = TableView(name, table.columns, table.rows, numeric=numeric_columns(table))
    title = [text(table.title, "strong")] if table.title else []
    return column(*title, view, *(text(note, "note") for note in table.notes), gap=TIGHT + 2)


class Blocks(QWidget):
    """It grows a few blocks at a time, so that a long page never holds the window up."""

    def __init__(self, worker: Worker, blocks: Iterable[Block]) -> None:
        super().__init__()
        self._worker, self._rest, self._layout = worker, iter(blocks), column(gap=GAP + 4)
        self.setLayout(self._layout)
        self._timer = QTimer(self, interval=10)
        self._timer.timeout.connect(self._grow)
        self._timer.start()
        self._grow()

    @property
    def complete(self) -> bool:
        return not self._timer.isActive()

    def _grow(self) -> None:
        blocks = list(islice(self._rest, _AT_A_TIME))
        fill(self._layout, *map(self._part, blocks))
        if len(blocks) < _AT_A_TIME:
            self._timer.stop()

    def _part(self, block: Block) -> Part:
        if block.kind == "figure":
            return FigureView(self._worker, block)
        if block.kind == "table":
            return _table(block)
        return callout(block.text) if block.tone == "problem" else text(block.text, _LOOKS[block.tone])


class PageView(QWidget):
    """A page with contents shows one section at a time."""

    def __init__(self, worker: Worker, page: Page) -> None:
        super().__init__()
        self._worker, self._sections = worker, [section for section in page.sections if section.blocks]
        self._page = page
        wide(self)
        if not page.contents:
            self.setLayout(
                column(scrolling(narrow(*self._opening(), *map(self._section, self._sections), width=PAGE_WIDTH)))
            )
            return
        self._shown, titles = Holder(), [(section.title,) for section in self._sections]
        contents = TableView("Sections", ("Contents",), titles, chosen=self._show, fills=True)
        contents.setFixedWidth(190)
        contents.choose(0)
        self.setLayout(row(contents, wide(self._shown), gap=WIDE))

    def _opening(self) -> list[Part]:
        return [*([text(self._page.lead, "soft")] if self._page.lead else []), facts(self._page.facts)]

    def _section(self, section: Section) -> Part:
        return column(
            *([text(section.title, "heading")] if section.title else []), Blocks(self._worker, section.blocks)
        )

    def _show(self, at: int) -> None:
        self._shown.hold(scrolling(*(self._opening() if at == 0 else ()), self._section(self._sections[at])))
