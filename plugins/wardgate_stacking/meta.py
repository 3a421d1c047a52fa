"""The meta-model: one Newton step from the size-weighted average, on the sites' gradients and Hessians."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from wardgate import api
from wardgate_stacking.case_mix import CaseMix
from wardgate_stacking.options import Options
from wardgate_stacking.stack import Meta, Stack, rounded

# Each is the precision of a normal prior, centred on the size-weighted average.
CALIBRATION_PRECISION = 1.0
WEIGHT_PRECISION = 10.0  # over a model's share of the patients
TRAIT_PRECISION = 1.0
CASE_MIX_PRECISION = 25.0
CORRELATED = 1.5  # terms vary together within a site, by an amount that one-way counts cannot show
SLOPES = (0.25, 3.0)  # one Newton step is not to be trusted beyond these
WIDEST = 10.0
MOST_SCORES = 50_000_000  # patients × models, which the gate holds in memory several times over
RATE = "outcome rate"


def drafts(stack: Stack, outcome: str, site: api.Site, own: api.OutOfFold | None) -> list[api.ScoreSums]:
    """Every model's score, or else their average, with its tails clipped as far as the gate needs."""
    rows, k = site.cohort.for_model(outcome).first, site.cohort.k
    members = stack.members({site.name: own} if own else {})
    average = api.Blend(members=members, weights=stack.shares)
    plain = api.ScoreSums(outcome=outcome, level=stack.level, models=(average,), current=(0.0, 1.0))
    clipped = plain.replace(bounds=_bounds(average.raw(rows).clip(-WIDEST, WIDEST), k))
    # Even a typical patient's leverage is columns over patients, and the largest is several times that.
    if len(members) > 1 and 2 * (k - 1) * (len(members) + 1) < len(rows) < MOST_SCORES / len(members):
        return [plain.replace(models=members, current=(0.0, *stack.shares.tolist())), clipped]
    return [clipped]


def _bounds(scores: api.Array, k: int) -> tuple[float, float]:
    """The widest bounds within which no patient's leverage reaches the gate's limit. They stay at the site."""
    middle, spread = scores.mean(), scores.std() + 0.1
    for reach in (np.inf, *np.arange(3, 0.4, -0.25)):
        low, high = np.clip([middle - reach * spread, middle + reach * spread], -WIDEST, WIDEST).round(1).tolist()
        clipped = scores.clip(low, high)
        squares = (clipped - clipped.mean()) ** 2
        if low < high and (not squares.any() or 1 / len(scores) + squares.max() / squares.sum() < 0.999 / (k - 1)):
            return low, high
    return -WIDEST, WIDEST


def fit(
    stack: Stack, sums: Mapping[str, api.ScoreSumsOutput], mix: CaseMix, options: Options, design: api.Design
) -> Stack:
    """Sites that sent every model's score move the weights. All sites set the intercept, slope and other terms."""
    sums = {site: one for site, one in sums.items() if _is_usable(one, len(stack.forests))}
    change, remaining = reweigh(stack, sums)
    plain = _step(list(remaining.values()), np.zeros((len(sums), 0)), np.zeros(0), stack.centre)
    meta = Meta(
        intercept=float(rounded(plain.intercept + change[0])), weights=rounded(plain.slope * stack.shares + change[1:])
    )
    stack = stack.replace(meta=meta, informed={site: len(one.gradient) - 1 for site, one in sums.items()})
    return _with_traits(_with_case_mix(stack, remaining, plain, mix, design), remaining, plain, options, design)


def _is_usable(sums: api.ScoreSumsOutput, models: int) -> bool:
    size = sums.gradient.size
    return size in (2, models + 1) and sums.gradient.ndim == 1 and sums.hessian.shape == (size, size)


Sums = tuple[api.Array, api.Array]  # the gradient and Hessian of an intercept and the centred average


def reweigh(stack: Stack, sums: Mapping[str, api.ScoreSumsOutput]) -> tuple[api.Array, dict[str, Sums]]:
    """The change to the intercept and weights that leaves calibration alone, and each site's sums after it.

    Within each site the intercept and slope are left free, so that the weights follow how well each model ranks
    patients, and not which site's rate of the outcome it happens to share.
    """
    models = len(stack.forests)
    from_average = np.array([[1.0, -stack.centre], [0.0, 1.0]])
    from_all = np.vstack([from_average[0], np.outer(stack.shares, from_average[1])])
    full = {site: one for site, one in sums.items() if len(one.gradient) > 2}
    change = np.zeros(models + 1)
    if full:
        gradient, hessian = np.zeros(models + 1), np.diag([1.0, *(WEIGHT_PRECISION / stack.shares)])
        for one in full.values():
            beyond = _beyond(one.hessian, from_all)
            gradient += beyond.T @ one.gradient
            hessian += beyond.T @ one.hessian @ beyond
        change = _beyond(np.sum([one.hessian for one in full.values()], axis=0), from_all) @ np.linalg.solve(
            hessian, gradient
        )
    remaining = {}
    for site, one in sums.items():
        to_pair, moved = (from_all, one.hessian @ change) if site in full else (from_average, 0)
        remaining[site] = (to_pair.T @ (one.gradient - moved), to_pair.T @ one.hessian @ to_pair)
    return change, remaining


def _beyond(hessian: api.Array, columns: api.Array) -> api.Array:
    """Takes from a step all that `columns` could have done."""
    explained = np.linalg.pinv(columns.T @ hessian @ columns, hermitian=True) @ columns.T @ hessian
    return np.eye(len(hessian)) - columns @ explained


class _Step(NamedTuple):
    intercept: float
    slope: float
    effects: api.Array

    def after(self, plain: "_Step", offset: float = 0.0) -> tuple[float, float]:
        """The intercept and slope that turn the plain meta-model into this one."""
        ratio = self.slope / plain.slope
        return float(rounded(self.intercept + offset - ratio * plain.intercept)), float(rounded(ratio))


def _step(sums: Sequence[Sums], traits: api.Array, precisions: api.Array, centre: float) -> _Step:
    """A trait's column is the intercept's times a constant, so its sums follow from the intercept's."""
    hessian = np.diag([CALIBRATION_PRECISION, CALIBRATION_PRECISION, *precisions])
    gradient = np.zeros(len(hessian))
    for (its_gradient, its_hessian), its_traits in zip(sums, traits, strict=True):
        to_terms = np.hstack([np.eye(2), np.outer([1, 0], its_traits)])
        gradient += to_terms.T @ its_gradient
        hessian += to_terms.T @ its_hessian @ to_terms
    step = np.linalg.solve(hessian, gradient)
    slope = float(np.clip(1 + step[1], *SLOPES))
    return _Step(step[0] - (slope - 1) * centre, slope, step[2:])


def _with_case_mix(stack: Stack, sums: Mapping[str, Sums], plain: _Step, mix: CaseMix, design: api.Design) -> Stack:
    """Within a site the trees have already fitted each term, so its variance there holds it back like a prior."""
    if not mix.shares or len(sums) < 2:
        return stack
    terms, weights = mix.terms(design, list(sums)), np.array([hessian[0, 0] for _, hessian in sums.values()])
    usual = weights @ terms.means / max(weights.sum(), 1e-9)
    precisions = CASE_MIX_PRECISION + CORRELATED * np.maximum(weights, 0) @ terms.variances
    step = _step(list(sums.values()), terms.means - usual, precisions, stack.centre)
    return stack.replace(case_mix=terms.forest(step.effects), with_case_mix=step.after(plain, -usual @ step.effects))


def _with_traits(stack: Stack, sums: Mapping[str, Sums], plain: _Step, options: Options, design: api.Design) -> Stack:
    """A site whose rate is unknown, such as an external one, gets the fit with the declared traits alone."""
    declared = {site: [float(site in design.traits[trait]) for trait in options.site_traits] for site in design.sites}
    rated = {
        s: [*declared[s], forest.base - stack.centre] for s, forest in zip(stack.sites, stack.forests, strict=True)
    }
    fits = [(options.site_traits, declared), *[((*options.site_traits, RATE), rated)] * options.outcome_rates]
    with_traits: dict[str, tuple[float, float]] = {}
    effects: dict[str, float] = {}
    for names, traits in fits:
        if names and (known := [site for site in sums if site in traits]):
            values, precisions = np.array([traits[site] for site in known]), np.full(len(names), TRAIT_PRECISION)
            step = _step([sums[site] for site in known], values, precisions, stack.centre)
            with_traits |= {site: step.after(plain, float(step.effects @ its)) for site, its in traits.items()}
            effects = dict(zip(names, rounded(step.effects).tolist(), strict=True))
    return stack.replace(with_traits=with_traits, trait_effects=effects)
