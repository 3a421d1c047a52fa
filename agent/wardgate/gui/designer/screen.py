"""Designing a study, or its next version. Every edit is kept at once, so closing the window loses nothing."""

from collections.abc import Callable
from pathlib import Path

from PySide6.QtWidgets import QWidget

from wardgate import papers
from wardgate.files import file_name, write_file
from wardgate.gui.designer.cohort import CohortPage, SitesPage
from wardgate.gui.designer.draft import Draft, Palette, palette_of, tables_of
from wardgate.gui.designer.form import Form
from wardgate.gui.designer.named import Analyses, Variables
from wardgate.gui.designer.trying import ForecastScreen, RehearsalScreen
from wardgate.gui.designer.wording import HINTS, NAMES
from wardgate.gui.kit.controls import Button, Ticks, field, lines
from wardgate.gui.kit.layout import GAP, MARGIN, WIDE, Holder, column, row, scrolling, tabs, wide
from wardgate.gui.kit.paths import choose_file, choose_new_file
from wardgate.gui.kit.screen import Screen
from wardgate.gui.kit.text import offer
from wardgate.gui.remembered import recall, remembering
from wardgate.gui.screens.board import combine
from wardgate.gui.screens.page import open_page
from wardgate.gui.shell import Shell
from wardgate.reading.drafting import draft_study
from wardgate.report.wording import counted, listed
from wardgate.rounds.agreeing import Proposal, differences
from wardgate.rounds.stages import Status
from wardgate.study.dictionary import write_dictionary
from wardgate.study.file import load_study, parse_study, study_text
from wardgate.study.schema import Study

_NEW = "design"
_ABOUT = ("title", "question", "protocol", "agreement", "retain_until", "patient", "rows", "policy")


def _open(shell: Shell, key: str, start: Callable[[], Draft], make: "Callable[[Draft, Palette], Screen]") -> None:
    def load() -> tuple[Draft, Palette]:
        kept = recall(shell.workspace, key)
        return Draft(**kept) if kept else start(), palette_of(shell.workspace)

    shell.load(load, lambda found: make(*found), "Loading the methods")


def open_designer(shell: Shell, path: Path | None = None, tab: str = "") -> None:
    def make(draft: Draft, palette: Palette) -> Screen:
        return NewStudy(shell, draft, palette, tab)

    if not path:
        _open(shell, _NEW, Draft, make)
    elif isinstance(shell.current, Designer):
        shell.current.open_file(path)
    else:
        _open(shell, _NEW, Draft, lambda *found: NewStudy(shell, *found).open_file(path))


def open_amendment(shell: Shell, status: Status) -> None:
    centre = shell.workspace.coordinated(status.study)

    def start() -> Draft:
        return Draft(tables_of(centre.course.agreement.study))

    _open(shell, Amendment.key_of(status), start, lambda *found: Amendment(shell, status, *found))


class Designer(Screen):
    key = _NEW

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

    def about(self, keys: tuple[str, ...] = _ABOUT) -> QWidget:
        schema = self.offered.schema
        form = Form(schema, self.draft.variable_types(), self.keep, names=NAMES, hints=HINTS)
        halves = (form.fields(schema, self.draft.tables, part) for part in (keys[:5], keys[5:]))
        return scrolling(row(*(wide(column(*half, None, gap=WIDE - 4)) for half in halves), gap=MARGIN))

    def keep(self) -> None:
        self.worker.keep(remembering(self.shell.workspace, self.key, vars(self.draft)))

    def forget(self) -> None:
        self.worker.keep(remembering(self.shell.workspace, self.key, None))

    def replace_with(self, doing: str, read: Callable[[], Study | None], tab: str = "Study") -> None:
        def take(tables: dict[str, object]) -> None:
            self.draft.tables = tables
            self.keep()
            self.show_tab(tab)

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


class NewStudy(Designer):
    place = "Design a study"

    def __init__(self, shell: Shell, draft: Draft, palette: Palette, tab: str = "") -> None:
        super().__init__(shell, self.place)
        pages: dict[str, Callable[[], QWidget]] = {
            "Start": self._start,
            "Study": self.about,
            "Variables": self.page(Variables),
            "Cohort": self.page(CohortPage),
            "Analyses": self.page(Analyses),
            "Sites": self.page(SitesPage),
            "Try it": self._try,
        }
        self.build(draft, palette, pages, tab or ("Study" if draft.table("variables") else "Start"))
        check = Button(
            "Check the study", lambda: shell.do("Checking", self._checked, "The study is complete and consistent.")
        )
        self.bar(self.save_button(), None, check, self.primary("Invite the sites…", self._invite))

    def _start(self) -> QWidget:
        def from_table(path: Path) -> None:
            self.replace_with(
                f"Reading {path.name}", lambda: parse_study(draft_study(path), unfinished=True), "Variables"
            )

        return scrolling(
            offer(
                "From a study file",
                "One that you saved, or that a colleague wrote.",
                Button("Open a study file…", self.choose_study_file),
            ),
            offer(
                "From a table",
                "Draft the variables from its columns. Check each range and level: every site will see them.",
                Button("Draft from a table…", lambda: choose_file(self, "Choose the table", "", from_table)),
            ),
            offer(
                "From nothing",
                "Go through the tabs from left to right.",
                Button("Start an empty study", lambda: self.replace_with("Opening", lambda: None)),
            ),
            gap=GAP + 2,
        )

    def _try(self) -> QWidget:
        shell, back = self.shell, lambda: open_designer(self.shell, tab="Try it")

        def with_study(make: Callable[..., Screen], *more: object) -> None:
            shell.load(self._checked, lambda study: make(shell, study, self.offered.plugins, back, *more), "Checking")

        def ethics() -> None:
            open_page(shell, lambda: papers.ethics_page(shell.workspace, self.draft.study(), self._roster()), back)

        return scrolling(
            offer(
                "Forecast",
                "From each site's expected size: who would sit out, and what would be withheld.",
                Button("Make a forecast", lambda: with_study(ForecastScreen, self.draft, self.key)),
            ),
            offer(
                "Rehearsal",
                "Play the whole study on this computer, through the same gate, from a table that you already hold.",
                Button("Rehearse", lambda: with_study(RehearsalScreen)),
            ),
            offer(
                "Ethics pack",
                "The question, the variables, all that would leave a site, and the gate's rules.",
                Button("Show the ethics pack", ethics),
            ),
            offer(
                "Data dictionary",
                "For whoever exports the data at each site.",
                Button(
                    "Save the dictionary…",
                    lambda: self.save_as("Save the dictionary", "dictionary.csv", write_dictionary),
                ),
            ),
            gap=GAP + 2,
        )

    def _roster(self) -> set[str]:
        return set(self.draft.sites) or self.draft.study().named_sites() | {"Site A", "Site B", "Site C"}

    def _checked(self) -> Study:
        study = self.draft.study()
        self.shell.workspace.methods.plan(study, study.design(self._roster()))
        return study

    def _invite(self) -> None:
        shell, sites = self.shell, sorted(self.draft.sites)

        def invite(study: Study) -> None:
            shell.work("Sealing the invitation", lambda: shell.workspace.invite(study, sites).id, invited)

        def invited(study: str) -> None:
            self.forget()
            shell.go.proceed(study)

        def ask(study: Study) -> None:
            words = f"{listed(sites, 8)}. After this, the variables, eligibility and split can no longer change."
            shell.ask(f"Invite {counted(len(sites), 'site')}?", words, {"Invite": lambda: invite(study)})

        if sites:
            shell.work("Checking", self._checked, ask)
        else:
            self.show_tab("Sites")
            shell.banner.say("No site is ticked yet. Tick those to invite.", "problem")


class Amendment(Designer):
    @staticmethod
    def key_of(status: Status) -> str:
        return f"amendment/{status.study}/{status.version}"

    def __init__(self, shell: Shell, status: Status, draft: Draft, palette: Palette) -> None:
        lead = "It takes the place of the next task. Each site's cohort is frozen, so the variables cannot change."
        super().__init__(shell, status.title, kind="Amend the study", lead=lead, back=lambda: shell.go.study(status))
        self.key, self._centre = self.key_of(status), shell.workspace.coordinated(status.study)
        self._chosen: dict[str, list[str]] = {"restart": [], "keep": []}
        roster = tuple(line.site for line in status.sites if line.state not in ("declined", "withdrew"))
        pages: dict[str, Callable[[], QWidget]] = {
            "Analyses": self.page(Analyses),
            "Study": lambda: self.about(tuple(key for key in _ABOUT if key not in ("patient", "rows"))),
            "Sites": self.page(SitesPage, roster),
            "Progress": self._progress,
        }
        self.build(draft, palette, pages)
        review = self.primary("Review the changes…", lambda: shell.work("Checking", self._propose, self._confirm))
        discard = Button("Discard the changes", self._discard(status))
        self.bar(Button("Open a study file…", self.choose_study_file), self.save_button(), None, discard, review)

    def _discard(self, status: Status) -> Callable[[], None]:
        def discard() -> None:
            self.forget()
            self.shell.go.study(status)

        return lambda: self.shell.ask(
            "Discard the changes?", "The study stays as the sites accepted it.", {"Discard": discard}
        )

    def _progress(self) -> QWidget:
        def analyses(key: str) -> Ticks:
            ticks = Ticks(self.draft.table("analyses"), self._chosen[key])
            ticks.changed.connect(lambda names: self._chosen.update({key: names}))
            return ticks

        restart = field("Start again", analyses("restart"), "An analysis that you changed starts again in any case.")
        keep = field(
            "Keep, although a site joins", analyses("keep"), "Otherwise a new site makes every analysis start again."
        )
        return scrolling(row(restart, keep))

    def _propose(self) -> tuple[Proposal, list[str]]:
        proposal = self._centre.propose_amendment(self.draft.study(), add=self.draft.sites, **self._chosen)
        return proposal, differences(self._centre.course.agreement, proposal.agreement)

    def _confirm(self, found: tuple[Proposal, list[str]]) -> None:
        (proposal, changes), centre = found, self._centre

        def amend() -> None:
            combine(self.shell, centre.id, lambda **options: centre.amend(proposal, **options), self.forget)

        listing = lines("\n".join(changes), 8)
        listing.setReadOnly(True)
        title, words = (
            f"Send version {proposal.agreement.version}?",
            "Each site reads these changes, and accepts again.",
        )
        self.shell.ask(title, words, {"Amend the study": amend}, field("The changes", listing), stays=False)
