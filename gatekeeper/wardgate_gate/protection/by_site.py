"""Figures that name a site: never exact, and hidden where too few patients are behind them."""

from collections.abc import Sequence

import numpy as np

from wardgate_gate.arrays import Array
from wardgate_gate.protection.blocks import Block, Figures, Layout, State
from wardgate_gate.protection.minimum_cell import large_enough
from wardgate_gate.protection.noise import Noise

# A noisy sum is rounded to this share of its SD, since a float's last digits can show what it was added to
# (Mironov, 2012).
_GRID = 2.0**-12
_ROUNDING_VARIANCE = 1 / 12


def protect(blocks: Sequence[Block], noise: Noise, k: int, *, exact_waiver: bool = False) -> Figures:
    layout = Layout.of(blocks)
    passing = large_enough([condition for block in blocks for condition in block.rests_on], noise, k)
    # A small site shows nothing, and so needs no noise.
    values, variances = _with_noise(blocks, layout, noise, k) if passing else np.zeros((2, len(layout.steps)))
    may_be_exact = exact_waiver and noise.scale == 1
    states: list[State] = []
    for block, end in zip(blocks, layout.sizes.cumsum().tolist(), strict=True):
        if may_be_exact and block.exact is not None and _lock_holds_alone(block, k):
            states.append("exact")
            values[end - len(block.sums) : end] = block.exact
        else:
            states.append("noisy" if all(condition.name in passing for condition in block.rests_on) else "hidden")
    each = layout.each_sum(np.array(states))
    return Figures(
        k=k,
        names=layout.names,
        states=tuple(states),
        sizes=layout.sizes,
        values=np.where(each == "hidden", 0.0, values),
        variances=np.where(each == "noisy", variances, 0.0),
    )


def _with_noise(blocks: Sequence[Block], layout: Layout, noise: Noise, k: int) -> tuple[Array, Array]:
    """The noisy sums, and their noise's variances."""
    sums, sd = np.concatenate([block.sums for block in blocks]), layout.sensitivity * noise.scale
    draws = noise.normals(noise.labels(blocks, layout), layout.sizes)
    factors, relative_sds = map(layout.each_sum, _count_factors(blocks, noise, k))
    values = np.round((sums / sd + draws) * factors / _GRID) * _GRID * sd
    whole = layout.whole
    counts = sums[whole] + np.round(draws[whole] * np.sqrt(sd[whole] ** 2 - _ROUNDING_VARIANCE))
    values[whole] = np.maximum(counts, k)  # a count shows only where the true one is k or more
    return values, sd**2 + (values * relative_sds) ** 2


def _count_factors(blocks: Sequence[Block], noise: Noise, k: int) -> tuple[Array, Array]:
    """For each block, a factor and its SD: its group's noisy count over the true one.

    That is the very count that a table would show. So averaging the block over many models gives only that again.
    """
    groups = [block.grows_with for block in blocks if block.grows_with]
    factors, sds = np.ones(len(blocks)), np.zeros(len(blocks))
    if groups:
        noisy, variances = _with_noise(groups, Layout.of(groups), noise, k)
        noisy, chosen = np.maximum(noisy, k), [bool(block.grows_with) for block in blocks]
        factors[chosen] = noisy / np.maximum([group.sums[0] for group in groups], 1)
        sds[chosen] = np.sqrt(variances) / noisy
    return factors, sds


def _lock_holds_alone(block: Block, k: int) -> bool:
    locked = {condition.name for condition in block.exact_if}
    others = (condition for condition in block.rests_on if condition.name not in locked)
    of_noise = (condition for noise in block.conditional_noise for condition in noise.unless)
    return all(condition.holds_alone(k) for condition in (*block.exact_if, *others, *of_noise))


def add_up(by_site: Sequence[Figures]) -> Figures:
    """The coordinator's stand-in for a total, where a study has fewer than three members."""
    first = by_site[0]
    if any(figures.names != first.names or not np.array_equal(figures.sizes, first.sizes) for figures in by_site):
        raise ValueError("the sites sent different sums")

    def combined(states: set[State]) -> State:
        if len(states) == 1:
            return states.pop()
        return "partial" if "hidden" in states else "noisy"

    return first.replace(
        k=max(figures.k for figures in by_site),
        states=tuple(combined(set(states)) for states in zip(*(figures.states for figures in by_site), strict=True)),
        values=np.sum([figures.values for figures in by_site], axis=0),
        variances=np.sum([figures.variances for figures in by_site], axis=0),
    )
