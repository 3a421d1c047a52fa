"""Outcomes that are numbers, and numbers that fill a sliver of their range, where no total is exact."""

import numpy as np
import pytest

from tests.plugins.fedavg.driving import run
from tests.plugins.fedavg.studies import stays
from tests.plugins.fedavg.test_training import gap, reference
from tests.support.cohorts import examine
from wardgate import api
from wardgate_fedavg import products
from wardgate_fedavg.scaling import Scaling


def mean_ratio(fit):
    return fit.predict().mean() / fit.rows().values["y"].mean()


@pytest.mark.parametrize(
    ("model", "study", "repeat"),
    [
        ("linear", {}, 1),
        ("linear", {"highest_marker": 3000}, 1),
        ("poisson", {"highest_marker": 3000}, 1),
        ("linear", {"sizes": (1500, 1500, 1000)}, 2),
    ],
    ids=["outcome", "outcome and predictor", "predictor", "a repeat at three sites"],
)
def test_a_wide_range_costs_little(model, study, repeat):
    fit = run(*stays(0, model=model, **study), repeat=repeat)
    assert fit.exchanges == len(fit.sites) + 1
    assert gap(fit.predict(), reference(fit, model)) < 0.3
    assert mean_ratio(fit) == pytest.approx(1, abs=0.06)


def test_a_network_learns_an_outcome_with_a_wide_range():
    fit = run(*stays(0, model="mlp", max_rounds=3))
    assert gap(fit.predict(), reference(fit, "linear")) < 0.5
    assert "masked" not in fit.method.methods_text(fit.result)


def test_a_count_that_is_mostly_zero_keeps_its_mean():
    fits = [run(*stays(seed, zeros=0.75, longest=365, model="poisson"), seed) for seed in range(4)]
    assert not any(fit.result.withheld for fit in fits)
    assert all(len(fit.done.contributors) == 2 for fit in fits)
    assert np.mean([mean_ratio(fit) for fit in fits]) == pytest.approx(1, abs=0.05)


def test_sites_too_small_for_the_model_are_told_so_whatever_the_range():
    with pytest.raises(api.Refusal, match="too many terms"):
        run(*stays(0, (20, 20)))


def test_no_scales_make_the_gate_refuse_the_products_over_one_patient():
    fit = run(*stays(0, max_rounds=1))
    layout, cohort = fit.layout, fit.sites["Site 0"].cohort
    rows, slot = layout.rows_of(cohort), fit.method.plan().slots["products"]
    first = np.append(api.modelling.build(layout.inputs, rows)[0], layout.targets(rows)[0])
    draft = products.draft(layout, cohort, Scaling(centres=first, scales=np.zeros(len(first))))
    output, rules = examine(draft, cohort, slot)
    assert np.abs(draft.values).max() < 1e12 and not rules
    assert (output.sums.variances >= (2 * slot.norm) ** 2).all()
