"""CSV, TSV and their kin."""

import csv
import io
import math
import re
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from charset_normalizer import from_bytes

from wardgate.reading.cells import Cells
from wardgate.reading.formats.blocks import parsed_blocks, whole_rows
from wardgate.reading.formats.header import HEADER_WITHIN, find_header, header_names, names_in
from wardgate.reading.formats.source import MAX_EMPTY_ROWS, Batch, Source
from wardgate.reading.matching import Layout, NeedsSetting
from wardgate.reading.texts import bytes_of, flags, tidy_all
from wardgate.study.spelling import PADDING
from wardgate_gate.arrays import Array
from wardgate_gate.errors import Refusal

SEPARATORS = ",;\t|"
# The old code pages cannot be told apart from a few accented letters, so any other has to be named.
ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
HEAD_BYTES = 1 << 20
BLOCK_BYTES = 8 << 20
MAX_BROKEN_ROWS = 10_000
csv.field_size_limit(BLOCK_BYTES)


@dataclass(frozen=True)
class _Reading:
    """The top of the file under one separator."""

    separator: str
    rows: list[list[str]]
    last_lines: list[int]
    header: int

    @classmethod
    def of(cls, text: str, separator: str, header_row: int | None, wanted: Collection[str]) -> "_Reading":
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator)
        top = [(row, reader.line_num) for row in islice(reader, HEADER_WITHIN + 20)]
        rows = [row for row, _ in top]
        header = min(header_row, len(rows)) - 1 if header_row else find_header(rows, wanted) or 0
        return cls(separator, rows, [line for _, line in top], header)

    @property
    def names(self) -> list[str]:
        return self.rows[self.header]

    @property
    def data(self) -> list[list[str]]:
        return [row for row in self.rows[self.header + 1 :] if "".join(row).strip(PADDING)]

    @property
    def width(self) -> int:
        """The header's, but for a separator that ends only the header, or only the data rows."""
        usual = Counter(map(len, self.data)).most_common(1)[0][0] if self.data else len(self.names)
        spare = self.names[usual:] + [cell for row in self.data if len(row) == usual for cell in row[len(self.names) :]]
        return len(self.names) if "".join(spare).strip() else usual

    def has_row_names(self, lines: list[str]) -> bool:
        """R starts each row with its name, which is quoted or a rising number, and leaves that out of the header."""
        names = [row[0] for row in self.data]
        if self.width != len(self.names) or {len(row) for row in self.data} != {self.width + 1}:
            return False
        if lines[self.last_lines[self.header]].startswith('"'):
            return len(set(names)) == len(names)
        numbers = [int(name) for name in names if re.fullmatch("[0-9]{1,9}", name)]
        return self.separator in "\t " and len(numbers) == len(names) and numbers == sorted(set(numbers))

    def merit(self, wanted: Collection[str]) -> tuple[float, ...]:
        width, data = self.width, self.data
        regular = sum(len(row) == width for row in data) / max(len(data), 1)
        return names_in(self.names, wanted), width > 1, round(regular, 1), -self.header, width


def _encoding_of(head: bytes) -> str | None:
    """The first that fits. The library's ranking is left aside: it can put a code page above valid UTF-8."""
    fitting = from_bytes(head, cp_isolation=ENCODINGS, threshold=math.inf, preemptive_behaviour=False)
    return min((name for match in fitting for name in match.could_be_from_charset), key=ENCODINGS.index, default=None)


def _has_stray_quotes(lines: list[str], separator: str, width: int) -> bool:
    """Ditto or inch marks: some line leaves a quotation open, and yet every line is a whole row by itself."""
    whole_rows = all(line.count(separator) == width - 1 for line in lines if line.strip())
    return whole_rows and any(line.count('"') % 2 for line in lines)


def _cells(column: Any, used: bool) -> Cells:
    encoded = pa.types.is_dictionary(column.type)
    texts = column.dictionary if encoded else column
    if bytes_of(texts)[0].max(initial=0) > 127:
        try:
            texts.validate(full=True)
        except pa.ArrowInvalid:
            if used:
                raise
            texts = pa.array([raw.decode(errors="replace") for raw in texts.view(pa.binary()).to_pylist()])
    return Cells(tidy_all(texts), column.indices.to_numpy().astype(np.intp) if encoded else np.arange(len(texts)))


class Delimited(Source):
    format = "text"

    def __init__(self, path: Path, layout: Layout, wanted: Collection[str]) -> None:
        super().__init__(path, layout)
        text, self._encoding = self._head()
        declared = re.match(r'"?sep=([,;\t|])"?\r?\n', text, re.IGNORECASE)
        usual = " " if re.match(r'("[^"\n]*" )+"[^"\n]*"\r?\n', text) else SEPARATORS  # R's default
        separators = layout.separator or (declared[1] if declared else usual)
        present = [separator for separator in separators if separator in text or separator == separators[0]]
        readings = [_Reading.of(text, separator, layout.header_row, wanted) for separator in present]
        top = max(readings, key=lambda reading: reading.merit(wanted))
        self.check_size(0, len(top.names))
        names, lines = header_names(top.rows, self.find_header(top.rows, wanted), wanted), re.split("\r\n?|\n", text)
        self.has_row_names = top.has_row_names(lines)
        self.columns = ["", *names] if self.has_row_names else (names + [""] * top.width)[: max(top.width, 1)]
        below = lines[top.last_lines[top.header] : -1 if path.stat().st_size > HEAD_BYTES else None]
        self._quoted = layout.quotes == "enclose" or not (
            layout.quotes or _has_stray_quotes(below, top.separator, len(self.columns))
        )
        self.layout = layout.replace(encoding=self._encoding, separator=top.separator, header_row=top.header + 1)
        self.usual_mark = "." if top.separator == "," else None
        self._separator, self._header_lines = top.separator, top.last_lines[top.header]
        self._skipped: list[int] = []
        self._before = self._unseen = 0  # rows above the last reader's first, and those of them that it never saw
        # Finding the distinct texts pays only where they repeat.
        whole = [row for row in top.data if len(row) == len(self.columns)]
        self._varied = {at for at, texts in enumerate(zip(*whole, strict=True)) if len(set(texts)) == len(whole) > 99}

    def _head(self) -> tuple[str, str]:
        with self.path.open("rb") as file:
            head = file.read(HEAD_BYTES)
        whole_letters = head.rstrip(bytes(range(128, 256))) if len(head) == HEAD_BYTES else head
        encoding = self.layout.encoding or _encoding_of(whole_letters)
        text = head.decode(encoding, "replace").removeprefix("\ufeff") if encoding else ""
        controls = len(re.findall("[\x01-\x08\x0e-\x19]|\0[^\0]\0[^\0]\0", text[:10_000]))
        if not encoding or controls > len(text[:10_000]) / 100:
            raise NeedsSetting(
                f"{self.path.name} is not a table that Wardgate can read, or its encoding is unusual. "
                "Choose a CSV, Excel, Parquet, SAS, SPSS or Stata file, or give the encoding.",
                "encoding",
            )
        if not text.strip(PADDING + SEPARATORS):
            raise Refusal(f"{self.path.name} is empty. Export the table again.")
        if re.match(r"\s*(<(\?xml|!doctype|html|table)|[\[{]\s*[\[{\"])", text, re.IGNORECASE):
            raise Refusal(f"{self.path.name} holds a web page, XML or JSON. Save the table as CSV or .xlsx.")
        return text, encoding

    def batches(self) -> Iterator[Batch]:
        """Blocks are parsed side by side while all is well. One reader takes the rest, and numbers its faults."""
        size, start, self._before = self.path.stat().st_size, 0, self._header_lines
        self.broken, self._skipped = [], []
        if self.layout.encoding in ("utf-8", "cp1252"):
            cut = partial(whole_rows, separator=self._separator, quoted=self._quoted)
            with self.path.open("rb") as file, suppress(pa.ArrowInvalid, UnicodeError, Refusal):
                for columns, end in parsed_blocks(file, BLOCK_BYTES, cut, self._parse):
                    count = len(columns[0].index)
                    yield Batch(columns, self._before + 1 + np.arange(count), end / size)
                    start, self._before = end, self._before + count
        self._unseen, count = self._before if start else 0, 0
        try:
            with pa.OSFile(str(self.path)) as file:
                file.seek(start)
                with self._reader(file, start == 0, self._note, BLOCK_BYTES) as reader:
                    for blocks, batch in enumerate(reader, 1):
                        rows, count = self._numbers(count, len(batch)), count + len(batch)
                        yield Batch(self._columns(batch, rows), rows, min((start + blocks * BLOCK_BYTES) / size, 1))
        except (pa.ArrowInvalid, UnicodeError) as error:
            if start < size:
                self._refuse_unless_empty(error)

    def _parse(self, block: memoryview, first: bool) -> list[Cells]:
        with self._reader(pa.BufferReader(block), first, None, 3 * BLOCK_BYTES) as reader:  # room for it as UTF-8
            batches = list(reader)
        if len(batches) != 1:
            raise pa.ArrowInvalid("the block is not one batch of rows")
        return self._columns(batches[0], np.arange(len(batches[0])))

    def _columns(self, batch: Any, rows: Array) -> list[Cells]:
        if self._quoted and not self.layout.quotes:
            self._check_quotes(batch.columns, rows)
        return [_cells(column, self.is_used(at)) for at, column in enumerate(batch.columns)]

    def _reader(self, file: Any, first: bool, on_broken_row: Any, block_bytes: int) -> Any:
        names = [str(at) for at in range(len(self.columns))]
        repeating = pa.dictionary(pa.int32(), pa.string())
        types = {name: pa.string() if int(name) in self._varied else repeating for name in names}
        return pyarrow.csv.open_csv(
            file,
            pyarrow.csv.ReadOptions(
                use_threads=False,  # or a broken row would have no number
                block_size=block_bytes,
                skip_rows=self._header_lines if first else 0,
                column_names=names,
                encoding=self.layout.encoding,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self._separator,
                quote_char='"' if self._quoted else False,
                newlines_in_values=self._quoted,
                ignore_empty_lines=False,
                invalid_row_handler=on_broken_row,
            ),
            pyarrow.csv.ConvertOptions(column_types=types, check_utf8=False),
        )

    def _note(self, row: Any) -> str:
        self._skipped.append(number := self._unseen + row.number)
        if row.text.strip(PADDING + self._separator + "\x1a"):
            self.broken.append((number, row.text[:200]))
            if re.search("[\r\n]", row.text.strip()) and (row.text.count('"') % 2 or not self.layout.quotes):
                return "error"  # leaving this one out would take other rows with it
        return "skip" if len(self.broken) <= MAX_BROKEN_ROWS and len(self._skipped) <= MAX_EMPTY_ROWS else "error"

    def _numbers(self, before: int, count: int) -> Array:
        """The next rows' numbers, stepping over the skipped ones."""
        rows = np.arange(count) + before + self._before + 1
        return rows + np.searchsorted(np.array(self._skipped) - np.arange(len(self._skipped)), rows, side="right")

    def _check_quotes(self, columns: list[Any], rows: Array) -> None:
        """A stray quotation mark makes one cell of the rest of its row and the start of a later one."""
        cell, separator = rf"[^\r\n{re.escape(self._separator)}]*", re.escape(self._separator)

        def cells(count: int) -> str:
            return rf"(?:{cell}{separator}){{{count - 1}}}{cell}" if count <= 50 else rf"(?:{cell}{separator}){{49}}.*"

        for at, column in enumerate(columns):
            encoded = pa.types.is_dictionary(column.type)
            texts = column.dictionary if encoded else column
            if bytes_of(texts)[0].min(initial=255) > ord("\r"):
                continue
            start = r"\s*\d" if len(columns) <= 3 else ""  # in so few columns, a note's own commas could pass for cells
            pattern = (
                rf"^{cells(len(columns) - at)}[\r\n]+{start}(?:{cells(len(columns))}(?:[\r\n]|$)|{cells(at + 1)}$)"
            )
            found = flags(pc.match_substring_regex(texts.view(pa.binary()), pattern))
            if found.any():
                raise self._unclosed(rows[found[column.indices.to_numpy()] if encoded else found][0])

    def _unclosed(self, row: int) -> Refusal:
        return NeedsSetting(
            f"In {self.path.name}, a quotation mark in row {row} is never closed in that row, and would join it to "
            "the next. Correct it, or say whether quotation marks enclose cells or are ordinary text.",
            "quotes",
        )

    def _refuse_unless_empty(self, error: Exception) -> None:
        name = self.path.name
        self.check_empty(len(self._skipped))
        if isinstance(error, UnicodeError) or "UTF8" in str(error):
            raise NeedsSetting(
                f"{name} is not {self.layout.encoding} throughout, or is cut short. "
                "Give its encoding, such as cp1252, or save it again as UTF-8.",
                "encoding",
            ) from None
        if len(self.broken) > MAX_BROKEN_ROWS:
            raise NeedsSetting(
                f"In {name}, over {MAX_BROKEN_ROWS:,} rows do not have the header's {len(self.columns)} cells, from "
                f"row {self.broken[0][0]}. Give the separator or the header's row.",
                "separator",
                "header_row",
            ) from None
        if self.broken and "Expected" in str(error):
            raise self._unclosed(self.broken[-1][0]) from None
        if not re.search("Empty CSV|Could not skip", str(error)) or self.path.stat().st_size > BLOCK_BYTES:
            raise Refusal(
                f"{name} has a row of over {BLOCK_BYTES >> 20} MB, or a quotation mark that is never closed. "
                "Export the table again."
            ) from None

    def spacers(self, blank: list[int]) -> set[int]:
        with self.path.open(encoding=self._encoding, errors="replace", newline="") as file:
            rows = enumerate(csv.reader(file, delimiter=self._separator, quotechar='"' if self._quoted else None), 1)
            return {number for number, row in islice(rows, blank[-1]) if not row}.intersection(blank)
