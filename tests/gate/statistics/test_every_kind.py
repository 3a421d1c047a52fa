"""Every kind of statistic keeps to the sensitivity that it states. A new kind fails here until it has a draft."""

import numpy as np
import pytest

from tests.support.cohorts import context_of, make_cohort, roomy_slot
from wardgate_gate.cohort.criteria import Split
from wardgate_gate.models.columns import Level, One, Value
from wardgate_gate.models.network import Layer, Network
from wardgate_gate.models.predictor import Predictor
from wardgate_gate.statistics.base import Statistic
from wardgate_gate.statistics.counts import Counts
from wardgate_gate.statistics.cox import Cox, Hazards
from wardgate_gate.statistics.cross_products import CrossProducts
from wardgate_gate.statistics.evaluation import Scores
from wardgate_gate.statistics.flow import Flow
from wardgate_gate.statistics.glm import Glm
from wardgate_gate.statistics.gradients import Gradients
from wardgate_gate.statistics.kinds import KINDS
from wardgate_gate.statistics.mixed import Clipping, MixedSums, RandomEffects
from wardgate_gate.statistics.moments import Moments
from wardgate_gate.statistics.open_sums import OpenSums
from wardgate_gate.statistics.regression import Regression
from wardgate_gate.statistics.score_sums import ScoreSums
from wardgate_gate.statistics.survival import FollowUp, LifeTable
from wardgate_gate.variables import Category, Number

TWO = Category(levels=("no", "yes"))
VARIABLES = {"age": Number(range=(0, 100)), "months": Number(range=(0, 60)), "treated": TWO, "death": TWO}
COLUMNS = (One(), Value(variable="age"), Level(variable="treated", level="yes"))
COEFFICIENTS, MONTHS, FOLLOW_UP = (-1, 0.5, 1), Value(variable="months"), FollowUp(time="months", event="death")
NETWORK = Network(inputs=COLUMNS[1:], layers=(Layer(weights=[COEFFICIENTS[1:]], bias=[-1]),))
INTERCEPT = RandomEffects(columns=(One(),), covariance=[[0.5]], patterns=[[[1]]])
CLIPPING = Clipping(columns=[1, 2, 1], residual=2, site_traces=[1], max_rows=1)
SLOTS = {"gradients": {"shape": NETWORK.shape}, "open-sums": {"bounds": ((0, 50),)}}


def drafts(cohort, route):
    model = Glm(family="logistic", outcome="death", columns=COLUMNS, coefficients=COEFFICIENTS)
    return [
        Counts(variables=("age", "death")),
        Cox(follow_up=FOLLOW_UP, models=(Hazards(columns=COLUMNS, coefficients=(0, 0.5, 1)),)),
        CrossProducts(columns=COLUMNS, outcome=MONTHS),
        Flow(),
        Gradients(network=NETWORK, outcome="death", link="logit", norm=1),
        LifeTable(follow_up=FOLLOW_UP, cuts=((12, 24),), at_risk=(12, 24)),
        MixedSums(
            columns=COLUMNS,
            outcome=MONTHS,
            patient=INTERCEPT,
            site=INTERCEPT if route == "total" else None,
            coefficients=COEFFICIENTS,
            residual_variance=1,
            clipping=CLIPPING,
        ),
        Moments(variable="age", by="treated"),
        OpenSums(values=np.nan_to_num(cohort.train.values["age"][:, None])),
        Regression(models=(model, model.replace(site="fixed"), model.replace(site="random"))),
        Scores(part="test", outcome="death", predictors=(Predictor(outcome="death", link="logit", models=(NETWORK,)),)),
        ScoreSums(outcome="death", level=1, models=(NETWORK,), current=(0, 1)),
    ]


def blocks_with(first, route, split):
    """Of 60 synthetic patients, of whom the first has these values."""
    rng = np.random.default_rng(0)
    values = [rng.uniform(40, 70, 60), rng.uniform(1, 59, 60), rng.integers(2, size=60), rng.integers(2, size=60)]
    for column, value in zip(values, first, strict=True):
        column[0] = value
    cohort = make_cohort(VARIABLES, dict(zip(VARIABLES, values, strict=True)), split=split)
    return {
        (draft.kind, block.name): block
        for draft in drafts(cohort, route)
        for block in draft.blocks(
            context_of(cohort, roomy_slot(draft, **SLOTS.get(draft.kind, {})), route=route, members=3)
        )[1]
    }


@pytest.mark.parametrize("route", ["added", "total"])
def test_changing_one_patient_moves_no_block_by_more_than_its_sensitivity(route):
    extremes = [
        (age, months, treated, death) for age in (0, 100) for months, treated in ((1, 0), (60, 1)) for death in (0, 1)
    ]
    moved = set()
    for split in (Split(), Split(test=0.9)):  # so that the first patient is in each part
        each = [blocks_with(first, route, split) for first in (*extremes, (np.nan, np.nan, 2, 2))]
        for name, block in each[0].items():
            sums = np.array([blocks[name].sums for blocks in each]) / block.sensitivity
            largest = np.linalg.norm(sums[:, None] - sums[None], axis=-1).max()
            assert largest <= 1 + 1e-9, name
            if largest:
                moved.add(name[0])
    kinds = {kind.model_fields["kind"].default for kind in KINDS if issubclass(kind, Statistic)}
    assert moved | {"flow"} == kinds, "each kind needs a draft that this patient moves. No value moves the flow"
