"""One pass over a file: each variable's values, who each row is, and the problems of single cells and rows."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import numpy as np
import pyarrow as pa

from wardgate.progress import Progress
from wardgate.reading.cells import CODED_MISSING, MISSING_WORDS, UNCALCULATED, Cells
from wardgate.reading.converting import Converter, missing_value
from wardgate.reading.formats.source import Batch
from wardgate.reading.growing import Growing
from wardgate.reading.hashing import hash_cells, hash_patients, hash_texts, identifiers, mix
from wardgate.reading.identifiers import likelier_identifiers
from wardgate.reading.problems import CORRECT, Problem, ProblemLog
from wardgate.reading.redcap import Export, record_column
from wardgate.reading.request import Positions, Request
from wardgate.reading.sites import SiteNames
from wardgate.reading.stray_rows import StrayRows
from wardgate.reading.table import is_row_counter
from wardgate.reading.texts import among, has_any, matches
from wardgate.reading.units import check_unit
from wardgate.study.spelling import shown
from wardgate_gate.arrays import Array

_NO_VALUE = ["", '"', UNCALCULATED, CODED_MISSING]


class Scan:
    """A file, read. Each array has an entry for each data row, and the later checks change `values` and `dropped`."""

    def __init__(self, path: Path, request: Request, progress: Progress) -> None:
        self.request, self.table, self.log = request, request.open(path), ProblemLog(request.matching)
        table, columns = self.table, self.table.columns
        self._at = found = Positions(request, table, self.log)
        table.source.used = {*found.variables.values(), found.patient, found.site}
        table.source.identifier = found.patient
        self.converters = {name: Converter(name, request, table, at, self.log) for name, at in found.variables.items()}
        self.redcap = Export(columns, found.patient)
        self.site_names = SiteNames()
        self._stray = StrayRows(table.sample, found.patient, self.converters.values(), found.site)
        self._unused: list[int] = []
        self._identifiers: list[int] = []
        if request.identify:
            unused = (at for at in range(len(columns)) if not table.source.is_used(at))
            self._unused = [at for at in unused if not is_row_counter(columns[at])]
            record = record_column(columns)
            self._identifiers = likelier_identifiers(columns, table.sample.columns, found.patient, found.site, record)
        self.unused: dict[str, Cells] = {}  # the first batch of the columns that nothing reads
        arrays = self._read(progress)
        self.rows = arrays["rows"]  # their numbers in the file
        self.dropped = self.among_rows(self.log.left_out)
        self.values = {
            name: arrays[f"value {name}"]
            if name in self.converters
            else np.full(len(self.rows), missing_value(request.variables[name]))
            for name in request.read
        }
        self.rest = arrays["rest"]  # a hash of whatever the values leave out, such as the other columns
        self.patient_column = columns[found.patient] if found.patient >= 0 else None
        self.patient = arrays.get("patient")  # a hash
        self.patient_with_case = arrays.get("patient with case")
        self.identifiers = {columns[at]: arrays[f"identifier {at}"] for at in self._identifiers}  # 0 where blank
        self.forms = arrays.get("forms")
        self.site = arrays.get("site")  # a code of `site_names`

    def among_rows(self, numbers: list[Array]) -> Array:
        """Flags the rows that have these numbers in the file."""
        return np.isin(self.rows, np.concatenate(numbers) if numbers else [])

    def at_site(self, hashes: Array) -> Array:
        """Of the first rows, or of all, told apart by site: patient numbers may repeat across a rehearsal's sites."""
        return hashes if self.site is None else mix(hashes) + self.site[: len(hashes)]

    def report(self, problem: Problem, rows: Array, values: Array | list[str] | None = None) -> None:
        """Name these rows in the problem, and leave them out if that is the analyst's choice."""
        problem.include_rows(self.rows[rows], values)
        if problem.action == "drop":
            self.dropped[rows] = True

    def _read(self, progress: Progress) -> dict[str, Array]:
        arrays: dict[str, Growing] = defaultdict(Growing)
        with closing(self.table.batches()) as batches:
            for batch in map(self._without_stray_rows, batches):
                self.unused = self.unused or {self.table.columns[at]: batch.columns[at] for at in self._unused}
                for name, part in self._arrays_of(batch):
                    arrays[name].add(part, batch.done)
                progress(f"Reading {self.table.name}", batch.done)
        pa.default_memory_pool().release_unused()
        self._check_file()
        return {name: array.values for name, array in arrays.items()}

    def _arrays_of(self, batch: Batch) -> Iterator[tuple[str, Array]]:
        rest = np.zeros(len(batch.rows), np.uint64)
        for name, converter in self.converters.items():
            cells = batch.columns[converter.at]
            yield f"value {name}", converter.convert(cells, batch.rows)
            if converter.reported.any():
                rest += (hash_cells(cells, converter.at) * converter.reported)[cells.index]
        for at in self._unused:
            rest += hash_cells(batch.columns[at], at)[batch.columns[at].index]
        yield "rest", rest
        yield "rows", batch.rows.astype(np.int32)
        if self._at.patient >= 0:
            cells = self.redcap.spread(batch, self._at.patient)
            self._check_patients(cells, batch.rows)
            yield "patient", hash_patients(cells)[cells.index]
            yield "patient with case", hash_texts(identifiers(cells.texts))[cells.index]
            if self.redcap.has_forms:
                yield "forms", self.redcap.forms(batch)
        if self._at.site >= 0:
            cells, column = self.redcap.spread(batch, self._at.site), self.table.columns[self._at.site]
            yield "site", self.site_names.take(cells, self.table.source.labels.get(column, {}))
            self._leave_out("no-site", column, "names no site", cells, among(cells.texts, _NO_VALUE) >= 0, batch.rows)
        for at in self._identifiers:
            cells = batch.columns[at]
            yield f"identifier {at}", (hash_patients(cells) * ~cells.lacking)[cells.index]

    def _leave_out(
        self, kind: str, column: str, cause: str, cells: Cells, flagged: Array, rows: Array, advice: str = CORRECT
    ) -> None:
        """Report the rows of the flagged texts. They can be nobody's, so no later check sees them."""
        in_rows = flagged[cells.index]
        if in_rows.any():
            self.log.add(kind, "", column, f"Column {shown(column)} {cause}", advice).include(cells, in_rows, rows)
            self.log.left_out.append(rows[in_rows])

    def _check_patients(self, cells: Cells, rows: Array) -> None:
        column, nobody = self.table.columns[self._at.patient], among(cells.keys, [*_NO_VALUE, *MISSING_WORDS]) >= 0
        self._leave_out("no-patient", column, "identifies no patient", cells, nobody, rows)
        rounded = np.zeros(len(cells.texts), bool)
        if has_any(cells.keys, "+."):
            rounded = matches(cells.keys, r"[\d.,]+e\+\d+|\d[.,]\d+e\d+")
        if self._at.patient in self.table.source.exact_below:
            rounded = rounded | (np.abs(cells.numbers) >= self.table.source.exact_below[self._at.patient])
        cause = "holds identifiers that were rounded when stored as numbers, which may merge patients"
        advice = "Export them as text, or name another column that identifies a patient."
        self._leave_out("rounded-patient", column, cause, cells, rounded, rows, advice)

    def _without_stray_rows(self, batch: Batch) -> Batch:
        stray = self._stray.find(batch)
        if not stray.any() or stray.all():
            return batch
        cause = f"{self.table.name} has what looks like a total, a heading or a note"
        problem = self.log.add("total-row", "", "", cause, "Remove it from the file.")
        problem.include_rows(batch.rows[stray], [" | ".join(filter(None, row[:20])) for row in batch.texts(stray)])
        if problem.action == "keep":
            return batch
        self.table.stray_rows += batch.rows[stray].tolist()
        return batch.take(~stray)

    def _check_file(self) -> None:
        source, name = self.table.source, self.table.name
        if source.broken:
            cause = f"{name} has more or fewer cells than its {len(source.columns)} columns"
            advice = "It may be cut short, or have a note among its rows. Export it again."
            rows, texts = zip(*source.broken, strict=True)
            self.log.add("broken-row", "", "", cause, advice).include_rows(np.array(rows), list(texts))
        if source.layout.encoding == "cp1252" and not self.request.matching.layout.encoding:
            cause = f"{name} was read as Western European Windows text."
            advice = "If its accented letters look wrong, give its encoding."
            self.log.add("encoding", "", "", cause, advice, encoding=None)
        if source.has_row_names:
            cause = (
                f"The header of {name} is one cell short, so each row's first cell was taken for its name, as R has it."
            )
            self.log.add("row-names", "", "", cause, "If the last column lacks its name instead, add one.")
        for converter in self.converters.values():
            check_unit(converter, self.log)
