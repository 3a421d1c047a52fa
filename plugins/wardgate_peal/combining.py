"""The coordinator's side: a starting point and a route from the first exchange, and the fit from the later ones."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from wardgate.api import Array, Ask, Design, Done, MixedOutput, Replies, VariancesOutput, reason_for, rounded, summaries
from wardgate_peal import accuracy, tasks, totals, troubles
from wardgate_peal.alone import OTHER_RESIDUAL, usual_covariance
from wardgate_peal.answering import TRIAL_BLURS
from wardgate_peal.fitting import Problem, Solution
from wardgate_peal.inference import Estimates, SiteEffect, site_effects
from wardgate_peal.knots import network_knots, planned_knots
from wardgate_peal.messages import (
    MAX_EXCHANGES,
    OWN_VARIANCES,
    SUMS,
    TOTAL,
    TRIAL,
    VARIANCES,
    Contribution,
    Diagnostics,
    Result,
    State,
)
from wardgate_peal.options import Options
from wardgate_peal.reading import Sums
from wardgate_peal.series import Network, Series
from wardgate_peal.structure import Structure
from wardgate_peal.terms import Terms

# The deviance's slope, in standard errors of the variances, above which the optimiser is said to have stopped early.
STEEP = 0.01
# At a smaller site, the noise on its counts costs more accuracy than a total's does.
MIN_PATIENTS_ALONE = 400
# From this size on, a site's own fit starts the network so near its end that one total is usually enough.
LARGE_SITE = 100
# A total's full noise is about four times one site's, so it is the smaller beyond this many sites.
MAX_NOISY_SITES = 16
# Totals go on while another exchange could remove this share of the tolerance.
WORTH_AN_EXCHANGE = 0.3


def starting_point(options: Options, design: Design, replies: Replies) -> Ask:
    diagnostics = Diagnostics(
        patients=summaries.gather(design, replies, options.variables, "patients"),
        visits=summaries.gather(design, replies, options.variables, "rows"),
    )
    terms = Terms(options, design, network_knots(options, design, diagnostics.visits))
    structure, fits = terms.structure, _variances(replies, VARIANCES, 2 + len(terms.structure) * options.fits_alone)
    if not fits and not design.members:
        raise troubles.nobody_contributed(_reasons(design, replies, VARIANCES))
    variance, residual, covariance = tasks.USUAL_VARIANCE, tasks.USUAL_VARIANCE / 2, usual_covariance(terms)
    if fits:
        means = np.average([fit.values for fit in fits.values()], 0, [fit.patients for fit in fits.values()])
        variance, residual = np.maximum(means[:2], 1e-8).tolist()
        covariance = structure.covariance(means[2 : 2 + len(structure)] / residual)
    outcome, coefficients = diagnostics.patients.tallies[options.outcome], np.zeros(terms.width - 1)
    share = tasks.USUAL_SITE_SHARE
    if has_mean := np.flatnonzero(outcome.n).tolist():
        coefficients[0] = (outcome.pooled()[1] - terms.scale.origin) / terms.scale.spread
        share = _site_share(outcome.spread.take(np.array(has_mean)), variance * terms.scale.spread**2)
    trials = {site: one for site, reply in replies.items() if isinstance(one := reply.outputs.get(TRIAL), MixedOutput)}
    rough = {site: one for site, one in trials.items() if one.coefficients is not None and site in fits}
    if rough and terms.knots == planned_knots(options, design):
        own = [np.linalg.solve(one.basis.change[:-1, :-1], np.asarray(one.coefficients)) for one in rough.values()]
        coefficients = np.average(own, 0, [fits[site].patients for site in rough])
    site = tasks.usual_site_covariance(terms, variance / residual, share)
    task = tasks.task_at(terms, residual, covariance, site, coefficients, variance, _visits_each(diagnostics))
    members = [site for site in design.members if site not in design.evaluate_only]
    smallest = min((fits[site].patients if site in trials and site in fits else 0 for site in members), default=0)
    is_large = smallest >= LARGE_SITE
    if members and not (is_large and _is_better_by_site([trials[site] for site in members], smallest)):
        task = task.replace(route="total")
    elif options.patient_variances == "per-site":
        task = task.replace(centres={name: _own_centre(fit, residual) for name, fit in fits.items()})
    return Ask(
        task,
        State(
            step=2,
            task=task,
            diagnostics=diagnostics,
            outcome_variance=variance,
            has_variances=bool(fits),
            is_large=is_large,
        ),
    )


def _variances(replies: Replies, slot: str, size: int) -> dict[str, VariancesOutput]:
    outputs = {site: reply.outputs.get(slot) for site, reply in replies.items()}
    return {
        site: one for site, one in outputs.items() if isinstance(one, VariancesOutput) and one.values.shape == (size,)
    }


def _site_share(means: summaries.Spread, variance: float) -> float:
    """The variance between the sites' means, relative to that within sites. As far as it is noise, it is a guess."""
    errors = means.of_mean + variance / means.n
    weights = 1 / (errors + tasks.USUAL_SITE_SHARE * variance) ** 2
    apart = (means.mean - np.average(means.mean, weights=weights)) ** 2 * len(weights) / max(len(weights) - 1, 1)
    trust = 1 / (1 + 2 * np.mean(errors / (tasks.USUAL_SITE_SHARE * variance)) ** 2 / len(weights))
    share = trust * np.average(apart - errors, weights=weights) / variance + (1 - trust) * tasks.USUAL_SITE_SHARE
    return max(float(share), tasks.USUAL_SITE_SHARE / 10)


def _own_centre(fit: VariancesOutput, residual: float) -> Array:
    """The site's G at the network's residual variance, from its two fits. At a small site their difference is noise."""
    at_own, at_other = np.split(fit.values[2:], 2)
    distance = np.clip((residual / fit.values[1] - 1) / (OTHER_RESIDUAL - 1), -2, 2)
    trust = fit.patients / (fit.patients + LARGE_SITE)
    return tasks.precise((at_own + trust * distance * (at_other - at_own)) / residual)


def _visits_each(diagnostics: Diagnostics) -> float:
    patients, visits = (_sizes(summary) for summary in (diagnostics.patients, diagnostics.visits))
    both = patients.keys() & visits.keys()
    return sum(visits[site] for site in both) / sum(patients[site] for site in both) if both else tasks.USUAL_VISITS


def _sizes(summary: summaries.Summary) -> dict[str, int]:
    return {site: size for site, size in zip(summary.sites, summary.sizes.tolist(), strict=True) if size}


def _is_better_by_site(trials: Sequence[MixedOutput], smallest: int) -> bool:
    """It is settled before any sums leave, since a total cannot follow sums by site that lack just one site's."""
    if any(trial.repeat > 1 for trial in trials):
        return len(trials) <= MAX_NOISY_SITES
    return smallest >= MIN_PATIENTS_ALONE and all(trial.blur == TRIAL_BLURS[0] for trial in trials)


def _reasons(design: Design, replies: Replies, slot: str) -> dict[str, str]:
    return {
        site: reason_for(reply.withheld.get(slot) or reply.sits_out or "")
        for site, reply in replies.items()
        if slot not in reply.outputs and site not in design.evaluate_only
    }


def _next(terms: Terms, state: State, fit: Solution, route: str, **fields: object) -> Ask:
    """One more exchange, at this fit."""
    assert state.diagnostics
    patient, visits = fit.patient.mean(axis=0), _visits_each(state.diagnostics)
    task = tasks.task_at(terms, fit.residual, patient, fit.site, -fit.contrast[:-1], state.outcome_variance, visits)
    if route == "total" and terms.options.patient_variances == "per-site" and fit.deviance is not None:
        pooled = replace(fit, covariance=fit.covariance - fit.unknown).pooled(terms.layout(fit.sites))
        pooled = pooled.replace(contrast=rounded(pooled.contrast), covariance=tasks.precise(pooled.covariance))
        task = task.replace(pooled=pooled.replace(site_covariance=task.site_covariance))
    task = task.replace(route=route, **fields)
    return Ask(task, state.replace(step=state.step + 1, task=task))


def fit_by_site(terms: Terms, state: State, replies: Replies) -> Ask | Done:
    options, task, structure, series = terms.options, state.task, terms.structure, dict(state.series)
    left_out = state.left_out | _reasons(terms.design, replies, SUMS)
    for site, reply in replies.items():
        if isinstance(output := reply.outputs.get(SUMS), MixedOutput):
            try:
                sums = Sums.read(output, task.coefficients, len(structure))
            except ValueError:
                left_out[site] = "its sums do not fit the model; check that it runs the same version of Wardgate"
                continue
            centre = structure.covariance(task.centres.get(site, task.centre))
            series[site] = Series.around(centre, task.coefficients, sums, output.blur, structure)
    left_out = {site: why for site, why in left_out.items() if site not in series}
    if not series:
        raise troubles.nobody_contributed(left_out)
    state, names, sent = (
        state.replace(series=series, left_out=left_out),
        list(series),
        [one.of for one in series.values()],
    )
    noisy = tuple(name for name in names if not series[name].of.has_slopes)
    network, layout = Network(list(series.values()), structure), terms.layout(len(names))
    troubles.check_estimable(terms, layout, sent)
    shared = options.patient_variances == "shared"
    start = np.broadcast_to(structure.covariance(task.centre), network["centre"].shape) if shared else network["centre"]
    fit = Problem(network, layout, structure, shared, task.residual if noisy else None).solve(start)
    solution, within = fit.solution(network, layout), fit.profile.sites.within
    covariance, errors = solution.covariance, accuracy.by_site(network, fit, terms)
    error = accuracy.of_network(np.where(np.isin(names, noisy), 0, errors), network.patients)
    if noisy:
        noise = sum(own.T @ one.noise(own @ solution.contrast) @ own for own, one in zip(within, sent, strict=True))
        solution = replace(
            solution,
            deviance=None,
            patient=solution.patient if len(noisy) < len(names) else start,
            noise=covariance @ noise @ covariance / solution.residual,
            unknown=covariance @ sum(one.unknown for one in sent) @ covariance,
        )
        error = float(np.hypot(error, accuracy.of_noise(solution, terms)))

    contributions = {
        name: Contribution(patients=one.patients, rows=one.rows, order=0, missing=1, route="by site, with full noise")
        if name in noisy
        else Contribution(patients=one.patients, rows=one.rows, order=1)
        for name, one in zip(names, sent, strict=True)
    }
    shares = network.patients / network.patients.sum()
    average, own = np.tensordot(shares, within, 1), np.tensordot(shares**2, fit.profile.sites.uncertainty, 1)
    result = _result(terms, state, solution, names, contributions, error, site_effects(fit, terms, names)).replace(
        average_contrast=average @ solution.contrast,
        average_covariance=average @ solution.whole_covariance @ average.T + layout.site @ own @ layout.site.T,
        held_back=bool(network.distances(fit.patient)[2].any()),
        converged=fit.slope < STEEP,
    )
    if state.step > 2:
        return _done(_better(result, state.by_site))
    centres = dict(zip(names, map(tasks.precise, structure.coordinates(solution.patient)), strict=True))
    centres = {} if shared else centres
    if noisy:
        is_first = all(getattr(replies[name].outputs[SUMS], "repeat", 1) == 1 for name in names)
        if is_first and len(set(noisy).intersection(terms.design.members)) > 1:
            ask = _next(terms, state.replace(by_site=result), solution, "total")
        else:  # the coefficients allow tighter bounds, and so less noise
            ask = replace(_next(terms, state, solution, "noisy", centres=centres), sites=noisy)
        return replace(ask, provisional=_done(result))
    if result.error <= options.tolerance:
        return _done(result)
    state = state.replace(by_site=result)
    if set(names) <= set(terms.design.members):
        ask = _next(terms, state, solution, "total")
    else:
        ask = replace(_next(terms, state, solution, "closer", centres=centres), sites=tuple(names))
    why = (
        f"The estimates may be up to {result.error:.2g} standard errors from those of the pooled rows, and the "
        f"study's tolerance is {options.tolerance:g}. One more exchange may bring them closer."
    )
    return replace(_done(result), offer=(why, ask))


def fit_from_total(terms: Terms, state: State, replies: Replies) -> Ask | Done:
    task, structure, output = state.task, terms.structure, replies.total(TOTAL, MixedOutput)
    names = [site for site in replies.covered[TOTAL] if site not in terms.design.evaluate_only]
    left_out = dict.fromkeys(_reasons(terms.design, replies, TOTAL), "it is not a member of the network's totals")
    state = state.replace(left_out={site: why for site, why in left_out.items() if site not in names})
    layout, common = terms.layout(len(names)), structure.covariance(task.centre)
    # Where each site has found its own G, the one parameter is their common size.
    own_structure, centre = (Structure(1, "independent"), np.ones((1, 1))) if task.pooled else (structure, common)
    total = Sums.read(output, task.coefficients, len(own_structure) + len(layout.site_structure))
    troubles.check_estimable(terms, layout, [total])
    patient = totals.Level(own_structure, centre, total.patients)
    site = totals.Level(layout.site_structure, layout.site_structure.covariance(task.site_covariance), len(names))
    if total.has_slopes:
        step = totals.score(total, layout, patient, site)
    elif state.has_variances:
        step = totals.under_noise(total, output, layout, patient, site, task.residual)
    else:
        raise troubles.too_small_for_noise()
    solution, own = step.solution, _variances(replies, OWN_VARIANCES, len(structure))
    if task.pooled:
        covariances = structure.covariance(np.array([fit.values for fit in own.values()] or [task.centre]))
        information = np.broadcast_to(np.eye(structure.size), covariances.shape)
        solution = replace(solution, patient=covariances, patient_information=information)
    removable, error = accuracy.of_total(solution, terms, np.append(-task.coefficients, 1), step.moved, state.is_large)
    if terms.options.patient_variances == "per-site":  # sites and network take turns, which converges more slowly
        removable, error = np.inf, 2 * error if task.pooled else max(error, 1)
    if total.has_slopes:
        contribution = Contribution(patients=None, rows=None, order=1, route="in a total")
    else:
        contribution = Contribution(patients=None, rows=None, order=0, missing=1, route="in a total, with full noise")
        removable, error = np.inf, accuracy.of_noise(solution, terms)
    assert state.diagnostics
    patients, visits = _sizes(state.diagnostics.patients), _sizes(state.diagnostics.visits)
    contributions = {name: contribution.replace(patients=patients.get(name), rows=visits.get(name)) for name in names}
    effects = state.by_site.estimates.site_effects if state.by_site else ()
    result = _result(terms, state, solution, list(own), contributions, error, effects)
    done = _done(_better(result, state.by_site))
    tolerance = terms.options.tolerance
    is_settled = removable < WORTH_AN_EXCHANGE * tolerance or (state.is_large and max(error, removable) <= tolerance)
    if is_settled or state.step == MAX_EXCHANGES or (state.by_site and not state.by_site.has_full_noise):
        return done
    if task.pooled:  # the sites' own G's leave with noise, so they start again from the common one
        solution = replace(solution, patient=common[None])
    return replace(_next(terms, state, solution, "total"), provisional=done)


def _better(result: Result, earlier: Result | None) -> Result:
    return earlier.replace(exchanges=result.exchanges) if earlier and earlier.error < result.error else result


def _done(result: Result) -> Done:
    return Done(result, list(result.contributions), left_out=result.left_out)


def _result(
    terms: Terms,
    state: State,
    fit: Solution,
    names: Sequence[str],
    contributions: dict[str, Contribution],
    error: float,
    effects: Sequence[SiteEffect],
) -> Result:
    """`names` has the site of each G. Without them, there is one for all."""
    assert state.diagnostics
    return Result(
        knots=terms.knots,
        diagnostics=state.diagnostics,
        estimates=Estimates.of(fit, terms, names, effects),
        residual=fit.residual,
        patient_covariances=dict(zip(names or [""], fit.patient, strict=True)),
        average_contrast=fit.contrast,
        average_covariance=fit.whole_covariance,
        contributions=contributions,
        left_out=state.left_out,
        error=error,
        held_back=False,
        converged=True,
        exchanges=state.step,
    )
