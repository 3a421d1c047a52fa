"""A site's drafts."""

import numpy as np

from wardgate.api import Answer, Array, Draft, Refusal, Site, Variances, summaries
from wardgate.api.specialised import MixedSums, RandomEffects
from wardgate_peal.exact import complete_rows
from wardgate_peal.messages import OWN_VARIANCES, SUMS, TOTAL, TRIAL, VARIANCES, Task
from wardgate_peal.site_fit import OTHER_RESIDUAL, fit_alone, own_covariance, without_odd_visit
from wardgate_peal.terms import Terms


def describe_and_fit(terms: Terms, task: Task, site: Site) -> Answer:
    """The first exchange. Its variances are the outcome's, the residual one, and then the patients' from each fit."""
    options, rows = terms.options, without_odd_visit(terms, complete_rows(terms.options, site))
    drafts: dict[str, Draft] = {**summaries.drafts(site.cohort, options.variables, "patients")}
    drafts |= summaries.drafts(site.cohort, options.variables, "rows")
    residual, covariance = fit_alone(terms, rows)
    outcome_variance = terms.outcome.evaluate(rows, {}).var() if len(rows) else 0
    values = np.concatenate([[outcome_variance, residual], terms.structure.coordinates(covariance) * residual])
    if options.patient_variances == "per-site":
        residual, covariance_there = fit_alone(terms, rows, OTHER_RESIDUAL * residual)
        values = np.append(values, terms.structure.coordinates(covariance_there) * residual)
    drafts[VARIANCES] = Variances(outcome=options.outcome, values=values)
    drafts[TRIAL] = _sums(terms, task, covariance, terms.structure.patterns[:0]).replace(trial=True)
    return Answer(drafts)


def take_sums(terms: Terms, task: Task, site: Site) -> Answer:
    """Any later exchange."""
    structure, layout = terms.structure, terms.layout(len(terms.design.sites))
    coordinates, shapes = task.covariance_at(site.name), (task.site_covariance.shape, task.coefficients.shape)
    if (coordinates.shape, *shapes) != ((len(structure),), (len(layout.site_structure),), (terms.width - 1,)):
        raise Refusal("The coordinator's task holds no variances that fit this model. Tell the coordinator.")
    covariance, patterns = structure.covariance(coordinates), structure.patterns
    if task.request != "total":
        noisy = _sums(terms, task, covariance, patterns)
        blurred = noisy.replace(blurred=True)
        return Answer({SUMS: {"site": [blurred, noisy], "closer": [blurred], "noisy": [noisy]}[task.request]})

    drafts: dict[str, Draft] = {SUMS: _sums(terms, task, covariance, patterns)} if task.with_site_effects else {}
    if task.network_fit:  # the network then needs only the derivative in the size of each site's own G
        own = own_covariance(terms, complete_rows(terms.options, site), task, covariance)
        covariance, patterns = own, own[None]
        drafts[OWN_VARIANCES] = Variances(outcome=terms.options.outcome, values=structure.coordinates(own))
    used = np.flatnonzero(layout.site.any(axis=1))
    between = layout.site_structure.covariance(task.site_covariance)
    of_site = RandomEffects(
        columns=tuple(terms.columns[position] for position in used),
        covariance=layout.site[used] @ between @ layout.site[used].T,
        patterns=layout.site[used] @ layout.site_structure.patterns @ layout.site[used].T,
    )
    return Answer({**drafts, TOTAL: _sums(terms, task, covariance, patterns).replace(site=of_site)})


def _sums(terms: Terms, task: Task, covariance: Array, patterns: Array) -> MixedSums:
    units = np.outer(terms.random_units, terms.random_units)
    return MixedSums(
        columns=tuple(terms.columns),
        outcome=terms.outcome,
        patient=RandomEffects(columns=terms.random, covariance=covariance * units, patterns=patterns * units),
        coefficients=task.coefficients,
        residual_variance=task.residual,
        clipping=task.clipping,
    )
