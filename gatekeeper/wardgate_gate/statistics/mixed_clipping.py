"""Clipping a far-out outcome, in a mixed model's sums that leave by site without full noise.

Someone who knows that outcome could otherwise read the patient's covariates from the estimates that it moves.
"""

from collections.abc import Sequence

import numpy as np

from wardgate_gate.arrays import Array
from wardgate_gate.cohort.rows import Rows
from wardgate_gate.models.columns import Column
from wardgate_gate.models.random_effects import PatientEffects, matrix_root
from wardgate_gate.protection.influence import shares_at_robust_fit, shares_of_scores
from wardgate_gate.statistics.mixed_likelihood import add_to_score, weighted_matrices
from wardgate_gate.statistics.mixed_weights import Weighting


def clipped_matrices(
    patients: PatientEffects, patterns: Array, of_outcome: Array, weighting: Weighting, columns: Sequence[Column]
) -> Array:
    """F and its slopes. `of_outcome` are their `outcome_weights`, and `columns` are F's, less the outcome."""
    rows, outcome = patients.products.rows, patients.products.design[-1]
    in_fit, in_information = (weights[rows.patient] for weights in weighting.weights)
    matrices = weighted_matrices(patients, patterns, weighting.weights.in_information)
    excess = _excess(weighting, outcome, rows)
    changes = of_outcome @ (-excess * in_information)
    # The weights in the information are lower, and this gives F the fit of the others.
    residuals = _residuals(weighting, outcome - excess, in_fit)
    changes[0] += weighting.outcomes_in(columns) @ ((in_fit - in_information) * residuals)
    contrast = np.append(-matrix_root(matrices[0, :-1, :-1], -1) @ (matrices[0, :-1, -1] + changes[0]), 1)
    for matrix, change in zip(matrices, changes, strict=True):
        add_to_score(matrix, change, contrast)

    # The excess depends on the patient's covariates, so the squared residuals get a limit of their own.
    squares, scores = patients.squares(contrast[None])[0], contrast @ patients.scores
    surplus = squares - np.median(squares)
    lost = (1 - shares_of_scores(surplus[None])) * surplus.clip(0) * weighting.weights.in_information
    matrices[0, -1, -1] -= lost.sum()
    matrices[1:, -1, -1] -= np.tensordot(patterns, (scores * lost / squares.clip(1e-150)) @ scores.T, 2)
    return matrices


def _excess(weighting: Weighting, outcome: Array, rows: Rows) -> Array:
    """For each row, the part of its residual that is taken out of the sums."""
    in_fit = weighting.weights.in_fit[rows.patient]

    def residuals_at(shares: Array) -> Array:
        return _residuals(weighting, outcome, in_fit * shares[rows.patient])

    def scores_at(shares: Array) -> Array:
        return np.add.reduceat(weighting.outcomes * (in_fit * residuals_at(shares)), rows.starts, axis=1)

    shares = shares_at_robust_fit(scores_at, rows.patients)
    return (1 - shares[rows.patient]) * residuals_at(shares)


def _residuals(weighting: Weighting, outcome: Array, weights: Array) -> Array:
    """Of the fit with these weights on the rows."""
    design, weighted = weighting.design, weighting.outcomes * weights
    return outcome - design @ (matrix_root(weighted @ design, -1) @ (weighted @ outcome))
