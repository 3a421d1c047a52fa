"""The meta-model: one Newton step from the size-weighted average, on the sites' gradients and Hessians."""

from collections.abc import Mapping, Sequence

import numpy as np

from wardgate import api
from wardgate_stacking.options import Options
from wardgate_stacking.stack import Meta, Stack, rounded

# Each is the precision of a normal prior, centred on the size-weighted average.
CALIBRATION_PRECISION = 1.0
WEIGHT_PRECISION = 10.0  # over a model's share of the patients
TRAIT_PRECISION = 1.0
SLOPES = (0.25, 3.0)  # one Newton step is not to be trusted beyond these
WIDEST = 10.0
RATE = "outcome rate"


def drafts(stack: Stack, outcome: str, site: api.Site, own: api.OutOfFold | None) -> list[api.ScoreSums]:
    """Every model's score, or else their average, with its tails clipped ever closer for the gate."""
    rows, k = site.cohort.for_model(outcome).first, site.cohort.k
    members = stack.members({site.name: own} if own else {})
    average = api.Blend(members=members, weights=stack.shares)
    scores = np.clip(average.raw(rows), -WIDEST, WIDEST)
    plain = api.ScoreSums(outcome=outcome, level=stack.level, models=(average,), current=(0.0, 1.0))
    offered = [plain.replace(bounds=bounds) for bounds in _bounds(scores, k)]
    # Even a typical patient's leverage is columns over patients, and the largest is several times that.
    if len(members) > 1 and 2 * (k - 1) * (len(members) + 1) < len(rows):
        offered.insert(0, plain.replace(models=members, current=(0.0, *stack.shares.tolist())))
    return offered


def _bounds(scores: api.Array, k: int) -> list[tuple[float, float]]:
    """The widest bounds, in steps of a tenth, within which no patient's leverage reaches the gate's limit."""
    for reach in (np.inf, *np.arange(3, 0.4, -0.25)):
        middle, spread = scores.mean(), scores.std() + 0.1
        low, high = np.clip([middle - reach * spread, middle + reach * spread], -WIDEST, WIDEST).round(1)
        squares = (clipped := np.clip(scores, low, high) - np.clip(scores, low, high).mean()) ** 2
        if low < high and (not clipped.any() or 1 / len(scores) + squares.max() / squares.sum() < 0.999 / (k - 1)):
            return [(float(low), float(high))]
    return [(-WIDEST, WIDEST)]


def fit(stack: Stack, sums: Mapping[str, api.ScoreSumsOutput], options: Options, design: api.Design) -> Stack:
    """Sites that sent every model's score move the weights. All sites set the intercept, slope and traits."""
    sums = {site: one for site, one in sums.items() if _is_usable(one, len(stack.forests))}
    change, remaining = reweigh(stack, sums)
    shift, stretch = _calibrate(list(remaining.values()), np.zeros((len(sums), 0)))
    slope = float(np.clip(1 + stretch, *SLOPES))
    # The step is in terms of the centred average, and of each model's departure from what that predicts.
    weights, intercept = slope * stack.shares + change[1:], shift - (slope - 1) * stack.centre + change[0]
    informed = {site: len(one.gradient) - 1 for site, one in sums.items()}
    stack = stack.replace(meta=Meta(intercept=float(rounded(intercept)), weights=rounded(weights)), informed=informed)
    return _with_traits(stack, remaining, shift, slope, options, design)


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


def _calibrate(sums: Sequence[Sums], traits: api.Array) -> api.Array:
    """The step in the intercept, the slope and each trait. A trait's column is the intercept's times a constant."""
    hessian = np.diag([CALIBRATION_PRECISION] * 2 + [TRAIT_PRECISION] * traits.shape[1])
    gradient = np.zeros(len(hessian))
    for (its_gradient, its_hessian), its_traits in zip(sums, traits, strict=True):
        to_terms = np.hstack([np.eye(2), np.outer([1, 0], its_traits)])
        gradient += to_terms.T @ its_gradient
        hessian += to_terms.T @ its_hessian @ to_terms
    return np.linalg.solve(hessian, gradient)


def _with_traits(
    stack: Stack, sums: Mapping[str, Sums], shift: float, slope: float, options: Options, design: api.Design
) -> Stack:
    """A site whose rate is unknown, such as an external one, gets the fit with the declared traits alone."""
    rates = {site: forest.base - stack.centre for site, forest in zip(stack.sites, stack.forests, strict=True)}
    with_traits: dict[str, tuple[float, float]] = {}
    effects: dict[str, float] = {}
    for use_rate in (False, True)[: 1 + options.outcome_rates]:
        names = [*options.site_traits, *[RATE] * use_rate]
        traits = {
            site: [
                *(float(site in design.traits[trait]) for trait in options.site_traits),
                *[rates.get(site, 0)] * use_rate,
            ]
            for site in (rates if use_rate else design.sites)
        }
        known = [site for site in sums if site in traits]
        if not names or not known:
            continue
        step = _calibrate([sums[site] for site in known], np.array([traits[site] for site in known]))
        ratio = np.clip(1 + step[1], *SLOPES) / slope
        common = step[0] + stack.centre - ratio * (shift + stack.centre)
        for site, values in traits.items():
            with_traits[site] = (float(rounded(common + step[2:] @ values)), float(rounded(ratio)))
        effects = dict(zip(names, rounded(step[2:]).tolist(), strict=True))
    return stack.replace(with_traits=with_traits, trait_effects=effects)
