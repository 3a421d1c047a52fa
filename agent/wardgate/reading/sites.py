"""The site column of a rehearsal's table."""

from collections import Counter
from collections.abc import Iterable, Mapping

import numpy as np

from wardgate.reading.cells import Cells
from wardgate.reading.hashing import identifiers
from wardgate.study.spelling import plain
from wardgate_gate.arrays import Array
from wardgate_gate.errors import Refusal

MAX_SITES = 1000


def _key(name: str) -> str:
    return plain(name).rstrip(".") or plain(name)


class SiteNames:
    """Spellings that differ only in case, padding or a final stop are one site."""

    def __init__(self) -> None:
        self._codes: dict[str, int] = {}
        self._spellings: Counter[str] = Counter()

    def take(self, cells: Cells, labels: Mapping[str, str]) -> Array:
        """Each row's site, as a code."""
        counts, codes = np.bincount(cells.index, minlength=len(cells.texts)), []
        for text, count in zip(identifiers(cells.texts).to_pylist(), counts.tolist(), strict=True):
            name = labels.get(text, text)
            self._spellings[name] += count
            codes.append(self._codes.setdefault(_key(name), len(self._codes)))
            if len(self._codes) > MAX_SITES:
                raise Refusal(f"The site column has over {MAX_SITES:,} different values. Choose another column.")
        return np.array(codes, np.uint16)[cells.index]

    def names(self, preferred: Iterable[str]) -> list[str]:
        """By code: the study's spelling, or else the file's commonest."""
        rarest_first = sorted(self._spellings, key=lambda name: (self._spellings[name], name))
        chosen = {_key(name): name for name in (*rarest_first, *sorted(preferred))}
        return [chosen[key] for key in self._codes]
