"""All that derives from the site's secret: patients' keys, hence their parts, and each step's randomness.

None of it depends on the study, so asking again under a new name gives the same draw.
"""

import hmac

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from wardgate_gate.arrays import Array

_AT_ONCE = 1 << 12  # blocks that stay in the processor's cache


def derive(secret: bytes, *purpose: str | int) -> bytes:
    return hmac.digest(secret, "\0".join(map(str, purpose)).encode(), "sha256")


def keyed(secret: bytes, hashes: Array) -> Array:
    """A keyed function of 64-bit hashes: one AES block each, cut to 64 bits, so that millions take milliseconds."""
    cipher = Cipher(algorithms.AES(derive(secret, "patient keys")), modes.ECB()).encryptor()
    keys = np.empty(len(hashes), "<u8")
    for start in range(0, len(hashes), _AT_ONCE):
        blocks = np.zeros((len(some := hashes[start : start + _AT_ONCE]), 2), "<u8")
        blocks[:, 0] = some
        keys[start : start + _AT_ONCE] = np.frombuffer(cipher.update(blocks.tobytes()), "<u8")[::2]
    return keys
