"""Each variable's cells add up to the site's size, and each table by group to the groups'. Averaging must not tell."""

import numpy as np
import pytest

from tests.attacks.guessing import MAX_EXACT
from tests.attacks.mounting import Release, on_each, unscaled
from tests.attacks.questions import ASKED
from tests.support.cohorts import context_of, examine, make_cohort, total
from wardgate import api
from wardgate_gate.statistics.base import Statistic
from wardgate_gate.statistics.flow import Flow
from wardgate_gate.statistics.glm import Glm

SIZE, DEATHS, VARIABLES, DRAWS = 400, 70, 24, 16
YES_NO, FLAG = api.Category(levels=("no", "yes")), api.Number(range=(0, 1), grid=(0, 0.5, 1))
NAMES = [f"v{at}" for at in range(VARIABLES)]


def in_model(name):
    outcome = api.Value(variable=name)
    return api.CrossProducts(columns=(api.One(),), outcome=outcome)


# Each is the variables' type, the draft for one of them, the figures that add up to the count, and that count.
WORDINGS = {
    "levels": (YES_NO, lambda name: api.Counts(variables=(name,)), slice(2), SIZE),
    "bars": (FLAG, lambda name: api.Counts(variables=(name,)), slice(2), SIZE),
    "recorded values": (FLAG, lambda name: api.Moments(variable=name), slice(1), SIZE),
    "squares": (FLAG, lambda name: api.Moments(variable=name), slice(3, 4), SIZE),
    "patients of a model": (FLAG, in_model, slice(1), SIZE),
    "levels by group": (YES_NO, lambda name: api.Counts(variables=("death", name)), slice(3, 5), DEATHS),
    "levels of the group": (YES_NO, lambda name: api.Counts(variables=(name, "death")), slice(1, 5, 3), DEATHS),
    "bars by group": (FLAG, lambda name: api.Counts(variables=("death", name)), slice(3, 5), DEATHS),
    "recorded values by group": (FLAG, lambda name: api.Moments(variable=name, by="death"), slice(2, 3), DEATHS),
}


@pytest.mark.parametrize("wording", WORDINGS)
def test_a_count_from_the_margins_of_many_tables(wording):
    variable, draft_of, at, truth = WORDINGS[wording]
    values = dict(zip(NAMES, np.random.default_rng(0).integers(2, size=(VARIABLES, SIZE)), strict=True))
    cohort = make_cohort(
        dict.fromkeys(NAMES, variable) | {"death": YES_NO}, values | {"death": np.arange(SIZE) < DEATHS}
    )

    def errors():
        for seed in range(DRAWS):
            release = {"seed": seed, "samples": {}}
            figures = [examine(draft_of(name), cohort, **release)[0].figures.values[at].sum() for name in NAMES]
            yield np.mean(figures) - truth

    found = np.array(list(errors()))
    assert np.mean(found.round() == 0) <= MAX_EXACT and found.std() > 1.2
    with unscaled():
        assert np.std(list(errors())) < 1


@on_each([kind for kind in ASKED if issubclass(kind, Statistic) and kind is not Flow], ["site"])
def test_only_the_sites_size_is_not_scaled(kind, route):
    """A sum that is not scaled, over one that is, would give the factor and so the true size."""
    (cohort,), (draft,), slot = Release().drafted(kind, route)
    blocks = draft.blocks(context_of(cohort, slot))[1]
    assert {block.name for block in blocks if not block.grows_with} <= {"patients"}


def test_a_sites_deaths_from_many_models_with_its_own_intercept():
    """Each such model expects just as many deaths as there were."""
    rng, columns = np.random.default_rng(0), (api.One(), api.Level(variable="v", level="yes"))
    values = {"death": np.arange(SIZE) < DEATHS, "v": rng.integers(2, size=SIZE)}
    cohort = make_cohort(dict.fromkeys(values, YES_NO), values)
    model = Glm(family="logistic", outcome="death", columns=columns, coefficients=[0, 0], site="fixed")
    figures = examine(api.specialised.Regression(models=(model,) * 12), cohort, route="added")[0].figures
    assert len({value for value in figures.values if abs(value - DEATHS) < 10}) == 1


@pytest.mark.parametrize(("kind", "fewest_sites"), [("missing", 11), ("level", 3)])
def test_groups_that_are_made_of_whole_sites(kind, fewest_sites):
    """Hospitals A and B lack one column, and A, B and C another. The two exact counts would differ by C's."""

    def is_exact(whole_sites, elsewhere=0):
        sizes = [60] * whole_sites + [elsewhere] * 3
        codes = [np.where(np.arange(60) < size, 2 if kind == "missing" else 1, 0) for size in sizes]
        cohorts = [make_cohort({"v": YES_NO}, {"v": each}) for each in codes]
        return total(api.Counts(variables=("v",)), cohorts).table.exact[2 if kind == "missing" else 1]

    assert not is_exact(2) and not is_exact(fewest_sites - 1)
    assert is_exact(fewest_sites) and is_exact(2, elsewhere=5)


@pytest.mark.parametrize("missing", [0, 1])
def test_the_missing_values_of_a_number_that_has_two_values(missing):
    """Its sum of squares is the number who have it."""
    values = np.append(np.arange(60) % 2, [np.nan] * missing)
    cohorts = [make_cohort({"v": FLAG}, {"v": values})] * 3
    assert total(api.Moments(variable="v"), cohorts).figures.select("sum").exact.all() == (not missing)


def test_a_mean_beside_a_count_that_is_exact_by_the_waiver():
    values = np.append(np.full(SIZE - 1, 1.0), 0.5)  # too few differ for the sums to be exact
    cohort = make_cohort({"v": FLAG}, {"v": values})
    figures = examine(api.Moments(variable="v"), cohort, exact_waiver=True)[0].figures
    assert figures.states == ("exact", "exact", "noisy") and not figures.of_sizes.any()


@pytest.mark.parametrize("order", ["planned together", "the model first", "the table first"])
def test_the_outcome_of_the_one_patient_who_lacks_a_number(order):
    """A table sums it about the middle of its range, and a model about another centre. They differ by who has it."""
    rng, variables = np.random.default_rng(0), {"x": api.Number(range=(0, 100)), "death": YES_NO}
    cohorts = [
        make_cohort(variables, {"x": np.append(first, rng.uniform(0, 40, 99)), "death": np.arange(100) % 2 == 0})
        for first in (np.nan, 5, 5)
    ]
    model = Glm(
        family="logistic", outcome="death", columns=(api.One(), api.Value(variable="x", center=20)), coefficients=[0, 0]
    )
    drafts = [
        api.Moments(variable="x", by="death"),
        api.specialised.Regression(models=(model,), patients="with outcome"),
    ]

    def exact_sums(drafts, **release):
        sums = (total(draft, cohorts, **release).figures for draft in drafts)
        return [figures.select("sum").exact[:2].all() for figures in sums]

    assert exact_sums(drafts) == [True, True]  # each alone
    predictors = frozenset({"x"} if order == "planned together" else ())
    found = exact_sums(drafts[::-1] if order == "the model first" else drafts, turns={}, predictors=predictors)
    assert found == ([False, True] if predictors else [True, False])


@pytest.mark.parametrize("kind", ["table", "model"])
def test_that_outcome_from_the_last_digits_of_one_exact_sum(kind):
    """Ages are whole and the centre ends in a half. So the sum's fraction says if an odd number of deaths have one."""
    variables = {"age": api.Number(range=(18, 105)), "death": YES_NO}
    model = Glm(family="logistic", outcome="death", columns=(api.One(), api.Value(variable="age")), coefficients=[0, 0])
    draft, name, unit = {
        "table": (api.Moments(variable="age", by="death"), "sum and sum of squares of age among patients with", 43.5),
        "model": (api.specialised.Regression(models=(model,), patients="with outcome"), "sum of death: age", 21.75),
    }[kind]

    def fraction(seed, first_age):
        ages = np.random.default_rng(0).integers(40, 90, size=(3, 100)).astype(float)
        ages[0, 0] = first_age
        deaths = [np.append(seed % 2 * (site == 0), np.arange(99) % 3 == 0) for site in range(3)]
        cohorts = [make_cohort(variables, {"age": age, "death": died}) for age, died in zip(ages, deaths, strict=True)]
        sums = total(draft, cohorts, seed=seed).figures.select(name)
        assert sums.exact[0]
        return (sums.values[0] * unit + 61.5 * np.sum(deaths) + 0.25) % 1 - 0.25

    assert abs(fraction(1, 60)) < 0.01, "with no gap the sum is exact"
    assert np.mean([(fraction(seed, np.nan) > 0.25) == seed % 2 for seed in range(30)]) < 0.75
