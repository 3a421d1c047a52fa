from datetime import UTC, datetime

import pytest

from tests.gate.trust.helpers import PASSPHRASE, sql
from wardgate_gate.errors import Refusal
from wardgate_gate.trust.chain import Closing, signed_line
from wardgate_gate.trust.ledger import ENTRY, TIP, Head, Ledger, verify_export
from wardgate_gate.trust.store import Store


@pytest.fixture
def ledger(store, site):
    ledger = Ledger(store, site)
    for number in range(1, 6):
        ledger.append("released", study="odd" if number % 2 else "even", exchange=number)
    return ledger


def test_an_entry_says_who_did_what_and_when(ledger, site):
    start = datetime.now(UTC).replace(microsecond=0)
    details = {"reason": 'line\nbreak \u2028 "},"signature":"', "count": 1, "in_advance": True, "code": "1"}
    entry = ledger.append("approved", **details)
    assert (entry.number, entry.person, entry.event) == (6, "analyst", "approved")
    assert start <= entry.time <= datetime.now(UTC)
    assert ledger.entries(last=1) == [entry]
    assert repr(ledger.entries()[-1].details) == repr(details)
    assert verify_export(ledger.export(), site.card) == (site.card, ledger.verify())
    assert verify_export(ledger.export().replace(b"\n", b"\r\n")) == (site.card, ledger.head())


def test_entries_can_be_picked(ledger):
    def numbers(*study, **last):
        return [entry.number for entry in ledger.entries(*study, **last)]

    assert (numbers(), numbers("odd"), numbers("")) == ([1, 2, 3, 4, 5], [1, 3, 5], [])
    assert (numbers("odd", last=2), numbers(last=0), numbers("even", last=9)) == ([3, 5], [], [2, 4])


def test_an_empty_ledger_verifies(store, site):
    ledger = Ledger(store, site)
    assert verify_export(ledger.export()) == (site.card, Head()) == (site.card, ledger.verify())


def test_an_entry_is_undone_with_its_step(store, ledger, coordinator):
    head = ledger.head()
    with pytest.raises(ZeroDivisionError), store.transaction():
        ledger.append("released")
        ledger.change_key(coordinator)
        raise ZeroDivisionError
    assert ledger.head() == head
    ledger.append("imported")
    assert ledger.verify().count == 6


def test_a_ledger_contains_its_past_but_not_a_future_that_it_lost(store, ledger):
    past = ledger.head()
    with pytest.raises(ZeroDivisionError), store.transaction():
        ledger.append("released")
        lost = ledger.head()
        raise ZeroDivisionError
    assert not ledger.contains(lost)
    ledger.append("something else")
    assert not ledger.contains(lost)
    assert ledger.contains(past) and ledger.contains(Head()) and ledger.contains(ledger.head())


def test_two_copies_write_one_chain(store, ledger, site):
    with Store.open(store.folder, None, PASSPHRASE) as second:
        Ledger(second, site).append("imported")
    assert ledger.append("released").number == ledger.verify().count == 7


def swap(store, first, second):
    lines = store.get(ENTRY, first), store.get(ENTRY, second)
    store.put(ENTRY, first, lines[1])
    store.put(ENTRY, second, lines[0])


def overwrite_row(store, number):
    sql(store, "UPDATE items SET data = zeroblob(300) WHERE label = ?", store._items.address(ENTRY, number)[1])


@pytest.mark.parametrize(
    ("tamper", "message"),
    [
        (lambda store: store.put(ENTRY, "3", store.get(ENTRY, "3").replace(b"odd", b"ODD")), "Entry 3 .* edited"),
        (lambda store: overwrite_row(store, "4"), "Entry 4 .* edited"),
        (lambda store: store.delete(ENTRY, "1"), "Entry 1 .* removed"),
        (lambda store: store.delete(ENTRY, "3"), "Entry 3 .* removed"),
        (lambda store: store.delete(ENTRY, "5"), "Entry 5 .* removed"),
        (lambda store: swap(store, "2", "4"), "Entry 2 .* out of order"),
        (lambda store: store.delete(TIP), "Entry 1 .* beyond"),
    ],
)
def test_tampering_in_the_workspace_is_named_and_never_exported(store, ledger, tamper, message):
    tamper(store)
    for step in (ledger.verify, ledger.export):
        with pytest.raises(Refusal, match=message):
            step()


def test_an_older_tip_cannot_make_an_entry_overwrite_another(store, ledger):
    tip = store.get(TIP)
    ledger.append("released")
    store.put(TIP, "", tip)
    with pytest.raises(Refusal, match=r"Entry 6 .* beyond"):
        ledger.append("cover-up")


@pytest.mark.parametrize(
    ("order", "message"),
    [
        ([1, 2, 3, 4, 5], "Entry 1 .* removed"),
        ([0, 1, 3, 4, 5], "Entry 3 .* removed"),
        ([0, 1, 2, 3, 5], "Entry 5 .* removed"),
        ([5], "Entry 1 .* removed, with all that followed"),
        ([0, 2, 1, 3, 4, 5], "Entry 2 .* out of order"),
        ([0, 1, 1, 2, 3, 4, 5], "Entry 3 .* out of order"),
        ([0, 1, 2, 3, 4], "closing line is missing"),
        ([], "closing line is missing"),
    ],
)
def test_tampering_with_an_export_is_named(ledger, order, message):
    lines = ledger.export().splitlines()
    with pytest.raises(Refusal, match=message):
        verify_export(b"\n".join(lines[index] for index in order))


def test_an_edited_export_is_named(ledger, site, stranger):
    data, head = ledger.export(), ledger.head()
    with pytest.raises(Refusal, match=r"Entry 4 .* edited"):
        verify_export(data.replace(b'"exchange":4', b'"exchange":9'))
    with pytest.raises(Refusal, match=r"closing line .* edited"):
        verify_export(data.replace(b'"count":5', b'"count":4'))
    with pytest.raises(Refusal, match="not signed by"):
        verify_export(data, stranger.card)
    closing = Closing(count=head.count, hash=head.hash, time=datetime.now(UTC), card=stranger.card)
    with pytest.raises(Refusal, match=r"closing line .* edited"):
        verify_export(b"\n".join([*data.splitlines()[:5], signed_line(stranger, closing)]), site.card)


@pytest.mark.parametrize(("number", "message"), [(3, "Entry 4 .* does not follow"), (5, "Entry 5 .* replaced")])
def test_an_entry_signed_again_breaks_the_chain(ledger, site, number, message):
    lines = ledger.export().splitlines()
    lines[number - 1] = signed_line(site, ledger.entries()[number - 1].replace(event="nothing"))
    with pytest.raises(Refusal, match=message):
        verify_export(b"\n".join(lines))


def test_the_chain_verifies_across_a_replaced_key(store, ledger, site, coordinator):
    ledger.change_key(coordinator)
    assert verify_export(ledger.export(), site.card)[0] == coordinator.card
    last = Ledger(store, coordinator).append("released")
    for card in (site.card, coordinator.card):
        assert verify_export(ledger.export(), card) == (coordinator.card, ledger.verify())
    with pytest.raises(Refusal, match="key has been replaced"):
        Ledger(store, site).append("released")
    store.put(ENTRY, "7", signed_line(site, last))
    with pytest.raises(Refusal, match=r"Entry 7 .* edited"):
        ledger.verify()
