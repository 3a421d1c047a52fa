"""The data check: a file read into the study's variables, with every problem at once."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from wardgate.progress import Progress, silent
from wardgate.reading.converting import is_known
from wardgate.reading.dates import as_moments
from wardgate.reading.deriving import check_range, derive
from wardgate.reading.describing import Reading, describe, point_out
from wardgate.reading.folding import fold_forms
from wardgate.reading.matching import Matching
from wardgate.reading.patients import Patients, check_other_identifiers, identify_rows
from wardgate.reading.problems import Problem, ProblemLog
from wardgate.reading.scanning import Request, Scan, Scanner
from wardgate.study.schema import Study
from wardgate.study.spelling import shown
from wardgate.study.variables import DateSpec, NumberSpec, Spec
from wardgate_gate.arrays import Array
from wardgate_gate.cohort.criteria import in_years
from wardgate_gate.cohort.preparing import Extract
from wardgate_gate.errors import Refusal
from wardgate_gate.words import counted

MAX_TOLD = 20


class OpenProblems(Refusal):
    def __init__(self, problems: list[Problem], tell: Callable[[Problem], str] = str) -> None:
        told = [tell(problem) for problem in problems[:MAX_TOLD]]
        if len(problems) > 1:
            told = [f"The data has {len(problems)} problems to resolve.", *(f"- {line}" for line in told)]
        super().__init__("\n".join(told + ["- … The data check lists the rest."] * (len(problems) > MAX_TOLD)))
        self.problems = problems


def refuse_open(problems: list[Problem]) -> None:
    if unresolved := [problem for problem in problems if problem.blocks]:
        raise OpenProblems(unresolved)


@dataclass(frozen=True, eq=False)
class DataCheck:
    source: str  # the file, with its sheet
    rows: int  # of data, in the file
    left_out: int  # of those, by the analyst's choices
    folded: int  # of those, REDCap's rows that are no visit of their own
    patients: int | None  # where a column identifies them
    readings: list[Reading]
    problems: list[Problem]
    _study: Study
    _scan: Scan
    _row_hash: Array

    @property
    def open(self) -> list[Problem]:
        return [problem for problem in self.problems if problem.blocks]

    @property
    def patient_column(self) -> str | None:
        return self._scan.patient_column

    @property
    def summary(self) -> str:
        said = [f"Read {counted(self.rows, 'row')} from {self.source}."]
        if self.left_out:
            said.append(f"Left out {self.left_out:,}.")
        if self.folded:
            said.append(f"{self.folded:,} are other REDCap forms or events, whose values joined the record's visits.")
        if self.patients is None:
            return " ".join([*said, "No column identifies a patient, so each row counts as another person."])
        kept, patients = counted(self.rows - self.left_out - self.folded, "row"), counted(self.patients, "patient")
        return " ".join([*said, f"By the column {shown(self.patient_column)}, that is {patients} in {kept}."])

    def lines(self) -> list[tuple[str, ...]]:
        """What was read, as a table under `describing.HEADINGS`."""
        return [line for reading in self.readings for line in reading.lines()]

    def extract(self) -> Extract:
        return self._extract(self._kept())

    def by_site(self) -> dict[str, Extract]:
        kept, site = self._kept(), self._scan.site
        assert site is not None
        names = self._scan.site_names.names(self._study.named_sites())
        order = kept[np.argsort(site[kept], kind="stable")]
        groups = np.split(order, np.cumsum(np.bincount(site[kept], minlength=len(names)))[:-1])
        return {name: self._extract(rows) for name, rows in sorted(zip(names, groups, strict=True)) if len(rows)}

    def _kept(self) -> Array:
        refuse_open(self.problems)
        if self._scan.dropped.all():
            raise Refusal("The choices made leave out every row. Resolve the problems in another way.")
        return np.flatnonzero(~self._scan.dropped)

    def _extract(self, position: Array) -> Extract:
        scan, variables = self._scan, self._study.gate_variables()
        rows = slice(None) if len(position) == self.rows else position
        return Extract(
            variables=variables,
            values={name: scan.values[name][rows] for name in variables},
            sources={name: scan.sources[name] for name in variables},
            row_hash=self._row_hash[rows],
            patient_hash=None if scan.patient is None else scan.patient[rows],
            position=position,
        )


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
    request = Request(study.variables, matching or Matching(), study.patient, site_column)
    log = ProblemLog(request.matching)
    progress(f"Reading {path.name}", 0)
    table = request.open(path)
    scan = Scanner(table, request, log).scan(progress)
    progress("Checking the data", None)
    row_hash = identify_rows(scan, request, study, log)
    patients = None if scan.patient is None else Patients(scan, study, request.matching, log)
    check_other_identifiers(scan, study, log)
    folded = np.zeros(0, np.intp)
    if patients:
        patients.check_identifiers()
        for name in request.read:
            patients.check_trait(name)
        if scan.forms:
            scan.dropped[folded := fold_forms(scan, study.variables, log)] = True
    _complete(scan, study.variables, log, patients)
    if patients:
        patients.check_rows()
    dropped = int(scan.dropped.sum())
    readings = _readings(scan, request, log) if described else []
    people = patients.count() if patients and described else None
    _as_in_cohort(scan, study.variables)
    sheet = table.source.layout.sheet if table.source.sheets else None
    source = (
        f"{path.name}, {'sheet' if table.source.format == 'Excel' else 'data set'} {shown(sheet)}"
        if sheet
        else path.name
    )
    counts = len(scan.rows), dropped - len(folded), len(folded), people
    return DataCheck(source, *counts, readings, log.problems, study, scan, row_hash)


def finish(scan: Scan, variables: Mapping[str, Spec], log: ProblemLog) -> None:
    """For rows that each stand alone."""
    _complete(scan, variables, log)
    _as_in_cohort(scan, variables)


def _complete(scan: Scan, variables: Mapping[str, Spec], log: ProblemLog, patients: Patients | None = None) -> None:
    """Give the blanks that remain their meaning, and settle each variable before any is derived from it."""
    for name, rows in scan.blank.items():
        values = scan.values[name]
        values[rows[~is_known(values[rows], variables[name])]] = scan.converters[name].blank_means
    for name, spec in variables.items():
        if not spec.inputs:
            continue
        values = scan.values[name] = derive(name, variables, scan.values, scan.ahead)
        scan.sources[name] = ("/" if getattr(spec, "ratio", None) else "-").join(scan.sources[n] for n in spec.inputs)
        if isinstance(spec, NumberSpec) and (out := check_range(name, spec, values, scan.rows, log)) is not None:
            scan.dropped |= out
        if patients:
            patients.check_trait(name)


def _as_in_cohort(scan: Scan, variables: Mapping[str, Spec]) -> None:
    for name, spec in variables.items():
        if spec.input_only:
            del scan.values[name]
        elif isinstance(spec, DateSpec):
            scan.values[name] = in_years(as_moments(scan.values[name]))
    scan.ahead.clear()


def _readings(scan: Scan, request: Request, log: ProblemLog) -> list[Reading]:
    explained = {problem.variable for problem in log.problems if problem.blocks}
    kept = np.flatnonzero(~scan.dropped) if scan.dropped.any() else slice(None)
    readings = [describe(name, scan, request, kept) for name in request.variables]
    for reading in readings:
        name = reading.variable
        if name in scan.converters and name not in explained:
            point_out(reading, request.variables[name], log)
    return readings
