"""What passes between the steps of a survival analysis."""

from wardgate import api
from wardgate.api import specialised
from wardgate_survival.fitting import Fit
from wardgate_survival.levels import Patients


class TableTask(api.Record):
    """The fields of `specialised.LifeTable` that change: first for the noisy grid, and then for the exact steps."""

    cuts: tuple[tuple[float, ...], ...]
    at_risk: tuple[float, ...] = ()
    exact: bool = False


class CurveState(api.Record):
    asked: TableTask | None = None
    grid: specialised.LifeTableOutput | None = None
    edges: tuple[float, ...] = ()  # of the grid
    steps: specialised.LifeTableOutput | None = None
    cuts: tuple[tuple[float, ...], ...] = ()  # between each group's steps
    at_risk: tuple[float, ...] = ()  # the times of the numbers at risk

    @property
    def k(self) -> int:
        assert self.grid is not None
        return self.grid.figures.k


class Interval(api.Record):
    estimate: float
    low: float
    high: float


class Point(Interval):
    time: float
    exact: bool  # whether the count of events up to it is


Points = tuple[Point, ...]


class Curve(api.Record):
    """A count under k is None. A group with too few patients at risk has no points."""

    label: str
    patients: int | None
    events: int | None
    has_exact_events: bool
    is_partial: bool
    at_risk: tuple[str, ...] = ()
    steps: Points = ()
    smooth: Points = ()  # where there are too few steps to draw
    at_times: Points = ()
    incidence: tuple[Points, ...] = ()  # for each of several causes
    smooth_incidence: tuple[Points, ...] = ()
    incidence_at_times: tuple[Points, ...] = ()
    median: tuple[float | None, ...] = (None, None, None)  # with its interval
    restricted_mean: Interval | None = None

    @property
    def starts_at(self) -> float:
        """With late entry, a curve waits until enough patients are at risk. −1 is from the very start."""
        return (self.steps[0].time if self.steps else 0) or -1


class Curves(api.Record):
    k: int
    groups: tuple[Curve, ...]
    overall: Curve | None  # where there are several groups
    at_risk_times: tuple[float, ...]
    mean_until: float
    differences: dict[str, Interval]  # in restricted mean, from the first group's


class RiskTask(api.Record):
    """For the sums that turn a Cox model into risks."""

    models: tuple[api.Network, ...]  # each cause's log relative hazard
    spreads: tuple[float, ...]  # the SD of each
    bands: tuple[float, ...]  # the edges of the spans of time that are summed over
    scale: float  # divides a patient's values, to bring them within the slot's bound


class Task(api.Record):
    """With nothing in it, it asks for the first exchange's counts."""

    table: TableTask | None = None
    counts_levels: bool = False
    log_rank: tuple[specialised.Hazards, ...] = ()
    models: tuple[specialised.Hazards, ...] = ()
    treatment: specialised.Glm | None = None
    risk: RiskTask | None = None


Tests = tuple[api.modelling.WaldTest, ...]


class State(api.Record):
    step: int = 1
    asked: Task = Task()
    curves: CurveState = CurveState()
    log_rank: dict[str, api.modelling.WaldTest] = {}  # by cause
    treatment: api.modelling.Fitting | None = None
    patients: Patients = {}
    fits: tuple[Fit, ...] = ()
    proportional: tuple[Tests, ...] = ()  # for each cause
    risk: RiskTask | None = None
    risk_sums: tuple[float, ...] = ()
    contributors: tuple[str, ...] = ()


class Model(api.Record):
    cause: str
    coefficients: tuple[api.modelling.Coefficient, ...]
    tests: Tests
    proportional: Tests  # the last, with no name, is of all the others together
    thin: tuple[str, ...]
    held: dict[str, str]  # term → why it has no estimate
    exact: bool
    noisy: bool
    partial: bool
    distance: float
    subgroups: tuple[api.modelling.Subgroups, ...]
    subgroup_distances: dict[str, float]  # each variable has a model of its own


class Result(api.Record):
    causes: tuple[str, ...]
    curves: Curves
    log_rank: dict[str, api.modelling.WaldTest]
    models: tuple[Model, ...]
    treatment: tuple[api.modelling.Coefficient, ...]
    unbalanced: tuple[str, ...]  # the terms of the treatment model that are too thin to have weights of their own
    predicts_by: float | None
    sites: int
    in_totals: bool
