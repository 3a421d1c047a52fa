import numpy as np
import pytest
from wardgate_gate.scoring.sheets import Bin, Confusion, Estimate, ScoresOutput, Sheet
from wardgate_gate.statistics.forest import TreesOutput
from wardgate_gate.statistics.network import WeightsOutput

from tests.agent.report.helpers import Parsed, make_study
from tests.support.cohorts import make_cohort, make_extract
from tests.support.sites import ANALYSIS, roomy_slot
from wardgate.report.invitation import ethics_page, invitation_page
from wardgate.report.page import render_blocks, render_page
from wardgate.report.release import release_page, review_page
from wardgate.report.values import values
from wardgate.rounds.messages import Agreement, MethodTerms
from wardgate_gate.findings import RULES
from wardgate_gate.models.forest import Forest
from wardgate_gate.models.network import Layer
from wardgate_gate.plan import Plan, Slot
from wardgate_gate.policy import Policy
from wardgate_gate.release.review import Decision
from wardgate_gate.statistics.base import Output
from wardgate_gate.statistics.counts import Counts
from wardgate_gate.statistics.cross_products import CrossProductsOutput
from wardgate_gate.statistics.moments import Moments

STUDY = make_study()
VARIABLES = STUDY.gate_variables()
DRAFTS = {"stages": Counts(variables=("stage",)), "mean": Moments(variable="age")}


@pytest.fixture
def study(site):
    """Two very old patients dominate the spread of age, so its mean is held."""
    ages = np.append(np.linspace(20, 21, 118), [99, 100])
    extract = make_extract(VARIABLES, {"age": ages, "stage": [0] * 57 + [1] * 40 + [2] * 23})
    return site.join(extract, {slot: roomy_slot(one).replace(purpose=f"the {slot}") for slot, one in DRAFTS.items()})


def shown(review, decision=None, **options):
    return Parsed(render_page(review_page(review, decision or Decision(), STUDY, site="here", **options)))


def test_a_review_gives_each_finding_its_reason_and_remedy(site, study):
    review = site.submit(study, DRAFTS)
    page = shown(review)
    findings = [finding for item in review.items for finding in item.findings]
    assert findings
    assert all({finding.reveals, finding.remedy} <= set(page.texts) for finding in findings)
    assert {"Held, and stays", review.hash, "This is the site's first release in this study."} <= set(page.texts)
    assert "1 passed, 1 held, 0 blocked" in page.text


def test_the_values_follow_the_decision(site, study):
    review = site.submit(study, DRAFTS)
    assert "57" not in shown(review).texts
    usual = shown(review, every_value=True).texts
    assert {"57", "40", "23"} <= set(usual)
    assert "Mean" not in usual
    excepted = shown(review, Decision(exceptions={f"{ANALYSIS}/mean": "Already published"}), every_value=True).texts
    assert {"Mean", "Held, and leaves by exception: Already published"} <= set(excepted)
    held_back = shown(review, Decision(hold_back=(ANALYSIS,)), every_value=True).texts
    assert "No figure about any patient leaves." in held_back
    assert "57" not in held_back


def test_a_stored_release_shows_what_changed_and_no_finding(site, study):
    site.release(site.submit(study, DRAFTS), Decision(exceptions={f"{ANALYSIS}/mean": "Already published"}))
    site.release(review := site.submit(study, DRAFTS))
    first, second = (site.desk.released(study, exchange) for exchange in (1, 2))
    page = release_page(second, site.desk.agreements.terms(study).plans, STUDY, site="here", previous=first.content)
    (changes,) = next(section.blocks for section in page.sections if section.title == "Since the last release")
    assert {(ANALYSIS, "the stages", "Unchanged"), (ANALYSIS, "the mean", "Not sent this time")} <= set(changes.rows)
    text = Parsed(render_page(page)).text
    assert not any(finding.reveals in text for item in review.items for finding in item.findings)


def test_426_drafts_take_one_line(site, study):
    review = site.submit(study, {"stages": DRAFTS["stages"]})
    item = next(item for item in review.items if item.output)
    items = tuple(item.replace(slot=f"s{number}", draft=str(number)) for number in range(426))
    page = shown(review.model_copy(update={"items": items}))
    assert "426 drafts of counts" in page.text
    assert page.tags.count("tr") < 6


class FutureOutput(Output):
    nested: dict[str, tuple[dict[str, tuple[float, ...]], ...]]
    ragged: tuple[tuple[float, ...], ...]


def numbers_in(value):
    if isinstance(value, dict | list):
        return [n for inner in (value.values() if isinstance(value, dict) else value) for n in numbers_in(inner)]
    return [value] if type(value) in (float, int) and value not in (0, 1) else []


def test_every_number_of_an_output_is_shown():
    def some(*shape):
        return rng.uniform(1, 9, shape).round(5)

    rng = np.random.default_rng(0)
    layers = (Layer(weights=some(3, 12), bias=some(3)), Layer(weights=some(1, 3), bias=some(1)))
    sheet = Sheet(
        model=0,
        level=1,
        figures={"auc": Estimate(value=0.81, low=0.72, high=0.93, se=0.04, step=0.01)},
        tables={
            "half": Confusion(threshold=0.5, true_positive=21, false_positive=22, false_negative=23, true_negative=24)
        },
        bins=(Bin(start=0.125, risk=0.375, patients=61, events=31),),
    )
    for output in (
        ScoresOutput(part="test", outcome="stage", patients=90, events={1: 40}, sheets=(sheet,)),
        WeightsOutput(patients=50, layers=layers),
        CrossProductsOutput(patients=50, rows=90, matrices=some(2, 11, 11), totals=some(5)),
        FutureOutput(nested={"a": ({"b": tuple(some(5))}, {"c": (1.25,)})}, ragged=((2.5,), (), tuple(some(4)))),
    ):
        words = set(Parsed(render_blocks("t", values(output, VARIABLES))).text.replace(",", " ").split())
        assert {str(number) for number in numbers_in(output.model_dump(mode="json"))} <= words


def test_the_scores_tables_know_every_field_of_a_sheet():
    assert set(Sheet.model_fields) == {"model", "level", "figures", "tables", "bins", "withheld"}


def test_a_tree_in_words_agrees_with_the_evaluator():
    forest = Forest(
        features=("age", "stage"),
        base=0.5,
        roots=[0],
        feature=[0, -1, 1, -1, -1],
        cut=[16, 0, 1, 0, 0],
        missing_left=[1, 0, 0, 0, 0],
        left=[1, 0, 3, 0, 0],
        value=[0, -0.25, 0, 0.75, 0.125],
    )
    table = values(TreesOutput(patients=50, forest=forest), VARIABLES)[-1]
    assert table.rows[1:] == (
        ("age (0 to 50, or missing)", "-0.25"),
        ("age (50 to 100) and stage (II)", "0.75"),
        ("age (50 to 100) and stage (I or III, or missing)", "0.125"),
    )
    rows = make_cohort(VARIABLES, {"age": [np.nan, 49, 50, 80] * 11, "stage": [0, 0, 1, 3] * 11}).train
    added = (forest.raw(rows) - forest.base)[np.argsort(rows.position)]
    assert added[:4].tolist() == [-0.25, -0.25, 0.75, 0.125]


def asked(make, **study):
    slots = {
        "fit": Slot(kind="network", purpose="the model", variables=("age",), exchanges=(1, 2, 3)),
        "test": Slot(kind="scores", purpose="its accuracy", variables=("age",), exchanges=(4,)),
    }
    methods = {"risk": MethodTerms(title="A model", version="1", exchanges=4)}
    agreement = Agreement(id="0" * 32, version=2, study=make_study(**study), roster={"a": "F1"}, methods=methods)
    return Parsed(render_page(make(agreement, {"risk": Plan(slots=slots, exchanges=4)}, Policy(), coordinator="c")))


@pytest.mark.parametrize(("demand", "k"), [(20, 20), (5, 11)])
def test_an_invitation_says_what_leaves_when_under_the_stricter_policy(demand, k):
    text = asked(invitation_page, policy={"k": demand}).text
    assert "1 to 3 The model A model's weights age 4 Its accuracy" in text
    assert "at most 4 exchanges" in text
    assert f"no count below {k}." in text


def test_the_ethics_pack_has_every_rule_and_points_out_gaps():
    stated = {"question": "Why?", "protocol": "P-17", "agreement": "DSA 4", "retain_until": "2035-06-30"}
    page = asked(ethics_page, **stated)
    assert set(stated.values()) <= set(page.texts)
    assert {rule.reason for rule in RULES.values() if rule.verdict != "passes"} <= set(page.texts)
    assert "states no" not in page.text
    assert "states no protocol, agreement or retention date." in asked(ethics_page, question="Why?").text


def test_an_invitation_asks_only_for_what_is_not_derived():
    band = {"type": "category", "levels": ("young", "old"), "bands": "age", "cuts": (65,)}
    variables = {"age": {"type": "number", "range": (0, 100)}, "band": band}
    text = asked(invitation_page, variables=variables, patient="id", rows={"keep": "last", "order_by": "age"}).text
    assert "an extract of 1 variable: age. It also needs a code for each patient" in text
    assert "bands of age" in text
    assert "Each patient's last eligible row, by age" in text
