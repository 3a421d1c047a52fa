"""What passes between the steps. `likelihood.py` defines the notation."""

from enum import StrEnum
from typing import Literal

import numpy as np
from pydantic import ConfigDict

from wardgate.api import Array, Floats, Record, summaries
from wardgate.api.specialised import Clipping
from wardgate_peal.inference import Estimates
from wardgate_peal.released import ReleasedSums
from wardgate_peal.series import Series
from wardgate_peal.terms import Terms

# The slots of a reply.
VARIANCES, TRIAL, OWN_VARIANCES, SUMS, TOTAL = "variances", "trial", "own variances", "sums", "total sums"
MAX_EXCHANGES = 4
# "site": by site, with the least noise that the gate passes. "closer": the same, but never with full noise.
# "noisy": by site with full noise. "total": into the network's total.
Request = Literal["site", "closer", "noisy", "total"]


class Route(StrEnum):
    """How a site's sums left it."""

    BY_SITE = "by site"
    NOISY_BY_SITE = "by site, with full noise"
    TOTAL = "in a total"
    NOISY_TOTAL = "in a total, with full noise"


class NetworkFit(Record):
    """The fixed effects so far, from which each site finds its own G."""

    contrast: Floats
    covariance: Floats
    sites: int


class Task(Record):
    """The point at which the sums are taken. Covariances of random effects are in their structure's coordinates."""

    request: Request = "site"
    with_site_effects: bool = False  # beside a total, each site then sends its own sums with full noise
    knots: tuple[float, ...] = ()
    residual: float  # variance
    patient_covariance: Floats  # G
    own_covariances: dict[str, Floats] = {}  # for per-site variances, by site
    network_fit: NetworkFit | None = None  # for per-site variances, in a total
    site_covariance: Floats
    coefficients: Floats  # of W's columns
    clipping: Clipping

    def covariance_at(self, site: str) -> Array:
        return self.own_covariances.get(site, self.patient_covariance)


class Kept(Record):
    """Nothing is kept at a site. What version 0.1.0 kept there is ignored."""

    model_config = ConfigDict(extra="ignore")


class Diagnostics(Record):
    """The cohort tables. Their sizes have noise, and a site that is too small to show has none."""

    patients: summaries.Summary
    visits: summaries.Summary


def sizes_by_site(summary: summaries.Summary) -> dict[str, int]:
    return {site: size for site, size in zip(summary.sites, summary.sizes.tolist(), strict=True) if size}


class Contribution(Record):
    """One site's entry under `sites` in results.json."""

    patients: int | None  # with noise; None is too few to show
    rows: int | None
    order: int  # 1 with the sums' derivatives, and 0 without
    missing: float  # the share of patients who are not in the derivatives
    blurred: bool = True
    route: Route = Route.BY_SITE

    @classmethod
    def of(cls, route: Route, patients: int | None, rows: int | None) -> "Contribution":
        order = int(route in (Route.BY_SITE, Route.TOTAL))
        return cls(patients=patients, rows=rows, order=order, missing=1 - order, route=route)


class Result(Record):
    """A site's own views rest on `estimates`, whose units are the data's, and so are the same in every version."""

    model_config = ConfigDict(extra="ignore")  # version 0.1.0 also stored the fit on its internal scale
    knots: tuple[float, ...]
    diagnostics: Diagnostics
    estimates: Estimates
    residual: float  # variance, on the scale of W
    patient_covariances: dict[str, Floats]  # each site's G, as far as it is known
    average_contrast: Floats  # of the contributing sites; by site, weighted by their patients
    average_covariance: Floats
    contributions: dict[str, Contribution]
    left_out: dict[str, str]
    error: float  # a bound on the distance from the pooled fit, in standard errors
    skewed: tuple[str, ...] = ()  # numbers on which sites will have weighted patients down
    held_back: bool = False  # by the series' trust region
    converged: bool = True
    exchanges: int

    @property
    def has_full_noise(self) -> bool:
        return self.estimates.deviance is None

    def site_covariance(self, terms: Terms) -> Array:
        """On the scale of W, relative to the residual variance."""
        units = terms.site_to_data(len(self.contributions))
        if not len(units):
            return np.zeros((0, 0))
        return self.estimates.spreads[0].covariance / np.outer(units, units) / self.residual

    def patient_covariance(self, site: str) -> Array:
        usual: Array = np.mean(list(self.patient_covariances.values()), axis=0)
        return self.patient_covariances.get(site, usual)


class FirstExchange(Record):
    """What the coordinator learned from it."""

    diagnostics: Diagnostics
    outcome_variance: float
    mean_visits: float  # of a patient
    has_variances: bool  # whether any site could send those of its own fit
    has_only_large_sites: bool
    skews: dict[str, float] = {}  # for each number with a long tail: 1, or the outcome's tail ratio less 1


class State(Record):
    step: int = 1  # the exchange that is awaited
    task: Task
    first: FirstExchange | None = None
    series: dict[str, Series] = {}
    noisy_sums: dict[str, ReleasedSums] = {}  # beside totals, for the sites' effects
    left_out: dict[str, str] = {}
    by_site: Result | None = None  # the fit to fall back on, once a closer one is asked for
