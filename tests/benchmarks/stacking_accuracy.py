"""Test AUCs of whole rehearsals under the default gate, as means over five splits, beside plain pooled LightGBM.

python -m tests.benchmarks.stacking_accuracy DATA_FOLDER [CASE ...]
The folder holds data/stroke.csv, data/heart.csv and studies/.
"""

import sys
import tomllib
from collections import defaultdict
from pathlib import Path

import lightgbm
import numpy as np
from sklearn.metrics import roc_auc_score

from wardgate.methods.host import Host
from wardgate.reading.extract import read_by_site
from wardgate.rehearsal.network import play
from wardgate.study.mistakes import check_strictly
from wardgate.study.schema import Study

SPLITS = 5
SIX_MONTHS = {"column": "OCCODE", "codes": {"4": "no", "3": "no", "2": "yes", "1": "yes"}, "missing": [0, 9]}
# The data, the site column, a site's fewest patients, changes to the outcome, and whether to run row-level stacking.
CASES = {
    "death": ("stroke", "COUNTRY", 0, {}, True),
    "six-months": ("stroke", "COUNTRY", 0, SIX_MONTHS, False),
    "hospitals": ("stroke", "HOSPNUM", 100, SIX_MONTHS, False),
    "heart": ("heart", "site", 0, {}, True),
}
SHALLOW = {"max_depth": 2, "extra_trees": True, "feature_fraction": 0.5, "subsample": 0.7, "subsample_freq": 1}
PLAIN = {
    "Plain LightGBM, depth 2": (200, SHALLOW | {"learning_rate": 0.05, "lambda_l2": 5, "max_bin": 32}),
    "Plain LightGBM, depth 5": (100, {"max_depth": 5, "learning_rate": 0.05}),
}


def plain_pooled(cohorts, outcome, predictors):
    def table(part):
        parts = [cohort.parts[part].having(outcome) for cohort in cohorts.values()]
        *x, y = (np.concatenate([rows.values[name] for rows in parts]) for name in (*predictors, outcome))
        return np.column_stack(x), y

    training, (x, y) = table("train"), table("test")
    for name, (trees, settings) in PLAIN.items():
        settings = settings | {"objective": "binary", "num_threads": 1, "verbosity": -1}
        yield name, roc_auc_score(y, lightgbm.train(settings, lightgbm.Dataset(*training), trees).predict(x))


def measure(folder, case, host):
    data, column, fewest, changes, with_paper = CASES[case]
    written = tomllib.loads((folder / "studies" / f"{data}.toml").read_text(encoding="utf-8"))
    options = {name: written["analyses"]["risk"][name] for name in ("outcome", "predictors")}
    written["analyses"] = {"risk": {"method": "stacking", "paper_comparison": with_paper, **options}}
    written["variables"][outcome := options["outcome"]] |= changes
    study = check_strictly(Study, written)
    extracts = read_by_site(folder / "data" / f"{data}.csv", study, column)
    extracts = {site: extract for site, extract in extracts.items() if len(extract.position) >= fewest}
    aucs, counts, largest = defaultdict(list), [], 0
    for seed in range(SPLITS):
        rehearsal = play(study, extracts, seed=seed, host=host)
        analysis = rehearsal.results.analyses["risk"]
        assert analysis.exchanges == 2 and not rehearsal.results.notes, rehearsal.results.notes
        exact = {name: by_level["yes"] for name, by_level in analysis.summary["exact_auc"]["all"].items()}
        for name, auc in (*exact.items(), *plain_pooled(rehearsal.cohorts, outcome, options["predictors"])):
            aucs[name].append(auc)
        classes = (np.bincount(c.train.codes(outcome), minlength=2)[:2] for c in rehearsal.cohorts.values())
        counts.append(
            f"{len(analysis.summary['meta_models']['yes']['weights'])}/{sum(its.min() >= 11 for its in classes)}"
        )
        largest = max(largest, rehearsal.largest_bundle)
    print(f"{case}: {len(extracts)} sites; largest bundle {largest / 1e6:.2f} MB")
    print(f"  sites that sent a model / that have 11 in each class: {', '.join(counts)}")
    for name, values in aucs.items():
        print(f"  {np.mean(values):.4f}  {name}", flush=True)


if __name__ == "__main__":
    with Host() as shared_host:
        for one in sys.argv[2:] or CASES:
            measure(Path(sys.argv[1]), one, shared_host)
