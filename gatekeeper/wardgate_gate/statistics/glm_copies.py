"""One generalised linear model's sums at a site, in two copies: exact, and with each patient's part bounded.

The exact copy is the true likelihood's, with a jitter in each patient's weight.

With an intercept for each site, one patient also moves everyone else's part. The bounded copy is then taken at the
likeliest intercept, where `families.drifts` bounds that. Integrating over the intercept may move it only a little.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce

import numpy as np

from wardgate_gate.arrays import Array, sigmoid
from wardgate_gate.models import families
from wardgate_gate.protection.noise import JITTER
from wardgate_gate.statistics import site_intercepts
from wardgate_gate.statistics.context import Context
from wardgate_gate.statistics.glm import Glm
from wardgate_gate.statistics.model_sums import ModelSums
from wardgate_gate.statistics.real_weight import events_margin
from wardgate_gate.statistics.site_intercepts import SiteNoise

_SITE_SDS = 4  # in the bounded copy, a site's intercept counts as at most so many SDs from the mean
# The most that integrating may move a bounded score, as a share of one row's. Laplace's correction is under a tenth.
INTEGRATION = 1 / 8
_NONE = np.zeros(0)


@dataclass(frozen=True)
class Copy:
    """For the gate's columns, then the further parameters, then any variance of the sites' intercepts."""

    observed: Array
    score: Array
    information: Array
    squares: Array  # of the clusters' scores
    sites: Array


class GlmCopies:
    def __init__(self, model: Glm, context: Context, sums: ModelSums, max_rows: int | None) -> None:
        self.model, self.context, self.sums, self.max_rows = model, context, sums, max_rows
        rows, self.size = sums.sample.rows, len(sums.columns)
        self.y, self.highest = model.outcomes(rows)
        self.eta = sums.design @ (sums.basis.change @ model.coefficients) + model.offsets(rows)
        self.weights = model.weights.weights(rows) if model.weights else np.ones(len(rows))
        self.max_weight = model.weights.max_weight if model.weights else 1
        self.rows_worth = (1 + JITTER) * self.max_weight * (max_rows or 1)  # the plain rows that one patient counts for
        self.bounds = families.bounds(model.family, model.further, model.cap, self.highest)
        self._jitter = 1 + context.jitter(rows)

        self.exact = self._copy(is_bounded=False)
        is_bounded_already = model.family == "logistic" and model.site == "none" and not max_rows
        self.bounded = self.exact if is_bounded_already else self._copy(is_bounded=True)
        if model.site == "random":
            self.bounded = self._near_integrated(self.bounded, self.exact)

    @cached_property
    def _site_noise(self) -> SiteNoise:
        unit = self.bounds.weight / 2 if self.model.family == "linear" else 1
        return SiteNoise.draw(self.context, self.sums.sample, self.model.outcome, unit * math.sqrt(self.max_weight))

    def _rows_at_intercept(self, *, is_bounded: bool, with_likelihood: bool) -> site_intercepts.AtIntercept:
        model = self.model
        if is_bounded:
            derivatives = partial(families.clipped, cap=model.cap, bounds=self.bounds)
        else:
            derivatives = partial(families.derivatives, cap=families.NO_CAP, with_likelihood=with_likelihood)
        return site_intercepts.shifted(partial(derivatives, model.family, further=model.further), self.y, self.eta)

    def _copy(self, *, is_bounded: bool) -> Copy:
        model, design, sample = self.model, self.sums.design, self.sums.sample
        at = self._rows_at_intercept(is_bounded=is_bounded, with_likelihood=model.site == "random")
        weights = self.weights * sample.row_weights(self.max_rows) if is_bounded and self.max_rows else self.weights
        observed, weights = (weights * self.y) @ design, weights * self._jitter
        if model.site == "random" and not is_bounded:
            score, information, sites = site_intercepts.integrated(
                at, design, weights, model.site_variance, self._site_noise
            )
            return Copy(observed, score, information, _NONE, sites)

        precision = self._site_precision
        intercept = 0 if model.site == "none" else site_intercepts.mode(at, weights, precision, SiteNoise())[0]
        each = at(intercept)
        if is_bounded and intercept and model.family == "negative-binomial":
            each = replace(at(0), score=each.score, weight=each.weight)
        score = site_intercepts.score(design, weights, each)
        information = site_intercepts.information(design, weights, each)
        means = np.zeros(len(score))  # of the columns at this site, which its intercept takes out of them
        if model.site != "none":
            if is_bounded and model.family != "ordinal":  # their mean is 0, and their product would have no bound
                information[0, self.size :] = information[self.size :, 0] = 0
            means = self._plain_means(weights, len(score)) if is_bounded else self._means(weights, each, information)
            information -= np.outer(information[0], information[0]) / max(information[0, 0] + precision, 1e-100)
        squares, variance = _NONE, information[0, 0]
        if model.clusters:
            scores = np.column_stack([design * each.score[:, None], each.further_score]) - np.outer(each.score, means)
            scores = sample.rows.per_patient(weights[:, None] * scores)
            squares, variance = scores.T @ scores, scores[:, 0] @ scores[:, 0]
        sites = site_intercepts.differences(score[0], variance, self._site_noise) if model.compares_sites else _NONE
        return Copy(observed, score, information, squares, sites)

    def _means(self, weights: Array, each: families.Derivatives, information: Array) -> Array:
        # One patient could hold nearly all of the information, and so move everyone's squared score by the means.
        floor = weights @ each.score**2 * self.bounds.weight / self.bounds.score**2
        return information[0] / max(information[0, 0], floor, 1e-100)

    def _plain_means(self, weights: Array, size: int) -> Array:
        """They do not depend on the intercept, so one patient moves them by only their share of the rows."""
        return np.append(weights @ self.sums.design / max(weights.sum(), 1e-100), np.zeros(size - self.size))

    @cached_property
    def variance_limits(self) -> Array:
        """On a site's whole score for the intercepts' variance, its product with a column, and its information."""
        variance, squared = self.model.site_variance, _SITE_SDS**2 / 2
        return np.array([squared / variance, _SITE_SDS / variance**1.5, squared / variance**2])

    def _near_integrated(self, bounded: Copy, exact: Copy) -> Copy:
        """The scores move towards the integral's, and the variance's sums are added. Clipping bounds both."""
        further = np.ones(len(self.model.further))
        parts = np.append(self.bounds.score * self.sums.spans((0, 1)), self.bounds.further_score * further)
        slack, (of_score, of_product, of_information) = INTEGRATION * self.rows_worth * parts, self.variance_limits
        score = exact.score.clip(
            np.append(bounded.score - slack, -of_score), np.append(bounded.score + slack, of_score)
        )
        limits = np.concatenate([of_product * self.sums.largest, 0 * further, [of_information]])
        information = np.empty_like(exact.information)
        information[:-1, :-1] = bounded.information
        information[-1] = information[:, -1] = exact.information[-1].clip(-limits, limits)
        return replace(bounded, score=score, information=information)

    @cached_property
    def margin(self) -> float:
        return events_margin(self.context, self.sums.sample)

    def _intercept_for_locks(self) -> float:
        if self.model.site == "none" or self.model.family == "linear":
            return 0
        at = self._rows_at_intercept(is_bounded=False, with_likelihood=False)
        return site_intercepts.mode(at, self.weights, self._site_precision, SiteNoise(events=-self.margin))[0]

    @property
    def _site_precision(self) -> float:
        return 1 / self.model.site_variance if self.model.site == "random" else 0

    def shares(self) -> Array:
        """Each row's weight, as a share of the most that it could be."""
        model, eta = self.model, self.eta + self._intercept_for_locks()
        if model.family == "linear":
            shares = np.ones(len(eta))
        elif model.family in ("logistic", "ordinal"):
            risks = sigmoid(reduce(np.minimum, (np.abs(eta - cut) for cut in (0, *model.further))))  # at the nearest
            shares = 4 * risks * (1 - risks)
        else:
            shares = np.exp(np.minimum(eta - math.log(model.cap), 0))
        return np.asarray(shares * self.weights / self.max_weight)
