"""Rules on the cells of tables, whether a table is released outright or follows from sums or a model."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from wardgate_gate.arrays import Array
from wardgate_gate.cohort.frozen import Cohort
from wardgate_gate.cohort.merging import group_of_code
from wardgate_gate.cohort.rows import Rows
from wardgate_gate.drafts.base import SIT_OUT, Context, is_thin
from wardgate_gate.findings import Finding, Rule
from wardgate_gate.words import counted

THIN_CELL = Rule("thin-cell", "held", "a count of too few patients would appear or follow")
IMPLIED_CELL = Rule("implied-cell", "held", "a count of too few patients would follow from several tables together")
FEWER_LEVELS = "Hold this back, or ask the coordinator for fewer levels or variables."


def tabulate(cohort: Cohort, rows: Rows, names: Sequence[str]) -> Array:
    """Distinct patients in each combination of the variables' frozen groups."""
    shape = [len(cohort.groups(name)) for name in names]
    axes = [group_of_code(cohort.groups(name))[rows.codes(name)] for name in names]
    return rows.tally(np.ravel_multi_index(axes, shape), int(np.prod(shape))).reshape(shape)


def no_thin_cell(counts: Array, names: Sequence[str], k: int) -> list[Finding]:
    thin = counts[is_thin(counts, k)]
    return THIN_CELL.check(
        thin.size,
        f"This gives away a table of {' by '.join(names)} with {counted(thin.size, 'group')} of under {k} patients, "
        f"the smallest {thin.min(initial=k)}. Someone who recognises one of them could learn more about that patient.",
        FEWER_LEVELS,
    )


def none_or_many_left_out(cohort: Cohort, covered: int, name: str) -> list[Finding]:
    """The cohort's size, less the exact number that a draft covers, counts those who lack its variable."""
    return THIN_CELL.check(
        is_thin(lacking := cohort.train.patients - covered, cohort.k),
        f"Subtracting the number of patients in this from the cohort's size would show that {lacking} lack {name}.",
        SIT_OUT,
    )


def no_implied_cell(context: Context, pairs: set[frozenset[str]]) -> list[Finding]:
    """Two-way tables that close a loop can fix the cells of a larger table that nobody released."""
    if not pairs:
        return []
    cohort = context.cohort
    known = set[frozenset[str]]().union(*(draft.tables(cohort) for draft in context.earlier()))
    new, every = pairs - known, pairs | known
    names = sorted(frozenset[str]().union(*every))
    triples = [t for t in combinations(names, 3) if (sides := _sides(t)) <= every and sides & new]
    # Tables count patients at their first row, and sums count them at every row.
    units = dict.fromkeys((cohort.train, cohort.train.first))
    pinned = (t for t in triples for rows in units if _pins_thin_cell(tabulate(cohort, rows, t), cohort.k))
    found = next(pinned, ()) or (_long_loop(every) if new else ())
    return IMPLIED_CELL.check(
        found,
        f"Together, the two-way tables of {', '.join(found)} could give away a count of fewer "
        f"than {cohort.k} patients, by adding and subtracting cells.",
        FEWER_LEVELS,
    )


def _sides(names: Sequence[str] | set[str]) -> set[frozenset[str]]:
    return {frozenset(pair) for pair in combinations(names, 2)}


def _pins_thin_cell(table: Array, k: int) -> bool:
    """A cell is safe if patients can be swapped through it without changing any two-way table."""
    occupied = table > 0
    for a, b, c in np.argwhere(is_thin(table, k)):
        # Over every opposite corner: the other three corners of this cell's sign, or all four of the other sign.
        lower = occupied[:, :, c, None] & occupied[:, None, b, :] & occupied[None, a, :, :]
        higher = occupied & occupied[:, b, c, None, None] & occupied[a, :, c, None] & occupied[a, b, :]
        moves = lower | higher
        moves[a], moves[:, b], moves[:, :, c] = False, False, False
        if not moves.any():
            return True
    return False


def _long_loop(pairs: set[frozenset[str]]) -> tuple[str, ...]:
    """The variables on loops of four or more tables with no shortcut, whose cells the gate cannot bound."""
    left = set[str]().union(*pairs)
    while simple := next(
        (name for name in left if _sides({other for other in left if {name, other} in pairs}) <= pairs), None
    ):
        left.remove(simple)
    return tuple(sorted(left))
