"""Which of a study's variables share a column, so that the gate can keep their exact totals from being subtracted."""

import math
from itertools import pairwise, permutations, product

from wardgate.study.schema import Study
from wardgate.study.spelling import plain, value_key
from wardgate.study.variables import CategorySpec, Spec
from wardgate_gate.statistics.sample import RECORDED

Pairs = tuple[tuple[int, int], ...]


def columns_of(study: Study, name: str) -> frozenset[str]:
    """The extract's columns that a variable comes from."""
    spec = study.variables[name]
    if not spec.inputs:
        return frozenset({plain(spec.column or name)})
    return frozenset[str]().union(*(columns_of(study, source) for source in spec.inputs))


def related(study: Study) -> dict[str, tuple[str, ...]]:
    """For each variable of the cohort, the others that come from the same columns."""
    alike: dict[frozenset[str], list[str]] = {}
    for name in study.gate_variables():
        alike.setdefault(columns_of(study, name), []).append(name)
    groups = [names for names in alike.values() if len(names) > 1]
    return {name: tuple(other for other in names if other != name) for names in groups for name in names}


def overlaps(study: Study) -> dict[str, dict[str, Pairs]]:
    """For each two variables with a column in common, the pairs of their codes that a patient could have."""
    columns = {name: columns_of(study, name) for name in study.gate_variables()}
    users: dict[str, list[str]] = {}
    for name, its_columns in columns.items():
        for column in sorted(its_columns):
            users.setdefault(column, []).append(name)
    found: dict[str, dict[str, Pairs]] = {}
    for name, other in (pair for names in users.values() for pair in permutations(names, 2)):
        specs, is_same = (study.variables[name], study.variables[other]), columns[name] == columns[other]
        found.setdefault(name, {})[other] = _possible(*specs) if is_same else ()
    return found


def _possible(own: Spec, other: Spec) -> Pairs:
    if not isinstance(other, CategorySpec):
        return ()
    if not isinstance(own, CategorySpec):  # its sum, less the other levels', could be solved for a thin level
        return tuple((RECORDED, code) for code in range(len(other.levels)))
    if own.bands and other.bands:
        first, second = (list(enumerate(pairwise((-math.inf, *spec.cuts, math.inf)))) for spec in (own, other))
        # Each band is its start and its end, and two overlap where each starts before the other ends.
        return tuple((i, j) for (i, a), (j, b) in product(first, second) if a[0] < b[1] and b[0] < a[1])
    if own.bands or other.bands:
        return tuple(product(range(len(own.levels)), range(len(other.levels))))
    codes, its_codes = _codes(own), _codes(other)
    pairs = {(code, its_codes[value]) for value, code in codes.items() if value in its_codes}
    return tuple(sorted(pairs - {(own.missing_code, other.missing_code)})) or ((0, 0),)


def _codes(spec: CategorySpec) -> dict[object, int]:
    codes: dict[object, int] = {value_key(value): spec.missing_code for value in spec.missing}
    return codes | {value_key(value): spec.levels.index(level) for value, level in spec.spellings().items()}
