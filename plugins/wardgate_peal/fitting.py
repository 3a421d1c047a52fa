"""Minimise the deviance over the variances, whether the sites' sums are exact or a series."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from wardgate.api import Array
from wardgate_peal.likelihood import Layout, Profile
from wardgate_peal.structure import Structure, inverse_where_known

MAX_RESTARTS = 6
TOLERANCE = 1e-5  # of the deviance's gradient, in about standard errors of each variance
ROUNDING = 1e-15  # in the deviance, as a share of it


@dataclass(frozen=True)
class Evaluated:
    sums: Array  # each site's F
    log_determinant: float  # the sum of their g
    gradient: Callable[[Array], Array]  # from the deviance's gradient in each F to that in each site's G


class Likelihood(Protocol):
    """The patients' part of the likelihood. Its arguments hold a G for each site."""

    @property
    def patients(self) -> Array: ...
    @property
    def rows(self) -> int: ...
    def information(self, covariances: Array) -> Array:
        """About the mean of Z′V⁻¹Z at each site."""
        ...

    def at(self, covariances: Array) -> Evaluated: ...


@dataclass(frozen=True)
class Solution:
    """A fitted model on the scale of W, whichever way its sums came."""

    contrast: Array
    covariance: Array  # of the contrast, from sampling
    noise: Array  # its further covariance, from the gate's full noise
    unknown: Array  # the part of `covariance` that stands for terms of which the sums say nothing
    between: Array  # the sites' effects cause covariance · this · covariance
    residual: float
    deviance: float | None  # None under full noise
    patient: Array  # G: one for all, or one for each site
    site: Array  # the covariance of the sites' effects
    patient_information: Array  # the mean of Z′V⁻¹Z, for each G
    site_information: Array
    patients: int
    rows: int
    sites: int

    @property
    def covariance_with_noise(self) -> Array:
        return self.covariance + self.noise


@dataclass(frozen=True)
class Optimum:
    profile: Profile
    sums: Array  # each site's F
    patient: Array  # each site's G
    site: Array
    gradient: float  # its largest entry, where the optimiser stopped


class Parametrisation:
    """An optimiser's unconstrained parameters for a stack of covariances.

    A covariance is B X² B, where X has the same structure, so any X gives a valid one, zero included. B puts the start
    near X = I. Steps in X are whitened by the Fisher information, so that a unit step in any direction is about a
    standard error, which L-BFGS would otherwise spend most of its iterations learning.
    """

    def __init__(self, structure: Structure, start: Array, information: Array, counts: Array) -> None:
        """`information` is the mean Z′V⁻¹Z of the `counts` patients, or sites, behind each covariance."""
        self._structure = structure
        wider = start + 0.1 * structure.apply(inverse_where_known, information)  # B must not vanish
        self._outer = structure.apply(lambda values: np.sqrt(np.abs(values)), wider)
        relative = np.linalg.solve(self._outer, np.linalg.solve(self._outer, start).swapaxes(1, 2))
        # Zero is always a stationary point, so start a little way off it.
        self._start = structure.apply(lambda values: np.sqrt(values.clip(0.01)), relative)
        reliability = self._outer @ information @ self._outer
        self._whitening = structure.apply(lambda values: values.clip(0.1) ** -0.5, reliability)
        self._steps = 1 / np.sqrt(4 * counts[:, None] * structure.cells)
        self.start = np.zeros(self._steps.size)

    def _roots(self, point: Array) -> Array:
        step = self._structure.matrix(point.reshape(self._steps.shape) * self._steps)
        return self._start + self._whitening @ step @ self._whitening

    def covariances(self, point: Array) -> Array:
        half = self._outer @ self._roots(point)
        return half @ half.swapaxes(1, 2)

    def gradient(self, point: Array, in_covariances: Array) -> Array:
        """In the parameters, by the chain rule."""
        in_roots = self._outer @ (in_covariances + in_covariances.swapaxes(1, 2)) @ self._outer @ self._roots(point)
        return (self._structure.traces(self._whitening @ in_roots @ self._whitening) * self._steps).ravel()


@dataclass(frozen=True)
class Problem:
    likelihood: Likelihood
    layout: Layout
    structure: Structure
    shared: bool = True  # one G for all sites
    residual: float | None = None  # holds the residual variance fixed

    def solve(self, start: Array, site: Array | None = None, tolerance: float = TOLERANCE) -> Optimum:
        """`start` has a G for each site. Each restart rescales the search around the best point so far."""
        best = self._descend(start, self._guess_site(start) if site is None else site, tolerance)
        for _ in range(MAX_RESTARTS):
            if best.gradient <= tolerance:
                break
            again = self._descend(best.patient, best.site, tolerance)
            gain = best.profile.deviance - again.profile.deviance
            best = again if gain > 0 else replace(best, gradient=min(best.gradient, again.gradient))
            if gain < max(tolerance**2, 1e-7):
                break
        return best

    def solution(self, optimum: Optimum) -> Solution:
        profile, crossed = optimum.profile, optimum.profile.sites.sums @ self.layout.site
        return Solution(
            contrast=profile.contrast,
            covariance=profile.covariance,
            noise=np.zeros_like(profile.covariance),
            unknown=np.zeros_like(profile.covariance),
            between=(crossed @ optimum.site @ crossed.swapaxes(1, 2)).sum(axis=0),
            residual=profile.residual,
            deviance=profile.deviance,
            patient=optimum.patient,
            site=optimum.site,
            patient_information=self.likelihood.information(optimum.patient),
            site_information=self._site_information(optimum.sums),
            patients=int(self.likelihood.patients.sum()),
            rows=self.likelihood.rows,
            sites=len(optimum.sums),
        )

    def _profile(self, evaluated: Evaluated, site: Array) -> Profile:
        rows = self.likelihood.rows
        return Profile(self.layout, evaluated.sums, evaluated.log_determinant, rows, site, self.residual)

    def _site_information(self, sums: Array) -> Array:
        return self.layout.site.T @ sums.mean(axis=0) @ self.layout.site

    def _guess_site(self, start: Array) -> Array:
        """The best of some multiples of the error with which a site's effects are known."""
        if not self.layout.site.size:
            return np.zeros((0, 0))
        evaluated = self.likelihood.at(start)
        error = self.layout.site_structure.apply(inverse_where_known, self._site_information(evaluated.sums))
        guesses = (error * 10.0**power for power in range(-1, 7))
        return min(guesses, key=lambda guess: self._profile(evaluated, guess).deviance)

    def _descend(self, start: Array, site: Array, tolerance: float) -> Optimum:
        from scipy.optimize import minimize

        counts, information = self.likelihood.patients, self.likelihood.information(start)
        if self.shared:
            information, counts = np.average(information, 0, counts)[None], counts.sum(keepdims=True)
        of_patients = Parametrisation(self.structure, start[: len(counts)], information, counts)
        first = self.likelihood.at(start)
        # Sites differ by about their own variance plus the error of each one's estimate.
        within = self._site_information(first.sums)
        marginal = np.linalg.solve(np.eye(len(site)) + within @ site, within)
        of_sites = Parametrisation(self.layout.site_structure, site[None], marginal[None], np.array([len(start)]))

        best = Optimum(self._profile(first, site), first.sums, start, site, np.inf)  # if no step improves on it
        baseline = best.profile.deviance
        rounding = ROUNDING * abs(baseline)

        def objective(point: Array) -> tuple[float, Array]:
            nonlocal best
            patient_part, site_part = np.split(point, [len(of_patients.start)])
            patient = np.broadcast_to(of_patients.covariances(patient_part), start.shape)
            try:
                evaluated, site = self.likelihood.at(patient), of_sites.covariances(site_part)[0]
                profile = self._profile(evaluated, site)
            except np.linalg.LinAlgError:  # so far out that the sums are no longer positive
                return 1e3, np.zeros_like(point)
            in_sums, in_site = profile.gradients()
            in_patient = evaluated.gradient(in_sums)
            if self.shared:
                in_patient = in_patient.sum(axis=0, keepdims=True)
            gradient = np.append(
                of_patients.gradient(patient_part, in_patient), of_sites.gradient(site_part, in_site[None])
            )
            if profile.deviance <= best.profile.deviance + rounding:
                best = Optimum(profile, evaluated.sums, patient, site, float(np.abs(gradient).max()))
            return profile.deviance - baseline, gradient

        # L-BFGS begins with a step of length 1. In these units that is the step of Fisher scoring.
        origin = np.append(of_patients.start, of_sites.start)
        unit = min(float(np.linalg.norm(objective(origin)[1])), np.sqrt(counts.sum()))

        def rescaled(point: Array) -> tuple[float, Array]:
            deviance, gradient = objective(point * unit)
            return deviance, gradient * unit

        if best.gradient > tolerance:
            settings = {"gtol": tolerance * unit, "ftol": rounding, "maxiter": 500, "maxcor": 20, "maxls": 12}
            minimize(rescaled, origin, jac=True, method="L-BFGS-B", options=settings)
        return best
