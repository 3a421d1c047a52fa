"""A regression's weights in the data's own units."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from wardgate import api
from wardgate_fedavg.layout import Layout
from wardgate_fedavg.messages import Result

INTERCEPT = "intercept"
NOT_ESTIMATED = "not estimated"
RATIOS = {"logit": "Odds ratio", "softmax": "Odds ratio", "log": "Rate ratio"}


@dataclass(frozen=True)
class Coefficient:
    term: str  # as `age`, `sex[male]` or `age[missing]`
    label: str
    level: str | None  # of a multinomial outcome, against its first
    estimate: float | None
    sites: int  # that learned it
    is_gap: bool = False
    step: float | None = None  # of a number: a round amount near its scale, for which a ratio is easier to read


def _names(layout: Layout, column: api.Value | api.Level) -> tuple[str, str]:
    name, variable = column.variable, layout.design.variables[column.variable]
    if isinstance(variable, api.Category):
        level = column.level if isinstance(column, api.Level) and column.level else "missing"
        return f"{name}[{level}]", f"{name}: {level}, against {variable.levels[0]}"
    if isinstance(column, api.Level):
        return f"{name}[missing]", f"{name}: missing, against {variable.origin:g}"
    return name, f"{name}, per unit" + f" ({variable.unit})" * bool(variable.unit)


def _step(layout: Layout, column: api.Value | api.Level) -> float | None:
    variable = layout.design.variables[column.variable]
    if isinstance(column, api.Value) and isinstance(variable, api.Number):
        return 10.0 ** np.floor(np.log10(variable.spread))
    return None


def _is_never_known(layout: Layout, result: Result, name: str) -> bool:
    return name in result.no_reference and isinstance(layout.design.variables[name], api.Number)


def coefficients(layout: Layout, result: Result, weights: api.Array) -> list[Coefficient]:
    """None stands for what no contributing site could learn. A neural network has no coefficients."""
    if layout.hidden:
        return []
    table, outcome = weights.reshape(layout.outputs, -1).copy(), layout.outcome
    levels: tuple[str | None, ...] = (None,)
    if layout.link == "softmax" and isinstance(outcome, api.Category):
        table, levels = table[1:] - table[0], outcome.levels[1:]
    elif layout.link == "identity" and isinstance(outcome, api.Number):
        table *= outcome.spread
        table[:, -1] += outcome.origin
    for position, column in enumerate(layout.inputs):
        if isinstance(column, api.Value) and isinstance(number := layout.design.variables[column.variable], api.Number):
            table[:, position] /= number.spread
            table[:, -1] -= table[:, position] * number.origin
        elif isinstance(column, api.Level) and _is_never_known(layout, result, column.variable):
            table[:, -1] += table[:, position] * bool(result.learned[position])  # every patient had this gap
    found = []
    for level, row in zip(levels, table.tolist(), strict=True):
        found.append(Coefficient(INTERCEPT, "Intercept", level, row[-1], len(result.patients)))
        for column, value, sites in zip(layout.inputs, row, result.learned, strict=False):
            known = sites and column.variable not in result.no_reference
            is_gap = isinstance(column, api.Level) and column.level is None
            estimate = value if known else None
            found.append(Coefficient(*_names(layout, column), level, estimate, sites, is_gap, _step(layout, column)))
    return found


def _shown(value: float | None) -> str:
    if value is None:
        return NOT_ESTIMATED
    return np.format_float_positional(value, 3, unique=False, fractional=False, trim="-").replace("-", "−")


def _ratio(one: Coefficient) -> str:
    if one.estimate is None or one.term == INTERCEPT:
        return ""
    ratio = np.exp(min(one.estimate * (one.step or 1), 30))
    return (f"{ratio:.2f}" if ratio >= 0.1 else _shown(ratio)) + (f" per {one.step:g}" if one.step else "")


def _rows(layout: Layout, found: list[Coefficient], cells: Sequence[tuple[str, ...]]) -> tuple[tuple[str, ...], ...]:
    rows: list[tuple[str, ...]] = []
    for one, its_cells in zip(found, cells, strict=True):
        if one.level and one.term == INTERCEPT and isinstance(layout.outcome, api.Category):
            rows.append((f"{layout.options.outcome}: {one.level}, against {layout.outcome.levels[0]}",))
        if one.estimate is not None or not one.is_gap:
            rows.append((one.label, _shown(one.estimate), *its_cells))
    return tuple(rows)


def table(layout: Layout, result: Result) -> api.Table:
    found, ratio = coefficients(layout, result, result.weights), RATIOS.get(layout.link)
    notes = [
        "These describe a prediction model. Its weights are shrunk a little toward zero, come with no standard "
        "errors, and are not adjusted for site. Levels that nearly always go together share one effect between them.",
        "The intercept is for the first level of each category and a value of 0 for each number. A missing number "
        "counts as its centre and a missing category as its first level, plus any weight listed for “missing”.",
    ]
    if any(one.estimate is None and not one.is_gap for one in found):
        notes.append(
            "Not estimated: no contributing site had enough patients to learn this weight, or enough at the level "
            "that it is compared with. The model treats a level that no site learned like the first level."
        )
    return api.Table(
        title="Coefficients, in the data's own units",
        columns=("Term", "Coefficient", *([ratio] if ratio else []), "Sites that learned it"),
        rows=_rows(layout, found, [(*([_ratio(one)] if ratio else []), str(one.sites)) for one in found]),
        notes=tuple(notes),
    )


def beside_pooled(layout: Layout, result: Result, pooled: api.Array) -> api.Table:
    theirs = [(_shown(one.estimate),) for one in coefficients(layout, result, pooled)]
    return api.Table(
        title="Coefficients beside the pooled fit",
        columns=("Term", "Federated", "Pooled"),
        rows=_rows(layout, coefficients(layout, result, result.weights), theirs),
        notes=("The pooled fit uses the training patients of every site, including those that sat out.",),
    )
