"""What passes between the steps."""

from typing import Literal

import numpy as np

from wardgate import api
from wardgate.api import modelling

Coefficients = tuple[modelling.Coefficient, ...]


class Task(api.Record):
    draft: api.Regression | None = None  # None while the sites join


class Balance(api.Record):
    """Standardised differences between the treated and the others. None is too noisy to show."""

    term: str
    before: float | None
    after: float | None = None


class Weighting(api.Record):
    propensity: api.Propensity
    coefficients: Coefficients
    balance: tuple[Balance, ...]
    omitted: tuple[str, ...]  # levels too thin to have weights of their own


class SiteTest(api.Record):
    statistic: float
    df: float
    p: float


class State(api.Record):
    exchange: int = 1
    fittings: dict[str, modelling.Fitting] = {}
    asked: tuple[str, ...] = ()  # the names of the task's models, in order
    references: dict[str, str] = {}  # category → its reference's label, where nobody has its first level
    events: float | None = None
    # From the treatment model's first round: how the gate sent it, and the balance without weights.
    gate_columns: tuple[api.Column, ...] = ()
    thin_columns: tuple[bool, ...] = ()
    change: api.Floats = np.zeros(0)
    spreads: api.Floats = np.zeros(0)
    before: tuple[float | None, ...] = ()
    weighting: Weighting | None = None
    site_test: SiteTest | None = None


class Subgroup(api.Record):
    variable: str
    effects: dict[str, Coefficients]  # level → the first predictor's coefficients there
    thin: bool
    interaction: modelling.WaldTest | None


class Fit(api.Record):
    coefficients: Coefficients
    tests: tuple[modelling.WaldTest, ...]
    crude: Coefficients
    subgroups: tuple[Subgroup, ...]
    k: int
    patients: int | None  # a count is None where it is under k
    rows: int | None
    events: int | None
    patients_left_out: int | None
    exact: bool
    noisy: bool  # whether every sum had noise, and not just those of `thin`
    thin: tuple[str, ...]
    unlearned: tuple[str, ...]
    collinear: tuple[str, ...]
    references: dict[str, str]
    distance: float
    site: Literal["none", "fixed", "random"]  # as fitted
    sites: int
    site_test: SiteTest | None
    site_sd: float | None
    dispersion: float | None  # the residual SD, or the negative binomial's α
    weighting: Weighting | None
    model: api.Glm
    held: tuple[int, ...]
