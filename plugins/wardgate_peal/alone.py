"""A site's fits to its own patients."""

import numpy as np

from wardgate.api import Array, Rows, random_effects
from wardgate_peal.fitting import Pooled, Problem, Roots
from wardgate_peal.likelihood import Layout, independent_columns
from wardgate_peal.patients import Exact, products_of
from wardgate_peal.structure import Structure, inverse_where_known
from wardgate_peal.terms import Terms

# The variances leave with noise, so they need not be exact.
ROUGHLY_FLAT = 0.02
MIN_VARIANCE = 1e-8
# With per-site variances a site also fits at this share of its residual variance, since the network's will differ.
OTHER_RESIDUAL = 0.75


def usual_covariance(terms: Terms) -> Array:
    """A G to start from where nothing is known."""
    variances = np.append(1, np.full(terms.structure.size - 1, 0.1)) / terms.random_units**2
    return terms.structure.matrix(terms.structure.coordinates(np.diag(variances)))


def fit_alone(terms: Terms, rows: Rows, residual: float | None = None) -> tuple[float, Array]:
    """The residual variance and G, or a guess where the rows cannot give them, since a failure would tell on the site.

    Columns that are constant or collinear at this site are left out. `residual` holds that variance fixed.
    """
    guess = max(float(terms.outcome.evaluate(rows, {}).var()) / 2 if len(rows) else 0, MIN_VARIANCE)
    if len(rows) <= rows.patients + 1:
        return guess, usual_covariance(terms)
    products, structure = products_of(terms, rows), terms.structure
    every, kept = np.eye(terms.width), independent_columns(products.plain)
    if terms.width - 1 not in kept or len(rows) <= len(kept) + len(structure):
        return guess, usual_covariance(terms)
    layout = Layout(every[:, kept[:-1]], every[-1], every[:, :0], Structure(0, "independent"), restricted=True)
    start = structure.apply(inverse_where_known, products.zz.sum(axis=-1) / len(rows))
    try:
        fit = Problem(Exact([products]), layout, structure, residual=residual).solve(start[None], flat=ROUGHLY_FLAT)
    except np.linalg.LinAlgError:
        return guess, usual_covariance(terms)
    return fit.profile.residual, fit.patient[0]


def own_covariance(terms: Terms, rows: Rows, pooled: Pooled, residual: float, start: Array) -> Array:
    """The G that best fits this site, given the network's other parameters."""
    from scipy.optimize import minimize

    if not len(rows):
        return start
    site, layout = Exact([products_of(terms, rows)]), terms.layout(pooled.sites)
    between = layout.site_structure.matrix(pooled.site_covariance)
    weight = np.outer(pooled.contrast, pooled.contrast) / residual + pooled.covariance * layout.restricted
    roots = Roots(terms.structure, start[None], site.information(start[None]), site.patients)

    def objective(point: Array) -> tuple[float, Array]:
        evaluated = site.at(roots.covariances(point))
        effects = random_effects.SiteEffects(evaluated.sums, layout.site, between)
        deviance = evaluated.log_determinant + effects.log_determinant + (weight * effects.sums).sum()
        return float(deviance), roots.gradient(point, evaluated.gradient(effects.spread(weight)))

    best = minimize(objective, roots.start, jac=True, method="L-BFGS-B", options={"gtol": 1e-4, "ftol": 1e-13})
    return roots.covariances(best.x)[0]
