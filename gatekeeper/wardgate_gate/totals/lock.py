"""The lock: a key that the coordinator recovers only if a count over all the members passes its test.

This is conditional disclosure of a secret (Gertner, Ishai, Kushilevitz and Malkin, 1998). Let T be the sum of the
members' counts. For each forbidden value v, in secret order, the members' masked rows add up to

    a = r·(T − v)    b = Kᵥ·a

with r secret and not zero. Where no a is zero, the shares b/a add up to the key K. Otherwise one share is missing,
and the other rows are uniform, so all forbidden totals look alike. A lock that also opens at T = 0 has one more row:

    a = r·T          b = K + ρ·T

That row tells zero from a few, which would describe the patient of a cohort of one. So it is under a pad of its own,
from the keys of the locks that ask for 2k patients.

Every row is linear in T. So each member sends slope × its own count, and the first member adds the intercepts.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from wardgate_gate.arrays import Array
from wardgate_gate.protection.blocks import Test
from wardgate_gate.secret import derive, stream

# The largest prime under 2³², so that a product fits 64 bits. A 64-bit word modulo it is within 2⁻⁵⁹ of uniform.
PRIME = 2**32 - 5
KEY_ELEMENTS = 4  # 128 bits
ROW = 1 + KEY_ELEMENTS
MIN_SITES = 3


def modulo(numbers: Array, divisor: int | np.uint64) -> Array:
    """numpy divides by one number much faster than it takes remainders."""
    return numbers - numbers // divisor * divisor


@dataclass(frozen=True)
class Lock:
    threshold: int  # it opens from this total on. Zero is no such way to open
    cap: int  # the most that one site adds
    opens_at_zero: bool = False
    guards_zeros: bool = False

    @classmethod
    @cache
    def for_test(cls, test: Test, k: int) -> "Lock":
        """A site adds at most k − 2, so a group that is found at one hospital never opens."""
        if test == "several sites":
            return cls(MIN_SITES, 1)
        if test == "twice k":
            return cls(2 * k, k, guards_zeros=True)
        return cls(0 if test == "none" else k, k - 2, opens_at_zero=test != "k or more")


class Locks:
    """Several locks at once. Their rows are all the thresholds' in order, and then those that open at zero."""

    def __init__(self, locks: Sequence[Lock], prime: int = PRIME) -> None:
        self._prime = np.uint64(prime)
        self._caps = np.array([lock.cap for lock in locks])
        self._thresholds = np.array([lock.threshold for lock in locks])
        self._of_value = np.repeat(np.arange(len(locks)), self._thresholds)
        self._at_zero = np.flatnonzero([lock.opens_at_zero for lock in locks])
        self._guards = np.array([lock.guards_zeros for lock in locks])
        self.rows = len(self._of_value) + len(self._at_zero)

    def close(
        self, counts: Array, for_none: Array, words: Callable[[int], Array], *, first: bool
    ) -> tuple[Array, Array | None]:
        """One member's rows, before masking, and for the first each lock's key. All share the stream `words`."""
        prime, rows, values = self._prime, self.rows, len(self._of_value)
        drawn = words((1 + ROW) * rows + KEY_ELEMENTS * len(self._caps))
        factors = modulo(drawn[rows : 2 * rows], prime - np.uint64(1)) + np.uint64(1)
        shares = modulo(drawn[2 * rows :], prime).reshape(-1, KEY_ELEMENTS)
        own = np.minimum(counts, self._caps).astype(np.uint64)[self._of_value]
        if first:
            starts = np.repeat(np.cumsum(self._thresholds) - self._thresholds, self._thresholds)
            own += prime - (np.lexsort((drawn[:values], self._of_value)) - starts).astype(np.uint64)
        a = modulo(factors[:values] * modulo(own, prime), prime)
        anyone = np.minimum(for_none[self._at_zero], 1).astype(np.uint64)
        sent = np.empty((rows, ROW), np.uint64)
        sent[:values, 0], sent[values:, 0] = a, factors[values:] * anyone
        sent[:, 1:] = shares[:rows] * np.concatenate([a, anyone])[:, None]
        if not first:
            return modulo(sent, prime), None
        keys = np.where(self._thresholds[:, None] > 0, self._add_by_lock(shares[:values]), shares[rows:])
        sent[values:, 1:] += keys[self._at_zero]
        sent[values:] += self._pad(keys)
        return modulo(sent, prime), keys

    def open(self, total: Array) -> tuple[Array, Array, Array]:
        """From the sum of all the members' rows: whether each lock opened, its key, and whether it did so at zero."""
        by_value, at_zero = total[: len(self._of_value)], total[len(self._of_value) :]
        keys = self._add_by_lock(by_value[:, 1:] * self._inverse(by_value[:, :1]) % self._prime)
        opened, is_zero = self._thresholds > 0, np.zeros(len(keys), bool)
        opened[self._of_value[by_value[:, 0] == 0]] = False
        if opened[self._guards].all():
            at_zero = (at_zero + self._prime - self._pad(keys)) % self._prime
            is_zero[self._at_zero] = at_zero[:, 0] == 0
            keys[is_zero] = at_zero[at_zero[:, 0] == 0, 1:]
        return opened | is_zero, keys, is_zero

    def _pad(self, keys: Array) -> Array:
        key = derive(keys[self._guards].astype("<u4").tobytes() or b"unguarded", "zeros")
        return stream(key, ROW * len(self._at_zero)).reshape(-1, ROW) % self._prime

    def _add_by_lock(self, shares: Array) -> Array:
        sums = np.zeros((len(self._caps), KEY_ELEMENTS), np.uint64)
        np.add.at(sums, self._of_value, shares)
        return sums % self._prime

    def _inverse(self, values: Array) -> Array:
        """By Fermat's little theorem: the power p − 2."""
        result = np.ones_like(values)
        for bit in bin(int(self._prime) - 2)[2:]:
            result = result * result % self._prime
            if bit == "1":
                result = result * values % self._prime
        return result
