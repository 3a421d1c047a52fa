"""Guesses at a matching, for the analyst to confirm or correct. Reading never guesses by itself."""

import re
from difflib import SequenceMatcher

import numpy as np
import pyarrow as pa

from wardgate.reading.cells import Cells
from wardgate.reading.codes import likely_level, says_missing
from wardgate.reading.converting import Converter
from wardgate.reading.identifiers import Rank, rank
from wardgate.reading.matching import Matching
from wardgate.reading.preview import Preview
from wardgate.reading.problems import ProblemLog
from wardgate.reading.request import Request
from wardgate.reading.units import named_conversion
from wardgate.study.schema import Study
from wardgate.study.spelling import name_key, plain, words
from wardgate.study.variables import CategorySpec, NumberSpec

ALIKE = 0.75
_SAME_NAMES = ({"sex", "gender"},)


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
    request, match = Request(study.variables, matching), matching.match(variable)
    table = request.meanings(preview.table, variable, column)
    values, known = table.of(cells)
    is_category = isinstance(spec, CategorySpec)
    doubted = table.doubted(cells) & (
        matching.action("disputed-label" if is_category else "labelled-number", variable) is None
    )
    read = cells.dates.seconds if spec.type == "date" else cells.numbers
    if isinstance(spec, NumberSpec):
        converter = Converter(variable, spec, match, column, table, ProblemLog(matching))
        read = np.fmin(read, converter.percentages(cells.keys, cells.convention.decimal))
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
    wanted = {
        name: (name, (spec := study.variables[name]).column, spec.description) for name in read if not found[name]
    }
    patient = Request(study.variables, matching, study.patient).find_patient(preview.table)
    if (study.patient or matching.patient) and not patient and not matching.one_row_each:
        likeliest = max((heading for heading in preview.columns if heading not in found.values()), key=rank, default="")
        if rank(likeliest) >= Rank.ANY:
            matching, patient = matching.with_patient(likeliest), [preview.columns.index(likeliest)]
    free = set(preview.columns) - {"", *found.values(), *(preview.columns[at] for at in patient)}
    described = preview.table.source.descriptions
    pairs = [
        (
            max(
                _likeness(wanted, other) for wanted in names if wanted for other in (column, described.get(column, ""))
            ),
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
    own, its = (set(words(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text))) for text in (name, column))
    keys = name_key(name), name_key(column[:200])
    if not own or not its or _numbers_in(name) not in ([], _numbers_in(column)):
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
