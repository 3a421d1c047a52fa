"""How far is PEAL from the pooled fit, and does its reported bound hold? Random networks, each through the gate.

python -m tests.benchmarks.peal_networks [--runs 240] [--seed 0] [--repeat 1]
"""

import argparse

import numpy as np
from joblib import Parallel, delayed

from tests.support.mixed_models import MODEL, make_site, play_peal

# The fewest and most sites, and patients at a site.
NETWORKS = {
    "10 to 40 sites of 10 to 30": ((10, 40), (10, 30)),
    "3 to 9 sites of 10 to 30": ((3, 9), (10, 30)),
    "3 to 6 sites of 40 to 3,000": ((3, 6), (40, 3000)),
    "3 to 6 sites of 300 to 3,000": ((3, 6), (300, 3000)),
    "2 sites of 300 to 3,000": ((2, 2), (300, 3000)),
    "2 sites of 60 to 300": ((2, 2), (60, 300)),
}


def random_network(seed):
    rng = np.random.default_rng(seed)
    kind, scheduled = list(NETWORKS)[seed % len(NETWORKS)], bool(seed // len(NETWORKS) % 2)
    (fewest, most), sizes = NETWORKS[kind]
    sds = np.array([(8, 1), (8, 1), (3, 2), (8, 0), (0, 1), (0, 0)][rng.integers(6)])
    alike = rng.random() < 0.6
    common = {"scheduled": scheduled, "absent": rng.choice([0.01, 0.1, 0.3]), "site_sd": rng.choice([0, 3])}
    tables = {
        f"site {number}": make_site(
            rng,
            round(np.exp(rng.uniform(*np.log(sizes)))),
            sds=sds * (1 if alike else rng.uniform(0.7, 1.4, 2)),
            site_slope_sd=0 if alike else 0.3,
            **common,
        )
        for number in range(rng.integers(fewest, most + 1))
    }
    options = MODEL | {
        "patient_covariance": str(rng.choice(["correlated", "independent"])),
        "patient_variances": str(rng.choice(["shared", "per-site"])) if sizes[0] >= 40 else "shared",
        "criterion": str(rng.choice(["REML", "REML", "ML"])),
    }
    if not scheduled and rng.random() < 0.3:
        options["spline"] = {"quantiles": [0.5]}
    return kind, tables, options


def run(seed, repeat=1):
    """The distance from the pooled fit, the reported bound, the exchanges, whether there was full noise, and the share
    of the sites that contributed."""
    kind, tables, options = random_network(seed)
    played = play_peal(tables, options, seed=seed, repeat=repeat)
    result = played.result
    distance, share = result.estimates.distance(played.pooled()), len(result.contributions) / len(tables)
    return kind, [distance, result.error, result.exchanges, result.has_full_noise, share]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=240)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--repeat", type=int, default=1, help="as the j-th release on the same patients")
    arguments = parser.parse_args()
    seeds = range(arguments.seed, arguments.seed + arguments.runs)
    found = Parallel(n_jobs=-1)(delayed(run)(seed, arguments.repeat) for seed in seeds)
    report(found)


def report(found):
    kinds, table = np.array([kind for kind, _ in found]), np.array([row for _, row in found], float)
    print("Distance of any fixed effect or standard error from the pooled fit, in its standard errors")
    print(f"{'':30} median    95%  largest  bound held  exchanges  full noise  sites in")
    for kind in dict.fromkeys(kinds):
        distance, bound, exchanges, noisy, share = table[kinds == kind].T
        median, high, largest = np.quantile(distance, [0.5, 0.95, 1])
        print(
            f"{kind:30} {median:6.3f} {high:6.3f} {largest:8.3f} {np.mean(distance <= bound):11.0%} "
            f"{exchanges.mean():10.1f} {noisy.mean():11.0%} {share.mean():9.0%}"
        )


if __name__ == "__main__":
    main()
