"""A retention date locks a study's data. Only a person deletes it."""

from datetime import date, timedelta

import pytest

from tests.agent.rounds.consortium import ONE_EXCHANGE, SEVERAL_EXCHANGES, SITES, events, patients
from wardgate import papers
from wardgate.rounds import overview, site_data
from wardgate_gate.errors import Refusal
from wardgate_gate.release.review import Decision

NORTH = SITES[0]
LAST_DAY = date.today() + timedelta(days=30)


@pytest.fixture
def set_clock(monkeypatch):
    def set_clock(today):
        calendar = type("Calendar", (date,), {"today": staticmethod(lambda: today)})
        for module in (site_data, overview):
            monkeypatch.setattr(module, "date", calendar)

    return set_clock


def test_a_clock_two_years_ahead_loses_neither_the_cohort_nor_the_approved_reply(group, set_clock):
    group.invite(f"retain_until = {LAST_DAY}\n{ONE_EXCHANGE}", [NORTH])
    group.join(NORTH)
    group.site(NORTH).approve(group.site(NORTH).run())
    set_clock(date.today() + timedelta(days=730))
    (status,) = group.reopen(NORTH).studies()
    assert "set its clock" in status.warnings[0]
    with pytest.raises(Refusal, match="locked"):
        group.site(NORTH).run()

    set_clock(date.today())
    (status,) = group.reopen(NORTH).studies()
    assert (status.stage, status.warnings) == ("approved", ())
    group.site(NORTH).release()
    group.send(NORTH)
    assert group.finish(NORTH).analyses["table1"].contributors == (NORTH,)


def test_a_cohort_past_its_date_is_locked_until_a_person_deletes_it(group, set_clock):
    group.invite(f"retain_until = {LAST_DAY}\n{ONE_EXCHANGE}", [NORTH])
    group.join(NORTH)
    results, site = group.finish(NORTH), group.site(NORTH)
    set_clock(LAST_DAY)
    assert site.data.cohort().train.patients == 300 and not group[NORTH].studies()[0].warnings

    set_clock(LAST_DAY + timedelta(days=1))
    assert "delete the cohort" in group[NORTH].studies()[0].warnings[0]
    for use in (site.data.cohort, lambda: site.show_patient("MRN1"), lambda: site.attach(group.extract(NORTH))):
        with pytest.raises(Refusal, match="retention date has passed"):
            use()
    assert site.local_results() == {} and site.results() == results and papers.invitation_page(site)
    assert site.data.attached and "cohort deleted" not in events(group[NORTH])
    site.delete_data()
    assert not group[NORTH].store.keys("cohort") and not group[NORTH].studies()[0].warnings


def test_attaching_the_same_file_again_recovers_a_study_whose_cohort_was_deleted(group):
    group.invite(SEVERAL_EXCHANGES, [NORTH])
    group.join(NORTH)
    group.answer(NORTH)
    group.centre.advance()
    group.deliver(NORTH)
    site = group.site(NORTH)
    before = site.run()
    site.delete_data()
    assert group.stage(NORTH) == "needs-data"
    assert not group[NORTH].store.keys(f"kept/{group.id}")
    site.attach(group.extract(NORTH, patients(NORTH)[:200]))
    assert not group[NORTH].store.keys(f"kept/{group.id}")
    site.attach(group.extract(NORTH))
    assert [item.output.to_bytes() for item in site.run().items] == [item.output.to_bytes() for item in before.items]
    while not group.centre.course.finished:
        group.deliver(NORTH)
        review = site.run()
        held = {item.name: "The same file as before" for item in review.items if item.verdict == "held"}
        site.approve(review, Decision(exceptions=held))
        site.release()
        group.send(NORTH)
        group.centre.advance(extra_exchange=False)
    assert group.centre.results().analyses["risk"].contributors == (NORTH,)
