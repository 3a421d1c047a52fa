import threading

import lightgbm
import numpy as np
import pytest

from tests.support.cohorts import examine, make_cohort
from tests.support.curves import curve_of_a_study
from tests.support.forests import PREDICTORS, STUDY, forest_of, patients
from wardgate import api
from wardgate_stacking import paper
from wardgate_stacking.boosting import Trainer, prune, shorter_and_shorter
from wardgate_stacking.coding import Coding
from wardgate_stacking.importance import importance
from wardgate_stacking.options import PAPER, Boosting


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
    forest = trainer(rows).fit(rows.codes("death") == 1, Boosting())
    missing, centred = (forest.raw(rows.with_values({"age": np.full(400, age)})) for age in (np.nan, 60.0))
    assert missing.tolist() == centred.tolist()


def test_pruning_joins_a_thin_leaf_with_its_sibling():
    values = patients(100) | {"age": np.where(np.arange(100) < 5, 95, 50), "sex": np.arange(100) >= 40}
    rows = make_cohort(STUDY, values).train
    pruned = prune(forest_of(("sex", 0, ("age", 60, 1.0, 9.0), 3.0), ("age", 60, 0.0, 20.0)), rows, 11)
    assert pruned.to_bytes() == forest_of(("sex", 0, 2.0, 3.0), 1.0).to_bytes()


@pytest.mark.parametrize("settings", [Boosting(), PAPER], ids=["default", "paper"])
@pytest.mark.parametrize("size", [22, 23, 30, 45, 80, 250])
def test_every_site_with_k_in_each_class_has_a_forest_that_passes(size, settings):
    for seed in range(3):
        values = patients(size, seed)
        values["death"] = np.argsort(np.argsort(-values["age"] - 60 * values["death"])) < max(11, size // 5)
        cohort = make_cohort(STUDY, values)
        rows = cohort.for_model("death")
        forests = shorter_and_shorter(trainer(rows, seed).fit(rows.codes("death") == 1, settings))
        broken = [examine(api.Trees(outcome="death", level=1, forest=forest), cohort)[1] for forest in forests]
        assert not all(broken) and not {"thin-leaf", "patient-leaf"} & set().union(*broken)


def test_early_stopping_ends_long_before_the_most_trees():
    rows = make_cohort(STUDY, patients(600)).train
    assert 80 <= len(trainer(rows).fit(rows.codes("death") == 1, PAPER).roots) <= 150


@pytest.mark.parametrize("many", [100, 1], ids=["five folds", "in pairs"])
def test_a_patients_own_outcome_never_enters_their_out_of_fold_score(monkeypatch, many):
    monkeypatch.setattr("wardgate_stacking.boosting._MANY_PREDICTORS", many)
    rows = make_cohort(STUDY, patients(300)).train
    events, fold = rows.codes("death") == 1, rows.fold == 2
    folds = (trainer(rows).out_of_fold(given, Boosting(), 60) for given in (events, events ^ fold))
    before, after = (api.OutOfFold(members=forests).raw(rows) for forests in folds)
    assert before[fold].tolist() == after[fold].tolist() and before[~fold].tolist() != after[~fold].tolist()


def test_importance_finds_the_true_predictors_and_lets_opposite_splits_cancel():
    rows = make_cohort(STUDY, patients(3000)).train
    forest = trainer(rows).fit(rows.codes("death") == 1, Boosting())
    assert list(importance(api.Blend(members=(forest,), weights=[1])))[:2] == ["age", "marker"]
    sites = (forest_of(("age", 5, 0.0, 3.0), ("dose", 5, 0.0, 2.0)), forest_of(("dose", 5, 1.0, 0.0)))
    assert importance(api.Blend(members=sites, weights=[1, 1])) == {"age": 0.75, "dose": 0.25}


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
