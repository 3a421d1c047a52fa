"""The accuracy of federated averaging: python -m tests.benchmarks.fedavg CASE [SPLITS]

CASE is heart, countries, hospitals, pair, two-hearts, curved, stays or rare-stays. Every draft passes the default gate.
The defaults were chosen on seeds from 100 up, and these use 0 and up.
"""

import sys
from functools import partial

import numpy as np

from tests.conftest import SHARED
from tests.plugins.fedavg.driving import run
from tests.plugins.fedavg.studies import curved, fedmann_pair, stays
from wardgate.reading.extract import read_by_site
from wardgate.study.file import load_study
from wardgate.study.schema import Analysis

RECIPES = {"logistic": {}, "mlp": {"model": "mlp"}, "fedmann": {"recipe": "fedmann"}, "repeat": {"repeat": 2}}
RECIPES_FOR_NUMBERS = {"linear": {}, "poisson": {"model": "poisson"}}


def public(study, data, column):
    study = load_study(SHARED / "studies" / f"{study}.toml")
    given = study.analyses["risk"].options
    analysis = Analysis(method="fedavg", outcome=given["outcome"], predictors=given["predictors"])
    study = study.replace(analyses={"risk": analysis})
    return study, read_by_site(SHARED / "data" / f"{data}.csv", study, column)


def two_hearts(_seed):
    study, extracts = public("heart", "heart", "site")
    return study, {site: extracts[site] for site in ("cleveland", "hungarian")}


CASES = {
    "heart": lambda _seed: public("heart", "heart", "site"),
    "countries": lambda _seed: public("stroke", "stroke", "COUNTRY"),
    "hospitals": lambda _seed: public("stroke", "stroke", "HOSPNUM"),
    "pair": fedmann_pair,
    "two-hearts": two_hearts,
    "curved": curved,
}
CASES_OF_NUMBERS = {"stays": stays, "rare-stays": partial(stays, zeros=0.75)}


def figures_of_number(fit):
    outcomes, ours, pooled = fit.rows().values["y"], fit.predict(), fit.predict(fit.pooled())
    return {
        "exchanges": fit.exchanges,
        "mean prediction ÷ observed": ours.mean() / outcomes.mean(),
        "root mean square gap ÷ the pooled predictions' SD": np.sqrt(np.mean((ours - pooled) ** 2)) / pooled.std(),
    }


def figures(fit):
    pooled, rows = fit.pooled(), fit.rows()
    risks = fit.predict()[:, 1]
    return {
        "sites": len(fit.done.contributors),
        "exchanges": fit.exchanges,
        "AUC": fit.auc(),
        "pooled AUC": fit.auc(pooled),
        "AUC lost": fit.auc(pooled) - fit.auc(),
        "mean risk ÷ observed": risks.mean() / rows.values[fit.done.model.outcome].mean(),
        "99th percentile of the gap in risk": np.quantile(np.abs(risks - fit.predict(pooled)[:, 1]), 0.99),
    }


def main(case, splits=10, *recipes):
    cases, options, measure = CASES, RECIPES, figures
    if case in CASES_OF_NUMBERS:
        cases, options, measure = CASES_OF_NUMBERS, RECIPES_FOR_NUMBERS, figures_of_number
    for name in recipes or options:
        found = [measure(run(*cases[case](seed), seed, **options[name])) for seed in range(int(splits))]
        print(f"{case}, {name}: the mean, and the range")
        for figure in found[0]:
            values = [one[figure] for one in found]
            print(f"  {figure}: {np.mean(values):.4f} ({min(values):.4f} to {max(values):.4f})", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
