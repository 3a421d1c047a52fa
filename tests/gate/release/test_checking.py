import numpy as np
import pytest

from tests.support.cohorts import make_extract
from tests.support.sites import ANALYSIS, broken_rules, roomy_slot
from wardgate_gate.cohort.criteria import Criterion
from wardgate_gate.errors import Refusal
from wardgate_gate.plan import Slot
from wardgate_gate.policy import Demands, Policy
from wardgate_gate.release.checking import Offer
from wardgate_gate.release.review import Decision
from wardgate_gate.statistics.counts import Counts
from wardgate_gate.statistics.moments import Moments, Variances
from wardgate_gate.variables import Category, Number

YES = Category(levels=("no", "yes"))
EXTRACT = make_extract(
    {"a": YES, "b": YES, "age": Number(range=(0, 100))},
    {"a": [0] * 50 + [1] * 15, "b": [0, 1] * 25 + [0] * 12 + [1] * 3, "age": np.arange(65)},
)
THIN, PLAIN = Counts(variables=("a", "b")), Counts(variables=("a",))
TABLE = Slot(kind="counts", purpose="a table", variables=("a", "b"))


def reply_to(site, drafts, slots, decision=None, **terms):
    review = site.submit(site.join(EXTRACT, slots, **terms), drafts)
    return review, site.release(review, decision)["analyses"][ANALYSIS]


def test_the_first_alternative_that_passes_is_taken(site):
    review, reply = reply_to(site, {"t": [THIN, PLAIN, Counts(variables=("b",))]}, {"t": TABLE})
    assert review.verdict == "passes" and reply["outputs"]["t"]["counts"] == [50, 15, 0]


def test_a_held_required_draft_keeps_its_whole_analysis_back(site):
    review, reply = reply_to(site, {"t": THIN, "u": PLAIN}, {"t": TABLE, "u": TABLE})
    assert review.verdict == "held" and (reply["outputs"], reply["sits_out"]) == ({}, "thin-cell")


def test_a_held_optional_draft_is_only_withheld(site):
    review, reply = reply_to(site, {"t": THIN, "u": PLAIN}, {"t": TABLE.replace(required=False), "u": TABLE})
    assert review.verdict == "passes" and (list(reply["outputs"]), reply["withheld"]) == (["u"], {"t": "thin-cell"})


def test_an_exception_releases_a_held_draft(site):
    _, reply = reply_to(site, {"t": THIN}, {"t": TABLE}, Decision(exceptions={f"{ANALYSIS}/t": "Already published"}))
    assert reply["outputs"]["t"]["counts"][1] == [12, 3, 0]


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


@pytest.mark.parametrize(("exchanges", "sits_out"), [(12, None), (13, "room-for-rows")])
def test_small_drafts_may_not_add_up_to_a_number_for_each_patient(site, exchanges, sits_out):
    draft = Variances(outcome="age", values=np.ones(5))
    _, reply = reply_to(site, {"t": draft}, {"t": roomy_slot(draft).replace(size=5)}, exchanges=exchanges)
    assert reply["sits_out"] == sits_out


def test_an_error_in_a_rule_blocks(site):
    draft = Moments(variable="a")
    review = site.submit(site.join(EXTRACT, {"t": roomy_slot(draft)}), {"t": draft})
    assert broken_rules(review) == {"uncheckable"} and review.items[0].output is None


def test_a_methods_error_message_stays_at_the_site(site):
    offer = Offer(step=1, failure="could not convert '1957-03-02'")
    review = site.desk.submit(site.join(EXTRACT, {"t": TABLE}), 1, "task", {ANALYSIS: offer})
    content = site.release(review)
    assert "1957" in review.items[0].findings[0].reveals and "1957" not in str(content)
    assert content["analyses"][ANALYSIS]["sits_out"] == "method-failed"


@pytest.mark.parametrize(("given", "sent"), [("thin-class", "thin-class"), ("near-cell", "outside-plan")])
def test_a_method_cannot_spell_with_its_reasons_for_drafting_nothing(site, given, sent):
    offer = Offer(step=1, skipped={"t": given})
    review = site.desk.submit(site.join(EXTRACT, {"t": TABLE}), 1, "task", {ANALYSIS: offer})
    assert site.release(review)["analyses"][ANALYSIS]["sits_out"] == sent


def test_a_study_can_tighten_the_policy_but_not_loosen_it(site):
    assert Policy().tightened(Demands(k=3)) == Policy()
    _, reply = reply_to(site, {"t": PLAIN}, {"t": TABLE}, demands=Demands(k=20))
    assert reply["outputs"]["t"]["labels"] == [["no or yes", "missing"]]


def test_a_policy_tightened_after_freezing_applies(site):
    study = site.join(EXTRACT, {"t": TABLE})
    review = site.submit(study, {"t": PLAIN})
    site.desk.agreements.set_policy(Policy(k=20))
    with pytest.raises(Refusal, match="Run the task again"):
        site.release(review)
    assert broken_rules(site.submit(study, {"t": PLAIN})) == {"thin-cell"}


def test_the_account_of_preparation_does_not_depend_on_how_few_were_ineligible(site):
    """Beside a table of 55 patients, an extract of 65 shown as 70 and "fewer than 11 ineligible" would say ten."""
    accounts = []
    for ineligible in (0, 1, 10):
        extract = make_extract({"age": Number(range=(0, 100))}, {"age": np.arange(55 + ineligible)})
        study = site.join(extract, {}, eligibility=(Criterion(variable="age", below=55),))
        accounts.append(site.submit(study, {}).cohort)
    assert accounts[0] == accounts[1] == accounts[2]
    assert accounts[0].extracted == 60 and accounts[0].steps[0].patients is None
