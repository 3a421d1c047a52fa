"""The models that each algorithm reaches, beside scikit-learn's on all the rows, and the papers' update rules."""

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor
from sklearn.metrics import roc_auc_score
from sklearn.neural_network import MLPClassifier

from tests.plugins.fedavg.driving import method_of, run
from tests.plugins.fedavg.studies import curved, fedmann_pair, regression
from wardgate import api
from wardgate.reading.extract import read_by_site
from wardgate.study.file import load_study
from wardgate.study.schema import Analysis
from wardgate_fedavg import local, training
from wardgate_fedavg.imputing import impute

SMALL_SITES = (400, 300, 200, 30, 12, 5, 1)


def reference(fit, model="logistic", sample_weight=None):
    """scikit-learn's unpenalised predictions for every training patient."""
    rows = fit.rows()
    design, outcomes = api.modelling.build(fit.layout.inputs, rows), rows.values["y"]
    if model in ("linear", "poisson"):
        regressor = LinearRegression() if model == "linear" else PoissonRegressor(alpha=0, tol=1e-9, max_iter=1000)
        return regressor.fit(design, outcomes).predict(design)[:, None]
    classifier = LogisticRegression(C=1e9, tol=1e-9, max_iter=1000)
    return classifier.fit(design, outcomes, sample_weight).predict_proba(design)


def gap(ours, theirs):
    """As a share of the spread of the predictions."""
    return np.sqrt(np.mean((ours - theirs) ** 2)) / theirs.std(axis=0).mean()


@pytest.mark.parametrize(
    ("model", "most"), [("logistic", 0.01), ("linear", 0.01), ("poisson", 0.01), ("multinomial", 0.2)]
)
def test_each_regression_reaches_scikit_learn_s_fit_with_every_site(model, most):
    fit = run(*regression(0, model, SMALL_SITES, shift=0.1), ridge=0)
    assert len(fit.done.contributors) == len(SMALL_SITES)
    assert gap(fit.predict(), reference(fit, model)) < most
    assert gap(fit.predict(fit.pooled()), reference(fit, model)) < 0.005


def test_logistic_regression_takes_three_exchanges():
    fit = run(*regression(1, "logistic", (1500, 900, 600, 20), shift=0.2))
    assert (fit.exchanges, fit.result.stop) == (3, "settled")
    assert np.abs(fit.predict() - reference(fit)).max() < 0.01


def test_predictors_that_are_missing_together_cost_no_exchange(shared):
    study = load_study(shared / "studies" / "stroke.toml")
    options = study.analyses["risk"].options
    study = study.replace(analyses={"risk": Analysis(method="fedavg", **options)})
    extracts = read_by_site(shared / "data" / "stroke.csv", study, "RXHEP")
    fit = run(study, extracts)
    rows = fit.rows()
    design = api.modelling.build(fit.layout.inputs, rows)
    risks = LogisticRegression(tol=1e-8, max_iter=1000).fit(design, rows.values["death"]).predict_proba(design)
    assert fit.exchanges == 3
    assert np.quantile(np.abs(fit.predict() - risks), 0.99) < 0.01


def test_a_small_repeat_study_is_fitted_from_the_sites_own_models():
    fit = run(*regression(1, "logistic", (400, 300, 200, 10)), repeat=2)
    assert [one.trainers for one in fit.result.rounds] == [0, 3, 3]
    assert len(fit.result.rounds[-1].sites) == 4
    assert gap(fit.predict(), reference(fit)) < 0.15


def test_two_sites_lose_little():
    fit = run(*fedmann_pair(0))
    assert not any(replies.totals for replies in fit.replies[:-1])
    assert fit.auc() > fit.auc(fit.pooled()) - 0.005


@pytest.mark.parametrize(
    "options", [{"recipe": "fedmann"}, {"proximal": 0.01}, {"momentum": 0.5}, {"noniid": "penalty"}]
)
def test_under_local_training_small_sites_train_through_the_total(options):
    fit = run(*regression(2, "logistic", SMALL_SITES), max_rounds=4, **options)
    assert len(fit.done.contributors) == len(SMALL_SITES)
    assert fit.result.rounds[-1].trainers in (3, 4)
    assert fit.predict()[:, 1].mean() == pytest.approx(fit.rows().values["y"].mean(), rel=0.02)
    assert np.corrcoef(fit.predict()[:, 1], reference(fit)[:, 1])[0, 1] > 0.8


def test_the_paper_s_recipe_trains_where_no_site_can_send_weights():
    fit = run(*regression(3, "logistic", (25,) * 24), recipe="fedmann", max_rounds=3)
    assert [one.trainers for one in fit.result.rounds] == [0, 0, 0]
    assert gap(fit.predict(), reference(fit)) < 0.3


def test_large_sites_send_no_total_and_both_weightings_come_from_their_weights():
    fit = run(*regression(4, "logistic", (600, 300, 200)), recipe="fedmann", max_rounds=2, missing="impute")
    assert not any(replies.totals for replies in fit.replies)
    sent = [reply.outputs["weights"] for reply in fit.replies[-1].values()]
    by_size = np.average([one.flat for one in sent], axis=0, weights=[one.patients for one in sent])
    assert fit.result.weights == pytest.approx(by_size, abs=1e-7)
    assert fit.result.rounds[-1].reweighted == pytest.approx(np.mean([one.flat for one in sent], axis=0), abs=1e-7)


def test_equal_weights_approach_the_fit_that_weighs_sites_equally():
    sizes = (6000, 1500, 1500)
    fit = run(*regression(5, "logistic", sizes, shift=1.0), weighting="equal", max_rounds=5, tolerance=0)
    equal = reference(fit, sample_weight=np.repeat(1 / np.array(sizes), sizes) * 3000)
    assert gap(fit.predict(), equal) < gap(fit.predict(), reference(fit))
    assert gap(fit.predict(), equal) < 0.1


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("sizes", [(2000, 1000, 500, 20, 3), (1500, 1500)], ids=["totals", "two sites"])
def test_a_network_learns_a_curved_truth_as_well_as_scikit_learn(sizes):
    fit = run(*curved(0, sizes), model="mlp", cross_evaluate=False)
    layout, train, test = fit.layout, fit.rows(), fit.rows("test")
    theirs = MLPClassifier(layout.hidden, solver="lbfgs", alpha=0.003 * len(train), random_state=0)
    risks = theirs.fit(api.modelling.build(layout.inputs, train), train.values["y"]).predict_proba(
        api.modelling.build(layout.inputs, test)
    )
    assert len(fit.done.contributors) == len(sizes)
    assert ("risk of a rare group" in str(fit.method.present(fit.result, {}))) == (len(sizes) == 2)
    assert fit.auc() > roc_auc_score(test.values["y"], risks[:, 1]) - 0.01 > 0.75


def test_a_network_keeps_the_effect_of_a_rare_level():
    study, extracts = regression(0, "logistic", (5000, 4000, 3000))
    rng = np.random.default_rng(0)
    for extract in extracts.values():
        is_rare = rng.random(len(extract.position)) < 0.012
        extract.values["stage"][:] = np.where(is_rare, 2, extract.values["stage"] > 0)
        extract.values["y"][:] = rng.random(len(is_rare)) < api.modelling.sigmoid(
            extract.values["score"] - 2.6 + 3 * is_rare
        )
    fit = run(study, extracts, model="mlp")
    values, risks = fit.rows().values, fit.predict()[:, 1]
    assert risks[values["stage"] == 2].mean() == pytest.approx(values["y"][values["stage"] == 2].mean(), abs=0.06)


@pytest.mark.parametrize(
    ("options", "added"),
    [
        ({"proximal": 0.7}, lambda weights, start, penalised: 0.7 * (weights - start)),
        ({"noniid": "penalty", "noniid_strength": 2}, lambda weights, start, penalised: 0.5 * weights * penalised),
        ({"noniid": "proximal", "noniid_strength": 2}, lambda weights, start, penalised: 0.5 * (weights - start)),
        ({"momentum": 0.6}, lambda weights, start, penalised: 0),
    ],
    ids=["FedProx", "non-IID penalty", "non-IID proximal", "Mime Lite"],
)
def test_local_steps_follow_each_paper_s_rule(options, added):
    study, extracts = regression(6, "logistic", (100,))
    layout = method_of(study, extracts, optimiser="sgd", epochs=3, batch_size=100, weight_decay=0, **options).layout
    rows, rng = api.Rows.of(layout.design.variables, extracts["Site 0"].values), np.random.default_rng(0)
    start, momentum, beta = *rng.normal(0, 0.3, (2, layout.size)), options.get("momentum", 0)
    design, expected = np.column_stack([api.modelling.build(layout.inputs, rows), np.ones(100)]), start
    for _ in range(3):
        gradient = design.T @ (api.modelling.sigmoid(design @ expected) - rows.values["y"]) / 100
        expected = expected - 0.1 * ((1 - beta) * gradient + beta * momentum + added(expected, start, layout.penalised))
    steps = local.local_training(layout, rows, degree=0.25, momentum=momentum if beta else None)
    assert local.train(layout, rows, start, steps, rng) == pytest.approx(expected)


def test_a_network_trains_as_torch_s_own_modules_and_adam_do():
    import torch

    study, extracts = regression(6, "logistic", (100,))
    options = {"recipe": "fedmann", "hidden": (4,), "epochs": 20, "batch_size": 100, "weight_decay": 0.1}
    layout = method_of(study, extracts, model="mlp", **options).layout
    rows, start = api.Rows.of(layout.design.variables, extracts["Site 0"].values), layout.first_weights()
    first, second = torch.nn.Linear(len(layout.inputs), 4).double(), torch.nn.Linear(4, 1).double()
    for module, layer in zip((first, second), layout.network(start).layers, strict=True):
        module.load_state_dict({"weight": torch.tensor(layer.weights), "bias": torch.tensor(layer.bias)})
    decayed = {"params": [first.weight, second.weight], "weight_decay": 0.1}
    optimiser = torch.optim.Adam([decayed, {"params": [first.bias, second.bias]}], lr=0.01)
    x, y = torch.tensor(api.modelling.build(layout.inputs, rows)), torch.tensor(layout.targets(rows))
    for _ in range(20):
        optimiser.zero_grad()
        torch.nn.BCEWithLogitsLoss()(second(first(x).relu()), y).backward()
        optimiser.step()
    ours = layout.network(local.alone(layout, rows, np.random.default_rng(0)))
    assert ours.raw(rows).ravel() == pytest.approx(second(first(x).relu()).detach().numpy().ravel())


def test_wide_inputs_train_alike_without_a_dense_table(monkeypatch):
    study, extracts = regression(7, "logistic", (100,))
    layout = method_of(study, extracts, epochs=2).layout
    rows = api.Rows.of(layout.design.variables, extracts["Site 0"].values)
    dense = local.alone(layout, rows, np.random.default_rng(0))
    monkeypatch.setattr(local, "MAX_DENSE_CELLS", 0)
    assert local.alone(layout, rows, np.random.default_rng(0)) == pytest.approx(dense)


def test_the_pooled_fit_has_every_row_of_a_table_that_is_too_large_to_hold(monkeypatch):
    fit = run(*regression(7, "logistic", (300, 200, 100), shift=0.5), ridge=0)
    monkeypatch.setattr(local, "MAX_DENSE_CELLS", 1000)
    monkeypatch.setattr(training, "CHUNK_CELLS", 1000)
    assert gap(fit.predict(fit.pooled()), reference(fit)) < 0.005


def test_chained_imputation_uses_the_other_predictors():
    study, extracts = regression(8, "logistic", correlation=0.9)
    layout, values = method_of(study, extracts, recipe="fedmann", missing="impute").layout, extracts["Site 0"].values
    ages, stages = values["age"][:100].copy(), values["stage"][100:200].copy()
    values["age"][:100], values["stage"][100:200] = np.nan, 3
    fills = impute(layout, api.Rows.of(layout.design.variables, values), 11)
    assert np.corrcoef(fills["age"], ages)[0, 1] > 0.85
    assert np.mean(fills["stage"] == stages) > 0.6


@pytest.mark.parametrize("hidden", [(2,), (4, 3, 3)])
def test_a_network_trained_at_two_sites_neither_dies_nor_runs_away(hidden):
    fit = run(*fedmann_pair(1), 1, model="mlp", hidden=hidden, max_rounds=2)
    train, test = (api.modelling.build(fit.layout.inputs, fit.rows(part)) for part in ("train", "test"))
    scores = LogisticRegression().fit(train, fit.rows().values["y"]).decision_function(test)
    assert min(fit.auc(), fit.auc(fit.pooled())) > roc_auc_score(fit.rows("test").values["y"], scores) - 0.03
    assert np.abs(fit.asks[1].task.weights).max() < 10
