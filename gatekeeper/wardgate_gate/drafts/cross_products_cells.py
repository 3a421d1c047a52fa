"""The counts that cross-products imply, and the support of their columns."""

from collections.abc import Sequence
from itertools import combinations, combinations_with_replacement

import numpy as np

from wardgate_gate.arrays import Array
from wardgate_gate.cohort.frozen import Cohort
from wardgate_gate.cohort.rows import Rows
from wardgate_gate.drafts.base import SIT_OUT, Context, is_thin
from wardgate_gate.drafts.cells import no_implied_cell, no_thin_cell
from wardgate_gate.drafts.moments import spread_is_shared
from wardgate_gate.findings import Finding, Rule
from wardgate_gate.models.columns import Column, variables_of
from wardgate_gate.site.footprint import mix
from wardgate_gate.variables import Category

UNPREPARED = Rule("unprepared", "held", "the cohort was not prepared for this model's variables")
THIN_COLUMN = Rule("thin-column", "held", "a term of the model applies to too few patients")


def categories(names: frozenset[str], cohort: Cohort) -> list[str]:
    return sorted(name for name in names if isinstance(cohort.variables[name], Category))


def two_way_tables(names: frozenset[str], cohort: Cohort) -> set[frozenset[str]]:
    return {frozenset(pair) for pair in combinations(categories(names, cohort), 2)}


def cells_are_thick(context: Context, rows: Rows, columns: Sequence[Column], built: Array) -> list[Finding]:
    """`built` has a row for each of the columns."""
    cohort, k, names = context.cohort, context.k, variables_of(columns)
    codes = {name: rows.codes(name) for name in categories(names, cohort)}
    recoded = any(len(group) > 1 for name in codes for group in cohort.groups(name))
    if unprepared := UNPREPARED.check(
        recoded or any(cohort.train.lacks(name).any() for name in names),
        "Some patients lack a value of this model, or are in a merged level. Comparing these sums with "
        "the cohort table could count them.",
        SIT_OUT,
    ):
        return unprepared
    findings: list[Finding] = []
    for name in sorted(names - set(codes)):
        values = rows.values[name]
        findings += spread_is_shared(rows, values, name, k)
        if ((highest := values == values.max()) | (values == values.min())).all():  # an indicator in all but name
            codes[name] = highest
    # The product of two columns counts the cells of all the indicators in either.
    indicators = {column.uses.intersection(codes) for column in columns}
    tables = {first | second for first, second in combinations_with_replacement(indicators, 2)}
    for table in sorted(sorted(table) for table in tables if table and not any(table < other for other in tables)):
        findings += no_thin_cell(np.bincount(_occupied(rows, [codes[name] for name in table])), table, k)
    thin = {name for column, one in zip(columns, built, strict=True) if _has_few(rows, one, k) for name in column.uses}
    findings += THIN_COLUMN.check(
        thin,
        f"A term in {' and '.join(sorted(thin))} applies to fewer than {k} patients, so its sums describe only them.",
        "Hold this back, or ask the coordinator to remove that term, or to move its knots.",
    )
    return findings + no_implied_cell(context, two_way_tables(names, cohort))


def _has_few(rows: Rows, column: Array, k: int) -> bool:
    return bool(is_thin(rows.count(np.abs(column) > 1e-12 * np.abs(column).max()), k))


def _occupied(rows: Rows, codes: Sequence[Array]) -> Array:
    """A number for the cell, once for each patient in it."""
    cell = np.zeros(len(rows), np.uint64)
    for one in codes:
        cell = cell * 251 + one  # exact for the eight factors of two products
    new = np.concatenate([[True], (np.diff(cell) != 0) | (np.diff(rows.patient) != 0)])
    cells, numbered = np.unique(cell[new], return_inverse=True)
    pairs = np.sort(rows.patient[new] * len(cells) + numbered)
    return pairs[np.diff(pairs, prepend=-1) > 0] % len(cells)


def alike(rows: Rows, traits: Sequence[Array]) -> Array:
    """Number the patients so that those with the same set of rows share a number."""
    tags = np.zeros(len(rows), np.uint64)
    for trait in traits:
        tags = mix(mix(tags) ^ (trait + 0.0).view(np.uint64))
    return np.unique(rows.per_patient(mix(tags + np.uint64(1))), return_inverse=True)[1]
