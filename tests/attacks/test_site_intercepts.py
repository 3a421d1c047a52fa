"""Models in which a site's own intercept magnifies one patient, or lets a lock tell the site's events."""

from itertools import combinations

import numpy as np
import pytest

from tests.attacks.chosen_models import AGE, HIV, RARE, VARIABLES, columns_of, regression, site
from tests.attacks.guessing import MAX_EXACT, MAX_RIGHT
from tests.support.cohorts import context_of, make_cohort, roomy_slot, total
from wardgate_gate.statistics.glm_copies import GlmCopies
from wardgate_gate.statistics.model_sums import ModelSums


def largest_move(draft, cohorts):
    """Of any block between any two cohorts, as a share of its sensitivity."""
    each = [draft.blocks(context_of(cohort, roomy_slot(draft), route="added"))[1] for cohort in cohorts]
    return max(
        np.linalg.norm((block.sums - other.sums) / block.sensitivity)
        for first, second in combinations(each, 2)
        for block, other in zip(first, second, strict=True)
    )


@pytest.mark.parametrize(
    ("coefficients", "fields"),
    [
        ((-120, 0, 30), {"clusters": "patients"}),
        ((-30, 0, 10), {"clusters": "patients"}),
        ((90, 0, 30), {"family": "linear", "outcome": "months", "further": (-4,), "cap": 10, "clusters": "patients"}),
        ((300, 0, 30), {"family": "ordinal", "outcome": "grade", "further": (5, 10), "site": "random"}),
    ],
)
def test_a_sites_own_intercept_does_not_multiply_one_patients_row(coefficients, fields):
    """The oldest patient has nearly all of the information, and so sets the site's weighted means."""
    draft = regression((HIV, AGE), *coefficients, **{"site": "fixed"} | fields)
    assert largest_move(draft, [site(0, age=age, hiv=hiv) for age in (50, 95) for hiv in (0, 1)]) <= 1


def test_one_death_does_not_take_a_whole_site_across_the_cap():
    spared, died = site(0, death=0), site(0, death=1)
    cap = (spared.train.values["death"].sum() + 0.5) / 150
    assert largest_move(regression((), 0, family="poisson", site="fixed", cap=cap), [spared, died]) <= 1


def test_a_site_intercept_that_hands_all_of_a_sites_events_to_one_patient():
    columns = [columns_of(0, size=600, age=95, hiv=1), columns_of(1), columns_of(2)]
    for values in columns[1:]:
        values["age"] = np.minimum(values["age"], 50)
    cohorts = [make_cohort(VARIABLES, values) for values in columns]
    draft = regression((HIV, AGE), -20, 0, 9, family="poisson", site="fixed", cap=1)
    figures = total(draft, cohorts).figures
    assert figures.select("sum of death").exact.all()
    assert not figures.select("model 1, expected").exact.any()
    assert [name for name in figures.closed if name.endswith("over the cap")]


def test_the_caps_lock_does_not_tell_a_sites_events():
    """Its one patient's fitted mean is their outcome, which is over the cap just if they died."""
    draft = regression((), -1, family="poisson", site="fixed", cap=0.9)
    for death in (0, 1):
        cohorts = [site(1), site(2), make_cohort(VARIABLES, columns_of(0, size=1, death=death))]
        assert total(draft, cohorts).figures.select("model 1, expected").exact.all()


def test_moving_the_coefficients_does_not_find_a_sites_events():
    """Nearly all of the site's events fall on its three patients in `rare`. The lock asks if that is over one each."""
    draft = regression((RARE,), -20, 15, family="poisson", site="fixed", cap=1)

    def shut(events, seed):
        values = columns_of(0) | {"rare": np.arange(150) < 3, "death": np.arange(150) < events}
        cohort = make_cohort(VARIABLES, values)
        context = context_of(cohort, roomy_slot(draft), seed=seed, route="total")
        needs = (condition for block in draft.blocks(context)[1] for condition in block.exact_if)
        return any(need.patients for need in needs if need.name.endswith("over the cap"))

    chances = [np.mean([shut(events, seed) for seed in range(60)]) for events in (3, 5, 6, 7, 10)]
    assert (chances[0], chances[-1]) == (0, 1)
    assert 0.5 + np.diff(chances[1:4]).max() / 2 <= MAX_RIGHT


def test_the_lock_on_real_weight_does_not_give_a_sites_event_rate():
    """With the true intercept, the weights would be the site's deaths ÷ its patients, to every digit."""
    (model,), cohort = regression((), 0, family="poisson", site="fixed").models, site(0)
    deaths = []
    for seed in range(40):
        context = context_of(cohort, None, seed=seed, route="total")
        sums = ModelSums(context.everyone(), model.columns)
        deaths.append(GlmCopies(model, context, sums, None).shares().sum())
    _, times = np.unique(np.round(deaths), return_counts=True)
    assert times.max() / len(deaths) <= MAX_EXACT
    assert max(deaths) <= cohort.train.values["death"].sum()
