"""CSV, TSV and their kin."""

import csv
import io
import math
import re
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from charset_normalizer import from_bytes

from wardgate.reading.cells import Cells
from wardgate.reading.formats.header import HEADER_WITHIN, find_header, header_names, names_in
from wardgate.reading.formats.source import MAX_EMPTY_ROWS, Batch, Source, read_ahead
from wardgate.reading.matching import Layout, NeedsSetting
from wardgate.reading.texts import Texts, bytes_of, flags, tidy_all
from wardgate.study.spelling import PADDING
from wardgate_gate.arrays import Array
from wardgate_gate.errors import Refusal

SEPARATORS = ",;\t|"
# The old code pages cannot be told apart from a few accented letters, so any other has to be named.
ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
HEAD_BYTES = 1 << 20
TOP_ROWS = HEADER_WITHIN + 20
BLOCK_BYTES = 16 << 20
MAX_BROKEN_ROWS = 10_000
csv.field_size_limit(BLOCK_BYTES)


class _Top:
    """The top of the file under one separator."""

    def __init__(self, text: str, separator: str, header_row: int | None, wanted: Collection[str]) -> None:
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator)
        self.rows, self.last_lines = zip(*((row, reader.line_num) for row in islice(reader, TOP_ROWS)), strict=True)
        header = find_header(self.rows, wanted, header_row)
        self.separator, self.has_header, self.header = separator, header is not None, header or 0
        self.names = names = self.rows[self.header]
        self.data = data = [row for row in self.rows[self.header + 1 :] if "".join(row).strip(PADDING)]
        # The width is the header's, but for a separator that ends only the header, or only the data rows.
        usual = Counter(map(len, data)).most_common(1)[0][0] if data else len(names)
        spare = names[usual:] + [cell for row in data if len(row) == usual for cell in row[len(names) :]]
        self.width = len(names) if "".join(spare).strip() else usual
        regular = sum(len(row) == self.width for row in data) / max(len(data), 1)
        # The separator with the greatest merit is the file's.
        self.merit = names_in(names, wanted), self.width > 1, round(regular, 1), -self.header, self.width

    def has_row_names(self, lines: list[str]) -> bool:
        """R starts each row with its name, which is quoted or a rising number, and leaves that out of the header."""
        names = [row[0] for row in self.data]
        if self.width != len(self.names) or {len(row) for row in self.data} != {self.width + 1}:
            return False
        if lines[self.last_lines[self.header]].startswith('"'):
            return len(set(names)) == len(names)
        numbers = [int(name) for name in names if re.fullmatch("[0-9]{1,9}", name)]
        return self.separator in "\t " and len(numbers) == len(names) and numbers == sorted(set(numbers))


def _encoding_of(head: bytes) -> str | None:
    """The first that fits. The library's ranking is left aside: it can put a code page above valid UTF-8."""
    is_cut = len(head) == HEAD_BYTES
    while is_cut and head and head[-1] > 127:  # back to the end of a letter, in steps that suit every encoding
        head = head[:-4]
    fitting = from_bytes(head, cp_isolation=ENCODINGS, threshold=math.inf, preemptive_behaviour=False)
    return min((name for match in fitting for name in match.could_be_from_charset), key=ENCODINGS.index, default=None)


def _has_stray_quotes(lines: list[str], separator: str, width: int) -> bool:
    """Ditto or inch marks: some line leaves a quotation open, and yet every line is a whole row by itself."""
    is_open = any(line.count('"') % 2 for line in lines)
    return is_open and all(line.count(separator) == width - 1 for line in lines if line.strip())


class Delimited(Source):
    format = "text"

    def __init__(self, path: Path, layout: Layout, wanted: Collection[str]) -> None:
        super().__init__(path, layout)
        text, self._encoding = self._head()
        declared = re.match(r'"?sep=([,;\t|])"?\r?\n', text, re.IGNORECASE)
        usual = " " if re.match(r'("[^"\n]*" )+"[^"\n]*"\r?\n', text) else SEPARATORS  # R's default
        separators = layout.separator or (declared[1] if declared else usual)
        present = [separator for separator in separators if separator in text or separator == separators[0]]
        top = max(
            (_Top(text, separator, layout.header_row, wanted) for separator in present), key=lambda top: top.merit
        )
        self.check_size(0, len(top.names))
        if not top.has_header:
            raise self.no_header()
        names, lines = header_names(top.rows, top.header, wanted), re.split("\r\n?|\n", text)
        self.has_row_names = top.has_row_names(lines)
        self.columns = ["", *names] if self.has_row_names else (names + [""] * top.width)[: max(top.width, 1)]
        below = lines[top.last_lines[top.header] : -1 if path.stat().st_size > HEAD_BYTES else None]
        guess = "ordinary" if _has_stray_quotes(below, top.separator, len(self.columns)) else "enclose"
        self._quoted = (layout.quotes or guess) == "enclose"
        self.layout = layout.replace(encoding=self._encoding, separator=top.separator, header_row=top.header + 1)
        self.usual_mark = "." if top.separator == "," else None
        self._separator, self._header_lines = top.separator, top.last_lines[top.header]
        self._skipped: list[int] = []  # the numbers of the rows that are broken, or hold only spaces
        # Finding the distinct texts pays only where they repeat.
        whole = [row for row in top.data if len(row) == len(self.columns)]
        self._varied = {at for at, texts in enumerate(zip(*whole, strict=True)) if len(set(texts)) == len(whole) > 99}

    def _head(self) -> tuple[str, str]:
        with self.path.open("rb") as file:
            head = file.read(HEAD_BYTES)
        encoding = self.layout.encoding or _encoding_of(head)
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
        size, count = self.path.stat().st_size, 0
        try:
            with pa.OSFile(str(self.path)) as file, closing(read_ahead(self._parse(file))) as blocks:
                for number, block in enumerate(blocks, 1):
                    rows = self._row_numbers(count, len(block))
                    count += len(block)
                    columns = [self._cells(at, texts, rows) for at, texts in enumerate(block.columns)]
                    yield Batch(columns, rows, min(number * BLOCK_BYTES / size, 1))
        except (pa.ArrowInvalid, UnicodeError) as error:
            self._refuse_unless_empty(error)

    def _parse(self, file: Any) -> Iterator[Any]:
        names = [str(at) for at in range(len(self.columns))]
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
                quote_char='"' if self._quoted else False,
                newlines_in_values=self._quoted,
                ignore_empty_lines=False,
                invalid_row_handler=self._note_broken_row,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
        )

    def _note_broken_row(self, row: Any) -> str:
        self._skipped.append(row.number)
        if row.text.strip(PADDING + self._separator + "\x1a"):
            self.broken.append((row.number, row.text[:200]))
            if re.search("[\r\n]", row.text.strip()) and (row.text.count('"') % 2 or not self.layout.quotes):
                return "error"  # leaving this one out would take other rows with it
        return "skip" if len(self.broken) <= MAX_BROKEN_ROWS and len(self._skipped) <= MAX_EMPTY_ROWS else "error"

    def _row_numbers(self, before: int, count: int) -> Array:
        """Of the rows that follow so many others, stepping over the skipped ones."""
        rows, skipped = self._header_lines + before + 1 + np.arange(count), np.array(self._skipped.copy(), int)
        return rows + np.searchsorted(skipped - np.arange(len(skipped)), rows, side="right")

    def _cells(self, at: int, texts: Texts, rows: Array) -> Cells:
        index = np.arange(len(texts))
        if at not in self._varied:
            encoded = texts.dictionary_encode()
            texts, index = encoded.dictionary, encoded.indices.to_numpy().astype(np.intp)
        data = bytes_of(texts)[0]
        if self._quoted and not self.layout.quotes and data.min(initial=255) <= ord("\r"):
            joined = flags(pc.match_substring_regex(texts.view(pa.binary()), self._joined_rows(at)))
            if joined.any():
                raise self._unclosed(rows[joined[index]][0])
        if data.max(initial=0) > 127 and self.is_used(at):
            texts.validate(full=True)
        elif data.max(initial=0) > 127:  # a column that nothing reads never stops the reading
            texts = pa.array([raw.decode(errors="replace") for raw in texts.view(pa.binary()).to_pylist()])
        return Cells(tidy_all(texts), index)

    def _joined_rows(self, at: int) -> str:
        """Matches a cell that a stray quotation mark made of the rest of its row and the start of a later one."""
        separator, width = re.escape(self._separator), len(self.columns)
        cell = rf"[^\r\n{separator}]*"

        def cells(count: int) -> str:
            return rf"(?:{cell}{separator}){{{count - 1}}}{cell}" if count <= 50 else rf"(?:{cell}{separator}){{49}}.*"

        start = r"\s*\d" if width <= 3 else ""  # in so few columns, a note's own commas could pass for cells
        return rf"^{cells(width - at)}[\r\n]+{start}(?:{cells(width)}(?:[\r\n]|$)|{cells(at + 1)}$)"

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
