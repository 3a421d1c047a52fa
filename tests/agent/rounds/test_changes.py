"""Sites come and go, and studies and extracts change."""

from datetime import date, timedelta

import pytest

from tests.agent.rounds.consortium import (
    CENTRE,
    ONE_EXCHANGE,
    RISK,
    SEVERAL_EXCHANGES,
    SITES,
    SPLIT,
    TABLE,
    VARIABLES,
    contents,
    patients,
)
from wardgate import papers
from wardgate.reading.matching import Matching
from wardgate.rounds.coordinator import SitesLate
from wardgate.rounds.stages import ACTIONS, STAGES
from wardgate_gate.errors import Refusal

NORTH, SOUTH, WEST = SITES


def test_each_stage_has_one_next_action_and_refuses_the_others(group):
    assert {action for stage in STAGES.values() for action in (stage.next, *stage.also)} == {*ACTIONS, None}
    group.invite(ONE_EXCHANGE, [NORTH])
    site = group.site(NORTH)
    assert group.centre.status().stage == "task-to-send"
    group.deliver(NORTH)
    extract = group.extract(NORTH)
    steps = {
        "accept": site.accept,
        "attach": lambda: site.attach(extract),
        "run": site.run,
        "approve": lambda: site.approve(site.review()),
        "release": site.release,
        "export": lambda: group.send(NORTH),
    }
    for action, step in steps.items():
        (status,) = group[NORTH].studies()
        assert status.next == action and group.centre.status().stage == "collecting"
        before = contents(group[NORTH])
        for other in (other for other in steps if not status.allows(other) and action != "export"):
            with pytest.raises(Refusal, match=f"Next: {ACTIONS[action]}"):
                steps[other]()
        assert contents(group[NORTH]) == before
        step()
    assert (group.stage(NORTH), group.centre.status().next) == ("waiting", "advance")
    assert site.status().sent_code == group.centre.status().sites[0].code == site.release().code
    group.centre.advance()
    assert group.centre.status().stage == "results-to-send"
    group.deliver(NORTH)
    assert (group.stage(NORTH), group.centre.status().stage) == ("finished", "concluded")


def test_a_late_site_catches_up_and_a_silent_one_still_gets_the_results(group):
    group.invite(SEVERAL_EXCHANGES)
    group.join(NORTH)
    group.answer(NORTH)
    invited = group.centre.status().since
    with pytest.raises(SitesLate, match=f"{SOUTH}, {WEST}"):
        group.centre.advance()
    group.centre.advance(without_late=True)
    lines = {line.site: line for line in group.centre.status().sites}
    assert (lines[WEST].state, lines[WEST].since, lines[NORTH].replied) == ("owes a reply", invited, (1,))
    assert [bundle.kind for bundle in group.centre.to_export()] == ["invitation", "task"]

    group.join(SOUTH)
    results = group.finish(NORTH, SOUTH)
    assert results.analyses["risk"].contributors == (NORTH, SOUTH)
    assert results.analyses["table1"].left_out == {SOUTH: "it did not reply in time", WEST: "it did not reply"}
    group.join(WEST)
    assert group.site(WEST).results() == results and group.site(WEST).local_results()["risk"].model
    assert results.sites[WEST].standing == "never replied"


def test_sites_decline_withdraw_or_have_no_data(group):
    group.invite(SEVERAL_EXCHANGES, [*SITES, "Eastbrook"])
    group.join(NORTH, SOUTH)
    group.deliver(WEST, "Eastbrook")
    group.site(WEST).give_notice("declines")
    group.site("Eastbrook").accept()
    group.site("Eastbrook").give_notice("has no data")
    assert (group.stage(WEST), group.stage("Eastbrook")) == ("leaving", "to-send")
    for name in (WEST, "Eastbrook"):
        group.send(name)
    group.answer(NORTH, SOUTH)
    assert group.board() == {"Eastbrook": "has no data", NORTH: "replied", SOUTH: "replied", WEST: "declined"}
    group.centre.advance()
    group.answer(SOUTH)
    group.site(SOUTH).give_notice("withdraws")
    group.send(SOUTH)
    assert group.centre.replies(2) == {} and group.stage(SOUTH) == "left"
    with pytest.raises(Refusal, match="has left"):
        group.site(SOUTH).run()

    results = group.finish(NORTH, "Eastbrook")
    standings = {"Eastbrook": "had no data", NORTH: "took part", SOUTH: "withdrew", WEST: "declined"}
    assert {name: site.standing for name, site in results.sites.items()} == standings
    assert any(f"{SOUTH} withdrew" in note and "still part of table1, risk" in note for note in results.notes)
    assert group.site("Eastbrook").results().models().keys() == {"risk"}
    assert group.site("Eastbrook").local_results() == {}
    for name in (SOUTH, WEST):
        with pytest.raises(Refusal, match="addressed to someone else"):
            group[name].receive(group.centre.outgoing().data)

    group.amend(restart=["table1", "risk"], add=[WEST])
    group.join(NORTH, WEST)
    again = group.finish(NORTH, WEST)
    assert again.analyses["table1"].contributors == again.analyses["risk"].contributors == (NORTH, WEST)
    assert not any("still part of" in note for note in again.notes)


def test_a_site_that_joins_later_is_part_of_every_analysis_that_starts_again(group):
    group.invite(SEVERAL_EXCHANGES, [NORTH, SOUTH])
    group.join(NORTH, SOUTH)
    first = group.finish(NORTH, SOUTH)
    group.add(WEST)
    group.amend(add=[WEST], keep=["risk"])
    group.join(*SITES)
    assert group.site(NORTH).changes()[0] == f"{WEST} joins the roster."
    assert group.site(NORTH).results() == first
    results = group.finish(*SITES)
    assert results.analyses["table1"].contributors == SITES
    assert results.analyses["risk"].result == first.analyses["risk"].result
    assert results.analyses["risk"].left_out == {WEST: "it joined the study after this analysis had finished"}
    assert group.site(WEST).local_results()["risk"].model


def test_an_amendment_keeps_the_cohort_and_trips_no_rule(group):
    group.invite(SEVERAL_EXCHANGES, [NORTH, SOUTH])
    group.join(NORTH, SOUTH)
    group.site(NORTH).approve_in_advance()
    group.answer(NORTH, SOUTH)
    cohort = group.site(NORTH).data.cohort().to_bytes()
    sensitivity = RISK.replace("risk", "sensitivity").replace(', "weight"', "")
    group.amend(SEVERAL_EXCHANGES.replace("Relapse after", "Relapse soon after") + sensitivity)
    assert {name: ask.step for name, ask in group.centre.course.requests().items()} == {"risk": 2, "sensitivity": 1}
    assert group.centre.interim_results().analyses["table1"].blocks

    group.deliver(NORTH)
    site = group.site(NORTH)
    assert group.stage(NORTH) == "amended"
    retitled, added = site.changes()
    assert '"Relapse after discharge" to "Relapse soon after discharge"' in retitled and "sensitivity is added" in added
    assert "Its options are outcome: " in added and "; cross_evaluate: yes; " in added
    assert not set(added) & set('{}[]"') and "hidden" not in added
    assert papers.invitation_page(site).sections[0].blocks[0].text == retitled
    with pytest.raises(Refusal, match="accept it"):
        site.run()
    with pytest.raises(Refusal, match="amended since you read it"):
        site.accept("the hash of the first version")
    group.join(NORTH, SOUTH)
    assert site.run().verdict == "passes" and group.stage(NORTH) == "to-review"

    results = group.finish(NORTH, SOUTH)
    assert site.data.cohort().to_bytes() == cohort
    assert [one.contributors for one in results.analyses.values()] == [(NORTH, SOUTH)] * 3
    assert results.version == 2 and results.notes[0].startswith("Amended to version 2")
    assert papers.release_page(site, 1).title == "Relapse after discharge"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ONE_EXCHANGE.replace("[18, 100]", "[18, 110]"), "cannot change variables.*new study"),
        (VARIABLES + SPLIT + TABLE, "cannot change split"),
        (ONE_EXCHANGE + '[[eligibility]]\nvariable = "age"\nat_least = 21\n', "cannot change eligibility"),
        (ONE_EXCHANGE + "[policy]\nk = 20\n", "cannot change policy.k"),
        (ONE_EXCHANGE + f'[sites]\nevaluate_only = ["{NORTH}"]\n', "cannot change sites.evaluate_only"),
        (ONE_EXCHANGE, "changes nothing"),
    ],
)
def test_an_amendment_that_a_frozen_cohort_cannot_honour_is_refused(group, text, message):
    group.invite(ONE_EXCHANGE, [NORTH])
    before = contents(group[CENTRE])
    with pytest.raises(Refusal, match=message):
        group.amend(text)
    assert contents(group[CENTRE]) == before


def test_a_corrected_extract_is_previewed(group):
    group.invite(SEVERAL_EXCHANGES, [NORTH])
    group.join(NORTH)
    group.answer(NORTH)
    group.centre.advance()
    group.deliver(NORTH)
    site, rows = group.site(NORTH), patients(NORTH)
    before = contents(group[NORTH])
    previews = [site.data.prepare(group.extract(NORTH, some)).repeat for some in (rows[1:], rows[::-1])]
    assert previews == [2, 1] and contents(group[NORTH]) == before
    site.attach(group.extract(NORTH, rows[1:]))
    assert site.run().repeat == 2
    site.attach(group.extract(NORTH, rows[::-1]))
    assert group.stage(NORTH) == "to-run" and site.run().repeat == 1


def test_after_a_corrected_extract_a_finished_table_is_made_again(group):
    group.invite(SEVERAL_EXCHANGES, [NORTH, SOUTH])
    group.join(NORTH, SOUTH)
    group.answer(NORTH, SOUTH)
    group.centre.advance()
    assert group.centre.course.tracks["table1"].finished
    group.deliver(NORTH)
    group.site(NORTH).attach(group.extract(NORTH, patients(NORTH, 1000)))
    results = group.finish(NORTH, SOUTH)
    counts = results.analyses["table1"].summary["patients"]["variables"]["sex"]["sites"][NORTH]["counts"]
    assert sum(one["n"] or 0 for one in counts) == pytest.approx(group.site(NORTH).data.cohort().train.patients, abs=16)
    assert results.analyses["table1"].exchanges == 2
    assert results.sites[NORTH].cohort.extracted == pytest.approx(1000, abs=12)
    assert f"{NORTH} attached a corrected extract" in results.notes[0]


def test_the_coordinator_can_be_a_site_and_a_site_can_have_no_eligible_patient(group):
    group.invite(ONE_EXCHANGE + '[[eligibility]]\nvariable = "age"\nat_least = 19\n', [CENTRE, NORTH])
    assert [(one.role, one.next) for one in group[CENTRE].studies()] == [("coordinator", "export"), ("site", "accept")]
    group.join(CENTRE, NORTH)
    group.site(NORTH).attach(group.extract(NORTH, [row | {"age": "18"} for row in patients(NORTH)]))
    group.release(CENTRE)
    assert group.board()[CENTRE] == "replied" and group.stage(CENTRE) == "waiting"
    table = group.finish(NORTH).analyses["table1"]
    assert (table.contributors, list(table.left_out), group.stage(CENTRE)) == ((CENTRE,), [NORTH], "finished")
    assert group.site(NORTH).data.cohort().train.patients == 0 and group.site(NORTH).local_results()


def test_an_unfinished_matching_is_kept_and_is_locked_like_a_cohort(group):
    group.invite(ONE_EXCHANGE, [NORTH])
    group.deliver(NORTH)
    group.site(NORTH).accept()
    data, matching = group.site(NORTH).data, Matching().with_value("sex", "Herr", "male")
    data.remember_matching(matching)
    assert group.reopen(NORTH).site(group.id).data.matching() == matching
    data.retain_until(date.today() - timedelta(days=1))
    assert group.reopen(NORTH).site(group.id).data.matching() is None


def test_a_second_copy_sees_a_cohort_that_was_replaced_or_deleted(group):
    group.invite(ONE_EXCHANGE, [NORTH])
    group.join(NORTH)
    other = group.open(group[NORTH].store.folder).site(group.id)
    assert other.data.cohort().train.patients == 300
    group.site(NORTH).attach(group.extract(NORTH, patients(NORTH)[:200]))
    assert other.data.cohort().train.patients == 200
    group.site(NORTH).delete_data()
    with pytest.raises(Refusal, match="no data"):
        other.data.cohort()
