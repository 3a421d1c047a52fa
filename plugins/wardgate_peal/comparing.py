"""The same model on the pooled rows, which only a rehearsal holds."""

from collections.abc import Mapping

import numpy as np

from wardgate.api import Block, Comparison, Site, Table, Text
from wardgate.api.formatting import decimals_for, fixed
from wardgate_peal.exact import ExactLikelihood, complete_rows, products_of
from wardgate_peal.fitting import Problem
from wardgate_peal.inference import Estimates, site_effects
from wardgate_peal.messages import Result
from wardgate_peal.presenting import estimate_entries, two_figures, variance_rows, variance_text
from wardgate_peal.terms import Terms

POOLED_TOLERANCE = 1e-3  # in standard errors of the variances, which moves a fixed effect by far less


def pooled_fit(terms: Terms, result: Result, sites: Mapping[str, Site]) -> Estimates:
    """Of every site's rows, whether or not it contributed. It starts from the network's fit."""
    rows = {name: complete_rows(terms.options, site) for name, site in sites.items()}
    names = [name for name in rows if len(rows[name])]
    likelihood, layout = ExactLikelihood([products_of(terms, rows[name]) for name in names]), terms.layout(len(names))
    problem = Problem(likelihood, layout, terms.structure, terms.options.patient_variances == "shared")
    start, site = np.array([result.patient_covariance(name) for name in names]), result.site_covariance(terms)
    optimum = problem.solve(start, site if len(site) == layout.site_structure.size else None, POOLED_TOLERANCE)
    fit = problem.solution(optimum)
    return Estimates.of(fit, terms, names, site_effects(fit, optimum.profile.sites, terms, names))


def compare(terms: Terms, result: Result, sites: Mapping[str, Site]) -> Comparison:
    ours, pooled = result.estimates, pooled_fit(terms, result, sites)
    distance = ours.distance(pooled)
    effects = []
    for effect, exact in zip(ours.fixed, pooled.fixed, strict=True):
        if effect.term not in ours.unknown:
            values = (effect.estimate, exact.estimate, effect.se, exact.se)
            gap = fixed(abs(effect.estimate - exact.estimate) / exact.se, decimals_for(max(distance, 1e-6)))
            cells = (fixed(value, decimals_for(exact.se, 4)) for value in values)
            effects.append((terms.in_words(effect.term), *cells, gap))
    exact_variances = variance_rows(terms, pooled)
    variances = tuple(
        (level, name, variance_text(name, value, 4), variance_text(name, exact_variances[level, name], 4))
        for (level, name), value in variance_rows(terms, ours).items()
        if (level, name) in exact_variances
    )
    text = (
        f"The largest distance from the fit to all sites' pooled rows is {two_figures(distance)} standard "
        f"errors. From the sums alone it was estimated to be at most {two_figures(result.error)}."
    )
    columns = ("Term", "Estimate", "Pooled", "Standard error", "Pooled", "Distance, in standard errors")
    blocks: list[Block] = [
        Text(text=text, tone="problem", place="finding") if distance > terms.options.tolerance else Text(text=text),
        Table(title="Fixed effects beside the pooled fit", columns=columns, rows=tuple(effects)),
        Table(
            title="Variances beside the pooled fit", columns=("Level", "Quantity", "Estimate", "Pooled"), rows=variances
        ),
    ]
    return Comparison(blocks, {"pooled": {**estimate_entries(pooled), "distance": distance}})
