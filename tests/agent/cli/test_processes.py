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


class Computer:
    def __init__(self, root, name):
        self.home, self.name = root / name, name
        for folder in ("in", "out"):
            (self.home / folder).mkdir(parents=True)
        self.environment = os.environ | {
            "WARDGATE_WORKSPACE": "workspace",
            "WARDGATE_PASSPHRASE": PASSPHRASE,
            "PYTHONPATH": str(root),
            "WATCH_LOG": str(root / "watch.log"),
            "PYTHONIOENCODING": "ascii",  # as narrow as a Windows pipe
        }

    def python(self, *arguments):
        command = [sys.executable, *arguments]
        done = subprocess.run(command, cwd=self.home, env=self.environment, capture_output=True, encoding="utf-8")
        assert done.returncode == 0, done.stderr
        return Said(done.returncode, done.stdout, done.stderr)

    def __call__(self, line):
        return self.python("-m", "wardgate", *shlex.split(line))

    def set_up(self, line):
        """Swapping cards is the same in any process, and this saves starting fourteen."""
        return type_in(self.home / "workspace", f"wardgate {line}")

    def post(self, *others):
        for path in list((self.home / "out").iterdir()):
            assert path.suffix == ".wgbundle"
            for other in others:
                shutil.copy(path, other.home / "in")
            path.unlink()


def test_a_three_site_study(tmp_path, quick):
    (tmp_path / "sitecustomize.py").write_text(WATCH, encoding="utf-8")
    centre, *sites = everyone = [Computer(tmp_path, name) for name in (CENTRE, *SITES)]
    cards, pins = tmp_path / "cards", {}
    for one in everyone:
        one.set_up(f"init '{one.name}' --as analyst")
        pins[one] = f"pin '{cards / one.name}.wgcard' {one.set_up(f'card --to {shlex.quote(str(cards))}').fingerprint}"
    for site in sites:
        centre.set_up(pins[site])
        site.set_up(pins[centre])

    (centre.home / "study.toml").write_text(ONE_EXCHANGE, encoding="utf-8")
    centre("invite study.toml --all-pinned --to out")
    centre.post(*sites)
    for site in sites:
        write_csv(site.home / "extract.csv", patients(site.name))
        site("import in")
        site(f"accept {site('invitation').code}")
        site("attach extract.csv")
        site("run")
        site(f"approve {site('review').code}")
        site("release --to out")
        site.post(centre)
    assert "Södra Sjukhuset" in centre("import in").out
    centre("advance --to out")
    centre.post(*sites)
    sites[1]("import in")
    sites[1]("results --out results")

    results = json.loads((sites[1].home / "results/results.json").read_bytes())
    assert results["analyses"]["table1"]["contributors"] == list(SITES)
    ages = [float(row["age"]) for name in SITES for row in patients(name)]
    report = (sites[1].home / "results/report.html").read_text(encoding="utf-8")
    assert f"{np.mean(ages):.1f} ({np.std(ages, ddof=1):.1f})" in report
    assert set((tmp_path / "watch.log").read_text(encoding="utf-8").split()) == {"command", "worker"}

    loaded = "import sys; from wardgate.cli import run; run(['--help']); run(['status']); print(*sys.modules)"
    said = centre.python("-c", loaded).out
    assert "Write the report" in said and not {"numpy", "pandas", "rich", "PySide6"} & set(said.split())
