"""Declared columns. A method names them, and the gate builds them from the cohort."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from wardgate_gate.arrays import Array
from wardgate_gate.cohort.rows import Rows
from wardgate_gate.models.splines import natural_spline
from wardgate_gate.record import Record, added
from wardgate_gate.variables import Number

Cache = dict[Any, Array]


class One(Record):
    kind: Literal["one"] = "one"

    @property
    def uses(self) -> frozenset[str]:
        return frozenset()

    def evaluate(self, rows: Rows, cache: Cache) -> Array:
        return np.ones(len(rows))


class _OfVariable(Record):
    variable: str

    @property
    def uses(self) -> frozenset[str]:
        return frozenset({self.variable})

    def number(self, rows: Rows) -> Number:
        variable = rows.variables[self.variable]
        if not isinstance(variable, Number):
            raise ValueError(f"{self.variable} is not a number")
        return variable


class Value(_OfVariable):
    """A number, centred and scaled by the study's constants. A missing one is the centre."""

    kind: Literal["value"] = "value"
    centred: bool = True
    # In place of the study's. They are multiples of the number's `round_step`, so that neither is a patient's value.
    center: float | None = added(None)
    scale: float | None = added(None, gt=0)
    limit: int | None = added(None, gt=0)  # it is clipped at ± this. Not in sums that can be exact

    def units(self, number: Number) -> tuple[float, float]:
        """Its centre and scale."""
        given = [value for value in (self.center, self.scale) if value is not None]
        if not all(map(number.is_round, given)):
            raise ValueError(f"the centre and scale of {self.variable} must be multiples of {number.round_step:g}")
        return number.origin if self.center is None else self.center, self.scale or number.spread

    def evaluate(self, rows: Rows, cache: Cache) -> Array:
        (origin, spread), values = self.units(self.number(rows)), rows.values[self.variable]
        scaled = values - origin * self.centred
        scaled[np.isnan(values)] = origin * (not self.centred)
        scaled /= spread
        return scaled.clip(-self.limit, self.limit) if self.limit else scaled


class Level(_OfVariable):
    """1 for a category's level. Without a level, 1 where the variable, of either type, is missing."""

    kind: Literal["level"] = "level"
    level: str | None

    def evaluate(self, rows: Rows, cache: Cache) -> Array:
        if self.level is None:
            return rows.lacks(self.variable).astype(float)
        levels: tuple[str, ...] = getattr(rows.variables[self.variable], "levels", ())
        return (rows.values[self.variable] == levels.index(self.level)).astype(float)


class Spline(_OfVariable):
    """One of the len(knots) + 1 columns of a natural cubic spline, bounded by the variable's range."""

    kind: Literal["spline"] = "spline"
    knots: Annotated[tuple[float, ...], Field(max_length=20)]
    index: Annotated[int, Field(ge=0)]

    def evaluate(self, rows: Rows, cache: Cache) -> Array:
        key = (self.variable, self.knots)
        if key not in cache:
            number, values = self.number(rows), rows.values[self.variable]
            cache[key] = natural_spline(np.where(np.isnan(values), number.origin, values), self.knots, number.range)
        return cache[key][:, self.index]


Factor = Annotated[Value | Level | Spline, Field(discriminator="kind")]


class Product(Record):
    kind: Literal["product"] = "product"
    factors: Annotated[tuple[Factor, ...], Field(min_length=2, max_length=4)]

    @property
    def uses(self) -> frozenset[str]:
        return variables_of(self.factors)

    def evaluate(self, rows: Rows, cache: Cache) -> Array:
        return np.prod([factor.evaluate(rows, cache) for factor in self.factors], axis=0)


Column = Annotated[One | Value | Level | Spline | Product, Field(discriminator="kind")]


def variables_of(columns: Sequence[Column]) -> frozenset[str]:
    return frozenset[str]().union(*(column.uses for column in columns))


def factors_of(column: Column) -> tuple[Factor, ...]:
    return () if isinstance(column, One) else column.factors if isinstance(column, Product) else (column,)


def splines_of(columns: Sequence[Column]) -> set[tuple[str, tuple[float, ...]]]:
    """Each one's variable and knots."""
    factors = (factor for column in columns for factor in factors_of(column))
    return {(factor.variable, factor.knots) for factor in factors if isinstance(factor, Spline)}


def build(columns: Sequence[Column], rows: Rows) -> Array:
    """The design matrix: a row for each row, a column for each column."""
    matrix = np.empty((len(rows), len(columns)), order="F")
    cache: Cache = {}
    for position, column in enumerate(columns):
        matrix[:, position] = column.evaluate(rows, cache)
    return matrix
