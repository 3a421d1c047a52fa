"""LightGBM sees only the grid's codes, so that every split it finds lies on the study's grid."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wardgate import api
from wardgate.api import specialised

_DEFAULT_LEFT, _KNOWS_MISSING = 2, 8  # bits of LightGBM's decision_type


class _Column(NamedTuple):
    feature: int
    level: int  # the code that this column flags, or −1 for a column of ordered codes
    missing: int
    usual: int  # the code that stands in for a missing value, where the site has seen none


class Coding:
    """A column for each number or ordered category, and one for each level of any other category."""

    def __init__(self, rows: api.Rows, predictors: Sequence[str]) -> None:
        self._predictors, self._columns = tuple(predictors), list[_Column]()
        for feature, name in enumerate(predictors):
            variable = rows.variables[name]
            if isinstance(variable, api.Number):
                levels, usual = [-1], int(variable.encode(np.array([variable.origin]))[0])
            elif variable.ordered:
                levels, usual = [-1], 0
            else:
                counts = np.bincount(rows.codes(name), minlength=1)
                levels, usual = np.flatnonzero(counts).tolist(), 0
                # Of two levels, flag the rarer, so that values never seen here go with the commoner.
                levels = [min(levels, key=lambda code: counts[code])] if len(levels) == 2 else levels
            self._columns += [_Column(feature, level, variable.missing_code, usual) for level in levels]

    def matrix(self, rows: api.Rows) -> api.Array:
        matrix = np.empty((len(rows), len(self._columns)), np.float32, order="F")
        for values, column in zip(matrix.T, self._columns, strict=True):
            codes = rows.codes(self._predictors[column.feature])
            values[:] = codes == column.level if column.level >= 0 else codes
            if column.level < 0:
                values[codes == column.missing] = np.nan
        return matrix

    def forest(self, text: str, base: float) -> specialised.Forest:
        """From the text of a model that this process has just trained on `matrix`."""

        def field(name: str) -> api.Array:
            return np.array(" ".join(re.findall(f"\n{name}=(.*)", text)).split(), float)

        leaves = field("num_leaves").astype(int)
        tree = np.repeat(np.arange(len(leaves)), leaves - 1)
        # All splits come first and then all leaves, as LightGBM numbers them.
        first_split, first_leaf = np.cumsum(leaves - 1) - (leaves - 1), len(tree) + np.cumsum(leaves) - leaves
        children = np.column_stack([field("left_child"), field("right_child")]).astype(int)
        children = np.where(children >= 0, first_split[tree, None] + children, first_leaf[tree, None] + ~children)

        feature, level, missing, usual = np.array(self._columns)[field("split_feature").astype(int)].T
        cut = np.where(level >= 0, level, np.minimum(np.floor(field("threshold")) + 1, missing)).astype(int)
        decision = field("decision_type").astype(int)
        missing_left = np.where(decision & _KNOWS_MISSING, decision & _DEFAULT_LEFT > 0, usual < cut)
        missing_left = np.where(level >= 0, level == missing, missing_left)
        children[level >= 0] = children[level >= 0, ::-1]  # LightGBM sends a flagged level right

        # A Forest has its roots first, and then each split's two children side by side.
        roots = first_split[leaves > 1]
        order = np.concatenate([roots, children.ravel()])

        def of_nodes(of_splits: api.Array, at_leaf: int = 0) -> api.Array:
            return np.concatenate([of_splits, np.full(leaves.sum(), at_leaf)])[order]

        return specialised.Forest(
            features=self._predictors,
            base=base,
            roots=np.arange(len(roots)),
            feature=of_nodes(feature, specialised.LEAF),
            cut=of_nodes(cut),
            missing_left=of_nodes(missing_left),
            left=of_nodes(len(roots) + 2 * np.arange(len(tree))),
            value=np.concatenate([np.zeros(len(tree)), field("leaf_value")])[order],
        )
