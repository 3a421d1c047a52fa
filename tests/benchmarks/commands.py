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
from wardgate.rosters import Roster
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


class Computers:
    """Runs commands, and keeps each one's longest time and largest memory."""

    def __init__(self, folder):
        self.folder, self.costs, self.total = folder, {}, timing.Cost()

    def run(self, who, *words, **secrets):
        variables = {"WARDGATE_WORKSPACE": str(self.folder / who), "WARDGATE_PASSPHRASE": PASSPHRASE}
        variables |= {"WARDGATE_NEW_PASSPHRASE": PASSPHRASE, **secrets}
        cost, printed = timing.python("-m", "wardgate", *words, **variables)
        name = " ".join(words[:2]) if words[0] in ("ledger", "roster") else words[0]
        worst = self.costs.setdefault(name, timing.Cost())
        worst.wall, worst.cpu = max((worst.wall, worst.cpu), (cost.wall, cost.cpu))
        worst.peak, self.total.peak = max(worst.peak, cost.peak), max(self.total.peak, cost.peak)
        self.total.wall += cost.wall
        self.total.cpu += cost.cpu
        return printed

    def decide(self, who, reading, deciding):
        self.run(who, deciding, re.search(rf"wardgate {deciding} ([\w-]+)", self.run(who, reading))[1])

    def open(self, who):
        return Workspace.open(self.folder / who, None, PASSPHRASE)


def before_the_study(computers, study, extract):
    out = computers.folder
    (out / "sites.csv").write_text("site,patients,event_rate\nA,3000,0.3\nB,3000,0.2\n", encoding="utf-8")
    computers.run("Centre", "forecast", study, out / "sites.csv")
    computers.run("Centre", "ethics", study, "--site", "A", "--site", "B", "--out", out / "ethics.html")
    computers.run("Centre", "dictionary", study, "--out", out / "dictionary.csv")
    computers.run("Centre", "template", study, "--out", out / "template.csv")
    computers.run("Centre", "draft-study", extract, "--out", out / "drafted.toml")
    computers.run("Centre", "check-data", study, extract)


def introduce(computers, site, others, entries):
    fingerprints = {}
    for who in ("Centre", site):
        computers.run(who, "init", who, "--as", "analyst")
        fingerprints[who] = re.search(r": ([\w-]{49})", computers.run(who, "card", "--to", computers.folder))[1]
    for who, whom in (("Centre", site), (site, "Centre")):
        computers.run(who, "pin", computers.folder / f"{whom}.wgcard", fingerprints[whom])
    for other in others:
        other.write_card(computers.folder)
    made = computers.run("Centre", "roster", "make", *computers.folder.glob("*.wgcard"), "--to", computers.folder)
    roster, code = computers.folder / "roster.wgroster", re.search(r"The roster code: (.*)", made)[1]
    for who in ("Centre", site):
        computers.run(who, "roster", "confirm", roster, code)
    loaded = Roster.load(roster)
    for other in others:
        loaded.confirm(other, code)
    with computers.open(site) as own, own.store.transaction():
        for number in range(entries):
            own.ledger.append("released", study="an earlier study", exchange=number)
    computers.run("Centre", "contacts")


def answer_untimed(workspace, extract, tasks, replies):
    import_paths(workspace, [tasks])
    (status,) = workspace.studies()
    site = workspace.site(status.study)
    if status.stage == "invited":
        site.accept()
        site.attach(read_extract(extract, site.agreement.study), one_row_each=not site.agreement.study.patient)
    if site.status().stage == "to-run":
        site.approve(site.run())
        export(workspace, [site.release()], replies)


def the_study(computers, study, site, extracts, others):
    (tasks := computers.folder / "tasks 0").mkdir()
    computers.run("Centre", "invite", study, "--all-pinned", "--to", tasks)
    computers.run("Centre", "due", "2099-12-31")
    computers.run("Centre", "remind", "--to", computers.folder)
    computers.run(site, "import", tasks)
    computers.decide(site, "invitation", "accept")
    affirmation = [] if load_study(study).patient else ["--one-row-each"]
    computers.run(site, "attach", extracts[site], *affirmation)
    for exchange in range(1, 100):
        if "wardgate run" not in computers.run(site, "status"):
            return
        (replies := computers.folder / f"replies {exchange}").mkdir()
        for other in others:
            answer_untimed(other, extracts[other.name], tasks, replies)
        computers.run(site, "run")
        computers.decide(site, "review", "approve")
        computers.run(site, "release", "--to", replies)
        computers.run(site, "export", "--to", replies)
        computers.run("Centre", "import", replies)
        computers.run("Centre", "status")
        (tasks := computers.folder / f"tasks {exchange}").mkdir()
        computers.run("Centre", "advance", "--no-extra-exchange", "--to", tasks)
        computers.run(site, "import", tasks)


def after_the_study(computers, site, extract):
    out = computers.folder
    computers.run("Centre", "report", "--out", out / "report", "--paper", out / "paper")
    computers.run("Centre", "models", "--out", out / "models")
    computers.run(site, "results", "--out", out / "own results")
    computers.run(site, "models", "--out", out / "own models", "--adapted")
    computers.run(site, "released", "--exchange", "1", "--out", out / "released.html")
    computers.run(site, "sync", out / "tasks 1")
    computers.run(site, "next", out / "tasks 1")
    for number, model in enumerate((out / "models").iterdir()):
        computers.run(site, "predict", model, extract, "--out", out / f"risks {number}.csv")


def looking_after(computers, site):
    out = computers.folder
    for words in (["policy"], ["people", "list"], ["plugins", "list"], ["ledger", "show"], ["ledger", "verify"]):
        computers.run(site, *words)
    computers.run(site, "ledger", "export", out / "ledger.jsonl")
    computers.run(site, "ledger", "verify-export", out / "ledger.jsonl")
    key = re.search(r"Recovery key: (.*)", computers.run(site, "recovery-key"))[1]
    computers.run(site, "backup", out / "site.wgbackup")
    computers.run("Restored", "restore", out / "site.wgbackup")
    computers.run("Restored", "recover", "--as", "analyst", WARDGATE_RECOVERY_KEY=key)
    computers.run("Restored", "accept-lost-history", "Nothing was sent since")
    computers.run("Restored", "replace-key", "--yes")
    computers.run("Restored", "delete-data", "--yes")
    shutil.rmtree(out / "Restored")


def changing_course(computers, site, analysis):
    (post := computers.folder / "amended").mkdir()
    computers.run("Centre", "amend", "--restart", analysis, "--to", post)
    computers.run("Centre", "set-aside", site)
    computers.run(site, "import", post)
    computers.decide(site, "invitation", "accept")
    computers.run(site, "run")
    computers.run(site, "reject", "Not this time")
    computers.run(site, "approve-in-advance")
    computers.run(site, "delete-data", "--yes")
    computers.run(site, "no-data", "--to", post)
    computers.run(site, "withdraw", "--yes", "--to", post)
    shutil.copytree(computers.folder / "Uninvited", computers.folder / "Declining")
    computers.run("Declining", "import", computers.folder / "tasks 0")
    computers.run("Declining", "decline", "--to", post)
    computers.run("Centre", "ask-again", "--to", post)


def measure(entries=0, **shape):
    with ExitStack() as stack:
        folder, host = Path(stack.enter_context(tempfile.TemporaryDirectory())), stack.enter_context(Host())
        sample = None if shape or entries else write_sample(folder)
        study, extracts = (sample.study, sample.extracts) if sample else write(folder, **shape)
        computers, (site, *names) = Computers(folder), extracts
        with patch.object(keyring, "_LIVE_COST", keyring._REHEARSAL_COST):  # these sites are not timed
            others = [Workspace.create(folder / name, name, "analyst", PASSPHRASE, host=host) for name in names]
        introduce(computers, site, list(map(stack.enter_context, others)), entries)
        before_the_study(computers, study, extracts[site])
        shutil.copytree(folder / site, folder / "Uninvited")
        the_study(computers, study, site, extracts, others)
        host.cancel()
        after_the_study(computers, site, extracts[site])
        if sample:
            computers.run(site, "patient", "--id", extracts[site].read_text().splitlines()[1].split(",")[1])
        looking_after(computers, site)
        changing_course(computers, site, "table1" if sample else "describe")
    untimed = wardgate.commands.keys() - TIMED_ELSEWHERE - {name.split()[0] for name in computers.costs}
    assert untimed <= (set() if sample else {"patient"}), untimed
    return computers


def show(size, computers, slow, tenth=None):
    against = ("A tenth", tenth.total, "0.1") if tenth else ()
    timing.show(
        f"All {len(computers.costs)} commands of one site and its coordinator, {size}", computers.total, *against
    )
    by_time = sorted(computers.costs.items(), key=lambda item: -item[1].wall)
    for name, cost in by_time[: max(sum(cost.wall > slow for _, cost in by_time), 1)]:
        timing.show(f"`{name}`, at its longest", cost, *(("A tenth", tenth.costs[name], "0.1") if tenth else ()))
    timing.note(f"The median command takes {np.median([cost.wall for _, cost in by_time]):.2f} s.")


def main(dimensions=("demo", *DIMENSIONS), slow=SLOW):
    for dimension in dimensions:
        if dimension == "demo":
            show("in the demo's study", measure(), slow)
            continue
        size, others = DIMENSIONS[dimension]
        tenth, whole = (measure(**others | {dimension: n}) for n in (size // 10, size))
        show(f"{size:,} {dimension}", whole, slow, tenth)


if __name__ == "__main__":
    main(sys.argv[1:] or ("demo", *DIMENSIONS), slow=0)
