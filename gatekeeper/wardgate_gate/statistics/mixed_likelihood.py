"""A mixed model's likelihood near given variances, and the secret noise that hides the counts behind it.

With the notation of `random_effects.py`, and a pattern P for each variance parameter, it is

    sums      F = Σ W′V⁻¹W                    slopes    Σ U′PU, which is minus F's derivative
    traces    Σ tr(PM)                        squares   Σ tr(PMP′M)                 and Σ log|V|

Counts of patients, visits, levels and patterns of attendance lie in the parts that do not involve the outcome. Those
get a patient's worth of noise. The outcome's parts move with them, as if the patients so added or removed lay exactly
on the fit. So the noise changes the weight of a site's estimates, and hardly the estimates.
"""

from dataclasses import dataclass

import numpy as np

from wardgate_gate.arrays import Array, Floats
from wardgate_gate.cohort.rows import Rows
from wardgate_gate.models.random_effects import PatientEffects, SiteEffects, matrix_root, of_eigenvalues, times
from wardgate_gate.protection.leverage import whitening
from wardgate_gate.protection.noise import Noise
from wardgate_gate.record import Record

# A column with more values than this is continuous. Its entries hold no count that could be solved for.
_MAX_DISCRETE_VALUES, _ROWS_FOR_VALUES = 16, 1024
# The slopes and scalars repeat F's counts many times over. With this many patients' worth they add little to it.
_REPEATED = 3.0
_MAX_CHANGE = 0.5  # of F in any direction, which keeps it positive


class Likelihood(Record):
    sums: Floats
    slopes: Floats
    traces: Floats
    squares: Floats
    log_determinant: float


def outcome_weights(patients: PatientEffects, patterns: Array) -> list[Array]:
    """Columns × rows: how the outcome enters F's last column, and that of each slope."""
    random, patient = patients.products.random, patients.products.rows.patient

    def at_rows(effects: Array) -> Array:
        return sum((one[:-1].take(patient, axis=1) * z for one, z in zip(effects, random, strict=True)), np.zeros(1))

    turned = (np.tensordot(pattern, patients.scores, 1) for pattern in patterns)
    slopes = [at_rows(times(patients.shrinkage.swapaxes(0, 1), scores)) for scores in turned]
    return [patients.products.design[:-1] - at_rows(patients.effects), *slopes]


def even_blur(weights: list[Array], patients: int, of_sums: float, of_slopes: float) -> Array:
    """Noise that in every direction is as much as that many typical patients would add."""
    from scipy.linalg import block_diag

    sizes = [of_sums, *[of_slopes] * (len(weights) - 1)]
    return np.asarray(block_diag(*(size**2 / patients * one @ one.T for size, one in zip(sizes, weights, strict=True))))


def blur_by_site(weights: list[Array], rows: Rows, of_sums: float, of_slopes: float) -> Array:
    """What the slopes add to F comes from unusual attendance. There each patient gets noise by their leverage."""
    sums, slopes = weights[0], np.vstack(weights[1:])
    added = slopes - (slopes @ sums.T @ matrix_root(sums @ sums.T, -1)) @ sums
    blur = even_blur(weights, rows.patients, of_sums, of_sums)
    basis = whitening(added @ added.T + blur[len(sums) :, len(sums) :]) @ added
    added *= np.sqrt(of_slopes * rows.per_patient(np.einsum("ij,ij->j", basis, basis)))[rows.patient]
    blur[len(sums) :, len(sums) :] += added @ added.T
    return blur


def best_contrast(sums: Array) -> Array:
    return np.append(-matrix_root(sums[:-1, :-1], -1) @ sums[:-1, -1], 1)


@dataclass(frozen=True)
class Hiding:
    """How one likelihood is protected."""

    noise: Noise
    size: float  # of the noise on counts, in patients
    contrast: Array  # whose residuals that noise leaves as they are
    blur: Array  # the covariance of the noise on the last columns of F and its slopes, ÷ the outcome's variance
    weights: Array  # each patient's

    def likelihood(self, patients: PatientEffects, patterns: Array) -> Likelihood:
        weights, contrast, count = self.weights, self.contrast, len(self.weights)
        sums, scores = patients.weighted_sums(weights), patients.scores
        slopes = np.tensordot(patterns, (scores * weights)[:, None] @ scores.swapaxes(1, 2), 2)
        turned = np.tensordot(patterns, patients.information, 1)
        traces, squares = np.einsum("diim->dm", turned), np.einsum("dijm,ejim->dem", turned, turned)
        variance = contrast @ sums @ contrast / len(patients.products.rows)

        # Secret weights on each patient's part of the variances' score, so that no combination leaves one patient's.
        residuals = contrast @ scores
        own = np.einsum("dij,im,jm->dm", patterns, residuals, residuals) - variance * traces
        secret = self.noise.normal("weights", own.size).reshape(own.shape) * self.size / np.sqrt(count)
        of_traces = self._of_scalars("traces", traces)
        slopes[:, -1, -1] += (secret * own).sum(axis=1) + variance * of_traces

        matrices = np.concatenate([sums[None], slopes])
        onto_fit = np.column_stack([np.eye(len(sums) - 1), -contrast[:-1]])
        matrices += onto_fit.T @ self._of_matrices(patients, matrices[:, :-1, :-1]) @ onto_fit
        plain = patients.products.plain
        spread = np.sqrt(max(best_contrast(plain) @ plain[-1], 0) / len(patients.products.rows))
        blurs = spread * matrix_root(self.blur) @ self.noise.normal("blur", len(self.blur))
        for matrix, blur in zip(matrices, blurs.reshape(len(matrices), -1), strict=True):
            matrix[-1, :-1] += blur
            matrix[:-1, -1] += blur
            matrix[-1, -1] -= 2 * blur @ contrast[:-1]

        # The residual sum takes up the noise on the determinant, which leaves the deviance as it was.
        of_determinant = float(self._of_scalars("determinant", patients.log_determinants))
        matrices[0, -1, -1] -= variance * of_determinant
        of_squares = np.triu(self._of_scalars("squares", squares))
        return Likelihood(
            sums=matrices[0],
            slopes=matrices[1:],
            traces=traces @ weights + of_traces,
            squares=squares @ weights + of_squares + np.triu(of_squares, 1).T,
            log_determinant=float(patients.log_determinants @ weights + of_determinant),
        )

    def _of_scalars(self, label: str, parts: Array) -> Array:
        """Scaled to the part of a patient who carries the sum, however few do."""
        typical = np.sqrt((parts**4).sum(axis=-1) / (parts**2).sum(axis=-1).clip(1e-300))
        return _REPEATED * self.size * typical * self.noise.normal(label, typical.size).reshape(typical.shape)

    def _of_matrices(self, patients: PatientEffects, matrices: Array) -> Array:
        """In each direction its relative SD is the mean leverage, in the discrete columns, of the patients there."""
        sums, design = matrices[0], patients.products.design[:-1]
        rows = design[:, :: 1 + design.shape[1] // _ROWS_FOR_VALUES]
        is_discrete = np.array([len(np.unique(column)) <= _MAX_DISCRETE_VALUES for column in rows])
        discrete = matrix_root(sums * np.outer(is_discrete, is_discrete), -0.5)[is_discrete]
        leverage = patients.squares(np.pad(discrete, ((0, 0), (0, 1)))).sum(axis=0)
        root, inverse_root = matrix_root(sums), matrix_root(sums, -0.5)
        shape = matrix_root(inverse_root @ patients.weighted_sums(leverage)[:-1, :-1] @ inverse_root)
        draws = self.noise.normal("matrices", matrices.size).reshape(matrices.shape)
        change = self.size * shape @ (draws + draws.swapaxes(1, 2)) @ shape / 2
        change = of_eigenvalues(lambda values: values.clip(-_MAX_CHANGE, _MAX_CHANGE), change)
        sizes = np.abs(np.linalg.eigvalsh(inverse_root @ matrices @ inverse_root)).max(axis=1)
        sizes[1:] *= _REPEATED
        return root @ change @ root * sizes[:, None, None]


def with_site_effects(own: Likelihood, site: Array, covariance: Array, patterns: Array) -> Likelihood:
    """The parameters are then the patients' and the site's. The squares between two of the patients' are approximate."""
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
