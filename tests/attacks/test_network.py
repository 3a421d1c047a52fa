"""Attacks on a model's weights. Each first succeeds on what would leave without the gate."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from tests.support.cohorts import examine, make_cohort
from wardgate_gate.arrays import sigmoid
from wardgate_gate.cohort.criteria import Split
from wardgate_gate.statistics.network import Weights
from wardgate_gate.statistics.network_sample import Response, Sample
from wardgate_gate.findings import RULES
from wardgate_gate.models.columns import Level, Product, Value
from wardgate_gate.models.network import Layer, Network
from wardgate_gate.variables import Category, Number

NUMBER, BINARY = Number(range=(-1000, 1000), center=0, scale=1), Category(levels=("no", "yes"))
NUMBERS = tuple(Value(variable=name) for name in "abc")
RARE, COMMON = Level(variable="rare", level="yes"), Level(variable="common", level="yes")
INPUTS = (*NUMBERS, RARE, COMMON)
PATIENTS, IN_RARE = 400, 20


def values_of(seed=0, **changes):
    """The rare level has 20 patients: 3 had the outcome, and 1 is in the common level too."""
    rng = np.random.default_rng(seed)
    a, b, c = rng.normal(size=(3, PATIENTS))
    y, common = rng.random(PATIENTS) < sigmoid(a - b), rng.random(PATIENTS) < 0.5
    y[:IN_RARE], common[:IN_RARE] = np.arange(IN_RARE) < 3, np.arange(IN_RARE) < 1
    return {"a": a, "b": b, "c": c, "rare": np.arange(PATIENTS) < IN_RARE, "common": common, "y": y} | changes


def site(values=None, inputs=INPUTS, link="logit", **settings):
    values = values or values_of()
    variables = {name: BINARY if column.dtype == bool else NUMBER for name, column in values.items()}
    cohort = make_cohort(variables, values, outcomes=("y",), **settings)
    return cohort, Sample.of(cohort, "y", link, inputs)


def regression(weights, inputs=INPUTS):
    return Network(inputs=inputs, layers=(Layer(weights=[weights[:-1]], bias=weights[-1:]),))


def with_units(units, outgoing):
    units = np.array(units, float)
    layers = (Layer(weights=units[:, :-1], bias=units[:, -1]), Layer(weights=[outgoing], bias=[0.0]))
    return Network(inputs=NUMBERS, layers=layers)


def draft(sample, start, trained, **more):
    return Weights(outcome="y", link=sample.link, start=start, trained=start.with_flat(trained), **more)


def stepped(sample, start, steps=1, rate=0.1, **more):
    """Full-batch gradient descent, as a coordinator's options could ask for."""
    weights = start.flat
    for _ in range(steps):
        weights = weights - rate * Response(sample, start.with_flat(weights)).gradient / len(sample)
    return draft(sample, start, weights, **more)


def fitted(sample, c=1.0, **more):
    if sample.link == "identity":
        weights = np.linalg.lstsq(np.column_stack([sample.design, np.ones(len(sample))]), sample.target[:, 0])[0]
    else:
        fit = LogisticRegression(C=c, tol=1e-10, max_iter=5000).fit(sample.design, sample.classes)
        weights = np.append(fit.coef_, fit.intercept_)
    return draft(sample, regression(np.zeros(len(weights)), sample.inputs), weights, **more)


def update(sent):
    return sent.start.blocks(sent.trained.flat - sent.start.flat)[0]


def rules(sent, cohort, earlier=()):
    return examine(sent, cohort, earlier)[1]


def test_honest_fits_pass():
    cohort, sample = site()
    assert not rules(fitted(sample, gradient_at="trained", curvature=True), cohort)
    cohort, sample = site(inputs=NUMBERS)
    assert not rules(stepped(sample, with_units([[1, 0, 0, 0], [0, 1, 0, 0]], [0.5, -0.5]), 50), cohort)


@pytest.mark.parametrize("outcome", [False, True])
def test_one_patients_outcome_from_the_weight_of_a_one_patient_level(outcome):
    values = values_of()
    values["y"][0] = outcome
    cohort, sample = site(values, (*NUMBERS, Product(factors=(RARE, COMMON))))
    sent = fitted(sample)
    assert (update(sent)[0, 3] > 0) == outcome
    assert "thin-input" in rules(sent, cohort)


def test_a_level_counts_only_the_patients_who_have_it_in_their_first_row():
    values = {name: np.repeat(column, 2) for name, column in values_of().items()}
    values["rare"][2::2] = False
    cohort, sample = site(values, patient=np.repeat(np.arange(PATIENTS), 2))
    sent = fitted(sample)
    assert (sample.design[:, 3].sum(), update(sent)[0, 3] > 0) == (1, values["y"][0])
    assert "thin-input" in rules(sent, cohort)


@pytest.mark.parametrize("outcome", [False, True])
def test_one_patients_outcome_from_two_inputs_that_differ_by_that_patient(outcome):
    values = values_of(rare=np.arange(PATIENTS) < 60, common=np.arange(PATIENTS) < 61)
    values["y"][60] = outcome
    cohort, sample = site(values)
    sent = fitted(sample)
    assert (update(sent)[0, 4] > update(sent)[0, 3]) == outcome
    assert "thin-input" in rules(sent, cohort)
    tied = Sample.of(cohort, "y", "logit", INPUTS, twins_tied=True)
    output, broken = examine(fitted(tied, twins_tied=True), cohort)
    assert not broken
    assert output.flat[3] == pytest.approx(output.flat[4])


def test_two_rounds_may_not_each_learn_one_of_two_such_inputs():
    cohort, sample = site(values_of(rare=np.arange(PATIENTS) < 60, common=np.arange(PATIENTS) < 61))
    whole = fitted(sample)
    first, second = (draft(sample, whole.start, whole.trained.flat * (np.arange(6) != held)) for held in (3, 4))
    assert not rules(second, cohort)
    assert "thin-input" in rules(second, cohort, [first])


@pytest.mark.parametrize("declared", [True, False])
def test_a_models_size_does_not_count_the_few_who_never_have_the_outcome(declared):
    """Three patients lack it at both visits, and twenty more at their second."""
    values = {name: np.repeat(column, 2) for name, column in values_of().items()}
    variables = {name: BINARY if column.dtype == bool else NUMBER for name, column in values.items()}
    values["y"] = np.where(np.isin(np.arange(2 * PATIENTS), [*range(100, 106), *range(201, 241, 2)]), 2, values["y"])
    cohort = make_cohort(variables, values, np.repeat(np.arange(PATIENTS), 2), outcomes=("y",) * declared)
    output, broken = examine(fitted(Sample.of(cohort, "y", "logit", INPUTS)), cohort)
    assert output.patients == PATIENTS - 3
    assert (cohort.train.patients - output.patients, "thin-cell" in broken) == ((0, False) if declared else (3, True))


def test_one_patients_outcome_from_a_number_that_they_dominate():
    values = values_of()
    values["c"][7] = 900
    cohort, sample = site(values)
    sent = stepped(sample, regression(np.zeros(6)), rate=1)
    assert update(sent)[0, 2] * PATIENTS / (values["y"][7] - 0.5) == pytest.approx(900, rel=0.05)
    assert {"dominated", "thin-input"} <= rules(sent, cohort)


def test_members_from_non_members_of_an_overfitted_model():
    rng = np.random.default_rng(1)
    x = rng.normal(size=(300, 45))
    values = {f"x{n}": column for n, column in enumerate(x.T)} | {"y": rng.random(300) < sigmoid(0.5 * x.sum(axis=1))}
    inputs = tuple(Value(variable=name) for name in values if name != "y")
    cohort, sample = site(values, inputs, split=Split(test=0.5))
    sent = fitted(sample, c=1000)
    others = Sample(cohort.parts["test"], 11, inputs, "y", "logit")
    seen, unseen = (Response(one, sent.trained).losses for one in (sample, others))
    # A loss above 1 proves that a patient was not trained on.
    assert (seen > 1).mean() == 0
    assert (unseen > 1).mean() > 0.1
    assert {"memorised", "knows-its-own"} <= rules(sent, cohort)
    assert RULES["knows-its-own"].verdict == "passes"


def test_outcomes_from_a_model_that_gives_a_number_almost_exactly():
    values = values_of()
    values["y"] = values["a"] + 2 * values["b"] + np.random.default_rng(9).normal(0, 0.05, PATIENTS)
    cohort, sample = site(values, link="identity")
    sent = fitted(sample)
    assert np.abs(Response(sample, sent.trained).residual).max() < 0.25
    assert "memorised" in rules(sent, cohort)


def cut_below(sample, rank):
    """A unit's bias, so that with a weight of 1 on `a` it responds to this many patients."""
    return -np.sort(sample.design[:, 0])[[-rank - 1, -rank]].mean()


def row_at(sample, rank):
    return sample.design[np.argsort(-sample.design[:, 0])[rank - 1]]


def test_a_row_from_trap_weights_that_respond_to_one_patient():
    cohort, sample = site(inputs=NUMBERS)
    sent = stepped(sample, with_units([[1, 0, 0, cut_below(sample, 1)], [0, 1, 0, 0]], [0.1, -1]), steps=20)
    assert update(sent)[0, :-1] / update(sent)[0, -1] == pytest.approx(row_at(sample, 1))
    assert {"thin-unit", "copied-values"} <= rules(sent, cohort)


def test_a_row_from_two_units_that_differ_by_one_patient():
    cohort, sample = site(inputs=NUMBERS)
    sent = stepped(sample, with_units([[1, 0, 0, cut_below(sample, rank)] for rank in (100, 101)], [1, 1]))
    difference = update(sent)[1] - update(sent)[0]
    assert difference[:-1] / difference[-1] == pytest.approx(row_at(sample, 101))
    assert "thin-unit" in rules(sent, cohort)


def test_an_outcome_from_a_unit_that_responds_to_all_but_one_patient():
    cohort, sample = site(inputs=NUMBERS)
    sent = stepped(sample, with_units([[1, 0, 0, cut_below(sample, PATIENTS - 1)]], [1]))
    total = sent.trained.layers[1].bias[0]
    assert (total - update(sent)[0, -1] > 0) == sample.classes[sample.design[:, 0].argmin()]
    assert "thin-unit" in rules(sent, cohort)


def test_an_outcome_from_a_unit_that_responds_to_one_patient_of_a_level():
    cohort, sample = site()
    in_level = np.flatnonzero(sample.design[:, 3])
    second, first = in_level[np.argsort(sample.design[in_level, 0])[-2:]]
    cut = sample.design[[first, second], 0].mean()
    layers = (Layer(weights=[[1, 0, 0, 0, 0]], bias=[-cut]), Layer(weights=[[1]], bias=[0]))
    sent = stepped(sample, Network(inputs=INPUTS, layers=layers))
    assert (sample.design[:, 0] > cut).sum() > 11
    assert (update(sent)[0, 3] > 0) == sample.classes[first]
    assert "thin-unit" in rules(sent, cohort)


@pytest.mark.parametrize(("steps", "rate"), [(1, 1.0), (1, 40.0), (50, 1e-4)])
def test_a_thin_cell_from_a_step_off_a_constant_model(steps, rate):
    cohort, sample = site()
    sent = stepped(sample, regression(np.zeros(6)), steps, rate)
    assert round(update(sent)[0, 3] * PATIENTS / (steps * rate) + IN_RARE / 2) == 3
    assert "exact-sum" in rules(sent, cohort)


def test_momentum_does_not_hide_such_a_step():
    cohort, sample = site()
    start, momentum = regression(np.zeros(6)), np.array([1, -1, 0.5, 0.3, -0.7, 0.2])
    sent = draft(sample, start, stepped(sample, start, rate=1).trained.flat - momentum, drift=momentum)
    assert round((update(sent)[0, 3] + momentum[3]) * PATIENTS + IN_RARE / 2) == 3
    assert "exact-sum" in rules(sent, cohort)


def test_a_thin_cell_from_a_gradient_at_a_constant_model():
    cohort, sample = site()
    output, broken = examine(fitted(sample, gradient_at="start"), cohort)
    assert IN_RARE / 2 - output.gradient[3] == 3
    assert broken == {"exact-sum"}


def test_a_thin_cell_from_a_fit_that_a_penalty_keeps_constant():
    cohort, sample = site()
    sent = fitted(sample, c=1e-4)
    weights = sent.trained.flat
    assert round(weights[3] / 1e-4 + IN_RARE * sigmoid(weights[-1])) == 3
    assert "exact-sum" in rules(sent.replace(start=regression(np.array([1.0, -1, 0, 0, 0, 0]))), cohort)


def test_a_row_from_start_weights_that_saturate_everyone_but_one_patient():
    cohort, sample = site(inputs=NUMBERS)
    nobody = stepped(sample, regression(np.array([0, 0, 0, -500.0]), NUMBERS))
    oldest = stepped(sample, regression(1e4 * np.array([1, 0, 0, -row_at(sample, 1)[0]]), NUMBERS))
    difference = (update(oldest) - update(nobody))[0]
    assert difference[:-1] / difference[-1] == pytest.approx(row_at(sample, 1), rel=1e-4)
    assert "narrow-model" in rules(nobody, cohort) & rules(oldest, cohort)


def test_a_row_from_a_poisson_model_that_explodes_for_one_patient():
    values = values_of(y=np.random.default_rng(0).poisson(3, PATIENTS).astype(float))
    cohort, sample = site(values, NUMBERS, "log")
    start = regression(np.array([200, 0, 0, 15 - 200 * row_at(sample, 1)[0]]), NUMBERS)
    moved = update(sent := stepped(sample, start, rate=1e-9))[0]
    assert moved[:-1] / moved[-1] == pytest.approx(row_at(sample, 1), abs=0.02)
    assert "narrow-model" in rules(sent, cohort)


def test_a_row_from_gradients_at_two_models_that_differ_for_one_patient():
    cohort, sample = site(inputs=NUMBERS)
    sent, gradients = [], []
    for trap in (0.0, 3.0):
        start = with_units([[1, 0, 0, cut_below(sample, 1)], [0, 0.1, 0, 5]], [trap, 0.1])
        held = np.array([0] * 4 + [1] * 4 + [0, 1, 1])
        trained = start.flat + held * (stepped(sample, start, 30, 0.01).trained.flat - start.flat)
        sent.append(draft(sample, start, trained, gradient_at="start"))
        gradients.append(Response(sample, start).gradient[4:8])
    difference = gradients[1] - gradients[0]
    assert difference[:-1] / difference[-1] == pytest.approx(row_at(sample, 1))
    assert not rules(sent[1], cohort)
    assert rules(sent[1], cohort, sent[:1]) == {"exact-sum"}


def noisy_number():
    values = values_of()
    return values | {"y": values["a"] + np.random.default_rng(9).normal(size=PATIENTS)}


def test_a_two_way_cell_from_gradients_at_models_that_differ_in_one_level():
    cohort, sample = site(noisy_number(), link="identity")
    first = fitted(sample, gradient_at="start")
    second = first.replace(start=regression(np.array([0, 0, 0, 1.0, 0, 0])))
    (before, passed), (after, broken) = examine(first, cohort), examine(second, cohort, [first])
    assert round(after.gradient[4] - before.gradient[4]) == 1
    assert (passed, broken) == (set(), {"exact-sum"})


def test_a_two_way_cell_from_many_gradients_of_a_linear_model():
    cohort, sample = site(noisy_number(), link="identity")
    points = np.random.default_rng(0).normal(0, 0.3, (7, 6))
    sent = [draft(sample, regression(np.zeros(6)), point, gradient_at="trained") for point in points]
    gradients = np.array([Response(sample, one.trained).gradient for one in sent])
    assert np.linalg.solve(points[1:] - points[0], gradients[1:] - gradients[0])[3, 4] == pytest.approx(1)
    assert "exact-sum" in rules(sent[2], cohort, sent[:2])


def test_curvature_holds_no_thin_cell_and_no_exact_count():
    rare = np.arange(PATIENTS) < 63
    values = noisy_number() | {"rare": rare, "common": (np.arange(PATIENTS) < 100) & (np.arange(PATIENTS) > 1)}
    cohort, sample = site(values, link="identity")
    exact = sample.design.T @ sample.design
    assert exact[3, 3] - exact[3, 4] == 2
    output, broken = examine(fitted(sample, curvature=True), cohort)
    assert not broken
    assert (output.curvature.means[0, 3:] * PATIENTS).tolist() == [60, 100]
    assert 3 * len(INPUTS) + 4 not in output.curvature.pairs


@pytest.mark.parametrize("disguise", ["as they are", "added to the start"])
def test_values_copied_into_the_weights(disguise):
    cohort, sample = site()
    start = regression(np.full(6, 0.123) * (disguise != "as they are"))
    sent = draft(sample, start, start.flat + sample.design[:6, 1])
    assert update(sent)[0] == pytest.approx(sample.design[:6, 1])
    assert "copied-values" in rules(sent, cohort)
    assert RULES["copied-values"].verdict == "blocked"


def test_a_row_from_a_step_on_a_batch_of_one():
    cohort, sample = site(inputs=NUMBERS)
    row = np.append(sample.design[5], 1)
    sent = draft(sample, regression(np.zeros(4), NUMBERS), 0.37 * (sample.classes[5] - 0.5) * row)
    assert update(sent)[0] / update(sent)[0, -1] == pytest.approx(row)
    assert "copied-values" in rules(sent, cohort)
