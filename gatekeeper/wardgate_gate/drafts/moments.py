"""Moments: a mean and standard deviation, or a local fit's variances. Never a minimum or a maximum."""

import math
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from wardgate_gate.arrays import Array, Floats, significant
from wardgate_gate.cohort.frozen import Unit
from wardgate_gate.cohort.rows import Rows
from wardgate_gate.drafts.base import Context, Draft, Output, blur, enough_patients, enough_per_term, is_thin
from wardgate_gate.findings import Finding, Rule
from wardgate_gate.plan import Slot
from wardgate_gate.variables import Number

DOMINATED = Rule("dominated", "held", "two patients account for nearly all of the spread")
NEARLY_CONSTANT = Rule("nearly-constant", "held", "all but a few patients have the same value")
MOST_OF_TOP_TWO = 0.9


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
        mean, sd = _rounded(values)
        n = len(rows) if every.patients == len(every) else blur(len(rows), context.k)
        output = MomentsOutput(variable=self.variable, unit=self.unit, n=n, mean=mean, sd=sd)
        return output, spread_is_shared(rows, values, self.variable, context.k)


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


def _rounded(values: Array) -> tuple[float, float]:
    """Coarse enough that the two figures cannot be solved for the count of a rare value, such as a score of 4."""
    mean, sd = float(values.mean()), float(values.std(ddof=1))
    distinct = np.unique(values)
    if len(distinct) == 1:
        return float(distinct[0]), 0.0
    # Each step is a few times what moving one patient to the next value would change.
    one_move = float(np.diff(distinct).min()) / len(values)
    mean_step = max(sd / 2000, 4 * one_move)
    sd_step = max(sd / 2000, 2 * one_move * max(1, float(np.abs(distinct - mean).max()) / sd))
    return _to_step(mean, mean_step), _to_step(sd, sd_step)


def _to_step(value: float, least: float) -> float:
    decade = 10.0 ** math.floor(math.log10(least))
    step = next(decade * factor for factor in (1, 2, 5, 10) if decade * factor >= least)
    return float(f"{round(value / step) * step:.12g}")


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
