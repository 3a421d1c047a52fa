"""Models made of other models."""

from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from wardgate_gate.arrays import Array, Floats
from wardgate_gate.cohort.rows import FOLDS, Rows
from wardgate_gate.models.forest import Forest
from wardgate_gate.models.network import Network
from wardgate_gate.record import Record

Base = Annotated[Network | Forest, Field(discriminator="kind")]


class OutOfFold(Record):
    """Scores each training patient by the member that was trained without their fold. It is of use only at its site."""

    kind: Literal["out-of-fold"] = "out-of-fold"
    members: Annotated[tuple[Base, ...], Field(min_length=FOLDS, max_length=FOLDS)]

    @property
    def uses(self) -> frozenset[str]:
        return frozenset[str]().union(*(member.uses for member in self.members))

    def raw(self, rows: Rows) -> Array:
        scores = np.empty(len(rows))
        for fold, member in enumerate(self.members):
            scores[rows.fold == fold] = member.raw(rows.take(rows.fold == fold))
        return scores


class Blend(Record):
    """An intercept plus a weighted sum of its members' raw scores."""

    kind: Literal["blend"] = "blend"
    members: tuple[Annotated[Network | Forest | OutOfFold, Field(discriminator="kind")], ...]
    weights: Floats
    intercept: float = 0.0

    @model_validator(mode="after")
    def _one_weight_each(self) -> Self:
        if self.weights.shape != (len(self.members),):
            raise ValueError("a blend needs one weight for each member")
        return self

    @property
    def uses(self) -> frozenset[str]:
        return frozenset[str]().union(*(member.uses for member in self.members))

    def raw(self, rows: Rows) -> Array:
        total = np.full(len(rows), self.intercept)
        for weight, member in zip(self.weights, self.members, strict=True):
            total += weight * member.raw(rows)
        return total


Model = Annotated[Network | Forest | Blend | OutOfFold, Field(discriminator="kind")]
