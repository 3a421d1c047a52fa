"""Gradients: the sum of each patient's bounded gradient of a network's loss. Never exact."""

from collections.abc import Sequence
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from wardgate_gate.arrays import Array, Floats, sigmoid
from wardgate_gate.cohort.rows import Rows
from wardgate_gate.models.columns import Value, build
from wardgate_gate.models.network import Network
from wardgate_gate.models.predictor import Link
from wardgate_gate.plan import Slot
from wardgate_gate.protection.blocks import Block, Condition, Estimate
from wardgate_gate.statistics.base import Statistic, SumsOutput
from wardgate_gate.statistics.context import Context
from wardgate_gate.statistics.sample import Sample
from wardgate_gate.statistics.tables import size_of
from wardgate_gate.variables import Category

_MAX_LOG_MEAN = 30
_MIN_SCALE = 1e-12  # so that no input overflows


def targets(rows: Rows, outcome: str, link: Link) -> Array:
    """A column for each of a network's outputs."""
    variable, values = rows.variables[outcome], rows.values[outcome]
    if isinstance(variable, Category) != (link in ("logit", "softmax")):
        raise ValueError("the link does not suit the outcome")
    if isinstance(variable, Category):
        if link == "logit" and len(variable.levels) != 2:
            raise ValueError("the logit link needs an outcome with two levels")
        return np.eye(len(variable.levels))[values][:, int(link == "logit") :]
    return values[:, None] if link == "log" else build([Value(variable=outcome)], rows)


def means(raw: Array, link: Link) -> Array:
    if link == "softmax":
        return np.exp(raw - np.logaddexp.reduce(raw, axis=1, keepdims=True))
    return sigmoid(raw) if link == "logit" else np.exp(np.minimum(raw, _MAX_LOG_MEAN)) if link == "log" else raw


def losses(raw: Array, target: Array, link: Link) -> Array:
    """Minus each patient's log-likelihood, up to a constant. Its slope in `raw` is the mean less the target."""
    if link == "softmax":
        normaliser = np.logaddexp.reduce(raw, axis=1, keepdims=True)
    else:
        normaliser = np.logaddexp(0, raw) if link == "logit" else means(raw, link) if link == "log" else raw**2 / 2
    return normaliser[:, 0] - (raw * target).sum(axis=1)


def class_counts(sample: Sample, outcome: str) -> list[Condition]:
    """The patients, and those in each class of a categorical outcome."""
    levels = getattr(sample.rows.variables[outcome], "levels", ())
    return [sample.count(), *(sample.count(((outcome, code),)) for code in range(len(levels)))]


class GradientsOutput(SumsOutput):
    kind: Literal["gradients"] = "gradients"

    @property
    def gradient(self) -> Estimate:
        """Of minus the log-likelihood, in the order of `Network.flat`."""
        return self.figures.select("gradient")

    @property
    def residuals(self) -> Estimate:
        """For each output, the sum of the predicted means less the outcomes. No patient is scaled down in it."""
        return self.figures.select("residuals")

    def in_words(self) -> str:
        return "For each weight of a model, a sum over the patients that says which way it should move."


class Gradients(Statistic):
    """Over each training patient's first row with a known outcome.

    Each patient's gradient is scaled down to `norm` at most, as in Abadi and others (2016), so no choice of weights
    makes anyone stand out from the noise. The scale does not depend on the patient's outcome, and so biases no fit.
    """

    output_type = GradientsOutput
    kind: Literal["gradients"] = "gradients"
    network: Network
    outcome: str
    link: Link
    norm: Annotated[float, Field(gt=0)]
    max_residual: Annotated[float, Field(gt=0)] = 1.0  # of a number. In the gradient, a larger one counts as this
    # The network's inputs are its columns less `centres`, over `scales`. That spreads the noise evenly over them.
    centres: Floats = np.zeros(1)
    scales: Floats = np.ones(1)
    share: Annotated[float, Field(ge=0, le=1)] = 1.0  # multiplies this site's sums, but not their noise

    @property
    def uses(self) -> frozenset[str]:
        return self.network.uses | {self.outcome}

    def fits(self, slot: Slot) -> bool:
        has_scales = bool((self.scales >= _MIN_SCALE).all())
        return self.network.shape == slot.shape and self.outcome not in self.network.uses and has_scales

    def longest(self, signals: Sequence[Array]) -> Array:
        """For each patient, the length of their gradient under whichever outcome makes it longest."""
        mean = means(signals[-1], self.link)
        if self.link == "softmax":
            residuals = [mean - target for target in np.eye(mean.shape[1])]
        else:
            residuals = [np.maximum(mean, 1 - mean) if self.link == "logit" else np.full_like(mean, self.max_residual)]
        inputs = [1 + (signal**2).sum(axis=1) for signal in signals[:-1]]
        squares = [
            sum((error**2).sum(axis=1) * size for error, size in zip(errors, inputs, strict=True))
            for errors in (self.network.backward(signals, residual) for residual in residuals)
        ]
        return np.sqrt(np.max(squares, axis=0))

    def blocks(self, context: Context) -> tuple[SumsOutput, Sequence[Block]]:
        sample, network = context.everyone(having=[self.outcome]), self.network
        target = targets(sample.rows, self.outcome, self.link)
        if target.shape[1] != network.shape[-1]:
            raise ValueError("the network's outputs do not suit the outcome")
        # The mean outcome needs the tail of a skewed number, and its one sum can bear more noise.
        bound, widest = (1.0, 1.0) if self.link in ("logit", "softmax") else (self.max_residual, 4 * self.max_residual)
        gradient, residuals = np.zeros(len(network.flat)), np.zeros(target.shape[1])
        for at, design in network.designs(sample.rows):
            signals = network.signals((design - self.centres) / self.scales)
            residual = np.clip(means(signals[-1], self.link) - target[at], -widest, widest)
            scale = self.norm / np.maximum(self.longest(signals), self.norm)
            errors = network.backward(signals, np.clip(residual, -bound, bound) * scale[:, None])
            for block, error, signal in zip(network.blocks(gradient), errors, signals, strict=False):
                block += np.column_stack([error.T @ signal, error.sum(axis=0)])
            residuals += residual.sum(axis=0)
        longest_residual = np.sqrt(2) if self.link == "softmax" else widest
        behind, size = class_counts(sample, self.outcome), size_of(sample, ())
        return GradientsOutput(), [
            Block(
                name=name,
                sums=self.share * sums,
                sensitivity=2 * length,
                rests_on=behind,
                exact=None,
                exact_if=(),
                grows_with=size,
            )
            for name, sums, length in (("gradient", gradient, self.norm), ("residuals", residuals, longest_residual))
        ]
