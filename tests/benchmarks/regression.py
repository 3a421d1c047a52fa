"""A logistic regression's rehearsal against R, as whole processes: 10 synthetic sites, 20 predictors.

It needs Rscript. `python -m tests.benchmarks.regression PATIENTS` sets the size.
"""

import json
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from tests.benchmarks import timing
from tests.conftest import SHARED
from tests.support.cohorts import SECRET
from tests.support.regressions import run
from wardgate.reading.extract import read_by_site
from wardgate.study.file import load_study
from wardgate_gate.cohort.criteria import Criteria
from wardgate_gate.cohort.preparing import prepare
from wardgate_gate.statistics.glm_copies import GlmCopies
from wardgate_regression.method import Regression

SITES = 10
NUMBERS, FLAGS = [f"x{at}" for at in range(10)], [f"b{at}" for at in range(10)]
GLM = """
d <- read.csv(commandArgs(TRUE)[1], stringsAsFactors = TRUE)
m <- glm(death ~ . - site, binomial, d)
cat(sprintf("%.12g", c(coef(m), sqrt(diag(vcov(m))))))
"""
GLMER = """
suppressMessages(library(lme4))
d <- read.csv(commandArgs(TRUE)[1], na.strings = "")
cat(system.time(glmer(ID14 ~ RATRIAL + scale(AGE) + SEX + scale(RSBP) + RCONSC + (1 | HOSPNUM), d, binomial))[3])
"""
STUDY = "\n".join(
    [
        'title = "Synthetic patients"\n[variables]',
        *(f'{name} = {{ type = "number", range = [0, 100] }}' for name in NUMBERS),
        *(f'{name} = {{ type = "category", levels = ["no", "yes"] }}' for name in (*FLAGS, "death")),
        f'[analyses.risk]\nmethod = "regression"\noutcome = "death"\npredictors = {json.dumps(NUMBERS + FLAGS)}',
    ]
)


def make_table(patients):
    rng = np.random.default_rng(0)
    frailty = rng.normal(size=(patients, 1))
    numbers = (50 + 5 * frailty + rng.normal(0, 10, (patients, 10))).clip(0, 100).round(1)
    flags = 0.5 * frailty + rng.normal(size=(patients, 10)) > np.linspace(0, 1.5, 10)
    log_odds = -2 + (numbers - 50) @ rng.normal(0, 0.015, 10) + flags @ rng.normal(0, 0.3, 10)
    columns = dict(zip(NUMBERS, numbers.T, strict=True))
    for name, flag in zip((*FLAGS, "death"), (*flags.T, rng.logistic(size=patients) < log_odds), strict=True):
        columns[name] = np.where(flag, "yes", "no")
    return pd.DataFrame(columns | {"site": np.arange(patients) % SITES})


def main(patients=1_000_000, runs=3):
    """Ours also fits each predictor's crude model, and all the rows again for the rehearsal's comparison."""
    with tempfile.TemporaryDirectory() as folder:
        data, study, script, out = (Path(folder, name) for name in ("patients.csv", "study.toml", "fit.R", "out"))
        make_table(patients).to_csv(data, index=False)
        study.write_text(STUDY)
        script.write_text(GLM)
        ours, theirs, printed = timing.beside_r(runs, partial(timing.rehearsal, study, data, "site", out), script, data)
        result = json.loads((out / "results.json").read_text())["analyses"]["risk"]
    timing.show(f"Logistic regression, {patients:,} patients", ours, "R: read.csv and glm", theirs, "2, in less memory")
    estimates, errors = np.array(printed.split(), float).reshape(2, -1)
    distance = np.abs(([one["estimate"] for one in result["coefficients"]] - estimates) / errors).max()
    timing.note(f"{result['exchanges']} exchanges, and at most {distance:.3f} standard errors from R")


def random_intercept(times=3):
    """Every site's sums, masked, and the coordinator's optimisation, in one process. Neither side's reading counts."""
    study, data = load_study(SHARED / "studies" / "stroke-hospitals.toml"), SHARED / "data" / "stroke.csv"
    extracts, options = read_by_site(data, study, "HOSPNUM").values(), study.analyses["by_hospital"].options
    shares = []

    def ours():
        cohorts, arithmetic = [prepare(extract, Criteria(), 11, SECRET) for extract in extracts], timing.Cost()
        with timing.within(GlmCopies, "__init__", arithmetic), timing.within(Regression, "combine", arithmetic):
            cost, _ = timing.timed(partial(run, cohorts, **options))
        shares.append(arithmetic.wall / cost.wall)
        return cost

    def glmer():
        seconds = float(timing.run("Rscript", script, data)[1])
        return timing.Cost(seconds, seconds)

    with tempfile.TemporaryDirectory() as folder:
        (script := Path(folder, "fit.R")).write_text(GLMER)
        whole, theirs = timing.medians(times, ours, glmer)
    timing.show(f"A random intercept at {len(extracts)} hospitals", whole, "`glmer`", theirs, "10")
    share = np.median(shares)
    timing.show(
        "Its sums and optimisation alone", timing.Cost(share * whole.wall, share * whole.cpu), "`glmer`", theirs
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
