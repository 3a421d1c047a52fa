"""The step-by-step algebra of what a recipient knows, against the same worked out all at once."""

import numpy as np
import pytest
from scipy.linalg import null_space, orth

from wardgate_gate.scoring.floor import Floor
from wardgate_gate.scoring.known import LEAST_DOUBT, Known
from wardgate_gate.scoring.strain import Strain

K = 11


def grown(rng, patients, batches, size=3.0):
    """Figures of nearly the same model, added a few at a time. Also the exact sums and the figures, as columns."""
    exact, common = [np.ones(patients), 1.0 * (rng.random(patients) < 0.5)], rng.normal(size=patients)
    known, columns = Known.nothing(1, patients).with_exact(exact), []
    for count in batches:
        added = [size * (common + 0.1 * rng.normal(size=patients)) for _ in range(count)]
        known, columns = known.with_rounded([(weights, 2.0) for weights in added]), columns + added
    return known, np.column_stack(exact), np.column_stack(columns)


def beyond(exact, columns):
    rest = null_space(exact.T)
    return rest @ rest.T @ columns


@pytest.mark.parametrize("batches", [[1], [4], [1] * 30, [5, 1, 40, 2]])
@pytest.mark.parametrize("size", [0.01, 3.0, 20.0])
def test_the_basis_spans_the_figures_with_their_rounding(batches, size):
    known, exact, figures = grown(np.random.default_rng(len(batches)), 150, batches, size)
    count = figures.shape[1]
    whole = orth(np.block([[exact, figures], [np.zeros((count, 2)), np.eye(count)]]))[:150]
    assert known.basis @ known.basis.T == pytest.approx(whole @ whole.T, abs=1e-8)
    added = beyond(exact, figures)
    peculiar = added @ np.linalg.inv(added.T @ added + np.eye(count))
    assert known.peculiar(count - 1)[0] == pytest.approx(peculiar[:, -1], abs=1e-8)


def test_stopping_the_search_early_changes_no_answer():
    for seed in range(20):
        known = grown(np.random.default_rng(seed), 120, [2 + seed])[0]
        whole, resumed = Strain(known.basis, 120, K).up_to(np.inf), Strain(known.basis, 120, K)
        for limit in (0.1, 0.3, 0.5, 1.0):
            assert (resumed.up_to(limit) > limit) == (whole > limit)
        heaviest = (known.basis**2).sum(axis=1).max()
        assert resumed.up_to(np.inf) == whole >= (heaviest / (1 - heaviest) - 1e-6) * (heaviest > 1 / (K + 1))


def test_a_count_is_pinned_when_regression_on_the_figures_leaves_too_little_doubt():
    verdicts = []
    for seed in range(60):
        rng, size = np.random.default_rng(seed), 60
        order, events = np.arange(size, dtype=float), rng.random(size) < 0.4
        step = rng.uniform(0.2, 4) * ((order < 8) + rng.uniform(0, 0.2) * rng.normal(size=size))
        figures = np.column_stack([step, rng.normal(size=size)])
        known = Known.nothing(1, size).with_exact([np.ones(size)]).with_rounded([(one, 2.0) for one in figures.T])
        added, pinned = beyond(np.ones((size, 1)), figures), False
        for run in (*(order < end for end in order + 1), *(order >= start for start in order)):
            if min(events[run].sum(), (~events[run]).sum()) < K:
                variance = min(K / 2 / run.sum(), 0.25)
                before, shared = variance * run.sum() * (1 - run.mean()), variance * run @ added
                learned = shared @ np.linalg.solve(variance * added.T @ added + np.eye(2), shared)
                pinned |= before - learned < min(LEAST_DOUBT, before / 6) - 1e-9
        floor = Floor(K, np.zeros(size, int))
        assert known.pins_thin_count(np.ones(1), events, np.ones(size, bool), [order], floor, 1.0) == pinned
        verdicts.append(pinned)
    assert 5 < sum(verdicts) < 55
