"""Which column holds each variable, in which unit, and what its codes mean."""

from collections.abc import Callable

from PySide6.QtWidgets import QLineEdit, QWidget

from wardgate.gui.kit.controls import Button, Choice, field, line
from wardgate.gui.kit.layout import GAP, WIDE, Holder, Part, column, row, scrolling, wide
from wardgate.gui.kit.notices import attempt
from wardgate.gui.kit.table import TableView
from wardgate.gui.kit.text import marked, text
from wardgate.gui.matching.state import Look
from wardgate.reading.matching import Matching
from wardgate.study.schema import CategorySpec, NumberSpec, Study
from wardgate_gate.errors import Refusal

_TONES = {"Matched": "good", "Suggested": "warn", "Unknown values": "bad", "No column": "bad", "Not recorded": "quiet"}
_ABSENT, _MISSING = ("absent",), ""
_MOST_CODES = 60


class ColumnsStep(QWidget):
    def __init__(
        self, study: Study, look: Look, correct: Callable[[Matching], object], refused: Callable[[Refusal], object]
    ) -> None:
        super().__init__()
        self._study, self._look, self._correct, self._refused = study, look, correct, refused
        self._names, self._detail = list(look.columns), Holder()
        tones = {marked(state, tone): tone for state, tone in _TONES.items() if tone != "quiet"}
        self._table = TableView(
            "Variables", ("Variable", "Column", "State"), tones=tones, chosen=self._show, fills=True
        )
        self.setLayout(row(wide(self._table), wide(self._detail), gap=WIDE))
        wide(self)
        self._list()
        self._table.choose(next((at for at, name in enumerate(self._names) if self._state(name) != "Matched"), 0))

    def follow(self, look: Look) -> None:
        self._look = look
        self._list()
        self._show(self._table.current)

    def _list(self) -> None:
        columns = self._look.columns
        self._table.show_rows(
            [(name, columns[name] or "", marked(state := self._state(name), _TONES[state])) for name in self._names]
        )

    def _state(self, name: str) -> str:
        look = self._look
        if look.matching.match(name).absent:
            return "Not recorded"
        if not look.columns[name]:
            return "No column"
        if None in look.meanings[name].values():
            return "Unknown values"
        return "Suggested" if name in look.guessed else "Matched"

    def _show(self, at: int) -> None:
        name, look = self._names[at], self._look
        assert look.preview
        spec, match = self._study.variables[name], look.matching.match(name)
        options: dict[object, str] = {_ABSENT: "This site does not record it"}
        options.update((one, one) for one in look.preview.columns)

        def choose(chosen: object) -> None:
            changes = {"absent": True} if chosen == _ABSENT else {"column": chosen, "absent": False}
            # Another column's unit says nothing of this one's.
            self._correct(look.matching.with_match(name, factor=1, offset=0, **changes))

        if isinstance(spec, CategorySpec):
            expected = f"One of: {', '.join(spec.levels)}."
        elif isinstance(spec, NumberSpec):
            expected = f"A number from {spec.range[0]:g} to {spec.range[1]:g} {spec.unit}".strip() + "."
        else:
            expected = f"A date from {spec.range[0]} to {spec.range[1]}."
        parts: list[Part] = [text(name, "heading"), text(f"{spec.description} {expected}".strip(), "soft")]
        parts.append(
            field("Column", Choice(options, _ABSENT if match.absent else look.columns[name], choose, unset="Choose…"))
        )
        if isinstance(spec, NumberSpec) and look.columns[name]:
            parts.append(self._units(name))
        self._detail.hold(scrolling(*parts, *self._codes(name), gap=GAP))

    def _units(self, name: str) -> Part:
        match = self._look.matching.match(name)
        factor, offset = line(f"{match.factor:.10g}"), line(f"{match.offset:.10g}")

        def convert() -> None:
            self._correct(self._look.matching.with_match(name, factor=_number(factor), offset=_number(offset)))

        for edit in (factor, offset):
            self._on_edit(edit, convert)
        hint = text("If the file has another unit, convert it to the study's.", "note")
        return column(row(field("Multiply by", factor), field("Then add", offset)), hint, gap=4)

    def _on_edit(self, edit: QLineEdit, act: Callable[[], object]) -> None:
        def finished() -> None:
            if edit.isModified():
                edit.setModified(False)
                attempt(act, self._refused)

        edit.editingFinished.connect(finished)

    def _codes(self, name: str) -> list[Part]:
        meanings = self._look.meanings[name]
        texts = sorted(filter(str.strip, meanings), key=lambda one: meanings[one] is not None)
        if not texts:
            return []
        rows = [row(wide(text(one)), wide(self._meaning(name, one), 2)) for one in texts[:_MOST_CODES]]
        more = [text(f"{len(texts) - _MOST_CODES:,} more follow as these are settled.", "note")]
        return [text("What the file's values mean", "strong"), *rows, *(more if texts[_MOST_CODES:] else [])]

    def _meaning(self, name: str, given: str) -> QWidget:
        spec, now = self._study.variables[name], self._look.meanings[name][given]

        def mean(meaning: str | None) -> None:
            if meaning is not None:
                self._correct(self._look.matching.with_value(name, given, meaning or None))

        if isinstance(spec, CategorySpec):
            options = {_MISSING: "Missing"} | {level: level for level in spec.levels}
            choice = Choice(options, now, mean, unset="Unknown" if now is None else "")
            choice.setAccessibleName(f"Meaning of {given}")
            return choice
        stated = self._look.matching.match(name).values.get(given)
        edit = line(stated or "", hint="Missing" if now == _MISSING else f"The {spec.type} that it stands for")
        edit.setAccessibleName(f"Meaning of {given}")
        self._on_edit(edit, lambda: mean(edit.text().strip()))
        return wide(row(wide(edit), Button("Missing", lambda: mean(_MISSING), name=f"Treat {given} as missing")))


def _number(edit: QLineEdit) -> float:
    try:
        return float(edit.text())
    except ValueError:
        raise Refusal(f"“{edit.text()}” is not a number. Write it with a decimal point, such as 0.0113.") from None
