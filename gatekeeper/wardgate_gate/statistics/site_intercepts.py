"""One site's part of a likelihood, with its own intercept profiled out (fixed) or integrated out (random).

These are not sums over patients: with few members, their totals could be solved for each site's size and events. So
the site's own intercept is worked out as if it had a secret few more or fewer of each.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from wardgate_gate.arrays import Array, weighted_products
from wardgate_gate.models.families import Derivatives
from wardgate_gate.protection.blocks import COUNT_SD
from wardgate_gate.statistics.context import Context
from wardgate_gate.statistics.sample import Sample

AtIntercept = Callable[[float | Array], Derivatives]
_NODES, _NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(11)
# Up to so many members, a site's size and events get a count's full noise. Beyond, there are two unknowns for each
# member and only a few jittered moments to solve them from, and the noise falls with the square of their number.
FEW_MEMBERS = 4
_NEWTON_STEPS = 20  # then bisection, since Newton's method crawls where the cap holds back most rows


@dataclass(frozen=True)
class SiteNoise:
    size: float = 1  # multiplies the site's log-likelihood for its intercept
    events: float = 0  # is added to that intercept's score
    variance: float = 0  # of `events`

    @classmethod
    def draw(cls, context: Context, sample: Sample, outcome: str, unit: float) -> "SiteNoise":
        """The same in every round. `unit` is what one event adds to a score. Figures by site have noise enough."""
        if context.route != "total" or not sample.rows.patients:
            return cls()
        sd = COUNT_SD * min(1, FEW_MEMBERS / max(context.members, 1)) ** 2
        labels = [f"site size\0{sample.shared}", f"site events\0{sample.shared}\0{outcome}"]
        size, events = sd * context.noise.normals(labels, np.array([1, 1]))
        return cls(math.exp(size / (sample.rows.patients + sd)), events * unit, (sd * unit) ** 2)


def shifted(derivatives: Callable[[Array, Array], Derivatives], y: Array, eta: Array) -> AtIntercept:
    """The rows' derivatives at an intercept or, for a column of intercepts, at each in turn."""

    def at(intercept: float | Array) -> Derivatives:
        if isinstance(intercept, np.ndarray):
            return derivatives(np.tile(y, len(intercept)), (eta + intercept).ravel())
        return derivatives(y, eta + intercept)

    return at


def information(design: Array, weights: Array, rows: Derivatives) -> Array:
    """For the columns, and then the further parameters."""
    of_columns = weighted_products(design, weights * rows.weight)
    if not rows.cross.shape[1]:
        return of_columns
    cross = design.T @ (weights[:, None] * rows.cross)
    return np.block([[of_columns, cross], [cross.T, np.tensordot(weights, rows.further_weight, 1)]])


def score(design: Array, weights: Array, rows: Derivatives) -> Array:
    return np.concatenate([(weights * rows.score) @ design, weights @ rows.further_score])


def mode(at: AtIntercept, weights: Array, precision: float, noise: SiteNoise) -> tuple[float, float]:
    """The likeliest intercept and the curvature there, by Newton's method within a shrinking bracket."""
    intercept, low, high = 0.0, -40.0, 40.0
    for step in range(100):
        rows = at(intercept)
        slope = noise.size * (weights @ rows.score) + noise.events - precision * intercept
        curvature = noise.size * (weights @ rows.weight) + precision + 1e-12
        if slope**2 < 1e-12 * curvature or high - low < 1e-9:
            break
        low, high = (intercept, high) if slope > 0 else (low, intercept)
        proposed = intercept + slope / curvature
        intercept = proposed if low < proposed < high and step < _NEWTON_STEPS else (low + high) / 2
    return intercept, curvature


def integrated(
    at: AtIntercept, design: Array, weights: Array, variance: float, noise: SiteNoise
) -> tuple[Array, Array, Array]:
    """The score and information, with the intercepts' variance last; and the site's precision.

    By adaptive Gauss–Hermite quadrature (Liu and Pierce, 1994) and Louis's (1982) identity.
    """
    centre, curvature = mode(at, weights, 1 / variance, noise)
    intercepts = centre + _NODES / math.sqrt(curvature)
    fields = (
        field.reshape(len(_NODES), len(weights), *field.shape[1:]) for field in vars(at(intercepts[:, None])).values()
    )
    nodes = Derivatives(*fields)
    logs = noise.size * (nodes.likelihood @ weights) + noise.events * intercepts
    logs += (_NODES**2 - intercepts**2 / variance) / 2
    posterior = _NODE_WEIGHTS * np.exp(logs - logs.max())
    posterior /= posterior.sum()
    of_rows = information(design, weights, Derivatives(*(field.T.dot(posterior).T for field in vars(nodes).values())))
    means = of_rows[0] / max(of_rows[0, 0], 1e-100)
    scores = np.hstack([nodes.score * weights @ design, weights @ nodes.further_score])
    scores += ((noise.size - 1) * scores[:, :1] + noise.events) * means
    scores = np.column_stack([scores, (intercepts**2 / variance - 1) / (2 * variance)])
    complete = np.zeros((len(means) + 1, len(means) + 1))
    complete[:-1, :-1] = of_rows + (noise.size - 1) * of_rows[0, :, None] * means
    complete[-1, -1] = (posterior @ intercepts**2 / variance - 0.5) / variance**2
    deviations = scores - posterior @ scores
    precision = (1 - 1 / (variance * curvature)) / variance  # of the site's own estimate of the mean intercept
    observed = complete - deviations.T @ (posterior[:, None] * deviations)
    return posterior @ scores, observed, np.array([precision, precision**2])


def differences(residual: float, variance: float, noise: SiteNoise) -> Array:
    """The site's part of a score test of whether sites differ, from its sum of residuals and that sum's variance."""
    residual, variance = noise.size * residual + noise.events, noise.size * variance
    spread = noise.size * variance + noise.variance
    damped = np.array([residual**2, residual * variance, variance**2, spread]) / (spread + 1)
    return np.array([*damped, (2 * spread**2 + spread) / (spread + 1) ** 2, residual, variance])
