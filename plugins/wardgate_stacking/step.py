"""One penalised step of a logistic regression, from a gradient and Hessian that carry noise."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from wardgate import api
from wardgate_stacking.logistic import fit_logistic

# The priors are Student's t, so that a term with a plainly large effect escapes the penalty (Gelman and others, 2008).
_DEGREES_OF_FREEDOM = 3
_REWEIGHTINGS = 10
_NODES = 15  # of Gauss–Hermite quadrature, in each of two directions


@dataclass(frozen=True)
class Sums:
    """The log-likelihood near the coefficients `at`. The first column is the intercept."""

    gradient: api.Array
    hessian: api.Array
    gradient_noise: api.Array  # variances
    hessian_noise: api.Array
    at: api.Array

    def moved_to(self, coefficients: api.Array) -> "Sums":
        """At fitted coefficients, whose own intercept and slope need no change."""
        gradient = self.gradient - self.hessian @ (coefficients - self.at)
        fitted = np.column_stack([np.eye(len(gradient))[0], coefficients])
        explained = self.hessian @ fitted @ np.linalg.pinv(fitted.T @ self.hessian @ fitted) @ fitted.T @ gradient
        return replace(self, gradient=gradient - explained, at=coefficients)

    def along(self, columns: api.Array) -> "Sums":
        """For new columns that are combinations of these."""
        squares = columns**2
        noise = squares.T @ self.gradient_noise, squares.T @ self.hessian_noise @ squares
        return Sums(columns.T @ self.gradient, columns.T @ self.hessian @ columns, *noise, np.zeros(columns.shape[1]))

    def positive(self) -> api.Array:
        """The Hessian, with no direction weaker than its noise could make it. The intercept's sums stay as they are."""
        weight = max(self.hessian[0, 0], np.sqrt(self.hessian_noise[0, 0]), 1e-9)
        first = np.append(weight, self.hessian[0, 1:])
        hessian, noise = np.outer(first, first) / weight, self.hessian_noise[1:, 1:]
        unit = (noise.diagonal() + 1e-12) ** 0.25
        units = np.outer(unit, unit)
        strengths, directions = np.linalg.eigh((self.hessian - hessian)[1:, 1:] / units)
        # Noise of SD s spreads the eigenvalues of a matrix of order n over ±2s√n (Wigner). Few reach 1.5s√n.
        floor = 1.5 * np.sqrt((noise / units**2).sum(axis=1) @ directions**2)
        hessian[1:, 1:] += directions * np.maximum(strengths, floor) @ directions.T * units
        return hessian

    def solve(self, precisions: api.Array) -> api.Array:
        """The step under normal priors centred on no change."""
        hessian = self.positive()
        return np.linalg.solve(hessian + np.diag(precisions * self.inflation(hessian)), self.gradient)

    def inflation(self, hessian: api.Array) -> api.Array:
        """A sum's variance with its noise, over that without. Its prior weighs so much more against it."""
        return 1 + self.gradient_noise / np.maximum(hessian.diagonal(), 1e-9)


class Step(NamedTuple):
    coefficients: api.Array
    change: float  # the root mean square by which the step moves the patients' log-odds


def penalised_step(sums: Sums, centres: api.Array, scales: api.Array) -> Step:
    """Each coefficient's prior has a centre and a scale. With a scale of zero it stays at the centre."""
    free = np.flatnonzero(scales)
    at, centre, scale = sums.at[free], centres[free], scales[free]
    sums = replace(sums.along(np.eye(len(scales))[:, free]), at=at)
    hessian = sums.positive()
    inflation, variances = sums.inflation(hessian), scale**2
    for _ in range(_REWEIGHTINGS):  # EM, with the t as a mixture of normals
        precisions = inflation / variances
        covariance = np.linalg.inv(hessian + np.diag(precisions))
        gradient = sums.gradient - precisions * (at - centre)
        step = covariance @ gradient
        squares = (at + step - centre) ** 2 + np.minimum(inflation * covariance.diagonal(), variances)
        variances = (_DEGREES_OF_FREEDOM * scale**2 + squares) / (_DEGREES_OF_FREEDOM + 1)
    coefficients = centres.copy()
    measured = sums.hessian.copy()
    measured[0, 0] = hessian[0, 0]
    coefficients[free] = at + _beyond_quadratic(step, at, gradient, measured, hessian - measured + np.diag(precisions))
    return Step(coefficients, float(np.sqrt(max(step @ measured @ step, 0) / hessian[0, 0])))


def _beyond_quadratic(
    step: api.Array, at: api.Array, gradient: api.Array, hessian: api.Array, penalty: api.Array
) -> api.Array:
    """Newton's step ignores that a risk is convex in its log-odds, and so leaves the mean risk too high.

    This fits the intercept, the present log-odds and the step again, on stand-in patients who have the same sums.
    """
    directions = np.column_stack([np.eye(len(step))[0], at, step])
    moments = directions.T @ hessian @ directions / hessian[0, 0]
    means = moments[0, 1:]
    variances, axes = np.linalg.eigh(moments[1:, 1:] - np.outer(means, means))
    nodes, masses = np.polynomial.hermite_e.hermegauss(_NODES)
    grid = np.stack(np.meshgrid(nodes, nodes), axis=-1).reshape(-1, 2)
    columns = np.column_stack([np.ones(len(grid)), means + grid * np.sqrt(variances.clip(0)) @ axes.T])
    log_odds = columns[:, 1].clip(-15, 15)
    risks = api.sigmoid(log_odds)
    patients = hessian[0, 0] * np.outer(masses, masses).ravel() / masses.sum() ** 2 / (risks * (1 - risks))
    totals = columns.T @ (patients * risks) + directions.T @ gradient
    penalty = directions.T @ penalty @ directions + 1e-6 * np.eye(3)
    return directions @ fit_logistic(columns, log_odds, patients, totals, penalty)
