"""A regression's score and information at the coordinator's coefficients. No deviance is ever sent.

In a plain logistic or Poisson model the score is sent as X′y, which is exact and noised once in a study, less Σ μ·x.
Everything but X′y and the counts of patients keeps a jitter.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from wardgate_gate.arrays import Array, Floats
from wardgate_gate.cohort.criteria import Criterion
from wardgate_gate.models import families
from wardgate_gate.models.columns import Column, One, Value, variables_of
from wardgate_gate.models.propensity import Propensity
from wardgate_gate.plan import Slot
from wardgate_gate.protection.blocks import Block, Condition, Estimate
from wardgate_gate.record import Record
from wardgate_gate.statistics import site_intercepts, tables
from wardgate_gate.statistics.base import Statistic, SumsOutput
from wardgate_gate.statistics.context import Context
from wardgate_gate.statistics.counts import MaxRows
from wardgate_gate.statistics.model_sums import Basis, ModelSums
from wardgate_gate.statistics.real_weight import carrying_weight, is_steep, propensity_conditions
from wardgate_gate.statistics.sample import Sample, quoted
from wardgate_gate.statistics.site_intercepts import SiteNoise
from wardgate_gate.variables import Category

MIN_SITE_CLUSTERS = 10  # the products of fewer sites' scores could be solved for each site's
_SITE_SDS = 4  # in noisy sums, a site's intercept counts as at most so many SDs from the mean


class Glm(Record):
    """One model, at the coefficients where its sums are wanted. `models/families.py` describes `further`."""

    family: families.Family
    outcome: str
    columns: Annotated[tuple[Column, ...], Field(min_length=1)]  # the first is `One`
    coefficients: Floats
    further: Annotated[tuple[float, ...], Field(max_length=18)] = ()
    offset: str | None = None  # a number, such as time at risk, whose log is added to the linear predictor
    cap: Annotated[float, Field(gt=0)] = 1  # on a count's mean, or a linear model's residual
    weights: Propensity | None = None
    site: Literal["none", "fixed", "random"] = "none"
    site_variance: Annotated[float, Field(ge=1e-6, le=100)] = 0.1
    clusters: Literal["patients", "sites"] | None = None  # whose squared scores to send, for robust errors
    max_site_score: Annotated[float, Field(gt=0)] = 1  # in noisy sums, in patients' worth
    compares_sites: bool = False

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if self.columns[0] != One() or self.coefficients.shape != (len(self.columns),):
            raise ValueError("a model needs an intercept first, and a coefficient for each column")
        if self.family != "ordinal" and len(self.further) != (self.family in ("linear", "negative-binomial")):
            raise ValueError("the further parameters do not fit the family")
        if self.family != "linear" and (np.diff([0, *self.further]) < 1e-5).any():
            raise ValueError("the further parameters must be positive, and rise")
        if (self.site == "random" and self.clusters) or (self.site != "none" and self.compares_sites):
            raise ValueError("these sums are not defined with site intercepts")
        return self

    @property
    def inputs(self) -> frozenset[str]:
        return variables_of(self.columns) | ({self.offset} if self.offset else set())

    @property
    def uses(self) -> frozenset[str]:
        return self.inputs | {self.outcome} | (self.weights.uses if self.weights else set())

    @property
    def parameters(self) -> Array:
        return np.array([*self.coefficients, *self.further, *[self.site_variance] * (self.site == "random")])


class Sent(Record):
    """How to read one model's blocks, whose names start with its number, from 1."""

    basis: Basis
    columns: tuple[Column, ...]  # the gate's
    start: int  # of its blocks
    stop: int


class RegressionOutput(SumsOutput):
    """`wardgate.modelling.Sums` reads it."""

    kind: Literal["regression"] = "regression"
    models: tuple[Sent, ...]

    @property
    def counts(self) -> Estimate:
        """The patients in the models, their rows, and all of the training part's patients."""
        return tables.reshaped(self.figures.select(), (3,), slice(3))

    def in_words(self) -> str:
        return "Sums over all of its patients together, which say how to improve a regression's coefficients."


class Regression(Statistic):
    """Several models of one set of patients. The slot's `size` is the most models, and `shape` their most columns.

    `patients` is "complete" for the study's complete cases, at all their rows and narrowed by any `only`. It is
    "with outcome" for a prediction model: everyone's first row, with `Level(level=None)` marking what is missing.
    """

    output_type = RegressionOutput
    kind: Literal["regression"] = "regression"
    models: Annotated[tuple[Glm, ...], Field(min_length=1)]
    patients: Literal["complete", "with outcome"] = "complete"
    having: tuple[str, ...] = ()  # further variables that complete cases have, so that every round has the same ones
    only: tuple[Criterion, ...] = ()
    max_rows: MaxRows = 16  # in a total over repeated rows. By site the gate chooses

    @property
    def uses(self) -> frozenset[str]:
        return self._modelled | {criterion.variable for criterion in self.only}

    @property
    def _modelled(self) -> frozenset[str]:
        return frozenset(self.having).union(*(model.uses for model in self.models))

    @property
    def outcome(self) -> str:
        return self.models[0].outcome

    def fits(self, slot: Slot) -> bool:
        return len(self.models) <= slot.size and all(
            max(len(model.columns), len(model.weights.columns) if model.weights else 0) <= slot.shape[0]
            and model.outcome not in model.inputs | (variables_of(model.weights.columns) if model.weights else set())
            for model in self.models
        )

    def _sample(self, context: Context) -> Sample:
        if self.patients == "complete":
            return context.complete_cases(self._modelled, only=self.only)
        if self.only or any(model.offset or model.weights for model in self.models):
            raise ValueError("criteria, offsets and weights need complete cases")
        return context.everyone(having=[model.outcome for model in self.models])

    def blocks(self, context: Context) -> tuple[SumsOutput, Sequence[Block]]:
        sample, sources = self._sample(context), context.cohort.preparation.sources
        max_rows = context.max_rows(sample, self.max_rows)
        repeated = context.repeated and self.patients == "complete"
        blocks = [tables.count_block(sample, (), limit) for limit in (None, max_rows if repeated else None)]
        blocks.append(tables.count_block(context.everyone(), ()))
        sent = []
        for number, model in enumerate(self.models, 1):
            if any(sources[name] == sources[model.outcome] for name in model.inputs):
                raise ValueError("a model may not read its outcome's own column")
            own = replace(context, noise=context.noise.about("model", number))
            sums = _GlmSums(model, own, sample, max_rows if repeated else None)
            start = len(blocks)
            blocks += sums.blocks(f"model {number}")
            sent.append(Sent(basis=sums.sums.basis, columns=tuple(sums.sums.columns), start=start, stop=len(blocks)))
        return RegressionOutput(models=tuple(sent)), blocks


@dataclass(frozen=True)
class _Totals:
    """For the gate's columns, then the further parameters, then any variance of the sites' intercepts."""

    observed: Array
    score: Array
    information: Array
    squares: Array  # of the clusters' scores
    sites: Array
    intercept: float  # the site's own


class _GlmSums:
    def __init__(self, model: Glm, context: Context, sample: Sample, max_rows: int | None) -> None:
        self.model, self.context, self.sample, self.max_rows = model, context, sample, max_rows
        by_pairs = model.site != "none" or model.clusters == "sites" or bool(model.clusters and max_rows)
        self.sums, rows = ModelSums(sample, model.columns, all_pairs=by_pairs), sample.rows
        self.y, self.highest, self.parts = _outcome(model, sample)
        self.eta = self.sums.design @ (self.sums.basis.change @ model.coefficients)
        if model.offset:
            self.eta += np.log(np.maximum(rows.values[model.offset], 1e-30))
        self.weights = model.weights.weights(rows) if model.weights else np.ones(len(rows))
        self.max_weight = model.weights.max_weight if model.weights else 1
        self.bounds = families.bounds(model.family, model.further, model.cap, self.highest)
        unit = self.bounds.weight / 2 if model.family == "linear" else 1
        self.site_noise = SiteNoise.draw(context, sample, model.outcome, unit * math.sqrt(self.max_weight))

    def _at(self, intercept: float, *, clipped: bool) -> families.Derivatives:
        model = self.model
        rows = families.derivatives(model.family, self.y, self.eta + intercept, model.further, model.cap)
        if not (clipped and model.further):
            return rows
        return replace(rows, **{name: np.clip(getattr(rows, name), -b, b) for name, b in vars(self.bounds).items()})

    def _totals(self, *, clipped: bool) -> _Totals:
        model, design, rows = self.model, self.sums.design, self.sample.rows
        weights = self.weights * self.sample.row_weights(self.max_rows) if clipped and self.max_rows else self.weights
        observed, empty = (weights * self.y) @ design, np.zeros(0)
        weights = weights * (1 + self.context.jitter(rows))

        def at(intercept: float) -> families.Derivatives:
            return self._at(intercept, clipped=clipped)

        if model.site == "random":
            score, information, sites, intercept = site_intercepts.integrated(
                at, design, weights, model.site_variance, self.site_noise
            )
            return _Totals(observed, score, information, empty, sites, intercept)
        intercept = site_intercepts.mode(at, weights, 0, SiteNoise())[0] if model.site == "fixed" else 0
        each = at(intercept)
        score, information = (f(design, weights, each) for f in (site_intercepts.score, site_intercepts.information))
        means = information[0] / max(information[0, 0], 1e-100) * (model.site == "fixed")
        score, information = score - score[0] * means, information - np.outer(information[0], means)
        squares, variance = empty, information[0, 0]
        if model.clusters:
            scores = np.column_stack([design * each.score[:, None], each.further_score]) - np.outer(each.score, means)
            scores = rows.per_patient(weights[:, None] * scores)
            squares, variance = scores.T @ scores, scores[:, 0] @ scores[:, 0]
        sites = site_intercepts.differences(score[0], variance, self.site_noise) if model.compares_sites else empty
        return _Totals(observed, score, information, squares, sites, intercept)

    def blocks(self, title: str) -> list[Block]:
        model, context, bounds = self.model, self.context, self.bounds
        noisy = self._totals(clipped=True)
        exact = self._totals(clipped=False) if self.max_rows or model.further else noisy
        self.eta = self.eta + exact.intercept
        beyond = self._beyond_cap()
        exact = self._hiding_the_cap(exact, beyond)
        also = self._also_if()
        # By site, `parts` also hide a block. The noise there is full, so only the outcome's parts are needed.
        may_open = context.route == "total" or context.exact_waiver
        carrying = carrying_weight(context, self.sample, model, self._shares()) if may_open else {}
        # A site's intercept moves to take up a patient's residual, and moves everyone's weight with it.
        has_site, most = model.site != "none", (1 + 0.01) * self.max_weight * (self.max_rows or 1)
        max_score = most * bounds.score * (1 + has_site)
        size, blocks = len(self.sums.columns), []

        if model.family in ("logistic", "poisson") and not model.weights:
            within, name = (0, self.highest * (self.max_rows or 1)), f"sum of {quoted(model.outcome)}"
            is_count = not self.max_rows and isinstance(self.sample.rows.variables[model.outcome], Category)
            blocks += self._observed(name, noisy.observed, exact.observed, within, is_count)
            # Where the two could differ in their patients, they must open or hide together.
            parts = carrying | (self.parts if context.route != "total" or self.max_rows else {})
            means = [totals.observed - totals.score[:size] for totals in (noisy, exact)]
            max_mean = most * (1 if model.family == "logistic" else model.cap)
            within = (-max_score, max_score) if has_site else (-0.01 * max_score, max_mean + 0.01 * max_score)
            jittered = self.sums.vector_blocks(f"{title}, expected", *means, within=within, parts=parts)
        else:
            scores, within = (noisy.score[:size], exact.score[:size]), (-max_score, max_score)
            jittered = self.sums.vector_blocks(f"{title}, score", *scores, within=within, parts=self.parts | carrying)

        # The bounds of each further parameter's score, its products with a column, and its own information.
        limits = [(b * most * (1 + has_site)) for b in (bounds.further_score, bounds.cross, bounds.further_weight)]
        further = np.tile(limits, (len(model.further), 1))
        if model.site == "random":
            variance, squared = model.site_variance, _SITE_SDS**2 / 2
            further = np.vstack([further, [squared / variance, _SITE_SDS / variance**1.5, squared / variance**2]])
        if len(further):
            scores = noisy.score[size:], exact.score[size:]
            jittered.append(self._others(f"{title}, further score", *scores, further[:, 0], carrying))
        max_weight = most * bounds.weight
        moved = 2 * max_weight + (model.family != "linear") * max_score / 2
        within = (-moved, moved) if has_site else (0, max_weight)
        of_outcome = self.parts if model.family in ("ordinal", "negative-binomial") else {}
        matrices = noisy.information, exact.information
        jittered += self._matrix(f"{title}, information", *matrices, within, further, carrying, of_outcome)
        if model.clusters:
            jittered += self._squares(f"{title}, squared scores", noisy, exact, max_score, further, carrying)
        if len(exact.sites):  # of no use with noise, so the noisy copy is empty
            sites = np.zeros_like(exact.sites), exact.sites
            jittered.append(self._others(f"{title}, sites", *sites, 1 + np.abs(sites[0]), carrying, by_level=False))
        if model.family in ("poisson", "negative-binomial"):  # so that the coordinator can tell a cap that is too low
            patients = np.minimum(self.sample.rows.per_patient(beyond), 1).sum(keepdims=True)
            capped = self._others(f"{title}, beyond the cap", patients, patients, np.full(1, 0.5), {})
            jittered.append(_needing(capped, None))
        is_exact = also is not None and (model.family == "linear" or not is_steep(self.sums, model.coefficients))
        return blocks + [_needing(block, also if is_exact else None) for block in jittered]

    def _observed(
        self, title: str, noisy: Array, exact: Array, within: tuple[float, float], count: bool
    ) -> list[Block]:
        """A spline has more digits than the records, so its X′y needs a jitter too, which is the same in each round."""
        has_spline = np.repeat([bool(term.splines) for term in self.sums.terms], self.sums.basis.sizes)
        if has_spline.any():
            jitter = self.context.jitter(self.sample.rows, f"{self.sample.shared}\0{title}") * self.y
            design = self.sums.design
            centred = design - design.sum(axis=0) / max(len(design), 1)
            exact = exact + has_spline * (0.1 * jitter @ centred)
        blocks = self.sums.vector_blocks(
            title, noisy, exact, within=within, parts=self.parts, shared=True, counts=count
        )
        return [_needing(block, self._of_outcome()) for block in blocks]

    def _of_outcome(self) -> list[Condition] | None:
        name = self.model.outcome
        if isinstance(variable := self.sample.rows.variables[name], Category):
            return self.sample.conditions(((name, variable.missing_code - 1),) if len(variable.levels) == 2 else ())
        return self.sample.conditions((), [name] if self.model.family == "linear" else [])

    def _also_if(self) -> list[Condition] | None:
        weights, also = self.model.weights, self._of_outcome()
        of_weights = propensity_conditions(self.context, self.sample, weights, self.parts) if weights else []
        return None if also is None or of_weights is None else [*also, *of_weights]

    def _shares(self) -> Array:
        """Each row's weight, as a share of the most that it could be. A row that the cap holds back has none."""
        model = self.model
        if model.family == "linear":
            shares = np.abs(self.y - self.eta) < model.cap
        elif model.family in ("logistic", "ordinal"):
            nearest = np.abs(self.eta[:, None] - np.array([0, *model.further])).min(axis=1)
            shares = np.cosh(np.minimum(nearest, 100) / 2) ** -2
        else:
            shares = np.exp(np.minimum(self.eta - math.log(model.cap), 0)) * (self.eta <= math.log(model.cap))
        return np.asarray(shares * self.weights / self.max_weight)

    def _beyond_cap(self) -> Array:
        """For each row: 0 within the cap, and beyond it at least what is cut off, in caps."""
        model = self.model
        if model.family in ("logistic", "ordinal"):
            return np.zeros(0)
        beyond = np.abs(self.y - self.eta) / model.cap - 1 if model.family == "linear" else self.eta - np.log(model.cap)
        cut = beyond if model.family == "linear" else np.expm1(np.minimum(beyond, 10))
        return np.clip(np.maximum(np.minimum(2 * beyond, 1), cut), 0, 1000)

    def _hiding_the_cap(self, exact: _Totals, beyond: Array) -> _Totals:
        """Two caps that only one patient's mean lies between would differ by that row. So what is cut off is noise."""
        model, size = self.model, len(self.sums.columns)
        if not beyond.any():
            return exact
        cut = np.linalg.norm(self.weights * beyond)
        spans = np.pad(np.maximum(self.sums.high - self.sums.low, 1), (0, len(exact.score) - size))
        score = model.cap * (self.bounds.weight if model.family == "linear" else 1)

        def moved(name: str, values: Array, by: float) -> Array:
            scale = np.outer(spans, spans) if values.ndim == 2 else spans if values.size else 0
            return values + cut * by * scale * self.context.noise.normal(name, values.size).reshape(values.shape)

        return replace(
            exact,
            score=moved("score", exact.score, score),
            information=moved("information", exact.information, self.bounds.weight),
            squares=moved("squares", exact.squares, score**2),
        )

    def _squares(
        self,
        title: str,
        noisy: _Totals,
        exact: _Totals,
        max_score: float,
        further: Array,
        carrying: Mapping[str, Array],
    ) -> list[Block]:
        model, scores = self.model, further[:, 0]
        squares, reach = (noisy.squares, exact.squares), 1.0
        if model.clusters == "sites":
            sizes = np.maximum(self.sums.high, -self.sums.low)
            limit = model.max_site_score * np.append(max_score * sizes, scores)
            clipped, reach = np.clip(noisy.score, -limit, limit), 2 * model.max_site_score
            squares = np.outer(clipped, clipped), np.outer(exact.score, exact.score)
        within = (-reach * max_score**2 * self.sums.all_pairs, reach * max_score**2)
        limits = reach * np.column_stack([scores, scores * max_score, scores**2])
        blocks = self._matrix(title, *squares, within, limits, carrying, self.parts)
        if model.clusters == "sites" and self.context.members < MIN_SITE_CLUSTERS:
            return [_needing(block, None) for block in blocks]
        return blocks

    def _matrix(
        self,
        title: str,
        noisy: Array,
        exact: Array,
        within: tuple[float, float],
        further: Array,
        carrying: Mapping[str, Array],
        of_outcome: Mapping[str, Array],
    ) -> list[Block]:
        size, parts = len(self.sums.columns), {**carrying, **of_outcome}
        blocks = self.sums.matrix_blocks(title, noisy, exact, within=within, parts=parts, pair_parts=of_outcome)
        for at, limit in enumerate(further[:, 1], size):
            row, near = noisy[at, :size], dict(parts)
            if at == size + len(self.model.further):  # the sites' variance, of which the site's whole part is bounded
                row = np.clip(row, limit * np.minimum(self.sums.low, -self.sums.high), None)
                row = np.minimum(row, limit * np.maximum(self.sums.high, -self.sums.low))
            elif self.model.family == "ordinal":
                level = at - size + 2
                near[f"next to cut {level} of {quoted(self.model.outcome)}"] = np.isin(self.y, (level - 1, level))
            name = f"{title} with parameter {at - size + 1}"
            blocks += self.sums.vector_blocks(name, row, exact[at, :size], within=(-limit, limit), parts=near)
        if len(further):
            upper = np.triu_indices(len(further))
            limits = np.sqrt(np.outer(further[:, 2], further[:, 2]))[upper]
            among = noisy[size:, size:][upper], exact[size:, size:][upper]
            blocks.append(self._others(f"{title} of the further parameters", *among, limits, carrying))
        return blocks

    def _others(
        self,
        title: str,
        noisy: Array,
        exact: Array,
        limits: Array,
        carrying: Mapping[str, Array],
        by_level: bool = True,
    ) -> Block:
        """Sums that belong to no column. An ordinal outcome's cuts rest on each of its levels."""
        sample, name = self.sample, self.model.outcome
        if self.model.site == "random" and "further" in title:
            noisy = np.append(noisy[:-1], np.clip(noisy[-1], -limits[-1], limits[-1]))
        exact_if = sample.conditions((), (), {**self.parts, **carrying})
        if exact_if is not None and self.model.family == "ordinal" and by_level:
            exact_if += [sample.count(((name, code),)) for code in range(len(self.model.further) + 2)]
        return Block(
            name=f"{title}: {sample.name}",
            sums=noisy,
            sensitivity=2 * limits * math.sqrt(len(limits)),
            rests_on=[sample.count(), *(sample.count((), part) for part in self.parts.items())],
            exact=None if exact_if is None else exact,
            exact_if=exact_if or (),
        )


def _outcome(model: Glm, sample: Sample) -> tuple[Array, float, dict[str, Array]]:
    """Its values, the highest that they can be, and the parts that each level needs k patients in."""
    variable, name = sample.rows.variables[model.outcome], quoted(model.outcome)
    y = sample.rows.values[model.outcome].astype(float)
    if isinstance(variable, Category):
        low, high = 0.0, len(variable.levels) - 1.0
        if model.family in ("logistic", "poisson"):  # the last level is the event
            y, high = (y == high).astype(float), 1.0
        elif model.family != "ordinal" or len(model.further) != high - 1:
            raise ValueError("the family does not fit the outcome's levels")
        top = "at its last level" if high == 1 else "above its first level"
        return y, high, {f"with {name} {top}": y > low, f"with {name} below its last level": y < high}
    low, high = variable.range
    if model.family == "linear":
        return Value(variable=model.outcome).evaluate(sample.rows, {}), high, {f"with {name} recorded": y >= low}
    if model.family in ("logistic", "ordinal") or low < 0:
        raise ValueError("the family does not fit the outcome's range")
    return (
        np.clip(y, low, high),
        high,
        {f"with {name} over its lowest": y > low, f"with {name} under its top": y < high},
    )


def _needing(block: Block, also: Sequence[Condition] | None) -> Block:
    if also is None or block.exact is None:
        return replace(block, exact=None, exact_if=())
    return replace(block, exact_if=(*block.exact_if, *also))
