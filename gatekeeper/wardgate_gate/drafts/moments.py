"""Moments: a mean and standard deviation, or a local fit's variances. Never a minimum or a maximum."""

import math
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from wardgate_gate.arrays import Array, Floats, significant
from wardgate_gate.cohort.frozen import Unit
from wardgate_gate.cohort.merging import group_of_code
from wardgate_gate.cohort.rows import Rows
from wardgate_gate.drafts.base import Context, Draft, Output, blur, enough_patients, enough_per_term, is_thin
from wardgate_gate.drafts.cells import none_or_many_left_out
from wardgate_gate.findings import Finding, Rule
from wardgate_gate.plan import Slot
from wardgate_gate.variables import Number

DOMINATED = Rule("dominated", "held", "two patients account for nearly all of the spread")
NEARLY_CONSTANT = Rule("nearly-constant", "held", "all but a few patients have the same value")
RARE_VALUES = Rule("rare-values", "held", "the figures could be solved for the count of a rare value")
MOST_OF_TOP_TWO = 0.9
# Two figures give two equations, and whole numbers make them go a little further.
MOST_SOLVABLE_UNKNOWNS = 4


class MomentsOutput(Output):
    kind: Literal["moments"] = "moments"
    variable: str
    unit: Unit
    n: Annotated[int, Field(ge=2)]
    mean: float
    sd: Annotated[float, Field(ge=0)]

    def in_words(self) -> str:
        return f"The rounded average and spread of {self.variable} over {self.n} {self.unit}."


class Moments(Draft):
    constrains_later_drafts = False
    kind: Literal["moments"] = "moments"
    variable: str
    unit: Unit = "patients"

    @property
    def uses(self) -> frozenset[str]:
        return frozenset({self.variable})

    def examine(self, context: Context) -> tuple[Output | None, list[Finding]]:
        if not isinstance(context.cohort.variables[self.variable], Number):
            raise ValueError(f"{self.variable} is a category, which has no mean")
        every = context.cohort.rows(self.unit)
        rows = every.only(self.variable).having(self.variable)
        if too_few := enough_patients(rows, context.k):
            return None, too_few
        values = rows.values[self.variable]
        distinct, counts = np.unique(values, return_counts=True)
        codes = rows.variables[self.variable].encode(distinct)
        cells = group_of_code(context.cohort.groups(self.variable, self.unit))[codes]
        mean, sd, is_accurate = _rounded(distinct, counts, cells, context.k)
        n = len(rows) if every.patients == len(every) else blur(len(rows), context.k)
        findings = spread_is_shared(rows, values, self.variable, context.k) or RARE_VALUES.check(
            not is_accurate,
            f"{self.variable} takes so few values that its average and spread could be solved for how many "
            f"patients have a rare one, and fewer than {context.k} do.",
            "Hold this back. The histogram still describes it.",
        )
        if every.patients == len(every):
            findings += none_or_many_left_out(context.cohort, n, self.variable)
        return MomentsOutput(variable=self.variable, unit=self.unit, n=n, mean=mean, sd=sd), findings


def spread_is_shared(rows: Rows, values: Array, name: str, k: int) -> list[Finding]:
    """A sum of these values, or of their squares, must not come down to a few patients."""
    unusual = rows.count(values != np.partition(values, len(values) // 2)[len(values) // 2])
    squares = rows.per_patient((values - values.mean()) ** 2)
    remedy = "Hold this back. If the unusual values are mistakes, correct the extract."
    return NEARLY_CONSTANT.check(
        is_thin(unusual, k),
        f"All but {unusual} patients have the same {name}, so its average would tell about those few.",
        remedy,
    ) + DOMINATED.check(
        unusual and np.partition(squares, -2)[-2:].sum() >= MOST_OF_TOP_TWO * squares.sum(),
        f"Two patients account for nearly all the spread of {name}, so it would give away their values.",
        remedy,
    )


def _rounded(distinct: Array, counts: Array, cell: Array, k: int) -> tuple[float, float, bool]:
    """A mean and SD that cannot be solved, with the histogram, for the count of a rare value such as a score of 4.

    The flag says whether they are still within one rounding step of the exact figures.
    """
    if len(distinct) == 1:
        return float(distinct[0]), 0.0, True
    solvable = 0 < len(distinct) - len(np.unique(cell)) <= MOST_SOLVABLE_UNKNOWNS
    shown = distinct.copy()
    if solvable:  # count each rare value as its cell's commonest, so that the figures do not depend on how rare it is
        for rare in np.flatnonzero(counts < k):
            shown[rare] = distinct[np.argmax(counts * (cell == cell[rare]))]
    exact, (mean, sd) = _mean_and_sd(distinct, counts), _mean_and_sd(shown, counts)
    # Each step is several times what moving one patient to the next value would change.
    moves = (k if solvable else 4) * float(np.diff(distinct).min()) / int(counts.sum())
    farthest = max(1, float(np.abs(distinct - exact[0]).max()) / exact[1])
    steps = [_step(max(exact[1] / 2000, least)) for least in (moves, moves * max(1, farthest / 2))]
    figures = [float(f"{round(figure / step) * step:.12g}") for figure, step in zip((mean, sd), steps, strict=True)]
    return figures[0], figures[1], bool((np.abs(np.subtract(figures, exact)) <= steps).all())


def _mean_and_sd(distinct: Array, counts: Array) -> tuple[float, float]:
    mean = float(np.average(distinct, weights=counts))
    return mean, math.sqrt(counts @ (distinct - mean) ** 2 / (counts.sum() - 1))


def _step(least: float) -> float:
    decade = 10.0 ** math.floor(math.log10(least))
    return next(decade * factor for factor in (1, 2, 5, 10) if decade * factor >= least)


class VariancesOutput(Output):
    kind: Literal["variances"] = "variances"
    values: Floats

    def in_words(self) -> str:
        return f"{self.values.size} variances of a model fitted here, each to two figures."


class Variances(Draft):
    """The variances, and covariances, of a model that the site fitted alone."""

    kind: Literal["variances"] = "variances"
    outcome: str
    values: Floats

    @property
    def uses(self) -> frozenset[str]:
        return frozenset({self.outcome})

    def fits(self, slot: Slot) -> bool:
        return self.values.ndim == 1 and self.values.size <= slot.size

    def examine(self, context: Context) -> tuple[Output | None, list[Finding]]:
        rows = context.cohort.for_model(self.outcome)
        if too_few := enough_patients(rows, context.k):
            return None, too_few
        findings = spread_is_shared(rows, rows.values[self.outcome].astype(float), self.outcome, context.k)
        findings += enough_per_term(self.values.size, rows.patients, context.policy)
        return VariancesOutput(values=significant(self.values, 2)), findings
