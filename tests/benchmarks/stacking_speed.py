"""Stacking at the paper's size beside plain LightGBM. Each side is a whole process, from the same CSV file."""

import json
import tempfile
from functools import partial
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd

from tests.benchmarks import stacking_network as network
from tests.benchmarks import timing
from wardgate import api
from wardgate.api import specialised
from wardgate.study.model_file import sign_model
from wardgate.study.schema import Study
from wardgate_gate.trust.identity import Identity
from wardgate_stacking.coding import Coding
from wardgate_stacking.options import Boosting


def rehearsal(size=network.PATIENTS, times=3):
    aucs = {}

    def plainly(data):
        cost, printed = timing.python("-m", "tests.benchmarks.stacking_plain", data)
        aucs.update({f"Plain LightGBM, {name}": by_grade for name, by_grade in json.loads(printed).items()})
        return cost

    with tempfile.TemporaryDirectory() as folder:
        (study, data), out = network.write(Path(folder), size=size), Path(folder, "out")
        ours, theirs = timing.medians(
            times, partial(timing.rehearsal, study, data, "site", out), partial(plainly, data)
        )
        result = json.loads((out / "results.json").read_bytes())["analyses"]["risk"]
        assert b'"masked"' in (out / "released" / network.NAMES[0] / "2.json").read_bytes(), "totals are off"
    work = f"Stacking rehearsal, {network.SITES} sites, {size:,} patients, {len(network.PREDICTORS)} predictors"
    timing.show(work, ours, "The paper's recipe in plain LightGBM", theirs, "2.5")
    aucs |= {name: list(by_grade.values()) for name, by_grade in result["exact_auc"]["all"].items()}
    for name, by_grade in aucs.items():
        timing.note(f"AUCs, {name}: {np.round(by_grade, 3)}")


def write_models(table, ours, theirs):
    """The average of each site's trees, as a signed model and as LightGBM's own text."""
    variables = network.predictors() | {"injury": {"type": "category", "levels": ["no", "yes"]}}
    analysis = {"method": "stacking", "outcome": "injury", "predictors": network.PREDICTORS}
    study = Study.model_validate({"title": "Scoring", "variables": variables, "analyses": {"risk": analysis}})
    flags, defaults = network.PREDICTORS[network.NUMBERS :], Boosting()
    values = {name: table[name].to_numpy(np.uint8 if name in flags else float) for name in network.PREDICTORS}
    rows = api.Rows.of(study.gate_variables(), values)
    coding = Coding(rows, network.PREDICTORS)
    matrix = coding.matrix(rows)
    # Where a site has seen no gap, LightGBM takes one for the lowest value and Wardgate for the centre. So all see one.
    matrix = np.vstack([matrix, np.where(np.isnan(matrix).any(axis=0), np.nan, matrix[0])])
    events = np.append(table["injury"] > 0, False)
    settings = {"objective": "binary", "max_depth": defaults.depth, "learning_rate": defaults.learning_rate}
    settings |= {"extra_trees": True, "feature_fraction": defaults.feature_fraction, "verbosity": -1}
    texts = []
    for name in network.NAMES:
        here = np.append(table["site"] == name, True)
        booster = lightgbm.train(settings, lightgbm.Dataset(matrix[here], events[here]), defaults.trees)
        texts.append(booster.model_to_string())
    forests = [coding.forest(text, 0.0) for text in texts]
    members = tuple(forest.rebuilt(forest.roots) for forest in forests)
    model = specialised.Blend(members=members, weights=np.full(len(members), 1 / len(members)))
    predictor = api.Predictor(outcome="injury", link="logit", models=(model,))
    ours.write_bytes(sign_model(Identity.generate("Coordinator"), study, "risk", predictor))
    rarer = [int(values[name].mean() < 0.5) for name in flags]
    theirs.write_text(json.dumps({"trees": texts, "rarer": rarer}), encoding="utf-8")


def scoring(size=200_000, times=3):
    table = network.patients(size=size)
    with tempfile.TemporaryDirectory() as folder:
        data, model, trees, our_risks, their_risks = (
            Path(folder, name) for name in ("patients.csv", "risk.wgmodel", "trees.json", "ours.csv", "theirs.csv")
        )
        table.to_csv(data, index=False)
        write_models(table, model, trees)
        ours, theirs = timing.medians(
            times,
            lambda: timing.python("-m", "wardgate", "predict", model, data, "--out", our_risks)[0],
            lambda: timing.python("-m", "tests.benchmarks.stacking_plain_scoring", trees, data, their_risks)[0],
        )
        assert np.abs(pd.read_csv(our_risks)["p_yes"] - pd.read_csv(their_risks)["p_yes"]).max() < 1e-9
    work = f"`predict` on {size:,} rows, with {network.SITES} sites' trees"
    timing.show(work, ours, "pandas and LightGBM, the same trees", theirs, "1")
