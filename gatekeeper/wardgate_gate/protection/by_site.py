"""Figures that name a site: never exact, and hidden where too few patients are behind them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from wardgate_gate.arrays import Array
from wardgate_gate.protection.blocks import Block, Figures, Layout, State
from wardgate_gate.protection.minimum_cell import large_enough
from wardgate_gate.protection.noise import Noise

# A noisy sum is rounded to this share of its SD, since a float's last digits can show what it was added to
# (Mironov, 2012).
_GRID = 2.0**-12
_ROUNDING_VARIANCE = 1 / 12
_IsExact = Callable[[Block], bool]  # whether it leaves without noise, under the waiver


def protect(blocks: Sequence[Block], noise: Noise, k: int, *, exact_waiver: bool = False) -> Figures:
    layout = Layout.of(blocks)
    passing = large_enough([condition for block in blocks for condition in block.rests_on], noise, k)

    def is_exact(block: Block) -> bool:
        return exact_waiver and noise.scale == 1 and block.exact is not None and _lock_holds_alone(block, k)

    # A small site shows nothing, and so needs no noise.
    noisy = _with_noise(blocks, layout, noise, k, is_exact) if passing else np.zeros((4, len(layout.steps)))
    values, own, of_sizes, _ = noisy
    states: list[State] = []
    for block, end in zip(blocks, layout.sizes.cumsum().tolist(), strict=True):
        if is_exact(block):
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
        variances=np.where(each == "noisy", own + of_sizes, 0.0),
        of_sizes=np.where(each == "noisy", of_sizes, 0.0),
    )


class _Noisy(NamedTuple):
    """Each has an entry for each sum."""

    values: Array
    own: Array  # the variance of its own noise
    of_sizes: Array  # and of the noise that `factors` add
    factors: Array


def _with_noise(blocks: Sequence[Block], layout: Layout, noise: Noise, k: int, is_exact: _IsExact) -> _Noisy:
    sums, sd = np.concatenate([block.sums for block in blocks]), layout.sensitivity * noise.scale
    draws = noise.normals(noise.labels(blocks, layout), layout.sizes)
    factors, relative_variances = map(layout.each_sum, _size_factors(blocks, noise, k, is_exact))
    values = np.round((sums / sd + draws) * factors / _GRID) * _GRID * sd
    whole = layout.whole
    counts = np.round((sums[whole] + draws[whole] * np.sqrt(sd[whole] ** 2 - _ROUNDING_VARIANCE)) * factors[whole])
    values[whole] = np.maximum(counts, k)  # a count shows only where the true one is k or more
    return _Noisy(values, sd**2, values**2 * relative_variances, factors)


def _size_factors(blocks: Sequence[Block], noise: Noise, k: int, is_exact: _IsExact) -> tuple[Array, Array]:
    """For each block, a factor and its relative variance: the noisy sizes of its groups over the true ones.

    Those are the very counts that a table would show. So adding up a variable's levels, or averaging many tables or
    models, gives only them again. Several groups lie in one whole, whose factor counts once.
    """
    distinct = {id(group): group for block in blocks for group in block.grows_with}
    groups = [group for group in distinct.values() if not is_exact(group)]
    if not groups:
        return np.ones(len(blocks)), np.zeros(len(blocks))
    noisy = _with_noise(groups, Layout.of(groups), noise, k, is_exact)
    sizes, places = np.maximum(noisy.values, k), {id(group): at for at, group in enumerate(groups)}
    each = ([places[id(group)] for group in block.grows_with if id(group) in places] for block in blocks)
    links = [(at, place, position) for at, own in enumerate(each) for position, place in enumerate(own)]
    owner, group, position = np.array(links).T
    ratios = (sizes / np.maximum([group.sums[0] for group in groups], 1))[group]
    logs = np.log(np.where(position, ratios / noisy.factors[group], ratios))
    relative = (noisy.own[group] + (position == 0) * noisy.of_sizes[group]) / sizes[group] ** 2
    return np.exp(np.bincount(owner, logs, len(blocks))), np.bincount(owner, relative, len(blocks))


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
        of_sizes=np.sum([figures.variances - figures.at_noisy_sizes.variances for figures in by_site], axis=0),
    )
