"""One pass over a file: each variable's values, who each row is, and the problems of single cells and rows."""

from collections import defaultdict
from contextlib import closing
from dataclasses import dataclass, field, fields

import numpy as np
import pyarrow as pa

from wardgate.progress import Progress
from wardgate.reading.cells import CODED_MISSING, MISSING_WORDS, UNCALCULATED, Cells
from wardgate.reading.converting import Converter, nothing
from wardgate.reading.formats.source import Batch
from wardgate.reading.growing import Growing
from wardgate.reading.hashing import hash_cells, hash_patients, hash_texts, identifiers
from wardgate.reading.identifiers import Rank, could_identify, rank
from wardgate.reading.problems import CORRECT, ProblemLog
from wardgate.reading.redcap import Export, Forms, record_column
from wardgate.reading.request import Request
from wardgate.reading.sites import SiteNames
from wardgate.reading.stray_rows import StrayRows
from wardgate.reading.table import Table, is_row_counter
from wardgate.reading.texts import among, bytes_of, matches
from wardgate.reading.units import check_unit
from wardgate.study.design import suggestion
from wardgate.study.spelling import shown, words
from wardgate.study.variables import CategorySpec
from wardgate_gate.arrays import Array

__all__ = ["Request", "Scan", "Scanner"]

MAX_OTHER_IDENTIFIERS = 5
_NO_VALUE = ["", '"', UNCALCULATED, CODED_MISSING]
_NOBODY = [*_NO_VALUE, *MISSING_WORDS]


@dataclass
class Scan:
    """Every array has one entry for each data row."""

    rows: Array
    dropped: Array
    values: dict[str, Array]
    ahead: dict[str, Array]
    blank: dict[str, Array]  # not flags but rows: the blank ones, where a blank has a meaning
    converters: dict[str, Converter]
    sources: dict[str, str]
    rest: Array | None = None  # a hash of whatever the values leave out, such as the other columns
    patient_column: str | None = None
    patient: Array | None = None
    as_written: Array | None = None  # the patient's hash, with letter case
    identifiers: dict[str, Array] = field(default_factory=dict)  # other columns with such a name; 0 where blank
    unused: dict[str, Cells] = field(default_factory=dict)  # the first rows of the columns that nothing reads
    forms: Forms | None = None
    redcap_columns: dict[str, str] = field(default_factory=dict)  # REDCap's own, with their roles
    site: Array | None = None
    site_names: SiteNames = field(default_factory=SiteNames)


class Scanner:
    def __init__(self, table: Table, request: Request, log: ProblemLog) -> None:
        self._table, self._request, self._log = table, request, log
        self._sites = SiteNames()
        self._parts: dict[tuple[str, str], Growing] = defaultdict(Growing)
        self._patient, self._site = self._find_patient(), -1
        if request.site:
            self._site = self._one(table.find(request.site), request.site, "", "Name the site's column.", site=None)
        self._converters: dict[str, tuple[int, Converter]] = {}
        for name in request.read:
            if not request.matching.match(name).absent:
                self._find_variable(name)
        self._export = Export(table.columns, self._patient)
        self._readers = dict(self._converters.values())
        table.source.used, table.source.identifier = {*self._readers, self._patient, self._site}, self._patient
        self._stray = StrayRows(table.sample, self._patient, self._readers, self._site)
        unused = (at for at, column in enumerate(table.columns) if not table.source.is_used(at))
        self._unused = [at for at in unused if not is_row_counter(table.columns[at])] if request.hashed else []
        self._identifiers = self._find_identifiers() if request.hashed else []
        self._first: Batch | None = None

    def _find_patient(self) -> int:
        found, wanted = self._request.find_patient(self._table), self._request.patient_column
        if not wanted or (not found and self._request.matching.one_row_each):
            return -1
        advice = "Name the column that identifies a patient, or affirm that each row is another person."
        return self._one(found, wanted, "", advice, patient=None, one_row_each=None)

    def _find_variable(self, name: str) -> None:
        table, request = self._table, self._request
        advice = "Name its column, or say that the site does not record it."
        if (
            at := self._one(request.find(table, name), request.column(name), name, advice, column=None, absent=None)
        ) < 0:
            return
        column, spec, match = table.columns[at], request.variables[name], request.matching.match(name)
        if at == self._patient:
            cause = f"Column {shown(column)} identifies a patient, so it cannot be read as {name}."
            self._log.add("identifier-variable", name, column, cause, advice, column=None, absent=None)
            return
        meanings = request.meanings(table, name, column)
        self._converters[name] = at, Converter(name, spec, match, column, meanings, self._log, name in request.counts)

    def _find_identifiers(self) -> list[int]:
        """The columns whose names say "person" more surely than the patient column's does."""
        columns, record = self._table.columns, record_column(self._table.columns)
        ranks = [max(rank(column), Rank.RECORD) if at == record else rank(column) for at, column in enumerate(columns)]
        least = max(ranks[self._patient], Rank.UNKNOWN) if self._patient >= 0 else Rank.UNKNOWN
        found = [at for at, column_rank in enumerate(ranks) if column_rank > least and at != self._site]
        found = [at for at in found if at == record or could_identify(self._table.sample.columns[at])]
        return sorted(found, key=lambda at: -ranks[at])[:MAX_OTHER_IDENTIFIERS]

    def _one(self, found: list[int], wanted: str, variable: str, advice: str, /, **settings: str | None) -> int:
        if len(found) == 1:
            return found[0]
        name, purpose = self._table.name, f" for {variable}" * (variable not in ("", wanted))
        if found:
            cause = f"{name} has {len(found)} columns named {shown(self._table.columns[found[0]])}."
            advice, settings = "Rename or remove all but one.", {}
        else:
            others = [heading[:60] for heading in self._table.columns if heading]
            cause = f"{name} has no column {shown(wanted)}{purpose}. {suggestion(wanted, others)}"
        self._log.add("missing-column", variable, wanted, cause, advice, **settings)
        return -1

    def scan(self, progress: Progress) -> Scan:
        with closing(self._table.batches()) as batches:
            for batch in batches:
                self._take(batch)
                progress(f"Reading {self._table.name}", batch.done)
        pa.default_memory_pool().release_unused()
        self._check_file()
        columns, rows, values = self._table.columns, self._all("rows")[""], self._all("values")
        converters = {name: converter for name, (_, converter) in self._converters.items()}
        sources = {}
        for name in self._request.read:
            spec = self._request.variables[name]
            if name not in values:
                values[name] = np.full(len(rows), nothing(spec), np.uint8 if isinstance(spec, CategorySpec) else float)
            sources[name] = "_".join(
                words(converters[name].column if name in converters else self._request.column(name))
            )
        assert self._first
        return Scan(
            rows,
            self._all("dropped")[""],
            values,
            self._all("ahead"),
            self._all("blank"),
            converters,
            sources,
            rest=self._all("rest").get(""),
            patient_column=columns[self._patient] if self._patient >= 0 else None,
            patient=self._all("patient").get(""),
            as_written=self._all("as_written").get(""),
            identifiers=self._all("identifier"),
            unused={columns[at]: self._first.columns[at] for at in self._unused},
            forms=Forms(**forms) if (forms := self._all("forms")) else None,
            redcap_columns={columns[at]: role for role, at in self._export.own.items()},
            site=self._all("site").get(""),
            site_names=self._sites,
        )

    def _all(self, kind: str) -> dict[str, Array]:
        return {
            name: self._parts.pop((part_kind, name)).values
            for part_kind, name in list(self._parts)
            if part_kind == kind
        }

    def _take(self, batch: Batch) -> None:
        def keep(kind: str, values: Array, name: str = "") -> None:
            self._parts[kind, name].add(values, batch.done)

        before = len(self._parts["rows", ""])
        batch = self._without_stray_rows(batch)
        self._first = self._first or batch
        dropped, rest = np.zeros(len(batch.rows), bool), np.zeros(len(batch.rows), np.uint64)
        for name, (at, converter) in self._converters.items():
            cells = batch.columns[at]
            converted = converter.convert(cells, batch.rows)
            keep("values", converted.values, name)
            if converted.dropped is not None:
                dropped |= converted.dropped
            if converted.ahead is not None:
                keep("ahead", converted.ahead, name)
            if converted.blank is not None:
                keep("blank", before + np.flatnonzero(converted.blank), name)
            if converted.reported.any():
                rest += (hash_cells(cells, at) * converted.reported)[cells.index]
        if self._patient >= 0:
            cells = self._export.spread(batch, self._patient)
            keep("patient", (hashes := hash_patients(cells))[cells.index])
            keep(
                "as_written",
                (hashes if cells.keys.equals(cells.texts) else hash_texts(identifiers(cells.texts)))[cells.index],
            )
            dropped |= self._check_patients(cells, batch.rows)
            if self._export.has_forms:
                forms = self._export.forms(batch)
                for part in fields(forms):
                    keep("forms", getattr(forms, part.name), part.name)
        if self._site >= 0:
            cells, column = self._export.spread(batch, self._site), self._table.columns[self._site]
            keep("site", self._sites.take(cells, self._table.source.labels.get(column, {})))
            nowhere = among(cells.texts, _NO_VALUE) >= 0
            dropped |= self._flag("no-site", column, "names no site", cells, nowhere, batch.rows)
        for at in self._identifiers:
            cells = batch.columns[at]
            keep("identifier", (hash_patients(cells) * ~cells.lacking)[cells.index], self._table.columns[at])
        for at in self._unused:
            rest += hash_cells(batch.columns[at], at)[batch.columns[at].index]
        keep("rest", rest)
        keep("rows", batch.rows.astype(np.int32))
        keep("dropped", dropped)

    def _flag(
        self, kind: str, column: str, cause: str, cells: Cells, flagged: Array, rows: Array, advice: str = CORRECT
    ) -> Array:
        """The rows to leave out."""
        if (in_rows := flagged[cells.index]).any():
            self._log.add(kind, "", column, f"Column {shown(column)} {cause}", advice).include(cells, in_rows, rows)
        return in_rows

    def _check_patients(self, cells: Cells, rows: Array) -> Array:
        column, nobody = self._table.columns[self._patient], among(cells.keys, _NOBODY) >= 0
        dropped = self._flag("no-patient", column, "identifies no patient", cells, nobody, rows)
        rounded = np.zeros(len(cells.texts), bool)
        if any(ord(sign) in bytes_of(cells.keys)[0] for sign in "+."):
            rounded = matches(cells.keys, r"[\d.,]+e\+\d+|\d[.,]\d+e\d+")
        if limit := self._table.source.exact_below.get(self._patient):
            rounded = rounded | (np.abs(cells.numbers) >= limit)
        cause = "holds identifiers that were rounded when stored as numbers, which may merge patients"
        advice = "Export them as text, or name another column that identifies a patient."
        return dropped | self._flag("rounded-patient", column, cause, cells, rounded, rows, advice)

    def _without_stray_rows(self, batch: Batch) -> Batch:
        if not (stray := self._stray.find(batch)).any() or stray.all():
            return batch
        cause = f"{self._table.name} has what looks like a total, a heading or a note"
        problem = self._log.add("total-row", "", "", cause, "Remove it from the file.")
        texts = zip(*(cells.texts.take(cells.index[stray]).to_pylist() for cells in batch.columns[:20]), strict=True)
        problem.include_rows(batch.rows[stray], [" | ".join(filter(None, row)) for row in texts])
        if problem.action == "keep":
            return batch
        self._table.stray_rows += batch.rows[stray].tolist()
        return Batch([cells.take(~stray) for cells in batch.columns], batch.rows[~stray], batch.done)

    def _check_file(self) -> None:
        source, name = self._table.source, self._table.name
        if source.broken:
            cause = f"{name} has more or fewer cells than its {len(source.columns)} columns"
            advice = "It may be cut short, or have a note among its rows. Export it again."
            rows, texts = zip(*source.broken, strict=True)
            self._log.add("broken-row", "", "", cause, advice).include_rows(np.array(rows), list(texts))
        if source.layout.encoding == "cp1252" and not self._request.matching.layout.encoding:
            cause = f"{name} was read as Western European Windows text."
            self._log.add(
                "encoding", "", "", cause, "If its accented letters look wrong, give its encoding.", encoding=None
            )
        if source.has_row_names:
            cause = (
                f"The header of {name} is one cell short, so each row's first cell was taken for its name, as R has it."
            )
            self._log.add("row-names", "", "", cause, "If the last column lacks its name instead, add one.")
        for _, converter in self._converters.values():
            check_unit(converter, self._log)
