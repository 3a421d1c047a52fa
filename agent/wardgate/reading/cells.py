"""One column of a batch of rows. All work is done once for each distinct text, and then spread over the rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wardgate.reading.dates import YEAR_FIRST, Dates, orders_in, parse_dates, with_day_and_month_swapped
from wardgate.reading.matching import Layout
from wardgate.reading.numbers import marks_in, numbers_as_text, parse_numbers
from wardgate.reading.texts import Texts, among, flags, fold_all, has_any, matches, tidy_all
from wardgate_gate.arrays import Array

# What stands in a cell that holds no value, and yet is not blank.
UNCALCULATED, CODED_MISSING = "(formula)", "(missing code)"
MISSING_WORDS = ["", "?", ".", "-", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "\\n", CODED_MISSING]


@dataclass(frozen=True)
class Convention:
    """How a column writes what can be read in two ways. None where nothing settles it."""

    decimal: str | None = "."
    dates: str | None = None
    half_converted: bool = False  # whether its year-first dates may have day and month swapped


@dataclass(eq=False)
class Cells:
    texts: Texts  # without padding; some may be repeated or unused
    index: Array  # each row's text
    convention: Convention = Convention()

    @classmethod
    def of(cls, column: Any) -> Self:
        """From a pyarrow array of any type."""
        if pa.types.is_dictionary(column.type):
            column = column.dictionary_decode()
        if pa.types.is_nested(column.type) or isinstance(column.type, pa.BaseExtensionType):
            column = pa.array([None if value is None else str(value) for value in column.to_pylist()], pa.string())
        encoded = pc.dictionary_encode(column, null_encoding="encode")
        distinct = encoded.dictionary
        texts = numbers_as_text(distinct) if pa.types.is_floating(distinct.type) else _as_text(distinct)
        return cls(tidy_all(texts), encoded.indices.fill_null(0).to_numpy().astype(np.intp))

    @cached_property
    def keys(self) -> Texts:
        """The texts, case-folded."""
        return fold_all(self.texts)

    @cached_property
    def blank(self) -> Array:
        return self.equal_to("")

    @cached_property
    def numbers(self) -> Array:
        return parse_numbers(self.texts, self.convention.decimal)

    @cached_property
    def dates(self) -> Dates:
        return parse_dates(self.keys, self.convention.dates)

    @cached_property
    def lacking(self) -> Array:
        """Blank, or a usual word for a missing value."""
        return among(self.keys, MISSING_WORDS) >= 0

    def equal_to(self, text: str) -> Array:
        return flags(pc.equal(self.texts, pa.scalar(text, pa.string())))

    def take(self, rows: Array | slice = slice(None)) -> "Cells":
        """These rows, with just their texts, each once."""
        encoded = self.texts.take(self.index[rows]).dictionary_encode()
        return Cells(encoded.dictionary, encoded.indices.to_numpy().astype(np.intp), self.convention)


def _as_text(values: Any) -> Texts:
    if pa.types.is_binary(values.type) or pa.types.is_large_binary(values.type):
        return pa.array([(value or b"").decode(errors="backslashreplace") for value in values.to_pylist()], pa.string())
    if pa.types.is_timestamp(values.type) and values.type.tz:
        # On Windows pyarrow may find no time-zone database. Python has the tzdata package.
        return pa.array([moment.isoformat(" ") if moment else "" for moment in values.to_pylist()], pa.string())
    texts = values.cast(pa.string())
    if pa.types.is_decimal(values.type) and values.type.scale == 3:
        texts = pc.binary_join_element_wise(texts, "0", "")  # so that it cannot pass for thousands
    return texts.fill_null("")


def conventions(sample: dict[int, Cells], layout: Layout, usual_mark: str | None) -> dict[int, Convention]:
    """The analyst's choice, or else what the column itself shows. One column never decides for another."""
    marks = {at: marks_in(cells.keys) for at, cells in sample.items()}
    # A point is the norm in a comma-separated or typed file, unless its numbers cast doubt on that.
    assumed = None if {","} in marks.values() else usual_mark
    settled = {}
    for at, cells in sample.items():
        mark = _only(marks[at]) if marks[at] or has_any(cells.keys, ",") else assumed
        orders = orders_in(cells.keys)
        is_half_converted = bool(orders) and _is_half_converted(cells)
        settled[at] = Convention(layout.decimal or mark, layout.dates or _only(orders), is_half_converted)
    return settled


def _is_half_converted(cells: Cells) -> bool:
    """A spreadsheet that expects the other order converts each date that it can, wrongly, and leaves the rest."""
    converted = parse_dates(cells.keys.filter(matches(cells.keys, YEAR_FIRST)), None).seconds
    return len(converted) > 0 and not np.isnan(with_day_and_month_swapped(converted)).any()


def _only(choices: set[str]) -> str | None:
    return min(choices) if len(choices) == 1 else None
