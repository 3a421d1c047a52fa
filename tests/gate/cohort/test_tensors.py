"""A cohort's arrays are stored as the safetensors library would store them."""

import numpy as np
import pytest
import safetensors.numpy

from wardgate_gate.cohort import tensors

ARRAYS = {
    "train/values/âge": np.array([61.5, np.nan, 18]),
    "train/values/sex": np.array([0, 2, 1], np.uint8),
    "train/key": np.array([2**64 - 1, 0, 7], np.uint64),
    "train/position": np.arange(300_001),  # written in several pieces
    "test/position": np.zeros(0, np.int64),
}


@pytest.mark.parametrize(("writer", "reader"), [(tensors, safetensors.numpy), (safetensors.numpy, tensors)])
def test_each_reads_what_the_other_writes(writer, reader):
    read = reader.load(writer.save(ARRAYS))
    assert read.keys() == ARRAYS.keys()
    for name, array in ARRAYS.items():
        np.testing.assert_array_equal(read[name], array, strict=True)
