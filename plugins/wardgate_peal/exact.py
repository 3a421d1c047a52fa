"""The exact likelihood, where the rows are at hand: at a site by itself, or for all sites in a rehearsal."""

from collections.abc import Sequence

import numpy as np

from wardgate.api import Array, Rows, Site, modelling
from wardgate.api.specialised import random_effects
from wardgate_peal.fitting import Evaluated
from wardgate_peal.options import Options
from wardgate_peal.terms import Terms


def complete_rows(options: Options, site: Site) -> Rows:
    return site.cohort.train.only(*options.variables).having(*options.variables)


def products_of(terms: Terms, rows: Rows) -> random_effects.PatientProducts:
    random = modelling.build(terms.random, rows).T * terms.random_units[:, None]
    return random_effects.PatientProducts(modelling.build((*terms.columns, terms.outcome), rows).T, random, rows)


class ExactLikelihood:
    def __init__(self, sites: Sequence[random_effects.PatientProducts]) -> None:
        self._sites = sites
        self.patients = np.array([site.rows.patients for site in sites])
        self.rows = sum(len(site.rows) for site in sites)
        self._latest: tuple[Array, list[random_effects.PatientEffects]] | None = None

    def _effects(self, covariances: Array) -> list[random_effects.PatientEffects]:
        """This is nearly all of a fit's work, and a fit asks for the same point several times in a row."""
        if self._latest is None or not np.allclose(self._latest[0], covariances, rtol=1e-13, atol=0):
            pairs = zip(self._sites, covariances, strict=True)
            self._latest = covariances, [random_effects.PatientEffects(*pair) for pair in pairs]
        return self._latest[1]

    def information(self, covariances: Array) -> Array:
        return np.array([site.information.mean(axis=-1) for site in self._effects(covariances)])

    def at(self, covariances: Array) -> Evaluated:
        sites = self._effects(covariances)

        def gradient(weights: Array) -> Array:
            """Σ (M − U · weight · U′) at each site."""
            by_site = zip(sites, weights, strict=True)
            explained = [np.tensordot(site.scores, weight @ site.scores, ((1, 2), (1, 2))) for site, weight in by_site]
            return np.array([site.information.sum(axis=-1) for site in sites]) - np.array(explained)

        log_determinant = sum(site.log_determinants.sum() for site in sites)
        return Evaluated(np.array([site.sums for site in sites]), log_determinant, gradient)
