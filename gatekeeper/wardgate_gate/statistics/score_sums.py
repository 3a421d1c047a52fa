"""Score sums: the gradient and Hessian of a logistic regression on models' scores. Never exact.

Another party chose the models, and could have built them to respond to one patient. So all the scores share one
block, whose noise covers the largest scores that anyone could have, and each further set of models gets more noise.
"""

import math
from collections.abc import Sequence
from functools import cached_property
from itertools import chain, groupby
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from wardgate_gate.arrays import Array, sigmoid
from wardgate_gate.models.blend import MAX_MEMBERS, Blend, Model, check_nodes
from wardgate_gate.models.columns import Level, Value, build, variables_of
from wardgate_gate.plan import Slot
from wardgate_gate.protection.blocks import COUNT_SD, Block, Estimate
from wardgate_gate.protection.minimum_cell import large_enough
from wardgate_gate.statistics.base import Statistic, SumsOutput
from wardgate_gate.statistics.context import Context
from wardgate_gate.statistics.forest import outcome_classes
from wardgate_gate.statistics.model_terms import MAX_COLUMNS
from wardgate_gate.statistics.sample import RECORDED, Sample, quoted
from wardgate_gate.statistics.tables import noisy_count, size_of

Limit = Annotated[float, Field(ge=-100, le=100)]


class ScoreSumsOutput(SumsOutput):
    """In the order of X's columns: the intercept, the models' scores, and then the terms."""

    kind: Literal["score-sums"] = "score-sums"

    @property
    def patients(self) -> int:
        return round(float(self.figures.values[0]))

    @property
    def gradient(self) -> Array:
        """X′(y − p)"""
        return self.figures.select("gradient").values

    @property
    def hessian(self) -> Array:
        """X′WX. With its noise, it need not be positive definite."""
        return self._symmetric("values")

    @property
    def variances(self) -> tuple[Array, Array]:
        """Of the noise in the gradient, and in the Hessian."""
        return self.figures.select("gradient").variances, self._symmetric("variances")

    @cached_property
    def term_patients(self) -> Estimate:
        """For each term, the patients who have its level, or its number."""
        return self.figures.select("terms")

    def _symmetric(self, part: Literal["values", "variances"]) -> Array:
        """The intercept's row has blocks of its own, and so less noise, since the mean risk depends on it."""
        first, lower = (getattr(self.figures.select(name), part) for name in ("weights", "Hessian"))
        matrix, (below, beside) = np.zeros((len(first), len(first))), np.tril_indices(len(first) - 1)
        matrix[0] = matrix[:, 0] = first
        matrix[below + 1, beside + 1] = matrix[beside + 1, below + 1] = lower
        return matrix

    def in_words(self) -> str:
        return "Sums of how far the models' risks are from the patients' outcomes, for fitting a combined model."


class ScoreSums(Statistic):
    """Over `cohort.for_model(outcome).first`, for the outcome being at `level` or a later one.

    X is an intercept, each model's raw score clipped to `bounds`, and the `terms`. The current log-odds are X times
    `current`. Narrow bounds mean less noise. So does `max_norm`, to which a patient's scores are shrunk in the sums.
    """

    output_type = ScoreSumsOutput
    kind: Literal["score-sums"] = "score-sums"
    outcome: str
    level: int
    models: Annotated[tuple[Model, ...], Field(max_length=MAX_MEMBERS)]
    terms: Annotated[tuple[Value | Level, ...], Field(max_length=MAX_COLUMNS)] = ()  # each variable's together
    bounds: tuple[Limit, Limit] = (-10.0, 10.0)
    max_norm: Annotated[float, Field(gt=0)] | None = None
    current: tuple[Limit, ...]

    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        if len(self.current) != 1 + len(self.models) + len(self.terms) or self.bounds[0] >= self.bounds[1]:
            raise ValueError("score sums need rising bounds, and a coefficient for the intercept, each model and term")
        names = [name for name, _ in groupby(term.variable for term in self.terms)]
        if len(set(names)) < len(names) or len(set(self.terms)) < len(self.terms):
            raise ValueError("a variable's terms must be side by side, and each once")
        members = (model.members if isinstance(model, Blend) else [model] for model in self.models)
        check_nodes(chain.from_iterable(members))
        return self

    @cached_property
    def _predictors(self) -> frozenset[str]:
        return variables_of(self.terms).union(*(model.uses for model in self.models))

    @property
    def uses(self) -> frozenset[str]:
        return self._predictors | {self.outcome}

    def fits(self, slot: Slot) -> bool:
        # A model that reads the outcome would make these sums any function of the outcomes at all.
        has_room = len(self.models) <= slot.size and len(self.terms) <= (slot.shape or (0,))[0]
        return has_room and self.outcome not in self._predictors

    def blocks(self, context: Context) -> tuple[SumsOutput, Sequence[Block]]:
        sample, events, classes = outcome_classes(context, self.outcome, self.level)
        rows, first_term = sample.rows, 1 + len(self.models)
        scores = [np.clip(model.raw(rows).reshape(len(rows)), *self.bounds) for model in self.models]
        design = np.column_stack([np.ones(len(rows)), *scores, build(self.terms, rows)])
        risk = sigmoid(design @ self.current)
        term_patients, is_shown = self._term_patients(context, sample)
        design[:, first_term:] *= is_shown

        # A patient's part of each group of columns, divided by `reach`, has a length of at most 1.
        norm = self.max_norm or max(map(abs, self.bounds)) * math.sqrt(len(self.models))
        reach = np.array([1.0, *[norm] * len(self.models), *(_reach(term, sample) for term in self.terms)])
        names = ["the intercept", *["the scores"] * len(self.models), *(quoted(term.variable) for term in self.terms)]
        groups, start = [], 0
        for name, columns in groupby(names):
            at = slice(start, start + len(list(columns)))
            groups.append((name, at))
            start = at.stop
            design[:, at] /= np.maximum(np.linalg.norm(design[:, at] / reach[at], axis=1, keepdims=True), 1)
        gradient, hessian = design.T @ (events - risk), design.T * (risk * (1 - risk)) @ design
        repeats = math.sqrt(context.turn(f"score sums of {classes[0].name}", ""))

        def block(name: str, sums: Array, sensitivity: Array | float) -> Block:
            return Block(
                name=name,
                sums=sums,
                sensitivity=repeats * sensitivity,
                rests_on=classes,
                exact=None,
                exact_if=(),
                grows_with=size_of(sample, ()),
            )

        blocks = [noisy_count(sample)]
        below, beside = (axis + 1 for axis in np.tril_indices(len(names) - 1))
        for number, (name, at) in enumerate(groups):
            # Two patients' residuals are each under 1, and their weights under 1/4.
            blocks.append(block(f"gradient: {name}", gradient[at], 2 * reach[at]))
            blocks.append(block(f"weights: {name}", hessian[0, at], reach[at] / 2))
            if number:  # these rows of the lower triangle span so many groups
                lower = slice(at.start * (at.start - 1) // 2, at.stop * (at.stop - 1) // 2)
                sums, reaches = hessian[below[lower], beside[lower]], reach[below[lower]] * reach[beside[lower]]
                blocks.append(block(f"Hessian: {name}", sums, reaches * math.sqrt(number) / 2))
            if at.start >= first_term:
                counts = (term_patients * is_shown)[at.start - first_term : at.stop - first_term]
                blocks.append(block(f"terms: patients by {name}", counts, COUNT_SD))
        return ScoreSumsOutput(), blocks

    def _term_patients(self, context: Context, sample: Sample) -> tuple[Array, Array]:
        """Each term's patients, and whether they count. By site, a term with too few is left as noise alone."""
        conditions = []
        for term in self.terms:
            variable = sample.rows.variables[term.variable]
            levels = [*getattr(variable, "levels", ())]
            if isinstance(term, Value):
                code = RECORDED
            else:
                code = variable.missing_code if term.level is None else levels.index(term.level)
            conditions.append(sample.count(((term.variable, code),)))
        counts = np.array([condition.patients for condition in conditions], float)
        if context.route == "total":
            return counts, np.ones(len(counts), bool)
        passing = large_enough(conditions, context.noise, context.k)
        return counts, np.array([condition.name in passing for condition in conditions], bool)


def _reach(term: Value | Level, sample: Sample) -> float:
    """The largest size of a term. It depends on no patient."""
    if isinstance(term, Level):
        return 1.0
    number = term.number(sample.rows)
    origin, spread = term.units(number)
    reach = max(abs(end - origin * term.centred) for end in (*number.range, origin)) / spread
    return min(reach, term.limit or reach)
