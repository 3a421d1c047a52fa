import tracemalloc

import numpy as np
import pytest
import torch

from tests.support.cohorts import examine, make_cohort, total, unprotected
from tests.support.networks import network_of, slot_for
from wardgate_gate.cohort.rows import Rows
from wardgate_gate.models.columns import Level, Value, build
from wardgate_gate.statistics.gradients import Gradients, targets
from wardgate_gate.statistics.network import Weights
from wardgate_gate.variables import Category, Number

NUMBER, BINARY = Number(range=(-50, 50), center=0, scale=1), Category(levels=("no", "yes"))
OUTCOMES = {"logit": BINARY, "softmax": Category(levels=("a", "b", "c")), "identity": NUMBER, "log": NUMBER}
INPUTS = (Value(variable="x"), Value(variable="z"), Level(variable="flag", level="yes"))
LOSSES = {
    "logit": lambda raw, y: torch.nn.functional.binary_cross_entropy_with_logits(raw, y, reduction="sum"),
    "softmax": lambda raw, y: torch.nn.functional.cross_entropy(raw, y, reduction="sum"),
    "identity": lambda raw, y: ((raw - y) ** 2).sum() / 2,
    "log": lambda raw, y: (raw.exp() - raw * y).sum(),
}


def values_of(rng, link, size):
    x, z = rng.normal(size=(2, size))
    return {"x": x, "z": z, "flag": rng.random(size) < 0.4, "y": rng.integers(0, 3 if link == "softmax" else 2, size)}


def cohort_of(values, link):
    return make_cohort({"x": NUMBER, "z": NUMBER, "flag": BINARY, "y": OUTCOMES[link]}, values)


def gradients(rng, link, **fields):
    return Gradients(
        network=network_of(INPUTS, (4, 3), 3 if link == "softmax" else 1, rng), outcome="y", link=link, **fields
    )


@pytest.mark.parametrize("link", OUTCOMES)
def test_the_gradient_is_autograd_s(link):
    rng = np.random.default_rng(0)
    cohort, draft = cohort_of(values_of(rng, link, 80), link), gradients(rng, link, norm=1e9, max_residual=1e4)
    blocks = [torch.tensor(block, requires_grad=True) for block in draft.network.blocks(draft.network.flat)]
    raw = torch.tensor(build(INPUTS, cohort.train))
    for depth, block in enumerate(blocks):
        raw = (raw.relu() if depth else raw) @ block[:, :-1].T + block[:, -1]
    LOSSES[link](raw, torch.tensor(targets(cohort.train, "y", link))).backward()
    expected = np.concatenate([block.grad.ravel() for block in blocks])
    assert unprotected(draft, cohort, slot_for(draft))["gradient"] == pytest.approx(expected)


@pytest.mark.parametrize("link", OUTCOMES)
def test_no_patient_moves_the_sums_by_more_than_their_noise(link):
    rng = np.random.default_rng(1)
    draft, values = gradients(rng, link, norm=0.7, max_residual=2), values_of(rng, link, 30)
    draft = draft.replace(network=draft.network.with_flat(3 * draft.network.flat))
    sums = []
    for _ in range(30):
        values["x"][0], values["z"][0] = rng.choice([-50, 0, 50], 2)
        values["y"][0] = rng.choice({"logit": [0, 1], "softmax": [0, 1, 2]}.get(link, [0, 50]))
        sums.append(unprotected(draft, cohort_of(values, link), slot_for(draft)))
    output, _ = examine(draft, cohort_of(values_of(rng, link, 200), link), slot_for(draft))
    for name in ("gradient", "residuals"):
        furthest = max(np.linalg.norm(one[name] - other[name]) for one in sums for other in sums)
        assert 0 < furthest <= np.sqrt(getattr(output, name).variances[0]) + 1e-9


def test_sites_of_any_size_add_to_the_total():
    rng = np.random.default_rng(2)
    cohorts = [cohort_of(values_of(rng, "logit", size), "logit") for size in (1, 15, 40, 9)]
    draft = gradients(rng, "logit", norm=1)
    truth = sum(unprotected(draft, cohort, slot_for(draft))["gradient"] for cohort in cohorts)
    errors = [total(draft, cohorts, slot_for(draft), seed=seed).gradient.values - truth for seed in range(12)]
    assert np.std(errors) == pytest.approx(2, rel=0.1)
    assert abs(np.mean(errors)) < 0.3


def weights(start, flat):
    return Weights(outcome="y", link="logit", start=start, trained=start.with_flat(np.asarray(flat, float)))


def test_an_input_with_few_patients_keeps_its_first_weight():
    values = values_of(np.random.default_rng(3), "logit", 400)
    values["flag"], values["y"] = np.arange(400) < 6, values["x"] + values["z"] / 2 + 3 * np.sin(np.arange(400)) > 0
    draft = weights(network_of(INPUTS), [0.5, 0.25, 0.3, 0])
    output, rules = examine(draft, cohort_of(values, "logit"), slot_for(draft))
    assert not rules
    assert output.learned == (True, True, False)
    assert output.shape == (3, 1)
    assert output.flat[2] == 0
    assert output.flat[:2] == pytest.approx([0.5, 0.25], abs=0.05)


def test_a_site_with_few_events_sends_no_model():
    values = values_of(np.random.default_rng(4), "logit", 400) | {"y": np.arange(400) < 8}
    draft = weights(network_of(INPUTS), [0, 0, 0, -3])
    assert examine(draft, cohort_of(values, "logit"), slot_for(draft)) == (None, {"too-few-patients"})


def test_wide_indicators_need_no_memory_for_every_patient():
    wide = Category(levels=tuple(map(str, range(250))))
    rows = Rows.of(dict.fromkeys("abcd", wide), dict.fromkeys("abcd", np.arange(30_000).astype(np.uint8) % 250))
    network = network_of(tuple(Level(variable=name, level=level) for name in "abcd" for level in wide.levels))
    tracemalloc.start()
    raw = network.with_flat(np.append(np.tile(np.arange(250.0), 4), 0)).raw(rows)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert np.array_equal(raw, 4.0 * rows.values["a"])
    assert peak < 30_000 * 1000 * 8 / 3
