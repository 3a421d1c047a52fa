"""In a rehearsal: the same model on all of the table's eligible rows."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from wardgate import api
from wardgate.api import modelling, specialised
from wardgate_regression import wording
from wardgate_regression.concluding import in_outcome_units
from wardgate_regression.messages import Fit
from wardgate_regression.models import MAIN, Models
from wardgate_regression.presenting import lines_of

MAX_DISTANCE = 1  # in standard errors; a larger difference from the pooled fit is material


def compare(models: Models, fit: Fit, sites: Mapping[str, api.Site]) -> api.Comparison:
    options, terms, model = models.options, models.terms[MAIN], fit.model
    by_site = [[_eligible(models, rows) for rows in site.cohort.parts.values()] for site in sites.values()]
    weights = model.weights
    if weights:
        treatment = specialised.Glm(
            family="logistic", outcome=weights.treatment, columns=weights.columns, coefficients=weights.coefficients
        )
        model = model.replace(
            weights=weights.replace(coefficients=modelling.fit_pooled(treatment, by_site).coefficients)
        )
    pooled = modelling.fit_pooled(model, by_site, fit.held)
    estimates = dict(zip(terms.labels, (terms.to_data @ in_outcome_units(models, pooled)[0]).tolist(), strict=True))
    distances = {
        ours.term: abs(ours.estimate - estimates[ours.term]) / ours.se
        for ours in fit.coefficients
        if ours.term in estimates
    }
    rows, ratio = [], options.family != "linear"
    for line in lines_of(models, fit, fit.coefficients):
        if line.coefficient:
            term = line.coefficient.term
            on_all_rows = replace(line, coefficient=line.coefficient.replace(estimate=estimates[term]))
            spelled = (modelling.spell_estimate(shown, ratio).split(" (")[0] for shown in (line, on_all_rows))
            rows.append((line.marked_name, *spelled, f"{distances[term]:.3f}"))
    patients = sum(part.patients for parts in by_site for part in parts)
    table = api.Table(
        title=f"Beside the fit on all eligible rows: {wording.measure(models)}",
        columns=("Term", "Network", "All rows", "Distance, in standard errors"),
        rows=tuple(rows),
        notes=(f"All rows are the {api.counted(patients, 'patient')} who have this model's own variables.",),
    )
    summary = {
        "pooled": [{"term": term, "estimate": estimates[term]} for term in distances],
        "largest_distance": max(distances.values(), default=0),
    }
    blocks: list[api.Block] = [table]
    distance = max(distances.values(), default=0)
    if distance > MAX_DISTANCE:
        text = f"An estimate lies {distance:.1f} standard errors from that of the same model on all the eligible rows."
        blocks.insert(0, api.Text(text=text, tone="problem", place="finding"))
    return api.Comparison(blocks, summary)


def _eligible(models: Models, rows: api.Rows) -> api.Rows:
    names, criteria = models.options.variables, models.options.eligibility
    if criteria and len(rows):
        rows = rows.take(np.all([criterion.met_by(rows) for criterion in criteria], axis=0))
    return rows.only(*names).having(*names)
