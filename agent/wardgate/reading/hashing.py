"""Who a row is, whatever file it came in. These hashes decide the split and differencing, so they must never change.

They use only 64-bit integer arithmetic, and no library's own hash. They are not secret: the gate keys them.
"""

import hashlib

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wardgate.reading.cells import Cells
from wardgate.reading.dates import parse_dates
from wardgate.reading.texts import Texts, among, bytes_of, matches
from wardgate.study.spelling import name_key
from wardgate_gate.arrays import Array

# A typed format stores all of these as an empty cell.
MISSING_WORDS = ["", "?", ".", "-", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "\\n"]
_LONG_TEXT = 256
_DROPPED_BITS = np.uint64(20)
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_FIRST_BYTES = np.array([256**count - 1 for count in range(9)], np.uint64)


def mix(bits: Array) -> Array:
    """SplitMix64's finaliser."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


def _digest(data: bytes) -> int:
    return int.from_bytes(hashlib.sha256(data).digest()[:8], "little")


def hash_texts(texts: Texts) -> Array:
    """Eight bytes at a time, all texts together."""
    data, edges = bytes_of(texts)
    lengths = np.diff(edges)
    words = np.ndarray(len(data) + 1, "<u8", np.append(data, np.zeros(8, np.uint8)), strides=(1,))
    hashes = mix(lengths.astype(np.uint64))
    active = np.flatnonzero(lengths <= _LONG_TEXT)
    for done in range(0, _LONG_TEXT, 8):
        if not len(active := active[lengths[active] > done]):
            break
        word = words[edges[active] + done] & _FIRST_BYTES[np.minimum(lengths[active] - done, 8)]
        hashes[active] = mix(hashes[active] ^ word)
    for at in np.flatnonzero(lengths > _LONG_TEXT):
        hashes[at] = _digest(data[edges[at] : edges[at + 1]].tobytes())
    return hashes


def _number_bits(numbers: Array) -> Array:
    """A fraction keeps about ten digits, since formats differ in how many more they store."""
    bits = numbers.view(np.uint64)
    rounded = (bits + (np.uint64(1) << _DROPPED_BITS - np.uint64(1))) >> _DROPPED_BITS << _DROPPED_BITS
    return np.where(numbers == np.trunc(numbers), bits, rounded)


def hash_cells(cells: Cells, column: str) -> Array:
    """What each distinct text adds to its row's hash. A missing value adds nothing, so neither does an empty column."""
    name = np.uint64(_digest(name_key(column).encode()))
    hashes = mix(_number_bits(cells.numbers) ^ name)
    if (is_text := np.isnan(cells.numbers)).any():
        keys = cells.keys if is_text.all() else cells.keys.filter(is_text)
        bits = hash_texts(keys)
        if (maybe := matches(keys, r"(?:\d{1,4}[^\d]|[a-z]{3,9}[-/. ]).{4,40}")).any():
            seconds = parse_dates(keys.filter(maybe), cells.convention.dates).seconds
            bits[maybe] = np.where(np.isnan(seconds), bits[maybe], seconds.view(np.uint64) ^ _GOLDEN)
        hashes[is_text] = np.where(among(keys, MISSING_WORDS) < 0, mix(bits ^ name), np.uint64(0))
    return hashes


def identifiers(texts: Texts) -> Texts:
    """As written, so that 007 is not 7; but 7.0 is how a program that took the column for numbers wrote 7."""
    if ord(".") not in bytes_of(texts)[0]:
        return texts
    return pc.replace_substring_regex(texts, r"^(-?\d+)\.0+$", r"\1")


def hash_patients(cells: Cells) -> Array:
    return hash_texts(identifiers(cells.keys))


def patient_hash_of(text: str) -> int:
    return int(hash_patients(Cells.of(pa.array([text], pa.string())))[0])


def occurrences(hashes: Array) -> Array:
    """For each entry, how many equal ones come before it."""
    counts = np.zeros(len(hashes), np.uint32)
    ordered = np.sort(hashes)
    repeated = ordered[1:][ordered[1:] == ordered[:-1]]
    if len(repeated):
        involved = np.flatnonzero(pc.is_in(pa.array(hashes), pa.array(repeated)).to_numpy(zero_copy_only=False))
        order = involved[np.argsort(hashes[involved], kind="stable")]
        ordered, rank = hashes[order], np.arange(len(order))
        counts[order] = rank - np.maximum.accumulate(rank * np.append(True, ordered[1:] != ordered[:-1]))
    return counts


def numbered(content: Array, occurrence: Array) -> Array:
    """Rows' final hashes: identical rows differ by their occurrence."""
    return mix(content + occurrence * _GOLDEN)
