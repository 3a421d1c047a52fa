"""PEAL against lme4 on the pooled rows: 10 synthetic sites, 100,000 patients and about 580,000 visits.

It needs Rscript with lme4.
"""

import json
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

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
took <- system.time(m <- lmer(fvc ~ age + sex + skin + scl70 * spline + (1 | site) + (1 + years | patient), d))
cat(sprintf("%.12g", c(took[3], took[1] + took[2], fixef(m), sqrt(diag(vcov(m))))))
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


def fit_alone(study_file, data):
    """Seconds for both exchanges' sums at every site, and the optimisation. No checks, bundles or report."""
    from tests.support.mixed_models import make_method, without_the_gate
    from wardgate.reading.extract import read_by_site
    from wardgate.study.file import load_study
    from wardgate_gate.cohort.criteria import Criteria
    from wardgate_gate.cohort.preparing import prepare
    from wardgate_peal.alone import fit_alone
    from wardgate_peal.expansion import Expansion, Recipe
    from wardgate_peal.fitting import Problem
    from wardgate_peal.network import Network
    from wardgate_peal.patients import Patients
    from wardgate_peal.series import Series
    from wardgate_peal.terms import Terms

    study = load_study(Path(study_file))
    method = make_method(study.analyses["course"].options, variables=study.gate_variables())
    method.warm_up()
    criteria = Criteria(needs=(method.plan().needs,))
    extracts = read_by_site(Path(data), study, "site")
    cohorts = [prepare(extract, criteria, 11, bytes(32)) for extract in extracts.values()]
    with threadpool_limits(1, "blas"), timing.stopwatch() as cost:  # as in a worker
        terms = Terms(method.options, method.design, method.options.spline.knots)
        sites = [Patients(terms, cohort.train) for cohort in cohorts]
        centre = np.mean([fit_alone(site, terms.structure).patient[0] for site in sites], axis=0)
        recipe, series = Recipe(seed=0, slope_blur=0, matrix_blur=0, curvature_blur=0, cubes=True), []
        for site, cohort in zip(sites, cohorts, strict=True):
            output = without_the_gate(Expansion(terms, site, centre, None).draft(recipe), cohort)
            series.append(Series.read(output, terms, centre, None, None))
        network = Network(series, terms.structure)
        Problem(network, terms.layout(len(sites)), terms.structure).solve(network["centre"])
    return cost, None


def main(patients=100_000):
    table = make_table(patients)
    with tempfile.TemporaryDirectory() as folder:
        data, study, script, out = (Path(folder, name) for name in ("visits.csv", "study.toml", "fit.R", "out"))
        table.to_csv(data, index=False)
        study.write_text(STUDY, encoding="utf-8")
        script.write_text(LME4, encoding="utf-8")
        (ours,) = timing.medians(3, lambda: timing.rehearsal(study, data, "site", out))
        alone, _ = timing.apart(fit_alone, study, data)
        whole, printed = timing.run("Rscript", script, data)
        result = json.loads((out / "results.json").read_text(encoding="utf-8"))["analyses"]["course"]
    wall, processor, *numbers = map(float, printed.split())
    lmer = timing.Cost(wall, processor, whole.peak)
    work = f"PEAL rehearsal, {SITES} sites, {patients:,} patients, {len(table):,} visits"
    timing.show(work, ours, "lme4's `lmer()` alone, on the pooled rows", lmer, "5, in less memory")
    timing.show("Its sums and optimisation alone", alone, "The same", lmer, "20")
    estimates, errors = np.reshape(numbers, (2, -1))
    assert len(result["contributors"]) == SITES
    distance = np.abs([one["estimate"] for one in result["fixed"]] - estimates) / errors
    timing.note(f"After {result['exchanges']} exchanges, the estimates differ by {distance.max():.1g} standard errors.")
