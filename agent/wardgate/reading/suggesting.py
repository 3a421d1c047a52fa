"""Guesses at a matching, for the analyst to confirm or correct. Reading never guesses by itself."""

import re
from collections.abc import Callable
from difflib import SequenceMatcher

import numpy as np
import pyarrow as pa

from wardgate.reading.cells import Cells
from wardgate.reading.converting import Converter
from wardgate.reading.hashing import MISSING_WORDS
from wardgate.reading.matching import Matching
from wardgate.reading.preview import Preview
from wardgate.reading.problems import ProblemLog
from wardgate.reading.scanning import Request
from wardgate.reading.units import named_conversion
from wardgate.study.schema import Study
from wardgate.study.spelling import name_key, plain, words
from wardgate.study.variables import CategorySpec, NumberSpec

ALIKE = 0.75
_SAME_NAMES = ({"sex", "gender"}, {"patient", "patientid", "pid", "id", "mrn", "subject", "subjectid", "usubjid"})
_SAME_LEVELS = (
    {"yes", "y", "true", "present", "positive", "pos"},
    {"no", "n", "false", "absent", "negative", "neg"},
    {"female", "f", "woman"},
    {"male", "m", "man"},
)


def column_for(preview: Preview, study: Study, matching: Matching, variable: str) -> str | None:
    """The column that would be read."""
    if study.variables[variable].inputs or matching.match(variable).absent:
        return None
    found = Request(study.variables, matching).find(preview.table, variable)
    return preview.columns[found[0]] if len(found) == 1 else None


def meaning_of(preview: Preview, study: Study, matching: Matching, variable: str) -> dict[str, str | None]:
    """Each text's level, or "" for missing, or None if it is unknown. For a number or date, the texts that are none."""
    if (column := column_for(preview, study, matching, variable)) is None:
        return {}
    spec, texts = study.variables[variable], list(preview.values(column))
    cells = Cells(pa.array(texts, pa.string()), np.arange(len(texts)), preview.cells(column).convention)
    converter = Converter(
        variable, spec, matching.match(variable), column, preview.labels(column), ProblemLog(matching)
    )
    values, known = converter.meanings(cells)
    meanings: dict[str, str | None] = {}
    for at, text in enumerate(texts):
        if known[at] and np.isnan(values[at]):
            meanings[text] = ""
        elif known[at]:
            meanings[text] = spec.levels[int(values[at])] if isinstance(spec, CategorySpec) else f"{values[at]:g}"
        elif isinstance(spec, CategorySpec) or np.isnan(
            (cells.numbers if spec.type == "number" else cells.dates.seconds)[at]
        ):
            meanings[text] = None
    return meanings


def suggest_matching(preview: Preview, study: Study, earlier: Matching | None = None) -> Matching:
    """The earlier matching, with guesses where it leaves a column or a code open."""
    matching = _suggest_columns(preview, study, earlier or Matching())
    for name, spec in study.variables.items():
        for text, meaning in meaning_of(preview, study, matching, name).items():
            if meaning is not None:
                continue
            label = preview.labels(column_for(preview, study, matching, name) or "").get(text, text)
            if isinstance(spec, CategorySpec) and (level := _likely_level(plain(label), spec.levels)):
                matching = matching.with_value(name, text, level)
            elif plain(label) in MISSING_WORDS and (plain(label) != "none" or spec.type != "category"):
                matching = matching.with_value(name, text, None)
    return matching


def _suggest_columns(preview: Preview, study: Study, matching: Matching) -> Matching:
    read = [name for name, spec in study.variables.items() if not spec.inputs and not matching.match(name).absent]
    found = {name: column_for(preview, study, matching, name) for name in read}
    wanted = {
        name: (name, (spec := study.variables[name]).column, spec.description) for name in read if not found[name]
    }
    patient = preview.table.find(matching.patient or study.patient) if study.patient else []
    if study.patient and not patient:
        wanted[""] = (study.patient, "patient", "")
    free = set(preview.columns) - {"", *found.values(), *(preview.columns[at] for at in patient)}
    described = preview.table.source.descriptions
    pairs = [
        (
            max(_likeness(one, other) for one in names if one for other in (column, described.get(column, ""))),
            name,
            column,
        )
        for name, names in wanted.items()
        for column in free
    ]
    for likeness, name, column in sorted(pairs, key=lambda pair: (-pair[0], pair[1:])):
        if likeness >= ALIKE and name in wanted and column in free:
            del wanted[name]
            free.remove(column)
            matching = _with_column(matching, study, name, column) if name else matching.with_patient(column)
    return matching


def _with_column(matching: Matching, study: Study, name: str, column: str) -> Matching:
    """An earlier column's unit says nothing of this one's."""
    spec = study.variables[name]
    conversion = named_conversion(column, name, spec) if isinstance(spec, NumberSpec) else None
    _, factor, offset = conversion or ("", 1, 0)
    return matching.with_match(name, column=column, factor=factor, offset=offset)


def _likeness(name: str, column: str) -> float:
    own, its = (set(words(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text))) for text in (name, column))
    keys = name_key(name), name_key(column[:200])
    if not own or not its or re.findall(r"\d+", keys[0]) not in ([], re.findall(r"\d+", keys[1])):
        return 0  # RDEF1 is not RDEF2
    if any(set(keys) <= same for same in _SAME_NAMES):
        return 0.95
    if own <= its:
        return 0.8 + 0.2 * len(own) / len(its)
    shorter, longer = sorted(keys, key=len)
    if len(shorter) >= 4 and longer.startswith(shorter):
        return 0.8
    if keys[0][0] != keys[1][0]:
        return 0  # weight is not height
    matcher = SequenceMatcher(None, *keys)
    return matcher.ratio() if matcher.quick_ratio() >= ALIKE else 0


def _likely_level(text: str, levels: tuple[str, ...]) -> str | None:
    """Only where one level stands out. A bare number is never guessed at, but for 0 and 1 as no and yes."""
    if len(levels) == 2 and {plain(level) for level in levels} in ({"no", "yes"}, {"n", "y"}):
        text = {"0": "no", "1": "yes"}.get(text, text)
    if not any(character.isalpha() for character in text):
        return None
    tests: tuple[Callable[[str], bool], ...] = (
        lambda level: name_key(level) == name_key(text) and text[-1] not in "+-",
        lambda level: any({level, text.rstrip(".")} <= same for same in _SAME_LEVELS),
        lambda level: level.startswith(text) and text not in MISSING_WORDS and level[len(text) :][:1].isalpha(),
        lambda level: len(text) > 4 and level[0] == text[0] and level[-1] == text[-1] and _is_typo(level, text),
    )
    for test in tests:
        if found := [level for level in levels if test(plain(level))]:
            return found[0] if len(found) == 1 else None
    return None


def _is_typo(level: str, text: str) -> bool:
    return re.findall(r"\d+", level) == re.findall(r"\d+", text) and SequenceMatcher(None, level, text).ratio() >= 0.85
