"""How far the fit may be from the one on the pooled rows, in standard errors.

Weights that are wrong by a random share x move an estimate by about x standard errors, and its standard error by half
as much. Where a site's information is wrong by x, the estimate moves by x times the site's disagreement with the rest.
"""

import numpy as np

from wardgate.api import Array
from wardgate_peal.fitting import Fit, Solution
from wardgate_peal.series import Network
from wardgate_peal.terms import Terms

# From a typical error to a bound on the largest among the coefficients. tests/benchmarks/peal_networks.py checks it.
MARGIN = 3.0
JITTER = 0.006  # the SD of the secret weights in a total
STILL_TO_GO = 0.03  # after a step of Fisher scoring, as a share of that step. More where sites are small
MAX_COUNT_NOISE = 6  # in patients: the gate's noise on information grows with the model's discrete columns


def by_site(network: Network, fit: Fit, terms: Terms) -> Array:
    """The typical error, if all sites were like each one."""
    change, uneven, held_back = network.distances(fit.patient)
    contrasts = fit.profile.sites.within @ fit.profile.contrast
    disagreement, from_followed = (  # each is a χ²
        np.einsum("hi,hij,hj->h", apart, network["sums"], apart).clip(0) / fit.profile.residual
        for apart in (contrasts - network["own_contrast"], contrasts - network["followed"])
    )
    excess = (disagreement / len(terms.labels) - 1).clip(0)
    of_sums, of_slopes = network["blurs"].T
    errors = [
        of_sums,
        change * of_slopes / np.sqrt(1 + of_slopes**2),
        change * uneven * np.sqrt(1 + excess),
        _count_noise(terms, network.patients) * np.sqrt((1 + from_followed) / 2) * np.hypot(1, 3 * change),
        held_back,
    ]
    return np.linalg.norm(errors, axis=0)


def of_network(errors: Array, patients: Array) -> float:
    return MARGIN * float(np.sqrt(np.average(errors**2, weights=patients)))


def of_total(fit: Solution, terms: Terms, start: Array, moved: float, is_large: bool) -> tuple[float, float]:
    """What another exchange would remove, and the bound. `start` is the contrast at which the sums were taken."""
    apart = fit.contrast - start
    # Each site follows its own intercept.
    distance = np.sqrt(apart[1:] @ np.linalg.pinv(fit.covariance[1:, 1:], hermitian=True) @ apart[1:] / fit.residual)
    noise = float(_count_noise(terms, np.array(fit.patients)))
    # Before any coefficients are known, each site's noise follows its own fit.
    distance = distance if start[1:-1].any() else np.sqrt(fit.sites * len(terms.labels))
    removable = np.hypot(
        ((STILL_TO_GO if is_large else 4 * STILL_TO_GO) + fit.patients**-0.5) * moved, noise * distance / np.sqrt(2)
    )
    return MARGIN * float(removable), MARGIN * float(np.linalg.norm([removable, JITTER, noise / np.sqrt(2)]))


def of_noise(fit: Solution, terms: Terms) -> float:
    """Under full noise, in the standard errors that the pooled fit would have."""
    sampling, noise = (
        terms.fixed_in_data_units(fit.contrast, 0 * fit.covariance + part)[1].diagonal()
        for part in (fit.covariance, fit.noise)
    )
    return MARGIN * float(np.sqrt((noise / sampling).max()))


def _count_noise(terms: Terms, patients: Array) -> Array:
    return min(len(terms.labels), MAX_COUNT_NOISE) / patients
