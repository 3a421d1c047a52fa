"""Arrays that grow batch by batch."""

import numpy as np

from wardgate_gate.arrays import Array


class Growing:
    """Room is made for the expected rows at once, which spares joining the batches and holding them twice."""

    def __init__(self) -> None:
        self._room: Array | None = None
        self._used = 0

    def __len__(self) -> int:
        return self._used

    def add(self, values: Array, share_done: float) -> None:
        needed = self._used + len(values)
        if self._room is None or needed > len(self._room):
            expected = needed if share_done >= 1 else int(1.1 * needed / max(share_done, 0.005))
            old, self._room = self._room, np.empty(expected, values.dtype)
            if old is not None:
                self._room[: self._used] = old[: self._used]
        self._room[self._used : needed] = values
        self._used = needed

    @property
    def values(self) -> Array:
        assert self._room is not None
        return self._room[: self._used]
