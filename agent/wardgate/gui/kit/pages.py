"""The pages that the command line prints and the report writes, as widgets."""

from dataclasses import replace

from PySide6.QtWidgets import QWidget

from wardgate.gui.kit.blocks import Blocks
from wardgate.gui.kit.layout import GAP, PAGE_WIDTH, WIDE, Holder, Part, column, narrow, row, scrolling, stretch
from wardgate.gui.kit.table import TableView
from wardgate.gui.kit.text import facts, text
from wardgate.gui.work import Worker
from wardgate.report.page import Page, Section

_SIDE_FIGURE_WIDTH = 440


def page_tabs(worker: Worker, page: Page, first: str, second: str) -> dict[str, QWidget]:
    """A page as two named tabs: its findings across the whole window, and then all the rest."""
    findings = [section for section in page.sections if section.place == "finding"]
    rest = [section for section in page.sections if section.place != "finding"]
    return {
        first: PageView(worker, replace(page, sections=findings, contents=False)),
        second: PageView(worker, replace(page, sections=rest, lead="", facts=(), contents=True)),
    }


class PageView(QWidget):
    """A page with contents shows one section at a time. Any other scrolls as a whole."""

    def __init__(self, worker: Worker, page: Page) -> None:
        super().__init__()
        self._worker, self._page = worker, page
        self._sections = [section for section in page.sections if section.blocks]
        stretch(self)
        if page.contents:
            self._shown = Holder()
            self.setLayout(row(self._contents(), stretch(self._shown), gap=WIDE))
        else:
            parts = [*self._opening(), *map(self._section, self._sections)]
            self.setLayout(column(scrolling(narrow(*parts, width=PAGE_WIDTH))))

    def _contents(self) -> TableView:
        prefix = {"appendix": "Appendix: "}
        titles = [(prefix.get(section.place, "") + section.title,) for section in self._sections]
        contents = TableView("Sections", ("Contents",), titles, chosen=self._show)
        contents.setFixedWidth(220)
        contents.choose(0)
        return contents

    def _show(self, index: int) -> None:
        opening = self._opening() if index == 0 else []
        self._shown.hold(scrolling(*opening, self._section(self._sections[index])))

    def _opening(self) -> list[Part]:
        parts: list[Part] = [text(self._page.lead, "soft")] if self._page.lead else []
        if self._page.facts:
            parts.append(facts(self._page.facts))
        return [column(*parts, gap=GAP - 2)] if parts else []

    def _section(self, section: Section) -> Part:
        is_finding = section.place == "finding"
        body = self._findings(section) if is_finding else Blocks(self._worker, section.blocks)
        is_named_by_its_tab = is_finding and len(self._sections) == 1
        return column(text(section.title, "heading"), body) if section.title and not is_named_by_its_tab else body

    def _findings(self, section: Section) -> Part:
        """Any figures stand beside the rest."""
        figures = [block for block in section.blocks if block.kind == "figure"]
        rest = Blocks(self._worker, [block for block in section.blocks if block.kind != "figure"])
        if not figures:
            return rest
        beside = Blocks(self._worker, figures, _SIDE_FIGURE_WIDTH)
        return row(stretch(column(rest, None), 4), stretch(column(beside, None), 3), gap=WIDE)
