"""One generalised linear model's blocks: the bounds on its sums, and the counts that make each exact."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from wardgate_gate.arrays import Array
from wardgate_gate.models import families
from wardgate_gate.protection.blocks import Block, Condition
from wardgate_gate.protection.noise import JITTER
from wardgate_gate.statistics.context import Context
from wardgate_gate.statistics.glm import Glm
from wardgate_gate.statistics.glm_copies import INTEGRATION, GlmCopies
from wardgate_gate.statistics.model_sums import ModelSums, Parts, Sums
from wardgate_gate.statistics.real_weight import (
    carrying_weight,
    is_steep,
    noise_for_thin_terms,
    outweighing_at_site,
    propensity_conditions,
    term_effects,
)
from wardgate_gate.statistics.sample import Sample, quoted
from wardgate_gate.statistics.tables import size_of
from wardgate_gate.variables import Category

MIN_SITE_CLUSTERS = 10  # the products of fewer sites' scores could be solved for each site's
BEYOND_CAP = "whose mean is over the cap"
_SPLINE_JITTER = 0.1  # as a share of the usual one


class GlmSums:
    def __init__(self, model: Glm, title: str, context: Context, sample: Sample, max_rows: int | None) -> None:
        self.model, self.title, self.context, self.sample, self.max_rows = model, title, context, sample, max_rows
        all_pairs = model.site != "none" or model.clusters == "sites" or bool(model.clusters and max_rows)
        self.sums = ModelSums(sample, model.columns, all_pairs=all_pairs)
        self.copies = copies = GlmCopies(model, context, self.sums, max_rows)
        self.bounded, self.exact, self.size = copies.bounded, copies.exact, copies.size
        self.by_outcome = self._classes()

        # The most that one patient adds, and that a site's other patients then move.
        self.own = families.Bounds(*(copies.rows_worth * bound for bound in vars(copies.bounds).values()))
        drifts = families.drifts(model.family, model.further, model.cap, copies.bounds.score)
        reach = 0 if model.site == "none" else copies.rows_worth
        self.drift = families.Bounds(*(reach * bound for bound in vars(drifts).values()))

        # By site, `parts` also hide a block. The noise there is full, so only the outcome's parts are needed.
        may_open = context.route == "total" or context.exact_waiver
        self.carrying = carrying_weight(context, sample, model.reference, copies.shares()) if may_open else {}
        effects = self._effects() if may_open else []
        # A linear model's residual has no bound, so no noise could cover a thin term's coefficient.
        required, effects = (effects, []) if model.family == "linear" else ([], effects)
        self.needs = self._needs([conditions for _, conditions in required])
        self.score_noise, self.other_noise = (
            noise_for_thin_terms(effects, slope) for slope in families.slopes(model.family)
        )

    def blocks(self) -> list[Block]:
        has_observed = self.model.family in ("logistic", "poisson") and not self.model.weights
        # By site, Σ μ·x with the site's own intercept would give its events again in every model and round.
        is_split = has_observed and (self.model.site == "none" or self.context.route == "total")
        return [
            *(self._observed() if has_observed else ()),
            *(self._expected() if is_split else self._score()),
            *self._further_score(),
            *self._information(),
            *self._squares(),
            *self._sites(),
        ]

    def _classes(self) -> Parts:
        """The outcome's classes, in each of which a level needs k patients."""
        variable, name = self.sample.rows.variables[self.model.outcome], quoted(self.model.outcome)
        y, high = self.copies.y, self.copies.highest
        if isinstance(variable, Category):
            top = "at its last level" if high == 1 else "above its first level"
            return {f"with {name} {top}": y > 0, f"with {name} below its last level": y < high}
        if self.model.family == "linear":
            return {f"with {name} recorded": ~np.isnan(y)}
        return {f"with {name} over its lowest": y > variable.range[0], f"with {name} under its top": y < high}

    def _needs(self, of_terms: list[list[Condition] | None]) -> list[Condition] | None:
        """What every exact sum at these coefficients needs, besides its own terms' counts. None is never exact."""
        model, needs = self.model, [self._outcome_conditions(), *of_terms]
        if model.weights:
            needs.append(propensity_conditions(self.context, self.sample, model.weights, self.by_outcome))
        if model.family in families.COUNT_FAMILIES:  # so that no patient's mean outweighs the rest
            copies = self.copies
            is_beyond = copies.eta > math.log(model.cap)
            if model.site != "none":
                is_beyond |= outweighing_at_site(self.sample, copies.eta, copies.y / model.cap, copies.margin)
            beyond = f"in model {model.reference}, {BEYOND_CAP}", is_beyond
            needs.append([self.sample.count((), beyond, "none")])
        if None in needs or (model.family != "linear" and is_steep(self.sums, model.coefficients)):
            return None
        return list(dict.fromkeys(condition for conditions in needs for condition in conditions or ()))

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
        effects = term_effects(self.sums, self.model.coefficients, self.carrying)
        if self.model.offset:  # with and without it, the sums differ by those whose offset is not the usual one
            effects.append((math.inf, self.sample.conditions((), [self.model.offset])))
        return effects

    def _observed(self) -> list[Block]:
        """X′y. A spline has more digits than the records, so its sums keep a jitter, the same in each round."""
        title, exact = f"sum of {quoted(self.model.outcome)}", self.exact.observed
        if any(term.splines for term in self.sums.terms):
            has_spline = np.repeat([bool(term.splines) for term in self.sums.terms], self.sums.basis.sizes)
            jitter = self.context.jitter(self.sample.rows, f"{self.sample.shared}\0{title}") * self.copies.y
            design = self.sums.design
            centred = design - design.sum(axis=0) / max(len(design), 1)
            exact = exact + has_spline * (_SPLINE_JITTER * jitter @ centred)
        spans = self.sums.spans((0, self.copies.highest * (self.max_rows or 1)))
        are_counts = not self.max_rows and isinstance(self.sample.rows.variables[self.model.outcome], Category)
        needs = self._outcome_conditions()
        return self.sums.vector_blocks(
            Sums(title, self.bounded.observed, exact, spans, needs, self.by_outcome, (), True, are_counts)
        )

    @cached_property
    def _score_spans(self) -> Array:
        """A site's intercept takes up a patient's residual, which leaves it times their distance from the means."""
        if self.model.site == "none":
            return self.sums.spans((-self.own.score, self.own.score))
        return 2 * self.own.score * (1 + INTEGRATION * (self.model.site == "random")) * self.sums.spans((0, 1))

    def _expected(self) -> list[Block]:
        """Σ μ·x, as X′y less the score, so that the jitter falls on the residuals."""
        bounded, exact = (copy.observed - copy.score[: self.size] for copy in (self.bounded, self.exact))
        max_mean = self.copies.rows_worth * (1 if self.model.family == "logistic" else self.model.cap)
        spans = self.sums.spans((-JITTER * self.own.score, max_mean + JITTER * self.own.score))
        if self.model.site != "none":
            spans = self._score_spans
        # Where it and X′y could differ in their patients, they must open or hide together.
        parts = {**self.carrying, **(self.by_outcome if self.context.route != "total" or self.max_rows else {})}
        title = f"{self.title}, expected"
        return self.sums.vector_blocks(Sums(title, bounded, exact, spans, self.needs, parts, self.score_noise))

    def _score(self) -> list[Block]:
        scores = self.bounded.score[: self.size], self.exact.score[: self.size]
        title, parts = f"{self.title}, score", {**self.by_outcome, **self.carrying}
        return self.sums.vector_blocks(Sums(title, *scores, self._score_spans, self.needs, parts, self.score_noise))

    @cached_property
    def _further_limits(self) -> Array:
        """A row for each further parameter: the bounds on its score, its product with a column, and its information."""
        own, drift, is_random = self.own, self.drift, self.model.site == "random"
        of_score = own.further_score * (1 + INTEGRATION * is_random) + drift.further_score
        of_one = [of_score, own.cross + drift.cross, own.further_weight + drift.further_weight]
        return np.array([of_one] * len(self.model.further) + [self.copies.variance_limits] * is_random).reshape(-1, 3)

    def _further_score(self) -> list[Block]:
        if not len(self._further_limits):
            return []
        scores = self.bounded.score[self.size :], self.exact.score[self.size :]
        return [self._without_columns("further score", *scores, self._further_limits[:, 0])]

    def _information(self) -> list[Block]:
        model, spans = self.model, self.sums.product_spans((0, self.own.weight))
        if model.site != "none":
            spans = self.sums.centred_spans(self.own.weight, 2 * self.drift.weight)
        outcomes = self.by_outcome if model.family in ("ordinal", "negative-binomial") else {}
        has_one_mean = not (model.coefficients[1:].any() or model.offset or model.site != "none")
        is_weighted = bool(model.weights or outcomes) or not (has_one_mean or model.family == "linear")
        copies = self.bounded.information, self.exact.information
        sums = Sums("information", *copies, spans, self.needs, {**self.carrying, **outcomes}, self.other_noise)
        return self._matrix(sums, self._further_limits, outcomes, is_weighted=is_weighted)

    def _squares(self) -> list[Block]:
        """Of each cluster's score, for robust errors."""
        model, sums, needs, further = self.model, self.sums, self.needs, self._further_limits[:, 0]
        if not model.clusters:
            return []
        bounded, exact, score = self.bounded.squares, self.exact.squares, self.own.score + self.drift.score
        spans, reach = sums.product_spans((-(score**2) * sums.all_pairs, score**2)), 1.0
        if model.clusters == "sites":
            limit = model.max_site_score * np.append(score * sums.largest, further)
            clipped, reach = np.clip(self.bounded.score, -limit, limit), 2 * model.max_site_score
            bounded, exact = np.outer(clipped, clipped), np.outer(self.exact.score, self.exact.score)
            spans, needs = reach * spans, needs if self.context.members >= MIN_SITE_CLUSTERS else None
        elif model.site == "fixed":
            # The others' squares move by twice their size times their drift, and half that again through the means.
            spans, reach = sums.centred_spans(self.own.score**2, 6 * self.own.score**2), 4.0
        limits = reach * np.column_stack([further, further * score, further**2])
        parts = {**self.carrying, **self.by_outcome}
        squares = Sums("squared scores", bounded, exact, spans, needs, parts, self.other_noise)
        return self._matrix(squares, limits, self.by_outcome, is_weighted=True)

    def _sites(self) -> list[Block]:
        """They are of no use with noise, so the bounded copy is empty."""
        sites = self.exact.sites
        return [self._without_columns("sites", np.zeros_like(sites), sites, np.ones(len(sites)))] if len(sites) else []

    def _matrix(self, sums: Sums, limits: Array, outcomes: Parts, *, is_weighted: bool) -> list[Block]:
        """Its entries for two columns, then for the further parameters. `limits` is laid out like `_further_limits`."""
        model, size, title = self.model, self.size, f"{self.title}, {sums.title}"
        blocks = self.sums.matrix_blocks(replace(sums, title=title), is_weighted=is_weighted, outcomes=outcomes)
        for number, limit in enumerate(limits[:, 1], 1):
            at, parts = size + number - 1, dict(sums.parts)
            if model.family == "ordinal" and number <= len(model.further):
                name = f"next to cut {number + 1} of {quoted(model.outcome)}"
                parts[name] = np.isin(self.copies.y, (number, number + 1))
            row = sums.clipped[at, :size], sums.exact[at, :size], self.sums.spans((-limit, limit))
            blocks += self.sums.vector_blocks(
                Sums(f"{title} with parameter {number}", *row, sums.exact_if, parts, sums.noise)
            )
        if len(limits):
            upper, name = np.triu_indices(len(limits)), f"{sums.title} of the further parameters"
            of_pairs = np.sqrt(np.outer(limits[:, 2], limits[:, 2]))[upper]
            corners = sums.clipped[size:, size:][upper], sums.exact[size:, size:][upper]
            blocks.append(self._without_columns(name, *corners, of_pairs, sums.exact_if is not None))
        return blocks

    def _without_columns(self, name: str, bounded: Array, exact: Array, limits: Array, may_open: bool = True) -> Block:
        """Sums that belong to no column, to each of which a patient adds at most ± its limit."""
        sample = self.sample
        own = sample.conditions((), (), {**self.by_outcome, **self.carrying})
        exact_if: Sequence[Condition] = [*own, *self.needs] if may_open and own and self.needs is not None else ()
        return Block(
            name=f"{self.title}, {name}: {sample.name}",
            sums=bounded,
            sensitivity=2 * limits * math.sqrt(len(limits)),
            rests_on=[sample.count(), *(sample.count((), part) for part in self.by_outcome.items())],
            exact=exact if exact_if else None,
            exact_if=exact_if,
            conditional_noise=self.other_noise,
            grows_with=size_of(sample, ()),
        )
