"""Does PEAL's reported error bound its true one? Random networks, each through the gate and against its pooled fit.

python -m tests.benchmarks.peal_networks [--runs 400] [--seed 0]
"""

import argparse

import numpy as np
from joblib import Parallel, delayed

from tests.support.mixed_models import MODEL, make_site, play_peal
from wardgate.api import Refusal

SIZES = {"40 to 80": (40, 80), "80 to 300": (80, 300), "300 to 3,000": (300, 3000), "40 to 3,000": (40, 3000)}


def random_network(seed):
    rng = np.random.default_rng(seed)
    size, scheduled = list(SIZES)[seed % len(SIZES)], bool(seed // len(SIZES) % 2)
    sds = np.array([(8, 1), (8, 1), (3, 2), (8, 0), (0, 1), (0, 0)][rng.integers(6)])
    alike = rng.random() < 0.6
    common = {"scheduled": scheduled, "absent": rng.choice([0.01, 0.1, 0.3]), "site_sd": rng.choice([0, 3])}
    tables = {
        f"site {number}": make_site(
            rng,
            int(np.exp(rng.uniform(*np.log(SIZES[size])))),
            sds=sds * (1 if alike else rng.uniform(0.7, 1.4, 2)),
            site_slope_sd=0 if alike else 0.3,
            **common,
        )
        for number in range(rng.integers(2, 7))
    }
    options = MODEL | {
        "patient_covariance": str(rng.choice(["correlated", "independent"])),
        "patient_variances": str(rng.choice(["shared", "per-site"])),
        "criterion": str(rng.choice(["REML", "REML", "ML"])),
    }
    if not scheduled and rng.random() < 0.3:
        options["spline"] = {"quantiles": [0.5]}
    return f"{size}, {'scheduled' if scheduled else 'irregular'}", tables, options


def run(seed):
    """For the fit after two exchanges and for the last: the true distance and the bound."""
    kind, tables, options = random_network(seed)
    try:
        played = play_peal(tables, options, seed=seed)
    except Refusal:
        return kind, [np.nan] * 5 + [0]
    pooled = played.pooled()
    errors = [(one.estimates.distance(pooled), one.error) for one in (played.results[0], played.result)]
    return kind, [*errors[0], *errors[1], played.result.exchanges, len(played.result.contributions) / len(tables)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=400)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    found = Parallel(n_jobs=-1)(delayed(run)(arguments.seed + number) for number in range(arguments.runs))
    kinds, table = np.array([kind for kind, _ in found]), np.array([row for _, row in found])
    print("Distance from the pooled fit in standard errors (median, largest), and how often the bound held")
    print(f"{'Patients a site, visits':26} {'after two exchanges':>22} {'at the end':>22}  third  sites in  refused")
    for kind in [*dict.fromkeys(kinds), "all"]:
        rows = table[(kinds == kind) | (kind == "all")]
        fitted = rows[~np.isnan(rows[:, 0])]
        cells = [
            f"{np.median(true):8.4f} {true.max():6.3f} {np.mean(true <= bound):6.1%}"
            for true, bound in (fitted[:, :2].T, fitted[:, 2:4].T)
        ]
        third, contributing = np.mean(fitted[:, 4] == 3), rows[:, 5].mean()
        print(f"{kind:26} {cells[0]} {cells[1]} {third:6.0%} {contributing:9.0%} {len(rows) - len(fitted):8}")


if __name__ == "__main__":
    main()
