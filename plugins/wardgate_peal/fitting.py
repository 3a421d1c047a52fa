"""Minimise the deviance over the variances, whether the sites' sums are exact or a series."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from wardgate.api import Array, Floats, Record
from wardgate_peal.likelihood import Layout, Profile
from wardgate_peal.structure import Structure, inverse_where_known

MAX_RESTARTS = 6
# The deviance's slope, in about standard errors of each variance. Below this, a fit has converged.
FLAT = 1e-5
NOISE = 1e-15  # in the deviance, as a share of it


@dataclass(frozen=True)
class Evaluated:
    sums: Array  # each site's F
    log_determinant: float  # the sum of their g
    gradient: Callable[[Array], Array]  # from the deviance's gradient in each F to that in each site's G


class Sites(Protocol):
    @property
    def patients(self) -> Array: ...
    @property
    def rows(self) -> int: ...
    def information(self, covariances: Array) -> Array:
        """About the mean of Z′V⁻¹Z at each site."""
        ...

    def at(self, covariances: Array) -> Evaluated: ...


class Pooled(Record):
    """What a site needs to find its own coefficients. Covariances are relative to the residual variance."""

    contrast: Floats
    covariance: Floats
    site_covariance: Floats  # in coordinates
    sites: int


@dataclass(frozen=True)
class Solution:
    """A fitted model on the scale of W, whichever way its sums came."""

    contrast: Array
    covariance: Array  # of the contrast, from sampling
    residual: float
    deviance: float | None  # None under full noise
    patient: Array  # G: one for all, or one for each site
    site: Array
    patient_information: Array  # the mean of Z′V⁻¹Z, for each G
    site_information: Array
    between: Array  # the sites' effects cause covariance · this · covariance
    patients: int
    rows: int
    sites: int
    noise: Array | float = 0.0  # of the contrast, from the gate
    unknown: Array | float = 0.0  # of the contrast, where the sums say nothing

    @property
    def whole_covariance(self) -> Array:
        return self.covariance + self.noise

    def pooled(self, layout: Layout) -> Pooled:
        site = layout.site_structure.coordinates(self.site)
        return Pooled(contrast=self.contrast, covariance=self.whole_covariance, site_covariance=site, sites=self.sites)


@dataclass(frozen=True)
class Fit:
    profile: Profile
    sums: Array
    patient: Array  # each site's G
    site: Array
    slope: float  # where the optimiser stopped

    def solution(self, sites: Sites, layout: Layout) -> Solution:
        profile, crossed = self.profile, self.profile.sites.sums @ layout.site
        return Solution(
            contrast=profile.contrast,
            covariance=profile.covariance,
            residual=profile.residual,
            deviance=profile.deviance,
            patient=self.patient,
            site=self.site,
            patient_information=sites.information(self.patient),
            site_information=layout.site.T @ self.sums.mean(axis=0) @ layout.site,
            between=(crossed @ self.site @ crossed.swapaxes(1, 2)).sum(axis=0),
            patients=int(sites.patients.sum()),
            rows=sites.rows,
            sites=len(self.sums),
        )


class Roots:
    """Covariances as B X² B, where X has the same shape. Any X gives a valid one, zero included.

    B is chosen so that a unit step in X is about a standard error.
    """

    def __init__(self, structure: Structure, start: Array, information: Array, counts: Array) -> None:
        self._structure = structure
        wider = start + 0.1 * structure.apply(inverse_where_known, information)
        self._outer = structure.apply(lambda values: np.sqrt(np.abs(values)), wider)
        inner = np.linalg.solve(self._outer, np.linalg.solve(self._outer, start).swapaxes(1, 2))
        self._steps = 1 / np.sqrt(4 * counts[:, None] * structure.cells)
        # Zero is always a stationary point, so start a little way off it.
        roots = structure.apply(lambda values: np.sqrt(values.clip(0.01)), inner)
        self.start = (structure.coordinates(roots) / self._steps).ravel()

    def _roots(self, point: Array) -> Array:
        return self._structure.matrix(point.reshape(self._steps.shape) * self._steps)

    def covariances(self, point: Array) -> Array:
        half = self._outer @ self._roots(point)
        return half @ half.swapaxes(1, 2)

    def gradient(self, point: Array, in_covariances: Array) -> Array:
        in_roots = self._outer @ (in_covariances + in_covariances.swapaxes(1, 2)) @ self._outer @ self._roots(point)
        return (self._structure.traces(in_roots) * self._steps).ravel()


@dataclass(frozen=True)
class Problem:
    sites: Sites
    layout: Layout
    structure: Structure
    shared: bool = True  # one G for all sites
    residual: float | None = None  # holds the residual variance fixed

    def solve(self, start: Array, site: Array | None = None, flat: float = FLAT) -> Fit:
        """`start` has a G for each site. Each restart rescales the search around the best point so far."""
        best = self._descend(start, self._guess_site(start) if site is None else site, flat)
        for _ in range(MAX_RESTARTS):
            if best.slope <= flat:
                break
            again = self._descend(best.patient, best.site, flat)
            gain = best.profile.deviance - again.profile.deviance
            best = again if gain > 0 else replace(best, slope=min(best.slope, again.slope))
            if gain < max(flat**2, 1e-7):
                break
        return best

    def _profile(self, evaluated: Evaluated, site: Array) -> Profile:
        return Profile(self.layout, evaluated.sums, evaluated.log_determinant, self.sites.rows, site, self.residual)

    def _site_information(self, sums: Array) -> Array:
        return self.layout.site.T @ sums.mean(axis=0) @ self.layout.site

    def _guess_site(self, start: Array) -> Array:
        if not self.layout.site.size:
            return np.zeros((0, 0))
        evaluated = self.sites.at(start)
        noise = self.layout.site_structure.apply(inverse_where_known, self._site_information(evaluated.sums))
        return min((noise * 10.0**power for power in range(-1, 7)), key=lambda t: self._profile(evaluated, t).deviance)

    def _descend(self, start: Array, site: Array, flat: float) -> Fit:
        from scipy.optimize import minimize

        counts, information, first = self.sites.patients, self.sites.information(start), self.sites.at(start)
        if self.shared:
            information, counts = np.average(information, 0, counts)[None], counts.sum(keepdims=True)
        of_patients = Roots(self.structure, start[: len(counts)], information, counts)
        # Sites differ by about their own variance plus the error of each one's estimate.
        shrunk = self._site_information(first.sums)
        shrunk = np.linalg.solve(np.eye(len(site)) + shrunk @ site, shrunk)
        of_sites = Roots(self.layout.site_structure, site[None], shrunk[None], np.array([len(start)]))
        profile, split = self._profile(first, site), len(of_patients.start)

        # A fit at the very start stands if no step improves on it.
        best = Fit(profile, first.sums, start, site, np.inf)

        def objective(point: Array) -> tuple[float, Array]:
            nonlocal best
            patient = np.broadcast_to(of_patients.covariances(point[:split]), start.shape)
            try:
                evaluated, site = self.sites.at(patient), of_sites.covariances(point[split:])[0]
                here = self._profile(evaluated, site)
            except np.linalg.LinAlgError:  # so far out that the sums are no longer positive
                return 1e3, np.zeros_like(point)
            in_sums, in_site = here.gradients()
            in_patient = evaluated.gradient(in_sums)
            in_patient = in_patient.sum(axis=0, keepdims=True) if self.shared else in_patient
            slopes = [of_patients.gradient(point[:split], in_patient), of_sites.gradient(point[split:], in_site[None])]
            gradient = np.concatenate(slopes)
            if here.deviance <= best.profile.deviance + NOISE * abs(profile.deviance):
                best = Fit(here, evaluated.sums, patient, site, float(np.abs(gradient).max()))
            return here.deviance - profile.deviance, gradient

        settings = {"gtol": flat, "ftol": NOISE * abs(profile.deviance), "maxiter": 500, "maxcor": 20, "maxls": 12}
        begin = np.concatenate([of_patients.start, of_sites.start])
        minimize(objective, begin, jac=True, method="L-BFGS-B", options=settings)
        return best
