"""Time Wardgate beside its peers: python -m tests.benchmarks [NAME ...]. docs/benchmarks.md says what they need."""

import argparse
import compileall
import os
import signal
from importlib import import_module
from pathlib import Path

from tests.benchmarks.timing import HEADING

BENCHMARKS = {
    "peal": "peal_speed.main",
    "survival": "survival.main",
    "regression": "regression.main",
    "random": "regression.random_intercept",
    "masking": "masking.main",
    "coverage": "regression_coverage.main",
    "fedavg": "fedavg_speed.main",
    "stacking": "stacking_speed.rehearsal",
    "scoring": "stacking_speed.scoring",
    "bootstrap": "scores.bootstrap",
    "start": "rounds.start",
    "reading": "reading.main",
    "describe": "describe.speed",
    "noniid": "noniid_speed.main",
    "growth": "growth.main",
    "commands": "commands.main",
    "roster": "rounds.roster",
    "studies": "rounds.twentieth_study",
    "trust": "trust.main",
    "gate": "scores.gate",
    "evaluation": "scores.accuracy",
    "report": "report.main",
    "examples": "examples.main",
    "window": "window.main",
    "dask": "repeats.main",
}


def main():
    parser = argparse.ArgumentParser("python -m tests.benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"by default all: {', '.join(BENCHMARKS)}")
    names = parser.parse_args().names or list(BENCHMARKS)
    if unknown := [name for name in names if name not in BENCHMARKS]:
        parser.error(f"there is no benchmark called {unknown[0]}. Choose from {', '.join(BENCHMARKS)}")
    for folder in ("agent", "gatekeeper", "plugins"):  # as an installer does, and has done for the peers
        compileall.compile_dir(Path(__file__).parents[2] / folder, quiet=1)
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}\n\n{HEADING}", flush=True)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the command being timed ends too
    failed = []
    for name in names:
        module, function = BENCHMARKS[name].split(".")
        try:
            getattr(import_module(f"tests.benchmarks.{module}"), function)()
        except (SystemExit, Exception) as error:  # most often a peer that is absent
            failed.append(f"{name} did not finish. {type(error).__name__}: {error}")
    if failed:
        raise SystemExit("\n".join(failed))


if __name__ == "__main__":
    main()
