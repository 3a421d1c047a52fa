"""A study's variables from REDCap's data dictionary, such that the raw and the labelled export both match them."""

import html
import re
from datetime import date
from typing import Any

import numpy as np

from wardgate.reading.cells import Cells
from wardgate.reading.numbers import TWO_READINGS
from wardgate.reading.preview import Preview
from wardgate.reading.texts import matches
from wardgate.study.mistakes import check_strictly
from wardgate.study.spelling import name_key, plain
from wardgate.study.variables import CategorySpec, first_repeat
from wardgate_gate.arrays import Array
from wardgate_gate.errors import Refusal

Drafted = dict[str, Any] | str  # a variable as the study file has it, or why there is none

MAX_UNIT = 12
# Each heading as the downloaded file starts it, and as the API gives it.
_HEADINGS = {
    "name": "variablefieldname|fieldname$",
    "type": "fieldtype",
    "label": "fieldlabel",
    "choices": "(select)?choices",
    "note": "fieldnote",
    "validation": "textvalidationtype",
    "lowest": "textvalidationmin",
    "highest": "textvalidationmax",
    "identifier": "identifier",
}
_CHOICES = {"yesno": "0, No | 1, Yes", "truefalse": "0, False | 1, True"}
_BOX = {"type": "category", "levels": ["no", "yes"], "codes": {"0": "no", "1": "yes"}}


def _headings(table: Preview) -> dict[str, str]:
    return {
        key: column for column in table.columns for key, start in _HEADINGS.items() if re.match(start, name_key(column))
    }


def is_dictionary(table: Preview) -> bool:
    headings = _headings(table).keys()
    return {"name", "type"} <= headings and len(headings) > 2


def read_dictionary(table: Preview) -> dict[str, Drafted]:
    """By the name of its column in a raw export. The first is the record's identifier. A number may lack its range."""
    if not is_dictionary(table):
        raise Refusal(
            f"{table.table.name} is no REDCap data dictionary. Download it from the project's Dictionary page."
        )
    columns = {key: table.cells(column) for key, column in _headings(table).items()}
    texts = {key: cells.texts.take(cells.index).to_pylist() for key, cells in columns.items()}
    broken = table.table.source.broken
    if broken:
        raise Refusal(f"Row {broken[0][0]} of {table.table.name} has too few or too many cells. Download it again.")
    fields: dict[str, Drafted] = {}
    ends = {end: _numbers(columns[end]) for end in ("lowest", "highest") if end in columns}
    for at, row in enumerate(zip(*texts.values(), strict=True)):
        field = dict.fromkeys(_HEADINGS, "") | dict(zip(texts, row, strict=True))
        name, kind, label = plain(field["name"]), plain(field["type"]), _without_markup(field["label"])
        if kind in ("descriptive", "") or not name:
            continue
        if plain(field["identifier"]).startswith("y"):
            fields[name] = "REDCap marks it as an identifier"
        elif kind == "checkbox":
            for code, choice in _choices(field["choices"]).items():
                box = _BOX | _named(f"{label} (choice={choice})")
                fields[f"{name}___{re.sub('[^a-z0-9]', '_', code.lower())}"] = box
        else:
            drafted = _variable(kind, field, {end: float(ends[end][at]) for end in ends if not np.isnan(ends[end][at])})
            fields[name] = drafted if isinstance(drafted, str) else drafted | _named(label)
    if not fields:
        raise Refusal(f"{table.table.name} lists no fields. Download the dictionary again.")
    return fields


def _numbers(cells: Cells) -> Array:
    """Of each row. NaN where there is none, or it has two readings."""
    unclear = matches(cells.keys, TWO_READINGS) & (cells.convention.decimal is None)
    return np.where(unclear, np.nan, cells.numbers)[cells.index]


def _without_markup(text: str) -> str:
    return " ".join(html.unescape(re.sub(r"</?[a-zA-Z][^<>]*>", " ", text)).split())


def _named(label: str) -> dict[str, str]:
    """The label is the column's name in a labelled export."""
    return {"description": label[:1000], "label": label[:200]}


def _choices(written: str) -> dict[str, str]:
    pairs = (choice.partition(",") for choice in re.split(r"\||\\n|\n", written))
    return {code.strip(): _without_markup(label) or code.strip() for code, _, label in pairs if code.strip()}


def _variable(kind: str, field: dict[str, str], ends: dict[str, float]) -> Drafted:
    validation = plain(field["validation"])
    if kind in ("radio", "dropdown", *_CHOICES):
        return _category(_choices(_CHOICES.get(kind, field["choices"])))
    if kind == "text" and validation.startswith("date"):
        days = [re.match(r"\d{4}-\d\d-\d\d", field[end]) for end in ("lowest", "highest")]
        widest = ("1900-01-01", f"{date.today().year // 5 * 5 + 9}-12-31")
        first, last = (day[0] if day else end for day, end in zip(days, widest, strict=True))
        return {"type": "date", "range": [first, last] if first < last else list(widest)}
    if kind in ("calc", "slider") or (kind == "text" and re.match("int|float|number", validation)):
        usual = (0.0, 100.0) if kind == "slider" else (np.nan, np.nan)
        low, high = ends.get("lowest", usual[0]), ends.get("highest", usual[1])
        note = _without_markup(field["note"])  # where it is this short, it is the unit
        number: dict[str, Any] = {"type": "number", "unit": note if len(note) <= MAX_UNIT and " " not in note else ""}
        return number | {"range": [low, high]} if low < high else number
    return "it is free text" if kind in ("text", "notes") else f"it is a field of the type {kind[:20]!r}"


def _category(choices: dict[str, str]) -> Drafted:
    if first_repeat(choices.values()):
        choices = {code: f"{label} ({code})" for code, label in choices.items()}
    category = {"type": "category", "levels": list(choices.values()), "codes": choices}
    try:
        check_strictly(CategorySpec, category)
    except Refusal:
        return "its choices are too few, too many or too long to be levels"
    return category
