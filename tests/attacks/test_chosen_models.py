"""Models, coefficients and tasks that are written so that two sums, or a refusal, point at one patient or site."""

from itertools import product

import numpy as np
import pytest

from tests.attacks.chosen_models import (
    AGE,
    FOLLOW_UP,
    HIV,
    RARE,
    TREATED,
    VARIABLES,
    columns_of,
    cox,
    network,
    regression,
    site,
)
from tests.attacks.guessing import MAX_EXACT, MAX_RIGHT, assert_fails, without_the_gate
from tests.support.cohorts import context_of, examine, make_cohort, roomy_slot, total
from wardgate_gate.cohort.criteria import Criterion, Split
from wardgate_gate.models.columns import One, Product, Value
from wardgate_gate.models.network import Layer, Network
from wardgate_gate.models.predictor import Predictor
from wardgate_gate.plan import Plan
from wardgate_gate.release.checking import Checker, Offer
from wardgate_gate.statistics.cox import Cox
from wardgate_gate.statistics.evaluation import Scores
from wardgate_gate.statistics.gradients import Gradients
from wardgate_gate.statistics.mixed import Clipping, MixedSums, RandomEffects
from wardgate_gate.statistics.regression import Regression
from wardgate_gate.statistics.sample import Sample
from wardgate_gate.statistics.score_sums import ScoreSums
from wardgate_gate.statistics.survival import LifeTable
from wardgate_gate.variables import Number


def layer(columns, *weights):
    return Network(inputs=columns, layers=(Layer(weights=[weights], bias=[0]),))


def sums_of(draft, cohorts, title, **options):
    return total(draft, cohorts, **options).figures.select(f"model 1, {title}: ")


def check_difference_hides_them(drafts, title, networks):
    """The second model's sum for HIV less the first's is one patient's status, if nothing hides it."""

    def difference(first, second):
        return (
            second.figures.select(f"model 1, {title}: ").values - first.figures.select(f"model 1, {title}: ").values
        )[1]

    def read(world, seed):
        outputs = [total(draft, networks[world], seed=seed) for draft in drafts]
        assert all(output.figures.select(f"model 1, {title}: ").exact[1] for output in outputs)
        return difference(*outputs)

    truths = [difference(*(without_the_gate(draft, cohorts) for draft in drafts)) for cohorts in networks]
    assert abs(truths[1] - truths[0]) > 0.3
    assert_fails(read, truths, draws=24)


@pytest.mark.parametrize(("model", "title"), [(regression, "expected"), (cox, "score")])
def test_two_models_that_differ_in_the_coefficient_of_their_level(model, title):
    drafts = [model((HIV, AGE, RARE), 0, 0.2, 0.2, coefficient) for coefficient in (0, -3)]
    check_difference_hides_them(drafts, title, [network(rare=1, months=59, hiv=hiv) for hiv in (0, 1)])


def test_one_level_cannot_carry_the_weight_for_another():
    """The treated carry weight. Among the others only the one aged 95 has any risk, and none in the second model."""
    drafts = [regression((HIV, AGE, TREATED), -26 - shift, 0, 20, 30 + shift) for shift in (0, 20)]
    check_difference_hides_them(drafts, "expected", [network(age=95, treated=0, hiv=hiv) for hiv in (0, 1)])


def test_the_noise_for_a_thin_level_has_its_stated_size_and_comes_off_where_the_level_is_large():
    errors = {}
    for column in (RARE, TREATED):
        draft, cohorts = regression((HIV, AGE, column), 0, 0.2, 0.2, 2), network(rare=1)
        truth = without_the_gate(draft, cohorts).figures.select("model 1, expected: ").values[:3]
        each = [sums_of(draft, cohorts, "expected", seed=seed) for seed in range(25)]
        errors[column] = np.array([sums.values[:3] - truth for sums in each]), each[0].variances[:3]
    assert np.std(errors[RARE][0] / np.sqrt(errors[RARE][1])) == pytest.approx(1, abs=0.25)
    assert not errors[TREATED][1].any()
    assert errors[TREATED][0].std() < 0.2 * errors[RARE][0].std()


def test_asking_again_in_another_exchange_does_not_average_that_noise():
    draft, cohorts = regression((HIV, AGE, RARE), 0, 0.2, 0.2, 2), network(rare=1)
    first, again = (sums_of(draft, cohorts, "expected", task=task) for task in ("exchange 2", "exchange 3"))
    assert first.variances.all()
    assert (first.values == again.values).all()


def test_an_offset_that_differs_for_one_patient():
    def noise_with(**first):
        values = [columns_of(seed) | {"months": np.ones(150)} for seed in range(3)]
        values[0]["months"][0] = 2
        cohorts = [make_cohort(VARIABLES, own | first) for own in values]
        return sums_of(regression((HIV,), -1, 0, family="poisson", offset="months"), cohorts, "expected").variances

    assert (noise_with() >= 1).all()
    assert not noise_with(months=np.linspace(1, 2, 150)).any()


def test_a_thin_grade_cannot_be_had_from_an_ordinal_models_cuts():
    draft = regression((HIV, AGE), 0, 0, 0, family="ordinal", outcome="grade", further=(1, 2))
    assert not sums_of(draft, network(grade=3), "score").exact.any()
    every_grade = [make_cohort(VARIABLES, columns_of(seed) | {"grade": np.arange(150) % 4}) for seed in range(3)]
    assert sums_of(draft, every_grade, "score").exact.all()


def test_the_one_death_among_the_incomplete_cases():
    """X′y of everyone, less that of the complete cases, would be their row."""
    values = [columns_of(seed) for seed in range(3)]
    for number, own in enumerate(values):
        own["months"][:6], own["death"][:6] = np.nan, np.arange(6) + number == 0
    cohorts, draft = [make_cohort(VARIABLES, own) for own in values], regression((HIV, AGE), 0, 0, 0)
    complete, prediction = ("age", "death", "hiv", "months"), draft.replace(patients="with outcome")
    assert total(draft, cohorts, complete=complete).figures.select("sum of death").exact.all()
    assert total(prediction, cohorts).figures.select("sum of death").exact.all()
    assert not total(prediction, cohorts, complete=complete).figures.select("sum of death").exact.any()


def verdicts(draft, cohort):
    slot = roomy_slot(draft, shape=draft.network.shape) if draft.kind == "gradients" else roomy_slot(draft)
    offer = Offer(step=1, drafts={"slot": (draft.to_bytes(packed=True).decode(),)})
    items = Checker(context_of(cohort, slot)).check("analysis", Plan(slots={"slot": slot}, exchanges=1), offer, "task")
    return [finding.rule for item in items for finding in item.findings]


@pytest.mark.parametrize("size", [1e308, 1e200, 1e9])
@pytest.mark.parametrize("kind", ["regression", "cox", "gradients", "score sums"])
def test_no_overflow_tells_whether_a_site_has_such_a_patient(kind, size):
    model = layer((HIV, RARE), size, size)
    draft = {
        "regression": regression((HIV, RARE), 0, size, size),
        "cox": cox((HIV, RARE), 0, size, size),
        "gradients": Gradients(network=model, outcome="death", link="logit", norm=1, scales=[1, 1 / size]),
        "score sums": ScoreSums(outcome="death", level=1, models=(model,), current=(0, 1)),
    }[kind]
    assert verdicts(draft, site(0, rare=1, hiv=1)) == verdicts(draft, site(0))


def test_a_huge_hazard_for_one_patient_does_not_stop_their_site():
    """Its exact sums overflow. That closes the exact total, and does not say where."""
    assert "exact" not in total(cox((RARE,), 0, 30, shared=True), network(rare=1)).figures.states


def test_a_logit_link_has_one_output():
    """With more, their errors could cancel in the bound on a patient's gradient, and not in the gradient."""
    layers = Layer(weights=[[100]], bias=[0]), Layer(weights=[[1], [-1], [0]], bias=[0, 0, 0])
    draft = Gradients(network=Network(inputs=(RARE,), layers=layers), outcome="grade", link="logit", norm=1)
    assert verdicts(draft, site(0)) == ["uncheckable"]


def test_a_site_cannot_be_moved_out_of_a_total_of_scores():
    """The total with it, less the one without, would be its exact count."""
    cohorts = [make_cohort(VARIABLES, columns_of(seed), split=Split(test=0.5)) for seed in range(3)]
    predictor = Predictor(outcome="death", link="logit", models=(layer((HIV,), 1),))
    inside = Scores(part="test", outcome="death", predictors=(predictor,), detail="loss")
    outside = inside.replace(origin="external")
    with_it, without = total(inside, cohorts), total([outside, inside, inside], cohorts)
    assert with_it.figures.values[0] - without.figures.values[0] == cohorts[0].parts["test"].patients
    one_release = context_of(cohorts[0], roomy_slot(inside), route="total")
    inside.blocks(one_release)
    with pytest.raises(ValueError, match="cannot change"):
        outside.blocks(one_release)


def test_a_sites_size_from_the_average_of_many_crude_models():
    """At coefficients of zero, each model's first sums are a half and a quarter of the patients."""
    draft, found = Regression(models=regression((HIV,), 0, 0).models * 12), []
    for seed in range(40):
        figures = examine(draft, site(0), seed=seed, route="added")[0].figures
        sizes, precisions = [], []
        for number, (title, share) in product(range(1, 13), {"expected": 1 / 2, "information": 1 / 4}.items()):
            sums = figures.select(f"model {number}, {title}: ")
            sizes.append(sums.values[0] / share)
            precisions.append(share**2 / sums.variances[0])
        found.append(round(np.average(sizes, weights=precisions)))
    assert np.mean(np.array(found) == 150) <= MAX_EXACT
    assert np.mean(found) == pytest.approx(150, abs=0.5)


def test_a_sites_events_get_the_same_noise_in_every_cox_model_and_round():
    first, other = cox((HIV,), 0, 0), cox((AGE,), 0, 1, cap=5)
    draft = first.replace(models=first.models + other.models)
    rounds = [examine(draft, site(0), question=question, route="added")[0].figures for question in "ab"]
    events = {figures.select(f"model {number}, events: ").values[0] for figures in rounds for number in (1, 2)}
    assert len(events) == 1
    assert events != {site(0).train.values["death"].sum()}


def test_two_limits_on_a_patients_rows_that_only_they_exceed():
    values = columns_of(0, size=400)
    cohort = make_cohort(VARIABLES, values, patient=np.maximum(np.arange(400), 250))
    drafts = (regression((HIV,), 0, 0).replace(max_rows=limit) for limit in (200, 201))
    first, second = (examine(draft, cohort, route="added")[0].counts for draft in drafts)
    assert not first.hidden.any()
    assert first.values[1] == second.values[1]


def test_times_that_differ_in_their_seventh_digit_get_their_own_noise():
    values = columns_of(0)
    variables = VARIABLES | {"months": Number(range=(20200100, 20200160))}
    cohort = make_cohort(variables, values | {"months": values["months"] + 20200100})
    draft = LifeTable(
        follow_up=FOLLOW_UP, cuts=((20200110, 20200111, 20200112),), at_risk=(20200110, 20200111), exact=True
    )
    names = [block.name for block in draft.blocks(context_of(cohort, roomy_slot(draft)))[1]]
    assert len(set(names)) == len(names)


def sharing_two_levels(corner, **first):
    """The first patient alone has this HIV status and treatment. Each of the four levels is large."""
    cohorts = []
    for seed in range(3):
        values = columns_of(seed, size=60, **first)
        values["hiv"][values["treated"] == corner[1]] = 1 - corner[0]
        if seed == 0:
            values["hiv"][0], values["treated"][0] = corner
        cohorts.append(make_cohort(VARIABLES, values))
    return cohorts


@pytest.mark.parametrize("corner", [(1, 1), (1, 0)])
@pytest.mark.parametrize(
    ("draft", "secret"),
    [
        (regression((HIV, TREATED, AGE), -0.5, 0.2, 0.2, 1.5), {"age": (20, 60)}),
        (regression((HIV, TREATED), -4.2, 0, 0, family="poisson", offset="months", cap=0.95), {"months": (2, 59)}),
        (cox((HIV, TREATED, AGE), 0, 0.2, 0.2, 0.2), {"months": (2, 40)}),
    ],
)
def test_the_weight_of_the_only_patient_with_two_levels(draft, secret, corner, monkeypatch):
    """It needs no chosen coefficients. In the second corner it is one level's sum less the entry for both."""
    ((name, values),) = secret.items()
    networks = [sharing_two_levels(corner, **{name: value}) for value in values]

    def weight(output):
        basis = output.bases[0] if isinstance(draft, Cox) else output.models[0].basis
        matrix = basis.matrix(output.figures, "model 1, information")
        assert matrix.exact[1, 1], "each level's own sums must be open"
        return matrix.values[1, 2] if corner[1] else matrix.values[1, 1] - matrix.values[1, 2]

    with monkeypatch.context() as without_the_lock:
        without_the_lock.setattr(Sample, "crossing", lambda sample, *_: [sample.count()])
        bare = [[weight(total(draft, cohorts, seed=seed)) for seed in range(3)] for cohorts in networks]
    assert max(bare[0]) < min(bare[1]) or min(bare[0]) > max(bare[1])
    assert_fails(lambda world, seed: weight(total(draft, networks[world], seed=seed)), np.mean(bare, axis=1), draws=40)


@pytest.mark.parametrize("is_locked", [True, False])
def test_a_mixed_models_number_for_the_only_patient_with_two_levels(is_locked, monkeypatch):
    """The entry for treatment by HIV × age is that patient's age."""
    patient, site = (RandomEffects(columns=(One(),), covariance=[[size]], patterns=[[[1]]]) for size in (0.5, 0))
    draft = MixedSums(
        columns=(One(), HIV, TREATED, Product(factors=(HIV, AGE))),
        outcome=Value(variable="months"),
        patient=patient,
        site=site,
        coefficients=np.zeros(4),
        residual_variance=1,
        clipping=Clipping(columns=[1, 1, 1, 2], residual=2, site_traces=[8], max_rows=1),
    )
    if not is_locked:
        monkeypatch.setattr(Sample, "crossing", lambda *_: [])
    output = total(draft, sharing_two_levels((1, 1), age=20))
    matrix = output.basis.matrix(output.figures, "sums")
    assert matrix.exact[2, 2] and matrix.exact[3, 3]
    assert matrix.exact[2, 3] != is_locked


def test_two_subgroups_that_differ_by_one_do_not_share_a_margin():
    """If they did, one that shows while the other hides would prove that the oldest patient died."""

    def proves_a_death(died, seed):
        values = columns_of(0, age=99) | {"death": np.append(died, np.arange(149) < 13)}
        cohort, turns, is_hidden = make_cohort(VARIABLES, values), {}, []
        for top in (100.0, 95.0):
            only = (Criterion(variable="age", at_most=top),)
            draft = LifeTable(follow_up=FOLLOW_UP.replace(only=only), cuts=((),))
            output, _ = draft.examine(context_of(cohort, roomy_slot(draft), seed=seed, turns=turns))
            is_hidden.append(output.figures.select("group 1, cause 1").hidden.all())
        return is_hidden == [False, True]

    spared, died = (np.mean([proves_a_death(died, seed) for seed in range(60)]) for died in (0, 1))
    assert spared > 0.1
    assert 0.5 + (died - spared) / 2 <= MAX_RIGHT
