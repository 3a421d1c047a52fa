"""The patients' weights, for a mixed model's sums that leave by site without full noise.

Two sets of sums that weighted one patient differently would differ by that patient. So the first set of a release
fixes the weights, for the columns of all the models that the site has announced.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from wardgate_gate.arrays import Array, Floats
from wardgate_gate.cohort.rows import Rows
from wardgate_gate.models.columns import Column, Product, Spline, build, splines_of, variables_of
from wardgate_gate.models.random_effects import PatientEffects, PatientProducts, matrix_root
from wardgate_gate.protection import leverage
from wardgate_gate.protection.minimum_cell import secret_margin
from wardgate_gate.record import Record
from wardgate_gate.statistics.context import Context
from wardgate_gate.statistics.mixed_likelihood import outcome_weights
from wardgate_gate.statistics.model_terms import MAX_COLUMNS
from wardgate_gate.statistics.sample import Sample
from wardgate_gate.variables import Number

_SYNTHETIC_ROWS = 8192
_ANNOUNCED = "columns of mixed models"


class RandomEffects(Record):
    columns: tuple[Column, ...]
    covariance: Floats  # relative to the residual variance
    patterns: Floats  # parameters × columns × columns: the covariance's derivative in each

    def effects(self, design: Array, rows: Rows) -> PatientEffects:
        """As the patients' effects. The design's last column is the outcome."""
        return PatientEffects(PatientProducts(design.T, build(self.columns, rows).T, rows), self.covariance)


class Shape(Record):
    """All that says how a set of sums weights each outcome."""

    sample: str
    columns: tuple[Column, ...]
    patient: RandomEffects
    followed: tuple[float, ...] = ()  # the coefficients that its noise on counts follows

    def effects(self, rows: Rows) -> PatientEffects:
        design = np.pad(build(self.columns, rows), ((0, 0), (0, 1)))  # an outcome of zero
        return self.patient.effects(design, rows)

    def levels(self, rows: Rows) -> list[Array]:
        """Flags the patients who ever have each level of its categories, and each of its cells of several levels."""
        categories = [name for name in sorted(variables_of(self.columns)) if rows.variables[name].type == "category"]
        flags = [rows.codes(name) == code for name in categories for code in np.unique(rows.codes(name))]
        products = (column for column in self.columns if isinstance(column, Product))
        flags += [column.evaluate(rows, {}) for column in products if column.uses <= set(categories)]
        return [rows.per_patient(1.0 * at_rows) > 0 for at_rows in flags]

    def widened(self, columns: Sequence[Column]) -> "Shape":
        return self.replace(followed=(), columns=tuple(dict.fromkeys((*self.columns, *self.patient.columns, *columns))))

    def covers(self, other: "Shape") -> bool:
        """With other random effects, F would differ so much that its blur would outweigh full noise."""
        is_alike = variables_of(self.patient.columns) == variables_of(other.patient.columns)
        return is_alike and self.sample == other.sample and set(other.columns) <= set(self.columns)


@dataclass(frozen=True)
class Weighting:
    shape: Shape
    weights: leverage.Weights
    design: Array  # rows × the shape's columns
    outcomes: Array  # columns × rows: how the outcome enters the shape's F, before weighting

    def outcomes_in(self, columns: Sequence[Column]) -> Array:
        return self.outcomes[self.places(columns)]

    def places(self, columns: Sequence[Column]) -> list[int]:
        return [self.shape.columns.index(column) for column in columns]


class _Announced(Record):
    columns: tuple[Column, ...]


def announce(shape: Shape, context: Context) -> None:
    announced, columns = context.choices(_ANNOUNCED), _Announced(columns=shape.widened(()).columns).to_bytes().decode()
    if columns not in announced:
        announced.append(columns)


def weighting_of_release(shape: Shape, sample: Sample, context: Context) -> Weighting | None:
    """None if no weights would do, or those that the release has fixed do not cover this shape."""
    chosen = context.choices("weights of mixed models")
    if chosen:
        fixed = Shape.from_bytes(chosen[0].encode())
        return weighting_of(fixed, sample, context) if fixed.covers(shape) else None
    models = (_Announced.from_bytes(text.encode()) for text in context.choices(_ANNOUNCED))
    announced = [column for model in models for column in model.columns]
    own, wide = shape.widened(()), shape.widened(_with_final_knots(announced, shape))
    is_wider = len(own.columns) < len(wide.columns) <= MAX_COLUMNS
    weighting = (is_wider and _nearly_even_weighting(wide, sample, context)) or weighting_of(own, sample, context)
    if weighting:
        chosen.append(weighting.shape.to_bytes().decode())
    return weighting


def _nearly_even_weighting(shape: Shape, sample: Sample, context: Context) -> Weighting | None:
    """None unless the weights lose only a patient or a few. The margin hides whether one patient decided that."""
    weighting, allowed = weighting_of(shape, sample, context), 1 + secret_margin(context.noise, "weights lost")
    return weighting if weighting and np.sum(1 - weighting.weights.in_information) < allowed else None


def weighting_of(shape: Shape, sample: Sample, context: Context, *, only_fit: bool = False) -> Weighting | None:
    """Since V⁻¹ = V⁻² + V⁻¹ZGZ′V⁻¹, F is the sum of squares of V⁻¹X and of √G·U."""
    rows, effects = sample.rows, shape.effects(sample.rows)
    outcomes = outcome_weights(effects, shape.patient.patterns[:0])[0]
    between = np.tensordot(matrix_root(shape.patient.covariance), effects.scores[:, :-1], 1)
    owners = np.append(rows.patient, np.tile(np.arange(rows.patients), len(between)))
    weights = leverage.bounded_weights(
        information=leverage.Parts(np.hstack([outcomes, *between]), owners),
        outcomes=leverage.Parts(outcomes, rows.patient),
        limits=None if only_fit else _limits_in_levels(shape, rows),
        group=int(context.k - 1 + secret_margin(context.noise, "leverage")),
        dimensions=_dimensions(shape.columns, rows),
    )
    return None if weights is None else Weighting(shape, weights, effects.products.design[:-1].T, outcomes)


def _limits_in_levels(shape: Shape, rows: Rows) -> Array:
    levels, limits = shape.levels(rows), np.ones(rows.patients)
    for name in (name for name in variables_of(shape.columns) if rows.variables[name].type == "number"):
        means = rows.per_patient(rows.values[name]) / np.bincount(rows.patient)
        limits = np.minimum(limits, leverage.limits_in_levels(means, levels))
    return limits


def _with_final_knots(announced: Sequence[Column], shape: Shape) -> list[Column]:
    """A spline at quantiles is announced before its knots are known. This shape's new knots then stand for them."""
    final = {(name, len(knots)): knots for name, knots in splines_of(shape.columns) - splines_of(announced)}

    def moved(column: Column) -> Column:
        if isinstance(column, Spline):
            return column.replace(knots=final.get((column.variable, len(column.knots)), column.knots))
        return column.replace(factors=tuple(map(moved, column.factors))) if isinstance(column, Product) else column

    return list(map(moved, announced))


def _dimensions(columns: Sequence[Column], rows: Rows) -> int:
    """The columns' rank on synthetic rows with every value. A spline and a line, for one, always share a dimension."""
    rng, values = np.random.default_rng(0), dict[str, Array]()
    for name in sorted(variables_of(columns)):
        variable = rows.variables[name]
        if isinstance(variable, Number):
            values[name] = rng.uniform(*variable.range, _SYNTHETIC_ROWS)
        else:
            values[name] = rng.integers(len(variable.levels), size=_SYNTHETIC_ROWS)
    design = build(columns, Rows.of(rows.variables, values)) if values else np.ones((1, 1))
    return leverage.rank(design.T @ design)
