"""Test AUCs of whole rehearsals under the default gate, as means over splits, beside plain pooled LightGBM.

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
from wardgate_gate.arrays import sigmoid
from wardgate_stacking.stack import Stacked

SPLITS = 5
SIX_MONTHS = {"column": "OCCODE", "codes": {"4": "no", "3": "no", "2": "yes", "1": "yes"}, "missing": [0, 9]}
# The data, the site column, which sites by name and size, changes to the outcome, and whether to run the paper's way.
CASES = {
    "countries": ("stroke", "COUNTRY", None, {}, True),
    "hospitals": ("stroke", "HOSPNUM", None, {}, False),
    "six-months": ("stroke", "COUNTRY", None, SIX_MONTHS, False),
    "no-trees": ("stroke", "HOSPNUM", lambda _, size: 15 <= size < 30, {}, False),
    "two-sites": ("stroke", "COUNTRY", lambda site, _: site in ("UK", "ITAL"), {}, False),
    "heart": ("heart", "site", None, {}, True),
    "two-hearts": ("heart", "site", lambda _, size: size > 250, {}, False),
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


def mean_risk(rehearsal, outcome):
    """The saved model's, over the observed rate, among all the training patients."""
    stacks = Stacked.from_bytes(rehearsal.results.analyses["risk"].result.encode()).stacks
    parts = [cohort.for_model(outcome) for cohort in rehearsal.cohorts.values()]
    expected = sum(sigmoid(stacks[0].stacked().raw(rows)).sum() for rows in parts)
    return expected / sum(np.count_nonzero(rows.codes(outcome)) for rows in parts)


def measure(folder, case, host, seeds=range(SPLITS)):
    data, column, is_chosen, changes, with_paper = CASES[case]
    written = tomllib.loads((folder / "studies" / f"{data}.toml").read_text(encoding="utf-8"))
    options = {name: written["analyses"]["risk"][name] for name in ("outcome", "predictors")}
    written["analyses"] = {"risk": {"method": "stacking", "paper_comparison": with_paper, **options}}
    written["variables"][outcome := options["outcome"]] |= changes
    study = check_strictly(Study, written)
    extracts = read_by_site(folder / "data" / f"{data}.csv", study, column)
    extracts = {site: its for site, its in extracts.items() if not is_chosen or is_chosen(site, len(its.position))}
    print(f"{case}: {len(extracts)} sites")
    aucs = defaultdict(list)
    for seed in seeds:
        rehearsal = play(study, extracts, seed=seed, host=host)
        analysis = rehearsal.results.analyses["risk"]
        assert not analysis.failure, analysis.failure
        exact = {name: by_level["yes"] for name, by_level in analysis.summary["exact_auc"]["all"].items()}
        for name, auc in (*exact.items(), *plain_pooled(rehearsal.cohorts, outcome, options["predictors"])):
            aucs[name].append(auc)
        print(
            f"  split {seed}: {len(analysis.contributors)} sites contributed in {analysis.exchanges} exchanges, "
            f"{len(analysis.summary['meta_models']['yes']['weights'])} with trees; "
            f"mean risk {mean_risk(rehearsal, outcome):.3f} of the rate",
            flush=True,
        )
    for name, values in aucs.items():
        print(f"  {np.mean(values):.4f}  {name}", flush=True)


if __name__ == "__main__":
    with Host() as shared_host:
        for name in sys.argv[2:] or CASES:
            measure(Path(sys.argv[1]), name, shared_host, range(2 if name == "hospitals" else SPLITS))
