import threading
from contextlib import ExitStack, suppress
from types import SimpleNamespace

import pytest

from tests.agent.gui.driver import PASSPHRASE, Person, audit
from tests.agent.rounds.consortium import group, quick  # noqa: F401
from wardgate.demo import write_sample
from wardgate.gui import theme
from wardgate.study.file import parse_study
from wardgate.transport.exporting import export
from wardgate.workspace import Workspace
from wardgate_gate.trust import keyring
from wardgate_gate.trust.store import Store


@pytest.fixture(scope="session", autouse=True)
def _themed(qapp):
    theme.apply(qapp, dark=False)


@pytest.fixture(autouse=True)
def _quick_passphrases(monkeypatch):
    monkeypatch.setattr(keyring, "_LIVE_COST", keyring._REHEARSAL_COST)


@pytest.fixture(scope="session")
def sample(tmp_path_factory):
    return write_sample(tmp_path_factory.mktemp("sample"))


@pytest.fixture
def window(qtbot, host, tmp_path, monkeypatch):
    """Opens windows. Each screen that is seen is audited, and none may touch its workspace on the window's thread."""
    people, audited, on_own_thread = [], set(), []

    def watched(method):
        def call(store, *given, **named):
            in_window = any(one.shell.signed_in and one.shell.workspace.store is store for one in people)
            if in_window and threading.current_thread() is threading.main_thread():
                on_own_thread.append(given[:1])
            return method(store, *given, **named)

        return call

    for name in ("get", "put", "keys"):
        monkeypatch.setattr(Store, name, watched(getattr(Store, name)))

    def sees(person, name):
        if name not in audited:
            audited.add(name)
            audit(person, name)

    def open_window(name, files=(), host=host):
        people.append(Person(tmp_path / name, host, files, sees=sees))
        return people[-1]

    yield open_window
    for person in people:
        with suppress(RuntimeError):  # the test has closed it
            person.close()
    assert not on_own_thread


STUDY = """
title = "Age at <b>two</b> synthetic sites & more"
[variables]
age = { type = "number", range = [18, 100], unit = "years" }
sex = { type = "category", levels = ["female", "male"] }
[analyses.table1]
method = "describe"
"""


def write_extract(path, patients=300, first=0):
    rows = (
        f"{20 + number * 0.0173 * 11 % 70:.3f},{('female', 'male')[number % 2]}" for number in range(first, patients)
    )
    path.write_text("\n".join(("age,sex", *rows)), encoding="utf-8")
    return path


@pytest.fixture
def network(tmp_path, host):
    """A small study whose invitation is in the post, made through the API."""
    (post := tmp_path / "post").mkdir()
    with ExitStack() as stack:
        centre, *sites = (
            stack.enter_context(Workspace.create(tmp_path / name, name, "analyst", PASSPHRASE, host=host))
            for name in ("Centre", "North", "South")
        )
        for site in sites:
            site.contacts.pin(centre.identity.card, centre.identity.card.fingerprint)
            centre.contacts.pin(site.identity.card, site.identity.card.fingerprint)
        study = centre.invite(parse_study(STUDY), ["North", "South"])
        (invitation,) = export(centre, study.to_export(), post)
        extract = write_extract(tmp_path / "extract.csv")
        yield SimpleNamespace(
            centre=centre, north=sites[0], id=study.id, post=post, invitation=invitation, extract=extract
        )


@pytest.fixture
def signed_in(window, network):
    def sign_in(name, **options):
        person = window(name, **options)
        person.sign_in()
        return person

    return sign_in
