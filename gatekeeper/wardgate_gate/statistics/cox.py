"""A proportional hazards model's score and information, at the coordinator's coefficients.

Each site is a stratum, unless the model has a baseline that they share. The exact copy is the true likelihood's, with
a jitter in each patient's weight. A patient also moves others' risk sets, without any limit. So the noisy copy takes
its score from `capped_expected`, and its information from the spread of the events' own covariates.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations_with_replacement
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from wardgate_gate.arrays import Array, Floats, weighted_products
from wardgate_gate.cohort.rows import Rows
from wardgate_gate.models.columns import Column, build, variables_of
from wardgate_gate.models.propensity import Propensity
from wardgate_gate.plan import Slot
from wardgate_gate.protection.blocks import Block, Condition
from wardgate_gate.record import Record
from wardgate_gate.statistics.base import Statistic, SumsOutput
from wardgate_gate.statistics.context import Context
from wardgate_gate.statistics.model_sums import ModelSums, Sums
from wardgate_gate.statistics.model_terms import Basis
from wardgate_gate.statistics.real_weight import (
    carrying_weight,
    is_steep,
    noise_for_thin_terms,
    propensity_conditions,
    reference,
    term_effects,
)
from wardgate_gate.statistics.risk_sets import RiskSets, capped_expected, scatter
from wardgate_gate.statistics.sample import Sample
from wardgate_gate.statistics.site_intercepts import FEW_MEMBERS
from wardgate_gate.statistics.survival import FollowUp

# In the exact copy, what a patient's expected events exceed so many times the cap by is added as noise. Coefficients
# that hand one patient all of a site's risk then show nothing of that patient's row.
_EXACT_CAPS = 3
_MAX_LOG_RISK = 10  # about the middle of the columns' ranges, in the noisy copy, so that subtraction keeps its digits
_QUADRATURE_POINTS = 400
# A site scales its exact matrices by a secret factor, whose SD is the lesser of this share and this many events' worth.
# The share falls with more members, whose sums are harder to tell apart.
_SCALING_SHARE, _SCALING_EVENTS = 0.03, 0.5
Noisy = dict[str, tuple[Array, Array]]  # title → the sums, and the most that one patient can move each
Exact = dict[str, Array]


class Hazards(Record):
    """One model of one cause. With `shared`, the columns include the log baseline: `One`, and splines of the time."""

    cause: Annotated[int, Field(ge=1)] = 1
    columns: Annotated[tuple[Column, ...], Field(min_length=1)]
    coefficients: Floats
    shared: bool = False
    cap: Annotated[float, Field(ge=1, le=12)] = 3  # on a patient's expected events, in the noisy copy
    middle: Annotated[float, Field(gt=0)] | None = None  # a round time, near the events' median
    weights: Propensity | None = None

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if self.coefficients.shape != (len(self.columns),) or (self.shared and self.weights):
            raise ValueError("a model needs a coefficient for each column, and weights need a baseline by site")
        return self

    @property
    def inputs(self) -> frozenset[str]:
        return variables_of(self.columns) | (self.weights.uses if self.weights else set())


class CoxOutput(SumsOutput):
    """Each model's blocks are titled "model 1, score" and so on, and are for the gate's `columns`."""

    kind: Literal["cox"] = "cox"
    bases: tuple[Basis, ...]
    columns: tuple[tuple[Column, ...], ...]

    def in_words(self) -> str:
        return "Sums over all of its patients together, which say how to improve a survival model's coefficients."


class Cox(Statistic):
    """The slot's `size` is the most models, and `shape` their most columns.

    Each gives "events" (Σ d·x, never exact), "score" and "information". Weights add "squared scores". With `middle`,
    a first release's total adds the sums for a test of proportional hazards. There an event counts for
    g = t ÷ (t + middle): "trend score", "trend information" and, with g², "trend curvature". Their noisy copies are 0.
    """

    output_type = CoxOutput
    is_on_complete_cases = True
    kind: Literal["cox"] = "cox"
    follow_up: FollowUp
    models: Annotated[tuple[Hazards, ...], Field(min_length=1)]

    @property
    def uses(self) -> frozenset[str]:
        return self.follow_up.uses.union(*(model.inputs for model in self.models))

    def fits(self, slot: Slot) -> bool:
        time = self.follow_up.time
        return len(self.models) <= slot.size and all(
            max(len(model.columns), len(model.weights.columns) if model.weights else 0) <= slot.shape[0]
            and self.follow_up.event not in model.inputs
            and (time not in model.inputs or model.shared)
            and all(
                column.uses == {time} and column.kind == "spline" for column in model.columns if time in column.uses
            )
            for model in self.models
        )

    def blocks(self, context: Context) -> tuple[SumsOutput, Sequence[Block]]:
        follow_up, inputs = self.follow_up, frozenset[str]().union(*(model.inputs for model in self.models))
        sample = follow_up.sample(context, inputs)
        if any(inputs & set(context.related.get(name, ())) for name in (follow_up.time, follow_up.event)):
            raise ValueError("a model may not read the column of its time or its event")
        follow_up.end(sample.rows, *(model.middle for model in self.models if model.middle))
        may_open = sample.exact_if is not None and follow_up.is_first(context)
        times, blocks = follow_up.of(sample.rows), []
        models = [
            _Model(model, follow_up, replace(context, noise=context.noise.about("model", number)), sample, times)
            for number, model in enumerate(self.models)
        ]
        for number, model in enumerate(models, 1):
            blocks += model.blocks(f"model {number}", may_open)
        bases, columns = zip(*((model.sums.basis, model.sums.columns) for model in models), strict=True)
        return CoxOutput(bases=bases, columns=columns), sample.with_its_noise(blocks)


class _Model:
    def __init__(
        self, model: Hazards, follow_up: FollowUp, context: Context, sample: Sample, times: Sequence[Array]
    ) -> None:
        self.model, self.follow_up, self.context, self.sample = model, follow_up, context, sample
        self.enters, self.leaves, self.event = times[0], times[1], times[2] == model.cause
        self.sums = ModelSums(sample, model.columns, all_pairs=not model.shared)
        self.coefficients = self.sums.basis.change @ model.coefficients
        self.weights = model.weights.weights(sample.rows) if model.weights else np.ones(len(sample.rows))
        self.max_weight = model.weights.max_weight if model.weights else 1
        self.jittered = self.weights * (1 + context.jitter(sample.rows))
        self.spans = self.sums.spans((0, 1))

    def blocks(self, title: str, may_open: bool) -> list[Block]:
        model, context = self.model, self.context
        noisy, exact, expected = self._shared() if model.shared else self._stratified()
        with_cause = self.sample.spell(((self.follow_up.event, model.cause),))
        events = f"with {with_cause} in {self.follow_up.name}"
        parts = {events: self.event}
        needs = (
            self._needs(parts, expected) if may_open and (context.route == "total" or context.exact_waiver) else None
        )
        carrying = {} if needs is None else carrying_weight(context, self.sample, reference(model), expected)
        noise = () if needs is None else noise_for_thin_terms(term_effects(self.sums, model.coefficients, carrying), 1)

        blocks, exact = [], self._disguised(exact, expected)
        for name, (clipped, limits) in noisy.items():
            sums = Sums(f"{title}, {name}", clipped, exact[name], limits, needs, parts | carrying, noise)
            if clipped.ndim == 1:
                blocks += self.sums.vector_blocks(sums)
            else:
                sums = replace(sums, sensitivity=limits[self.sums.basis.places])
                # The noisy copy is another estimate of the matrix, whose entries would not fit among exact ones.
                blocks += self.sums.matrix_blocks(sums, is_weighted=True, only_noise=True)
        observed = self.weights * self.event @ self.sums.design
        sums = Sums(f"{title}, events", observed, observed, self.max_weight * self.spans, None, parts)
        sums = replace(sums, are_counts=not model.weights)
        for block in self.sums.vector_blocks(sums):
            if not model.weights:  # they are the same in every model and round, whose noise could be averaged away
                name = events + block.name.removeprefix(title)
                block = replace(block, shared=self.sample.shared, shared_name=name)
            blocks.append(block)
        return blocks

    def _needs(self, parts: dict[str, Array], expected: Array) -> list[Condition] | None:
        """What every exact sum needs, besides its own terms' counts. None is never exact."""
        model, sample, with_cause = self.model, self.sample, ((self.follow_up.event, self.model.cause),)
        needs = sample.conditions(with_cause)
        of_weights = propensity_conditions(self.context, sample, model.weights, parts) if model.weights else []
        if needs is None or of_weights is None or is_steep(self.sums, model.coefficients):
            return None
        ((name, heavy),) = carrying_weight(
            self.context, sample, reference(model), expected / (_EXACT_CAPS * model.cap)
        ).items()
        needs += [*of_weights, sample.count((), (f"{name}, for its cap", heavy))]
        if model.shared:  # its sums give the events within follow-up, which could be subtracted from all the events
            outside = f"outside {self.follow_up.name}", sample.flags(with_cause) & ~self.event
            cells = [term.cell for term in self.sums.terms]
            categories = sorted({category for cell in cells for category, _ in cell})
            cells += [((category, sample.balance(category)),) for category in categories]
            needs += [sample.count((*cell, *with_cause), outside, "none or k") for cell in cells]
        return needs

    def _disguised(self, exact: Exact, expected: Array) -> Exact:
        """With noise for any patient's excess of expected events, and with the matrices scaled.

        The patients' jitters mostly cancel in a matrix, whose digits could then confirm a guess at each site's events.
        """
        noise = self.context.noise
        excess = np.linalg.norm(self.weights * np.maximum(expected - _EXACT_CAPS * self.model.cap, 0))
        share = _SCALING_SHARE * FEW_MEMBERS / max(self.context.members, FEW_MEMBERS)
        scaling = 1 + min(share, _SCALING_EVENTS / max(self.event.sum(), 1)) * noise.normal("matrices", 1)[0]
        disguised = {}
        for name, sums in exact.items():
            factor, spans = (1, self.spans) if sums.ndim == 1 else (scaling, np.outer(self.spans, self.spans))
            disguised[name] = factor * sums + excess * spans * noise.normal(name, sums.size).reshape(sums.shape)
        return disguised

    def _stratified(self) -> tuple[Noisy, Exact, Array]:
        """Both copies, and each patient's expected events."""
        model, design, event, max_weight = self.model, self.sums.design, self.event, self.max_weight
        eta, mass = design @ self.coefficients, self.weights * event
        risk = np.exp(np.maximum(eta - eta.max(initial=-np.inf), -2.5 * _MAX_LOG_RISK))
        sets = RiskSets(design, self.enters, self.leaves, event, risk, self.jittered)
        exact = dict(zip(("score", "information"), sets.sums(np.ones(len(sets.times))), strict=True))

        centre = (self.sums.low + self.sums.high) / 2 @ self.coefficients
        risk = self.weights * np.exp(np.clip(eta - centre, -_MAX_LOG_RISK, _MAX_LOG_RISK))
        order = self.sample.rows.key * np.uint64(0x9E3779B97F4A7C15)  # the key's top bits also choose a patient's part
        expected = capped_expected(self.enters, self.leaves, mass, risk, order, model.cap * max_weight)
        # Taking a patient out, and putting another in, each moves at most cap + 1 events across a column's span.
        noisy = {"score": ((mass - expected) @ design, 2 * (model.cap + 1) * max_weight * self.spans)}
        products = np.outer(self.spans, self.spans) * (2 - np.eye(len(self.spans)))
        is_late = self.leaves > (model.middle or 0)
        halves = np.flatnonzero(event & is_late), np.flatnonzero(event & ~is_late)
        for name, power in {"information": 1, **({"squared scores": 2} if model.weights else {})}.items():
            spread = sum(scatter(design.T[:, rows].T, mass[rows] ** power) for rows in halves)
            noisy[name] = np.asarray(spread), max_weight**power * products
        if model.weights:
            exact["squared scores"] = sets.squared_scores()
        elif model.middle and self.context.route == "total" and self.context.noise.repeat == 1:
            trend = sets.times / (sets.times + model.middle)
            exact["trend score"], exact["trend information"] = sets.sums(trend)
            exact["trend curvature"] = sets.sums(trend**2)[1]
            noisy |= {name: (0 * sums, 1 + 0 * sums) for name, sums in exact.items() if name not in noisy}
        return noisy, exact, sets.expected() / self.jittered

    def _shared(self) -> tuple[Noisy, Exact, Array]:
        """The full likelihood is a plain sum over patients. Its integrals over time use the midpoint rule."""
        sums, design, rows, time = self.sums, self.sums.design, self.sample.rows, self.follow_up.time
        of_time = np.array([column.uses == {time} for column in sums.columns])
        edges = self.follow_up.end(rows) * np.linspace(0, 1, _QUADRATURE_POINTS + 1) ** 2
        midpoints = Rows.of(rows.variables, {time: np.maximum((edges[1:] + edges[:-1]) / 2, 0)})
        splines = build([column for column in sums.columns if column.uses == {time}], midpoints)
        splines = np.clip(splines, sums.low[of_time], sums.high[of_time])
        hazard = np.exp(np.clip(splines @ self.coefficients[of_time], -30, 30)) * np.diff(edges)

        def integral(of: Array) -> Array:
            cumulative = np.append(0, np.cumsum(hazard * of))
            return np.asarray(np.interp(self.leaves, edges, cumulative) - np.interp(self.enters, edges, cumulative))

        exposure = np.maximum(integral(np.ones(len(hazard))), 1e-300)
        expected = exposure * np.exp(np.clip(design @ (self.coefficients * ~of_time), -30, 30))
        at, means = np.flatnonzero(of_time), design.copy()  # each patient's columns, averaged over their hazard
        for position, spline in zip(at, splines.T, strict=True):
            means[:, position] = np.clip(integral(spline) / exposure, sums.low[position], sums.high[position])
        pairs = list(combinations_with_replacement(range(len(at)), 2))
        products = [integral(splines[:, a] * splines[:, b]) / exposure for a, b in pairs]

        def totals(observed: Array, weights: Array) -> tuple[Array, Array]:
            information = weighted_products(means, weights)
            for (a, b), product in zip(pairs, products, strict=True):
                information[at[a], at[b]] = information[at[b], at[a]] = weights @ product
            return observed @ design - weights @ means, information

        cap, largest = self.model.cap, sums.largest
        score, information = totals(1.0 * self.event, np.minimum(expected, cap))
        noisy = {
            "score": (score, (cap + 1) * self.spans),
            "information": (information, 2 * cap * np.outer(largest, largest)),
        }
        exact = totals(self.jittered * self.event, self.jittered * expected)
        return noisy, dict(zip(noisy, exact, strict=True)), expected
