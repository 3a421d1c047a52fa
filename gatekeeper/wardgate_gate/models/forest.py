"""Boosted trees whose splits lie on the study's grid."""

from typing import Literal, Self

import numpy as np
from pydantic import model_validator

from wardgate_gate.arrays import Array, Floats, Integers
from wardgate_gate.cohort.rows import Rows
from wardgate_gate.record import Record
from wardgate_gate.variables import Number

LEAF = -1


class Forest(Record):
    """All trees' nodes in flat arrays. A split's children are the nodes `left` and `left + 1`.

    A number or an ordered category goes left when its code is below `cut`, and any other category
    when its code equals `cut`. A missing value goes left where `missing_left` is 1.
    """

    kind: Literal["forest"] = "forest"
    features: tuple[str, ...]
    base: float
    roots: Integers
    feature: Integers  # position in `features`, or LEAF
    cut: Integers
    missing_left: Integers
    left: Integers
    value: Floats  # 0 at a split

    @model_validator(mode="after")
    def _is_a_forest(self) -> Self:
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
        return self

    @property
    def uses(self) -> frozenset[str]:
        return frozenset(self.features)

    def leaves(self, rows: Rows) -> Array:
        """The node that each row reaches in each tree: trees × rows."""
        variables = [rows.variables[name] for name in self.features]
        ordered = np.array([isinstance(v, Number) or v.ordered for v in variables])
        missing = np.array([variable.missing_code for variable in variables])
        codes = np.array([rows.codes(name) for name in self.features])
        nodes = np.repeat(self.roots[:, None], len(rows), axis=1)
        while (moving := np.nonzero(self.feature[nodes] != LEAF))[0].size:
            at = nodes[moving]
            feature, cut = self.feature[at], self.cut[at]
            code = codes[feature, moving[1]]
            goes_left = np.where(ordered[feature], code < cut, code == cut)
            goes_left = np.where(code == missing[feature], self.missing_left[at] == 1, goes_left)
            nodes[moving] = self.left[at] + ~goes_left
        return nodes

    def raw(self, rows: Rows) -> Array:
        return self.base + self.value[self.leaves(rows)].sum(axis=0)
