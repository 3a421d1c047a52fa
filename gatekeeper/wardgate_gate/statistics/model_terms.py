"""The columns and terms in which a model's sums are sent. They follow from the study, and from no patient.

A term is the columns that share a cell (the levels that they indicate) and the numbers that they multiply. In a total
no column of a category's largest level is sent, since it is 1 less the others. So a thin level's noise is balanced in
the largest one, as in a table, whichever level the model takes as its reference.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import combinations_with_replacement, product
from typing import NamedTuple

import numpy as np

from wardgate_gate.arrays import Array, Floats, Integers
from wardgate_gate.models.columns import Column, Level, One, Product, Spline, Value, factors_of, variables_of
from wardgate_gate.models.splines import natural_spline
from wardgate_gate.protection.blocks import Estimate, Figures
from wardgate_gate.record import Record
from wardgate_gate.statistics.sample import Cell, Sample, quoted
from wardgate_gate.variables import Category, Number

MAX_COLUMNS = 1000
Numeric = Value | Spline
Interval = tuple[float, float]
Variables = Mapping[str, Number | Category]
Balances = Mapping[str, tuple[int, tuple[int, ...]]]  # variable → the code that is not sent, and all the others


class Basis(Record):
    """How to read a model's sums. They were sent for the gate's columns: the model's are those times `change`."""

    sizes: Integers  # the columns in each term
    pairs: Integers  # the pairs of terms that can overlap
    change: Floats

    @cached_property
    def entries(self) -> list[tuple[Array, Array]]:
        """For each pair, the rows and columns of its sums in the upper triangle."""
        sizes = self.sizes.tolist()
        starts = [0, *np.cumsum(sizes).tolist()]
        return [_entries(starts[a], sizes[a], starts[b], sizes[b]) for a, b in self.pairs.tolist()]

    @cached_property
    def places(self) -> tuple[Array, Array]:
        """All the pairs' `entries`, one after another."""
        rows, columns = (np.concatenate(axis) for axis in zip(*self.entries, strict=True))
        return rows, columns

    def vector(self, figures: Figures, title: str) -> Estimate:
        """For the gate's columns, whose noise is independent. `change.T @ values` is for the model's."""
        return figures.select(f"{title}: ")

    def matrix(self, figures: Figures, title: str) -> Estimate:
        """For the gate's columns. `change.T @ values @ change` is for the model's."""
        sent, size = figures.select(f"{title}: "), len(self.change)
        rows, columns = self.places

        def square(upper: Array, elsewhere: float | bool) -> Array:
            matrix = np.full((size, size), elsewhere)
            matrix[rows, columns] = matrix[columns, rows] = upper
            return matrix

        return Estimate(
            square(sent.values, 0.0), square(sent.variances, 0.0), square(sent.exact, True), square(sent.hidden, False)
        )


@lru_cache(maxsize=65536)
def _entries(start: int, size: int, other_start: int, other_size: int) -> tuple[Array, Array]:
    rows, columns = np.triu_indices(size) if start == other_start else np.indices((size, other_size)).reshape(2, -1)
    return rows + start, columns + other_start


@dataclass(frozen=True)
class Term:
    cell: Cell
    columns: tuple[tuple[Numeric, ...], ...]  # each one's numeric factors

    @cached_property
    def numbers(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(factor.variable for factor in self.columns[0]))

    @cached_property
    def splines(self) -> list[Spline]:
        return [factor for factor in self.columns[0] if isinstance(factor, Spline)]

    @cached_property
    def factors(self) -> list[str]:
        """What it sums, spelled so that the name fixes each entry."""
        spelled = [[_spell(factor) for factor in column] for column in self.columns]
        return spelled[0] if len(spelled) == 1 else [f"({'; '.join(' × '.join(column) for column in spelled)})"]


def _spell(factor: Numeric) -> str:
    if isinstance(factor, Spline):
        return f"spline {factor.index + 1} of {quoted(factor.variable)} at {list(factor.knots)}"
    units = (("less", factor.center), ("over", factor.scale))
    name = " ".join([quoted(factor.variable), *(f"{word} {value!r}" for word, value in units if value is not None)])
    return name if factor.centred else f"uncentred {name}"


class Pair(NamedTuple):
    """Two terms, whose columns' products are one block of a matrix."""

    first: int
    second: int
    cell: Cell | None  # those who are in both. None for two levels of one variable, which nobody has at once
    is_crossing: bool  # whether that cell is narrower than either term's own
    factors: tuple[str, ...]


class ModelTerms:
    """`all_pairs` is for a matrix that is not a sum over rows, and so has entries for two levels of one category."""

    def __init__(self, columns: Sequence[Column], variables: Variables, balances: Balances, all_pairs: bool) -> None:
        expansions = [_expand(column, variables, balances) for column in columns]
        grouped: dict[tuple[Cell, tuple[Numeric, ...]], dict[tuple[Numeric, ...], None]] = {}
        for cell, numeric, _ in (part for expansion in expansions for part in expansion):
            family = tuple(factor.replace(index=0) if isinstance(factor, Spline) else factor for factor in numeric)
            grouped.setdefault((cell, family), {})[numeric] = None
        self.terms = [Term(cell, tuple(numerics)) for (cell, _), numerics in grouped.items()]
        sent = [(term.cell, numeric) for term in self.terms for numeric in term.columns]
        if len(sent) > MAX_COLUMNS:
            raise ValueError(f"a model may have at most {MAX_COLUMNS:,} columns")
        positions, change = {column: at for at, column in enumerate(sent)}, np.zeros((len(sent), len(columns)))
        for at, expansion in enumerate(expansions):
            for cell, numeric, sign in expansion:
                change[positions[cell, numeric], at] += sign
        pairs = (self.pair(*both) for both in combinations_with_replacement(range(len(self.terms)), 2))
        self.pairs = [pair for pair in pairs if all_pairs or pair.cell is not None]
        sizes = np.array([len(term.columns) for term in self.terms])
        self.basis = Basis(sizes=sizes, pairs=np.array([pair[:2] for pair in self.pairs]), change=change)
        self.columns = tuple(_column(cell, numeric, variables) for cell, numeric in sent)
        ranges = [
            _range([_factor_range(factor, variables) for factor in numeric], zero=bool(cell)) for cell, numeric in sent
        ]
        self.low, self.high = np.array(ranges).T  # of each column

    @staticmethod
    def of(sample: Sample, columns: Sequence[Column], all_pairs: bool) -> "ModelTerms":
        """Every round and every member has the same ones, so they are worked out once."""
        variables = tuple((name, sample.rows.variables[name]) for name in sorted(variables_of(columns)))
        balances = tuple(
            (name, (sample.balance(name), tuple(code for code in sample.codes(name) if code != sample.balance(name))))
            for name, _ in (variables if sample.largest is not None else ())
        )
        return _worked_out(tuple(columns), variables, balances, all_pairs)

    def pair(self, first: int, second: int) -> Pair:
        one, other = self.terms[first], self.terms[second]
        both = dict(one.cell) | dict(other.cell)
        if any(both[name] != code for name, code in one.cell):
            return Pair(first, second, None, False, ())
        cell, factors = tuple(sorted(both.items())), sorted(one.factors + other.factors)
        if len(one.columns) * len(other.columns) > 1:
            factors = [*one.factors, "by", *other.factors, *(["upper half"] if first == second else [])]
        return Pair(first, second, cell, cell not in (one.cell, other.cell), tuple(factors))

    @cached_property
    def product_ranges(self) -> tuple[Array, Array]:
        """The lowest and highest product of each two columns, in the order of `Basis.places`."""
        rows, columns = self.basis.places
        ends = np.array([a[rows] * b[columns] for a in (self.low, self.high) for b in (self.low, self.high)])
        return np.where(rows == columns, ends.min(axis=0).clip(0), ends.min(axis=0)), ends.max(axis=0)


@lru_cache(maxsize=32)
def _worked_out(
    columns: tuple[Column, ...],
    variables: tuple[tuple[str, Number | Category], ...],
    balances: tuple[tuple[str, tuple[int, tuple[int, ...]]], ...],
    all_pairs: bool,
) -> ModelTerms:
    return ModelTerms(columns, dict(variables), dict(balances), all_pairs)


def _expand(column: Column, variables: Variables, balances: Balances) -> list[tuple[Cell, tuple[Numeric, ...], int]]:
    """The gate's columns that add up to one of the model's: each one's cell, numeric factors and sign."""
    factors = factors_of(column)
    numeric = tuple(sorted((factor for factor in factors if not isinstance(factor, Level)), key=_spell))
    choices: list[list[tuple[Cell, int]]] = []
    indicators = [factor for factor in factors if isinstance(factor, Level)]
    for level in indicators:
        name, variable = level.variable, variables[level.variable]
        levels = variable.levels if isinstance(variable, Category) else ()
        code = variable.missing_code if level.level is None else levels.index(level.level)
        if name in balances and code == balances[name][0]:
            choices.append([((), 1), *((((name, other),), -1) for other in balances[name][1])])
        else:
            choices.append([(((name, code),), 1)])
    if len({level.variable for level in indicators}) < len(choices):
        raise ValueError("a product may hold only one level of each category")
    if math.prod(map(len, choices)) > MAX_COLUMNS:
        raise ValueError(f"a model may have at most {MAX_COLUMNS:,} columns")
    return [
        (tuple(sorted(sum((cell for cell, _ in chosen), ()))), numeric, math.prod(sign for _, sign in chosen))
        for chosen in product(*choices)
    ]


def _range(factors: Sequence[Interval], *, zero: bool) -> Interval:
    ends = [math.prod(chosen) for chosen in product(*factors)] + ([0.0] if zero else [])
    return min(ends), max(ends)


def _factor_range(factor: Numeric, variables: Variables) -> Interval:
    number = variables[factor.variable]
    if not isinstance(number, Number):
        raise ValueError(f"{factor.variable} is not a number")
    if isinstance(factor, Spline):
        if not all(map(number.is_round, factor.knots)):
            raise ValueError(f"the knots of {factor.variable} must be multiples of {number.round_step:g}")
        values = natural_spline(np.linspace(*number.range, 2049), factor.knots, number.range)[:, factor.index]
        return round(float(values.min()) - 1e-3, 4), round(float(values.max()) + 1e-3, 4)
    if factor.limit:  # two limits could differ by one patient
        raise ValueError(f"{factor.variable} may not have a limit in a model's sums")
    origin, spread = factor.units(number)  # a missing value is the centre
    values = (np.array([*number.range, origin]) - origin * factor.centred) / spread
    return float(values.min()), float(values.max())


def _column(cell: Cell, numeric: Sequence[Numeric], variables: Variables) -> Column:
    levels = [
        Level(variable=name, level=None if code == variables[name].missing_code else variables[name].spell((code,)))
        for name, code in cell
    ]
    factors = (*levels, *numeric)
    return One() if not factors else factors[0] if len(factors) == 1 else Product(factors=factors)
