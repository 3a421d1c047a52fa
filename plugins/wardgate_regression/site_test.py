"""Whether the sites' outcomes differ by more than the predictors and chance explain: a score test."""

import numpy as np

from wardgate import api
from wardgate.api import modelling, specialised
from wardgate_regression.messages import SiteTest


def compare_sites(sums: modelling.Sums, replies: api.Replies, slot: str, position: int) -> SiteTest | None:
    """None where the totals have noise, as on a repeat."""
    sites = len(replies.covered[slot])
    outputs = [reply.outputs.get(slot) for reply in replies.values()]
    by_site = [
        modelling.Sums(output, position) for output in outputs if isinstance(output, specialised.RegressionOutput)
    ]
    if by_site:
        return _from_sites([site for site in by_site if not site.score.hidden[0]])
    if not sums.sites.exact.all() or sums.sites.variances.any() or sites < 2:
        return None
    squares, products, variances, mean, spread, residual, variance = sums.sites.values
    shift, free = residual / variance, 1 - 1 / sites
    # Small sites' parts are far from χ², so match the statistic's mean and variance (Satterthwaite, 1946).
    scale = spread / (2 * mean)
    return _test((squares - 2 * shift * products + shift**2 * variances) / scale, free * mean / scale)


def _from_sites(sites: list[modelling.Sums]) -> SiteTest | None:
    if len(sites) < 2:
        return None
    residuals = np.array([site.score.values[0] for site in sites])
    noise = np.array([site.score.variances[0] for site in sites])
    weights = np.array([max(site.information.values[0, 0], 1) for site in sites])
    variances = [max(site.squared_scores.values[0, 0], 1) for site in sites] if sites[0].is_robust else weights
    shifts, precisions = residuals / weights, weights**2 / (variances + noise)
    return _test(precisions @ (shifts - np.average(shifts, weights=precisions)) ** 2, len(sites) - 1)


def _test(statistic: float, df: float) -> SiteTest:
    from scipy.special import chdtrc

    statistic = max(float(statistic), 0)
    return SiteTest(statistic=statistic, df=float(df), p=float(chdtrc(df, statistic)))
