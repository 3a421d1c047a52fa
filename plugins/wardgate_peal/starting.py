"""From the first exchange, the coordinator takes the knots, a starting point and a route."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from wardgate.api import Array, Ask, Design, Number, Replies, VariancesOutput, summaries
from wardgate.api.specialised import MixedOutput
from wardgate_peal import problems, tasks
from wardgate_peal.knots import network_knots, planned_knots
from wardgate_peal.messages import TRIAL, VARIANCES, Diagnostics, FirstExchange, State, sizes_by_site
from wardgate_peal.options import Options
from wardgate_peal.released import variances_in
from wardgate_peal.site_fit import MIN_VARIANCE, OTHER_RESIDUAL, usual_covariance
from wardgate_peal.terms import Terms

# From this size on, a site's own fit starts the network so near its end that one total is usually enough.
LARGE_SITE = 100
# An SD over this share of the mean's distance from the range's end means a long tail. An exponential's is 1.
SKEWED_COVARIATE, SKEWED_OUTCOME = 1.0, 0.4
SKEWED_TAILS, MAX_TAIL_RATIO = 1.3, 8  # of one tail's length to the other's
_USUAL_WORTH = 20  # patients
# A total's full noise is about four times one site's, so it is the smaller beyond this many sites.
MAX_NOISY_SITES = 16


def second_exchange(options: Options, design: Design, replies: Replies) -> Ask:
    diagnostics = Diagnostics(
        patients=summaries.gather(design, replies, options.variables, "patients"),
        visits=summaries.gather(design, replies, options.variables, "rows"),
    )
    terms = Terms(options, design, network_knots(options, design, diagnostics.visits))
    fits = variances_in(replies, VARIANCES, 2 + len(terms.structure) * options.own_fits)
    if not fits:
        problems.check_some_site_can_start(terms, replies, sizes_by_site(diagnostics.patients))
    outputs = {site: replies[site].outputs.get(TRIAL) for site in fits}
    trials = {site: output for site, output in outputs.items() if isinstance(output, MixedOutput)}
    members = [site for site in design.members if site not in design.evaluate_only]
    smallest = min((fits[site].patients if site in fits else 0 for site in members), default=0)

    variance, residual, covariance = _mean_variances(terms, list(fits.values()))
    first = FirstExchange(
        diagnostics=diagnostics,
        outcome_variance=variance,
        mean_visits=_mean_visits(diagnostics),
        has_variances=bool(fits),
        has_only_large_sites=smallest >= LARGE_SITE,
        skews=_skews(terms, diagnostics, variance**0.5 * terms.scale.spread if fits else 0),
    )
    outcome = diagnostics.patients.tallies[options.outcome]
    share = _site_share(outcome, variance * terms.scale.spread**2)
    if not options.intercept and outcome.n.any():  # the sites' intercepts then carry the outcome's mean too
        share += outcome.pooled()[1] ** 2 / (variance * terms.scale.spread**2)
    between_sites = tasks.usual_site_covariance(terms, variance / residual, share)
    coefficients = _mean_coefficients(terms, outcome, trials, fits)
    task = tasks.task_at(terms, residual, covariance, between_sites, coefficients, variance, first.mean_visits)

    # A total is exact on a first release. On a repeat its noise is more than that of a few large sites' own sums.
    is_repeat = any(trial.repeat > 1 for trial in trials.values())
    can_go_alone = first.has_only_large_sites and trials.keys() >= set(members) and len(members) <= MAX_NOISY_SITES
    if members and not (is_repeat and can_go_alone):
        task = task.replace(request="total", with_site_effects=first.has_only_large_sites)
    elif options.patient_variances == "per-site":
        task = task.replace(own_covariances={site: _own_covariance(fit, residual) for site, fit in fits.items()})
    return Ask(task, State(step=2, task=task, first=first))


def _mean_variances(terms: Terms, fits: Sequence[VariancesOutput]) -> tuple[float, float, Array]:
    """The outcome's variance, the residual variance and G, from the sites' own fits."""
    if not fits:
        return tasks.USUAL_VARIANCE, tasks.USUAL_VARIANCE / 2, usual_covariance(terms)
    means = np.average([fit.values for fit in fits], axis=0, weights=[fit.patients for fit in fits])
    variance, residual = np.maximum(means[:2], MIN_VARIANCE).tolist()
    covariance = terms.structure.covariance(means[2 : 2 + len(terms.structure)] / residual)
    doubt = _USUAL_WORTH / (_USUAL_WORTH + sum(fit.patients for fit in fits))  # a few patients' G is mostly noise
    return variance, residual, (1 - doubt) * covariance + doubt * usual_covariance(terms)


def _mean_coefficients(
    terms: Terms,
    outcome: summaries.Tally,
    trials: Mapping[str, MixedOutput],
    fits: Mapping[str, VariancesOutput],
) -> Array:
    """From the sites' own fits if they had the final knots, and otherwise the outcome's mean alone."""
    own = {
        site: np.linalg.solve(trial.basis.change[:-1, :-1], trial.coefficients)
        for site, trial in trials.items()
        if trial.coefficients is not None
    }
    if own and terms.knots == planned_knots(terms.options, terms.design):
        return np.asarray(np.average(list(own.values()), axis=0, weights=[fits[site].patients for site in own]))
    coefficients = np.zeros(terms.width - 1)
    if outcome.n.any():
        coefficients[0] = (outcome.pooled()[1] - terms.scale.origin) / terms.scale.spread
    return coefficients


def _site_share(outcome: summaries.Tally, variance: float) -> float:
    """The variance between the sites' means, relative to that within sites, shrunk toward the usual share."""
    usual = tasks.USUAL_SITE_SHARE
    if not outcome.n.any():
        return usual
    sites = outcome.spread.take(np.flatnonzero(outcome.n))
    errors, count = (sites.mean_noise + variance / sites.n) / variance, len(sites.n)
    weights = 1 / (errors + usual) ** 2
    squares = (sites.mean - np.average(sites.mean, weights=weights)) ** 2 / variance * count / max(count - 1, 1)
    reliability = 1 / (1 + 2 * np.mean(errors / usual) ** 2 / count)
    share = reliability * np.average(squares - errors, weights=weights) + (1 - reliability) * usual
    return max(float(share), min(usual / 10, float(errors.mean()) / 2))  # large sites can be known to be alike


def _own_covariance(fit: VariancesOutput, residual: float) -> Array:
    """The site's G at the network's residual variance, from its two fits. At a small site their difference is noise."""
    at_own, at_other = np.split(fit.values[2:], 2)
    distance = np.clip((residual / fit.values[1] - 1) / (OTHER_RESIDUAL - 1), -2, 2)
    reliability = fit.patients / (fit.patients + LARGE_SITE)
    return tasks.six_figures((at_own + reliability * distance * (at_other - at_own)) / residual)


def _mean_visits(diagnostics: Diagnostics) -> float:
    patients, visits = sizes_by_site(diagnostics.patients), sizes_by_site(diagnostics.visits)
    both = patients.keys() & visits.keys()
    return sum(visits[site] for site in both) / sum(patients[site] for site in both) if both else tasks.USUAL_VISITS


def _skews(terms: Terms, diagnostics: Diagnostics, outcome_sd: float) -> dict[str, float]:
    """From the cohort tables, since a site that said whom it weights down would tell on them."""
    skews = {}
    for name in terms.options.variables:
        variable, tally = terms.design.variables[name], diagnostics.visits.tallies[name]
        if isinstance(variable, Number) and tally.n.any():
            (low, high), (_, mean, sd) = variable.range, map(float, tally.pooled())
            room = max(min(mean - low, high - mean), 1e-9 * (high - low))
            if name == terms.options.outcome:
                skews[name] = _tail_ratio(diagnostics.patients.tallies[name], outcome_sd / room) - 1
            else:
                skews[name] = float(sd > SKEWED_COVARIATE * room)
    return {name: skew for name, skew in skews.items() if skew}


def _tail_ratio(tally: summaries.Tally, variation: float) -> float:
    """One tail's length over the other's, from the median to the 5th and 95th percentiles. It is 1 if they are alike.

    A wide bar hides the shape. So it also goes by `variation`, the SD over the mean's distance from the range's end.
    """
    shorter, longer = np.sort(np.diff(summaries.quantiles(tally, (0.05, 0.5, 0.95)).estimate[-1])).tolist()
    ratio = longer / max(shorter, longer / MAX_TAIL_RATIO) if longer > 0 else 1.0
    if variation > SKEWED_OUTCOME:  # as for a log-normal
        ratio = max(ratio, math.exp(1.645 * math.sqrt(math.log1p(variation**2))))
    return min(ratio, MAX_TAIL_RATIO) if ratio > SKEWED_TAILS else 1
