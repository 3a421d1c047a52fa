"""Every form of the model, against the textbook likelihood on dense matrices in the data's own units."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy.linalg import cho_factor, cho_solve
from scipy.stats import f as f_distribution

from tests.benchmarks import peal_networks, peal_simulation
from tests.support.mixed_models import MODEL, make_site, play_peal
from wardgate.api import Line, Points
from wardgate_peal.method import Peal


def network(sites=3, patients=70, seed=0, **settings):
    rng = np.random.default_rng(seed)
    return {f"site {number}": make_site(rng, patients, **settings) for number in range(sites)}


def column(table, label):
    named = {"(Intercept)": np.ones(len(table["y"])), "arm[treated]": table["arm"], "sex[male]": table["sex"], **table}
    return np.prod([named[part] for part in label.split(":")], axis=0)


def columns(table, labels):
    return np.column_stack([column(table, label) for label in labels])


class Dense:
    """Generalised least squares at the reported variances, some of them scaled."""

    def __init__(self, tables, estimates, restricted=True, scales=()):
        labels, self.whitened, log_determinant = [one.term for one in estimates.fixed], {}, 0
        for name, table in tables.items():
            covariance = np.eye(len(table["y"])) * estimates.residual_sd**2
            for position, spread in enumerate(estimates.spreads):
                if spread.site in (None, name):
                    z = columns(table, spread.terms) * dict(scales).get(position, 1)
                    same = spread.level == "site" or table["patient"][:, None] == table["patient"]
                    covariance += z @ spread.covariance @ z.T * same
            factor, design = cho_factor(covariance), columns(table, [*labels, "y"])
            self.whitened[name] = (design, cho_solve(factor, design))
            log_determinant += 2 * np.log(factor[0].diagonal()).sum()
        sums = sum(design.T @ weighted for design, weighted in self.whitened.values())
        self.covariance = np.linalg.inv(sums[:-1, :-1])
        self.beta = self.covariance @ sums[:-1, -1]
        rows = estimates.rows - restricted * len(labels)
        self.deviance = log_determinant + sums[-1, -1] - self.beta @ sums[:-1, -1] + rows * np.log(2 * np.pi)
        self.deviance += restricted * np.linalg.slogdet(sums[:-1, :-1])[1]


FORMS = {
    "correlated": {},
    "ML": {"criterion": "ML"},
    "independent per site": {"patient_covariance": "independent", "patient_variances": "per-site"},
    "intercepts only": {"patient_slopes": []},
    "no fixed intercept": {"intercept": False},
    "no site effect": {"site_intercept": False},
    "common slopes": {"patient_slopes": ["years", "sex"], "patient_covariance": "common-slopes"},
    "site slopes": {"site_slopes": ["years", "sex"]},
    "correlated site slopes": {"site_slopes": ["years"], "site_covariance": "correlated"},
    "an interaction without its margins": {"fixed": ["years", ["age", "years"], ["arm", "age"]]},
    "a product of numbers": {"fixed": ["age", "years", ["age", "years"]]},
}


@pytest.mark.parametrize("form", FORMS)
def test_the_fit_is_the_optimum_of_the_dense_likelihood(form):
    tables, options = network(site_slope_sd=0.3), MODEL | FORMS[form]
    played, restricted = play_peal(tables, options), form != "ML"
    pooled = played.pooled()
    dense = Dense(tables, pooled, restricted)
    np.testing.assert_allclose([one.estimate for one in pooled.fixed], dense.beta, rtol=1e-5, atol=1e-7)
    np.testing.assert_allclose(pooled.covariance, dense.covariance, rtol=1e-4, atol=1e-9)
    assert pooled.deviance == pytest.approx(dense.deviance, abs=1e-4)
    for position, spread in enumerate(pooled.spreads):
        last = np.arange(len(spread.terms)) >= max(len(spread.terms) - 1 - (form == "common slopes"), 0)
        for scale in (0.97, 1.03, 1 - 0.03 * last, 1 + 0.03 * last):
            assert Dense(tables, pooled, restricted, [(position, scale)]).deviance > dense.deviance - 1e-5
    assert len(played.result.contributions) == 3
    assert played.result.estimates.distance(pooled) <= played.result.error < 0.5


@pytest.fixture(scope="module")
def fitted():
    tables = network(sites=2, patients=300)
    played = play_peal(tables, MODEL)
    return tables, played, Dense(tables, played.result.estimates)


def test_tests_criteria_and_site_effects(fitted):
    _, played, dense = fitted
    estimates = played.result.estimates
    for test, effect in zip(estimates.tests, estimates.fixed[1:], strict=True):
        assert test.p == pytest.approx(effect.p) == pytest.approx(f_distribution.sf(test.f, 1, test.df))
    assert estimates.aic - estimates.deviance == pytest.approx(2 * (5 + 3 + 1 + 1))
    assert estimates.bic - estimates.deviance == pytest.approx(np.log(estimates.rows) * 10)
    assert estimates.fixed[0].df < 30 < 300 < estimates.fixed[2].df
    assert len(estimates.site_effects) == 2
    for effect, (_, weighted) in zip(estimates.site_effects, dense.whitened.values(), strict=True):
        expected = estimates.spreads[0].covariance[0, 0] * (weighted @ np.append(-dense.beta, 1)).sum()
        assert effect.estimate == pytest.approx(expected, abs=0.05)


def test_a_patients_course_is_the_best_linear_prediction(fitted):
    tables, played, dense = fitted
    site, table, estimates = played.sites["site 0"], tables["site 0"], played.result.estimates
    rows = site.cohort.train.take(site.cohort.train.patient == 5)
    (figure,) = played.method.show_patient(played.result, site, rows)
    course, _, measured = figure.panels[0].marks
    assert isinstance(course, Line) and isinstance(measured, Points) and measured.y == tuple(rows.values["y"])

    at = {name: np.full(len(course.x), values[rows.position[0]]) for name, values in table.items()}
    at["years"] = np.array(course.x)
    between_sites, between_patients = estimates.spreads
    z, x = columns(at, between_patients.terms), columns(at, [one.term for one in estimates.fixed])
    theirs, all_z = table["patient"] == at["patient"][0], columns(table, between_patients.terms)
    with_visits = between_sites.covariance[0, 0] + z @ between_patients.covariance @ all_z.T * theirs
    weighted = dense.whitened["site 0"][1]
    np.testing.assert_allclose(course.y, x @ dense.beta + with_visits @ weighted @ np.append(-dense.beta, 1), atol=0.05)
    same = table["patient"][:, None] == table["patient"]
    v = between_sites.covariance[0, 0] + all_z @ between_patients.covariance @ all_z.T * same
    v += np.eye(len(v)) * estimates.residual_sd**2
    lever = x - with_visits @ weighted[:, :-1]
    variance = between_sites.covariance[0, 0] + z @ between_patients.covariance @ z.T
    variance += lever @ dense.covariance @ lever.T - with_visits @ np.linalg.solve(v, with_visits.T)
    np.testing.assert_allclose(np.diff(course.band, axis=0)[0], 2 * 1.96 * np.sqrt(variance.diagonal()), rtol=0.005)


@pytest.mark.parametrize("seed", [1, 2, 7, 11, 1022, 1035])
def test_hard_networks_stay_within_their_bound(seed):
    _, (distance, bound, _, _, share) = peal_networks.run(seed)
    assert distance <= bound and share == 1


def test_the_papers_simulation_recovers_its_effects():
    *errors, exchanges, sites, distance, bound = np.delete(peal_simulation.replicate(0), range(6, 16))
    assert np.abs(errors).max() < 0.2 and exchanges <= 4 and sites == 3 and distance <= bound


def test_a_result_of_version_0_1_0_gives_the_course_that_it_gave_then():
    """That version stored this model over other internal columns: time was one, beside its spline."""
    stored = json.loads(Path(__file__).with_name("stored_by_0_1_0.json").read_text(encoding="utf-8"))
    result, tables = Peal.Result.from_bytes(json.dumps(stored["result"]).encode()), network(3, 150, site_slope_sd=0.5)
    played = play_peal(
        tables, {"outcome": "y", "time": "years", "spline": {"knots": [4.123]}, "site_slopes": ["years"]}
    )
    site = played.sites["site 0"]
    (figure,) = played.method.show_patient(result, site, site.cohort.train.take(site.cohort.train.position == 0))
    course = figure.panels[0].marks[0]
    np.testing.assert_allclose([course.y[::10], course.band[0][::10]], stored["course"], rtol=1e-6)
    assert played.method.adapt(result, site).blocks
