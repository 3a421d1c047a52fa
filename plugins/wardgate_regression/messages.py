"""What passes between the steps."""

from typing import Literal

from wardgate import api
from wardgate.api import modelling, specialised

Coefficients = tuple[modelling.Coefficient, ...]
NoiseCauses = tuple[Literal["size", "weight"], ...]  # a small level, or few who carry weight


class Task(api.Record):
    draft: specialised.Regression | None = None  # None while the sites join


class Balance(api.Record):
    """Standardised differences between the treated and the others. None is too noisy to show."""

    term: str
    before: float | None
    after: float | None = None


class Screening(api.Record):
    """What the treatment model's first round showed."""

    gate_columns: tuple[api.Column, ...]
    is_thin: tuple[bool, ...]  # for each of those
    change: api.Floats  # from those to the model's own columns
    sds: api.Floats  # of the model's columns, within the two groups
    balance: tuple[float | None, ...]  # without weights


class Weighting(api.Record):
    propensity: specialised.Propensity
    coefficients: Coefficients
    balance: tuple[Balance, ...]
    omitted: tuple[str, ...]  # levels too thin to have weights of their own
    thin: tuple[str, ...] = ()  # coefficients with noise, in a treatment model that is otherwise exact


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
    screening: Screening | None = None
    weighting: Weighting | None = None
    site_test: SiteTest | None = None


class Fit(api.Record):
    coefficients: Coefficients
    tests: tuple[modelling.WaldTest, ...]
    crude: Coefficients
    subgroups: tuple[modelling.Subgroups, ...]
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
    model: specialised.Glm
    held: tuple[int, ...]
    crude_with_noise: tuple[str, ...] = ()
    thin_because: NoiseCauses = ("size",)
    set_aside: modelling.ShutLock | None = None  # the shut lock for which a model's last round was not used
