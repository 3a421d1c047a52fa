"""Arrays that grow batch by batch."""

import numpy as np

from wardgate_gate.arrays import Array


class Growing:
    """Room is made for the expected rows at once, which spares joining the batches and holding them twice."""

    def __init__(self) -> None:
        self._room = self.values = np.empty(0)

    def add(self, values: Array, share_done: float) -> None:
        used, needed = len(self.values), len(self.values) + len(values)
        if needed > len(self._room):
            self._room = np.empty(int(1.1 * needed / max(share_done, 0.005)), values.dtype)
            self._room[:used] = self.values
        self._room[used:needed] = values
        self.values = self._room[:needed]
