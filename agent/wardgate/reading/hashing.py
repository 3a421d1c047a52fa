"""Who a row is, whatever file it came in. These hashes decide the split, and a patient's must never change.

They use only 64-bit integer arithmetic, and no library's own hash. They are not secret: the gate keys them.
"""

import hashlib
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wardgate.reading.cells import Cells
from wardgate.reading.texts import Texts, bytes_of, has_any
from wardgate_gate.arrays import Array

_LONG_TEXT = 256
_ROWS_IN_CACHE = 1 << 15
_DROPPED_BITS, _HALF_DROPPED = 20, 1 << 19
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_FIRST_BYTES = np.array([256**count - 1 for count in range(9)], np.uint64)


def mix(bits: Array) -> Array:
    """SplitMix64's finaliser."""
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB
    return bits ^ (bits >> 31)


def hash_texts(texts: Texts) -> Array:
    """Eight bytes at a time, all texts together."""
    data, edges = bytes_of(texts)
    lengths = np.diff(edges)
    words = np.ndarray(len(data) + 1, "<u8", np.append(data, np.zeros(8, np.uint8)), strides=(1,))
    hashes = mix(lengths.astype(np.uint64))
    active = np.flatnonzero(lengths <= _LONG_TEXT)
    for done in range(0, _LONG_TEXT, 8):
        active = active[lengths[active] > done]
        if not len(active):
            break
        word = words[edges[active] + done] & _FIRST_BYTES[np.minimum(lengths[active] - done, 8)]
        hashes[active] = mix(hashes[active] ^ word)
    for at in np.flatnonzero(lengths > _LONG_TEXT):
        hashes[at] = int.from_bytes(hashlib.sha256(data[edges[at] : edges[at + 1]].data).digest()[:8], "little")
    return hashes


def hash_values(columns: Sequence[Array], rows: int) -> Array:
    """Of each row's codes and numbers. A number keeps about ten digits, since formats differ in how many they store."""
    hashes = np.zeros(rows, np.uint64)
    for start in range(0, rows, _ROWS_IN_CACHE):
        part = hashes[start : start + _ROWS_IN_CACHE]
        for column in columns:
            values = column[start : start + _ROWS_IN_CACHE]
            if values.dtype == np.float64:
                values = (np.fmin(values, np.inf).view(np.uint64) + _HALF_DROPPED) >> _DROPPED_BITS  # every NaN alike
                part ^= part >> 29
            part += values
            part *= _GOLDEN
    return mix(hashes)


def hash_cells(cells: Cells, column: int) -> Array:
    """What each distinct text adds to its row's hash, which tells an exact copy of a row."""
    return hash_texts(cells.keys) * np.uint64(2 * column + 1)


def identifiers(texts: Texts) -> Texts:
    """As written, so that 007 is not 7; but 7.0 is how a program that took the column for numbers wrote 7."""
    if not has_any(texts, "."):
        return texts
    return pc.replace_substring_regex(texts, r"^(-?\d+)\.0+$", r"\1")


def hash_patients(cells: Cells) -> Array:
    return hash_texts(identifiers(cells.keys))


def patient_hash_of(text: str) -> int:
    return int(hash_patients(Cells.of(pa.array([text], pa.string())))[0])


def count_distinct(hashes: Array) -> int:
    """np.unique hashes its input, which is many times slower than sorting."""
    return int(np.count_nonzero(np.diff(np.sort(hashes)))) + 1 if len(hashes) else 0


def has_repeats(hashes: Array) -> bool:
    return count_distinct(hashes) < len(hashes)


def occurrences(hashes: Array) -> Array:
    """For each entry, how many equal ones come before it."""
    counts = np.zeros(len(hashes), np.uint32)
    if has_repeats(hashes):
        order = np.argsort(hashes, kind="stable")
        counts[order] = np.arange(len(order)) - np.searchsorted(hashes[order], hashes[order])
    return counts


def numbered(content: Array, occurrence: Array) -> Array:
    """Rows' final hashes: identical rows differ by their occurrence."""
    return np.where(occurrence > 0, mix(content + occurrence * _GOLDEN), content)
