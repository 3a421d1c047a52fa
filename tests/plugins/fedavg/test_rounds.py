"""The options, the rounds, and what the report says of the model."""

import json

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from tests.plugins.fedavg.driving import method_of, run
from tests.plugins.fedavg.studies import BINARY, STANDARD, regression, study_of
from wardgate import api
from wardgate.rehearsal.network import play
from wardgate_fedavg.method import FedAvg

THREE = (400, 300, 300)
SPLIT = {"validation": 0.2, "test": 0.2}


def shown(fit):
    return " ".join(block.to_bytes().decode() for block in fit.method.present(fit.result, {}))


@pytest.mark.parametrize(
    ("options", "says"),
    [
        ({"predictors": ("age", "y")}, "is the outcome"),
        ({"predictors": ("age", "age")}, "listed twice"),
        ({"hidden": (3,)}, "no hidden layers"),
        ({"model": "linear"}, "does not suit linear"),
        ({"algorithm": "consensus", "epochs": 3}, "epochs: this option would have no effect"),
        ({"model": "mlp", "ridge": 1}, "ridge: this option would have no effect"),
        ({"momentum": 0.5, "optimiser": "adam"}, "Mime Lite steps by"),
        ({"noniid": "penalty", "benchmark": "Site O"}, "Did you mean 'Site 0'"),
        ({"warm_start": (1.0,)}, "this model has 10 weights"),
    ],
)
def test_a_mistake_in_the_options_is_named(options, says):
    with pytest.raises(api.Refusal, match=says):
        method_of(*regression(0, "logistic"), **options).plan()


def wide(levels):
    return {"type": "category", "levels": [f"level {number}" for number in range(levels)]}


@pytest.mark.parametrize(
    ("variables", "options", "says"),
    [
        ({f"x{n}": wide(250) for n in range(40)} | {"y": BINARY}, {}, "10,001 weights"),
        ({"x": STANDARD, "y": wide(250)}, {"model": "multinomial"}, "250 levels"),
        ({"x": STANDARD, "y": BINARY}, {"model": "mlp", "hidden": [256] * 4}, "198,145 weights"),
        ({"x": wide(250), "z": wide(250), "y": BINARY}, {"algorithm": "consensus"}, "at most 300 inputs"),
    ],
)
def test_a_model_that_would_exhaust_a_site_is_refused_from_the_plan(variables, options, says):
    with pytest.raises(api.Refusal, match=says):
        method_of(study_of(variables, **options), ["A", "B", "C"]).plan()


@pytest.mark.parametrize("options", [{}, {"model": "mlp"}, {"momentum": 0.3}, {"noniid": "penalty"}])
def test_sites_get_the_same_plan_from_the_completed_options(options):
    method = method_of(*regression(0, "logistic", THREE, split=SPLIT), **options)
    given, plan = method.options, method.plan()
    assert method.options is given
    assert FedAvg(method.completed_options(), method.design).plan() == plan


def test_the_named_recipe_is_the_paper_s():
    found = method_of(*regression(0, "logistic"), recipe="fedmann").completed_options()
    assert (found.algorithm, found.optimiser, found.epochs, found.batch_size) == ("fedavg", "adam", 10, 64)


def test_training_stops_without_gain_and_goes_back_from_a_worse_model():
    def spoil(step, replies):
        for site, reply in replies.items() if step in (2, 3, 4) else ():
            sent = reply.outputs["weights"]
            layers = tuple(
                layer.replace(weights=-layer.weights) if step == 2 else layer.replace(bias=layer.bias + 3)
                for layer in sent.layers
            )
            replies[site] = reply.replace(outputs=reply.outputs | {"weights": sent.replace(layers=layers)})
        return replies

    fit = run(*regression(0, "logistic", (1500, 1500), split=SPLIT), epochs=2, tamper=spoil)
    assert (fit.result.stop, fit.result.chosen, len(fit.result.rounds)) == ("no-gain", 1, 4)
    assert np.array_equal(fit.done.model.models[0].flat, fit.result.rounds[0].weights)


def test_a_warm_start_is_used():
    case = regression(0, "logistic", THREE)
    first = run(*case)
    weights = tuple(first.method.summarise(first.result)["weights"])
    fit = run(*case, epochs=1, learning_rate=1e-4, max_rounds=1, warm_start=weights)
    assert fit.method.summarise(fit.result)["weights"] == pytest.approx(weights, abs=0.1, rel=0.1)


def test_sites_take_turns():
    fit = run(*regression(0, "logistic", (300,) * 4, split=SPLIT), epochs=1, participation=0.5, max_rounds=2)
    first, second = (set(one.sites) for one in fit.result.rounds)
    assert len(first) == len(second) == 2
    assert not first & second
    assert set(fit.asks[1].sites) == second


def test_misshapen_weights_are_refused_by_name():
    def misshape(step, replies):
        reply = replies["Site 1"]
        layers = (api.Layer(weights=np.zeros((1, 2)), bias=np.zeros(1)),)
        outputs = reply.outputs | {"weights": reply.outputs["weights"].replace(layers=layers)}
        return replies | {"Site 1": reply.replace(outputs=outputs)}

    fit = run(*regression(0, "logistic", THREE), epochs=1, max_rounds=1, tamper=misshape)
    assert fit.done.contributors == ["Site 0", "Site 2"]
    assert "Site 1 was left out of round 1" in shown(fit)


def test_a_site_refuses_weights_of_another_shape():
    fit = run(*regression(0, "logistic"), epochs=1, max_rounds=1)
    with pytest.raises(api.Refusal, match="do not fit the model"):
        fit.method.answer(fit.asks[0].task.replace(weights=np.zeros(3)), fit.sites["Site 0"])


@pytest.mark.parametrize("options", [{}, {"epochs": 1}])
def test_when_no_site_can_train_the_reasons_are_given(options):
    with pytest.raises(api.Refusal, match=r"No site could train.*too few"):
        run(*regression(0, "logistic", (9, 8)), **options)


@pytest.mark.parametrize("options", [{}, {"epochs": 2, "max_rounds": 2}], ids=["consensus", "fedavg"])
@pytest.mark.parametrize("sizes", [THREE, THREE[:2]], ids=["three sites", "two sites"])
def test_the_coefficients_give_the_saved_model_s_risks_and_a_thin_level_is_named(options, sizes):
    study, extracts = regression(0, "logistic", sizes)
    for extract in extracts.values():
        extract.values["stage"][:] = np.where(np.arange(len(extract.position)) < 1, 2, extract.values["stage"] > 0)
        extract.values["score"][:] = np.nan
        extract.values["age"][-40:] = np.nan
    fit = run(study, extracts, **options)
    found = {one["term"]: one["estimate"] for one in fit.method.summarise(fit.result)["coefficients"]}
    assert found["stage[III]"] is found["score"] is None
    assert abs(found["score[missing]"] or 0) < 1
    assert found["stage[II]"] > 0
    assert fit.done.model.unlearned == {"stage": ("III",)}
    assert "stage: III" in shown(fit)
    values = fit.rows().values
    terms = {"intercept": 1, "age": np.nan_to_num(values["age"], nan=60), "age[missing]": np.isnan(values["age"])}
    terms |= {"dose": values["dose"], "stage[II]": values["stage"] == 1, "score[missing]": 1}
    logits = sum(terms[term] * estimate for term, estimate in found.items() if estimate is not None)
    assert api.modelling.sigmoid(logits) == pytest.approx(fit.predict()[:, 1])


@pytest.mark.parametrize("sizes", [THREE, THREE[:2]], ids=["three sites", "two sites"])
def test_when_nobody_has_the_first_level_the_commonest_is_the_reference(sizes):
    study, extracts = regression(0, "logistic", sizes)
    for extract in extracts.values():
        extract.values["stage"][:] = 1 + (extract.values["stage"] > 0)
    fit = run(study, extracts)
    values = fit.rows().values
    design = np.column_stack([values["age"] / 10, values["dose"] / 100, values["score"], values["stage"] == 1])
    expected = LogisticRegression(C=1e9).fit(design, values["y"]).coef_[0, -1]
    found = {term["term"]: term["estimate"] for term in fit.method.summarise(fit.result)["coefficients"]}
    assert found["stage[II]"] == pytest.approx(expected, abs=0.1)
    assert found["stage[I]"] is None and "stage[III]" not in found and "II, against III" in shown(fit)
    assert fit.done.model.unlearned == {"stage": ("I",)}
    first, second, third = (
        fit.done.model.models[0].raw(fit.rows().with_values({"stage": np.full_like(values["stage"], code)}))
        for code in range(3)
    )
    assert first == pytest.approx(third) and second - third == pytest.approx(found["stage[II]"])
    beside = fit.method.compare(fit.result, fit.sites, {}).blocks[-1]
    assert float(beside.rows[-2][-1].replace("−", "-")) == pytest.approx(expected, abs=0.03)


def test_a_level_that_is_thin_at_every_site_is_learned_from_the_totals():
    study, extracts = regression(0, "logistic", (40,) * 12)
    for extract in extracts.values():
        extract.values["stage"][:] = np.where(np.arange(40) < 4, 2, extract.values["stage"] > 0)
        extract.values["y"][:] = np.where(np.arange(40) < 3, 1, np.arange(40) % 5 == 4)
    fit = run(study, extracts)
    assert not fit.done.model.unlearned
    assert fit.predict()[fit.rows().values["stage"] == 2, 1].mean() == pytest.approx(0.75, abs=0.07)


def test_a_network_trained_with_imputation_is_evaluated_as_it_is_used():
    study, extracts = regression(0, "logistic", (3000, 3000), correlation=0.8, split={"test": 0.6})
    for extract in extracts.values():
        extract.values["age"][::2] = np.nan
    fit = run(study, extracts, model="mlp", epochs=2, batch_size=64, max_rounds=1)
    assert fit.sites["Site 0"].kept.fills["age"].std() > 3
    as_used = roc_auc_score(fit.rows("test").values["y"], fit.predict(part="test")[:, 1])
    assert fit.result.final.auc().value == pytest.approx(as_used, abs=0.005)


def test_a_rehearsal_opens_with_a_material_difference_from_all_the_rows():
    study, extracts = regression(0, "logistic", (400, 150), split={"test": 0.3})
    extracts["Site 1"].values["y"][:] = 1
    fit = run(study, extracts, recipe="fedmann", max_rounds=2)
    assert list(fit.done.left_out) == ["Site 1"]
    first = fit.method.compare(fit.result, fit.sites, {}).blocks[0]
    assert (first.tone, "its mean chance" in first.text) == ("problem", True)


def test_the_paper_s_tables_and_the_non_iid_degree_are_shown():
    case = regression(0, "logistic", (500, 500, 500), shift=1.0, split={"test": 0.4})
    fit = run(*case, recipe="fedmann", epochs=2, max_rounds=2, noniid="penalty")
    assert fit.exchanges == 2
    assert fit.asks[1].task.degrees[fit.result.benchmark] == 0 < max(fit.asks[1].task.degrees.values())
    for title in ("Training site by test site", "Rounds by model", "Non-IID degree from", "Federated, equal weights"):
        assert title in shown(fit)


@pytest.mark.parametrize("model", ["linear", "mlp"])
def test_a_whole_study_repeats_under_its_seed(model, host):
    study, extracts = regression(0, "linear", (200, 100, 10), split=SPLIT, max_rounds=2)
    study = study.replace(analyses={"risk": study.analyses["risk"].replace(model=model)})
    first, second = (play(study, extracts, host=host).results.analyses["risk"] for _ in range(2))
    assert len(first.contributors) == 3
    assert json.dumps(first.summary) == json.dumps(second.summary)
