"""In a rehearsal: the same model on all of the table's eligible rows."""

from collections.abc import Mapping

import numpy as np

from wardgate import api
from wardgate.api import modelling, specialised
from wardgate_regression import wording
from wardgate_regression.concluding import in_outcome_units
from wardgate_regression.messages import Fit
from wardgate_regression.models import MAIN, Models
from wardgate_regression.presenting import lines_of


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
    patients, ratio = sum(part.patients for parts in by_site for part in parts), options.family != "linear"
    lines, cohorts = lines_of(models, fit, fit.coefficients, fit.thin), [site.cohort for site in sites.values()]
    known = {ours.term: estimates[ours.term] for ours in fit.coefficients if ours.term in estimates}
    return api.Comparison(
        *modelling.beside_pooled(lines, known, wording.measure(models), patients, cohorts, ratio=ratio)
    )


def _eligible(models: Models, rows: api.Rows) -> api.Rows:
    names, criteria = models.options.variables, models.options.eligibility
    if criteria and len(rows):
        rows = rows.take(np.all([criterion.met_by(rows) for criterion in criteria], axis=0))
    return rows.only(*names).having(*names)
