"""Secret noise that repeats: the same question about the same cohort always gets the same draw."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from wardgate_gate.arrays import Array
from wardgate_gate.protection.blocks import COUNT_SD, Block, Layout
from wardgate_gate.secret import derive, stream, streams

# The j-th release has √j times the noise, so the best average of J has 1/Σ(1/j) of the first one's variance. For
# thirty that is a quarter, which leaves a count an SD of one patient.
MAX_REPEATS = 30
# Each patient's part of an exact sum is multiplied by 1 ± this. That moves an estimate by under 0.01 standard errors,
# and leaves too few exact digits to be solved for a patient's values.
JITTER = 0.01


def _uniform(words: Array) -> Array:
    return ((words >> np.uint64(11)).view(np.int64) + 0.5) * 2.0**-53  # signed words convert faster


def standard_normal(words: Array) -> Array:
    """One number from each row of two random words, by Box and Muller's (1958) transform."""
    first, second = _uniform(words).T
    return np.sqrt(-2 * np.log(first)) * np.cos(2 * np.pi * second)


@lru_cache(maxsize=8)
def _poisson_distribution(mean: float) -> Array:
    """The chance of at most 0, 1, 2 and so on."""
    steps = np.log(mean / np.arange(1, int(mean + 12 * math.sqrt(mean)) + 30))
    return np.cumsum(np.exp(np.append(0, np.cumsum(steps)) - mean))


@dataclass(frozen=True)
class Noise:
    key: bytes  # from the site's secret, the study, `repeat` and the cohort's contents
    repeat: int  # j: this is the j-th release on the population
    question: str = ""  # the analysis, task and slot: what makes noise fresh
    turn: int = 1  # a further factor on the variance

    @property
    def scale(self) -> float:
        return math.sqrt(self.repeat * self.turn)

    def about(self, *question: str | int) -> "Noise":
        return replace(self, question=derive(self.key, self.question, *question).hex())

    def at_turn(self, turn: int) -> "Noise":
        """With other draws, since one draw at two scales gives the true value."""
        return self if turn == 1 else replace(self, key=derive(self.key, "turn", turn), turn=turn)

    def for_total(self, members: str, repeat: int) -> "Noise":
        """Independent of the noise by site, so that the two cannot be subtracted."""
        return Noise(derive(self.key, "total", members), repeat, self.question)

    def labels(self, blocks: Sequence[Block], layout: Layout) -> list[str]:
        """They hold the sensitivities and the groups, since one draw at two scales could be solved for the truth."""
        steps, labels = layout.steps.tolist(), []
        for block, end in zip(blocks, np.cumsum(layout.sizes).tolist(), strict=True):
            name, own_steps = block.shared_name or block.name, steps[end - len(block.sums) : end]
            groups = "".join([f"\0{group.name}" for group in block.grows_with])
            labels.append(f"{block.shared or self.question}\0{name}\0{block.is_count}\0{own_steps}{groups}")
        return labels

    def uniforms(self, purpose: str, labels: Sequence[str], sizes: Array) -> Array:
        """Two numbers between 0 and 1 for each entry of each label."""
        return _uniform(streams(derive(self.key, purpose), labels, sizes))

    def normals(self, labels: Sequence[str], sizes: Array) -> Array:
        """A standard normal number for each entry of each label."""
        return standard_normal(streams(derive(self.key, "normal"), labels, sizes))

    def skellams(self, labels: Sequence[str], sizes: Array, variance: float) -> Array:
        """Whole numbers: one Poisson draw less another. Unlike rounded normals, small shares add up to their variance.

        Agarwal, Kairouz and Liu (2021) use them for the same reason.
        """
        first, second = np.searchsorted(_poisson_distribution(variance / 2), self.uniforms("skellam", labels, sizes)).T
        return first - second

    def normal(self, label: str, size: int) -> Array:
        """Fresh standard normal noise, for the numbers of a fitted model. Multiply it by `scale`."""
        return self.normals([f"{self.question}\0{label}\0model"], np.array([size]))

    def counts(self, label: str, counts: Array) -> Array:
        """Noisy counts for the gate's own choices, such as which bars to join. `label` alone must fix the counts."""
        draws = self.normals([f"choice\0{label}"], np.array([len(counts)]))
        return counts + COUNT_SD * self.scale * draws

    def jitter(self, patients: int, shared: str = "") -> Array:
        """For each patient, a number within ±JITTER."""
        words = stream(derive(self.key, "jitter", shared or self.question), patients)
        return words.view(np.int64) * (JITTER / 2**63)
