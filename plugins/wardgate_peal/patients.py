"""The exact likelihood, where the rows are at hand: at a site by itself, or for all sites in a rehearsal."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from wardgate.api import Array, Rows, Site, build, random_effects
from wardgate_peal.fitting import Evaluated
from wardgate_peal.options import Options
from wardgate_peal.terms import Terms


def complete_rows(options: Options, site: Site) -> Rows:
    return site.cohort.train.only(*options.variables).having(*options.variables)


def products_of(terms: Terms, rows: Rows) -> random_effects.PatientProducts:
    random = build(terms.random, rows).T * terms.random_units[:, None]
    return random_effects.PatientProducts(build((*terms.columns, terms.outcome), rows).T, random, rows)


@dataclass(frozen=True)
class Exact:
    sites: Sequence[random_effects.PatientProducts]

    @property
    def patients(self) -> Array:
        return np.array([site.rows.patients for site in self.sites])

    @property
    def rows(self) -> int:
        return sum(len(site.rows) for site in self.sites)

    def information(self, covariances: Array) -> Array:
        return np.array([site.information.mean(axis=-1) for site in self._effects(covariances)])

    def _effects(self, covariances: Array) -> list[random_effects.PatientEffects]:
        return [random_effects.PatientEffects(*pair) for pair in zip(self.sites, covariances, strict=True)]

    def at(self, covariances: Array) -> Evaluated:
        sites = self._effects(covariances)

        def gradient(weights: Array) -> Array:
            return np.array(
                [
                    site.information.sum(axis=-1) - _flat(site.scores) @ _flat(weight @ site.scores).T
                    for site, weight in zip(sites, weights, strict=True)
                ]
            )

        log_determinant = sum(site.log_determinants.sum() for site in sites)
        return Evaluated(np.array([site.sums for site in sites]), log_determinant, gradient)


def _flat(scores: Array) -> Array:
    return scores.reshape(len(scores), -1)
