"""Numbers as people write them. Only one shape, 1.234 or 1,234, depends on knowing the decimal mark."""

from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wardgate.reading.texts import Texts, bytes_of, has_any, matches
from wardgate_gate.arrays import Array

TWO_READINGS = r"[+-]?[1-9]\d{0,2}[.,]\d{3}"
_GROUPING = {".": "[, ']", ",": "[. ']"}
_WRITTEN = {
    mark: rf"[+-]?(?:(?:[1-9]\d{{0,2}}(?:{grouping}\d{{3}})+|\d+)(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d+)?"
    for mark, grouping in _GROUPING.items()
}


def marks_in(keys: Texts) -> set[str]:
    """The decimal marks that some text can only be read with."""
    if not has_any(keys, ".,"):
        return set()
    point, comma = (matches(keys, _WRITTEN[mark]) for mark in ".,")
    return {mark for mark, only in ((".", point & ~comma), (",", comma & ~point)) if only.any()}


def parse_numbers(keys: Texts, mark: str | None) -> Array:
    """NaN where a text is no finite number. Without a mark, what has two readings is read with a point."""
    numbers = np.full(len(keys), np.nan)
    data, edges = bytes_of(keys)
    if not len(data):
        return numbers
    # The texts that are still to be read. One that starts with a letter is no number, as "inf" and "nan" are not.
    left = (np.diff(edges) > 0) & (data.take(edges[:-1], mode="clip") <= ord("9"))
    if mark != "," and left.any():
        with suppress(pa.ArrowInvalid):  # the usual case, many times faster than matching each text
            numbers[left] = (keys if left.all() else keys.filter(left)).cast(pa.float64()).to_numpy()
            left[:] = False
    for reading in ",." if mark == "," else ".,":
        if left.any():
            found = left & matches(keys, _WRITTEN[reading])
            bare = pc.replace_substring_regex(keys.filter(found), _GROUPING[reading], "")
            numbers[found] = pc.replace_substring(bare, ",", ".").cast(pa.float64()).to_numpy()
            left &= ~found
    numbers[np.isinf(numbers)] = np.nan
    return numbers + 0.0  # no negative zero


def number_within(keys: Texts) -> Texts:
    """The number in a text such as "<5" or "63 years", or a blank where there is not exactly one."""
    found = pc.extract_regex(keys, r"^[<>=≤≥~≈ ]*(?P<number>[+-]?[.,]?\d(?:[\d., ]*\d)?)(?: *[%/°\pL][^\d]*)?$")
    return pc.struct_field(found, "number").fill_null("")


def numbers_as_text(numbers: Texts) -> Texts:
    """A typed column's numbers in the shortest spelling that has one reading."""
    values = numbers.to_numpy(zero_copy_only=False)
    whole = (np.abs(values) < 2**63) & (values == np.trunc(values))
    integers = pa.array(np.where(whole, values, 0).astype(np.int64)).cast(pa.string())
    texts = pc.if_else(whole, integers, pc.if_else(np.isnan(values), "", numbers.cast(pa.string())))
    return pc.if_else(matches(texts, TWO_READINGS), pc.binary_join_element_wise(texts, "0", ""), texts)
