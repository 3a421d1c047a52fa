"""Variances: the few numbers of a model that the site fitted alone, each moved by secret noise."""

import math
from typing import Literal

import numpy as np

from wardgate_gate.arrays import Floats, significant
from wardgate_gate.cohort.rows import Rows
from wardgate_gate.findings import Finding
from wardgate_gate.plan import Slot
from wardgate_gate.protection.memorisation import check_richness
from wardgate_gate.protection.minimum_cell import check_minimum_cell
from wardgate_gate.statistics.base import Draft, Output
from wardgate_gate.statistics.context import Context
from wardgate_gate.statistics.sample import quoted
from wardgate_gate.variables import Number

# The noise covers the site's furthest patient, and at least one so many SDs out, as far as the range allows.
_COVERED_SDS = 4
_MIN_SD = 0.01
_MAX_RISE_WITHIN = 3  # noise for a larger one would leave no start for the model


class VariancesOutput(Output):
    kind: Literal["variances"] = "variances"
    values: Floats
    patients: int  # with noise

    def in_words(self) -> str:
        return f"{self.values.size} variances of a model fitted here, each moved by a secret random share of itself."


class Variances(Draft):
    """Of a fit to the rows that have all of its slot's variables. The gate counts those, and its noise covers them."""

    output_type = VariancesOutput
    is_checked_as_a_fit = False
    kind: Literal["variances"] = "variances"
    outcome: str
    values: Floats
    within_patients: bool = True  # whether any of them is of the changes between a patient's visits

    @property
    def uses(self) -> frozenset[str]:
        return frozenset({self.outcome})

    def fits(self, slot: Slot) -> bool:
        return self.values.ndim == 1 and self.values.size <= slot.size

    def supplied_numbers(self) -> int:
        return self.values.size

    def examine(self, context: Context) -> tuple[Output | None, list[Finding]]:
        sample = context.everyone("rows", context.slot.variables)
        patients = context.noisy_size(sample)
        # A factor leaves a variance of zero as it is. So k patients must differ from the commonest value, and k must
        # change between their visits.
        groups = [group for group in sample.varies(self.outcome, ()) if group.test == "k or more"]
        if sample.later_rows and self.within_patients:
            outcomes = sample.rows.values[self.outcome]
            has_changed = outcomes != outcomes[sample.rows.starts][sample.rows.patient]
            groups.append(sample.count((), (f"whose {quoted(self.outcome)} changes", has_changed)))
        if patients is None or not context.is_large_enough(*groups):
            return None, check_minimum_cell(True, context.k)
        sd = max(self._largest_effect(sample.rows), _MIN_SD) * context.noise.scale
        factors = np.exp(sd * context.noise.normal("variances", self.values.size) - sd**2 / 2)  # their mean is 1
        output = VariancesOutput(values=significant(self.values * factors, 3), patients=patients)
        return output, check_richness(self.values.size, patients, context.policy)

    def _largest_effect(self, rows: Rows) -> float:
        """The log of the factor by which one patient can raise the outcome's variance, or that within patients."""
        variable, outcomes = rows.variables[self.outcome], rows.values[self.outcome].astype(float)
        visits = np.bincount(rows.patient)
        means = rows.per_patient(outcomes) / visits
        squares = np.sort(rows.per_patient((outcomes - means.mean()) ** 2) / visits)
        ends = np.array(variable.range if isinstance(variable, Number) else (0, len(variable.levels) - 1))
        covered = min(_COVERED_SDS**2 * squares[:-1].mean(), ((ends - means.mean()) ** 2).max())
        rise = max(squares[-1], covered) / squares[:-1].sum()
        # Where patients differ more than their visits do, one such visit moves the residual variance further.
        within = np.sort(rows.per_patient((outcomes - means[rows.patient]) ** 2))
        of_visit = max(within[-1], covered * (1 - 1 / visits.max()))
        rise = max(rise, of_visit / max(within[:-1].sum(), of_visit / _MAX_RISE_WITHIN, 1e-300))
        return math.log1p(rise)
