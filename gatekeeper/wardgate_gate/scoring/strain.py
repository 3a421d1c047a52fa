"""The search for a few patients who carry too much of some combination of an evaluation's figures.

A group's strain is the odds of its share of a combination, over its size. Above 1 is too much.
"""

from collections.abc import Iterator

import numpy as np

from wardgate_gate.arrays import Array

_STEPS = 6
_FIRST_SUSPECTS = 4
_CELLS_AT_ONCE = 2**17


class Strain:
    """The greatest strain of any group of under k. Groups of over a quarter of the part are for `pins_thin_count`."""

    def __init__(self, basis: Array, patients: int, k: int) -> None:
        self._found, self._search = 0.0, _search(basis, patients, min(k - 1, max(patients // 4, 1)))

    def up_to(self, limit: float) -> float:
        """The strain, or any figure above the limit as soon as it is known to lie there."""
        while self._found <= limit and (strain := next(self._search, None)) is not None:
            self._found = max(self._found, strain)
        return self._found


def _search(basis: Array, patients: int, largest: int) -> Iterator[float]:
    by_indicator = np.einsum("ij,ij->i", basis, basis).reshape(-1, patients)
    leverage = by_indicator.sum(axis=0)
    # A group with a strain of ½ has a member who carries this much, so most large sites need no search.
    suspects = np.flatnonzero(leverage > 1 / (largest + 2))
    suspects = suspects[np.argsort(-leverage[suspects])]
    starts = by_indicator[:, suspects].argmax(axis=0) * patients + suspects
    # The likeliest few go first and alone, since one of them usually settles a figure that must be stopped.
    for some in np.split(starts, range(_FIRST_SUSPECTS, len(starts), max(_CELLS_AT_ONCE // len(basis), 16))):
        yield from _climb(basis, basis[some], patients, largest) if some.size else ()


def _climb(basis: Array, directions: Array, patients: int, largest: int) -> Iterator[float]:
    """From each direction, move to the combination that its heaviest patients carry best."""
    sizes, by_patient = np.arange(1, largest + 1), basis.reshape(-1, patients, basis.shape[1])
    for steps_left in reversed(range(_STEPS)):
        directions /= np.maximum(np.linalg.norm(directions, axis=1, keepdims=True), 1e-300)
        combined = (directions @ basis.T).reshape(len(directions), -1, patients)
        carried = np.einsum("dip,dip->dp", combined, combined)
        heaviest = np.sort(np.partition(carried, -largest)[:, -largest:])[:, ::-1]
        shares = heaviest.cumsum(axis=1).max(axis=0)
        yield (shares / np.maximum(1 - shares, 1e-12) / sizes).max() - 1e-9
        if steps_left:
            is_heavy = carried >= heaviest[:, -1:]
            heavy = np.flatnonzero(is_heavy.any(axis=0))
            theirs = combined.take(heavy, axis=2) * is_heavy[:, None, heavy]
            directions = theirs.reshape(len(theirs), -1) @ by_patient.take(heavy, axis=1).reshape(-1, basis.shape[1])
