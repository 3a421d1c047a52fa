"""From the study's check, which names the keys of a file, to the designer's fields and words."""

import re
from dataclasses import dataclass
from typing import Any

from wardgate.gui.designer.wording import NAMES

_TABS = {"variables": "Variables", "analyses": "Analyses", "eligibility": "Cohort", "split": "Cohort", "sites": "Sites"}
_OF_STUDY = ("title", "question", "protocol", "agreement", "retain_until", "patient", "rows", "policy")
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
    if not (start := re.match(rf"({'|'.join((*_TABS, *_OF_STUDY))})(?=[.:\[])", line)):
        return None
    table, entry, rest = start[1], "", line[start.end() :]
    if table in _OF_STUDY:
        inner, _, cause = rest.partition(": ")
        inner = inner.removeprefix(".")
        return Mistake("Study", "", table, _plain(f"{NAMES.get(inner, inner)}: {cause}" if inner else cause))
    if table == "variables" and not tables.get(table):
        return Mistake("Variables", "", "", "Add at least one variable, or draft them from a sample table.")
    # A name may hold dots of its own.
    if names := [name for name in tables.get(table, ()) if re.match(rf"\.{re.escape(str(name))}[.:,]", rest)]:
        entry = max(names, key=len)
        rest = rest[1 + len(entry) :]
    elif number := re.match(r"\[(\d+)\]", rest):
        entry, rest = number[1], rest[number.end() :]
    keyed = re.match(r"(?:\.|, )(\w+)(\S*): (.*)", rest)
    key, inner, cause = keyed.groups() if keyed else ("", "", rest.lstrip(".:, "))
    if key == "range" and inner and cause.startswith("is required"):
        cause = "give the lowest and the highest, with a comma between"
    elif inner.startswith("."):
        cause = f"{inner[1:].replace('_', ' ')}: {cause}"
    elif not key and (first := re.match(r"(range|levels|codes|cuts|grid)\b", cause)):
        key = first[1]
    return Mistake(_TABS[table], entry, key, _plain(cause))


def _plain(cause: str) -> str:
    for technical, plain in _PLAIN.items():
        cause = cause.replace(technical, plain)
    return f"{cause[:1].upper()}{cause[1:]}{'' if cause.endswith(('.', '?')) else '.'}"


class Mistakes:
    """Those of the last check, by where they are."""

    def __init__(self) -> None:
        self._at: dict[tuple[str, str], dict[str, str]] = {}

    def replace(self, found: list[Mistake]) -> None:
        self._at = {}
        for mistake in found:
            self.at(mistake.tab, mistake.entry).setdefault(mistake.key, mistake.words)

    def at(self, tab: str, entry: str = "") -> dict[str, str]:
        """Words by key. A form removes a key from it once that field is edited."""
        return self._at.setdefault((tab, entry), {})

    def entries(self, tab: str) -> list[str]:
        return [entry for (its_tab, entry), words in self._at.items() if its_tab == tab and words]
