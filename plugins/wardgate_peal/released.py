"""What the gate released, turned from its own columns back to W's."""

from typing import Self

import numpy as np

from wardgate.api import Array, Floats, Record, Replies, VariancesOutput, modelling
from wardgate.api.specialised import MixedOutput

# A column is left out where what it adds to the earlier ones is under this many SDs of the noise.
MIN_SIGNAL = 2.5
# The information that stands in for such a column's. It keeps F invertible, and marks the estimates that rest on it.
NO_INFORMATION = 1e-6


def variances_in(replies: Replies, slot: str, size: int) -> dict[str, VariancesOutput]:
    """By site, for those that sent as many as the model has."""
    outputs = {site: reply.outputs.get(slot) for site, reply in replies.items()}
    return {
        site: output
        for site, output in outputs.items()
        if isinstance(output, VariancesOutput) and output.values.shape == (size,)
    }


class ReleasedSums(Record):
    """One site's, or the network's total. P is a variance parameter's pattern, and M = Z′V⁻¹Z."""

    patients: int
    rows: int
    sums: Floats  # F
    unknown: Floats  # the part of F that is NO_INFORMATION
    change: Floats  # from a contrast over W's columns to one over the gate's
    anchor: Floats  # over the gate's columns: the contrast whose residuals the noisy entries were of
    variances: Floats  # of the noise, over the gate's columns
    # The rest are zero under full noise.
    has_slopes: bool
    slopes: Floats  # of F
    traces: Floats  # Σ tr(PM)
    squares: Floats  # Σ tr(PMP′M)
    log_determinant: float

    @classmethod
    def read(cls, output: MixedOutput, coefficients: Array, parameters: int, *, to_fit: bool = True) -> Self:
        """Raises ValueError where the output is of another model. Sums `to_fit` lack columns of mostly noise."""
        figures, basis, change = output.figures, output.basis, output.basis.change
        width, anchor = len(change), change @ np.append(-coefficients, 1)
        slopes, scalars = np.zeros((parameters, width, width)), np.zeros(1 + parameters + parameters**2)
        if output.likelihood:  # by site, with a blur
            own = output.likelihood
            sums, variances, is_kept, has_slopes = own.sums, np.zeros((width, width)), np.ones(width, bool), True
            slopes, scalars = own.slopes, np.concatenate([[own.log_determinant], own.traces, own.squares.ravel()])
        else:
            sent = basis.matrix(figures, "sums")
            variances = sent.variances
            is_kept = _above_noise(sent.values, variances, sent.hidden) if to_fit else ~sent.hidden.diagonal()
            sums = _of_outcome(sent.values * np.outer(is_kept, is_kept), sent.exact[-1], anchor)
            has_slopes = bool(sent.exact[-1, is_kept].all())
            if has_slopes:
                rows, columns = (np.concatenate(axis) for axis in zip(*basis.entries, strict=True))
                upper = figures.select("slopes").values.reshape(len(rows), parameters).T
                slopes[:, rows, columns] = slopes[:, columns, rows] = upper * is_kept[rows] * is_kept[columns]
                scalars = figures.select("scalars").values
        unknown = change.T @ (change * NO_INFORMATION * ~is_kept[:, None])
        log_determinant, traces, squares = np.split(scalars, [1, 1 + parameters])
        return cls(
            patients=max(round(figures.values[0]), 1),
            rows=max(round(figures.values[1]), 1),
            sums=change.T @ sums @ change + unknown,
            unknown=unknown,
            change=change,
            anchor=anchor,
            variances=variances * np.outer(is_kept, is_kept),
            has_slopes=has_slopes,
            slopes=change.T @ slopes.reshape(parameters, width, width) @ change,
            traces=traces,
            squares=squares.reshape(parameters, parameters),
            log_determinant=float(log_determinant[0]),
        )

    def noise(self, contrast: Array) -> Array:
        """The covariance that full noise gives F · contrast."""
        moved = np.append((self.change @ contrast - self.anchor)[:-1], 1)
        of_entries = self.variances * np.outer(moved, moved) * (1 - np.eye(len(moved)))
        return self.change.T @ (np.diag(self.variances @ moved**2) + of_entries) @ self.change


def _above_noise(sums: Array, variances: Array, hidden: Array) -> Array:
    """Flags the columns to keep, by Gaussian elimination with the exact ones first. The intercept and outcome stay."""
    is_kept, size = ~hidden.diagonal(), len(sums) - 1
    left, combinations = sums[:size, :size].copy(), np.eye(size)
    for position in sorted(np.flatnonzero(is_kept[:-1]), key=lambda position: variances[position, position] > 0):
        pivot = left[position, position]
        noise = modelling.noise_in_form(variances[:size, :size], combinations[position])
        if position and noise and pivot < MIN_SIGNAL * noise:
            is_kept[position] = False
        elif pivot > 1e-9 * sums[position, position]:
            factors = left[position] / pivot
            combinations -= np.outer(factors, combinations[position])
            left -= np.outer(factors, left[position])
    return is_kept


def _of_outcome(sums: Array, is_exact: Array, anchor: Array) -> Array:
    """The last column's noisy entries are of the anchor's residuals. This makes them all of the outcome."""
    columns, sums = sums[:-1, :-1], sums.copy()
    crossed = sums[-1, :-1] - np.where(is_exact[:-1], 0, columns @ anchor[:-1])
    sums[-1, :-1] = sums[:-1, -1] = crossed
    if not is_exact[-1]:  # it is not used, since the residual variance then comes from the sites' own fits
        sums[-1, -1] = crossed @ np.linalg.pinv(columns, hermitian=True) @ crossed + 1
    return sums
