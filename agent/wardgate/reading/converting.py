"""From a column's cells to a variable's values."""

import re
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wardgate.reading.cells import UNCALCULATED, Cells
from wardgate.reading.dates import DAY, YEAR_FIRST, with_day_and_month_swapped
from wardgate.reading.matching import Action, Match
from wardgate.reading.numbers import TWO_READINGS, number_within, parse_numbers
from wardgate.reading.problems import CORRECT, ProblemLog
from wardgate.reading.request import Request
from wardgate.reading.table import Table
from wardgate.reading.texts import Texts, has_any, matches
from wardgate.study.spelling import abridged, plain, shown
from wardgate.study.variables import CategorySpec, DateSpec, NumberSpec, Spec
from wardgate_gate.arrays import Array
from wardgate_gate.errors import Refusal

UNIT_SAMPLE = 2000  # numbers a batch


def range_words(spec: NumberSpec | DateSpec) -> str:
    if isinstance(spec, DateSpec):
        return f"{spec.range[0]} to {spec.range[1]}"
    return f"{spec.range[0]:.10g} to {spec.range[1]:.10g} {spec.unit}".strip()


def rounded(values: Array, spec: NumberSpec) -> Array:
    """Without the last digits' noise from arithmetic, which could carry a value over a limit or a cut."""
    return np.round(values, 13 - int(np.ceil(np.log10(max(1e-200, *map(abs, spec.range))))))


def is_percentage(spec: NumberSpec) -> bool:
    return re.match("%|per ?cent|pct", plain(spec.unit)) is not None


def percentages(keys: Texts, mark: str | None, spec: NumberSpec, match: Match) -> Array:
    """55% is 55 in a variable whose unit is %, and 0.55 in a fraction. In any other it is NaN, as other text is."""
    numbers = parse_numbers(pc.if_else(pc.ends_with(keys, "%"), pc.utf8_rtrim(keys, "% "), pa.scalar("")), mark)
    if is_percentage(spec) and match.factor != 100:  # such a factor is meant for the stored fraction
        return numbers
    is_fraction = max(map(abs, spec.range)) <= 1 or re.match("fraction|proportion|ratio", plain(spec.unit))
    return np.round(numbers / 100, 15) if is_fraction or match.factor == 100 else numbers * np.nan


def missing_value(spec: Spec) -> np.uint8 | float:
    return np.uint8(spec.missing_code) if isinstance(spec, CategorySpec) else np.nan


def is_known(values: Array, spec: Spec) -> Array:
    return values != spec.missing_code if isinstance(spec, CategorySpec) else ~np.isnan(values)


class Converter:
    """Reads one variable from the column `at`, batch by batch. What it cannot read is logged, and becomes missing."""

    def __init__(self, name: str, request: Request, table: Table, at: int, log: ProblemLog) -> None:
        self.name, self.at, self.column = name, at, table.columns[at]
        self.spec, self.match = request.variables[name], request.matching.match(name)
        self.meanings = request.meanings(table, name, self.column)
        self._log, self._is_count = log, name in request.counts
        self._converts_unit = (self.match.factor, self.match.offset) != (1, 0)
        if self._converts_unit and not isinstance(self.spec, NumberSpec):
            raise Refusal(f"{name} is a {self.spec.type}, so it takes no factor or offset.")
        self.sample: list[Array] = []  # of the file's own numbers
        self.has_percent_signs = False
        self.utc_offsets: list[Array] = []  # of each row's date
        # Where a blank has a meaning, it stays missing until the patient's other rows have been seen.
        self.blank_means, self.blank_rows = missing_value(self.spec), list[Array]()
        self._seen: Counter[tuple[str, float | None]] = Counter()  # rows, by a code's text and its value

    def convert(self, cells: Cells, rows: Array) -> Array:
        """Each row's code, number, or date in seconds. `reported` then flags the texts that were in some problem."""
        self._cells, self._rows, self.reported = cells, rows, np.zeros(len(cells.texts), bool)
        values, known = self.meanings.of(cells)
        self._check_labels(values, known)
        uncalculated = ~known & cells.equal_to(UNCALCULATED)
        advice = "Open the workbook in Excel and save it again, which stores their values."
        self._report("uncalculated", uncalculated, "formulas that were never calculated", advice)
        known |= uncalculated
        if isinstance(self.spec, CategorySpec):
            values = self._codes(values, known, self.spec)
        elif isinstance(self.spec, NumberSpec):
            values = self._numbers(values, known, self.spec)
        else:
            values = self._dates(known, self.spec)
        if known.any():
            self._count(values, known)
        if is_known(values[cells.blank], self.spec).any():
            self.blank_means = values[cells.blank][0]
            self.blank_rows.append(rows[cells.blank[cells.index]])
            values[cells.blank] = missing_value(self.spec)
        return values.take(cells.index)

    def texts_read_as(self, value: float | None) -> dict[str, int]:
        """The codes that stood for this value, or for None as missing, with their rows. The commonest is first."""
        return {text: rows for (text, read_as), rows in self._seen.most_common() if read_as == value}

    def _count(self, values: Array, known: Array) -> None:
        rows = np.bincount(self._cells.index, minlength=len(known))
        counted = np.flatnonzero(known & (rows > 0))
        texts, read_as = self._cells.texts.take(counted).to_pylist(), values[counted].astype(object)
        read_as[~is_known(values[counted], self.spec)] = None
        for text, value, count in zip(texts, read_as, rows[counted].tolist(), strict=True):
            self._seen[text, value] += count

    def _report(
        self, kind: str, flagged: Array, cause: str, advice: str = CORRECT, /, **settings: str | None
    ) -> Action | None:
        """Log the flagged texts, if any row has one. Gives what the analyst chose to do about them."""
        if not flagged.any() or not flagged[self._cells.index].any():
            return None
        cause, in_rows = f"Column {shown(self.column)} holds {cause}", flagged[self._cells.index]
        problem = self._log.add(kind, self.name, self.column, cause, advice, **settings)
        problem.include(self._cells, in_rows, self._rows, self.meanings.label)
        self.reported |= flagged
        if problem.action == "drop":
            self._log.left_out.append(self._rows[in_rows])
        return problem.action

    def _check_labels(self, values: Array, known: Array) -> None:
        doubted = self.meanings.among(self._cells, self.meanings.doubted)
        if isinstance(self.spec, CategorySpec):
            codes = ", ".join([f"{code} is {level}" for code, level in self.spec.codes.items()][:8])
            cause = f"codes whose labels may not mean what the study's do{f' ({codes})' if codes else ''}"
            advice = "Keeping them takes the study's meaning. Otherwise, say which level each stands for."
            action = self._report("disputed-label", doubted, cause, advice, code="VALUE=LEVEL")
            cause = "codes whose labels name another level than the study's codes do"
            relabelled = self.meanings.among(self._cells, self.meanings.relabelled)
            self._report("relabelled", relabelled, cause, "The file's labels were followed.")
        else:
            cause, advice = "numbers with a label, which may be no measurements", "Say what each stands for."
            action = self._report("labelled-number", doubted, cause, advice, code="TEXT=NUMBER")
        if action != "keep":
            values[doubted], known[doubted] = np.nan, True

    def _codes(self, values: Array, known: Array, spec: CategorySpec) -> Array:
        cause = f"codes that are no level of {self.name} ({abridged(spec.levels, 8)})"
        self._report("unknown-code", ~known, cause, "Say which level each stands for.", code="VALUE=LEVEL")
        return np.where(np.isnan(values), spec.missing_code, values).astype(np.uint8)

    def _numbers(self, meanings: Array, known: Array, spec: NumberSpec) -> Array:
        cells = self._cells
        values, keys = np.where(known, meanings, cells.numbers), cells.texts
        unread = ~known & np.isnan(values)
        if unread.any():
            values[unread] = percentages(cells.keys.filter(unread), cells.convention.decimal, spec, self.match)
            self.has_percent_signs |= not np.isnan(values[unread]).all()
            unread &= np.isnan(values)
        advice = "Say which number each stands for."
        action = self._report("not-a-number", unread, "text among its numbers", advice, code="TEXT=NUMBER")
        if action == "number":
            keys = pc.if_else(unread, number_within(cells.keys), keys)
            values = np.where(unread, parse_numbers(keys, cells.convention.decimal), values)
        if self._is_count:  # it has no decimals, so any mark in it groups thousands
            grouped = ~known & matches(keys, TWO_READINGS)
            values[grouped] = parse_numbers(pc.replace_substring_regex(keys.filter(grouped), "[.,]", ""), ".")
        elif cells.convention.decimal is None and has_any(keys, ".,"):
            unclear = ~known & matches(keys, TWO_READINGS)
            cause = "numbers whose mark could be for decimals or thousands"
            self._report("ambiguous-number", unclear, cause, "Say which is the decimal mark.", decimal=None)
            values[unclear] = np.nan
        self.sample.append(values[cells.index[:: len(cells.index) // UNIT_SAMPLE + 1]])
        if self._converts_unit:
            values = rounded(values * self.match.factor + self.match.offset, spec)
        return self._within(values, (values < spec.range[0]) | (values > spec.range[1]), spec)

    def _dates(self, known: Array, spec: DateSpec) -> Array:
        cells = self._cells
        self.utc_offsets.append(cells.dates.utc_offset[cells.index])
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
            if self._report("half-converted-date", doubted, cause, advice) == "swap":
                values[doubted] = swapped[doubted]
        first, last = np.array(spec.range, "M8[D]").astype(np.int64) * DAY
        return self._within(values, (values < first) | (values >= last + DAY), spec)

    def _within(self, values: Array, outside: Array, spec: NumberSpec | DateSpec) -> Array:
        converted = ", once converted," if self._converts_unit else ""
        self._report(
            "out-of-range", outside, f"values{converted} outside the range of {self.name} ({range_words(spec)})"
        )
        values[outside] = np.nan
        return values
