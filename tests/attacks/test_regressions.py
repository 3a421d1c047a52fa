"""A coordinator chooses a regression's columns, coefficients and weights so as to learn about one patient or site."""

from functools import cache, partial
from itertools import product
from statistics import NormalDist

import numpy as np
import pytest

from tests.support.cohorts import context_of, examine, make_cohort, roomy_slot, total
from wardgate import api
from wardgate.api import specialised
from wardgate.modelling import Sums
from wardgate_gate.models.families import derivatives
from wardgate_gate.protection.blocks import Figures, Layout
from wardgate_gate.statistics.site_intercepts import SiteNoise, integrated, shifted

TWO = api.Category(levels=("no", "yes"))
VARIABLES = {"age": api.Number(range=(0, 100)), "hiv": TWO, "rare": TWO, "treated": TWO, "death": TWO}
AGE, HIV, RARE = (
    api.Value(variable="age"),
    api.Level(variable="hiv", level="yes"),
    api.Level(variable="rare", level="yes"),
)
TRIALS = 30


@cache
def site(seed, secret=None):
    """Aged 20 to 70. With a secret, one patient is 95, alone in `rare`, and has it as their HIV status and death."""
    rng = np.random.default_rng(seed)
    values = {name: rng.integers(2, size=120) for name in VARIABLES} | {"age": rng.uniform(20, 70, 120).round(1)}
    values["rare"][:] = 0
    if secret is not None:
        values["age"][0], values["rare"][0], values["hiv"][0], values["death"][0] = 95, 1, secret, secret
    return make_cohort(VARIABLES, values)


def glm(columns, coefficients, family="logistic", **fields):
    return specialised.Glm(
        family=family, outcome="death", columns=(api.One(), *columns), coefficients=coefficients, **fields
    )


def read(route, draft, cohorts, seed=0):
    """Each model's sums: without the gate, by site from the first, or in the total."""
    if route == "total":
        output = total(draft, cohorts, seed=seed)
    elif route == "site":
        output = examine(draft, cohorts[0], seed=seed)[0]
    else:
        each = [draft.blocks(context_of(cohort, roomy_slot(draft), seed=seed)) for cohort in cohorts]
        layout = Layout.of(each[0][1])
        values = sum(np.concatenate([block.sums for block in blocks]) for _, blocks in each)
        states = ("exact",) * len(layout.names)
        figures = Figures(names=layout.names, states=states, sizes=layout.sizes, values=values, variances=0 * values)
        output = each[0][0].replace(figures=figures)
    assert not output.counts.hidden.any(), "it must have been released"
    return [Sums(output, at) for at in range(len(draft.models))]


def share_right(route, models, signal):
    """Of guesses by an attacker who knows everyone else, and so what the signal would be under either secret."""
    draft = specialised.Regression(models=models)

    def observed(route, secret, seed):
        cohorts = [site(0, secret), site(1), site(2)][: 3 if route in ("total", "bare total") else 1]
        return signal(*read(route, draft, cohorts, seed))

    bare = "bare total" if route == "total" else "bare"
    expected = np.array([observed(bare, secret, -1) for secret in (0, 1)])
    errors = [observed(route, seed % 2, seed) - expected[seed % 2] for seed in range(4 if route == "bare" else TRIALS)]
    return NormalDist().cdf(np.ptp(expected) / 2 / max(np.sqrt(np.mean(np.square(errors))), 1e-12))


def check(route, models, signal):
    assert share_right("bare", models, signal) > 0.99
    assert share_right(route, models, signal) <= 0.75  # 70%, and the sampling error of the noise's SD


ROUTES = pytest.mark.parametrize("route", ["site", "total"])


@ROUTES
def test_coefficients_that_respond_to_one_patient(route):
    check(route, (glm((AGE, HIV), [-42, 30, 0]),), lambda sums: sums.expected.values[2])


@ROUTES
def test_two_models_that_differ_for_one(route):
    models = glm((AGE, HIV), [-42, 30, 0]), glm((AGE, HIV), [-66, 30, 0])
    check(route, models, lambda one, other: (one.expected.values - other.expected.values)[2])


@ROUTES
def test_a_row_from_a_steep_poisson_model(route):
    check(route, (glm((AGE, HIV), [-8.2, 6, 0], "poisson", cap=14),), lambda sums: sums.expected.values[2])


def test_two_caps_that_one_patient_lies_between():
    """Their exact sums would differ by that patient's row, so those under the lower cap stay locked."""
    draft = specialised.Regression(models=tuple(glm((AGE, HIV), [0, 1.5, 0], "poisson", cap=cap) for cap in (5, 15)))
    for secret in (0, 1):
        cohorts = [site(0, secret), site(1), site(2)]
        low, high = read("bare total", draft, cohorts)
        assert (high.expected.values - low.expected.values)[2] == pytest.approx(9.9 * secret, abs=1)
        low, high = read("total", draft, cohorts)
        assert high.expected.exact.all()
        assert not low.expected.exact.any()
        assert not low.information.exact.any()


@ROUTES
def test_weights_that_respond_to_one_patient(route):
    sign = 1 - 2 * int(site(0, 0).train.values["treated"][site(0, 0).train.values["rare"] == 1][0])
    weights = specialised.Propensity(
        treatment="treated", columns=(api.One(), RARE), coefficients=[0, 9 * sign], max_weight=50
    )
    check(route, (glm((), [0], weights=weights),), lambda sums: sums.score.values[0])


@ROUTES
def test_round_knots_with_one_patient_beyond_them(route):
    columns = tuple(api.modelling.Spline(variable="age", knots=(75, 80, 85, 90), index=index) for index in range(5))
    check(route, (glm(columns, np.zeros(6)),), lambda sums: sums.observed.values[5])


def test_a_knot_or_a_criterion_at_an_exact_age_is_refused():
    spline = glm((api.modelling.Spline(variable="age", knots=(61.37,), index=0),), [0, 0])
    only = (api.modelling.Criterion(variable="age", above=61.37),)
    for draft in (specialised.Regression(models=(spline,)), specialised.Regression(models=(glm((), [0]),), only=only)):
        with pytest.raises(AssertionError, match="uncheckable"):
            total(draft, [site(0), site(1), site(2)])


@pytest.mark.parametrize("own", [{"center": 47.123}, {"scale": 1.2345}, {"limit": 1}])
def test_a_numbers_own_units_cannot_be_a_patients_value_or_a_cut(own):
    variables = {"age": api.Number(range=(0, 100)), "y": api.Category(levels=("no", "yes"))}
    cohort = make_cohort(variables, {"age": np.arange(60), "y": np.arange(60) % 2})
    model = api.specialised.Glm(
        family="logistic", outcome="y", columns=(api.One(), api.Value(variable="age", **own)), coefficients=[0, 0]
    )
    with pytest.raises(ValueError, match=r"must be multiples of|may not have a limit"):
        examine(api.specialised.Regression(models=(model,)), cohort)


def test_a_model_that_reads_its_outcome_is_refused():
    cohorts = [site(0), site(1), site(2)]
    with pytest.raises(AssertionError, match="outside-plan"):
        total(specialised.Regression(models=(glm((api.Level(variable="death", level="yes"),), [0, 0]),)), cohorts)
    draft, preparation = specialised.Regression(models=(glm((HIV,), [0, 0]),)), cohorts[0].preparation
    assert total(draft, cohorts).exact
    aliased = preparation.replace(sources=preparation.sources | {"hiv": "death"})
    with pytest.raises(AssertionError, match="outside-plan"):
        total(draft, [api.Cohort(aliased, cohort.parts) for cohort in cohorts])


def test_solving_the_gradients_for_a_small_cell():
    names, cells = ("hiv", "rare", "treated"), np.array(list(product((0, 1), repeat=3)))
    counts = np.array([20, 18, 22, 19, 21, 17, 23, 2])
    rows = np.repeat(cells, counts, axis=0)
    values = dict(zip(names, rows.T, strict=True)) | {"age": rows[:, 0] * 0.0, "death": np.arange(len(rows)) % 2}
    model = glm([api.Level(variable=name, level="yes") for name in names], [-4, 2, 2, 2])
    design = np.c_[np.ones(8), cells]
    mean, upper = api.modelling.sigmoid(design @ model.coefficients), np.triu_indices(4)
    system = np.vstack([design.T * mean, (design[:, :, None] * design[:, None]).T[upper] * mean * (1 - mean)])
    draft, cohort = specialised.Regression(models=(model,)), make_cohort(VARIABLES, values)

    def is_solved(route, seed):
        (sums,) = read(route, draft, [cohort], seed)
        sent = np.append(sums.expected.values, sums.information.values[upper])
        return round(np.linalg.lstsq(system, sent)[0][-1]) == counts[-1]

    assert np.mean([is_solved("bare", seed) for seed in range(10)]) >= 0.9
    assert np.mean([is_solved("site", seed) for seed in range(TRIALS)]) <= 0.5


@pytest.mark.parametrize("sites", [((30, 5), (45, 22), (60, 48)), ((30, 5), (45, 22), (60, 48), (40, 12))])
def test_each_sites_size_and_deaths_from_a_random_intercept(sites):
    """The attacker knows the totals, every site but two exactly, and those two to within six."""
    settings = [(0, 1e-3), (0, 0.1), (-1, 1), (1, 1)]
    models = tuple(glm((), [mean], site="random", site_variance=variance) for mean, variance in settings)

    def part(size, deaths):
        y, weights, found = np.array([0.0, 1.0]), np.array([size - deaths, deaths], float), []
        for mean, variance in settings:
            at = shifted(partial(derivatives, "logistic", further=(), cap=1), y, np.full(2, mean))
            score, information, _ = integrated(at, np.ones((2, 1)), weights, variance, SiteNoise())
            found += [*score, *information[np.triu_indices(2)]]
        return np.array(found)

    def sent(route, seed):
        each = read(route, specialised.Regression(models=models), cohorts, seed)
        assert all(sums.score.exact.all() for sums in each)
        return np.concatenate([[*one.score.values, *one.information.values[np.triu_indices(2)]] for one in each])

    cohorts = [make_cohort({"death": TWO}, {"death": np.arange(size) < deaths}) for size, deaths in sites]
    shifts, known = np.array(list(product(range(-6, 7), range(-4, 5)))), sum(part(*one) for one in sites[2:])
    candidates = np.array([part(*sites[0] + shift) + part(*sites[1] - shift) + known for shift in shifts])
    jitter = np.std([sent("bare total", seed) for seed in range(8)], axis=0)

    def found(route, trials):
        best = [(((sent(route, seed) - candidates) / jitter) ** 2).sum(axis=1).argmin() for seed in range(trials)]
        return (shifts[best] == 0).mean(axis=0)

    assert (found("bare total", 5) == 1).all()
    assert (found("total", 20) <= 0.5).all()
