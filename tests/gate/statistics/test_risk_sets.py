"""The bounded form of Cox's expected events."""

import numpy as np
import pytest

from wardgate_gate.statistics.risk_sets import RiskSets, capped_expected


def site(seed, size=80):
    rng = np.random.default_rng(seed)
    leaves = rng.uniform(1, 10, size)
    enters = np.where(rng.random(size) < 0.4 * (seed % 2), leaves * rng.random(size), -1)
    return enters, leaves, 1.0 * (rng.random(size) < 0.8), np.exp(rng.normal(0, 2, size)), np.arange(size)


@pytest.mark.parametrize("seed", range(4))
def test_under_a_high_cap_it_is_coxs_own(seed):
    enters, leaves, events, risk, order = site(seed)
    sets = RiskSets(risk[:, None], enters, leaves, events > 0, risk, np.ones(len(risk)))
    np.testing.assert_allclose(capped_expected(enters, leaves, events, risk, order, 100), sets.expected(), atol=1e-9)


@pytest.mark.parametrize("seed", range(20))
def test_a_patient_moves_the_others_by_at_most_their_own_expected_events_and_their_event(seed):
    enters, leaves, events, risk, order = site(seed)
    leaves[0], risk[0], events[0] = 11, 1e4, 0
    without = capped_expected(enters[1:], leaves[1:], events[1:], risk[1:], order[1:], 2)
    at_risk = capped_expected(enters, leaves, events, risk, order, 2)
    assert at_risk[0] == pytest.approx(2)
    assert (at_risk[1:] <= without + 1e-7).all()
    assert (without - at_risk[1:]).sum() <= 2 + 1e-6

    events[np.flatnonzero(events == 0)[1]] = 1
    raised = capped_expected(enters, leaves, events, risk, order, 2) - at_risk
    assert raised.min() >= -1e-7
    assert raised.sum() <= 1 + 1e-6
