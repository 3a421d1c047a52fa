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


class _Contents(Record):
    format: Literal[1] = 1
    selected_by: frozenset[str]
    sources: dict[str, str]
    margins: frozenset[Margin]


@dataclass(frozen=True, eq=False)
class Footprint:
    """One part of one cohort: its patients' keys, and for each variable their cell and a short tag of their value."""

    key: Array
    row_key: Array
    selected_by: frozenset[str]  # the columns that decided who is in it
    sources: dict[str, str] = field(default_factory=dict)
    margins: set[Margin] = field(default_factory=set)  # those released
    cells: dict[str, Array] = field(default_factory=dict)
    tags: dict[str, Array] = field(default_factory=dict)

    @classmethod
    def of(cls, cohort: Cohort, part: Part) -> Self:
        first = cohort.parts[part].first
        return cls(first.key, first.row_key, frozenset(cohort.preparation.selected_by))

    @property
    def has_identifiers(self) -> bool:
        return not np.array_equal(self.key, self.row_key)

    def columns(self, margin: Margin) -> frozenset[str]:
        return frozenset(self.sources[name] for name in margin)

    def measure(self, cohort: Cohort, part: Part, names: Iterable[str]) -> None:
        rows = cohort.parts[part]
        for name in set(names) - set(self.sources):
            groups = cohort.groups(name, "patients") if part == "train" else merge_thin(rows.first, name, cohort.k)
            self.sources[name] = cohort.preparation.sources[name]
            self.cells[name] = group_of_code(groups).astype(np.uint8)[rows.first.codes(name)]
            if isinstance(cohort.variables[name], Number):
                bits = np.nan_to_num(rows.values[name], nan=np.pi).astype(np.float32).view(np.uint32)
                self.tags[name] = (rows.per_patient(mix(bits ^ rows.key)) >> np.uint64(48)).astype(np.uint16)

    def to_bytes(self) -> bytes:
        names = sorted({name for margin in self.margins for name in margin})
        sources = {name: self.sources[name] for name in names}
        contents = _Contents(selected_by=self.selected_by, sources=sources, margins=frozenset(self.margins))
        arrays = {"key": self.key, "row_key": self.row_key, "contents": np.frombuffer(contents.to_bytes(), np.uint8)}
        arrays |= {f"cells/{name}": self.cells[name] for name in names}
        return safetensors.numpy.save(arrays | {f"tags/{name}": self.tags[name] for name in names if name in self.tags})

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        arrays = safetensors.numpy.load(data)
        contents = _Contents.from_bytes(arrays["contents"].tobytes())
        cells = {name: arrays[f"cells/{name}"] for name in contents.sources}
        tags = {name: arrays[f"tags/{name}"] for name in contents.sources if f"tags/{name}" in arrays}
        released = set(contents.margins)
        return cls(arrays["key"], arrays["row_key"], contents.selected_by, contents.sources, released, cells, tags)


def mix(bits: Array) -> Array:
    """Scatter 64-bit numbers, so that sums and chains of them rarely collide."""
    bits = bits * np.uint64(0x9E3779B97F4A7C15)
    return (bits ^ (bits >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)
