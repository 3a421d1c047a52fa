"""A first look at a file, for the analyst to match it by."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from wardgate.reading.cells import Cells
from wardgate.reading.matching import Layout, Matching
from wardgate.reading.request import Request
from wardgate.reading.table import Table
from wardgate.study.schema import Study

PREVIEW_ROWS = 50
MAX_VALUES = 300


@dataclass(frozen=True, eq=False)
class Preview:
    table: Table

    @property
    def layout(self) -> Layout:
        """With the sheet, encoding, separator and header row that were found."""
        return self.table.source.layout

    @property
    def sheets(self) -> list[str]:
        return self.table.source.sheets

    @property
    def columns(self) -> list[str]:
        return self.table.columns

    @property
    def rows(self) -> list[tuple[str, ...]]:
        return self.table.sample.texts(slice(PREVIEW_ROWS))

    def cells(self, column: str) -> Cells:
        return self.table.sample.columns[self.columns.index(column)]

    def labels(self, column: str) -> dict[str, str]:
        return self.table.source.labels.get(column, {})

    def values(self, column: str) -> dict[str, int]:
        """The commonest texts in the file's first few megabytes, with their counts."""
        cells = self.cells(column).take()
        counts = np.bincount(cells.index)
        return {cells.texts[at].as_py(): int(counts[at]) for at in np.argsort(-counts, kind="stable")[:MAX_VALUES]}


def preview(path: Path, study: Study | None = None, matching: Matching | None = None) -> Preview:
    """A workbook that leaves the choice of sheet open raises SeveralSheets, which lists them."""
    request = Request(study.variables if study else {}, matching or Matching(), study.patient if study else None)
    table = request.open(path)
    _ = table.sample  # refuses an empty table now
    table.close()
    return Preview(table)
