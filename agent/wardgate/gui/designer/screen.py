"""What a new study and an amendment share. Every edit is kept at once, so closing the window loses nothing."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TypeVar

from PySide6.QtWidgets import QWidget

from wardgate.gui.designer.draft import Catalogue, SampleTable, StudyDraft, catalogue_of, tables_of
from wardgate.gui.designer.mistakes import Mistake, by_place, locate
from wardgate.gui.designer.wording import COHORT_KEYS, DESCRIPTION_KEYS, HINTS, NAMES, PRIVACY_KEYS
from wardgate.gui.kit.controls import Button, folded
from wardgate.gui.kit.form import Form
from wardgate.gui.kit.layout import MARGIN, WIDE, Holder, Part, column, row, scrolling, stretch, tabs
from wardgate.gui.kit.paths import choose_file, choose_new_file
from wardgate.gui.remembered import recall, remembering
from wardgate.gui.screen import Screen
from wardgate.gui.shell import Shell
from wardgate.progress import Cancelled
from wardgate.study.comments import edited_text
from wardgate.study.file import load_study, read_study_text
from wardgate.study.schema import Study
from wardgate.system.files import file_name, write_file
from wardgate_gate.errors import Refusal

T = TypeVar("T")
NEW = "design"  # the key under which the workspace keeps a new study's draft


def open_draft(
    shell: Shell, key: str, start: Callable[[], StudyDraft], make: Callable[[StudyDraft, Catalogue], Screen]
) -> None:
    def load() -> tuple[StudyDraft, Catalogue]:
        kept = recall(shell.workspace, key)
        return StudyDraft(**kept) if kept else start(), catalogue_of(shell.workspace)

    shell.load(load, lambda found: make(*found), "Loading the methods")


class Designer(Screen):
    key = NEW
    frozen = False  # whether the sites have frozen their cohorts
    sample: SampleTable | None = None

    def build(
        self, draft: StudyDraft, catalogue: Catalogue, pages: dict[str, Callable[[], QWidget]], tab: str = ""
    ) -> None:
        """A page is built whenever it is shown, so that it offers the variables as they are by then."""
        self.draft, self.catalogue, self._pages = draft, catalogue, pages
        self.mistakes = by_place()  # of the last check
        self.chosen: dict[str, str] = {}  # by tab: the variable or analysis whose form it shows
        self._holders = {name: Holder() for name in pages}
        self._tabs = tabs("Parts of the study", dict(self._holders))
        self._tabs.currentChanged.connect(lambda _: self._show_page())
        self.body(self._tabs)
        self.show_tab(tab or next(iter(pages)))

    def show_tab(self, name: str) -> None:
        if name == self.tab:
            self._show_page()
        else:
            self._tabs.setCurrentIndex(list(self._pages).index(name))

    @property
    def tab(self) -> str:
        return list(self._pages)[self._tabs.currentIndex()]

    def _show_page(self) -> None:
        self._holders[self.tab].hold(stretch(self._pages[self.tab]()))
        self.tab_shown()

    def tab_shown(self) -> None:
        """For a bar that follows the tabs."""

    def checking(self, job: Callable[[], T], then: Callable[[T], object], doing: str = "Checking") -> None:
        """A job that needs a sound study. What is wrong with it shows beside its fields."""

        def passed(result: T) -> None:
            self.mistakes.clear()
            then(result)

        def refused(refusal: Refusal) -> None:
            if isinstance(refusal, Cancelled):
                self.shell.fail(refusal)
            else:
                self.show_mistakes(locate(str(refusal), self.draft.tables), getattr(refusal, "details", ""))

        self.shell.work(doing, job, passed, {Refusal: refused})

    def show_mistakes(self, found: list[Mistake], details: str = "") -> None:
        self.mistakes = by_place(found)
        tabs_at_fault = [tab for tab in self._pages if any(mistake.tab == tab for mistake in found)]
        if tabs_at_fault:
            self.show_tab(self.tab if self.tab in tabs_at_fault else tabs_at_fault[0])
        self.shell.banner.say("\n".join(map(str, found)), "failure", details)

    def study_page(self, without: tuple[str, ...] = ()) -> QWidget:
        """The Study tab. The privacy settings are folded away, unless they have a value or a mistake."""
        schema, tables, mistakes = self.catalogue.schema, self.draft.tables, self.mistakes["Study", ""]
        form = Form(schema, self.draft.variables(), self.keep, NAMES, HINTS, mistakes)

        def fields(keys: tuple[str, ...]) -> list[Part]:
            return form.fields(schema, tables, [key for key in keys if key not in without])

        if any(tables.get(key) or key in mistakes for key in PRIVACY_KEYS):
            privacy = fields(PRIVACY_KEYS)
        else:
            privacy = [folded("Privacy settings", lambda: fields(PRIVACY_KEYS))]
        halves = fields(DESCRIPTION_KEYS), [*fields(COHORT_KEYS), *privacy]
        return scrolling(row(*(stretch(column(*half, None, gap=WIDE - 4)) for half in halves), gap=MARGIN))

    def keep(self) -> None:
        self.worker.store(remembering(self.shell.workspace, self.key, vars(self.draft)))

    def forget(self) -> None:
        self.worker.store(remembering(self.shell.workspace, self.key, None))

    def replace_with(self, doing: str, read: Callable[[], StudyDraft]) -> Screen:
        def take(draft: StudyDraft) -> None:
            self.draft.tables, self.draft.source, self.sample = draft.tables, draft.source, None
            self.draft.sites = draft.sites or self.draft.sites
            self.mistakes.clear()
            self.keep()
            self.show_tab("Study")

        replace = partial(self.shell.work, doing, read, take)
        if self.draft.table("variables") or self.draft.tables.get("title"):
            words = "What is in the designer now is lost, unless you have saved it as a study file."
            self.shell.ask("Replace the study in the designer?", words, {"Replace it": replace})
        else:
            replace()
        return self

    def open_file(self, path: Path) -> Screen:
        def read() -> StudyDraft:
            return StudyDraft(tables_of(load_study(path, unfinished=True)), source=read_study_text(path))

        return self.replace_with(f"Reading {path.name}", read)

    def choose_study_file(self) -> None:
        choose_file(self, "Study file", "*.toml", self.open_file)

    def save_as(self, title: str, name: str, write: Callable[[Study, Path], Path]) -> None:
        def save(path: Path) -> None:
            say = self.shell.banner.say
            self.checking(lambda: f"Wrote {write(self.draft.study(unfinished=True), path)}.", say, "Saving")

        choose_new_file(self, title, name, save)

    def save_button(self) -> Button:
        def write(study: Study, path: Path) -> Path:
            return write_file(path, edited_text(study, self.draft.source).encode())

        def save() -> None:
            name = f"{file_name(str(self.draft.tables.get('title', 'study')))}.toml"
            self.save_as("Save the study", name, write)

        return Button("Save the study file…", save)
