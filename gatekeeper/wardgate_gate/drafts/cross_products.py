"""Cross-products: Σ Wᵢ′(a·I + ZᵢCᵢZᵢ′)Wᵢ over patients, for declared columns W and Z, and scalar totals."""

from itertools import combinations
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from wardgate_gate.arrays import Array, Floats
from wardgate_gate.cohort.frozen import Cohort
from wardgate_gate.cohort.rows import Rows
from wardgate_gate.drafts.base import SIT_OUT, Context, Draft, Output, enough_patients, enough_per_term, is_thin
from wardgate_gate.drafts.cells import no_implied_cell, no_thin_cell, tabulate
from wardgate_gate.drafts.isolation import earlier_sums, isolates_nobody, span
from wardgate_gate.drafts.moments import MOST_OF_TOP_TWO, spread_is_shared
from wardgate_gate.findings import Finding, Rule
from wardgate_gate.models.columns import Column, One, Value, build, variables_of
from wardgate_gate.plan import Slot
from wardgate_gate.record import Record
from wardgate_gate.variables import Category

NARROW_TOTAL = Rule("narrow-total", "held", "a total comes from too few patients")
UNPREPARED = Rule("unprepared", "held", "the cohort was not prepared for this model's variables")


class Weighting(Record):
    """One matrix. The default gives plain W′W."""

    plain: float = 1.0  # a
    weights: Floats | None = None  # C: patients × q × q, symmetric


class CrossProductsOutput(Output):
    kind: Literal["cross-products"] = "cross-products"
    patients: int
    rows: int
    matrices: Floats  # one for each weighting; the outcome is the last row and column
    totals: Floats

    def in_words(self) -> str:
        return f"{self.matrices.size + self.totals.size} sums, each over the {self.patients} patients together."


class CrossProducts(Draft):
    """Over the rows of `cohort.for_model(outcome)`. Declare every variable as inferential in the plan's needs."""

    kind: Literal["cross-products"] = "cross-products"
    columns: Annotated[tuple[Column, ...], Field(min_length=1)]
    outcome: Value
    random: tuple[Column, ...] = (One(),)  # Z
    weightings: Annotated[tuple[Weighting, ...], Field(min_length=1)] = (Weighting(),)
    totals: Floats | None = None  # patients × totals

    @property
    def uses(self) -> frozenset[str]:
        return variables_of((*self.columns, self.outcome, *self.random))

    def fits(self, slot: Slot) -> bool:
        most_columns, most_totals = (*slot.shape, 0)[:2]
        totals = 0 if self.totals is None else self.totals.shape[1]
        return len(self.weightings) <= slot.size and len(self.columns) <= most_columns and totals <= most_totals

    def _categories(self, cohort: Cohort) -> list[str]:
        return sorted(name for name in self.uses if isinstance(cohort.variables[name], Category))

    def tables(self, cohort: Cohort) -> set[frozenset[str]]:
        return {frozenset(pair) for pair in combinations(self._categories(cohort), 2)}

    def _weighted(self, rows: Rows, design: Array) -> list[Array]:
        """(a·I + ZCZ′) times the design, for each weighting."""
        random = build(self.random, rows)
        projected = rows.per_patient(random[:, :, None] * design[:, None, :])
        results = []
        for weighting in self.weightings:
            result = weighting.plain * design
            if (weights := weighting.weights) is not None:
                if len(weights) != rows.patients or not np.allclose(weights, weights.swapaxes(1, 2)):
                    raise ValueError("the weights must be one symmetric matrix for each patient")
                result += np.einsum("rq,rqp->rp", random, (weights @ projected)[rows.patient])
            results.append(result)
        return results

    def outcome_sums(self, cohort: Cohort) -> tuple[str, Array]:
        rows = cohort.for_model(self.outcome.variable)
        return self.outcome.variable, np.hstack(self._weighted(rows, build(self.columns, rows)))

    def examine(self, context: Context) -> tuple[Output | None, list[Finding]]:
        cohort, k, outcome = context.cohort, context.k, self.outcome.variable
        rows = cohort.for_model(outcome)
        if too_few := enough_patients(rows, k):
            return None, too_few
        design = build((*self.columns, self.outcome), rows)
        weighted = self._weighted(rows, design)
        totals = np.zeros((rows.patients, 0)) if self.totals is None else self.totals.reshape(rows.patients, -1)
        basis = span(np.hstack([*earlier_sums(context, outcome, outcome), *(part[:, :-1] for part in weighted)]))
        findings = enough_per_term(design.shape[1], rows.patients, context.policy)
        findings += self._cells(context, rows)
        findings += isolates_nobody(basis, rows, k, alike=self._alike(cohort, rows))
        findings += _totals_are_shared(totals, k)
        matrices = np.array([design.T @ part for part in weighted])
        output = CrossProductsOutput(patients=rows.patients, rows=len(rows), matrices=matrices, totals=totals.sum(0))
        return output, findings

    def _cells(self, context: Context, rows: Rows) -> list[Finding]:
        cohort, k = context.cohort, context.k
        categories = self._categories(cohort)
        recoded = [name for name in categories if any(len(group) > 1 for group in cohort.groups(name))]
        findings = UNPREPARED.check(
            recoded or len(cohort.train.only(*self.uses).having(*self.uses)) < len(cohort.train),
            "Some patients lack a value of this model, or are in a merged level. Comparing these sums with "
            "the cohort table could count them.",
            SIT_OUT,
        )
        for pair in combinations(categories, 2):
            findings += no_thin_cell(tabulate(cohort, rows, pair), pair, k)
        for name in sorted(self.uses - set(categories)):
            findings += spread_is_shared(rows, build([Value(variable=name)], rows)[:, 0], name, k)
        return findings + no_implied_cell(context, self.tables(cohort))

    def _alike(self, cohort: Cohort, rows: Rows) -> Array:
        """Number the patients by their categories and their rows of Z."""
        traits = np.column_stack([build(self.random, rows), *(rows.codes(name) for name in self._categories(cohort))])
        _, kind_of_row = np.unique(traits, axis=0, return_inverse=True)
        tags = np.random.default_rng(0).integers(2**63, size=kind_of_row.max() + 1, dtype=np.uint64)
        return np.unique(rows.per_patient(tags[kind_of_row]), return_inverse=True)[1]


def _totals_are_shared(totals: Array, k: int) -> list[Finding]:
    sizes = np.abs(totals)
    top_two = np.partition(sizes, -2, axis=0)[-2:].sum(axis=0)
    narrow = is_thin(np.count_nonzero(sizes, axis=0), k) | (top_two > MOST_OF_TOP_TWO * sizes.sum(axis=0))
    return NARROW_TOTAL.check(
        narrow.any(), f"{narrow.sum()} total(s) come from fewer than {k} patients, or mostly from two.", SIT_OUT
    )
