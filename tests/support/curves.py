"""Stacking's curve against network size, ready to run outside a worker."""

from functools import partial

from tests.support.cohorts import make_extract
from tests.support.forests import PREDICTORS, STUDY, patients
from wardgate import api
from wardgate.rehearsal.network import play
from wardgate.study.mistakes import check_strictly
from wardgate.study.schema import Study
from wardgate_stacking import network_size
from wardgate_stacking.options import Options
from wardgate_stacking.pooling import PooledRows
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

    training, test = (PooledRows.of(sites, part, options) for part in ("train", "test"))
    return partial(network_size.curve, result, training, test, sites, study.design(sites), 0)
