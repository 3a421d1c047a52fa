"""A mixed model's likelihood near given variances, and the secret noise that hides the counts behind it.

With the notation of `random_effects.py`, and a pattern P for each variance parameter, it is

    sums      F = Σ W′V⁻¹W                    slopes    Σ U′PU, which is minus F's derivative
    traces    Σ tr(PM)                        squares   Σ tr(PMP′M)                 and Σ log|V|

Counts of patients, visits, levels and patterns of attendance lie in the parts that do not involve the outcome. Those
get a patient's worth of noise. The outcome's parts move with them, as if the patients so added or removed lay exactly
on the fit. So the noise changes the weight of a site's estimates, and hardly the estimates.
"""

import math
from dataclasses import dataclass

import numpy as np

from wardgate_gate.arrays import Array, Floats
from wardgate_gate.models.random_effects import PatientEffects, SiteEffects, matrix_root, of_eigenvalues, times
from wardgate_gate.protection.noise import Noise
from wardgate_gate.record import Record

# A column with more values than this is continuous. Its entries hold a count only of who has the column at all.
_MAX_DISCRETE_VALUES, _ROWS_FOR_VALUES = 16, 1024
# The slopes and scalars repeat F's counts many times over. With this many patients' worth they add little to it.
_REPEATED = 2.0
MAX_GAP = 11  # in standard errors: see `followed_contrast`
EVEN_BLUR = 2.0  # in typical patients
_MAX_CHANGE = 0.5  # of F in any direction, which keeps it positive


class Likelihood(Record):
    sums: Floats
    slopes: Floats
    traces: Floats
    squares: Floats
    log_determinant: float


def weighted_matrices(patients: PatientEffects, patterns: Array, weights: Array) -> Array:
    """F and then its slopes, with a weight for each patient."""
    slopes = np.tensordot(patterns, (patients.scores * weights)[:, None] @ patients.scores.swapaxes(1, 2), 2)
    return np.concatenate([patients.weighted_sums(weights)[None], slopes])


def outcome_weights(patients: PatientEffects, patterns: Array) -> Array:
    """Matrices × columns × rows: how the outcome enters the last column of F, and of each slope."""
    design, visits = patients.products.design[:-1], np.bincount(patients.products.rows.patient)
    turned = (np.tensordot(pattern, patients.scores, 1) for pattern in patterns)
    of_patients = [-patients.effects, *(times(patients.shrinkage.swapaxes(0, 1), scores) for scores in turned)]
    weights = np.zeros((len(of_patients), *design.shape))
    weights[0] = design
    for matrix, effects in zip(weights, of_patients, strict=True):
        for effect, column in zip(effects, patients.products.random, strict=True):
            matrix += effect[:-1].repeat(visits, axis=1) * column
    return weights


def even_blur(matrices: Array, shape: Array, patients: int, independent: float = 0) -> Array:
    """Noise on each matrix of `outcome_weights`. In every direction it is about what EVEN_BLUR typical patients add.

    `shape` is the covariance of F's sums. The share `independent` of each matrix's noise is unrelated to the others'.
    """
    stacked, (count, columns, _) = np.vstack(list(matrices)), matrices.shape
    products = (stacked @ stacked.T).reshape(count, columns, count, columns)
    overlaps = np.einsum("aibj,ij->ab", products, matrix_root(shape, -1)) / columns
    return np.kron(_loosened(overlaps, independent), shape) * EVEN_BLUR**2 / patients


def _loosened(covariance: Array, independent: float) -> Array:
    return (1 - independent) * covariance + independent * np.diag(covariance.diagonal())


def best_contrast(sums: Array) -> Array:
    return np.append(-matrix_root(sums[:-1, :-1], -1) @ sums[:-1, -1], 1)


def add_to_score(matrix: Array, change: Array, contrast: Array) -> None:
    """Changes the outcome's column, and leaves the contrast's residual sum as it is."""
    matrix[-1, :-1] += change
    matrix[:-1, -1] += change
    matrix[-1, -1] -= 2 * change @ contrast[:-1]


def followed_contrast(patients: PatientEffects, sums: Array, declared: Array | None) -> Array:
    """The contrast that the noise on counts follows: the nearer the final fit, the less that noise costs.

    The sums give the true score there, which is a level's count times the gap from the level's own fit, give or take
    the outcome's variation. With a gap of at most MAX_GAP standard errors, that hides a count of as many patients.
    """
    own = best_contrast(sums)
    if declared is None:
        return own
    gap, limit = declared - own, MAX_GAP * outcome_spread(patients)
    return own + gap * limit / max(math.sqrt(max(gap @ patients.products.plain @ gap, 0)), limit)


def outcome_spread(patients: PatientEffects) -> float:
    """Its SD about a plain least-squares fit. A blur is in these units."""
    plain = patients.products.plain
    return math.sqrt(max(best_contrast(plain) @ plain[-1], 1e-300) / len(patients.products.rows))


@dataclass(frozen=True)
class Hiding:
    """How one likelihood is protected."""

    noise: Noise
    size: float  # of the noise on counts, in patients
    contrast: Array  # whose residuals that noise leaves as they are
    blur: Array  # the covariance of the noise on the last columns of F and its slopes, ÷ the outcome's variance
    weights: Array  # each patient's
    independent: float = 0  # the share of each slope's noise that is unrelated to the others'

    def likelihood(self, patients: PatientEffects, patterns: Array, matrices: Array) -> Likelihood:
        """`matrices` are F and its slopes, without noise."""
        weights, contrast, count, matrices = self.weights, self.contrast, len(self.weights), matrices.copy()
        sums, slopes = matrices[0], matrices[1:]
        turned = np.tensordot(patterns, patients.information, 1)
        traces, squares = np.einsum("diim,m->d", turned, weights), np.einsum("dijm,ejim->de", turned * weights, turned)
        variance = contrast @ sums @ contrast / len(patients.products.rows)

        # Noise on the variances' sums is alike in every combination of the parameters, however correlated they are.
        typical = matrix_root(squares / count)
        of_traces = _REPEATED * self.size * typical @ self._draws("traces", len(typical))
        of_squares = _REPEATED * self.size * typical @ _symmetric(self._draws("squares", *typical.shape)) @ typical
        # The second term keeps any combination from leaving one patient's squared residual.
        slopes[:, -1, -1] += variance * (of_traces + self.size * typical @ self._draws("residuals", len(typical)))

        onto_fit = np.column_stack([np.eye(len(sums) - 1), -contrast[:-1]])
        matrices += onto_fit.T @ self._of_matrices(patients, matrices[:, :-1, :-1]) @ onto_fit
        blurs = outcome_spread(patients) * matrix_root(self.blur) @ self._draws("blur", len(self.blur))
        for matrix, blur in zip(matrices, blurs.reshape(len(matrices), -1), strict=True):
            add_to_score(matrix, blur, contrast)

        # The residuals take up the noise on the determinant, which leaves the deviance as it was.
        parts = patients.log_determinants
        of_determinant = self.size * np.sqrt(np.sum(parts**4) / (parts @ parts or 1)) * self._draws("determinant", 1)[0]
        matrices[:, -1, -1] += np.expm1(-of_determinant / len(patients.products.rows)) * (
            matrices @ contrast @ contrast
        )
        return Likelihood(
            sums=matrices[0],
            slopes=matrices[1:],
            traces=traces + of_traces,
            squares=squares + of_squares,
            log_determinant=float(parts @ weights + of_determinant),
        )

    def _draws(self, label: str, *shape: int) -> Array:
        return self.noise.normal(label, math.prod(shape)).reshape(shape)

    def _of_matrices(self, patients: PatientEffects, matrices: Array) -> Array:
        """In each direction its relative SD is the mean leverage, in the discrete columns, of the patients there."""
        sums, design = matrices[0], patients.products.design[:-1]
        rows = design[:, :: 1 + design.shape[1] // _ROWS_FOR_VALUES]
        is_discrete = np.array([len(np.unique(column)) <= _MAX_DISCRETE_VALUES for column in rows])
        discrete = matrix_root(sums * np.outer(is_discrete, is_discrete), -0.5)[is_discrete]
        leverage = patients.squares(np.pad(discrete, ((0, 0), (0, 1)))).sum(axis=0)
        # A level's product with a number holds the level's count too, so it gets at least a patient's worth.
        has_column = np.logical_or.reduceat(design != 0, patients.products.rows.starts, axis=1)
        in_columns = has_column / has_column.sum(axis=1, keepdims=True).clip(1)
        leverage = np.maximum(leverage, in_columns.max(axis=0)) * self.weights**2
        root, inverse_root = matrix_root(sums), matrix_root(sums, -0.5)
        shape = matrix_root(inverse_root @ patients.weighted_sums(leverage)[:-1, :-1] @ inverse_root)
        change = self.size * shape @ _symmetric(self._draws("matrices", *matrices.shape)) @ shape
        change = of_eigenvalues(lambda values: values.clip(-_MAX_CHANGE, _MAX_CHANGE), change)
        relative = inverse_root @ matrices[1:] @ inverse_root
        typical = matrix_root(_loosened(np.einsum("dij,eij->de", relative, relative) / len(sums), self.independent))
        change[1:] = _REPEATED * np.tensordot(typical, change[1:], 1)
        return root @ change @ root


def _symmetric(draws: Array) -> Array:
    """Its diagonal keeps a variance of 1, and no direction differs from another."""
    return (draws + draws.swapaxes(-1, -2)) / 2


def with_site_effects(own: Likelihood, site: Array, covariance: Array, patterns: Array) -> Likelihood:
    """The parameters are then the patients' and the site's. Squares between two of the patients' are approximate."""
    effects = SiteEffects(own.sums, site, covariance)
    of_patients = effects.within.T @ own.slopes @ effects.within
    crossed, at_site = site.T @ effects.sums, site.T @ own.slopes @ site
    turned, explained = patterns @ crossed @ site, effects.uncertainty @ at_site
    relative = matrix_root(site.T @ own.sums @ site, -1) @ at_site
    lost = np.einsum("dij,eji->de", explained, 2 * relative - explained)
    across = np.einsum("dij,eji->de", site.T @ of_patients @ site, patterns)
    return Likelihood(
        sums=effects.sums,
        slopes=np.concatenate([of_patients, crossed.T @ patterns @ crossed]),
        traces=np.append(own.traces - np.einsum("dii->d", explained), np.einsum("dii->d", turned)),
        squares=np.block(
            [[own.squares - (lost + lost.T) / 2, across], [across.T, np.einsum("dij,eji->de", turned, turned)]]
        ),
        log_determinant=own.log_determinant + float(effects.log_determinant),
    )
