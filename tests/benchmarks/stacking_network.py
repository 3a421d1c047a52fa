"""A synthetic network of the stacking paper's size: 31 sites, 66,000 patients, 426 predictors and four grades."""

from pathlib import Path

import numpy as np
import pandas as pd
import tomli_w

SITES, PATIENTS, NUMBERS, FLAGS, FACTORS = 31, 66_000, 300, 126, 25
GRADES = ["none", "stage 1", "stage 2", "stage 3"]
NAMES = [f"site {number:02}" for number in range(SITES)]
EXTERNAL = NAMES[-4:]
PREDICTORS = [f"x{number}" for number in range(NUMBERS + FLAGS)]


def patients(seed=0, size=PATIENTS):
    """Predictors share hidden factors, as laboratory values do. Sites differ in size, case mix, gaps and risk."""
    rng = np.random.default_rng(seed)
    sizes = np.append(rng.lognormal(0, 1, SITES - 4), np.full(4, 0.7))
    site = rng.choice(SITES, size, p=sizes / sizes.sum())
    factors = rng.normal(size=(size, FACTORS)) + rng.normal(0, 0.25, (SITES, FACTORS))[site]
    x = 0.6 * factors[:, np.arange(len(PREDICTORS)) % FACTORS] + 0.8 * rng.normal(size=(size, len(PREDICTORS)))
    x[:, NUMBERS:] = x[:, NUMBERS:] > rng.uniform(0, 2, FLAGS)
    risk = 1.1 * x[:, 0] + 0.6 * np.maximum(x[:, 1], 0) + 0.3 * x[:, 2] * x[:, 3] + 0.2 * x[:, 4] ** 2
    risk += x[:, 5:25] @ rng.normal(0, 0.15, 20) + x[:, NUMBERS : NUMBERS + 10] @ rng.normal(0, 0.4, 10)
    risk += factors[:, -5:] @ rng.normal(0, 0.25, 5) + rng.normal(0, 0.3, SITES)[site] + rng.logistic(size=size)
    x[:, :NUMBERS] = x[:, :NUMBERS].clip(-4, 4).round(2)
    x[:, 20:120][rng.random((size, 100)) < rng.beta(0.5, 4, (SITES, 100))[site]] = np.nan
    table = pd.DataFrame(x, columns=PREDICTORS).astype(dict.fromkeys(PREDICTORS[NUMBERS:], "int8")).copy()
    grade = np.searchsorted(np.quantile(risk, [0.745, 0.923, 0.975]), risk)
    return table.assign(site=np.array(NAMES)[site], year=rng.integers(2014, 2021, size), injury=grade)


def predictors():
    """As a study file declares them."""
    numbers = {name: {"type": "number", "range": [-4, 4]} for name in PREDICTORS[:NUMBERS]}
    return numbers | {name: {"type": "category", "levels": ["0", "1"]} for name in PREDICTORS[NUMBERS:]}


def write(folder: Path, seed=0, size=PATIENTS, **options):
    """The study file and its table."""
    variables = predictors()
    variables["year"] = {"type": "number", "range": [2014, 2021]}
    codes = {str(code): grade for code, grade in enumerate(GRADES)}
    variables["injury"] = {"type": "category", "ordered": True, "levels": GRADES, "codes": codes}
    study = {
        "title": "Kidney injury in a synthetic network",
        "split": {"test": {"variable": "year", "at_least": 2019}},
        "sites": {"evaluate_only": EXTERNAL},
        "variables": variables,
        "analyses": {"risk": {"method": "stacking", "outcome": "injury", "predictors": PREDICTORS, **options}},
    }
    (folder / "study.toml").write_text(tomli_w.dumps(study), encoding="utf-8")
    patients(seed, size).to_csv(folder / "patients.csv", index=False)
    return folder / "study.toml", folder / "patients.csv"
