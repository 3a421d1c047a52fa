"""How every benchmark is timed and printed. Memory is read from /proc, so it needs Linux."""

import json
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import astuple, dataclass
from importlib import import_module
from pathlib import Path
from unittest.mock import patch

MAX_SECONDS = 1800
# As it was before tests.conftest kept each library to one thread, which would hold the peers back.
ENVIRONMENT = dict(os.environ)
_REHEARSE = """
import sys
from pathlib import Path
from wardgate.rehearsal.folder import rehearse
study, data, site_column, out = sys.argv[1:]
rehearsal = rehearse(Path(study), Path(data), site_column, Path(out))
print(len(rehearsal.cohorts), rehearsal.largest_bundle)
"""
HEADING = (
    "| Work | Wall s | CPU s | Peak MB | Against | Wall s | CPU s | Peak MB | Times faster (by CPU) | Target |\n"
    "|---|--:|--:|--:|---|--:|--:|--:|--:|---|"
)


@dataclass
class Cost:
    wall: float = 0.0
    cpu: float = 0.0
    peak: float = 0.0  # bytes, or 0 where it was not measured

    def cells(self):
        return f"{_figure(self.wall)} | {_figure(self.cpu)} | {f'{self.peak / 1e6:,.0f}' if self.peak else ''}"


def _figure(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.{3 if value >= 10 else 2}g}"


@contextmanager
def stopwatch(cost=None):
    """Adds the block's time to `cost`, or to a new one. It counts this process only."""
    cost, wall, cpu = cost or Cost(), time.perf_counter(), time.process_time()
    yield cost
    cost.wall += time.perf_counter() - wall
    cost.cpu += time.process_time() - cpu


def within(owner, method, cost):
    """While this is entered, the time in one method is added to `cost`."""
    original = getattr(owner, method)

    def measured(*arguments):
        with stopwatch(cost):
            return original(*arguments)

    return patch.object(owner, method, measured)


def timed(work, *arguments):
    with stopwatch() as cost:
        result = work(*arguments)
    return cost, result


def _bytes(pid, file, field):
    return int(Path(f"/proc/{pid}/{file}").read_text().split(field)[1].split()[0]) * 1024


def _resident(pid):
    """Of a process and all that it started, with shared pages counted once."""
    with suppress(OSError, IndexError):
        children = (one for task in Path(f"/proc/{pid}/task").glob("*/children") for one in task.read_text().split())
        return _bytes(pid, "smaps_rollup", "Pss:") + sum(map(_resident, children))
    return 0


def _watch(pid, cost, ended, deadline):
    pause = 0.0
    while not ended.wait(pause):
        began = time.thread_time()
        with suppress(OSError, IndexError):  # the process's own high-water mark catches what falls between samples
            cost.peak = max(cost.peak, _resident(pid), _bytes(pid, "status", "VmHWM:"))
        pause = max(0.03, 50 * (time.thread_time() - began))  # looking takes at most 2% of a core
        if time.perf_counter() > deadline:
            os.killpg(pid, signal.SIGKILL)


def run(*command, most_seconds=MAX_SECONDS, **variables):
    """What a command cost, with all its workers, and what it printed."""
    cost, ended, start = Cost(), threading.Event(), time.perf_counter()
    with tempfile.TemporaryFile("w+") as printed, tempfile.TemporaryFile("w+") as errors:
        settings = {"stdout": printed, "stderr": errors, "env": ENVIRONMENT | variables, "process_group": 0}
        with subprocess.Popen(list(map(str, command)), **settings) as process:
            watcher = threading.Thread(target=_watch, args=(process.pid, cost, ended, start + most_seconds))
            watcher.start()
            try:
                _, status, usage = os.wait4(process.pid, 0)
                cost.wall, cost.cpu = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
            finally:
                ended.set()
                watcher.join()
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
        printed.seek(0), errors.seek(0)
        if status:
            raise SystemExit(f"{command} failed, or ran past {most_seconds} s:\n{errors.read()[-3000:]}")
        return cost, printed.read()


def python(*arguments, **settings):
    return run(sys.executable, *arguments, **settings)


def rehearsal(study, data, site_column, out):
    """From the command line, start-up included."""
    return python("-m", "wardgate", "rehearse", study, data, "--site-column", site_column, "--out", out)[0]


def rehearsal_with_sizes(*arguments):
    """The same through the Python API, which also tells the number of sites and the largest bundle's bytes."""
    cost, printed = python("-c", _REHEARSE, *arguments)
    return cost, *map(int, printed.split())


def apart(work, *arguments):
    """Call `work`, which returns its own Cost and a result, in a fresh process. This adds that process's memory."""
    module = sys.modules[work.__module__].__spec__.name
    whole, printed = python("-m", __name__, module, work.__name__, json.dumps(arguments, default=str))
    wall, cpu, result = json.loads(printed.splitlines()[-1])
    return Cost(wall, cpu, whole.peak), result


def medians(times, *sides):
    """The sides take turns, so that a busy moment falls on all alike. Each returns a Cost."""
    runs = [[astuple(side()) for side in sides] for _ in range(times)]
    return [Cost(*map(statistics.median, zip(*its, strict=True))) for its in zip(*runs, strict=True)]


def beside_r(times, ours, *arguments):
    """The median costs of `ours` and of Rscript, and what R printed."""
    printed = []

    def theirs():
        cost, text = run("Rscript", *arguments)
        printed.append(text)
        return cost

    return *medians(times, ours, theirs), printed[0]


def show(work, cost, against="", theirs=None, target=""):
    """One row under HEADING."""
    ratios = f"{_figure(theirs.wall / cost.wall)} ({_figure(theirs.cpu / cost.cpu)})" if theirs else ""
    print(f"| {work} | {cost.cells()} | {against} | {theirs.cells() if theirs else '| |'} | {ratios} | {target} |")
    sys.stdout.flush()


def note(text):
    print(f"  {text}", flush=True)


if __name__ == "__main__":
    cost, result = getattr(import_module(sys.argv[1]), sys.argv[2])(*json.loads(sys.argv[3]))
    print(json.dumps([cost.wall, cost.cpu, result]))
