"""The curve of AUC against network size on joblib's threads, and again on a local Dask cluster. It needs `distributed`.

python -m tests.benchmarks.stacking_curve [DRAWS]
"""

import sys
import time

from distributed import Client, LocalCluster
from joblib import parallel_config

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


def main(draws="100"):
    variables = {name: variable.model_dump(mode="json", exclude_none=True) for name, variable in STUDY.items()}
    analyses = {"risk": {"method": "stacking", "outcome": "death", "predictors": list(PREDICTORS)}}
    written = {"title": "A synthetic study", "split": {"test": 0.3}, "variables": variables, "analyses": analyses}
    extracts = {f"site {number}": make_extract(STUDY, patients(100 + 50 * number, number)) for number in range(6)}
    rehearsal = play(study := check_strictly(Study, written), extracts, compare=False)
    result = Stacked.from_bytes(rehearsal.results.analyses["risk"].result.encode())
    options = Options(outcome="death", predictors=PREDICTORS, network_size_draws=int(draws))
    sites = {name: api.Site(name, cohort, 3, None, None) for name, cohort in rehearsal.cohorts.items()}

    def curve(backend):
        start, parts = time.perf_counter(), (Together.of(sites, part, options) for part in ("train", "test"))
        found = network_size.curve(result, *parts, sites, study.design(sites), 0)
        print(f"{backend}: {time.perf_counter() - start:.1f} s")
        return found

    on_threads = curve("threads")
    cluster = LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    with cluster, Client(cluster), parallel_config(backend="dask"):
        assert curve("Dask") == on_threads
    print("The same curve:", on_threads)


if __name__ == "__main__":
    main(*sys.argv[1:])
