"""One model's risks among events and non-events, and the figures that follow. Exact and noisy ones share this code.

A figure's influence is its derivative by the number of events, and of non-events, at each logit. That gives both its
sampling variance and the variance that the noise adds (the delta method).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from wardgate.evaluation.denoising import Histogram
from wardgate.evaluation.recalibration import fit_logistic
from wardgate.evaluation.results import Estimate
from wardgate_gate.arrays import Array, sigmoid
from wardgate_gate.models.predictions import logit

LARGE_NOISE = 0.04  # as a share of a class: 26 patients for the first model on a part
_EVENT = np.array([[1.0], [0.0]])  # the outcome of each row of `Risks.patients`
_MAX_REMAINING_STEP = 0.01  # in log-odds. A fit that would still move further than this has no maximum
_MIN_SD_IN_STEPS = 1.5
_GRID_VARIANCE = 0.25  # that rounding to the grid adds to a logit, in squared steps


@dataclass(frozen=True, eq=False)
class Risks:
    logits: Array  # rising
    patients: Array  # at each logit: a row of events, and one of non-events
    histograms: Sequence[Histogram] = ()  # the noisy source of each row. Exact figures have none

    @classmethod
    def exact(cls, events: Array, others: Array) -> Self:
        """From the logits of each class."""
        logits, position = np.unique(np.concatenate([events, others]), return_inverse=True)
        sides = np.split(position, [len(events)])
        return cls(logits, np.array([np.bincount(side, minlength=len(logits)) for side in sides], float))

    @cached_property
    def sizes(self) -> Array:
        return self.patients.sum(axis=1)

    @cached_property
    def risks(self) -> Array:
        return sigmoid(self.logits)

    @cached_property
    def _at_or_above(self) -> Array:
        """For each class and logit, the patients with that logit or a higher one."""
        return self.patients[:, ::-1].cumsum(axis=1)[:, ::-1]

    @property
    def noise_share(self) -> float:
        """The noise as a share of the smaller class. It ignores the risks, so deciding by it biases no figure."""
        return max((side.noise for side in self.histograms), default=0.0)

    @cached_property
    def _variance_in_steps(self) -> float:
        return float(np.cov(np.arange(len(self.logits)), aweights=self.patients.sum(axis=0), ddof=0))

    @property
    def can_be_ranked(self) -> bool:
        """Not where nearly all the risks lie within a few steps of the grid."""
        return not self.histograms or self._variance_in_steps >= _MIN_SD_IN_STEPS**2

    @property
    def is_within_grid(self) -> bool:
        """Past its ends a logit's size is lost. That matters for a few wrong predictions, or for many right ones."""
        if not self.histograms:
            return True
        wrong_at_ends = np.array([self.patients[0, 0], self.patients[1, -1]]) / self.sizes
        all_at_ends = self.patients[:, [0, -1]].sum() / self.sizes.sum()
        return bool(wrong_at_ends.max() < 0.005 and all_at_ends < 0.2)

    def noise(self, influence: Array) -> float:
        """The variance that the noise adds to a figure."""
        by_class = zip(influence, self.histograms, strict=False)
        return max(sum(row @ histogram.covariance @ row for row, histogram in by_class), 0.0)

    def estimate(self, value: float, influence: Array, sampling: float | None = None) -> Estimate:
        noise = self.noise(influence)
        variance = np.sum(self.patients * influence**2) if sampling is None else sampling
        return Estimate.around(value, np.sqrt(variance + noise), np.sqrt(noise))

    def mean(self, terms: Array) -> Estimate:
        """The mean over patients of `terms`, which has a value for each class and logit."""
        size = self.sizes.sum()
        value = np.sum(self.patients * terms) / size
        return self.estimate(value, np.broadcast_to(terms - value, self.patients.shape) / size)

    def brier(self) -> Estimate:
        return self.mean((_EVENT - self.risks) ** 2).within(0, 1)

    def loss(self) -> Estimate:
        return self.mean(np.logaddexp(0, (1 - 2 * _EVENT) * self.logits))

    def observed(self) -> Estimate:
        return self.mean(_EVENT).within(0, 1)

    @cached_property
    def placements(self) -> Array:
        """For each class and logit, the share of the other class that such a patient is rightly ranked against."""
        below = (self.patients.cumsum(axis=1) - self.patients / 2) / self.sizes[:, None]
        return np.array([below[1], 1 - below[0]])

    def moments(self, values: Array) -> tuple[Array, Array]:
        """Each class's mean and variance."""
        means = np.sum(self.patients * values, axis=1) / self.sizes
        return means, np.sum(self.patients * (values - means[:, None]) ** 2, axis=1) / self.sizes

    def auc(self) -> Estimate:
        """With the variance of DeLong, DeLong and Clarke-Pearson (1988). Ties count half.

        Where the noise is large, the smooth histograms lean on their prior, and intervals from them are too narrow. The
        estimate then moves, to first order, to that of the raw histograms, which is noisier but unbiased.
        """
        means, variances = self.moments(self.placements)
        influence = (self.placements - means[0]) / self.sizes[:, None]
        sides, smooth_noise = list(zip(influence, self.histograms, strict=False)), self.noise(influence)
        raw_noise = sum(row @ side.raw_covariance @ row for row, side in sides)
        weight = min(self.noise_share / LARGE_NOISE, 1.0)
        value = means[0] + weight * sum(row @ (side.raw - side.patients) for row, side in sides)
        noise = smooth_noise + weight**2 * max(raw_noise - smooth_noise, 0)
        if self.histograms:  # rounding to the grid draws an AUC towards ½ by about this much
            noise += ((value - 0.5) * _GRID_VARIANCE / (2 * self._variance_in_steps)) ** 2
        sampling = np.sum(variances / np.maximum(self.sizes - 1, 1))
        return Estimate.around(value, np.sqrt(sampling + noise), np.sqrt(noise))

    def average_precision(self) -> Estimate:
        """The area under the precision-recall curve, without interpolation. It has no interval."""
        at_least = self._at_or_above
        if self.histograms:  # those at one point of a grid are spread around it, and not tied
            at_least = at_least - self.patients / 2
        positive = np.maximum(at_least.sum(axis=0), 1e-12)
        precision = at_least[0] / positive
        value = self.patients[0] @ precision / self.sizes[0]
        influence = np.cumsum(self.patients[0] * (_EVENT - precision) / positive, axis=1) + _EVENT * (precision - value)
        return Estimate.around(value, noise=np.sqrt(self.noise(influence / self.sizes[0])))

    def positive(self, threshold: float) -> Array:
        """The share of the patients at each logit whose risk reaches the threshold."""
        cut = logit(round(threshold, 14))
        if not self.histograms:
            return (self.logits >= cut).astype(float)
        ends = np.concatenate([self.logits[:1], (self.logits[1:] + self.logits[:-1]) / 2, self.logits[-1:]])
        return np.clip((ends[1:] - cut) / np.diff(ends), 0, 1)

    def youden(self) -> float:
        """The risk with the greatest sum of sensitivity and specificity: the lowest, where several tie."""
        at_least = self._at_or_above
        return float(self.risks[np.argmax(at_least[0] * self.sizes[1] - at_least[1] * self.sizes[0])])

    def intercept(self) -> Estimate | None:
        """With the slope held at 1."""
        found = self.regress(np.ones((len(self.logits), 1)), np.ones((1, 1)), self.logits)
        return found[0] if found else None

    def slope(self) -> Estimate | None:
        """With a free intercept. There is none unless the two classes' risks overlap."""
        events, others = (self.logits[row > 0] for row in self.patients)
        if events[0] >= others[-1] or others[0] >= events[-1]:
            return None
        centred = self.logits - np.average(self.logits, weights=self.patients.sum(axis=0))
        found = self.regress(np.column_stack([np.ones(len(centred)), centred]), np.array([[0.0, 1.0]]))
        return found[0] if found else None

    def regress(self, columns: Array, contrasts: Array, offset: Array | float = 0.0) -> list[Estimate]:
        """Contrasts of a logistic regression's coefficients, with Wald intervals. Empty where it has no maximum."""
        patients = self.patients.sum(axis=0)
        # The optimiser wants columns of unit size that are not correlated.
        triangle = np.linalg.qr(columns * np.sqrt(patients / patients.sum())[:, None], mode="r")
        if len(triangle) < columns.shape[1]:  # the model gives fewer distinct risks than there are columns
            return []
        to_standard = np.linalg.pinv(triangle)
        columns, contrasts = columns @ to_standard, contrasts @ to_standard
        totals, ridge = self.patients[0] @ columns, 1e-9 * np.eye(len(to_standard))
        fit = fit_logistic(columns, offset, patients, totals, ridge)

        risks = sigmoid(offset + columns @ fit)
        covariance = np.linalg.inv((columns.T * (patients * risks * (1 - risks))) @ columns + ridge)
        if np.abs(covariance @ (totals - (patients * risks) @ columns)).max() > _MAX_REMAINING_STEP:
            return []
        return [
            self.estimate(row @ fit, (_EVENT - risks) * (columns @ covariance @ row), row @ covariance @ row)
            for row in contrasts
        ]
