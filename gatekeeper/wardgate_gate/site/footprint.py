"""Whom a site's releases covered. Footprints stay encrypted in the workspace, and are never exported."""

from collections.abc import Iterable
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
_BLOCK = 1 << 14  # values that stay in the processor's cache


class _Contents(Record):
    format: Literal[1] = 1
    selected_by: frozenset[str]
    drawn: bool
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
    drawn: bool
    repeated: bool
    sources: dict[str, str] = field(default_factory=dict)
    margins: set[Margin] = field(default_factory=set)  # those released
    outcomes: set[str] = field(default_factory=set)  # the columns of which weighted sums were released
    cells: dict[str, Array] = field(default_factory=dict)
    tags: dict[str, Array] = field(default_factory=dict)

    @classmethod
    def of(cls, cohort: Cohort, part: Part) -> Self:
        first, made = cohort.parts[part].first, cohort.preparation
        return cls(first.key, first.row_key, frozenset(made.selected_by), made.drawn, made.repeated)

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
            if isinstance(cohort.variables[name], Number):
                self.tags[name] = (rows.per_patient(tag_numbers(rows.values[name])) >> np.uint64(48)).astype(np.uint16)

    def to_bytes(self) -> bytes:
        contents = _Contents(
            selected_by=self.selected_by,
            drawn=self.drawn,
            repeated=self.repeated,
            sources={name: self.sources[name] for name in sorted(self.released)},
            margins=frozenset(self.margins),
            outcomes=frozenset(self.outcomes),
        )
        arrays = {"key": self.key, "row_key": self.row_key, "contents": np.frombuffer(contents.to_bytes(), np.uint8)}
        arrays |= {f"cells/{name}": self.cells[name] for name in self.released}
        arrays |= {f"tags/{name}": self.tags[name] for name in self.released & self.tags.keys()}
        return safetensors.numpy.save(arrays)

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        arrays = safetensors.numpy.load(data)
        its = _Contents.from_bytes(arrays["contents"].tobytes())
        cells = {name: arrays[f"cells/{name}"] for name in its.sources}
        tags = {name: arrays[f"tags/{name}"] for name in its.sources if f"tags/{name}" in arrays}
        made = (its.selected_by, its.drawn, its.repeated, its.sources)
        return cls(arrays["key"], arrays["row_key"], *made, set(its.margins), set(its.outcomes), cells, tags)


def line_up(footprints: Iterable[Footprint]) -> dict[Footprint, Array]:
    """Number the patients, the first footprint's first, so that one person has one number in every footprint.

    They are matched by identifier, or else by their first row's content.
    """
    numbers: dict[Footprint, Array] = {}
    keys, keyed, total = np.zeros(0, np.uint64), np.zeros(0, np.intp), 0
    for one in footprints:
        found = np.full(len(one.key), -1)
        for its_keys in (one.key, one.row_key):
            _, here, there = np.intersect1d(its_keys, keys, return_indices=True)
            free = (found[here] < 0) & ~np.isin(keyed[there], found)
            taken, first = np.unique(keyed[there[free]], return_index=True)
            found[here[free][first]] = taken
        new = int(np.count_nonzero(found < 0))
        found[found < 0] = total + np.arange(new)
        numbers[one], total = found, total + new
        keys, first = np.unique(np.concatenate([keys, one.key, one.row_key]), return_index=True)
        keyed = np.concatenate([keyed, found, found])[first]
    return numbers


def tag_numbers(values: Array) -> Array:
    tags = np.empty(len(values), np.uint64)
    for start in range(0, len(values), _BLOCK):
        block = values[start : start + _BLOCK]
        bits = np.where(np.isnan(block), np.pi, block).astype(np.float32).view(np.uint32)
        tags[start : start + _BLOCK] = mix(bits + np.uint64(1))
    return tags


def mix(bits: Array) -> Array:
    """Scatter 64-bit numbers, so that sums and chains of them rarely collide."""
    bits = bits * np.uint64(0x9E3779B97F4A7C15)
    return (bits ^ (bits >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)
