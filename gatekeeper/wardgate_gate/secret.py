"""All that derives from the site's secret: patients' keys, hence their parts, and each step's randomness.

None of it depends on the study, so asking again under a new name gives the same draw.
"""

import hmac

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from wardgate_gate.arrays import Array


def derive(secret: bytes, *purpose: str | int) -> bytes:
    return hmac.digest(secret, "\0".join(map(str, purpose)).encode(), "sha256")


def keyed(secret: bytes, hashes: Array) -> Array:
    """A keyed function of 64-bit hashes: one AES block each, cut to 64 bits, so that millions take milliseconds."""
    blocks = np.zeros((len(hashes), 2), "<u8")
    blocks[:, 0] = hashes
    cipher = Cipher(algorithms.AES(derive(secret, "patient keys")), modes.ECB()).encryptor()
    return np.frombuffer(cipher.update(blocks.tobytes()), "<u8")[::2].copy()
