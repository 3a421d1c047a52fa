"""Boosted trees whose splits lie on the study's grid."""

from collections.abc import Iterator
from functools import cached_property
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from wardgate_gate.arrays import Array, Floats, Integers
from wardgate_gate.cohort.rows import Rows
from wardgate_gate.compression import Compressible
from wardgate_gate.models.forest_paths import LEAF as LEAF
from wardgate_gate.models.forest_paths import Nodes, Paths
from wardgate_gate.variables import MOST_CODES

MAX_DEPTH = 8
MAX_NODES = 2**17
MAX_FEATURES = 2000
MAX_VALUE = 1e4


class Forest(Compressible):
    """All trees' nodes in flat arrays. A split's children are the nodes `left` and `left + 1`.

    A number or an ordered category goes left when its code is below `cut`, and any other category
    when its code equals `cut`. A missing value goes left where `missing_left` is 1.
    """

    kind: Literal["forest"] = "forest"
    features: Annotated[tuple[str, ...], Field(max_length=MAX_FEATURES)]
    base: Annotated[float, Field(ge=-MAX_VALUE, le=MAX_VALUE)]
    roots: Integers
    feature: Integers  # position in `features`, or LEAF
    cut: Integers
    missing_left: Integers
    left: Integers
    value: Floats  # 0 at a split

    @model_validator(mode="after")
    def _is_a_forest(self) -> Self:
        _ = self._is_sound
        return self

    @cached_property
    def _is_sound(self) -> bool:
        """Cached, because every record that takes in a forest validates it again."""
        if max(self.feature.size, self.roots.size) > MAX_NODES:
            raise ValueError(f"a forest may have at most {MAX_NODES} nodes")
        nodes = np.arange(self.feature.size)
        arrays = (self.feature, self.cut, self.missing_left, self.left, self.value)
        if self.roots.ndim != 1 or any(array.shape != nodes.shape for array in arrays):
            raise ValueError("the node arrays differ in length")
        splits = self.feature != LEAF
        reached = np.sort(np.concatenate([self.roots, self.left[splits], self.left[splits] + 1]))
        if not np.array_equal(reached, nodes) or (self.left[splits] <= nodes[splits]).any():
            raise ValueError("the nodes do not form trees")
        if ((self.feature < LEAF) | (self.feature >= len(self.features))).any():
            raise ValueError("a split names no feature")
        if ((self.cut < 0) | (self.cut > MOST_CODES) | (np.abs(self.value) > MAX_VALUE)).any():
            raise ValueError("a cut or a leaf's value is out of range")
        if any(depth >= MAX_DEPTH for depth, _ in enumerate(self.levels())):
            raise ValueError(f"a tree may be at most {MAX_DEPTH} splits deep")
        return True

    @cached_property
    def uses(self) -> frozenset[str]:
        return frozenset(self.features)

    def levels(self) -> Iterator[Array]:
        """The splits at each depth, from the roots down."""
        nodes = self.roots
        while (nodes := nodes[self.feature[nodes] != LEAF]).size:
            yield nodes
            nodes = np.concatenate([self.left[nodes], self.left[nodes] + 1])

    def tree_of_node(self) -> Array:
        """Each node's position among the roots."""
        tree = np.zeros(len(self.left), np.intp)
        tree[self.roots] = np.arange(len(self.roots))
        for splits in self.levels():
            tree[self.left[splits]] = tree[self.left[splits] + 1] = tree[splits]
        return tree

    def rebuilt(self, roots: Array, *, as_leaf: Array | None = None) -> "Forest":
        """These trees, cut off at the flagged nodes, in one standard layout in which nothing unused can ride."""
        splits = (self.feature != LEAF) & (True if as_leaf is None else ~as_leaf)
        levels = [roots]
        while (parents := levels[-1][splits[levels[-1]]]).size:
            levels.append((self.left[parents, None] + np.arange(2)).ravel())
        kept = np.concatenate(levels)
        splits = splits[kept]
        names = sorted({self.features[position] for position in np.unique(self.feature[kept][splits])})
        position = {name: index for index, name in enumerate(names)}
        renumbered = np.array([*(position.get(name, LEAF) for name in self.features), LEAF])
        return Forest(
            features=tuple(names),
            base=self.base,
            roots=np.arange(len(roots)),
            feature=np.where(splits, renumbered[self.feature[kept]], LEAF),
            cut=self.cut[kept] * splits,
            missing_left=(self.missing_left[kept] == 1) & splits,
            left=(len(roots) + 2 * np.cumsum(splits) - 2) * splits,
            value=np.where(splits, 0, self.value[kept]),
        )

    @cached_property
    def nodes(self) -> Nodes:
        test = self.cut * 2 + (self.missing_left == 1)
        return Nodes(self.features, self.base, self.roots, self.feature, test, self.left, self.value)

    @cached_property
    def _paths(self) -> Paths:
        return Paths([self.nodes])

    def sizes(self, rows: Rows, *among: Array) -> Array:
        """How many rows reach each node, and then how many of those that each of `among` flags."""
        return self._paths.sizes(rows, *among)

    def raw(self, rows: Rows) -> Array:
        return self._paths.raw(rows, np.ones(1))
