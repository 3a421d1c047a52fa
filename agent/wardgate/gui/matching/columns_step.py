"""Which column holds each variable, in which unit, and what its codes mean."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtCore import QSignalBlocker
from PySide6.QtWidgets import QLineEdit, QWidget

from wardgate.gui.kit.controls import Button, Choice, field, line_edit
from wardgate.gui.kit.layout import GAP, WIDE, Holder, Part, column, row, scrolling, stretch
from wardgate.gui.kit.notices import attempt
from wardgate.gui.kit.table import TableView
from wardgate.gui.kit.text import marked, text
from wardgate.gui.matching.state import MatchedFile
from wardgate.gui.wording import variable_words
from wardgate.reading.matching import Matching
from wardgate.study.schema import CategorySpec, NumberSpec
from wardgate_gate.errors import Refusal

if TYPE_CHECKING:
    from wardgate.gui.matching.screen import MatchingScreen

_TONES = {"Matched": "good", "Suggested": "warn", "Unknown values": "bad", "No column": "bad", "Not recorded": "quiet"}
_ABSENT, _MISSING = ("absent",), ""
_BLANK = "a blank"
_UNKNOWN = ("unknown-code", "not-a-number", "disputed-label", "labelled-number")
_MAX_CODES = 60


class ColumnsStep(QWidget):
    def __init__(self, screen: "MatchingScreen") -> None:
        super().__init__()
        self._screen, self._study = screen, screen.study
        self._names, self._detail = list(screen.file.columns), Holder()
        self._mistakes: dict[str, Refusal] = {}  # by variable
        self._orders: dict[tuple[str, str], list[str]] = {}  # of the values, by variable and column
        self._refreshers: list[Callable[[], None]] = []  # one for each value that is shown
        tones = {marked(state, tone): tone for state, tone in _TONES.items() if tone != "quiet"}
        self._table = TableView("Variables", ("Variable", "Column", "State"), tones=tones, chosen=self._show)
        self.setLayout(row(stretch(self._table), stretch(self._detail), gap=WIDE))
        stretch(self)
        self._list()
        self._table.choose(next((index for index, name in enumerate(self._names) if self._state(name) != "Matched"), 0))

    @property
    def _file(self) -> MatchedFile:
        return self._screen.file

    def check_entries(self) -> None:
        """Refuse if anything that was typed cannot be read."""
        for mistake in self._mistakes.values():
            raise mistake

    def _follow(self) -> None:
        self._list()
        self._show(self._table.current)

    def _refresh(self) -> None:
        """In place, so that the scroll position and the focus stay too."""
        self._list()
        for refresh in self._refreshers:
            refresh()

    def _list(self) -> None:
        rows = []
        for name in self._names:
            state = self._state(name)
            rows.append((self._words(name), self._file.columns[name] or "", marked(state, _TONES[state])))
        self._table.show_rows(rows)

    def _words(self, name: str) -> str:
        return variable_words(name, self._study.variables[name].label)

    def _meanings(self, name: str) -> dict[str, str | None]:
        """A value in the file → its level, _MISSING, or None while it is unknown.

        The preview covers only the file's start, so the data check may have met further unknown values.
        """
        file = self._file
        given = file.matching.match(name).values
        meanings: dict[str, str | None] = {value: level or _MISSING for value, level in given.items()}
        for problem in self._screen.problems:
            if (problem.variable, problem.column) == (name, file.columns[name]) and problem.kind in _UNKNOWN:
                for example in problem.examples:
                    meanings.setdefault(example.value, None)
        return meanings | file.meanings[name]

    def _state(self, name: str) -> str:
        file = self._file
        if file.matching.match(name).absent:
            return "Not recorded"
        if not file.columns[name]:
            return "No column"
        if None in self._meanings(name).values():
            return "Unknown values"
        return "Suggested" if name in file.guessed else "Matched"

    def _show(self, index: int, first_code: int = 0) -> None:
        name, file = self._names[index], self._file
        assert file.preview
        self._mistakes.pop(name, None)
        spec, match = self._study.variables[name], file.matching.match(name)
        options: dict[object, str] = {_ABSENT: "This site does not record it"}
        options.update((column_name, column_name) for column_name in file.preview.columns)

        def choose(chosen: object) -> None:
            changes = {"absent": True} if chosen == _ABSENT else {"column": chosen, "absent": False}
            # Another column's unit says nothing of this one's.
            self._screen.correct(self._file.matching.with_match(name, factor=1, offset=0, **changes), self._follow)

        if isinstance(spec, CategorySpec):
            expected = f"One of: {', '.join(spec.levels)}."
        elif isinstance(spec, NumberSpec):
            expected = f"A number from {spec.range[0]:g} to {spec.range[1]:g} {spec.unit}".strip() + "."
        else:
            expected = f"A date from {spec.range[0]} to {spec.range[1]}."
        parts: list[Part] = [text(self._words(name), "heading"), text(f"{spec.description} {expected}".strip(), "soft")]
        current = _ABSENT if match.absent else file.columns[name]
        parts.append(field("Column", Choice(options, current, choose, unset="Choose…")))
        if isinstance(spec, NumberSpec) and file.columns[name]:
            parts.append(self._units(name))
        self._detail.hold(scrolling(*parts, *self._codes(name, first_code), gap=GAP))

    def _units(self, name: str) -> Part:
        match = self._file.matching.match(name)
        factor, offset = line_edit(f"{match.factor:.10g}"), line_edit(f"{match.offset:.10g}")

        def convert() -> Matching:
            return self._file.matching.with_match(name, factor=_number(name, factor), offset=_number(name, offset))

        for edit in (factor, offset):
            self._on_edit(name, edit, convert)
        hint = text("If the file has another unit, convert it to the study's.", "note")
        return column(row(field("Multiply by", factor), field("Then add", offset)), hint, gap=4)

    def _on_edit(self, name: str, edit: QLineEdit, edited: Callable[[], Matching]) -> None:
        """What is typed counts at once, so that the next step can never run on an older value."""

        def note() -> None:
            self._mistakes.pop(name, None)
            attempt(lambda: self._screen.amend_matching(edited()), partial(self._mistakes.setdefault, name))

        edit.textChanged.connect(note)

    def _codes(self, name: str, first: int) -> list[Part]:
        """A row never moves while its variable is shown, or the next choice would land on another code."""
        self._refreshers.clear()
        meanings, file = self._meanings(name), self._file
        assert file.preview
        column_name = file.columns[name] or ""
        order = self._orders.setdefault((name, column_name), [])
        is_date = self._study.variables[name].type == "date"
        new = [value for value in meanings if value not in order and (value or not is_date)]
        order += sorted(new, key=lambda value: (not value, meanings[value] is not None))  # unknown first, blank last
        texts = [value for value in order if value in meanings]
        if not texts:
            return []
        labels, parts = file.preview.labels(column_name), list[Part]([text("What the file's values mean", "strong")])
        for given in texts[first : first + _MAX_CODES]:
            words = f"{given}, labelled “{labels[given]}”" if given in labels else given or _BLANK
            parts.append(row(stretch(text(words)), stretch(self._meaning(name, given), 2)))
        if len(texts) > _MAX_CODES:
            following = first + _MAX_CODES if texts[first + _MAX_CODES :] else 0
            words = f"Show values {following + 1} to {min(following + _MAX_CODES, len(texts))} of {len(texts)}"
            parts.append(Button(words, lambda: self._show(self._table.current, following), "link"))
        return parts

    def _meaning(self, name: str, given: str) -> QWidget:
        spec, words = self._study.variables[name], f"Meaning of {given or _BLANK}"

        def mean(meaning: str | None) -> None:
            if meaning is None:
                self._refresh()
            else:
                self._screen.correct(self._file.matching.with_value(name, given, meaning or None), self._refresh)

        now = self._meanings(name)[given]
        if isinstance(spec, CategorySpec):
            options: dict[str | None, str] = {None: "Choose…"} if now is None else {}
            options[_MISSING] = "Missing"
            options.update((level, level) for level in spec.levels)
            choice = Choice(options, now, mean)
            choice.setAccessibleName(words)

            def refresh_choice() -> None:
                with QSignalBlocker(choice):
                    choice.setCurrentIndex(list(options).index(self._meanings(name).get(given, now)))

            self._refreshers.append(refresh_choice)
            return choice
        edit = line_edit()
        edit.setAccessibleName(words)

        def refresh_edit() -> None:
            is_missing = self._meanings(name).get(given) == _MISSING
            with QSignalBlocker(edit):
                edit.setText(self._file.matching.match(name).values.get(given) or "")
            edit.setPlaceholderText("Missing" if is_missing else f"The {spec.type} that it stands for")

        refresh_edit()
        self._refreshers.append(refresh_edit)
        self._on_edit(name, edit, lambda: self._file.matching.with_value(name, given, edit.text().strip() or None))
        missing = Button("Missing", lambda: mean(_MISSING), name=f"Treat {given or _BLANK} as missing")
        return stretch(row(stretch(edit), missing))


def _number(name: str, edit: QLineEdit) -> float:
    try:
        return float(edit.text())
    except ValueError:
        raise Refusal(f"{name}: “{edit.text()}” is not a number. Write it like 0.0113.") from None
