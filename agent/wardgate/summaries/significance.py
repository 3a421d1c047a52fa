"""Tests and effect sizes that include the noise, many at a time. NaN is a comparison that cannot be made."""

from dataclasses import dataclass

import numpy as np

from wardgate.summaries.completing import Completed, completed
from wardgate.summaries.tally import Spread, Tally
from wardgate_gate.arrays import Array
from wardgate_gate.record import Record
from wardgate_gate.variables import Number


@dataclass(frozen=True)
class Tests:
    """One test for each element of the arrays."""

    statistic: Array
    df: Array
    p: Array
    effect: Array


class Omnibus(Record):
    """Whether several sites, or groups, differ at all."""

    name: str
    statistic: float | None
    df: tuple[float, ...]
    p: float
    sites: int


def _satterthwaite_term(spread: Spread) -> Array:
    """The variance of the squared error's own estimate, halved, as in Satterthwaite's degrees of freedom."""
    n = np.maximum(spread.n, 2)
    return (spread.variance / n) ** 2 / (n - 1)


def welch(first: Spread, second: Spread) -> Tests:
    """Welch's t, and Cohen's d with its sign.

    Two exact constants have no spread to measure by. If they differ, p is 0, t is not given, and d is measured by the
    spread of both samples together.
    """
    from scipy.special import stdtr

    n1, n2 = first.n, second.n
    gap = np.where((n1 > 1) & (n2 > 1), first.mean - second.mean, np.nan)
    error = first.squared_error + second.squared_error
    with np.errstate(divide="ignore", invalid="ignore"):
        t = gap / np.sqrt(error)
        df = np.minimum(error**2 / (_satterthwaite_term(first) + _satterthwaite_term(second)), 1e9)
        variance = ((n1 - 1) * first.variance + (n2 - 1) * second.variance) / (n1 + n2 - 2)
        # A variance under its own noise is not known to be that small.
        noise = np.sqrt(n1**2 * first.variance_noise + n2**2 * second.variance_noise) / (n1 + n2)
        d = gap / np.sqrt(np.maximum(variance, noise))
        constant = (error == 0) & ~np.isnan(gap)
        d = np.where(constant, np.sign(gap) * np.sqrt((n1 + n2) * (n1 + n2 - 1) / (n1 * n2)), d)
    p = np.where(constant, gap == 0, 2 * stdtr(df, -np.abs(t)))
    return Tests(np.where(constant, np.nan, t), df, p, d)


def chi_square(first: Completed, second: Completed) -> Tests:
    """Row by row, Pearson's χ² with the noise added to each cell's variance, and Cramér's V.

    It is made on the levels that either side shows. Where that is one level, everyone else is the second. Levels
    that a side joined or hid together count as one.
    """
    from scipy.special import chdtrc

    def by_level(cells: Array) -> Array:
        """Levels × comparisons, since numpy sums slowly along a short last axis."""
        return np.ascontiguousarray(cells.T)

    shown, noise = ([by_level(getattr(side, name)) for side in (first, second)] for name in ("shown", "variances"))
    kept = shown[0] | shown[1]
    joined = [kept & ~shown[side] & (noise[side] > 0) for side in (0, 1)]
    apart, everyone_else = kept & ~joined[0] & ~joined[1], ~kept & (kept.sum(axis=0) < 2)

    def on_kept(cells: Array) -> Array:
        """The levels that stand apart, then the sum of those that each side joined, then everyone else."""
        return np.vstack([cells * apart, *((cells * flags).sum(axis=0) for flags in (*joined, everyone_else))])

    counts1, counts2, noise1, noise2 = map(on_kept, (by_level(first.counts), by_level(second.counts), *noise))
    n1, n2 = (np.maximum(counts.sum(axis=0), 1e-9) for counts in (counts1, counts2))
    shares, gaps = (counts1 + counts2) / (n1 + n2), counts1 / n1 - counts2 / n2
    sampling = shares * (1 / n1 + 1 / n2)

    def statistic_for(variances: Array) -> Array:
        weights = 1 / np.where(shares > 0, variances, np.inf)
        # The ratio of the two sizes is estimated too. Without noise this term is zero.
        fitted = (weights * gaps * shares).sum(axis=0) ** 2 / np.maximum((weights * shares**2).sum(axis=0), 1e-300)
        return np.maximum((weights * gaps**2).sum(axis=0) - fitted, 0)

    unknown = np.where(first.counts.any(axis=1) & second.counts.any(axis=1), 0, np.nan)
    statistic = statistic_for(sampling + noise1 / n1**2 + noise2 / n2**2) + unknown
    df = np.maximum(np.count_nonzero(shares, axis=0) - 1, 0)
    effect = np.sqrt(statistic_for(sampling) / (n1 + n2)) + unknown
    return Tests(statistic, df, chdtrc(np.maximum(df, 1), statistic), effect)


def across_sites(tally: Tally) -> Omnibus | None:
    return means_differ(tally.steadied) if isinstance(tally.variable, Number) else _levels_differ(tally)


def means_differ(spread: Spread) -> Omnibus | None:
    """Welch's (1951) analysis of variance, with the noise added to each mean's squared error."""
    from scipy.special import fdtrc

    spread = spread.take(spread.n > 1)
    n, mean, error = spread.n, spread.mean, spread.squared_error
    sites = len(n)
    if sites < 2:
        return None
    if not error.any():
        return Omnibus(name="constant in each", statistic=None, df=(), p=float(np.ptp(mean) == 0), sites=sites)
    if sites == 2:
        test = welch(spread.take(0), spread.take(1))
        return Omnibus(name="Welch's t", statistic=test.statistic, df=(test.df,), p=test.p, sites=sites)
    if error.all():
        name, weight = "Welch's ANOVA", 1 / error
        unevenness = ((1 - weight / weight.sum()) ** 2 * _satterthwaite_term(spread) / error**2).sum() / (sites**2 - 1)
        scale, df = 1 + 2 * (sites - 2) * unevenness, 1 / max(3 * unevenness, 1e-9)
    else:  # Welch would give a site with no spread an infinite weight
        name, weight, df = "ANOVA", n, n.sum() - sites
        scale = (n - 1) @ spread.variance / df
    statistic = weight @ (mean - np.average(mean, weights=weight)) ** 2 / (sites - 1) / scale
    return Omnibus(name=name, statistic=statistic, df=(sites - 1, df), p=fdtrc(sites - 1, df, statistic), sites=sites)


def _levels_differ(tally: Tally) -> Omnibus | None:
    """Pearson's χ² across the sites, as a weighted regression of their residuals, so that noise can be included.

    A site's thin levels are joined by what is expected there, and one too small for any level is left out.
    Going by what it showed would invent differences, since a small site shows a count only when that is extreme.
    """
    from scipy.special import chdtrc

    table = completed(tally)
    kept = table.shown.any(axis=0)
    if np.count_nonzero(kept) < 2:
        kept = table.counts.any(axis=0)
    counts, noise = table.counts[:, kept], table.variances[:, kept]
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / max(counts.sum(), 1)
    is_thin = (expected < 2 * tally.k) & noise.any(axis=1, keepdims=True)
    parts = []
    for site in np.flatnonzero(counts.any(axis=1) & ~is_thin.all(axis=1)):
        cells = np.vstack([np.eye(len(counts[site]))[~is_thin[site]], is_thin[site]])
        cells = cells[cells.any(axis=1)]
        weights = 1 / np.sqrt(cells @ (expected[site] + noise[site]))
        # The residuals, and how each level's share would move them, with the site's own size projected out.
        columns = weights[:, None] * np.column_stack([cells @ (counts[site] - expected[site]), cells * expected[site]])
        size = weights * (cells @ expected[site])
        parts.append(columns - np.outer(size, size @ columns) / (size @ size))
    if len(parts) < 2:
        return None
    stacked = np.vstack(parts)
    shift, _, rank, _ = np.linalg.lstsq(stacked[:, 1:], stacked[:, 0], rcond=1e-9)
    df = len(stacked) - len(parts) - rank
    if df < 1:
        return None
    statistic = ((stacked[:, 0] - stacked[:, 1:] @ shift) ** 2).sum()
    return Omnibus(name="χ²", statistic=statistic, df=(df,), p=chdtrc(df, statistic), sites=len(parts))
