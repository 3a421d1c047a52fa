"""Whole studies, through the real gate, bundles and workers."""

import json
from dataclasses import replace

import numpy as np
import pytest

from tests.support.cohorts import make_extract
from tests.support.forests import PREDICTORS, STUDY, patients
from wardgate import api
from wardgate.methods.host import Host
from wardgate.rehearsal.network import play
from wardgate.report.html import render_report
from wardgate.study.mistakes import check_strictly
from wardgate.study.schema import Study
from wardgate_stacking import lineup
from wardgate_stacking.method import Stacking
from wardgate_stacking.options import Options
from wardgate_stacking.stack import Stacked

GRADE = api.Category(levels=("well", "ill", "dead"), ordered=True)
VARIABLES = STUDY | {"grade": GRADE, "before": GRADE, "blood": api.Category(levels=("A", "B", "O"))}
SIZES = {"large": 1500, "middle": 400, "few deaths": 150, "tiny": 14, "outside": 300}


def extract(size, site, visits=1):
    values, rng = patients(size, size), np.random.default_rng(size)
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


def test_a_graded_study_fits_in_two_exchanges_and_each_site_joins_the_thresholds_it_can(graded):
    analysis = graded.results.analyses["risk"]
    assert (analysis.exchanges, graded.results.exchanges, graded.results.notes) == (2, 3, ())
    assert analysis.contributors == ("few deaths", "large", "middle")
    stacks = Stacked.from_bytes(analysis.result.encode()).stacks
    assert [stack.sites for stack in stacks] == [analysis.contributors, ("large", "middle")]
    assert stacks[0].informed["large"] == 3


def test_what_a_site_released_agrees_with_the_exact_aucs_of_every_model(graded):
    analysis = graded.results.analyses["risk"]
    evaluation, exact = Stacked.from_bytes(analysis.result.encode()).evaluation, analysis.summary["exact_auc"]
    for name in (lineup.STACKED, lineup.TRAITS, lineup.WEIGHTED, lineup.SIMPLE):
        released = evaluation.site_auc("outside", evaluation.names.index(name))
        assert released.value == pytest.approx(exact["external"][name]["ill or worse"], abs=released.step)


def test_the_network_comes_close_to_pooling_in_each_set_and_grade(graded):
    exact = graded.results.analyses["risk"].summary["exact_auc"]
    for among in ("held_out", "external"):
        for grade in ("ill or worse", "dead"):
            assert exact[among][lineup.STACKED][grade] > exact[among][lineup.POOLED][grade] - 0.02 > 0.68
            assert 0.6 < exact[among][lineup.PAPER][grade] < exact[among][lineup.STACKED][grade] + 0.01


def test_every_site_gets_an_adapted_copy_whose_risks_are_in_order(graded):
    for site, cohort in graded.cohorts.items():
        chances = graded.local[site]["risk"].model.predict(graded.cohorts["large"].train)
        assert (chances >= 0).all() and chances.sum(axis=1) == pytest.approx(1)
        if len(rows := cohort.train) > 50:
            risks = graded.local[site]["risk"].model.risks(rows)
            assert risks[:, 1].mean() == pytest.approx(np.mean(rows.codes("grade") == 2), abs=0.06)


def test_the_report_has_the_models_and_the_curve(graded):
    curve = graded.results.analyses["risk"].summary["network_size"]["external"][lineup.STACKED]
    assert curve["sites"] == [1, 2, 3] and curve["sd"][-1] == 0 and min(curve["mean"]) > 0.6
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
    assert Stacked.from_bytes(first.analyses["risk"].result.encode()).stacks[0].patients.tolist() == [150, 400]


def test_a_network_with_too_few_events_is_told_why(host):
    results = play(study("death"), {"tiny": extract(14, "tiny")}, host=host).results
    assert "No site could release a model of death: yes" in results.analyses["risk"].failure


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
