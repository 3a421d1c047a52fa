"""The coordinator's side: a starting point from the first exchange, and the fit from the later ones."""

from collections.abc import Mapping

import numpy as np

from wardgate.api import (
    AnalysisReply,
    Array,
    Ask,
    CrossProductsOutput,
    Design,
    Done,
    VariancesOutput,
    reason_for,
    summaries,
)
from wardgate_peal.accuracy import accuracy
from wardgate_peal.fitting import Fit, Problem
from wardgate_peal.inference import Estimates
from wardgate_peal.knots import network_knots
from wardgate_peal.likelihood import Layout
from wardgate_peal.messages import CENTRE, SUMS, VARIANCES, Contribution, Diagnostics, Result, State, Task
from wardgate_peal.network import Network
from wardgate_peal.options import Options
from wardgate_peal.series import Series
from wardgate_peal.terms import Terms
from wardgate_peal.troubles import check_estimable, nobody_contributed

# The deviance's slope, in standard errors of the variances, above which the optimiser is said to have stopped early.
STEEP = 0.01


def starting_point(options: Options, design: Design, replies: Mapping[str, AnalysisReply]) -> Ask:
    patients = summaries.gather(design, replies, options.variables, "patients")
    visits = summaries.gather(design, replies, options.variables, "rows")
    terms = Terms(options, design, ())
    sizes, rows = (dict(zip(one.sites, one.sizes.tolist(), strict=True)) for one in (patients, visits))
    sent = {
        site: output.values
        for site, reply in replies.items()
        if isinstance(output := reply.outputs.get(VARIANCES), VariancesOutput)
        and output.values.shape == (len(terms.structure) + 1,)
        and output.values[0] > 0
    }
    if not sent:
        knots = options.spline.knots if options.spline else ()
        raise nobody_contributed(Terms(options, design, knots), _reasons(replies, VARIANCES))
    values = np.array(list(sent.values()))
    # Repeated visits tell of the residual variance, and patients of their own.
    repeats = [max(rows.get(site, 0) - sizes.get(site, 0), 1) for site in sent]
    residual = float(np.average(values[:, 0], weights=repeats))
    centre = np.average(values[:, 1:], axis=0, weights=[max(sizes.get(site, 0), 1) for site in sent]) / residual
    task = Task(knots=network_knots(options, design, visits), residual=residual, centre=centre)
    return Ask(task, State(task=task, diagnostics=Diagnostics(patients=patients, visits=visits)))


def _reasons(replies: Mapping[str, AnalysisReply], slot: str) -> dict[str, str]:
    return {
        site: reason_for(reply.withheld.get(slot) or reply.sits_out or "")
        for site, reply in replies.items()
        if slot not in reply.outputs
    }


def _heard(terms: Terms, state: State, replies: Mapping[str, AnalysisReply]) -> State:
    """A third reply replaces a site's second, unless it had to be so blurred or plain that it says less."""
    task, series = state.task, dict(state.series)
    left_out = dict(state.left_out) if task.pooled else _reasons(replies, SUMS)
    for site, reply in replies.items():
        if isinstance(output := reply.outputs.get(SUMS), CrossProductsOutput):
            own = reply.outputs.get(CENTRE)
            centre = own.values if isinstance(own, VariancesOutput) else task.centres.get(site, task.centre)
            try:
                centre = terms.structure.covariance(np.asarray(centre))
                new = Series.read(output, terms, centre, task.pooled, series.get(site))
            except ValueError:
                left_out[site] = "its sums do not fit the model; check that it runs the same version of Wardgate"
                continue
            if site not in series or (new.base_blur < state.errors[site] and (new.order or not series[site].order)):
                series[site] = new
    return state.replace(series=series, left_out={site: why for site, why in left_out.items() if site not in series})


def fit_network(terms: Terms, state: State, replies: Mapping[str, AnalysisReply]) -> Done:
    options, state = terms.options, _heard(terms, state, replies)
    if not state.series:
        raise nobody_contributed(terms, state.left_out)
    names, shared = list(state.series), options.patient_variances == "shared"
    network, layout = Network(list(state.series.values()), terms.structure), terms.layout(len(names))
    check_estimable(terms, layout, network)
    start = network["centre"]
    if shared:  # sites that answered only the second exchange are at an older point
        start = np.broadcast_to(start[np.argmax(network["anchored"])], start.shape)
    fit = Problem(network, layout, terms.structure, shared).solve(start)
    reached = accuracy(network, fit, layout, shared)
    result = _result(terms, state, network, fit, reached.bound)
    if state.second and state.second.error < result.error:
        result = state.second.replace(exchanges=result.exchanges)
    offer = None
    if result.error > options.tolerance and not state.task.pooled:
        centres = dict(zip(names, terms.structure.coordinates(fit.patient), strict=True))
        task = Task(knots=terms.knots, centres=centres, pooled=result.pooled)
        errors = dict(zip(names, reached.by_site.tolist(), strict=True))
        why = (
            f"The estimates may be up to {result.error:.2g} standard errors from those of the pooled rows, and the "
            f"study's tolerance is {options.tolerance:g}. One more exchange usually brings them closer."
        )
        offer = (why, Ask(task, state.replace(task=task, errors=errors, second=result), sites=tuple(names)))
    return Done(result, names, left_out=state.left_out, offer=offer)


def _result(terms: Terms, state: State, network: Network, fit: Fit, error: float) -> Result:
    assert state.diagnostics
    names, layout = list(state.series), terms.layout(len(state.series))
    contrast, covariance = _average_site(fit, layout, network.patients / network.patients.sum())
    return Result(
        knots=terms.knots,
        diagnostics=state.diagnostics,
        estimates=Estimates.of(fit, terms, network, names),
        pooled=fit.pooled(layout),
        residual=fit.profile.residual,
        patient_covariances=dict(zip(names, fit.patient, strict=True)),
        average_contrast=contrast,
        average_covariance=covariance,
        contributions={
            site: Contribution(
                patients=one.patients,
                rows=one.rows,
                order=one.order,
                missing=one.missing,
                blurred=one.base_blur + one.slope_blur + one.matrix_blur > 0,
            )
            for site, one in state.series.items()
        },
        left_out=state.left_out,
        error=error,
        held_back=bool(network.distances(fit.patient)[2].any()),
        converged=fit.slope < STEEP,
        exchanges=3 if state.task.pooled else 2,
    )


def _average_site(fit: Fit, layout: Layout, shares: Array) -> tuple[Array, Array]:
    profile = fit.profile
    within, own = np.tensordot(shares, profile.sites.within, 1), np.tensordot(shares**2, profile.sites.uncertainty, 1)
    return within @ profile.contrast, within @ profile.covariance @ within.T + layout.site @ own @ layout.site.T
