"""Draft a study's variables from a sample table.

A study goes to every site, so a draft copies nothing that is one patient's: ranges are round numbers outside the
sample's, and a text becomes a level only where the column is made of a few that recur.
"""

import re
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np

from wardgate.methods.design import suggestion
from wardgate.reading.dates import as_moments
from wardgate.reading.hashing import MISSING_WORDS
from wardgate.reading.matching import Matching
from wardgate.reading.numbers import TWO_READINGS
from wardgate.reading.preview import Preview, preview
from wardgate.reading.table import is_row_counter
from wardgate.reading.texts import among, matches
from wardgate.study.file import study_text
from wardgate.study.mistakes import check_strictly
from wardgate.study.schema import MOST_VARIABLES, Study
from wardgate.study.spelling import plain, shown, value_key, words
from wardgate_gate.arrays import Array
from wardgate_gate.errors import Refusal

MOST_LEVELS, MOST_NUMERIC_LEVELS, ROWS_A_LEVEL = 20, 5, 3
MOSTLY = 0.9
_IDENTIFYING = {"id", "pid", "mrn", "nhs", "ssn", "name", "surname", "address", "phone", "email", "postcode", "zip"}
_PATIENT = {"patient", "subject", "pid", "mrn", "id", "patient_id", "patientid", "subject_id", "usubjid"}
_MISSING = [word for word in MISSING_WORDS if word not in ("none", "-")]
_PREAMBLE = """\
# A draft from a sample table. Check each type, range and level, and add the units: every site will see them.
# Then add the analyses, each as a table [analyses.NAME] with its method.
"""


def draft_study(
    path: Path, *, patient: str | None = None, leave_out: tuple[str, ...] = (), matching: Matching | None = None
) -> str:
    """The text of a study file that lacks only its analyses."""
    sample = preview(path, None, matching)
    omitted = {_column(sample, name): "as asked" for name in leave_out}
    guessed = (column for column in sample.columns if "_".join(words(column)) in _PATIENT and column not in omitted)
    patient = _column(sample, patient) if patient else next(guessed, None)
    variables: dict[str, dict[str, Any]] = {}
    for column in dict.fromkeys(sample.columns):
        if column == patient or column in omitted or is_row_counter(column):
            continue
        drafted = _draft(sample, column) if len(variables) < MOST_VARIABLES else "too many variables"
        if isinstance(drafted, str):
            omitted[column] = drafted
            continue
        name = "_".join(words(column))[:60]
        while name in variables:
            name += "_"
        described = sample.table.source.descriptions.get(column, "")[:1000]
        variables[name] = drafted | {"column": None if plain(column) == name else column, "description": described}
    if not variables:
        raise Refusal(f"No column of {path.name} looks like a number, a category or a date. Use a larger sample.")
    study = check_strictly(Study, {"title": "Untitled study", "patient": patient, "variables": variables})
    notes = "".join(f"# Left out {shown(column)}: {why}.\n" for column, why in omitted.items())
    return f"{_PREAMBLE}{notes}\n{study_text(study)}"


def _column(sample: Preview, name: str) -> str:
    if not (found := sample.table.find(name)):
        raise Refusal(f"{sample.table.name} has no column {name!r}. {suggestion(name, sample.columns)}")
    return sample.columns[found[0]]


def _draft(sample: Preview, column: str) -> dict[str, Any] | str:
    """A variable, or why the column gives none."""
    if sample.columns.count(column) > 1 or not column.isprintable() or len(column) > 200:
        return "its name is repeated, very long or on several lines"
    if _IDENTIFYING.intersection(words(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", column))):
        return "its name suggests an identifier"
    cells = sample.cells(column)
    lacking = among(cells.keys, _MISSING) >= 0
    missing = sorted({plain(text): text for text in cells.texts.filter(lacking & ~cells.blank).to_pylist()}.values())
    if not len(rows := cells.index[~lacking[cells.index]]):
        return "it is empty"
    numbers, labels = cells.numbers[rows], sample.labels(column)
    distinct = np.unique(numbers[~np.isnan(numbers)])
    is_numeric = np.mean(~np.isnan(numbers)) >= MOSTLY
    coded = len(distinct) <= (MOST_LEVELS if len(labels) > 1 else MOST_NUMERIC_LEVELS) and not (distinct % 1).any()
    if is_numeric and not (coded and len(distinct) > 1 and len(rows) >= ROWS_A_LEVEL * len(distinct)):
        if cells.convention.decimal is None and matches(cells.keys, TWO_READINGS).any():
            return "its decimal mark is unclear (give --decimal)"
        if np.abs(distinct).max() > 1e12 or matches(cells.keys, r"0\d+").any():
            return "it looks like an identifier"
        return {"type": "number", "range": _round_range(distinct), "missing": missing}
    if np.mean(dated := ~np.isnan(seconds := cells.dates.seconds[rows])) >= MOSTLY:
        years = as_moments(seconds[dated]).astype("M8[Y]").astype(int) + 1970
        first, last = max(int(years.min()) // 5 * 5, 1), min(int(years.max()) // 5 * 5 + 4, 9999)
        return {"type": "date", "range": [date(first, 1, 1), date(last, 12, 31)], "missing": missing}
    return _category(sample.values(column), labels, missing)


def _category(counts: dict[str, int], labels: dict[str, str], missing: list[str]) -> dict[str, Any] | str:
    spellings: dict[str | float, str] = {}
    for text in counts:
        if plain(text) not in _MISSING:
            spellings.setdefault(value_key(text), text)
    rows = sum(count for text, count in counts.items() if value_key(text) in spellings)
    texts = [spellings[key] for key in sorted(spellings, key=lambda key: (isinstance(key, str), key))]
    levels = [labels.get(text) or text for text in texts]
    if len({plain(level) for level in levels}) < len(levels):
        levels = texts
    if len(levels) < 2:
        return "it has only one value"
    if len(levels) > min(MOST_LEVELS, rows / ROWS_A_LEVEL) or any(
        len(one) > 60 or not one.isprintable() for one in levels
    ):
        return "its texts are too many, too long or too rare to be levels"
    codes = {text: level for text, level in zip(texts, levels, strict=True) if text != level}
    return {"type": "category", "levels": levels, "codes": codes, "missing": missing}


def _round_range(numbers: Array) -> list[float]:
    """Wider than the sample's, since other sites' patients will be."""
    low, high = float(numbers.min()), float(numbers.max())
    span = high - low or abs(high) or 1
    step = 10 ** np.floor(np.log10(span / 2))
    start, end = np.floor((low - span / 10) / step) * step, np.ceil((high + span / 10) / step) * step
    return [float(f"{max(start, 0) if low >= 0 else start:.12g}"), float(f"{end:.12g}")]
