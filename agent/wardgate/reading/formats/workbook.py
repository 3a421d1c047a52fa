"""Excel workbooks."""

import re
import zipfile
import zlib
from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError, PasswordError, SheetTypeEnum

from wardgate.methods.design import suggestion
from wardgate.reading.cells import Cells
from wardgate.reading.formats.source import HEADER_WITHIN, Batch, Source, find_header, locked, names_in
from wardgate.reading.matching import Layout
from wardgate.reading.numbers import TWO_READINGS
from wardgate.study.spelling import plain, tidy
from wardgate_gate.errors import Refusal

MOST_WORKBOOK_BYTES = 200 << 20
MOST_INFLATED_BYTES = 1 << 30
MOST_INFLATION = 100  # times, past the first 10 MB
MOST_SHEET_CELLS = 30_000_000
MOST_SHEETS = 100
CELLS_A_BATCH = 1_000_000
_FILLED_CELL = re.compile(rb"""<(?:\w+:)?c\s[^>]*?\br\s*=\s*["']([A-Za-z]+)(\d{1,12})["'][^>]*(?<!/)>""")


class Workbook(Source):
    format = "Excel"

    def __init__(self, path: Path, layout: Layout, wanted: Collection[str]) -> None:
        super().__init__(path, layout)
        if path.stat().st_size > MOST_WORKBOOK_BYTES:
            raise self._too_large(f"is over {MOST_WORKBOOK_BYTES >> 20} MB")
        try:
            with path.open("rb") as file:
                if file.read(2) == b"PK":
                    self._check_archive(file)
                file.seek(0)
                book = CalamineWorkbook.from_filelike(file)
            self.sheets = [one.name for one in book.sheets_metadata if one.typ == SheetTypeEnum.WorkSheet]
            self._sheet = self._choose(book, wanted)
        except PasswordError:
            raise locked(path) from None
        except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError):
            raise self._unreadable() from None
        self.check_size(self._sheet.height, self._sheet.width)
        top = _top(self._sheet)
        self._header = min(layout.header_row or find_header(top, wanted) + 1, len(top))
        self.columns = [tidy(name) for name in top[self._header - 1]]
        self.layout = layout.replace(sheet=self._sheet.name, header_row=self._header)

    def _unreadable(self) -> Refusal:
        """The old container holds both .xls and any workbook with a password, and the reader blurs their errors."""
        content = self.path.read_bytes()
        if content.startswith(b"PK"):
            return self.damaged()
        if "EncryptedPackage".encode("utf-16-le") in content:
            return locked(self.path)
        return Refusal(
            f"{self.path.name} is damaged, cut short, password-protected or no workbook. "
            "Open it in Excel, and save a copy as .xlsx without a password."
        )

    def _too_large(self, how: str) -> Refusal:
        return Refusal(f"{self.path.name} {how}, too much for a workbook. Save the one table as CSV.")

    def _check_archive(self, file: IO[bytes]) -> None:
        """The reader holds a whole sheet in memory, out to its farthest cell, so both are measured first."""
        with zipfile.ZipFile(file) as archive:
            members = archive.infolist()
            if any(member.flag_bits & 1 for member in members):
                raise locked(self.path)
            if "xl/workbook.xml" not in archive.namelist():
                raise Refusal(
                    f"{self.path.name} is an archive or another document. Unpack it, or save it as .xlsx or CSV."
                )
            inflated = sum(member.file_size for member in members)
            if inflated > min(MOST_INFLATED_BYTES, max(10 << 20, MOST_INFLATION * self.path.stat().st_size)):
                raise self._too_large(
                    f"inflates to over {MOST_INFLATED_BYTES >> 20} MB or {MOST_INFLATION} times its size"
                )
            for member in members:
                with archive.open(member) as part:  # reading it all also proves its stated size
                    self._check_extent(part)

    def _check_extent(self, part: IO[bytes]) -> None:
        rows, columns, rest = 0, 0, b""
        while chunk := part.read(4 << 20):
            if found := _FILLED_CELL.findall(rest + chunk):
                letters, numbers = zip(*found, strict=True)
                rows = max(rows, *map(int, set(numbers)))
                columns = max(columns, *map(_column_number, set(letters)))
                self.check_size(rows, columns)
                if rows * columns > MOST_SHEET_CELLS:
                    raise self._too_large(f"has a sheet that spans over {MOST_SHEET_CELLS:,} cells")
            rest = chunk[-4096:]

    def _choose(self, book: CalamineWorkbook, wanted: Collection[str]) -> CalamineSheet:
        """The analyst's sheet, or else the only one that could be the table."""
        name, names = self.path.name, self.sheets
        if (chosen := self.layout.sheet) is not None:
            names = [one for one in names if plain(one) == plain(chosen)]
            if not names:
                raise Refusal(f"{name} has no sheet {chosen!r} (--sheet). {suggestion(chosen, self.sheets)}")
        if len(names) > MOST_SHEETS:
            raise Refusal(f"{name} has over {MOST_SHEETS} sheets. Say which to read (--sheet).")
        likely: dict[str, int] = {}
        sheet = None
        for one in names:
            sheet = _load(book, one)
            if sheet.height:
                likely[one] = max(names_in(row, wanted) for row in _top(sheet))
        if not likely or not sheet:
            raise Refusal(f"{name} is empty{f' in sheet {chosen!r}' * bool(chosen)}. Export the table again.")
        best = [one for one, count in likely.items() if 2 * count >= max(likely.values())]
        if len(best) > 1:
            raise SeveralSheets(name, best)
        return sheet if sheet.name == best[0] else _load(book, best[0])

    def batches(self) -> Iterator[Batch]:
        rows, first = islice(_rows(self._sheet), self._header, None), self._header + 1
        while block := list(islice(rows, CELLS_A_BATCH // len(self.columns))):
            columns = [Cells.of(pa.array(map(_text, cells), pa.string())) for cells in zip(*block, strict=True)]
            yield Batch(columns, first + np.arange(len(block)), min(first / (self._sheet.total_height + 1), 1))
            first += len(block)

    def spacers(self, blank: list[int]) -> set[int]:
        return set(blank) if len(self.columns) > 2 else set()


class SeveralSheets(Refusal):
    """A window offers these as a choice."""

    def __init__(self, file: str, sheets: list[str]) -> None:
        listed = ", ".join(map(repr, sheets[:10]))
        super().__init__(f"{file} has several sheets that could be the table: {listed}. Choose one (--sheet).")
        self.sheets = sheets


def _load(book: CalamineWorkbook, name: str) -> CalamineSheet:
    return book.get_sheet_by_name(name, load_merged_cells=False)


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters.upper()[:8])))


def _rows(sheet: CalamineSheet) -> Iterator[list[Any]]:
    """From the sheet's first row."""
    return sheet.iter_rows(preserve_errors=True)


def _top(sheet: CalamineSheet) -> list[list[str]]:
    return [list(map(_text, row)) for row in islice(_rows(sheet), HEADER_WITHIN)]


def _text(value: object) -> str:
    if isinstance(value, float):
        if value.is_integer() and abs(value) < 1e15:
            return str(int(value))
        text = f"{value:.15g}"  # all that Excel shows
        return f"{text}0" if text[-4:-3] == "." and re.fullmatch(TWO_READINGS, text) else text
    return value.value if isinstance(value, CellError) else str(value)
