"""A regression's score and information at the coordinator's coefficients. No deviance is ever sent.

In a plain logistic or Poisson model the score is sent as X′y, which is exact and noised once in a study, less Σ μ·x.
Everything but X′y and the counts of patients keeps a jitter.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Literal

from pydantic import Field

from wardgate_gate.cohort.criteria import Criterion
from wardgate_gate.models.columns import Column, Value, factors_of, variables_of
from wardgate_gate.plan import Slot
from wardgate_gate.protection.blocks import Block, Estimate
from wardgate_gate.record import Record
from wardgate_gate.statistics import tables
from wardgate_gate.statistics.base import Statistic, SumsOutput
from wardgate_gate.statistics.context import Context
from wardgate_gate.statistics.counts import MaxRows
from wardgate_gate.statistics.glm import Glm
from wardgate_gate.statistics.glm_sums import GlmSums
from wardgate_gate.statistics.model_terms import Basis
from wardgate_gate.statistics.sample import Sample


class Sent(Record):
    """How to read one model's blocks, whose names start with its number, from 1."""

    basis: Basis
    columns: tuple[Column, ...]  # the gate's
    start: int  # of its blocks
    stop: int


class RegressionOutput(SumsOutput):
    """`wardgate.modelling.Sums` reads it."""

    kind: Literal["regression"] = "regression"
    models: tuple[Sent, ...]

    @property
    def counts(self) -> Estimate:
        """The patients in the models, their rows, and all of the training part's patients."""
        return tables.reshaped(self.figures.select(), (3,), slice(3))

    def in_words(self) -> str:
        return "Sums over all of its patients together, which say how to improve a regression's coefficients."


class Regression(Statistic):
    """Several models of one set of patients. The slot's `size` is the most models, and `shape` their most columns.

    `patients` is "complete" for the study's complete cases, at all their rows and narrowed by any `only`. It is
    "with outcome" for a prediction model: everyone's first row, with `Level(level=None)` marking what is missing.
    """

    output_type = RegressionOutput
    is_on_complete_cases = True
    kind: Literal["regression"] = "regression"
    models: Annotated[tuple[Glm, ...], Field(min_length=1)]
    patients: Literal["complete", "with outcome"] = "complete"
    having: tuple[str, ...] = ()  # further variables that complete cases have, so that every round has the same ones
    only: tuple[Criterion, ...] = ()
    max_rows: MaxRows = 16  # in a total over repeated rows. By site the gate chooses

    @property
    def uses(self) -> frozenset[str]:
        return self._modelled | {criterion.variable for criterion in self.only}

    @property
    def _modelled(self) -> frozenset[str]:
        return frozenset(self.having).union(*(model.uses for model in self.models))

    @property
    def outcome(self) -> str:
        return self.models[0].outcome

    def fits(self, slot: Slot) -> bool:
        return len(self.models) <= slot.size and all(
            max(len(model.columns), len(model.weights.columns) if model.weights else 0) <= slot.shape[0]
            and model.outcome not in model.inputs | (variables_of(model.weights.columns) if model.weights else set())
            for model in self.models
        )

    def _sample(self, context: Context) -> Sample:
        if self.patients == "complete":
            return context.complete_cases(self._modelled, only=self.only)
        if self.only or any(model.offset or model.weights for model in self.models):
            raise ValueError("criteria, offsets and weights need complete cases")
        sample = context.everyone(having=[model.outcome for model in self.models])
        if sample.exact_if is None:
            return sample
        factors = (factor for model in self.models for column in model.columns for factor in factors_of(column))
        moved = [
            factor.variable
            for factor in factors
            if isinstance(factor, Value)
            and not context.is_first_centre(factor.variable, factor.units(factor.number(sample.rows))[0])
        ]
        lacking = sample.count((), (f"who lack any of {moved!r}", sample.rows.lacks_any(moved)), "none")
        return replace(sample, exact_if=(*sample.exact_if, lacking)) if moved else sample

    def blocks(self, context: Context) -> tuple[SumsOutput, Sequence[Block]]:
        sample, sources = self._sample(context), context.cohort.preparation.sources
        max_rows = context.max_rows(sample, self.max_rows)
        repeated = context.repeated and self.patients == "complete"
        counts = [tables.count_block(sample, (), limit) for limit in (None, max_rows if repeated else None)]
        blocks = [*sample.with_its_noise(counts), tables.count_block(context.everyone(), ())]
        sent = []
        for number, model in enumerate(self.models, 1):
            if any(sources[name] == sources[model.outcome] for name in model.inputs):
                raise ValueError("a model may not read its outcome's own column")
            own = replace(context, noise=context.noise.about("model", number))
            glm = GlmSums(model, f"model {number}", own, sample, max_rows if repeated else None)
            start = len(blocks)
            blocks += sample.with_its_noise(glm.blocks())
            sent.append(Sent(basis=glm.sums.basis, columns=glm.sums.columns, start=start, stop=len(blocks)))
        return RegressionOutput(models=tuple(sent)), blocks
