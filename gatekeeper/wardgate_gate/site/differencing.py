"""Whether a new release could be subtracted from earlier ones to leave a few patients.

Every released count is a set of patients. A recipient can add and subtract any sets whose relation they know: those
defined on the same columns, or on the columns that chose the cohorts. So the test is whether a combination that the
new sets make possible involves only a handful of patients.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from wardgate_gate.arrays import Array
from wardgate_gate.cohort.criteria import Part
from wardgate_gate.cohort.frozen import Cohort
from wardgate_gate.drafts.base import Draft, is_thin
from wardgate_gate.drafts.isolation import span
from wardgate_gate.findings import Finding, Rule
from wardgate_gate.site.footprint import Footprint, Margin, mix
from wardgate_gate.trust.store import Store

NEAR_COHORT = Rule("near-cohort", "held", "the cohort differs from an earlier release by only a few patients")
NEAR_CELL = Rule("near-cell", "held", "a group differs from one in an earlier release by only a few patients")
CHANGED_VALUES = Rule("changed-values", "held", "a few patients' values changed since an earlier release")
_REMEDY = "Hold this back, or use exactly the earlier extract, criteria and groups."

Released = list[tuple[Footprint, Margin]]


class Memory:
    """The site's footprints, seen from one cohort."""

    def __init__(self, store: Store, cohort: Cohort, cohort_id: str) -> None:
        self._store, self._cohort, self._prefix = store, cohort, f"{cohort_id}/"
        self._cohort_findings: dict[Part, list[Finding]] = {}
        self._grown: set[Part] = set()

    @cached_property
    def _all(self) -> dict[str, Footprint]:
        stored = self._store.keys("footprint")
        return {name: Footprint.from_bytes(self._store.get("footprint", name) or b"") for name in stored}

    def _own(self, part: Part) -> Footprint:
        if self._prefix + part not in self._all:
            self._all[self._prefix + part] = Footprint.of(self._cohort, part)
        return self._all[self._prefix + part]

    def _margins(self, draft: Draft) -> tuple[Part, list[Margin]]:
        part, names = draft.describes
        pairs = sorted(tuple(sorted(pair)) for pair in draft.tables(self._cohort))
        return part, [*((name,) for name in sorted(names)), *pairs]

    def remember(self, draft: Draft) -> None:
        """Count it as released from now on. Only `save` makes that last."""
        part, margins = self._margins(draft)
        if new := {(), *margins} - (own := self._own(part)).margins:
            own.margins.update(new)
            self._grown.add(part)

    def save(self) -> None:
        for part in self._grown:
            own = self._own(part)
            own.measure(self._cohort, part, {name for margin in own.margins for name in margin})
            self._store.put("footprint", self._prefix + part, own.to_bytes())

    def check(self, draft: Draft) -> list[Finding]:
        part, margins = self._margins(draft)
        k, own = self._cohort.k, self._own(part)
        if len(own.key) < k:
            return []
        if part not in self._cohort_findings:
            self._cohort_findings[part] = NEAR_COHORT.check(
                self._exposes(part, (), []),
                f"These patients differ from those of earlier releases by fewer than {k}. "
                "Subtracting one release from another would describe those few.",
                _REMEDY,
            )
        findings = list(self._cohort_findings[part])
        for position, margin in enumerate(margins if not findings else ()):
            findings += NEAR_CELL.check(
                self._exposes(part, margin, [(), *own.margins, *margins[:position]]),
                f"A group of {' by '.join(margin)} differs by fewer than {k} patients from what was already "
                "released. Subtracting would count those few.",
                _REMEDY,
            ) or CHANGED_VALUES.check(
                len(margin) == 1 and any(is_thin(changed, k) for changed in self._changed(part, margin[0])),
                f"Fewer than {k} patients' {margin[0]} changed since an earlier release. Comparing would show how.",
                _REMEDY,
            )
        return findings

    def _others(self, part: Part) -> list[Footprint]:
        """This cohort's other parts matter only where some other cohort spans them."""
        if all(label.startswith(self._prefix) for label in self._all):
            return []
        for label, footprint in self._all.items():
            if label.startswith(self._prefix):
                its_part: Part = label.removeprefix(self._prefix)  # type: ignore[assignment]
                footprint.measure(self._cohort, its_part, {name for margin in footprint.margins for name in margin})
        return [other for label, other in self._all.items() if other.margins and label != self._prefix + part]

    @cached_property
    def _twinned(self) -> set[str]:
        """Variables that share their column with another, as a number does with its bands."""
        sources = self._cohort.preparation.sources
        columns = list(sources.values())
        return {name for name, column in sources.items() if columns.count(column) > 1}

    def _exposes(self, part: Part, margin: Margin, alongside: list[Margin]) -> bool:
        own, others = self._own(part), self._others(part)
        if not others and self._twinned.isdisjoint(margin):
            return False
        own.measure(self._cohort, part, {name for one in (margin, *alongside) for name in one})
        released: Released = [(other, one) for other in others for one in other.margins]
        released += [(own, one) for one in set(alongside) - {margin}]
        return any(
            universe.exposes([(f, m) for f, m in released if f.columns(m) <= columns], (own, margin), self._cohort.k)
            for universe in _universes(own, others)
            for columns in _related_columns(own, margin, others, released)
        )

    def _changed(self, part: Part, name: str) -> Iterator[int]:
        """For each earlier release of this number, how many of the same patients now have another value."""
        own, source = self._own(part), self._cohort.preparation.sources[name]
        for other in self._others(part):
            for old in (old for old in other.tags if other.sources[old] == source and name in own.tags):
                _, here, there = np.intersect1d(own.key, other.key, assume_unique=True, return_indices=True)
                yield int(np.count_nonzero(own.tags[name][here] != other.tags[old][there]))


def _related_columns(
    own: Footprint, margin: Margin, others: list[Footprint], released: Released
) -> set[frozenset[str]]:
    """Each set of columns on which a recipient could line the new table up with released ones."""
    core = own.columns(margin).union(*(footprint.selected_by for footprint in (own, *others) if others))
    tables = (footprint.columns(one) for footprint, one in released)
    return {own.columns(margin), core, *(core | table for table in tables if not margin or table & core)}


class _Universe:
    """Several footprints on one list of patients."""

    def __init__(self, footprints: list[Footprint], by: str) -> None:
        keys, places = np.unique(np.concatenate([getattr(one, by) for one in footprints]), return_inverse=True)
        ends = np.cumsum([len(one.key) for one in footprints])
        self._size, self._places = len(keys), dict(zip(footprints, np.split(places, ends[:-1]), strict=True))

    def _labelling(self, footprint: Footprint, margin: Margin) -> Array:
        """Each patient's cell, from 1, or 0 where they are not in the footprint."""
        cells = np.zeros(len(footprint.key), np.uint16)
        for name in margin:
            cells = cells * (int(footprint.cells[name].max(initial=0)) + 1) + footprint.cells[name]
        labelling = np.zeros(self._size, np.uint16)
        labelling[self._places[footprint]] = cells + 1
        return labelling

    def exposes(self, released: Released, added: tuple[Footprint, Margin], k: int) -> bool:
        """Whether the new sets let a recipient isolate a handful that the old ones did not."""
        new = self._labelling(*added)
        old = [self._labelling(*one) for one in released if one[0] in self._places]
        # An identical earlier table excuses nothing: new sums over it can still be subtracted from its neighbours.
        old = [labelling for labelling in old if not np.array_equal(labelling, new)]
        return bool(old) and (now := _handfuls([*old, new], k)) > 0 and now > _handfuls(old, k) + _handfuls([new], k)


def _universes(own: Footprint, others: list[Footprint]) -> Iterator[_Universe]:
    """Match patients by identifier where there is one, and by their row's content where any study lacked it."""
    identified = [other for other in others if other.has_identifiers]
    if own.has_identifiers:
        yield _Universe([own, *identified], "key")
    if not own.has_identifiers or len(identified) < len(others):
        yield _Universe([own, *others], "row_key")


def _handfuls(labellings: list[Array], k: int) -> int:
    """How many independent combinations of the sets involve only small groups of exposed patients."""
    signature = np.zeros(len(labellings[0]), np.uint64)
    for labelling in labellings:
        signature = mix(signature + labelling + np.uint64(1))
    _, example, sizes = np.unique(signature, return_index=True, return_counts=True)
    if sizes.min() >= k:
        return 0
    cells = [labelling[example] for labelling in labellings]
    members = np.hstack([column[:, None] == np.unique(column[column > 0]) for column in cells]).astype(float)
    basis = span(members * np.sqrt(sizes)[:, None])
    # Each patient of a set of fewer than k that can be isolated has at least this leverage.
    exposed = (sizes < k) & ((basis**2).sum(axis=1) / sizes >= (1 - 1e-9) / (k - 1))
    return basis.shape[1] - span(members[~exposed]).shape[1] if exposed.any() else 0
