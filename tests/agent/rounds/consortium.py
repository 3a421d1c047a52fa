"""A coordinator and its sites, each in a live workspace, with synthetic extracts."""

import csv
import io
from contextlib import ExitStack
from types import SimpleNamespace

import numpy as np
import pytest

from wardgate import workspace as workspace_module
from wardgate.reading.extract import read_extract
from wardgate.rounds import coordinator
from wardgate.study.file import load_study
from wardgate.transport.exporting import export
from wardgate.transport.importing import import_paths
from wardgate.workspace import Workspace
from wardgate_gate.release import terms
from wardgate_gate.trust import keyring

PASSPHRASE = "four quite unrelated words"
CENTRE, SITES = "Trials Unit", ("Northgate", "Södra Sjukhuset", "Westfield")
VARIABLES = """title = "Relapse after discharge"
patient = "id"
[variables]
age = { type = "number", range = [18, 100], grid = 4 }
weight = { type = "number", range = [30, 150], grid = 4 }
sex = { type = "category", levels = ["female", "male"] }
relapse = { type = "category", levels = ["no", "yes"] }
"""
TABLE = '[analyses.table1]\nmethod = "describe"\n'
RISK = """[analyses.risk]
method = "fedavg"
model = "logistic"
outcome = "relapse"
predictors = ["age", "weight", "sex"]
max_rounds = 2
"""
SPLIT = "[split]\nvalidation = 0.2\ntest = 0.2\n"
ONE_EXCHANGE, SEVERAL_EXCHANGES = VARIABLES + TABLE, VARIABLES + SPLIT + TABLE + RISK


def patients(site, size=300):
    rng = np.random.default_rng(list(site.encode()))
    age, weight, male = rng.uniform(20, 95, size), rng.uniform(35, 145, size), rng.random(size) < 0.5
    relapse = rng.random(size) < 1 / (1 + np.exp((60 - age) / 25))
    return [
        {
            "id": f"MRN{rng.integers(10**9):09}",
            "age": f"{age[i]:.5f}",
            "weight": f"{weight[i]:.5f}",
            "sex": "male" if male[i] else "female",
            "relapse": "yes" if relapse[i] else "no",
        }
        for i in range(size)
    ]


def write_csv(path, rows):
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    path.write_text(text.getvalue(), encoding="utf-8")
    return path


def contents(workspace):
    """All that is stored, to show that a refusal changed nothing. The cached overview is no part of the state."""
    workspace.studies()
    with workspace.store.database.reading() as connection:
        return connection.execute("SELECT * FROM items ORDER BY kind, label, part").fetchall()


def events(workspace):
    return [entry.event for entry in workspace.ledger.entries()]


def introduce(one, other, **options):
    one.contacts.pin(other.identity.card, other.identity.card.fingerprint, **options)


class Consortium(ExitStack):
    def __init__(self, folder, host):
        super().__init__()
        self.folder, self.host, self.workspaces, self.id = folder, host, {}, None
        self.post = folder / "post"
        self.post.mkdir(parents=True)
        self.add(CENTRE)

    def __getitem__(self, name):
        return self.workspaces[name]

    def add(self, name):
        workspace = Workspace.create(self.folder / name, name, "analyst", PASSPHRASE, host=self.host)
        self.workspaces[name] = self.enter_context(workspace)
        introduce(self[CENTRE], workspace)
        introduce(workspace, self[CENTRE])
        return workspace

    def reopen(self, name, folder=None, person="analyst"):
        self.workspaces[name] = self.open(folder or self[name].store.folder, person)
        return self[name]

    def open(self, folder, person="analyst"):
        return self.enter_context(Workspace.open(folder, person, PASSPHRASE, host=self.host))

    def study(self, text):
        (self.folder / "study.toml").write_text(text, encoding="utf-8")
        return load_study(self.folder / "study.toml")

    @property
    def centre(self):
        return self[CENTRE].coordinated(self.id)

    def site(self, name):
        return self[name].site(self.id)

    def stage(self, name):
        return self.site(name).status().stage

    def board(self):
        return {line.site: line.state for line in self.centre.status().sites}

    def invite(self, text, sites=SITES):
        for name in sorted(set(sites) - set(self.workspaces)):
            self.add(name)
        self.id = self[CENTRE].invite(self.study(text), sites).id

    def extract(self, name, rows=None):
        path = write_csv(self.folder / "extract.csv", rows or patients(name))
        try:
            return read_extract(path, self.site(name).agreement.study)
        finally:
            path.unlink()

    def deliver(self, *names):
        """The coordinator exports to the shared folder, and these sites import from it."""
        export(self[CENTRE], self.centre.to_export(), self.post)
        for name in names:
            assert not import_paths(self[name], [self.post]).refused

    def join(self, *names):
        self.deliver(*names)
        for name in names:
            self.site(name).confirm_roster(self.centre.roster_code)
            self.site(name).accept()
            if not self.site(name).data.attached:
                self.site(name).attach(self.extract(name))

    def release(self, name):
        site = self.site(name)
        site.approve(site.run())
        return site.release()

    def send(self, *names):
        for name in names:
            export(self[name], self.site(name).to_export(), self.post)
        assert not import_paths(self[CENTRE], [self.post]).refused

    def answer(self, *names):
        self.deliver(*names)
        for name in names:
            self.release(name)
        self.send(*names)  # together, since each import opens every bundle in the folder

    def finish(self, *names):
        """These sites answer until the study ends, and get its results."""
        while not self.centre.course.finished:
            self.answer(*(name for name in self.centre.awaited() if name in names))
            self.centre.advance(without_late=True, extra_exchange=False)
        self.deliver(*names)
        return self.centre.results()

    def amend(self, text=None, **changes):
        study = self.study(text) if text else self.centre.course.agreement.study
        return self.centre.amend(self.centre.propose_amendment(study, **changes))


def make_quick(monkeypatch, host, seed=0):
    """Cheap passphrase stretching, seeded splits and noise, and the same workers for every workspace."""
    monkeypatch.setattr(terms, "secrets", SimpleNamespace(token_bytes=np.random.default_rng(seed).bytes))
    monkeypatch.setattr(
        coordinator, "_new_id", lambda workspace: f"{len(workspace.store.keys('course')) + 1:x}".ljust(32, "a")
    )
    monkeypatch.setattr(keyring, "_LIVE_COST", keyring._REHEARSAL_COST)
    original = Workspace.__init__
    monkeypatch.setattr(workspace_module.Workspace, "__init__", lambda self, store, _=None: original(self, store, host))


@pytest.fixture
def quick(monkeypatch, host):
    make_quick(monkeypatch, host)


@pytest.fixture
def group(tmp_path, host, quick):
    with Consortium(tmp_path / "group", host) as group:
        yield group
