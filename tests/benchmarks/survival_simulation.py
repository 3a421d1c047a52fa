"""How often survival's 95% intervals cover the truth, and how far its curves are from Kaplan and Meier's.

python -m tests.benchmarks.survival_simulation [RUNS] [CASE ...]
"""

import sys

import numpy as np

from tests.support.survival import TRUTH, analyse, follow_up, kaplan_meier

# name → the data, and the analysis
CASES = {
    "exact": ({"patients": 500}, {}),
    "small": ({"patients": 160, "stages": (0.34, 0.33, 0.33)}, {"predictors": ["arm", "age"]}),
    "ties": ({"patients": 500, "tied_to": 6}, {}),
    "thin": ({"patients": 500, "stages": (0.585, 0.4, 0.015)}, {}),
    "repeat": ({"patients": 1500}, {"repeat": 2}),
    "two-sites": ({"patients": 1500, "sites": 2}, {}),
    "late": ({"patients": 1000, "late": True}, {"entry": "entered"}),
    "shared": ({"patients": 500}, {"baseline": "shared"}),
    "large": ({"patients": 4000}, {}),
    "competing": ({"patients": 1500}, {"event": "ending"}),
}
AT = 24


def simulate(name, runs):
    shape, options = CASES[name]
    shape = {"sites": 4, "site_sd": 0} | shape
    population = follow_up(
        400_000,
        seed=10**6,
        tied_to=6 if "tied_to" in shape else 0.1,
        site_sd=0,
        stages=shape.get("stages", (0.45, 0.35, 0.2)),
    )
    survival = [kaplan_meier(population[population.arm == arm], AT)[0] for arm in (0, 1)]
    ratios, curves, gaps, errors, exchanges = [], [], [], [], []
    for seed in range(runs):
        rows = follow_up(**shape, seed=seed)
        usual = {"by": "arm", "predictors": ["arm", "age", "stage"], "times": [AT]}
        _, done, steps = analyse(rows, seed, **usual | options)
        found, groups = done.result.models[-1].coefficients, done.result.curves.groups
        ratios.append([one.low <= TRUTH[one.term] <= one.high for one in found])
        errors.append([one.se for one in found])
        curves += [
            at.low <= truth <= at.high for one, truth in zip(groups, survival, strict=True) for at in one.at_times
        ]
        exchanges.append(steps)
        for arm, curve in enumerate(groups if seed < 25 else ()):
            for cause, points in enumerate((curve.steps, *curve.incidence)):
                true = (kaplan_meier(rows[rows.arm == arm], point.time, cause) for point in points[1:])
                gaps += [
                    abs(point.estimate - value)
                    for point, (value, at_risk) in zip(points[1:], true, strict=True)
                    if at_risk >= 30
                ]
    print(
        f"{name}: hazard ratios covered {np.mean(ratios):.1%} {np.mean(ratios, axis=0).round(2)}, "
        f"survival {np.mean(curves):.1%}; "
        f"median errors {np.median(errors, axis=0).round(4)}; {np.mean(np.less(gaps, 0.01)):.1%} of steps within 0.01, "
        f"the furthest {max(gaps):.3f}; exchanges {np.mean(exchanges):.1f}, at most {max(exchanges)}",
        flush=True,
    )


if __name__ == "__main__":
    for case in sys.argv[2:] or CASES:
        simulate(case, int(sys.argv[1]) if sys.argv[1:] else 300)
