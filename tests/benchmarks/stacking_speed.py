"""Stacking at the paper's size, side by side with plain LightGBM. It needs a system with wait4, for peak memory.

python -m tests.benchmarks.stacking_speed rehearsal | scoring [ROWS]
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from tests.benchmarks import stacking_network as network

BLOCK = 100_000


def run(*arguments):
    """Wall and CPU seconds with all its workers, the largest process's megabytes, and what it printed."""
    start = time.perf_counter()
    with subprocess.Popen([sys.executable, "-m", *map(str, arguments)], stdout=subprocess.PIPE, text=True) as process:
        printed = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, printed


def rehearse(study, data, out):
    from wardgate.rehearsal.folder import rehearse

    rehearsal = rehearse(Path(study), Path(data), "site", Path(out))
    exact = rehearsal.results.analyses["risk"].summary["exact_auc"]["all"]
    aucs = {name: list(by_grade.values()) for name, by_grade in exact.items()}
    print(json.dumps({"largest bundle, MB": rehearsal.largest_bundle / 1e6, **aucs}))


def rehearsal():
    with tempfile.TemporaryDirectory() as folder:
        study, data = network.write(Path(folder))
        runs = {
            "Wardgate": run(__spec__.name, "rehearse", study, data, Path(folder) / "out"),
            "plain LightGBM": run("tests.benchmarks.stacking_plain", data),
        }
    for name, (wall, cpu, memory, printed) in runs.items():
        print(f"{name}: {wall:.1f} s, {cpu:.1f} s of CPU, {memory:.0f} MB")
        for what, figures in json.loads(printed).items():
            print(f"  {what}: {np.round(figures, 3)}")
    ours, theirs = runs.values()
    print(f"{theirs[0] / ours[0]:.1f} times faster, and {theirs[1] / ours[1]:.1f} times by CPU")


def scoring(size="1000000"):
    """Both start from the same values. Putting them on the grid counts against Wardgate only."""
    import lightgbm

    from wardgate import api
    from wardgate_stacking.coding import Coding
    from wardgate_stacking.options import Boosting

    table, defaults = network.patients(), Boosting()
    variables = {name: api.Number(range=(-4, 4)) for name in network.PREDICTORS[: network.NUMBERS]}
    values = {name: table[name].to_numpy() for name in variables}
    for name in network.PREDICTORS[network.NUMBERS :]:
        variables[name], values[name] = api.Category(levels=("0", "1")), table[name].to_numpy(np.uint8)
    rows = api.Rows.of(variables, values)
    coding, events = Coding(rows, network.PREDICTORS), table["injury"].to_numpy() > 0
    matrix = np.ascontiguousarray(coding.matrix(rows))
    settings = {"objective": "binary", "max_depth": defaults.depth, "learning_rate": defaults.learning_rate}
    settings |= {"extra_trees": True, "feature_fraction": defaults.feature_fraction, "verbosity": -1}
    # Where a site has seen no gap, LightGBM takes one for the lowest value and Wardgate for the centre. So all see one.
    matrix, events = (
        np.vstack([matrix, np.where(np.isnan(matrix).any(axis=0), np.nan, matrix[0])]),
        np.append(events, False),
    )
    at_sites = (np.append(table["site"] == name, True) for name in network.NAMES)
    boosters = [lightgbm.train(settings, lightgbm.Dataset(matrix[at], events[at]), defaults.trees) for at in at_sites]
    forests = tuple(coding.forest(booster.model_to_string(), 0.0) for booster in boosters)
    weights = np.full(len(forests), 1 / len(forests))
    model = api.Blend(members=tuple(forest.rebuilt(forest.roots) for forest in forests), weights=weights)

    seconds, rng = {"Wardgate": np.zeros(2), "LightGBM": np.zeros(2)}, np.random.default_rng(0)

    def timed(name, work, *given):
        start = np.array([time.perf_counter(), time.process_time()])
        scores = work(*given)
        seconds[name] += [time.perf_counter(), time.process_time()] - start
        return scores

    for start in range(0, int(size), BLOCK):  # a million rows of 426 values would take 3 GB at once
        drawn = rng.integers(len(rows), size=min(BLOCK, int(size) - start))
        ours = timed("Wardgate", model.raw, rows.take(drawn))
        theirs = timed("LightGBM", lambda x: weights @ [b.predict(x, raw_score=True) for b in boosters], matrix[drawn])
        assert np.abs(ours - theirs).max() < 1e-9
    print(f"{int(size):,} rows, {sum(len(forest.roots) for forest in forests):,} trees, the same scores to 1e-9")
    for name, (wall, cpu) in seconds.items():
        print(f"{name}: {wall:.1f} s, {cpu:.1f} s of CPU")
    print("{:.1f} times faster, and {:.1f} times by CPU".format(*seconds["LightGBM"] / seconds["Wardgate"]))


if __name__ == "__main__":
    {"rehearsal": rehearsal, "scoring": scoring, "rehearse": rehearse}[sys.argv[1]](*sys.argv[2:])
