"""Cross-products: Σ Wᵢ′(a·I + ZᵢCᵢZᵢ′)Wᵢ over patients, for declared columns W and Z, and scalar totals."""

from collections.abc import Sequence
from functools import cached_property
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from wardgate_gate.arrays import Array, Floats
from wardgate_gate.cohort.frozen import Cohort
from wardgate_gate.cohort.rows import Rows
from wardgate_gate.drafts.base import SIT_OUT, Context, Draft, Output, enough_patients, enough_per_term, is_thin
from wardgate_gate.drafts.cross_products_cells import alike, categories, cells_are_thick, two_way_tables
from wardgate_gate.drafts.cross_products_span import joint_span, rounded
from wardgate_gate.drafts.cross_products_weights import Frames, Weights, square_terms, times
from wardgate_gate.drafts.isolation import isolates_nobody, singled_out
from wardgate_gate.drafts.moments import MOST_OF_TOP_TWO
from wardgate_gate.findings import Finding, Rule
from wardgate_gate.models.columns import Column, One, Value, build, variables_of
from wardgate_gate.plan import Slot
from wardgate_gate.record import Record
from wardgate_gate.words import counted

NARROW_TOTAL = Rule("narrow-total", "held", "a total comes from too few patients")


class Weighting(Record):
    """a·I + ZCZ′ for each patient. The default gives plain W′W."""

    plain: float = 1.0  # a
    weights: Floats | None = None  # C: patients × q × q, symmetric


class Residuals(Record):
    """For each weighting, the one total Σ rᵢ′(a·I + ZᵢCᵢZᵢ′)rᵢ, where r is the outcome less columns · coefficients."""

    coefficients: Floats
    weightings: tuple[Weighting, ...]


class CrossProductsOutput(Output):
    kind: Literal["cross-products"] = "cross-products"
    patients: int
    rows: int
    matrices: Floats  # one for each weighting; the outcome is the last row and column
    totals: Floats  # the draft's totals, and then those of its residuals

    def in_words(self) -> str:
        return f"{self.matrices.size + self.totals.size} sums, each over the {self.patients} patients together."


class CrossProducts(Draft):
    """Over the rows of `cohort.for_model(outcome)`. Declare every variable as inferential in the plan's needs.

    The weights and `totals` may depend on the visits and covariates. What depends on a patient's outcome belongs
    in `residuals`, where the gate can check it.
    """

    kind: Literal["cross-products"] = "cross-products"
    columns: Annotated[tuple[Column, ...], Field(min_length=1)]
    outcome: Value
    random: Annotated[tuple[Column, ...], Field(min_length=1)] = (One(),)  # Z
    weightings: Annotated[tuple[Weighting, ...], Field(min_length=1)] = (Weighting(),)
    totals: Floats | None = None  # patients × totals
    residuals: Residuals | None = None

    @property
    def uses(self) -> frozenset[str]:
        return variables_of((*self.columns, self.outcome, *self.random))

    @property
    def _of_residuals(self) -> tuple[Weighting, ...]:
        return self.residuals.weightings if self.residuals else ()

    def fits(self, slot: Slot) -> bool:
        most_columns, most_totals = (*slot.shape, 0)[:2]
        totals = len(self._of_residuals) + (0 if self.totals is None else self.totals.shape[1])
        return len(self.weightings) <= slot.size and len(self.columns) <= most_columns and totals <= most_totals

    def as_sent(self, output: Output) -> "CrossProducts":
        return self.model_copy(update={"totals": None})

    def tables(self, cohort: Cohort) -> set[frozenset[str]]:
        return two_way_tables(self.uses, cohort)

    def examine(self, context: Context) -> tuple[Output | None, list[Finding]]:
        cohort, k, outcome = context.cohort, context.k, self.outcome.variable
        rows = cohort.for_model(outcome)
        if too_few := enough_patients(rows, k):
            return None, too_few
        findings = enough_per_term(len(self.columns) + 1, rows.patients, context.policy)
        if any(finding.verdict == "blocked" for finding in findings):
            return None, findings
        study = _Sums(self, cohort, context.earlier(), [np.ones((len(rows), 1))])
        findings += cells_are_thick(
            context, rows, (*self.columns, self.outcome, *self.random), np.vstack([study.design, study.own_random])
        )
        if exposure := study.exposure():
            findings += isolates_nobody(*exposure, k, alike=study.alike)
        output, terms = study.output()
        return output, findings + _totals_are_shared(terms, k)

    def singles_out(self, cohort: Cohort, earlier: Sequence[Draft] = ()) -> Array:
        """Flags the patients for whose sake the gate would stop it, so that a method can draft something else."""
        study = _Sums(self, cohort, earlier, [np.ones((len(cohort.for_model(self.outcome.variable)), 1))])
        if exposure := study.exposure():
            return singled_out(*exposure, cohort.k, alike=study.alike)
        return np.zeros(study.rows.patients, bool)


class _Sums:
    """A draft among the study's earlier sums of the same outcome. Arrays have a row for each column."""

    def __init__(self, draft: CrossProducts, cohort: Cohort, earlier: Sequence[Draft], known: Sequence[Array]) -> None:
        name = draft.outcome.variable
        self.draft, self.cohort, self.rows = draft, cohort, cohort.for_model(name)
        if name in variables_of((*draft.columns, *draft.random)):
            raise ValueError("the outcome cannot also be among the columns")
        self.earlier = [one for one in earlier if isinstance(one, CrossProducts) and one.outcome.variable == name]
        self.random = list(dict.fromkeys(column for one in (draft, *self.earlier) for column in one.random))
        random = build(self.random, self.rows).T
        self.frames, self.own_random = Frames(self.rows, random), random[self._positions(draft)]
        self.design = build((*draft.columns, draft.outcome), self.rows).T
        self.errors = _errors(self.design)
        self.spread = float(self.errors.std()) or 1.0
        self.split = self.frames.split(self.design)
        self.matrices = self._inside(draft)
        # The cohort table gives the outcome's mean, over all visits and over the first ones.
        first = np.diff(self.rows.patient, prepend=-1).astype(float)
        self.known = np.vstack([*(weights.T for weights in known), first])

    def _positions(self, draft: CrossProducts) -> list[int]:
        return [self.random.index(column) for column in draft.random]

    def _inside(self, draft: CrossProducts) -> list[Array]:
        every, size = (*draft.weightings, *draft._of_residuals), len(draft.random)
        for weights in (one.weights for one in every if one.weights is not None):
            if weights.shape != (self.rows.patients, size, size) or (weights != weights.swapaxes(1, 2)).any():
                raise ValueError("the weights must be one symmetric matrix for each patient")
        return [self.frames.inside(one.plain, one.weights, self._positions(draft)) for one in every]

    def _weights(self, draft: CrossProducts) -> Weights:
        """Each weighting times each column, and then the sums of squares: each matrix's corner, and the residuals."""
        own, size = draft is self.draft, len(draft.columns)
        design = self.design if own else build((*draft.columns, draft.outcome), self.rows).T
        inside, outside = self.split if own else self.frames.split(design)
        matrices = self.matrices if own else self._inside(draft)
        # A corner is a sum of squares around any coefficients, given the rest of its matrix. So take the best.
        around = [self.errors if own else _errors(design)]
        around += [design[-1] - draft.residuals.coefficients @ design[:-1]] if draft.residuals else []
        shifts_inside, shifts_outside = self.frames.split(2 * (np.array(around) - self.errors))
        weightings, whole = (*draft.weightings, *draft._of_residuals), len(draft.weightings)
        shift = [int(position >= whole) for position in range(len(weightings))]
        vectors = np.eye(size + len(around))
        return Weights(
            inside=np.hstack(
                [times(matrix, inside[:, :-1]) for matrix in matrices[:whole]]
                + [times(matrix, shifts_inside[:, [which]]) for matrix, which in zip(matrices, shift, strict=True)]
            ),
            outside=np.vstack([outside[:-1], shifts_outside]),
            mixing=np.column_stack(
                [one.plain * vectors[:, :size] for one in draft.weightings]
                + [one.plain * vectors[size + which] for one, which in zip(weightings, shift, strict=True)]
            ),
            squares=np.stack(
                [
                    square_terms(self.frames, one.plain, matrix, self.spread)
                    for one, matrix in zip(weightings, matrices, strict=True)
                ],
                axis=1,
            ),
        )

    def exposure(self) -> tuple[Array, Rows] | None:
        parts = [Weights.linear(self.frames, self.known), *map(self._weights, (*self.earlier, self.draft))]
        return joint_span(parts, self.rows, self.cohort.k, self.alike)

    @cached_property
    def alike(self) -> Array:
        """The patients' groups: those with the same categories and the same rows of Z."""
        codes = [self.rows.codes(name) for name in categories(self.draft.uses, self.cohort)]
        return alike(self.rows, [*self.own_random, *codes])

    def output(self) -> tuple[CrossProductsOutput, Array]:
        """And each patient's terms of the totals."""
        given, patients = self.draft.totals, self.rows.patients
        matrices, residuals = self._values()
        terms = np.vstack([np.zeros((0, patients)) if given is None else given.reshape(patients, -1).T, *residuals])
        totals = rounded(terms.sum(axis=1), np.abs(terms).sum(axis=1), patients)
        return CrossProductsOutput(patients=patients, rows=len(self.rows), matrices=matrices, totals=totals), terms

    def _values(self) -> tuple[Array, list[Array]]:
        """The rounded matrices, and each patient's terms of the residuals' totals."""
        (inside, outside), draft = self.split, self.draft
        spare, lengths = outside @ outside.T, np.linalg.norm(self.design, axis=1)
        matrices = []
        for one, matrix in zip(draft.weightings, self.matrices, strict=False):
            weighted = times(matrix, inside)
            sums = one.plain * spare + (weighted @ inside.swapaxes(1, 2)).sum(axis=0)
            weighted_lengths = np.sqrt(one.plain**2 * spare.diagonal() + np.einsum("qcm,qcm->c", weighted, weighted))
            upper = rounded(np.triu(sums), np.outer(weighted_lengths, lengths), self.rows.patients)
            matrices.append(upper + np.triu(upper, 1).T)
        if not draft.residuals:
            return np.array(matrices), []
        contrast = np.append(-draft.residuals.coefficients, 1)
        within, beyond = contrast @ inside, self.rows.per_patient((contrast @ outside) ** 2)
        return np.array(matrices), [
            one.plain * beyond + np.einsum("im,ijm,jm->m", within, matrix, within)
            for one, matrix in zip(draft._of_residuals, self.matrices[len(matrices) :], strict=True)
        ]


def _errors(design: Array) -> Array:
    """The residuals of the last row, regressed on the others."""
    sums = design @ design.T
    return design[-1] - np.linalg.lstsq(sums[:-1, :-1], sums[:-1, -1], rcond=1e-12)[0] @ design[:-1]


def _totals_are_shared(terms: Array, k: int) -> list[Finding]:
    sizes = np.abs(terms)
    top_two = np.partition(sizes, -2, axis=1)[:, -2:].sum(axis=1)
    narrow = is_thin(np.count_nonzero(sizes, axis=1), k) | (top_two > MOST_OF_TOP_TWO * sizes.sum(axis=1))
    return NARROW_TOTAL.check(
        narrow.any(), f"Fewer than {k} patients, or mostly two, supply {counted(narrow.sum(), 'total')}.", SIT_OUT
    )
