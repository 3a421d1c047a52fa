"""How exact the cohort table is: python -m tests.benchmarks.describe FOLDER (with data/ and studies/)"""

import sys
from pathlib import Path

import numpy as np

from tests.benchmarks import timing
from tests.conftest import SHARED
from tests.support.summaries import cohorts_of, public_cohorts, released, run_steps
from wardgate.api import Category, Design, Number, summaries
from wardgate.summaries.quantiles import QUARTILES
from wardgate.summaries.significance import across_sites
from wardgate_describe import Describe, Described, Options

SHAPES = {
    "Normal": lambda rng, n: rng.normal(50, 12, n).clip(0, 100),
    "Skewed": lambda rng, n: rng.lognormal(2.5, 0.7, n).clip(0, 100),
    "Two peaks": lambda rng, n: rng.normal(rng.choice([25, 65], n, p=[0.4, 0.6]), 8).clip(0, 100),
}
STAGES = (0.5, 0.3, 0.15, 0.05)
VARIABLES = {
    "x": Number(range=(0, 100)),
    "arm": Category(levels=("a", "b")),
    "stage": Category(levels=tuple("1234")),
    "rare": Category(levels=("no", "yes")),
}


def network_quartiles(draws=40):
    print("| Shape | 60 patients | 200 | 2,000 |")
    for shape, draw in SHAPES.items():
        cells = []
        for size in (60, 200, 2000):
            errors = []
            for seed in range(draws):
                samples = draw(np.random.default_rng(seed), size).reshape(4, -1)
                cohorts = cohorts_of({"x": VARIABLES["x"]}, {str(at): {"x": x} for at, x in enumerate(samples)})
                found = summaries.quantiles(run_steps(Describe, cohorts, seed=seed)[1].patients.network["x"])
                errors += list(np.abs(found.overall - np.quantile(samples, QUARTILES)) / samples.std())
            cells.append("{:.2f} ({:.2f})".format(*np.quantile(errors, (0.5, 0.95))))
        print(f"| {shape} | {' | '.join(cells)} |")


def site_quartiles(folder):
    cohorts = public_cohorts(folder, "stroke", "HOSPNUM")
    summary, rows = released(cohorts), []
    for name in ("age", "pressure"):
        found = summaries.quantiles(summary.tallies[name])
        for row, site in enumerate(summary.sites):
            values = cohorts[site].train.values[name]
            rows += [(len(values), x) for x in (found.estimate[row] - np.quantile(values, QUARTILES)) / values.std()]
    size, errors = np.abs(rows).T
    for low, high in ((30, 99), (100, 999)):
        shown = (within := (size >= low) & (size <= high)) & ~np.isnan(errors)
        print(f"Sites of {low} to {high}: {shown.sum()} of {within.sum()},", np.quantile(errors[shown], (0.5, 0.95)))


def alike(sizes, seed):
    rng = np.random.default_rng(seed)
    sites = {
        str(at): {
            "x": rng.normal(50, 12, n),
            "arm": rng.random(n) < 0.4,
            "stage": rng.choice(4, n, p=STAGES),
            "rare": rng.random(n) < 0.013,
        }
        for at, n in enumerate(sizes)
    }
    return cohorts_of(VARIABLES, sites)


def show_coverage(label, p):
    shares = [
        f"{np.mean(column[~np.isnan(column)] >= 0.05):.1%}" if np.isnan(column).mean() < 0.5 else "–"
        for column in np.array(p, float).T
    ]
    print(f"| {label} | {' | '.join(shares)} |")


def tests_between_sites(draws=1000):
    """How often sites that are alike pass as alike at 0.05, for a number, two levels, four, and a rare one."""
    for sizes in ((1000, 1000), (100, 100), (40, 400), (30, 60, 100, 200, 400)):
        pairs, all_sites = [], []
        for seed in range(draws):
            summary = released(alike(sizes, seed), seed=seed)
            pairs.append(summaries.between(summary, np.array([0]), np.array([1])).p[:, 0])
            all_sites.append([test and test.p for test in map(across_sites, summary.tallies.values())])
        show_coverage(f"Sites of {sizes}, the first two", pairs)
        show_coverage(f"Sites of {sizes}, all", all_sites)


def tests_between_groups(draws=600):
    for label, sizes, repeat in (("Totals", [70] * 3, 1), ("A repeat", [70] * 3, 2), ("Two sites", [200] * 2, 1)):
        p = []
        for seed in range(draws):
            result = run_steps(Describe, alike(sizes, seed), seed=seed, repeat=repeat, by="arm", tests=True)[1]
            differences = result.patient_groups.differences.values()
            p.append([difference.test and difference.test.p for difference in differences])
        show_coverage(label, p)


def present(summary):
    variables = {name: tally.variable for name, tally in summary.tallies.items()}
    method = Describe(Options(), Design(variables=variables, sites=summary.sites))
    result = Described(patients=summary, visits=None)
    with timing.stopwatch() as cost:
        method.summarise(result), method.present(result, {})
    timing.show(f"Cohort table and histograms, {len(summary.sites)} sites, {len(variables)} variables", cost)


def main(folder):
    network_quartiles()
    site_quartiles(folder)
    tests_between_sites()
    tests_between_groups()


def speed():
    present(released(public_cohorts(SHARED, "stroke", "HOSPNUM")))
    rng = np.random.default_rng(0)
    wide = {f"v{at}": Number(range=(-9, 9)) if at % 2 else Category(levels=tuple("abc")) for at in range(426)}
    sites = {
        site: {name: rng.normal(size=n) if at % 2 else rng.binomial(2, 0.1, n) for at, name in enumerate(wide)}
        for site, n in zip("abcd", (30, 200, 1000, 5000), strict=True)
    }
    present(released(cohorts_of(wide, sites)))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
