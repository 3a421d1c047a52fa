"""Cross-products: X′X, X′y and y′y over the study's complete cases, for declared columns and a measured outcome."""

from collections.abc import Sequence
from functools import cached_property
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from wardgate_gate.arrays import Array
from wardgate_gate.models.columns import Column, One, Value, variables_of
from wardgate_gate.plan import Slot
from wardgate_gate.protection.blocks import Block, Estimate
from wardgate_gate.statistics import tables
from wardgate_gate.statistics.base import Statistic, SumsOutput
from wardgate_gate.statistics.context import Context
from wardgate_gate.statistics.counts import MaxRows
from wardgate_gate.statistics.model_sums import ModelSums, Sums
from wardgate_gate.statistics.model_terms import Basis
from wardgate_gate.statistics.moments import SQUARES_JITTER

_TITLE = "products"


class CrossProductsOutput(SumsOutput):
    kind: Literal["cross-products"] = "cross-products"
    basis: Basis

    @property
    def patients(self) -> int:
        return round(float(self.figures.values[0]))

    @cached_property
    def products(self) -> Estimate:
        """The outcome is the last row and column."""
        sent, change = self.basis.matrix(self.figures, _TITLE), self.basis.change[:, 1:]
        variances = (change**2).T @ sent.variances @ change**2
        hidden = np.abs(change).T @ sent.hidden @ np.abs(change) > 0
        return Estimate(change.T @ sent.values @ change, variances, (variances == 0) & ~hidden, hidden)

    @property
    def matrices(self) -> Array:
        return self.products.values[None]

    def in_words(self) -> str:
        return "Sums of the products of each two terms of a linear model, over all of its patients together."


class CrossProducts(Statistic):
    output_type = CrossProductsOutput
    is_on_complete_cases = True
    only_names_its_sums = True
    kind: Literal["cross-products"] = "cross-products"
    columns: Annotated[tuple[Column, ...], Field(min_length=1)]
    outcome: Value
    max_rows: MaxRows = 16  # in a total over repeated rows. By site the gate chooses

    @property
    def uses(self) -> frozenset[str]:
        return variables_of((*self.columns, self.outcome))

    def fits(self, slot: Slot) -> bool:
        return len(self.columns) <= slot.shape[0] and self.outcome.variable not in variables_of(self.columns)

    def blocks(self, context: Context) -> tuple[SumsOutput, Sequence[Block]]:
        sample = context.complete_cases(self.uses)
        model, max_rows = (
            ModelSums(sample, (One(), *self.columns, self.outcome)),
            context.max_rows(sample, self.max_rows),
        )
        design = model.design
        plain = design.T @ design
        clipped = design.T @ (design * sample.row_weights(max_rows)[:, None]) if context.repeated else plain
        # Counts, sums of one number, and X′y have no more digits than the records. The other products get jitter.
        is_number = np.repeat([bool(term.numbers) for term in model.terms], model.basis.sizes)
        jittered = np.outer(is_number, is_number)
        jittered[-1, :-1] = jittered[:-1, -1] = False
        centred = design - design.sum(axis=0) / max(len(design), 1)
        jitter = centred.T @ (centred * (SQUARES_JITTER * context.jitter(sample.rows, sample.shared))[:, None])
        exact, spans = plain + jittered * jitter, model.product_spans((0, max_rows))
        sums = Sums(_TITLE, clipped, exact, spans, is_shared=True, are_counts=not context.repeated)
        blocks = model.matrix_blocks(sums, is_weighted=False)
        patients = tables.count_block(sample, ())
        return CrossProductsOutput(basis=model.basis), [patients, *blocks]
