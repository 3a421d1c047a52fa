"""Totals in a live study. Every mishap ends in a right result or a clear refusal, and never in a wrong total."""

import shutil
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from tests.agent.rounds.consortium import (
    CENTRE,
    VARIABLES,
    Consortium,
    contents,
    events,
    introduce,
    make_quick,
    patients,
)
from tests.support.plugins import install_plugin
from wardgate.methods.catalogue import find
from wardgate.rosters import Roster
from wardgate.rounds.coordinator import SitesLate, TotalsStopped
from wardgate.rounds.messages import Late
from wardgate.workspace import Workspace
from wardgate_gate.errors import Refusal
from wardgate_gate.policy import Policy
from wardgate_gate.release.review import Decision
from wardgate_gate.totals.masking import Member

STUDY = VARIABLES + '[analyses.steps]\nmethod = "three_steps"\n'
A, B, C, D, E, F = SITES = ("Ashby", "Birch", "Cole", "Dale", "Elm", "Fenn")
FOUR = SITES[:4]


class Network(Consortium):
    def __init__(self, folder, host, prepared=None):
        super().__init__(folder, host)
        self.prepared = prepared

    def add(self, name):
        workspace = super().add(name)
        workspace.methods.approve("three_steps", find("three_steps").hash())
        return workspace

    def start(self, sites=FOUR, exchange=2):
        """Up to the task of this exchange. An untouched network gets there as a copy of one that did."""
        if self.prepared and not self.id and len(self.workspaces) == 1:
            original = self.prepared(sites, exchange)
            self.close()
            shutil.rmtree(self.folder)
            shutil.copytree(original.folder, self.folder)
            self.id, self.workspaces = (
                original.id,
                {name: self.open(self.folder / name) for name in original.workspaces},
            )
            return
        self.invite(STUDY, sites)
        self.join(*sites)
        for _ in range(exchange - 1):
            self.answer(*sites)
            self.centre.advance()

    def found(self, *sites):
        return self.finish(*sites).analyses["steps"].summary


@pytest.fixture(scope="module")
def plugin(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        source = Path(__file__).with_name("totals_plugin.py").read_text(encoding="utf-8")
        yield install_plugin(tmp_path_factory.mktemp("plugin"), patch, "three_steps", source)


@pytest.fixture(scope="module")
def prepared(tmp_path_factory, host, plugin):
    @cache
    def prepare(sites, exchange):
        with pytest.MonkeyPatch.context() as patch:
            make_quick(patch, host, seed=1)  # so that a site added later gets a secret of its own
            with Network(tmp_path_factory.mktemp("prepared"), host) as net:
                net.start(sites, exchange)
        return net

    return prepare


@pytest.fixture
def net(tmp_path, host, quick, prepared):
    with Network(tmp_path / "group", host, prepared) as net:
        yield net


def check(found, sites, *, exact, rows=None):
    rows = [row for site in sites for row in (rows or {}).get(site) or patients(site)]
    relapses, age = sum(row["relapse"] == "yes" for row in rows), np.mean([float(row["age"]) for row in rows])
    assert (sorted(found["sites"]), found["exact"]) == (sorted(sites), exact)
    assert found["relapses"] == pytest.approx(relapses, abs=0 if exact else 25)
    assert found["mean_age"] == pytest.approx(age, abs=1e-6 if exact else 1.5)


def test_totals_are_exact_and_count_a_site_of_one_patient(net):
    net.invite(STUDY, FOUR)
    net.join(*FOUR)
    net.site(D).attach(net.extract(D, one := patients(D, 1)))
    check(net.found(*FOUR), FOUR, exact=True, rows={D: one})
    results = net.centre.results()
    assert (results.analyses["steps"].exchanges, results.totals.repeat) == (3, 1)
    assert net.centre.replies(2)[A].content.analyses["steps"].outputs["relapses"].kind == "masked"


def warning_before_going_on(net):
    with pytest.raises(SitesLate) as late:
        net.centre.advance()
    net.centre.advance(without_late=True)
    return str(late.value)


def test_the_coordinator_is_told_that_a_late_first_reply_stays_out_of_the_totals(net):
    net.start(exchange=1)
    net.answer(A, B, C)
    assert f"the patients of {D} will not be in the network's totals" in warning_before_going_on(net)
    check(net.found(*FOUR), (A, B, C), exact=True)


def test_the_coordinator_is_told_when_going_on_leaves_too_few_for_totals(net):
    net.start(exchange=1)
    net.answer(A, B)
    assert "every figure will be by site" in warning_before_going_on(net)
    assert not net.finish(*FOUR).totals


def test_totals_go_unmentioned_while_a_late_site_can_still_join(net):
    net.start(SITES, exchange=1)
    net.answer(D, E, F)  # none of them has dealt a group secret
    assert "totals" not in warning_before_going_on(net)
    check(net.found(*SITES), SITES, exact=True)


def test_totals_go_unmentioned_in_a_study_that_has_none(net):
    net.start((A, B), exchange=1)
    net.answer(A)
    assert "totals" not in warning_before_going_on(net)


def test_two_sites_run_by_site(net):
    net.start((A, B))
    check(net.found(A, B), (A, B), exact=False)


def test_a_coordinator_who_is_a_site_adds_its_sums_at_home(net):
    net.start(sites := (A, B, C, CENTRE))
    members = net.centre.course.members
    assert (members.names, members.home) == ((A, B, C), CENTRE)
    assert CENTRE not in net.centre._site_states.seals(members.dealer)
    check(net.found(*sites), sites, exact=True)


def test_a_coordinator_does_not_make_up_the_three_members(net):
    net.start(sites := (A, B, CENTRE))
    check(net.found(*sites), sites, exact=False)


def test_a_site_that_is_silent_while_joining_costs_no_exactness(net):
    net.start(exchange=1)
    check(net.found(B, C, D), (B, C, D), exact=True)
    assert net.centre.results().analyses["steps"].left_out.keys() == {A}


@pytest.mark.parametrize("exchange", [2, 3])
def test_a_silent_member_stops_the_totals_and_going_on_is_a_repeat(net, exchange):
    net.start(exchange=exchange)
    net.answer(B, C, D)
    before = contents(net[CENTRE])
    with pytest.raises(TotalsStopped, match=f"lack the part of {A}.*wait.*conclude.*repeat"):
        net.centre.advance()
    assert contents(net[CENTRE]) == before
    assert len(net.centre.status().ways_on) == 3
    net.deliver(A)
    late = net.release(A)
    check(net.found(B, C, D), (B, C, D), exact=False)
    assert net.centre.results().analyses["steps"].exchanges == exchange + 2
    with pytest.raises(Late):
        net[CENTRE].receive(late.data)


def test_waiting_for_a_silent_member_loses_nothing(net):
    net.start()
    net.answer(B, C, D)
    with pytest.raises(TotalsStopped):
        net.centre.advance()
    check(net.found(*FOUR), FOUR, exact=True)


def test_the_coordinator_can_conclude_from_the_last_whole_exchange(net):
    net.start(exchange=3)
    net.answer(B, C, D)
    net.centre.advance(conclude_early=True)
    found = net.centre.results().analyses["steps"].summary
    assert (found["exact"], found["mean_age"], found["sites"]) == (True, None, list(FOUR))


@pytest.mark.parametrize(("exchange", "exact"), [(2, True), (3, False)])
def test_a_member_that_withdraws_spares_the_repeat_only_if_it_added_to_no_total(net, exchange, exact):
    net.start(exchange=exchange)
    net.answer(B, C, D)
    net.deliver(A)
    net.site(A).give_notice("withdraws")
    net.send(A)
    assert ("abstained from totals" in events(net[A])) == exact
    net.centre.advance(without_late=True)
    check(net.found(B, C, D), (B, C, D), exact=exact)


def test_an_abstention_from_a_site_that_forgot_its_masked_sums_is_ignored(net, tmp_path):
    net.start()
    net.deliver(A)
    copy = shutil.copytree(net[A].store.folder, tmp_path / "copy")
    net.answer(*FOUR)
    net.centre.advance()
    net.reopen(A, copy)
    net[CENTRE].receive(net.site(A).give_notice("withdraws").data)
    assert "abstained from totals" in events(net[A])
    check(net.found(B, C, D), (B, C, D), exact=False)


def test_a_study_can_be_amended_after_another_has_released(net):
    net.start((A, B, C))
    net.finish(A, B, C)
    first = net.id
    net.start((A, B, C))
    net.id = first
    net.add(D)
    net.amend(STUDY + '[analyses.more]\nmethod = "three_steps"\n', add=[D], keep=["steps"])
    net.join(*FOUR)
    results = net.finish(*FOUR)
    check(results.analyses["more"].summary, FOUR, exact=False)
    assert (results.totals.repeat, results.analyses["more"].exchanges) == (3, 3)


def test_a_forged_abstention_does_not_make_totals_exact_twice(net):
    net.start()
    net.answer(B, C, D)
    net.centre._site_states.put(A, net.centre._site_states.get(A).replace(abstention=bytes(64)))
    net.centre.advance(without_late=True)
    assert net.centre.course.members.repeat == 1
    net.deliver(B)
    (item,) = net.site(B).run().items
    assert (item.rule, item.output) == ("not-a-member", None)


def test_going_on_with_two_members_falls_back_to_figures_by_site(net):
    net.start((A, B, C))
    check(net.found(B, C), (B, C), exact=False)


def test_a_member_that_holds_a_total_back_is_named(net):
    net.start()
    net.answer(B, C, D)
    net.deliver(A)
    site = net.site(A)
    site.approve(site.run(), Decision(hold_back=("steps",)))
    site.release()
    net.send(A)
    with pytest.raises(TotalsStopped, match=A):
        net.centre.advance()
    check(net.found(*FOUR), (B, C, D), exact=False)


def test_a_replaced_key_changes_nothing(net):
    net.start()
    net[A].replace_key()
    introduce(net[CENTRE], net[A], replace=True)
    check(net.found(*FOUR), FOUR, exact=True)


@pytest.mark.parametrize("exchange", [2, 3])
def test_a_corrected_extract_runs_the_analyses_again_as_a_repeat(net, exchange):
    net.start(exchange=exchange)
    net.deliver(B)
    net.site(B).attach(net.extract(B, corrected := patients("corrected", 500)))
    check(net.found(*FOUR), FOUR, exact=False, rows={B: corrected})
    results = net.centre.results()
    assert results.analyses["steps"].exchanges == exchange + 3
    assert any("corrected extract" in note for note in results.notes)


def test_a_site_copied_back_cannot_mask_another_cohort_under_the_same_members(net, tmp_path):
    net.start()
    net.deliver(A)
    copy = shutil.copytree(net[A].store.folder, tmp_path / "copy")
    first = net.site(A).run()
    net.reopen(A, copy)
    assert net.site(A).run().items[0].output.to_bytes() == first.items[0].output.to_bytes()
    net.site(A).attach(net.extract(A, patients(A)[1:]))
    assert net.site(A).run().items[0].rule == "not-a-member"


def test_a_coordinator_copied_back_reaches_the_same_totals(net, tmp_path):
    net.start(exchange=1)
    net.answer(*FOUR)
    copy = shutil.copytree(net[CENTRE].store.folder, tmp_path / "copy")
    net.centre.advance()
    net.deliver(*FOUR)
    replies = [net.release(site).data for site in FOUR]
    net.reopen(CENTRE, copy)
    net.centre.advance()
    for reply in replies:
        net[CENTRE].receive(reply)
    net.centre.advance()
    check(net.found(*FOUR), FOUR, exact=True)


def test_different_lists_of_members_give_no_total(net, tmp_path):
    net.start(exchange=1)
    net.answer(A, B, C)
    other = net.open(shutil.copytree(net[CENTRE].store.folder, tmp_path / "copy")).coordinated(net.id)
    net.answer(D)
    net.centre.advance()
    net[A].receive(other.advance(without_late=True).data)
    for site in (B, C, D):
        net[site].receive(net.centre.outgoing().data)
        net[CENTRE].receive(net.release(site).data)
    with pytest.raises(Refusal, match="no record of"):
        net[CENTRE].receive(net.release(A).data)
    with pytest.raises(TotalsStopped):
        net.centre.advance()


def test_a_restored_coordinator_who_made_another_task_can_ask_again(net, tmp_path):
    net.start(exchange=1)
    net.answer(A, B, C)
    copy = shutil.copytree(net[CENTRE].store.folder, tmp_path / "copy")
    net.centre.advance(without_late=True)
    net.answer(A, B, C)
    net.reopen(CENTRE, copy)
    net[CENTRE].receive(net.release(D).data)
    second = net.centre.advance()
    with pytest.raises(Refusal, match="ask again after exchange 2"):
        net[A].receive(second.data)
    with pytest.raises(Refusal, match="ask again after exchange 2"):
        net[CENTRE].receive(net.site(A).released(2).data)
    shutil.rmtree(net.post)
    net.post.mkdir()
    net.centre.ask_again(2)
    check(net.found(*FOUR), FOUR, exact=False)


def test_corrupt_sums_are_refused_and_the_site_can_be_set_aside(net, monkeypatch):
    net.start()
    net.answer(B, C, D)
    mask = Member.mask

    def corrupt(*arguments):
        sums = mask(*arguments)
        return sums.replace(words=bytes([sums.words[0] ^ 1]) + sums.words[1:])

    with monkeypatch.context() as patch:
        patch.setattr(Member, "mask", corrupt)
        net.answer(A)
    with pytest.raises(TotalsStopped, match="do not add up"):
        net.centre.advance(without_late=True)
    net.centre.set_aside(A)
    net.centre.advance(without_late=True)
    check(net.found(*FOUR), (B, C, D), exact=False)


def test_if_every_dealer_declines_others_deal(net):
    net.invite(STUDY, SITES)
    assert net.centre.course.dealers == (A, B, C)
    net.deliver(A, B, C)
    for site in (A, B, C):
        net.site(site).give_notice("declines")
        net.send(site)
    net.join(D, E, F)
    check(net.found(D, E, F), (D, E, F), exact=True)
    assert net.centre.results().analyses["steps"].exchanges == 4


def test_a_site_joins_only_peers_whose_cards_it_has_confirmed(net):
    net.invite(STUDY, FOUR)
    net.join(A, B, C)
    net.deliver(D)
    site = net.site(D)
    site.accept()
    site.attach(net.extract(D))
    with pytest.raises(Refusal, match="not this roster's code"):
        site.confirm_roster(" ".join(reversed(site.roster_code.split())))
    assert site.needs_roster_code
    assert "roster code" in site.status().warnings[0]
    assert site.run().joining is None
    for peer in (A, B, C):
        introduce(net[D], net[peer])
    assert site.run().joining


def test_a_site_can_ask_for_more_members(net):
    net.add(D).desk.agreements.set_policy(Policy(fewest_members=5))
    net.start()
    check(net.found(*FOUR), (A, B, C), exact=True)


def test_a_second_study_is_a_repeat_unless_it_drew_on_other_patients(net):
    net.start((A, B, C))
    net.finish(A, B, C)
    first = net.id
    net.start((A, B, C))
    check(net.found(A, B, C), (A, B, C), exact=False)
    net.invite(STUDY, (A, B, C))
    net.deliver(A, B, C)
    for name in (A, B, C):
        site = net.site(name)
        assert first in site.earlier_studies()
        site.accept(unrelated=site.earlier_studies())
        site.attach(net.extract(name))
    check(net.found(A, B, C), (A, B, C), exact=True)


def test_an_added_analysis_is_part_of_the_first_release(net):
    net.start((A, B, C))
    net.finish(A, B, C)
    net.amend(STUDY + '[analyses.more]\nmethod = "three_steps"\n')
    net.join(A, B, C)
    check(net.finish(A, B, C).analyses["more"].summary, (A, B, C), exact=True)


@pytest.mark.parametrize(("exchange", "exact"), [(2, True), (3, False)])
def test_adding_a_site_is_a_repeat_once_masked_sums_have_left(net, exchange, exact):
    net.start((A, B, C), exchange=exchange)
    net.add(D)
    net.amend(add=[D])
    net.join(*FOUR)
    check(net.found(*FOUR), FOUR, exact=exact)


def test_a_waiver_needs_a_written_reason_and_lowers_k_for_totals(net):
    net.invite(STUDY + "[waivers]\nk = 3\n", FOUR)
    net.deliver(*FOUR)
    rows = {name: patients(name, 4) for name in FOUR}
    with pytest.raises(Refusal, match="written reason"):
        net.site(A).accept()
    for name in FOUR:
        net.site(name).confirm_roster(net.centre.roster_code)
        net.site(name).accept(waiver_reason="A rare disease; approved by the board.")
        net.site(name).attach(net.extract(name, rows[name]))
    assert "waiver granted" in events(net[A])
    assert net.found(*FOUR)["relapses"] == sum(row["relapse"] == "yes" for site in rows.values() for row in site)
    assert net.centre.results().totals.k == 3


def test_twenty_sites_set_up_with_one_folder_and_one_code(tmp_path, host, quick):
    spaces = [Workspace.create(tmp_path / str(n), f"Site {n}", "admin", "a long passphrase") for n in range(21)]
    centre, *sites = spaces
    for site in sites:
        site.write_card(tmp_path / "cards")
    drawn_up = Roster.of_cards(centre, [tmp_path / "cards"])
    roster = Roster.load(drawn_up.write(centre, tmp_path))
    assert roster.code == drawn_up.code
    assert roster.replace(cards=roster.cards[:-1]).code != roster.code
    with pytest.raises(Refusal, match="own card is not in the roster"):
        roster.replace(cards=roster.cards[:-1]).confirm(sites[8], roster.code)
    for workspace in spaces:
        roster.confirm(workspace, roster.code.upper())
    assert len(centre.contacts.all()) == 21
    assert sites[0].contacts.find(centre.name) == centre.identity.card
    for workspace in spaces:
        workspace.close()
