"""How many events, and non-events, a group needs when another party's model chooses the group.

With a sharp limit of k, a coordinator could find a group that just fails, add one patient, and learn that patient's
outcome from whether the figure comes back. So each group needs up to a third more than k. The extra is the sum of its
members' secret marks, modulo their range: the same whenever that group is asked about, and unrelated for any other.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from wardgate_gate.arrays import Array


@dataclass(frozen=True, eq=False)
class Floor:
    k: int
    marks: Array  # for each patient

    @classmethod
    def of(cls, keys: Array, k: int) -> Self:
        # The key's lowest bits choose the fold, and its highest the part.
        return cls(k, ((keys >> np.uint64(8)) % np.uint64(k // 3 + 1)).astype(np.int64))

    def among(self, chosen: Array) -> "Floor":
        return Floor(self.k, self.marks[chosen])

    def for_groups(self, summed_marks: Array) -> Array:
        return self.k + summed_marks % (self.k // 3 + 1)

    def shortfalls(self, group: Array, events: Array) -> Array:
        """Whether each group, numbered from 0, has too few events or too few non-events. An empty one has."""
        sizes, cases, marks = (np.bincount(group, amounts) for amounts in (None, events, self.marks))
        return np.minimum(cases, sizes - cases) < self.for_groups(marks)
