"""Operations on whole arrays of text."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wardgate.study.spelling import tidy
from wardgate_gate.arrays import Array

Texts: TypeAlias = Any  # a pyarrow string array with no nulls


def bytes_of(texts: Texts) -> tuple[Array, Array]:
    """All the UTF-8 bytes, and where each text starts and ends among them."""
    _, offsets, data = texts.buffers()
    edges = np.frombuffer(offsets, np.int32, len(texts) + 1, texts.offset * 4)
    return np.frombuffer(data or b"", np.uint8)[edges[0] : edges[-1]], edges - edges[0]


def has_any(texts: Texts, signs: str) -> bool:
    """Whether any text holds one of these ASCII signs. It is far quicker than matching each text."""
    data = bytes_of(texts)[0]
    return any(ord(sign) in data for sign in signs)


def flags(booleans: Any) -> Array:
    return booleans.to_numpy(zero_copy_only=False)


def matches(texts: Texts, pattern: str) -> Array:
    return flags(pc.match_substring_regex(texts, f"^(?:{pattern})$"))


def among(texts: Texts, choices: list[str]) -> Array:
    """Each text's position among the choices, or −1."""
    return pc.index_in(texts, pa.array(choices, pa.string())).fill_null(-1).to_numpy()


def tidy_all(texts: Texts) -> Texts:
    """As `tidy`, which only texts with control characters, quotation marks or more than ASCII need in full."""
    data = bytes_of(texts)[0]
    if data.min(initial=127) > ord('"') and data.max(initial=0) < 128:
        return texts
    return _changed(pc.ascii_trim(texts, " "), pc.match_substring_regex(texts, "[^ !#-~]"), tidy)


def fold_all(texts: Texts) -> Texts:
    return _changed(pc.ascii_lower(texts), pc.invert(pc.string_is_ascii(texts)), str.casefold)


def _changed(texts: Texts, chosen: Any, change: Callable[[str], str]) -> Texts:
    if not chosen.true_count:
        return texts
    return pc.replace_with_mask(texts, chosen, pa.array(map(change, texts.filter(chosen).to_pylist()), pa.string()))
