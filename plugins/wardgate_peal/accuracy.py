"""How far the fit may be from the one on the pooled rows, in standard errors.

Weights that are wrong by a random share x move an estimate by about x standard errors. Weights that are all wrong
by x in one direction, or variances that are, change its standard error by about as much. They move the estimate
too, the more so the more the site disagrees with the others.
"""

from dataclasses import dataclass

import numpy as np

from wardgate.api import Array
from wardgate_peal.fitting import Fit
from wardgate_peal.likelihood import Layout
from wardgate_peal.network import Network

# From a typical error to a bound on the largest among the coefficients. tests/benchmarks/peal_networks.py checks it.
MARGIN = 3.4
# The typical error of a released sum from rounding, as a share of its size, times √patients.
ROUNDING = 2e-7
OPTIMISER = 6e-5
# The share of the second-order terms' systematic part that their expectation misses.
BEYOND_EXPECTATION = 0.3


@dataclass(frozen=True)
class Accuracy:
    bound: float
    by_site: Array  # the typical error, if all sites were like this one


def accuracy(network: Network, fit: Fit, layout: Layout, shared: bool) -> Accuracy:
    change, uneven, held_back = network.distances(fit.patient)
    patients, missing, order, profile = network.patients, network["missing"], network["order"], fit.profile
    share, columns = patients / patients.sum(), layout.fixed.shape[1]
    apart = profile.sites.within @ profile.contrast - network["own_contrast"]
    disagreement = np.einsum("hi,hij,hj->h", apart, network["sums"], apart) / profile.residual
    disagreement = disagreement.clip(0)  # a χ², if the site differs only by chance
    excess = (disagreement / columns - 1).clip(0)
    louder = np.sqrt(1 + disagreement / patients)
    random_weights = [
        network["base_blur"] * louder,
        network["matrix_blur"] * change * louder,
        np.sqrt(missing) * change,
        uneven * change,
    ]
    biased_weights = [missing * change, uneven * change * np.where(network["has_cubes"], BEYOND_EXPECTATION, 1)]
    # Residuals around the site's own coefficients miss its disagreement, where no matrices make up for it.
    own_residuals, averaged = ~network["anchored"], share if shared else 1
    unseen = missing * own_residuals * columns / patients
    random_variances = [
        np.sqrt(2 * unseen / patients),
        np.sqrt(1 / patients) * network["slope_blur"],
        np.sqrt(2 / patients) * np.choose(order, [1, uneven, 0]),
    ]
    errors = [
        *random_weights,
        *(error * np.sqrt(excess) for error in biased_weights),
        *(error * np.sqrt((1 + excess) * averaged) for error in random_variances),
        unseen * excess,
        3 * np.hypot(uneven, network["matrix_blur"]) * np.sqrt(disagreement * averaged) / patients * own_residuals,
        held_back,
        _from_rounding(fit, patients) / np.sqrt(share) + OPTIMISER,
    ]
    by_site = np.linalg.norm(errors, axis=0)
    return Accuracy(MARGIN * float(np.sqrt(share @ by_site**2)), by_site)


def _from_rounding(fit: Fit, patients: Array) -> Array:
    """Nearly collinear columns amplify it."""
    sizes, profile = np.sqrt(np.abs(np.einsum("hii->hi", fit.sums))), fit.profile
    amplified = np.sqrt(sizes**2 @ profile.covariance.diagonal())
    in_estimates = sizes @ np.abs(profile.contrast) / np.sqrt(profile.residual)
    return ROUNDING / np.sqrt(patients) * amplified * (in_estimates + amplified)
