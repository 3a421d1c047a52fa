"""The meta-model: a penalised logistic regression on the trees' scores and the predictors, from the network's sums."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wardgate import api
from wardgate.api import specialised
from wardgate_stacking import terms
from wardgate_stacking.options import Options
from wardgate_stacking.stack import Meta, Stack
from wardgate_stacking.step import Derivatives, penalised_step

RATE = "outcome rate"
MIN_SHARE = 0.1  # of the patients behind trees. A smaller site's model keeps its size's weight, as the sums say little
MAX_SCORES = 2 + round(1 / MIN_SHARE)  # besides the declared traits
# The scales of the priors, which are centred on the size-weighted average. All are on the log-odds.
INTERCEPT_SCALE, SLOPE_SCALE, WEIGHT_SCALE, TRAIT_SCALE = 5.0, 0.5, 0.15, 1.0
LEARNED_SCALE, UNLEARNED_SCALE = 0.15, 0.3  # of a term that the trees have learned, and of one that they have not
MAX_STEPS = 4  # exchanges of sums. One is usual, unless the sites send few trees or none
MAX_CHANGE = 1.0  # a step that moves the log-odds by more than this needs another exchange
_EXTRA_SLOPE = 0.6  # about what the average of many small sites needs. A good start saves an exchange
_USUAL_SCORE = 3.5  # few patients' log-odds lie further than this beyond the usual ones, or beyond even odds


@dataclass(frozen=True)
class MetaModel:
    """Its columns are an intercept, the scores, the site's traits and the terms.

    The scores are the size-weighted average of the trees, and how far each large site's trees depart from it.
    """

    stack: Stack
    options: Options
    design: api.Design

    @cached_property
    def scores(self) -> list[tuple[api.Array, float]]:
        """Each one's weights on the forests, and its intercept. They are centred, to need less noise."""
        stack, shares = self.stack, self.stack.shares
        large = np.flatnonzero(shares >= MIN_SHARE)[: len(shares) - 1]
        departures = [np.eye(len(shares))[position] - shares for position in large]
        average = [(shares, -stack.centre / 2)] if stack.forests else []
        return average + [(weights, -float(weights @ stack.bases)) for weights in departures]

    @cached_property
    def _traits(self) -> tuple[str, ...]:
        has_rates = self.options.outcome_rates and len(self.stack.forests) > 1
        return (*self.options.site_traits, RATE) if has_rates else self.options.site_traits

    @cached_property
    def all_terms(self) -> tuple[terms.Term, ...]:
        return terms.terms_of(self.stack.predictors, self.design, self.stack.lines)

    def _traits_of(self, site: str) -> list[float]:
        """A site that sent no trees is taken to have the usual rate."""
        own = self.stack.own(site)
        declared = [float(site in self.design.traits[trait]) for trait in self.options.site_traits]
        rate = own.base - self.stack.centre if own else 0.0
        return [*declared, rate] if len(self._traits) > len(declared) else declared

    def start(self) -> tuple[float, ...]:
        """Where the first sums are taken. Each site shrinks its trees for its own size, so their average is flat."""
        slope = 1 + _EXTRA_SLOPE * max(1 - 2 * np.sum(self.stack.shares**2), 0)
        return tuple(api.rounded(self._average(slope)).tolist())

    def _average(self, slope: float) -> api.Array:
        """The coefficients of the size-weighted average, stretched about its centre."""
        coefficients = np.zeros(1 + len(self.scores) + len(self._traits) + len(self.all_terms))
        if self.scores:
            coefficients[:2] = self.stack.centre * (1 - slope / 2), slope
        return coefficients

    def draft(self, site: str, own: specialised.OutOfFold | None) -> api.ScoreSums:
        by_site = zip(self.stack.sites, self.stack.forests, strict=True)
        members = tuple(own if own and name == site else forest for name, forest in by_site)
        scores = [
            specialised.Blend(members=members, weights=api.rounded(weights), intercept=float(api.rounded(intercept)))
            for weights, intercept in self.scores
        ]
        traits = [specialised.Blend(members=(), weights=[], intercept=value) for value in self._traits_of(site)]
        usual_score = _USUAL_SCORE + abs(self.stack.centre) / 2 if scores else 0
        return api.ScoreSums(
            outcome=self.options.outcome,
            level=self.stack.level,
            models=(*scores, *traits),
            terms=self.all_terms,
            bounds=(-100.0, 100.0),
            max_norm=math.sqrt(usual_score**2 + max(len(traits), 1)),
            current=self.stack.current,
        )

    def fit(self, derivatives: Derivatives, has_term: api.Array, sites: Sequence[str], *, is_last: bool) -> Stack:
        """The stack with its meta-model. Its `current` is empty unless another exchange is needed.

        `has_term` flags the terms that have enough patients behind them.
        """
        stack, current = self.stack, derivatives.coefficients
        first_trait, first_term = 1 + len(self.scores), len(current) - len(self.all_terms)
        by_trees = terms.learned_by_trees(stack.forests, self.all_terms, self.design)
        scales = [
            INTERCEPT_SCALE,
            *(WEIGHT_SCALE if position else SLOPE_SCALE for position in range(len(self.scores))),
            *[0.0] * len(self._traits),  # they are fitted afterwards, in a second model
            *np.where(by_trees, LEARNED_SCALE, UNLEARNED_SCALE) * has_term,
        ]
        step = penalised_step(derivatives, self._average(1), np.array(scales))
        coefficients = api.rounded(step.coefficients).clip(-100, 100)
        converged = step.change <= MAX_CHANGE
        fitted = stack.replace(
            meta=self._meta(coefficients[:first_trait], coefficients[first_term:]),
            current=() if converged or is_last else tuple(coefficients.tolist()),
            converged=converged,
            informed=dict.fromkeys(sites, len(self.scores)),
            not_learned=self._not_learned(has_term),
        )
        return self._with_traits(fitted, derivatives, coefficients, first_trait)

    def _meta(self, of_scores: api.Array, of_terms: api.Array) -> Meta:
        intercept, weights = of_scores[0], np.zeros(len(self.stack.forests))
        for coefficient, (score_weights, score_intercept) in zip(of_scores[1:], self.scores, strict=True):
            intercept, weights = intercept + coefficient * score_intercept, weights + coefficient * score_weights
        inputs = tuple(term for term, value in zip(self.all_terms, of_terms, strict=True) if value)
        layer = api.Layer(weights=[of_terms[of_terms != 0]], bias=[0.0])
        network = api.Network(inputs=inputs, layers=(layer,)) if inputs else None
        return Meta(intercept=float(api.rounded(intercept)), weights=api.rounded(weights), terms=network)

    def _not_learned(self, has_term: api.Array) -> dict[str, tuple[str, ...]]:
        """What neither the trees nor a term learned. A number has no levels, so its entry is empty."""
        plain = terms.terms_of(self.stack.predictors, self.design)
        with_term = {term for term, has in zip(plain, has_term, strict=True) if has}
        every = [term for term in terms.terms_of(self.options.predictors, self.design) if not terms.is_missing(term)]
        found: dict[str, tuple[str, ...]] = {}
        for term, known in zip(every, terms.learned_by_trees(self.stack.forests, every, self.design), strict=True):
            if not known and term not in with_term:
                levels = (term.level,) if isinstance(term, api.Level) and term.level else ()
                found[term.variable] = found.get(term.variable, ()) + levels
        return found

    def _with_traits(self, fitted: Stack, derivatives: Derivatives, coefficients: api.Array, first_trait: int) -> Stack:
        """The stacked model's intercept and slope, fitted again beside the traits.

        A site whose rate is unknown, such as an external one, gets the fit with the declared traits alone.
        """
        with_traits: dict[str, tuple[float, float]] = {}
        effects: dict[str, float] = {}
        fits = {len(self.options.site_traits): self.design.sites}  # how many traits → the sites that get that fit
        fits.setdefault(len(self._traits), fitted.sites)
        for traits, sites in fits.items():
            if not traits:
                continue
            identity = np.eye(len(coefficients))
            columns = np.column_stack([identity[0], coefficients, *identity[first_trait : first_trait + traits]])
            scales = np.array([INTERCEPT_SCALE, SLOPE_SCALE, *[TRAIT_SCALE] * traits])
            shift, stretch, *of_traits = derivatives.moved_to(coefficients).projected(columns).solve(1 / scales**2)
            for site in sites:
                intercept = shift + np.dot(of_traits, self._traits_of(site)[:traits])
                with_traits[site] = (float(api.rounded(intercept)), float(api.rounded(1 + stretch)))
            effects = dict(zip(self._traits, api.rounded(of_traits).tolist(), strict=False))
        return fitted.replace(with_traits=with_traits, trait_effects=effects)
