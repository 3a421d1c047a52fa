"""Whom each release covered, and whether a new one could be subtracted from the old to leave a few patients.

Every released count is a set of patients. A recipient can add and subtract any of them, across studies, so the test is
whether a combination that the new sets make possible involves only a handful of patients.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import safetensors.numpy

from wardgate_gate.arrays import Array
from wardgate_gate.cohort.criteria import Part
from wardgate_gate.cohort.frozen import Cohort
from wardgate_gate.cohort.merging import group_of_code, merge_thin
from wardgate_gate.drafts.base import is_thin
from wardgate_gate.drafts.isolation import span
from wardgate_gate.findings import Finding, Rule
from wardgate_gate.record import Record
from wardgate_gate.trust.store import Store
from wardgate_gate.variables import Number

NEAR_COHORT = Rule("near-cohort", "held", "the cohort differs from an earlier release by only a few patients")
NEAR_CELL = Rule("near-cell", "held", "a group differs from one in an earlier release by only a few patients")
CHANGED_VALUES = Rule("changed-values", "held", "a few patients' values changed since an earlier release")
_REMEDY = "Hold this back, or use exactly the earlier extract, criteria and groups."


class _Contents(Record):
    format: int = 1
    sources: dict[str, str]


@dataclass(frozen=True, eq=False)
class Footprint:
    """One part of one cohort: its patients' keys, and each released variable's cell and a short tag of its value."""

    key: Array
    row_key: Array
    sources: dict[str, str]
    cells: dict[str, Array]
    tags: dict[str, Array]

    @property
    def has_identifiers(self) -> bool:
        return not np.array_equal(self.key, self.row_key)

    def add(self, cohort: Cohort, part: Part, name: str) -> None:
        rows = cohort.parts[part]
        groups = cohort.groups(name, "patients") if part == "train" else merge_thin(rows.first, name, cohort.k)
        self.sources[name] = cohort.preparation.sources[name]
        self.cells[name] = group_of_code(groups)[rows.first.codes(name)].astype(np.uint8)
        if isinstance(cohort.variables[name], Number):
            bits = np.nan_to_num(rows.values[name], nan=np.pi).astype(np.float32).view(np.uint32).astype(np.uint64)
            mixed = rows.per_patient(_mix(bits ^ rows.key))
            self.tags[name] = (mixed >> np.uint64(48)).astype(np.uint16)

    def to_bytes(self) -> bytes:
        contents = np.frombuffer(_Contents(sources=self.sources).to_bytes(), np.uint8)
        arrays = {"key": self.key, "row_key": self.row_key, "contents": contents}
        arrays |= {f"cells/{name}": cells for name, cells in self.cells.items()}
        return safetensors.numpy.save(arrays | {f"tags/{name}": tags for name, tags in self.tags.items()})

    @classmethod
    def from_bytes(cls, data: bytes) -> "Footprint":
        arrays = safetensors.numpy.load(data)
        sources = _Contents.from_bytes(arrays["contents"].tobytes()).sources
        tags = {name: arrays[f"tags/{name}"] for name in sources if f"tags/{name}" in arrays}
        return cls(arrays["key"], arrays["row_key"], sources, {n: arrays[f"cells/{n}"] for n in sources}, tags)


def _mix(bits: Array) -> Array:
    bits = bits * np.uint64(0x9E3779B97F4A7C15)
    return (bits ^ (bits >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)


class Memory:
    """The site's footprints, seen from one cohort. They stay encrypted in the workspace, and are never exported."""

    def __init__(self, store: Store, cohort: Cohort, cohort_id: str) -> None:
        self._store, self._cohort, self._id = store, cohort, cohort_id
        self._found: dict[tuple[Part, str | None], list[Finding]] = {}
        self._grown: set[str] = set()

    @cached_property
    def _all(self) -> dict[str, Footprint]:
        stored = self._store.keys("footprint")
        return {name: Footprint.from_bytes(self._store.get("footprint", name) or b"") for name in stored}

    def _own(self, part: Part) -> Footprint:
        first = self._cohort.parts[part].first
        return self._all.get(f"{self._id}/{part}") or Footprint(first.key, first.row_key, {}, {}, {})

    def note(self, part: Part, names: frozenset[str]) -> None:
        """Count these as released from now on. Only `save` makes it last."""
        own, label = self._own(part), f"{self._id}/{part}"
        if label not in self._all or names - set(own.sources):
            self._all[label] = own
            self._grown.add(label)
            for name in names - set(own.sources):
                own.add(self._cohort, part, name)

    def save(self) -> None:
        for label in self._grown:
            self._store.put("footprint", label, self._all[label].to_bytes())

    def check(self, part: Part, names: frozenset[str]) -> list[Finding]:
        if self._cohort.parts[part].patients < self._cohort.k:
            return []
        if (part, None) not in self._found:
            self._found[part, None] = self._check_cohort(part)
        return self._found[part, None] or [f for name in sorted(names) for f in self._check_cells(part, name, names)]

    def _others(self) -> list[Footprint]:
        return [footprint for label, footprint in self._all.items() if not label.startswith(f"{self._id}/")]

    def _check_cohort(self, part: Part) -> list[Finding]:
        own, others, k = self._own(part), self._others(), self._cohort.k
        sources = {source for other in others for source in other.sources.values()}
        exposed = any(
            _exposes(universe.sets(source), universe.label(own, None), k)
            for universe in _universes(own, others)
            for source in (None, *sorted(sources))
        )
        return NEAR_COHORT.check(
            exposed,
            f"These patients differ from those of earlier releases by fewer than {k}. "
            "Subtracting one release from another would describe those few.",
            _REMEDY,
        )

    def _check_cells(self, part: Part, name: str, together: frozenset[str]) -> list[Finding]:
        cohort, others, own = self._cohort, self._others(), self._own(part)
        source, k = cohort.preparation.sources[name], cohort.k
        twins = sorted(n for n in {*own.sources, *together} if n != name and cohort.preparation.sources[n] == source)
        if not others and not twins:
            return []
        if (part, name) in self._found and not twins:
            return self._found[part, name]
        new = Footprint(own.key, own.row_key, {}, {}, {})
        for one in (name, *twins):
            new.add(cohort, part, one)
        exposed = any(
            _exposes([*universe.sets(source), *(universe.label(new, t) for t in twins)], universe.label(new, name), k)
            for universe in _universes(new, others, alone=bool(twins))
        )
        self._found[part, name] = NEAR_CELL.check(
            exposed,
            f"A group of {name} differs by fewer than {k} patients from one already released. "
            "Subtracting the two would count those few.",
            _REMEDY,
        ) + CHANGED_VALUES.check(
            any(is_thin(changed, k) for changed in _changed_values(new, name, others)),
            f"Fewer than {k} patients' {name} changed since an earlier release. Comparing the two would show how.",
            _REMEDY,
        )
        return self._found[part, name]


class _Universe:
    """Several footprints on one list of patients. A labelling gives each patient a cell from 1, or 0 if absent."""

    def __init__(self, own: Footprint, others: list[Footprint], by: str) -> None:
        self._others, self._by = others, by
        self._keys = np.unique(np.concatenate([getattr(footprint, by) for footprint in (own, *others)]))
        self._places: dict[Footprint, Array] = {}

    def label(self, footprint: Footprint, name: str | None) -> Array:
        if footprint not in self._places:
            self._places[footprint] = np.searchsorted(self._keys, getattr(footprint, self._by))
        labelling = np.zeros(len(self._keys), np.uint8)
        labelling[self._places[footprint]] = 1 if name is None else footprint.cells[name] + 1
        return labelling

    def sets(self, source: str | None) -> list[Array]:
        """The earlier cohorts, and their cells of one source column."""
        return [
            self.label(other, name)
            for other in self._others
            for name in (None, *(name for name, its in other.sources.items() if its == source))
        ]


def _universes(own: Footprint, others: list[Footprint], *, alone: bool = False) -> Iterator[_Universe]:
    """Match patients by identifier where there is one, and by their row's content where any study lacked it."""
    identified = [other for other in others if other.has_identifiers]
    if own.has_identifiers and (identified or alone):
        yield _Universe(own, identified, "key")
    if (others or alone) and not (own.has_identifiers and len(identified) == len(others)):
        yield _Universe(own, others, "row_key")


def _exposes(old: list[Array], new: Array, k: int) -> bool:
    """Whether the new sets let a recipient isolate a handful that the old ones did not."""
    old = [labelling for labelling in old if not np.array_equal(labelling, new)]
    if not old:
        return False
    return _handfuls([*old, new], k) > _handfuls(old, k) + _handfuls([new], k)


def _handfuls(labellings: list[Array], k: int) -> int:
    """How many independent combinations of the sets involve only small groups of exposed patients."""
    signature = np.zeros(len(labellings[0]), np.uint64)
    for labelling in labellings:
        signature = _mix(signature + labelling + np.uint64(1))
    _, example, sizes = np.unique(signature, return_index=True, return_counts=True)
    members = np.hstack(
        [labelling[example, None] == np.arange(1, int(labelling.max()) + 1) for labelling in labellings]
    ).astype(float)
    basis = span(members * np.sqrt(sizes)[:, None])
    # Each patient of a set of fewer than k that can be isolated has at least this leverage.
    exposed = (sizes < k) & ((basis**2).sum(axis=1) / sizes >= (1 - 1e-9) / (k - 1))
    return basis.shape[1] - span(members[~exposed]).shape[1] if exposed.any() else 0


def _changed_values(new: Footprint, name: str, others: list[Footprint]) -> Iterator[int]:
    for other in others:
        for old_name in (n for n in other.tags if other.sources[n] == new.sources[name] and name in new.tags):
            _, here, there = np.intersect1d(new.key, other.key, assume_unique=True, return_indices=True)
            yield int(np.count_nonzero(new.tags[name][here] != other.tags[old_name][there]))
