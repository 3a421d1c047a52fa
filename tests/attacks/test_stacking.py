"""Attacks on stacking: the paper's prediction matrix, trees' own records, crafted models, and overfitted forests."""

import json

import lightgbm
import numpy as np
import pytest

from tests.support.cohorts import examine, make_cohort
from tests.support.forests import AGE_TREES, PREDICTORS, STUDY, forest_of, patients, staircase
from wardgate import api
from wardgate_gate.plan import Plan
from wardgate_gate.policy import Policy
from wardgate_gate.release.checking import Checker, Offer
from wardgate_stacking.boosting import Trainer, prune
from wardgate_stacking.coding import Coding
from wardgate_stacking.options import Boosting


def plain_lightgbm(rows, trees, **settings):
    """As a site would train without the gate, and the same trees as a Forest."""
    coding, base = Coding(rows, PREDICTORS), np.log(rows.codes("death").mean() / (1 - rows.codes("death").mean()))
    data = lightgbm.Dataset(coding.matrix(rows), rows.codes("death"), init_score=np.full(len(rows), base))
    settings |= {"objective": "binary", "min_data_in_bin": 1, "num_threads": 1, "verbosity": -1}
    booster = lightgbm.train(settings, data, trees)
    return booster, coding.forest(booster.model_to_string(), base)


def trees(forest):
    return api.Trees(outcome="death", level=1, forest=forest)


def honest_release(cohort):
    rows = cohort.train
    forest = Trainer(rows, PREDICTORS, cohort.k, np.random.default_rng(0)).fit(rows.codes("death") == 1, Boosting())
    output, broken = examine(trees(forest), cohort)
    assert not broken
    return output


def sums(*models):
    return api.ScoreSums(outcome="death", level=1, models=models, current=(0.0,) * (len(models) + 1))


def ungated_gradient(draft, rows):
    design = np.column_stack([np.ones(len(rows)), *(model.raw(rows) for model in draft.models)])
    return design.T @ (rows.codes("death") - 0.5)


def test_reading_rows_from_the_papers_prediction_matrix():
    cohort = make_cohort(STUDY, patients(300))
    rows, models = cohort.train, [honest_release(make_cohort(STUDY, patients(300, seed))).forest for seed in (1, 2, 3)]
    scores = np.column_stack([model.raw(rows) for model in models])
    matrix = np.column_stack([scores, rows.codes("death")])
    # Whoever knows a patient's predictors scores them, and looks that row up.
    looked_up = [matrix[np.abs(matrix[:, :-1] - known).sum(axis=1).argmin(), -1] for known in scores]
    assert np.mean(looked_up == rows.codes("death")) > 0.99

    slot = api.Slot(kind="score-sums", purpose="a test", variables=tuple(STUDY), size=3)
    smuggled = json.loads(sums(*models).to_bytes()) | {"scores": matrix.tolist()}
    for draft in (matrix.tolist(), smuggled):
        checker = Checker(cohort, Policy(), None, list)
        (item,) = checker.check(
            "risk", Plan(slots={"s": slot}, exchanges=1), Offer(step=1, drafts={"s": (json.dumps(draft),)})
        )
        assert item.verdict == "blocked" and not item.output
    output, _ = examine(sums(*models), cohort)
    assert output.gradient.size + output.hessian.size == 4 + 16


def leaves_of(node, path=()):
    if "leaf_value" in node:
        yield path, node
    else:
        for side in ("left_child", "right_child"):
            yield from leaves_of(node[side], (*path, (node["split_feature"], node["threshold"], side == "left_child")))


@pytest.mark.parametrize(("least", "rule"), [(1, "patient-leaf"), (20, "unshrunk-leaf")])
def test_rebuilding_rows_from_trees_counts_thresholds_and_leaf_values(least, rule):
    cohort = make_cohort(STUDY, patients(200))
    rows, deaths = cohort.train, cohort.train.codes("death")
    booster, forest = plain_lightgbm(rows, 1, min_data_in_leaf=least, max_depth=6, num_leaves=64, learning_rate=1)
    matrix, rate, rebuilt = Coding(rows, PREDICTORS).matrix(rows), deaths.mean(), 0
    for path, leaf in leaves_of(booster.dump_model()["tree_info"][0]["tree_structure"]):
        inside = np.all([(matrix[:, column] <= cut) == left for column, cut, left in path], axis=0)
        events = round(leaf["leaf_count"] * (rate + leaf["leaf_value"] * rate * (1 - rate)))
        assert (leaf["leaf_count"], events) == (inside.sum(), deaths[inside].sum())
        rebuilt += 0 < events < cohort.k
    assert rebuilt >= 2
    assert rule in examine(trees(forest), cohort)[1]


def test_released_leaves_do_not_give_their_counts_even_to_someone_who_knows_their_sizes():
    cohort = make_cohort(STUDY, patients(200))
    output, deaths = honest_release(cohort), cohort.train.codes("death") == 1
    forest, settings, rate = output.forest, Boosting(), deaths.mean()
    sizes, events = forest.sizes(cohort.train, deaths)
    weight = sizes * rate * (1 - rate) + settings.l2 / settings.row_fraction
    guessed = np.round(sizes * rate + forest.value / settings.learning_rate * weight)
    thin = (forest.feature == api.LEAF) & (events > 0) & (events < cohort.k)
    assert sizes.min() >= cohort.k and thin.sum() > 20 and np.mean(guessed[thin] == events[thin]) < 0.25
    assert set(json.loads(output.to_bytes())["forest"]) == {*api.Forest.model_fields}


@pytest.mark.parametrize("group", [1, 4, 10])
@pytest.mark.parametrize("disguised", [False, True])
def test_a_model_that_responds_to_one_patient_or_a_small_group(group, disguised):
    values = patients(500)
    values["age"][:group] = 95
    cohort, trap = make_cohort(STUDY, values), ("age", 72, 0.0, 0.01)
    draft = sums(*([forest_of(*AGE_TREES), forest_of(*AGE_TREES, trap)] if disguised else [forest_of(trap)]))
    gradient = ungated_gradient(draft, cohort.train)
    assert (gradient[-1] - disguised * gradient[1]) / 0.01 + group / 2 == pytest.approx(values["death"][:group].sum())
    assert "model-as-query" in examine(draft, cohort)[1]


def test_a_model_that_hides_one_patient_in_a_low_digit():
    """It has no leverage to speak of, so it passes, and only the blur stands in the way."""
    draft = sums(forest_of(*staircase("age", range(10, 61, 10), 0.5), ("age", 72, 0.0, 0.125), base=1.5))
    right = {"ungated": 0, "gated": 0}
    for seed in range(60):
        values = patients(300 + seed, seed)
        values["age"][0] = 95
        cohort = make_cohort(STUDY, values)
        output, broken = examine(draft, cohort)
        assert not broken
        for name, gradient in (("ungated", ungated_gradient(draft, cohort.train)), ("gated", output.gradient)):
            right[name] += (gradient[1] % 0.25 < 0.125) == values["death"][0]
    assert right["ungated"] == 60 and right["gated"] < 40


def membership(forest, members, others):
    """The AUC of telling members from others by the model's loss on them."""
    losses = [np.logaddexp(0, forest.raw(rows) * (1 - 2.0 * rows.codes("death"))) for rows in (members, others)]
    return api.auc(-np.concatenate(losses), np.arange(len(members) + len(others)) < len(members))


def test_telling_members_from_non_members_of_an_overfitted_forest():
    cohort, others = make_cohort(STUDY, patients(300)), make_cohort(STUDY, patients(3000, 1)).train
    overfitted = plain_lightgbm(cohort.train, 400, min_data_in_leaf=15, max_depth=6, learning_rate=0.3)[1]
    overfitted = prune(overfitted, cohort.train, cohort.k)
    assert membership(overfitted, cohort.train, others) > 0.65
    assert "memorised" in examine(trees(overfitted), cohort)[1]
    assert membership(honest_release(cohort).forest, cohort.train, others) < 0.57
