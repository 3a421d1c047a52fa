"""How far the fit may be from the one on the pooled rows, in standard errors.

Weights that are wrong by a random share x move an estimate by about x standard errors. Weights that are all wrong
by x in one direction change its standard error by x/2, and so does an error of x in the variances.
"""

import numpy as np

from wardgate.api import Array
from wardgate_peal.fitting import Fit
from wardgate_peal.likelihood import Layout
from wardgate_peal.series import Network

# From a typical error to a bound on the largest among the coefficients.
MARGIN = 2.5
# Released sums are rounded. This is the typical error of one, as a share of its size, times √patients.
ROUNDING = 2e-7


def components(network: Network, fit: Fit, layout: Layout, shared: bool) -> dict[str, float]:
    change, uneven, held_back = network.distances(fit.patient)
    patients, missing, order = network.patients, network["missing"], network["order"]
    share = patients / patients.sum()

    def typical(errors: Array) -> float:
        return float(np.sqrt(share @ errors**2))

    def of_variances(errors: Array) -> float:
        """Independent errors average out of a shared variance."""
        return float(np.linalg.norm(share * errors)) if shared else typical(errors)

    columns = layout.fixed.shape[1]
    local = np.sqrt(2 * columns * missing) / patients * ~network["anchored"]
    sizes = np.sqrt(np.abs(np.einsum("hii->hi", fit.sums)))
    rounding = ROUNDING / np.sqrt(patients) * (sizes @ np.abs(fit.profile.contrast)) / np.sqrt(fit.profile.residual)
    amplified = np.sqrt(sizes**2 @ fit.profile.covariance.diagonal())
    return {
        "base": typical(network["base_blur"]),
        "slope": typical(change * network["slope_blur"]),
        "missing": typical(change * np.sqrt(missing)),
        "second": typical(change * uneven),
        "local": of_variances(local),
        "unknown": of_variances((order == 0) * np.sqrt(2 / patients)),
        "held": typical(held_back * 1.0),
        "rounding": float(np.linalg.norm(rounding * amplified + ROUNDING / np.sqrt(patients) * amplified**2)),
    }


def error_bound(network: Network, fit: Fit, layout: Layout, shared: bool) -> float:
    return MARGIN * float(np.linalg.norm(list(components(network, fit, layout, shared).values())))
