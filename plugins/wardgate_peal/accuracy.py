"""How far the fit may be from the one on the pooled rows, in standard errors.

Weights that are wrong by a random share x move an estimate by about x standard errors. Weights that are all wrong
by x in one direction, or variances that are, change its standard error by x/2. They move the estimate too, by as
much more as the site disagrees with the others.
"""

from dataclasses import dataclass

import numpy as np

from wardgate.api import Array
from wardgate_peal.fitting import Fit
from wardgate_peal.likelihood import Layout
from wardgate_peal.network import Network

# From a typical error to a bound on the largest among the coefficients.
MARGIN = 2.5
# Released sums are rounded. This is the typical error of one, as a share of its size, times √patients.
ROUNDING = 2e-7


@dataclass(frozen=True)
class Accuracy:
    bound: float
    by_site: Array  # the typical error, if all sites were like this one


def components(network, fit, layout, shared):
    change, uneven, held_back = network.distances(fit.patient)
    patients, missing, order, profile = network.patients, network["missing"], network["order"], fit.profile
    share, columns = patients / patients.sum(), layout.fixed.shape[1]
    apart = profile.sites.within @ profile.contrast - network["own_contrast"]
    disagreement = np.einsum("hi,hij,hj->h", apart, network["sums"], apart) / profile.residual
    excess = (disagreement / columns - 1).clip(0)
    louder = np.sqrt(1 + disagreement / patients)
    averaging = np.sqrt(share) if shared else 1
    sizes = np.sqrt(np.abs(np.einsum("hii->hi", fit.sums)))
    rounding = ROUNDING / np.sqrt(patients) * (sizes @ np.abs(fit.profile.contrast)) / np.sqrt(fit.profile.residual)
    amplified = np.sqrt(sizes**2 @ fit.profile.covariance.diagonal())
    own = ~network["anchored"]
    return {
        "base": network["base_blur"] * louder,
        "slope": change * network["matrix_blur"] * louder,
        "missing": change * np.sqrt(missing),
        "second": change * uneven,
        "missing_het": change * missing * np.sqrt(excess),
        "second_het": change * uneven * np.sqrt(excess) * np.where(network["has_cubes"], 0.3, 1),
        "local": np.sqrt(2 * columns * missing) / patients * own * averaging,
        "local_het": missing * excess * columns / patients * own,
        "slopevar": network["slope_blur"] / np.sqrt(patients) * averaging,
        "unknown": (order == 0) * np.sqrt(2 / patients) * averaging,
        "slopevar_het": network["slope_blur"] / np.sqrt(patients) * averaging * np.sqrt(excess),
        "order1": (order == 1) * uneven * np.sqrt(2 / patients) / np.maximum(change, 1e-9) * change,
        "floor": np.full(len(share), 8e-5),
        "held": held_back * 1.0,
        "rounding": (rounding * amplified + ROUNDING / np.sqrt(patients) * amplified**2) / np.sqrt(share),
    }


def accuracy(network: Network, fit: Fit, layout: Layout, shared: bool) -> Accuracy:
    by_site = np.linalg.norm(list(components(network, fit, layout, shared).values()), axis=0)
    return Accuracy(MARGIN * float(np.sqrt(np.average(by_site**2, weights=network.patients))), by_site)
