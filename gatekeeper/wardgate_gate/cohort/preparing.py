"""From an extract to the study's one cohort: selected, split, and otherwise left as it is."""

from collections.abc import Callable, Mapping, MutableMapping
from dataclasses import dataclass, replace

import numpy as np

from wardgate_gate.arrays import Array
from wardgate_gate.cohort.criteria import PARTS, Criteria, Criterion, Part
from wardgate_gate.cohort.frozen import Change, Cohort, Preparation
from wardgate_gate.cohort.rows import Rows, by_column
from wardgate_gate.secret import keyed
from wardgate_gate.variables import Category, Number


@dataclass(frozen=True, eq=False)
class Extract:
    """A site's file, read into the study's variables. Every array has one entry a row."""

    variables: Mapping[str, Number | Category]
    values: MutableMapping[str, Array]  # float64 with NaN, or uint8 codes with missing last
    sources: Mapping[str, str]  # variable → the column that it comes from, case-folded
    row_hash: Array  # uint64, of all the row's values and its occurrence among identical rows
    patient_hash: Array | None  # uint64, of the patient's identifier
    position: Array  # among the file's data rows, from 0
    once: bool = False  # whether preparing it empties `values`, so that no column is held twice


def prepare(extract: Extract, criteria: Criteria, k: int, secret: bytes) -> Cohort:
    changes: list[Change] = []
    row_key = keyed(secret, extract.row_hash)
    key = row_key if extract.patient_hash is None else keyed(secret, extract.patient_hash)
    whole = Rows(extract.variables, extract.values, key, row_key, extract.position)
    chosen, extracted = _select(whole, criteria, changes)
    parts = _gather(whole, chosen, extract.values.pop if extract.once else extract.values.__getitem__)
    preparation = Preparation(
        k=k,
        variables=dict(extract.variables),
        sources=dict(extract.sources),
        repeated=parts["train"].patients < len(parts["train"]),
        extracted=extracted,
        changes=tuple(changes),
    )
    return Cohort(preparation, parts)


def _select(whole: Rows, criteria: Criteria, changes: list[Change]) -> tuple[dict[Part, Array], int]:
    """Order, filter and split by index, so that each column is copied once."""
    key, row_key = whole.key, whole.row_key
    order_by = criteria.order_by or next((needs.order_by for needs in criteria.needs if needs.order_by), None)
    order = np.argsort(key)
    chosen = Rows({}, {}, in_order := key[order], in_order, order)
    extracted = chosen.patients
    if extracted < len(chosen) and order_by:
        chosen = replace(chosen, position=np.lexsort((row_key, whole.values[order_by], key)))
    elif extracted < len(chosen):  # each patient's rows as the file has them, sooner than a stable sort would give
        chosen = replace(chosen, position=np.sort(chosen.patient * len(order) + order) % len(order))
    for criterion in criteria.eligibility:
        before, chosen = chosen.patients, chosen.take(criterion.met_by(whole)[chosen.position])
        subject = criterion.describe(whole.variables)
        changes.append(Change(action="ineligible", subject=subject, patients=before - chosen.patients))
    if criteria.keep != "all" and len(chosen):
        if order_by:  # an undated row is neither the first nor the last, unless the patient has no other
            dated = ~whole.lacks(order_by)[chosen.position]
            chosen = chosen.take(dated | ~chosen.per_patient(dated)[chosen.patient])
        lasts = np.append(chosen.starts[1:], len(chosen)) - 1
        chosen = chosen.take(chosen.starts if criteria.keep == "first" else lasts)
    meets = {
        part: rule.met_by(whole)[chosen.first.position]
        for part in PARTS[1:]
        if isinstance(rule := getattr(criteria.split, part), Criterion)
    }
    assigned = criteria.split.assign(chosen.first.key, meets)[chosen.patient]
    if criteria.evaluate_only:
        assigned[:] = PARTS.index("test")
    return {part: chosen.position[assigned == code] for code, part in enumerate(PARTS)}, extracted


def _gather(whole: Rows, chosen: Mapping[Part, Array], column: Callable[[str], Array]) -> dict[Part, Rows]:
    def split(name: str) -> dict[Part, Array]:
        values = column(name)
        return {part: values.take(index) for part, index in chosen.items()}

    columns = dict(zip(names := list(whole.values), by_column(split, names, len(whole)), strict=True))
    return {
        part: whole.only().take(index).with_values({name: its[part] for name, its in columns.items()})
        for part, index in chosen.items()
    }
