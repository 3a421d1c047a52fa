"""Synthetic networks, and lme4's fits to all their rows. It needs Rscript with lme4.

python -m tests.plugins.peal.write_reference
"""

import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from tests.support.mixed_models import make_site

REFERENCE = Path(__file__).with_name("lme4.json")
NETWORKS = {  # each site's patients, and whether visits are scheduled
    "two large sites": ((1500, 900), False),
    "four clinics": ((210, 250, 190, 170), True),
    "thirty small sites": ((*range(10, 31), *range(10, 19)), False),
    "small sites, one of a single patient": ((1, *range(10, 31)), True),
}
FIT = """
suppressMessages(library(lme4))
d <- transform(read.csv(commandArgs(TRUE)[1]), id = paste(site, patient))
m <- lmer(y ~ arm + years + age + arm:years + (1 | site) + (1 + years | id), d,
          control = lmerControl(optimizer = "bobyqa", optCtrl = list(rhoend = 1e-7)))
cat(sprintf("%.9g", c(sigma(m), fixef(m), sqrt(diag(vcov(m))))))
"""


def tables_of(name):
    rng, (sizes, scheduled) = np.random.default_rng(len(name)), NETWORKS[name]
    return {f"site {number}": make_site(rng, size, scheduled=scheduled) for number, size in enumerate(sizes)}


def fit(name):
    rows = pd.concat(pd.DataFrame(table).assign(site=site) for site, table in tables_of(name).items())
    with tempfile.TemporaryDirectory() as folder:
        script, data = Path(folder, "fit.R"), Path(folder, "rows.csv")
        script.write_text(FIT, encoding="utf-8")
        rows.to_csv(data)
        ran = subprocess.run(["Rscript", script, data], capture_output=True, text=True, check=True)
    residual_sd, *numbers = map(float, ran.stdout.split())
    return {"residual_sd": residual_sd, "estimate": numbers[:5], "se": numbers[5:]}


if __name__ == "__main__":
    REFERENCE.write_text(json.dumps({name: fit(name) for name in NETWORKS}, indent=1) + "\n", encoding="utf-8")
