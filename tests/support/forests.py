"""Forests as nested tuples: a leaf is its value, and a split is (variable, cut, left, right[, missing_left])."""

from wardgate_gate.models.forest import LEAF, Forest
from wardgate_gate.variables import Number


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
