"""From a fit to what a paper reports, in the data's own units."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from wardgate.api import Array, Floats, Record, modelling
from wardgate_peal.fitting import Fit, Solution
from wardgate_peal.likelihood import Layout
from wardgate_peal.terms import Terms

# A variance is taken as zero where it is under this share of the error with which one unit's effect is known.
NEGLIGIBLE = 1e-6


class Effect(Record):
    term: str
    estimate: float
    se: float
    low: float
    high: float
    df: float
    p: float


class TermTest(Record):
    """A Wald test that all of a term's coefficients are zero."""

    term: str
    f: float
    columns: int
    df: float
    p: float


class Spread(Record):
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
    spreads: tuple[Spread, ...]
    site_effects: tuple[SiteEffect, ...]
    residual_sd: float
    deviance: float | None  # None under full noise
    aic: float | None
    bic: float | None
    patients: int
    rows: int
    unknown: tuple[str, ...] = ()  # the fixed effects of which the sums say nothing

    @classmethod
    def of(cls, fit: Solution, terms: Terms, names: Sequence[str], site_effects: Sequence[SiteEffect] = ()) -> Self:
        """`names` has the site of each G, where sites have their own."""
        layout = terms.layout(fit.sites)
        estimates, covariance = terms.fixed_in_data_units(fit.contrast, fit.whole_covariance * fit.residual)
        errors, freedom = np.sqrt(covariance.diagonal()), _freedom(fit, terms, layout)
        of_unknown = terms.fixed_in_data_units(fit.contrast, (0 * fit.covariance + fit.unknown) * fit.residual)[1]
        is_unknown = of_unknown.diagonal() > errors**2 / 2
        effects = (
            Effect(**dict(modelling.coefficient(*its)), df=its[-1])
            for its in zip(terms.labels, estimates.tolist(), errors.tolist(), freedom.tolist(), strict=True)
        )
        tests = []
        for term in filter(None, dict.fromkeys(terms.term_of)):
            its = np.array(terms.term_of) == term
            if is_unknown[its].any():
                continue
            df = float(freedom[its].min())
            test = modelling.wald_test(term, estimates, covariance, np.flatnonzero(its).tolist(), df)
            tests.append(TermTest(term=term, f=test.statistic / test.df, columns=test.df, df=df, p=test.p))
        deviance = None if fit.deviance is None else terms.deviance_in_data_units(fit.deviance, fit.rows)
        covariances = 1 if terms.options.patient_variances == "shared" else fit.sites
        parameters = len(estimates) + len(terms.structure) * covariances + len(layout.site_structure) + 1
        return cls(
            fixed=tuple(effects),
            covariance=covariance,
            tests=tuple(tests),
            spreads=tuple(_spreads(fit, terms, names)),
            site_effects=tuple(site_effects),
            residual_sd=float(np.sqrt(fit.residual) * terms.scale.spread),
            deviance=deviance,
            aic=None if deviance is None else deviance + 2 * parameters,
            bic=None if deviance is None else float(deviance + np.log(fit.rows) * parameters),
            patients=fit.patients,
            rows=fit.rows,
            unknown=tuple(label for label, flag in zip(terms.labels, is_unknown, strict=True) if flag),
        )

    def distance(self, other: "Estimates") -> float:
        """The largest difference in an estimate or a standard error, in the other's standard errors."""
        return max(
            max(abs(mine.estimate - its.estimate), abs(mine.se - its.se)) / its.se
            for mine, its in zip(self.fixed, other.fixed, strict=True)
            if mine.term not in self.unknown or len(self.unknown) == len(self.fixed)
        )


def _freedom(fit: Solution, terms: Terms, layout: Layout) -> Array:
    """Satterthwaite's rule for two sources: a few sites say little about the share of a variance that they cause."""
    between = fit.covariance @ fit.between @ fit.covariance
    total, of_sites = (terms.fixed_in_data_units(fit.contrast, one)[1] for one in (fit.whole_covariance, between))
    share = (of_sites.diagonal() / total.diagonal()).clip(0, 1)
    # Each fixed effect that only compares sites uses one of them up.
    used = np.trace(fit.covariance @ fit.between)
    of_site = max(fit.sites - used / max(layout.site.shape[1], 1), 1)
    return 1 / (share**2 / of_site + (1 - share) ** 2 / max(fit.patients - layout.fixed.shape[1], 1))


def _site_labels(terms: Terms, sites: int) -> list[str]:
    return [label for label, kept in zip(terms.site_labels, terms.site_effects(sites), strict=True) if kept]


def _spreads(fit: Solution, terms: Terms, names: Sequence[str]) -> list[Spread]:
    options = terms.options

    def spread(level: str, site: str | None, covariance: Array, information: Array) -> Spread:
        of_sites = level == "site"
        units = terms.site_to_data(fit.sites) if of_sites else terms.patient_to_data()
        sizes = np.sqrt(information.diagonal().clip(0))
        signal = covariance * np.outer(sizes, sizes)
        present = signal.diagonal() > NEGLIGIBLE
        return Spread(
            level=level,
            site=site,
            terms=tuple(_site_labels(terms, fit.sites) if of_sites else terms.patient_labels),
            covariance=units @ (covariance * np.outer(present, present)) @ units.T * fit.residual,
            correlated=(options.site_covariance if of_sites else options.patient_covariance) == "correlated",
            singular=bool(np.linalg.eigvalsh(signal)[0] <= NEGLIGIBLE),
        )

    spreads = [spread("site", None, fit.site, fit.site_information)] if fit.site.size else []
    if options.patient_variances == "shared" or not names:
        return [*spreads, spread("patient", None, fit.patient[0], fit.patient_information.mean(axis=0))]
    return spreads + [spread("patient", *its) for its in zip(names, fit.patient, fit.patient_information, strict=True)]


def site_effects(fit: Fit, terms: Terms, names: Sequence[str]) -> list[SiteEffect]:
    profile, units = fit.profile, terms.site_to_data(len(names)).diagonal()
    predictor = profile.sites.predictor
    covariances = profile.sites.uncertainty + predictor @ profile.covariance @ predictor.swapaxes(1, 2)
    errors = np.sqrt(np.einsum("hii->hi", covariances).clip(0) * profile.residual) * units
    return [
        SiteEffect(site=site, term=term, estimate=float(estimate), se=float(error))
        for site, estimates, its_errors in zip(names, predictor @ profile.contrast * units, errors, strict=True)
        for term, estimate, error in zip(_site_labels(terms, len(names)), estimates, its_errors, strict=True)
    ]
