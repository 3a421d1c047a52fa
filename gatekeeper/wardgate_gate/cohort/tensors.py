"""Named arrays in the safetensors format: the length of a JSON header, the header, and then each array's bytes.

The safetensors library copies everything in one call that holds the GIL, which freezes the window on a large cohort.
"""

import io
import json
import math
from collections.abc import Mapping

import numpy as np

from wardgate_gate.arrays import Array

_LENGTH_BYTES = 8
_PIECE_BYTES = 1 << 20  # the most that is copied while holding the GIL


def save(arrays: Mapping[str, Array]) -> bytes:
    header, end = {}, 0
    for name, array in arrays.items():
        dtype = f"{array.dtype.kind.upper()}{8 * array.itemsize}"  # such as F64
        header[name] = {"dtype": dtype, "shape": array.shape, "data_offsets": (end, end + array.nbytes)}
        end += array.nbytes
    text, out = json.dumps(header).encode(), io.BytesIO()
    out.write(len(text).to_bytes(_LENGTH_BYTES, "little") + text)
    for array in arrays.values():
        for piece in np.array_split(array, array.nbytes // _PIECE_BYTES + 1):
            out.write(np.ascontiguousarray(piece, array.dtype.newbyteorder("<")).data)
    return out.getvalue()


def load(data: bytes) -> dict[str, Array]:
    start = _LENGTH_BYTES + int.from_bytes(data[:_LENGTH_BYTES], "little")
    arrays = {}
    for name, entry in json.loads(data[_LENGTH_BYTES:start]).items():
        dtype = f"<{entry['dtype'][0].lower()}{int(entry['dtype'][1:]) // 8}"
        view = np.frombuffer(data, dtype, math.prod(entry["shape"]), start + entry["data_offsets"][0])
        arrays[name] = view.reshape(entry["shape"]).copy()
    return arrays
