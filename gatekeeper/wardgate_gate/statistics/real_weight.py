"""Locks against coefficients or weights that make a sum rest on a few patients (Huth and others, 2023)."""

from collections.abc import Mapping

import numpy as np

from wardgate_gate.arrays import Array
from wardgate_gate.models.propensity import Propensity
from wardgate_gate.protection.blocks import Condition
from wardgate_gate.protection.noise import JITTER
from wardgate_gate.record import Record, digest
from wardgate_gate.statistics.context import Context
from wardgate_gate.statistics.model_sums import ModelSums
from wardgate_gate.statistics.sample import Sample, quoted
from wardgate_gate.variables import MAX_STEPS

# A patient with this share of the capped weight counts as one. With k = 11, nobody then has over 29% of a sum's weight.
FULL_SHARE = 0.25


def carrying_weight(context: Context, sample: Sample, model: Record, shares: Array) -> dict[str, Array]:
    """Flags the rows that carry real weight, as `parts` for `ModelSums`. `shares` are their weights ÷ the cap.

    A lighter patient counts with a chance in proportion, by a secret number that is theirs for the whole study. So many
    light patients can make up the count, and no choice of coefficients can find one patient's threshold.
    """
    chance = (context.jitter(sample.rows, f"weight\0{sample.shared}") / JITTER + 1) / 2
    return {f"who carry weight in model {digest(model.to_bytes())[:12]}": shares > FULL_SHARE * chance}


def is_steep(model: ModelSums, coefficients: Array) -> bool:
    """Whether the linear predictor can change by over 1 in 1/200 of a number's range, as a cut between two patients."""
    is_number = np.repeat([bool(term.numbers) for term in model.terms], model.basis.sizes)
    return bool((np.abs(model.basis.change @ coefficients) * (model.high - model.low) * is_number).max() > MAX_STEPS)


def propensity_conditions(
    context: Context, sample: Sample, propensity: Propensity, outcomes: Mapping[str, Array]
) -> list[Condition] | None:
    """What any exact sum with these weights also needs, or None if it is never exact. `outcomes` are its `parts`.

    Two sets of weights could differ in one level alone, so each level that has a coefficient must be large.
    """
    model, treated = ModelSums(sample, propensity.columns), sample.rows.values[propensity.treatment] == 1
    received, name = propensity.received(sample.rows), quoted(propensity.treatment)
    parts = {f"with the first level of {name}": ~treated, f"with another level of {name}": treated, **outcomes}
    parts |= carrying_weight(context, sample, propensity, 4 * received * (1 - received))
    is_used = np.add.reduceat(
        np.abs(model.basis.change @ propensity.coefficients), np.cumsum(model.basis.sizes) - model.basis.sizes
    )
    needs = [model.conditions(term, parts) for term, used in zip(model.terms, is_used > 1e-5, strict=True) if used]
    if is_steep(model, propensity.coefficients) or None in needs:
        return None
    return list(dict.fromkeys(condition for conditions in needs for condition in conditions or ()))
