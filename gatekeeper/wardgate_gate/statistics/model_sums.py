"""A model's sums, Σ r·x and Σ w·x·x′, as blocks: one for each term, or pair of terms."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from wardgate_gate.arrays import Array
from wardgate_gate.models.columns import Column, build
from wardgate_gate.protection.blocks import COUNT_SD, NEVER, Block, Condition, ConditionalNoise
from wardgate_gate.statistics.model_terms import Interval, ModelTerms, Term
from wardgate_gate.statistics.sample import Cell, Sample, quoted
from wardgate_gate.statistics.tables import size_of

Parts = Mapping[str, Array]  # a group's name → its rows' flags
MAX_CROSSINGS = 400  # each needs up to four locks. A larger model's are all taken to be thin


@dataclass(frozen=True)
class Sums:
    """A vector or a matrix over the gate's columns, and what protects it."""

    title: str
    clipped: Array
    exact: Array
    sensitivity: Array  # for each of the vector's sums, or of the matrix's `Basis.places`, if it left alone
    exact_if: Sequence[Condition] | None = ()  # besides each term's own counts. None is never exact
    parts: Parts = field(default_factory=dict)  # each term needs k patients in each, such as an outcome's classes
    noise: tuple[ConditionalNoise, ...] = ()
    is_shared: bool = False  # whether `title` alone fixes each patient's r or w
    are_counts: bool = False  # whether that is 0 or 1, so that a sum with no number in it is a count


class ModelSums:
    """A model's columns on a sample. `design` has the gate's columns, and the sums handed back must be over those."""

    def __init__(self, sample: Sample, columns: Sequence[Column], *, all_pairs: bool = False) -> None:
        self.sample, self.all_pairs, self._model = sample, all_pairs, ModelTerms.of(sample, columns, all_pairs)
        self.terms, self.basis, self.columns = self._model.terms, self._model.basis, self._model.columns
        self.low, self.high = self._model.low, self._model.high

    @cached_property
    def design(self) -> Array:
        design = build(self.columns, self.sample.rows)
        return np.clip(design, self.low, self.high, out=design)

    @cached_property
    def largest(self) -> Array:
        """The largest size of each column."""
        return np.maximum(self.high, -self.low)

    def spans(self, within: Interval) -> Array:
        """The sensitivity of Σ r·x, where a patient's r lies `within` these bounds. Several rows must share them."""
        return _span(self.low, self.high, within)

    def product_spans(self, within: Interval) -> Array:
        """Of Σ w·x·x′, likewise."""
        return _span(*self._model.product_ranges, within)

    def centred_spans(self, own: float, others: float) -> Array:
        """Of Σ w·(x − m)·(x − m)′ about means m, where a patient's w is at most `own`, and moves the `others`' w."""
        (rows, columns), spans = self.basis.places, self.spans((0, 1))
        return spans[rows] * spans[columns] * (np.where(rows == columns, own, 2 * own) + others)

    def conditions(self, term: Term, parts: Parts | None = None) -> list[Condition] | None:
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

    def vector_blocks(self, sums: Sums) -> list[Block]:
        blocks, stop = [], 0
        for term, exact_if in zip(self.terms, self._terms_conditions(sums), strict=True):
            start, stop = stop, stop + len(term.columns)
            name = self._name(term.cell, term.factors)
            block = self._block(sums, slice(start, stop), name, [term.cell], exact_if, bool(term.numbers))
            if sums.is_shared:  # the others have jitter
                block.conditional_noise += self.sample.noise_for_gaps(term.cell, term.numbers, sums.parts)
            blocks.append(block)
        return blocks

    def matrix_blocks(
        self, matrix: Sums, *, is_weighted: bool, outcomes: Parts | None = None, only_noise: bool = False
    ) -> list[Block]:
        """`is_weighted` says that w differs between patients. `outcomes` are the classes of any that it depends on.

        The entry for two levels is then the w of those who have both, who may be one patient. So each cell of the two
        levels' table must have k patients. That also holds where the entry has a number in it. Where it does
        not, the entry stays locked. With `only_noise` its exact copy opens, but with the full noise on it.
        """
        places, needs = self.basis.places, self._terms_conditions(matrix)
        sums = replace(matrix, clipped=matrix.clipped[places], exact=matrix.exact[places])
        is_weighted |= self.sample.later_rows
        may_lock = sum(pair.is_crossing for pair in self._model.pairs) <= MAX_CROSSINGS
        blocks, stop = [], 0
        for pair, (rows, _) in zip(self._model.pairs, self.basis.entries, strict=True):
            start, stop = stop, stop + len(rows)
            first, second = self.terms[pair.first], self.terms[pair.second]
            has_number, of_first, of_second = (
                bool(first.numbers or second.numbers),
                needs[pair.first],
                needs[pair.second],
            )
            exact_if = None if of_first is None or of_second is None else of_first + of_second
            if pair.cell is None:
                factors = (*first.factors, f"({self.sample.spell(first.cell)})", "by", *second.factors)
                name, cells = self._name(second.cell, factors), [first.cell, second.cell]
            else:
                name, cells = self._name(pair.cell, pair.factors), [pair.cell]
            block = self._block(sums, slice(start, stop), name, cells, exact_if, has_number)
            if exact_if is not None and pair.cell and pair.is_crossing and (is_weighted or has_number):
                crossing = self.sample.crossing(pair.cell, outcomes or {}) if may_lock else [NEVER]
                if only_noise and not has_number:
                    block.conditional_noise += (ConditionalNoise(1, tuple(crossing)),)
                else:
                    block.exact_if = [*block.exact_if, *crossing]
            blocks.append(block)
        return blocks

    def cell_of(self, first: int, second: int) -> Cell:
        """Of the patients in two terms' entry. Only random effects link two levels of one category."""
        return self._model.pair(first, second).cell or self.terms[first].cell

    def crossing_with_number(self, first: int, second: int) -> list[Condition]:
        """What two terms' entry needs, where it sums a number over just those who have both terms' levels."""
        pair = self._model.pair(first, second)
        has_number = self.terms[first].numbers or self.terms[second].numbers
        return self.sample.crossing(pair.cell, {}) if pair.cell and pair.is_crossing and has_number else []

    def _terms_conditions(self, sums: Sums) -> list[list[Condition] | None]:
        return [None if sums.exact_if is None else self.conditions(term, sums.parts) for term in self.terms]

    def _block(
        self,
        sums: Sums,
        at: slice,
        name: str,
        cells: list[Cell],
        exact_if: list[Condition] | None,
        has_number: bool,
    ) -> Block:
        is_count, size = sums.are_counts and not has_number, at.stop - at.start
        sensitivity = sums.sensitivity[at] if size == 1 else sums.sensitivity[at] * math.sqrt(size)
        return Block(
            name=f"{sums.title}: {name}",
            sums=sums.clipped[at],
            sensitivity=COUNT_SD if is_count else sensitivity,
            rests_on=self._behind(cells, sums.parts),
            exact=None if exact_if is None else sums.exact[at],
            exact_if=() if exact_if is None else [*exact_if, *(sums.exact_if or ())],
            is_count=is_count,
            shared=self.sample.shared if sums.is_shared else "",
            conditional_noise=sums.noise,
            grows_with=size_of(self.sample, cells[0]),
        )

    def _name(self, cell: Cell, factors: Sequence[str]) -> str:
        return f"{' × '.join(factors)} among {self.sample.spell(cell)}" if factors else self.sample.spell(cell)

    def _behind(self, cells: list[Cell], parts: Parts) -> list[Condition]:
        """In a total only the lock decides, so the counts that would hide a block by site are not worked out."""
        if self.sample.largest is not None:
            return [self.sample.count()]
        return [self.sample.count(cell, part) for cell in cells for part in (None, *parts.items())]


def _span(low: Array, high: Array, within: Interval) -> Array:
    """How far apart two patients' products can be. Zero is among them, for a patient who is left out."""
    ends = np.array([bound * end for bound in within for end in (low, high)])
    return ends.max(axis=0, initial=0) - ends.min(axis=0, initial=0)
