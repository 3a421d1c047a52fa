"""Keys are replaced and laptops die, in the middle of a study."""

import pytest

from tests.agent.rounds.consortium import (
    CENTRE,
    ONE_EXCHANGE,
    PASSPHRASE,
    SEVERAL_EXCHANGES,
    SITES,
    contents,
    events,
    introduce,
)
from wardgate.transport.importing import import_paths
from wardgate.workspace import Workspace
from wardgate_gate.errors import Refusal
from wardgate_gate.trust.backup import restore
from wardgate_gate.trust.ledger import verify_export

NORTH, SOUTH, _ = SITES


def test_both_sides_replace_their_keys_and_the_study_goes_on(group):
    group.invite(SEVERAL_EXCHANGES, [NORTH, SOUTH])
    group.join(NORTH, SOUTH)
    under_old_key, first_card = group.release(NORTH), group[NORTH].identity.card
    content = group[NORTH].desk.released(group.id, 1).content.to_bytes()
    group[NORTH].replace_key()
    with pytest.raises(Refusal, match="as its replacement"):
        introduce(group[CENTRE], group[NORTH])
    introduce(group[CENTRE], group[NORTH], replace=True)
    with pytest.raises(Refusal, match=f"key that {NORTH} has replaced"):
        group[CENTRE].receive(under_old_key.data)
    assert group.centre.status().next == "export"
    group.send(NORTH)
    assert group.centre.replies(1)[NORTH].content.to_bytes() == content

    on_its_way = group.release(SOUTH)
    group[CENTRE].replace_key()
    group.reopen(CENTRE).receive(on_its_way.data)
    for name in (NORTH, SOUTH):
        introduce(group.reopen(name), group[CENTRE], replace=True)
    results = group.finish(NORTH, SOUTH)
    assert results.analyses["risk"].contributors == (NORTH, SOUTH) and group.site(NORTH).results() == results
    assert verify_export(group[NORTH].ledger.export(), first_card)[0] == group[NORTH].identity.card != first_card


def test_a_key_is_replaced_wholly_or_not_at_all(group, monkeypatch):
    workspace = group[CENTRE]
    before = contents(workspace)
    monkeypatch.setattr(workspace.contacts, "retire", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        workspace.replace_key()
    assert contents(workspace) == before
    workspace.ledger.append("still signed by the old key")
    assert group.reopen(CENTRE).ledger.verify()


def test_a_restored_site_notices_its_lost_releases(group, tmp_path):
    group.invite(SEVERAL_EXCHANGES, [NORTH])
    group.join(NORTH)
    key = group[NORTH].people.new_recovery_key()
    group[NORTH].back_up(tmp_path / "old.wgbackup")
    assert events(group[NORTH])[-1] == "backup made"
    group.answer(NORTH)
    group[NORTH].back_up(tmp_path / "new.wgbackup")
    group.centre.advance()

    restore(tmp_path / "new.wgbackup", tmp_path / "current")
    group.reopen(NORTH, tmp_path / "current")
    group.deliver(NORTH)
    assert "may have forgotten" in group.site(NORTH).status().warnings[0]
    assert group.site(NORTH).run().verdict == "held"
    group[NORTH].desk.history.accept("Nothing was released after this backup")
    assert group.site(NORTH).run().verdict == "passes"

    restore(tmp_path / "old.wgbackup", tmp_path / "stale")
    Workspace.recover(tmp_path / "stale", key, "successor", PASSPHRASE).close()
    workspace = group.reopen(NORTH, tmp_path / "stale", "successor")
    assert events(workspace)[-2:] == ["recovery key used", "restored from a backup"]
    assert group.site(NORTH).run().verdict == "held"  # exchange 1 again, before any task could tell
    workspace.desk.history.accept("Mistakenly thought that nothing was lost")
    group.deliver(NORTH)
    assert "older backup" in group.site(NORTH).status().warnings[0]
    assert group.site(NORTH).run().verdict == "held"
    workspace.desk.history.accept("Compared with the printed summary of exchange 1")
    assert group.finish(NORTH).analyses["risk"].contributors == (NORTH,)


def test_a_restored_site_notices_in_a_new_study_too(group, tmp_path):
    group.invite(ONE_EXCHANGE, [NORTH])
    group[NORTH].back_up(tmp_path / "old.wgbackup")
    group.join(NORTH)
    group.finish(NORTH)
    restore(tmp_path / "old.wgbackup", tmp_path / "stale")
    group.reopen(NORTH, tmp_path / "stale").desk.history.accept("Mistakenly thought that nothing was lost")
    group.invite(ONE_EXCHANGE, [NORTH])
    group.join(NORTH)
    assert {f.rule for item in group.site(NORTH).run().items for f in item.findings} == {"restored-workspace"}


def test_a_restored_coordinator_notices_and_catches_up(group, tmp_path):
    group.invite(SEVERAL_EXCHANGES, [NORTH, SOUTH])
    group.join(NORTH, SOUTH)
    group[CENTRE].back_up(tmp_path / "old.wgbackup")
    group.answer(NORTH, SOUTH)
    group.centre.advance()
    group.answer(NORTH, SOUTH)
    expected = group.finish(NORTH, SOUTH).summary()

    restore(tmp_path / "old.wgbackup", tmp_path / "stale")
    workspace = group.reopen(CENTRE, tmp_path / "stale")
    replies = list(zip(*(group.site(name).to_export(everything=True) for name in (NORTH, SOUTH)), strict=True))
    with pytest.raises(Refusal, match="restored from an older backup"):
        workspace.receive(replies[1][0].data)
    for exchange in replies:
        for reply in exchange:
            workspace.receive(reply.data)
        group.centre.advance(extra_exchange=False)
    assert group.centre.results().summary() == expected


def test_a_restored_coordinator_that_is_a_site_catches_up_after_importing_the_whole_folder(group, tmp_path):
    group.invite(SEVERAL_EXCHANGES, [CENTRE, NORTH])
    group.join(CENTRE, NORTH)
    group[CENTRE].back_up(tmp_path / "old.wgbackup")
    while not group.centre.course.finished:
        group.release(CENTRE)
        group.answer(NORTH)
        group.centre.advance(extra_exchange=False)
    group.deliver(NORTH)
    expected = group.centre.results().summary()

    restore(tmp_path / "old.wgbackup", tmp_path / "stale")
    workspace = group.reopen(CENTRE, tmp_path / "stale")
    imported = import_paths(workspace, [group.post])
    assert len(imported.problems()) == 2 < len(imported.refused) and "catch up" in " ".join(imported.problems())
    assert "ledger found stale" in events(workspace) and group.stage(CENTRE) == "to-run"
    workspace.desk.history.accept("Compared with the printed summaries")
    while not group.centre.course.finished:
        group.release(CENTRE)
        import_paths(workspace, [group.post])
        group.centre.advance(extra_exchange=False)
    assert group.centre.results().summary() == expected
    assert not import_paths(workspace, [group.post]).refused
