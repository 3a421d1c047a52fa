"""Synthetic sites and models for the tests of Scores."""

import numpy as np

from tests.support.cohorts import make_cohort
from wardgate_gate.arrays import sigmoid
from wardgate_gate.cohort.criteria import Criterion, Split
from wardgate_gate.statistics.scores import Scores
from wardgate_gate.models.columns import Value
from wardgate_gate.models.network import Layer, Network
from wardgate_gate.models.predictor import Predictor
from wardgate_gate.variables import Category, Number

UNIT = Number(range=(-1000, 1000), center=0, scale=1)
BINARY = Category(levels=("no", "yes"))
GRADED = Category(levels=("well", "mild", "severe"), ordered=True)
UNORDERED = Category(levels=("red", "green", "blue"))
SPLIT = Split(test=Criterion(variable="late", at_least=1))


def site(y, *, outcome=BINARY, training=None, k=11, variables=None, **columns):
    """A cohort whose test part is exactly these patients. Its training part is `training`, or a copy of them."""
    test = {"y": y, **columns}
    train = training or test
    values = {name: np.concatenate([test[name], train[name]]) for name in test}
    values["late"] = np.repeat([1, 0], [len(y), len(train["y"])])
    declared = dict.fromkeys(values, UNIT) | {"y": outcome} | (variables or {})
    return make_cohort(declared, values, k=k, split=SPLIT, outcomes=("y",))


def linear(bias=0.0, *, link="logit", **weights):
    """With the logit link, several biases give a model for each grade. With softmax, each weight has one a level."""
    inputs = tuple(Value(variable=name) for name in weights)
    matrix = np.array(list(weights.values()), float).reshape(len(weights), -1).T
    biases = [np.atleast_1d(bias)] if link == "softmax" else np.reshape(bias, (-1, 1))
    models = tuple(Network(inputs=inputs, layers=(Layer(weights=matrix, bias=one),)) for one in biases)
    return Predictor(outcome="y", link=link, models=models)


def scores(*predictors, **options):
    return Scores(**{"part": "test", "outcome": "y", "predictors": predictors, **options})


def honest(size, seed=0, *, biases=(0.0,), outcome=BINARY, **options):
    """Outcomes that follow a + b/2, and two columns of noise, c and d."""
    rng = np.random.default_rng(seed)
    a, b, c, d = rng.normal(size=(4, size))
    y = (rng.random(size)[:, None] < sigmoid((a + b / 2)[:, None] + np.array(biases))).sum(axis=1)
    return site(y, outcome=outcome, a=a, b=b, c=c, d=d, **options)


def held_out(cohort, name):
    return cohort.parts["test"].values[name]
