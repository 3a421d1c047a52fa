"""A site approves a plugin's author once, and their updates then run."""

import os
import shutil
import zipfile

import installer
import pytest
from installer.destinations import SchemeDictionaryDestination
from installer.sources import WheelFile

from tests.packaging.conftest import make_wheel  # noqa: F401
from wardgate import cli
from wardgate.methods import catalogue
from wardgate.methods.signing import sign_wheel
from wardgate.workspace import Workspace
from wardgate_gate.errors import Refusal
from wardgate_gate.trust.identity import Identity

AUTHOR, IMPOSTOR = Identity.generate("Methods Group"), Identity.generate("Methods Group")
PASSPHRASE = "a long passphrase"
SOURCE = """
from wardgate import api

class Outside(api.Method):
    "About the method."
    title = {version!r}
    Options = api.Nothing

@api.hookimpl
def wardgate_method():
    return Outside
"""


@pytest.fixture
def methods(tmp_path):
    with Workspace.create(tmp_path / "site", "site", "admin", PASSPHRASE, rehearsal_seed=b"1") as workspace:
        yield workspace.methods


@pytest.fixture
def install(tmp_path, monkeypatch, make_wheel):  # noqa: F811
    folder = tmp_path / "packages"
    monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)

    def install(version, *signers, method="outside", sign=sign_wheel):
        files = {
            "outside/__init__.py": SOURCE.format(version=version),
            f"outside-{version}.data/purelib/outside/more.py": "",
            f"outside-{version}.data/data/notes.txt": "",
        }
        wheel = make_wheel("outside", version, files=files, method=method)
        for signer in signers:
            sign(signer, wheel)
        shutil.rmtree(folder, ignore_errors=True)
        places = {"purelib": str(folder), "data": str(tmp_path / version), "scripts": str(tmp_path)}
        with WheelFile.open(wheel) as source:
            source.validate_record()
            installer.install(source, SchemeDictionaryDestination(places, "python", "posix"), {})
        monkeypatch.syspath_prepend(folder)
        return folder / "outside" / "__init__.py"

    return install


def is_approved(methods, method="outside"):
    return catalogue.find(method).hash() in methods.approved()


def test_an_update_by_the_same_author_needs_no_new_approval(methods, install):
    install("1.0", AUTHOR)
    with pytest.raises(Refusal, match="not approved"):
        methods.describe("outside")
    methods.approve_author("outside", AUTHOR.card.fingerprint.lower().replace("-", " "))
    install("2.0", IMPOSTOR, AUTHOR)
    assert methods.describe("outside").title == "2.0"
    methods.revoke("outside")
    with pytest.raises(Refusal, match="not approved"):
        methods.describe("outside")


def test_nothing_else_comes_in_under_that_approval(methods, install):
    install("1.0", AUTHOR)
    methods.approve_author("outside", AUTHOR.card.fingerprint)
    assert is_approved(methods)
    install("2.0")
    assert not is_approved(methods)
    install("3.0", IMPOSTOR)
    assert not is_approved(methods)
    install("4.0", AUTHOR).with_name("added.py").touch()
    assert not is_approved(methods)
    install("5.0", AUTHOR, method="another")
    assert not is_approved(methods, "another")


def test_approving_needs_a_signature_and_its_whole_fingerprint(methods, install):
    install("1.0")
    with pytest.raises(Refusal, match="not signed"):
        methods.approve_author("outside", AUTHOR.card.fingerprint)
    install("2.0", IMPOSTOR)
    for typed in (AUTHOR.card.fingerprint, IMPOSTOR.card.fingerprint[:-5], ""):
        with pytest.raises(Refusal, match="another fingerprint"):
            methods.approve_author("outside", typed)


def test_only_a_plugins_wheel_can_be_signed(tmp_path, make_wheel):  # noqa: F811
    with pytest.raises(Refusal, match="no Wardgate method"):
        sign_wheel(AUTHOR, make_wheel("library"))
    zipfile.ZipFile(tmp_path / "empty.whl", "w").close()
    with pytest.raises(Refusal, match="not a sound wheel"):
        sign_wheel(AUTHOR, tmp_path / "empty.whl")


def test_signing_and_approving_on_the_command_line(tmp_path, install, monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setenv("WARDGATE_PASSPHRASE", PASSPHRASE)
        assert cli.run(["plugins", *map(str, arguments), "-w", str(tmp_path / "author")]) == 0
        return capsys.readouterr().out

    with Workspace.create(tmp_path / "author", "Methods Group", "author", PASSPHRASE) as author:
        fingerprint = author.identity.card.fingerprint
    install("1.0", None, sign=lambda _, wheel: run("sign", wheel))
    assert "that Methods Group signs" in run("approve-author", "outside", *fingerprint.split("-"))
    assert "approved by its author's key" in run("list")
