"""The coordinator's step from a total of gradients, for any network.

A total gives the slope of the pooled loss, but not its curvature. Synthetic patients with the network's means and
covariances stand in for that: their loss, tilted to have the true slope, is a surrogate of the pooled one (Jordan, Lee
and Yang, 2019). Whatever they miss only slows the rounds, which come to rest where the true gradient does.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from wardgate import api
from wardgate.api import specialised
from wardgate_fedavg import training
from wardgate_fedavg.answering import gradients_draft
from wardgate_fedavg.layout import Layout
from wardgate_fedavg.messages import GradientTask, Mean, State
from wardgate_fedavg.scaling import MIN_LEVEL_SCALE, Scaling
from wardgate_fedavg.synthetic import Synthetic, counts_of

if TYPE_CHECKING:
    from torch import Tensor

# The pull toward the present weights, as a share of the variance of the gradient's noise.
DAMPING = 0.2
# A regression of a number may have only two steps. Its pull is a prior: an input explains this share of the variance.
EXPLAINED = 0.02
# After this many totals, steps shrink as 1/round, so that the rounds' noise averages out (Robbins and Monro, 1951).
FULL_STEPS = 3
# The share of patients whose gradients are not scaled down. Noise spoils more in a network, or with a number's tail.
UNSCALED, UNSCALED_IF_NOISY = 0.9, 0.5
# The bound on a residual in a study of so many patients. Clipping's bias and the noise both shrink as the study grows.
RESIDUAL_SDS, USUAL_PATIENTS = 4, 2000
# Sites count equally by being scaled down to the smallest. Below this size, the noise would swamp what is left.
MIN_EQUAL_SIZE = 200
_BIAS_STEPS = 20


def first_weights(layout: Layout, synthetic: Synthetic, state: State) -> api.Array:
    """Unless the study gives them, they predict about the outcome's mean."""
    scaling = Scaling.of(layout, synthetic.design)
    weights = scaling.first_weights(layout)
    if layout.options.warm_start is None:
        outcome = layout.outcome
        if isinstance(outcome, api.Number):
            mean, sd = state.outcome_moments(layout)
            wanted = np.array([mean])
            # A network's first layer takes the outcome's scale, since only it has gradients above the noise.
            first, *later = layout.blank.blocks(weights)
            for scaled in (first, *(block[:, -1] for block in later)):
                scaled *= sd
        else:
            counts = counts_of(layout, state.summary, layout.options.outcome)[:-1] + 1
            wanted = (counts / counts.sum())[-layout.outputs :]
        weights = with_mean(layout, weights, scaling.apply(synthetic.design), wanted)
    return api.rounded(scaling.restore(layout, weights), 8)


def _is_level(layout: Layout) -> list[bool]:
    return [isinstance(column, api.Level) for column in layout.inputs]


def ask(layout: Layout, weights: api.Array, synthetic: Synthetic, state: State) -> GradientTask:
    scaling, max_residual, summary = Scaling.of(layout, synthetic.design), 1.0, state.summary
    if isinstance(layout.outcome, api.Number):
        if not layout.hidden:  # a level's weight then has no more noise than a number's
            of_levels = api.rounded(synthetic.design.std(axis=0)).clip(MIN_LEVEL_SCALE)
            scaling = scaling.replace(scales=np.where(_is_level(layout), of_levels, scaling.scales))
        sds = RESIDUAL_SDS * max(synthetic.patients / USUAL_PATIENTS, 0.1) ** 0.25
        max_residual = float(api.rounded(sds * state.outcome_moments(layout)[1]))
    standard = api.rounded(scaling.standardise(layout, weights))
    task = GradientTask(scaling=scaling, weights=standard, norm=1, max_residual=max_residual)
    draft = gradients_draft(layout, task)
    lengths = draft.longest(draft.network.signals(scaling.apply(synthetic.design)))
    is_noisy = layout.hidden or isinstance(layout.outcome, api.Number)
    norm = np.quantile(lengths, UNSCALED_IF_NOISY if is_noisy else UNSCALED)
    sizes = {site: size for site, size in zip(summary.sites, summary.sizes.tolist(), strict=True) if size}
    smallest = max(min(sizes.values(), default=0), MIN_EQUAL_SIZE)
    shares = {site: round(min(smallest / size, 1), 6) for site, size in sizes.items()}
    return task.replace(norm=float(api.rounded(norm)), shares=shares if layout.options.weighting == "equal" else {})


@dataclass(frozen=True)
class Surrogate:
    layout: Layout
    task: GradientTask
    total: specialised.GradientsOutput
    synthetic: Synthetic
    patients: float  # in the total, each counted by their site's share

    @cached_property
    def _draft(self) -> specialised.Gradients:
        return gradients_draft(self.layout, self.task)

    @cached_property
    def _signals(self) -> list[api.Array]:
        """Rounded, so that the optimiser starts from the same digits on every computer."""
        signals = self._draft.network.signals(self.task.scaling.apply(self.synthetic.design))
        return [api.rounded(signal) for signal in signals]

    @cached_property
    def _scales(self) -> api.Array:
        return api.rounded(self.task.norm / np.maximum(self._draft.longest(self._signals), self.task.norm))

    @property
    def _unit(self) -> float:
        """About the SD of a linear output's target."""
        return self.task.max_residual / RESIDUAL_SDS if self.layout.link == "identity" else 1

    def mean_gradient(self) -> api.Array:
        """For the model's own weights, and not the standardised ones."""
        gradient, scaling = self.total.gradient.values / (self.patients * self._scales.mean()), self.task.scaling
        first = self.layout.blank.blocks(gradient)[0]
        first[:, :-1] = first[:, :-1] * scaling.scales + np.outer(first[:, -1], scaling.centres)
        return gradient

    def step(self, number: int, learned: Sequence[bool], average: api.Array | None, share: float) -> api.Array:
        """The next weights, from the `number`-th total. Any `average` of sites' models counts for its `share`."""
        layout, scaling, design = self.layout, self.task.scaling, self._signals[0]
        step_size = 2 / max(number - FULL_STEPS + 2, 2)
        start, outputs = self._draft.network, self._minimum(step_size)
        if average is not None:
            start = start.with_flat(api.rounded(scaling.standardise(layout, average)))
            outputs = share * start.signals(design)[-1] + (1 - share) * outputs
        decay = (layout.options.weight_decay or 0) + (layout.options.ridge or 0) / self.patients
        penalty = (1 - share) * step_size * decay * layout.penalised
        first, *later = layout.blank.blocks(penalty)
        if not later:  # a regression's penalty is on each level's own weight
            first[:, :-1] /= np.where(_is_level(layout), scaling.scales, 1) ** 2
        for block in later:  # only a network's first layer is in the outcome's scale
            block *= self._unit**2
        target = api.rounded(specialised.means(outputs, layout.link))
        weights = training.fit(start, layout.link, (design * learned).__getitem__, target, penalty)
        weights = with_mean(layout, layout.only_learned(weights, learned), design, self._observed)
        return scaling.restore(layout, weights)

    @property
    def _observed(self) -> api.Array:
        present = specialised.means(self._signals[-1], self.layout.link).mean(axis=0)
        return np.asarray(present - self.total.residuals.values / self.patients)

    @property
    def mean(self) -> Mean:
        """Of an outcome that is a number."""
        return Mean(value=self._observed[0], variance=self.total.residuals.variances[0] / self.patients**2)

    def _minimum(self, step_size: float) -> api.Array:
        """The synthetic patients' raw outputs at the surrogate's minimum, with the network linear in its weights."""
        shape, link, gradient = self.layout.shape, self.layout.link, self.total.gradient
        signals = [training.tensor(signal) for signal in self._signals]
        target = training.tensor(api.rounded(specialised.means(self._signals[-1], link)))
        scales = training.tensor(self._scales)
        present = training.layers(shape, training.tensor(self.task.weights))
        slope = training.tensor(step_size * api.rounded(gradient.values) / self.patients)
        strength, variance = DAMPING, 1.0
        if isinstance(self.layout.outcome, api.Number):
            strength = DAMPING if self.layout.hidden else 1 / (EXPLAINED * self.patients)
            variance = float(target.mean()) if link == "log" else self._unit**2
        damping = strength * float(api.rounded(gradient.variances.max() / variance)) / self.patients

        def linearised(change: "Tensor") -> "Tensor":
            first, *later = training.layers(shape, change)
            shift = training.affine(first, signals[0])
            for signal, layer, layer_change in zip(signals[1:], present[1:], later, strict=False):
                shift = (shift * (signal > 0)) @ layer[:, :-1].T + training.affine(layer_change, signal)
            return signals[-1] + shift

        def objective(change: "Tensor") -> list["Tensor"]:
            loss = (scales * training.losses(linearised(change), target, link)).mean()
            return [loss + slope @ change + damping * change @ change / 2]

        return linearised(training.tensor(training.minimise(objective, np.zeros(self.layout.size)))).numpy()


def with_mean(layout: Layout, weights: api.Array, design: api.Array, wanted: api.Array) -> api.Array:
    """With the last biases set so that the mean prediction is the one wanted."""
    link, raw = layout.link, layout.network(weights).signals(design)[-1]
    if link != "identity":
        wanted = np.clip(wanted, 1e-4, None if link == "log" else 1 - 1e-4)

    def linked(mean: api.Array) -> api.Array:
        return mean if link == "identity" else np.log(mean / (1 - mean) if link == "logit" else mean)

    shift = np.zeros(layout.outputs)
    for _ in range(_BIAS_STEPS):
        shift += linked(wanted) - linked(specialised.means(raw + shift, link).mean(axis=0))
    weights = weights.copy()
    layout.blank.blocks(weights)[-1][:, -1] += shift
    return weights
