"""Whether a new table could be subtracted from earlier ones to leave a few patients.

Every released count is a set of patients. A recipient can add and subtract any sets whose relation they know: those
defined on the same columns, or on the columns that chose the cohorts. So the test is whether a combination that the
new sets make possible involves only a handful of patients.
"""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from wardgate_gate.arrays import Array
from wardgate_gate.drafts.isolation import span
from wardgate_gate.site.footprint import Footprint, Margin, mix

Table = tuple[Footprint, Margin]


class Tables:
    """The tables of several footprints, on one list of patients, as seen from the first."""

    def __init__(self, numbers: Mapping[Footprint, Array], k: int) -> None:
        self._numbers, self._k = numbers, k
        self._own, *self._others = numbers
        self._size = max(int(its.max(initial=0)) for its in numbers.values()) + 1

    def _released(self, margin: Margin, alongside: Sequence[Margin]) -> list[Table]:
        elsewhere = [(other, one) for other in self._others for one in other.margins]
        return elsewhere + [(self._own, one) for one in set(alongside) - {margin}]

    def exposes(self, margin: Margin, alongside: Sequence[Margin]) -> bool:
        """Whether the new sets let a recipient isolate a handful that the old ones did not."""
        released, new, k = self._released(margin, alongside), self._labelling(self._own, margin), self._k
        for columns in self._related_columns(margin, released):
            old = [self._labelling(*one) for one in released if one[0].columns(one[1]) <= columns]
            # An identical earlier table excuses nothing: new sums over it can still be subtracted from its neighbours.
            old = [labelling for labelling in old if not np.array_equal(labelling, new)]
            if old and (now := _handfuls([*old, new], k)) and now > _handfuls(old, k) + _handfuls([new], k):
                return True
        return False

    def _related_columns(self, margin: Margin, released: list[Table]) -> set[frozenset[str]]:
        """Each set of columns on which a recipient could line the new table up with released ones."""
        own = self._own.columns(margin)
        core = own.union(*(footprint.selected_by for footprint in self._numbers if self._others))
        tables = (footprint.columns(one) for footprint, one in released)
        return {own, core, *(core | table for table in tables if not margin or table & core)}

    def changed(self, name: str, alongside: Sequence[Margin]) -> Iterator[int]:
        """For each earlier release of this number's column, how many of the same patients have another value."""
        own = self._own
        for other, old in self._released((name,), alongside):
            is_number = len(old) == 1 and name in own.tags and old[0] in other.tags
            if is_number and other.columns(old) == own.columns((name,)):
                shared = self._numbers[other] < len(own.key)
                yield int(np.count_nonzero(own.tags[name][self._numbers[other][shared]] != other.tags[old[0]][shared]))

    def rekeyed(self) -> Iterator[Footprint]:
        """Those that hold the very same rows as other patients, because another column says who is who."""
        for other in self._others:
            _, here, there = np.intersect1d(self._own.row_key, other.row_key, return_indices=True)
            if (self._own.key[here] != other.key[there]).any():
                yield other

    def _labelling(self, footprint: Footprint, margin: Margin) -> Array:
        """Each patient's cell, from 1, or 0 where they are not in the footprint."""
        cells = np.zeros(len(footprint.key), np.uint16)
        for name in margin:
            cells = cells * (int(footprint.cells[name].max(initial=0)) + 1) + footprint.cells[name]
        labelling = np.zeros(self._size, np.uint16)
        labelling[self._numbers[footprint]] = cells + 1
        return labelling


def _handfuls(labellings: list[Array], k: int) -> int:
    """How many independent combinations of the sets involve only small groups of exposed patients."""
    signature = np.zeros(len(labellings[0]), np.uint64)
    for labelling in labellings:
        signature = mix(signature + labelling + np.uint64(1))
    _, example, sizes = np.unique(signature, return_index=True, return_counts=True)
    if sizes.min() >= k:
        return 0
    cells = [labelling[example] for labelling in labellings]
    members = np.hstack([column[:, None] == np.unique(column[column > 0]) for column in cells]).astype(float)
    basis = span(members * np.sqrt(sizes)[:, None])
    # Each patient of a set of fewer than k that can be isolated has at least this leverage.
    exposed = (sizes < k) & ((basis**2).sum(axis=1) / sizes >= (1 - 1e-9) / (k - 1))
    return basis.shape[1] - span(members[~exposed]).shape[1] if exposed.any() else 0
