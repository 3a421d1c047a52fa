"""The tasks: the point at which sites take their sums, and the bounds for those that get full noise."""

import math

import numpy as np

from wardgate.api import Array, Number, Rows, rounded
from wardgate.api.specialised import Clipping, random_effects
from wardgate_peal.exact import products_of
from wardgate_peal.messages import Task
from wardgate_peal.site_fit import usual_covariance
from wardgate_peal.terms import Terms

# Guesses for where no site is large enough to tell. The outcome's range is 4 on this scale.
USUAL_VARIANCE, USUAL_VISITS, USUAL_SITE_SHARE = 0.5, 6.0, 0.1
SYNTHETIC_PATIENTS, MAX_VISITS = 64, 64
HEADROOM = 1.2  # over a typical synthetic patient's part
RESIDUAL_SDS = 2  # where residuals are clipped


def six_figures(values: Array) -> Array:
    """Of the largest. A task is rounded, so that it is the same on every computer."""
    return rounded(values, 5 - math.floor(math.log10(np.abs(values).max(initial=0) or 1)))


def usual_site_covariance(terms: Terms, relative_variance: float, share: float = USUAL_SITE_SHARE) -> Array:
    """This share of the outcome's variance lies between sites' intercepts, and little in their slopes."""
    layout = terms.layout(len(terms.design.sites))
    return np.diag(np.where(layout.site[0] == 1, share, 0.02) * relative_variance)


def first_task(terms: Terms) -> Task:
    residual = USUAL_VARIANCE / 2
    site = usual_site_covariance(terms, USUAL_VARIANCE / residual)
    return task_at(
        terms, residual, usual_covariance(terms), site, np.zeros(terms.width - 1), USUAL_VARIANCE, USUAL_VISITS
    )


def task_at(
    terms: Terms, residual: float, patient: Array, site: Array, coefficients: Array, variance: float, visits: float
) -> Task:
    """`patient` and `site` are the two covariances, `variance` is the outcome's, and `visits` is a patient's mean."""
    layout, max_rows = terms.layout(len(terms.design.sites)), min(max(math.ceil(1.25 * visits), 2), MAX_VISITS)
    if site.shape != (layout.site.shape[1],) * 2:  # fitted to one site alone
        site = usual_site_covariance(terms, variance / residual)
    columns = _typical_columns(terms, patient, max_rows)
    # A patient's residuals hold their site's effects too. At first, nothing of the outcome is explained.
    unexplained = (residual if coefficients[1:].any() else variance) + residual * np.abs(site).sum() * columns[0] ** 2
    # A site's information is at most 1 ÷ its variance, or else that of a few dozen patients.
    information = 1 / np.sqrt(site.diagonal() + 1 / (50 * (columns @ np.abs(layout.site[:-1])) ** 2))
    clipping = Clipping(
        columns=six_figures(columns),
        residual=float(six_figures(np.array(RESIDUAL_SDS * math.sqrt(unexplained)))),
        site_traces=six_figures(layout.site_structure.traces(np.outer(information, information))),
        max_rows=max_rows,
    )
    return Task(
        knots=terms.knots,
        residual=float(six_figures(np.array(residual))),
        patient_covariance=six_figures(terms.structure.coordinates(patient)),
        site_covariance=six_figures(layout.site_structure.coordinates(site)),
        coefficients=rounded(coefficients),
        clipping=clipping,
    )


def _typical_columns(terms: Terms, covariance: Array, visits: int) -> Array:
    """√(x′V⁻¹x) for each column, from synthetic patients who are spread over the study's ranges and levels."""
    rng, variables, values = np.random.default_rng(0), terms.design.variables, {}
    for name in terms.options.variables:
        variable = variables[name]
        if isinstance(variable, Number):
            own = rng.uniform(*variable.range, SYNTHETIC_PATIENTS * (visits if name == terms.options.time else 1))
        else:
            own = rng.integers(len(variable.levels), size=SYNTHETIC_PATIENTS).astype(np.uint8)
        values[name] = own if name == terms.options.time else own.repeat(visits)
    patient = np.arange(SYNTHETIC_PATIENTS, dtype=np.uint64).repeat(visits)
    rows = Rows(variables, values, patient, patient, np.arange(len(patient)))
    squares = random_effects.PatientEffects(products_of(terms, rows), covariance).squares(np.eye(terms.width)[:-1])
    typical = np.sqrt(squares.sum(axis=1) / np.count_nonzero(squares, axis=1).clip(1))
    return HEADROOM * np.where(typical > 0, typical, typical[0])
