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
from wardgate_gate.variables import MAX_CODES

MAX_DEPTH = 8
MAX_NODES = 2**17
MAX_FEATURES = 2000
MAX_VALUE = 1e4
_MAX_LEAF = 1.0  # in log-odds, of a leaf that is fitted here
_MAX_ODDS = 1e12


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
        if ((self.cut < 0) | (self.cut > MAX_CODES) | (np.abs(self.value) > MAX_VALUE)).any():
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

    def pruned(self, passes: Array) -> "Forest":
        """Only the splits whose sides both pass, given a flag for each node. A tree with no split is dropped."""
        is_kept = self.feature != LEAF
        is_kept[is_kept] = passes[self.left[is_kept]] & passes[self.left[is_kept] + 1]
        return self.rebuilt(self.roots[is_kept[self.roots]], as_leaf=~is_kept)

    @cached_property
    def nodes(self) -> Nodes:
        test = self.cut * 2 + (self.missing_left == 1)
        return Nodes(self.features, self.base, self.roots, self.feature, test, self.left, self.value)

    @cached_property
    def _paths(self) -> Paths:
        return Paths([self.nodes])

    def members(self, rows: Rows) -> Array:
        """For each node, the rows that reach it, as packed bits."""
        return self._paths.members(rows)

    def sizes(self, rows: Rows) -> Array:
        """How many rows reach each node."""
        return np.bitwise_count(self.members(rows)).sum(axis=1, dtype=np.int64)

    def with_fitted_leaves(
        self,
        rows: Rows,
        events: Array,
        learning_rate: float,
        l2: float,
        *,
        among: Array | None = None,
        noise: Array | None = None,
    ) -> "Forest":
        """The same splits and base, with leaves from logistic boosting (Friedman, 2001), to two decimals.

        `among` flags the rows to fit.
        `noise` has, for each node: what is added to its events, to its non-events, and to the sum of its residuals.
        """
        members, tree = self.members(rows), np.where(self.feature == LEAF, self.tree_of_node(), -1)
        if among is not None:
            members &= np.packbits(np.pad(among, (0, 8 * members.shape[1] - len(among))), bitorder="little")
        noise = np.zeros((len(tree), 3)) if noise is None else noise
        sizes = np.bitwise_count(members).sum(axis=1, dtype=np.int64)
        growth = np.maximum(1 + (noise[:, 0] + noise[:, 1]) / np.maximum(sizes, 1), 0.1)
        value, odds = np.zeros(len(tree)), np.full(len(rows), np.exp(self.base))
        columns = np.empty((3, len(rows)))
        columns[0] = events
        for number in range(len(self.roots)):
            leaves = np.flatnonzero(tree == number)
            inside = np.unpackbits(members[leaves], axis=1, count=len(rows), bitorder="little").astype(float)
            columns[1] = odds / (1 + odds)
            columns[2] = columns[1] / (1 + odds)
            observed, expected, weight = columns @ inside.T
            residual = observed + noise[leaves, 0] + noise[leaves, 2] - growth[leaves] * expected
            step = learning_rate * residual / (growth[leaves] * weight + l2 + 1e-9)
            value[leaves] = step.clip(-_MAX_LEAF, _MAX_LEAF).round(2) + 0.0
            odds = (odds * (np.exp(value[leaves]) @ inside)).clip(1 / _MAX_ODDS, _MAX_ODDS)
        return self.replace(value=value)

    def raw(self, rows: Rows) -> Array:
        return self._paths.raw(rows, np.ones(1))
