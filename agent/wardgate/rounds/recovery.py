"""Lets a study go on when its cohort was deleted and the same file is attached again.

Methods keep state between exchanges, and would give other results without it. That state describes patients, so on
deletion it is encrypted under a key that only the very same cohort gives. Without the file, it is as good as gone.
"""

import hashlib
from contextlib import suppress

import numpy as np
from cryptography.exceptions import InvalidTag

from wardgate_gate.cohort.frozen import Cohort
from wardgate_gate.trust.cipher import decrypt, encrypt
from wardgate_gate.trust.store import Store


def seal_kept(store: Store, study: str, cohort_id: str, cohort: Cohort) -> None:
    key = _key_of(cohort)
    for name in store.keys(f"kept/{study}", cohort_id):
        step, kept = name.removeprefix(cohort_id), store.get(f"kept/{study}", name) or b""
        store.put(f"sealed kept/{study}", step, encrypt(key, step.encode(), kept))


def unseal_kept(store: Store, study: str, cohort_id: str, cohort: Cohort) -> None:
    steps = store.keys(f"sealed kept/{study}")
    key = _key_of(cohort) if steps else b""
    for step in steps:
        with suppress(InvalidTag):  # other patients or values
            kept = decrypt(key, step.encode(), store.get(f"sealed kept/{study}", step) or b"")
            store.put(f"kept/{study}", cohort_id + step, kept)
            store.delete(f"sealed kept/{study}", step)


def _key_of(cohort: Cohort) -> bytes:
    key = hashlib.sha256(b"wardgate-kept/1")
    for _, rows in sorted(cohort.parts.items()):
        for array in (rows.key, *(rows.values[name] for name in sorted(rows.values))):
            key.update(b"%d:" % len(array))
            key.update(np.ascontiguousarray(array).data)
    return key.digest()
