"""A regression on rows that are all at hand, as in a rehearsal."""

from collections.abc import Collection, Sequence
from functools import partial

import numpy as np

from wardgate.modelling.glm_step import MIN_ALPHA, MIN_SITE_VARIANCE
from wardgate_gate.arrays import Array
from wardgate_gate.cohort.rows import Rows
from wardgate_gate.models.columns import build
from wardgate_gate.models.families import NO_CAP, derivatives
from wardgate_gate.statistics import site_intercepts
from wardgate_gate.statistics.glm import Glm
from wardgate_gate.statistics.risk_sets import RiskSets

_MAX_STEPS = 40
_SMALL_STEP = 0.1**2  # a step of 0.1 standard errors leaves about a thousandth of one


def fit_pooled(model: Glm, sites: Sequence[Sequence[Rows]], held: Collection[int] = ()) -> Glm:
    """By Newton's method from the model's own parameters. Each site may have several sets of rows."""
    tables = [[rows for rows in parts if len(rows)] for parts in sites]
    columns, further = len(model.columns), len(model.further)
    for _ in range(_MAX_STEPS):
        parts = [_score_and_information(model, parts) for parts in tables if parts]
        score, information = (np.sum(each, axis=0) for each in zip(*parts, strict=True))
        at = model.parameters
        lowest = np.full(len(at), -np.inf)
        if model.family == "negative-binomial":
            lowest[columns] = max(at[columns] / 4, MIN_ALPHA)
        if model.site == "random":
            lowest[-1] = max(at[-1] / 4, MIN_SITE_VARIANCE)
        fixed = {*held, *np.flatnonzero((at <= lowest) & (score < 0))}
        if model.site == "fixed":
            fixed.add(0)
        free, step = [i for i in range(len(at)) if i not in fixed], np.zeros(len(at))
        # Far from the maximum a variance's curvature can be negative, so each direction's absolute value is used.
        sizes = np.sqrt(np.abs(information.diagonal()[free]) + 1e-12)
        values, vectors = np.linalg.eigh(information[np.ix_(free, free)] / np.outer(sizes, sizes))
        step[free] = vectors @ (vectors.T @ (score[free] / sizes) / np.maximum(np.abs(values), 1e-10)) / sizes
        at = np.maximum(at + step / max(1, np.abs(step).max()), lowest)
        others = at[columns : columns + further]
        if model.family == "ordinal":
            others = np.cumsum(np.maximum(np.diff([0, *others]), 1e-3))
        model = model.replace(coefficients=at[:columns], further=tuple(others.tolist()))
        if model.site == "random":
            model = model.replace(site_variance=min(float(at[-1]), 100.0))
        if score @ step < _SMALL_STEP:
            break
    return model


def fit_pooled_cox(strata: Sequence[Sequence[Array]], start: Array | None = None) -> Array:
    """The coefficients. Each stratum gives its design, times of entry and exit, flags for the events, and weights."""
    at = np.zeros(strata[0][0].shape[1]) if start is None else start
    for _ in range(_MAX_STEPS):
        score, information = np.zeros(len(at)), np.zeros((len(at), len(at)))
        for design, enters, leaves, event, weights in strata:
            if event.any():
                eta = design @ at
                sets = RiskSets(design, enters, leaves, event, np.exp(np.maximum(eta - eta.max(), -50)), weights)
                own_score, own_information = sets.sums(np.ones(len(sets.times)))
                score, information = score + own_score, information + own_information
        step = np.linalg.lstsq(information, score)[0]
        at = at + step / max(1, np.abs(step).max())
        if score @ step < _SMALL_STEP:
            break
    return at


def _score_and_information(model: Glm, parts: Sequence[Rows]) -> tuple[Array, Array]:
    designs = [build(model.columns, rows) for rows in parts]
    design = np.concatenate(designs) if len(parts) > 1 else designs[0]
    y, eta = np.concatenate([model.outcomes(rows)[0] for rows in parts]), design @ model.coefficients
    if model.offset:
        eta += np.concatenate([model.offsets(rows) for rows in parts])
    weights = np.concatenate([model.weights.weights(rows) for rows in parts]) if model.weights else np.ones(len(y))
    each = partial(derivatives, model.family, further=model.further, cap=NO_CAP, with_likelihood=model.site == "random")
    at = site_intercepts.shifted(each, y, eta)
    plain = site_intercepts.SiteNoise()
    if model.site == "random":
        return site_intercepts.integrated(at, design, weights, model.site_variance, plain)[:2]
    rows = at(site_intercepts.mode(at, weights, 0, plain)[0] if model.site == "fixed" else 0)
    score = site_intercepts.score(design, weights, rows)
    information = site_intercepts.information(design, weights, rows)
    if model.site == "none":
        return score, information
    means = information[0] / max(information[0, 0], 1e-100)
    return score - score[0] * means, information - np.outer(information[0], means)
