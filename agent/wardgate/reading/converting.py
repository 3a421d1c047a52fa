"""From a column's cells to a variable's values."""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wardgate.reading.cells import UNCALCULATED, Cells
from wardgate.reading.dates import DAY, YEAR_FIRST, with_day_and_month_swapped
from wardgate.reading.matching import Match
from wardgate.reading.meanings import Meanings
from wardgate.reading.numbers import TWO_READINGS, number_within, parse_numbers
from wardgate.reading.problems import CORRECT, Problem, ProblemLog
from wardgate.reading.texts import Texts, matches
from wardgate.study.spelling import plain, shown
from wardgate.study.variables import CategorySpec, DateSpec, NumberSpec, Spec
from wardgate_gate.arrays import Array
from wardgate_gate.errors import Refusal

UNIT_SAMPLE = 2000  # numbers a batch


def describe_range(spec: NumberSpec | DateSpec) -> str:
    if isinstance(spec, DateSpec):
        return f"{spec.range[0]} to {spec.range[1]}"
    return f"{spec.range[0]:.10g} to {spec.range[1]:.10g} {spec.unit}".strip()


def rounded(values: Array, spec: NumberSpec) -> Array:
    """Without the last digits' noise from arithmetic, which could carry a value over a limit or a cut."""
    return np.round(values, 13 - int(np.ceil(np.log10(max(1e-200, *map(abs, spec.range))))))


def is_percentage(spec: NumberSpec) -> bool:
    return re.match("%|per ?cent|pct", plain(spec.unit)) is not None


def nothing(spec: Spec) -> float:
    """What stands for a missing value."""
    return spec.missing_code if isinstance(spec, CategorySpec) else np.nan


def is_known(values: Array, spec: Spec) -> Array:
    return values != spec.missing_code if isinstance(spec, CategorySpec) else ~np.isnan(values)


@dataclass
class Converted:
    values: Array  # codes, numbers, or a date's seconds
    dropped: Array | None  # flags
    reported: Array  # flags of the distinct texts that were in some problem
    blank: Array | None  # flags, where a blank has a meaning. It is missing until the patient's other rows are seen
    ahead: Array | None  # a date's offset from UTC


class Converter:
    """Reads one variable, batch by batch, and logs what it cannot read. That becomes missing."""

    def __init__(
        self, name: str, spec: Spec, match: Match, column: str, meanings: Meanings, log: ProblemLog, whole: bool = False
    ) -> None:
        """A `whole` number has no decimals, so any mark in it groups thousands."""
        self.name, self.spec, self.match, self.column, self.meanings = name, spec, match, column, meanings
        self._log, self._whole = log, whole
        self.sample: list[Array] = []  # of the file's own numbers
        self.signed = False  # whether some number had a percent sign
        self.blank_means = nothing(spec)
        self.seen: Counter[tuple[str, float | None]] = Counter()  # rows, by a code's text and its value
        if (match.factor, match.offset) != (1, 0) and not isinstance(spec, NumberSpec):
            raise Refusal(f"{name} is a {spec.type}, so it takes no factor or offset.")

    def convert(self, cells: Cells, rows: Array) -> Converted:
        self._cells, self._rows = cells, rows
        self._drop, self._reported = np.zeros((2, len(cells.texts)), bool)
        values, known = self.meanings.of(cells)
        self._check_labels(values, known)
        if (uncalculated := ~known & cells.equal_to(UNCALCULATED)).any():
            advice = "Open the workbook in Excel and save it again, which stores their values."
            self._report("uncalculated", uncalculated, "formulas that were never calculated", advice)
            known |= uncalculated
        ahead = blank = None
        if isinstance(self.spec, CategorySpec):
            values = self._codes(values, known, self.spec)
        elif isinstance(self.spec, NumberSpec):
            values = self._numbers(values, known, self.spec)
        else:
            values, ahead = self._dates(known, self.spec), cells.dates.ahead[cells.index]
        self._count(values, known)
        if is_known(of_blanks := values[cells.blank], self.spec).any():
            self.blank_means, blank = of_blanks[0], cells.blank[cells.index]
            values[cells.blank] = nothing(self.spec)
        dropped = self._drop[cells.index] if self._drop.any() else None
        return Converted(values.take(cells.index), dropped, self._reported, blank, ahead)

    def _count(self, values: Array, known: Array) -> None:
        if not known.any():
            return
        cells = self._cells
        rows = np.bincount(cells.index, minlength=len(known))
        counted = np.flatnonzero(known & (rows > 0))
        texts = cells.texts.take(counted).dictionary_encode()
        position = texts.indices.to_numpy()
        for text, first, count in zip(
            texts.dictionary.to_pylist(),
            counted[np.unique(position, return_index=True)[1]],
            np.bincount(position, rows[counted]),
            strict=True,
        ):
            self.seen[text, float(values[first]) if is_known(values[first], self.spec) else None] += int(count)

    def _report(
        self, kind: str, flagged: Array, cause: str, advice: str = CORRECT, /, **settings: str | None
    ) -> Problem | None:
        cells = self._cells
        if not flagged.any() or not (in_rows := flagged[cells.index]).any():
            return None
        cause = f"Column {shown(self.column)} holds {cause}"
        problem = self._log.add(kind, self.name, self.column, cause, advice, **settings)
        problem.include(cells, in_rows, self._rows, self.meanings.label)
        self._reported |= flagged
        if problem.action == "drop":
            self._drop |= flagged
        return problem

    def _check_labels(self, values: Array, known: Array) -> None:
        if not self.meanings.labels:
            return
        doubted = self.meanings.doubted(self._cells)
        if isinstance(self.spec, CategorySpec):
            codes = ", ".join([f"{code} is {level}" for code, level in self.spec.codes.items()][:8])
            cause = f"codes whose labels may not mean what the study's do{f' ({codes})' if codes else ''}"
            advice = "Keeping them takes the study's meaning. Otherwise, say which level each stands for."
            problem = self._report("disputed-label", doubted, cause, advice, code="VALUE=LEVEL")
            cause = "codes whose labels name another level than the study's codes do"
            relabelled = self.meanings.among(self._cells, self.meanings.relabelled)
            self._report("relabelled", relabelled, cause, "The file's labels were followed.")
        else:
            cause, advice = "numbers with a label, which may be no measurements", "Say what each stands for."
            problem = self._report("labelled-number", doubted, cause, advice, code="TEXT=NUMBER")
        if problem and problem.action != "keep":
            values[doubted], known[doubted] = np.nan, True

    def _codes(self, values: Array, known: Array, spec: CategorySpec) -> Array:
        levels = ", ".join(spec.levels[:8]) + ", …" * (len(spec.levels) > 8)
        cause = f"codes that are no level of {self.name} ({levels})"
        self._report("unknown-code", ~known, cause, "Say which level each stands for.", code="VALUE=LEVEL")
        return np.where(np.isnan(values), spec.missing_code, values).astype(np.uint8)

    def _numbers(self, meanings: Array, known: Array, spec: NumberSpec) -> Array:
        cells = self._cells
        values, keys = np.where(known, meanings, cells.numbers), cells.texts
        if (unread := ~known & np.isnan(values)).any():
            values[unread] = self.percentages(cells.keys.filter(unread), cells.convention.decimal)
            self.signed |= bool((unread & ~np.isnan(values)).any())
            unread &= np.isnan(values)
        advice = "Say which number each stands for."
        problem = self._report("not-a-number", unread, "text among its numbers", advice, code="TEXT=NUMBER")
        if problem and problem.action == "number":
            keys = pc.if_else(unread, number_within(cells.keys), keys)
            values = np.where(unread, parse_numbers(keys, cells.convention.decimal), values)
        if self._whole:
            grouped = ~known & matches(keys, TWO_READINGS)
            values[grouped] = parse_numbers(pc.replace_substring_regex(keys.filter(grouped), "[.,]", ""), ".")
        elif cells.convention.decimal is None and cells.has_marks:
            unclear = ~known & matches(keys, TWO_READINGS)
            cause = "numbers whose mark could be for decimals or thousands"
            self._report("ambiguous-number", unclear, cause, "Say which is the decimal mark.", decimal=None)
            values[unclear] = np.nan
        self.sample.append(values[cells.index[:: len(cells.index) // UNIT_SAMPLE + 1]])
        if (self.match.factor, self.match.offset) != (1, 0):
            values = rounded(values * self.match.factor + self.match.offset, spec)
        return self._within(values, (values < spec.range[0]) | (values > spec.range[1]), spec)

    def percentages(self, keys: Texts, mark: str | None) -> Array:
        """55% is 55 in a variable whose unit is %, and 0.55 in a fraction. In any other it is NaN, as other text is."""
        spec = self.spec
        assert isinstance(spec, NumberSpec)
        numbers = parse_numbers(pc.if_else(pc.ends_with(keys, "%"), pc.utf8_rtrim(keys, "% "), pa.scalar("")), mark)
        if is_percentage(spec) and self.match.factor != 100:  # such a factor is meant for the stored fraction
            return numbers
        is_fraction = max(map(abs, spec.range)) <= 1 or re.match("fraction|proportion|ratio", plain(spec.unit))
        return np.round(numbers / 100, 15) if is_fraction or self.match.factor == 100 else numbers * np.nan

    def _dates(self, known: Array, spec: DateSpec) -> Array:
        cells = self._cells
        unclear = ~known & cells.dates.either_way
        cause = "dates whose day and month could be either way round"
        self._report("ambiguous-date", unclear, cause, "Give their order.", dates=None)
        unread = ~known & ~unclear & np.isnan(cells.dates.seconds)
        self._report("not-a-date", unread, "text that is no date", "Export dates with four-digit years, as 2024-12-31.")
        values = np.where(known | unclear, np.nan, cells.dates.seconds)
        if cells.convention.half_converted:
            swapped = with_day_and_month_swapped(values)
            doubted = matches(cells.keys, YEAR_FIRST) & (np.abs(swapped - values) > 0)
            cause = "dates left as text beside dates in which a spreadsheet may have swapped day and month"
            advice = "Compare these with the source, or export again without opening the file in a spreadsheet."
            if (problem := self._report("half-converted-date", doubted, cause, advice)) and problem.action == "swap":
                values[doubted] = swapped[doubted]
        first, last = np.array(spec.range, "M8[D]").astype(np.int64) * DAY
        return self._within(values, (values < first) | (values >= last + DAY), spec)

    def _within(self, values: Array, outside: Array, spec: NumberSpec | DateSpec) -> Array:
        if outside.any():
            converted = ", once converted," if (self.match.factor, self.match.offset) != (1, 0) else ""
            cause = f"values{converted} outside the range of {self.name} ({describe_range(spec)})"
            self._report("out-of-range", outside, cause)
            values[outside] = np.nan
        return values
