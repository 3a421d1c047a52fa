import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from wardgate_gate.policy import Policy
from wardgate_gate.protection.memorisation import auc, check_memorisation, check_richness
from wardgate_gate.protection.noise import Noise
from wardgate_gate.secret import derive


def share_held(scores, outcomes):
    secrets = (Noise(derive(bytes(32), seed), 1) for seed in range(300))
    return np.mean([bool(check_memorisation(scores, outcomes, Policy(), noise)) for noise in secrets])


def test_auc_counts_ties_as_half():
    rng = np.random.default_rng(0)
    scores, events = rng.integers(0, 6, 200), rng.random(200) < 0.3
    assert auc(scores, events) == pytest.approx(roc_auc_score(events, scores))


@pytest.mark.parametrize("is_number", [False, True])
def test_a_perfect_fit_is_held_and_an_ordinary_one_is_not(is_number):
    rng = np.random.default_rng(1)
    outcomes = rng.normal(size=300) if is_number else rng.random(300) < 0.4
    assert share_held(outcomes * 1.0, outcomes) > 0.98
    assert share_held(0.8 * outcomes + rng.normal(0, 0.5, 300), outcomes) == 0


def test_the_verdict_does_not_tell_one_patient_s_outcome():
    events = np.arange(100) >= 50
    scores = np.arange(100.0)
    scores[60] = -1  # the verdict is now in the balance
    flipped = events.copy()
    flipped[99] = False
    gap = abs(share_held(scores, events) - share_held(scores, flipped))
    assert 0 < gap / 2 + 0.5 <= 0.72


def test_a_model_needs_three_patients_a_term():
    assert check_richness(34, 100, Policy())
    assert not check_richness(33, 100, Policy())
