import numpy as np
import pytest

from tests.agent.report.helpers import Parsed, make_study
from tests.support.cohorts import make_cohort, make_extract
from tests.support.sites import ANALYSIS, roomy_slot
from wardgate.display.wording import KIND_WORDS
from wardgate.report.invitation import ethics_page, invitation_page
from wardgate.report.page import Page, Section, render_page
from wardgate.report.release import release_page, review_page
from wardgate.report.values import values
from wardgate.rounds.messages import Agreement, MethodTerms
from wardgate_gate.findings import RULES
from wardgate_gate.models.columns import Level, Value
from wardgate_gate.models.forest import Forest
from wardgate_gate.models.network import Layer, Network
from wardgate_gate.plan import Plan, Slot
from wardgate_gate.policy import Policy
from wardgate_gate.release.format_1 import Format1Output
from wardgate_gate.release.review import Decision
from wardgate_gate.statistics.base import Output
from wardgate_gate.statistics.counts import Counts
from wardgate_gate.statistics.forest import TreesOutput
from wardgate_gate.statistics.kinds import KINDS
from wardgate_gate.statistics.moments import Moments
from wardgate_gate.statistics.network import Weights, WeightsOutput

STUDY = make_study(
    variables={
        "age": {"type": "number", "range": (0, 100)},
        "stage": {"type": "category", "levels": ("I", "II", "III"), "label": "Tumour stage"},
        "died": {"type": "category", "levels": ("no", "yes")},
    }
)
VARIABLES = STUDY.gate_variables()
START = Network(
    inputs=(Value(variable="age"), Level(variable="stage", level="II")),
    layers=(Layer(weights=np.zeros((1, 2)), bias=np.zeros(1)),),
)
DRAFTS = {
    "stages": Counts(variables=("stage",)),
    "mean": Moments(variable="age"),
    "model": Weights(outcome="died", link="logit", start=START, trained=START),
}
EXCEPTED = Decision(exceptions={f"{ANALYSIS}/model": "Already published"})


@pytest.fixture
def study(site):
    """The policy asks for more patients for each term than there are, so the model is held."""
    site.desk.agreements.set_policy(Policy(patients_per_term=100))
    columns = {"age": np.linspace(20, 90, 120), "stage": [0] * 77 + [1] * 40 + [2] * 3, "died": [0, 1] * 60}
    slots = {slot: roomy_slot(one).replace(purpose=f"the {slot}") for slot, one in DRAFTS.items()}
    slots["model"] = slots["model"].replace(shape=START.shape)
    return site.join(make_extract(VARIABLES, columns), slots)


def page_of(review, decision=None, **options):
    return review_page(review, decision or Decision(), STUDY, site="here", **options)


def shown(review, decision=None, **options):
    return Parsed(render_page(page_of(review, decision, **options)))


def test_a_review_opens_on_what_is_unusual_and_what_leaves(site, study):
    review = site.submit(study, DRAFTS)
    held, table = page_of(review, identifier="MRN").sections[0].blocks
    said, counts = dict(table.rows), review.items[0].output.counts
    assert held.text.startswith("The gate holds 1 item")
    assert said["Leaves readable"].startswith("2 items: counts of patients in groups; averages and spreads;")
    assert said["Leaves masked"] == "Nothing in this exchange." and "“MRN”" in said["Never leaves"]
    assert said["Smallest group"].startswith(
        f"About {counts[1]} (patients with Tumour stage = II). This site's minimum is 11."
    )
    assert "about 2 patients" in said["Noise"]
    findings = [finding for item in review.items for finding in item.findings]
    assert findings and all({one.reveals, one.remedy} <= set(shown(review).texts) for one in findings)


def test_the_values_follow_the_decision(site, study):
    review = site.submit(study, DRAFTS)
    assert "Patients with Tumour stage = I" not in shown(review).texts
    usual = shown(review, every_value=True)
    sd = f"{review.items[0].output.figures.variances[0] ** 0.5:.3g}"
    assert f"Patients with Tumour stage = I {review.items[0].output.counts[0]} {sd} With noise" in usual.text
    assert "Patients with Tumour stage = III – – Hidden" in usual.text and "Intercept" not in usual.texts
    excepted, weights = shown(review, EXCEPTED, every_value=True), review.items[2].output.flat
    assert f"age {weights[0]:.7g} With noise Tumour stage: II {weights[1]:.7g}" in excepted.text
    assert "Held, and leaves by exception: Already published" in excepted.texts
    held_back = shown(review, Decision(hold_back=(ANALYSIS,)), every_value=True).texts
    assert "No figure about any patient leaves." in held_back and "With noise" not in held_back


def test_a_stored_release_shows_what_changed_and_no_finding(site, study):
    site.release(site.submit(study, DRAFTS), EXCEPTED)
    site.release(review := site.submit(study, DRAFTS))
    first, second = (site.desk.released(study, exchange) for exchange in (1, 2))
    page = release_page(second, site.desk.agreements.terms(study).plans, STUDY, site="here", previous=first.content)
    (changes,) = next(section.blocks for section in page.sections if section.title == "Since the last release")
    assert {(ANALYSIS, "The stages\nThe mean", "Unchanged"), (ANALYSIS, "The model", "Not sent this time")} <= set(
        changes.rows
    )
    text = Parsed(render_page(page)).text
    assert not any(finding.reveals in text for item in review.items for finding in item.findings)


def test_426_items_take_one_line(site, study):
    review = site.submit(study, {"stages": DRAFTS["stages"]})
    item = next(item for item in review.items if item.output)
    items = tuple(item.replace(slot=f"s{number}", draft=str(number)) for number in range(426))
    page = shown(review.model_copy(update={"items": items}))
    assert "426 items: counts" in page.text
    assert page.tags.count("tr") < 12


class FutureOutput(Output):
    nested: dict[str, tuple[dict[str, tuple[float, ...]], ...]]
    ragged: tuple[tuple[float, ...], ...]

    def in_words(self):
        return "Of a kind that the pages do not know."


def numbers_in(value):
    if isinstance(value, dict | list):
        return [n for inner in (value.values() if isinstance(value, dict) else value) for n in numbers_in(inner)]
    return [value] if type(value) in (float, int) and value not in (0, 1, 2) else []


def test_every_number_of_an_output_is_shown():
    def some(*shape):
        return rng.uniform(1, 9, shape).round(5)

    rng = np.random.default_rng(0)
    layers = (Layer(weights=some(3, 12), bias=some(3)), Layer(weights=some(1, 3), bias=some(1)))
    for output in (
        WeightsOutput(patients=50, layers=layers, learned=(True,) * 12),
        Format1Output.model_validate({"kind": "cross-products", "patients": 50, "matrices": some(2, 11, 11).tolist()}),
        FutureOutput(nested={"a": ({"b": tuple(some(5))}, {"c": (1.25,)})}, ragged=((2.5,), (), tuple(some(4)))),
    ):
        page = Page("", "t", [Section("", values(output, VARIABLES))])
        words = set(Parsed(render_page(page)).text.replace(",", " ").split())
        assert {str(number) for number in numbers_in(output.model_dump(mode="json"))} <= words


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
    table = values(TreesOutput(patients=50, forest=forest), VARIABLES)[0]
    assert table.rows[2:] == (
        ("age (0 to 50, or missing)", "-0.25"),
        ("age (50 to 100) and Tumour stage (II)", "0.75"),
        ("age (50 to 100) and Tumour stage (I or III, or missing)", "0.125"),
    )
    rows = make_cohort(
        VARIABLES, {"age": [np.nan, 49, 50, 80] * 11, "stage": [0, 0, 1, 3] * 11, "died": [0] * 44}
    ).train
    added = (forest.raw(rows) - forest.base)[np.argsort(rows.position)]
    assert added[:4].tolist() == [-0.25, -0.25, 0.75, 0.125]


def asked(make, sites="a", **study):
    slots = {
        "fit": Slot(kind="network", purpose="the model", variables=("age",), exchanges=(1, 2, 3)),
        "test": Slot(kind="scores", purpose="its accuracy", variables=("age",), exchanges=(4,), total=True),
    }
    methods = {"risk": MethodTerms(title="A model", version="1", exchanges=4)}
    agreement = Agreement(
        id="0" * 32, version=2, study=make_study(**study), roster=dict.fromkeys(sites, "F1"), methods=methods
    )
    return Parsed(render_page(make(agreement, {"risk": Plan(slots=slots, exchanges=4)}, Policy(), coordinator="c")))


@pytest.mark.parametrize(("demand", "k"), [(20, 20), (5, 11)])
def test_an_invitation_says_what_leaves_when_under_the_stricter_policy(demand, k):
    text = asked(invitation_page, policy={"k": demand}).text
    assert "1 to 3 The model Readable age 4 Its accuracy Readable" in text
    assert "at most 4 exchanges" in text
    assert f"no count below {k}." in text
    assert ("has no effect" in text) == (demand < k)


def test_an_invitation_says_what_goes_masked_only_where_it_can():
    text = asked(invitation_page, "abd").text
    assert "The model Readable age 4 Its accuracy Masked" in text and "Joining may add an exchange" in text
    assert "Masked" not in asked(invitation_page, "abc").texts  # the coordinator's own site is no member


def test_an_invitation_shows_every_setting_that_changes_a_number():
    variables = {
        "age": {"type": "number", "range": (0, 100), "grid": (40, 65), "missing": (999,), "center": 61, "scale": 13},
        "weight": {"type": "number", "range": (30, 200), "grid": 17, "column": "kg", "label": "Body weight"},
        "ratio": {"type": "number", "range": (0, 9), "ratio": ("age", "weight"), "power": 2, "factor": 7},
        "band": {"type": "category", "levels": ("young", "old"), "bands": "age", "cuts": (55,)},
        "sex": {"type": "category", "levels": ("f", "m"), "codes": {"1": "f", "2": "m"}},
    }
    analyses = {"risk": {"method": "fedavg", "max_rounds": 37, "hidden": []}}
    text = asked(invitation_page, variables=variables, analyses=analyses, waivers={"k": 4}).text
    settings = ("cut at 40, 65", "blank; 999", "at 61, and scale it by 13", "17 equal steps", "column kg", "anew at 55")
    more = ("7 × age ÷ weight to the power 2", "f (code 1)", "max_rounds 37", "hidden none", "exact from 4 patients")
    assert [one for one in (*settings, *more, "Body weight (weight)") if one not in text] == []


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
    assert "an extract of 1 variable: age." in text and "needs a code for each patient" in text
    assert "bands of age" in text
    assert "Each patient's last eligible row, by age" in text


def test_every_kind_has_words_for_the_reviewer():
    assert KIND_WORDS.keys() == {kind.model_fields["kind"].default for kind in KINDS}
