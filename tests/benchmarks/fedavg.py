"""Rounds and accuracy of federated averaging: python -m tests.benchmarks.fedavg rounds|network

Every draft passes the default gate's rules. The defaults were chosen on seeds from 100 up; these use 0 to 9.
"""

import sys
from collections import Counter
from functools import partial

import numpy as np

from tests.conftest import SHARED
from tests.plugins.fedavg.driving import run
from tests.plugins.fedavg.studies import curved, fedmann_pair
from wardgate.reading.extract import read_by_site
from wardgate.study.file import load_study
from wardgate.study.schema import Analysis
from wardgate_fedavg.comparing import pooled_fit

SPLITS = range(10)
SHOWN_ROUNDS = (1, 2, 3, 8)
RECIPES = {
    "default": {},
    "fedmann": {"recipe": "fedmann", "max_rounds": 8},
    "fedmann, 100 epochs": {"recipe": "fedmann", "epochs": 100, "max_rounds": 3},
}


def public(study, data, column):
    study = load_study(SHARED / "studies" / f"{study}.toml")
    given = study.analyses["risk"].options
    analysis = Analysis(method="fedavg", outcome=given["outcome"], predictors=given["predictors"])
    study = study.replace(analyses={"risk": analysis})
    return study, read_by_site(SHARED / "data" / f"{data}.csv", study, column)


def same(case, _seed):
    return case


def by_round(runs, numbers):
    """A run that has stopped keeps its last model."""
    most = max(len(one.result.rounds) for one in runs)
    means = {
        number: np.mean([one.auc(one.result.rounds[:number][-1].weights) for one in runs])
        for number in numbers
        if number <= max(most, 3)
    }
    sat_out = Counter(reply.sits_out for one in runs for step in one.replies for reply in step.values())
    del sat_out[None]
    return (
        "  ".join(f"round {number}: {auc:.4f}" for number, auc in means.items())
        + f"  | {np.mean([len(one.result.rounds) for one in runs]):.1f} rounds,"
        + f" {np.mean([len(one.result.patients) for one in runs]):.1f} sites, sat out: {dict(sat_out)}"
    )


def pooled(runs, everyone=True):
    def auc(one):
        cohorts = one.cohorts if everyone else [one.sites[site].cohort for site in one.result.patients]
        return one.auc(pooled_fit(one.method.layout, cohorts, len(one.result.rounds)))

    return np.mean([auc(one) for one in runs])


def rounds():
    cases = {
        "heart": partial(same, public("heart", "heart", "site")),
        "stroke, death in 14 days": partial(same, public("stroke", "stroke", "COUNTRY")),
        "synthetic pair": fedmann_pair,
    }
    for name, case in cases.items():
        print(name)
        for recipe, options in RECIPES.items():
            if "epochs" not in options or name == "heart":
                runs = [run(*case(seed), seed, scored=False, **options) for seed in SPLITS]
                print(f"  {recipe:20}", by_round(runs, SHOWN_ROUNDS), flush=True)
            if not options:
                print(f"  pooled: all sites {pooled(runs):.4f}, contributors {pooled(runs, everyone=False):.4f}")
                print("  behind all sites pooled by", np.round([pooled([one]) - one.auc() for one in runs], 3))


def network():
    for name, options in {"logistic": {}, "mlp": {"model": "mlp"}}.items():
        runs = [run(*curved(seed), seed, **options) for seed in SPLITS]
        final = np.mean([one.auc() for one in runs])
        print(f"{name:9}", by_round(runs, (1, 2, 3)), f"| the model {final:.4f}, pooled {pooled(runs):.4f}", flush=True)


if __name__ == "__main__":
    {"rounds": rounds, "network": network}[sys.argv[1]]()
