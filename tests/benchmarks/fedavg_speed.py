"""A whole FedAvg rehearsal beside Flower: logistic, the four largest countries of the stroke data, five rounds."""

import json
import os
import sys
import tempfile
from functools import partial
from pathlib import Path

import pandas as pd

from tests.benchmarks import timing
from tests.benchmarks.fedavg import public
from tests.conftest import SHARED
from wardgate.study.file import study_text

ROUNDS = 5
RECIPES = {"the FedMann recipe": {"recipe": "fedmann", "patience": ROUNDS}, "the default recipe": {"tolerance": 0}}


def flower(study, data):
    options, program = study.analyses["risk"].options, Path(__file__).with_name("fedavg_flower.py")
    outcome, *predictors = (
        (study.variables[name].column or name).upper() for name in (options["outcome"], *options["predictors"])
    )
    python = os.environ.get("FLOWER_PYTHON", sys.executable)
    return timing.run(python, program, data, "COUNTRY", outcome, ROUNDS, *predictors, most_seconds=180)[0]


def ours(study, data, options):
    file, out = data.with_name("study.toml"), data.with_name("out")
    analysis = study.analyses["risk"].replace(max_rounds=ROUNDS, **options)
    file.write_text(study_text(study.replace(analyses={"risk": analysis})), encoding="utf-8")
    cost = timing.rehearsal(file, data, "COUNTRY", out)
    result = json.loads((out / "results.json").read_bytes())["analyses"]["risk"]
    assert (result["exchanges"], len(result["contributors"])) == (ROUNDS + ("tolerance" in options), 4)
    assert any(b'"masked"' in reply.read_bytes() for reply in out.glob("released/UK/*.json")), "totals are off"
    return cost


def main(times=3):
    study, _ = public("stroke", "stroke", "COUNTRY")
    table = pd.read_csv(SHARED / "data" / "stroke.csv", dtype=str, keep_default_na=False)
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder, "four.csv")
        table[table.COUNTRY.isin(table.COUNTRY.value_counts().index[:4])].to_csv(data, index=False)
        sides = (partial(ours, study, data, options) for options in RECIPES.values())
        theirs, *costs = timing.medians(times, partial(flower, study, data), *sides)
    for name, cost in zip(RECIPES, costs, strict=True):
        timing.show(f"FedAvg rehearsal, {name}", cost, "Flower, the FedMann recipe", theirs, "3")
