"""REDCap's exports, in which a record has a row for each event, and one more for each instance of a repeating form."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wardgate.reading.cells import Cells
from wardgate.reading.formats.source import Batch
from wardgate.reading.hashing import hash_patients, hash_texts, mix
from wardgate.reading.identifiers import Rank, rank
from wardgate.reading.table import is_row_counter
from wardgate_gate.arrays import Array

# REDCap's own columns, in a raw and in a labelled export.
_OWN = {
    "event": ("redcap_event_name", "Event Name"),
    "instrument": ("redcap_repeat_instrument", "Repeat Instrument"),
    "instance": ("redcap_repeat_instance", "Repeat Instance"),
    "group": ("redcap_data_access_group", "Data Access Group"),
    "survey": ("redcap_survey_identifier", "Survey Identifier"),
}


def is_labelled(columns: Sequence[str]) -> bool:
    """Whether this is an export with labels in place of the fields' names and codes."""
    signs = ("Complete?", "Repeat Instance", "Data Access Group")
    return list(columns[:2]) == ["Record ID", "Event Name"] or any(
        column in signs or "(choice=" in column for column in columns
    )


def own_columns(columns: Sequence[str]) -> dict[str, int]:
    labelled = is_labelled(columns)
    return {
        role: at
        for at, column in enumerate(columns)
        for role, (name, label) in _OWN.items()
        if column.lower() == name or (labelled and column == label)
    }


def record_column(columns: Sequence[str]) -> int:
    """The record's identifier comes first, just before REDCap's own columns. It is −1 in any other table."""
    own, first = own_columns(columns), int(is_row_counter(columns[0]) and len(columns) > 1)
    is_export = own or is_labelled(columns)
    return first if is_export and (first + 1 in own.values() or rank(columns[first]) >= Rank.ANY) else -1


class Export:
    def __init__(self, columns: Sequence[str], patient: int) -> None:
        self.own, self.record = own_columns(columns), record_column(columns)
        self.record = self.record if self.record >= 0 else patient
        self.has_forms = self.record >= 0 and ("event" in self.own or "instance" in self.own)
        self._last: dict[int, tuple[str, str]] = {}  # by column: the previous batch's last record, and its text

    def forms(self, batch: Batch) -> Array:
        """For each row: hashes of its record, its event (whatever the arm) and its form, and whether that repeats."""

        def hashed(role: str) -> Array:
            if role not in self.own:
                return np.zeros(len(batch.rows), np.uint64)
            cells = batch.columns[self.own[role]]
            return hash_texts(pc.replace_substring_regex(cells.keys, r"_arm_\d+.?$| \(arm \d+:.*\)$", ""))[cells.index]

        record, event, repeats = batch.columns[self.record], hashed("event"), np.zeros(len(batch.rows), bool)
        if "instance" in self.own:
            instance = batch.columns[self.own["instance"]]
            repeats = ~instance.lacking[instance.index]
        fields = [hash_patients(record)[record.index], event, mix(event) + hashed("instrument") + repeats, repeats]
        return np.rec.fromarrays(fields, [("record", "u8"), ("event", "u8"), ("form", "u8"), ("repeats", "?")])

    def spread(self, batch: Batch, at: int) -> Cells:
        """A field such as the patient's number or the site is in only one of a record's rows. Put it in all."""
        cells = batch.columns[at]
        if not self.has_forms or at == self.record:
            return cells
        records, known = batch.columns[self.record].take(), ~cells.lacking[cells.index]
        last_record, last_text = self._last.get(at, ("", ""))
        texts, source = pa.concat_arrays([cells.texts, pa.array([last_text])]), np.full(len(records.texts), -1)
        if last_text and records.texts[0].as_py() == last_record:
            source[0] = len(cells.texts)
        source[records.index[known]] = cells.index[known]
        source[records.lacking] = -1
        index = np.where(known | (source[records.index] < 0), cells.index, source[records.index])
        self._last[at] = records.texts[records.index[-1]].as_py(), texts[index[-1]].as_py()
        return Cells(texts, index, cells.convention)
