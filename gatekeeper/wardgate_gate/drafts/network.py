"""Network: weights trained at the site, in the shape that the study fixes."""

from typing import Literal

import numpy as np

from wardgate_gate.arrays import significant
from wardgate_gate.drafts.base import (
    Context,
    Draft,
    Output,
    enough_in_classes,
    enough_patients,
    enough_per_term,
    is_thin,
)
from wardgate_gate.drafts.fitted import not_a_thin_table, not_memorised
from wardgate_gate.findings import Finding, Rule
from wardgate_gate.models.network import Layer, Network
from wardgate_gate.models.predictor import Link, Predictor
from wardgate_gate.plan import Slot
from wardgate_gate.variables import Category

THIN_INPUT = Rule("thin-input", "held", "a weight was learned from too few patients")
FIGURES = 5


class WeightsOutput(Output):
    kind: Literal["network"] = "network"
    patients: int
    layers: tuple[Layer, ...]

    def in_words(self) -> str:
        weights = sum(layer.weights.size + layer.bias.size for layer in self.layers)
        return f"The {weights} weights of a model trained on {self.patients} patients."


class Weights(Draft):
    """`trained` was fitted to `cohort.for_model(outcome)`, beginning at `start`."""

    kind: Literal["network"] = "network"
    outcome: str
    link: Link
    start: Network
    trained: Network

    @property
    def uses(self) -> frozenset[str]:
        return self.trained.uses | {self.outcome}

    def fits(self, slot: Slot) -> bool:
        return self.trained.shape == self.start.shape == slot.shape and self.trained.inputs == self.start.inputs

    def examine(self, context: Context) -> tuple[Output | None, list[Finding]]:
        cohort = context.cohort
        rows = cohort.for_model(self.outcome)
        if too_few := enough_patients(rows, context.k):
            return None, too_few
        layers = tuple(
            Layer(weights=significant(layer.weights, FIGURES), bias=significant(layer.bias, FIGURES))
            for layer in self.trained.layers
        )
        terms = sum(layer.weights.size + layer.bias.size for layer in layers)
        findings = enough_per_term(terms, rows.patients, context.policy)
        findings += not_a_thin_table(context, rows, self.trained.uses, self.outcome)
        support = np.count_nonzero(rows.per_patient(self.trained.activations(rows)[0] != 0), axis=0)
        moved = (self.trained.layers[0].weights != self.start.layers[0].weights).any(axis=0)
        findings += THIN_INPUT.check(
            (moved & (is_thin(support, context.k) | is_thin(rows.patients - support, context.k))).any(),
            f"A weight rests on fewer than {context.k} patients, so it would tell their outcomes.",
            "Hold this back, or ask the coordinator to drop or merge the rare predictor.",
        )
        if isinstance(outcome := cohort.variables[self.outcome], Category):
            levels = range(1, len(outcome.levels))
            findings += enough_in_classes(cohort, self.outcome, levels)
            risks = Predictor(outcome=self.outcome, link=self.link, models=(self.trained,)).predict(rows)
            for level in levels:
                findings += not_memorised(context, risks[:, level], rows.codes(self.outcome) == level)
        return WeightsOutput(patients=rows.patients, layers=layers), findings
