import threading

import lightgbm
import numpy as np
import pytest

from tests.support.cohorts import examine, make_cohort
from tests.support.curves import curve_of_a_study
from tests.support.forests import PREDICTORS, STUDY, forest_of, patients
from wardgate import api
from wardgate.api import specialised
from wardgate_stacking import paper
from wardgate_stacking.base_models import BaseModels
from wardgate_stacking.boosting import Trainer
from wardgate_stacking.coding import Coding
from wardgate_stacking.importance import importance
from wardgate_stacking.options import PAPER, Boosting, Options

DESIGN = api.Design(variables=STUDY, sites=("a",))


def trainer(rows, seed=0):
    return Trainer(rows, PREDICTORS, 11, np.random.default_rng(seed))


@pytest.mark.parametrize("seed", range(4))
def test_a_forest_predicts_what_lightgbm_does(seed):
    rng, values = np.random.default_rng(seed), patients(500, seed)
    values["marker"][rng.random(500) < 0.1 + 0.4 * values["death"]] = np.nan
    values["stage"][rng.random(500) < 0.3 - 0.2 * values["death"]] = 3
    values["sex"][values["sex"] == 1] = 1 + seed % 2
    ordered = {"stage": api.Category(levels=("I", "II", "III"), ordered=seed > 1)}
    rows = make_cohort(STUDY | ordered, values).train
    coding = Coding(rows, PREDICTORS)
    settings = {"objective": "binary", "max_depth": 4, "extra_trees": seed % 2 == 0, "min_data_in_bin": 1}
    booster = lightgbm.train(
        settings | {"verbosity": -1}, lightgbm.Dataset(coding.matrix(rows), rows.codes("death")), 30
    )
    forest = coding.forest(booster.model_to_string(), 0.0)
    assert forest.raw(rows) == pytest.approx(booster.predict(coding.matrix(rows), raw_score=True), abs=1e-9)


def test_a_number_that_was_never_missing_in_training_is_taken_at_its_centre():
    rows = make_cohort(STUDY, patients(400)).train
    forest = trainer(rows).fit("death", 1, Boosting())
    missing, centred = (forest.raw(rows.with_values({"age": np.full(400, age)})) for age in (np.nan, 60.0))
    assert missing.tolist() == centred.tolist()


def base_models(cohort, settings=None, seed=0):
    options = Options(outcome="death", predictors=PREDICTORS, **dict(settings or {}))
    return BaseModels(api.Site("a", cohort, 1, None, np.random.default_rng(seed)), options).fit(1)


@pytest.mark.parametrize("settings", [Boosting(), PAPER], ids=["default", "paper"])
@pytest.mark.parametrize("size", [34, 45, 80, 250])
def test_every_site_that_is_clear_of_the_minimum_cell_has_a_draft_that_passes(size, settings):
    values = patients(size, size)
    values["death"] = np.argsort(np.argsort(-values["age"] - 60 * values["death"])) < max(17, size // 5)
    cohort = make_cohort(STUDY, values)
    assert any(not examine(draft, cohort)[1] for draft in base_models(cohort, settings)[0])


def test_early_stopping_ends_long_before_the_most_trees():
    rows = make_cohort(STUDY, patients(600)).train
    assert 80 <= len(trainer(rows).fit("death", 1, PAPER).roots) <= 150


@pytest.mark.parametrize("fold", [0, 2, 4])
def test_a_patients_own_outcome_never_enters_their_out_of_fold_score(fold):
    values = patients(300)
    rows = (cohort := make_cohort(STUDY, values)).train
    inside = rows.fold == fold
    flipped = make_cohort(STUDY, values | {"death": values["death"] ^ np.isin(np.arange(300), rows.position[inside])})
    folds = (base_models(one, {"trees": 30})[1] for one in (cohort, flipped))
    before, after = (specialised.OutOfFold(members=one.forests).raw(rows) for one in folds)
    assert before[inside].tolist() == after[inside].tolist() and before[~inside].tolist() != after[~inside].tolist()


def test_importance_finds_the_true_predictors_and_lets_opposite_splits_cancel():
    rows = make_cohort(STUDY, patients(3000)).train
    forest = trainer(rows).fit("death", 1, Boosting())
    assert list(importance(specialised.Blend(members=(forest,), weights=[1]), DESIGN))[:2] == ["age", "marker"]
    sites = (forest_of(("age", 5, 0.0, 3.0), ("dose", 5, 0.0, 2.0)), forest_of(("dose", 5, 1.0, 0.0)))
    assert importance(specialised.Blend(members=sites, weights=[1, 1]), DESIGN) == {"age": 0.75, "dose": 0.25}
    inputs = (api.Level(variable="sex", level="M"), api.Value(variable="dose"))
    terms = api.Network(inputs=inputs, layers=(api.Layer(weights=[[1.0, 0.0]], bias=[0.0]),))
    with_terms = specialised.Blend(members=(forest_of(("age", 5, 0.0, 3.0)), terms), weights=[1, 1])
    assert importance(with_terms, DESIGN) == {"age": 0.75, "sex": 0.25, "dose": 0}


def test_fits_that_run_side_by_side_all_ask_lightgbm_for_one_thread(monkeypatch):
    """The number is one setting for the whole process, and changing it under another fit can crash that fit."""
    import lightgbm.basic

    asked, write = [], lightgbm.basic._param_dict_to_str

    def watched(parameters):
        asked.append((threading.current_thread() is threading.main_thread(), parameters.get("num_threads")))
        return write(parameters)

    monkeypatch.setattr(lightgbm.basic, "_param_dict_to_str", watched)
    monkeypatch.setattr("wardgate_stacking.boosting._WORTH_THREADS", 0)
    rng = np.random.default_rng(0)
    site = (rng.random((200, 3)), rng.integers(2, size=200), rng.integers(5, size=200))
    assert paper.risks({"a": site, "b": site}, site[0], 2, rng).shape == (200, 1)
    assert {threads for is_main, threads in asked if not is_main} == {1}

    curve = curve_of_a_study(draws=1)
    asked.clear()
    assert curve() and {threads for _, threads in asked} == {1}
