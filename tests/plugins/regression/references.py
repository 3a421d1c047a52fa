"""The cases that are checked against R. `python -m tests.plugins.regression.references` refits them."""

import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from tests.support.regressions import PREDICTORS, VARIABLES, patients

STORED = Path(__file__).with_name("references.json")
RIGHT = "treated + age + marker + sex + stage"
BINARY = "I(death == 'yes')"
# Name → the data, the options, the most exchanges, and the fit in R, which may set its own covariance `v`.
CASES = {
    "logistic": ({}, {}, 3, f"m <- glm(death ~ {RIGHT}, binomial, d)"),
    "linear": ({}, {"family": "linear"}, 3, f"m <- lm(pressure ~ {RIGHT}, d)"),
    "poisson": (
        {},
        {"family": "poisson", "offset": "years"},
        3,
        f"m <- glm(visits ~ {RIGHT} + offset(log(years)), poisson, d)",
    ),
    "relative risk": (
        {},
        {"family": "relative-risk"},
        3,
        f"m <- glm({BINARY} ~ {RIGHT}, poisson, d); v <- sandwich(m)",
    ),
    "negative binomial": (
        {},
        {"family": "negative-binomial"},
        5,  # with the observed information, as statsmodels has it
        f"m <- glm.nb(days ~ {RIGHT}, d); x <- model.matrix(m); keep <- 1:7; v <- solve(optimHess(c(coef(m), m$theta),"
        " function(p) -sum(dnbinom(d$days, size = p[8], mu = exp(x %*% p[1:7]), log = TRUE)),"
        " control = list(ndeps = rep(1e-4, 8))))",
    ),
    "ordinal": (
        {},
        {"family": "ordinal"},
        5,
        f"m <- polr(grade ~ {RIGHT}, d, Hess = TRUE, control = list(reltol = 1e-14)); b <- c(coef(m), m$zeta)",
    ),
    "spline and interactions": (
        {},
        {
            "predictors": [*PREDICTORS, ["treated", "sex"], ["treated", "marker"]],
            "splines": [{"variable": "age", "knots": [55, 70]}],
        },
        3,
        "m <- glm(death ~ treated + ns(age, knots = c(55, 70), Boundary.knots = c(18, 100)) + marker + sex + stage"
        " + treated:sex + treated:marker, binomial, d)",
    ),
    "robust": ({}, {"family": "linear", "errors": "robust"}, 3, f"m <- lm(pressure ~ {RIGHT}, d); v <- sandwich(m)"),
    "repeated rows": (
        {"visits": 3},
        {},
        3,
        f"m <- glm(death ~ {RIGHT}, binomial, d); v <- vcovCL(m, ~patient, type = 'HC0')",
    ),
    "clustered by site": (
        {"sites": 20, "site_sd": 0.3},
        {"errors": "site"},
        3,
        f"m <- glm(death ~ {RIGHT}, binomial, d); v <- vcovCL(m, ~site, type = 'HC0')",
    ),
    "fixed sites": (
        {"site_sd": 0.6},
        {"site": "fixed"},
        5,
        f"m <- glm(death ~ {RIGHT} + factor(site), binomial, d); keep <- 2:7",
    ),
    "fixed sites, linear and robust": (
        {"site_sd": 0.6},
        {"family": "linear", "site": "fixed", "errors": "robust"},
        5,
        f"m <- lm(pressure ~ {RIGHT} + factor(site), d); v <- sandwich(m); keep <- 2:7",
    ),
    "random sites": (
        {"sites": 15, "site_sd": 0.5},
        {"site": "random"},
        5,
        f"m <- glmer(death ~ {RIGHT} + (1 | site), d, binomial, nAGQ = 11, control = tight); b <- fixef(m)",
    ),
    "random sites, poisson": (
        {"sites": 15, "site_sd": 0.2},
        {"family": "poisson", "offset": "years", "site": "random"},
        5,
        f"m <- glmer(visits ~ {RIGHT} + offset(log(years)) + (1 | site), d, poisson, nAGQ = 11, control = tight);"
        " b <- fixef(m)",
    ),
    "random sites, linear": (
        {"sites": 15, "site_sd": 0.6},
        {"family": "linear", "site": "random"},
        5,
        f"m <- lmer(pressure ~ {RIGHT} + (1 | site), d, REML = FALSE); b <- fixef(m)",
    ),
    "propensity": (
        {},
        {"weights": "propensity"},
        5,
        "p <- fitted(glm(treated ~ age + marker + sex + stage, binomial, d)); w <- 1 / ifelse(d$treated == 'yes', p,"
        " 1 - p); m <- glm(death ~ treated, quasibinomial, d, weights = w); v <- sandwich(m)",
    ),
}
_PREAMBLE = """
suppressMessages({library(MASS); library(lme4); library(sandwich); library(splines)})
d <- read.csv(commandArgs(TRUE)[1], stringsAsFactors = TRUE)
tight <- glmerControl(optimizer = "bobyqa", optCtrl = list(rhoend = 1e-9))
b <- v <- keep <- NULL
"""
_PRINT = """
if (is.null(b)) b <- coef(m); if (is.null(v)) v <- as.matrix(vcov(m)); if (is.null(keep)) keep <- seq_along(b)
cat(sprintf("%.8g", c(b[keep], sqrt(diag(v))[keep])))
"""


def data_of(name, seed=0):
    settings = dict(CASES[name][0])
    visits = settings.pop("visits", 1)
    values = patients(2400, 100 + seed, **settings)
    if visits > 1:  # most later rows repeat the first one's outcome
        rng = np.random.default_rng(seed)
        patient = np.repeat(np.arange(2400), rng.integers(1, visits + 1, 2400))
        values = {name: column[patient] for name, column in values.items()} | {"patient": patient}
        values["death"] ^= rng.random(len(patient)) < 0.1
    return values


def as_table(values):
    levels = {name: getattr(variable, "levels", None) for name, variable in VARIABLES.items()}
    return pd.DataFrame({n: np.array(levels[n])[v] if levels.get(n) else v for n, v in values.items()})


def fit_in_r(name, seed=0):
    with tempfile.TemporaryDirectory() as folder:
        as_table(data_of(name, seed)).to_csv(data := Path(folder, "data.csv"), index=False)
        (script := Path(folder, "fit.R")).write_text(_PREAMBLE + CASES[name][3] + _PRINT)
        printed = subprocess.run(["Rscript", script, data], capture_output=True, text=True, check=True).stdout
    return np.array(printed.split(), float).reshape(2, -1).tolist()


if __name__ == "__main__":
    STORED.write_text("{\n" + ",\n".join(f"{json.dumps(name)}: {fit_in_r(name)}" for name in CASES) + "\n}\n")
