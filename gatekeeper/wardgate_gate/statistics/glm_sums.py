"""One generalised linear model's blocks: its sums, their bounds, and the counts that make each exact."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from wardgate_gate.arrays import Array
from wardgate_gate.models import families
from wardgate_gate.models.columns import Value
from wardgate_gate.protection.blocks import COUNT_SD, NEVER, Block, Condition, ConditionalNoise
from wardgate_gate.protection.noise import JITTER
from wardgate_gate.statistics import site_intercepts
from wardgate_gate.statistics.context import Context
from wardgate_gate.statistics.glm import Glm
from wardgate_gate.statistics.model_sums import Interval, ModelSums
from wardgate_gate.statistics.real_weight import (
    carrying_weight,
    is_steep,
    noise_for_thin_terms,
    propensity_conditions,
    term_effects,
)
from wardgate_gate.statistics.sample import Sample, quoted
from wardgate_gate.statistics.site_intercepts import SiteNoise
from wardgate_gate.variables import Category

MIN_SITE_CLUSTERS = 10  # the products of fewer sites' scores could be solved for each site's
_SITE_SDS = 4  # in noisy sums, a site's intercept counts as at most so many SDs from the mean
_SPLINE_JITTER = 0.1  # as a share of the usual one
Parts = dict[str, Array]  # a group's name → its rows' flags


@dataclass(frozen=True)
class _Totals:
    """For the gate's columns, then the further parameters, then any variance of the sites' intercepts."""

    observed: Array
    score: Array
    information: Array
    squares: Array  # of the clusters' scores
    sites: Array
    intercept: float  # the site's own


class GlmSums:
    """One model's blocks. Each has a `noisy` copy, in which a patient's part is bounded, and an `exact` one."""

    def __init__(self, model: Glm, title: str, context: Context, sample: Sample, max_rows: int | None) -> None:
        self.model, self.title, self.context, self.sample, self.max_rows = model, title, context, sample, max_rows
        all_pairs = model.site != "none" or model.clusters == "sites" or bool(model.clusters and max_rows)
        self.sums, rows = ModelSums(sample, model.columns, all_pairs=all_pairs), sample.rows
        self.size = len(self.sums.columns)
        self.y, self.highest, self.by_outcome = _outcome(model, sample)
        self.eta = self.sums.design @ (self.sums.basis.change @ model.coefficients)
        if model.offset:
            self.eta += np.log(np.maximum(rows.values[model.offset], 1e-30))
        self.weights = model.weights.weights(rows) if model.weights else np.ones(len(rows))
        self.max_weight = model.weights.max_weight if model.weights else 1
        self.bounds = families.bounds(model.family, model.further, model.cap, self.highest)
        unit = self.bounds.weight / 2 if model.family == "linear" else 1
        self.site_noise = SiteNoise.draw(context, sample, model.outcome, unit * math.sqrt(self.max_weight))

        # How many plain rows one patient can count for. A site's intercept moves to take up their residual, and
        # moves everyone else's with it, by as much again in all.
        self.max_rows_worth = (1 + JITTER) * self.max_weight * (max_rows or 1)
        self.reach = self.max_rows_worth * (1 if model.site == "none" else 2)
        self.max_score = self.reach * self.bounds.score

        self.noisy = self._totals(clipped=True)
        exact = self._totals(clipped=False) if max_rows or model.further else self.noisy
        self.beyond_without_intercept = self._beyond_cap()
        self.eta = self.eta + exact.intercept
        self.beyond = self._beyond_cap()
        self.exact = self._hiding_the_cap(exact)
        # By site, `parts` also hide a block. The noise there is full, so only the outcome's parts are needed.
        self.may_open = context.route == "total" or context.exact_waiver
        self.carrying = carrying_weight(context, sample, model, self._shares()) if self.may_open else {}

    def _derivatives(self, intercept: float, *, clipped: bool) -> families.Derivatives:
        model = self.model
        rows = families.derivatives(model.family, self.y, self.eta + intercept, model.further, model.cap)
        if not (clipped and model.further):
            return rows
        within = {name: np.clip(getattr(rows, name), -bound, bound) for name, bound in vars(self.bounds).items()}
        return replace(rows, **within)

    def _totals(self, *, clipped: bool) -> _Totals:
        model, design, rows = self.model, self.sums.design, self.sample.rows
        weights = self.weights * self.sample.row_weights(self.max_rows) if clipped and self.max_rows else self.weights
        observed, empty = (weights * self.y) @ design, np.zeros(0)
        weights = weights * (1 + self.context.jitter(rows))
        at = partial(self._derivatives, clipped=clipped)
        if model.site == "random":
            score, information, sites, intercept = site_intercepts.integrated(
                at, design, weights, model.site_variance, self.site_noise
            )
            return _Totals(observed, score, information, empty, sites, intercept)

        intercept = site_intercepts.mode(at, weights, 0, SiteNoise())[0] if model.site == "fixed" else 0
        each = at(intercept)
        score = site_intercepts.score(design, weights, each)
        information = site_intercepts.information(design, weights, each)
        means = np.zeros(len(score))  # of the columns at this site, which a fixed intercept takes out of them
        if model.site == "fixed":
            if clipped and model.family != "ordinal":  # their mean is 0, and their product would have no bound
                information[0, self.size :] = information[self.size :, 0] = 0
            # One patient could hold nearly all of the information, and so move everyone's squared score by the means.
            floor = weights @ each.score**2 * self.bounds.weight / self.bounds.score**2
            means = information[0] / max(information[0, 0], floor, 1e-100)
            information -= np.outer(information[0], information[0]) / max(information[0, 0], 1e-100)
        squares, variance = empty, information[0, 0]
        if model.clusters:
            scores = np.column_stack([design * each.score[:, None], each.further_score]) - np.outer(each.score, means)
            scores = rows.per_patient(weights[:, None] * scores)
            squares, variance = scores.T @ scores, scores[:, 0] @ scores[:, 0]
        sites = site_intercepts.differences(score[0], variance, self.site_noise) if model.compares_sites else empty
        return _Totals(observed, score, information, squares, sites, intercept)

    def blocks(self, size_repeats: int) -> list[Block]:
        """`size_repeats` is the number of models that share the precision of one, on the site's size."""
        model = self.model
        is_split = model.family in ("logistic", "poisson") and not model.weights  # into X′y less Σ μ·x
        scores = self._expected(size_repeats) if is_split else self._score()
        others = [*self._further_score(), *self._information(size_repeats), *self._squares(), *self._sites()]

        needs, effects = self._needs(), self._effects()
        of_score, of_others = families.slopes(model.family, model.cap)
        score_noise, other_noise = noise_for_thin_terms(effects, of_score), noise_for_thin_terms(effects, of_others)
        return [
            *(self._observed() if is_split else []),
            *(block.needing(needs, score_noise) for block in scores),
            *(block.needing(needs, other_noise) for block in others),
            *self._capped(needs),
        ]

    def _needs(self) -> list[Condition] | None:
        """What every exact sum at these coefficients needs, besides its own terms' counts. None is never exact."""
        model, of_outcome = self.model, self._outcome_conditions()
        of_weights: list[Condition] | None = []
        if model.weights:
            of_weights = propensity_conditions(self.context, self.sample, model.weights, self.by_outcome)
        is_a_cut = model.family != "linear" and is_steep(self.sums, model.coefficients)
        return None if is_a_cut or of_outcome is None or of_weights is None else [*of_outcome, *of_weights]

    def _outcome_conditions(self) -> list[Condition] | None:
        """Sums at several values of an ordinal model's cuts can be solved for each level's, so each must be large."""
        sample, name = self.sample, self.model.outcome
        variable = sample.rows.variables[name]
        if not isinstance(variable, Category):
            return sample.conditions((), [name] if self.model.family == "linear" else [])
        needs = sample.conditions(((name, 1),) if len(variable.levels) == 2 else ())
        if needs is not None and self.model.family == "ordinal":
            needs += [sample.count(((name, code),)) for code in range(len(variable.levels))]
        return needs

    def _effects(self) -> list[tuple[float, list[Condition] | None]]:
        if not self.may_open:
            return []
        effects = term_effects(self.sums, self.model.coefficients, self.carrying)
        if self.model.offset:  # with and without it, the sums differ by those whose offset is not the usual one
            effects.append((math.inf, self.sample.conditions((), [self.model.offset])))
        return effects

    def _hiding_counts(self, blocks: list[Block], size_repeats: int, are_counts: Sequence[bool]) -> list[Block]:
        """By site, a sum with no number in it can be a known multiple of a count, and then gets a count's noise."""
        if self.context.route == "total":
            return blocks
        factors = [COUNT_SD if is_count else 1.0 for is_count in are_counts]
        factors[0] *= math.sqrt(size_repeats)
        return [
            replace(block, sensitivity=block.sensitivity * factor)
            for block, factor in zip(blocks, factors, strict=True)
        ]

    def _observed(self) -> list[Block]:
        """X′y. A spline has more digits than the records, so its sums keep a jitter, the same in each round."""
        title, exact = f"sum of {quoted(self.model.outcome)}", self.exact.observed
        has_spline = np.repeat([bool(term.splines) for term in self.sums.terms], self.sums.basis.sizes)
        if has_spline.any():
            jitter = self.context.jitter(self.sample.rows, f"{self.sample.shared}\0{title}") * self.y
            design = self.sums.design
            centred = design - design.sum(axis=0) / max(len(design), 1)
            exact = exact + has_spline * (_SPLINE_JITTER * jitter @ centred)
        blocks = self.sums.vector_blocks(
            title,
            self.noisy.observed,
            exact,
            within=(0, self.highest * (self.max_rows or 1)),
            parts=self.by_outcome,
            shared=True,
            counts=not self.max_rows and isinstance(self.sample.rows.variables[self.model.outcome], Category),
        )
        needs = self._outcome_conditions()
        return [block.needing(needs) for block in blocks]

    def _expected(self, size_repeats: int) -> list[Block]:
        """Σ μ·x, as X′y less the score, so that the jitter falls on the residuals."""
        noisy, exact = (totals.observed - totals.score[: self.size] for totals in (self.noisy, self.exact))
        max_mean = self.max_rows_worth * (1 if self.model.family == "logistic" else self.model.cap)
        within = (-JITTER * self.max_score, max_mean + JITTER * self.max_score)
        if self.model.site != "none":
            within = (-self.max_score, self.max_score)
        # Where it and X′y could differ in their patients, they must open or hide together.
        parts = self.carrying | (self.by_outcome if self.context.route != "total" or self.max_rows else {})
        blocks = self.sums.vector_blocks(f"{self.title}, expected", noisy, exact, within=within, parts=parts)
        has_one_mean = not self.model.coefficients[1:].any()
        return self._hiding_counts(
            blocks, size_repeats, [has_one_mean and not term.numbers for term in self.sums.terms]
        )

    def _score(self) -> list[Block]:
        noisy, exact = self.noisy.score[: self.size], self.exact.score[: self.size]
        within, parts = (-self.max_score, self.max_score), self.by_outcome | self.carrying
        return self.sums.vector_blocks(f"{self.title}, score", noisy, exact, within=within, parts=parts)

    @cached_property
    def _further_limits(self) -> Array:
        """A row for each further parameter: the bounds on its score, its product with a column, and its information."""
        model, bounds = self.model, self.bounds
        of_one = self.reach * np.array([bounds.further_score, bounds.cross, bounds.further_weight])
        limits = np.tile(of_one, (len(model.further), 1))
        if model.site != "random":
            return limits
        variance, squared = model.site_variance, _SITE_SDS**2 / 2
        return np.vstack([limits, [squared / variance, _SITE_SDS / variance**1.5, squared / variance**2]])

    def _further_score(self) -> list[Block]:
        if not len(self._further_limits):
            return []
        noisy, exact = self.noisy.score[self.size :], self.exact.score[self.size :]
        return [self._of_further("further score", noisy, exact, self._further_limits[:, 0])]

    def _information(self, size_repeats: int) -> list[Block]:
        model, max_weight = self.model, self.max_rows_worth * self.bounds.weight
        within = (0.0, max_weight)
        if model.site != "none":
            moved = 2 * max_weight + (0 if model.family == "linear" else self.max_score / 2)
            within = (-moved, moved)
        by_outcome = self.by_outcome if model.family in ("ordinal", "negative-binomial") else {}
        noisy, exact = self.noisy.information, self.exact.information
        blocks = self._of_columns("information", noisy, exact, within, by_outcome)
        terms, pairs = self.sums.terms, self.sums.basis.pairs.tolist()
        blocks = self._hiding_counts(
            blocks, size_repeats, [not (terms[a].numbers or terms[b].numbers) for a, b in pairs]
        )
        return blocks + self._with_further("information", noisy, exact, self._further_limits, by_outcome)

    def _squares(self) -> list[Block]:
        """Of each cluster's score, for robust errors."""
        model, max_score, further_scores = self.model, self.max_score, self._further_limits[:, 0]
        if not model.clusters:
            return []
        noisy, exact, reach = self.noisy.squares, self.exact.squares, 1.0
        if model.clusters == "sites":
            sizes = np.maximum(self.sums.high, -self.sums.low)
            limit = model.max_site_score * np.append(max_score * sizes, further_scores)
            clipped, reach = np.clip(self.noisy.score, -limit, limit), 2 * model.max_site_score
            noisy, exact = np.outer(clipped, clipped), np.outer(self.exact.score, self.exact.score)
        within = (-reach * max_score**2 if self.sums.all_pairs else 0, reach * max_score**2)
        limits = reach * np.column_stack([further_scores, further_scores * max_score, further_scores**2])
        blocks = self._of_columns("squared scores", noisy, exact, within, self.by_outcome)
        blocks += self._with_further("squared scores", noisy, exact, limits, self.by_outcome)
        if model.clusters == "sites" and self.context.members < MIN_SITE_CLUSTERS:
            return [block.needing(None) for block in blocks]
        return blocks

    def _sites(self) -> list[Block]:
        """They are of no use with noise, so the noisy copy is empty."""
        sites = self.exact.sites
        return [self._without_columns("sites", np.zeros_like(sites), sites, np.ones(len(sites)))] if len(sites) else []

    def _capped(self, needs: Sequence[Condition] | None) -> list[Block]:
        """The patients beyond the cap, always with noise, so that the coordinator can tell a cap that is too low.

        By moving a site's intercept, one patient could take everyone across. So that counts only behind the locks.
        """
        if self.model.family not in ("poisson", "negative-binomial"):
            return []
        noisy, exact = (
            np.minimum(self.sample.rows.per_patient(beyond), 1).sum(keepdims=True)
            for beyond in (self.beyond_without_intercept, self.beyond)
        )
        block = self._without_columns("beyond the cap", noisy, exact, np.full(1, 0.5))
        return [block.needing(None if self.model.site == "none" else needs, (ConditionalNoise(1, (NEVER,)),))]

    def _shares(self) -> Array:
        """Each row's weight, as a share of the most that it could be. A row that the cap holds back has none."""
        model = self.model
        if model.family == "linear":
            shares = np.abs(self.y - self.eta) < model.cap
        elif model.family in ("logistic", "ordinal"):
            nearest_cut = np.min([np.abs(self.eta - cut) for cut in (0, *model.further)], axis=0)
            odds = np.exp(-np.minimum(nearest_cut, 100))
            shares = 4 * odds / (1 + odds) ** 2  # 4μ(1 − μ)
        else:
            shares = np.exp(np.minimum(self.eta - math.log(model.cap), 0)) * (self.eta <= math.log(model.cap))
        return np.asarray(shares * self.weights / self.max_weight)

    def _beyond_cap(self) -> Array:
        """For each row: 0 within the cap, and beyond it at least what is cut off, in caps."""
        model = self.model
        if model.family in ("logistic", "ordinal"):
            return np.zeros(0)
        if model.family == "linear":
            beyond = cut = np.abs(self.y - self.eta) / model.cap - 1
        else:
            beyond = self.eta - np.log(model.cap)
            cut = np.expm1(np.minimum(beyond, 10))
        return np.clip(np.maximum(np.minimum(2 * beyond, 1), cut), 0, 1000)

    def _hiding_the_cap(self, exact: _Totals) -> _Totals:
        """Two caps that only one patient's mean lies between would differ by that row. So what is cut off is noise."""
        if not self.beyond.any():
            return exact
        cut = np.linalg.norm(self.weights * self.beyond)
        spans = np.pad(np.maximum(self.sums.high - self.sums.low, 1), (0, len(exact.score) - self.size))
        score = self.model.cap * (self.bounds.weight if self.model.family == "linear" else 1)

        def with_noise(name: str, values: Array, size: float) -> Array:
            if not values.size:
                return values
            scale = np.outer(spans, spans) if values.ndim == 2 else spans
            return values + cut * size * scale * self.context.noise.normal(name, values.size).reshape(values.shape)

        return replace(
            exact,
            score=with_noise("score", exact.score, score),
            information=with_noise("information", exact.information, self.bounds.weight),
            squares=with_noise("squares", exact.squares, score**2),
        )

    def _of_columns(self, name: str, noisy: Array, exact: Array, within: Interval, by_outcome: Parts) -> list[Block]:
        """A matrix's entries for each two columns."""
        title, parts = f"{self.title}, {name}", self.carrying | by_outcome
        return self.sums.matrix_blocks(title, noisy, exact, within=within, parts=parts, pair_parts=by_outcome)

    def _with_further(self, name: str, noisy: Array, exact: Array, limits: Array, by_outcome: Parts) -> list[Block]:
        """A matrix's rows for the further parameters. `limits` is laid out like `_further_limits`."""
        model, sums, size, blocks = self.model, self.sums, self.size, []
        for number, limit in enumerate(limits[:, 1], 1):
            at, parts = size + number - 1, self.carrying | by_outcome
            row = noisy[at, :size]
            if number > len(model.further):  # the sites' variance, of which the site's whole part is bounded
                largest = limit * np.maximum(sums.high, -sums.low)
                row = np.clip(row, -largest, largest)
            elif model.family == "ordinal":
                parts[f"next to cut {number + 1} of {quoted(model.outcome)}"] = np.isin(self.y, (number, number + 1))
            title = f"{self.title}, {name} with parameter {number}"
            blocks += sums.vector_blocks(title, row, exact[at, :size], within=(-limit, limit), parts=parts)
        if len(limits):
            upper = np.triu_indices(len(limits))
            of_pairs = np.sqrt(np.outer(limits[:, 2], limits[:, 2]))[upper]
            corners = noisy[size:, size:][upper], exact[size:, size:][upper]
            blocks.append(self._of_further(f"{name} of the further parameters", *corners, of_pairs))
        return blocks

    def _of_further(self, name: str, noisy: Array, exact: Array, limits: Array) -> Block:
        if self.model.site == "random":  # the last is of the sites' variance
            noisy = np.append(noisy[:-1], np.clip(noisy[-1], -limits[-1], limits[-1]))
        return self._without_columns(name, noisy, exact, limits)

    def _without_columns(self, name: str, noisy: Array, exact: Array, limits: Array) -> Block:
        """Sums that belong to no column, to each of which a patient adds at most ± its limit."""
        sample = self.sample
        exact_if = sample.conditions((), (), self.by_outcome | self.carrying)
        return Block(
            name=f"{self.title}, {name}: {sample.name}",
            sums=noisy,
            sensitivity=2 * limits * math.sqrt(len(limits)),
            rests_on=[sample.count(), *(sample.count((), part) for part in self.by_outcome.items())],
            exact=None if exact_if is None else exact,
            exact_if=exact_if or (),
        )


def _outcome(model: Glm, sample: Sample) -> tuple[Array, float, Parts]:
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
