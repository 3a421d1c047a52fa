import json
import subprocess
import sys

from tests.agent.gui import journeys
from tests.agent.gui.driver import PASSPHRASE
from tests.support.plugins import install_plugin
from wardgate.methods import catalogue, signing
from wardgate_gate.trust.envelope import sign_alone
from wardgate_gate.trust.identity import Identity
from wardgate_gate.trust.ledger import verify_export


def test_the_window_opens_before_any_numerical_library_and_never_loads_a_trainer(tmp_path):
    script = """
import sys
from PySide6.QtWidgets import QApplication
from wardgate.gui.app import open_window
shell = open_window(QApplication([]))
assert shell.isVisible() and not {"numpy", "pydantic", "cryptography"} & set(sys.modules)
import wardgate.gui.routes
assert not {"torch", "lightgbm", "sklearn"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_closing_before_the_recovery_key_is_saved_shows_a_new_one_which_works(window, network):
    person = window("new")
    person.click("Set up this site")
    for name, words in (("The site's name", "East"), ("Your own name", "analyst"), ("Passphrase", PASSPHRASE)):
        person.type(name, words)
    person.click("Create the workspace", refused=True)
    assert "differ" in person.message
    person.type("Passphrase, again", PASSPHRASE, enter=True)
    person.close()
    person = window("new")
    person.sign_in()
    key = journeys.RECOVERY_KEY.search(person.reads())[0]
    person.click("I have stored the key away from this computer")
    person.click("Continue")
    person.click("Lock")
    person.click("Use the recovery key")
    for name in ("New passphrase", "New passphrase, again"):
        person.type(name, "quite another passphrase")
    person.click("Set the passphrase", refused=True)
    person.type("Recovery key", key)
    person.click("Set the passphrase")
    person.click("Lock")
    person.sign_in("quite another passphrase")
    assert person.screen == "Home"


def test_a_replaced_key_is_pinned_only_with_its_fingerprint_and_as_a_replacement(signed_in, network, tmp_path):
    north, centre = signed_in("North"), signed_in("Centre")
    north.click("Backup and keys")
    north.click("Replace the key")
    north.click("Replace it")
    fingerprint = journeys.FINGERPRINT.search(north.reads())[0]
    north.click("Save the card", tmp_path)
    centre.drop(tmp_path / "North.wgcard")
    centre.click("They have replaced their key, and the old card is void")
    centre.type("Their fingerprint", network.north.identity.card.fingerprint)
    centre.click("Pin the card", refused=True)
    centre.type("Their fingerprint", fingerprint)
    centre.click("Pin the card")
    assert ("North", fingerprint, "") in centre.rows("Pinned cards")


def test_people_policy_ledger_backup_and_restore(signed_in, network, tmp_path):
    person = signed_in("North")
    journeys.look_over_the_workspace(person)
    person.sign_in()
    person.click("People")
    person.click("Add a person")
    for name, words in (
        ("Name", "reviewer"),
        ("Their passphrase", PASSPHRASE),
        ("Their passphrase, again", PASSPHRASE),
    ):
        person.type(name, words)
    person.tick("Roles", "reviewer")
    person.click("Add")
    assert ("reviewer", "reviewer") in person.rows("People")
    person.click("Policy")
    for k, refused in (("2", True), ("20", False)):
        person.type("Smallest group (k)", k)
        person.click("Change the policy")
        person.click("Change it", refused=refused)
    assert network.north.desk.agreements.policy.k == 20
    person.click("Ledger")
    person.click("Verify the ledger")
    assert "intact" in person.message
    person.type("Search the ledger", "person added")
    assert len(person.rows("Entries")) == 1 and "name: reviewer" in person.find("The entry's details").toPlainText()
    person.click("Export for an auditor", tmp_path / "ledger.jsonl")
    assert verify_export((tmp_path / "ledger.jsonl").read_bytes(), network.north.identity.card)
    person.click("Backup and keys")
    person.click("Make a backup", tmp_path / "north.wgbackup")
    person.drop(tmp_path / "north.wgbackup")
    person.type("Restore into", tmp_path / "restored")
    person.click("Restore")
    assert str(tmp_path / "restored") in person.reads()
    person.choose("Person", "reviewer")
    person.sign_in()
    person.click("Policy")
    assert person.find("Smallest group (k)").text() == "20"
    person.click("Change the policy")
    person.click("Change it", refused=True)
    assert "admin role" in person.message


OUTSIDE = """
from wardgate import api

class Outside(api.Method):
    "About the method."
    title = "An <i>outside</i> method"

    class Options(api.Record):
        grouping: api.CategoryName
        depth: int = 3

@api.hookimpl
def wardgate_method():
    return Outside
"""


def test_an_outside_plugin_gets_a_form_once_its_hash_is_approved(signed_in, sample, tmp_path, monkeypatch):
    install_plugin(tmp_path, monkeypatch, "formed", OUTSIDE)
    person = signed_in("Centre")
    person.drop(sample.study)
    person.tab("Analyses")
    person.click("Add an analysis")
    assert person.find("Method").findText("An <i>outside</i> method") < 0
    person.click("Cancel")
    person.click("Plugins")
    person.select("Methods", "formed")
    person.click("Approve")
    person.click("Approve the plugin", refused=True)
    person.type("The hash that its author gave", catalogue.find("formed").hash())
    person.click("Approve the plugin")
    person.click("Design a study")
    person.tab("Analyses")
    person.click("Add an analysis")
    person.type("Name", "mine")
    person.choose("Method", "An <i>outside</i> method")
    person.click("Add")
    assert person.find("Grouping").findText("Sex") > 0 > person.find("Grouping").findText("Age")
    assert person.find("Depth").placeholderText() == "3"


def test_a_plugins_author_is_approved_by_their_fingerprint(signed_in, tmp_path, monkeypatch):
    install_plugin(tmp_path, monkeypatch, "formed", OUTSIDE)
    author, signed = (
        Identity.generate("Methods Group"),
        json.dumps({"hashes": {"formed": catalogue.find("formed").hash()}}),
    )
    signature = sign_alone(author, signing.SIGNATURE_TYPE, signed.encode())
    (tmp_path / "outside_formed-1.0.dist-info" / signing.SIGNATURE_FILE).write_bytes(signature)
    person = signed_in("Centre")
    person.click("Plugins")
    person.select("Methods", "formed")
    person.click("Approve its author")
    person.click("Approve the author", refused=True)
    person.type("The fingerprint that its author read out", author.card.fingerprint)
    person.click("Approve the author")
    assert "Approved every version of formed" in person.message
