"""Operations on whole arrays of text."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wardgate.study.spelling import PADDING, tidy
from wardgate_gate.arrays import Array

Texts: TypeAlias = Any  # a pyarrow string array with no nulls


def bytes_of(texts: Texts) -> tuple[Array, Array]:
    """All the UTF-8 bytes, and where each text starts and ends among them."""
    _, offsets, data = texts.buffers()
    edges = np.frombuffer(offsets, np.int32, len(texts) + 1, texts.offset * 4)
    return np.frombuffer(data or b"", np.uint8)[edges[0] : edges[-1]], edges - edges[0]


def lengths_of(texts: Texts) -> Array:
    """In bytes."""
    return pc.binary_length(texts).to_numpy()


def flags(booleans: Any) -> Array:
    return booleans.to_numpy(zero_copy_only=False)


def matches(texts: Texts, pattern: str) -> Array:
    return flags(pc.match_substring_regex(texts, f"^(?:{pattern})$"))


def among(texts: Texts, choices: list[str]) -> Array:
    """Each text's position among the choices, or −1."""
    positions, lengths = np.full(len(texts), -1, np.int32), lengths_of(texts)
    # Most texts are ruled out by their length, which is far quicker than looking them up.
    possible = np.zeros(lengths.max(initial=0) + 1, bool)
    possible[[length for choice in choices if (length := len(choice.encode())) < len(possible)]] = True
    if len(at := np.flatnonzero(possible.take(lengths))):
        positions[at] = pc.index_in(texts.take(at), pa.array(choices, pa.string())).fill_null(-1).to_numpy()
    return positions


def tidy_all(texts: Texts) -> Texts:
    """As `tidy`, which only the texts beyond ASCII need in full."""
    data, _ = bytes_of(texts)
    if len(data) and data.min() <= ord('"'):
        trimmed = pc.ascii_trim(pc.replace_substring(texts, "\r", "") if ord("\r") in data else texts, PADDING)
        if ord('"') in data:
            is_ditto = pc.and_(pc.equal(trimmed, ""), pc.equal(pc.count_substring(texts, '"'), 1))
            trimmed = pc.if_else(
                pc.or_(is_ditto, pc.invert(pc.string_is_ascii(texts))), pc.if_else(is_ditto, '"', texts), trimmed
            )
        texts = trimmed
    return _beyond_ascii(texts, tidy)


def fold_all(texts: Texts) -> Texts:
    return _beyond_ascii(pc.ascii_lower(texts), str.casefold)


def _beyond_ascii(texts: Texts, change: Callable[[str], str]) -> Texts:
    data, _ = bytes_of(texts)
    if not len(data) or data.max() < 128:
        return texts
    chosen = pc.invert(pc.string_is_ascii(texts))
    return pc.replace_with_mask(texts, chosen, pa.array(map(change, texts.filter(chosen).to_pylist()), pa.string()))
