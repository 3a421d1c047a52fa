"""Variances: the few numbers of a model that the site fitted alone, each moved by secret noise."""

from typing import Literal

import numpy as np

from wardgate_gate.arrays import Floats, significant
from wardgate_gate.findings import Finding
from wardgate_gate.plan import Slot
from wardgate_gate.protection.memorisation import check_richness
from wardgate_gate.protection.minimum_cell import check_minimum_cell
from wardgate_gate.statistics.base import Draft, Output
from wardgate_gate.statistics.context import Context

# A patient who is z SDs out moves a variance by about z² ÷ n of itself. The noise's relative SD is that for the site's
# furthest patient, and at least that for z = 2.
_MIN_SQUARED_DISTANCE = 4
_MIN_SD, _MAX_SD = 0.01, 1.0


class VariancesOutput(Output):
    kind: Literal["variances"] = "variances"
    values: Floats
    patients: int  # with noise

    def in_words(self) -> str:
        return f"{self.values.size} variances of a model fitted here, each moved by a secret random share of itself."


class Variances(Draft):
    output_type = VariancesOutput
    is_checked_as_a_fit = False
    kind: Literal["variances"] = "variances"
    outcome: str
    values: Floats

    @property
    def uses(self) -> frozenset[str]:
        return frozenset({self.outcome})

    def fits(self, slot: Slot) -> bool:
        return self.values.ndim == 1 and self.values.size <= slot.size

    def supplied_numbers(self) -> int:
        return self.values.size

    def examine(self, context: Context) -> tuple[Output | None, list[Finding]]:
        sample = context.everyone("rows", [self.outcome])
        patients = context.noisy_size(sample)
        if patients is None:
            return None, check_minimum_cell(True, context.k)
        rows = sample.rows
        outcomes = rows.values[self.outcome].astype(float)
        squares = rows.per_patient((outcomes - outcomes.mean()) ** 2) / np.bincount(rows.patient)
        share = max(squares.max() / (squares.sum() or 1), _MIN_SQUARED_DISTANCE / patients, _MIN_SD)
        sd = min(share * context.noise.scale, _MAX_SD)
        factors = np.exp(sd * context.noise.normal("variances", self.values.size) - sd**2 / 2)  # their mean is 1
        output = VariancesOutput(values=significant(self.values * factors, 3), patients=patients)
        return output, check_richness(self.values.size, patients, context.policy)
