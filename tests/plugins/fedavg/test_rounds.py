"""Options, turns, the stop rule, bad replies, bad tasks, and what is shown."""

import json
from dataclasses import replace

import numpy as np
import pytest
from wardgate_gate.statistics.network_sample import Sample

from tests.plugins.fedavg.driving import method_of, run
from tests.plugins.fedavg.studies import BINARY, STANDARD, curved, extracts_of, regression, study_of
from wardgate import api
from wardgate.model_file import parse_model
from wardgate.reading.extract import read_by_site
from wardgate.rehearsal.network import play
from wardgate.report.html import render_report
from wardgate.rounds.coordinator import CoordinatedStudy
from wardgate.study.file import load_study
from wardgate.workspace import Workspace
from wardgate_fedavg import scoring
from wardgate_fedavg.imputing import impute
from wardgate_fedavg.messages import Task
from wardgate_gate.release.reply import Reply

SPLIT = {"validation": 0.2, "test": 0.3}


@pytest.mark.parametrize("bounds", [(-10, 1e6), (-1e9, 1e9)])
def test_a_range_too_wide_to_fit_accurately_is_refused(bounds):
    rng = np.random.default_rng(0)
    study = study_of({"age": {"type": "number", "range": bounds}, "other": STANDARD, "y": BINARY})
    values = {"age": rng.normal(60, 10, 200), "other": rng.normal(size=200), "y": rng.integers(2, size=200)}
    with pytest.raises(api.Refusal, match="age varies too little"):
        run(study, extracts_of(study, {"site": values}))


def texts(done):
    return " ".join(str(block) for block in done.method.present(done.result, {}))


@pytest.mark.parametrize(
    ("options", "says"),
    [
        ({"outcome": "yy"}, "Did you mean 'y'"),
        ({"predictors": ("age", "y")}, "is the outcome"),
        ({"predictors": ("age", "age")}, "listed twice"),
        ({"model": "poisson"}, "Choose logistic, multinomial or mlp"),
        ({"model": "poisson", "outcome": "score", "predictors": ("age",)}, "can be negative"),
        ({"hidden": (4,)}, "no hidden layers"),
        ({"algorithm": "consensus", "epochs": 3}, "epochs: this option would have no effect"),
        ({"recipe": "fedmann", "ridge": 2}, "ridge: this option would have no effect"),
        ({"noniid_strength": 1}, "noniid_strength: this option"),
        ({"algorithm": "consensus", "model": "mlp"}, "regressions only"),
        ({"algorithm": "mime-lite", "optimiser": "adam"}, "Mime Lite steps"),
        ({"noniid": "penalty", "benchmark": "Site 9"}, "not on the roster"),
        ({"warm_start": (1.0,)}, "has 10 weights"),
    ],
)
def test_a_mistake_in_the_options_is_named(options, says):
    with pytest.raises(api.Refusal, match=says):
        method_of(*regression(0, "logistic"), **options).plan()


@pytest.mark.parametrize(
    "options", [{}, {"recipe": "fedmann"}, {"model": "mlp"}, {"momentum": 0.9, "noniid": "penalty"}]
)
def test_sites_get_the_same_plan_from_the_options_as_filled_in(options):
    method = method_of(*regression(0, "logistic"), **options)
    plan = method.plan()
    again = type(method)(filled := method.options, method.design)
    assert (again.plan(), again.options) == (plan, filled)


def test_the_named_recipe_is_the_papers():
    options = method_of(*regression(0, "logistic"), recipe="fedmann").layout.options
    published = {"optimiser": "adam", "epochs": 10, "batch_size": 64, "learning_rate": 0.01, "weight_decay": 0.001}
    assert (published | {"algorithm": "fedavg", "patience": 2}).items() <= dict(options).items()


def test_training_stops_after_two_rounds_without_gain_and_goes_back_from_a_worse_model():
    study, extracts = regression(0, "logistic", (3000,), split=SPLIT)
    good = run(study, extracts, scored=False).result.weights

    def spoil(exchange, replies):
        if not (output := replies["Site 0"].outputs.get("weights")):
            return replies
        weights = good * {1: 0.3, 2: 1}.get(exchange, -exchange / 10)
        output = output.replace(layers=(api.Layer(weights=[weights[:-1]], bias=weights[-1:]),))
        return {"Site 0": replies["Site 0"].replace(outputs=replies["Site 0"].outputs | {"weights": output})}

    done = run(study, extracts, tamper=spoil, epochs=1, max_rounds=20)
    assert (done.result.stop, len(done.result.rounds), done.result.chosen) == ("no-gain", 5, 2)
    assert done.done.model.models[0].flat == pytest.approx(good)
    assert "The model is that of round 2" in texts(done)


def test_without_a_validation_loss_training_runs_to_the_most_rounds():
    done = run(*regression(0, "logistic"), epochs=1, max_rounds=6)
    assert (done.result.stop, len(done.replies)) == ("most-rounds", 6)


def test_the_default_stops_once_it_has_settled_and_a_warm_start_is_used():
    study, extracts = regression(0, "logistic", (500, 800), shift=0.5)
    first = run(study, extracts, max_rounds=20).result
    assert (first.stop, len(first.rounds)) == ("settled", 2)
    warm = run(study, extracts, epochs=1, learning_rate=1e-3, max_rounds=1, warm_start=tuple(first.weights))
    assert warm.result.weights == pytest.approx(first.weights, abs=0.02)


def test_sites_take_turns_and_a_turn_with_no_able_site_is_passed_on():
    study, extracts = regression(0, "logistic", (400, 400, 400, 400))
    done = run(study, extracts, participation=0.5, max_rounds=2)
    turns = [one.sites for one in done.result.rounds]
    assert sorted(turns[0] + turns[1]) == list(extracts)
    assert tuple(done.replies[1]) == turns[1]
    study, extracts = regression(0, "logistic", (15, 400))
    for seed in (0, 3):
        study = study.replace(analyses={"risk": study.analyses["risk"].replace(seed=seed)})
        assert run(study, extracts, participation=0.5).done.contributors == ("Site 1",)


def spoiled(output):
    layer, curvature = output.layers[0], output.curvature
    return {
        "a weight short": {"layers": (layer.replace(weights=layer.weights[:, 1:]),)},
        "transposed": {"layers": (layer.replace(weights=layer.weights.T),)},
        "an extra layer": {"layers": (layer, layer)},
        "huge": {"layers": (layer.replace(bias=[1e300]),)},
        "no patients": {"patients": 0},
        "a short gradient": {"gradient": [1.0]},
        "no curvature": {"curvature": None},
        "a negative variance": {"curvature": curvature.replace(variances=-curvature.variances)},
        "a pair out of range": {"curvature": curvature.replace(pairs=[10**6], correlations=[0.5])},
    }


@pytest.mark.parametrize("fault", range(9))
def test_misshapen_weights_are_refused_by_name_and_the_round_finishes_without_them(fault):
    study, extracts = regression(0, "logistic", (400, 400, 400))

    def spoil(_, replies):
        output = replies["Site 1"].outputs["weights"]
        changed = output.replace(**list(spoiled(output).values())[fault])
        return replies | {"Site 1": api.AnalysisReply(outputs={"weights": changed})}

    done = run(study, extracts, tamper=spoil)
    assert done.done.contributors == ("Site 0", "Site 2")
    assert "did not fit" in done.done.left_out["Site 1"]
    assert "Site 1 was left out of round 1" in texts(done)
    del extracts["Site 1"]
    assert np.array_equal(done.result.weights, run(study, extracts).result.weights)


def test_a_reply_with_a_weight_that_is_not_finite_is_refused_by_name(host, monkeypatch):
    honest, receive, refusals, replies = Reply.to_bytes, Workspace.receive, [], []

    def written(reply, **how):
        data = honest(reply, **how)
        if not how.get("packed") and not replies:
            replies.append(content := json.loads(data))
            content["content"]["analyses"]["risk"]["outputs"]["weights"]["layers"][0]["bias"] = [float("nan")]
            return json.dumps(content).encode()
        return data

    def received(workspace, bundle):
        try:
            return receive(workspace, bundle)
        except api.Refusal as refusal:
            refusals.append(str(refusal))

    advance = CoordinatedStudy.advance
    monkeypatch.setattr(CoordinatedStudy, "advance", lambda self, **how: advance(self, **how | {"without_late": True}))
    monkeypatch.setattr(Reply, "to_bytes", written)
    monkeypatch.setattr(Workspace, "receive", received)
    study, extracts = regression(0, "logistic", (400, 400), max_rounds=1)
    (contributor,) = play(study, extracts, host=host, compare=False).results.analyses["risk"].contributors
    (other,) = set(extracts) - {contributor}
    (refusal,) = refusals
    assert other in refusal
    assert "does not accept" in refusal


def test_when_no_site_can_train_the_reasons_are_given():
    with pytest.raises(api.Refusal, match="Site 0 sat out because too few"):
        run(*regression(0, "logistic", (15,)))


def test_a_site_refuses_weights_of_another_shape_and_leaves_a_trap_unit_alone():
    study, extracts = curved(0, sizes=(600,))
    done = run(study, extracts, scored=False, model="mlp", max_rounds=1)
    site, layout = replace(done.sites["Site 0"], kept=None), done.method.layout
    with pytest.raises(api.Refusal, match="do not fit the model"):
        done.method.answer(Task(weights=np.zeros(3), trainers=("Site 0",)), site)
    weights = layout.first_weights()
    trap = [1, 0, 0, 0, 1e-3 - site.cohort.train.values["a"].max()]
    layout.blank.blocks(weights)[0][0] = trap
    (draft,) = done.method.answer(Task(weights=weights, trainers=("Site 0",)), site).drafts["weights"]
    units = draft.trained.blocks(draft.trained.flat)[0]
    assert units[0].tolist() == trap
    assert (units[1:] != layout.blank.blocks(weights)[0][1:]).any()


@pytest.mark.parametrize(("merged", "unknown"), [(2, ["stage[III]"]), (0, ["stage[II]", "stage[III]"])])
def test_a_level_that_no_site_supports_is_not_shown_as_estimated(merged, unknown):
    study, extracts = regression(0, "logistic", (400, 400))
    for extract in extracts.values():
        stage = extract.values["stage"]
        stage[np.flatnonzero(stage == merged)[5:]] = 1
    done = run(study, extracts)
    found = done.method.summarise(done.result)["coefficients"]
    assert [one["term"] for one in found if one["estimate"] is None and "missing" not in one["term"]] == unknown
    assert "not estimated" in texts(done)


def test_few_events_per_parameter_are_pointed_out():
    assert "events per parameter" in texts(run(*regression(0, "logistic", (90,))))
    assert "events per parameter" not in texts(run(*regression(0, "logistic", (600,))))


def test_chained_imputation_uses_the_other_predictors_and_stays_at_the_site():
    study, extracts = regression(0, "logistic", (800,), correlation=0.85, missing="impute")
    values = extracts["Site 0"].values
    truth = {name: values[name].copy() for name in ("age", "stage")}
    values["age"][:150], values["stage"][100:250] = np.nan, 3
    done = run(study, extracts)
    layout = done.method.layout
    sample = Sample.of(done.cohorts[0], "y", "logit", layout.inputs)
    fills, true = impute(sample), {n: truth[n][sample.rows.position[sample.rows.lacks(n)]] for n in truth}
    assert np.corrcoef(fills["age"], true["age"])[0, 1] > 0.8
    assert np.mean(fills["stage"] == true["stage"]) > 0.6
    assert done.done.model.models[0].flat.shape == (6,)
    assert "fills" not in done.replies[0]["Site 0"].to_bytes().decode()


def test_repeated_rows_train_on_each_patients_first():
    study, extracts = regression(0, "logistic", (500,))
    one = extracts["Site 0"]
    twice = {name: np.repeat(column, 2) for name, column in one.values.items()}
    twice["y"][1::2] = 1
    patients = np.repeat(one.row_hash, 2) + np.uint64(2**40)
    rows = {"values": twice, "row_hash": np.arange(1000, dtype=np.uint64), "position": np.arange(1000)}
    done = run(study.replace(patient="id"), {"Site 0": replace(one, patient_hash=patients, **rows)})
    assert done.result.weights == pytest.approx(run(study, extracts).result.weights, abs=1e-4)


def test_a_large_site_scores_each_round_in_its_next_reply_and_a_small_one_keeps_room_for_the_last(monkeypatch):
    monkeypatch.setattr(scoring, "LARGE_TEST_PART", 500)
    done = run(*regression(0, "logistic", (700, 3000), split=SPLIT), epochs=1, max_rounds=3, patience=9)
    assert [sorted(site for site in one if "test" in one[site].outputs) for one in done.replies] == [
        [],
        ["Site 0", "Site 1"],
        ["Site 1"],
        ["Site 0", "Site 1"],
    ]
    first, rows = done.result.rounds[0], done.sites["Site 1"].cohort.parts["test"]
    theirs = done.method.layout.predictor(done.sites["Site 0"].kept.local).predict(rows)[:, 1]
    assert first.test.site_auc("Site 1", 2).value == pytest.approx(api.auc(theirs, rows.codes("y") == 1), abs=0.006)
    assert all(done.result.final.site_auc(site) for site in done.sites)


@pytest.mark.parametrize("model", ["linear", "poisson", "multinomial", "mlp"])
def test_each_model_goes_through_a_whole_study_and_repeats_under_its_seed(model, host):
    options = {"max_rounds": 2, "split": SPLIT}
    if model == "mlp":
        study, extracts = curved(0, (400, 400), model="mlp", max_rounds=2, epochs=3, noniid="proximal")
    else:
        study, extracts = regression(0, model, (400, 400), shift=1, **options)
    once, again = (play(study, extracts, seed=5, host=host) for _ in range(2))
    assert once.results.summary() == again.results.summary()
    result = once.results.analyses["risk"]
    assert (result.contributors, result.exchanges, once.results.notes) == (tuple(extracts), 2, ())
    assert all("risk" in models for models in once.adapted_models.values())
    assert "Training site by test site" in render_report(once.results)


def test_the_heart_study_runs_as_written(shared, host):
    from sklearn.linear_model import LogisticRegression

    study = load_study(shared / "studies" / "heart.toml")
    rehearsal = play(study, read_by_site(shared / "data" / "heart.csv", study, "site"), host=host)
    result = rehearsal.results.analyses["risk"]
    assert result.exchanges <= 3
    assert result.contributors == ("cleveland", "hungarian", "va")
    assert "one of the outcome's classes" in result.left_out["switzerland"]
    assert "risk" in rehearsal.adapted_models["switzerland"]
    predictor = parse_model(result.model)[0].predictor
    train, test = ([cohort.parts[part] for cohort in rehearsal.cohorts.values()] for part in ("train", "test"))
    x, x_test = (np.vstack([api.build(predictor.models[0].inputs, r) for r in rows]) for rows in (train, test))
    y, y_test = (np.concatenate([r.codes("disease") == 1 for r in rows]) for rows in (train, test))
    pooled = LogisticRegression(max_iter=1000).fit(x, y).decision_function(x_test)
    ours = np.concatenate([predictor.predict(rows)[:, 1] for rows in test])
    assert api.auc(ours, y_test) > api.auc(pooled, y_test) - 0.02


@pytest.mark.parametrize("options", [{}, {"recipe": "fedmann", "max_rounds": 2}])
def test_a_number_that_everybody_lacks_is_not_estimated_and_the_intercept_still_gives_the_risks(options):
    rng = np.random.default_rng(0)
    study = study_of({"a": STANDARD, "gone": STANDARD, "b": STANDARD, "y": BINARY}, **options)
    values = {"a": rng.normal(size=600), "b": rng.normal(size=600), "gone": np.full(600, np.nan)}
    done = run(study, extracts_of(study, {"site": values | {"y": rng.random(600) < 0.2}}))
    found = {one["term"]: one["estimate"] for one in done.method.summarise(done.result)["coefficients"]}
    assert found.get("gone") is None and found.get("gone[missing]") is None
    rows = api.Rows.of(study.gate_variables(), values)
    logits = done.method.layout.predictor(done.result.weights).models[0].raw(rows)
    assert found["intercept"] + found["a"] * values["a"] + found["b"] * values["b"] == pytest.approx(logits, abs=1e-6)


def test_parts_that_the_study_leaves_empty_are_not_said_to_be_withheld(host):
    study, extracts = regression(0, "logistic", (500, 400, 400), split={"validation": 0.2})
    study = study.replace(sites=study.sites.replace(evaluate_only=("Site 2",)))
    analysis = play(study, extracts, host=host, compare=False).results.analyses["risk"]
    assert list(analysis.summary["test_auc"]) == ["Site 2"] and not analysis.withheld
