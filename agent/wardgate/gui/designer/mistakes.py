"""From the study's check, which names the keys of a file, to the designer's fields and words."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from wardgate.gui.designer.wording import NAMES, STUDY_KEYS

_TABS = {"variables": "Variables", "analyses": "Analyses", "eligibility": "Cohort", "split": "Cohort", "sites": "Sites"}
_PLAIN = {
    "is required. Add it": "fill this in",
    "must not be empty": "fill this in",
    "needs at least 2 entries, and has 1": "give at least two",
    "a list in [brackets]": "several values",
    "text in quotes": "text",
    "a table of keys": "pairs such as 1 = male",
    "range must be [lowest, highest], with the lowest first": "range needs the lowest first, and then the highest",
    "range must be [earliest, latest], with the earliest first": "range needs the earliest first, and then the latest",
    'patient = "the column that identifies a patient", above the first table': "a patient column",
    "List its levels in one_of": "Tick its levels",
}


@dataclass(frozen=True)
class Mistake:
    tab: str
    entry: str  # a variable, an analysis, a rule's number, or a part of the split
    key: str  # of the field, or empty
    words: str

    def __str__(self) -> str:
        field = NAMES.get(self.key, self.key.replace("_", " ").capitalize())
        entry = f"rule {self.entry}" if self.tab == "Cohort" and self.entry.isdigit() else self.entry
        where = " › ".join(filter(None, (self.tab, entry, field)))
        return f"{where}: {self.words}" if where else self.words


def locate(message: str, tables: dict[str, Any]) -> list[Mistake]:
    """A line of the message starts with a path, such as variables.age.range[2], which may name no field."""
    return [_locate(line.removeprefix("In "), tables) or Mistake("", "", "", line) for line in message.splitlines()]


def _locate(line: str, tables: dict[str, Any]) -> Mistake | None:
    start = re.match(rf"({'|'.join((*_TABS, *STUDY_KEYS))})(?=[.:\[])", line)
    if not start:
        return None
    table, rest = start[1], line[start.end() :]
    if table in STUDY_KEYS:
        inner, _, cause = rest.partition(": ")
        inner = inner.removeprefix(".")
        return Mistake("Study", "", table, _plain(f"{NAMES.get(inner, inner)}: {cause}" if inner else cause))
    if table == "variables" and not tables.get(table):
        return Mistake("Variables", "", "", "Add at least one variable, or draft them from a sample table.")
    entry, rest = _split_entry(rest, tables.get(table, ()))
    return Mistake(_TABS[table], entry, *_split_key(rest))


def _split_entry(path: str, names: Iterable[object]) -> tuple[str, str]:
    """The name or number that starts a path such as .age.range or [2].below, and the rest of it."""
    fitting = [str(name) for name in names if re.match(rf"\.{re.escape(str(name))}[.:,]", path)]
    if fitting:
        entry = max(fitting, key=len)  # a name may hold dots of its own
        return entry, path[1 + len(entry) :]
    number = re.match(r"\[(\d+)\]", path)
    return (number[1], path[number.end() :]) if number else ("", path)


def _split_key(path: str) -> tuple[str, str]:
    """The field's key, or nothing, and the cause in plain words."""
    keyed = re.match(r"(?:\.|, )(\w+)(\S*): (.*)", path)
    if not keyed:
        cause = path.lstrip(".:, ")
        first_word = re.match(r"(range|levels|codes|cuts|grid)\b", cause)
        return first_word[1] if first_word else "", _plain(cause)
    key, inner, cause = keyed.groups()
    if key == "range" and inner and cause.startswith("is required"):
        cause = "give the lowest and the highest, with a comma between"
    elif "." in inner:
        cause = f"{inner.partition('.')[2].replace('_', ' ')}: {cause}"
    return key, _plain(cause)


def _plain(cause: str) -> str:
    for technical, plain in _PLAIN.items():
        cause = cause.replace(technical, plain)
    return f"{cause[:1].upper()}{cause[1:]}{'' if cause.endswith(('.', '?')) else '.'}"


def by_place(mistakes: Iterable[Mistake] = ()) -> defaultdict[tuple[str, str], dict[str, str]]:
    """By tab and entry, and then by key. A form removes a key once that field is edited."""
    placed = defaultdict[tuple[str, str], dict[str, str]](dict)
    for mistake in mistakes:
        placed[mistake.tab, mistake.entry].setdefault(mistake.key, mistake.words)
    return placed
