"""Tests and effect sizes from counts and moments, many at a time. NaN is a comparison that cannot be made."""

from dataclasses import dataclass

import numpy as np

from wardgate.summaries.coarsening import join_all, regroup
from wardgate.summaries.tally import Tally
from wardgate_gate.arrays import Array
from wardgate_gate.variables import Number

Sample = tuple[Array, Array, Array]  # n, mean, SD


@dataclass(frozen=True)
class Tests:
    statistic: Array
    df: Array
    p: Array
    effect: Array


def welch(first: Sample, second: Sample) -> Tests:
    """Welch's t, and Cohen's d with its sign.

    Two constants have no spread to measure by. If they differ, p is 0, t is not given, and d is measured by the
    spread of both samples together.
    """
    from scipy.special import stdtr

    (n1, mean1, sd1), (n2, mean2, sd2) = first, second
    gap = np.where((n1 > 1) & (n2 > 1), mean1 - mean2, np.nan)
    with np.errstate(divide="ignore", invalid="ignore"):
        error1, error2 = sd1**2 / n1, sd2**2 / n2
        t = gap / np.sqrt(error1 + error2)
        df = (error1 + error2) ** 2 / (error1**2 / (n1 - 1) + error2**2 / (n2 - 1))
        d = gap / np.sqrt(((n1 - 1) * sd1**2 + (n2 - 1) * sd2**2) / (n1 + n2 - 2))
        constant = (sd1 == 0) & (sd2 == 0) & ~np.isnan(gap)
        d = np.where(constant, np.sign(gap) * np.sqrt((n1 + n2) * (n1 + n2 - 1) / (n1 * n2)), d)
    p = np.where(constant, gap == 0, 2 * stdtr(df, -np.abs(t)))
    return Tests(np.where(constant, np.nan, t), df, p, d)


def chi_square(tables: Array) -> Tests:
    """Pearson's χ², with no continuity correction, and Cramér's V. The first two axes are a table's rows and columns.

    Empty rows and columns do not count. A table with a single column shows no difference.
    """
    from scipy.special import chdtrc

    rows, columns = tables.sum(axis=1), tables.sum(axis=0)
    n = np.maximum(rows.sum(axis=0), 1)
    expected = rows[:, None] * columns / n
    statistic = ((tables - expected) ** 2 / np.where(expected > 0, expected, 1)).sum(axis=(0, 1))
    height, width = np.count_nonzero(rows, axis=0) - 1, np.count_nonzero(columns, axis=0) - 1
    statistic = np.where(height > 0, statistic * (width > 0), np.nan)
    df = height * width
    effect = np.sqrt(statistic / n / np.maximum(np.minimum(height, width), 1))
    return Tests(statistic, df, chdtrc(np.maximum(df, 1), statistic), effect)


@dataclass(frozen=True)
class Omnibus:
    """Whether the sites differ at all. Where `bound` is set, merges hid some of the difference: p is at most this."""

    name: str
    statistic: float | None
    df: tuple[float, ...]
    p: float
    sites: int
    bound: bool = False


def across_sites(tally: Tally) -> Omnibus | None:
    return _means_differ(tally) if isinstance(tally.variable, Number) else _levels_differ(tally)


def _means_differ(tally: Tally) -> Omnibus | None:
    from scipy.special import fdtrc

    n, mean, sd = (figures[tally.n > 0] for figures in (tally.n, tally.mean, tally.sd))
    if (sites := len(n)) < 2:
        return None
    if not sd.any():
        return Omnibus("constant at each site", None, (), float(np.ptp(mean) == 0), sites)
    if sites == 2:
        test = welch((n[0], mean[0], sd[0]), (n[1], mean[1], sd[1]))
        return Omnibus("Welch's t", float(test.statistic), (float(test.df),), float(test.p), sites)
    if sd.all():
        name, weight = "Welch's ANOVA", n / sd**2
        unevenness = ((1 - weight / weight.sum()) ** 2 / (n - 1)).sum() / (sites**2 - 1)
        scale, df = 1 + 2 * (sites - 2) * unevenness, 1 / (3 * unevenness)
    else:  # Welch would give a site with no spread an infinite weight
        name, weight, df = "ANOVA", n, n.sum() - sites
        scale = (n - 1) @ sd**2 / df
    statistic = weight @ (mean - np.average(mean, weights=weight)) ** 2 / (sites - 1) / scale
    return Omnibus(name, float(statistic), (sites - 1, float(df)), float(fdtrc(sites - 1, df, statistic)), sites)


def _levels_differ(tally: Tally) -> Omnibus | None:
    """Dropping the sites that merged would keep only the extreme ones among the small, and invent differences."""
    from scipy.special import chdtrc

    has = tally.recorded
    group, counts, at_most = tally.group[has], tally.counts[has], tally.at_most[has]
    if (sites := len(counts)) < 2:
        return None
    statistic = float(chi_square(regroup(counts, join_all(group))).statistic)
    if merged := np.count_nonzero(at_most) > np.count_nonzero(counts):
        statistic = max(statistic, _least_chi_square(group, counts))
        if statistic < 1e-6:
            return None
    df = (sites - 1) * (int(at_most.any(axis=0).sum()) - 1)
    return Omnibus("χ²", statistic, (df,), float(chdtrc(max(df, 1), statistic)), sites, bool(merged))


def _least_chi_square(group: Array, counts: Array, rounds: int = 200) -> float:
    """A floor under the χ² of the unmerged table.

    Merging cells never raises χ², and neither does choosing the best shares in place of the pooled ones.
    Each round improves the shares, and the Cauchy–Schwarz inequality turns any shares into a floor.
    """
    weight = counts**2 / counts.sum(axis=1, keepdims=True)
    shares, floor = np.full(group.shape[1], 1 / group.shape[1]), 0.0
    for _ in range(rounds):
        of_group = np.maximum(regroup(np.broadcast_to(shares, group.shape), group), 1e-100)
        value = (weight / of_group).sum()
        slope = np.take_along_axis(weight / of_group**2, group, axis=1).sum(axis=0)
        floor = max(floor, value**2 / slope.max())
        if value - floor < 1e-3:
            break
        shares = shares * np.sqrt(slope) / (shares @ np.sqrt(slope))
    return float(floor - counts.sum())
