"""Any file as a table: its format known by its first bytes, its empty rows gone, its conventions settled."""

import re
from collections.abc import Collection, Generator
from contextlib import closing
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from wardgate.reading.cells import conventions
from wardgate.reading.formats.delimited import Delimited
from wardgate.reading.formats.source import MAX_BYTES, Batch, Source, locked, read_ahead
from wardgate.reading.formats.typed import Parquet, Statistical
from wardgate.reading.formats.workbook import Workbook
from wardgate.reading.matching import Layout, NeedsSetting
from wardgate.study.spelling import name_key, plain, shown
from wardgate.system.files import plain_errors
from wardgate_gate.errors import Refusal

_SIGNATURES = {
    "locked": rb"PARE.{0,12}\x00|.{8}ENCRYPTEDSAV",
    "packed": rb"\x1f\x8b|7z\xbc\xaf|Rar!\x1a|BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd",
    "workbook": rb"PK\x03\x04|\xd0\xcf\x11\xe0",
    "parquet": rb"PAR1\x15",
    "sas7bdat": rb"\x00{12}\xc2\xea\x81\x60",
    "xport": rb"HEADER RECORD\*{7}LIB",
    "sav": rb"\$FL[23]",
    "por": rb".{40}ASCII SPSS PORT FILE",
    "dta": rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01",
}


def _open(path: Path, layout: Layout, wanted: Collection[str]) -> Source:
    if path.exists() and not path.is_file():
        raise Refusal(f"{path} is not a file. Choose the extract itself.")
    if path.stat().st_size > MAX_BYTES:
        raise Refusal(f"{path.name} is over {MAX_BYTES >> 30} GB. Export fewer rows or columns.")
    with path.open("rb") as file:
        start = file.read(100)
    if not start:
        raise Refusal(f"{path.name} is empty. Export the table again.")
    match next((kind for kind, signature in _SIGNATURES.items() if re.match(signature, start, re.DOTALL)), None):
        case "locked":
            raise locked(path)
        case "packed":
            raise Refusal(f"{path.name} is a compressed archive. Unpack it, and choose the table inside.")
        case "workbook":
            return Workbook(path, layout, wanted)
        case "parquet":
            return Parquet(path, layout)
        case None:
            return Delimited(path, layout, wanted)
        case kind:
            return Statistical(path, layout, kind)


class Table:
    """It is read once, in batches, so that memory holds only what is taken from them."""

    def __init__(self, path: Path, layout: Layout, wanted: Collection[str] = ()) -> None:
        """The wanted columns help to find the sheet, the separator and the header."""
        with plain_errors("read", path):
            self.source = _open(path, layout, {name_key(name) for name in wanted} - {""})
        self.name, self.columns = path.name, self.source.columns
        self._plain_columns = [plain(column) for column in self.columns]
        self._loose_columns = [_loose(column) for column in self.columns]
        self.blank_rows: list[int] = []
        self.stray_rows: list[int] = []  # totals and notes that were left out
        self._batches = self._read()

    @property
    def title(self) -> str:
        """The file, with its sheet."""
        if not self.source.sheets:
            return self.name
        kind = "sheet" if isinstance(self.source, Workbook) else "data set"
        return f"{self.name}, {kind} {shown(self.source.layout.sheet)}"

    def find(self, name: str) -> list[int]:
        """The columns of this name whatever the case, or else whatever the punctuation, but for signs that matter."""
        wanted = plain(name)
        exact = [at for at, column in enumerate(self._plain_columns) if column == wanted]
        return exact or [at for at, column in enumerate(self._loose_columns) if column == _loose(name) != ""]

    @cached_property
    def sample(self) -> Batch:
        """The first batch, which for most files is all of it."""
        first = next(self._batches, None)
        if not first:
            cause = f"no row with the header's {len(self.columns)} cells" if self.source.broken else "no rows of data"
            raise NeedsSetting(f"{self.name} has {cause}. Export it again, or give the header's row.", "header_row")
        return first

    def batches(self) -> Generator[Batch, None, None]:
        """A later batch is parsed while the caller works on this one."""
        batch = self.sample
        with closing(self._batches), closing(read_ahead(self._batches)) as later:
            for following in later:
                yield batch
                batch = following
        yield replace(batch, last=True)

    def close(self) -> None:
        """Windows lets nobody replace a file that is still open."""
        self._batches.close()

    def _read(self) -> Generator[Batch, None, None]:
        source, settled, count = self.source, None, 0
        with plain_errors("read", source.path):
            for batch in source.batches():
                count += len(batch.rows)
                source.check_size(count, len(self.columns))
                blank = batch.blank_in(batch.columns)
                source.check_empty(len(self.blank_rows) + len(blank))
                self.blank_rows += batch.rows[blank].tolist()
                if len(blank) == len(batch.rows):
                    continue
                if len(blank):
                    batch = batch.take(np.delete(np.arange(len(batch.rows)), blank))
                if settled is None:
                    used = {at: cells for at, cells in enumerate(batch.columns) if source.is_used(at)}
                    settled = conventions(used, source.layout, source.usual_mark)
                for at, convention in settled.items():
                    batch.columns[at].convention = convention
                yield batch


def _loose(name: str) -> str:
    """Before a digit punctuation can matter: q1_1 is not q11, day-1 not day1, and race____1 not race___1."""
    pattern = r"(__+(?=\d)|(?<=\d)[\s_.]+(?=\d))|[\s_.()\[\]]|-(?=[^\W\d])"
    return re.sub(pattern, lambda found: re.sub(r"[\s.]+", "_", found[1] or ""), plain(name).removeprefix("'"))


def is_row_counter(column: str) -> bool:
    """Whether a column has no name, or the one that a program gives to the row numbers that it adds on saving."""
    return re.fullmatch(r"(unnamed\d+|indexlevel\d+)?", name_key(column)) is not None
