"""CSV, TSV and their kin."""

import csv
import io
import math
import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from charset_normalizer import from_bytes

from wardgate.reading.cells import Cells
from wardgate.reading.formats.source import HEADER_WITHIN, MOST_EMPTY_ROWS, Batch, Source, find_header, names_in
from wardgate.reading.matching import Layout
from wardgate.reading.texts import bytes_of, flags, tidy_all
from wardgate.study.spelling import PADDING, tidy
from wardgate_gate.arrays import Array
from wardgate_gate.errors import Refusal

SEPARATORS = ",;\t|"
# The old code pages cannot be told apart from a few accented letters, so any other has to be named.
ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
HEAD_BYTES = 1 << 20
BLOCK_BYTES = 8 << 20
MOST_BROKEN_ROWS = 10_000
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
        header = min(header_row, len(rows)) - 1 if header_row else find_header(rows, wanted)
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

    def merit(self, wanted: Collection[str]) -> tuple[float, ...]:
        width, data = self.width, self.data
        regular = sum(len(row) == width for row in data) / max(len(data), 1)
        return names_in(self.names, wanted), width > 1, round(regular, 1), -self.header, width


def _encoding_of(head: bytes) -> str | None:
    """The first that fits. The library's ranking is left aside: it can put a code page above valid UTF-8."""
    fitting = from_bytes(head, cp_isolation=ENCODINGS, threshold=math.inf, preemptive_behaviour=False)
    return min((name for one in fitting for name in one.could_be_from_charset), key=ENCODINGS.index, default=None)


def _cells(column: Any) -> Cells:
    encoded = pa.types.is_dictionary(column.type)
    texts = column.dictionary if encoded else column
    if bytes_of(texts)[0].max(initial=0) > 127:
        texts.validate(full=True)
    return Cells(tidy_all(texts), column.indices.to_numpy().astype(np.intp) if encoded else np.arange(len(texts)))


class Delimited(Source):
    format = "text"

    def __init__(self, path: Path, layout: Layout, wanted: Collection[str]) -> None:
        super().__init__(path, layout)
        text, self._encoding = self._head()
        declared = re.match(r'"?sep=([,;\t|])"?\r?\n', text, re.IGNORECASE)
        separators = layout.separator or (declared[1] if declared else SEPARATORS)
        readings = [_Reading.of(text, separator, layout.header_row, wanted) for separator in separators]
        top = max(readings, key=lambda reading: reading.merit(wanted))
        self.check_size(0, len(top.names))
        self.columns = [tidy(name) for name in (top.names + [""] * top.width)[: max(top.width, 1)]]
        self.layout = layout.replace(encoding=self._encoding, separator=top.separator, header_row=top.header + 1)
        self.usual_mark = "." if top.separator == "," else None
        self._separator, self._header_lines = top.separator, top.last_lines[top.header]
        self._skipped: list[int] = []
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
            raise Refusal(
                f"{self.path.name} is not a table that Wardgate can read, or its encoding is unusual. "
                "Choose a CSV, Excel, Parquet, SAS, SPSS or Stata file, or give the encoding (--encoding)."
            )
        if not text.strip(PADDING + SEPARATORS):
            raise Refusal(f"{self.path.name} is empty. Export the table again.")
        if re.match(r"\s*(<(\?xml|!doctype|html|table)|[\[{]\s*[\[{\"])", text, re.IGNORECASE):
            raise Refusal(f"{self.path.name} holds a web page, XML or JSON. Save the table as CSV or .xlsx.")
        return text, encoding

    def batches(self) -> Iterator[Batch]:
        size, count = self.path.stat().st_size, 0
        self.broken, self._skipped = [], []
        try:
            with pa.OSFile(str(self.path)) as file, self._reader(file) as reader:
                for blocks, batch in enumerate(reader, 1):
                    rows = self._numbers(count, len(batch))
                    count += len(batch)
                    columns = [_cells(column) for column in batch.columns]
                    self._check_quotes(columns, rows)
                    yield Batch(columns, rows, min(blocks * BLOCK_BYTES / size, 1))
        except (pa.ArrowInvalid, UnicodeError) as error:
            self._refuse_unless_empty(error)

    def _reader(self, file: Any) -> Any:
        names = [str(at) for at in range(len(self.columns))]
        repeating = pa.dictionary(pa.int32(), pa.string())
        types = {name: pa.string() if int(name) in self._varied else repeating for name in names}
        return pyarrow.csv.open_csv(
            file,
            pyarrow.csv.ReadOptions(
                use_threads=False,  # or a broken row would have no number
                block_size=BLOCK_BYTES,
                skip_rows=self._header_lines,
                column_names=names,
                encoding=self.layout.encoding,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self._separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=self._note,
            ),
            pyarrow.csv.ConvertOptions(column_types=types, check_utf8=False),
        )

    def _note(self, row: Any) -> str:
        self._skipped.append(row.number)
        if row.text.strip(PADDING + self._separator + "\x1a"):
            self.broken.append((row.number, row.text[:200]))
            if "\n" in row.text.strip() and row.text.count('"') % 2:
                return "error"  # leaving this one out would take other rows with it
        return "skip" if len(self.broken) <= MOST_BROKEN_ROWS and len(self._skipped) <= MOST_EMPTY_ROWS else "error"

    def _numbers(self, before: int, count: int) -> Array:
        """The next rows' numbers, stepping over the skipped ones."""
        rows = np.arange(count) + before + self._header_lines + 1
        return rows + np.searchsorted(np.array(self._skipped) - np.arange(len(self._skipped)), rows, side="right")

    def _check_quotes(self, columns: list[Cells], rows: Array) -> None:
        """A quotation mark that is never closed swallows the rows after it."""
        whole_row = rf"\n(?:[^\n]*{re.escape(self._separator)}){{{min(len(columns) - 1, 20)}}}"
        for cells in columns:
            if ord("\n") in bytes_of(cells.texts)[0]:
                pattern = whole_row if len(columns) > 3 else rf"{whole_row}\s*\d"
                if (found := flags(pc.match_substring_regex(cells.texts, pattern))[cells.index]).any():
                    raise self._unclosed(rows[found][0])

    def _unclosed(self, row: int) -> Refusal:
        return Refusal(
            f"In {self.path.name}, a quotation mark in row {row} is never closed. Correct it, or export again."
        )

    def _refuse_unless_empty(self, error: Exception) -> None:
        name = self.path.name
        self.check_empty(len(self._skipped))
        if isinstance(error, UnicodeError) or "UTF8" in str(error):
            raise Refusal(
                f"{name} is not {self.layout.encoding} throughout, or is cut short. "
                "Give its encoding (such as --encoding cp1252), or save it again as UTF-8."
            ) from None
        if len(self.broken) > MOST_BROKEN_ROWS:
            raise Refusal(
                f"In {name}, over {MOST_BROKEN_ROWS:,} rows do not have the header's {len(self.columns)} cells, from "
                f"row {self.broken[0][0]}. Give the separator (--separator) or the header's row (--header-row)."
            ) from None
        if self.broken and "Expected" in str(error):
            raise self._unclosed(self.broken[-1][0]) from None
        if not re.search("Empty CSV|Could not skip", str(error)) or self.path.stat().st_size > BLOCK_BYTES:
            raise Refusal(
                f"{name} has a row of over {BLOCK_BYTES >> 20} MB, or a quotation mark that is never closed. "
                "Export the table again."
            ) from None

    def spacers(self, blank: list[int]) -> set[int]:
        with self.path.open(encoding=self._encoding, newline="") as file:
            rows = enumerate(csv.reader(file, delimiter=self._separator), 1)
            return {number for number, row in islice(rows, blank[-1]) if not row}.intersection(blank)
