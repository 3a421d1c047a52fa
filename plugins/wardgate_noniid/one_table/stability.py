"""How steady, how discerning and how quick each measure of non-IID is, over random samples of the sites."""

import time
from collections.abc import Sequence
from itertools import combinations, product

import numpy as np
import pandas as pd

from wardgate.api import Array, Refusal
from wardgate_noniid.one_table.pooled_table import PooledTable, mixture

SHARES = tuple(tenths / 10 for tenths in range(1, 11))
FOR_ENCODER = 0.4
MAX_SITES = 10


def sample_measures(
    table: pd.DataFrame,
    site_column: str,
    outcome: str,
    *,
    shares: Sequence[float] = SHARES,
    repeats: int = 5,
    seed: int = 0,
) -> pd.DataFrame:
    """Each measure between a sample of each site, and new samples of itself, of each other site and of their mixture.

    Two fifths of the largest site train Li's encoder, and no measure sees them again.
    """
    from wardgate_noniid.one_table.measures import measures

    pooled, rng = PooledTable.of(table, site_column, outcome), np.random.default_rng(seed)
    if len(pooled.sites) > MAX_SITES:
        raise Refusal(f"This trains networks for every pair of sites. Keep at most {MAX_SITES} sites in the table.")
    if repeats < 2 or not len(shares) or not all(0 < share <= 1 for share in shares):
        raise Refusal("Give at least 2 repeats, and shares above 0 and at most 1.")
    sites = dict(pooled.sites)
    largest = max(sites, key=lambda site: len(sites[site]))
    for_encoder, sites[largest] = np.split(rng.permutation(sites[largest]), [int(FOR_ENCODER * len(sites[largest]))])
    by_name = measures(pooled, for_encoder, seed)

    def draw(rows: Array, share: float) -> Array:
        return rng.choice(rows, max(round(share * len(rows)), 2), replace=False)

    records = []
    for benchmark, share, repeat in product(sites, shares, range(repeats)):
        own = draw(sites[benchmark], share)
        samples = {(site, False): draw(rows, share) for site, rows in sites.items()}
        for site in sites:
            if site != benchmark:
                samples[site, True] = draw(mixture(sites[benchmark], sites[site], rng), share)
        for name, measure in by_name.items():
            started = time.process_time()
            values = measure(own, list(samples.values()))
            seconds = (time.process_time() - started) / len(values)
            records += [
                (name, benchmark, site, mixed, share, repeat, value, seconds)
                for (site, mixed), value in zip(samples, values, strict=True)
            ]
    columns = ["measure", "benchmark", "site", "mixed", "share", "repeat", "value", "seconds"]
    return pd.DataFrame(records, columns=columns)


def score_measures(samples: pd.DataFrame) -> pd.DataFrame:
    """A row for each measure and benchmark site."""
    scores = {key: _scores(rows) for key, rows in samples.groupby(["measure", "benchmark"], sort=False)}
    return pd.DataFrame(scores).T.rename_axis(["measure", "benchmark"])


def compare_measures(table: pd.DataFrame, site_column: str, outcome: str, *, seed: int = 0) -> pd.DataFrame:
    """Samples of 10% to 100%, five times each: a row for each measure, averaged over the benchmark sites."""
    scores = score_measures(sample_measures(table, site_column, outcome, seed=seed))
    return scores.groupby("measure", sort=False).mean()


def _scores(rows: pd.DataFrame) -> dict[str, float]:
    pure = rows[~rows["mixed"]].groupby(["share", "site"])["value"]
    low, high = pure.min().unstack().to_numpy(), pure.max().unstack().to_numpy()
    first, second = np.array(list(combinations(range(low.shape[1]), 2))).T
    shared = np.minimum(high[:, first], high[:, second]) - np.maximum(low[:, first], low[:, second])
    top = np.maximum(high[:, first], high[:, second])
    means, mixed = pure.mean().unstack(), rows[rows["mixed"]].groupby(["share", "site"])["value"].mean().unstack()
    between = mixed.gt(means[rows["benchmark"].iloc[0]], axis=0) & mixed.lt(means[mixed.columns])
    variability = float(pure.std(ddof=0).mean())
    return {
        "variability": variability,
        # The measures have different scales, and a small scale alone would look steady.
        "relative variability": variability / (float(pure.mean().mean()) or 1),
        "separability": float(1 - np.nanmean(np.maximum(shared, 0) / np.where(top > 0, top, 1))),
        # Separability is perfect for a measure that always gives 0, as the degree does for small samples.
        "ranges apart": float(np.mean(shared < 0)),
        "mixture between": float(between.to_numpy().mean()),
        "seconds": float(rows["seconds"].sum()),
    }
