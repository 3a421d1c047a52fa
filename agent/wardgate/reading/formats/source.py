"""What every format provides, and the limits that all keep to."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from wardgate.reading.cells import Cells
from wardgate.reading.matching import Layout
from wardgate.study.spelling import name_key
from wardgate_gate.arrays import Array
from wardgate_gate.errors import Refusal

MOST_BYTES = 8 << 30
MOST_ROWS = 20_000_000
MOST_EMPTY_ROWS = 1_100_000  # a whole sheet's
MOST_COLUMNS = 2000
MOST_CELLS = 1_000_000_000
CELLS_A_BATCH = 4_000_000
HEADER_WITHIN = 100  # rows


@dataclass(frozen=True)
class Batch:
    columns: list[Cells]
    rows: Array  # their numbers, as a spreadsheet or the format's own program shows them
    done: float  # the share of the file read so far


class Source:
    format: str
    usual_mark: str | None = "."

    def __init__(self, path: Path, layout: Layout) -> None:
        self.path, self.layout = path, layout
        self.columns: list[str] = []
        self.sheets: list[str] = []
        self.labels: dict[str, dict[str, str]] = {}  # column → code → the file's own word for it
        self.descriptions: dict[str, str] = {}
        self.broken: list[tuple[int, str]] = []  # rows with too few or too many cells, found while reading

    def batches(self) -> Iterator[Batch]:
        raise NotImplementedError

    def spacers(self, blank: list[int]) -> set[int]:
        """Which of these rows without any value are only layout, and not a patient of whom nothing is known."""
        return set()

    def check_size(self, rows: int, columns: int) -> None:
        if columns > MOST_COLUMNS:
            raise Refusal(f"{self.path.name} has over {MOST_COLUMNS:,} columns. Export only those that studies need.")
        if rows > MOST_ROWS or rows * columns > MOST_CELLS:
            raise Refusal(f"{self.path.name} has over {MOST_ROWS:,} rows or {MOST_CELLS:,} cells. Export fewer.")

    def check_empty(self, rows: int) -> None:
        if rows > MOST_EMPTY_ROWS:
            raise Refusal(f"{self.path.name} has over {MOST_EMPTY_ROWS:,} empty rows. Export it again without them.")

    def damaged(self) -> Refusal:
        return Refusal(f"{self.path.name} is a damaged or cut-short {self.format} file. Export or copy it again.")


def locked(path: Path) -> Refusal:
    return Refusal(
        f"{path.name} is password-protected. Open it in its own program, and save a copy without a password."
    )


def names_in(row: Sequence[str], wanted: Collection[str]) -> int:
    return len({name_key(cell[:300]) for cell in row}.intersection(wanted))


def find_header(rows: Sequence[Sequence[str]], wanted: Collection[str]) -> int:
    """The first row that names the most of the wanted columns, or else the first that is about as full as the data."""
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    usual = Counter(count for count in filled if count).most_common(1)[0][0] if any(filled) else 0
    is_data = [any(re.fullmatch(r"\s*[-+]?\d[\d.,]*\s*", cell) for cell in row) for row in rows]
    above_data = is_data.index(True) if any(is_data) else 1
    fullest = max([usual, *filled[:above_data]])
    named = [names_in(row, wanted) if 2 * count >= usual else 0 for row, count in zip(rows, filled, strict=True)]
    if max(named, default=0) >= min(2, len(wanted)) > 0:
        return named.index(max(named))
    return next((at for at, count in enumerate(filled) if count > 0.8 * fullest - 0.5), 0)
