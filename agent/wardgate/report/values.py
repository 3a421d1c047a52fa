"""Every value of an output, in tables that a reviewer can read."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from wardgate.blocks import Block, Table
from wardgate.report.protocol import facts_table
from wardgate.report.wording import sentence
from wardgate_gate.models.forest import LEAF, Forest
from wardgate_gate.release.reply import Sent
from wardgate_gate.variables import Category, Number

Variables = Mapping[str, Number | Category]
_SPELLED_OUT = {"sd": "SD", "se": "SE", "n": "count", "step": "rounded to"}
PRECISION = "Long numbers are shown to seven significant figures."


def values(output: Sent, variables: Variables) -> list[Block]:
    """A field with no form of its own is shown as it is, so none can leave unseen."""
    fields = output.model_dump(mode="json", exclude={"kind"})
    blocks: list[Block] = []
    if isinstance(forest := getattr(output, "forest", None), Forest):
        blocks, fields = [_trees(forest, variables)], fields | {"forest": {"base": forest.base}}
    return [*_tables("", fields), *blocks]


def _trees(forest: Forest, variables: Variables) -> Table:
    def leaves(node: int, path: tuple[str, ...]) -> Iterator[tuple[str, str]]:
        if forest.feature[node] == LEAF:
            yield " and ".join(path) or "everyone", _cell(float(forest.value[node]))
            return
        name = forest.features[forest.feature[node]]
        for side, condition in enumerate(_sides(variables[name], int(forest.cut[node]))):
            missing = ", or missing" if side != forest.missing_left[node] else ""
            yield from leaves(forest.left[node] + side, (*path, f"{name} ({condition}{missing})"))

    rows: list[tuple[str, ...]] = []
    for number, root in enumerate(forest.roots, 1):
        rows += [(f"Tree {number}",), *leaves(root, ())]
    return Table(title="The trees' leaves", columns=("Patients with", "Adds to the score"), rows=tuple(rows))


def _sides(variable: Number | Category, cut: int) -> tuple[str, str]:
    codes = range(variable.missing_code)
    left = {code for code in codes if (code < cut if isinstance(variable, Number) or variable.ordered else code == cut)}
    one, other = (tuple(code for code in codes if (code in left) == side) for side in (True, False))
    return variable.spell(one) or "no value", variable.spell(other) or "no value"


def _tables(title: str, value: Any) -> Iterator[Table]:
    if isinstance(value, dict):
        value = {name: inner for name, inner in value.items() if inner is not None}
        plain = {sentence(_words(name)): _cell(inner) for name, inner in value.items() if _is_short(inner)}
        if plain:
            yield facts_table(title, plain)
        for name, inner in value.items():
            if not _is_short(inner):
                yield from _tables(f"{title}: {_words(name)}" if title else sentence(_words(name)), inner)
    elif not any(isinstance(inner, list | dict) for inner in value):
        yield _numbered(title, ["Value"], [[inner] for inner in value])
    elif len(value) == 1:
        yield from _tables(title, value[0])
    elif all(isinstance(row, list) and not any(isinstance(cell, list | dict) for cell in row) for row in value):
        yield _numbered(title, [str(number + 1) for number in range(max(map(len, value)))], value)
    elif all(isinstance(row, dict) and list(row) == list(value[0]) and _is_flat(row) for row in value):
        yield _numbered(title, [sentence(_words(name)) for name in value[0]], [list(row.values()) for row in value])
    else:
        for number, inner in enumerate(value, 1):
            yield from _tables(f"{title}, no. {number}", {"value": inner} if _is_short(inner) else inner)


def _is_flat(record: dict[str, Any]) -> bool:
    return all(map(_is_short, record.values()))


def _is_short(value: Any) -> bool:
    """Whether it fits in one cell."""
    if isinstance(value, list):
        return len(value) <= 3 and not any(isinstance(inner, list | dict) for inner in value)
    return not isinstance(value, dict)


def _numbered(title: str, columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> Table:
    cells = tuple((str(number), *map(_cell, row)) for number, row in enumerate(rows, 1))
    return Table(title=title, columns=("No.", *columns), rows=cells)


def _words(name: str) -> str:
    return _SPELLED_OUT.get(name, name.replace("_", " "))


def _cell(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(_cell, value)) or "none"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.7g}"
    return "none" if value is None else str(value)
