"""Merge a variable's thin levels or bins into groups of no patients, or of at least k.

A merged group also swallows the empty codes in its reach. Otherwise its label would say which codes
are occupied, and a group of eleven codes and eleven patients would give away every count.
"""

from collections.abc import Sequence

import numpy as np

from wardgate_gate.arrays import Array
from wardgate_gate.cohort.rows import Rows
from wardgate_gate.variables import Number

Groups = tuple[tuple[int, ...], ...]


class _Support:
    """Distinct patients behind any set of codes, among all the rows and within each subset."""

    def __init__(self, rows: Rows, name: str, k: int, subsets: Sequence[Array]) -> None:
        self._k = k
        codes, size = rows.codes(name), rows.variables[name].missing_code + 1
        chosen: list[slice | Array] = [slice(None), *subsets]
        self._has = np.zeros((len(chosen), size, rows.patients), bool) if rows.patients < len(rows) else None
        if self._has is None:
            self._alone = [np.bincount(codes[subset], minlength=size).tolist() for subset in chosen]
            return
        for table, subset in zip(self._has, chosen, strict=True):
            table[codes[subset], rows.patient[subset]] = True
        self._alone = [[int(np.count_nonzero(patients)) for patients in table] for table in self._has]

    def _sizes(self, codes: list[int]) -> list[int]:
        if len(codes) == 1:
            return [alone[codes[0]] for alone in self._alone]
        occupied = [code for code in codes if self._alone[0][code]]
        if self._has is None or len(occupied) < 2:  # no patient can be counted twice
            return [sum(alone[code] for code in occupied) for alone in self._alone]
        return [int(np.count_nonzero(table[occupied].any(axis=0))) for table in self._has]

    def size(self, codes: list[int]) -> int:
        return self._sizes(codes)[0]

    def enough(self, codes: list[int]) -> bool:
        return min(self._sizes(codes)) >= self._k


def merge_thin(rows: Rows, name: str, k: int, subsets: Sequence[Array] = ()) -> Groups:
    """Groups that cover every code. Each subset of the rows must fill an occupied group too."""
    variable = rows.variables[name]
    support = _Support(rows, name, k, subsets)
    missing = variable.missing_code
    is_number = isinstance(variable, Number)
    merge = _merge_runs if isinstance(variable, Number) or variable.ordered else _merge_unordered
    groups = merge(list(range(missing)), support)
    if not is_number:
        groups = [part for group in groups for part in ([group] if support.size(group) else [[c] for c in group])]
    largest = max(groups, key=support.size)
    lacking, having = support.size([missing]), support.size(largest)
    if lacking and having and not (support.enough([missing]) and support.enough(largest)):
        largest.append(missing)
    else:
        groups.append([missing])
    return tuple(sorted(tuple(sorted(group)) for group in groups))


def _merge_runs(codes: list[int], support: _Support) -> list[list[int]]:
    groups: list[list[int]] = []
    run: list[int] = []
    for code in codes:
        if run and support.enough([code]) and not support.size(run):
            groups.append(run)
            run = []
        run.append(code)
        if support.enough(run):
            groups.append(run)
            run = []
    # The last merged group runs to the end of the range, or its edge would be the maximum.
    if run and groups and (support.size(run) or len(groups[-1]) > 1):
        groups[-1] += run
    elif run:
        groups.append(run)
    return groups


def _merge_unordered(codes: list[int], support: _Support) -> list[list[int]]:
    pool = [code for code in codes if not support.enough([code])]
    if not support.size(pool):
        return [[code] for code in codes]
    others = sorted((code for code in codes if code not in pool), key=lambda code: support.size([code]))
    if others and not support.enough(pool):
        pool.append(others.pop(0))
    return [pool, *([code] for code in others)]


def group_of_code(groups: Groups) -> Array:
    """A lookup from code to the position of its group."""
    lookup = np.empty(sum(map(len, groups)), np.intp)
    for position, group in enumerate(groups):
        lookup[list(group)] = position
    return lookup
