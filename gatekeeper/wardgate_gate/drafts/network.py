"""Network: weights trained at the site, in the shape that the study fixes."""

from typing import Literal

import numpy as np

from wardgate_gate.arrays import Array, Floats, significant
from wardgate_gate.cohort.frozen import Cohort
from wardgate_gate.drafts.base import (
    SIT_OUT,
    THIN_CLASS,
    Context,
    Draft,
    Output,
    enough_in_classes,
    enough_patients,
    enough_per_term,
    is_thin,
)
from wardgate_gate.drafts.cells import none_or_many_left_out
from wardgate_gate.drafts.fitted import not_a_thin_table
from wardgate_gate.drafts.network_curvature import Curvature
from wardgate_gate.drafts.network_memory import no_copies, not_by_heart, seen_and_unseen
from wardgate_gate.drafts.network_sample import Response, Sample
from wardgate_gate.drafts.network_sums import is_one_step, sums_are_safe, unit_sums, weighs_many
from wardgate_gate.drafts.network_support import inputs_are_supported, units_are_supported
from wardgate_gate.findings import Finding
from wardgate_gate.models.network import Layer, Network, flatten
from wardgate_gate.models.predictor import Link
from wardgate_gate.plan import Slot

FIGURES = 5


class WeightsOutput(Output):
    kind: Literal["network"] = "network"
    patients: int
    layers: tuple[Layer, ...]
    learned: tuple[bool, ...] = ()  # for each input, whether any of its weights moved
    no_reference: tuple[str, ...] = ()  # the inputs whose first level, or whose number, no patient has
    gradient: Floats | None = None  # in the order of `Network.flat`, with zero for a weight that did not move
    curvature: Curvature | None = None

    @property
    def flat(self) -> Array:
        return flatten(self.layers)

    def in_words(self) -> str:
        weights = sum(layer.weights.size + layer.bias.size for layer in self.layers)
        words = f"The {weights} weights of a model trained on {self.patients} patients"
        if self.gradient is not None:
            words += ", and for each a sum over those patients that says which way it should move"
        if self.curvature:
            words += f", with {self.curvature.size} rough averages that say how firmly the patients fix the weights"
        return f"{words}."


class Weights(Draft):
    """`trained` was fitted to `cohort.for_model(outcome).first`, beginning at `start`.

    The gate computes any gradient and curvature itself. The slot's size is how many of the three may leave.
    """

    kind: Literal["network"] = "network"
    outcome: str
    link: Link
    start: Network
    trained: Network
    fills: dict[str, Floats] = {}  # what training imputed in each predictor's gaps; it stays here
    twins_tied: bool = False  # as in the `Sample` that it was trained on
    drift: Floats | None = None  # what the coordinator had added to every step, such as momentum
    gradient_at: Literal["start", "trained"] | None = None
    curvature: bool = False  # at the trained weights of a regression

    @property
    def uses(self) -> frozenset[str]:
        return self.trained.uses | {self.outcome}

    def fits(self, slot: Slot) -> bool:
        return (
            self.trained.shape == self.start.shape == slot.shape
            and self.trained.inputs == self.start.inputs
            and self.outcome not in self.trained.uses
            and 1 + bool(self.gradient_at) + self.curvature <= slot.size
            and (len(self.trained.layers) == 1 or not (self.curvature or self.gradient_at == "trained"))
        )

    def _moved_inputs(self) -> Array:
        return (self.trained.layers[0].weights != self.start.layers[0].weights).any(axis=0)

    def _gives_start_gradient(self, start: Response) -> bool:
        known = [self.start.flat] if self.drift is None else [self.start.flat, self.drift]
        return self.gradient_at == "start" or is_one_step(start, self.trained.flat - self.start.flat, known)

    def _sample(self, cohort: Cohort) -> Sample:
        sample = Sample.of(cohort, self.outcome, self.link, self.trained.inputs, twins_tied=self.twins_tied)
        return sample.filled(self.fills)

    def outcome_weights(self, cohort: Cohort) -> Array:
        """Patients × the sums of their outcomes that these weights give away."""
        start = Response(self._sample(cohort), self.start)
        weights = np.column_stack([np.ones(len(start.sample)), start.sample.design[:, self._moved_inputs()]])
        if start.active and self._gives_start_gradient(start):
            return np.hstack([weights, unit_sums(start, self.trained.flat != self.start.flat)])
        return weights

    def examine(self, context: Context) -> tuple[Output | None, list[Finding]]:
        sample = self._sample(context.cohort)
        if too_few := enough_patients(sample.rows, context.k):
            return None, too_few
        weights = self.trained.flat
        moved, inputs = weights != self.start.flat, self._moved_inputs()
        start, end = (
            Response(sample, self.start),
            Response(sample, self.trained.with_flat(significant(weights, FIGURES))),
        )
        earlier = [
            draft
            for draft in context.earlier()
            if isinstance(draft, Weights)
            and (draft.outcome, draft.link, draft.start.inputs) == (self.outcome, self.link, self.start.inputs)
        ]
        findings = enough_per_term(len(weights), len(sample), context.policy) + self._classes(context, sample)
        findings += none_or_many_left_out(context.cohort, len(sample), self.outcome)
        findings += no_copies(start, weights)
        findings += not_a_thin_table(context, sample.rows, self.trained.uses, self.outcome)
        findings += inputs_are_supported(sample, np.any([inputs, *(one._moved_inputs() for one in earlier)], axis=0))
        findings += units_are_supported(start, end, moved)
        findings += weighs_many(start) or weighs_many(end)
        findings += self._sums(start, end, moved, self._on_same_outcomes(context, sample))
        findings += not_by_heart(context, end) + seen_and_unseen(context, end)
        gradient = (start if self.gradient_at == "start" else end).gradient * moved if self.gradient_at else None
        output = WeightsOutput(
            patients=len(sample),
            layers=end.network.layers,
            learned=tuple(inputs.tolist()),
            no_reference=sample.without_reference(inputs),
            gradient=None if gradient is None else significant(gradient, FIGURES),
            curvature=Curvature.of(end, inputs) if self.curvature else None,
        )
        return output, findings

    def _classes(self, context: Context, sample: Sample) -> list[Finding]:
        if sample.classes is None:
            return []
        levels = range(1, context.cohort.variables[self.outcome].missing_code)
        return enough_in_classes(context.cohort, self.outcome, levels) or THIN_CLASS.check(
            is_thin(np.bincount(sample.classes), context.k).any() or not np.ptp(sample.classes),
            f"Fewer than {context.k} patients are in one class of {self.outcome} in their first row.",
            SIT_OUT,
        )

    def _on_same_outcomes(self, context: Context, sample: Sample) -> list[tuple["Weights", Sample]]:
        """Every network released on these patients and outcomes, in any study and on any inputs."""
        samples = {(context.cohort, self.outcome, self.start.inputs): sample}
        found = []
        for cohort, draft in context.everywhere():
            if isinstance(draft, Weights) and draft.link == self.link:
                if (key := (cohort, draft.outcome, draft.start.inputs)) not in samples:
                    samples[key] = draft._sample(cohort)
                found += [(draft, samples[key])] if sample.has_same_outcomes(samples[key]) else []
        return found

    def _sums(
        self, start: Response, end: Response, moved: Array, earlier: list[tuple["Weights", Sample]]
    ) -> list[Finding]:
        known = [Response(sample, draft.trained) for draft, sample in earlier if draft.gradient_at == "trained"]
        findings = []
        if self._gives_start_gradient(start):
            starts = [(draft, Response(sample, draft.start)) for draft, sample in earlier]
            known += [response for draft, response in starts if draft._gives_start_gradient(response)]
            findings = sums_are_safe(start, moved, known, chosen=True, exact=True)
        return findings or sums_are_safe(end, moved, known, chosen=False, exact=self.gradient_at == "trained")
