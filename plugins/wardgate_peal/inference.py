"""From a fit to what a paper reports, in the data's own units."""

from typing import Self

import numpy as np

from wardgate.api import Array, Floats, Record
from wardgate_peal.fitting import Fit, Sites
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
    deviance: float
    aic: float
    bic: float
    patients: int
    rows: int

    @classmethod
    def of(cls, fit: Fit, terms: Terms, sites: Sites, names: list[str]) -> Self:
        from scipy.special import fdtrc, stdtr, stdtrit

        profile, layout = fit.profile, terms.layout(len(names))
        estimates, covariance = terms.fixed_in_data_units(profile.contrast, profile.covariance * profile.residual)
        errors, freedom = np.sqrt(covariance.diagonal()), _freedom(fit, terms, layout, int(sites.patients.sum()))
        reach, p = stdtrit(freedom, 0.975) * errors, 2 * stdtr(freedom, -np.abs(estimates) / errors)
        table = np.column_stack([estimates, errors, estimates - reach, estimates + reach, freedom, p]).tolist()
        tests = []
        for term in filter(None, dict.fromkeys(terms.term_of)):
            its = np.array(terms.term_of) == term
            f = (
                estimates[its]
                @ np.linalg.solve(covariance[np.ix_(its, its)], estimates[its])
                / (size := int(its.sum()))
            )
            df = float(freedom[its].min())
            tests.append(TermTest(term=term, f=float(f), columns=size, df=df, p=float(fdtrc(size, df, f))))
        spreads = _spreads(fit, terms, layout, sites, names)
        deviance = terms.deviance_in_data_units(profile.deviance, sites.rows)
        patient_parameters = len(terms.structure) * sum(spread.level == "patient" for spread in spreads)
        parameters = len(estimates) + patient_parameters + len(layout.site_structure) + 1
        return cls(
            fixed=tuple(
                Effect(**dict(zip(Effect.model_fields, (label, *row), strict=True)))
                for label, row in zip(terms.labels, table, strict=True)
            ),
            covariance=covariance,
            tests=tuple(tests),
            spreads=tuple(spreads),
            site_effects=tuple(_site_effects(fit, terms, names)),
            residual_sd=float(np.sqrt(profile.residual) * terms.scale.spread),
            deviance=deviance,
            aic=deviance + 2 * parameters,
            bic=float(deviance + np.log(sites.rows) * parameters),
            patients=int(sites.patients.sum()),
            rows=sites.rows,
        )

    def distance(self, other: "Estimates") -> float:
        """The largest difference in an estimate or a standard error, in the other's standard errors."""
        return max(
            max(abs(mine.estimate - its.estimate), abs(mine.se - its.se)) / its.se
            for mine, its in zip(self.fixed, other.fixed, strict=True)
        )


def _freedom(fit: Fit, terms: Terms, layout: Layout, patients: int) -> Array:
    """Satterthwaite's rule for two sources: a few sites say little about the share of a variance that they cause."""
    profile, fixed = fit.profile, layout.fixed
    crossed = profile.sites.sums @ layout.site
    between = profile.covariance @ (crossed @ fit.site @ crossed.swapaxes(1, 2)).sum(axis=0) @ profile.covariance
    total, of_sites = (terms.fixed_in_data_units(profile.contrast, one)[1] for one in (profile.covariance, between))
    share = (of_sites.diagonal() / total.diagonal()).clip(0, 1)
    # Each fixed effect that only compares sites uses one of them up.
    used = np.trace(np.linalg.solve(fixed.T @ profile.covariance @ fixed, fixed.T @ between @ fixed))
    of_site = max(len(fit.sums) - used / max(layout.site.shape[1], 1), 1)
    return 1 / (share**2 / of_site + (1 - share) ** 2 / max(patients - fixed.shape[1], 1))


def _site_labels(terms: Terms, sites: int) -> list[str]:
    return [label for label, kept in zip(terms.site_labels, terms.site_effects(sites), strict=True) if kept]


def _spreads(fit: Fit, terms: Terms, layout: Layout, sites: Sites, names: list[str]) -> list[Spread]:
    options = terms.options

    def spread(level: str, site: str | None, covariance: Array, information: Array) -> Spread:
        of_sites = level == "site"
        units = terms.site_to_data(len(names)) if of_sites else terms.patient_to_data()
        sizes = np.sqrt(information.diagonal().clip(0))
        signal = covariance * np.outer(sizes, sizes)
        present = signal.diagonal() > NEGLIGIBLE
        return Spread(
            level=level,
            site=site,
            terms=tuple(_site_labels(terms, len(names)) if of_sites else terms.patient_labels),
            covariance=units @ (covariance * np.outer(present, present)) @ units.T * fit.profile.residual,
            correlated=(options.site_covariance if of_sites else options.patient_covariance) == "correlated",
            singular=bool(np.linalg.eigvalsh(signal)[0] <= NEGLIGIBLE),
        )

    information = sites.information(fit.patient)
    spreads = [spread("site", None, fit.site, layout.site.T @ fit.sums.mean(0) @ layout.site)] if fit.site.size else []
    if options.patient_variances == "shared":
        return [*spreads, spread("patient", None, fit.patient[0], information.mean(axis=0))]
    return spreads + [spread("patient", *its) for its in zip(names, fit.patient, information, strict=True)]


def _site_effects(fit: Fit, terms: Terms, names: list[str]) -> list[SiteEffect]:
    profile, units = fit.profile, terms.site_to_data(len(names)).diagonal()
    predictor = profile.sites.predictor
    covariances = profile.sites.uncertainty + predictor @ profile.covariance @ predictor.swapaxes(1, 2)
    errors = np.sqrt(np.einsum("hii->hi", covariances).clip(0) * profile.residual) * units
    return [
        SiteEffect(site=site, term=term, estimate=float(estimate), se=float(error))
        for site, estimates, its_errors in zip(names, predictor @ profile.contrast * units, errors, strict=True)
        for term, estimate, error in zip(_site_labels(terms, len(names)), estimates, its_errors, strict=True)
    ]
