"""The data check: a file read into the study's variables, with every problem at once."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from wardgate.progress import Progress, silent
from wardgate.reading.dates import as_moments
from wardgate.reading.deriving import check_range, derive
from wardgate.reading.hashing import numbered, occurrences
from wardgate.reading.matching import Matching
from wardgate.reading.patients import Patients, check_identical_rows
from wardgate.reading.problems import Problem, ProblemLog
from wardgate.reading.scanning import Request, Scan, Scanner
from wardgate.study.schema import Study
from wardgate.study.variables import CategorySpec, DateSpec, NumberSpec, Spec
from wardgate_gate.arrays import Array
from wardgate_gate.cohort.criteria import in_years
from wardgate_gate.cohort.preparing import Extract
from wardgate_gate.errors import Refusal

MOST_TOLD = 20


class OpenProblems(Refusal):
    def __init__(self, problems: list[Problem]) -> None:
        told = [str(problem) for problem in problems[:MOST_TOLD]]
        if len(problems) > 1:
            told = [f"The data has {len(problems)} problems to resolve.", *(f"- {one}" for one in told)]
        super().__init__("\n".join(told + ["- … The data check lists the rest."] * (len(problems) > MOST_TOLD)))
        self.problems = problems


def refuse_open(problems: list[Problem]) -> None:
    if unresolved := [problem for problem in problems if problem.blocks]:
        raise OpenProblems(unresolved)


@dataclass(frozen=True)
class Reading:
    variable: str
    origin: str  # its column, with any conversion
    missing: int  # rows


@dataclass(frozen=True, eq=False)
class DataCheck:
    rows: int  # of data, in the file
    left_out: int  # of those, by the analyst's choices
    readings: list[Reading]
    problems: list[Problem]
    _study: Study
    _scan: Scan
    _row_hash: Array

    @property
    def open(self) -> list[Problem]:
        return [problem for problem in self.problems if problem.blocks]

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
        if self.left_out == self.rows:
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
) -> DataCheck:
    request = Request(study.variables, matching or Matching(), study.patient, site_column)
    log = ProblemLog(request.matching)
    progress(f"Reading {path.name}", 0)
    scan = Scanner(request.open(path), request, log).scan(progress)
    progress("Checking the data", None)
    assert scan.content is not None
    # Without their identifiers, all of the patients' rows would look like one another's.
    identified = scan.patient is not None or not study.patient
    occurrence = check_identical_rows(scan, study, log) if identified else occurrences(scan.content)
    patients = None if scan.patient is None else Patients(scan, study, log)
    readings = _readings(scan, request, log)
    finish(scan, study.variables, log, patients)
    row_hash, scan.content = numbered(scan.content, occurrence), None
    return DataCheck(len(scan.rows), int(scan.dropped.sum()), readings, log.problems, study, scan, row_hash)


def finish(scan: Scan, variables: Mapping[str, Spec], log: ProblemLog, patients: Patients | None = None) -> None:
    """Settle each variable before any is derived from it, and then put dates as the cohort holds them."""
    for name, spec in variables.items():
        if spec.inputs:
            values = scan.values[name] = derive(name, variables, scan.values, scan.ahead)
            scan.sources[name] = ("/" if getattr(spec, "ratio", None) else "-").join(
                scan.sources[n] for n in spec.inputs
            )
            if isinstance(spec, NumberSpec) and (out := check_range(name, spec, values, scan.rows, log)) is not None:
                scan.dropped |= out
        if patients:
            patients.check_trait(name)
    if patients:
        patients.check_identifiers()
        patients.check_rows()
    for name, spec in variables.items():
        if spec.input_only:
            del scan.values[name]
        elif isinstance(spec, DateSpec):
            scan.values[name] = in_years(as_moments(scan.values[name]))
    scan.ahead.clear()


def _readings(scan: Scan, request: Request, log: ProblemLog) -> list[Reading]:
    explained, readings = {problem.variable for problem in log.problems if problem.blocks}, []
    for name in request.read:
        spec, values, match = request.variables[name], scan.values[name], request.matching.match(name)
        missing = np.count_nonzero(values == spec.missing_code if isinstance(spec, CategorySpec) else np.isnan(values))
        origin = scan.columns.get(name, "(not recorded)" if match.absent else "(not found)")
        origin += f" × {match.factor:g}" * (match.factor != 1) + f" {match.offset:+g}" * bool(match.offset)
        readings.append(Reading(name, origin, int(missing)))
        if missing == len(values) and name not in explained and not match.absent:
            log.add("all-missing", name, request.column(name), f"{name} is missing in every row.", "Is that right?")
    return readings
