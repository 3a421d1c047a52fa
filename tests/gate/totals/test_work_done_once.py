"""What is worked out once, or by a quicker route, must equal what it stands for."""

import numpy as np
import pytest
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from tests.support.cohorts import make_cohort, unprotected
from wardgate_gate.protection.blocks import Block, Condition
from wardgate_gate.secret import stream
from wardgate_gate.statistics.counts import Counts
from wardgate_gate.totals.masking import OwnSums
from wardgate_gate.variables import Category

SEX = Counts(variables=("sex",))


def cohort(patients, levels=("F", "M")):
    return make_cohort({"sex": Category(levels=levels)}, {"sex": np.arange(patients) % 2})


def own_sums(patients, value, sensitivity=1.0):
    sums, needs = np.array([value]), [Condition("all", patients)]
    block = Block(
        name="sum", sums=sums, sensitivity=sensitivity, rests_on=needs, grows_with=(), exact=sums, exact_if=needs
    )
    return OwnSums.of([block], (), 3, exact=True)


@pytest.mark.parametrize("words", [1, 8191, 8192, 100_001])
def test_short_and_long_streams_are_the_documented_one(words):
    cipher = Cipher(algorithms.AES(key := bytes(range(32))), modes.CTR((2).to_bytes(16))).encryptor()
    assert stream(key, words).tobytes() == cipher.update(bytes(8 * words))


def test_members_share_a_form_but_no_number():
    first, overflowing, last = own_sums(20, 1.0), own_sums(30, 1e30), own_sums(40, 3.0)
    assert first.form is overflowing.form is last.form
    assert [own.counts.tolist() for own in (first, overflowing, last)] == [[20, 0], [30, 1], [40, 0]]
    assert [own.exact.tolist() for own in (first, overflowing, last)] == [[1], [0], [3]]
    assert own_sums(20, 1.0, sensitivity=2.0).form.hash != first.form.hash


def test_cells_are_named_by_each_study_and_counted_at_each_site():
    for patients, levels in ((20, ("F", "M")), (30, ("F", "M")), (40, ("female", "male"))):
        sums = unprotected(SEX, cohort(patients, levels), route="added")
        assert sums[f"patients with sex = {levels[1]}"] == patients / 2
