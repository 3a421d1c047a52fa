"""Fit each synthetic case with R's survival, on the pooled rows: python -m tests.plugins.survival.write_reference"""

import json
import subprocess
import tempfile
from pathlib import Path

from tests.support.survival import follow_up

REFERENCE = Path(__file__).with_name("reference.json")
TERMS = ["arm", "age", "stage"]
PLAIN = "Surv(months, died) ~ arm + age + stage"
# name → the data, the analysis's options, and R's formula
CASES = {
    "plain": ({"patients": 600}, {}, PLAIN),
    "heavy ties": ({"patients": 900, "tied_to": 12}, {}, PLAIN),
    "small sites": ({"patients": 300, "sites": 20}, {}, PLAIN),
    "late entry": (
        {"patients": 800, "late": True},
        {"entry": "entered"},
        "Surv(entered, months, died) ~ arm + age + stage",
    ),
    "horizon": (
        {"patients": 800},
        {"horizon": 24},
        "Surv(pmin(months, 24), died * (months <= 24)) ~ arm + age + stage",
    ),
    "competing": ({"patients": 900}, {"event": "ending"}, "Surv(months, ending == 2) ~ arm + age + stage"),
    "interaction": ({"patients": 800}, {"predictors": [*TERMS, ["arm", "age"]]}, f"{PLAIN} + arm:age"),
    "subgroups": ({"patients": 900}, {"subgroups": ["stage"]}, "Surv(months, died) ~ age + stage + arm:stage"),
    "spline": (
        {"patients": 800},
        {"predictors": ["arm", "age"], "splines": [{"variable": "age", "knots": [55, 65]}]},
        "Surv(months, died) ~ arm + ns(age, knots = c(55, 65), Boundary.knots = c(20, 100))",
    ),
    "weights": ({"patients": 900, "confounded": True}, {"weights": "propensity"}, "Surv(months, died) ~ arm"),
}
_FIT = """
suppressMessages({library(survival); library(splines)})
given <- commandArgs(TRUE); d <- transform(read.csv(given[1]), stage = factor(stage))
p <- fitted(glm(arm ~ age + stage, binomial, d)); weighted <- given[3] == "True"
d$w <- if (weighted) ifelse(d$arm == 1, 1 / p, 1 / (1 - p)) else 1
formula <- as.formula(paste(given[2], "+ strata(site)"))
fit <- coxph(formula, d, weights = w, robust = weighted, id = seq_len(nrow(d)))
line <- function(x) cat(sprintf("%.8g", x), "\n")
line(coef(fit)); line(sqrt(diag(vcov(fit)))); line(coxph(update(formula, . ~ arm + strata(site)), d)$score)
middle <- as.numeric(given[4]); line(cox.zph(fit, transform = function(t) t / (t + middle))$table[, "chisq"])
line(summary(survfit(Surv(months, died) ~ arm, d), rmean = 60)$table[, c("rmean", "se(rmean)", "median")])
"""


def main():
    found = {}
    with tempfile.TemporaryDirectory() as folder:
        script, data = Path(folder, "fit.R"), Path(folder, "rows.csv")
        script.write_text(_FIT, encoding="utf-8")
        for name, (shape, options, formula) in CASES.items():
            rows = follow_up(**shape)
            rows.to_csv(data, index=False)
            middle = rows.months[rows.died == 1].median()
            command = ["Rscript", script, data, formula, str("weights" in options), str(middle)]
            lines = subprocess.run(command, check=True, capture_output=True, text=True).stdout.splitlines()
            numbers = ([None if word == "NA" else float(word) for word in line.split()] for line in lines)
            found[name] = dict(zip(("estimates", "errors", "log_rank", "proportional", "means"), numbers, strict=True))
    lines = (f" {json.dumps(name)}: {json.dumps(values)}" for name, values in found.items())
    REFERENCE.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")


if __name__ == "__main__":
    main()
