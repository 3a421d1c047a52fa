"""Models made of other models."""

from collections.abc import Iterable
from functools import cached_property, lru_cache
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from wardgate_gate.arrays import Array, Floats
from wardgate_gate.cohort.rows import FOLDS, Rows
from wardgate_gate.models.forest import MAX_NODES, Forest
from wardgate_gate.models.forest_paths import Nodes, Paths
from wardgate_gate.models.network import Network
from wardgate_gate.record import Record

MAX_MEMBERS = 1000
MAX_NODES_TOGETHER = 2**22
Base = Annotated[Network | Forest, Field(discriminator="kind")]


class OutOfFold(Record):
    """Scores each training patient by the member that was trained without their fold. It is of use only at its site."""

    kind: Literal["out-of-fold"] = "out-of-fold"
    members: Annotated[tuple[Base, ...], Field(min_length=FOLDS, max_length=FOLDS)]

    @property
    def uses(self) -> frozenset[str]:
        return frozenset[str]().union(*(member.uses for member in self.members))

    def raw(self, rows: Rows) -> Array:
        return np.choose(rows.fold, [member.raw(rows) for member in self.members])


Member = Annotated[Network | Forest | OutOfFold, Field(discriminator="kind")]


def check_nodes(members: Iterable[Network | Forest | OutOfFold]) -> None:
    """Scoring takes time in proportion to the nodes, so another party may not send any number of them."""
    bases = (base for member in members for base in (member.members if member.kind == "out-of-fold" else [member]))
    if sum(len(base.left) for base in bases if base.kind == "forest") > MAX_NODES_TOGETHER:
        raise ValueError(f"the forests may have at most {MAX_NODES_TOGETHER} nodes together")


@lru_cache(maxsize=32)
def _paths(forests: tuple[Nodes, ...]) -> Paths:
    """The same forests are blended in several ways, in every draft."""
    return Paths(forests)


class Blend(Record):
    """An intercept plus a weighted sum of its members' raw scores."""

    kind: Literal["blend"] = "blend"
    members: Annotated[tuple[Member, ...], Field(max_length=MAX_MEMBERS)]
    weights: Floats
    intercept: float = 0.0

    @model_validator(mode="after")
    def _one_weight_each(self) -> Self:
        if self.weights.shape != (len(self.members),):
            raise ValueError("a blend needs one weight for each member")
        check_nodes(self.members)
        return self

    @cached_property
    def uses(self) -> frozenset[str]:
        return frozenset[str]().union(*{member.uses for member in self.members})

    @cached_property
    def _batches(self) -> list[tuple[Paths, Array]]:
        """Forests are scored together, as many at once as make one large forest."""
        forests = {index: member for index, member in enumerate(self.members) if member.kind == "forest"}
        batch = np.cumsum([len(forest.left) for forest in forests.values()]) // MAX_NODES
        positions = (np.array(list(forests))[batch == number] for number in np.unique(batch))
        return [(_paths(tuple(forests[index].nodes for index in some)), self.weights[some]) for some in positions]

    def raw(self, rows: Rows) -> Array:
        total = np.full(len(rows), self.intercept)
        for paths, weights in self._batches:
            total += paths.raw(rows, weights)
        for weight, member in zip(self.weights, self.members, strict=True):
            if member.kind != "forest":
                total += weight * member.raw(rows)
        return total


Model = Annotated[Network | Forest | Blend | OutOfFold, Field(discriminator="kind")]
