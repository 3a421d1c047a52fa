"""A survival rehearsal against R's coxph on the pooled rows: 10 synthetic sites, a million patients, 20 predictors.

Both sides are whole processes, from the same CSV file. It needs Rscript with survival.
"""

import json
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from tests.benchmarks import timing

SITES = 10
NUMBERS, FLAGS = ([f"{kind}{n}" for n in range(10)] for kind in ("number", "flag"))
STUDY = "\n".join(
    [
        'title = "Synthetic follow-up"\n[variables]\ndays = { type = "number", range = [0, 1800], unit = "days" }',
        *(f'{name} = {{ type = "number", range = [-5, 5] }}' for name in NUMBERS),
        *(f'{name} = {{ type = "category", levels = ["no", "yes"] }}' for name in (*FLAGS, "died")),
        '[analyses.death]\nmethod = "survival"\ntime = "days"\nevent = "died"\nby = "flag0"',
        f"predictors = {json.dumps(NUMBERS + FLAGS)}",
    ]
)
COXPH = f"""
suppressMessages(library(survival))
d <- read.csv(commandArgs(TRUE)[1])
m <- coxph(Surv(days, died == "yes") ~ {" + ".join(NUMBERS + FLAGS)} + strata(site), d)
cat(sprintf("%.12g", c(coef(m), sqrt(diag(vcov(m))))))
"""


def make_table(patients):
    rng = np.random.default_rng(0)
    numbers, flags = rng.normal(size=(patients, 10)).clip(-5, 5).round(2), rng.random((patients, 10)) < 0.3
    site = np.arange(patients) % SITES
    eta = numbers @ np.linspace(-0.2, 0.2, 10) + flags @ np.linspace(-0.3, 0.3, 10) + rng.normal(0, 0.3, SITES)[site]
    time, censored = 2500 * rng.exponential(size=patients) / np.exp(eta), rng.uniform(200, 1800, patients)
    table = pd.DataFrame(numbers, columns=NUMBERS).join(pd.DataFrame(np.where(flags, "yes", "no"), columns=FLAGS))
    days, died = np.ceil(np.minimum(time, censored)).astype(int), np.where(time <= censored, "yes", "no")
    return table.assign(site=np.char.add("site", site.astype(str)), days=days, died=died)


def main(patients=1_000_000, runs=3):
    with tempfile.TemporaryDirectory() as folder:
        data, study, script, out = (Path(folder, name) for name in ("rows.csv", "study.toml", "fit.R", "out"))
        make_table(patients).to_csv(data, index=False)
        study.write_text(STUDY, encoding="utf-8")
        script.write_text(COXPH, encoding="utf-8")
        ours, theirs, printed = timing.beside_r(runs, partial(timing.rehearsal, study, data, "site", out), script, data)
        result = json.loads((out / "results.json").read_text(encoding="utf-8"))["analyses"]["death"]
    work = f"Survival rehearsal, {SITES} sites, {patients:,} patients, 20 predictors"
    timing.show(work, ours, "R's `read.csv` and `coxph` with strata", theirs, "2")
    estimates, errors = np.array(printed.split(), float).reshape(2, -1)
    distance = np.abs([one["estimate"] for one in result["coefficients"]] - estimates) / errors
    timing.note(f"After {result['exchanges']} exchanges, the estimates differ by {distance.max():.1g} standard errors.")
