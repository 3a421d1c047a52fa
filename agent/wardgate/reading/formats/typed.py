"""Formats whose columns have names and types of their own: Parquet, SAS, SPSS and Stata."""

import io
import mmap
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa

from wardgate.reading.cells import CODED_MISSING, Cells
from wardgate.reading.formats.display import formatted
from wardgate.reading.formats.source import MAX_BYTES, Batch, SeveralSheets, Source
from wardgate.reading.matching import Layout, NeedsSetting
from wardgate.study.spelling import shown, tidy
from wardgate_gate.arrays import Array
from wardgate_gate.errors import Refusal

CELLS_A_BATCH = 4_000_000
_PROGRAMS = {"sas7bdat": "SAS", "xport": "SAS", "sav": "SPSS", "por": "SPSS", "dta": "Stata"}
_TRANSPORT_RECORD, _TRANSPORT_HEADER = 80, 2 << 20
_TRANSPORT_MEMBER = re.compile(rb"HEADER RECORD\*{7}MEMB(ER|V8)  HEADER RECORD!{7}")
_SINGLE, _DOUBLE = 2.0**24, 2.0**53  # whole numbers are exact below these


class Parquet(Source):
    format = "Parquet"

    def __init__(self, path: Path, layout: Layout) -> None:
        super().__init__(path, layout)
        with self._open() as file:
            meta, self.columns = file.metadata, [tidy(name) for name in file.schema_arrow.names]
            limits = {pa.float32(): _SINGLE, pa.float64(): _DOUBLE}
            self.exact_below = {at: limits[kind] for at, kind in enumerate(file.schema_arrow.types) if kind in limits}
        self.check_size(meta.num_rows, meta.num_columns)
        if sum(meta.row_group(at).total_byte_size for at in range(meta.num_row_groups)) > MAX_BYTES:
            raise Refusal(f"{path.name} inflates to over {MAX_BYTES >> 30} GB. Export fewer rows or columns.")

    def _open(self) -> Any:
        import pyarrow.parquet

        try:
            return pyarrow.parquet.ParquetFile(str(self.path), pre_buffer=False, page_checksum_verification=True)
        except (pa.ArrowException, OSError, ValueError):
            raise self.damaged() from None

    def batches(self) -> Iterator[Batch]:
        done = 0
        try:
            with self._open() as file:
                for batch in file.iter_batches(min(CELLS_A_BATCH // max(len(self.columns), 1), 1 << 17)):
                    rows = done + 1 + np.arange(len(batch))
                    done += len(batch)
                    columns = [self._cells(at, column, rows) for at, column in enumerate(batch.columns)]
                    yield Batch(columns, rows, done / file.metadata.num_rows)
        except (pa.ArrowException, OSError):
            raise self.damaged() from None

    def _cells(self, at: int, column: Any, rows: Array) -> Cells:
        try:
            column.validate(full=True)
            return Cells.of(column)
        except (pa.ArrowException, ValueError, OverflowError):
            where = f"Column {shown(self.columns[at])} of {self.path.name}"
            refusal = Refusal(f"{where} holds values that are no valid {column.type}. Export it as text.")
            return self.unreadable(at, rows, refusal)


class Statistical(Source):
    """The cells hold the stored codes. Their labels are offered beside them."""

    def __init__(self, path: Path, layout: Layout, kind: str) -> None:
        super().__init__(path, layout)
        self.format, self._kind = _PROGRAMS[kind], kind
        self._member = self._choose_member() if kind == "xport" else None
        _, meta = self._read(metadataonly=True)
        if kind == "xport":
            self._check_ending(sum(meta.variable_storage_width.values()))
        self._rows = max(meta.number_rows or 0, 0)
        self.check_size(self._rows, len(meta.column_names))
        self._names, self._types = meta.column_names, meta.readstat_variable_types
        self.columns = [tidy(name) for name in self._names]
        for at, name in enumerate(self._names):
            if self._types[name] == "float":
                self.exact_below[at] = _SINGLE
            elif self._types[name] == "double":  # SAS can store one in fewer than 8 bytes
                stored_bytes = meta.variable_storage_width[name] if self.format == "SAS" else 8
                self.exact_below[at] = _DOUBLE / 256 ** (8 - min(stored_bytes or 8, 8))
        self.descriptions = {tidy(name): label for name, label in meta.column_names_to_labels.items() if label}
        self.labels = {
            tidy(name): {str(code).removesuffix(".0"): tidy(label) for code, label in labels.items()}
            for name, labels in meta.variable_value_labels.items()
        }

    def _choose_member(self) -> bytes | None:
        """Where a transport file holds several data sets, a file of only the analyst's."""
        with self.path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            found = [(match.start(), match[1]) for match in _TRANSPORT_MEMBER.finditer(content)]
            if len(found) < 2:
                return None
            for start, version in found:
                name = start + 2 * _TRANSPORT_RECORD + 8
                self.sheets.append(content[name : name + (32 if version == b"V8" else 8)].decode("latin-1").strip())
            if self.layout.sheet is None:
                raise SeveralSheets(f"{self.path.name} holds several data sets", self.sheets)
            self.layout = self.layout.replace(sheet=self.chosen_sheet())
            spans = list(pairwise([*(start for start, _ in found), len(content)]))
            return content[: found[0][0]] + content[slice(*spans[self.sheets.index(self.chosen_sheet())])]

    def _open(self) -> IO[bytes]:
        return io.BytesIO(self._member) if self._member else self.path.open("rb")

    def _check_ending(self, row_bytes: int) -> None:
        """A transport file states no number of rows, but ends on a whole row, padded with spaces to a whole record."""
        size = len(self._member) if self._member else self.path.stat().st_size
        with self._open() as file:
            start = file.read(_TRANSPORT_HEADER).find(b"HEADER RECORD*******OBS") + _TRANSPORT_RECORD
            file.seek(size - (size - start) % max(row_bytes, 1))
            if size % _TRANSPORT_RECORD or file.read().strip(b" "):
                raise self.damaged()

    def _read(self, **options: Any) -> Any:
        import pyreadstat

        if self.layout.encoding and self._kind != "por":
            options["encoding"] = self.layout.encoding
        if self._kind in ("sav", "dta", "sas7bdat"):
            options["user_missing"] = True
        try:
            with self._open() as file:
                # The library knows few date formats, and fails a whole file over one impossible date.
                return getattr(pyreadstat, f"read_{self._kind}")(file, disable_datetime_conversion=True, **options)
        except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, ValueError, OverflowError) as error:
            if isinstance(error, UnicodeError) or "encoding" in str(error):
                raise self._wrong_encoding() from None
            raise self.damaged() from None

    def batches(self) -> Iterator[Batch]:
        done, step = 0, 4 * CELLS_A_BATCH // max(len(self.columns), 1)
        while True:
            columns = self._columns(row_offset=done, row_limit=step)
            if not columns:
                raise self._wrong_encoding()
            count = len(next(iter(columns.values())).index)
            rows = done + 1 + np.arange(count)
            done += count
            refusal = self._wrong_encoding()
            read = [columns.get(name) or self.unreadable(at, rows, refusal) for at, name in enumerate(self._names)]
            yield Batch(read, rows, done / max(self._rows, done, 1))
            if count < step or done == self._rows:
                break
        if done < self._rows:
            raise self.damaged()

    def _wrong_encoding(self) -> Refusal:
        cause = f"{self.path.name} has text that is cut inside a letter, or in another encoding than it states."
        return NeedsSetting(f"{cause} Give its encoding.", "encoding")

    def _columns(self, **rows: int) -> dict[str, Cells]:
        """Without those whose text cannot be decoded."""
        try:
            parts = [self._read(**rows)]
        except NeedsSetting:
            parts, numbers = [], [name for name in self._names if self._types[name] != "string"]
            for names in filter(None, [numbers, *([name] for name in self._names if name not in numbers)]):
                with suppress(NeedsSetting):
                    parts.append(self._read(usecols=names, **rows))
        identifier = self._names[self.identifier] if self.identifier >= 0 else None
        return {name: self._cells(table[name], meta, name == identifier) for table, meta in parts for name in table}

    def _cells(self, column: Any, meta: Any, as_stored: bool) -> Cells:
        name, coded = column.name, column.isin(meta.missing_user_values.get(column.name, ()))
        for limits in meta.missing_ranges.get(name, ()):
            coded |= column.between(limits["lo"], limits["hi"])
        is_number = self._types[name] != "string"
        column = column.mask(coded)
        if is_number:  # Widened to a double, Stata's 2.3 would be 2.2999999523.
            column = column.astype(np.float32 if self._types[name] == "float" else float)
        array = pa.array(column, from_pandas=True)
        cells = Cells.of(array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array)
        code = meta.original_variable_types.get(name)
        texts = formatted(cells.numbers, self.format, code) if code and is_number and not as_stored else None
        if texts:
            cells = Cells(pa.array(texts, pa.string(), mask=cells.blank).fill_null(""), cells.index)
        if coded.any():
            with_code = pa.concat_arrays([cells.texts, pa.array([CODED_MISSING])])
            cells = Cells(with_code, np.where(coded, len(cells.texts), cells.index))
        return cells
