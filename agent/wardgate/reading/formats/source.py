"""What every format provides, and the limits that all keep to."""

from collections.abc import Collection, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wardgate.reading.cells import Cells
from wardgate.reading.matching import Layout, NeedsSetting
from wardgate.study.design import suggestion
from wardgate.study.spelling import plain
from wardgate_gate.arrays import Array
from wardgate_gate.errors import Refusal

MAX_BYTES = 8 << 30
MAX_ROWS = 20_000_000
MAX_EMPTY_ROWS = 1_100_000  # a whole sheet's
MAX_COLUMNS = 2000
MAX_CELLS = 1_000_000_000
T = TypeVar("T")


@dataclass(frozen=True)
class Batch:
    columns: list[Cells]
    rows: Array  # their numbers, as a spreadsheet or the format's own program shows them
    done: float  # the share of the file read so far
    last: bool = False

    def take(self, rows: Array) -> "Batch":
        return Batch([cells.take(rows) for cells in self.columns], self.rows[rows], self.done)

    def texts(self, rows: Array | slice) -> list[tuple[str, ...]]:
        return list(zip(*(cells.texts.take(cells.index[rows]).to_pylist() for cells in self.columns), strict=True))

    def blank_in(self, columns: list[Cells]) -> Array:
        """The positions of the rows that are blank in all of these columns."""
        rows = np.arange(len(self.rows))
        for cells in columns:
            if len(rows):
                rows = rows[cells.blank[cells.index[rows]]]
        return rows


def read_ahead(items: Iterator[T]) -> Generator[T, None, None]:
    """The next item is made on another thread while the caller works on this one."""
    with ThreadPoolExecutor(1) as thread:
        item = next(items, None)
        while item is not None:
            following = thread.submit(lambda: next(items, None))
            yield item
            item = following.result()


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
        self.exact_below: dict[int, float] = {}  # by column: where its storage starts to round whole numbers
        self.has_row_names = False  # in a first column that the header does not count
        # Set before the first batch is read.
        self.used: Collection[int] | None = None  # the columns that matter; by default, all
        self.identifier = -1  # the patient's column, which is read as stored, whatever its display

    def is_used(self, column: int) -> bool:
        return self.used is None or column in self.used

    def unreadable(self, column: int, rows: Array, refusal: Refusal) -> Cells:
        """A column that cannot be read stops only a study that uses it. Its cells differ, so no row seems a copy."""
        if self.used is not None and column in self.used:
            raise refusal from None
        return Cells.of(pc.binary_join_element_wise("(unreadable", pa.array(rows).cast(pa.string()), ")", " "))

    def chosen_sheet(self) -> str:
        chosen = self.layout.sheet or ""
        for sheet in self.sheets:
            if plain(sheet) == plain(chosen):
                return sheet
        raise NeedsSetting(f"{self.path.name} has no sheet {chosen!r}. {suggestion(chosen, self.sheets)}", "sheet")

    def batches(self) -> Iterator[Batch]:
        raise NotImplementedError

    def spacers(self, blank: list[int]) -> set[int]:
        """Which of these rows without any value are only layout, and not a patient of whom nothing is known."""
        return set()

    def check_size(self, rows: int, columns: int) -> None:
        if columns > MAX_COLUMNS:
            raise Refusal(f"{self.path.name} has over {MAX_COLUMNS:,} columns. Export only those that studies need.")
        if rows > MAX_ROWS or rows * columns > MAX_CELLS:
            raise Refusal(f"{self.path.name} has over {MAX_ROWS:,} rows or {MAX_CELLS:,} cells. Export fewer.")

    def check_empty(self, rows: int) -> None:
        if rows > MAX_EMPTY_ROWS:
            raise Refusal(f"{self.path.name} has over {MAX_EMPTY_ROWS:,} empty rows. Export it again without them.")

    def no_header(self) -> Refusal:
        cause = f"{self.path.name} seems to start with data, and to have no row that names its columns."
        return NeedsSetting(f"{cause} Add one, or give the header's row.", "header_row")

    def damaged(self) -> Refusal:
        return Refusal(f"{self.path.name} is a damaged or cut-short {self.format} file. Export or copy it again.")


def locked(path: Path) -> Refusal:
    return Refusal(
        f"{path.name} is password-protected. Open it in its own program, and save a copy without a password."
    )


class SeveralSheets(NeedsSetting):
    """A window offers these as a choice."""

    def __init__(self, cause: str, sheets: list[str]) -> None:
        super().__init__(f"{cause}: {', '.join(map(repr, sheets[:10]))}. Choose one.", "sheet")
        self.sheets = sheets
