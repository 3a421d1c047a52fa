"""Counts: a table on the study's levels, or a histogram on its grid."""

import math
from collections.abc import Sequence
from functools import cached_property
from itertools import product
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from wardgate_gate.arrays import Array
from wardgate_gate.cohort.frozen import Unit
from wardgate_gate.plan import Slot
from wardgate_gate.protection.blocks import COUNT_SD, Block, Condition, Estimate, Figures
from wardgate_gate.protection.minimum_cell import MAX_MARGIN, join_bars, join_levels
from wardgate_gate.statistics import tables
from wardgate_gate.statistics.base import Statistic, SumsOutput
from wardgate_gate.statistics.context import MAX_ROWS_PER_PATIENT, Context
from wardgate_gate.statistics.sample import Cell, Sample, quoted
from wardgate_gate.variables import Category, Number

Groups = tuple[tuple[int, ...], ...]
MaxRows = Annotated[int, Field(ge=1, le=MAX_ROWS_PER_PATIENT)]
MAX_CELLS = 10_000


class CountsOutput(SumsOutput):
    """`groups` holds, for each variable, the codes behind each position along its axis. Missing is the last."""

    kind: Literal["counts"] = "counts"
    variables: tuple[str, ...]
    unit: Unit
    groups: tuple[Groups, ...]
    max_rows: int = 1  # in a noisy count of rows, a patient counts for at most so many
    balance: tables.Balance = ()
    cells: tuple[str, ...] = ()  # in a total: the name of each one's lock

    def model_post_init(self, _context: object, /) -> None:
        if self.figures.names and len(self.figures.values) != math.prod(map(len, self.groups)):
            raise ValueError("the counts do not fit their groups")
        axes = zip(self.balance, self.groups, strict=False)
        if not len(self.balance) <= len(self.groups) == len(self.variables) or any(
            at is not None and not 0 <= at < len(axis) for at, axis in axes
        ):
            raise ValueError("the groups do not fit the variables")

    @cached_property
    def table(self) -> Estimate:
        return self._table(self.figures)

    @cached_property
    def own_variances(self) -> Array:
        """The table's, less the noise on its margins, which cancels in a comparison of shares."""
        return (
            self._table(self.figures.at_noisy_sizes).variances if self.figures.of_sizes.size else self.table.variances
        )

    def _table(self, figures: Figures) -> Estimate:
        sent = tables.reshaped(figures.select(), [len(axis) for axis in self.groups])
        return tables.unbalanced(sent, self.balance, tables.empty_cells(sent, self.balance))

    @property
    def counts(self) -> Array:
        """Zero where hidden. In a total, a small one can be negative."""
        return np.round(self.table.values).astype(np.int64)

    @property
    def small(self) -> Array:
        """Flags the counts that must be printed as "<k"."""
        closed = np.isin(self.cells, self.figures.closed) if self.cells else np.zeros(self.table.values.size, bool)
        return tables.under_k(self.table, closed.reshape(self.table.values.shape), self.figures.k)

    def in_words(self) -> str:
        counted = "visits" if self.unit == "rows" else "patients"
        cells = math.prod(map(len, self.groups))
        return f"The number of {counted} in each of {cells} groups of {' by '.join(self.variables)}."


class Counts(Statistic):
    """Patients are counted at their first row. A table with a number in it is a histogram, and is never exact."""

    output_type = CountsOutput
    only_names_its_sums = True
    kind: Literal["counts"] = "counts"
    variables: Annotated[tuple[str, ...], Field(min_length=1, max_length=2)]
    unit: Unit = "patients"
    max_rows: MaxRows = 16  # in a total of rows. By site the gate chooses

    @property
    def uses(self) -> frozenset[str]:
        return frozenset(self.variables)

    def fits(self, slot: Slot) -> bool:
        return len(self.uses) == len(self.variables)

    def blocks(self, context: Context) -> tuple[SumsOutput, Sequence[Block]]:
        sample = context.everyone(self.unit)
        variables = [context.cohort.variables[name] for name in self.variables]
        if math.prod(variable.missing_code + 1 for variable in variables) > MAX_CELLS:
            raise ValueError(f"a table may have at most {MAX_CELLS:,} cells")
        max_rows = context.max_rows(sample, self.max_rows) if self.unit == "rows" and context.repeated else None
        groups = tuple(tuple((code,) for code in range(variable.missing_code + 1)) for variable in variables)
        output = CountsOutput(variables=self.variables, unit=self.unit, groups=groups, max_rows=max_rows or 1)
        if (
            context.route == "site"
            and len(variables) == 1
            and not (context.exact_waiver and variables[0].type == "category")
        ):
            output = output.replace(groups=(_joined(context, sample, self.variables[0]),))
        if output.groups != groups or any(isinstance(variable, Number) for variable in variables):
            return output, self._never_exact(context, sample, output.groups, max_rows)
        cells, balance = tables.cells_of(sample, self.variables)
        names = tables.cell_names(sample, self.variables) if context.route == "total" else ()
        blocks = [tables.count_block(sample, cell, max_rows) for cell in cells]
        return output.replace(balance=balance, cells=names), blocks

    def _never_exact(
        self, context: Context, sample: Sample, groups: Sequence[Groups], max_rows: int | None
    ) -> list[Block]:
        rows, shape = sample.rows, [len(axis) for axis in groups]
        positions = [_group_of_code(axis)[rows.codes(name)] for name, axis in zip(self.variables, groups, strict=True)]
        cells, size = np.ravel_multi_index(positions, shape), math.prod(shape)
        patients = rows.tally(cells, size)
        sums = patients if max_rows is None else np.bincount(cells, sample.row_weights(max_rows), size)

        def block(behind: Condition, name: str, counts: Array, cell: Cell = ()) -> Block:
            return Block(
                name=name if max_rows is None else f"rows of {name}",
                sums=counts.astype(float),
                sensitivity=COUNT_SD * (max_rows or 1),
                rests_on=(behind,),
                exact=None,
                exact_if=(),
                is_count=max_rows is None,
                shared=sample.shared,
                grows_with=tables.margins(sample, cell, max_rows),
            )

        if context.route == "total":
            return [block(sample.count(), f"{sample.name} by {' by '.join(map(quoted, self.variables))}", sums)]
        blocks = []
        for at, group in enumerate(product(*groups)):
            codes = dict(zip(self.variables, group, strict=True))
            name, cell = _spell(sample, codes), tuple((variable, joined[0]) for variable, joined in codes.items())
            blocks.append(block(Condition(name, int(patients[at])), name, sums[at : at + 1], cell))
        return blocks


def _spell(sample: Sample, codes: dict[str, tuple[int, ...]]) -> str:
    """A cell of one code for each variable has the name, and so the noise, that it has in any other table."""
    if all(len(group) == 1 for group in codes.values()):
        return sample.spell(tuple((name, group[0]) for name, group in codes.items()))
    ((name, group),) = codes.items()
    variable = sample.rows.variables[name]
    if isinstance(variable, Category):
        return f"{sample.name} with {quoted(name)} in {', '.join(quoted(variable.levels[code]) for code in group)}"
    return f"{sample.name} with {quoted(name)} from {variable.spell(group)}"


def _joined(context: Context, sample: Sample, name: str) -> Groups:
    """Chosen from noisy counts, and sent with other noise, so that the choice neither tells on nor biases a count."""
    variable, noise = sample.rows.variables[name], context.noise
    counts = sample.rows.tally(sample.rows.codes(name), variable.missing_code + 1)[:-1]
    noisy = noise.counts(f"joining\0{sample.shared}\0{name}", counts)
    target = context.k + (MAX_MARGIN + 2 * COUNT_SD) * noise.scale  # so that a joined group nearly always shows
    groups = join_bars(noisy, target) if isinstance(variable, Number) else join_levels(noisy, context.k, target)
    return (*groups, (variable.missing_code,))


def _group_of_code(groups: Groups) -> Array:
    lookup = np.empty(sum(map(len, groups)), np.intp)
    for position, group in enumerate(groups):
        lookup[list(group)] = position
    return lookup
