"""The blur: noise on the outcome's column of a mixed model's sums, where they leave by site without full noise.

A release's first F gets almost none. Whatever else leaves, be it slopes or F at other variances, is blurred in
proportion to what it adds.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wardgate_gate.arrays import Array
from wardgate_gate.cohort.rows import Rows
from wardgate_gate.protection import leverage
from wardgate_gate.statistics.mixed_likelihood import EVEN_BLUR, even_blur, outcome_weights
from wardgate_gate.statistics.mixed_weights import Shape, Weighting

LEAST_BLUR = 0.01  # in patients. It leaves too few digits to solve for recorded values
# Where all attend alike, some combinations of the slopes cancel for them, and not for the one patient who does not.
INDEPENDENT = 0.2


class Blur(NamedTuple):
    covariance: Array  # of the noise on the last columns of F and its slopes, ÷ the outcome's variance
    of_sums: float  # in typical patients, without the noise for those who stand out
    of_slopes: float


def blur_of(weighting: Weighting, shapes: Sequence[Shape], latest: Array, rows: Rows, spread: float) -> Blur:
    """Of the last shape's sums, whose `outcome_weights` are `latest`. The others are of earlier sums of the outcome."""
    from scipy.linalg import block_diag

    in_fit, in_information = (weights[rows.patient] for weights in weighting.weights)
    known = weighting.outcomes * in_fit
    in_first = leverage.summed_leverages(leverage.whitening(known @ known.T) @ known, rows.patient)
    used, noise = in_first.clip(max=leverage.MAX_IN_SUMS), np.zeros((len(known), len(known)))
    fitted = [weighting.design[:, weighting.places(shape.columns)] @ shape.followed / spread for shape in shapes]
    for turn, shape in enumerate(shapes):
        is_last, first = turn == len(shapes) - 1, weighting.outcomes_in(shape.columns)
        unweighted = latest if is_last else outcome_weights(shape.effects(rows), shape.patient.patterns)
        matrices = unweighted * in_information
        matrices[0] -= first * in_information  # what it adds to the first F
        whole = matrices[0] + first * in_fit
        own = whole @ whole.T
        blur = even_blur(matrices, own, rows.patients, INDEPENDENT) * (turn + 1)
        of_sums = blur[: len(own), : len(own)]
        of_sums += own * LEAST_BLUR**2 / rows.patients
        # Sums whose noise on counts followed other coefficients differ by the true counts times the gap.
        for earlier in fitted[:turn]:
            gaps = np.add.reduceat(whole * (fitted[turn] - earlier), rows.starts, axis=1)
            of_sums += (gaps * in_first) @ gaps.T
        size = np.sqrt(np.trace(np.linalg.pinv(own, hermitian=True) @ of_sums) / len(own) * rows.patients)

        matrices[0] = whole
        sums = matrices.reshape(-1, len(rows))
        of_patients, used = _for_patients_who_stand_out(sums, blur, known, noise, used, rows)
        blur += of_patients
        if not is_last:
            known, noise = np.vstack([known, sums]), block_diag(noise, blur)
    return Blur(blur, float(size), EVEN_BLUR * math.sqrt(len(shapes)))


def _for_patients_who_stand_out(
    sums: Array, blur: Array, known: Array, noise: Array, used: Array, rows: Rows
) -> tuple[Array, Array]:
    """The covariance of further noise on `sums`, and the leverage that each patient has then used.

    It falls only on what they add to the `known` sums, which have `noise`. Both are sums × rows.
    """
    to_basis = leverage.whitening(known @ known.T + noise)
    regression = sums @ known.T @ to_basis.T @ to_basis
    added = sums - regression @ known
    unexplained = added @ added.T + regression @ noise @ regression.T + blur
    leverages = leverage.summed_leverages(leverage.whitening(unexplained) @ added, rows.patient)
    variances = leverage.outcome_noise(leverages, used)
    theirs = np.flatnonzero(variances[rows.patient])
    noisy = added[:, theirs] * np.sqrt(variances[rows.patient[theirs]])
    return noisy @ noisy.T, used + leverages / (1 + variances * leverages)
