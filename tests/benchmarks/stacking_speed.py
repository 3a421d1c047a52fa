"""Stacking at the paper's size, side by side with plain LightGBM."""

import json
import tempfile
from pathlib import Path

import numpy as np

from tests.benchmarks import stacking_network as network
from tests.benchmarks import timing

BLOCK = 100_000


def rehearsal():
    with tempfile.TemporaryDirectory() as folder:
        study, data = network.write(Path(folder))
        ours, _, largest = timing.rehearsal_with_sizes(study, data, "site", out := Path(folder, "out"))
        theirs, printed = timing.python("-m", "tests.benchmarks.stacking_plain", data)
        exact = json.loads((out / "results.json").read_bytes())["analyses"]["risk"]["exact_auc"]["all"]
    work = f"Stacking rehearsal, {network.SITES} sites, {network.PATIENTS:,} patients, 426 predictors"
    timing.show(work, ours, "The paper's recipe in plain LightGBM", theirs, "2")
    timing.note(f"The largest bundle is {largest / 1e6:.1f} MB.")
    aucs = {name: list(by_grade.values()) for name, by_grade in exact.items()}
    for name, figures in (aucs | {f"Plain LightGBM, {name}": its for name, its in json.loads(printed).items()}).items():
        timing.note(f"AUCs, {name}: {np.round(figures, 3)}")


def score(side, size):
    """Both start from the same values. Putting them on the grid counts against Wardgate only."""
    import lightgbm

    from wardgate import api
    from wardgate_stacking.coding import Coding
    from wardgate_stacking.options import Boosting

    table, defaults = network.patients(), Boosting()
    variables = {name: api.Number(range=(-4, 4)) for name in network.PREDICTORS[: network.NUMBERS]}
    values = {name: table[name].to_numpy() for name in variables}
    for name in network.PREDICTORS[network.NUMBERS :]:
        variables[name], values[name] = api.Category(levels=("0", "1")), table[name].to_numpy(np.uint8)
    rows = api.Rows.of(variables, values)
    coding, events = Coding(rows, network.PREDICTORS), table["injury"].to_numpy() > 0
    matrix = np.ascontiguousarray(coding.matrix(rows))
    settings = {"objective": "binary", "max_depth": defaults.depth, "learning_rate": defaults.learning_rate}
    settings |= {"extra_trees": True, "feature_fraction": defaults.feature_fraction, "verbosity": -1}
    settings |= {"deterministic": True, "force_col_wise": True}  # each side's process grows the same trees
    # Where a site has seen no gap, LightGBM takes one for the lowest value and Wardgate for the centre. So all see one.
    matrix, events = (
        np.vstack([matrix, np.where(np.isnan(matrix).any(axis=0), np.nan, matrix[0])]),
        np.append(events, False),
    )
    at_sites = (np.append(table["site"] == name, True) for name in network.NAMES)
    boosters = [lightgbm.train(settings, lightgbm.Dataset(matrix[at], events[at]), defaults.trees) for at in at_sites]
    forests = tuple(coding.forest(booster.model_to_string(), 0.0) for booster in boosters)
    weights = np.full(len(forests), 1 / len(forests))
    model = api.Blend(members=tuple(forest.rebuilt(forest.roots) for forest in forests), weights=weights)

    def plainly(x):
        return weights @ [booster.predict(x, raw_score=True) for booster in boosters]

    cost, rng, sample = timing.Cost(), np.random.default_rng(0), []
    for start in range(0, size, BLOCK):  # a million rows of 426 values would take 3 GB at once
        drawn = rng.integers(len(rows), size=min(BLOCK, size - start))
        work, given = (model.raw, rows.take(drawn)) if side == "Wardgate" else (plainly, matrix[drawn])
        with timing.stopwatch(cost):
            sample += work(given)[::100].tolist()
    return cost, sample


def scoring(size=1_000_000):
    (ours, our_scores), (theirs, their_scores) = (timing.apart(score, side, size) for side in ("Wardgate", "LightGBM"))
    assert np.abs(np.subtract(our_scores, their_scores)).max() < 1e-9
    work = f"Scoring {size:,} rows with {network.SITES} sites' trees"
    timing.show(work, ours, "LightGBM, the same trees", theirs, "1")
