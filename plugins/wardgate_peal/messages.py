"""What passes between the steps."""

from typing import Literal

import numpy as np
from pydantic import ConfigDict

from wardgate.api import Array, Clipping, Floats, Record, summaries
from wardgate_peal.fitting import Pooled
from wardgate_peal.inference import Estimates
from wardgate_peal.series import Series
from wardgate_peal.terms import Terms

VARIANCES, TRIAL, OWN_VARIANCES, SUMS, TOTAL = "variances", "trial", "own variances", "sums", "total sums"
MAX_EXCHANGES = 4
Route = Literal["by site", "by site, with full noise", "in a total", "in a total, with full noise"]


class Task(Record):
    """The point at which the sums are taken. Covariances are in coordinates, relative to the residual variance."""

    # "closer" is by site again, where sums with full noise would be no use.
    route: Literal["site", "closer", "noisy", "total"] = "site"
    knots: tuple[float, ...] = ()
    residual: float
    centre: Floats  # G
    centres: dict[str, Floats] = {}  # where a site has a G of its own
    site_covariance: Floats
    coefficients: Floats  # of W's columns
    clipping: Clipping
    pooled: Pooled | None = None  # in a total: each site finds its own G from these


class Kept(Record):
    """Nothing is kept at a site. What version 0.1.0 kept there is ignored."""

    model_config = ConfigDict(extra="ignore")


class Diagnostics(Record):
    patients: summaries.Summary
    visits: summaries.Summary


class Contribution(Record):
    patients: int | None  # with noise; None is too few to show
    rows: int | None
    order: int  # 1 with the sums' derivatives, and 0 without
    missing: float = 0  # the share of patients who are not in those
    blurred: bool = True
    route: Route = "by site"


class Result(Record):
    """A site's own views rest on `estimates`, whose units are the data's, and so are the same in every version."""

    model_config = ConfigDict(extra="ignore")  # version 0.1.0 also stored the fit on its internal scale
    knots: tuple[float, ...]
    diagnostics: Diagnostics
    estimates: Estimates
    residual: float
    patient_covariances: dict[str, Floats]  # each site's G, as far as it is known
    average_contrast: Floats  # of the contributing sites; by site, weighted by their patients
    average_covariance: Floats
    contributions: dict[str, Contribution]
    left_out: dict[str, str]
    error: float  # a bound on the distance from the pooled fit, in standard errors
    held_back: bool  # by the trust region
    converged: bool
    exchanges: int

    @property
    def has_full_noise(self) -> bool:
        return self.estimates.deviance is None

    def site_covariance(self, terms: Terms) -> Array:
        """On the scale of W, relative to the residual variance."""
        units = terms.site_to_data(len(self.contributions)).diagonal()
        if not len(units):
            return np.zeros((0, 0))
        return self.estimates.spreads[0].covariance / np.outer(units, units) / self.residual

    def patient_covariance(self, site: str) -> Array:
        usual: Array = np.mean(list(self.patient_covariances.values()), axis=0)
        return self.patient_covariances.get(site, usual)


class State(Record):
    step: int = 1  # the exchange that is awaited
    task: Task
    diagnostics: Diagnostics | None = None
    outcome_variance: float = 0
    has_variances: bool = False  # whether any site could send those of its own fit
    is_large: bool = False  # whether every site could send its sums by itself
    series: dict[str, Series] = {}
    left_out: dict[str, str] = {}
    by_site: Result | None = None  # once a closer fit is asked for
