"""Rows that are no patient's: totals, averages, notes, headings and units. They are known by their shape."""

import re
from collections.abc import Iterable, Mapping
from functools import cached_property

import numpy as np

from wardgate.reading.cells import Cells
from wardgate.reading.converting import Converter
from wardgate.reading.formats.source import Batch
from wardgate.reading.texts import bytes_of, has_any, matches
from wardgate.study.variables import NumberSpec
from wardgate_gate.arrays import Array

LAST_ROWS, COMPARED_ROWS, MAX_COLUMNS = 10, 200, 100
_WORDS = r"(?s)\D*\pL\D*|\D{3,}|.*\pL{2}.*[ :].*|.*[ :].*\pL{2}.*|.*=.*"
_SERIAL = r"\D{0,12}\d\PL*\pL?"
# In a list of three names with 100, 200 and 300, only the last name can tell whether it is a total.
_TOTAL = re.compile(r"\b(tot|sum|som|gesamt|insg|all|overall|razem|celkem|yht|итог|всего)|[合総总][計计]")


def _is_wordy(cells: Cells) -> Array:
    """Of each distinct text: whether it is words, as "Total" and "Printed on 2 May" are, and no number or code."""
    data, edges = bytes_of(cells.texts)
    if not len(data):
        return np.zeros(len(cells.texts), bool)
    last = data.take(edges[1:] - 1, mode="clip")
    wordy = (last < ord("0")) | (last > ord("9")) | has_any(cells.texts, " :=")
    if wordy.any():
        wordy[wordy] = matches(cells.keys.filter(wordy), _WORDS)
        wordy &= ~cells.lacking
    return wordy


class StrayRows:
    def __init__(self, sample: Batch, patient: int, converters: Iterable[Converter], site: int) -> None:
        self._sample, self._converters = sample, {converter.at: converter for converter in converters}
        # The key is the column that should hold an identifier in every row: the patient's, or a varied first one.
        self._key, first = patient, sample.columns[0].take(slice(COMPARED_ROWS))
        if patient < 0 and 0 not in (*self._converters, site) and 2 * len(first.texts) > len(first.index):
            self._key = 0
        keys = sample.columns[self._key].take(slice(20_000))
        wordy, serial = _is_wordy(keys)[keys.index], matches(keys.keys, _SERIAL)[keys.index]
        # Where the keys are serial numbers such as P017, a row with words in their place is no patient's.
        odd = ~wordy & ~serial & ~keys.lacking[keys.index]
        self._is_serial = self._key >= 0 and np.mean(serial & ~wordy) >= max(wordy.mean(), 100 * odd.mean())

    def find(self, batch: Batch) -> Array:
        stray = self._headings(batch)
        if self._is_serial:
            stray |= _is_wordy(batch.columns[self._key])[batch.columns[self._key].index]
        is_first = batch.rows[0] == self._sample.rows[0]
        if is_first and len(batch.rows) > 1:
            stray[0] |= self._gives_units(batch)
        if batch.last and (is_first or len(batch.rows) > 2 * LAST_ROWS):
            stray[_Ending(batch, self._key, self._converters, whole_file=is_first).start() :] = True
        return stray

    def _headings(self, batch: Batch) -> Array:
        """A few rows with words in the first column, found nowhere else in it, and nothing beside them."""
        stray, first = np.zeros(len(batch.rows), bool), batch.columns[0]
        rows = batch.blank_in(batch.columns[1:])
        if len(batch.columns) <= 2 or not len(rows):
            return stray
        labels = _is_wordy(first) & ~_has_meaning(first, self._converters.get(0))
        if self._key == 0 and np.mean(labels[first.index]) > 0.5:  # the identifiers are words themselves
            return stray
        labels[np.delete(first.index, rows)] = False
        stray[rows] = labels[first.index[rows]]
        return stray

    def _gives_units(self, batch: Batch) -> bool:
        """The first row has words over the numbers, and nothing that the study can read."""
        words = 0
        for at, converter in self._converters.items():
            cell = batch.columns[at].take(slice(1))
            if cell.lacking[0] and cell.texts[0].as_py() != "-":  # a dash is for "no unit"
                continue
            if _has_meaning(cell, converter)[0] or not np.isnan([cell.numbers[0], cell.dates.seconds[0]]).all():
                return False
            words += isinstance(converter.spec, NumberSpec)
        key = batch.columns[self._key].take(slice(1))
        if self._key < 0:
            return words >= 2
        return words >= 1 and bool(key.lacking[0])


def _has_meaning(cells: Cells, converter: Converter | None) -> Array:
    return converter.meanings.of(cells)[1] if converter else np.zeros(len(cells.texts), bool)


class _Ending:
    """The last rows of a table, beside the rows above them. Rows are counted back from the end, as −1, −2, …"""

    def __init__(self, batch: Batch, key: int, converters: Mapping[int, Converter], whole_file: bool) -> None:
        self._batch, self._key, self._converters, self._whole_file = batch, key, converters, whole_file
        self._rows = min(LAST_ROWS, max(len(batch.rows) - 2, 1), len(batch.rows) - 1)
        window = slice(-self._rows - COMPARED_ROWS, None)
        self._columns = [cells.take(window) for cells in batch.columns[: max(MAX_COLUMNS, key + 1)]]
        self._blank = np.array([cells.blank[cells.index] for cells in self._columns])
        self._wordy = np.array([_is_wordy(cells)[cells.index] for cells in self._columns])
        self._coded = ~self._wordy & np.array([~cells.lacking[cells.index] for cells in self._columns])

    def start(self) -> int:
        """Where the rows that are no patients start. They run to the end."""
        for first in range(-self._rows, 0):
            if self._is_stray(first, first) and all(self._is_stray(row, first) for row in range(first + 1, 0)):
                return len(self._batch.rows) + first
        return len(self._batch.rows)

    def _is_stray(self, row: int, first: int) -> bool:
        """Whether this row is no patient's, if the rows above `first` all are.

        A gap is a blank in a column that those all fill, and a label is words in the row's first filled cell.
        """
        filled = ~self._blank[:, :first].any(axis=1)
        gaps = np.count_nonzero(filled & self._blank[:, row])
        is_sparse = gaps and 2 * gaps >= filled.sum() - 1
        if is_sparse and self._follows_the_only_empty_row(first):
            return True
        if self._key >= 0 and self._coded[self._key, row]:
            return False
        at = int(np.argmin(self._blank[:, row]))
        label, above = self._label(at, row, first), self._columns[at].index[:first]
        among_codes, among_few = self._coded[at, :first].mean() >= 0.9, 2 * len(set(above)) <= len(above)
        if label and ((among_codes and at not in self._converters) or (gaps and among_few) or is_sparse):
            return True
        sums, averages, addends = self._summaries(row, first)
        if sums:
            is_odd_label = label and (_TOTAL.search(label) or among_codes or among_few or addends > 2)
            return bool(is_odd_label or gaps or (addends > 4 and sums > 1) or addends > 20)
        if label and (among_codes or among_few or row > first):
            return averages >= 1
        return averages >= 2 and (addends > 2 if label else bool(gaps) and addends > 3)

    def _follows_the_only_empty_row(self, first: int) -> bool:
        steps = np.diff(self._batch.rows[first - COMPARED_ROWS : len(self._batch.rows) + first + 1])
        return bool(len(steps) > 1 and steps[-1] > 1 and (steps[:-1] == 1).all())

    def _label(self, at: int, row: int, first: int) -> str:
        """The cell's text, if it is words that mean nothing to the study and are unlike those above it."""
        cells, whole = self._columns[at], self._batch.columns[at]
        text, above = (cells.keys[cells.index[position]].as_py() for position in (row, first - 1))
        is_new = whole.index[row] not in whole.index[:first] and cells.index[row] not in cells.index[:first]
        is_numbered_alike = re.sub(r"\d+", "0", text) == re.sub(r"\d+", "0", above)  # "Patient 4" below "Patient 3"
        has_meaning = _has_meaning(cells, self._converters.get(at))[cells.index[row]]
        return text if self._wordy[at, row] and is_new and not has_meaning and not is_numbered_alike else ""

    @cached_property
    def _numbers(self) -> list[tuple[Cells, Array]]:
        columns = [
            self._batch.columns[at]
            for at, converter in self._converters.items()
            if isinstance(converter.spec, NumberSpec)
        ]
        if not self._converters:  # there is no study yet
            columns = [cells for at, cells in enumerate(self._batch.columns) if at != self._key]
        return [(cells, cells.numbers[cells.index]) for cells in columns[:MAX_COLUMNS] if self._whole_file]

    def _summaries(self, row: int, first: int) -> tuple[int, int, int]:
        """How many of its numbers are sums or averages of those above, and of how many. None, if any is neither."""
        sums = averages = addends = 0
        weights = None
        for cells, numbers in self._numbers:
            above, number = numbers[:first], numbers[row]
            if np.isnan(number):
                continue
            known = above[~np.isnan(above)]
            if len(known) < 2:
                return 0, 0, 0
            decimals = re.search(r"[.,](\d+)$", cells.texts[cells.index[row]].as_py())
            rounding = 0.5001 * 10.0 ** -len(decimals[1] if decimals else "")
            centres = [known.mean(), np.median(known)]
            if weights is not None and np.nansum(weights):
                centres.append(np.nansum(weights * above) / np.nansum(weights))
            if row > first:
                centres += [known.min(), known.max(), known.std(ddof=1), len(known)]
            if np.count_nonzero(known) > 1 and abs(known.sum() - number) <= rounding < abs(known.max() - number):
                sums, weights, addends = sums + 1, above, max(addends, int(np.count_nonzero(known)))
            elif np.abs(np.array(centres) - number).min() <= rounding:
                # A fraction below whole numbers is twice the evidence.
                averages += bool(np.ptp(known) > 4 * rounding) + bool(number % 1 and not (known % 1).any())
                addends = max(addends, len(known))
            else:
                return 0, 0, 0
        return sums, averages, addends
