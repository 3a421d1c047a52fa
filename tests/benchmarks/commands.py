"""Every command of a live study, each in a process of its own, small and then with one dimension grown tenfold.

python -m tests.benchmarks.commands [demo | DIMENSION ...] prints each command, and not only the slow ones.
"""

import re
import shutil
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pyarrow as pa
import pyarrow.csv

from tests.benchmarks import growth, timing
from wardgate.cli import wardgate
from wardgate.demo import write_sample
from wardgate.methods.host import Host
from wardgate.reading.extract import read_extract
from wardgate.study.file import load_study
from wardgate.transport.exporting import export
from wardgate.transport.importing import import_paths
from wardgate.workspace import Workspace
from wardgate_gate.trust import keyring

PASSPHRASE = "only for this benchmark"
# Each dimension's larger size, and what else differs from the defaults of `write`.
DIMENSIONS = {
    "rows": (5_000_000, {}),
    "variables": (500, {"rows": 8_000, "others": 8_000}),
    "sites": (300, {"variables": 6, "rows": 200, "others": 200}),
    "entries": (100_000, {}),  # in the site's ledger
}
TIMED_ELSEWHERE = {"demo", "rehearse"}
SLOW = 3.0  # seconds


def write(folder, rows=1_000, variables=11, sites=3, others=1_000):
    """The study, and each site's extract. The first site is the one that is timed."""
    table = pa.Table.from_pandas(growth.patients(rows + others * (sites - 1), variables))
    ends, extracts = rows + others * np.arange(sites), {}
    for number, (start, end) in enumerate(zip([0, *ends], ends, strict=False)):
        extracts[f"Site {number}"] = folder / f"extract {number}.csv"
        pyarrow.csv.write_csv(table[start:end], extracts[f"Site {number}"])
    return growth.write_study(folder, table.column_names[:-1]), extracts


class Desks:
    """Runs commands, and keeps each one's longest time and largest memory."""

    def __init__(self, folder):
        self.folder, self.costs, self.total = folder, {}, timing.Cost()

    def run(self, who, *words, **secrets):
        variables = {"WARDGATE_WORKSPACE": str(self.folder / who), "WARDGATE_PASSPHRASE": PASSPHRASE}
        variables |= {"WARDGATE_NEW_PASSPHRASE": PASSPHRASE, **secrets}
        cost, printed = timing.python("-m", "wardgate", *words, **variables)
        worst = self.costs.setdefault(" ".join(words[: 1 + (words[0] == "ledger")]), timing.Cost())
        worst.wall, worst.cpu = max((worst.wall, worst.cpu), (cost.wall, cost.cpu))
        worst.peak, self.total.peak = max(worst.peak, cost.peak), max(self.total.peak, cost.peak)
        self.total.wall += cost.wall
        self.total.cpu += cost.cpu
        return printed

    def decide(self, who, reading, deciding):
        self.run(who, deciding, re.search(rf"wardgate {deciding} ([\w-]+)", self.run(who, reading))[1])

    def open(self, who):
        return Workspace.open(self.folder / who, None, PASSPHRASE)


def before_the_study(desks, study, extract):
    out = desks.folder
    (out / "sites.csv").write_text("site,patients,event_rate\nA,3000,0.3\nB,3000,0.2\n", encoding="utf-8")
    desks.run("Centre", "forecast", study, out / "sites.csv")
    desks.run("Centre", "ethics", study, "--site", "A", "--site", "B", "--out", out / "ethics.html")
    desks.run("Centre", "dictionary", study, "--out", out / "dictionary.csv")
    desks.run("Centre", "template", study, "--out", out / "template.csv")
    desks.run("Centre", "draft-study", extract, "--out", out / "drafted.toml")
    desks.run("Centre", "check-data", study, extract)


def introduce(desks, site, others, entries):
    fingerprints = {}
    for who in ("Centre", site):
        desks.run(who, "init", who, "--as", "analyst")
        fingerprints[who] = re.search(r": ([\w-]{49})", desks.run(who, "card", "--to", desks.folder))[1]
    for who, whom in (("Centre", site), (site, "Centre")):
        desks.run(who, "pin", desks.folder / f"{whom}.wgcard", fingerprints[whom])
    with desks.open("Centre") as centre, desks.open(site) as own:
        for other in others:
            for one, whom in ((centre, other), (other, centre)):
                one.contacts.pin(whom.identity.card, whom.identity.card.fingerprint)
        with own.store.transaction():
            for number in range(entries):
                own.ledger.append("released", study="an earlier study", exchange=number)
    desks.run("Centre", "contacts")


def answer_untimed(workspace, extract, tasks, replies):
    import_paths(workspace, [tasks])
    (status,) = workspace.studies()
    site = workspace.site(status.study)
    if status.stage == "invited":
        site.accept()
        site.attach(read_extract(extract, site.agreement.study), agree_to_losses=True)
    if site.status().stage == "to-run":
        site.approve(site.run())
        export(workspace, [site.release()], replies)


def the_study(desks, study, site, extracts, others):
    (tasks := desks.folder / "tasks 0").mkdir()
    desks.run("Centre", "invite", study, "--all-pinned", "--to", tasks)
    desks.run(site, "import", tasks)
    desks.decide(site, "invitation", "accept")
    affirmation = [] if load_study(study).patient else ["--one-row-each"]
    desks.run(site, "attach", extracts[site], "--agree-to-losses", *affirmation)
    for exchange in range(1, 100):
        if "wardgate run" not in desks.run(site, "status"):
            return
        (replies := desks.folder / f"replies {exchange}").mkdir()
        for other in others:
            answer_untimed(other, extracts[other.name], tasks, replies)
        desks.run(site, "run")
        desks.decide(site, "review", "approve")
        desks.run(site, "release", "--to", replies)
        desks.run(site, "export", "--to", replies)
        desks.run("Centre", "import", replies)
        desks.run("Centre", "status")
        (tasks := desks.folder / f"tasks {exchange}").mkdir()
        desks.run("Centre", "advance", "--no-extra-exchange", "--to", tasks)
        desks.run(site, "import", tasks)


def after_the_study(desks, site, extract):
    out = desks.folder
    desks.run("Centre", "report", "--out", out / "report", "--paper", out / "paper")
    desks.run("Centre", "models", "--out", out / "models")
    desks.run(site, "results", "--out", out / "own results")
    desks.run(site, "models", "--out", out / "own models", "--adapted")
    desks.run(site, "released", "--exchange", "1", "--out", out / "released.html")
    desks.run(site, "sync", out / "tasks 1")
    for number, model in enumerate((out / "models").iterdir()):
        desks.run(site, "predict", model, extract, "--out", out / f"risks {number}.csv")


def looking_after(desks, site):
    out = desks.folder
    for words in (["policy"], ["people", "list"], ["plugins", "list"], ["ledger", "show"], ["ledger", "verify"]):
        desks.run(site, *words)
    desks.run(site, "ledger", "export", out / "ledger.jsonl")
    desks.run(site, "ledger", "verify-export", out / "ledger.jsonl")
    key = re.search(r"Recovery key: (\S+)", desks.run(site, "recovery-key"))[1]
    desks.run(site, "backup", out / "site.wgbackup")
    desks.run("Restored", "restore", out / "site.wgbackup")
    desks.run("Restored", "recover", "--as", "analyst", WARDGATE_RECOVERY_KEY=key)
    desks.run("Restored", "accept-lost-history", "Nothing was sent since")
    desks.run("Restored", "replace-key", "--yes")
    desks.run("Restored", "delete-data", "--yes")
    shutil.rmtree(out / "Restored")


def changing_course(desks, site, analysis):
    (post := desks.folder / "amended").mkdir()
    desks.run("Centre", "amend", "--restart", analysis, "--to", post)
    desks.run("Centre", "set-aside", site)
    desks.run(site, "import", post)
    desks.decide(site, "invitation", "accept")
    desks.run(site, "run")
    desks.run(site, "reject", "Not this time")
    desks.run(site, "approve-in-advance")
    desks.run(site, "delete-data", "--yes")
    desks.run(site, "no-data", "--to", post)
    desks.run(site, "withdraw", "--yes", "--to", post)
    shutil.copytree(desks.folder / "Uninvited", desks.folder / "Declining")
    desks.run("Declining", "import", desks.folder / "tasks 0")
    desks.run("Declining", "decline", "--to", post)


def measure(entries=0, **shape):
    with ExitStack() as stack:
        folder, host = Path(stack.enter_context(tempfile.TemporaryDirectory())), stack.enter_context(Host())
        sample = None if shape or entries else write_sample(folder)
        study, extracts = (sample.study, sample.extracts) if sample else write(folder, **shape)
        desks, (site, *names) = Desks(folder), extracts
        with patch.object(keyring, "_LIVE_COST", keyring._REHEARSAL_COST):  # these sites are not timed
            others = [Workspace.create(folder / name, name, "analyst", PASSPHRASE, host=host) for name in names]
        introduce(desks, site, list(map(stack.enter_context, others)), entries)
        before_the_study(desks, study, extracts[site])
        shutil.copytree(folder / site, folder / "Uninvited")
        the_study(desks, study, site, extracts, others)
        host.cancel()
        after_the_study(desks, site, extracts[site])
        if sample:
            desks.run(site, "patient", "--id", extracts[site].read_text().splitlines()[1].split(",")[1])
        looking_after(desks, site)
        changing_course(desks, site, "table1" if sample else "describe")
    untimed = wardgate.commands.keys() - TIMED_ELSEWHERE - {name.split()[0] for name in desks.costs}
    assert untimed <= (set() if sample else {"patient"}), untimed
    return desks


def show(size, desks, slow, tenth=None):
    against = ("A tenth", tenth.total, "0.1") if tenth else ()
    timing.show(f"All {len(desks.costs)} commands of one site and its coordinator, {size}", desks.total, *against)
    by_time = sorted(desks.costs.items(), key=lambda item: -item[1].wall)
    for name, cost in by_time[: max(sum(cost.wall > slow for _, cost in by_time), 1)]:
        timing.show(f"`{name}`, at its longest", cost, *(("A tenth", tenth.costs[name], "0.1") if tenth else ()))
    timing.note(f"The median command takes {np.median([cost.wall for _, cost in by_time]):.2f} s.")


def main(dimensions=("demo", *DIMENSIONS), slow=SLOW):
    for dimension in dimensions:
        if dimension == "demo":
            show("in the demo's study", measure(), slow)
            continue
        size, others = DIMENSIONS[dimension]
        tenth, whole = (measure(**others | {dimension: one}) for one in (size // 10, size))
        show(f"{size:,} {dimension}", whole, slow, tenth)


if __name__ == "__main__":
    main(sys.argv[1:] or ("demo", *DIMENSIONS), slow=0)
