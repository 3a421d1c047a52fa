"""Training that would follow one patient: one who is far out, or whom the coordinator's weights put there."""

import numpy as np
import pytest

from tests.attacks.guessing import MAX_RIGHT, assert_fails
from tests.support.cohorts import examine, make_cohort
from tests.support.networks import slot_for
from wardgate import api
from wardgate_fedavg import bounding
from wardgate_fedavg.answering import SiteModels
from wardgate_fedavg.layout import Layout
from wardgate_fedavg.messages import Task
from wardgate_fedavg.options import Options

VARIABLES = {
    "marker": api.Number(range=(0, 40), center=0, scale=1),
    "y": api.Number(range=(0, 30), center=3, scale=2),
}


def cohort_where(hiv):
    """The first patient's marker is far above everyone's just if they have HIV."""
    rng = np.random.default_rng(0)
    marker = np.append(40 * hiv, rng.uniform(0, 1, 299))
    return make_cohort(VARIABLES, {"marker": marker, "y": rng.poisson(3, 300)})


def without_bounds(monkeypatch):
    for name in ("by_inputs", "by_outcome", "by_start"):
        monkeypatch.setattr(bounding, name, lambda layout, rows, *_: np.ones(len(rows)))


@pytest.mark.parametrize(("model", "slope", "intercept"), [("linear", 8, -4), ("poisson", 0.16, 1)])
def test_training_does_not_follow_one_patient(model, slope, intercept, monkeypatch):
    training = {"algorithm": "fedavg", "optimiser": "sgd", "learning_rate": 0.01, "epochs": 1}
    options = Options(outcome="y", predictors=("marker",), model=model, missing="impute", **training)
    layout = Layout(options, api.Design(variables=VARIABLES, sites=("a", "b")))
    cohorts, task = [cohort_where(hiv) for hiv in (0, 1)], Task(round=2, weights=[slope, intercept])

    def trained():
        sites = (api.Site("a", cohort, 2, None, np.random.default_rng(0)) for cohort in cohorts)
        return [SiteModels(layout, site).train(task) for site in sites]

    drafts = trained()
    without_bounds(monkeypatch)
    bare, bounded = ([draft.trained.flat[1] for draft in both] for both in (trained(), drafts))

    def released(world, seed):
        output, rules = examine(drafts[world], cohorts[world], slot_for(drafts[world]), seed=seed)
        assert not rules
        return output.flat[1]

    spreads = [np.std([released(world, seed) for seed in range(40)]) for world in (0, 1)]
    assert abs(bare[1] - bare[0]) > 2 * spreads[0], "the attack must work on unbounded training"
    assert spreads[1] == pytest.approx(spreads[0], rel=0.25), "the size of the noise must not tell"
    assert_fails(released, bounded, 100)


@pytest.mark.parametrize("hiv", [0, 1])
def test_a_huge_hidden_unit_is_refused_whether_or_not_anyone_sets_it_off(hiv):
    """Its output weight is 0, so it predicts nothing far out until training has moved that weight."""
    options = Options(outcome="y", predictors=("marker",), model="mlp", hidden=(2,), algorithm="fedavg")
    layout = Layout(options, api.Design(variables=VARIABLES, sites=("a", "b")))
    site = api.Site("a", cohort_where(hiv), 2, None, np.random.default_rng(0))
    with pytest.raises(api.Refusal, match="so steep"):
        SiteModels(layout, site).train(Task(round=2, weights=[1000, -39000, 0.1, 1, 0, 0.1, 0]))


@pytest.mark.parametrize("model", ["logistic", "linear"])
def test_the_outcome_of_a_patient_whose_input_is_far_out(model, monkeypatch):
    """It needs no trap, and nothing of the other patients: the slope's sign is the patient's outcome."""
    outcome = api.Category(levels=("no", "yes")) if model == "logistic" else VARIABLES["y"]
    variables = {"marker": api.Number(range=(0, 40)), "y": outcome}
    layout = Layout(
        Options(outcome="y", predictors=("marker",), model=model), api.Design(variables=variables, sites=("a", "b"))
    )

    def share_right():
        right = []
        for seed in range(100):
            rng, is_high = np.random.default_rng(seed), seed % 2
            y = np.append(is_high, rng.integers(2, size=199))
            cohort = make_cohort(variables, {"marker": np.append(38, rng.uniform(1, 3, 199)), "y": y})
            site = api.Site("a", cohort, 1, None, rng)
            draft = SiteModels(layout, site).train(Task(round=1, weights=layout.first_weights()))
            right.append((examine(draft, cohort, slot_for(draft), seed=seed)[0].flat[0] > 0) == is_high)
        return np.mean(right)

    assert share_right() <= MAX_RIGHT
    without_bounds(monkeypatch)
    assert share_right() > 0.85


def rare_level(rng, secret):
    return {"hiv": np.append(secret, np.arange(299) < 30), "stay": np.append(120, rng.gamma(2, 3, 299).round())}


def level_of_short_stays(rng, secret):
    """Its members vary far less than the site's patients do."""
    hiv = np.append(secret, np.arange(299) < 30)
    is_long = (np.arange(300) > 240) & (hiv == 0)
    return {"hiv": hiv, "long": is_long, "stay": np.append(60, rng.gamma(2, np.where(is_long, 12, 1.5))[1:].round())}


def level_without_stays(rng, secret):
    """A stay of 20 is ordinary at this site, but not in the level."""
    stay = np.where(
        (rng.random(600) < 0.4) & (np.arange(600) > 60), np.ceil(rng.gamma(4, 5, 600)), rng.random(600) < 0.05
    )
    return {"hiv": np.append(secret, np.arange(599) < 60), "stay": np.append(20, stay[1:])}


def number(rng, secret):
    cd4 = np.append(200 + 600 * secret, rng.normal(500, 150, 299).clip(0, 1500))
    return {"cd4": cd4, "stay": np.append(120, rng.gamma(2, 3, 299).round())}


@pytest.mark.parametrize("scene", [rare_level, level_of_short_stays, level_without_stays, number])
def test_an_input_of_a_patient_whose_count_is_far_out(scene, monkeypatch):
    yes_no, names = api.Category(levels=("no", "yes")), tuple(scene(np.random.default_rng(0), 0))
    known = {"hiv": yes_no, "long": yes_no, "cd4": api.Number(range=(0, 1500)), "stay": api.Number(range=(0, 365))}
    variables = {name: known[name] for name in names}
    options = Options(outcome="stay", predictors=names[:-1], model="poisson")
    layout = Layout(options, api.Design(variables=variables, sites=("a", "b")))

    def weight(seed):
        rng = np.random.default_rng(seed)
        cohort = make_cohort(variables, scene(rng, seed % 2))
        site = api.Site("a", cohort, 1, None, rng)
        draft = SiteModels(layout, site).train(Task(round=1, weights=layout.first_weights()))
        return examine(draft, cohort, slot_for(draft), seed=seed)[0].flat[0]

    def share_right(draws):
        weights = np.array([weight(seed) for seed in range(draws)])
        return np.mean((weights > np.median(weights)) == np.arange(draws) % 2)

    assert share_right(120) <= MAX_RIGHT + 2 * np.sqrt(0.21 / 120)
    without_bounds(monkeypatch)
    assert share_right(30) > 0.9


@pytest.mark.parametrize("model", ["logistic", "poisson"])
def test_the_bias_of_a_model_whose_first_level_is_thin(model):
    """The level's weight stays at zero, so the bias must be everyone's, and not that of its eight patients."""
    yes_no = api.Category(levels=("no", "yes"))
    variables = {"insured": yes_no, "y": yes_no if model == "logistic" else api.Number(range=(0, 30))}
    layout = Layout(
        Options(outcome="y", predictors=("insured",), model=model), api.Design(variables=variables, sites=("a", "b"))
    )
    trained, sent = [], []
    for theirs in (0, 1 if model == "logistic" else 2):
        y = np.append([theirs] * 8, np.arange(392) % 2)
        cohort = make_cohort(variables, {"insured": np.arange(400) >= 8, "y": y})
        site = api.Site("a", cohort, 1, None, np.random.default_rng(0))
        draft = SiteModels(layout, site).train(Task(round=1, weights=layout.first_weights()))
        trained.append(draft.trained.flat[-1])
        sent.append(examine(draft, cohort, slot_for(draft))[0].flat[-1])
    assert np.ptp(sent) < 0.1 and np.ptp(trained) > 0.5


def test_a_count_that_is_mostly_zero_keeps_its_mean():
    """Each level has about five patients who are not at zero, and the largest are weighted down."""
    variables = {"ward": api.Category(levels=tuple("abcdef")), "stay": api.Number(range=(0, 365))}
    options = Options(outcome="stay", predictors=("ward",), model="poisson")
    layout, rng = Layout(options, api.Design(variables=variables, sites=("a", "b"))), np.random.default_rng(0)
    for _ in range(5):
        stay = (rng.random(300) < 0.1) * np.ceil(rng.lognormal(1.5, 0.5, 300))
        cohort = make_cohort(variables, {"ward": rng.choice(6, 300), "stay": stay})
        models = SiteModels(layout, api.Site("a", cohort, 1, None, None))
        assert np.average(models.rows.values["stay"], weights=models.shares) == pytest.approx(stay.mean(), rel=0.07)


def test_a_thin_level_with_high_outcomes_counts_nearly_in_full():
    variables = {"burns": api.Category(levels=("no", "yes")), "stay": api.Number(range=(0, 365))}
    options = Options(outcome="stay", predictors=("burns",), model="poisson")
    layout, kept = Layout(options, api.Design(variables=variables, sites=("a", "b"))), []
    for seed in range(10):
        burns = np.arange(1000) < 25
        stay = np.random.default_rng(seed).exponential(3 + 21 * burns).round()
        cohort = make_cohort(variables, {"burns": burns, "stay": stay})
        models = SiteModels(layout, api.Site("a", cohort, 1, None, None))
        stay, burns = models.rows.values["stay"], models.rows.values["burns"] == 1
        kept.append(np.average(stay[burns], weights=models.shares[burns]) / stay[burns].mean())
    assert np.mean(kept) > 0.9
