"""CPU time of the command line's start, and of a coordinator's steps as the roster grows tenfold.

python -m tests.benchmarks.rounds
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.agent.rounds.consortium import CENTRE, ONE_EXCHANGE, PASSPHRASE, Consortium
from wardgate.methods.host import Host
from wardgate.transport.exporting import export
from wardgate.transport.importing import import_paths
from wardgate.workspace import Workspace
from wardgate_gate.trust import keyring


def process_time(*arguments, **variables):
    """The least CPU and wall time of nine runs."""
    times = []
    for _ in range(9):
        before, start = sum(os.times()[2:4]), time.perf_counter()
        subprocess.run([sys.executable, *arguments], env=os.environ | variables, capture_output=True, check=True)
        times.append((sum(os.times()[2:4]) - before, time.perf_counter() - start))
    return "{:.2f} s CPU, {:.2f} s wall".format(*map(min, zip(*times, strict=True)))


def milliseconds(step):
    start = time.process_time()
    step()
    return (time.process_time() - start) * 1000


def coordinate(folder, host, size):
    cost = keyring._LIVE_COST
    with Consortium(folder, host) as group:
        keyring._LIVE_COST = keyring._REHEARSAL_COST  # only for the sites, which are not timed
        group.invite(ONE_EXCHANGE, names := [f"Site {number}" for number in range(size)])
        keyring._LIVE_COST = cost
        group.join(*names)
        for name in names:
            export(group[name], [group.release(name)], group.post)
        with Workspace.open(folder / CENTRE, None, PASSPHRASE, host=host) as centre:
            steps = {
                "import": lambda: import_paths(centre, [group.post]),
                "board": centre.studies,
                "advance": centre.coordinated(group.id).advance,
            }
            print(f"{size} sites, ms a site:", {name: round(milliseconds(s) / size, 2) for name, s in steps.items()})
    signed_in = {"WARDGATE_WORKSPACE": str(folder / CENTRE), "WARDGATE_PASSPHRASE": PASSPHRASE}
    print(f"{size} sites, wardgate status:", process_time("-m", "wardgate", "status", **signed_in))


if __name__ == "__main__":
    print("import pandas:", process_time("-c", "import pandas"))
    print("wardgate --help:", process_time("-m", "wardgate", "--help"))
    with tempfile.TemporaryDirectory() as folder, Host() as host:
        for size in (30, 300):
            coordinate(Path(folder, str(size)), host, size)
