"""What passes between the steps."""

from wardgate.api import Floats, Record, summaries
from wardgate_peal.expansion import Recipe
from wardgate_peal.fitting import Pooled
from wardgate_peal.inference import Estimates
from wardgate_peal.series import Series

VARIANCES, CENTRE, SUMS = "variances", "starting variances", "sums"
MOST_EXCHANGES = 3


class Task(Record):
    """Empty in the first exchange. Covariances are in coordinates, relative to the residual variance."""

    knots: tuple[float, ...] = ()
    residual: float | None = None
    centre: Floats | None = None
    centres: dict[str, Floats] = {}  # in the third exchange, each site's
    pooled: Pooled | None = None


class Kept(Record):
    """Enough to draft the second exchange's sums again, so that the third can be checked with them."""

    centre: Floats
    recipe: Recipe


class Diagnostics(Record):
    patients: summaries.Summary
    visits: summaries.Summary


class Contribution(Record):
    patients: int
    rows: int
    order: int
    missing: float
    blurred: bool


class Result(Record):
    knots: tuple[float, ...]
    diagnostics: Diagnostics
    estimates: Estimates
    pooled: Pooled
    residual: float
    patient_covariances: dict[str, Floats]  # each contributor's G
    average_contrast: Floats  # of the contributing sites, weighted by their patients
    average_covariance: Floats
    contributions: dict[str, Contribution]
    left_out: dict[str, str]
    error: float  # a bound on the distance from the pooled fit, in standard errors
    held_back: bool  # by the trust region
    converged: bool
    exchanges: int


class State(Record):
    task: Task = Task()
    second: Result | None = None  # once a third exchange is asked
    diagnostics: Diagnostics | None = None
    series: dict[str, Series] = {}
    errors: dict[str, float] = {}  # of each site's series, at the fit
    left_out: dict[str, str] = {}
