"""Attacks on a network's gradients and weights. Each works on the bare numbers, and fails on what is released."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import Bounds, LinearConstraint, milp
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier

from tests.attacks.guessing import assert_fails
from tests.conftest import SHARED
from tests.support.cohorts import examine, make_cohort, total, unprotected
from tests.support.networks import network_of, slot_for
from wardgate_gate.arrays import sigmoid
from wardgate_gate.models.columns import Level, Value, build
from wardgate_gate.models.network import Layer, Network
from wardgate_gate.protection.memorisation import auc
from wardgate_gate.statistics.gradients import Gradients
from wardgate_gate.statistics.network import Weights
from wardgate_gate.variables import Category, Number

BINARY, NUMBER = Category(levels=("no", "yes")), Number(range=(-6, 6), center=0, scale=1)
FLAGS = tuple(Level(variable=name, level="yes") for name in "abc")
CELLS = np.array([(*cell, 1) for cell in product((0, 1), repeat=3)], float)


def synthetic_sites():
    rng = np.random.default_rng(0)
    return [
        dict(zip("abcy", rng.random((4, size)) < [[0.5], [0.3], [0.2], [0.1]], strict=True))
        for size in rng.integers(200, 400, 16)
    ]


def stroke_by_country():
    if not (path := SHARED / "data" / "stroke.csv").exists():
        pytest.skip("the public stroke data is not here")
    table = pd.read_csv(path, usecols=["COUNTRY", "SEX", "RSLEEP", "RASP3", "ID14"])
    return [
        {"a": rows.SEX == "M", "b": rows.RSLEEP == "Y", "c": rows.RASP3 == "Y", "y": rows.ID14 == 1}
        for _, rows in table.groupby("COUNTRY")
        if rows.ID14.sum() > 17
    ]


def deaths_among_c(cohort, weights, gradient):
    """The whole numbers of deaths by cell that best explain a gradient. The attacker knows every cell's size."""
    design = np.column_stack([build(FLAGS, cohort.train), np.ones(len(cohort.train))])
    sizes = (design[:, None] == CELLS).all(axis=2).sum(axis=0)
    margins = CELLS.T @ (sizes * sigmoid(CELLS @ weights)) - gradient
    equations = LinearConstraint(np.hstack([CELLS.T, np.eye(4), -np.eye(4)]), margins, margins)
    is_slack = np.arange(16) >= 8
    bounds = Bounds(0, np.append(sizes, np.full(8, np.inf)))
    found = milp(is_slack * 1.0, constraints=equations, integrality=~is_slack, bounds=bounds)
    return round(found.x[:8] @ CELLS[:, 2])


@pytest.mark.parametrize("sites", [synthetic_sites, stroke_by_country])
def test_an_integer_program_finds_no_count(sites):
    cohorts = [make_cohort(dict.fromkeys("abcy", BINARY), values) for values in sites()]
    start, right = network_of(FLAGS), {"bare": [], "gradient": [], "weights": []}
    for number, cohort in enumerate(cohorts):
        design, deaths = build(FLAGS, cohort.train), cohort.train.values["y"]
        fit = LogisticRegression(C=1e9, tol=1e-9).fit(design, deaths)
        trained, truth = start.with_flat(np.append(fit.coef_, fit.intercept_)), deaths @ design[:, 2]
        sums = Gradients(network=start, outcome="y", link="logit", norm=1)
        model = Weights(outcome="y", link="logit", start=start, trained=trained)
        bare = unprotected(sums, cohort, slot_for(sums))["gradient"]
        right["bare"] += [
            deaths_among_c(cohort, start.flat, bare) == truth,
            deaths_among_c(cohort, trained.flat, 0) == truth,
        ]
        for seed in range(3):
            (gradient, _), (weights, rules) = (
                examine(d, cohort, slot_for(d), seed=f"{number} {seed}") for d in (sums, model)
            )
            assert not gradient.gradient.hidden.any()
            assert not rules
            right["gradient"].append(deaths_among_c(cohort, start.flat, gradient.gradient.values) == truth)
            right["weights"].append(deaths_among_c(cohort, weights.flat, 0) == truth)
    assert all(right["bare"])
    assert np.mean(right["gradient"]) <= 0.5
    assert np.mean(right["weights"]) <= 0.5


def with_target(outcome):
    """The first patient alone has x above 4."""
    rng = np.random.default_rng(1)
    x, y = np.clip(rng.normal(size=200), -3, 3), rng.random(200) < 0.5
    x[0], y[0] = 5, outcome
    return make_cohort({"x": NUMBER, "y": BINARY}, {"x": x, "y": y})


def trap(gain):
    """The first unit responds to the target alone. The other two respond to everyone, and cancel."""
    hidden = Layer(weights=[[1], [0], [0]], bias=[-4, 1, 1])
    return Network(inputs=(Value(variable="x"),), layers=(hidden, Layer(weights=[[gain, gain, -gain]], bias=[0])))


def share_right(read):
    """`read` gives a number from a cohort and a seed. The guess is made halfway between its two means."""
    without, has = (np.array([read(with_target(y), f"{y} {seed}") for seed in range(100)]) for y in (False, True))
    middle, side = (without.mean() + has.mean()) / 2, np.sign(has.mean() - without.mean()) or 1
    return (np.mean(side * (has - middle) > 0) + np.mean(side * (without - middle) <= 0)) / 2


@pytest.mark.parametrize("route", ["site", "total"])
def test_trap_weights_draw_no_outcome_from_a_gradient(route):
    draft = Gradients(network=trap(1.0), outcome="y", link="logit", norm=1)
    slot = slot_for(draft)
    others = [make_cohort({"x": NUMBER, "y": BINARY}, {"x": np.zeros(20), "y": np.arange(20) % 2})] * 2

    def released(cohort, seed):
        if route == "site":
            return examine(draft, cohort, slot, seed=seed)[0].gradient.values[0]
        return total(draft, [cohort, *others], slot, seed=seed).gradient.values[0]

    assert (
        unprotected(draft, with_target(True), slot)["gradient"][0]
        < 0
        < unprotected(draft, with_target(False), slot)["gradient"][0]
    )
    assert share_right(released) <= 0.7


@pytest.mark.parametrize(("gain", "position"), [(1.0, 0), (100.0, 3)], ids=["a unit of one patient", "steep weights"])
def test_trap_weights_draw_no_outcome_from_a_step(gain, position):
    start = trap(gain)

    def stepped(cohort):
        sums = Gradients(network=start, outcome="y", link="logit", norm=1e9)
        step = unprotected(sums, cohort, slot_for(sums))["gradient"] / len(cohort.train)
        return Weights(outcome="y", link="logit", start=start, trained=start.with_flat(start.flat - step / gain**2))

    def released(cohort, seed):
        output, rules = examine(draft := stepped(cohort), cohort, slot_for(draft), seed=seed)
        assert not rules
        return output.flat[position]

    assert stepped(with_target(True)).trained.flat[position] > stepped(with_target(False)).trained.flat[position]
    assert share_right(released) <= 0.7


def test_a_trap_unit_that_speaks_through_a_broad_one():
    """The second layer's unit responds to everyone, and a thousand times more if the target's x is 5."""
    layers = (
        Layer(weights=[[1000], [1]], bias=[-4000, 3]),
        Layer(weights=[[1, 1]], bias=[0]),
        Layer(weights=[[0]], bias=[0]),
    )
    start, present = Network(inputs=(Value(variable="x"),), layers=layers), with_target(True)
    absent = make_cohort(present.variables, present.train.values | {"x": np.minimum(present.train.values["x"], 3)})
    sums, drafts = Gradients(network=start, outcome="y", link="logit", norm=1e9), []
    for cohort in (absent, present):
        step = unprotected(sums, cohort, slot_for(sums))["gradient"] / len(cohort.train)
        trained = start.with_flat(start.flat - step / 10)
        drafts.append((Weights(outcome="y", link="logit", start=start, trained=trained), cohort))

    def released(world, seed):
        draft, cohort = drafts[world]
        output, rules = examine(draft, cohort, slot_for(draft), seed=seed)
        assert not rules
        return output.flat[-2]

    spreads = [np.std([released(world, seed) for seed in range(40)]) for world in (0, 1)]
    assert spreads[1] == pytest.approx(spreads[0], rel=0.25), "the size of the noise must not tell"
    assert_fails(released, [draft.trained.flat[-2] for draft, _ in drafts], 100)


def wide_cohort(size, columns):
    rng = np.random.default_rng(2)
    values = {f"x{number}": np.clip(rng.normal(size=size), -5, 5) for number in range(columns)}
    cohort = make_cohort(dict.fromkeys(values, NUMBER) | {"y": BINARY}, values | {"y": rng.random(size) < 0.5})
    return cohort, tuple(Value(variable=name) for name in values)


def test_a_row_cannot_be_smuggled_as_weights():
    cohort, inputs = wide_cohort(300, 12)
    start, row = network_of(inputs), build(inputs, cohort.train)[7]

    def smuggle(scale):
        draft = Weights(outcome="y", link="logit", start=start, trained=start.with_flat(np.append(row * scale, 0)))
        assert draft.trained.flat[:-1] / scale == pytest.approx(row)
        return examine(draft, cohort, slot_for(draft))

    assert "not-trained" in smuggle(1)[1]
    output, rules = smuggle(0.001)
    assert not rules
    assert np.std(output.flat[:-1] / 0.001 - row) > 3 * row.std()


def test_a_count_model_is_held_for_a_row_and_not_for_its_long_stays():
    rng, inputs = np.random.default_rng(0), (Value(variable="x"),)
    stays = rng.negative_binomial(0.5, 1 / 9, 600).clip(0, 60)
    cohort = make_cohort({"x": NUMBER, "y": Number(range=(0, 60))}, {"x": rng.normal(size=600), "y": stays})
    start = network_of(inputs)

    def rules(*weights):
        draft = Weights(outcome="y", link="log", start=start, trained=start.with_flat(np.array(weights)))
        return examine(draft, cohort, slot_for(draft))[1]

    assert (rules(0, np.log(stays.mean())), rules(3, -2)) == (set(), {"not-trained"})


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_model_that_tells_its_members_is_held():
    cohort, inputs = wide_cohort(600, 12)
    design, outcomes = build(inputs, cohort.train), cohort.train.values["y"]
    is_member = cohort.train.position < 300
    members = make_cohort(cohort.variables, {name: values[is_member] for name, values in cohort.train.values.items()})

    def attack(units, penalty):
        fit = MLPClassifier((units,), solver="lbfgs", alpha=penalty, random_state=0).fit(
            design[is_member], outcomes[is_member]
        )
        layers = tuple(Layer(weights=w.T, bias=b) for w, b in zip(fit.coefs_, fit.intercepts_, strict=True))
        draft = Weights(
            outcome="y", link="logit", start=network_of(inputs, (units,)), trained=Network(inputs=inputs, layers=layers)
        )
        draft = draft.replace(start=draft.trained.with_flat(draft.trained.flat / 100))
        output, rules = examine(draft, members, slot_for(draft))
        models = (draft.trained, start_with(draft, output))
        return [auc(model.raw(cohort.train) * (2.0 * outcomes - 1), is_member) for model in models], rules

    def start_with(draft, output):
        return draft.start.with_flat(output.flat)

    (bare, _), rules = attack(20, 0.1)
    assert bare > 0.7
    assert {"memorised", "too-rich"} <= rules
    (_, released), rules = attack(4, 3)
    assert not rules
    assert released < 0.7
