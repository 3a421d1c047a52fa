"""What every statistic states about its sums, and the form in which they leave."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from wardgate_gate.arrays import Array, Floats, Integers
from wardgate_gate.record import Record

# One patient moves a count by half an SD, so a guess about them from it is right at most Φ(1/4) = 60% of the time, and
# a guess at the count itself is exactly right at most 20% of the time.
COUNT_SD = 2.0
# Sensitivities are rounded up to steps of 1%, so that every computer states the same ones and draws the same noise.
_STEPS_PER_DOUBLING = 64

Test = Literal["k or more", "none or k", "none", "several sites", "twice k"]
State = Literal["exact", "noisy", "hidden", "partial"]


class Condition(NamedTuple):
    """A count of distinct patients, and the test that it must pass. Equal names mean equal counts."""

    name: str
    patients: int
    test: Test = "k or more"
    # "None" can be asked of a wider group, where an empty cell would show in which other cell its few patients are.
    wider: int | None = None
    turn: int = 1  # of its subgroup. The m-th has √m times the secret margin

    @property
    def for_none(self) -> int:
        return self.patients if self.wider is None else self.wider

    def holds_alone(self, k: int) -> bool:
        """At this site by itself."""
        if self.test == "several sites":
            return True
        is_empty = self.test in ("none", "none or k") and self.for_none == 0
        return is_empty or (self.test != "none" and self.patients >= k)


NEVER = Condition("no patients", 0)


@dataclass(frozen=True, slots=True)
class ConditionalNoise:
    """Noise on an exact copy, which the coordinator can take off only if every count in `unless` passes its lock."""

    share: float  # its SD ÷ the block's sensitivity. It depends on no patient
    unless: tuple[Condition, ...]


@dataclass(slots=True, kw_only=True)  # a wide model has 100,000, and frozen ones take thrice as long to make
class Block:
    """Sums over patients that are protected together. Nothing that protects them has a default."""

    name: str  # in the study's words, for the reviewer
    sums: Array  # with each patient's part clipped, so that `sensitivity` holds
    # For each sum. Adding, removing or changing one patient moves sums ÷ sensitivity by a vector of length at most 1.
    # It is the noise's SD, so a guess about that patient is right at most Φ(1/2) = 69% of the time.
    sensitivity: Array | float
    rests_on: Sequence[Condition]  # by site, it is hidden unless each of these reaches k
    exact: Array | None  # what opens where every one of `exact_if` holds. None is never exact
    exact_if: Sequence[Condition]
    # By site: the counts of the groups that it lies in. Many sums add up to those, and could be averaged to find them.
    grows_with: "tuple[Block, ...]"
    is_count: bool = False  # of distinct patients: its noise is whole numbers
    # The set of patients, where that and `name` alone fix the sums. Such a block is noised once in a study, whichever
    # analysis asks. Any other gets fresh noise.
    shared: str = ""
    shared_name: str = ""  # fixes the sums in place of `name`, where equal sums go by several names
    conditional_noise: tuple[ConditionalNoise, ...] = ()

    @classmethod
    def count(
        cls, group: Condition, exact_if: Sequence[Condition] | None, shared: str, grows_with: "tuple[Block, ...]"
    ) -> Self:
        sums = np.array([float(group.patients)])
        return cls(
            name=group.name,
            sums=sums,
            sensitivity=COUNT_SD,
            rests_on=(group,),
            exact=None if exact_if is None else sums,
            exact_if=exact_if or (),
            grows_with=grows_with,
            is_count=True,
            shared=shared,
        )

    def noisier(self, factor: float) -> "Block":
        return replace(self, sensitivity=self.sensitivity * factor, is_count=False)


class Outline(NamedTuple):
    """What a `Layout` is made from. It is quick to gather, and can key a cache."""

    names: tuple[str, ...]
    sizes: tuple[int, ...]
    is_count: tuple[bool, ...]
    sensitivity: bytes  # a float for each sum

    @classmethod
    def of(cls, blocks: Sequence[Block]) -> Self:
        sizes = tuple([len(block.sums) for block in blocks])
        sensitivity, start = np.empty(sum(sizes)), 0
        for block, size in zip(blocks, sizes, strict=True):
            if not block.rests_on or (block.exact is not None and not block.exact_if):
                raise ValueError(f"the block {block.name!r} does not say which patients it rests on")
            sensitivity[start : start + size] = block.sensitivity
            start += size
        names, is_count = tuple([block.name for block in blocks]), tuple([block.is_count for block in blocks])
        return cls(names, sizes, is_count, sensitivity.tobytes())


class Layout(Record):
    """All of a statistic's blocks that does not depend on any patient."""

    names: tuple[str, ...]
    sizes: Integers
    is_count: Integers  # for each block
    steps: Integers  # for each sum: its sensitivity is 2 to the power of this ÷ 64

    def model_post_init(self, _context: object, /) -> None:
        blocks = (len(self.names),)
        if not self.names or self.sizes.shape != blocks or self.is_count.shape != blocks or self.sizes.min() < 1:
            raise ValueError("a layout needs a size for each of its blocks")
        if self.steps.shape != (self.sizes.sum(),) or np.abs(self.steps).max() > 200 * _STEPS_PER_DOUBLING:
            raise ValueError("a layout needs a sensitivity for each sum")

    @classmethod
    def of(cls, blocks: Sequence[Block]) -> Self:
        return cls.from_outline(Outline.of(blocks))

    @classmethod
    def from_outline(cls, outline: Outline) -> Self:
        sensitivity = np.frombuffer(outline.sensitivity)
        if not (np.isfinite(sensitivity) & (sensitivity > 0)).all():
            raise ValueError("a block does not say how far one patient can move it")
        steps = np.ceil(np.log2(sensitivity) * _STEPS_PER_DOUBLING - 1e-6).astype(np.int64)
        return cls(names=outline.names, sizes=np.array(outline.sizes), is_count=np.array(outline.is_count), steps=steps)

    @cached_property
    def sensitivity(self) -> Array:
        return np.exp2(self.steps / _STEPS_PER_DOUBLING)

    @cached_property
    def whole(self) -> Array:
        """For each sum, whether it is a count."""
        return self.each_sum(self.is_count.astype(bool))

    def each_sum(self, of_blocks: Array) -> Array:
        return np.repeat(of_blocks, self.sizes)


@dataclass(frozen=True)
class Estimate:
    """Released numbers. All the arrays have one shape."""

    values: Array  # 0 where hidden
    variances: Array  # of the noise: 0 where hidden, and where exact but for any `ConditionalNoise`
    exact: Array
    hidden: Array  # whether any site's part of it is missing, because too few of its patients were behind it


class Figures(Record):
    """A statistic's sums, as the coordinator reads them."""

    k: int = 0
    names: tuple[str, ...] = ()
    states: tuple[State, ...] = ()  # "partial" is a sum of figures by site, of which some were hidden
    sizes: Integers = np.zeros(0, np.int64)
    values: Floats = np.zeros(0)
    variances: Floats = np.zeros(0)
    of_sizes: Floats = np.zeros(0)  # by site: the part of each variance that is the noise on its groups' sizes
    closed: tuple[str, ...] = ()  # in a total: the counts whose locks did not open

    def model_post_init(self, _context: object, /) -> None:
        if not (len(self.names),) == (len(self.states),) == self.sizes.shape or self.sizes.min(initial=1) < 1:
            raise ValueError("each block needs a name, a state and a size")
        if not self.values.shape == self.variances.shape == (self.sizes.sum(),) or (self.variances < 0).any():
            raise ValueError("each sum needs a value and a variance")
        if self.of_sizes.size and (self.of_sizes.shape != self.values.shape or (self.of_sizes > self.variances).any()):
            raise ValueError("the noise on the sizes must be a part of each variance")

    def __deepcopy__(self, memo: dict[int, Any] | None = None) -> Self:
        """Nothing in it can change, and pydantic would copy the empty one for each output."""
        return self

    @cached_property
    def at_noisy_sizes(self) -> Self:
        """With each sum's own noise alone. That on a group's size scales all its sums, and cancels in a mean."""
        if not self.of_sizes.size:
            return self
        return self.replace(variances=self.variances - self.of_sizes, of_sizes=np.zeros(0))

    def select(self, prefix: str = "") -> Estimate:
        """The sums of the blocks whose names start so, in order."""
        chosen = np.repeat([name.startswith(prefix) for name in self.names], self.sizes).astype(bool)
        states = np.repeat(np.array(self.states, str), self.sizes)[chosen]
        hidden = (states == "hidden") | (states == "partial")
        return Estimate(self.values[chosen], self.variances[chosen], states == "exact", hidden)
