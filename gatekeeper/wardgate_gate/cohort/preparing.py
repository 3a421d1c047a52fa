"""From an extract to the study's one cohort."""

from collections import Counter
from collections.abc import Callable, Mapping, MutableMapping
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from wardgate_gate.arrays import Array
from wardgate_gate.cohort.criteria import PARTS, Criteria, Criterion, Part
from wardgate_gate.cohort.frozen import Change, Cohort, Preparation
from wardgate_gate.cohort.merging import Groups, merge_thin
from wardgate_gate.cohort.rows import Rows, by_column
from wardgate_gate.errors import Refusal
from wardgate_gate.secret import keyed
from wardgate_gate.variables import Category, Number

MOST_LEFT_OUT = 0.05
MOST_READINGS = 4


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
    for column, readings in Counter(extract.sources.values()).items():
        if readings > MOST_READINGS:  # each says whether it was merged or filled in, and so whether a value occurs
            raise Refusal(
                f"The study makes {readings} variables from the column {column}. Comparing them could reveal single "
                f"patients' values, so {MOST_READINGS} are the most. Ask the coordinator to remove some."
            )
    changes: list[Change] = []
    row_key = keyed(secret, extract.row_hash)
    key = row_key if extract.patient_hash is None else keyed(secret, extract.patient_hash)
    whole = Rows(extract.variables, extract.values, key, row_key, extract.position)
    chosen, extracted = _select(whole, criteria, changes)
    parts = _gather(whole, chosen, extract.values.pop if extract.once else extract.values.__getitem__)
    train, share_left_out = _leave_out(parts["train"], criteria, k, changes)
    outcomes = sorted({name for needs in criteria.needs for name in needs.outcomes})
    for name, variable in train.variables.items():
        if isinstance(variable, Number) and name not in outcomes:
            train = _fill_number(train, name, k, changes)
    groups = _merge(train, outcomes, k)
    changes += _merges(train, groups, k)
    repeated = train.patients < len(train)
    tests = (*criteria.eligibility, criteria.split.validation, criteria.split.test)
    preparation = Preparation(
        k=k,
        variables=dict(extract.variables),
        sources=dict(extract.sources),
        selected_by=tuple(sorted({extract.sources[one.variable] for one in tests if isinstance(one, Criterion)})),
        drawn=not criteria.evaluate_only and any(isinstance(one, float) and one > 0 for one in tests),
        repeated=repeated,
        extracted=extracted,
        changes=tuple(changes),
        groups=groups,
        first_groups=_merge(train.first, outcomes, k) if repeated else groups,
        share_left_out=share_left_out,
    )
    return Cohort(preparation, {**parts, "train": train})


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


def _leave_out(train: Rows, criteria: Criteria, k: int, changes: list[Change]) -> tuple[Rows, float]:
    """Drop those whom recoding would misrepresent. Each drop can thin another cell, so repeat until none does."""
    for needs in criteria.needs:
        complete = train.having(*needs.inferential)
        if len(complete) < len(train):
            lost = train.patients - complete.patients
            changes.append(Change(action="incomplete", subject=", ".join(needs.inferential), patients=lost))
        train = complete
    complete_cases, thin = train.patients, 0
    while found := _next_to_drop(train, criteria, k):
        change, flags = found
        changes.append(change)
        thin += change.patients * (change.action == "thin-cell")
        train = train.take(~flags)
    return train, thin / max(complete_cases, 1)


def _next_to_drop(train: Rows, criteria: Criteria, k: int) -> tuple[Change, Array] | None:
    if train.patients < k:
        return None
    for needs in criteria.needs:
        for name in needs.outcomes:
            for flags in _ways_to_lack(train, name):
                if 0 < (lacking := train.count(flags)) < k:
                    return Change(action="no-outcome", subject=name, patients=lacking), flags
        covariates = [
            name
            for name in needs.inferential
            if name not in needs.outcomes and isinstance(train.variables[name], Category)
        ]
        for names in (*combinations(covariates, 1), *combinations(covariates, 2)):
            shape = [train.variables[name].missing_code + 1 for name in names]
            cells = np.ravel_multi_index([train.codes(name) for name in names], shape)
            in_thin_cell = train.tally(cells, int(np.prod(shape)))[cells] < k
            if in_thin_cell.any():
                change = Change(action="thin-cell", subject=" by ".join(names), patients=train.count(in_thin_cell))
                return change, train.per_patient(in_thin_cell)[train.patient]
    return None


def _ways_to_lack(train: Rows, outcome: str) -> list[Array]:
    """Rows without the outcome: all, those of patients who never have it, and of those who have it only later.

    Tables count a patient's first row and models their first known one, so each of these shows as a difference.
    """
    lacks = train.lacks(outcome)
    if not lacks.any():
        return []
    ever, at_first = train.per_patient(~lacks)[train.patient], ~lacks[train.starts][train.patient]
    return [lacks, ~ever, lacks & ever & ~at_first]


def _fill_number(train: Rows, name: str, k: int, changes: list[Change]) -> Rows:
    """Leave neither 1 to k−1 patients with the number, nor 1 to k−1 without it."""
    values, lacks = train.values[name], train.lacks(name)
    if not lacks.any() or lacks.all():
        return train
    if (having := train.count(~lacks)) < k:
        changes.append(Change(action="blanked", subject=name, patients=having))
        return train.with_values({name: np.full(len(train), np.nan)})
    fill = np.zeros(len(train), bool)
    if np.count_nonzero(lacks[train.starts]) < k:
        fill[train.starts] = lacks[train.starts]
    if train.count(lacks & ~fill) < k:
        fill = lacks
    if not fill.any():
        return train
    changes.append(Change(action="median", subject=name, patients=train.count(fill)))
    return train.with_values({name: np.where(fill, np.median(values[~lacks]), values)})


def _merge(rows: Rows, outcomes: list[str], k: int) -> dict[str, Groups]:
    # A model sees only the patients whose outcome is known, so a level must be thick among them too.
    known = {name: flags for name in outcomes if not (flags := ~rows.lacks(name)).all() and rows.count(flags) >= k}

    def merge(name: str) -> Groups:
        is_predictor = isinstance(rows.variables[name], Category) and name not in outcomes
        return merge_thin(rows, name, k, list(known.values()) if is_predictor else [])

    return dict(zip(rows.variables, by_column(merge, rows.variables, len(rows)), strict=True))


def _merges(train: Rows, groups: Mapping[str, Groups], k: int) -> list[Change]:
    return [
        Change(
            action="merged",
            subject=f"{name}: {variable.label(group)}",
            patients=train.count(np.isin(train.codes(name), group)),
        )
        for name, variable in train.variables.items()
        if isinstance(variable, Category) and train.patients >= k
        for group in groups[name]
        if len(group) > 1
    ]
