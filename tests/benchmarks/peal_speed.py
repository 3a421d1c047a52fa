"""PEAL against lme4 on the pooled rows: 10 synthetic sites, 100,000 patients and about 580,000 visits.

python -m tests.benchmarks.peal_speed [--patients 100000]

It needs Rscript with lme4, and Linux for the memory figures.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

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


def resident(pid):
    """Bytes in memory, of a process and all that it started, with shared pages counted once."""
    with suppress(OSError, IndexError):
        own = int(Path(f"/proc/{pid}/smaps_rollup").read_text().split("Pss:")[1].split()[0]) * 1024
        children = (
            child for task in Path(f"/proc/{pid}/task").glob("*/children") for child in task.read_text().split()
        )
        return own + sum(map(resident, children))
    return 0


def measure(command):
    """Its output, wall seconds, processor seconds, and peak bytes."""
    before, start, peak = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter(), 0
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        while process.poll() is None:
            peak = max(peak, resident(process.pid))
            time.sleep(0.05)
        output, wall = process.stdout.read(), time.perf_counter() - start
    if process.returncode:
        raise SystemExit(f"{command[0]} failed")
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return output, wall, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, peak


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

    study = load_study(study_file)
    method = make_method(study.analyses["course"].options, variables=study.gate_variables())
    method.warm_up()
    criteria = Criteria(needs=(method.plan().needs,))
    cohorts = [prepare(extract, criteria, 11, bytes(32)) for extract in read_by_site(data, study, "site").values()]
    start, processor = time.perf_counter(), time.process_time()
    terms = Terms(method.options, method.design, method.options.spline.knots)
    sites = [Patients(terms, cohort.train) for cohort in cohorts]
    centre = np.mean([fit_alone(site, terms.structure).patient[0] for site in sites], axis=0)
    recipe, series = Recipe(seed=0, slope_blur=0, matrix_blur=0, curvature_blur=0, cubes=True), []
    for site, cohort in zip(sites, cohorts, strict=True):
        output = without_the_gate(Expansion(terms, site, centre, None).draft(recipe), cohort)
        series.append(Series.read(output, terms, centre, None, None))
    network = Network(series, terms.structure)
    Problem(network, terms.layout(len(sites)), terms.structure).solve(network["centre"])
    return time.perf_counter() - start, time.process_time() - processor


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--patients", type=int, default=100_000)
    table = make_table(parser.parse_args().patients)
    with tempfile.TemporaryDirectory() as folder:
        data, study, script, out = (Path(folder, name) for name in ("visits.csv", "study.toml", "fit.R", "out"))
        table.to_csv(data, index=False)
        study.write_text(STUDY, encoding="utf-8")
        script.write_text(LME4, encoding="utf-8")
        _, *ours = measure(
            [sys.executable, "-m", "wardgate", "rehearse", study, data, "--site-column", "site", "--out", out]
        )
        alone = fit_alone(study, data)
        printed, _, _, their_peak = measure(["Rscript", script, data])
        result = json.loads((out / "results.json").read_text(encoding="utf-8"))["analyses"]["course"]
    wall, processor, *numbers = map(float, printed.split())
    estimates, errors = np.reshape(numbers, (2, -1))
    distance = np.abs([one["estimate"] for one in result["fixed"]] - estimates) / errors
    print(f"{table.patient.nunique():,} patients, {len(table):,} visits, {result['exchanges']} exchanges")
    print(f"{'':24} {'wall s':>7} {'ratio':>6} {'CPU s':>7} {'ratio':>6} {'peak MB':>8}")
    for name, (its_wall, its_processor, *peak) in {
        "lmer() alone": (wall, processor, their_peak),
        "Whole rehearsal": ours,
        "Sums and optimisation": alone,
    }.items():
        times = f"{its_wall:7.2f} {wall / its_wall:6.1f} {its_processor:7.2f} {processor / its_processor:6.1f}"
        print(f"{name:24} {times}", *(f"{one / 1e6:8.0f}" for one in peak))
    print(f"The largest distance between the estimates is {distance.max():.1g} standard errors.")


if __name__ == "__main__":
    main()
