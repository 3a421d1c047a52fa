"""Sums as whole numbers modulo 2⁶⁴, which masks can hide perfectly."""

import numpy as np

from wardgate_gate.arrays import Array
from wardgate_gate.protection.blocks import Layout

# A unit is this share of what one patient can move the sum. That leaves 35 bits: room for 34 billion patients.
FRACTION = 2.0**-28


def units(layout: Layout) -> Array:
    """What 1 stands for in each sum. A count is its own unit."""
    return np.where(layout.whole, 1.0, layout.sensitivity * FRACTION)


def fits(in_units: Array, members: int) -> bool:
    """Whether they keep to half of a member's share of the range, which leaves room for noise."""
    return bool((np.abs(in_units) < 2.0**62 / members).all())


def encode(in_units: Array, members: int) -> Array:
    """Each member keeps to its share of the range, so their total cannot overflow."""
    if not (np.abs(in_units) < 2.0**63 / members - 2**11).all():
        raise ValueError("a sum is too large for its stated bounds, or is not a number")
    return np.rint(in_units).astype(np.int64).view(np.uint64)


def decode(words: Array) -> Array:
    return words.view(np.int64).astype(float)
