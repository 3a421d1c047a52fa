"""A regression's weights in the data's own units."""

from collections.abc import Mapping, Sequence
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
    name: str  # as `age`, `sex[male]` or `age[missing]`
    label: str
    level: str | None  # of a multinomial outcome, against its first
    estimate: float | None
    is_missing_flag: bool = False
    round_unit: float | None = None  # of a number: a power of ten near its scale, for an odds or rate ratio


def _names(layout: Layout, column: api.Value | api.Level, reference: api.Column | None) -> tuple[str, str]:
    """The row of a `reference` that stands in for a category's first level is given to that first level."""
    name, variable = column.variable, layout.design.variables[column.variable]
    label = layout.design.label(name)
    if isinstance(variable, api.Category):
        level = column.level if isinstance(column, api.Level) and column.level else "missing"
        against = reference.level if isinstance(reference, api.Level) else variable.levels[0]
        if column == reference:
            level = variable.levels[0]
        return f"{name}[{level}]", f"{label}: {level}, against {against}"
    if isinstance(column, api.Level):
        return f"{name}[missing]", f"{label}: missing, against {variable.origin:g}"
    return name, f"{label}, per unit ({variable.unit})" if variable.unit else f"{label}, per unit"


def _round_unit(layout: Layout, column: api.Value | api.Level) -> float | None:
    variable = layout.design.variables[column.variable]
    if isinstance(column, api.Value) and isinstance(variable, api.Number):
        return 10.0 ** np.floor(np.log10(variable.spread))
    return None


def unlearned(layout: Layout, result: Result) -> dict[str, tuple[str, ...]]:
    """The levels that too few patients had."""
    found = {name: layout.design.category(name, "predictors").levels[:1] for name in result.thin_references}
    for column, is_learned in zip(layout.inputs, result.is_learned, strict=False):
        if isinstance(column, api.Level) and column.level and not is_learned:
            found[column.variable] = (*found.get(column.variable, ()), column.level)
    return found


def predictor(layout: Layout, result: Result, weights: api.Array) -> api.Predictor:
    return layout.predictor(weights).replace(unlearned=unlearned(layout, result))


def coefficients(layout: Layout, weights: api.Array, references: Mapping[str, int]) -> list[Coefficient]:
    """None stands for an input that has no weight in the model. A neural network has no coefficients."""
    if layout.hidden:
        return []
    table, outcome = layout.rebased(weights, references).reshape(layout.outputs, -1), layout.outcome
    reference_columns = {name: layout.inputs[position] for name, position in references.items()}
    for position in references.values():
        table[:, position] = -weights.reshape(table.shape)[:, position]
    levels: tuple[str | None, ...] = (None,)
    if layout.link == "softmax" and isinstance(outcome, api.Category):
        table, levels = table[1:] - table[0], outcome.levels[1:]
    elif layout.link == "identity" and isinstance(outcome, api.Number):
        table *= outcome.spread
        table[:, -1] += outcome.origin
    for position, column in enumerate(layout.inputs):
        if isinstance(column, api.Value):
            number = layout.design.number(column.variable, "predictors")
            table[:, position] /= number.spread
            table[:, -1] -= table[:, position] * number.origin
    found = []
    for level, row in zip(levels, table.tolist(), strict=True):
        found.append(Coefficient(INTERCEPT, "Intercept", level, row[-1]))
        for column, value in zip(layout.inputs, row, strict=False):
            is_missing_flag = isinstance(column, api.Level) and column.level is None
            names = _names(layout, column, reference_columns.get(column.variable))
            found.append(Coefficient(*names, level, value or None, is_missing_flag, _round_unit(layout, column)))
    return found


def _shown(value: float | None) -> str:
    if value is None:
        return NOT_ESTIMATED
    return np.format_float_positional(value, 3, unique=False, fractional=False, trim="-").replace("-", "−")


def _ratio(coefficient: Coefficient) -> str:
    if coefficient.estimate is None or coefficient.name == INTERCEPT:
        return ""
    ratio = np.exp(min(coefficient.estimate * (coefficient.round_unit or 1), 30))
    shown = f"{ratio:.2f}" if ratio >= 0.1 else _shown(ratio)
    return f"{shown} per {coefficient.round_unit:g}" if coefficient.round_unit else shown


def _rows(layout: Layout, terms: list[Coefficient], cells: Sequence[tuple[str, ...]]) -> tuple[tuple[str, ...], ...]:
    rows: list[tuple[str, ...]] = []
    for term, more_cells in zip(terms, cells, strict=True):
        if term.level and term.name == INTERCEPT and isinstance(layout.outcome, api.Category):
            outcome = layout.design.label(layout.options.outcome)
            rows.append((f"{outcome}: {term.level}, against {layout.outcome.levels[0]}",))
        if term.estimate is not None or not term.is_missing_flag:
            rows.append((term.label, _shown(term.estimate), *more_cells))
    return tuple(rows)


def table(layout: Layout, result: Result) -> api.Table:
    found, ratio = coefficients(layout, result.weights, result.references), RATIOS.get(layout.link)
    notes = [
        "These describe a prediction model. Its weights are shrunk a little toward zero, come with no standard "
        "errors, and are not adjusted for site. Levels that nearly always go together share one effect between them.",
        "The intercept is for the reference level of each category and a value of 0 for each number. A missing number "
        "counts as its centre and a missing category as its reference level, plus any weight listed for "
        "“missing”.",
    ]
    if any(term.estimate is None and not term.is_missing_flag for term in found):
        notes.append("Not estimated: the model leaves it out, as it has too few patients or follows from other terms.")
    notes += [
        f"Too few patients have the first level of {layout.design.label(name)}, so another is the reference."
        for name in result.references
    ]
    return api.Table(
        title="Coefficients, in the data's own units",
        columns=("Term", "Coefficient", *([ratio] if ratio else [])),
        rows=_rows(layout, found, [(_ratio(coefficient),) if ratio else () for coefficient in found]),
        notes=tuple(notes),
    )


def beside_pooled(layout: Layout, result: Result, pooled: api.Array) -> api.Table:
    theirs = [(_shown(coefficient.estimate),) for coefficient in coefficients(layout, pooled, result.references)]
    return api.Table(
        title="Coefficients beside the pooled fit",
        columns=("Term", "Federated", "Pooled"),
        rows=_rows(layout, coefficients(layout, result.weights, result.references), theirs),
        notes=("The pooled fit uses every eligible training patient of every site.",),
        place="appendix",
    )
