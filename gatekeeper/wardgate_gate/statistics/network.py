"""Weights: a regression or network that was trained at the site. It is not a sum, so it leaves only by site."""

import math
from typing import Literal

import numpy as np

from wardgate_gate.arrays import Array, significant
from wardgate_gate.cohort.rows import Rows
from wardgate_gate.findings import Finding, Rule
from wardgate_gate.models.columns import Column
from wardgate_gate.models.network import Layer, Network, flatten
from wardgate_gate.models.predictor import Link
from wardgate_gate.plan import Slot
from wardgate_gate.protection.blocks import Condition
from wardgate_gate.protection.memorisation import check_memorisation, check_richness
from wardgate_gate.protection.minimum_cell import check_minimum_cell, large_enough
from wardgate_gate.statistics.base import Draft, Output
from wardgate_gate.statistics.context import Context
from wardgate_gate.statistics.gradients import class_counts, losses, means, targets

NOT_TRAINED = Rule(
    "not-trained",
    "held",
    "its weights fit the site's patients worse than those that training began from",
    "Training raised the loss by over 0.05 a patient, as weights that carry something else do. Each patient's "
    "part is clipped, and the sum gets one patient's worth of noise, with 3 SDs of slack",
)
MAX_WEIGHTS = 5000
MAX_PULL = 4  # see `Weights`
_MAX_LOSS_RISE = 0.05
_MAX_RISE, _MAX_GAIN = 2, 1  # in one patient's loss
_FOR_A_COUNT = 8  # is added to both for each unit of the mean: a few long stays hold most of what training gains
# A unit responds to a patient where its output is this share of the length of its weights. A fainter response would
# let k patients make up the count, and leave the update to one other.
_MIN_RESPONSE = 0.2
# An input that varies by less than this share of its size has its update damped. Noise in proportion to 1 ÷ its spread
# would swamp the network.
_LEAST_SPREAD = 0.25
_FIGURES = 5
_SAMPLED_CELLS = 2**23


class WeightsOutput(Output):
    kind: Literal["network"] = "network"
    patients: int  # with noise
    layers: tuple[Layer, ...]
    learned: tuple[bool, ...]  # for each input. The others' weights are those that training began from

    @property
    def flat(self) -> Array:
        return flatten(self.layers)

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.learned), *(len(layer.bias) for layer in self.layers))

    def in_words(self) -> str:
        return f"The {len(self.flat)} weights, with noise, of a model trained on about {self.patients} patients."


class Weights(Draft):
    """`trained` was fitted to `cohort.for_model(outcome).first`, beginning at `start`.

    A `start` that predicts a far-out number for one patient makes training follow them alone. `is_bounded` says that
    their loss was weighted down, to that of a prediction `MAX_PULL` scales from the centre, or so many times the site's
    mean count. Otherwise the noise grows with the furthest patient, and so shows that there is one.
    """

    output_type = WeightsOutput
    kind: Literal["network"] = "network"
    outcome: str
    link: Link
    start: Network
    trained: Network
    is_bounded: bool = False

    @property
    def uses(self) -> frozenset[str]:
        return self.trained.uses | {self.outcome}

    @property
    def network_inputs(self) -> tuple[Column, ...]:
        return self.trained.inputs

    def fits(self, slot: Slot) -> bool:
        return (
            self.trained.shape == self.start.shape == slot.shape
            and self.trained.inputs == self.start.inputs
            and self.outcome not in self.trained.uses
            and self.supplied_numbers() <= MAX_WEIGHTS
        )

    def supplied_numbers(self) -> int:
        return len(self.trained.flat)

    def examine(self, context: Context) -> tuple[Output | None, list[Finding]]:
        sample = context.everyone(having=[self.outcome])
        patients = context.noisy_size(sample)
        if patients is None or not context.is_large_enough(*class_counts(sample, self.outcome)):
            return None, check_minimum_cell(True, context.k)
        rows = sample.rows
        target = targets(rows, self.outcome, self.link)
        before, after = (network.raw(rows).reshape(target.shape) for network in (self.start, self.trained))
        findings = check_richness(self.supplied_numbers(), patients, context.policy)
        findings += self._check_trained(before, after, target, patients, context)
        outcomes = target > 0 if self.link in ("logit", "softmax") else target
        for scores, outcome in zip(means(after, self.link).T, outcomes.T, strict=True):
            memorised = check_memorisation(scores, outcome, context.policy, context.noise)
            if memorised:
                findings += memorised
                break
        # The loss's mean curvature. It turns one patient's outcome into a change of the weights.
        curvature = {"identity": 1.0, "log": max(float(target.mean()), 0.01) ** 0.5}.get(self.link)
        pull = self._largest_pull(before, target)
        weights, learned = self._with_noise(rows, curvature or float(target.var(axis=0).min()), pull, context)
        layers = self.trained.with_flat(significant(weights, _FIGURES)).layers
        return WeightsOutput(patients=patients, layers=layers, learned=tuple(learned.tolist())), findings

    def _largest_pull(self, raw: Array, target: Array) -> float:
        """What one patient's prediction by the first weights can add to a step, beyond what an outcome can."""
        if self.link in ("logit", "softmax"):
            return 0
        if self.is_bounded:
            return MAX_PULL / len(target)
        # Training follows such a patient until their output is back near the outcomes.
        low, high = target.min(), target.max()
        if self.link == "log":
            return max(float(raw.max()) - math.log(2 * max(high, 0.5)), 0)
        return max(float(np.abs(raw - (low + high) / 2).max()) - (high - low), 0)

    def _check_trained(self, before: Array, after: Array, target: Array, size: int, context: Context) -> list[Finding]:
        rises = losses(after, target, self.link) - losses(before, target, self.link)
        wider = _FOR_A_COUNT * float(target.mean()) if self.link == "log" else 0
        low, high = -_MAX_GAIN - wider, _MAX_RISE + wider
        noise = (high - low) * context.noise.scale * (context.noise.normal("loss", 1)[0] - 3)
        return NOT_TRAINED.check(
            np.clip(rises, low, high).sum() + noise > _MAX_LOSS_RISE * size,
            "These weights do not seem to be learned from the site's patients. They could hold a patient's values.",
            "Hold this back, and tell the coordinator: training has failed, or the method has a fault.",
        )

    def _with_noise(self, rows: Rows, curvature: float, pull: float, context: Context) -> tuple[Array, Array]:
        """The weights that leave, and the inputs that they learned.

        A weight stays where it began unless k patients are behind its input and its unit, before and after training.
        """
        # Leaving patients out only adds noise, and bounds the memory.
        rows = rows.take(np.argsort(rows.key)[: _SAMPLED_CELLS // sum(self.start.shape)])
        design = np.concatenate([part for _, part in self.start.designs(rows)])
        signals, trained_signals = self.start.signals(design), self.trained.signals(design)
        responding = [
            _responds(first, signal) & _responds(last, trained_signal)
            for first, last, signal, trained_signal in zip(
                self.start.layers[:-1], self.trained.layers, signals[1:], trained_signals[1:], strict=False
            )
        ]
        responding.append(np.ones(signals[-1].shape, bool))
        # A constant input, or one that all but a few patients have, says nothing but those few.
        usual = np.median(design, axis=0)
        behind = np.minimum((design != 0).sum(axis=0), (design != usual).sum(axis=0))
        learned = supported = _reach_k("input", behind, context)
        weights, trained = self.start.flat, self.trained.flat
        # Where such an input's weight stays, the bias takes its update. Or else the bias would describe those few.
        first, last = (self.start.blocks(flat)[0] for flat in (weights, trained))
        last[:, -1] += (last - first)[:, :-1] @ (usual * ~learned)
        draws = context.noise.scale * context.noise.normal("weights", 2 * len(weights)).reshape(2, -1)
        layers = zip(*map(self.start.blocks, (weights, trained, *draws)), responding, self._gains(), strict=True)
        # Going by the patients alone, the noise would grow just where a unit picks one of them out, and so tell.
        reaches = self.start.reaches(_usual_sizes(design))
        for depth, (block, end, fit_draws, step_draws, responds, gains) in enumerate(layers):
            free = np.append(supported, True)
            inputs = np.column_stack([trained_signals[depth], np.ones(len(rows))])[:, free]
            sizes = np.maximum(_usual_sizes(inputs), reaches[depth][free])
            least_spreads = _LEAST_SPREAD * (sizes if depth else inputs.std(axis=0))
            supported = _reach_k(f"layer {depth}, unit", responds.sum(axis=0), context)
            for unit in np.flatnonzero(supported):
                update, noise = (end - block)[unit, free], fit_draws[unit, free] / curvature
                block[unit, free] += _noisy_update(update, inputs[responds[:, unit]], least_spreads, noise, context.k)
                # What one patient moves a single step of gradient descent, however steep the first weights are.
                block[unit, free] += step_draws[unit, free] * gains[unit] * sizes * (1 / len(rows) + pull)
        return weights, learned

    def _gains(self) -> list[Array]:
        """For each unit, how far the outputs can move with it at the first weights."""
        gains = [np.ones(self.start.shape[-1])]
        for layer in self.start.layers[:0:-1]:
            gains.append(np.sqrt(gains[-1] ** 2 @ layer.weights**2))
        return gains[::-1]


def _usual_sizes(signals: Array) -> Array:
    """Each column's root mean square where it is not zero. One that is always zero counts as an indicator."""
    present = np.count_nonzero(signals, axis=0)
    return np.where(present, np.sqrt((signals**2).sum(axis=0) / np.maximum(present, 1)), 1)


def _responds(layer: Layer, signal: Array) -> Array:
    return signal > _MIN_RESPONSE * np.linalg.norm(layer.weights, axis=1)


def _reach_k(name: str, counts: Array, context: Context) -> Array:
    conditions = [Condition(f"behind {name} {number}", int(count)) for number, count in enumerate(counts)]
    passing = large_enough(conditions, context.noise, context.k)
    return np.array([condition.name in passing for condition in conditions])


def _noisy_update(update: Array, inputs: Array, least_spreads: Array, noise: Array, k: int) -> Array:
    """A fit solves X′X·update = X′y ÷ curvature, so `noise` goes on that sum: one patient's worth for each input.

    The ridge of k patients damps any direction that rests on few, such as two inputs that nearly always agree.
    `inputs` ends in the bias's column of ones.
    """
    is_indicator = np.isin(inputs, (0, 1)).all(axis=0)
    spread = np.where(is_indicator | (np.ptp(inputs, axis=0) == 0), 1, np.maximum(inputs.std(axis=0), least_spreads))
    standardise = np.diag(1 / spread)
    standardise[-1, :-1] = -inputs.mean(axis=0)[:-1] / spread[:-1]
    standard = inputs @ standardise
    gram = standard.T @ standard
    sums = gram @ np.linalg.solve(standardise, update) + noise
    return standardise @ np.linalg.solve(gram + k * np.eye(len(gram)), sums)
