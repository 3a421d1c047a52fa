import threading

import pytest

from tests.agent.gui import journeys
from tests.agent.gui.driver import pause
from wardgate.methods.approved import Methods
from wardgate.rounds.site import SiteStudy
from wardgate.transport.text import to_text
from wardgate_gate.findings import Finding


@pytest.fixture
def ready(signed_in, network):
    person = signed_in("North")
    journeys.accept_and_attach(person, [network.invitation], network.extract)
    return person


def released(network):
    return network.north.desk.released(network.id, 1).content.analyses["table1"]


def test_a_double_clicked_bundle_opens_at_its_step_after_signing_in(window, network):
    person = window("North", files=[network.invitation])
    person.sign_in("not the right passphrase", refused=True)
    person.sign_in()
    assert person.can("Accept the study")
    assert "Age at <b>two</b> synthetic sites & more" in person.reads()


def test_a_damaged_bundle_is_refused_and_a_pasted_one_is_read(signed_in, network, tmp_path):
    person, data = signed_in("North"), network.invitation.read_bytes()
    (cut := tmp_path / "cut.wgbundle").write_bytes(data[:-40])
    person.drop(cut, refused=True)
    assert person.message.startswith("cut.wgbundle: ") and network.north.studies() == []
    person.click("Paste a bundle")
    person.type("The message", "Dear colleague")
    person.click("Import", refused=True)
    person.type("The message", to_text(data))
    person.click("Import")
    assert person.can("Accept the study")


def test_a_messy_extract_is_corrected_and_the_corrections_outlast_the_window(signed_in, network, tmp_path):
    rows = [f"{(240 + 2 * number) if number else 'lost'};{'12'[number % 2]}" for number in range(300)]
    (messy := tmp_path / "messy.csv").write_text("\n".join(("monate;geschlecht", *rows)), encoding="utf-8")
    person = signed_in("North")
    person.drop(network.invitation)
    person.click("Accept the study")
    person.drop(messy)
    assert tuple(person.rows("The file's first rows")[1]) == ("242", "2")
    person.click("Match the columns")
    person.choose("Column", "monate")
    person.type("Multiply by", "a twelfth")
    person.click("Check the data", refused=True)
    person.type("Multiply by", "0.08333333")
    person.select("Variables", "sex")
    person.choose("Column", "geschlecht")
    person.see("unknown-codes")
    person.choose("Meaning of 1", "female")
    person.close()

    person = signed_in("North")
    person.click("Attach the extract")
    person.drop(messy)
    person.click("Match the columns")
    person.select("Variables", "sex")
    person.choose("Meaning of 2", "male")
    person.click("Check the data")
    person.see("problems")
    assert "lost" in person.reads() and "--" not in person.reads() and not person.can("Prepare the cohort")
    person.choose(
        person.named("What to do"),
        "Leave out these rows",
    )
    person.click(person.named("I affirm"))
    person.click("Prepare the cohort")
    person.click("Freeze the cohort")
    values = network.north.site(network.id).data.cohort().parts["train"].values
    assert sorted(values["age"]) == pytest.approx([(240 + 2 * number) / 12 for number in range(1, 300)])
    assert values["sex"].sum() == 150


def test_a_code_far_beyond_the_preview_can_be_matched_after_the_check(signed_in, network, tmp_path):
    rows = (
        f"{20 + number / 5000:.4f},{'female' if number else 'Mann'},{'x' * 200}" for number in range(99_999, -1, -1)
    )
    (long := tmp_path / "long.csv").write_text("\n".join(("age,sex,other", *rows)), encoding="utf-8")
    person = signed_in("North")
    person.drop(network.invitation)
    person.click("Accept the study")
    person.drop(long)
    person.click("Match the columns")
    assert person.rows("Variables")[1] == ("sex", "sex", "✓ Matched")
    person.click("Check the data")
    person.click("Previous step")
    person.choose("Meaning of Mann", "male")
    person.click("Check the data")
    person.click(person.named("I affirm"))
    assert person.can("Prepare the cohort")


def test_what_is_held_back_stays_even_if_the_window_is_closed_meanwhile(ready, signed_in, network):
    ready.click("Run the task")
    ready.tab("Every item and value")
    ready.click("Hold back its whole analysis")
    assert {state for _, state in ready.rows("Items")} == {"▲ Held back", "– Stays"}
    ready.tab("Summary")
    ready.see("review-summary")
    assert "No figure about any patient leaves." in str(ready.all("Table")[0].rows)
    ready.close()
    person = signed_in("North")
    person.click("Review the reply, and approve it")
    person.click("Approve a reply with no figures")
    assert set(released(network).withheld.values()) == {"held-back"} and not released(network).outputs


def test_a_held_item_leaves_only_by_an_exception_with_a_reason(ready, network):
    network.north.desk.history.compare(network.north.ledger.head().replace(count=999))  # as after an old backup
    ready.click("Run the task")
    ready.see("review-held")
    assert "The gate holds" in ready.reads()
    ready.tab("Every item and value")
    assert {state for _, state in ready.rows("Items")[:-1]} == {"▲ Held"}
    assert "What to do: " in ready.reads()
    for at in range(len(ready.rows("Items")) - 1):
        ready.find("Items").choose(at)
        ready.settle()
        ready.click("Record an exception")
        ready.click("Record the exception", refused=True)
        ready.type("Reason", "Compared with the printed summaries")
        ready.click("Record the exception")
    ready.click("Approve and release")
    assert released(network).outputs
    assert any("printed summaries" in str(entry.details) for entry in network.north.ledger.entries())


def test_a_blocked_item_has_no_way_out(ready, network, monkeypatch):
    finding = Finding(rule="outside-plan", verdict="blocked", reveals="It would show one patient.", remedy="Amend.")
    monkeypatch.setattr(type(network.north.desk.history), "findings", lambda _: [finding])
    ready.click("Run the task")
    ready.see("review-blocked")
    ready.tab("Every item and value")
    assert ready.rows("Items")[0][1] == "✕ Blocked" and "It would show one patient." in ready.reads()
    assert not ready.all("Record an exception") and not ready.all("Hold it back")
    ready.click("Approve a reply with no figures")
    assert not released(network).outputs


def test_rejecting_releases_nothing_and_approval_in_advance_lets_a_sync_reply(ready, network):
    ready.click("Run the task")
    ready.click("Reject")
    ready.type("Reason", "Wrong extract")
    ready.click("Reject the reply")
    assert ready.can("Run the task") and not network.north.desk.exchanges_released(network.id)
    ready.click("Approve later exchanges in advance")
    ready.click("Approve later exchanges in advance")
    assert ready.can("Review each exchange again")
    ready.click("Studies")
    ready.click("Sync a shared folder")
    ready.click("Sync", refused=True)
    ready.type("Folder", network.post)
    ready.click("Sync")
    assert released(network).outputs and len(list(network.post.iterdir())) == 2


def test_an_unplugged_stick_is_a_plain_message_and_an_email_draft_is_written(ready, network, tmp_path):
    ready.click("Run the task")
    ready.click("Approve and release")
    ready.type("Folder", tmp_path / "unplugged")
    ready.click("Export", refused=True)
    assert "drive is connected" in ready.message and not (tmp_path / "unplugged").exists()
    ready.choose("Write it as", "An email draft, with the file attached")
    ready.type("Email addresses", "coordinator@example.org")
    (draft,) = journeys.export(ready, network.post)
    assert b"To: coordinator@example.org" in draft.read_bytes()


@pytest.mark.parametrize("how", ["cancel", "close"])
def test_a_step_that_is_cancelled_or_closed_on_changes_nothing(ready, network, monkeypatch, how):
    started, stopped, call = threading.Event(), threading.Event(), Methods.call

    def slow(*given):
        started.set()
        assert stopped.wait(60)
        return call(*given)

    monkeypatch.setattr(Methods, "call", slow)
    monkeypatch.setattr(network.north.methods.host, "cancel", stopped.set)
    head = network.north.ledger.head()
    ready.click("Run the task", wait=False)
    while not (started.is_set() and ready.can("Cancel")):
        pause(20)
    if how == "cancel":
        ready.click("Cancel")
        assert ready.message.startswith("Cancelled") and ready.can("Run the task")
    else:
        ready.close()
    assert network.north.ledger.head() == head and network.north.site(network.id).status().next == "run"


def test_a_fault_is_a_plain_message_that_quotes_no_value(ready, monkeypatch):
    monkeypatch.setattr(SiteStudy, "run", lambda *_: int("patient 4711"[::-1]))
    ready.click("Run the task", refused=True)
    assert not ready.all("The details")
    ready.click("Details", refused=True)
    details = ready.find("The details").toPlainText()
    assert details.endswith("ValueError") and "1174" not in details + ready.message
    assert ready.can("Run the task")


@pytest.mark.parametrize(
    ("step", "notice"),
    [("Say that this site has no data", "has no data"), ("Withdraw from the study", "withdrew")],
)
def test_a_notice_reaches_the_coordinator(signed_in, network, step, notice):
    person = signed_in("North")
    person.drop(network.invitation)
    person.click("Accept the study")
    person.click("Back")
    person.click(step)
    person.click(step)
    network.centre.receive(network.north.site(network.id).to_export()[-1].data)
    assert network.centre.studies()[0].sites[0].state == notice


def test_a_site_saves_its_papers_and_deletes_its_cohort(ready, network, tmp_path):
    ready.click("The data dictionary, for whoever exports the data", tmp_path / "dictionary.csv")
    assert "female" in (tmp_path / "dictionary.csv").read_text(encoding="utf-8-sig")
    ready.click("The pack for an ethics board")
    ready.click("Save to print", tmp_path / "ethics.html")
    assert "How patients are protected" in (tmp_path / "ethics.html").read_text(encoding="utf-8")
    ready.click("Back")
    ready.click("Delete the cohort")
    ready.click("Delete the cohort")
    assert ready.message == "Deleted the cohort." and not network.north.site(network.id).data.usable
