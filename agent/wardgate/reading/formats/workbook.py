"""Excel and OpenDocument workbooks."""

import io
import re
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile, ZipFile

import numpy as np
import pyarrow as pa
import python_calamine as calamine
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook

from wardgate.reading.cells import UNCALCULATED, Cells
from wardgate.reading.formats.display import displayed
from wardgate.reading.formats.header import HEADER_WITHIN, find_header, header_names, names_in
from wardgate.reading.formats.markup import Markup, Merge, check_extent, ods_markup, xlsx_markup
from wardgate.reading.formats.source import Batch, SeveralSheets, Source, locked
from wardgate.reading.matching import Layout, NeedsSetting
from wardgate.reading.numbers import TWO_READINGS
from wardgate_gate.errors import Refusal

MAX_WORKBOOK_BYTES = 200 << 20
MAX_INFLATED_BYTES = 1 << 30
MAX_INFLATION = 100  # times, past the first 10 MB
MAX_SHEET_CELLS = 30_000_000
MAX_SHEETS = 100
CELLS_A_BATCH = 1_000_000
_TWO_READINGS = re.compile(TWO_READINGS)


class Workbook(Source):
    format = "Excel"

    def __init__(self, path: Path, layout: Layout, wanted: Collection[str]) -> None:
        super().__init__(path, layout)
        if path.stat().st_size > MAX_WORKBOOK_BYTES:
            raise self._too_large(f"is over {MAX_WORKBOOK_BYTES >> 20} MB")
        try:
            with path.open("rb") as file:
                if file.read(2) == b"PK":
                    self._open_archive(file, wanted)
                else:
                    self._sheet = self._choose(_book(file), wanted, merged=True)
                    self._markup = Markup(merges=self._sheet.merged_cell_ranges)
        except calamine.PasswordError:
            raise locked(path) from None
        except (CalamineError, BadZipFile, zlib.error, EOFError, NotImplementedError, ParseError, KeyError, ValueError):
            raise self._unreadable() from None
        self.check_size(self._sheet.height, self._sheet.width)
        self._header = HEADER_WITHIN  # until it is found, nothing counts as data
        top = [list(map(_text, row)) for row in islice(self._rows(), HEADER_WITHIN)]
        header = find_header(top, wanted, layout.header_row)
        if header is None:
            raise self.no_header()
        self.columns = header_names(top, header, wanted)
        while top[header + 1 : header + 2] == [top[header]]:  # the header's cells are merged down
            header += 1
        self._header = header + 1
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

    def _open_archive(self, file: IO[bytes], wanted: Collection[str]) -> None:
        with ZipFile(file) as archive:
            is_ods = self._check_archive(archive)
            markups = ods_markup(archive, self._check_extent) if is_ods else {}
            try:
                book = _book(file)
            except CalamineError:  # it is stricter about the container than Excel is
                book = _book(_repacked(archive))
            self._sheet = self._choose(book, wanted, merged=not is_ods)
            if is_ods:
                self._markup = markups[self._sheet.name]
            else:
                self._markup = xlsx_markup(archive, self._sheet.name)
                self._markup.merges = self._sheet.merged_cell_ranges

    def _check_archive(self, archive: ZipFile) -> bool:
        """Whether it is OpenDocument. A whole sheet is held in memory, so its size is measured first."""
        members, names = archive.infolist(), archive.namelist()
        if any(member.flag_bits & 1 for member in members):
            raise locked(self.path)
        inflated = sum(member.file_size for member in members)
        is_ods = {"mimetype", "content.xml", "META-INF/manifest.xml"}.issubset(names)
        if not is_ods and not any(re.search(r"workbook\d*\.(xml|bin)$", name, re.IGNORECASE) for name in names):
            raise Refusal(f"{self.path.name} is an archive or another document. Unpack it, or save it as .xlsx or CSV.")
        if inflated > min(MAX_INFLATED_BYTES, max(10 << 20, MAX_INFLATION * self.path.stat().st_size)):
            raise self._too_large(f"inflates to over {MAX_INFLATED_BYTES >> 20} MB or {MAX_INFLATION} times its size")
        if is_ods and b"encryption-data" in archive.read("META-INF/manifest.xml"):
            raise locked(self.path)
        if is_ods and b"spreadsheet" not in archive.read("mimetype"):
            raise Refusal(f"{self.path.name} is a document, and no workbook. Save its table as .ods or CSV.")
        for member in members:
            with archive.open(member) as part:
                check_extent(member.filename, part, self._check_extent)
        return is_ods

    def _check_extent(self, rows: int, columns: int) -> None:
        self.check_size(rows, columns)
        if rows * columns > MAX_SHEET_CELLS:
            raise self._too_large(f"has a sheet that spans over {MAX_SHEET_CELLS:,} cells")

    def _choose(self, book: CalamineWorkbook, wanted: Collection[str], merged: bool) -> CalamineSheet:
        """The analyst's sheet, or else the only visible one that could be the table."""
        sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == calamine.SheetTypeEnum.WorkSheet]
        name, self.sheets = self.path.name, [sheet.name for sheet in sheets]
        visible = [sheet.name for sheet in sheets if sheet.visible == calamine.SheetVisibleEnum.Visible]
        names = visible if self.layout.sheet is None else [self.chosen_sheet()]
        if len(names) > MAX_SHEETS:
            raise NeedsSetting(f"{name} has over {MAX_SHEETS} sheets. Say which to read.", "sheet")
        likely: dict[str, int] = {}
        sheet = None
        for title in names:
            sheet = book.get_sheet_by_name(title, load_merged_cells=merged)
            if sheet.height:
                top = islice(sheet.iter_rows(), HEADER_WITHIN)
                likely[title] = max(names_in(list(map(str, row)), wanted) for row in top)
        if not likely and self.layout.sheet is None and visible != self.sheets:
            raise SeveralSheets(f"The visible sheets of {name} are empty, and it has hidden ones", self.sheets)
        if not likely or not sheet:
            where = f" in sheet {self.layout.sheet!r}" if self.layout.sheet else ""
            raise Refusal(f"{name} is empty{where}. Export the table again.")
        best = [title for title, count in likely.items() if 2 * count >= max(likely.values())]
        if len(best) > 1:
            raise SeveralSheets(f"{name} has several sheets that could be the table", best)
        return sheet if sheet.name == best[0] else book.get_sheet_by_name(best[0], load_merged_cells=merged)

    def _rows(self) -> Iterator[list[Any]]:
        """From the sheet's first row, as its cells are displayed and merged."""
        left, (bottom, _) = (self._sheet.start or (0, 0))[1], self._sheet.end or (0, 0)
        starting: dict[int, list[Merge]] = defaultdict(list)
        for merge in self._markup.merges:
            starting[merge[0][0]].append(merge)
        # Rows of nothing but uncalculated formulas lie beyond what calamine saw.
        last = max((row for row, marks in self._markup.marks.items() if "=" in marks.values()), default=0)
        beyond = ([""] * self._sheet.width for _ in range(bottom, last))
        filling: dict[int, tuple[int, Any]] = {}  # by column: a merged cell's last row, and its value
        for number, row in enumerate(chain[list[Any]](self._sheet.iter_rows(preserve_errors=True), beyond)):
            self._apply_marks(number, row, left)
            for (_, first), (last_row, last_column) in starting.get(number, ()):
                at = first - left
                if 0 <= at < len(row):
                    # A title, a heading over columns or a note is merged across, and is no value of those columns.
                    end = min(last_column - left + 1, len(row)) if number >= self._header and at > 0 else at + 1
                    filling |= dict.fromkeys(range(at, end), (last_row, row[at]))
            filling = {at: (last_row, value) for at, (last_row, value) in filling.items() if last_row >= number}
            for at, (_, value) in filling.items():
                row[at] = value
            yield row

    def _apply_marks(self, number: int, row: list[Any], left: int) -> None:
        for column, mark in self._markup.marks.get(number, {}).items():
            at = column - left
            if not 0 <= at < len(row):
                continue
            if mark == "=":
                row[at] = UNCALCULATED if number >= self._header and self.is_used(at) else ""
            elif type(row[at]) in (int, float) and at != self.identifier:
                row[at] = displayed(row[at], mark)

    def batches(self) -> Iterator[Batch]:
        rows, first = islice(self._rows(), self._header, None), self._header + 1
        while block := list(islice(rows, CELLS_A_BATCH // len(self.columns))):
            columns = [Cells.of(pa.array(map(_text, cells), pa.string())) for cells in zip(*block, strict=True)]
            yield Batch(columns, first + np.arange(len(block)), min(first / (self._sheet.total_height + 1), 1))
            first += len(block)

    def spacers(self, blank: list[int]) -> set[int]:
        return set(blank) if len(self.columns) > 2 else set()


def _book(file: IO[bytes]) -> CalamineWorkbook:
    file.seek(0)
    return CalamineWorkbook.from_filelike(file)


def _repacked(archive: ZipFile) -> IO[bytes]:
    file = io.BytesIO()
    with ZipFile(file, "w") as copy:
        for name in dict.fromkeys(archive.namelist()):
            copy.writestr(name, archive.read(name))
    return file


def _text(value: object) -> str:
    if isinstance(value, float):
        if value.is_integer() and abs(value) < 1e15:
            return str(int(value))
        text = f"{value:.15g}"  # all that Excel shows
        return f"{text}0" if _TWO_READINGS.fullmatch(text) else text  # so that 1.234 cannot pass for thousands
    return value.value if isinstance(value, calamine.CellError) else str(value)
