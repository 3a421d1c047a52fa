"""Whole rehearsals of a synthetic study, with one dimension at a time grown tenfold."""

import json
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import tomli_w

from tests.benchmarks import timing

EVERY_METHOD = ("describe", "noniid", "fedavg", "stacking")
# Each dimension's smaller size, and what else differs from the defaults of `write`.
DIMENSIONS = {
    "rows at each of 3 sites": ("rows", 10_000, {}),
    "variables": ("variables", 50, {"rows": 8_000}),
    "sites, without stacking": ("sites", 30, {"rows": 200, "variables": 6, "methods": EVERY_METHOD[:3]}),
    "sites, stacking alone": ("sites", 30, {"rows": 200, "variables": 6, "methods": ("stacking",)}),
    "FedAvg rounds": ("rounds", 5, {"methods": ("fedavg",)}),
}


def patients(rows, variables):
    rng, names = np.random.default_rng(0), [f"x{number}" for number in range(variables - 1)]
    x = rng.normal(size=(rows, len(names))).clip(-4, 4).round(2)
    death = x[:, :5] @ [0.8, 0.5, -0.5, 0.3, 0.2] + rng.logistic(size=len(x)) > 0.8
    return pd.DataFrame(x, columns=names).assign(death=death.astype(int))


def write(folder, rows=1_000, variables=11, sites=3, rounds=None, methods=EVERY_METHOD):
    table = patients(sites * rows, variables)
    table.assign(site=np.arange(len(table)) % sites).to_csv(folder / "patients.csv", index=False)
    return write_study(folder, list(table)[:-1], rounds, methods), folder / "patients.csv"


def write_study(folder, names, rounds=None, methods=EVERY_METHOD):
    variables = {name: {"type": "number", "range": [-4, 4]} for name in names}
    variables["death"] = {"type": "category", "levels": ["0", "1"]}
    model = {"outcome": "death", "predictors": names}
    schedule = {"recipe": "fedmann", "max_rounds": rounds, "patience": rounds} if rounds else {}
    options = {"fedavg": model | schedule, "stacking": model}
    analyses = {method: {"method": method, **options.get(method, {})} for method in methods}
    study = {"title": "A synthetic study", "split": {"test": 0.2}, "variables": variables, "analyses": analyses}
    (folder / "study.toml").write_text(tomli_w.dumps(study), encoding="utf-8")
    return folder / "study.toml"


def rehearsal(**shape):
    with tempfile.TemporaryDirectory() as folder:
        cost = timing.rehearsal(*write(Path(folder), **shape), "site", out := Path(folder, "out"))
        analyses = json.loads((out / "results.json").read_bytes())["analyses"].values()
    assert all(one["contributors"] and "failure" not in one for one in analyses)
    return cost


def main():
    for words, (dimension, size, others) in DIMENSIONS.items():
        small, large = (rehearsal(**others | {dimension: one}) for one in (size, 10 * size))
        timing.show(f"Rehearsal, {10 * size:,} {words}", large, f"{size:,}", small, "0.1")
