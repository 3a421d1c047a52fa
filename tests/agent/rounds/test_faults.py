"""Crashes, full disks, lost drives and second copies never lose or duplicate a release, or leave a secret readable.

The study uses totals. The coordinator and one site suffer the faults, and the other two members work undisturbed.
"""

import base64
import errno
import gc
import multiprocessing
import os
import shutil
import signal
import struct
import tempfile
import threading
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from itertools import permutations
from pathlib import Path

import pytest
from pytest_socket import disable_socket

from tests.agent.rounds.consortium import (
    CENTRE,
    PASSPHRASE,
    SEVERAL_EXCHANGES,
    SITES,
    Consortium,
    contents,
    introduce,
    make_quick,
    patients,
)
from wardgate.methods.host import Host
from wardgate.system import files
from wardgate.transport.exporting import export
from wardgate.transport.importing import import_paths
from wardgate.workspace import Workspace
from wardgate_gate.errors import Refusal

NORTH, *PEERS = SITES
WRITES = ("INSERT", "DELETE", "COMMIT")


def take_next_step(workspace, post, extract, study):
    """One step, chosen by the status alone, as a person would after a crash."""
    statuses = workspace.studies()
    if not statuses:
        return workspace.invite(study, SITES) if workspace.name == CENTRE else import_paths(workspace, [post])
    site, centre = workspace.site(statuses[0].study), workspace.coordinated(statuses[0].study)
    return {
        "import": lambda: import_paths(workspace, [post]),
        "export": lambda: export(workspace, (centre if workspace.name == CENTRE else site).to_export(), post),
        "advance": lambda: centre.advance(extra_exchange=False),
        "accept": site.accept,
        "attach": lambda: site.attach(extract),
        "run": site.run,
        "approve": lambda: site.approve(site.review()),
        "release": site.release,
    }.get(statuses[0].next, lambda: None)()


class Trial:
    """The same two workspaces every time, so that their secrets, and hence the results, are the same."""

    def __init__(self, template, folder):
        shutil.copytree(template.folder, folder)
        self.folder, self.post, self.study, self.extracts = folder, folder / "post", template.plan, template.rows

    def open(self, name):
        return Workspace.open(self.folder / name, None, PASSPHRASE)

    def step(self, workspace):
        take_next_step(workspace, self.post, self.extracts.get(workspace.name), self.study)

    def head(self, name):
        with self.open(name) as workspace:
            return workspace.ledger.head()

    def play(self, take_step=None):
        """`take_step` must get one party's next step done, whatever goes wrong on the way."""
        moved = True
        while moved:
            moved = False
            for name in (CENTRE, *PEERS, NORTH):
                before = None
                while before != (before := self.head(name)):
                    if take_step and name not in PEERS:
                        take_step(name)
                    else:
                        with self.open(name) as workspace:
                            self.step(workspace)
                    moved |= self.head(name) != before
        with self.open(CENTRE) as centre, self.open(NORTH) as north:
            (status,) = north.studies()
            results = north.site(status.study).results()
            assert centre.ledger.verify() and north.ledger.verify()
            assert results == centre.coordinated(status.study).results()
            released = Counter(e.details["exchange"] for e in north.ledger.entries() if e.event == "released")
            assert released == dict.fromkeys(range(1, results.exchanges + 1), 1)
        assert len(list(self.post.glob("*.wgbundle"))) == 4 * results.exchanges + 1
        assert results.totals.repeat == 1
        return results.summary(), [analysis.result for analysis in results.analyses.values()]


@pytest.fixture(scope="module")
def template(tmp_path_factory, host):
    folder = tmp_path_factory.mktemp("faults")
    with pytest.MonkeyPatch.context() as patch:
        make_quick(patch, host)
        with Consortium(folder / "template", host) as template:
            for name in SITES:
                template.add(name)
            for one, other in permutations(SITES, 2):
                introduce(template[one], template[other])
            template.plan = template.study(SEVERAL_EXCHANGES.replace("max_rounds = 2", "max_rounds = 1"))
            with Consortium(folder / "scratch", host) as scratch:
                scratch.invite(SEVERAL_EXCHANGES, [NORTH])
                scratch.deliver(NORTH)
                template.rows = {name: scratch.extract(NORTH, patients(name)) for name in SITES}
        template.expected = Trial(template, folder / "undisturbed").play()
    return template


@pytest.fixture
def trials(template, tmp_path, quick):
    """A new trial, and what it must end with."""
    return Trial(template, tmp_path / "trial"), template.expected


def play_with_kills(trial, warm_up):
    """The trial's outcome, and the number of processes killed."""
    kills = 0

    def die_at_write(name, number):
        def count(*_):
            nonlocal number
            if (number := number - 1) == 0:
                os.kill(os.getpid(), signal.SIGKILL)

        workspace = trial.open(name)
        with workspace.store.database.reading() as connection:
            connection.execute("PRAGMA cache_size = 1")  # so that a half-done step reaches the file itself
            connection.set_trace_callback(lambda statement: statement.startswith(WRITES) and count())
        os.fsync, replace = count, Path.replace
        Path.replace = lambda *paths: (count(), replace(*paths), count())[1]
        trial.step(workspace)

    def take_step(name):
        nonlocal kills
        before = trial.head(name)
        for number in range(1, 1000):
            if (child := os.fork()) == 0:
                try:
                    die_at_write(name, number)
                    os._exit(0)
                finally:
                    os._exit(1)
            code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
            assert code in (0, -signal.SIGKILL)
            kills += code != 0
            if code == 0 or trial.head(name) != before:
                return

    with pytest.MonkeyPatch.context() as patch, Host() as host:
        disable_socket(allow_unix_socket=True)  # as in every other test
        make_quick(patch, host)
        warm_up.play()  # or every child would load the modules, and start workers, for itself
        gc.freeze()  # a collection in a child would copy every page
        return trial.play(take_step), kills


@pytest.mark.skipif(not hasattr(os, "fork"), reason="hundreds of processes are only affordable by forking")
def test_killing_the_process_at_each_write_of_a_study(template, tmp_path, record_property):
    # Forking costs by the size of the parent, and this one holds every test's libraries.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as small:
        trial, warm_up = (Trial(template, tmp_path / name) for name in ("trial", "warm-up"))
        outcome, kills = small.submit(play_with_kills, trial, warm_up).result()
    assert outcome == template.expected
    record_property("kills", kills)
    assert kills > 150


def test_a_full_or_read_only_disk_at_each_step(trials):
    trial, expected = trials
    refusals = Counter()

    def take_step(name):
        for fault in ("query_only = ON", "max_page_count = 1", "query_only = OFF"):
            with trial.open(name) as workspace, workspace.store.database.reading() as connection:
                before, head = contents(workspace), workspace.ledger.head()
                connection.execute("VACUUM")  # leave no free page
                connection.execute(f"PRAGMA {fault}")
                try:
                    trial.step(workspace)
                except Refusal as refusal:
                    refusals["full" if "is full" in str(refusal) else "read-only" * ("read-only" in str(refusal))] += 1
                    assert contents(workspace) == before
                if workspace.ledger.head() != head:
                    return

    assert trial.play(take_step) == expected
    assert refusals.keys() == {"full", "read-only"}


def test_a_stick_that_is_full_read_only_faulty_or_gone(group, tmp_path, monkeypatch):
    group.invite(SEVERAL_EXCHANGES, [NORTH])
    group.join(NORTH)
    reply, stick = group.release(NORTH), tmp_path / "stick"

    def refused(message):
        with pytest.raises(Refusal, match=message):
            export(group[NORTH], group.site(NORTH).to_export(), stick)
        assert group.stage(NORTH) == "to-send" and not list(stick.glob("*"))

    refused("drive is connected")
    assert not stick.exists()
    stick.mkdir()
    for code in (errno.ENOSPC, errno.EROFS, errno.ENODEV):

        def fail(_, code=code):
            raise OSError(code, os.strerror(code))

        monkeypatch.setattr(files.os, "fsync", fail)
        refused(os.strerror(code))
    monkeypatch.setattr(files.os, "fsync", lambda descriptor: os.ftruncate(descriptor, 100))
    refused("does not read back")
    monkeypatch.undo()
    (path,) = export(group[NORTH], group.site(NORTH).to_export(), stick)
    assert path.read_bytes() == reply.data and group.stage(NORTH) == "waiting"


@pytest.mark.skipif(os.name == "nt", reason="Windows does not let an open file's folder move")
def test_a_workspace_whose_drive_vanishes_at_each_step(trials):
    trial, expected = trials
    refused = []

    def take_step(name):
        with trial.open(name) as workspace:
            workspace.studies()
            (trial.folder / name).rename(trial.folder / "unplugged")
            try:
                trial.step(workspace)
            except Refusal:
                refused.append(name)
        (trial.folder / "unplugged").rename(trial.folder / name)
        with trial.open(name) as workspace:
            trial.step(workspace)

    assert trial.play(take_step) == expected and len(refused) > 10


def test_two_copies_take_every_step_at_once(trials):
    trial, expected = trials

    def take_step(name):
        with trial.open(name) as one, trial.open(name) as other:
            if not one.studies() and name == CENTRE:  # inviting twice would rightly start two studies
                return trial.step(one)
            start, errors = threading.Barrier(2), []

            def race(workspace):
                start.wait()
                try:
                    with suppress(Refusal):
                        trial.step(workspace)
                except Exception as error:
                    errors.append(error)

            threads = [threading.Thread(target=race, args=(copy,)) for copy in (one, other)]
            for thread in threads:
                thread.start()
            for thread in threads:
                thread.join()
            assert errors == []
        return None

    assert trial.play(take_step) == expected


def test_no_file_ever_holds_a_patient_value_or_a_private_key(trials, tmp_path, monkeypatch):
    trial, _ = trials
    temporary = tmp_path / "trial" / "temporary"
    temporary.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    rows = patients(NORTH)[:12]
    secrets = [row[column].encode() for row in rows for column in ("id", "age", "weight")]
    secrets += [struct.pack(form, float(row["age"])) for row in rows for form in ("<d", ">d")]
    for name in (CENTRE, NORTH):
        with trial.open(name) as workspace:
            seed = workspace.identity._seed
            keys = [seed[:30], seed[30:96], seed[96:], workspace.desk.agreements.secret, workspace.store.key.secret]
        secrets += [PASSPHRASE.encode(), *keys, *(base64.b64encode(key[:30]) for key in keys)]
        secrets += [key.hex().encode() for key in keys]
    seen, found = {}, set()

    def search():
        for path in (path for path in trial.folder.rglob("*") if path.is_file()):
            data = path.read_bytes()
            if seen.get(path) != data:  # a commit leaves most files as they were
                seen[path] = data
                found.update((path.name, secret) for secret in secrets if secret in data)

    def take_step(name):
        with trial.open(name) as workspace, workspace.store.database.reading() as connection:
            connection.set_trace_callback(
                lambda statement: statement == "COMMIT" and connection.total_changes and search()
            )
            trial.step(workspace)
            connection.set_trace_callback(None)

    trial.play(take_step)
    with trial.open(NORTH) as workspace:
        workspace.back_up(trial.folder / "north.wgbackup")
    search()
    assert {"workspace.db-journal", "north.wgbackup"} <= {path.name for path in seen}
    assert not found and not list(temporary.iterdir())
    (temporary / "careless.log").write_text(rows[3]["id"], encoding="utf-8")
    search()
    assert found
