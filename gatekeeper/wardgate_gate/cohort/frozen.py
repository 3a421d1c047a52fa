"""The prepared cohort, and the account of what preparing it did."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, Self

import numpy as np
import safetensors.numpy

from wardgate_gate.arrays import Array
from wardgate_gate.cohort.criteria import PARTS, Part
from wardgate_gate.cohort.merging import Groups, group_of_code
from wardgate_gate.cohort.rows import Rows
from wardgate_gate.record import Record
from wardgate_gate.variables import Category, Number, Variable

Unit = Literal["patients", "rows"]
Action = Literal["ineligible", "incomplete", "no-outcome", "thin-cell", "median", "blanked", "merged"]
_IDENTIFYING = ("key", "row_key", "position")


class Change(Record):
    """One thing that preparation did. `patients` stays at the site."""

    action: Action
    subject: str  # in the study's words
    patients: int


class Preparation(Record):
    format: Literal[1] = 1
    k: int
    variables: dict[str, Variable]
    sources: dict[str, str]  # variable → the extract's column, for differencing
    selected_by: tuple[str, ...]  # the columns that decide eligibility and the split
    drawn: bool  # whether a part is a random share
    repeated: bool  # whether any patient has several rows
    extracted: int  # patients in the extract
    changes: tuple[Change, ...]
    groups: dict[str, Groups]  # of all training rows
    first_groups: dict[str, Groups]  # of each patient's first row
    share_left_out: float  # of the complete cases, for thin cells


@dataclass(frozen=True, eq=False)
class Cohort:
    """Tables, moments and fits describe `train`. The other parts yield only scores."""

    preparation: Preparation
    parts: Mapping[Part, Rows]
    seen: bytes = field(default=b"", repr=False)  # what freezing it will remember of the extract; not stored with it
    _modelled: dict[str, Rows] = field(default_factory=dict, init=False, repr=False)

    @property
    def k(self) -> int:
        return self.preparation.k

    @property
    def variables(self) -> Mapping[str, Number | Category]:
        return self.preparation.variables

    @property
    def train(self) -> Rows:
        return self.parts["train"]

    def rows(self, unit: Unit) -> Rows:
        return self.train.first if unit == "patients" else self.train

    def groups(self, name: str, unit: Unit = "rows") -> Groups:
        return (self.preparation.first_groups if unit == "patients" else self.preparation.groups)[name]

    def cells(self, name: str, unit: Unit = "rows") -> Array:
        """Each training row's group."""
        return group_of_code(self.groups(name, unit))[self.rows(unit).codes(name)]

    def for_model(self, outcome: str) -> Rows:
        """The training rows with a known outcome, where each merged level has become its group's largest."""
        if outcome not in self._modelled:
            recoded = {
                name: self._largest_member(name)[self.train.values[name]]
                for name, variable in self.variables.items()
                if isinstance(variable, Category) and name != outcome and any(len(g) > 1 for g in self.groups(name))
            }
            self._modelled[outcome] = self.train.with_values(recoded).having(outcome)
        return self._modelled[outcome]

    def _largest_member(self, name: str) -> Array:
        groups = self.groups(name)
        sizes = self.train.tally(self.train.codes(name), self.variables[name].missing_code + 1)
        largest = np.array([max(group, key=lambda code: sizes[code]) for group in groups], np.uint8)
        return largest[group_of_code(groups)]

    def thresholds(self, outcome: str) -> tuple[int, ...]:
        """The levels at which "this one or later" splits the training part into two sides of k patients or more.

        A threshold inside a merged group is not among them: its count would undo the merge.
        """
        rows = self.for_model(outcome)
        codes, groups = rows.codes(outcome), self.groups(outcome)
        return tuple(
            level
            for level in range(1, self.variables[outcome].missing_code)
            if min(rows.count(codes >= level), rows.count(codes < level)) >= self.k
            and not any(min(group) < level <= max(group) for group in groups)
        )

    def to_bytes(self) -> bytes:
        arrays = {"preparation": np.frombuffer(self.preparation.to_bytes(), np.uint8)}
        for part, rows in self.parts.items():
            arrays |= {f"{part}/{name}": getattr(rows, name) for name in _IDENTIFYING}
            arrays |= {f"{part}/values/{name}": values for name, values in rows.values.items()}
        return safetensors.numpy.save(arrays)

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        arrays = safetensors.numpy.load(data)
        preparation = Preparation.from_bytes(arrays["preparation"].tobytes())
        parts = {
            part: Rows(
                preparation.variables,
                {name: arrays[f"{part}/values/{name}"] for name in preparation.variables},
                *(arrays[f"{part}/{name}"] for name in _IDENTIFYING),
            )
            for part in PARTS
        }
        return cls(preparation, parts)
