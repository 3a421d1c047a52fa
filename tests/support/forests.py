"""Forests as nested tuples: a leaf is its value, and a split is (variable, cut, left, right[, missing_left])."""

import numpy as np

from wardgate_gate.models.forest import LEAF, Forest
from wardgate_gate.variables import Category, Number


def forest_of(*trees, base=0.0):
    nodes, features, rows = list(trees), [], []
    for node in nodes:
        if isinstance(node, tuple):
            name, cut, left, right, *missing_left = node
            features += [name] * (name not in features)
            rows.append((features.index(name), cut, int(any(missing_left)), len(nodes), 0.0))
            nodes += [left, right]
        else:
            rows.append((LEAF, 0, 0, 0, node))
    columns = {
        name: [row[i] for row in rows] for i, name in enumerate(("feature", "cut", "missing_left", "left", "value"))
    }
    return Forest(features=tuple(features), base=base, roots=list(range(len(trees))), **columns)


def walk(forest, rows, row, node):
    """The nodes that one row passes, one at a time, as the format's description has it."""
    yield node
    while forest.feature[node] != LEAF:
        name = forest.features[forest.feature[node]]
        variable, code, cut = rows.variables[name], rows.codes(name)[row], forest.cut[node]
        if code == variable.missing_code:
            goes_left = forest.missing_left[node] == 1
        else:
            goes_left = code < cut if isinstance(variable, Number) or variable.ordered else code == cut
        yield (node := forest.left[node] + (not goes_left))


STUDY = {
    "age": Number(range=(20, 100), grid=80),
    "marker": Number(range=(-4, 4)),
    "dose": Number(range=(-4, 4)),
    "sex": Category(levels=("F", "M")),
    "stage": Category(levels=("I", "II", "III")),
    "death": Category(levels=("no", "yes")),
}
PREDICTORS = tuple(STUDY)[:-1]


def patients(size, seed=0):
    """Values of STUDY's variables. Nobody is over 90."""
    rng = np.random.default_rng(seed)
    values = {"age": rng.uniform(20, 90, size), "sex": rng.integers(2, size=size), "stage": rng.integers(3, size=size)}
    values |= {name: rng.uniform(-2, 2, size) for name in ("marker", "dose")}
    risk = (values["age"] - 60) / 20 + 0.6 * values["marker"] + 0.5 * (values["stage"] == 2) - 0.5
    return values | {"death": (risk + rng.logistic(size=size) > 0).astype(int)}


def staircase(name, cuts, step):
    """Trees that add `step` at each cut, half of it on either side."""
    return [(name, cut, -step / 2, step / 2) for cut in cuts]


AGE_TREES, MARKER_TREES = staircase("age", range(8, 64, 4), 0.2), staircase("marker", range(10, 23, 2), 0.3)
