"""Figures from the gate's noisy sums, against those from all the rows."""

import json

import numpy as np
import pytest
from sklearn import metrics

from tests.support.scoring import dealt, evaluate, held_out, linear, model, patients, scores
from wardgate import api
from wardgate.api import evaluation as ev

SHARES = (0.89, 0.11)


def assert_near(noisy, exact):
    assert 0 < noisy.noise < 0.1 * max(abs(exact), 0.5)
    assert noisy.value == pytest.approx(exact, abs=3.5 * noisy.noise)


def test_every_site_counts_however_small():
    values = patients(np.random.default_rng(0), 2800)
    cohorts = dealt(values, 70)
    cohorts.append(held_out(patients(np.random.default_rng(1), 5), part="train"))
    draft = scores("a", "b", "c", shares=SHARES, thresholds=(0.2,))
    evaluation, design = evaluate(draft, cohorts)
    found, exact = evaluation.sets["held_out"], ev.local(draft, held_out(values))
    assert (found.sites, found.is_total, len(evaluation.withheld)) == (71, True, 71)
    for result in exact.results:
        ours = found.result(result.model, result.level)
        for name, figure in result.figures.items():
            assert_near(ours.figures[name], figure.value)
        if result.level:
            for name, rate in result.thresholds["0.2"].rates.items():
                assert_near(ours.thresholds["0.2"].rates[name], rate.value)
            for name, error in (("roc", 0.05), ("net_benefit", 0.01), ("calibration", 0.06)):
                curve = result.curves[name]
                at = np.array(curve.x[10:-5])
                assert np.interp(at, ours.curves[name].x, ours.curves[name].y) == pytest.approx(
                    curve.y[10:-5], abs=error
                )
    shown = ev.blocks(evaluation, design, own=1)
    assert [block.kind for block in shown if block.place == "finding"] == ["text", "table", "figure"]
    assert not any("withheld" in block.model_dump_json() for block in shown)
    assert ev.Evaluation.from_bytes(evaluation.to_bytes()) == evaluation


@pytest.mark.parametrize(("size", "draws"), [(165, 120), (2800, 40)])
def test_intervals_cover_and_state_their_noise(size, draws):
    many = patients(np.random.default_rng(0), 400_000)
    first, second = (metrics.roc_auc_score(many["y"], many[name]) for name in "ab")
    covered, errors = [], []
    for seed in range(draws):
        values = patients(np.random.default_rng(seed + 1), size)
        evaluation, _ = evaluate(scores("a", "b", shares=SHARES, detail="brief"), [held_out(values)], seed=seed)
        if auc := evaluation.auc():
            gap = evaluation.figure("difference", 1, 1)
            covered.append((auc.low <= first <= auc.high, gap.low <= first - second <= gap.high))
            errors.append((auc.value - metrics.roc_auc_score(values["y"], values["a"])) / auc.noise)
    assert len(errors) > 0.7 * draws
    assert np.mean(covered, axis=0).min() >= 0.9
    assert np.sqrt(np.mean(np.square(errors))) == pytest.approx(1, abs=0.3)


def test_a_threshold_beside_a_risk_that_many_share():
    rng = np.random.default_rng(0)
    a = rng.choice([-3.0, -1.4, 0.5], 20_000)
    y = (rng.random(len(a)) < api.modelling.sigmoid(a)).astype(int)
    evaluation, _ = evaluate(
        scores("a", shares=(0.7, 0.3), thresholds=(0.2,)), dealt({"a": a, "y": y}, 3), by_site=False
    )
    rates = evaluation.sets["held_out"].result(0, 1).thresholds["0.2"].rates
    assert_near(rates["sensitivity"], metrics.recall_score(y, a > 0))
    assert_near(rates["specificity"], metrics.recall_score(y, a > 0, pos_label=0))


@pytest.mark.parametrize("external", [(5,), (3, 4, 5)])
def test_external_sites_are_kept_apart(external):
    rng = np.random.default_rng(0)
    sites = [patients(rng, 1500) for _ in range(6)]
    for at in external:
        sites[at]["a"] *= -1
    evaluation, design = evaluate(scores("a", shares=SHARES, spread=2), [*map(held_out, sites)], external=external)
    for name, chosen in (("held_out", range(external[0])), ("external", external)):
        y, a = (np.concatenate([sites[at][column] for at in chosen]) for column in "ya")
        assert_near(evaluation.auc(among=name), metrics.roc_auc_score(y, a))
        assert (evaluation.sets[name].sites, evaluation.sets[name].is_total) == (len(chosen), len(chosen) >= 3)
    assert list(ev.summary(evaluation, design)["evaluation"]["sets"]) == ["held_out", "external"]


@pytest.mark.parametrize("sites", [2, 3])
def test_the_first_model_stands_in_for_one_that_a_site_lacks(sites):
    values = patients(np.random.default_rng(0), 9000)
    values["b"] = -5.2 - values["a"]
    drafts = [scores("a", "b" if at else None, shares=SHARES) for at in range(sites)]
    evaluation, _ = evaluate(drafts, dealt(values, sites))
    mixed = np.where(np.arange(9000) % sites, values["b"], values["a"])
    assert_near(evaluation.auc(1), metrics.roc_auc_score(values["y"], mixed))
    assert evaluation.site_auc("site 0000", 1) is None


def test_the_loss_that_a_stop_rule_reads():
    values = patients(np.random.default_rng(0), 3000)
    draft = scores("a", model("a", 0.9), detail="loss", part="validation")
    evaluation, _ = evaluate(draft, dealt(values, 4, part="validation"), by_site=False)
    latest, best = (metrics.log_loss(values["y"], api.modelling.sigmoid(weight * values["a"])) for weight in (1, 0.9))
    assert not evaluation.sites
    assert_near(evaluation.figure("loss"), latest)
    assert_near(evaluation.loss_difference(), best - latest)


@pytest.mark.parametrize("ordered", [True, False])
def test_an_outcome_of_three_levels(ordered):
    rng = np.random.default_rng(0)
    a = rng.normal(size=6000)
    y = np.digitize(a + rng.logistic(size=6000), [-0.5, 1])
    models = (linear("a", 1, 0.5), linear("a", 1, -1)) if ordered else (linear("a", [-0.7, 0, 0.7], [0, 0, 0]),)
    predictor = api.Predictor(outcome="y", link="logit" if ordered else "softmax", models=models)
    outcome = api.Category(levels=("low", "middle", "high"), ordered=ordered)
    evaluation, design = evaluate(scores(predictor, shares=(4, 3, 3)), dealt({"a": a, "y": y}, 3, outcome=outcome))
    chances = predictor.predict(api.Rows.of(design.variables, {"a": a, "y": y}))
    for level in range(ordered, 3):
        events, risks = (y >= level, chances[:, level:].sum(axis=1)) if ordered else (y == level, chances[:, level])
        assert_near(evaluation.auc(0, level), metrics.roc_auc_score(events, risks))
    assert_near(evaluation.figure("loss"), metrics.log_loss(y, chances))
    assert_near(evaluation.figure("accuracy"), metrics.accuracy_score(y, chances.argmax(axis=1)))
    assert len(ev.blocks(evaluation, design)[2].panels) >= 4


@pytest.mark.parametrize("link", ["identity", "log"])
def test_a_number_and_a_count(link):
    rng = np.random.default_rng(0)
    a = rng.normal(0, 0.5, 9000)
    means = np.exp(a + 2) if link == "log" else 50 + 25 * a / 2
    y = rng.poisson(means) if link == "log" else means + rng.normal(0, 6, 9000)
    draft = scores(model("a", 1, 2, link) if link == "log" else model("a", 0.5, 0, link))
    evaluation, design = evaluate(draft, dealt({"a": a, "y": y}, 3, outcome=api.Number(range=(0, 100))))
    error = metrics.mean_squared_error(y, means)
    assert_near(evaluation.figure("mse"), np.sqrt(error))
    assert_near(evaluation.figure("mean_prediction"), means.mean())
    assert_near(
        evaluation.figure("loss"), metrics.mean_poisson_deviance(y, means) / 2 if link == "log" else error / 625
    )
    errors = ev.summary(evaluation, design)["test_error"]
    assert list(errors.values()) == pytest.approx([np.sqrt(error)] * 3, rel=0.2)
    assert ev.blocks(evaluation, design)[1].title.startswith("Root mean squared error")


def test_the_names_in_results_json_and_no_count_under_k():
    values = patients(np.random.default_rng(0), 3000)
    evaluation, design = evaluate(scores("a", "b", shares=SHARES, thresholds=(0.01, 0.9)), dealt(values, 3))
    found = json.loads(json.dumps(ev.summary(evaluation, design), allow_nan=False))
    assert list(found["test_auc"]) == list(found["test_error"]) == list(design.sites)
    names = {"auc", "difference", "pr_auc", "brier", "mean_prediction", "intercept", "slope", "half", "youden", "bins"}
    for entries in (found["evaluation"]["sets"]["held_out"], *found["evaluation"]["sites"].values()):
        entry = entries["Model 1"]["yes"]
        assert entry.keys() >= names
        assert entries["Model 1"]["overall"].keys() == {"loss", "accuracy"}
        assert entry["0.9"]["true_positive"] is None
        assert min(min(group["events"], group["patients"] - group["events"]) for group in entry["bins"]) >= 10
    assert found["evaluation"]["sets"]["held_out"]["Model 0"]["yes"]["heterogeneity"]["auc"]["sites"] == 3


def test_a_total_with_few_events_shows_no_auc_and_says_why():
    values = patients(np.random.default_rng(0), 300, mean=-6)
    evaluation, design = evaluate(scores("a", shares=SHARES), dealt(values, 3))
    assert (evaluation.auc(), evaluation.sets, evaluation.sites) == (None, {}, {})
    assert "too few" in ev.blocks(evaluation, design)[0].text


def test_an_evaluation_of_format_1_still_parses():
    auc = {"value": 0.8, "low": 0.7, "high": 0.9, "se": 0.05, "step": 0.002}
    table = {"threshold": 0.5, "true_positive": 20, "false_positive": 11, "false_negative": 12, "true_negative": 57}
    bins = [{"start": 0.0, "risk": 0.3, "patients": 100, "events": 32}]
    result = {"model": 0, "level": 1, "figures": {"auc": auc}, "tables": {"half": table}, "bins": bins}
    site = {"format": 1, "kind": "scores", "part": "test", "outcome": "y", "baseline": None, "interval": "delong"}
    site |= {"patients": 100, "at_risk": {"1": 100}, "events": {"1": 30}, "scaling": None}
    site["sheets"] = [result | {"withheld": {"slope": "singles-out"}}]
    stored = {"names": ["Federated"], "sites": {"North": site}, "withheld": {"South": "too-few-patients"}}
    assert ev.Evaluation.from_bytes(json.dumps(stored).encode()).site_auc("North").value == 0.8


@pytest.mark.parametrize(("weight", "absent"), [(0.01, {"auc", "slope"}), (15, {"intercept", "slope"})])
def test_figures_that_the_grid_cannot_resolve_are_left_out(weight, absent):
    values = patients(np.random.default_rng(0), 9000, mean=0)
    evaluation, design = evaluate(scores(model("a", weight), shares=(1, 1)), [held_out(values)])
    assert {name for name in ("auc", "intercept", "slope") if not evaluation.figure(name, 0, 1)} == absent
    brier = metrics.brier_score_loss(values["y"], api.modelling.sigmoid(weight * values["a"]))
    assert evaluation.figure("brier", 0, 1).value == pytest.approx(brier, abs=0.003)
    assert ev.blocks(evaluation, design)
