import numpy as np

from wardgate_gate.cohort.rows import Rows
from wardgate_gate.statistics.cross_products_weights import Frames


def test_nearly_parallel_slopes_fill_no_more_axes_than_a_patient_has_visits():
    rng = np.random.default_rng(0)
    key = np.repeat(np.arange(200, dtype=np.uint64), 2)
    random = np.array([np.ones(400), 1 + 1e-8 * rng.normal(size=400), *rng.normal(size=(3, 400))])
    assert (Frames(Rows({}, {}, key, key, np.arange(400)), random).spare == 0).all()
