"""How far the fit may be from the one on the pooled rows, in standard errors.

Weights that are wrong by a random share x move an estimate by about x standard errors, and its standard error by half
as much. Where a site's information is wrong by x, the estimate moves by x times the site's disagreement with the rest.
The constants are empirical, and tests/benchmarks/peal_networks.py measures how often the bounds hold.
"""

import numpy as np

from wardgate.api import Array
from wardgate_peal.fitting import Optimum, Solution
from wardgate_peal.messages import FirstExchange, Task
from wardgate_peal.series import SeriesLikelihood
from wardgate_peal.terms import Terms

MARGIN = 3.0  # from a typical error to a bound on the largest among the coefficients
JITTER = 0.006  # the SD of the secret weights in a total
# The distance left after a step of Fisher scoring, as a share of that step.
LEFT_AT_LARGE_SITES, LEFT_AT_SMALL_SITES = 0.03, 0.12
# In patients. The gate does not say whom it weighted down, or whose outcome got noise, since that would tell on them.
UNSTATED = 0.4
LOST_TO_SKEW = 0.15  # the share of a long-tailed number's information that a site's weights take
# In patients of the thinnest level. Even an ordinary outcome can be a large share of a few dozen's squares.
CLIPPED, CLIPPED_WITH_SKEW, MAX_LEVEL = 0.8, 10, 10_000
MAX_COUNT_NOISE = 6  # in patients: the gate's noise on information grows with the model's discrete columns


def errors_by_site(likelihood: SeriesLikelihood, optimum: Optimum, terms: Terms) -> tuple[Array, Array]:
    """The typical error, if all sites were like each one, and what a skewed covariate would add."""
    change, unevenness, is_held_back = likelihood.distances(optimum.patient)
    contrasts = optimum.profile.sites.within @ optimum.profile.contrast

    def chi_square(others: Array) -> Array:
        gap = contrasts - others
        return np.einsum("hi,hij,hj->h", gap, likelihood["sums"], gap).clip(0) / optimum.profile.residual

    heterogeneity = (chi_square(likelihood["own_contrast"]) / len(terms.labels) - 1).clip(0)
    count_noise = _count_noise(terms, likelihood.patients) * np.sqrt((1 + chi_square(likelihood["anchor"])) / 2)
    sums_blur, slopes_blur = likelihood["blurs"].T
    errors = [
        sums_blur,
        UNSTATED / np.sqrt(likelihood.patients),
        change * slopes_blur / np.hypot(1, slopes_blur),
        change * unevenness * np.sqrt(1 + heterogeneity),  # the terms that the series leaves out
        count_noise * np.hypot(1, 3 * change),
        is_held_back,
    ]
    return np.linalg.norm(errors, axis=0), LOST_TO_SKEW * np.sqrt(1 + heterogeneity * len(terms.labels))


def cost_of_clipping(terms: Terms, first: FirstExchange, of_skew: float) -> float:
    """The bound on what the sites' weights and clipping move. No further exchange removes it."""
    table, outcome = first.diagnostics.patients, terms.options.outcome
    levels = (tally.counts[tally.counts > 0] for tally in table.tallies.values() if tally.variable.type == "category")
    thinnest = np.concatenate([table.sizes[table.sizes > 0], *levels]).min(initial=MAX_LEVEL)
    of_outcome = MARGIN * (CLIPPED + CLIPPED_WITH_SKEW * first.skews.get(outcome, 0)) / thinnest
    return float(np.hypot(of_skew * bool(first.skews.keys() - {outcome}), of_outcome))


def bound_by_site(errors: Array, patients: Array) -> float:
    return MARGIN * float(np.sqrt(np.average(errors**2, weights=patients)))


def bound_in_total(
    fit: Solution, moved: float, terms: Terms, task: Task, sizes: Array, first: FirstExchange
) -> tuple[float, float]:
    """The part of the bound that another exchange would remove, and the bound.

    `moved` is the length of the step from `task` to `fit`, and `sizes` holds each site's patients, roughly.
    """
    # The gate's noise on counts costs more, the further the fit is from the coefficients that it was drawn around.
    if task.coefficients[1:].any():
        gap = fit.contrast[1:] - np.append(-task.coefficients[1:], 1)  # each site has its own intercept
        distance = np.sqrt(gap @ np.linalg.pinv(fit.covariance[1:, 1:], hermitian=True) @ gap / fit.residual)
    else:  # each site's own
        distance = np.sqrt(fit.sites * len(terms.labels))
    noise = float(_count_noise(terms, np.array(fit.patients))) / np.sqrt(2)
    left = (LEFT_AT_LARGE_SITES if first.has_only_large_sites else LEFT_AT_SMALL_SITES) + fit.patients**-0.5
    # A step is right to first order in the sites' weights.
    removable = MARGIN * np.linalg.norm(
        [left * moved, noise * distance, _reweighting(fit, terms, task, sizes) ** 2 / 2]
    )
    bound = float(np.linalg.norm([removable, MARGIN * JITTER, MARGIN * noise]))
    if terms.options.patient_variances == "shared":
        return float(removable), bound
    # The sites and the network take turns, and each turn may cover only half of the distance that is left.
    return np.inf, float(np.hypot(2 * bound, distance)) if task.network_fit else max(bound, 1)


def _reweighting(fit: Solution, terms: Terms, task: Task, sizes: Array) -> float:
    """How unevenly a step changed the sites' weights in the intercept, as a coefficient of variation."""
    layout = terms.layout(fit.sites)
    within = 1 / (sizes * fit.patient_information[:, 0, 0].mean())
    before, after = (
        1 / (within + layout.site[0] @ covariance @ layout.site[0])
        for covariance in (layout.site_structure.covariance(task.site_covariance), fit.site)
    )
    ratios = (before / before.sum()) / (after / after.sum())
    return float(np.sqrt(np.average((ratios - 1) ** 2, weights=after)))


def bound_under_noise(fit: Solution, terms: Terms) -> float:
    """In the standard errors that the pooled fit would have."""
    sampling, noise = terms.fixed_variances(fit.covariance), terms.fixed_variances(fit.noise)
    return MARGIN * float(np.sqrt((noise / sampling).max()))


def _count_noise(terms: Terms, patients: Array) -> Array:
    return min(len(terms.labels), MAX_COUNT_NOISE) / patients
