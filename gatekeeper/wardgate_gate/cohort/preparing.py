"""From an extract to the study's one cohort: selected, split, and otherwise left as it is."""

from collections.abc import Mapping, MutableMapping
from dataclasses import dataclass

import numpy as np

from wardgate_gate.arrays import Array
from wardgate_gate.cohort.criteria import PARTS, Criteria, Criterion, Part
from wardgate_gate.cohort.frozen import Change, Cohort, Preparation
from wardgate_gate.cohort.rows import Rows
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
    row_key = keyed(secret, extract.row_hash)
    key = row_key if extract.patient_hash is None else keyed(secret, extract.patient_hash)
    whole = Rows(extract.variables, extract.values, key, row_key, extract.position)
    order_by = criteria.order_by or next((needs.order_by for needs in criteria.needs if needs.order_by), None)
    # `chosen` has no values, and its positions are among `whole`, so that each column is copied only once.
    order = _by_patient(whole, order_by)
    chosen = Rows({}, {}, key[order], row_key[order], order)
    extracted, changes = chosen.patients, []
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
    positions = _split(whole, chosen, criteria)
    parts = {part: whole.only().take(index) for part, index in positions.items()}
    for name in list(extract.values):
        column = extract.values.pop(name) if extract.once else extract.values[name]
        parts = {part: rows.with_values({name: column.take(positions[part])}) for part, rows in parts.items()}
    preparation = Preparation(
        k=k,
        variables=dict(extract.variables),
        sources=dict(extract.sources),
        repeated=parts["train"].patients < len(parts["train"]),
        extracted=extracted,
        changes=tuple(changes),
    )
    return Cohort(preparation, parts)


def _by_patient(whole: Rows, order_by: str | None) -> Array:
    """The order that puts each patient's rows together: by this variable, or else as the file has them."""
    if order_by:
        return np.lexsort((whole.row_key, whole.values[order_by], whole.key))
    return np.argsort(whole.key, kind="stable")


def _split(whole: Rows, chosen: Rows, criteria: Criteria) -> dict[Part, Array]:
    """The positions of each part's rows. A patient's first row decides for all."""
    rules = {part: getattr(criteria.split, part) for part in PARTS[1:]}
    first = chosen.first
    meets = {part: rule.met_by(whole)[first.position] for part, rule in rules.items() if isinstance(rule, Criterion)}
    assigned = criteria.split.assign(first.key, meets)[chosen.patient]
    if criteria.evaluate_only:
        assigned[:] = PARTS.index("test")
    return {part: chosen.position[assigned == code] for code, part in enumerate(PARTS)}
