"""Every value of an output, in tables that a reviewer can read."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from wardgate.blocks import Bars, Block, Figure, Panel, Steps, Table
from wardgate.evaluation.wording import TITLES
from wardgate.report.protocol import facts_table
from wardgate.report.wording import sentence
from wardgate_gate.statistics.base import Output
from wardgate_gate.statistics.counts import CountsOutput
from wardgate_gate.statistics.forest import TreesOutput
from wardgate_gate.findings import reason_for
from wardgate_gate.models.forest import LEAF, Forest
from wardgate_gate.scoring.sheets import ScoresOutput
from wardgate_gate.variables import Category, Number

Variables = Mapping[str, Number | Category]
_SPELLED_OUT = {"sd": "SD", "se": "SE", "n": "count", "step": "rounded to"}
_FIGURES = TITLES | {"mse": "mean squared error, scaled"}  # the report shows its root, but this is what leaves
PRECISION = "Long numbers are shown to seven significant figures."


def values(output: Output, variables: Variables) -> list[Block]:
    """A field with no form of its own is shown as it is, so none can leave unseen."""
    fields = output.model_dump(mode="json", exclude={"kind"})
    blocks: list[Block] = []
    if isinstance(output, CountsOutput):
        blocks, shown = _counts(output, variables), {"variables", "unit", "groups", "labels", "counts", "rounded"}
        fields = {name: value for name, value in fields.items() if name not in shown}
    elif isinstance(output, TreesOutput):
        blocks, fields = [_trees(output.forest, variables)], fields | {"forest": {"base": output.forest.base}}
    elif isinstance(output, ScoresOutput):
        outcome = variables[output.outcome]
        blocks = list(_scores(output, outcome))
        del fields["sheets"]
        for name in ("at_risk", "events"):
            fields |= {f"{name} ({outcome.label((int(level),))})": count for level, count in fields.pop(name).items()}
    return [*_tables("", fields), *blocks]


def _scores(output: ScoresOutput, outcome: Number | Category) -> Iterator[Table]:
    """The rows of all models together: one table for each sort of row."""
    sorts: dict[str, list[dict[str, Any]]] = {"Figures": [], "Counts at a threshold": [], "Groups by risk": []}
    figures, tables, bins = sorts.values()
    withheld = []
    for sheet in output.sheets:
        whose = f"Model {sheet.model + 1}"
        if sheet.level is not None:
            whose += f" ({outcome.label((sheet.level,))})"
        figures += [{"of": f"{whose}: {_FIGURES[name]}", **dict(one)} for name, one in sheet.figures.items()]
        tables += [{"of": f"{whose}: {TITLES[name]}", **dict(one)} for name, one in sheet.tables.items()]
        bins += [{"of": whose, **dict(one)} for one in sheet.bins]
        withheld += [{"of": f"{whose}: {TITLES[n]}", "because": reason_for(why)} for n, why in sheet.withheld.items()]
    for title, records in (sorts | {"Withheld": withheld}).items():
        if records:
            rows = tuple(tuple(map(_cell, record.values())) for record in records)
            yield Table(title=title, columns=tuple(sentence(_words(name)) for name in records[0]), rows=rows)


def _counts(output: CountsOutput, variables: Variables) -> list[Block]:
    what = f"{'Patients' if output.unit == 'patients' else 'Rows'}{', rounded' if output.rounded else ''}"
    title, names = f"{what}, by {' and '.join(output.variables)}", output.labels[0]
    columns = output.labels[1] if len(output.labels) > 1 else (what,)
    counts = output.counts.reshape(len(names), -1).tolist()
    rows = tuple((name, *(f"{count:,}" for count in row)) for name, row in zip(names, counts, strict=True))
    table = Table(title=title, columns=(output.variables[0], *columns), rows=rows)
    if len(output.variables) > 1 or len(names) < 3:
        return [table]
    return [table, Figure(title=title, panels=(_distribution(output, variables[output.variables[0]], what),))]


def _distribution(output: CountsOutput, variable: Number | Category, what: str) -> Panel:
    counts = output.counts.tolist()
    if isinstance(variable, Category):
        bars = Bars(x=tuple(counts), y=tuple(range(len(counts))))
        return Panel(x_label=what, y_ticks=output.labels[0], marks=(bars,))
    heights = np.zeros(variable.missing_code + 1)
    for group, count in zip(output.groups[0], counts, strict=True):
        heights[list(group)] = count / len(group)
    steps = Steps(x=variable.edges, y=tuple(heights[:-1].tolist()), filled=True)
    return Panel(x_label=f"{output.variables[0]} (a merged group is spread evenly)", y_label=what, marks=(steps,))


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
    return variable.label(one) or "no value", variable.label(other) or "no value"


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
