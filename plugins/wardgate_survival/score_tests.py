"""The log-rank test, and the test of proportional hazards."""

import numpy as np

from wardgate import api
from wardgate_survival.fitting import Fit
from wardgate_survival.sums import Sums


def log_rank(name: str, sums: Sums) -> api.modelling.WaldTest | None:
    """Cox's score test at zero, stratified by site. None where the groups never meet at a site, or nobody sent sums."""
    score, information = sums.score, sums.information
    noise = np.diag(score.variances)
    variance = sums.in_own_columns(information.values)[1:, 1:]
    if not information.exact[1:, 1:].all():
        variance = api.modelling.floored(variance, np.eye(len(variance)), 0.5)
    variance = variance + sums.in_own_columns(noise)[1:, 1:]
    if np.linalg.eigvalsh(variance).min() < 1e-3 or sums.is_absent[1:].any():
        return None
    return api.modelling.wald_test(name, (sums.change.T @ score.values)[1:], variance, range(len(variance)))


def proportional_hazards(terms: api.modelling.Terms, fit: Fit, sums: Sums) -> tuple[api.modelling.WaldTest, ...]:
    """Grambsch and Therneau's (1994) score test, for each term whose sums are exact, and then for all of those."""
    if not sums.has("trend score"):
        return ()
    trend, cross = sums.vector("trend score"), sums.matrix("trend information")
    curvature = sums.matrix("trend curvature")
    usable = ~sums.made_of(~trend.exact)
    usable[fit.held] = False
    for at in np.flatnonzero(usable):
        unknown = np.abs(sums.change).T @ ~cross.exact @ np.abs(sums.change[:, at])
        usable[at] = not unknown[: at + 1][usable[: at + 1]].any()
    free = np.flatnonzero(usable).tolist()
    if not free:
        return ()
    kept = np.ix_(free, free)
    information, of_cross, of_trend = (
        sums.in_own_columns(matrix.values)[kept] for matrix in (sums.information, cross, curvature)
    )
    slopes = np.linalg.solve(information, of_cross).T  # of the trend's score on the model's
    score, variance = np.zeros(len(usable)), np.zeros((len(usable), len(usable)))
    score[free] = (sums.change.T @ trend.values)[free] - slopes @ (sums.change.T @ sums.score.values)[free]
    variance[kept] = of_trend - slopes @ of_cross
    if np.linalg.eigvalsh(variance[kept]).min() <= 0:
        return ()
    whole = {":".join(term): at for term, at in terms.positions.items() if usable[at].all()}
    return tuple(api.modelling.wald_test(name, score, variance, at) for name, at in (whole | {"": free}).items())
