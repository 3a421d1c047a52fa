"""A three-site study in separate processes and folders, which share nothing but cards and bundles."""

import json
import os
import shlex
import shutil
import subprocess
import sys

import numpy as np

from tests.agent.cli.shell import Said, type_in
from tests.agent.rounds.consortium import CENTRE, ONE_EXCHANGE, PASSPHRASE, SITES, patients, write_csv

# Every process loads this first, a method's worker too.
WATCH = """
import os, sys
log = open(os.environ["WATCH_LOG"], "a", buffering=1)
log.write("worker\\n" if "wardgate.methods.worker" in sys.orig_argv else "command\\n")
sys.addaudithook(lambda event, _: event.startswith("socket.") and log.write(event + "\\n"))
"""


def quoted(path):
    return shlex.quote(str(path))


class Computer:
    def __init__(self, root, name):
        self.home, self.name = root / name, name
        for folder in ("in", "out"):
            (self.home / folder).mkdir(parents=True)
        self.environment = os.environ | {
            "WARDGATE_WORKSPACE": "workspace",
            "WARDGATE_PASSPHRASE": PASSPHRASE,
            "PYTHONPATH": os.pathsep.join([str(root), *filter(None, [os.environ.get("PYTHONPATH")])]),
            "WATCH_LOG": str(root / "watch.log"),
            "PYTHONIOENCODING": "ascii",  # as narrow as a Windows pipe
        }

    def python(self, *arguments, typed=""):
        command, where = [sys.executable, *arguments], {"cwd": self.home, "env": self.environment}
        done = subprocess.run(command, input=typed, capture_output=True, encoding="utf-8", **where)
        assert done.returncode == 0, done.stderr
        return Said(done.returncode, done.stdout, done.stderr)

    def __call__(self, line, typed=""):
        return self.python("-m", "wardgate", *shlex.split(line), typed=typed)

    def set_up(self, line):
        """Setting up and importing are the same in any process, and this saves starting twenty."""
        return type_in(self.home / "workspace", f"wardgate {line}")

    def import_here(self):
        self.set_up(f"import {quoted(self.home / 'in')}")

    def post(self, *others):
        for path in list((self.home / "out").iterdir()):
            assert path.suffix == ".wgbundle"
            for other in others:
                shutil.copy(path, other.home / "in")
            path.unlink()


def test_a_three_site_study(tmp_path, quick):
    (tmp_path / "sitecustomize.py").write_text(WATCH, encoding="utf-8")
    centre, *sites = everyone = [Computer(tmp_path, name) for name in (CENTRE, *SITES)]
    for computer in everyone:
        computer.set_up(f"init '{computer.name}' --as analyst")
        computer.set_up(f"card --to {quoted(tmp_path / 'cards')}")
    made = centre.set_up(f"roster make {quoted(tmp_path / 'cards')} --to {quoted(tmp_path)}")
    for computer in everyone:
        computer.set_up(f"roster confirm {quoted(tmp_path / 'roster.wgroster')} {made.find(r'The roster code: (.*)')}")
    (centre.home / "study.toml").write_text(ONE_EXCHANGE, encoding="utf-8")
    centre.set_up(f"invite {quoted(centre.home / 'study.toml')} --all-pinned --to {quoted(centre.home / 'out')}")
    centre.post(*sites)

    for answers in ("accept\nfreeze\napprove\n", "approve\n"):
        for site in sites:
            write_csv(site.home / "extract.csv", patients(site.name))
            site("next in --extract extract.csv --to out", typed=answers)
            site.post(centre)
        centre.import_here()
        centre("advance --to out")
        centre.post(*sites)
    sites[1].import_here()
    sites[1]("results --out results")

    results = json.loads((sites[1].home / "results/results.json").read_bytes())
    assert results["analyses"]["table1"]["contributors"] == list(SITES)
    ages = [float(row["age"]) for name in SITES for row in patients(name)]
    report = (sites[1].home / "results/report.html").read_text(encoding="utf-8")
    assert f"{np.mean(ages):.1f} ({np.std(ages, ddof=1):.1f})" in report
    assert set((tmp_path / "watch.log").read_text(encoding="utf-8").split()) == {"command", "worker"}

    loaded = "import sys; from wardgate.cli import run; run(['--help']); run(['status']); print(*sys.modules)"
    said = centre.python("-c", loaded).out
    assert "Södra Sjukhuset" in said and "Write the report" in said
    assert not {"numpy", "pandas", "rich", "PySide6"} & set(said.split())
