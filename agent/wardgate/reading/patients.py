"""Problems that show only when a patient's rows are seen together."""

from functools import cached_property

import numpy as np

from wardgate.reading.converting import is_known, nothing
from wardgate.reading.dates import as_moments
from wardgate.reading.folding import carry
from wardgate.reading.hashing import has_repeats, hash_patients, hash_values, mix, numbered, occurrences
from wardgate.reading.identifiers import SAMPLE_ROWS, Rank, groups_people, rank
from wardgate.reading.matching import Matching
from wardgate.reading.problems import ProblemLog
from wardgate.reading.request import Request
from wardgate.reading.scanning import Scan
from wardgate.study.schema import Study
from wardgate.study.spelling import shown
from wardgate.study.variables import CategorySpec, DateSpec
from wardgate_gate.arrays import Array

# A variable that the study does not call fixed is still pointed out, if it changes in so few of so many patients.
SELDOM, MIN_FOLLOWED = 0.02, 50
CHANCE = 0.001  # of the rows
MAX_SCREENED = 200_000  # rows


def identify_rows(scan: Scan, request: Request, study: Study, log: ProblemLog) -> Array:
    """Each row's hash, from its patient and, if that leaves ties, the study's values. Exact copies are reported."""
    rest, scan.rest = scan.rest, None
    if scan.patient is not None and not has_repeats(scan.patient):
        return mix(scan.patient)
    columns = [scan.values[name] for name in sorted(scan.values)]
    content = hash_values(columns if scan.patient is None else [*columns, scan.patient], len(scan.rows))
    if not has_repeats(content):
        return content
    at_site = content if scan.site is None else mix(content) + scan.site
    # Without their identifiers, all of the patients' rows would look like one another's.
    identified = scan.patient is not None or not request.patient_column or request.matching.one_row_each
    if identified:
        _check_copies(scan, (occurrences(at_site + rest) > 0) & ~scan.dropped, study, log)
    return numbered(content, occurrences(at_site))


def _check_copies(scan: Scan, copies: Array, study: Study, log: ProblemLog) -> None:
    if copies.any():
        kind, advice = ("duplicate-row", "Correct the export.")
        if scan.patient is None:
            kind, advice = "identical-rows", "With no patient column, each counts as a patient of its own."
        problem = log.add(kind, "", "", "An earlier row is repeated exactly", advice)
        problem.include_rows(scan.rows[copies])
        if study.rows.keep in ("first", "last"):
            problem.tolerated, problem.advice = True, "The study takes only one of a patient's rows."
        elif study.patient and study.rows.keep == "all" and _by_chance(scan, copies):
            problem.tolerated, problem.advice = True, "So few may be chance, and are kept."
        if problem.action == "drop" or problem.blocks:
            scan.dropped |= copies


def check_other_identifiers(scan: Scan, study: Study, log: ProblemLog) -> None:
    """Report a column that seems to identify people, and by which several of the supposed patients are one."""
    identifiers, unused, scan.identifiers, scan.unused = scan.identifiers, scan.unused, {}, {}
    for column, hashes in identifiers.items():
        if _report_repeats(scan, column, hashes, log):
            return
    if not unused or (scan.patient_column and rank(scan.patient_column) >= Rank.RECORD):
        return
    first = slice(SAMPLE_ROWS)
    if scan.patient_column and rank(scan.patient_column) > Rank.ENCOUNTER and has_repeats(_patient_key(scan)[first]):
        return  # it joins rows itself, so it does not number encounters
    known = {name: is_known(values[first], study.variables[name]) for name, values in scan.values.items()}
    traits = [np.where(flags, scan.values[name][first], np.nan) for name, flags in known.items()]
    for column, cells in unused.items():
        if column in identifiers or not groups_people(column, cells, traits, scan.site):
            continue
        if _report_repeats(scan, column, (hash_patients(cells) * ~cells.lacking)[cells.index], log):
            return


def _report_repeats(scan: Scan, column: str, hashes: Array, log: ProblemLog) -> bool:
    """The hashes are those of the file's first rows, or of all."""
    rows = np.flatnonzero((hashes != 0) & ~scan.dropped[: len(hashes)])
    key = hashes[rows] if scan.site is None else mix(hashes[rows]) + scan.site[rows]
    repeated = occurrences(key) > 0
    if scan.patient is not None and repeated.any():
        repeated &= occurrences(mix(key) + scan.patient[rows]) == 0
    if not repeated.any():
        return False
    counted_as = f"has another {shown(scan.patient_column)}" if scan.patient_column else "would count as another person"
    cause = (
        f"Column {shown(column)} seems to identify patients, and repeats an earlier row's where the row {counted_as}"
    )
    advice = "If it does, name it as the column that identifies a patient. Keep the rows only if it does not."
    log.add("repeated-identifier", "", column, cause, advice, patient=column).include_rows(scan.rows[rows[repeated]])
    return True


def _by_chance(scan: Scan, copies: Array) -> bool:
    """Two visits can agree in everything. A faulty export repeats many rows, or all of a patient's."""
    if scan.patient is None or copies.mean() > CHANCE:
        return False
    key = _patient_key(scan)
    theirs, repeated = np.unique(key[copies], return_counts=True)
    return bool((2 * repeated < np.unique(key[np.isin(key, theirs)], return_counts=True)[1]).all())


def _distinct(hashes: Array) -> int:
    return int(np.count_nonzero(np.diff(np.sort(hashes))))


def _patient_key(scan: Scan) -> Array:
    """Patient numbers may repeat across a rehearsal's sites."""
    assert scan.patient is not None
    return scan.patient if scan.site is None else mix(scan.patient) + scan.site


class Patients:
    """The rows that are still in, by patient."""

    def __init__(self, scan: Scan, study: Study, matching: Matching, log: ProblemLog) -> None:
        self._scan, self._study, self._log = scan, study, log
        self._key = _patient_key(scan)
        self._keep = study.rows.keep if study.patient and not matching.one_row_each else "one"

    def count(self) -> int:
        return _distinct(self._key[~self._scan.dropped]) + (not self._scan.dropped.all())

    @cached_property
    def _sorted(self) -> tuple[Array, Array]:
        return self._group(np.flatnonzero(~self._scan.dropped))

    def _group(self, rows: Array) -> tuple[Array, Array]:
        """The rows by patient, and each one's patient numbered from 0."""
        order = rows[np.argsort(self._key[rows])]
        key = self._key[order]
        return order, np.cumsum(np.append(False, key[1:] != key[:-1])[: len(key)])

    def _changes(self, name: str, order: Array, patient: Array) -> tuple[Array, int]:
        """The patients whose known values differ, and how many have two or more to compare."""
        values, spec = self._scan.values[name][order], self._study.variables[name]
        known = is_known(values, spec)
        values, patient = values[known], patient[known]
        same_patient = patient[1:] == patient[:-1]
        followed = np.count_nonzero(same_patient & ~np.append(False, same_patient[:-1])[: len(same_patient)])
        changed = patient[1:][same_patient & (values[1:] != values[:-1])]  # in order
        return changed[np.diff(changed, prepend=-1) > 0], int(followed)

    def check_trait(self, name: str) -> None:
        """A fixed variable's value is carried to the patient's rows that lack it."""
        self._check_changes(name)
        if (spec := self._study.variables[name]).fixed:
            carry(self._scan.values[name], spec, *self._sorted)

    def _check_changes(self, name: str) -> None:
        scan, spec = self._scan, self._study.variables[name]
        if not spec.fixed and not (self._seems_fixed(name, *self._screened) and self._seems_fixed(name, *self._sorted)):
            return
        order, patient = self._sorted
        if not len(changed := self._changes(name, order, patient)[0]):
            return
        theirs = np.isin(patient, changed)
        rows, patient, values = order[theirs], patient[theirs], scan.values[name]
        kind, advice = ("changed-trait", "Correct the export.") if spec.fixed else ("seldom-changes", "Is that right?")
        cause = f"{name} changes within {len(changed):,} patient{'s' * (len(changed) > 1)}"
        problem = self._log.add(kind, name, "", cause, advice)
        problem.include_rows(scan.rows[np.sort(rows)], self._as_written(name, np.sort(rows)))
        if problem.action == "missing":
            values[rows] = nothing(spec)
        elif problem.action == "drop":
            scan.dropped[rows] = True
        elif problem.action == "first":
            lacking = ~is_known(values[rows], spec)
            when = scan.values.get(self._study.rows.order_by or "", scan.rows)[rows]
            in_order = rows[np.lexsort((rows, when, lacking, patient))]
            values[rows] = values[in_order[np.searchsorted(patient, patient)]]

    @cached_property
    def _screened(self) -> tuple[Array, Array]:
        """All the rows of some of the patients."""
        one_in = np.uint64(len(self._key) // MAX_SCREENED + 1)
        order, patient = self._group(np.flatnonzero((self._key % one_in == 0) & ~self._scan.dropped))
        several = np.bincount(patient)[patient] > 1
        return order[several], patient[several]

    def _seems_fixed(self, name: str, order: Array, patient: Array) -> bool:
        changed, followed = self._changes(name, order, patient)
        return followed >= MIN_FOLLOWED and 0 < len(changed) <= SELDOM * followed

    def _as_written(self, name: str, rows: Array) -> Array | list[str]:
        spec, values = self._study.variables[name], self._scan.values[name][rows]
        if isinstance(spec, CategorySpec):
            return np.array([*spec.levels, ""])[values].tolist()
        return np.datetime_as_string(as_moments(values), "D").tolist() if isinstance(spec, DateSpec) else values

    def check_identifiers(self) -> None:
        """Letter case is ignored, so that a patient is the same however a file is saved; but it may have mattered."""
        scan, written, self._scan.as_written = self._scan, self._scan.as_written, None
        assert written is not None
        if _distinct(written := mix(written) + self._key) == _distinct(self._key):
            return
        if (respelled := (occurrences(self._key) > 0) & (occurrences(written) == 0) & ~scan.dropped).any():
            cause = "An identifier differs from an earlier one only in letter case"
            advice = "Keeping them makes them one patient. If they are two, export identifiers that differ by more."
            self._log.add("cased-patient", "", "", cause, advice).include_rows(scan.rows[respelled])

    def check_rows(self) -> None:
        scan, (keep, order_by) = self._scan, (self._keep, self._study.rows.order_by)
        if keep == "all":
            return
        rows = np.flatnonzero(~scan.dropped)
        if keep == "one":
            kind, key = "duplicate-patient", self._key[rows]
            cause, advice = (
                "Each patient should have one row, but an earlier row's patient recurs",
                "Export the one row that the study means, or ask the coordinator to amend the study.",
            )
        else:
            when = scan.values[order_by or ""][rows].astype(float).view(np.uint64)
            kind, key = "tied-rows", mix(self._key[rows]) ^ when
            cause = f"A patient has the same {order_by} as in an earlier row"
            advice = f"Where that is their {keep}, one of those rows is taken at random."
        if len(later := rows[occurrences(key) > 0]):
            problem = self._log.add(kind, "", "", cause, advice)
            problem.include_rows(scan.rows[later])
            if problem.action == "drop":
                scan.dropped[later] = True
