"""From a column's cells to a variable's values."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from wardgate.methods.design import suggestion
from wardgate.reading.cells import Cells
from wardgate.reading.dates import DAY
from wardgate.reading.matching import Match
from wardgate.reading.numbers import TWO_READINGS, number_within, parse_numbers
from wardgate.reading.problems import Problem, ProblemLog, option
from wardgate.reading.texts import among, matches
from wardgate.study.spelling import plain, shown, value_key
from wardgate.study.variables import CategorySpec, DateSpec, NumberSpec, Spec
from wardgate_gate.arrays import Array
from wardgate_gate.errors import Refusal

UNIT_SAMPLE = 2000  # numbers a batch


def look_up(cells: Cells, meanings: Mapping[str, float]) -> tuple[Array, Array]:
    """Each distinct text's meaning, and whether it has one: by its spelling, or else as the same number."""
    spelled = {plain(text): meaning for text, meaning in meanings.items()}
    at = among(cells.keys, list(spelled))
    values, known = np.append(list(spelled.values()), np.nan)[at], at >= 0
    by_number: dict[float, set[str]] = {}
    for text, meaning in spelled.items():
        if isinstance(number := value_key(text), float):
            by_number.setdefault(number, set()).add(repr(float(meaning)))
    # Where 1.1 and 1.10 are different codes, 1.100 is neither.
    if clear := sorted((number, float(min(one))) for number, one in by_number.items() if len(one) == 1):
        numbers, its = np.array(clear).T
        nearest = np.searchsorted(numbers, cells.numbers).clip(max=len(numbers) - 1)
        same = ~known & (numbers[nearest] == cells.numbers)
        values[same], known = its[nearest[same]], known | same
    return values, known


def describe_range(spec: NumberSpec | DateSpec) -> str:
    if isinstance(spec, DateSpec):
        return f"{spec.range[0]} to {spec.range[1]}"
    return f"{spec.range[0]:.10g} to {spec.range[1]:.10g} {spec.unit}".strip()


def rounded(values: Array, spec: NumberSpec) -> Array:
    """Without the last digits' noise from arithmetic, which could carry a value over a limit or a cut."""
    return np.round(values, 13 - int(np.ceil(np.log10(max(1e-200, *map(abs, spec.range))))))


@dataclass
class Converted:
    values: Array  # codes, numbers, or a date's seconds
    dropped: Array | None  # flags
    ahead: Array | None = None  # a date's offset from UTC


class Converter:
    """Reads one variable, batch by batch, and logs what it cannot read. That becomes missing."""

    def __init__(
        self, name: str, spec: Spec, match: Match, column: str, labels: dict[str, str], log: ProblemLog
    ) -> None:
        self.name, self.spec, self.match, self.column = name, spec, match, column
        self._log, self._lookups = log, self._tables(labels)
        self.sample: list[Array] = []  # of the file's own numbers
        if (match.factor, match.offset) != (1, 0) and not isinstance(spec, NumberSpec):
            raise Refusal(f"{name} is a {spec.type}, so it takes no factor or offset.")

    def _meaning(self, meaning: str | None) -> float:
        if meaning is None:
            return np.nan
        if isinstance(self.spec, CategorySpec):
            levels = [plain(level) for level in self.spec.levels]
            if plain(meaning) not in levels:
                raise Refusal(f"{self.name} has no level {meaning!r}. {suggestion(meaning, self.spec.levels)}")
            return levels.index(plain(meaning))
        if isinstance(self.spec, DateSpec) or not isinstance(number := value_key(meaning), float):
            raise Refusal(f"{self.name} is a {self.spec.type}, so no text can stand for {meaning!r}.")
        return number

    def convert(self, cells: Cells, rows: Array) -> Converted:
        self._cells, self._rows, self._drop = cells, rows, np.zeros(len(cells.texts), bool)
        ahead = None
        if isinstance(self.spec, CategorySpec):
            values = self._codes(cells, self.spec)
        elif isinstance(self.spec, NumberSpec):
            values = self._numbers(cells, self.spec)
        else:
            values = self._dates(cells, self.spec)
            ahead = cells.dates.ahead[cells.index]
        return Converted(values[cells.index], self._drop[cells.index] if self._drop.any() else None, ahead)

    def _report(self, kind: str, flagged: Array, cause: str, advice: str = "Correct the export.") -> Problem | None:
        if not flagged.any() or not (in_rows := flagged[self._cells.index]).any():
            return None
        problem = self._log.add(kind, self.name, self.column, f"Column {shown(self.column)} holds {cause}", advice)
        problem.include(self._cells, in_rows, self._rows)
        if problem.action == "drop":
            self._drop |= flagged
        return problem

    def _tables(self, labels: dict[str, str]) -> list[dict[str, float]]:
        """What the analyst says of a text, then what the file's own label for it says, then the study."""
        matched = {text: self._meaning(meaning) for text, meaning in self.match.values.items()}
        missing = {str(text): np.nan for text in ("", *self.spec.missing)}
        if not isinstance(self.spec, CategorySpec):
            return [matched, missing]
        spelled = {plain(text): self._meaning(level) for text, level in self.spec.spellings().items()}
        worded = spelled | {plain(level): self._meaning(level) for level in self.spec.levels}
        labelled = {code: worded[plain(label)] for code, label in labels.items() if plain(label) in worded}
        return [matched, labelled, spelled | missing]

    def meanings(self, cells: Cells) -> tuple[Array, Array]:
        values, known = np.full(len(cells.texts), np.nan), np.zeros(len(cells.texts), bool)
        for table in self._lookups:
            if table.keys() == {""}:
                known = known | cells.blank
            elif table:
                meaning, has = look_up(cells, table)
                values, known = np.where(known, values, meaning), known | has
        return values, known

    def _codes(self, cells: Cells, spec: CategorySpec) -> Array:
        values, known = self.meanings(cells)
        levels = ", ".join(spec.levels[:8]) + ", …" * (len(spec.levels) > 8)
        advice = f"Say which level each stands for (--code {option(f'{self.name}:VALUE=LEVEL')})."
        self._report("unknown-code", ~known, f"codes that are no level of {self.name} ({levels})", advice)
        return np.where(np.isnan(values), spec.missing_code, values).astype(np.uint8)

    def _numbers(self, cells: Cells, spec: NumberSpec) -> Array:
        meanings, known = self.meanings(cells)
        values, keys = np.where(known, meanings, cells.numbers), cells.keys
        advice = f"Say which number each stands for (--code {option(f'{self.name}:TEXT=NUMBER')})."
        unread = ~known & np.isnan(values)
        problem = self._report("not-a-number", unread, "text among its numbers", advice)
        if problem and problem.action == "number":
            keys = pc.if_else(unread, number_within(keys), keys)
            values = np.where(unread, parse_numbers(keys, cells.convention.decimal), values)
        if cells.convention.decimal is None:
            unclear = ~known & matches(keys, TWO_READINGS)
            advice = "Give the decimal mark (--decimal point or --decimal comma)."
            self._report("ambiguous-number", unclear, "numbers whose mark could be for decimals or thousands", advice)
            values[unclear] = np.nan
        self.sample.append(values[cells.index[:: len(cells.index) // UNIT_SAMPLE + 1]])
        if (self.match.factor, self.match.offset) != (1, 0):
            values = rounded(values * self.match.factor + self.match.offset, spec)
        return self._within(values, (values < spec.range[0]) | (values > spec.range[1]), spec)

    def _dates(self, cells: Cells, spec: DateSpec) -> Array:
        _, known = self.meanings(cells)
        unclear = ~known & cells.dates.either_way
        advice = "Give their order (--dates day-first or --dates month-first)."
        self._report("ambiguous-date", unclear, "dates whose day and month could be either way round", advice)
        unread = ~known & ~unclear & np.isnan(cells.dates.seconds)
        self._report("not-a-date", unread, "text that is no date", "Export dates with four-digit years, as 2024-12-31.")
        values = np.where(known | unclear, np.nan, cells.dates.seconds)
        first, last = np.array(spec.range, "M8[D]").astype(np.int64) * DAY
        return self._within(values, (values < first) | (values >= last + DAY), spec)

    def _within(self, values: Array, outside: Array, spec: NumberSpec | DateSpec) -> Array:
        converted = ", once converted," if (self.match.factor, self.match.offset) != (1, 0) else ""
        cause = f"values{converted} outside the range of {self.name} ({describe_range(spec)})"
        self._report("out-of-range", outside, cause)
        values[outside] = np.nan
        return values
