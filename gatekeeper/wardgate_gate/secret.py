"""Keys and random streams, all derived from a secret by HMAC-SHA-256 and AES-256."""

import hashlib
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from cryptography.hazmat.primitives import hashes, hmac
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from wardgate_gate.arrays import Array

_AT_ONCE = 1 << 12  # blocks that stay in the processor's cache
_LONG_STREAM = 1 << 13  # words, from which GCM's tag costs more than starting CTR
_SHA256 = hashes.SHA256()


def derive(secret: bytes, *purpose: str | int) -> bytes:
    """A key for one purpose. No part of a purpose may hold a zero byte, which separates them."""
    mac = hmac.HMAC(secret, _SHA256)
    mac.update("\0".join(map(str, purpose)).encode())
    return mac.finalize()


def stream(key: bytes, words: int) -> Array:
    """The key's AES-CTR stream, as 64-bit words. GCM, less its tag, gives the same, and is quicker to start."""
    if words < _LONG_STREAM:
        return np.frombuffer(AESGCM(key).encrypt(bytes(12), _zeros(8 * words), None), "<u8", words)
    cipher = Cipher(algorithms.AES(key), modes.CTR((2).to_bytes(16))).encryptor()
    return np.frombuffer(cipher.update(_zeros(8 * words)), "<u8")


_zeros = lru_cache(maxsize=1)(bytes)  # a member's masks all have one length


def streams(key: bytes, labels: Sequence[str], sizes: Array) -> Array:
    """Two words for each entry of each label. A label's words do not depend on which others are asked for with it."""
    digests = b"".join([hashlib.sha256(label.encode()).digest() for label in labels])
    starts = np.frombuffer(digests, "<u8").reshape(-1, 4)[:, :2].copy()
    starts[:, 1] -= (sizes.cumsum() - sizes).astype(np.uint64)
    counters = starts.repeat(sizes, axis=0)
    counters[:, 1] += np.arange(len(counters), dtype=np.uint64)
    cipher = Cipher(algorithms.AES(key), modes.ECB()).encryptor()
    return np.frombuffer(cipher.update(counters.view(np.uint8).ravel().data), "<u8").reshape(-1, 2)


def keyed(secret: bytes, hashes: Array) -> Array:
    """Patients' keys, which decide the split. A patient with an identifier has the same one in every study."""
    cipher = Cipher(algorithms.AES(derive(secret, "patient keys")), modes.ECB()).encryptor()
    keys = np.empty(len(hashes), "<u8")
    for start in range(0, len(hashes), _AT_ONCE):
        some = hashes[start : start + _AT_ONCE]
        blocks = np.zeros((len(some), 2), "<u8")
        blocks[:, 0] = some
        keys[start : start + _AT_ONCE] = np.frombuffer(cipher.update(blocks.tobytes()), "<u8")[::2]
    return keys
