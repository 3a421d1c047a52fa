"""Moments: a number's mean and standard deviation, overall or by group. Never a minimum or a maximum."""

from collections.abc import Sequence
from functools import cached_property
from typing import Literal

import numpy as np

from wardgate_gate.arrays import Array
from wardgate_gate.cohort.frozen import Unit
from wardgate_gate.plan import Slot
from wardgate_gate.protection.blocks import Block, Estimate, Figures
from wardgate_gate.statistics import tables
from wardgate_gate.statistics.base import Statistic, SumsOutput
from wardgate_gate.statistics.context import Context
from wardgate_gate.statistics.counts import MaxRows
from wardgate_gate.statistics.sample import RECORDED, quoted
from wardgate_gate.variables import Category, Number

# With t the value on a scale of −1 to 1, one patient moves (Σt, Σt²) by (u, at most u(2 − u)) for some u up to 2.
# (u/2)² + (u(2 − u)/s)² ≤ 1 for every such u from s = 1.202 on.
_SENSITIVITY = np.array([2.0, 1.21])
# A sum of squares of recorded values has few digits to solve, so a tenth of the jitter serves, and the SD prints true.
SQUARES_JITTER = 0.1


class MomentsOutput(SumsOutput):
    """Its arrays have one entry or, with `by`, one for each level and then one for those who lack it."""

    kind: Literal["moments"] = "moments"
    variable: str
    by: str | None
    unit: Unit
    range: tuple[float, float]
    max_rows: int = 1
    balance: tables.Balance
    cells: tuple[str, ...] = ()

    def model_post_init(self, _context: object, /) -> None:
        if len(self.figures.values) % 4:
            raise ValueError("each group needs two counts and two sums")

    def _parts(self, figures: Figures) -> tuple[Estimate, Estimate]:
        """Groups × (recorded, missing), and groups × (Σt, Σt²)."""
        sent, half = figures.select(), len(figures.values) // 2
        counts, sums = (tables.reshaped(sent, (-1, 2), part) for part in (slice(half), slice(half, None)))
        empty = tables.empty_cells(counts, self.balance)
        no_patients = empty[:, :1].repeat(2, axis=1)
        return tables.unbalanced(counts, self.balance, empty), tables.unbalanced(sums, self.balance[:1], no_patients)

    @cached_property
    def counts(self) -> Estimate:
        """Groups × (recorded, missing)."""
        return self._parts(self.figures)[0]

    @property
    def small(self) -> Array:
        """Flags those of `counts` that must be printed as "<k"."""
        closed = np.isin(self.cells, self.figures.closed) if self.cells else np.zeros(self.counts.values.size, bool)
        return tables.under_k(self.counts, closed.reshape(-1, 2), self.figures.k)

    @cached_property
    def _estimates(self) -> tuple[Estimate, Estimate]:
        counts, sums = self._parts(self.figures.at_noisy_sizes)
        hidden = counts.hidden[:, 0] | sums.hidden[:, 0] | self.small[:, 0] | (counts.values[:, 0] < 2)
        n, of_n = np.maximum(counts.values[:, 0], 2), counts.variances[:, 0]
        (first, second), (of_first, of_second) = sums.values.T / n, sums.variances.T
        half, middle = (self.range[1] - self.range[0]) / 2, sum(self.range) / 2
        # By the delta method. The noise in the mean adds its variance to the mean's square.
        of_mean = (of_first + first**2 * of_n) / n**2
        variance = (second - first**2 + of_mean) * n / (n - 1)
        of_variance = (of_second + 4 * first**2 * of_first + (second - 2 * first**2) ** 2 * of_n) / n**2

        def estimate(values: Array, variances: Array) -> Estimate:
            return Estimate(
                np.where(hidden, 0.0, values), np.where(hidden, 0.0, variances), (variances == 0) & ~hidden, hidden
            )

        return (
            estimate(middle + half * np.clip(first, -1, 1), half**2 * of_mean),
            estimate(half**2 * np.maximum(variance, 0), half**4 * of_variance),
        )

    @property
    def mean(self) -> Estimate:
        return self._estimates[0]

    @property
    def variance(self) -> Estimate:
        """The square of the SD. Do not show one that is mostly noise."""
        return self._estimates[1]

    def in_words(self) -> str:
        over = "all visits" if self.unit == "rows" else "the patients"
        return f"The average and spread of {self.variable} over {over}{f', by {self.by}' if self.by else ''}."


class Moments(Statistic):
    output_type = MomentsOutput
    only_names_its_sums = True
    kind: Literal["moments"] = "moments"
    variable: str
    by: str | None = None
    unit: Unit = "patients"
    max_rows: MaxRows = 16  # in a total over rows. By site the gate chooses

    @property
    def uses(self) -> frozenset[str]:
        return frozenset({self.variable, self.by or self.variable})

    def fits(self, slot: Slot) -> bool:
        return True

    def blocks(self, context: Context) -> tuple[SumsOutput, Sequence[Block]]:
        name, by, sample = self.variable, (self.by,) if self.by else (), context.everyone(self.unit)
        number = context.cohort.variables[name]
        if not isinstance(number, Number) or not all(
            isinstance(context.cohort.variables[group], Category) for group in by
        ):
            raise ValueError("moments are of a number, by a category")
        max_rows = context.max_rows(sample, self.max_rows) if self.unit == "rows" and context.repeated else None
        cells, balance = tables.cells_of(sample, (*by, name))
        blocks = [tables.count_block(sample, cell, max_rows) for cell in cells]

        (low, high), rows = number.range, sample.rows
        scaled = np.clip((2 * rows.values[name] - low - high) / (high - low), -1, 1)
        weights, jitter = sample.row_weights(max_rows or 1), SQUARES_JITTER * context.jitter(rows, sample.shared + name)
        # A prediction model's centre goes first, since noise costs it more than it costs a mean.
        is_alone = name not in context.predictors and (
            sample.exact_if is None or context.is_first_centre(name, (low + high) / 2)
        )
        for group in tables.cells_of(sample, by)[0]:
            recorded = (*group, (name, RECORDED))
            inside = sample.flags(recorded)
            values, exact_if = scaled[inside], sample.conditions(group, [name])
            if exact_if is not None and not is_alone:
                exact_if += sample.of_gaps(group, name)
            deviations = values - values.sum() / max(len(values), 1)
            exact = np.array([values.sum(), values @ values + jitter[inside] @ deviations**2])
            block = Block(
                name=f"sum and sum of squares of {quoted(name)} among {sample.spell(group)}",
                sums=np.array([weights[inside] @ values, weights[inside] @ values**2]),
                sensitivity=_SENSITIVITY * (max_rows or 1),
                rests_on=(sample.count(recorded),),
                exact=None if exact_if is None else exact,
                exact_if=exact_if or (),
                shared=sample.shared,
                conditional_noise=sample.noise_for_gaps(group, [name]),
                grows_with=tables.margins(sample, recorded, max_rows),
            )
            blocks.append(block)
        output = MomentsOutput(
            variable=name,
            by=self.by,
            unit=self.unit,
            range=number.range,
            max_rows=max_rows or 1,
            balance=balance if by else (None, *balance),
            cells=tables.cell_names(sample, (*by, name)) if context.route == "total" else (),
        )
        return output, blocks
