"""Score sums: the gradient and Hessian of a logistic regression on other parties' scores.

Whoever chose the models chose the weights of these sums. Leverage stops a model that stands out for a few patients,
but not one that hides a patient in a low digit, such as a score of 3.001 where all the others are 0 or 3. So each
sum also leaves blurred by as much as the weightiest patient could move it.
"""

import hashlib
from functools import cached_property
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from wardgate_gate.arrays import Array, Floats, sigmoid
from wardgate_gate.cohort.frozen import Cohort
from wardgate_gate.cohort.rows import Rows
from wardgate_gate.drafts.base import Context, Draft, Output, enough_patients, enough_per_term
from wardgate_gate.drafts.cells import no_thin_cell, none_or_many_left_out
from wardgate_gate.drafts.forest import enough_either_side
from wardgate_gate.drafts.isolation import MOST_OF_GROUP, MOST_OF_PATIENT, is_no_query, span
from wardgate_gate.findings import Finding, Rule
from wardgate_gate.models.blend import MOST_MEMBERS, Blend, Model, check_nodes
from wardgate_gate.plan import Slot
from wardgate_gate.variables import Category
from wardgate_gate.words import counted

TRAP_RISKS = Rule("trap-risks", "held", "another party's model puts nearly all of its weight on a few patients")

FEWEST_VALUES = 5  # a score with fewer is a table: this many sums give away the patients with each value
IN_SPAN = 0.98
DECIMALS = 4
Limit = Annotated[float, Field(ge=-100, le=100)]


class ScoreSumsOutput(Output):
    """The first row and column are the intercept's."""

    kind: Literal["score-sums"] = "score-sums"
    patients: int
    gradient: Floats  # X′(y − p)
    hessian: Floats  # X′WX

    def in_words(self) -> str:
        models, sums = len(self.gradient) - 1, self.gradient.size + self.hessian.size
        return f"{sums} blurred sums over all {self.patients} patients, on the fit of {counted(models, 'model')}."


class ScoreSums(Draft):
    """Over `cohort.for_model(outcome).first`, for the outcome being at `level` or a later one.

    X is an intercept and each model's raw score, clipped to `bounds`. The current log-odds are X times `current`.
    """

    kind: Literal["score-sums"] = "score-sums"
    outcome: str
    level: int
    models: Annotated[tuple[Model, ...], Field(min_length=1, max_length=MOST_MEMBERS)]
    bounds: tuple[Limit, Limit] = (-10.0, 10.0)
    current: tuple[Limit, ...]

    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        if len(self.current) != len(self.models) + 1 or self.bounds[0] >= self.bounds[1]:
            raise ValueError("score sums need rising bounds, and a coefficient for the intercept and each model")
        check_nodes(member for m in self.models for member in (m.members if isinstance(m, Blend) else [m]))
        return self

    @property
    def uses(self) -> frozenset[str]:
        return frozenset({self.outcome}).union(*(model.uses for model in self.models))

    def fits(self, slot: Slot) -> bool:
        # A model that reads the outcome would make these sums any function of the outcomes at all.
        return len(self.models) <= slot.size and not any(self.outcome in model.uses for model in self.models)

    @cached_property
    def _designs(self) -> dict[Cohort, Array]:
        return {}

    def design(self, cohort: Cohort) -> Array:
        if cohort not in self._designs:
            rows = cohort.for_model(self.outcome).first
            scores = [np.clip(model.raw(rows).reshape(len(rows)), *self.bounds) for model in self.models]
            self._designs[cohort] = np.column_stack([np.ones(len(rows)), *scores])
        return self._designs[cohort]

    def _event(self, cohort: Cohort) -> str:
        """Two thresholds with no patient between them are the same outcome."""
        codes = cohort.for_model(self.outcome).first.codes(self.outcome)
        return f"{self.outcome} >= {codes[codes >= self.level].min(initial=255)}"

    def examine(self, context: Context) -> tuple[Output | None, list[Finding]]:
        cohort, k = context.cohort, context.k
        rows = cohort.for_model(self.outcome).first
        if too_few := enough_patients(rows, k):
            return None, too_few
        design, events = self.design(cohort), rows.codes(self.outcome) >= self.level
        risk = sigmoid((design * self.current).sum(axis=1))
        weighted = design * np.sqrt(risk * (1 - risk))[:, None]
        event, earlier = self._event(cohort), (one for one in context.earlier() if isinstance(one, ScoreSums))
        basis = span(np.hstack([*(one.design(cohort) for one in earlier if one._event(cohort) == event), design]))
        own, own_weighted = _leverage(design), _leverage(weighted)

        findings = enough_either_side(cohort, self.outcome, self.level)
        findings += none_or_many_left_out(cohort, len(rows), self.outcome)
        findings += enough_per_term(len(self.current), len(rows), context.policy)
        findings += is_no_query(basis, rows, k)
        findings += _risks_are_shared(risk, own_weighted, k)
        findings += self._not_a_thin_table(rows, design, basis, events, k)

        rng = _secret_randomness(rows, self)
        # Sums in a fixed order, so that the thread count changes nothing.
        gradient = np.einsum("ij,i->j", design, events - risk + np.sqrt(own) * rng.standard_normal(len(rows)))
        hessian = _blurred(np.einsum("ij,ik->jk", weighted, weighted), own_weighted, rng)
        gradient, hessian = gradient.round(DECIMALS), hessian.round(DECIMALS)
        return ScoreSumsOutput(patients=len(rows), gradient=gradient, hessian=hessian), findings

    def _not_a_thin_table(self, rows: Rows, design: Array, basis: Array, events: Array, k: int) -> list[Finding]:
        """Scores that only sort patients into groups turn the gradient into a table of groups by outcome."""
        kinds = [np.unique(column, return_inverse=True)[1] for column in design[:, 1:].T.round(2)]
        together = np.unique(design.round(2) @ np.random.default_rng(0).random(design.shape[1]), return_inverse=True)[1]
        tables = [kind for kind in kinds if kind.max() + 1 < FEWEST_VALUES]
        tables += [together] * bool(together.max() < design.shape[1])
        # A group can also hide in the difference of two scores that each look ordinary.
        for name in sorted(self.uses - {self.outcome}):
            tables += _groups_in_span(rows.codes(name), isinstance(rows.variables[name], Category), basis)
        counts = [np.bincount(2 * table + events) for table in tables]
        return no_thin_cell(np.concatenate([[0], *counts]), ("a model's scores", self.outcome), k)


def _groups_in_span(codes: Array, is_category: bool, basis: Array) -> list[Array]:
    """The levels, or the sides of a cut, whose contrast with the other patients the sums explain almost wholly."""
    present = np.flatnonzero(sizes := np.bincount(codes))
    sizes = sizes[present]
    sums = np.add.reduceat(basis.take(codes.argsort(kind="stable"), axis=0), np.cumsum(sizes) - sizes)
    if not is_category:
        sizes, sums = np.cumsum(sizes), np.cumsum(sums, axis=0)
    contrast = sizes * (len(codes) - sizes) / len(codes)
    explained = sizes - (sums**2).sum(axis=1) < (1 - IN_SPAN) * contrast
    return [codes == code if is_category else codes <= code for code in present[explained & (contrast > 0)]]


def _leverage(columns: Array) -> float:
    """The most that one patient carries of any combination, rounded up so that its last digits tell nothing."""
    return float(np.ceil(1000 * (span(columns) ** 2).sum(axis=1).max() + 1e-6) / 1000)


def _risks_are_shared(risk: Array, leverage: float, k: int) -> list[Finding]:
    """The current model is another party's too. Its risks and their variances weigh the same sums."""
    weights = np.sort([risk, 1 - risk, risk * (1 - risk)], axis=1)
    return TRAP_RISKS.check(
        leverage > MOST_OF_PATIENT or (weights[:, 1 - k :].sum(axis=1) >= MOST_OF_GROUP * weights.sum(axis=1)).any(),
        f"A model from outside is certain about all but fewer than {k} patients, so these sums would describe "
        "those few. A model can be built that way on purpose.",
        "Hold this back, and ask the coordinator why the model behaves like this.",
    )


def _secret_randomness(rows: Rows, draft: Draft) -> np.random.Generator:
    """Patients' keys are hashes under the site's secret, so nobody outside can predict or re-roll this."""
    content = draft.to_bytes(packed=True, squeezed=False)  # compressed bytes can differ from one computer to the next
    seed = hashlib.sha256(rows.key.tobytes() + content).digest()
    return np.random.default_rng(int.from_bytes(seed))


def _blurred(hessian: Array, leverage: float, rng: np.random.Generator) -> Array:
    """Moves each direction by about `leverage` of itself, and keeps the matrix positive."""
    strengths, directions = np.linalg.eigh(hessian)
    root = directions * np.sqrt(np.maximum(strengths, 0)) @ directions.T
    shaken = root + root @ rng.normal(0, leverage / 2, hessian.shape)
    return shaken @ shaken.T / (1 + len(hessian) * leverage**2 / 4)
