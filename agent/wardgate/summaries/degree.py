"""The non-IID degree: how many features differ between two sets of patients, and how evenly. From 0 to 1."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wardgate.summaries.completing import Completed, completed
from wardgate.summaries.significance import Tests, chi_square, welch
from wardgate.summaries.tally import Spread, Summary, Tally
from wardgate_gate.arrays import Array
from wardgate_gate.variables import Number

ALPHA = 0.05
MAX_CELLS = 100_000  # pairs × features at a time: few enough to stay in the processor's cache


@dataclass(frozen=True)
class Contrast:
    """A row for each feature, and a column for each comparison. NaN marks a feature that could not be compared."""

    is_number: Array
    statistic: Array  # Welch's t, or χ²
    df: Array
    p: Array  # before correction
    effect: Array  # Cohen's d with its sign, or Cramér's V
    alpha: float

    @classmethod
    def of(cls, summary: Summary, tests: Sequence[Tests], alpha: float) -> "Contrast":
        is_number = np.array([isinstance(tally.variable, Number) for tally in summary.tallies.values()])
        statistic, df, p, effect = (
            np.array([getattr(test, figure) for test in tests], float) for figure in ("statistic", "df", "p", "effect")
        )
        return cls(is_number, statistic, df, p, effect, alpha)

    @cached_property
    def corrected(self) -> Array:
        """Bonferroni's p, over all the features, compared or not."""
        return np.minimum(self.p * len(self.p), 1)

    @cached_property
    def significant(self) -> Array:
        return self.corrected < self.alpha

    @cached_property
    def contribution(self) -> Array:
        """Each feature's part of the degree: half for being significant, half for its share of the largest effect.

        The degree is a mean over the features that could be compared, so that no other counts as equal.
        """
        size = np.where(self.significant, np.abs(self.effect), 0)
        for kind in (self.is_number, ~self.is_number):
            largest = size[kind].max(axis=0, initial=0)
            size[kind] /= np.where(largest > 0, largest, 1)
        return (self.significant + size) / (2 * np.maximum(self.compared, 1))

    @cached_property
    def degree(self) -> Array:
        """NaN where nothing could be compared."""
        return np.where(self.compared, np.minimum(self.contribution.sum(axis=0), 1), np.nan)

    @cached_property
    def compared(self) -> Array:
        return np.count_nonzero(~np.isnan(self.p), axis=0)


def between(summary: Summary, first: Array, second: Array, alpha: float = ALPHA) -> Contrast:
    """Compare the sites at the positions `first` with those at `second`, pair by pair."""
    return Contrast.of(summary, [test(first, second) for test in map(_pairwise, summary.tallies.values())], alpha)


def degree_matrix(summary: Summary, alpha: float = ALPHA) -> Array:
    """Sites × sites. NaN is a pair with no feature to compare."""
    matrix = np.zeros((len(summary.sites),) * 2)
    pairs = np.array(np.triu_indices(len(matrix), 1))
    depth = max(len(summary.tallies), *(tally.group.shape[1] for tally in summary.tallies.values()))
    tests = [_pairwise(tally) for tally in summary.tallies.values()]
    for first, second in np.array_split(pairs, pairs.shape[1] * depth // MAX_CELLS + 1, axis=1):
        contrast = Contrast.of(summary, [test(first, second) for test in tests], alpha)
        matrix[first, second] = matrix[second, first] = contrast.degree
    return matrix


def from_rest(summary: Summary, alpha: float = ALPHA) -> Contrast:
    """Compare each site with all the others together."""
    return Contrast.of(summary, [_rest(summary, name) for name in summary.tallies], alpha)


def degrees_from(summary: Summary, benchmark: str, alpha: float = ALPHA) -> dict[str, float]:
    """Each site's degree against one of them. A site with no feature to compare has no entry."""
    everyone = np.arange(len(summary.sites))
    contrast = between(summary, everyone, np.full_like(everyone, summary.sites.index(benchmark)), alpha)
    return {site: float(contrast.degree[row]) for row, site in enumerate(summary.sites) if contrast.compared[row]}


def compare_means(tally: Tally, first: Spread, second: Spread) -> Tests:
    """Means that are mostly noise are no evidence of likeness."""
    test = welch(first, second)
    unknown = np.where(tally.is_clear((first.mean_noise + second.mean_noise) / 2, first.mean - second.mean), 0, np.nan)
    return Tests(test.statistic + unknown, test.df, test.p + unknown, test.effect + unknown)


def _pairwise(tally: Tally) -> Callable[[Array, Array], Tests]:
    """The test of this variable between the sites at two arrays of positions."""
    if isinstance(tally.variable, Number):
        return lambda first, second: compare_means(tally, tally.steadied.take(first), tally.steadied.take(second))
    table = completed(tally)
    return lambda first, second: chi_square(table.take(first), table.take(second))


def _rest(summary: Summary, name: str) -> Tests:
    tally = summary.tallies[name]
    if isinstance(tally.variable, Number):
        return compare_means(tally, tally.steadied, other_moments(summary, name))
    return chi_square(completed(tally), other_counts(summary, name))


def _is_in_total(summary: Summary, name: str) -> bool:
    return name in summary.network and set(summary.sites) <= set(summary.covered)


def other_moments(summary: Summary, name: str) -> Spread:
    """For each site, everyone else's: the network's less its own, or without totals those of the other sites."""
    own = summary.tallies[name].steadied
    if _is_in_total(summary, name):
        return summary.network[name].spread.without(own)
    return own.pooled(~np.eye(len(own.n), dtype=bool))


def other_counts(summary: Summary, name: str) -> Completed:
    """As `other_moments`, for a category."""
    own = completed(summary.tallies[name])
    if _is_in_total(summary, name):
        return completed(summary.network[name]).without(own, summary.network[name].k)
    return own.rest()
