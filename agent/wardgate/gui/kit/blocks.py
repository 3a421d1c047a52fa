"""The pages that the command line prints and the report writes, as widgets."""

from collections.abc import Iterable
from itertools import islice

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QWidget

from wardgate.blocks import Block, Table
from wardgate.gui.kit.controls import Button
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
from wardgate.report.drawing.figure import WIDTH
from wardgate.report.page import Page, Section, numeric_columns

_LOOKS = {"plain": "", "heading": "subheading", "note": "note"}
_AT_A_TIME, _HALF_WIDTH = 6, 480


def _table(table: Table) -> Part:
    name = table.title or ", ".join(filter(None, table.columns[:4])) or "Table"
    view = TableView(name, table.columns, table.rows, numeric=numeric_columns(table))
    copy = Button("Copy", view.copy, "link", name=f"Copy {name}")
    title = [row(wide(text(table.title, "strong")), copy)] if table.title else []
    return column(*title, view, *(text(note, "note") for note in table.notes), gap=TIGHT + 2)


class Blocks(QWidget):
    """It grows a few blocks at a time, so that a long page never holds the window up."""

    def __init__(self, worker: Worker, blocks: Iterable[Block], figure_width: int = WIDTH) -> None:
        super().__init__()
        self._figure_width = figure_width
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
            return FigureView(self._worker, block, self._figure_width)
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
        self._shown = Holder()
        titles = [(f"Appendix: {one.title}" if one.place == "appendix" else one.title,) for one in self._sections]
        contents = TableView("Sections", ("Contents",), titles, chosen=self._show, fills=True)
        contents.setFixedWidth(220)
        contents.choose(0)
        self.setLayout(row(contents, wide(self._shown), gap=WIDE))

    def _opening(self) -> list[Part]:
        return [*([text(self._page.lead, "soft")] if self._page.lead else []), facts(self._page.facts)]

    def _section(self, section: Section) -> Part:
        return column(
            *([text(section.title, "heading")] if section.title else []), Blocks(self._worker, section.blocks)
        )

    def _findings(self, section: Section) -> Part:
        """The estimates stand beside the figures."""
        figures = [block for block in section.blocks if block.kind == "figure"]
        estimates = [block for block in section.blocks if block.kind != "figure"]
        halves = (column(Blocks(self._worker, half, _HALF_WIDTH), None) for half in (estimates, figures) if half)
        return row(*map(wide, halves), gap=WIDE)

    def _show(self, at: int) -> None:
        section = self._sections[at]
        shown = self._findings(section) if section.place == "finding" else self._section(section)
        self._shown.hold(scrolling(*(self._opening() if at == 0 else ()), shown))
