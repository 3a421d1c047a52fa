"""Synthetic sites, and models at any coefficients, for the attacks of a coordinator who chooses them."""

from functools import cache

import numpy as np

from tests.support.cohorts import make_cohort
from wardgate_gate.models.columns import Level, One, Value
from wardgate_gate.statistics.cox import Cox, Hazards
from wardgate_gate.statistics.glm import Glm
from wardgate_gate.statistics.regression import Regression
from wardgate_gate.statistics.survival import FollowUp
from wardgate_gate.variables import Category, Number

TWO = Category(levels=("no", "yes"))
VARIABLES = {
    "age": Number(range=(0, 100)),
    "months": Number(range=(0, 60)),
    "grade": Category(levels=("a", "b", "c", "d"), ordered=True),
} | dict.fromkeys(("hiv", "rare", "treated", "death"), TWO)
AGE = Value(variable="age")
HIV, RARE, TREATED = (Level(variable=name, level="yes") for name in ("hiv", "rare", "treated"))
FOLLOW_UP = FollowUp(time="months", event="death")


def columns_of(seed, size=150, **first):
    """Synthetic patients aged 20 to 70, none in `rare` or the last grade. `first` sets the first one's values."""
    rng = np.random.default_rng(seed)
    values = {name: rng.integers(2, size=size) for name in ("hiv", "treated", "death")}
    values |= {"age": rng.uniform(20, 70, size).round(1), "months": rng.uniform(1, 59, size).round(1)}
    values |= {"grade": rng.integers(3, size=size), "rare": np.zeros(size, int)}
    for name, value in first.items():
        values[name][0] = value
    return values


@cache
def site(seed, **first):
    return make_cohort(VARIABLES, columns_of(seed, **first))


def network(**first):
    return [site(0, **first), site(1), site(2)]


def regression(columns, *coefficients, family="logistic", outcome="death", **fields):
    model = Glm(family=family, outcome=outcome, columns=(One(), *columns), coefficients=coefficients, **fields)
    return Regression(models=(model,))


def cox(columns, *coefficients, **fields):
    return Cox(follow_up=FOLLOW_UP, models=(Hazards(columns=(One(), *columns), coefficients=coefficients, **fields),))
