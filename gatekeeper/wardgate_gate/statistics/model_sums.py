"""A model's sums, Σ r·x and Σ w·x·x′, as blocks: one for each term, or pair of terms.

A term is the columns that share a cell (the levels that they indicate) and the numbers that they multiply. In a total
no column of a category's largest level is sent, since it is 1 less the others. So a thin level's noise is balanced in
the largest one, as in a table, whichever level the model takes as its reference.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import combinations_with_replacement, product

import numpy as np

from wardgate_gate.arrays import Array, Floats, Integers
from wardgate_gate.models.columns import Column, Level, One, Product, Spline, Value, build
from wardgate_gate.models.splines import natural_spline
from wardgate_gate.protection.blocks import COUNT_SD, Block, Condition, Estimate, Figures
from wardgate_gate.record import Record
from wardgate_gate.statistics.sample import Cell, Sample, quoted
from wardgate_gate.variables import Category, Number

MAX_COLUMNS = 1000
Numeric = Value | Spline
Interval = tuple[float, float]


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

    def vector(self, figures: Figures, title: str) -> Estimate:
        """For the gate's columns, whose noise is independent. `change.T @ values` is for the model's."""
        return figures.select(f"{title}: ")

    def matrix(self, figures: Figures, title: str) -> Estimate:
        """For the gate's columns. `change.T @ values @ change` is for the model's."""
        sent, size = figures.select(f"{title}: "), len(self.change)
        rows, columns = (np.concatenate(axis) for axis in zip(*self.entries, strict=True))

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
    return quoted(factor.variable) if factor.centred else f"uncentred {quoted(factor.variable)}"


class ModelSums:
    """A model's columns on a sample. `design` has the gate's columns, and the sums handed back must be over those.

    `all_pairs` is for a matrix that is not a sum over rows, and so has entries for two levels of one category.
    """

    def __init__(self, sample: Sample, columns: Sequence[Column], *, all_pairs: bool = False) -> None:
        self.sample, self.all_pairs, variables = sample, all_pairs, sample.rows.variables
        expansions = [self._expand(column) for column in columns]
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
        self._overlaps = {
            (a, b): overlap
            for (a, first), (b, second) in combinations_with_replacement(enumerate(self.terms), 2)
            if (overlap := _overlap(first.cell, second.cell)) is not None or all_pairs
        }
        sizes = np.array([len(term.columns) for term in self.terms])
        self.basis = Basis(sizes=sizes, pairs=np.array(list(self._overlaps)), change=change)
        self.columns = [_column(cell, numeric, variables) for cell, numeric in sent]
        ranges = [
            _range([_factor_range(factor, variables) for factor in numeric], zero=bool(cell)) for cell, numeric in sent
        ]
        self.low, self.high = np.array(ranges).T  # of each column, from the study alone

    @cached_property
    def design(self) -> Array:
        design = build(self.columns, self.sample.rows)
        return np.clip(design, self.low, self.high, out=design)

    def _expand(self, column: Column) -> list[tuple[Cell, tuple[Numeric, ...], int]]:
        factors = () if isinstance(column, One) else column.factors if isinstance(column, Product) else (column,)
        numeric = tuple(sorted((factor for factor in factors if not isinstance(factor, Level)), key=_spell))
        choices: list[list[tuple[Cell, int]]] = []
        indicators = [factor for factor in factors if isinstance(factor, Level)]
        for level in indicators:
            name, variable = level.variable, self.sample.rows.variables[level.variable]
            levels = variable.levels if isinstance(variable, Category) else ()
            code = variable.missing_code if level.level is None else levels.index(level.level)
            if self.sample.largest is not None and code == self.sample.balance(name):
                others = [(((name, other),), -1) for other in self.sample.codes(name) if other != code]
                choices.append([((), 1), *others])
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

    def conditions(self, term: Term, parts: Mapping[str, Array] | None = None) -> list[Condition] | None:
        """What an exact sum of the term needs. A spline's columns can be combined to pick out one of its pieces."""
        conditions = self.sample.conditions(term.cell, term.numbers, parts)
        for spline in term.splines if conditions is not None else ():
            pieces = np.searchsorted(spline.knots, self.sample.rows.values[spline.variable], side="right")
            for piece in range(len(spline.knots) + 1):
                name = f"in piece {piece + 1} of {quoted(spline.variable)} at {list(spline.knots)}"
                inside = {f"{name}, {part}": flags & (pieces == piece) for part, flags in (parts or {}).items()}
                conditions = [
                    *(conditions or ()),
                    *(self.sample.conditions(term.cell, (), inside or {name: pieces == piece}) or ()),
                ]
        return conditions

    def vector_blocks(
        self,
        title: str,
        sums: Array,
        exact: Array | None,
        *,
        within: Interval,
        parts: Mapping[str, Array] | None = None,
        shared: bool = False,
        counts: bool = False,
    ) -> list[Block]:
        """Σ r·x, where r lies `within` these bounds whatever a patient's values. Several rows must share the bounds.

        `parts` flags the rows of each class of an outcome that r depends on. `shared` says that `title` alone fixes r.
        `counts` says that r is 0 or 1 for each patient, so that a sum with no number in it is a count.
        """
        spans, blocks = _span(self.low, self.high, within), []
        for term, stop in zip(self.terms, np.cumsum(self.basis.sizes).tolist(), strict=True):
            at = slice(stop - len(term.columns), stop)
            exact_if = None if exact is None else self.conditions(term, parts)
            block = Block(
                name=self._name(title, term.cell, term.factors),
                sums=sums[at],
                sensitivity=spans[at] * math.sqrt(len(term.columns)),
                rests_on=self._behind(term.cell, parts),
                exact=None if exact is None or exact_if is None else exact[at],
                exact_if=exact_if or (),
                shared=self.sample.shared if shared else "",
            )
            blocks.append(_as_count(block) if counts and not term.numbers else block)
        return blocks

    def matrix_blocks(
        self,
        title: str,
        sums: Array,
        exact: Array | None,
        *,
        within: Interval,
        parts: Mapping[str, Array] | None = None,
        shared: bool = False,
        counts: bool = False,
        pair_parts: Mapping[str, Array] | None = None,
    ) -> list[Block]:
        """Σ w·x·x′, likewise. Where w depends on the outcome, each two levels' overlap needs its `pair_parts` too."""
        ends = np.array([np.outer(a, b) for a in (self.low, self.high) for b in (self.low, self.high)])
        low, high = ends.min(axis=0), ends.max(axis=0)
        np.fill_diagonal(low, np.maximum(low.diagonal(), 0))
        spans, blocks = _span(low, high, within), []
        needs = [None if exact is None else self.conditions(term, parts) for term in self.terms]
        for ((a, b), cell), at in zip(self._overlaps.items(), self.basis.entries, strict=True):
            first, second = self.terms[a], self.terms[b]
            is_number = bool(first.numbers or second.numbers)
            of_first, of_second, exact_if = needs[a], needs[b], None
            if of_first is not None and of_second is not None:
                exact_if = [*of_first, *of_second]
                if cell is not None and cell not in (first.cell, second.cell):
                    exact_if += [self.sample.count(cell, part) for part in (pair_parts or {}).items()]
                    if is_number:  # or it could be one patient's value
                        exact_if.append(self.sample.count(cell))
            factors = (
                sorted(first.factors + second.factors) if len(at[0]) == 1 else [*first.factors, "by", *second.factors]
            )
            if cell is None:
                factors = [*first.factors, f"({self.sample.spell(first.cell)})", "by", *second.factors]
                cell, rests_on = second.cell, [*self._behind(first.cell, parts), *self._behind(second.cell, parts)]
            else:
                rests_on = self._behind(cell, parts)
            block = Block(
                name=self._name(title, cell, [*factors, "upper half"] if a == b and len(at[0]) > 1 else factors),
                sums=sums[at],
                sensitivity=spans[at] * math.sqrt(len(at[0])),
                rests_on=rests_on,
                exact=None if exact is None or exact_if is None else exact[at],
                exact_if=exact_if or (),
                shared=self.sample.shared if shared else "",
            )
            blocks.append(_as_count(block) if counts and not is_number else block)
        return blocks

    def _name(self, title: str, cell: Cell, factors: Sequence[str]) -> str:
        return f"{title}: {' × '.join(factors) + ' among ' if factors else ''}{self.sample.spell(cell)}"

    def _behind(self, cell: Cell, parts: Mapping[str, Array] | None) -> list[Condition]:
        """In a total only the lock decides, so the counts that would hide a block by site are not worked out."""
        if self.sample.largest is not None:
            return [self.sample.count()]
        return [self.sample.count(cell), *(self.sample.count(cell, part) for part in (parts or {}).items())]


def _as_count(block: Block) -> Block:
    return replace(block, sensitivity=COUNT_SD, is_count=True)


def _overlap(first: Cell, second: Cell) -> Cell | None:
    """None where they are different levels of one variable, which nobody has at once."""
    both = dict(first) | dict(second)
    return tuple(sorted(both.items())) if all(both[name] == code for name, code in first) else None


def _span(low: Array, high: Array, within: Interval) -> Array:
    """How far apart two patients' products can be. Zero is among them, for a patient who is left out."""
    ends = np.array([np.zeros_like(low), *(bound * end for bound in within for end in (low, high))])
    return ends.max(axis=0) - ends.min(axis=0)


def _range(factors: Sequence[Interval], *, zero: bool) -> Interval:
    ends = [math.prod(chosen) for chosen in product(*factors)] + ([0.0] if zero else [])
    return min(ends), max(ends)


def _factor_range(factor: Numeric, variables: Mapping[str, Number | Category]) -> Interval:
    number = variables[factor.variable]
    if not isinstance(number, Number):
        raise ValueError(f"{factor.variable} is not a number")
    ends = np.array([*number.range, number.origin])  # a missing value is the centre
    if isinstance(factor, Spline):
        if not all(map(number.is_round, factor.knots)):
            raise ValueError(f"the knots of {factor.variable} must be multiples of {number.round_step:g}")
        values = natural_spline(np.linspace(*number.range, 2049), factor.knots, number.range)[:, factor.index]
        return round(float(values.min()) - 1e-3, 4), round(float(values.max()) + 1e-3, 4)
    values = (ends - number.origin * factor.centred) / number.spread
    return float(values.min()), float(values.max())


def _column(cell: Cell, numeric: Sequence[Numeric], variables: Mapping[str, Number | Category]) -> Column:
    levels = [
        Level(variable=name, level=None if code == variables[name].missing_code else variables[name].spell((code,)))
        for name, code in cell
    ]
    factors = (*levels, *numeric)
    return One() if not factors else factors[0] if len(factors) == 1 else Product(factors=factors)
