"""A coordinator who chooses the models, and knows everyone but one patient."""

import numpy as np
import pytest
from scipy.stats import norm

from tests.attacks.guessing import MAX_RIGHT, assert_fails, released, share_right, without_the_gate
from tests.support.cohorts import context_of, roomy_slot
from tests.support.scoring import BINARY, held_out, linear, model, scores
from wardgate import api
from wardgate_gate.release.checking import Checker, Offer

GRADES = api.Category(levels=("a", "b", "c", "d"), ordered=True)
ROUTES = pytest.mark.parametrize("route", ["site", "total"])
TRAP = model("trap", 100)


def network(trap, y, outcome=BINARY, levels=2):
    """The target is the first patient of the first site. `trap` is 0 for everyone else."""
    values = {"a": np.linspace(-2, 2, 120), "trap": np.zeros(120), "y": np.arange(120) % levels}
    target = values | {"trap": np.append(trap, np.zeros(119)), "y": np.append(y, values["y"][1:])}
    target["b"], values["b"] = values["a"] + target["trap"], values["a"]
    return [held_out(target, outcome), held_out(values, outcome), held_out(values, outcome)]


def best_attack(route, draft, worlds, prefix=""):
    """The likelihood ratio test on some blocks: its reading, its true values, and their distance in SDs."""
    used = slice(None if route == "total" else 1)
    truths = [without_the_gate(draft, cohorts[used]).figures.select(prefix).values for cohorts in worlds]
    sample = released(route, draft, worlds[0], 0).figures.select(prefix)
    assert not sample.hidden.any()
    direction = (truths[1] - truths[0]) / sample.variances

    def read(world, seed):
        return direction @ released(route, draft, worlds[world], seed).figures.select(prefix).values

    return read, [direction @ truth for truth in truths], np.sqrt(direction @ (truths[1] - truths[0]))


@ROUTES
@pytest.mark.parametrize("patients", [((1, 0), (1, 1)), ((-1, 1), (1, 1))], ids=["outcome", "predictor"])
def test_trap_weights_that_respond_to_one_patient(route, patients):
    read, truths, distance = best_attack(route, scores(TRAP), [network(*patient) for patient in patients])
    assert norm.cdf(distance / 2) <= MAX_RIGHT
    assert_fails(read, truths, draws=150)


@ROUTES
@pytest.mark.parametrize("detail", ["loss", "brief"])
def test_two_models_that_differ_for_one_patient(route, detail):
    worlds = [network(30, y) for y in (0, 1)]
    read, truths, distance = best_attack(route, scores("a", "b", detail=detail), worlds, "internal, model 1")
    assert norm.cdf(distance / 2) <= MAX_RIGHT
    assert_fails(read, truths, draws=100)


@ROUTES
def test_averaging_many_models_does_no_better_than_the_stated_noise(route):
    draft = scores(*[TRAP] * 10, detail="brief")
    read, truths, distance = best_attack(route, draft, [network(trap, 1) for trap in (-1, 1)])
    stated = np.sqrt(1 + sum(1 / (2 * turn) for turn in range(1, 10)))
    assert distance <= stated < np.sqrt(10) / 2
    assert share_right(read, truths, 60) <= norm.cdf(stated / 2) + 0.1


def test_each_grade_takes_a_turn():
    traps = api.Predictor(outcome="y", link="logit", models=(linear("trap", 100),) * 3)
    worlds = [network(trap, 3, GRADES, 4) for trap in (-1, 1)]
    assert best_attack("site", scores(traps, detail="brief"), worlds)[2] <= np.sqrt(1 + 1 / 3 + 1 / 5)


def test_asking_again_adds_noise_and_the_main_model_still_goes_first():
    cohort, turns = network(1, 1)[0], {}

    def variance(seed, **fields):
        draft = scores("a", detail="loss", **fields)
        output, _ = draft.examine(context_of(cohort, roomy_slot(draft), seed=seed, turns=turns))
        return output.figures.at_noisy_sizes.select("internal, model 0").variances[0]

    found = [variance(0, main=False), variance(1, main=False), variance(2), variance(2), variance(3)]
    assert found == pytest.approx([2, 4, 1, 1, 3], rel=0.03)


@pytest.mark.parametrize("total", [False, True])
@pytest.mark.parametrize(
    "fault", ["reads the outcome", "reads it under another name", "scores the training part", None]
)
def test_drafts_that_the_plan_refuses(fault, total):
    y = np.arange(80) % 2
    cohort = held_out({"a": y * 0.5, "copy": y * 1.0, "y": y})
    cohort.preparation.sources["copy"] = "y"
    layer = api.Layer(weights=[[1.0]], bias=[0.0])
    reader = api.Network(inputs=(api.Level(variable="y", level="yes"),), layers=(layer,))
    draft = {
        "reads the outcome": scores(api.Predictor(outcome="y", link="logit", models=(reader,))),
        "reads it under another name": scores("copy"),
        "scores the training part": scores("a", part="train"),
        None: scores("a"),
    }[fault]
    slot = roomy_slot(draft, total=total)
    offer = Offer(step=1, drafts={"slot": (draft.to_bytes().decode(),)})
    (item,) = Checker(context_of(cohort, slot)).check(
        "analysis", api.Plan(slots={"slot": slot}, exchanges=1), offer, ""
    )
    assert [finding.rule for finding in item.findings] == (["outside-plan"] if fault else [])
    assert (item.output is None) == bool(fault)


@pytest.mark.parametrize("detail", ["loss", "full"])
@pytest.mark.parametrize("link", ["logit", "softmax", "identity", "log"])
def test_no_patient_moves_a_block_past_its_sensitivity(link, detail):
    outcome = {"logit": BINARY, "softmax": api.Category(levels=("a", "b", "c"))}.get(link, api.Number(range=(0, 2)))
    weights = [[1e300, 0, -1e300], [-1, 0, 1]] if link == "softmax" else [1e300, -1]
    models = [model("a", weight, np.zeros(np.size(weight)), link) for weight in weights]
    draft = scores(*models, detail=detail, thresholds=(0.1, 0.9))
    outcomes = (0, 1) if link == "logit" else (0, 1, 2)
    cohorts = [held_out({"a": [a], "y": [y]}, outcome) for a in (-40, -1, 0, 0.3, 40) for y in outcomes]
    cohorts.append(held_out({"a": [0], "y": [0]}, outcome, part="train"))  # nobody
    with np.errstate(over="raise", invalid="raise"):
        found = [draft.blocks(context_of(cohort, roomy_slot(draft), route="total")) for cohort in cohorts]
    assert len({output.to_bytes() for output, _ in found}) == 1
    for blocks in zip(*(blocks for _, blocks in found), strict=True):
        moved = np.array([block.sums / block.sensitivity for block in blocks])
        assert np.linalg.norm(moved[:, None] - moved, axis=2).max() <= 1 + 1e-9, blocks[0].name
        assert all(block.exact is None for block in blocks)


@ROUTES
def test_a_threshold_taken_from_a_patient_leaves_rounded(route):
    cohorts = network(0, 0)
    values = cohorts[0].parts["test"].values["a"]
    risk = float(1 / (1 + np.exp(-values[80])))
    assert np.log(risk / (1 - risk)) == pytest.approx(values[80], abs=1e-12)
    sent = released(route, scores("a", thresholds=(risk,), spread=10 * risk), cohorts, 0)
    assert set(sent.thresholds[1].values()) == {0.5, round(risk, 3)}
    assert sent.spread == round(10 * risk, 2)
