"""Bundles that must be refused, each with its own plain message, leaving the workspace exactly as it was."""

import json

import pytest

from tests.agent.rounds.consortium import CENTRE, ONE_EXCHANGE, SEVERAL_EXCHANGES, SITES, contents, introduce
from wardgate_gate.errors import Refusal
from wardgate_gate.trust import sealing
from wardgate_gate.trust.identity import Identity
from wardgate_gate.trust.sealing import seal

NORTH, SOUTH, WEST = SITES


def refused(workspace, bundle, message):
    before = contents(workspace)
    with pytest.raises(Refusal, match=message):
        workspace.receive(bundle)
    assert contents(workspace) == before


def altered(sender, receiver, bundle, change=lambda payload: None, **header):
    """The same bundle with a changed payload or header, sealed by `sender`, as a faulty copy of the app might."""
    opened = receiver.verify(bundle.data)
    payload = json.loads(opened.payload)
    change(payload)
    fields = opened.header.model_dump(include={"kind", "study", "study_hash", "exchange", "answers"})
    return seal(sender, [receiver.identity.card], json.dumps(payload).encode(), **fields | header).data


def test_damaged_misaddressed_forged_and_stale_bundles(group):
    group.invite(SEVERAL_EXCHANGES)
    invitation = group.centre.outgoing()
    group.join(*SITES)
    reply, late = group.release(NORTH), group.release(WEST)
    centre, north = group[CENTRE], group[NORTH]

    flipped = bytearray(reply.data)
    flipped[len(flipped) // 2] ^= 1
    refused(centre, bytes(flipped), "damaged")
    refused(centre, reply.data[:-100], "damaged")
    refused(group[SOUTH], reply.data, "addressed to someone else")
    refused(centre, altered(Identity.generate(NORTH), centre, reply), "not pinned")
    impostor = Identity.generate(NORTH)
    impostor.card = north.identity.card
    refused(centre, altered(impostor, centre, reply), "forged")
    refused(centre, altered(group.add("Outsider").identity, centre, reply), "not on this study's roster")
    refused(centre, altered(north.identity, centre, reply, study="f" * 32), "does not coordinate")

    assert centre.receive(reply.data).is_new and not centre.receive(reply.data).is_new
    other = altered(north.identity, centre, reply, lambda payload: payload["content"].update(cohort=None))
    refused(centre, other, "different reply")

    second = group.centre.advance(without_late=True)
    refused(centre, late.data, f"{WEST} is stale")
    introduce(north, group[SOUTH])
    refused(north, altered(group[SOUTH].identity, north, second), f"{CENTRE} coordinates the study")
    group.answer(NORTH)
    north_has = contents(north)
    assert not north.receive(invitation.data).is_new and contents(north) == north_has
    group[SOUTH].receive(group.centre.advance(without_late=True).data)
    refused(group[SOUTH], second.data, "stale")


def test_a_bundle_shows_no_name_title_or_count(group):
    group.invite(ONE_EXCHANGE)
    group.join(*SITES)
    group.finish(*SITES)
    files = list(group.post.iterdir())
    assert len(files) == 9
    for path in files:
        for word in (CENTRE, *SITES, "Relapse", "table1", "counts", group.id):
            assert word.encode() not in path.read_bytes() and word not in path.name


def _output(payload, kind):
    outputs = payload["content"]["analyses"]["table1"]["outputs"]
    return next((slot, output) for slot, output in outputs.items() if output["kind"] == kind)


def _table(payload):
    return payload["content"]["analyses"]["table1"]


MISFITS = {
    "no slot called extra": lambda p: _table(p)["outputs"].update(extra=_output(p, "counts")[1]),
    "not of the kind": lambda p: _table(p)["outputs"].update({_output(p, "moments")[0]: _output(p, "counts")[1]}),
    "variables": lambda p: _output(p, "moments")[1].update(variable="sex"),
    "does not answer risk": lambda p: p["content"]["analyses"].pop("risk"),
    "not asked for more": lambda p: p["content"]["analyses"].update(more={}),
    "not there": lambda p: _table(p)["shared"].update(a=["risk", "b"]),
    "both sits out": lambda p: _table(p).update(sits_out="held-back"),
    "without a commitment": lambda p: p["content"].update(commitment="none"),
    "not of the kind, variables": lambda p: _table(p)["outputs"].update({_output(p, "counts")[0]: {"kind": "counts"}}),
    "does not accept": lambda p: _output(p, "moments")[1].update(mean=float("nan")),
}


def test_a_reply_that_does_not_fit_the_plan_is_refused_by_name_and_the_study_finishes(group):
    group.invite(SEVERAL_EXCHANGES)
    group.join(*SITES)
    replies = {name: group.release(name) for name in SITES}
    for message, change in MISFITS.items():
        faulty = altered(group[WEST].identity, group[CENTRE], replies[WEST], change)
        refused(group[CENTRE], faulty, f"reply from {WEST}.*{message}.*go on without")
    for name in (NORTH, WEST):  # one sends a mended reply, and the other never does
        group[CENTRE].receive(replies[name].data)
    group.centre.advance(without_late=True)
    results = group.finish(NORTH, WEST)
    assert results.analyses["table1"].contributors == (NORTH, WEST)
    assert results.analyses["table1"].left_out == {SOUTH: "it did not reply"}


def test_an_imported_reply_can_be_set_aside_or_replaced(group):
    group.invite(ONE_EXCHANGE)
    group.join(*SITES)
    replies = {name: group.release(name) for name in SITES}
    doubtful = altered(group[WEST].identity, group[CENTRE], replies[WEST], lambda p: p["content"].update(cohort=None))
    for bundle in (replies[NORTH].data, replies[SOUTH].data, doubtful):
        group[CENTRE].receive(bundle)
    for name in SITES:
        group.centre.set_aside(name)
    group.centre.set_aside(NORTH, aside=False)
    group[CENTRE].receive(replies[WEST].data)
    group.centre.advance()
    results = group.centre.results()
    assert results.analyses["table1"].left_out == {SOUTH: "the coordinator went on without it"}
    assert results.sites[WEST].cohort and not results.sites[SOUTH].cohort


def test_a_site_shows_only_the_results_of_the_study_that_it_accepted(group):
    group.invite(ONE_EXCHANGE)
    group.join(NORTH)
    group.deliver(SOUTH)
    group.answer(NORTH)
    results = group.centre.advance(without_late=True)
    for change in (
        lambda p: p["study"].update(title="Another question"),
        lambda p: p["analyses"]["table1"].update(method="fedavg"),
        lambda p: p["analyses"].update(more=p["analyses"]["table1"]),
        lambda p: p["sites"].pop(WEST),
    ):
        refused(group[NORTH], altered(group[CENTRE].identity, group[NORTH], results, change), "another study")
    refused(group[WEST], results.data, "Import the invitation first")
    group[SOUTH].receive(results.data)
    with pytest.raises(Refusal, match="has not accepted"):
        group.site(SOUTH).results()
    group.site(SOUTH).accept()
    assert group.site(SOUTH).results() == group.centre.results()


@pytest.mark.parametrize(
    ("theirs", "advice"), [("99.2.0", "Update Wardgate here to 99.2.0"), ("0.0.1", f"Ask {CENTRE} to update")]
)
def test_different_versions_of_the_app_work_together_or_say_who_must_update(group, monkeypatch, theirs, advice):
    group.invite(ONE_EXCHANGE, [NORTH])
    monkeypatch.setattr(sealing, "app_version", lambda: theirs)
    sender, site, invitation = group[CENTRE].identity, group[NORTH], group.centre.outgoing()
    refused(site, altered(sender, site, invitation, lambda p: p.update(novelty=1)), advice)
    assert site.receive(altered(sender, site, invitation)).is_new


def test_different_versions_of_a_method_work_together_or_say_what_to_install(group):
    group.invite(ONE_EXCHANGE, [NORTH])
    agreement = group.centre.course.agreement
    major = int(agreement.methods["table1"].version.partition(".")[0])
    agreement.require_method("table1", f"{major}.99")
    with pytest.raises(Refusal, match=f"coordinator must update describe to {major + 1}.0"):
        agreement.require_method("table1", f"{major + 1}.0")

    newer = agreement.model_copy(deep=True).model_dump(mode="json")
    newer["methods"]["table1"]["version"] = "7.1"
    newer = type(agreement).from_bytes(json.dumps(newer).encode())
    change = {"agreement": json.loads(newer.to_bytes())}
    site = group[NORTH]
    site.receive(
        altered(
            group[CENTRE].identity, site, group.centre.outgoing(), lambda p: p.update(change), study_hash=newer.hash
        )
    )
    with pytest.raises(Refusal, match="Install version 7 of describe here"):
        group.site(NORTH).accept()
    assert group.site(NORTH).give_notice("declines").kind == "notice"
