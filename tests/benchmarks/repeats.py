"""Repeated runs on joblib's own backend, and unchanged on a local Dask cluster. It needs `distributed`."""

from functools import partial

import numpy as np
from distributed import Client, LocalCluster
from joblib import Parallel, cpu_count, delayed, parallel_config

from tests.benchmarks import peal_simulation, timing
from tests.support.curves import curve_of_a_study


def simulation(replicates):
    return Parallel(n_jobs=-1)(map(delayed(peal_simulation.replicate), range(replicates)))


def main(draws=100, replicates=20):
    """Each runs as it would in a script of one's own. A method's worker makes no socket, so it cannot reach Dask."""
    runs = {
        f"The curve against network size, {draws} draws": curve_of_a_study(draws),
        f"PEAL's simulation, {replicates} replicates": partial(simulation, replicates),
    }
    with parallel_config(backend="sequential"):
        alone = [timing.timed(run) for run in runs.values()]
    spread = [timing.timed(run) for run in runs.values()]  # before Dask, which changes the environment of new processes
    loopback = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    cluster = LocalCluster(n_workers=cpu_count(), threads_per_worker=1, **loopback)
    with cluster, Client(cluster), parallel_config(backend="dask"):
        on_dask = [timing.timed(run) for run in runs.values()]
    for name, *backends in zip(runs, alone, spread, on_dask, strict=True):
        costs, (expected, *others) = zip(*backends, strict=True)
        np.testing.assert_equal(others, [expected] * 2)
        seconds = "{:.1f} s one after another, {:.1f} s on all cores, {:.1f} s on Dask".format(*(c.wall for c in costs))
        timing.note(f"{name}: {seconds}, with the same results.")
