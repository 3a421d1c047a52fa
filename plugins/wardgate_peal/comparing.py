"""The same model on the pooled rows, which only a rehearsal holds."""

from collections.abc import Mapping

import numpy as np

from wardgate.api import Block, Comparison, Site, Table, Text
from wardgate_peal import figures
from wardgate_peal.fitting import FLAT, Problem
from wardgate_peal.inference import Estimates, site_effects
from wardgate_peal.messages import Result
from wardgate_peal.patients import Exact, complete_rows, products_of
from wardgate_peal.presenting import decimals_for, estimate_entries, fixed, rough, variance_rows, variance_text
from wardgate_peal.terms import Terms


def pooled_fit(terms: Terms, result: Result, sites: Mapping[str, Site]) -> Estimates:
    """Of every site's rows, whether or not it contributed."""
    rows = {name: its for name, site in sites.items() if len(its := complete_rows(terms.options, site))}
    exact, layout = Exact([products_of(terms, its) for its in rows.values()]), terms.layout(len(rows))
    problem = Problem(exact, layout, terms.structure, terms.options.patient_variances == "shared")
    start, site = np.array([result.patient_covariance(name) for name in rows]), result.site_covariance(terms)
    between = site if len(site) == layout.site_structure.size else None
    fit = problem.solve(start, between, flat=FLAT * 10)
    return Estimates.of(fit.solution(exact, layout), terms, list(rows), site_effects(fit, terms, list(rows)))


def compare(terms: Terms, result: Result, sites: Mapping[str, Site]) -> Comparison:
    ours, pooled = result.estimates, pooled_fit(terms, result, sites)
    distance = ours.distance(pooled)
    effects = tuple(
        (
            mine.term,
            *(fixed(value, decimals_for(its.se, 4)) for value in (mine.estimate, its.estimate, mine.se, its.se)),
            fixed(abs(mine.estimate - its.estimate) / its.se, decimals_for(max(distance, 1e-6))),
        )
        for mine, its in zip(ours.fixed, pooled.fixed, strict=True)
        if mine.term not in ours.unknown
    )
    theirs = variance_rows(pooled)
    variances = tuple(
        (*key, variance_text(key[1], value, 4), variance_text(key[1], theirs[key], 4))
        for key, value in variance_rows(ours).items()
        if key in theirs
    )
    text = (
        f"The largest distance from the fit to all sites' pooled rows is {rough(distance)} standard "
        f"errors. From the sums alone it was estimated to be at most {rough(result.error)}."
    )
    columns = ("Term", "Estimate", "Pooled", "Standard error", "Pooled", "Distance, in standard errors")
    blocks: list[Block] = [
        Text(text=text),
        Table(title="Fixed effects beside the pooled fit", columns=columns, rows=effects),
        figures.forest(terms, {"From the sites' sums": ours, "Pooled rows": pooled}, "Both fits"),
        Table(
            title="Variances beside the pooled fit", columns=("Level", "Quantity", "Estimate", "Pooled"), rows=variances
        ),
    ]
    return Comparison(blocks, {"pooled": {**estimate_entries(pooled), "distance": distance}})
