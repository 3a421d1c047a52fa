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
from wardgate_fedavg.messages import GradientTask
from wardgate_fedavg.scaling import Scaling
from wardgate_fedavg.synthetic import Synthetic, counts_of, moments_of

if TYPE_CHECKING:
    from torch import Tensor

# The pull toward the present weights, as a share of the variance of the gradient's noise.
DAMPING = 0.2
# After this many totals, steps shrink as 1/round, so that the rounds' noise averages out (Robbins and Monro, 1951).
FULL_STEPS = 3
# The share of patients whose gradients are not scaled down. A network has more weights for the noise to spoil.
UNSCALED_IN_REGRESSION, UNSCALED_IN_NETWORK = 0.9, 0.5
RESIDUAL_SDS = 4
# Sites count equally by being scaled down to the smallest. Below this size, the noise would swamp what is left.
MIN_EQUAL_SIZE = 200
_BIAS_STEPS = 20


def first_weights(layout: Layout, synthetic: Synthetic, summary: api.summaries.Summary) -> api.Array:
    """Unless the study gives them, they predict about the outcome's mean."""
    scaling = Scaling.of(layout, synthetic.design)
    weights = scaling.first_weights(layout)
    if layout.options.warm_start is None:
        outcome = layout.outcome
        if isinstance(outcome, api.Number):
            mean, _ = moments_of(layout, summary, layout.options.outcome)
            wanted = np.array([mean if layout.link == "log" else (mean - outcome.origin) / outcome.spread])
        else:
            counts = counts_of(layout, summary, layout.options.outcome)[:-1] + 1
            wanted = (counts / counts.sum())[-layout.outputs :]
        weights = _with_mean(layout, weights, scaling.apply(synthetic.design), wanted)
    return api.rounded(scaling.restore(layout, weights), 8)


def ask(layout: Layout, weights: api.Array, synthetic: Synthetic, summary: api.summaries.Summary) -> GradientTask:
    scaling, max_residual = Scaling.of(layout, synthetic.design), 1.0
    if isinstance(layout.outcome, api.Number):
        _, sd = moments_of(layout, summary, layout.options.outcome)
        max_residual = float(api.rounded(RESIDUAL_SDS * sd / (1 if layout.link == "log" else layout.outcome.spread)))
    standard = api.rounded(scaling.standardise(layout, weights))
    task = GradientTask(scaling=scaling, weights=standard, norm=1, max_residual=max_residual)
    draft = gradients_draft(layout, task)
    lengths = draft.longest(draft.network.signals(scaling.apply(synthetic.design)))
    norm = np.quantile(lengths, UNSCALED_IN_NETWORK if layout.hidden else UNSCALED_IN_REGRESSION)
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
        target = api.rounded(specialised.means(outputs, layout.link))
        weights = training.fit(start, layout.link, (design * learned).__getitem__, target, penalty)
        present = specialised.means(self._signals[-1], layout.link).mean(axis=0)
        wanted = present - self.total.residuals.values / self.patients
        return scaling.restore(layout, _with_mean(layout, layout.only_learned(weights, learned), design, wanted))

    def _minimum(self, step_size: float) -> api.Array:
        """The synthetic patients' raw outputs at the surrogate's minimum, with the network linear in its weights."""
        shape, link, gradient = self.layout.shape, self.layout.link, self.total.gradient
        signals = [training.tensor(signal) for signal in self._signals]
        target = training.tensor(api.rounded(specialised.means(self._signals[-1], link)))
        scales = training.tensor(self._scales)
        present = training.layers(shape, training.tensor(self.task.weights))
        slope = training.tensor(step_size * api.rounded(gradient.values) / self.patients)
        unit = self.task.max_residual / RESIDUAL_SDS if isinstance(self.layout.outcome, api.Number) else 1
        damping = DAMPING * float(api.rounded(gradient.variances.max() / unit**2)) / self.patients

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


def _with_mean(layout: Layout, weights: api.Array, design: api.Array, wanted: api.Array) -> api.Array:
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
