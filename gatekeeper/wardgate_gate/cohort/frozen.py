"""The frozen cohort, and the account of who was left out of it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from pydantic import ConfigDict

from wardgate_gate.cohort import tensors
from wardgate_gate.cohort.criteria import PARTS, Part
from wardgate_gate.cohort.rows import Rows
from wardgate_gate.record import Record
from wardgate_gate.variables import Category, Number, Variable

Unit = Literal["patients", "rows"]
# All but the first occur only in cohorts and results of format 1.
Action = Literal["ineligible", "incomplete", "no-outcome", "thin-cell", "median", "blanked", "merged"]
_IDENTIFYING = ("key", "row_key", "position")


class Change(Record):
    """One step of the selection. `patients` stays at the site."""

    action: Action
    subject: str  # in the study's words
    patients: int


class Preparation(Record):
    model_config = ConfigDict(extra="ignore")  # format 1 also listed the levels that tables would merge

    format: Literal[1, 2] = 2
    k: int
    variables: dict[str, Variable]
    sources: dict[str, str]  # variable → the extract's column
    repeated: bool  # whether any patient has several rows
    extracted: int  # patients in the extract
    changes: tuple[Change, ...]

    @property
    def was_altered(self) -> bool:
        """Whether format 1 filled in a value or dropped an eligible patient. No new figure may rest on that."""
        return any(change.action not in ("ineligible", "merged") for change in self.changes)


@dataclass(frozen=True, eq=False)
class Cohort:
    """Tables and fits describe `train`. The other parts are for evaluating models."""

    preparation: Preparation
    parts: Mapping[Part, Rows]

    @property
    def k(self) -> int:
        return self.preparation.k

    @property
    def variables(self) -> Mapping[str, Number | Category]:
        return self.preparation.variables

    @property
    def train(self) -> Rows:
        return self.parts["train"]

    @property
    def counts_rows_as_patients(self) -> bool:
        """Whether the extract had no column that identifies a patient."""
        return any(len(rows) and rows.key[0] == rows.row_key[0] for rows in self.parts.values())

    def for_model(self, outcome: str) -> Rows:
        """The training rows with a known outcome."""
        return self.train.having(outcome)

    def to_bytes(self) -> bytes:
        arrays = {"preparation": np.frombuffer(self.preparation.to_bytes(), np.uint8)}
        for part, rows in self.parts.items():
            arrays |= {f"{part}/{name}": getattr(rows, name) for name in _IDENTIFYING}
            arrays |= {f"{part}/values/{name}": values for name, values in rows.values.items()}
        return tensors.save(arrays)

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        arrays = tensors.load(data)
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
