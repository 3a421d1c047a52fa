"""The log-rank test, and the test of proportional hazards."""

import numpy as np

from wardgate import api
from wardgate_survival.fitting import Fit, Sums


def log_rank(name: str, sums: Sums) -> api.modelling.WaldTest | None:
    """Cox's score test at zero, stratified by site. None where the groups never meet at a site, or nobody sent sums."""
    score, information = sums.score, sums.information
    noise = np.diag(score.variances)
    variance = sums.own(information.values)[1:, 1:]
    if not information.exact[1:, 1:].all():
        variance = api.modelling.floored(variance, np.eye(len(variance)), 0.5)
    variance = variance + sums.own(noise)[1:, 1:]
    if np.linalg.eigvalsh(variance).min() < 1e-3 or (score.hidden & (score.variances == 0))[1:].any():
        return None
    return api.modelling.wald_test(name, (sums.change.T @ score.values)[1:], variance, range(len(variance)))


def proportional_hazards(terms: api.modelling.Terms, fit: Fit, sums: Sums) -> tuple[api.modelling.WaldTest, ...]:
    """Grambsch and Therneau's (1994) score test, for each term whose sums are exact, and then for all of those."""
    if not sums.has("trend score"):
        return ()
    trend, cross, curvature = (
        sums.vector("trend score"),
        sums.matrix("trend information"),
        sums.matrix("trend curvature"),
    )
    usable = ~sums.lacks(~trend.exact)
    usable[fit.held] = False
    for at in np.flatnonzero(usable):
        unknown = np.abs(sums.change).T @ ~cross.exact @ np.abs(sums.change[:, at])
        usable[at] = not unknown[: at + 1][usable[: at + 1]].any()
    if not (free := np.flatnonzero(usable).tolist()):
        return ()
    kept = np.ix_(free, free)
    through = np.linalg.solve(sums.own(sums.information.values)[kept], sums.own(cross.values)[kept]).T
    score, variance = np.zeros(len(usable)), np.zeros((len(usable),) * 2)
    score[free] = (sums.change.T @ trend.values)[free] - through @ (sums.change.T @ sums.score.values)[free]
    variance[kept] = sums.own(curvature.values)[kept] - through @ sums.own(cross.values)[kept]
    if np.linalg.eigvalsh(variance[kept]).min() <= 0:
        return ()
    whole = {":".join(term): at for term, at in terms.positions.items() if usable[at].all()}
    return tuple(api.modelling.wald_test(name, score, variance, at) for name, at in (whole | {"": free}).items())
