"""Problems that show only when a patient's rows are seen together."""

from functools import cached_property

import numpy as np

from wardgate.reading.converting import is_known, missing_value
from wardgate.reading.dates import as_moments
from wardgate.reading.folding import carry
from wardgate.reading.hashing import count_distinct, has_repeats, hash_patients, hash_values, mix, numbered, occurrences
from wardgate.reading.identifiers import SAMPLE_ROWS, Rank, groups_people, rank
from wardgate.reading.problems import CORRECT
from wardgate.reading.scanning import Scan
from wardgate.study.schema import Study
from wardgate.study.spelling import shown
from wardgate.study.variables import CategorySpec, DateSpec
from wardgate_gate.arrays import Array
from wardgate_gate.words import counted

# A variable that the study does not call fixed is still pointed out, if it changes in so few of so many patients.
SELDOM, MIN_FOLLOWED = 0.02, 50
MAX_SCREENED = 200_000  # rows, in which such a variable is looked for first
CHANCE = 0.001  # the share of the rows that may be exact copies by chance


def identify_rows(scan: Scan, study: Study) -> Array:
    """Each row's hash, from its patient and, if that leaves ties, the study's values. Exact copies are reported."""
    if scan.patient is not None and not has_repeats(scan.patient):
        return mix(scan.patient)
    columns = [scan.values[name] for name in sorted(scan.values)]
    content = hash_values(columns if scan.patient is None else [*columns, scan.patient], len(scan.rows))
    at_site = scan.at_site(content)
    if not has_repeats(at_site):
        return content
    # Where the patient's column was not found, all of the patients' rows would look like one another's.
    if scan.patient is not None or not scan.request.patient_column or scan.request.matching.one_row_each:
        _check_copies(scan, (occurrences(at_site + scan.rest) > 0) & ~scan.dropped, study)
    return numbered(content, occurrences(at_site))


def _check_copies(scan: Scan, copies: Array, study: Study) -> None:
    if not copies.any():
        return
    kind, advice = "duplicate-row", CORRECT
    if scan.patient is None:
        kind, advice = "identical-rows", "With no patient column, each counts as a patient of its own."
    problem = scan.log.add(kind, "", "", "An earlier row is repeated exactly", advice)
    if study.rows.keep in ("first", "last"):
        problem.tolerated, problem.advice = True, "The study takes only one of a patient's rows."
    elif study.patient and study.rows.keep == "all" and _may_be_chance(scan, copies):
        problem.tolerated, problem.advice = True, "So few may be chance, and are kept."
    scan.report(problem, copies)
    if problem.blocks:  # so that they cause no further problems
        scan.dropped |= copies


def _may_be_chance(scan: Scan, copies: Array) -> bool:
    """Two visits can agree in everything. A faulty export repeats many rows, or all of a patient's."""
    if scan.patient is None or copies.mean() > CHANCE:
        return False
    key = scan.at_site(scan.patient)
    theirs, repeated = np.unique(key[copies], return_counts=True)
    return bool((2 * repeated < np.unique(key[np.isin(key, theirs)], return_counts=True)[1]).all())


def check_other_identifiers(scan: Scan) -> None:
    """Report a column that seems to identify people, and by which several of the supposed patients are one."""
    if any(_report_repeats(scan, column, hashes) for column, hashes in scan.identifiers.items()) or not scan.unused:
        return
    if scan.patient_column and scan.patient is not None:
        joins_rows = has_repeats(scan.at_site(scan.patient[:SAMPLE_ROWS]))  # so it does not number encounters
        if rank(scan.patient_column) >= (Rank.UNKNOWN if joins_rows else Rank.RECORD):
            return
    sample = {name: values[:SAMPLE_ROWS] for name, values in scan.values.items()}
    traits = [np.where(is_known(sample[name], scan.request.variables[name]), sample[name], np.nan) for name in sample]
    for column, cells in scan.unused.items():
        is_likely = column not in scan.identifiers and groups_people(column, cells, traits, scan.site)
        if is_likely and _report_repeats(scan, column, (hash_patients(cells) * ~cells.lacking)[cells.index]):
            return


def _report_repeats(scan: Scan, column: str, hashes: Array) -> bool:
    """Whether there were any. The hashes are those of the file's first rows, or of all, and 0 for a blank."""
    rows = np.flatnonzero((hashes != 0) & ~scan.dropped[: len(hashes)])
    key = scan.at_site(hashes)[rows]
    repeated = occurrences(key) > 0
    if scan.patient is not None:
        repeated &= occurrences(mix(key) + scan.patient[rows]) == 0
    if not repeated.any():
        return False
    counted_as = f"has another {shown(scan.patient_column)}" if scan.patient_column else "would count as another person"
    cause = (
        f"Column {shown(column)} seems to identify patients, and repeats an earlier row's where the row {counted_as}"
    )
    advice = "If it does, name it as the column that identifies a patient. Keep the rows only if it does not."
    scan.report(scan.log.add("repeated-identifier", "", column, cause, advice, patient=column), rows[repeated])
    return True


class Patients:
    """The rows that are still in, by patient."""

    def __init__(self, scan: Scan, study: Study) -> None:
        assert scan.patient is not None
        self._scan, self._study, self._key = scan, study, scan.at_site(scan.patient)

    def count(self) -> int:
        return count_distinct(self._key[~self._scan.dropped])

    @cached_property
    def _everyone(self) -> tuple[Array, Array]:
        return self._group(~self._scan.dropped)

    @cached_property
    def _screened(self) -> tuple[Array, Array]:
        """All the rows of some of the patients who have several."""
        one_in = len(self._key) // MAX_SCREENED + 1
        rows, patient = self._group((self._key % one_in == 0) & ~self._scan.dropped)
        several = np.bincount(patient)[patient] > 1
        return rows[several], patient[several]

    def _group(self, flags: Array) -> tuple[Array, Array]:
        """The flagged rows by patient, and each one's patient numbered from 0."""
        rows = np.flatnonzero(flags)[np.argsort(self._key[flags])]
        key = self._key[rows]
        return rows, np.cumsum(np.diff(key, prepend=key[:1]).clip(max=1).astype(np.intp))

    def _changes(self, name: str, rows: Array, patient: Array) -> tuple[Array, int]:
        """The patients whose known values differ, and how many have two or more to compare."""
        values = self._scan.values[name][rows]
        known = is_known(values, self._study.variables[name])
        values, patient = values[known], patient[known]
        changed = patient[1:][(patient[1:] == patient[:-1]) & (values[1:] != values[:-1])]
        return changed[np.diff(changed, prepend=-1) > 0], int(np.count_nonzero(np.bincount(patient) > 1))

    def _seldom_changes(self, name: str, rows: Array, patient: Array) -> bool:
        changed, followed = self._changes(name, rows, patient)
        return followed >= MIN_FOLLOWED and 0 < len(changed) <= SELDOM * followed

    def check_trait(self, name: str) -> None:
        """A fixed variable's value is then carried to the patient's rows that lack it."""
        spec = self._study.variables[name]
        if spec.fixed:
            self._report_changes(name, "changed-trait", CORRECT)
            carry(self._scan.values[name], spec, *self._everyone)
        elif self._seldom_changes(name, *self._screened) and self._seldom_changes(name, *self._everyone):
            self._report_changes(name, "seldom-changes", "Is that right?")

    def _report_changes(self, name: str, kind: str, advice: str) -> None:
        scan, spec, (rows, patient) = self._scan, self._study.variables[name], self._everyone
        changed = self._changes(name, rows, patient)[0]
        if not len(changed):
            return
        theirs = np.isin(patient, changed)
        rows, patient, values = rows[theirs], patient[theirs], scan.values[name]
        problem = scan.log.add(kind, name, "", f"{name} changes within {counted(len(changed), 'patient')}", advice)
        scan.report(problem, np.sort(rows), self._spelled(name, np.sort(rows)))
        if problem.action == "missing":
            values[rows] = missing_value(spec)
        elif problem.action == "first":
            when = scan.values.get(self._study.rows.order_by or "", scan.rows)[rows]
            in_order = rows[np.lexsort((rows, when, ~is_known(values[rows], spec), patient))]
            values[rows] = values[in_order[np.searchsorted(patient, patient)]]

    def _spelled(self, name: str, rows: Array) -> Array | list[str]:
        spec, values = self._study.variables[name], self._scan.values[name][rows]
        if isinstance(spec, CategorySpec):
            return np.array([*spec.levels, ""])[values].tolist()
        return np.datetime_as_string(as_moments(values), "D").tolist() if isinstance(spec, DateSpec) else values

    def check_letter_case(self) -> None:
        """Letter case is ignored, so that a patient is the same however a file is saved; but it may have mattered."""
        scan = self._scan
        assert scan.patient_with_case is not None
        with_case = scan.at_site(scan.patient_with_case)
        if count_distinct(with_case) == count_distinct(self._key):
            return
        respelled = (occurrences(self._key) > 0) & (occurrences(with_case) == 0) & ~scan.dropped
        if respelled.any():
            cause = "An identifier differs from an earlier one only in letter case"
            advice = "Keeping them makes them one patient. If they are two, export identifiers that differ by more."
            scan.report(scan.log.add("cased-patient", "", "", cause, advice), respelled)

    def check_rows(self) -> None:
        """Where the study takes one row of each patient, it must be clear which."""
        scan, keep, order_by = self._scan, self._study.rows.keep, self._study.rows.order_by
        rows = np.flatnonzero(~scan.dropped)
        if keep == "one" or not self._study.patient or scan.request.matching.one_row_each:
            kind, key = "duplicate-patient", self._key[rows]
            cause = "Each patient should have one row, but an earlier row's patient recurs"
            advice = "Export the one row that the study means, or ask the coordinator to amend the study."
        elif keep == "all":
            return
        else:
            when = scan.values[order_by or ""][rows].astype(float).view(np.uint64)
            kind, key = "tied-rows", mix(self._key[rows]) ^ when
            cause = f"A patient has the same {order_by} as in an earlier row"
            advice = f"Where that is their {keep}, one of those rows is taken at random."
        later = rows[occurrences(key) > 0]
        if len(later):
            scan.report(scan.log.add(kind, "", "", cause, advice), later)
