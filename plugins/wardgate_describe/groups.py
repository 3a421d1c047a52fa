"""How far the groups of `by` differ in a variable: the standardised difference, and a test that includes noise."""

from itertools import combinations

import numpy as np

from wardgate.api import Array, CountsOutput, MomentsOutput, Number, Record, summaries

MAX_TESTED_CELLS = 1000


class Difference(Record):
    smd: float | None = None  # of more than two groups, the mean over their pairs
    exact: bool = False
    test: summaries.Omnibus | None = None

    def smd_text(self) -> str:
        return f"{self.smd:.2f}" if self.exact else f"≈{self.smd:.2f}"


def difference(tallies: list[summaries.Tally], total: CountsOutput | MomentsOutput | None) -> Difference:
    """Between the groups that are large enough to show, among the patients who have a value.

    `tallies` has one for each level of `by`. `total` is the network's table or moments, if there are totals.
    """
    if isinstance(tallies[0].variable, Number):
        return _of_number(tallies, total.balance[0] if total else None)
    if isinstance(total, CountsOutput):
        counts, noise = total.table.values, _noise_factor(total)
    else:  # completed together, so that what is hidden makes no difference between the groups
        table = summaries.completed(summaries.Tally.stacked(tallies))
        shape = (len(tallies), len(tallies[0].n), table.counts.shape[1])
        counts, variances = (cells.reshape(shape).sum(axis=1) for cells in (table.counts, table.variances))
        noise = np.diag(np.sqrt(variances).ravel())
    with_a_value = counts[: len(tallies), :-1].sum(axis=1)
    groups = np.flatnonzero([tally.size.any() and n >= tally.k for tally, n in zip(tallies, with_a_value, strict=True)])
    # A level with hardly anyone in it is mostly noise.
    levels = np.flatnonzero(counts[groups, :-1].sum(axis=0) >= tallies[0].k)
    if len(groups) < 2 or len(levels) < 2:
        return Difference()
    cells = (groups[:, None] * counts.shape[1] + levels).ravel()
    return _of_category(counts[np.ix_(groups, levels)], noise[cells])


def _of_number(tallies: list[summaries.Tally], balancing: int | None) -> Difference:
    """`balancing` is the group whose figures the network sent as everyone's, if there is one."""
    pooled = [tally.spread.pooled() for tally in tallies]
    figures = np.array(
        [(group.n, group.mean, group.variance, group.mean_noise, group.variance_noise) for group in pooled], float
    )
    n, _, _, mean_noise, _ = figures.T
    if np.count_nonzero(n) < 2:
        return Difference()
    if balancing is not None and balancing < len(n) and n[balancing]:
        # That group is everyone less the others, so its noise runs against theirs, and widens each gap.
        others = (n > 0) & (np.arange(len(n)) != balancing)
        mean_noise[balancing] += 2 * np.mean((mean_noise * n)[others]) / n[balancing]
    spread = summaries.Spread(*figures[n > 0].T).steadied()
    mean, variance_noise = spread.mean, spread.variance_noise
    first, second = np.triu_indices(len(mean), 1)
    usual = (spread.variance[first] + spread.variance[second]) / 2
    is_known = (usual > np.sqrt(variance_noise[first] + variance_noise[second])).all()
    return Difference(
        smd=np.mean(np.abs(mean[first] - mean[second]) / np.sqrt(usual)) if is_known else None,
        exact=not mean_noise.any(),
        test=summaries.means_differ(spread),
    )


def _noise_factor(total: CountsOutput) -> Array:
    """Cells × sums sent: how one SD of each sum's noise moves each cell. A balanced cell is a margin less others."""
    shape, sds = total.table.values.shape, np.sqrt(total.figures.variances)
    noisy = np.flatnonzero(sds)
    factor = np.zeros((len(sds), len(noisy)))
    factor[noisy, np.arange(len(noisy))] = sds[noisy]
    factor = factor.reshape(*shape, len(noisy)) * ~total.table.exact[..., None]
    for axis, position in enumerate(total.balance):
        if position is not None:
            balanced = (slice(None),) * axis + (position,)
            factor[balanced] = 2 * factor[balanced] - factor.sum(axis)
    return factor.reshape(len(sds), len(noisy))


def _of_category(counts: Array, noise: Array) -> Difference:
    shares = np.maximum(counts, 0) / np.maximum(counts, 1e-9).sum(axis=1, keepdims=True)
    smd = np.mean([_distance(*pair) for pair in combinations(shares, 2)])
    return Difference(
        smd=smd if np.isfinite(smd) else None,
        exact=not noise.any(),
        test=_independence(counts, noise) if counts.size <= MAX_TESTED_CELLS else None,
    )


def _distance(first: Array, second: Array) -> float:
    """Yang and Dalton's (2012) standardised difference between two sets of shares. Infinite if they do not overlap."""
    gap = first - second
    covariance = (np.diag(first + second) - np.outer(first, first) - np.outer(second, second)) / 2
    solved = np.linalg.pinv(covariance, rcond=1e-10, hermitian=True) @ gap
    if not np.allclose(covariance @ solved, gap, atol=1e-6):
        return np.inf
    return float(np.sqrt(max(gap @ solved, 0)))


def _independence(counts: Array, noise: Array) -> summaries.Omnibus:
    """The residuals, weighed by their covariance from sampling and noise. Without noise it is Pearson's χ²."""
    from scipy.special import chdtrc

    rows, columns = (np.maximum(counts.sum(axis=axis), 1) / counts.sum() for axis in (1, 0))
    contrasts = np.kron(*((np.eye(len(shares)) - shares[:, None])[1:] for shares in (rows, columns)))
    expected = counts.sum() * np.outer(rows, columns).ravel()
    residuals, moved = contrasts @ counts.ravel(), contrasts @ noise
    statistic = residuals @ np.linalg.solve((contrasts * expected) @ contrasts.T + moved @ moved.T, residuals)
    df = len(residuals)
    return summaries.Omnibus(name="χ²", statistic=statistic, df=(df,), p=chdtrc(df, statistic), sites=len(rows))
