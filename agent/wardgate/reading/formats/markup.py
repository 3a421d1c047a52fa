"""What a workbook's XML knows, and calamine does not pass on: displays, formulas without values, and extent."""

import posixpath
import re
import struct
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import IO, Literal
from xml.etree.ElementTree import Element, fromstring, iterparse
from zipfile import ZipFile

from wardgate.reading.formats.display import Display, excel_display

Merge = tuple[tuple[int, int], tuple[int, int]]  # the first and last cell, as row and column from 0
CheckExtent = Callable[[int, int], None]

_FILLED_CELL = re.compile(rb"""<(?:\w+:)?c\s[^>]*?\br\s*=\s*["']([A-Za-z]+)(\d{1,12})["'][^>]*(?<!/)>""")
_BINARY_EXTENT = re.compile(rb"\x94\x01\x10(.{16})", re.DOTALL)  # the record BrtWsDim
_BUILT_IN = {"9": "0%", "10": "0.00%"}


@dataclass
class Markup:
    """Of one sheet. The mark "=" is a formula with no stored value."""

    marks: dict[int, dict[int, Display | Literal["="]]] = field(default_factory=lambda: defaultdict(dict))
    merges: list[Merge] = field(default_factory=list)


def check_extent(name: str, part: IO[bytes], check: CheckExtent) -> None:
    """Reading it all also proves its stated size."""
    rows, columns, rest = 0, 0, b""
    while chunk := part.read(4 << 20):
        stated = _BINARY_EXTENT.search(chunk[:500])
        if stated and not rest and re.search(r"sheet\d*\.bin$", name):
            _, last_row, _, last_column = struct.unpack("<4I", stated[1])
            check(last_row + 1, last_column + 1)
        cells = _FILLED_CELL.findall(rest + chunk)
        if cells:
            letters, numbers = zip(*cells, strict=True)
            rows = max(rows, *map(int, set(numbers)))
            columns = max(columns, *(_column_number(column.decode()) for column in set(letters)))
            check(rows, columns)
        rest = chunk[-4096:]


def _column_number(letters: str) -> int:
    return sum((ord(letter) - 64) * 26**place for place, letter in enumerate(reversed(letters.upper()[:8])))


def _local(name: str) -> str:
    return name.rpartition("}")[2]


def _attributes(element: Element) -> dict[str, str]:
    return {_local(key): value for key, value in element.items()}


def _elements(part: IO[bytes], *names: str) -> Iterator[Element]:
    for _, element in iterparse(part):
        if _local(element.tag) in names:
            yield element
            element.clear()


def xlsx_markup(archive: ZipFile, sheet: str) -> Markup:
    parts = {"/" + name.replace("\\", "/").lower(): name for name in archive.namelist()}
    main = min((part for part in parts if re.search(r"/workbook\d*\.xml$", part)), key=len, default="")
    if not main:  # as in .xlsb
        return Markup()
    folder, file = posixpath.split(main)
    book, linked, displays = fromstring(archive.read(parts[main])), {}, {}
    for link in fromstring(archive.read(parts[posixpath.join(folder, "_rels", f"{file}.rels")])):
        target = linked[link.get("Id")] = posixpath.normpath(posixpath.join(folder, link.get("Target", "").lower()))
        if link.get("Type", "").endswith("/styles") and target in parts:
            displays = _displays(fromstring(archive.read(parts[target])))
    ids = {entry.get("name"): _attributes(entry).get("id") for entry in book.iterfind(".//{*}sheet")}
    name = parts[linked[ids[sheet]]]
    markup, row = Markup(), -1
    if not displays and not re.search(rb"[<:]f[ >/]", archive.read(name)):
        return markup
    zeros, calculated = [], False
    with archive.open(name) as part:
        for cells in _elements(part, "row"):
            row, column = int(cells.get("r", row + 2)) - 1, -1
            for cell in cells:
                column = _column_number(cell.attrib["r"].rstrip("0123456789")) - 1 if cell.get("r") else column + 1
                if cell.get("s", "0") in displays:
                    markup.marks[row][column] = displays[cell.get("s", "0")]
                if len(cell) and _local(cell[0].tag) == "f":
                    value = cell.findtext("{*}v")
                    if value is None or (not value and cell.get("t") != "str"):
                        markup.marks[row][column] = "="
                    elif value == "0":
                        zeros.append((row, column))
                    else:
                        calculated = True
    # Some programs store 0 for every formula, and ask Excel to calculate them on opening.
    if not calculated and any(element.get("fullCalcOnLoad") in ("1", "true") for element in book):
        for row, column in zeros:
            markup.marks[row][column] = "="
    return markup


def _displays(styles: Element) -> dict[str, Display]:
    """By the number of the cell's style."""
    own = styles.iterfind("{*}numFmts/{*}numFmt")
    codes = _BUILT_IN | {element.get("numFmtId", ""): element.get("formatCode", "") for element in own}
    found = (excel_display(codes.get(style.get("numFmtId", ""), "")) for style in styles.iterfind("{*}cellXfs/{*}xf"))
    return {str(at): display for at, display in enumerate(found) if display}


def ods_markup(archive: ZipFile, check: CheckExtent) -> dict[str, Markup]:
    """Of every sheet. Rows and cells that are alike are written once, with a count."""
    sheets, markup, row, width = {}, Markup(), 0, 0
    with archive.open("content.xml") as part:
        for element in _elements(part, "table-row", "table"):
            if _local(element.tag) == "table":
                sheets[_attributes(element).get("name", "")], markup, row, width = markup, Markup(), 0, 0
                continue
            rows, column = int(_attributes(element).get("number-rows-repeated", 1)), 0
            for cell in element:
                stated = _attributes(cell)
                columns = int(stated.get("number-columns-repeated", 1))
                if "value-type" in stated or "formula" in stated:
                    width, mark = max(width, column + columns), _ods_mark(stated, "".join(cell.itertext()))
                    check(row + rows, width)
                    if mark:
                        for at in range(row, row + rows):
                            markup.marks[at].update(dict.fromkeys(range(column, column + columns), mark))
                    down, across = (int(stated.get(f"number-{way}-spanned", 1)) - 1 for way in ("rows", "columns"))
                    if down or across:
                        markup.merges.append(((row, column), (row + down, column + across)))
                column += columns
            row += rows
    return sheets


def _ods_mark(stated: dict[str, str], text: str) -> Display | Literal["="] | None:
    if "value-type" not in stated:
        return "="
    if stated["value-type"] == "percentage":
        return "%"
    return len(text) if re.fullmatch(r"0\d+", text) else None
