"""How much a figure differs between sites: a random-effects meta-analysis."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from wardgate.evaluation.results import Estimate, FigureName, Performance

MIN_SITES = 3  # a prediction interval has two degrees of freedom fewer
_MIN_SE = 1e-6


@dataclass(frozen=True)
class Heterogeneity:
    mean: Estimate
    tau: float  # the SD between sites
    i2: float  # the share of the estimates' variance that lies between sites
    prediction: tuple[float, float]  # where a new site's true figure would lie, with 95% probability
    sites: int


def meta_analysis(
    estimates: Sequence[Estimate], bounds: tuple[float, float] = (-np.inf, np.inf)
) -> Heterogeneity | None:
    """DerSimonian and Laird (1986), with the prediction interval of Higgins, Thompson and Spiegelhalter (2009).

    Each site's variance includes its noise, so noise is not taken for a difference between sites.
    """
    from scipy.special import stdtrit

    if len(estimates) < MIN_SITES:
        return None
    values = np.array([estimate.value for estimate in estimates])
    variances = np.array([max(estimate.se, _MIN_SE) ** 2 for estimate in estimates])
    weights = 1 / variances
    q = weights @ (values - np.average(values, weights=weights)) ** 2
    excess = max(q - (len(values) - 1), 0)
    between = excess / (weights.sum() - weights @ weights / weights.sum())
    weights = 1 / (variances + between)
    mean = Estimate.around(np.average(values, weights=weights), weights.sum() ** -0.5)
    margin = stdtrit(len(values) - 2, 0.975) * np.sqrt(between + mean.se**2)
    low, high = np.clip([mean.value - margin, mean.value + margin], *bounds).tolist()
    i2 = excess / q if excess else 0.0
    return Heterogeneity(mean.within(*bounds), np.sqrt(between), i2, (low, high), len(values))


def across_sites(sites: Iterable[Performance], name: FigureName, model: int, level: int | None) -> Heterogeneity | None:
    estimates = [found for scored in sites if (found := scored.figure(name, model, level))]
    return meta_analysis(estimates, (0, 1)) if name == "auc" else meta_analysis(estimates)
