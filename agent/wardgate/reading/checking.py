"""The data check: a file read into the study's variables, with every problem at once."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from wardgate.progress import Progress, silent
from wardgate.reading.deriving import cohort_values, complete, source_of
from wardgate.reading.describing import describe
from wardgate.reading.folding import fold_forms
from wardgate.reading.matching import Matching
from wardgate.reading.patients import Patients, check_other_identifiers, identify_rows
from wardgate.reading.problems import OpenProblems as OpenProblems
from wardgate.reading.problems import Problem, refuse_open
from wardgate.reading.request import Request
from wardgate.reading.scanning import Scan
from wardgate.study.schema import Study
from wardgate.study.spelling import shown
from wardgate_gate.arrays import Array
from wardgate_gate.cohort.preparing import Extract
from wardgate_gate.errors import Refusal
from wardgate_gate.words import counted


@dataclass(frozen=True, eq=False)
class DataCheck:
    source: str  # the file, with its sheet
    rows: int  # of data, in the file
    left_out: int  # of those, by the analyst's choices
    folded: int  # of those, REDCap's rows that are no visit of their own
    patient_column: str | None
    patients: int | None  # where a column identifies them
    problems: list[Problem]
    _lines: list[tuple[str, ...]]
    _whole: Extract  # with the rows that are left out
    _kept: Array
    _site: Array | None
    _site_names: list[str]

    @property
    def open(self) -> list[Problem]:
        return [problem for problem in self.problems if problem.blocks]

    @property
    def summary(self) -> str:
        said = [f"Read {counted(self.rows, 'row')} from {self.source}."]
        if self.left_out:
            said.append(f"Left out {self.left_out:,}.")
        if self.folded:
            said.append(f"{self.folded:,} are other REDCap forms or events, whose values joined the record's visits.")
        if self.patients is None:
            return " ".join([*said, "No column identifies a patient, so each row counts as another person."])
        kept, patients = counted(len(self._kept), "row"), counted(self.patients, "patient")
        return " ".join([*said, f"By the column {shown(self.patient_column)}, that is {patients} in {kept}."])

    def lines(self) -> list[tuple[str, ...]]:
        """What was read, as a table under `describing.HEADINGS`."""
        return self._lines

    def extract(self) -> Extract:
        self._check_usable()
        return self._extract(self._kept)

    def by_site(self) -> dict[str, Extract]:
        self._check_usable()
        assert self._site is not None
        site = self._site[self._kept]
        ends = np.cumsum(np.bincount(site, minlength=len(self._site_names)))
        rows = dict(zip(self._site_names, np.split(self._kept[np.argsort(site, kind="stable")], ends), strict=False))
        return {name: self._extract(rows[name]) for name in sorted(rows) if len(rows[name])}

    def _check_usable(self) -> None:
        refuse_open(self.problems)
        if not len(self._kept):
            raise Refusal("The choices made leave out every row. Resolve the problems in another way.")

    def _extract(self, position: Array) -> Extract:
        whole, rows = self._whole, slice(None) if len(position) == self.rows else position
        values = {name: column[rows] for name, column in whole.values.items()}
        patient_hash = None if whole.patient_hash is None else whole.patient_hash[rows]
        return Extract(whole.variables, values, whole.sources, whole.row_hash[rows], patient_hash, position)


def check_data(
    path: Path,
    study: Study,
    matching: Matching | None = None,
    *,
    site_column: str | None = None,
    progress: Progress = silent,
    described: bool = True,
) -> DataCheck:
    """Where nobody will look at what was read, it need not be `described`."""
    progress(f"Reading {path.name}", 0)
    scan = Scan(path, Request(study.variables, matching or Matching(), study.patient, site_column), progress)
    progress("Checking the data", None)
    row_hash = identify_rows(scan, study)
    check_other_identifiers(scan)
    folded, people = 0, None
    if scan.patient is None:
        complete(scan)
    else:
        patients = Patients(scan, study)
        patients.check_letter_case()
        for name in scan.request.read:
            patients.check_trait(name)
        folded = fold_forms(scan)
        complete(scan, patients.check_trait)
        patients.check_rows()
        people = patients.count() if described else None
    lines = describe(scan) if described else []
    variables, rows, kept = study.gate_variables(), len(scan.rows), np.flatnonzero(~scan.dropped)
    sources = {name: source_of(scan, name) for name in variables}
    return DataCheck(
        source=scan.table.title,
        rows=rows,
        left_out=rows - len(kept) - folded,
        folded=folded,
        patient_column=scan.patient_column,
        patients=people,
        problems=scan.log.problems,
        _lines=lines,
        _whole=Extract(variables, cohort_values(scan), sources, row_hash, scan.patient, np.arange(rows)),
        _kept=kept,
        _site=scan.site,
        _site_names=scan.site_names.names(study.named_sites()),
    )
