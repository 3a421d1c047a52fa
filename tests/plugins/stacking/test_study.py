"""Whole studies, through the real gate, bundles and workers."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from tests.released import stored
from tests.support.cohorts import make_cohort, make_extract
from tests.support.forests import PREDICTORS, STUDY, patients
from wardgate import api
from wardgate.methods.host import Host
from wardgate.rehearsal.network import play
from wardgate.report.html import render_report
from wardgate.study.mistakes import check_strictly
from wardgate.study.model_file import parse_model
from wardgate.study.schema import Study
from wardgate_stacking import variants
from wardgate_stacking.method import Stacking
from wardgate_stacking.options import Options
from wardgate_stacking.stack import Stacked

GRADE = api.Category(levels=("well", "ill", "dead"), ordered=True)
VARIABLES = STUDY | {"grade": GRADE, "before": GRADE, "blood": api.Category(levels=("A", "B", "O"))}
SIZES = {"large": 1500, "middle": 400, "few deaths": 150, "tiny": 14, "outside": 300}


def extract(size, site, visits=1):
    values, rng = patients(size, size), np.random.default_rng(size + 1)
    values["grade"] = values["death"] * (1 + (rng.random(size) < values["age"] / 150))
    if site == "few deaths":
        values["grade"][np.flatnonzero(values["grade"] == 2)[4:]] = 1
    values |= {"before": values["grade"] * (rng.random(size) < 0.1), "blood": values["stage"]}
    patient = np.repeat(np.arange(size), visits) if visits > 1 else None
    return make_extract(VARIABLES, {name: np.repeat(column, visits) for name, column in values.items()}, patient)


def study(outcome, whole=None, **options):
    variables = {name: json.loads(one.model_dump_json(exclude_none=True)) for name, one in VARIABLES.items()}
    analysis = {"method": "stacking", "outcome": outcome, "predictors": list(PREDICTORS), "trees": 40, **options}
    return check_strictly(
        Study, {"title": "A study", "variables": variables, "analyses": {"risk": analysis}, **(whole or {})}
    )


@pytest.fixture(scope="module")
def graded(host):
    whole = {"split": {"test": 0.3}, "sites": {"evaluate_only": ["outside"], "traits": {"teaching": ["large"]}}}
    asked = study("grade", whole, site_traits=["teaching"], baseline="before", network_size_draws=3)
    return play(asked, {site: extract(size, site) for site, size in SIZES.items()}, host=host)


def test_a_graded_study_fits_in_two_exchanges_with_every_site_and_the_large_ones_trees(graded):
    analysis = graded.results.analyses["risk"]
    assert (analysis.exchanges, graded.results.exchanges, graded.results.notes) == (2, 3, ())
    assert analysis.contributors == ("few deaths", "large", "middle", "tiny")
    stacks = Stacked.from_bytes(analysis.result.encode()).stacks
    assert [stack.sites for stack in stacks] == [("few deaths", "large", "middle"), ("large", "middle")]
    assert all(tuple(stack.informed) == analysis.contributors for stack in stacks)
    assert analysis.summary["evaluation"]["sets"]["held_out"][variants.STACKED]["dead"]["auc"]["sites"] == 4


def test_what_a_site_released_agrees_with_the_exact_aucs_of_every_model(graded):
    analysis = graded.results.analyses["risk"]
    evaluation, exact = Stacked.from_bytes(analysis.result.encode()).evaluation, analysis.summary["exact_auc"]
    for name in (variants.STACKED, variants.TRAITS, variants.WEIGHTED, variants.SIMPLE):
        released = evaluation.site_auc("outside", evaluation.names.index(name))
        assert released.value == pytest.approx(exact["external"][name]["ill or worse"], abs=4 * released.noise)


def saved_model(rehearsal):
    return parse_model(rehearsal.results.analyses["risk"].model)[0].predictor


def test_the_printed_weights_and_terms_give_the_saved_models_risks(graded):
    analysis, rows = graded.results.analyses["risk"], graded.cohorts["outside"].parts["test"]
    tables = {block.title: block for block in analysis.blocks if isinstance(block, api.Table)}
    weights, terms = (
        {row[0]: float(row[-1].replace("−", "-").replace("–", "0")) for row in tables[title].rows}
        for title in ("The meta-model", "The predictors' terms in the meta-model")
    )
    scores = np.full(len(rows), weights.pop("Intercept"))
    for site in ("large", "middle"):
        sent = graded.released[site][1].content.unshared("risk").outputs["trees 2"]
        scores += weights[site] * sent.forest.raw(rows)
    for label, value in terms.items():
        if found := re.fullmatch(r"(\w+), per (\S+) above (\S+)", label):
            scores += value * (rows.values[found[1]] - float(found[3])) / float(found[2])
        else:
            name, level = label.split(" = ")
            scores += value * (rows.values[name] == VARIABLES[name].levels.index(level))
    assert saved_model(graded).models[1].raw(rows) == pytest.approx(scores, abs=0.01)


def test_the_network_comes_close_to_pooling_in_each_set_and_grade(graded):
    exact = graded.results.analyses["risk"].summary["exact_auc"]
    for among in ("held_out", "external"):
        for grade in ("ill or worse", "dead"):
            assert exact[among][variants.STACKED][grade] > exact[among][variants.POOLED][grade] - 0.02 > 0.68
            assert 0.6 < exact[among][variants.PAPER][grade] < exact[among][variants.STACKED][grade] + 0.01


def test_every_site_gets_an_adapted_copy_whose_risks_are_in_order(graded):
    for site, cohort in graded.cohorts.items():
        chances = graded.local[site]["risk"].model.predict(graded.cohorts["large"].train)
        assert (chances >= 0).all() and chances.sum(axis=1) == pytest.approx(1)
        if len(rows := cohort.train) > 50:
            risks = graded.local[site]["risk"].model.risks(rows)
            assert risks[:, 1].mean() == pytest.approx(np.mean(rows.codes("grade") == 2), abs=0.06)


def test_the_report_has_the_models_and_the_curve(graded):
    curve = graded.results.analyses["risk"].summary["network_size"]["external"][variants.STACKED]
    assert curve["sites"] == [1, 2, 3, 4] and curve["sd"][-1] == 0 and min(curve["mean"][1:]) > 0.6
    page = render_report(graded.results)
    assert all(text in page for text in ("The meta-model", "leans on most", "teaching", "as the network grows"))


def test_results_repeat_under_a_seed_with_first_rows_and_no_test_part(host, monkeypatch):
    asked = study("death", {"patient": "id"})
    extracts = {site: extract(SIZES[site], site, visits=2) for site in ("middle", "few deaths")}
    first = play(asked, extracts, seed=1, host=host).results
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        monkeypatch.setenv(name, "3")
    with Host() as threaded:
        again, other = (play(asked, extracts, seed=seed, host=threaded).results for seed in (1, 2))
    assert first.analyses["risk"].result == again.analyses["risk"].result != other.analyses["risk"].result
    assert first.exchanges == 2
    assert Stacked.from_bytes(first.analyses["risk"].result.encode()).stacks[0].patients == pytest.approx(
        [150, 400], abs=8
    )


def test_a_network_with_too_few_events_is_told_why(host):
    results = play(study("death"), {"tiny": extract(14, "tiny")}, host=host).results
    assert "Too few training patients are with or without death: yes" in results.analyses["risk"].failure


def test_sites_that_are_all_too_small_for_trees_still_fit_a_model(host):
    extracts = {f"site {size}": extract(size, "") for size in (1, *range(14, 22))}
    rehearsal = play(study("death", {"split": {"test": 0.1}}), extracts, host=host)
    analysis, new = rehearsal.results.analyses["risk"], make_cohort(STUDY, patients(2000)).train
    assert len(analysis.contributors) == 9 and not analysis.summary["meta_models"]["yes"]["weights"]
    assert roc_auc_score(new.codes("death"), saved_model(rehearsal).risks(new)[:, 0]) > 0.72  # the true model's is 0.79
    assert "No site was large enough to send trees" in render_report(rehearsal.results)


def test_a_level_that_only_small_sites_have_is_learned_and_one_that_nobody_has_is_named(host):
    """Stage III is nearly always fatal, and no site with trees has seen it. Nobody is a man."""
    extracts = {}
    for number, size in enumerate([400, *[20] * 5]):
        values = patients(size, number) | {"sex": np.zeros(size)}
        values["stage"] = np.where(np.arange(size) < 15 * (size < 400), 2, values["stage"] % 2)
        values["death"] |= (values["stage"] == 2) & (np.arange(size) > 0)
        extracts[f"site {number}"] = make_extract(
            VARIABLES, values | dict.fromkeys(("grade", "before", "blood"), values["sex"])
        )
    rehearsal = play(study("death"), extracts, host=host)
    model, fitted = saved_model(rehearsal), rehearsal.results.analyses["risk"].summary["meta_models"]["yes"]
    risks = np.concatenate([model.risks(c.train)[c.train.codes("stage") == 2, 0] for c in rehearsal.cohorts.values()])
    assert list(fitted["weights"]) == ["site 0"] and risks.mean() > 0.75  # the trees alone give about 0.4
    assert model.unlearned == {"sex": ("M",)} and "could not learn sex = M" in render_report(rehearsal.results)


def test_a_rehearsal_opens_with_a_material_difference_from_pooling(host):
    """The small site's deaths are too few to leave by site, so the model is fitted without its low rate."""
    few = extract(150, "")
    few.values["death"][np.flatnonzero(few.values["death"])[5:]] = 0
    results = play(study("death"), {"large": extract(400, ""), "few": few}, host=host).results
    assert results.analyses["risk"].contributors == ("large",)
    page = render_report(results)
    assert page.index("differs from what pooling") < page.index("The cohort")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"outcome": "age"}, "is a number"),
        ({"outcome": "blood"}, "ordered = true"),
        ({"predictors": ("age", "death")}, "is the outcome"),
        ({"predictors": ("age", "age")}, "listed twice"),
        ({"predictors": ("agee",)}, "Did you mean 'age'"),
        ({"site_traits": ("teachng",)}, "Did you mean 'teaching'"),
        ({"baseline": "before"}, "same levels"),
        ({"case_mix": ("blood",)}, "is not a predictor"),
    ],
)
def test_mistaken_options_are_refused(options, message):
    design = api.Design(variables=VARIABLES, sites=("a",), traits={"teaching": ("a",)})
    with pytest.raises(api.Refusal, match=message):
        Stacking(Options(**{"outcome": "death", "predictors": PREDICTORS} | options), design).plan()


def test_the_report_names_a_number_that_its_grid_hides_from_the_trees(host):
    asked = study("death")
    wide = asked.replace(variables=asked.variables | {"age": asked.variables["age"].replace(range=(0, 100_000))})
    reports = []
    for one in (asked, wide):
        extracts = {str(size): replace(extract(size, ""), variables=one.gate_variables()) for size in (500, 400)}
        reports.append(render_report(play(one, extracts, host=host, compare=False).results))
    assert ["No tree splits on age." in report for report in reports] == [False, True]


def test_a_site_that_the_study_gives_no_test_part_is_not_said_to_withhold_its_scores(host):
    asked = study("death", {"sites": {"evaluate_only": ["outside"]}})
    extracts = {site: extract(SIZES[site], site) for site in ("large", "middle", "outside")}
    analysis = play(asked, extracts, host=host, compare=False).results.analyses["risk"]
    assert list(analysis.summary["test_auc"]) == ["outside"] and not analysis.summary["evaluation"]["withheld"]


def test_a_result_of_version_1_gives_its_saved_model_and_a_sites_copy(host, tmp_path):
    with stored.open_workspace(stored.unpack("finished/Northgate", tmp_path), host) as workspace:
        site = workspace.site(stored.read_statuses(workspace)[0]["study"])
        analysis, cohort = site.results().analyses["stack"], site.data.cohort()
    result, rows = Stacked.from_bytes(analysis.result.encode()), cohort.train
    assert result.stacks[0].case_mix
    assert result.stacks[0].stacked().raw(rows) == pytest.approx(
        parse_model(analysis.model)[0].predictor.models[0].raw(rows)
    )
    design = api.Design(variables=cohort.variables, sites=("Northgate",))
    method = Stacking(Options(outcome="relapse", predictors=("age", "weight", "cause")), design)
    adapted = method.adapt(result, api.Site("Northgate", cohort, 3, None, None))
    rows = cohort.for_model("relapse").first
    assert adapted.blocks and adapted.model.risks(rows).mean() == pytest.approx(rows.codes("relapse").mean(), abs=0.02)


def test_a_number_that_fills_two_steps_of_its_grid_keeps_its_effect(host):
    rng = np.random.default_rng(0)
    variables = {"marker": {"type": "number", "range": [0, 600]}, "y": {"type": "category", "levels": ["no", "yes"]}}
    analysis = {"method": "stacking", "outcome": "y", "predictors": ["marker"], "trees": 40}
    narrow = check_strictly(Study, {"title": "A study", "variables": variables, "analyses": {"risk": analysis}})

    def drawn(size):
        marker = rng.gamma(4, 3, size)
        return {"marker": marker, "y": 1 * (rng.random(size) < api.modelling.sigmoid(0.16 * (marker - 16)))}

    rehearsal = play(narrow, {site: make_extract(narrow.gate_variables(), drawn(600)) for site in "abc"}, host=host)
    new = drawn(5000)
    risks = saved_model(rehearsal).predict(api.Rows.of(narrow.gate_variables(), new))[:, 1]
    assert roc_auc_score(new["y"], risks) > roc_auc_score(new["y"], new["marker"]) - 0.01
    assert risks.mean() == pytest.approx(new["y"].mean(), abs=0.03)
