"""From a fit to what a paper reports, in the data's own units."""

from collections.abc import Sequence
from itertools import compress
from typing import Self

import numpy as np

from wardgate.api import Array, Floats, Record, modelling
from wardgate.api.specialised import random_effects
from wardgate_peal.fitting import Solution
from wardgate_peal.likelihood import Layout
from wardgate_peal.terms import Terms

# A variance is taken as zero where it is under this share of the error with which one unit's effect is known.
NEGLIGIBLE = 1e-6


class Effect(modelling.Coefficient):
    df: float


class TermTest(Record):
    """A Wald test that all of a term's coefficients are zero."""

    term: str
    f: float
    columns: int
    df: float
    p: float


class RandomCovariance(Record):
    """The covariance of one set of random effects."""

    level: str  # "site" or "patient"
    site: str | None  # for a patient variance of one site's own
    terms: tuple[str, ...]
    covariance: Floats
    correlated: bool
    singular: bool

    @property
    def sds(self) -> Array:
        return np.sqrt(self.covariance.diagonal())

    def correlations(self) -> dict[tuple[str, str], float]:
        sds, pairs = self.sds, zip(*np.triu_indices(len(self.terms), 1), strict=True)
        return {
            (self.terms[i], self.terms[j]): float(np.clip(self.covariance[i, j] / (sds[i] * sds[j]), -1, 1))
            for i, j in pairs
            if self.correlated and sds[i] * sds[j] > 0
        }


class SiteEffect(Record):
    site: str
    term: str
    estimate: float
    se: float


class Estimates(Record):
    fixed: tuple[Effect, ...]
    covariance: Floats
    tests: tuple[TermTest, ...]
    spreads: tuple[RandomCovariance, ...]  # the sites' first, if they have any
    site_effects: tuple[SiteEffect, ...]
    residual_sd: float
    deviance: float | None  # None under full noise
    aic: float | None
    bic: float | None
    patients: int
    rows: int
    unknown: tuple[str, ...] = ()  # the fixed effects of which the sums say nothing

    @classmethod
    def of(cls, fit: Solution, terms: Terms, owners: Sequence[str], site_effects: Sequence[SiteEffect] = ()) -> Self:
        """`owners` names the site of each G, where sites have their own."""
        layout = terms.layout(fit.sites)
        estimates, covariance = terms.fixed_in_data_units(fit.contrast, fit.covariance_with_noise * fit.residual)
        errors, freedom = np.sqrt(covariance.diagonal()), _degrees_of_freedom(fit, terms, layout)
        is_unknown = terms.fixed_variances(fit.unknown * fit.residual) > errors**2 / 2
        effects = (
            Effect(**dict(modelling.coefficient(label, estimate, se, df)), df=df)
            for label, estimate, se, df in zip(terms.labels, estimates, errors, freedom.tolist(), strict=True)
        )
        tests = []
        for term in filter(None, dict.fromkeys(terms.term_of)):
            positions = np.flatnonzero(np.array(terms.term_of) == term)
            if not is_unknown[positions].any():
                df = float(freedom[positions].min())
                test = modelling.wald_test(term, estimates, covariance, positions.tolist(), df)
                tests.append(TermTest(term=term, f=test.statistic / test.df, columns=test.df, df=df, p=test.p))
        deviance = None if fit.deviance is None else terms.deviance_in_data_units(fit.deviance, fit.rows)
        covariances = 1 if terms.options.patient_variances == "shared" else fit.sites
        parameters = len(estimates) + len(terms.structure) * covariances + len(layout.site_structure) + 1
        return cls(
            fixed=tuple(effects),
            covariance=covariance,
            tests=tuple(tests),
            spreads=tuple(_random_covariances(fit, terms, owners)),
            site_effects=tuple(site_effects),
            residual_sd=float(np.sqrt(fit.residual) * terms.scale.spread),
            deviance=deviance,
            aic=None if deviance is None else deviance + 2 * parameters,
            bic=None if deviance is None else float(deviance + np.log(fit.rows) * parameters),
            patients=fit.patients,
            rows=fit.rows,
            unknown=tuple(compress(terms.labels, is_unknown)),
        )

    def distance(self, other: "Estimates") -> float:
        """The largest difference in an estimate or a standard error, in the other's standard errors."""
        return max(
            max(abs(ours.estimate - theirs.estimate), abs(ours.se - theirs.se)) / theirs.se
            for ours, theirs in zip(self.fixed, other.fixed, strict=True)
            if ours.term not in self.unknown or len(self.unknown) == len(self.fixed)
        )


def _degrees_of_freedom(fit: Solution, terms: Terms, layout: Layout) -> Array:
    """Satterthwaite's rule for two sources: a few sites say little about the share of a variance that they cause."""
    between = fit.covariance @ fit.between @ fit.covariance
    share = (terms.fixed_variances(between) / terms.fixed_variances(fit.covariance_with_noise)).clip(0, 1)
    # Each fixed effect that only compares sites uses one of them up.
    used = np.trace(fit.covariance @ fit.between)
    of_site = max(fit.sites - used / max(layout.site.shape[1], 1), 1)
    return 1 / (share**2 / of_site + (1 - share) ** 2 / max(fit.patients - layout.fixed.shape[1], 1))


def _random_covariances(fit: Solution, terms: Terms, owners: Sequence[str]) -> list[RandomCovariance]:
    options = terms.options

    def in_data_units(level: str, site: str | None, covariance: Array, information: Array) -> RandomCovariance:
        of_sites = level == "site"
        units = np.diag(terms.site_to_data(fit.sites)) if of_sites else terms.patient_to_data
        sizes = np.sqrt(information.diagonal().clip(0))
        signal = covariance * np.outer(sizes, sizes)
        present = signal.diagonal() > NEGLIGIBLE
        return RandomCovariance(
            level=level,
            site=site,
            terms=tuple(terms.site_labels(fit.sites) if of_sites else terms.patient_labels),
            covariance=units @ (covariance * np.outer(present, present)) @ units.T * fit.residual,
            correlated=(options.site_covariance if of_sites else options.patient_covariance) == "correlated",
            singular=bool(np.linalg.eigvalsh(signal)[0] <= NEGLIGIBLE),
        )

    found = [in_data_units("site", None, fit.site, fit.site_information)] if fit.site.size else []
    if options.patient_variances == "shared" or not owners:
        return [*found, in_data_units("patient", None, fit.patient[0], fit.patient_information.mean(axis=0))]
    by_site = zip(owners, fit.patient, fit.patient_information, strict=True)
    return found + [in_data_units("patient", *of_site) for of_site in by_site]


def site_effects(
    fit: Solution, sites: random_effects.SiteEffects, terms: Terms, names: Sequence[str], noise: Array | None = None
) -> list[SiteEffect]:
    """The best linear unbiased predictions. `noise` is the covariance of the gate's, in each site's scores for them."""
    predictor, units = sites.predictor, terms.site_to_data(len(names))
    covariances = sites.uncertainty + predictor @ fit.covariance_with_noise @ predictor.swapaxes(1, 2)
    if noise is not None:
        covariances += sites.uncertainty @ noise @ sites.uncertainty / fit.residual
    errors = np.sqrt(np.einsum("hii->hi", covariances).clip(0) * fit.residual) * units
    return [
        SiteEffect(site=site, term=term, estimate=float(estimate), se=float(error))
        for site, estimates, site_errors in zip(names, predictor @ fit.contrast * units, errors, strict=True)
        for term, estimate, error in zip(terms.site_labels(len(names)), estimates, site_errors, strict=True)
    ]
