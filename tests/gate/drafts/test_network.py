"""What the gate computes for a network, and what it lets a method learn. The attacks are in tests/attacks."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.attacks.test_network import (
    INPUTS,
    NUMBERS,
    PATIENTS,
    draft,
    fitted,
    regression,
    rules,
    site,
    values_of,
    with_units,
)
from tests.support.cohorts import examine
from wardgate_gate.statistics.network_sample import Response
from wardgate_gate.statistics.network_support import learnable_inputs, movable
from wardgate_gate.plan import Slot


def test_the_slot_bounds_what_leaves_with_the_weights():
    _, sample = site()
    slot = Slot(kind="network", purpose="a test", variables=(), shape=(len(INPUTS), 1))
    plain, rich = fitted(sample), fitted(sample, gradient_at="trained", curvature=True)
    assert [one.fits(slot.replace(size=size)) for one in (plain, rich) for size in (1, 3)] == [True, True, False, True]


def test_a_weight_that_did_not_move_has_no_gradient_or_curvature():
    cohort, sample = site()
    whole = fitted(sample)
    sent = draft(sample, whole.start, whole.trained.flat * (np.arange(6) != 3), gradient_at="trained", curvature=True)
    output, _ = examine(sent, cohort)
    assert output.learned == (True, True, True, False, True)
    assert (output.gradient[3], output.curvature.means[0, 3], output.curvature.variances[0, 3]) == (0, 0, 0)


def test_the_outline_is_near_the_true_curvature():
    values = values_of()
    cohort, sample = site(values | {"c": values["a"] + values["c"]})
    sent = fitted(sample, curvature=True)
    curvature, weights = examine(sent, cohort)[0].curvature, Response(sample, sent.trained).variance[:, 0]
    covariance = np.cov(sample.design, rowvar=False, aweights=weights)
    assert curvature.totals == pytest.approx([weights.sum()], rel=0.05)
    assert curvature.variances[0, :3] == pytest.approx(np.diag(covariance)[:3], rel=0.06)
    assert curvature.correlations[curvature.pairs == 2] == pytest.approx(
        covariance[0, 2] / np.sqrt(covariance[0, 0] * covariance[2, 2]), abs=0.05
    )


def test_a_class_is_counted_on_first_rows():
    values = {name: np.repeat(column, 2) for name, column in values_of().items()}
    values["y"][10::2] = False
    cohort, sample = site(values, patient=np.repeat(np.arange(PATIENTS), 2))
    assert cohort.thresholds("y")
    assert "thin-class" in rules(fitted(sample), cohort)


def test_imputed_values_can_only_fill_a_predictors_gaps():
    values = values_of()
    values["a"][:50] = np.nan
    _, sample = site(values)
    filled = sample.filled({"a": np.full(50, 2.0)})
    assert np.array_equal(filled.design[:, 0], np.nan_to_num(sample.rows.values["a"], nan=2.0))
    for wrong in ({"a": np.full(51, 2.0)}, {"a": np.full(50, 1e9)}, {"y": np.zeros(0)}):
        with pytest.raises(ValueError, match=r"imputed|assign"):
            sample.filled(wrong)


@settings(max_examples=25)
@given(st.integers(0, 10**6), st.integers(11, 40), st.integers(0, 15), st.sampled_from([1, 30, 900]))
def test_the_inputs_called_learnable_pass_the_rules_on_support(seed, rare, more, outlier):
    values = values_of(seed, rare=np.arange(PATIENTS) < rare, common=np.arange(PATIENTS) < rare + more)
    values["c"][-1] = outlier
    cohort, sample = site(values)
    inputs = learnable_inputs(sample)
    assert inputs[:2].all()
    assert inputs[2] == (outlier == 1)
    sent = draft(sample, regression(np.zeros(6)), fitted(sample).trained.flat * np.append(inputs, True))
    assert not rules(sent, cohort) & {"thin-input", "dominated", "nearly-constant"}


@settings(max_examples=25)
@given(st.integers(0, 10**6))
def test_a_unit_called_movable_passes_and_any_other_is_held(seed):
    cohort, sample = site(inputs=NUMBERS)
    rng = np.random.default_rng(seed)
    start = with_units(rng.normal(size=(4, 4)) * [1, 1, 1, 4], rng.normal(0, 0.1, 4))
    free, nudge = movable(Response(sample, start), [], np.ones(3, bool)), rng.normal(0, 1e-7, len(start.flat))
    assert "thin-unit" not in rules(draft(sample, start, start.flat + nudge * free), cohort)
    assert free.all() or "thin-unit" in rules(draft(sample, start, start.flat + nudge), cohort)
