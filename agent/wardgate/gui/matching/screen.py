"""The steps from a file to checked data. A screen that takes a table adds what then becomes of it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from PySide6.QtWidgets import QWidget

from wardgate.gui.kit.controls import Button, Choice, checkbox, field
from wardgate.gui.kit.layout import GAP, WIDE, Part, row, scrolling, stretch
from wardgate.gui.kit.paths import choose_file
from wardgate.gui.kit.table import TableView
from wardgate.gui.kit.text import callout, drop_zone, steps, text
from wardgate.gui.matching.check_step import problem_cards
from wardgate.gui.matching.columns_step import ColumnsStep
from wardgate.gui.matching.file_step import file_step
from wardgate.gui.matching.state import MatchedFile, read_matched
from wardgate.gui.screen import Screen
from wardgate.gui.shell import Shell
from wardgate.reading.checking import DataCheck
from wardgate.reading.describing import HEADINGS
from wardgate.reading.matching import Matching
from wardgate.reading.problems import Problem
from wardgate.reading.request import Request
from wardgate.study.schema import Study
from wardgate_gate.words import counted

_FORMATS = "CSV, Excel, OpenDocument, Parquet, SAS, SPSS or Stata. It is read on this computer, and never changed."
AFFIRMATION = "I affirm that each row is another person: no patient has two rows"


class MatchingScreen(Screen):
    step_names: tuple[str, ...] = ("Choose the file", "Match the columns", "Check the data")
    needs_patient_column = False  # whether the analyst must name the patient's column, or affirm that none is needed
    file: MatchedFile

    def __init__(
        self, shell: Shell, study: Study, kind: str, back: Callable[[], object], matching: Matching | None = None
    ) -> None:
        super().__init__(shell, study.title, kind=kind, back=back)
        self.study, self._earlier = study, matching or Matching()
        self.problems: list[Problem] = []  # of the last check
        zone = drop_zone("Drop the file here", _FORMATS, self.primary("Choose a file…", self._choose))
        self.body(steps(self.step_names, 0), zone)

    def check(self) -> None:
        """Read the whole file, and end in `show_problems` or `show_check`."""
        raise NotImplementedError

    def corrected(self, matching: Matching) -> None:
        """Called after every correction, so that the next file starts from it."""
        self._earlier = matching

    def other_columns(self) -> list[Part]:
        """Choices of a column that is no variable."""
        assert self.file.preview
        table, matching = self.file.preview.table, self.file.matching
        found = Request(self.study.variables, matching, self.study.patient).find_patient(table)

        def choose(name: str | None) -> None:
            self.amend_matching(self.file.matching.with_patient(name))

        # Where the study names one that the file has, there is no doing without it.
        unset = "" if found and self.study.patient and table.find(self.study.patient) else "None"
        choice = Choice(table.columns, table.columns[found[0]] if found else None, choose, unset=unset)
        return [stretch(field("The column that identifies a patient", choice))]

    def step(self, index: int, parts: list[Part], *buttons: QWidget) -> None:
        earlier = (self.show_file, self.show_columns, self.check)
        self.body(steps(self.step_names, index), *parts)
        self.bar(*([Button("Previous step", earlier[index - 1])] if index else []), None, *buttons)

    def _choose(self) -> None:
        choose_file(self, "Choose the table", "", self.take_file)

    def take_file(self, path: Path) -> bool:
        self.problems = []
        # What was affirmed of an earlier file says nothing of this one.
        self._read(path, self._earlier.with_one_row_each(False), None, self.show_file)
        return True

    def _read(self, path: Path, matching: Matching, guessed: frozenset[str] | None, then: Callable[[], object]) -> None:
        def seen(file: MatchedFile) -> None:
            self.file = file
            then()

        self.shell.work(f"Reading {path.name}", lambda: read_matched(path, self.study, matching, guessed), seen)

    def amend_matching(self, matching: Matching) -> None:
        """A correction that changes nothing in the preview."""
        before = self.file
        unchanged = frozenset(name for name in before.guessed if matching.match(name) == before.matching.match(name))
        self.file = replace(before, matching=matching, guessed=unchanged)
        self.corrected(matching)

    def correct(self, matching: Matching, then: Callable[[], object]) -> None:
        """A correction after which the preview is read again."""
        self.amend_matching(matching)
        file = self.file
        self._read(file.path, matching, file.guessed, lambda: then() if self.file.preview else self.show_file())

    def show_file(self) -> None:
        def lay_out(matching: Matching) -> None:
            self.corrected(self._earlier.replace(layout=matching.layout))
            self.take_file(self.file.path)

        onward = self.primary("Match the columns", self.show_columns)
        onward.setEnabled(self.file.preview is not None)
        self.step(0, file_step(self.file, lay_out), Button("Choose another file…", self._choose), onward)

    def show_columns(self) -> None:
        def check() -> None:
            columns.check_entries()
            self.check()

        columns, others = ColumnsStep(self), self.other_columns()
        if len(others) == 1:
            others.append(None)  # it takes half the width
        above: list[Part] = [row(*others, gap=WIDE)] if others else []
        self.step(1, [*above, columns], self.primary("Check the data", check))

    def show_check(self, check: DataCheck, onward: Button) -> None:
        table = TableView("What was read", HEADINGS, check.lines(), numeric=[name == "Rows" for name in HEADINGS])
        hint = text("Compare this with what you know of these patients. A swapped code shows only here.", "soft")
        asked = check.patient_column is None and (self.needs_patient_column or self.study.patient is not None)
        below = [self._affirmation(check, onward)] if asked else []
        read = text("What was read", "heading"), hint, table
        self.show_problems(check.problems, check.summary, onward, *read, below=below)
        if asked and not self.file.matching.one_row_each:
            onward.setEnabled(False)

    def _affirmation(self, check: DataCheck, onward: Button) -> Part:
        def affirm(ticked: bool) -> None:
            expects_column = self.study.patient or self.file.matching.patient
            self.amend_matching(self.file.matching.with_one_row_each(ticked))
            onward.setEnabled(ticked and not check.open)
            if expects_column:  # its absence is then a problem, or no longer one
                self.check()

        box = checkbox(AFFIRMATION, self.file.matching.one_row_each)
        box.toggled.connect(affirm)
        return box

    def show_problems(
        self, problems: list[Problem], summary: str, onward: Button, *more: Part, below: Sequence[Part] = ()
    ) -> None:
        self.problems = problems
        unresolved = sum(problem.blocks for problem in problems)
        where = "to resolve. Columns, units and codes are corrected in the previous step."
        outcome = f"{counted(unresolved, 'problem')} {where}" if unresolved else "Nothing is left to resolve."
        cards = problem_cards(problems, self.file.matching, lambda matching: self.correct(matching, self.check))
        onward.setEnabled(not unresolved)
        verdict = callout(f"{summary} {outcome}".strip(), "problem" if unresolved else "done")
        self.step(2, [scrolling(verdict, *cards, *more, gap=GAP), *below], onward)
