"""Write files/, a synthetic live study as commit b2b3a76 stores it. This runs only against that commit.

The files stand for what users already hold, so never write them again to make a test pass. To see how they were made,
copy this folder into a checkout of b2b3a76, install that checkout, and run from its top:

    python -m tests.released.write_files NEW_FOLDER

Keys and splits are random, so each run gives other bytes.
"""

import json
import shutil
import subprocess
import sys
import tarfile
import tempfile
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path

import numpy as np

import wardgate
from tests.released import stored
from wardgate import papers
from wardgate.demo.synthetic import as_csv
from wardgate.methods.host import Host
from wardgate.reading.extract import read_extract
from wardgate.study.file import load_study
from wardgate.transport.exporting import export
from wardgate.transport.importing import import_paths
from wardgate.workspace import Workspace

RELEASED = "b2b3a76"
CENTRE, NORTH, SOUTH, WEST, EAST = "Centre", "Northgate", "Southbank", "Westfield", "Eastmoor"
SITES = (NORTH, SOUTH, WEST)  # Eastmoor is invited too, and declines
KINDS = {"counts", "moments", "variances", "cross-products", "score-sums", "network", "forest", "scores"}
STUDY = """# A synthetic study. Its hospitals and patients are made up.
title = "Relapse at synthetic hospitals"
patient = "id"

[split]
validation = 0.2
test = 0.3

[variables]
age = { type = "number", range = [18, 100], unit = "years", grid = 4 }
weight = { type = "number", range = [30, 150], unit = "kg", grid = 4 }
cause = { type = "category", levels = ["vascular", "metabolic", "inherited"] }
time = { type = "number", range = [0, 4], unit = "years", grid = 4 }
score = { type = "number", range = [0, 100], grid = 4 }
relapse = { type = "category", levels = ["no", "yes"] }

[analyses.table1]
method = "describe"
visit_variables = ["time", "score"]

[analyses.shift]
method = "noniid"

[analyses.regression]
method = "fedavg"
model = "logistic"
outcome = "relapse"
predictors = ["age", "weight", "cause"]
max_rounds = 2

[analyses.mlp]
method = "fedavg"
model = "mlp"
hidden = [2]
outcome = "relapse"
predictors = ["age", "weight"]
max_rounds = 2

[analyses.stack]
method = "stacking"
outcome = "relapse"
predictors = ["age", "weight", "cause"]
trees = 20

[analyses.course]
method = "peal"
outcome = "score"
time = "time"
"""


def synthetic_visits(site, patients=360):
    """At Northgate a cause is rare and a few weights are missing, so its cohort is merged and filled."""
    rng, visits = np.random.default_rng(list(site.encode())), []
    site_level = rng.normal(55, 4)
    for number in range(patients):
        age, level = rng.uniform(20, 95), rng.normal(site_level, 8)
        cause = str(rng.choice(["vascular", "metabolic", "inherited"]))
        if site == NORTH:
            cause = "inherited" if number < 8 else str(rng.choice(["vascular", "metabolic"]))
        patient = {
            "id": f"{site[0]}{number:04}",
            "age": round(age, 1),
            "weight": "" if site == NORTH and 8 <= number < 16 else round(rng.uniform(35, 145), 1),
            "cause": cause,
            "relapse": "yes" if rng.random() < 1 / (1 + np.exp((58 - age) / 25)) else "no",
        }
        for time in np.sort(rng.uniform(0, 4, rng.integers(2, 4))).tolist():
            score = float(np.clip(level - 2 * time + rng.normal(0, 4), 0, 100))
            visits.append(patient | {"time": round(time, 2), "score": round(score, 1)})
    return visits


class Writer:
    def __init__(self, out, scratch, workspaces, host):
        self.out, self.scratch, self.workspaces, self.host = out, scratch, workspaces, host
        self.post, self.kept = scratch / "post", scratch / "kept"
        self.post.mkdir()
        self.expected = {"commit": RELEASED, "workspaces": {}, "bundles": {}, "cards": {}, "predictions": {}}

    def site(self, name):
        return self.workspaces[name].site(self.centre.id)

    def keep_workspaces(self, moment, *names):
        for name in names:
            folder = shutil.copytree(self.workspaces[name].store.folder, self.kept / moment / name)
            copy = shutil.copytree(folder, self.scratch / moment / name)  # opening a workspace may write to it
            with stored.open_workspace(copy, self.host) as workspace:
                self.expected["workspaces"][f"{moment}/{name}"] = self.read(workspace)

    def read(self, workspace):
        statuses, head = stored.read_statuses(workspace), workspace.ledger.verify()
        read = {
            "fingerprint": workspace.identity.card.fingerprint,
            "statuses": statuses,
            "ledger": {"count": head.count, "hash": head.hash},
            "events": stored.count_events(workspace.ledger.entries()),
        }
        if statuses and statuses[0]["role"] == "coordinator":
            study = workspace.coordinated(self.centre.id)
            read["replies"] = {
                str(exchange): {site: stored.output_kinds(r.content) for site, r in study.replies(exchange).items()}
                for exchange in range(1, statuses[0]["exchange"] + 1)
            }
        elif statuses:
            site = workspace.site(self.centre.id)
            read["releases"] = stored.read_releases(workspace, site.id)
            if site.data.attached:
                cohort = site.data.cohort()
                read["patients"] = {part: rows.patients for part, rows in cohort.parts.items()}
                read["preparation"] = [change.model_dump() for change in cohort.preparation.changes]
            if site.status().allows("approve"):
                read["review"] = {item.name: item.verdict for item in site.review().items}
        return read

    def keep_bundle(self, bundle, sender):
        (self.out / f"{bundle.kind}.wgbundle").write_bytes(bundle.data)
        self.expected["bundles"][bundle.kind] = {"sender": sender, "reference": bundle.reference}

    def deliver(self, *names):
        export(self.workspaces[CENTRE], self.centre.to_export(), self.post)
        for name in names:
            assert not import_paths(self.workspaces[name], [self.post]).refused

    def send(self, name, bundle):
        assert not import_paths(self.workspaces[CENTRE], export(self.workspaces[name], [bundle], self.post)).refused

    def answer(self, *names):
        for name in names:
            site = self.site(name)
            site.approve(site.run())
            self.send(name, site.release())

    def first_exchange(self):
        centre = self.workspaces[CENTRE]
        for name in (*SITES, EAST):
            site = self.workspaces[name]
            centre.contacts.pin(site.identity.card, site.identity.card.fingerprint)
            site.contacts.pin(centre.identity.card, centre.identity.card.fingerprint)
        for name in (CENTRE, NORTH):
            self.expected["cards"][name] = self.workspaces[name].identity.card.fingerprint
            self.workspaces[name].write_card(self.out)
        self.keep_workspaces("new", EAST)
        (self.out / "study.toml").write_text(STUDY, encoding="utf-8")
        self.centre = centre.invite(load_study(self.out / "study.toml"), [*SITES, EAST])
        self.keep_bundle(self.centre.outgoing(), CENTRE)
        self.deliver(*SITES, EAST)
        for name in SITES:
            (extract := self.scratch / f"{name}.csv").write_bytes(as_csv(synthetic_visits(name)))
            self.site(name).accept()
            self.site(name).attach(read_extract(extract, self.site(name).agreement.study))
        actions = {change.action for change in self.site(NORTH).data.cohort().preparation.changes}
        assert {"merged", "median"} <= actions, actions
        self.keep_workspaces("first-exchange", CENTRE)
        self.answer(*SITES)
        self.centre.advance(without_late=True, extra_exchange=False)

    def second_exchange(self):
        self.deliver(*SITES)
        self.answer(NORTH)
        self.site(SOUTH).run()
        self.site(WEST).approve(self.site(WEST).run())
        self.keep_workspaces("mid-study", CENTRE, *SITES, EAST)
        self.expected["recovery_key"] = self.workspaces[NORTH].people.new_recovery_key()
        self.expected["backup"] = self.read(self.workspaces[NORTH])
        self.workspaces[NORTH].back_up(self.kept / f"{NORTH}.wgbackup")

        self.keep_bundle(reply := self.site(WEST).release(), WEST)
        self.send(WEST, reply)
        self.keep_bundle(notice := self.site(EAST).give_notice("declines"), EAST)
        self.send(EAST, notice)
        self.answer(SOUTH)
        self.keep_bundle(self.centre.advance(extra_exchange=False), CENTRE)

    def finish(self):
        while not self.centre.course.finished:
            self.deliver(*SITES)
            self.answer(*self.centre.awaited())
            self.centre.advance(extra_exchange=False)
        self.keep_bundle(self.centre.outgoing(), CENTRE)
        self.deliver(*SITES)
        results = self.centre.results()
        for name, analysis in results.analyses.items():
            assert not analysis.failure and set(analysis.contributors) == set(SITES), (name, analysis.entry())
        self.expected["results"] = json.loads(results.summary_json())

        models = papers.write_models(self.centre, self.out / "models")
        models += papers.write_adapted_models(self.site(NORTH), self.out / "models")
        (table := self.out / "patients.csv").write_bytes(as_csv(synthetic_visits(NORTH)[:60:5]))
        for model in models:
            import_module("wardgate.predicting").predict(model, table, scores := self.scratch / f"{model.name}.csv")
            self.expected["predictions"][model.name] = stored.read_predictions(scores)
        self.expected["local_results"] = {
            name: {"blocks": len(shown.blocks), "model": shown.model is not None}
            for name, shown in self.site(NORTH).local_results().items()
        }
        (self.out / "ledger.jsonl").write_bytes(self.workspaces[NORTH].ledger.export())
        self.keep_workspaces("finished", CENTRE, NORTH)
        releases = self.expected["workspaces"][f"finished/{NORTH}"]["releases"].values()
        assert {kind for release in releases for kind in release["outputs"].values()} == KINDS
        (self.out / "expected.json").write_text(json.dumps(self.expected, indent=1) + "\n", encoding="utf-8")

    def write_archive(self):
        with tarfile.open(self.out / stored.ARCHIVE, "w:xz") as archive:
            for path in sorted(path for path in self.kept.rglob("*") if path.is_file()):
                member = tarfile.TarInfo(path.relative_to(self.kept).as_posix())  # with no owner's name
                member.size = path.stat().st_size
                with path.open("rb") as file:
                    archive.addfile(member, file)


def main(out):
    checkout = Path(wardgate.__file__).parents[2]
    if subprocess.call(["git", "diff", "--quiet", RELEASED, "--", "agent", "gatekeeper", "plugins"], cwd=checkout):
        sys.exit(f"The installed Wardgate is not commit {RELEASED}, so its files would prove nothing.")
    (out / "models").mkdir(parents=True)
    with ExitStack() as stack:
        scratch = Path(tempfile.mkdtemp())
        stack.callback(shutil.rmtree, scratch)
        host = stack.enter_context(Host())
        workspaces = {
            name: stack.enter_context(
                Workspace.create(scratch / name, name, stored.PERSON, stored.PASSPHRASE, host=host)
            )
            for name in (CENTRE, *SITES, EAST)
        }
        writer = Writer(out, scratch, workspaces, host)
        writer.first_exchange()
        writer.second_exchange()
        writer.finish()
        writer.write_archive()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
