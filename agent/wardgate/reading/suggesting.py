"""Guesses at a matching, for the analyst to confirm or correct. Reading never guesses by itself."""

import re
from difflib import SequenceMatcher
from itertools import product

import numpy as np
import pyarrow as pa

from wardgate.reading.cells import Cells
from wardgate.reading.codes import likely_level, says_missing
from wardgate.reading.converting import percentages
from wardgate.reading.identifiers import Rank, name_words, rank
from wardgate.reading.matching import Matching
from wardgate.reading.preview import Preview
from wardgate.reading.request import Request
from wardgate.reading.units import named_conversion
from wardgate.study.schema import Study
from wardgate.study.spelling import name_key, plain
from wardgate.study.variables import CategorySpec, NumberSpec

ALIKE = 0.75


def column_for(preview: Preview, study: Study, matching: Matching, variable: str) -> str | None:
    """The column that would be read."""
    if study.variables[variable].inputs or matching.match(variable).absent:
        return None
    found = Request(study.variables, matching).find(preview.table, variable)
    return preview.columns[found[0]] if len(found) == 1 else None


def meaning_of(preview: Preview, study: Study, matching: Matching, variable: str) -> dict[str, str | None]:
    """Each text's level, or "" for missing, or None if it is unknown. For a number or date, the texts that are none."""
    column = column_for(preview, study, matching, variable)
    if column is None:
        return {}
    spec, texts = study.variables[variable], list(preview.values(column))
    cells = Cells(pa.array(texts, pa.string()), np.arange(len(texts)), preview.cells(column).convention)
    table = Request(study.variables, matching).meanings(preview.table, variable, column)
    values, known = table.of(cells)
    is_category = isinstance(spec, CategorySpec)
    is_settled = matching.action("disputed-label" if is_category else "labelled-number", variable)
    doubted = table.among(cells, () if is_settled else table.doubted)
    read = cells.dates.seconds if spec.type == "date" else cells.numbers
    if isinstance(spec, NumberSpec):
        read = np.fmin(read, percentages(cells.keys, cells.convention.decimal, spec, matching.match(variable)))
    meanings: dict[str, str | None] = {}
    for at, text in enumerate(texts):
        if doubted[at]:
            meanings[text] = None
        elif known[at] and np.isnan(values[at]):
            meanings[text] = ""
        elif known[at]:
            meanings[text] = spec.levels[int(values[at])] if isinstance(spec, CategorySpec) else f"{values[at]:g}"
        elif is_category or np.isnan(read[at]):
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
            if isinstance(spec, CategorySpec):
                level, lacking = likely_level(plain(label), spec.levels) or _padded(text, spec), says_missing(label)
            else:
                level, lacking = None, says_missing(label) or plain(label) == "none"
            if level or lacking:
                matching = matching.with_value(name, text, level)
    return matching


def _padded(text: str, spec: CategorySpec) -> str | None:
    """01 for the code 1. Longer codes, such as a diagnosis, differ by their zeros."""
    return spec.spellings().get(text[1]) if re.fullmatch(r"0\d", text) else None


def _suggest_columns(preview: Preview, study: Study, matching: Matching) -> Matching:
    read = [name for name, spec in study.variables.items() if not spec.inputs and not matching.match(name).absent]
    found = {name: column_for(preview, study, matching, name) for name in read}
    patient = Request(study.variables, matching, study.patient).find_patient(preview.table)
    if (study.patient or matching.patient) and not patient and not matching.one_row_each:
        likeliest = max((heading for heading in preview.columns if heading not in found.values()), key=rank, default="")
        if rank(likeliest) >= Rank.ANY:
            matching, patient = matching.with_patient(likeliest), [preview.columns.index(likeliest)]
    free = set(preview.columns) - {"", *found.values(), *(preview.columns[at] for at in patient)}
    described = preview.table.source.descriptions
    wanted, pairs = {name for name in read if not found[name]}, []
    for name, column in product(wanted, free):
        spellings = filter(None, (name, study.variables[name].column, study.variables[name].description))
        likeness = max(_likeness(*pair) for pair in product(spellings, (column, described.get(column, ""))))
        pairs.append((-likeness, name, column))
    for unlikeness, name, column in sorted(pairs):
        if -unlikeness >= ALIKE and name in wanted and column in free:
            wanted.remove(name)
            free.remove(column)
            matching = _with_column(matching, study, name, column)
    return matching


def _with_column(matching: Matching, study: Study, name: str, column: str) -> Matching:
    """An earlier column's unit says nothing of this one's."""
    spec = study.variables[name]
    conversion = named_conversion(column, name, spec) if isinstance(spec, NumberSpec) else None
    _, factor, offset = conversion or ("", 1, 0)
    return matching.with_match(name, column=column, factor=factor, offset=offset)


def _numbers_in(name: str) -> list[str]:
    """With their signs. REDCap writes the box coded −1 with a fourth underscore."""
    return re.findall(r"(?:(?<![a-z\d])-)?\d+", plain(name).replace("____", " -"))


def _likeness(name: str, column: str) -> float:
    """From 0 to 1."""
    ours, theirs = set(name_words(name).split()), set(name_words(column).split())
    keys = name_key(name), name_key(column[:200])
    if not ours or not theirs or _numbers_in(name) not in ([], _numbers_in(column)):
        return 0  # RDEF1 is not RDEF2
    if set(keys) <= {"sex", "gender"}:
        return 0.95
    if ours <= theirs:
        return 0.8 + 0.2 * len(ours) / len(theirs)
    shorter, longer = sorted(keys, key=len)
    if len(shorter) >= 4 and longer.startswith(shorter):
        return 0.8
    if keys[0][0] != keys[1][0]:
        return 0  # weight is not height
    matcher = SequenceMatcher(None, *keys)
    return matcher.ratio() if matcher.quick_ratio() >= ALIKE else 0
