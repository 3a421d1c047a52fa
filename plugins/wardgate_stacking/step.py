"""One penalised step of a logistic regression, from a gradient and Hessian that carry noise."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from wardgate import api

# The priors are Student's t, so that a term with a plainly large effect escapes the penalty (Gelman and others, 2008).
_DEGREES_OF_FREEDOM = 3
_REWEIGHTINGS = 10
_NODES = 15  # of Gauss–Hermite quadrature, in each of two directions


@dataclass(frozen=True)
class Derivatives:
    """Of the log-likelihood, at `coefficients`. `hessian` is X′WX, and its first column is the intercept."""

    gradient: api.Array
    hessian: api.Array
    gradient_noise: api.Array  # variances
    hessian_noise: api.Array
    coefficients: api.Array

    def moved_to(self, coefficients: api.Array) -> "Derivatives":
        """At fitted coefficients, whose own intercept and slope need no change."""
        gradient = self.gradient - self.hessian @ (coefficients - self.coefficients)
        fitted = np.column_stack([np.eye(len(gradient))[0], coefficients])
        explained = self.hessian @ fitted @ np.linalg.pinv(fitted.T @ self.hessian @ fitted) @ fitted.T @ gradient
        return replace(self, gradient=gradient - explained, coefficients=coefficients)

    def projected(self, columns: api.Array) -> "Derivatives":
        """For new columns that are combinations of these."""
        squares = columns**2
        noise = squares.T @ self.gradient_noise, squares.T @ self.hessian_noise @ squares
        return Derivatives(
            columns.T @ self.gradient, columns.T @ self.hessian @ columns, *noise, np.zeros(columns.shape[1])
        )

    def definite_hessian(self) -> api.Array:
        """The Hessian, with no direction weaker than its noise could make it. The intercept's sums stay as they are."""
        # Take out the intercept's part, and floor the eigenvalues of the rest in units of its noise.
        weight = max(self.hessian[0, 0], np.sqrt(self.hessian_noise[0, 0]), 1e-9)
        first = np.append(weight, self.hessian[0, 1:])
        hessian, noise = np.outer(first, first) / weight, self.hessian_noise[1:, 1:]
        unit = (noise.diagonal() + 1e-12) ** 0.25
        units = np.outer(unit, unit)
        eigenvalues, directions = np.linalg.eigh((self.hessian - hessian)[1:, 1:] / units)
        # Noise of SD s spreads the eigenvalues of a matrix of order n over ±2s√n (Wigner). Few reach 1.5s√n.
        floor = 1.5 * np.sqrt((noise / units**2).sum(axis=1) @ directions**2)
        hessian[1:, 1:] += directions * np.maximum(eigenvalues, floor) @ directions.T * units
        return hessian

    def solve(self, precisions: api.Array) -> api.Array:
        """The step under normal priors centred on no change."""
        hessian = self.definite_hessian()
        return np.linalg.solve(hessian + np.diag(precisions * self.noise_inflation(hessian)), self.gradient)

    def noise_inflation(self, hessian: api.Array) -> api.Array:
        """For each entry of the gradient, its variance with the noise over that without. It multiplies the penalty."""
        return 1 + self.gradient_noise / np.maximum(hessian.diagonal(), 1e-9)


class Step(NamedTuple):
    coefficients: api.Array
    change: float  # the root mean square by which the step moves the patients' log-odds


def penalised_step(derivatives: Derivatives, centres: api.Array, scales: api.Array) -> Step:
    """Each coefficient's prior has a centre and a scale. With a scale of zero it stays at the centre."""
    free = np.flatnonzero(scales)
    current, centre, scale = derivatives.coefficients[free], centres[free], scales[free]
    derivatives = replace(derivatives.projected(np.eye(len(scales))[:, free]), coefficients=current)
    hessian = derivatives.definite_hessian()
    inflation, variances = derivatives.noise_inflation(hessian), scale**2
    for _ in range(_REWEIGHTINGS):  # EM, with the t as a mixture of normals
        precisions = inflation / variances
        covariance = np.linalg.inv(hessian + np.diag(precisions))
        gradient = derivatives.gradient - precisions * (current - centre)
        step = covariance @ gradient
        squares = (current + step - centre) ** 2 + np.minimum(inflation * covariance.diagonal(), variances)
        variances = (_DEGREES_OF_FREEDOM * scale**2 + squares) / (_DEGREES_OF_FREEDOM + 1)
    coefficients = centres.copy()
    measured = derivatives.hessian.copy()
    measured[0, 0] = hessian[0, 0]
    penalty = hessian - measured + np.diag(precisions)
    coefficients[free] = current + _beyond_quadratic(step, current, gradient, measured, penalty)
    return Step(coefficients, float(np.sqrt(max(step @ measured @ step, 0) / hessian[0, 0])))


def _beyond_quadratic(
    step: api.Array, current: api.Array, gradient: api.Array, hessian: api.Array, penalty: api.Array
) -> api.Array:
    """Newton's step ignores that a risk is convex in its log-odds, and so leaves the mean risk too high.

    This fits the intercept, the present log-odds and the step again, on stand-in patients who have the same sums:
    the nodes of a bivariate normal distribution of the log-odds and the step.
    """
    directions = np.column_stack([np.eye(len(step))[0], current, step])
    moments = directions.T @ hessian @ directions / hessian[0, 0]
    means = moments[0, 1:]
    variances, axes = np.linalg.eigh(moments[1:, 1:] - np.outer(means, means))
    nodes, masses = np.polynomial.hermite_e.hermegauss(_NODES)
    grid = np.stack(np.meshgrid(nodes, nodes), axis=-1).reshape(-1, 2)
    columns = np.column_stack([np.ones(len(grid)), means + grid * np.sqrt(variances.clip(0)) @ axes.T])
    log_odds = columns[:, 1].clip(-15, 15)
    risks = api.modelling.sigmoid(log_odds)
    patients = hessian[0, 0] * np.outer(masses, masses).ravel() / masses.sum() ** 2 / (risks * (1 - risks))
    totals = columns.T @ (patients * risks) + directions.T @ gradient
    penalty = directions.T @ penalty @ directions + 1e-6 * np.eye(3)
    return directions @ api.evaluation.fit_logistic(columns, log_odds, patients, totals, penalty)
