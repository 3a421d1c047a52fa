"""Draft a study's variables from a sample table.

A study goes to every site, so a draft copies nothing that is one patient's: ranges are round numbers outside the
sample's, and a text becomes a level only where the column is made of a few that recur.
"""

import re
from collections.abc import Collection
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.compute as pc

from wardgate.reading import identifiers, redcap
from wardgate.reading.cells import CODED_MISSING, MISSING_WORDS
from wardgate.reading.codes import code_key
from wardgate.reading.dates import as_moments
from wardgate.reading.identifiers import Rank, rank
from wardgate.reading.matching import Matching
from wardgate.reading.numbers import TWO_READINGS, parse_numbers
from wardgate.reading.preview import Preview, preview
from wardgate.reading.redcap_dictionary import Drafted, is_dictionary, read_dictionary
from wardgate.reading.stray_rows import StrayRows
from wardgate.reading.table import is_row_counter
from wardgate.reading.texts import among, matches
from wardgate.study.design import suggestion
from wardgate.study.file import study_text
from wardgate.study.mistakes import check_strictly
from wardgate.study.schema import MAX_VARIABLES, Study
from wardgate.study.spelling import plain, shown, value_key, words
from wardgate_gate.arrays import Array
from wardgate_gate.errors import Refusal

MAX_LEVELS, MAX_NUMERIC_LEVELS, ROWS_A_LEVEL = 20, 5, 3
MOSTLY = 0.9
_IDENTIFYING = {"id", "pid", "mrn", "nhs", "ssn", "name", "surname", "address", "phone", "email", "postcode", "zip"}
_IDENTIFYING |= {"uid", "uuid", "guid", "identifier", "initials", "firstname", "lastname", "nummer"}
_MISSING = [word for word in MISSING_WORDS if word not in ("none", "-")]
_SERIAL_TEXT = re.compile(r"\d{5}|[^\W\d][-_ ]?\d{3,}$|^[0-9a-fA-F-]{16,}$")
_PREAMBLE = """\
# A draft from a sample table. Check each type, range and level, and add the units: every site will see them.
# Then add the analyses, each as a table [analyses.NAME] with its method.
"""


def draft_study(
    path: Path,
    *,
    patient: str | None = None,
    leave_out: tuple[str, ...] = (),
    matching: Matching | None = None,
    dictionary: Path | None = None,
) -> str:
    """The text of a study file that lacks only its analyses.

    The file is a sample table or REDCap's data dictionary. Beside a `dictionary`, the sample gives the missing ranges.
    """
    sample, notes, unfinished = preview(path, None, matching), list[str](), []
    if dictionary or is_dictionary(sample):
        fields = read_dictionary(preview(dictionary) if dictionary else sample)
        if dictionary:
            fields = {name: _with_range(name, field, sample) for name, field in fields.items()}
        patient = _among(fields, patient) if patient else next(iter(fields))
        fields |= {_among(fields, name): "as asked" for name in leave_out}
    else:
        notes += [f"row {row}: it looks like a total or a note." for row in _leave_out_stray_rows(sample)[:5]]
        omitted = [_column(sample, name) for name in leave_out]
        patient = _column(sample, patient) if patient else _likely_patient(sample, omitted)
        columns = (column for column in dict.fromkeys(sample.columns) if not is_row_counter(column))
        fields = {column: "as asked" if column in omitted else _draft(sample, column) for column in columns}
    fields.pop(patient or "", None)
    variables: dict[str, dict[str, Any]] = {}
    for column, field in fields.items():
        if isinstance(field, str) or len(variables) == MAX_VARIABLES:
            notes.append(f"{shown(column)}: {field if isinstance(field, str) else 'too many variables'}.")
            continue
        name = column if re.fullmatch("[a-z][a-z0-9_]{,59}", column) else "_".join(words(column))[:60]
        while name in variables:
            name += "_"
        field = field | {"column": None if plain(column) == name else column}
        if "range" in field or "levels" in field:
            variables[name] = field
        else:
            notes.append(f"{shown(column)}: the dictionary gives it no range. Add one, and it can be used.")
            unfinished.append(_unfinished(name, field))
    if not variables:
        raise Refusal(f"No column of {path.name} looks like a number, a category or a date. Use a larger sample.")
    study = check_strictly(Study, {"title": "Untitled study", "patient": patient, "variables": variables})
    return "".join([_PREAMBLE, *(f"# Left out {note}\n" for note in notes), "\n", study_text(study), *unfinished])


def _leave_out_stray_rows(sample: Preview) -> list[int]:
    batch = sample.table.sample
    stray = StrayRows(batch, -1, (), -1).find(replace(batch, last=True))
    if not stray.any() or stray.all():
        return []
    sample.table.sample = batch.take(~stray)
    return batch.rows[stray].tolist()


def _unfinished(name: str, field: dict[str, Any]) -> str:
    """The variable's line as a comment, which only lacks the two ends of its range."""
    study = check_strictly(Study, {"title": name, "variables": {name: field | {"range": [0, 1]}}})
    line = study_text(study).removesuffix("\n").rpartition("\n")[2]
    return f"# {line.replace('range = [0, 1]', 'range = [LOWEST, HIGHEST]', 1)}\n"


def _with_range(name: str, field: Drafted, sample: Preview) -> Drafted:
    if isinstance(field, str) or field["type"] != "number" or "range" in field:
        return field
    found = sample.table.find(name) or sample.table.find(field.get("description") or name)
    numbers = sample.cells(sample.columns[found[0]]).numbers if len(found) == 1 else np.zeros(0)
    return field if np.isnan(numbers).all() else field | {"range": _round_range(numbers)}


def _among(fields: Collection[str], name: str) -> str:
    if plain(name) not in fields:
        raise Refusal(f"The dictionary has no field {name!r}. {suggestion(name, fields)}")
    return plain(name)


def _likely_patient(sample: Preview, omitted: list[str]) -> str | None:
    """The person rather than the encounter: by name, and then whichever joins the most rows."""
    record = redcap.record_column(sample.columns)
    if record >= 0 and sample.columns[record] not in omitted:
        return sample.columns[record]
    columns = {
        name: sample.cells(name).take(slice(identifiers.SAMPLE_ROWS))
        for name in sample.columns
        if name and name not in omitted
    }
    named = [name for name, cells in columns.items() if rank(name) >= Rank.ANY and identifiers.could_identify(cells)]
    complete = [name for name in named if not columns[name].lacking.any()] or named
    best = min(complete, key=lambda name: (-rank(name), len(columns[name].texts)), default=None)
    if best and (rank(best) > Rank.ANY or len(columns[best].texts) < len(columns[best].index)):
        return best
    traits = {name: np.where(cells.lacking[cells.index], np.nan, cells.index) for name, cells in columns.items()}
    for column in sorted(columns, key=lambda name: -len(columns[name].texts))[: identifiers.MAX_TRAITS]:
        # A trait with as many values may be the same thing in other words.
        others = [trait for name, trait in traits.items() if len(columns[name].texts) < len(columns[column].texts)]
        if identifiers.groups_people(column, columns[column], others):
            return column
    return best


def _column(sample: Preview, name: str) -> str:
    found = sample.table.find(name)
    if not found:
        raise Refusal(f"{sample.table.name} has no column {name!r}. {suggestion(name, sample.columns)}")
    return sample.columns[found[0]]


def _draft(sample: Preview, column: str) -> Drafted:
    own = redcap.own_columns(sample.columns)
    is_event = sample.columns.index(column) == own.get("event")
    is_status = column == "Complete?" or (own and column.endswith("_complete"))
    if is_status or (sample.columns.index(column) in own.values() and not is_event):
        return "it is REDCap's own"
    drafted = _variable(sample, column, is_event)
    described = sample.table.source.descriptions.get(column, "")[:1000]
    return drafted if isinstance(drafted, str) else drafted | {"description": described}


def _variable(sample: Preview, column: str, is_event: bool) -> Drafted:
    if sample.columns.count(column) > 1 or not column.isprintable() or len(column) > 200:
        return "its name is repeated, very long or on several lines"
    cells = sample.cells(column).take()
    has_identifying_word = _IDENTIFYING.intersection(identifiers.name_words(column).split())
    if not is_event and (rank(column) != Rank.UNKNOWN or has_identifying_word):
        return "its name suggests an identifier"
    lacking = among(cells.keys, _MISSING) >= 0
    written = set(cells.texts.filter(lacking).to_pylist()) - {"", CODED_MISSING}
    missing = sorted({plain(text): text for text in sorted(written)}.values())
    rows = cells.index[~lacking[cells.index]]
    if not len(rows):
        return "it is empty"
    if np.mean(matches(cells.keys, r".*\d ?%")[rows]) >= MOSTLY:
        percentages = parse_numbers(pc.utf8_rtrim(cells.keys, "% "), cells.convention.decimal)
        if not np.isnan(percentages).all():
            return {"type": "number", "range": _round_range(percentages), "unit": "%", "missing": missing}
    numbers, labels = cells.numbers[rows], sample.labels(column)
    distinct = np.unique(numbers[~np.isnan(numbers)])
    is_numeric = np.mean(~np.isnan(numbers)) >= MOSTLY
    coded = len(distinct) <= (MAX_LEVELS if len(labels) > 1 else MAX_NUMERIC_LEVELS) and not (distinct % 1).any()
    if is_numeric and not (coded and len(distinct) > 1 and (labels or len(rows) >= ROWS_A_LEVEL * len(distinct))):
        if cells.convention.decimal is None and matches(cells.keys, TWO_READINGS).any():
            return "its decimal mark could be for thousands"
        if np.abs(distinct).max() > 1e12 or matches(cells.keys, r"0\d+").any() or _is_serial(distinct):
            return "it looks like an identifier, or a date as a serial number"
        return {"type": "number", "range": _round_range(distinct), "missing": missing}
    seconds = cells.dates.seconds[rows]
    if np.mean(~np.isnan(seconds)) >= MOSTLY:
        years = as_moments(seconds[~np.isnan(seconds)]).astype("M8[Y]").astype(int) + 1970
        first, last = max(int(years.min()) // 5 * 5, 1), min(int(years.max()) // 5 * 5 + 4, 9999)
        return {"type": "date", "range": [date(first, 1, 1), date(last, 12, 31)], "missing": missing}
    if identifiers.numbers_people(column, cells):
        return "its values look like identifiers"
    if not is_numeric and (distinct % 1).any():
        return "it mixes measurements with text"
    return _category(sample.values(column), labels, missing)


def _is_serial(distinct: Array) -> bool:
    """Whole numbers of five digits or more that lie close together, as record numbers do."""
    return bool(len(distinct) > 2 and not (distinct % 1).any() and distinct.min() >= max(1e4, 5 * np.ptp(distinct)))


def _category(counts: dict[str, int], labels: dict[str, str], missing: list[str]) -> Drafted:
    spellings: dict[str, str] = {}
    for text in counts:
        if plain(text) not in _MISSING:
            spellings.setdefault(code_key(text.rstrip(".")), text)
    rows = sum(count for text, count in counts.items() if plain(text) not in _MISSING)
    texts = sorted(spellings.values(), key=lambda text: (isinstance(value_key(text), str), value_key(text), text))
    levels = [labels.get(text) or text for text in texts]
    if len({plain(level) for level in levels}) < len(levels):
        levels = texts
    if len(levels) < 2:
        return "it has only one value"
    are_readable = all(len(level) <= 60 and level.isprintable() for level in levels)
    if len(levels) > min(MAX_LEVELS, rows / ROWS_A_LEVEL) or not are_readable:
        return "its texts are too many, too long or too rare to be levels"
    if sum(_SERIAL_TEXT.search(level) is not None for level in levels) > len(levels) / 2:
        return "its values look like identifiers"
    codes = {text: level for text, level in zip(texts, levels, strict=True) if text != level}
    return {"type": "category", "levels": levels, "codes": codes, "missing": missing}


def _round_range(numbers: Array) -> list[float]:
    """Wider than the sample's, since other sites' patients will be."""
    low, high = float(np.nanmin(numbers)), float(np.nanmax(numbers))
    span = high - low or abs(high) or 1
    step = 10 ** np.floor(np.log10(span / 2))
    start, end = np.floor((low - span / 10) / step) * step, np.ceil((high + span / 10) / step) * step
    return [float(f"{max(start, 0) if low >= 0 else start:.12g}"), float(f"{end:.12g}")]
