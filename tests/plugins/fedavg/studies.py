"""Synthetic studies for the tests and benchmarks of federated averaging."""

import numpy as np

from tests.support.cohorts import make_extract
from wardgate.study.schema import Study
from wardgate_gate.arrays import sigmoid

BINARY = {"type": "category", "levels": ["no", "yes"]}
STANDARD = {"type": "number", "range": [-8, 8], "center": 0, "scale": 1}
# Patients by level, with missing last, at the small and the large site of FedMann's Table 1.
FEDMANN_MIX = {
    "age": ((42, 84, 78, 46, 11, 0), (320, 1074, 2189, 1018, 281, 5)),
    "sex": ((107, 153, 1), (176, 4706, 5)),
    "ethnicity": ((47, 138, 58, 9, 9), (243, 1525, 2916, 152, 51)),
    "smoking": ((23, 85, 151, 2), (1572, 2352, 827, 136)),
    "comorbidity": ((78, 114, 46, 1, 22), (744, 2072, 1632, 364, 75)),
    "stage": ((54, 105, 56, 46), (720, 1416, 1565, 1186)),
    "distance": ((194, 41, 18, 5, 1, 2, 0), (1557, 822, 474, 351, 234, 1100, 349)),
}


def study_of(variables, split=None, **options):
    """A study of `y` from all the other variables."""
    analysis = {"method": "fedavg", "outcome": "y", "predictors": [name for name in variables if name != "y"]}
    return Study.model_validate(
        {"title": "Synthetic", "variables": variables, "split": split or {}, "analyses": {"risk": analysis | options}}
    )


def extracts_of(study, sites):
    return {site: make_extract(study.gate_variables(), values) for site, values in sites.items()}


def fedmann_pair(seed, **options):
    """Two sites with that table's counts. The effects are made up, and give an AUC near 0.7."""
    rng = np.random.default_rng(seed)
    variables = {
        name: {"type": "category", "levels": [f"level {i}" for i in range(len(small) - 1)]}
        for name, (small, _) in FEDMANN_MIX.items()
    }
    variables |= {"year": {"type": "number", "range": [2012, 2022], "center": 2017, "scale": 5}, "y": BINARY}
    effects = {name: rng.normal(0, 0.25, len(small)) for name, (small, _) in FEDMANN_MIX.items()}
    sites = {}
    for position, (site, intercept) in enumerate({"Small": -1.35, "Large": -1.05}.items()):
        values = {
            name: rng.permutation(np.repeat(np.arange(len(mix[position])), mix[position]))
            for name, mix in FEDMANN_MIX.items()
        }
        year = rng.integers(2012, 2023, len(values["sex"]))
        logit = sum(effects[name][codes] for name, codes in values.items()) - 0.17 * (year - 2017)
        sites[site] = values | {"year": year, "y": rng.random(len(year)) < sigmoid(logit - logit.mean() + intercept)}
    study = study_of(variables, {"test": 0.4}, **options)
    return study, extracts_of(study, sites)


def curved(seed, sizes=(400, 700, 1000), **options):
    """A truth with a square and an interaction, at sites whose patients differ."""
    rng = np.random.default_rng(seed)
    sites = {}
    for position, size in enumerate(sizes):
        a, b, c, d = rng.normal(0.3 * (position - 1), 1, (4, size))
        logit = 1.2 * a * b + 0.9 * (c**2 - 1) + 0.6 * d
        sites[f"Site {position}"] = {"a": a, "b": b, "c": c, "d": d, "y": rng.random(size) < sigmoid(logit)}
    study = study_of(dict.fromkeys("abcd", STANDARD) | {"y": BINARY}, {"validation": 0.1, "test": 0.3}, **options)
    return study, extracts_of(study, sites)


OUTCOMES = {
    "logistic": BINARY,
    "linear": {"type": "number", "range": [-100, 300], "unit": "mm"},
    "poisson": {"type": "number", "range": [0, 500]},
    "multinomial": {"type": "category", "levels": ["mild", "moderate", "severe"]},
}


def regression(seed, model, sizes=(600,), *, shift=0.0, correlation=0.3, split=None, **options):
    """Three correlated numbers in units of their own, and a category. `shift` sets the sites apart."""
    rng = np.random.default_rng(seed)
    variables = {
        "age": {"type": "number", "range": [0, 150], "unit": "years", "center": 60, "scale": 10},
        "dose": {"type": "number", "range": [-2000, 3000], "unit": "mg"},
        "score": STANDARD,
        "stage": {"type": "category", "levels": ["I", "II", "III"]},
        "y": OUTCOMES[model],
    }
    sites = {}
    for position, size in enumerate(sizes):
        apart = shift * (position - (len(sizes) - 1) / 2)
        a, b, c, d = correlation**0.5 * rng.normal(apart, 1, size) + (1 - correlation) ** 0.5 * rng.normal(
            size=(4, size)
        )
        stage = np.digitize(d, np.quantile(d, [0.4, 0.7]))
        signal = 0.5 * a - 0.4 * b + 0.3 * c + 0.4 * stage - 0.3 + 0.5 * apart
        y = {
            "logistic": rng.random(size) < sigmoid(signal),
            "linear": 100 + 10 * signal + rng.normal(0, 8, size),
            "poisson": rng.poisson(np.exp(1 + 0.5 * signal)),
            "multinomial": (np.outer(signal, [0, 0.6, 1.2]) + rng.gumbel(size=(size, 3))).argmax(axis=1),
        }[model]
        sites[f"Site {position}"] = {"age": 60 + 10 * a, "dose": 400 + 100 * b, "score": c, "stage": stage, "y": y}
    study = study_of(variables, split, model=model, **options)
    return study, extracts_of(study, sites)


def stays(seed, sizes=(600, 400), *, zeros=0.0, longest=1000, highest_marker=60, **options):
    """Lengths of stay with a mean near 8, of which a share are `zeros`. The study gives no centre or scale."""
    rng = np.random.default_rng(seed)
    variables = {
        "age": {"type": "number", "range": [18, 100]},
        "marker": {"type": "number", "range": [0, highest_marker]},
        "ward": {"type": "category", "levels": ["medical", "surgical", "intensive"]},
        "y": {"type": "number", "range": [0, longest]},
    }
    sites = {}
    for position, size in enumerate(sizes):
        age, ward = rng.normal(60 + 3 * position, 12, size).clip(18, 100), rng.choice(3, size, p=[0.5, 0.3, 0.2])
        marker = rng.gamma(4, age / 20).clip(0, 60)
        mean = 6 * np.exp(0.015 * (age - 60) + 0.04 * (marker - 12) + 0.25 * ward) / (1 - zeros)
        y = (rng.gamma(3, mean / 3) * (rng.random(size) >= zeros)).round().clip(0, longest)
        sites[f"Site {position}"] = {"age": age, "marker": marker, "ward": ward, "y": y}
    study = study_of(variables, **{"model": "linear"} | options)
    return study, extracts_of(study, sites)
