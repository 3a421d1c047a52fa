"""Locks against coefficients or weights that make a sum rest on a few patients (Huth and others, 2023)."""

import math
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from wardgate_gate.arrays import Array
from wardgate_gate.models.propensity import Propensity
from wardgate_gate.protection.blocks import NEVER, Condition, ConditionalNoise
from wardgate_gate.protection.minimum_cell import MAX_MARGIN
from wardgate_gate.protection.noise import JITTER
from wardgate_gate.record import Record, digest
from wardgate_gate.statistics.context import Context
from wardgate_gate.statistics.model_sums import ModelSums
from wardgate_gate.statistics.sample import Sample, quoted
from wardgate_gate.variables import MAX_STEPS

# A patient with this share of the capped weight counts as one. With k = 11, nobody then has over 29% of a sum's weight.
FULL_SHARE = 0.25
CARRYING = "who carry weight in model"
_NEGLIGIBLE_EFFECT = 1e-5  # on the linear predictor: far less than the jitter
_SHARE_STEPS = 1000  # a share is rounded up, so that every computer states the same one


def reference(model: Record) -> str:
    return digest(model.to_bytes())[:32]


def carrying_weight(context: Context, sample: Sample, model: str, shares: Array) -> dict[str, Array]:
    """Flags the rows that carry real weight, as `parts` for `ModelSums`. `shares` are their weights ÷ the cap.

    A lighter patient counts with a chance in proportion, by a secret number that is theirs for the whole study. So many
    light patients can make up the count, and no choice of coefficients can find one patient's threshold.
    """
    secret = partial(context.jitter, sample.rows, f"weight\0{sample.shared}")
    thresholds = sample.once("weight", lambda: FULL_SHARE * (secret() / JITTER + 1) / 2)
    return {f"{CARRYING} {model}": shares > thresholds}


def events_margin(context: Context, sample: Sample) -> float:
    """A secret few events to take off a site's, wherever a lock depends on its own intercept.

    Whether a lock opens is public, so moving a model about could otherwise find that site's exact events. Half of the
    margin is the same in the whole study, so that no number of models averages it away.
    """
    draws = context.noise.uniforms("site events", [sample.shared, context.noise.question], np.ones(2, int))
    return float(MAX_MARGIN * draws[:, 0].mean())


def outweighing_at_site(sample: Sample, eta: Array, caps: Array, margin: float) -> Array:
    """Flags the rows of a count model to which a site's intercept hands more than one patient's worth of its events.

    `caps` are the outcomes ÷ the cap. A patient counts for one event at most, so that `margin` covers them.
    """
    events, risks = np.minimum(sample.rows.per_patient(caps), 1).sum(), np.exp(eta - eta.max(initial=-np.inf))
    return np.asarray(risks * (events - margin) > risks.sum())


def is_steep(model: ModelSums, coefficients: Array) -> bool:
    """Whether the linear predictor can change by over 1 in 1/200 of a number's range, as a cut between two patients."""
    is_number = np.repeat([bool(term.numbers) for term in model.terms], model.basis.sizes)
    return bool((np.abs(model.basis.change @ coefficients) * (model.high - model.low) * is_number).max() > MAX_STEPS)


def term_effects(
    model: ModelSums, coefficients: Array, parts: Mapping[str, Array]
) -> list[tuple[float, list[Condition] | None]]:
    """For each term that has a coefficient: how far it can move a linear predictor, and what shows it to be large."""
    by_column = np.abs(model.basis.change @ coefficients) * (model.high - model.low)
    by_term = np.add.reduceat(by_column, np.cumsum(model.basis.sizes) - model.basis.sizes).tolist()
    return [
        (effect, model.conditions(term, parts))
        for term, effect in zip(model.terms, by_term, strict=True)
        if effect > _NEGLIGIBLE_EFFECT
    ]


def noise_for_thin_terms(
    effects: Sequence[tuple[float, Sequence[Condition] | None]], slope: float
) -> tuple[ConditionalNoise, ...]:
    """Two models that differ only in a thin term's coefficient differ, in every sum, by that term's few patients.

    So unless the term is large, every sum keeps as much noise as the coefficient could move one patient's part.
    `slope` is the most that a part moves for each unit of the linear predictor, as a share of the sum's sensitivity.
    """
    return tuple(
        ConditionalNoise(
            math.ceil(min(slope * effect, 1) * _SHARE_STEPS - 1e-6) / _SHARE_STEPS, tuple(needs or [NEVER])
        )
        for effect, needs in effects
    )


def propensity_conditions(
    context: Context, sample: Sample, propensity: Propensity, outcomes: Mapping[str, Array]
) -> list[Condition] | None:
    """What any exact sum with these weights also needs, or None if it is never exact. `outcomes` are its `parts`.

    Two sets of weights could differ in one level alone, so each level that has a coefficient must be large.
    """
    model, treated = ModelSums(sample, propensity.columns), sample.rows.values[propensity.treatment] == 1
    received, name = propensity.received(sample.rows), quoted(propensity.treatment)
    parts = {f"with the first level of {name}": ~treated, f"with another level of {name}": treated, **outcomes}
    parts |= carrying_weight(context, sample, reference(propensity), 4 * received * (1 - received))
    needs = [conditions for _, conditions in term_effects(model, propensity.coefficients, parts)]
    if is_steep(model, propensity.coefficients) or None in needs:
        return None
    return list(dict.fromkeys(condition for conditions in needs for condition in conditions or ()))
