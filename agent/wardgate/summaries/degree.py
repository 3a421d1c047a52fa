"""The non-IID degree: how many features differ between two sets of patients, and how evenly. From 0 to 1."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wardgate.summaries.coarsening import apportion, join, regroup
from wardgate.summaries.significance import Tests, chi_square, welch
from wardgate.summaries.tally import Summary, Tally
from wardgate_gate.arrays import Array
from wardgate_gate.variables import Number

ALPHA = 0.05
MOST_CELLS = 500_000  # pairs × features at a time, to bound the memory
# A site with less than this share of "the rest" cannot make the rest merge its levels.
SHARE_THAT_COARSENS = 0.1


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
        """Each feature's part of the degree: half for being significant, half for its share of the largest effect."""
        size = np.where(self.significant, np.abs(self.effect), 0)
        for kind in (self.is_number, ~self.is_number):
            largest = size[kind].max(axis=0, initial=0)
            size[kind] /= np.where(largest > 0, largest, 1)
        return (self.significant + size) / (2 * len(size))

    @cached_property
    def degree(self) -> Array:
        """0 where nothing could be compared: see `compared`."""
        return np.minimum(self.contribution.sum(axis=0), 1)

    @cached_property
    def compared(self) -> Array:
        return np.count_nonzero(~np.isnan(self.p), axis=0)


def between(summary: Summary, first: Array, second: Array, alpha: float = ALPHA) -> Contrast:
    """Compare the sites at the positions `first` with those at `second`, pair by pair."""
    return Contrast.of(summary, [_pairs(tally, first, second) for tally in summary.tallies.values()], alpha)


def degree_matrix(summary: Summary, alpha: float = ALPHA) -> Array:
    """Sites × sites. NaN is a pair with no feature to compare."""
    matrix = np.zeros((len(summary.sites),) * 2)
    pairs = np.array(np.triu_indices(len(matrix), 1))
    depth = max(len(summary.tallies), *(tally.group.shape[1] for tally in summary.tallies.values()))
    for first, second in np.array_split(pairs, pairs.shape[1] * depth // MOST_CELLS + 1, axis=1):
        contrast = between(summary, first, second, alpha)
        matrix[first, second] = matrix[second, first] = np.where(contrast.compared, contrast.degree, np.nan)
    return matrix


def from_rest(summary: Summary, alpha: float = ALPHA) -> Contrast:
    """Compare each site with all the others together."""
    return Contrast.of(summary, [_rest(tally) for tally in summary.tallies.values()], alpha)


def degrees_from(summary: Summary, benchmark: str, alpha: float = ALPHA) -> dict[str, float]:
    """Each site's degree against one of them."""
    everyone = np.arange(len(summary.sites))
    contrast = between(summary, everyone, np.full_like(everyone, summary.sites.index(benchmark)), alpha)
    return dict(zip(summary.sites, contrast.degree.tolist(), strict=True))


def _pairs(tally: Tally, first: Array, second: Array) -> Tests:
    if isinstance(tally.variable, Number):
        one, other = ((tally.n[sites], tally.mean[sites], tally.sd[sites]) for sites in (first, second))
        return welch(one, other)
    if len(first) <= len(tally.group):
        common = join(tally.group[first], tally.group[second])
    else:  # sites merge in few distinct ways, so each pair of ways is joined once
        ways, way = np.unique(tally.group, axis=0, return_inverse=True)
        pairs, pair = np.unique(way[first] * len(ways) + way[second], return_inverse=True)
        common = join(ways[pairs // len(ways)], ways[pairs % len(ways)])[pair]
    counts = tally.counts * tally.recorded[:, None]
    return _on_common_levels(counts[first], counts[second], common, tally.at_most[first] + tally.at_most[second])


def beside_rest(tally: Tally) -> tuple[Array, Array, Array]:
    """Sites × codes, for a category: the grouping in which a site meets the rest, its counts, and the rest's.

    The grouping is that of the site and of every large other site, and a small site's merged groups are apportioned.
    A site whose merges would leave a single level is not counted among the rest.
    """
    informs = tally.recorded & (
        (np.count_nonzero(tally.counts, axis=1) > 1) | (np.count_nonzero(tally.at_most, axis=1) == 1)
    )
    others = tally.replace(counts=tally.counts * informs[:, None])
    total, common, split = others.total, tally.group, apportion(others)
    counted = ~np.eye(len(total), dtype=bool)
    coarsens = counted & (total[:, None] > SHARE_THAT_COARSENS * (total.sum() - total))
    occupied = np.broadcast_to(others.at_most.sum(axis=0), common.shape)
    for site in sorted(np.flatnonzero(coarsens.any(axis=1)), key=lambda site: -total[site]):
        joined = join(common, np.where(coarsens[site, :, None], tally.group[site], common))
        before, after = (np.count_nonzero(regroup(occupied, group), axis=1) for group in (common, joined))
        counted[:, site] &= (after > 1) | (after == before)
        common = np.where(counted[:, site, None], joined, common)
    return common, regroup(tally.counts * tally.recorded[:, None], common), regroup(counted @ split, common).round(6)


def _rest(tally: Tally) -> Tests:
    if isinstance(tally.variable, Number):
        return welch((tally.n, tally.mean, tally.sd), tally.rest())
    common, own, rest = beside_rest(tally)
    return _on_common_levels(own, rest, common, tally.at_most[tally.recorded].sum(axis=0)[None])


def _on_common_levels(first: Array, second: Array, common: Array, possible: Array) -> Tests:
    test = chi_square(np.stack([regroup(first, common).T, regroup(second, common).T]))
    # One level left by merging is no evidence of likeness, as one level that everyone has is.
    unknown = np.where((test.df == 0) & (np.count_nonzero(possible, axis=1) > 1), np.nan, 0)
    return Tests(test.statistic + unknown, test.df, test.p + unknown, test.effect + unknown)
