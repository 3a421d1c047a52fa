import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import eigh
from statsmodels.api import OLS

from wardgate_gate.cohort.rows import Rows
from wardgate_gate.statistics.isolation import is_no_query, isolates_nobody, shares, span

N = 300


def rows_of(patient):
    key = np.asarray(patient, np.uint64)
    return Rows({}, {}, key, key, np.arange(len(key)))


def broken(check, *columns, **more):
    weights = np.column_stack([np.ones(N), np.random.default_rng(0).normal(size=(N, 3)), *columns])
    return {finding.rule for finding in check(span(weights), rows_of(range(N)), 11, **more)}


def picking(*patients):
    return np.isin(np.arange(N), patients).astype(float)


@given(st.integers(0, 10**6))
def test_a_single_rows_share_is_its_leverage(seed):
    design = np.random.default_rng(seed).normal(size=(40, 4)) * [1, 1e6, 1e-6, 1]
    with_a_copy = np.column_stack([design, 3 * design[:, 0]])
    expected = OLS(np.arange(40.0), design / design.std(axis=0)).fit().get_influence().hat_matrix_diag
    np.testing.assert_allclose(shares(span(with_a_copy), np.arange(40), 0), expected, atol=1e-9)


def test_a_patients_share_is_the_most_that_their_rows_carry_of_any_combination():
    design, patient = np.random.default_rng(0).normal(size=(60, 4)), np.arange(60) // 3
    expected = [eigh(design[patient == p].T @ design[patient == p], design.T @ design)[0][-1] for p in range(20)]
    np.testing.assert_allclose(shares(span(design), patient, 0), expected)


@pytest.mark.parametrize(
    ("columns", "rules"),
    [
        ([], set()),
        ([picking(*range(11))], set()),
        ([picking(7)], {"reveals-patient"}),
        ([picking(*range(100)), picking(*range(101))], {"reveals-patient"}),
        ([1 + 1e-7 * picking(7)], {"reveals-patient"}),
        ([picking(7) + 0.2 * picking(*range(20, 32))], {"isolates-patient"}),
        ([picking(*range(10))], {"isolates-group"}),
        ([picking(*range(100)), picking(*range(105))], {"isolates-group"}),
    ],
)
def test_no_combination_comes_down_to_a_few(columns, rules):
    assert broken(isolates_nobody, *columns) == rules


def test_a_small_group_of_alike_patients_may_not_carry_most_of_a_combination():
    nearly = picking(*range(5)) + 0.05 * picking(*range(100, 140))
    assert broken(isolates_nobody, nearly) == set()
    assert broken(isolates_nobody, nearly, alike=(np.arange(N) >= 5).astype(int)) == {"isolates-group"}


def test_another_partys_model_has_the_stricter_limit():
    nearly = picking(*range(5)) + 0.05 * picking(*range(100, 140))
    assert broken(is_no_query) == set() and broken(is_no_query, nearly) == {"model-as-query"}
