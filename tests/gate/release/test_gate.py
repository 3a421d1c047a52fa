"""The gate's invariants: who may approve what, and that each exchange leaves once."""

import json

import numpy as np
import pytest

from tests.support.cohorts import make_extract
from tests.support.sites import ANALYSIS, GatedSite, broken_rules, roomy_slot
from wardgate_gate.cohort.criteria import Criterion
from wardgate_gate.errors import Refusal
from wardgate_gate.policy import Demands, Policy
from wardgate_gate.release.checking import Offer
from wardgate_gate.release.membership import Assignment
from wardgate_gate.release.reply import Address
from wardgate_gate.release.review import Decision
from wardgate_gate.statistics.counts import Counts
from wardgate_gate.trust.bundle import open_bundle
from wardgate_gate.trust.identity import Identity
from wardgate_gate.trust.ledger import Head, Ledger
from wardgate_gate.trust.people import People
from wardgate_gate.variables import Category, Number

VARIABLES = {name: Category(levels=("no", "yes")) for name in "abc"} | {"age": Number(range=(0, 100))}
ROW = np.arange(200)
# Each of a, b and c is thick, and so is a by c. Only three patients have b without a. Two lack an age.
VALUES = {"a": ROW < 100, "b": (ROW < 50) | (ROW >= 197), "c": ROW % 2, "age": np.where(ROW < 2, np.nan, ROW / 2)}
SAFE, THIN = Counts(variables=("c",)), Counts(variables=("a", "b"))
SLOTS = {"safe": roomy_slot(SAFE).replace(required=True), "thin": roomy_slot(THIN).replace(required=True)}


def extract(rows=ROW):
    return make_extract(VARIABLES, {name: values[rows] for name, values in VALUES.items()}, rows=rows)


@pytest.fixture
def site():
    with GatedSite() as site:
        site.ledger = Ledger(site.store, site.identity)
        for role in ("reviewer", "admin"):
            People(site.store).add(role, "a long passphrase", [role])
        People(site.store).add("colleague", "a long passphrase", ["analyst"])
        site.study = site.join(extract(), SLOTS)
        yield site


def entries(site, event):
    return [entry for entry in site.ledger.entries() if entry.event == event]


def amend(site, **changes):
    terms = site.desk.agreements.terms(site.study)
    site.desk.agreements.accept(terms.replace(study_hash="amended", **changes))


def test_nothing_leaves_without_an_approval_of_that_very_review(site):
    desk, study = site.desk, site.study
    with pytest.raises(Refusal, match="nothing to review or release"):
        desk.release(study)
    first = site.submit(study, {"safe": SAFE})
    with pytest.raises(Refusal, match="Nobody has approved"):
        desk.release(study)
    desk.approve(study, first.hash, Decision())
    site.submit(study, {"safe": SAFE, "thin": THIN})
    with pytest.raises(Refusal, match="Nobody has approved"):
        desk.release(study)
    with pytest.raises(Refusal, match="changed since this review was opened"):
        desk.approve(study, first.hash, Decision())


def test_an_exchange_and_a_step_leave_once(site):
    site.release(site.submit(site.study, {"safe": SAFE}))
    stored = site.desk.released(site.study, 1)
    assert site.desk.released_under_current_keys(site.study, 1).bundle == stored.bundle
    with pytest.raises(Refusal, match="already released exchange 1"):
        site.desk.submit(site.study, Assignment(1, "task"), {ANALYSIS: Offer(step=2)})
    with pytest.raises(Refusal, match="already answered that step"):
        site.desk.submit(site.study, Assignment(2, "task"), {ANALYSIS: Offer(step=1)})
    amend(site)
    with pytest.raises(Refusal, match="already answered that step"):
        site.desk.submit(site.study, Assignment(2, "task"), {ANALYSIS: Offer(step=1)})
    amend(site, editions={ANALYSIS: "second"})
    assert site.desk.submit(site.study, Assignment(2, "task"), {ANALYSIS: Offer(step=1)}).steps == {ANALYSIS: 1}
    assert site.desk.submit(site.study, Assignment(2, "task", attempt=2), {ANALYSIS: Offer(step=1)}).repeat == 2
    assert len(entries(site, "released")) == 1


CHANGES = {
    "policy": lambda site: site.desk.agreements.set_policy(Policy(k=12)),
    "version": amend,
    "extract": lambda site: site.desk.agreements.freeze(
        site.study, site.desk.agreements.prepare(site.study, extract(ROW[:150]))
    ),
    "another release": lambda site: site.answer(extract(), {"safe": SAFE}),
    "restore": lambda site: site.desk.history.compare(Head(count=99, hash="f" * 64)),
}


@pytest.mark.parametrize("change", CHANGES)
def test_an_approval_is_void_once_its_circumstances_change(site, change):
    site.desk.approve(site.study, site.submit(site.study, {"safe": SAFE}).hash, Decision())
    assert site.desk.has_current_review(site.study, "task") and not site.desk.has_current_review(site.study, "other")
    CHANGES[change](site)
    assert not site.desk.has_current_review(site.study, "task")
    with pytest.raises(Refusal, match="Run the task again"):
        site.desk.release(site.study)


def test_a_held_item_leaves_only_with_a_written_exception(site):
    site.desk.repeats.update("an earlier study", releases=30)
    review = site.submit(site.study, {"safe": SAFE, "thin": THIN})
    assert broken_rules(review) == {"too-many-repeats"}
    assert review.verdict == "held" and review.content(Decision()).analyses[ANALYSIS].sits_out
    with pytest.raises(Refusal, match="written reason"):
        site.desk.approve(site.study, review.hash, Decision(exceptions={"analysis/thin": " "}))
    sent = site.release(review, Decision(exceptions={"analysis/thin": "Another coordinator"}))["analyses"][ANALYSIS]
    assert (list(sent["outputs"]), sent["withheld"]) == (["thin"], {"safe": "too-many-repeats"})
    assert entries(site, "exception")[0].details["reason"] == "Another coordinator"


def test_no_exception_releases_a_blocked_item(site):
    review = site.submit(site.study, {"safe": '{"rows": [1, 2, 3]}'})
    with pytest.raises(Refusal, match="blocked"):
        site.desk.approve(site.study, review.hash, Decision(exceptions={review.items[0].name: "Please"}))


def test_each_step_needs_its_role(site):
    desk, study = site.desk, site.study
    review, terms = site.submit(study, {"safe": SAFE}), desk.agreements.terms(study)
    steps = [
        ("analyst", lambda: site.submit(study, {"safe": SAFE})),
        ("analyst", lambda: desk.agreements.freeze(study, desk.agreements.cohort(study))),
        ("reviewer", lambda: desk.approve(study, review.hash, Decision())),
        ("reviewer", lambda: desk.reject(study, "no")),
        ("reviewer", lambda: desk.in_advance.set(study)),
        ("reviewer", lambda: desk.agreements.accept(terms)),
        ("reviewer", lambda: desk.history.accept("a reason")),
        ("reviewer", lambda: desk.notices.give(address(site), "withdraws")),
        ("admin", lambda: desk.agreements.set_policy(Policy(k=3))),
        ("admin", lambda: desk.agreements.replace_coordinator(terms.coordinator, site.identity.card)),
    ]
    head = site.ledger.head()
    for role, step in steps:
        for site.store.person in {"colleague", "reviewer", "admin"} - {"colleague" if role == "analyst" else role}:
            with pytest.raises(Refusal, match=f"needs the {role} role"):
                step()
    assert site.ledger.head() == head


@pytest.mark.parametrize("asked_by", ["site", "study"])
def test_a_second_reviewer(site, asked_by):
    if asked_by == "site":
        site.desk.agreements.set_policy(Policy(second_reviewer=True))
    else:
        amend(site, demands=Demands(second_reviewer=True))
    site.desk.in_advance.set(site.study)
    review = site.submit(site.study, {"safe": SAFE})
    assert site.desk.approval(site.study) is None
    with pytest.raises(Refusal, match="other than the analyst"):
        site.desk.approve(site.study, review.hash, Decision())
    site.store.person = "reviewer"
    assert site.release(review)["analyses"][ANALYSIS]["outputs"]
    assert entries(site, "approved")[0].person == "reviewer"


def approve_in_advance(site):
    site.store.person = "reviewer"
    site.desk.in_advance.set(site.study)
    site.store.person = "analyst"


def test_approval_in_advance_covers_only_what_passes(site):
    approve_in_advance(site)
    site.submit(site.study, {"safe": SAFE})
    assert site.desk.release(site.study).content.analyses[ANALYSIS].outputs
    assert entries(site, "approved")[0].details.items() >= {"reviewer": "reviewer", "in_advance": True}.items()
    site.submit(site.study, {"thin": "[1, 2, 3]"})
    with pytest.raises(Refusal, match="Nobody has approved"):
        site.desk.release(site.study)


LAPSES = {name: CHANGES[name] for name in ("policy", "version", "extract", "restore")} | {
    "stopped": lambda site: site.desk.in_advance.set(site.study, allowed=False),
    "rejected": lambda site: site.desk.reject(site.study, "Ask the registry first"),
    "role lost": lambda site: People(site.store).set_roles("reviewer", ["analyst"]),
    "person left": lambda site: People(site.store).remove("reviewer"),
}


@pytest.mark.parametrize("lapse", LAPSES)
def test_approval_in_advance_lapses_even_for_a_reply_that_it_covered(site, lapse):
    approve_in_advance(site)
    site.submit(site.study, {"safe": SAFE})
    LAPSES[lapse](site)
    with pytest.raises(Refusal):
        site.desk.release(site.study)
    site.submit(site.study, {"safe": SAFE})
    assert site.desk.approval(site.study) is None


def address(site):
    return Address(coordinator=site.coordinator.card, study=site.study, study_hash="hash", exchange=1, answers="task")


@pytest.mark.parametrize("says", ["declines", "withdraws", "has no data"])
def test_a_notice_holds_one_phrase_and_ends_what_was_pending(site, says):
    site.desk.approve(site.study, site.submit(site.study, {"safe": SAFE}).hash, Decision())
    opened = open_bundle(site.desk.notices.give(address(site), says).data, [site.coordinator], [site.identity.card])
    assert opened.header.kind == "notice"
    assert json.loads(opened.payload) == {"format": 1, "ledger": dict(site.ledger.head()), "says": says}
    with pytest.raises(Refusal, match="nothing to review or release"):
        site.desk.release(site.study)
    if says != "has no data":
        with pytest.raises(Refusal, match="has not accepted"):
            site.submit(site.study, {"safe": SAFE})


def test_lost_history_holds_every_release_until_a_reviewer_accepts_it(site):
    history, lost = site.desk.history, site.ledger.head().replace(hash="f" * 64)
    history.compare(site.ledger.head())
    assert not broken_rules(site.submit(site.study, {"safe": SAFE}))
    history.compare(lost)
    assert broken_rules(site.submit(site.study, {"safe": SAFE})) == {"restored-workspace"}
    with pytest.raises(Refusal, match="written reason"):
        history.accept(" ")
    history.accept("Compared with the printed summaries")
    history.compare(lost)
    assert not broken_rules(site.submit(site.study, {"safe": SAFE}))
    history.compare(lost.replace(count=500, hash="e" * 64))
    assert history.findings() and len(entries(site, "ledger found stale")) == 2


def test_a_replaced_key_reseals_the_same_reply_for_the_new_key_alone(site):
    site.release(site.submit(site.study, {"safe": SAFE}))
    before = open_bundle(site.desk.released(site.study, 1).bundle, [site.coordinator], [site.identity.card])
    new = Identity.generate("coordinator")
    site.desk.agreements.replace_coordinator(site.coordinator.card, new.card)
    again = site.desk.released_under_current_keys(site.study, 1).bundle
    assert open_bundle(again, [new], [site.identity.card]).payload == before.payload
    with pytest.raises(Refusal, match="someone else"):
        open_bundle(again, [site.coordinator], [site.identity.card])


def test_the_same_patients_attached_again_get_the_same_noise_and_others_are_a_repeat(site):
    agreements = site.desk.agreements
    first = site.submit(site.study, {"safe": SAFE})
    site.release(first)
    agreements.delete_cohort(site.study)
    agreements.freeze(site.study, agreements.prepare(site.study, extract(ROW[::-1])))
    again = site.submit(site.study, {"safe": SAFE})
    assert (again.repeat, again.items[0].output.to_bytes()) == (1, first.items[0].output.to_bytes())
    agreements.freeze(site.study, agreements.prepare(site.study, extract(ROW[1:])))
    corrected = site.submit(site.study, {"safe": SAFE})
    assert (corrected.repeat, corrected.items[0].output.own_variances[0]) == (2, pytest.approx(8))
    assert corrected.commitment != first.commitment


def test_another_task_for_a_step_that_was_answered_is_a_repeat(site):
    def answer(exchange, task):
        offer = Offer(step=1, task=task, drafts={"safe": (SAFE.to_bytes().decode(),)})
        review = site.desk.submit(site.study, Assignment(exchange, "task", attempt=exchange), {ANALYSIS: offer})
        site.release(review)
        return review.repeat

    assert [answer(*asked) for asked in enumerate(["one", "one", "two", "two", "one"], 1)] == [1, 1, 2, 2, 3]


def test_every_earlier_study_counts_unless_the_reviewer_says_that_it_drew_on_other_patients(site):
    site.release(site.submit(site.study, {"safe": SAFE}))
    related, unrelated = site.join(extract(), SLOTS), site.join(extract(), SLOTS, unrelated=[site.study])
    assert [site.submit(study, {"safe": SAFE}).repeat for study in (related, unrelated, site.study)] == [2, 1, 1]
    with pytest.raises(Refusal, match="released nothing in a study"):
        site.join(extract(), SLOTS, unrelated=["a slip of the pen"])


def test_nothing_about_a_patient_outlives_the_cohort(site):
    site.release(site.submit(site.study, {"safe": SAFE}))
    site.desk.agreements.delete_cohort(site.study)
    assert not site.store.keys("cohort")
    assert site.desk.repeats.history(site.study).releases == 1


def test_an_amendment_cannot_change_who_is_in_a_frozen_cohort(site):
    criteria = site.desk.agreements.terms(site.study).criteria
    with pytest.raises(Refusal, match="cohort is frozen"):
        amend(site, criteria=criteria.replace(eligibility=(Criterion(variable="age", at_least=1),)))
