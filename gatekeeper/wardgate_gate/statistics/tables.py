"""Cells of one or two variables, arranged so that a thin cell cannot be had by subtraction.

By site each cell is sent, scaled to its noisy margins. In a total, an exact margin less its exact cells would give the
thin one. So along each axis one large cell is not sent, and everyone is sent in its place. The coordinator takes the
others from that, and the large cell takes up the noise of the thin ones.
"""

from collections.abc import Sequence
from itertools import product

import numpy as np

from wardgate_gate.arrays import Array
from wardgate_gate.protection.blocks import COUNT_SD, Block, Estimate
from wardgate_gate.statistics.sample import Cell, Sample, coarse_codes

Balance = tuple[int | None, ...]  # for each axis, the position that stands for everyone


def cells_of(sample: Sample, names: Sequence[str]) -> tuple[list[Cell], Balance]:
    """In row-major order."""
    axes, balance = [], []
    for name in names:
        codes = coarse_codes(sample.rows.variables[name])
        balance.append(None if sample.largest is None else codes.index(sample.balance(name)))
        axes.append([() if position == balance[-1] else ((name, code),) for position, code in enumerate(codes)])
    return [sum(parts, ()) for parts in product(*axes)], tuple(balance)


def cell_names(sample: Sample, names: Sequence[str]) -> tuple[str, ...]:
    """Of the true cells, as their locks call them."""
    axes = [[(name, code) for code in coarse_codes(sample.rows.variables[name])] for name in names]
    return tuple(sample.spell(cell) for cell in product(*axes))


def count_block(sample: Sample, cell: Cell, max_rows: int | None = None) -> Block:
    """Of patients, or with `max_rows` of rows."""
    patients, exact_if = sample.count(cell), sample.conditions(cell)
    if max_rows is None:
        return Block.count(patients, exact_if, sample.shared, margins(sample, cell))
    flags = sample.flags(cell)
    return Block(
        name=f"rows of {patients.name}",
        sums=np.array([sample.row_weights(max_rows) @ flags]),
        sensitivity=COUNT_SD * max_rows,
        rests_on=(patients,),
        exact=None if exact_if is None else np.array([float(np.count_nonzero(flags))]),
        exact_if=exact_if or (),
        grows_with=margins(sample, cell, max_rows),
        shared=sample.shared,
    )


def noisy_count(sample: Sample) -> Block:
    """Of its patients, for a statistic that is never exact."""
    return Block.count(sample.count(), None, sample.shared, margins(sample, ()))


def margins(sample: Sample, cell: Cell, max_rows: int | None = None) -> tuple[Block, ...]:
    """For `Block.grows_with`: the counts that this cell's is a part of."""
    if len(cell) > 1:
        return tuple(group for code in cell for group in size_of(sample, (code,), max_rows))
    if cell:
        return size_of(sample, (), max_rows)
    return size_of(sample.within, ()) if sample.within else ()


def size_of(sample: Sample, cell: Cell, max_rows: int | None = None) -> tuple[Block, ...]:
    """For `Block.grows_with`: the cell's count, as a table by site would give it. A total has no such need."""
    if sample.largest is not None:
        return ()
    if (cell, max_rows) not in sample.count_blocks:
        (sample.count_blocks[cell, max_rows],) = sample.with_its_noise([count_block(sample, cell, max_rows)])
    return (sample.count_blocks[cell, max_rows],)


def empty_cells(counts: Estimate, balance: Balance) -> Array:
    """Flags the cells, as sent, of a margin that is exactly zero. They are zero too, though their own locks hold."""
    is_zero = counts.exact & (counts.values == 0)
    empty = is_zero.copy()
    for axis, position in enumerate(balance):
        if position is not None:
            empty |= is_zero.take([position], axis)
    return empty


def unbalanced(sent: Estimate, balance: Balance, empty: Array) -> Estimate:
    """The true cells, from those that were sent."""
    values, variances = np.where(empty, 0.0, sent.values), np.where(empty, 0.0, sent.variances)
    for axis, position in enumerate(balance):
        if position is not None:
            at = (slice(None),) * axis + (position,)
            values[at] = 2 * values[at] - values.sum(axis)
            variances[at] = variances.sum(axis)
    return Estimate(values, variances, (variances == 0) & ~sent.hidden, sent.hidden)


def reshaped(estimate: Estimate, shape: Sequence[int], entries: slice = slice(None)) -> Estimate:
    arrays = (estimate.values, estimate.variances, estimate.exact, estimate.hidden)
    return Estimate(*(array[entries].reshape(shape) for array in arrays))


def under_k(counts: Estimate, is_closed: Array, k: int) -> Array:
    """Flags the counts to print as "<k". A closed lock says so whatever the noise, unless it is plainly large."""
    is_empty = counts.exact & (counts.values == 0)
    could_be_small = counts.values < k + 4 * np.sqrt(counts.variances)
    return ~is_empty & ((counts.values < k) | (is_closed & could_be_small))
