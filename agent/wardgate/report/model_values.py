"""A fitted model's numbers, by the terms that they belong to."""

from collections.abc import Iterator, Sequence

from wardgate.display.blocks import Table
from wardgate.display.wording import Variables, label, number_words
from wardgate.report.building import table
from wardgate_gate.models.columns import Column, Level, One, Product, Spline
from wardgate_gate.models.forest import LEAF, Forest
from wardgate_gate.statistics.network import WeightsOutput
from wardgate_gate.variables import Category, Number


def term_name(column: Column, variables: Variables) -> str:
    if isinstance(column, One):
        return "Constant"
    if isinstance(column, Product):
        return " × ".join(term_name(factor, variables) for factor in column.factors)
    name = label(column.variable, variables)
    if isinstance(column, Level):
        return f"{name}: {column.level or 'missing'}"
    return f"{name}, spline {column.index + 1}" if isinstance(column, Spline) else name


def weights_tables(output: WeightsOutput, inputs: Sequence[Column], variables: Variables) -> Iterator[Table]:
    """A stored release does not hold its `inputs`, so they are numbered there."""
    names = [term_name(column, variables) for column in inputs] or _numbered("Input", len(output.learned))
    states = ["With noise" if learned else "Not learned: too few patients" for learned in output.learned]
    for depth, layer in enumerate(output.layers, 1):
        units = _numbered("Output" if depth == len(output.layers) else "Unit", len(layer.bias))
        rows = [
            (name, *map(number_words, weights), state)
            for name, weights, state in zip(names, layer.weights.T, states, strict=True)
        ]
        rows.append(("Intercept", *map(number_words, layer.bias), "With noise"))
        title = "The model's weights" + (f", layer {depth}" if len(output.layers) > 1 else "")
        yield table(title, ("Term", *(units if len(units) > 1 else ["Weight"]), "State"), rows)
        names, states = units, ["With noise"] * len(units)


def _numbered(what: str, count: int) -> list[str]:
    return [f"{what} {number}" for number in range(1, count + 1)]


def trees_table(forest: Forest, variables: Variables) -> Table:
    def leaves(node: int, path: tuple[str, ...]) -> Iterator[tuple[str, str]]:
        if forest.feature[node] == LEAF:
            yield " and ".join(path) or "everyone", number_words(forest.value[node])
            return
        name = forest.features[forest.feature[node]]
        for side, condition in enumerate(_sides(variables[name], int(forest.cut[node]))):
            missing = ", or missing" if side != forest.missing_left[node] else ""
            yield from leaves(forest.left[node] + side, (*path, f"{label(name, variables)} ({condition}{missing})"))

    rows: list[tuple[str, ...]] = [("Everyone starts at", number_words(forest.base))]
    for number, root in enumerate(forest.roots, 1):
        rows += [(f"Tree {number}",), *leaves(root, ())]
    return table("The trees' leaves", ("Patients with", "Adds to the score"), rows)


def _sides(variable: Number | Category, cut: int) -> tuple[str, str]:
    """The values that a split sends left, and right."""
    codes = range(variable.missing_code)
    is_ordered = isinstance(variable, Number) or variable.ordered
    left = tuple(code for code in codes if (code < cut if is_ordered else code == cut))
    right = tuple(code for code in codes if code not in left)
    return variable.spell(left) or "no value", variable.spell(right) or "no value"
