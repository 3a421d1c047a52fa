"""The steps from a file to checked data. A screen that takes a table adds what then becomes of it."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from PySide6.QtWidgets import QWidget

from wardgate.gui.kit.controls import Button, Choice, field
from wardgate.gui.kit.layout import GAP, WIDE, Part, row, scrolling, wide
from wardgate.gui.kit.paths import choose_file
from wardgate.gui.kit.table import TableView
from wardgate.gui.kit.text import callout, drop_zone, steps
from wardgate.gui.matching.check_step import problem_cards
from wardgate.gui.matching.columns_step import ColumnsStep
from wardgate.gui.matching.file_step import file_step
from wardgate.gui.matching.state import Look, look_at
from wardgate.gui.screen import Screen
from wardgate.gui.shell import Shell
from wardgate.reading.checking import DataCheck
from wardgate.reading.matching import Matching
from wardgate.reading.problems import Problem
from wardgate.study.schema import Study
from wardgate_gate.words import counted


class MatchingScreen(Screen):
    step_names: tuple[str, ...] = ("Choose the file", "Match the columns", "Check the data")
    look: Look

    def __init__(
        self, shell: Shell, study: Study, kind: str, back: Callable[[], object], matching: Matching | None = None
    ) -> None:
        super().__init__(shell, study.title, kind=kind, back=back)
        self.study, self._earlier = study, matching or Matching()
        self.problems: list[Problem] = []  # of the last check
        formats = "CSV, Excel, Parquet, SAS, SPSS or Stata. It is read on this computer, and never changed."
        zone = drop_zone("Drop the file here", formats, self.primary("Choose a file…", self._choose))
        self.body(steps(self.step_names, 0), zone)

    def check(self) -> None:
        """Read the whole file, and end in `show_problems` or `show_check`."""
        raise NotImplementedError

    def corrected(self, matching: Matching) -> None:
        self._earlier = matching

    def other_columns(self) -> list[Part]:
        """Choices of a column that is no variable."""
        if not self.study.patient:
            return []
        matching = self.look.matching

        def choose(name: str | None) -> None:
            self.note(self.look.matching.with_patient(name))

        return [
            self.column_choice("The column that identifies a patient", matching.patient or self.study.patient, choose)
        ]

    def column_choice(self, name: str, wanted: str | None, choose: Callable[[str | None], object]) -> Part:
        assert self.look.preview
        columns = self.look.preview.columns
        found = self.look.preview.table.find(wanted) if wanted else []
        return wide(field(name, Choice(columns, columns[found[0]] if found else None, choose, unset="Choose…")))

    def step(self, at: int, parts: list[Part], *buttons: QWidget) -> None:
        earlier = (self.show_file, self.show_columns, self.check)
        self.body(steps(self.step_names, at), *parts)
        self.bar(*([Button("Previous step", earlier[at - 1])] if at else []), None, *buttons)

    def _choose(self) -> None:
        choose_file(self, "Choose the table", "", self.take_file)

    def take_file(self, path: Path) -> bool:
        self.problems = []
        self._read(path, self._earlier, None, self.show_file)
        return True

    def _read(self, path: Path, matching: Matching, guessed: frozenset[str] | None, then: Callable[[], object]) -> None:
        def seen(look: Look) -> None:
            self.look = look
            then()

        self.shell.work(f"Reading {path.name}", lambda: look_at(path, self.study, matching, guessed), seen)

    def note(self, matching: Matching) -> None:
        """A correction that changes nothing in the preview."""
        before = self.look
        unchanged = frozenset(name for name in before.guessed if matching.match(name) == before.matching.match(name))
        self.look = replace(before, matching=matching, guessed=unchanged)
        self.corrected(matching)

    def correct(self, matching: Matching, then: Callable[[], object]) -> None:
        self.note(matching)
        self._read(
            self.look.path, matching, self.look.guessed, lambda: then() if self.look.preview else self.show_file()
        )

    def show_file(self) -> None:
        def lay_out(matching: Matching) -> None:
            self.corrected(self._earlier.replace(layout=matching.layout))
            self.take_file(self.look.path)

        onward = self.primary("Match the columns", self.show_columns)
        onward.setEnabled(self.look.preview is not None)
        self.step(0, file_step(self.look, lay_out), Button("Choose another file…", self._choose), onward)

    def show_columns(self) -> None:
        def check() -> None:
            columns.require_no_mistake()
            self.check()

        columns, others = ColumnsStep(self), self.other_columns()
        above: list[Part] = [row(*others, *[None] * (len(others) == 1), gap=WIDE)] if others else []
        self.step(1, [*above, columns], self.primary("Check the data", check))

    def show_check(self, check: DataCheck, onward: Button) -> None:
        summary = f"Read {counted(check.rows, 'row')}{f', and left out {check.left_out:,}' * bool(check.left_out)}."
        rows = [(one.variable, one.origin, f"{one.missing:,}") for one in check.readings]
        table = TableView("As read", ("Variable", "Column", "Missing"), rows, numeric=(False, False, True))
        self.show_problems(check.problems, summary, onward, table)

    def show_problems(self, problems: list[Problem], summary: str, onward: Button, *more: Part) -> None:
        self.problems = problems
        unresolved = sum(problem.blocks for problem in problems)
        where = "Columns, units and codes are corrected in the previous step."
        outcome = (
            f"{counted(unresolved, 'problem')} to resolve. {where}" if unresolved else "Nothing is left to resolve."
        )
        cards = problem_cards(problems, self.look.matching, lambda matching: self.correct(matching, self.check))
        onward.setEnabled(not unresolved)
        verdict = callout(f"{summary} {outcome}".strip(), "problem" if unresolved else "done")
        self.step(2, [scrolling(verdict, *cards, *more, gap=GAP)], onward)
