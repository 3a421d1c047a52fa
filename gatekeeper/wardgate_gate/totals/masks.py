"""Pairwise masks on a ring of members (Bonawitz and others, 2017; Bell and others, 2020)."""

from collections.abc import Mapping, Sequence

import numpy as np

from wardgate_gate.arrays import Array
from wardgate_gate.secret import derive, stream
from wardgate_gate.totals.lock import PRIME, modulo

# Eight on each side. To unmask a site, all of its neighbours must give the coordinator their keys.
MAX_NEIGHBOURS = 16


def neighbours(members: Sequence[str], site: str) -> list[str]:
    """`members` is in order of name, and the last is beside the first."""
    position, reach = members.index(site), MAX_NEIGHBOURS // 2
    return sorted({members[(position + step) % len(members)] for step in range(-reach, reach + 1)} - {site})


def pair_key(shared_secret: bytes, group_secret: bytes) -> bytes:
    """The group secret travels under ML-KEM too, so breaking X25519 alone unmasks nothing."""
    return derive(shared_secret + group_secret, "wardgate pair")


def masked(words: Array, elements: Array, site: str, pair_keys: Mapping[str, bytes], label: str) -> tuple[Array, Array]:
    """Words modulo 2⁶⁴, and elements of the lock's field. Of a pair, the earlier name adds what the later takes."""
    # An element's mask is a word modulo p. Its two halves are added up apart, so that one division serves them all.
    words, halves = words.copy(), np.zeros(2 * len(elements), np.int64)
    for neighbour, key in pair_keys.items():
        mask, apply = (
            stream(derive(key, "mask", label), len(words) + len(elements)),
            np.add if site < neighbour else np.subtract,
        )
        apply(words, mask[: len(words)], out=words)
        apply(halves, mask[len(words) :].view("<u4"), out=halves)
    return words, modulo(elements.astype(np.int64) + halves[::2] + 2**32 % PRIME * halves[1::2], PRIME)
