"""A new study, from its first variable to the invitation."""

from collections.abc import Callable
from pathlib import Path

from PySide6.QtWidgets import QWidget

from wardgate import papers
from wardgate.gui.designer.cohort import CohortPage, SitesPage
from wardgate.gui.designer.draft import Draft, Palette
from wardgate.gui.designer.named import Analyses, Variables
from wardgate.gui.designer.screen import NEW, Designer, open_draft
from wardgate.gui.designer.trying import ForecastScreen, RehearsalScreen
from wardgate.gui.kit.controls import Button
from wardgate.gui.kit.layout import GAP, scrolling
from wardgate.gui.kit.paths import choose_file
from wardgate.gui.kit.text import offer
from wardgate.gui.screen import Screen
from wardgate.gui.screens.page import open_page
from wardgate.gui.shell import Shell
from wardgate.reading.drafting import draft_study
from wardgate.report.wording import listed
from wardgate.study.dictionary import write_dictionary
from wardgate.study.file import parse_study
from wardgate.study.schema import Study
from wardgate_gate.words import counted


def open_designer(shell: Shell, path: Path | None = None, tab: str = "") -> None:
    def make(draft: Draft, palette: Palette) -> Screen:
        return NewStudy(shell, draft, palette, tab)

    if not path:
        open_draft(shell, NEW, Draft, make)
    elif isinstance(shell.current, Designer):
        shell.current.open_file(path)
    else:
        open_draft(shell, NEW, Draft, lambda *found: NewStudy(shell, *found).open_file(path))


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
            notes = ["Check each type, range and level, and add the units."]

            def read() -> Study:
                drafted = draft_study(path)
                notes.extend(line[2:] for line in drafted.splitlines() if line.startswith("# Left out"))
                return parse_study(drafted, unfinished=True)

            self.replace_with(
                f"Reading {path.name}", read, "Variables", lambda: self.shell.banner.say("\n".join(notes), "info")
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
