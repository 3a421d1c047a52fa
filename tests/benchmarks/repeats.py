"""Repeated runs on joblib's own backend, and unchanged on a local Dask cluster. It needs `distributed`."""

from functools import partial

import numpy as np
from distributed import Client, LocalCluster
from joblib import Parallel, cpu_count, delayed, parallel_config

from tests.benchmarks import peal_simulation, timing
from tests.support.cohorts import make_extract
from tests.support.forests import PREDICTORS, STUDY, patients
from wardgate import api
from wardgate.rehearsal.network import play
from wardgate.study.mistakes import check_strictly
from wardgate.study.schema import Study
from wardgate_stacking import network_size
from wardgate_stacking.options import Options
from wardgate_stacking.pooling import Together
from wardgate_stacking.stack import Stacked


def curve_of_a_study(draws):
    variables = {name: variable.model_dump(mode="json", exclude_none=True) for name, variable in STUDY.items()}
    analyses = {"risk": {"method": "stacking", "outcome": "death", "predictors": list(PREDICTORS)}}
    written = {"title": "A synthetic study", "split": {"test": 0.3}, "variables": variables, "analyses": analyses}
    extracts = {f"site {number}": make_extract(STUDY, patients(100 + 50 * number, number)) for number in range(6)}
    rehearsal = play(study := check_strictly(Study, written), extracts, compare=False)
    result = Stacked.from_bytes(rehearsal.results.analyses["risk"].result.encode())
    options = Options(outcome="death", predictors=PREDICTORS, network_size_draws=draws)
    sites = {name: api.Site(name, cohort, 3, None, None) for name, cohort in rehearsal.cohorts.items()}

    training, test = (Together.of(sites, part, options) for part in ("train", "test"))
    return partial(network_size.curve, result, training, test, sites, study.design(sites), 0)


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
