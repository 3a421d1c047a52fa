"""PEAL against lme4 on the pooled rows: 10 synthetic sites, 100,000 patients and about 580,000 visits.

Each side is a whole process, from the same CSV file to its result, and the two take turns. It needs Rscript with lme4.
"""

import json
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from tests.benchmarks import timing

SITES = 10
STUDY = """
title = "Synthetic lung function"
patient = "patient"
[variables]
years = { type = "number", range = [0, 30] }
age = { type = "number", range = [18, 90] }
sex = { type = "category", levels = ["female", "male"] }
skin = { type = "category", levels = ["limited", "diffuse"] }
scl70 = { type = "category", levels = ["negative", "positive"] }
fvc = { type = "number", range = [5, 180] }
[analyses.table1]
method = "describe"
[analyses.course]
method = "peal"
outcome = "fvc"
time = "years"
spline = { knots = [4, 8, 13] }
fixed = ["age", "sex", "skin", "scl70", "years", ["scl70", "years"]]
patient_slopes = ["years"]
"""
LME4 = """
suppressMessages({library(lme4); library(splines)})
d <- transform(read.csv(commandArgs(TRUE)[1]), skin = relevel(factor(skin), "limited"))
d$spline <- ns(d$years, knots = c(4, 8, 13), Boundary.knots = c(0, 30))
m <- lmer(fvc ~ age + sex + skin + scl70 * spline + (1 | site) + (1 + years | patient), d)
cat(sprintf("%.12g", c(fixef(m), sqrt(diag(vcov(m))))))
"""


def make_table(patients):
    rng = np.random.default_rng(0)
    patient = np.repeat(np.arange(patients), 1 + rng.negative_binomial(2, 2 / 6.8, patients))
    years = (
        rng.gamma(2, 2.5, patients).clip(0, 18)[patient]
        + rng.uniform(0, 12, len(patient)) * rng.random(patients)[patient]
    ).round(2)
    age = rng.normal(46, 12, patients).clip(18, 90).round()[patient]
    male, diffuse, positive = (rng.random((3, patients)) < [[0.2], [0.45], [0.28]])[:, patient]
    fvc = 85 + 0.12 * age - 3 * male - 5 * diffuse - (8 + 0.15 * years) * positive - 3 * np.sqrt(years)
    fvc += rng.normal(0, 5, SITES)[patient % SITES] + rng.normal(0, 15, patients)[patient]
    fvc += rng.normal(0, 0.8, patients)[patient] * years + rng.normal(0, 7, len(patient))
    return pd.DataFrame(
        {
            "site": np.char.add("site", (patient % SITES).astype(str)),
            "patient": patient,
            "years": years,
            "age": age,
            "sex": np.where(male, "male", "female"),
            "skin": np.where(diffuse, "diffuse", "limited"),
            "scl70": np.where(positive, "positive", "negative"),
            "fvc": fvc.clip(5, 180).round(1),
        }
    )


def main(patients=100_000, times=3):
    table = make_table(patients)
    with tempfile.TemporaryDirectory() as folder:
        data, study, script, out = (Path(folder, name) for name in ("visits.csv", "study.toml", "fit.R", "out"))
        table.to_csv(data, index=False)
        study.write_text(STUDY, encoding="utf-8")
        script.write_text(LME4, encoding="utf-8")
        printed = []

        def lme4():
            cost, text = timing.run("Rscript", script, data)
            printed.append(text)
            return cost

        ours, theirs = timing.medians(times, lambda: timing.rehearsal(study, data, "site", out), lme4)
        result = json.loads((out / "results.json").read_text(encoding="utf-8"))["analyses"]["course"]
    work = f"PEAL rehearsal, {SITES} sites, {patients:,} patients, {len(table):,} visits"
    timing.show(work, ours, "R: `read.csv` and lme4's `lmer()`, on the pooled rows", theirs, "6, in less memory")
    estimates, errors = np.array(printed[0].split(), float).reshape(2, -1)
    assert len(result["contributors"]) == SITES
    distance = np.abs([effect["estimate"] for effect in result["fixed"]] - estimates) / errors
    timing.note(f"After {result['exchanges']} exchanges, the estimates differ by {distance.max():.1g} standard errors.")
