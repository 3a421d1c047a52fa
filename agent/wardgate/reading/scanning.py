"""One pass over a file: each variable's values, each row's hash, and the problems of single cells and rows."""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa

from wardgate.methods.design import suggestion
from wardgate.progress import Progress
from wardgate.reading.cells import Cells
from wardgate.reading.converting import Converter
from wardgate.reading.formats.source import Batch
from wardgate.reading.growing import Growing
from wardgate.reading.hashing import MISSING_WORDS, hash_cells, hash_patients, hash_texts, identifiers
from wardgate.reading.matching import Matching
from wardgate.reading.problems import ProblemLog, option
from wardgate.reading.sites import SiteNames
from wardgate.reading.table import Table, is_row_counter
from wardgate.reading.texts import among, bytes_of, matches
from wardgate.reading.units import check_unit
from wardgate.study.spelling import plain, shown, words
from wardgate.study.variables import CategorySpec, Spec
from wardgate_gate.arrays import Array

_TOTALS = [word + end for word in ("total", "totals", "grand total", "subtotal", "sum", "summe") for end in ("", ":")]


@dataclass(frozen=True)
class Request:
    """What to take from a file."""

    variables: Mapping[str, Spec]
    matching: Matching
    patient: str | None = None
    site: str | None = None
    hashed: bool = True

    def column(self, name: str) -> str:
        return self.matching.match(name).column or self.variables[name].column or name

    @property
    def patient_column(self) -> str | None:
        return self.patient and (self.matching.patient or self.patient)

    @property
    def read(self) -> list[str]:
        """The variables that come straight from a column."""
        return [name for name, spec in self.variables.items() if not spec.inputs]

    def open(self, path: Path) -> Table:
        wanted = [*map(self.column, self.read), *self.read, self.patient_column or "", self.site or ""]
        return Table(path, self.matching.layout, wanted)

    def find(self, table: Table, name: str) -> list[int]:
        """A variable's column: the analyst's, or else the study's, or else the one of its own name."""
        found = table.find(self.column(name))
        taken = (plain(self.column(other)) for other in self.read if other != name)
        if found or self.matching.match(name).column or plain(name) in taken:
            return found
        unit = getattr(self.variables[name], "unit", "")
        with_unit = [at for one in {self.column(name), name} for at in table.find(f"{one} {unit}")]
        return table.find(name) or sorted(set(with_unit))


@dataclass
class Scan:
    """Every array has one entry for each data row."""

    rows: Array
    dropped: Array
    values: dict[str, Array]
    ahead: dict[str, Array]
    columns: dict[str, str]
    sources: dict[str, str]
    content: Array | None = None
    patient: Array | None = None
    as_written: Array | None = None  # the patient's hash, with letter case
    site: Array | None = None
    site_names: SiteNames = field(default_factory=SiteNames)


class Scanner:
    def __init__(self, table: Table, request: Request, log: ProblemLog) -> None:
        self._table, self._request, self._log = table, request, log
        self._sites = SiteNames()
        self._parts: dict[tuple[str, str], Growing] = defaultdict(Growing)
        self._converters: dict[str, tuple[int, Converter]] = {}
        for name in request.read:
            match, given = request.matching.match(name), option(f"{name}=COLUMN")
            advice = f"Name its column (--column {given}), or say that the site lacks it (--absent {option(name)})."
            if (
                not match.absent
                and (at := self._one(request.find(table, name), request.column(name), name, advice)) >= 0
            ):
                labels = table.source.labels.get(column := table.columns[at], {})
                self._converters[name] = at, Converter(name, request.variables[name], match, column, labels, log)
        patient, site = request.patient_column, request.site
        self._patient = self._one(table.find(patient), patient, "", "Name it (--patient-column).") if patient else -1
        self._site = self._one(table.find(site), site, "", "Name it (--site-column).") if site else -1

    def _one(self, found: list[int], column: str, variable: str, advice: str) -> int:
        if len(found) == 1:
            return found[0]
        name, purpose = self._table.name, f" for {variable}" * (variable not in ("", column))
        if found:
            cause, advice = f"{name} has {len(found)} columns named {shown(column)}.", "Rename or remove all but one."
        else:
            others = [one[:60] for one in self._table.columns if one]
            cause = f"{name} has no column {shown(column)}{purpose}. {suggestion(column, others)}"
        self._log.add("missing-column", variable, column, cause, advice)
        return -1

    def scan(self, progress: Progress) -> Scan:
        with closing(self._table.batches()) as batches:
            for batch in batches:
                self._take(batch)
                progress(f"Reading {self._table.name}", batch.done)
        pa.default_memory_pool().release_unused()
        self._check_file()
        rows = self._whole("rows")
        assert rows is not None
        values = {}
        for name in self._request.read:
            spec, read = self._request.variables[name], self._whole("values", name)
            nothing = np.uint8(spec.missing_code) if isinstance(spec, CategorySpec) else np.nan
            values[name] = np.full(len(rows), nothing) if read is None else read
        ahead = {name: parts.values for (kind, name), parts in self._parts.items() if kind == "ahead"}
        columns = {name: converter.column for name, (_, converter) in self._converters.items()}
        sources = {name: "_".join(words(columns.get(name) or self._request.column(name))) for name in values}
        dropped = self._parts["dropped", ""].values
        content, patient, written, site = map(self._whole, ("content", "patient", "as_written", "site"))
        return Scan(rows, dropped, values, ahead, columns, sources, content, patient, written, site, self._sites)

    def _whole(self, kind: str, name: str = "") -> Array | None:
        parts = self._parts.pop((kind, name), None)
        return parts.values if parts else None

    def _take(self, batch: Batch) -> None:
        batch = self._without_totals(batch)
        dropped = np.zeros(len(batch.rows), bool)
        for name, (at, converter) in self._converters.items():
            converted = converter.convert(batch.columns[at], batch.rows)
            self._parts["values", name].add(converted.values, batch.done)
            if converted.dropped is not None:
                dropped |= converted.dropped
            if converted.ahead is not None:
                self._parts["ahead", name].add(converted.ahead, batch.done)
        if self._patient >= 0:
            dropped |= self._take_patients(batch)
        if self._site >= 0:
            cells, column = batch.columns[self._site], self._table.columns[self._site]
            self._parts["site", ""].add(self._sites.take(cells, self._table.source.labels.get(column, {})), batch.done)
            dropped |= self._flag("no-site", column, "names no site", cells, cells.blank, batch.rows)
        if self._request.hashed:
            content = np.zeros(len(batch.rows), np.uint64)
            for column, cells in zip(self._table.columns, batch.columns, strict=True):
                if not is_row_counter(column):
                    content += hash_cells(cells, column)[cells.index]
            self._parts["content", ""].add(content, batch.done)
        self._parts["rows", ""].add(batch.rows.astype(np.int32), batch.done)
        self._parts["dropped", ""].add(dropped, batch.done)

    def _flag(self, kind: str, column: str, cause: str, cells: Cells, flagged: Array, rows: Array) -> Array:
        """The rows to leave out."""
        if not (in_rows := flagged[cells.index]).any():
            return in_rows
        problem = self._log.add(kind, "", column, f"Column {shown(column)} {cause}")
        problem.include(cells, in_rows, rows)
        return in_rows & (problem.action != "keep")

    def _take_patients(self, batch: Batch) -> Array:
        column, cells, rows = self._table.columns[self._patient], batch.columns[self._patient], batch.rows
        self._parts["as_written", ""].add(hash_texts(identifiers(cells.texts))[cells.index], batch.done)
        self._parts["patient", ""].add(hash_patients(cells)[cells.index], batch.done)
        nobody = among(cells.keys, MISSING_WORDS) >= 0
        dropped = self._flag("no-patient", column, "identifies no patient", cells, nobody, rows)
        if ord("+") in bytes_of(cells.keys)[0]:
            cause = "holds identifiers that a spreadsheet has rounded, which may merge patients"
            dropped |= self._flag("rounded-patient", column, cause, cells, matches(cells.keys, r"[\d.,]+e\+\d+"), rows)
        return dropped

    def _without_totals(self, batch: Batch) -> Batch:
        """A row of totals ends the table, and says so in its first cells, in a column that has no such level."""
        for column, cells in zip(self._table.columns[:2], batch.columns, strict=False):
            if cells.keys[cells.index[-1]].as_py() not in _TOTALS:
                continue
            total, readers = among(cells.keys, _TOTALS) >= 0, (one for _, one in self._converters.values())
            is_level = any(one.column == column and one.meanings(cells)[1][total].all() for one in readers)
            if not is_level and total[cells.index].sum() == 1 < len(batch.rows):
                dropped = self._flag("total-row", column, "marks totals", cells, total, batch.rows)
                return Batch([one.take(~dropped) for one in batch.columns], batch.rows[~dropped], batch.done)
        return batch

    def _check_file(self) -> None:
        source, name = self._table.source, self._table.name
        if source.broken:
            cause = f"{name} has more or fewer cells than its {len(source.columns)} columns"
            advice = "It may be cut short, or have a note among its rows. Export it again."
            rows, texts = zip(*source.broken, strict=True)
            self._log.add("broken-row", "", "", cause, advice).include_rows(np.array(rows), list(texts))
        if source.layout.encoding == "cp1252" and not self._request.matching.layout.encoding:
            advice = "If its accented letters look wrong, give its encoding (--encoding)."
            self._log.add("encoding", "", "", f"{name} was read as Western European Windows text.", advice)
        for _, converter in self._converters.values():
            check_unit(converter, self._log)
