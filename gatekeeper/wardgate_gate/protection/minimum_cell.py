"""The minimum cell at one site: nothing shows unless k patients, and a secret few more, are behind it."""

from collections.abc import Collection, Sequence

import numpy as np

from wardgate_gate.arrays import Array
from wardgate_gate.findings import Finding, Rule
from wardgate_gate.protection.blocks import Condition
from wardgate_gate.protection.noise import Noise

TOO_FEW = Rule(
    "too-few-patients",
    "blocked",
    "too few of the site's patients are behind it",
    "All of an item by site would rest on fewer than k patients, plus the secret margin. Totals are not affected",
)
# The margin is triangular between 0 and this. One more patient then raises the chance of showing by at most 0.28, so
# whether a figure shows lets a guess about them be right at most 64% of the time.
MAX_MARGIN = 6


def _margins(names: Sequence[str], noise: Noise) -> Array:
    return MAX_MARGIN * noise.scale * noise.uniforms("margin", names, np.ones(len(names), int)).mean(axis=1)


def secret_margin(noise: Noise, name: str) -> float:
    """For any other verdict that one patient moves as they would a count."""
    return float(_margins([name], noise)[0])


def large_enough(conditions: Collection[Condition], noise: Noise, k: int) -> set[str]:
    """The names of the counts that pass. Zero fails like any other small count."""
    counts = {condition.name: condition for condition in conditions}
    if all(count.patients < k for count in counts.values()):  # whatever the margins are
        return set()
    margins = zip(counts.values(), _margins(list(counts), noise), strict=True)
    return {count.name for count, margin in margins if count.patients > k - 1 + margin * count.turn**0.5}


def check_minimum_cell(is_too_small: bool, k: int) -> list[Finding]:
    return TOO_FEW.check(
        is_too_small,
        f"It would describe fewer than {k} patients, or barely more.",
        "Nothing. This site's patients still count in the network's totals, and it receives the results.",
    )


def join_bars(noisy: Array, target: float) -> list[tuple[int, ...]]:
    """Runs of neighbouring bars that each reach the target. What is left at the end joins the last run."""
    runs: list[list[int]] = [[]]
    for code in range(len(noisy)):
        if noisy[runs[-1]].sum() >= target:
            runs.append([])
        runs[-1].append(code)
    if len(runs) > 1 and noisy[runs[-1]].sum() < target:
        runs[-2:] = [runs[-2] + runs[-1]]
    return [tuple(run) for run in runs]


def join_levels(noisy: Array, k: int, target: float) -> list[tuple[int, ...]]:
    """Thin levels become one group, where together they reach the target. Any other level stays by itself."""
    thin = tuple(np.flatnonzero(noisy < k).tolist())
    if len(thin) < 2 or noisy[list(thin)].sum() < target:
        thin = ()
    return sorted([(code,) for code in range(len(noisy)) if code not in thin] + ([thin] if thin else []))
