"""Whom a site's releases covered. Footprints stay encrypted in the workspace, and are never exported."""

import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, Self

import numpy as np
import safetensors.numpy

from wardgate_gate.arrays import Array
from wardgate_gate.cohort.criteria import Part
from wardgate_gate.cohort.frozen import Cohort
from wardgate_gate.cohort.merging import group_of_code, merge_thin
from wardgate_gate.record import Record
from wardgate_gate.variables import Number

# The variables of a released table, in order of name. With none, it is the count of the patients themselves.
Margin = tuple[str, ...]


class _Contents(Record):
    format: Literal[1] = 1
    selected_by: frozenset[str]
    sketch: frozenset[int]
    repeated: bool
    sources: dict[str, str]
    margins: frozenset[Margin]
    outcomes: frozenset[str]


@dataclass(frozen=True, eq=False)
class Footprint:
    """One part of one cohort: its patients' keys, and for each variable their cell and a short tag of their value."""

    key: Array
    row_key: Array
    selected_by: frozenset[str]  # the columns that decided who is in it
    sketch: frozenset[int]  # of its extract
    repeated: bool
    sources: dict[str, str] = field(default_factory=dict)
    margins: set[Margin] = field(default_factory=set)  # those released
    outcomes: set[str] = field(default_factory=set)  # the columns of which weighted sums were released
    cells: dict[str, Array] = field(default_factory=dict)
    tags: dict[str, Array] = field(default_factory=dict)

    @classmethod
    def of(cls, cohort: Cohort, part: Part) -> Self:
        first, made = cohort.parts[part].first, cohort.preparation
        return cls(first.key, first.row_key, frozenset(made.selected_by), frozenset(made.sketch), made.repeated)

    @property
    def released(self) -> set[str]:
        return {name for margin in self.margins for name in margin}

    def columns(self, margin: Margin) -> frozenset[str]:
        return frozenset(self.sources[name] for name in margin)

    def measure(self, cohort: Cohort, part: Part, names: Iterable[str]) -> None:
        rows = cohort.parts[part]
        for name in set(names) - set(self.sources):
            groups = cohort.groups(name, "patients") if part == "train" else merge_thin(rows.first, name, cohort.k)
            self.sources[name] = cohort.preparation.sources[name]
            self.cells[name] = group_of_code(groups).astype(np.uint8)[rows.first.codes(name)]
            if isinstance(variable := cohort.variables[name], Number):
                bits = np.nan_to_num(rows.values[name], nan=np.pi).astype(np.float32).view(np.uint32)
            else:
                bits = np.array([zlib.crc32(level.encode()) for level in (*variable.levels, "")])[rows.values[name]]
            mixed = mix(bits.astype(np.uint64) + np.uint64(1))
            self.tags[name] = (rows.per_patient(mixed) >> np.uint64(48)).astype(np.uint16)

    def same_columns(self, other: "Footprint") -> Iterator[tuple[str, str]]:
        """Each measured variable here, with each released one there that comes from the same column."""
        pairs = ((name, old) for name in sorted(self.sources) for old in sorted(other.released))
        return ((name, old) for name, old in pairs if self.sources[name] == other.sources[old])

    def to_bytes(self) -> bytes:
        contents = _Contents(
            selected_by=self.selected_by,
            sketch=self.sketch,
            repeated=self.repeated,
            sources={name: self.sources[name] for name in sorted(self.released)},
            margins=frozenset(self.margins),
            outcomes=frozenset(self.outcomes),
        )
        arrays = {"key": self.key, "row_key": self.row_key, "contents": np.frombuffer(contents.to_bytes(), np.uint8)}
        for name in contents.sources:
            arrays |= {f"cells/{name}": self.cells[name], f"tags/{name}": self.tags[name]}
        return safetensors.numpy.save(arrays)

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        arrays = safetensors.numpy.load(data)
        its = _Contents.from_bytes(arrays["contents"].tobytes())
        cells, tags = ({name: arrays[f"{kind}/{name}"] for name in its.sources} for kind in ("cells", "tags"))
        made = (its.selected_by, its.sketch, its.repeated, its.sources)
        return cls(arrays["key"], arrays["row_key"], *made, set(its.margins), set(its.outcomes), cells, tags)


def line_up(own: Footprint, others: Sequence[Footprint]) -> dict[Footprint, Array]:
    """Number the patients, so that one person has one number in every footprint. Those of `own` come first.

    They are matched by identifier, or else by their row's content. A file with no identifiers that gained a column
    shares neither, so there the values of the columns that both studies used stand in.
    """
    numbers: dict[Footprint, Array] = {}
    names, named, total = np.zeros(0, np.uint64), np.zeros(0, np.intp), 0
    for one in (own, *others):
        found = np.full(len(one.key), -1)
        for its_names in (one.key, one.row_key):
            _match(found, its_names, names, named)
        is_stranger = own.sketch.isdisjoint(one.sketch) and not ((found >= 0) & (found < len(own.key))).any()
        if numbers and is_stranger and (profiles := _profiles(own, one)):
            _match(found, profiles[1], profiles[0], numbers[own])
        new = np.count_nonzero(found < 0)
        found[found < 0] = total + np.arange(new)
        numbers[one], total = found, total + int(new)
        names, first = np.unique(np.concatenate([names, one.key, one.row_key]), return_index=True)
        named = np.concatenate([named, found, found])[first]
    return numbers


def _match(found: Array, names: Array, known: Array, numbers: Array) -> None:
    """Give each patient who has no number yet that of their name, unless another patient has taken it."""
    _, here, there = np.intersect1d(names, known, return_indices=True)
    free = (found[here] < 0) & ~np.isin(numbers[there], found)
    taken, first = np.unique(numbers[there[free]], return_index=True)
    found[here[free][first]] = taken


def _profiles(own: Footprint, other: Footprint) -> list[Array]:
    """For each of the two, a name for every patient from their values, and their place among those with the same.

    Nothing, unless most of the smaller one's patients are then found in the other.
    """
    if not (shared := list(own.same_columns(other))) or not len(other.key):
        return []
    # A column that the two studies coded differently tells nothing.
    alike = [pair for pair in shared if np.isin(other.tags[pair[1]], own.tags[pair[0]]).mean() > 0.5]
    profiles = []
    for side, footprint in enumerate((own, other)):
        profile = np.zeros(len(footprint.key), np.uint64)
        for pair in alike:
            profile = mix(profile + footprint.tags[pair[side]] + np.uint64(1))
        order = np.argsort(profile, kind="stable")
        place = np.arange(len(order)) - np.searchsorted(profile[order], profile[order])
        profile[order] += place.astype(np.uint64)
        profiles.append(profile)
    # Different patients agree by chance now and then.
    return profiles if np.isin(profiles[0], profiles[1]).sum() >= 0.8 * min(map(len, profiles)) else []


def mix(bits: Array) -> Array:
    """Scatter 64-bit numbers, so that sums and chains of them rarely collide."""
    bits = bits * np.uint64(0x9E3779B97F4A7C15)
    return (bits ^ (bits >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)
