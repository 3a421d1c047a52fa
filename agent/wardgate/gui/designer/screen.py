"""What a new study and an amendment share. Every edit is kept at once, so closing the window loses nothing."""

from collections.abc import Callable
from pathlib import Path

from PySide6.QtWidgets import QWidget

from wardgate.files import file_name, write_file
from wardgate.gui.designer.draft import Draft, Palette, palette_of, tables_of
from wardgate.gui.designer.wording import HINTS, NAMES
from wardgate.gui.kit.controls import Button
from wardgate.gui.kit.form import Form
from wardgate.gui.kit.layout import MARGIN, WIDE, Holder, column, row, scrolling, tabs, wide
from wardgate.gui.kit.paths import choose_file, choose_new_file
from wardgate.gui.remembered import recall, remembering
from wardgate.gui.screen import Screen
from wardgate.gui.shell import Shell
from wardgate.study.file import load_study, study_text
from wardgate.study.schema import Study

NEW = "design"
ABOUT = ("title", "question", "protocol", "agreement", "retain_until", "patient", "rows", "policy")


def open_draft(shell: Shell, key: str, start: Callable[[], Draft], make: "Callable[[Draft, Palette], Screen]") -> None:
    def load() -> tuple[Draft, Palette]:
        kept = recall(shell.workspace, key)
        return Draft(**kept) if kept else start(), palette_of(shell.workspace)

    shell.load(load, lambda found: make(*found), "Loading the methods")


class Designer(Screen):
    key = NEW

    def build(self, draft: Draft, palette: Palette, pages: dict[str, Callable[[], QWidget]], tab: str = "") -> None:
        """A page is built whenever it is shown, so that it offers the variables as they are by then."""
        self.draft, self.offered, self._pages = draft, palette, pages
        self._holders = {name: Holder() for name in pages}
        self._tabs = tabs("Parts of the study", dict(self._holders))
        self._tabs.currentChanged.connect(lambda _: self._show_page())
        self.body(self._tabs)
        self.show_tab(tab or next(iter(pages)))

    def show_tab(self, name: str) -> None:
        if self._tabs.currentIndex() == (at := list(self._pages).index(name)):
            self._show_page()
        self._tabs.setCurrentIndex(at)

    def _show_page(self) -> None:
        name = list(self._pages)[self._tabs.currentIndex()]
        self._holders[name].hold(wide(self._pages[name]()))

    def page(self, kind: Callable[..., QWidget], *more: object) -> Callable[[], QWidget]:
        return lambda: kind(self.shell, self.draft, self.offered, self.keep, *more)

    def about(self, keys: tuple[str, ...] = ABOUT) -> QWidget:
        schema = self.offered.schema
        form = Form(schema, self.draft.variable_types(), self.keep, names=NAMES, hints=HINTS)
        halves = (form.fields(schema, self.draft.tables, part) for part in (keys[:5], keys[5:]))
        return scrolling(row(*(wide(column(*half, None, gap=WIDE - 4)) for half in halves), gap=MARGIN))

    def keep(self) -> None:
        self.worker.keep(remembering(self.shell.workspace, self.key, vars(self.draft)))

    def forget(self) -> None:
        self.worker.keep(remembering(self.shell.workspace, self.key, None))

    def replace_with(
        self,
        doing: str,
        read: Callable[[], Study | None],
        tab: str = "Study",
        then: Callable[[], object] = lambda: None,
    ) -> None:
        def take(tables: dict[str, object]) -> None:
            self.draft.tables = tables
            self.keep()
            self.show_tab(tab)
            then()

        def replace() -> None:
            self.shell.work(doing, lambda: tables_of(study) if (study := read()) else {}, take)

        if self.draft.table("variables") or self.draft.tables.get("title"):
            words = "What is in the designer now is lost, unless you have saved it as a study file."
            self.shell.ask("Replace the study in the designer?", words, {"Replace it": replace})
        else:
            replace()

    def open_file(self, path: Path) -> Screen:
        self.replace_with(f"Reading {path.name}", lambda: load_study(path, unfinished=True))
        return self

    def choose_study_file(self) -> None:
        choose_file(self, "Study file", "*.toml", self.open_file)

    def save_as(self, title: str, name: str, write: Callable[[Study, Path], Path]) -> None:
        def save(path: Path) -> None:
            self.shell.do("Saving", lambda: write(self.draft.study(unfinished=True), path), "Wrote {}.")

        choose_new_file(self, title, name, save)

    def save_button(self) -> Button:
        def save() -> None:
            name = f"{file_name(str(self.draft.tables.get('title', 'study')))}.toml"
            self.save_as("Save the study", name, lambda study, path: write_file(path, study_text(study).encode()))

        return Button("Save the study file…", save)
