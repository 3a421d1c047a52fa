"""Attacks on trees and on score sums. Each works on the bare numbers, and fails on what is released."""

from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest

from tests.attacks.guessing import MAX_EXACT, MAX_RIGHT, assert_fails, released, without_the_gate
from tests.conftest import SHARED
from tests.support.cohorts import context_of, examine, make_cohort, roomy_slot
from tests.support.forests import AGE_TREES, PREDICTORS, STUDY, forest_of, patients
from wardgate import api
from wardgate.api import specialised
from wardgate_gate.protection.by_site import protect
from wardgate_stacking.base_models import BaseModels
from wardgate_stacking.boosting import Trainer, log_odds
from wardgate_stacking.options import Options

FLAGS = dict.fromkeys("abcy", api.Category(levels=("no", "yes")))
DEEP = Options(outcome="death", predictors=PREDICTORS, trees=60, depth=6, l2=0, random_splits=False, learning_rate=0.3)


def leaving(draft, cohort, seed=0):
    output, rules = examine(draft, cohort, seed=seed)
    assert not rules and output.forest.features
    return output.forest


def without_noise(draft, cohort):
    events = cohort.train.codes(draft.outcome) == 1
    start = draft.forest.replace(base=log_odds(events))
    return start.with_fitted_leaves(cohort.train, events, draft.learning_rate, draft.l2)


def offered(cohort, options, seed=0):
    return BaseModels(api.Site("a", cohort, 1, None, np.random.default_rng(seed)), options).fit(1)[0]


def synthetic_sites():
    rng = np.random.default_rng(0)
    shares = [[0.5], [0.3], [0.3], [0.1]]
    return [dict(zip("abcy", rng.random((4, size)) < shares, strict=True)) for size in rng.integers(250, 450, 12)]


def stroke_by_country():
    if not (path := SHARED / "data" / "stroke.csv").exists():
        pytest.skip("the public stroke data is not here")
    table = pd.read_csv(path, usecols=["COUNTRY", "SEX", "RSLEEP", "RASP3", "ID14"])
    return [
        {"a": rows.SEX == "M", "b": rows.RSLEEP == "Y", "c": rows.RASP3 == "Y", "y": rows.ID14 == 1}
        for _, rows in table.groupby("COUNTRY")
        if rows.ID14.sum() > 17
    ]


@pytest.mark.parametrize("sites", [synthetic_sites, stroke_by_country])
def test_small_counts_of_deaths_cannot_be_solved_from_leaves(sites):
    """Boosting makes a leaf's risks add up to its deaths. The attacker knows every cell's size, and chose the trees."""
    nested = [(first, 0, (second, 0, 0.0, 0.0), (second, 0, 0.0, 0.0)) for first, second in ("ab", "bc", "ca")] * 20
    draft = api.Trees(outcome="y", level=1, forest=forest_of(*nested), learning_rate=0.3, l2=0)
    right = []
    for seed, values in enumerate(sites()):
        rows = (cohort := make_cohort(FLAGS, values)).train
        risks = [
            api.modelling.sigmoid(one.raw(rows)) for one in (without_noise(draft, cohort), leaving(draft, cohort, seed))
        ]
        for (first, second), codes in product(("ab", "bc", "ca"), product((0, 1), repeat=2)):
            cell = (rows.codes(first) == codes[0]) & (rows.codes(second) == codes[1])
            if 0 < (deaths := rows.codes("y")[cell].sum()) < 11:
                right.append([round(its[cell].sum()) == deaths for its in risks])
    bare, gated = np.mean(right, axis=0)
    assert len(right) > 40 and bare > 0.9 and gated < MAX_EXACT


def test_one_patients_outcome_cannot_be_read_from_a_leaf_that_many_trees_share():
    values = patients(300) | {"stage": np.where(np.arange(300) < 25, 2, 0)}
    worlds = [make_cohort(STUDY, values | {"death": np.append(died, values["death"][1:])}) for died in (0, 1)]
    draft = api.Trees(
        outcome="death", level=1, forest=forest_of(*[("stage", 2, 0.0, 0.0)] * 12), learning_rate=0.5, l2=0
    )
    target = worlds[0].train.take(worlds[0].train.position == 0)
    truths = [without_noise(draft, cohort).raw(target)[0] for cohort in worlds]
    assert_fails(lambda world, seed: leaving(draft, worlds[world], seed).raw(target)[0], truths, draws=150)


def test_a_split_does_not_show_whether_a_group_has_just_reached_k():
    draft = api.Trees(outcome="death", level=1, forest=forest_of(("stage", 2, 0.0, 0.0), AGE_TREES[7]))
    cohorts = {
        size: make_cohort(STUDY, patients(120) | {"stage": np.where(np.arange(120) < size, 2, 0)})
        for size in (10, 11, 13, 14, 18)
    }
    assert ["stage" in draft.forest.pruned(draft.forest.sizes(cohorts[n].train) >= 11).features for n in (10, 11)] == [
        False,
        True,
    ]
    assert "stage" in leaving(draft, cohorts[18]).features
    for pair in ((10, 11), (13, 14)):  # the second is where the chance of showing rises fastest

        def shows(world, seed, pair=pair):
            return float("stage" in leaving(draft, cohorts[pair[world]], seed).features)

        assert_fails(shows, [0, 1], draws=60)


def test_the_splits_do_not_depend_on_three_patients_in_five():
    """So even one who could read all that the splits say about a patient is right at most 70% of the time."""
    values, options = patients(400), DEEP.replace(trees=20, depth=3)
    rows = (cohort := make_cohort(STUDY, values)).train
    unseen = np.isin(np.arange(400), rows.position[rows.fold >= 2])
    other = make_cohort(STUDY, {name: np.where(unseen, its, values[name]) for name, its in patients(400, 1).items()})
    assert unseen.mean() == pytest.approx(0.6, abs=0.06)
    on_all = [Trainer(one.train, PREDICTORS, 11, np.random.default_rng(0)) for one in (cohort, other)]
    assert len({trainer.fit("death", 1, options).cut.tobytes() for trainer in on_all}) == 2
    assert len({offered(one, options)[0].to_bytes() for one in (cohort, other)}) == 1


def test_rows_cannot_be_rebuilt_from_trees():
    """A path that ends in one patient gives their age and sex, and its value their outcome."""
    values = patients(120) | {"age": 20 + np.arange(120) // 2, "sex": np.arange(120) % 2}
    rows = (cohort := make_cohort(STUDY, values)).train
    nested = [("age", age, 0.0, ("age", age + 1, ("sex", 0, 0.0, 0.0), 0.0)) for age in range(20, 40)]
    draft = api.Trees(outcome="death", level=1, forest=forest_of(*nested), learning_rate=0.1, l2=0)
    bare = without_noise(draft, cohort)
    alone = np.flatnonzero((bare.sizes(rows) == 1) & (bare.feature == specialised.LEAF))
    patient = np.unpackbits(bare.members(rows)[alone], axis=1, bitorder="little").argmax(axis=1)
    assert len(alone) == 40 and ((bare.value[alone] > 0) == rows.codes("death")[patient]).all()
    assert leaving(draft, cohort).sizes(rows).min() >= 11


def test_rows_cannot_be_smuggled_as_leaves():
    cohort = make_cohort(STUDY, patients(300))
    ages = cohort.train.values["age"].round(2)
    smuggling, plain = (
        api.Trees(outcome="death", level=1, forest=forest_of(*(("sex", 0, *pair) for pair in pairs), base=pairs[0, 0]))
        for pairs in (ages[:80].reshape(-1, 2), np.zeros((40, 2)))
    )
    assert set(ages[:80]) <= set(smuggling.forest.value)
    assert leaving(smuggling, cohort).to_bytes() == leaving(plain, cohort).to_bytes()


def test_membership_cannot_be_read_from_overfitted_trees():
    """The attacker takes a patient whom the trees get right for a member (Yeom and others, 2018)."""
    rng = np.random.default_rng(9)
    inside, outside = (make_cohort(STUDY, patients(400, seed) | {"death": rng.random(400) < 0.5}) for seed in (0, 1))

    def share_right(forest):
        margins = np.concatenate([forest.raw(c.train) * (c.train.codes("death") - 0.5) for c in (inside, outside)])
        return max(np.mean((margins > cut) == (np.arange(800) < 400)) for cut in np.quantile(margins, [0.3, 0.4, 0.5]))

    bare = Trainer(inside.train, PREDICTORS, 1, rng).fit("death", 1, DEEP.replace(trees=200))
    assert share_right(bare) > 0.75
    for draft in (offered(inside, DEEP)[0], api.Trees(outcome="death", level=1, forest=bare, learning_rate=1, l2=0)):
        assert share_right(leaving(draft, inside)) < MAX_RIGHT


def worlds_of_one_patient():
    """The target alone is over 92. They died in one world, and not in the other."""
    values = patients(80)
    values["age"][0] = 95
    others = [make_cohort(STUDY, patients(30, seed)) for seed in (1, 2)]
    return [[make_cohort(STUDY, values | {"death": np.append(died, values["death"][1:])}), *others] for died in (0, 1)]


def sums_of(*models):
    return api.ScoreSums(outcome="death", level=1, models=models, current=(0.0,) * (len(models) + 1))


TRAP, ORDINARY = forest_of(("age", 72, 0.0, 10.0)), forest_of(*AGE_TREES)
TRAPS = {
    "a trap": (sums_of(TRAP), [1]),
    "many copies of a trap": (sums_of(*[TRAP] * 9), [1] * 9),
    "a trap past the bounds": (sums_of(forest_of(("age", 72, 0.0, 9000.0))), [1]),
    "two models that differ for one": (sums_of(ORDINARY, forest_of(*AGE_TREES, ("age", 72, 0.0, 8.0))), [-1, 1]),
}


@pytest.mark.parametrize("route", ["site", "total"])
@pytest.mark.parametrize("name", TRAPS)
def test_models_that_respond_to_one_patient_do_not_give_their_outcome(name, route):
    (draft, weights), worlds = TRAPS[name], worlds_of_one_patient()
    truths = [without_the_gate(draft, c if route == "total" else c[:1]).gradient[1:] @ weights for c in worlds]

    def read(world, seed):
        output = released(route, draft, worlds[world], seed)
        assert "hidden" not in output.figures.states
        return output.gradient[1:] @ weights

    assert_fails(read, truths, draws=40)
    noise = released(route, draft, worlds[0], 0).variances[0][1:] @ np.square(weights)
    assert abs(truths[1] - truths[0]) <= np.sqrt(noise)  # so a guess is right at most Φ(1/2) = 69% of the time


def test_asking_about_one_patient_again_and_again_gains_little():
    draft, worlds = sums_of(TRAP), [cohorts[0] for cohorts in worlds_of_one_patient()]

    def read(world, seed):
        turns, found = {}, []
        for number in range(16):
            context = context_of(worlds[world], roomy_slot(draft), seed=seed, turns=turns)
            context = replace(context, noise=context.noise.about(number))
            found.append(protect(draft.blocks(context)[1], context.noise, 11).select("gradient: the scores"))
        return np.average([one.values[0] for one in found], weights=[1 / one.variances[0] for one in found])

    assert_fails(read, [without_the_gate(draft, [cohort]).gradient[1] for cohort in worlds], draws=40)
