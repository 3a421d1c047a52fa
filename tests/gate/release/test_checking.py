from dataclasses import replace

import numpy as np
import pytest

from tests.support.cohorts import make_extract
from tests.support.sites import ANALYSIS, broken_rules, roomy_slot
from wardgate_gate.cohort.criteria import Criterion
from wardgate_gate.errors import Refusal
from wardgate_gate.models.columns import Level, Value
from wardgate_gate.plan import Slot
from wardgate_gate.policy import Demands, Policy, Waivers
from wardgate_gate.release.checking import Offer
from wardgate_gate.release.membership import Assignment
from wardgate_gate.release.review import Decision
from wardgate_gate.statistics.counts import Counts
from wardgate_gate.statistics.cross_products import CrossProducts
from wardgate_gate.statistics.moments import Moments
from wardgate_gate.statistics.variances import Variances
from wardgate_gate.variables import Category, Number

YES = Category(levels=("no", "yes"))
EXTRACT = make_extract(
    {"a": YES, "b": YES, "age": Number(range=(0, 100))},
    {"a": [0] * 50 + [1] * 15, "b": [0, 1] * 25 + [0] * 12 + [1] * 3, "age": np.arange(65)},
)
PLAIN, AGE = Counts(variables=("a",)), Moments(variable="age")
THIN = Counts(variables=("a", "age"))  # no cell of it has k patients
TABLE = Slot(kind="counts", purpose="a table", variables=("a", "b"))
WIDE = TABLE.replace(variables=("a", "b", "age"))


def reply_to(site, drafts, slots, decision=None, **terms):
    review = site.submit(site.join(EXTRACT, slots, **terms), drafts)
    return review, site.release(review, decision)["analyses"][ANALYSIS]


def test_the_first_alternative_that_passes_is_taken(site):
    review, reply = reply_to(site, {"t": [THIN, PLAIN, Counts(variables=("b",))]}, {"t": WIDE})
    assert review.verdict == "passes" and reply["outputs"]["t"]["variables"] == ["a"]


@pytest.mark.parametrize(("required", "verdict"), [(True, "blocked"), (False, "passes")])
def test_an_item_that_is_withheld_takes_no_other_with_it(site, required, verdict):
    review, reply = reply_to(site, {"t": THIN, "u": PLAIN}, {"t": WIDE.replace(required=required), "u": TABLE})
    assert (review.verdict, list(reply["outputs"]), reply["withheld"]) == (verdict, ["u"], {"t": "too-few-patients"})


def test_holding_one_item_back_leaves_the_others(site):
    slots, decision = {"t": TABLE, "u": roomy_slot(AGE, required=True)}, Decision(hold_back=(f"{ANALYSIS}/t",))
    _, reply = reply_to(site, {"t": PLAIN, "u": AGE}, slots, decision)
    assert (list(reply["outputs"]), reply["withheld"]) == (["u"], {"t": "held-back"})


def test_equal_drafts_leave_once(site):
    _, reply = reply_to(site, {"t": PLAIN, "u": PLAIN}, {"t": TABLE, "u": TABLE})
    assert (list(reply["outputs"]), reply["shared"]) == (["t"], {"u": [ANALYSIS, "t"]})


@pytest.mark.parametrize(
    ("drafts", "slot"),
    [
        ({"unplanned": PLAIN}, TABLE),
        ({"t": Counts(variables=("age",))}, TABLE),
        ({"t": Moments(variable="a")}, TABLE),
        ({"t": PLAIN}, TABLE.replace(exchanges=(2,))),
        ({"t": [PLAIN] * 17}, TABLE),
    ],
)
def test_the_plan_bounds_what_may_be_drafted(site, drafts, slot):
    review, reply = reply_to(site, drafts, {"t": slot})
    assert review.verdict == "blocked" and (reply["outputs"], reply["sits_out"]) == ({}, "outside-plan")


def test_the_plan_bounds_the_exchanges(site):
    study = site.join(EXTRACT, {"t": TABLE}, exchanges=1)
    site.release(site.submit(study, {"t": PLAIN}))
    assert broken_rules(site.submit(study, {"t": PLAIN})) == {"outside-plan"}


def test_what_is_no_draft_blocks_its_analysis(site):
    _, reply = reply_to(site, {"t": PLAIN, "u": '{"rows": [1, 2, 3]}'}, {"t": TABLE, "u": TABLE})
    assert (reply["outputs"], reply["sits_out"]) == ({}, "malformed")


def test_an_error_in_a_rule_blocks(site):
    draft = Moments(variable="a")
    review = site.submit(site.join(EXTRACT, {"t": roomy_slot(draft)}), {"t": draft})
    assert broken_rules(review) == {"uncheckable"} and review.items[0].output is None


def test_a_method_may_not_supply_a_number_for_each_patient(site):
    few, many = (Variances(outcome="age", values=np.ones(size)) for size in (2, 65))
    study = site.join(EXTRACT, {"t": roomy_slot(many, exchanges=(1,))})
    assert not broken_rules(site.submit(study, {"t": few}))
    assert "room-for-rows" in broken_rules(site.submit(study, {"t": many}))


def test_a_methods_error_message_stays_at_the_site(site):
    offer = Offer(step=1, failure="could not convert '1957-03-02'")
    review = site.desk.submit(site.join(EXTRACT, {"t": TABLE}), Assignment(1, "task"), {ANALYSIS: offer})
    content = site.release(review)
    assert "1957" in review.items[0].findings[0].reveals and "1957" not in str(content)
    assert content["analyses"][ANALYSIS]["sits_out"] == "method-failed"


def test_a_method_that_drafts_nothing_looks_like_a_site_that_is_too_small(site):
    offer = Offer(step=1, skipped=("t",))
    review = site.desk.submit(site.join(EXTRACT, {"t": TABLE}), Assignment(1, "task"), {ANALYSIS: offer})
    assert site.release(review)["analyses"][ANALYSIS]["sits_out"] == "too-few-patients"


def test_a_study_can_tighten_the_policy_but_not_loosen_it(site):
    assert Policy().tightened(Demands(k=3)) == Policy()
    _, reply = reply_to(site, {"t": PLAIN}, {"t": TABLE}, demands=Demands(k=20))
    assert reply["outputs"]["t"]["figures"]["states"] == ["noisy", "hidden", "hidden"]


def test_a_policy_tightened_after_freezing_applies(site):
    study = site.join(EXTRACT, {"t": TABLE})
    review = site.submit(study, {"t": PLAIN})
    site.desk.agreements.set_policy(Policy(k=60))
    with pytest.raises(Refusal, match="Run the task again"):
        site.release(review)
    assert broken_rules(site.submit(study, {"t": PLAIN})) == {"too-few-patients"}


def test_the_flow_of_patients_hides_a_small_step_and_has_noise(site):
    study = site.join(EXTRACT, {}, eligibility=(Criterion(variable="age", below=60),))
    account = site.submit(study, {}).cohort
    assert (account.steps[0].patients, account.parts["test"], account.noise_sd) == (None, None, 2)
    assert [account.extracted, account.parts["train"]] == pytest.approx([65, 60], abs=8)


def test_a_model_may_not_read_its_outcome_under_another_name(site):
    draft = CrossProducts(columns=(Level(variable="a", level="yes"),), outcome=Value(variable="age"))
    extract = replace(EXTRACT, sources={"a": "age", "b": "b", "age": "age"})
    assert broken_rules(site.submit(site.join(extract, {"t": roomy_slot(draft)}), {"t": draft})) == {"outside-plan"}
    assert not broken_rules(site.submit(site.join(EXTRACT, {"t": roomy_slot(draft)}), {"t": draft}))


def test_the_waiver_makes_figures_by_site_exact_only_where_no_thin_cell_would_follow(site):
    drafts = {"a": PLAIN, "ab": Counts(variables=("a", "b"))}
    outputs, _ = site.answer(EXTRACT, drafts, terms={"waivers": Waivers(exact_by_site=True)})
    assert (outputs["a"]["figures"]["values"], set(outputs["a"]["figures"]["states"])) == ([50, 15, 0], {"exact"})
    assert "exact" not in outputs["ab"]["figures"]["states"]
    again, _ = site.answer(EXTRACT, drafts, terms={"waivers": Waivers(exact_by_site=True)})
    assert "exact" not in again["a"]["figures"]["states"]
