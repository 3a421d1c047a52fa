"""Formats whose columns have names and types of their own: Parquet, SAS, SPSS and Stata."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from wardgate.reading.cells import Cells
from wardgate.reading.formats.source import CELLS_A_BATCH, MOST_BYTES, Batch, Source
from wardgate.reading.matching import Layout
from wardgate.study.spelling import tidy
from wardgate_gate.errors import Refusal

_PROGRAMS = {"sas7bdat": "SAS", "xport": "SAS", "sav": "SPSS", "por": "SPSS", "dta": "Stata"}
_TRANSPORT_RECORD, _TRANSPORT_HEADER = 80, 2 << 20


class Parquet(Source):
    format = "Parquet"

    def __init__(self, path: Path, layout: Layout) -> None:
        super().__init__(path, layout)
        with self._open() as file:
            meta, self.columns = file.metadata, [tidy(name) for name in file.schema_arrow.names]
        self.check_size(meta.num_rows, meta.num_columns)
        if sum(meta.row_group(at).total_byte_size for at in range(meta.num_row_groups)) > MOST_BYTES:
            raise Refusal(f"{path.name} inflates to over {MOST_BYTES >> 30} GB. Export fewer rows or columns.")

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
                    batch.validate(full=True)
                    rows = done + 1 + np.arange(len(batch))
                    done += len(batch)
                    yield Batch([Cells.of(column) for column in batch.columns], rows, done / file.metadata.num_rows)
        except (pa.ArrowException, OSError):
            raise self.damaged() from None


class Statistical(Source):
    """The cells hold the stored codes. Their labels are offered beside them."""

    def __init__(self, path: Path, layout: Layout, kind: str) -> None:
        super().__init__(path, layout)
        self.format, self._kind = _PROGRAMS[kind], kind
        _, meta = self._read(metadataonly=True)
        if kind == "xport":
            self._check_ending(sum(meta.variable_storage_width.values()))
        self._rows = max(meta.number_rows or 0, 0)
        self.check_size(self._rows, len(meta.column_names))
        self._single = {name for name, stored in meta.readstat_variable_types.items() if stored == "float"}
        self.columns = [tidy(name) for name in meta.column_names]
        self.descriptions = {tidy(name): label for name, label in meta.column_names_to_labels.items() if label}
        self.labels = {
            tidy(name): {str(code).removesuffix(".0"): tidy(label) for code, label in labels.items()}
            for name, labels in meta.variable_value_labels.items()
        }

    def _check_ending(self, row_bytes: int) -> None:
        """A transport file states no number of rows, but ends on a whole row, padded with spaces to a whole record."""
        size = self.path.stat().st_size
        with self.path.open("rb") as file:
            start = file.read(_TRANSPORT_HEADER).find(b"HEADER RECORD*******OBS") + _TRANSPORT_RECORD
            file.seek(size - (size - start) % max(row_bytes, 1))
            if size % _TRANSPORT_RECORD or file.read().strip(b" "):
                raise self.damaged()

    def _read(self, **options: Any) -> Any:
        import pyreadstat

        if self.layout.encoding and self._kind != "por":
            options["encoding"] = self.layout.encoding
        try:
            with self.path.open("rb") as file:
                return getattr(pyreadstat, f"read_{self._kind}")(file, **options)
        except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, ValueError, OverflowError) as error:
            if isinstance(error, UnicodeError) or "encoding" in str(error):
                raise Refusal(f"{self.path.name} is damaged, or its encoding must be given (--encoding).") from None
            raise self.damaged() from None

    def batches(self) -> Iterator[Batch]:
        done, step = 0, 4 * CELLS_A_BATCH // max(len(self.columns), 1)
        while True:
            table, _ = self._read(row_offset=done, row_limit=step)
            rows = done + 1 + np.arange(len(table))
            done += len(table)
            yield Batch([self._cells(table[name]) for name in table], rows, done / max(self._rows, done, 1))
            if len(table) < step or done == self._rows:
                break
        if done < self._rows:
            raise self.damaged()

    def _cells(self, column: Any) -> Cells:
        # Widened to a double, Stata's 2.3 would be 2.2999999523.
        single = column.name in self._single and column.dtype == float
        array = pa.array(column.astype(np.float32) if single else column, from_pandas=True)
        return Cells.of(array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array)
