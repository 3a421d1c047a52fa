"""A site's fits to its own patients."""

import numpy as np

from wardgate.api import Array, Rows
from wardgate.api.specialised import random_effects
from wardgate_peal.exact import ExactLikelihood, products_of
from wardgate_peal.fitting import Parametrisation, Problem
from wardgate_peal.likelihood import Layout, independent_columns
from wardgate_peal.messages import Task
from wardgate_peal.structure import Structure, inverse_where_known
from wardgate_peal.terms import Terms

# In standard errors. The variances leave with more noise than this.
OWN_TOLERANCE = 0.05
MIN_VARIANCE = 1e-8
# With per-site variances a site also fits at this share of its residual variance, since the network's will differ.
OTHER_RESIDUAL = 0.75


def usual_covariance(terms: Terms) -> Array:
    """A G to start from where nothing is known."""
    variances = np.append(1, np.full(terms.structure.size - 1, 0.1)) / terms.random_units**2
    return terms.structure.matrix(terms.structure.coordinates(np.diag(variances)))


def without_odd_visit(terms: Terms, rows: Rows) -> Rows:
    """Less any patient who changes more between visits than all the others together.

    The site's residual variance would be theirs, by more than the gate's noise covers.
    """
    if not len(rows):
        return rows
    outcomes = rows.values[terms.options.outcome]
    means = rows.per_patient(outcomes) / np.bincount(rows.patient)
    changes = rows.per_patient((outcomes - means[rows.patient]) ** 2)
    return rows.take((changes <= changes.sum() / 2)[rows.patient])


def fit_alone(terms: Terms, rows: Rows, residual: float | None = None) -> tuple[float, Array]:
    """The residual variance and G, or a guess where the rows cannot give them, since a failure would tell on the site.

    Columns that are constant or collinear at this site are left out. `residual` holds that variance fixed.
    """
    guess = max(float(terms.outcome.evaluate(rows, {}).var()) / 2 if len(rows) else 0, MIN_VARIANCE)
    if len(rows) <= rows.patients + 1:
        return guess, usual_covariance(terms)
    products, structure = products_of(terms, rows), terms.structure
    identity, kept = np.eye(terms.width), independent_columns(products.plain)
    if terms.width - 1 not in kept or len(rows) <= len(kept) + len(structure):
        return guess, usual_covariance(terms)
    layout = Layout(identity[:, kept[:-1]], identity[-1], identity[:, :0], Structure(0, "independent"), restricted=True)
    start = structure.apply(inverse_where_known, products.zz.sum(axis=-1) / len(rows))
    try:
        problem = Problem(ExactLikelihood([products]), layout, structure, residual=residual)
        optimum = problem.solve(start[None], tolerance=OWN_TOLERANCE)
    except np.linalg.LinAlgError:
        return guess, usual_covariance(terms)
    return optimum.profile.residual, optimum.patient[0]


def own_covariance(terms: Terms, rows: Rows, task: Task, start: Array) -> Array:
    """The G that best fits this site, given the network's other parameters."""
    from scipy.optimize import minimize

    if not len(rows) or not task.network_fit:
        return start
    fit, likelihood = task.network_fit, ExactLikelihood([products_of(terms, rows)])
    layout = terms.layout(fit.sites)
    between = layout.site_structure.matrix(task.site_covariance)
    weight = np.outer(fit.contrast, fit.contrast) / task.residual + fit.covariance * layout.restricted
    parameters = Parametrisation(terms.structure, start[None], likelihood.information(start[None]), likelihood.patients)

    def objective(point: Array) -> tuple[float, Array]:
        evaluated = likelihood.at(parameters.covariances(point))
        effects = random_effects.SiteEffects(evaluated.sums, layout.site, between)
        deviance = evaluated.log_determinant + effects.log_determinant + (weight * effects.sums).sum()
        return float(deviance), parameters.gradient(point, evaluated.gradient(effects.spread(weight)))

    best = minimize(objective, parameters.start, jac=True, method="L-BFGS-B", options={"gtol": 1e-4, "ftol": 1e-13})
    return parameters.covariances(best.x)[0]
