"""Options that correct a matching and resolve problems, for every command that reads an extract."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, fields
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from wardgate.cli.remedies import naming_options
from wardgate_gate.errors import Refusal

if TYPE_CHECKING:
    from wardgate.reading.matching import Matching
    from wardgate.study.schema import Study

T = TypeVar("T")
_WORDS = {"point": ".", "comma": ",", "semicolon": ";", "tab": "\t", "\\t": "\t", "bar": "|", "space": " "}
_LAYOUT: dict[str, dict[str, Any]] = {
    "--sheet": {"metavar": "NAME", "help": "The sheet of a workbook, or the data set of a SAS transport file."},
    "--encoding": {"metavar": "NAME", "help": "Such as utf-8, cp1252 or cp1250."},
    "--separator": {"metavar": "MARK", "help": "comma, semicolon, tab, bar, space, or the character itself."},
    "--header-row": {"type": int, "metavar": "N", "help": "The row with the columns' names."},
    "--decimal": {"type": click.Choice(["point", "comma"]), "help": "The decimal mark."},
    "--dates": {"type": click.Choice(["day-first", "month-first"]), "help": "How to read 01/02/2024."},
    "--quotes": {"type": click.Choice(["enclose", "ordinary"]), "help": "Whether quotation marks enclose cells."},
}
_MATCHING: dict[str, dict[str, Any]] = {
    "--patient-column": {"metavar": "COLUMN", "help": "The column that identifies a patient."},
    "--one-row-each": {"is_flag": True, "help": "Affirm that each row is another person."},
    "--column": {"multiple": True, "metavar": "VARIABLE=COLUMN", "help": "Read a variable from this column."},
    "--absent": {"multiple": True, "metavar": "VARIABLE", "help": "The site does not record this variable."},
    "--code": {
        "multiple": True,
        "metavar": "VARIABLE:TEXT=MEANING",
        "help": "A level, a number, or missing. With no TEXT, for blanks.",
    },
    "--factor": {"multiple": True, "metavar": "VARIABLE=N", "help": "Multiply by this to get the study's unit."},
    "--offset": {"multiple": True, "metavar": "VARIABLE=N", "help": "Then add this."},
    "--resolve": {"multiple": True, "metavar": "[VARIABLE:]KIND=ACTION", "help": "As the data check offers."},
    "--accept-suggestions": {"is_flag": True, "help": "Take the suggestions that check-data lists."},
    "--matching": {"type": click.Path(path_type=Path), "help": "Start from a matching that check-data saved."},
}


@dataclass(frozen=True)
class Corrections:
    sheet: str | None = None
    encoding: str | None = None
    separator: str | None = None
    header_row: int | None = None
    decimal: str | None = None
    dates: str | None = None
    quotes: str | None = None
    patient_column: str | None = None
    one_row_each: bool = False
    column: tuple[str, ...] = ()
    absent: tuple[str, ...] = ()
    code: tuple[str, ...] = ()
    factor: tuple[str, ...] = ()
    offset: tuple[str, ...] = ()
    resolve: tuple[str, ...] = ()
    accept_suggestions: bool = False
    matching: Path | None = None

    def layout(self, stored: "Matching | None" = None) -> "Matching":
        from wardgate.reading.matching import Matching, load_matching

        # What was affirmed of an earlier extract says nothing of this one.
        start = load_matching(self.matching) if self.matching else (stored or Matching()).with_one_row_each(False)
        marks = {"separator": self.separator, "decimal": self.decimal}
        given = {key: _WORDS.get(mark, mark) for key, mark in marks.items() if mark}
        plain = {key: getattr(self, key) for key in ("sheet", "encoding", "header_row", "dates", "quotes")}
        return start.with_layout(**given, **{key: value for key, value in plain.items() if value is not None})

    def apply(self, stored: "Matching | None", study: "Study", path: Path) -> "Matching":
        """The stored matching with these corrections."""
        matching, names = self.layout(stored), study.variables
        if self.one_row_each:
            matching = matching.with_one_row_each()
        if self.patient_column:
            matching = matching.with_patient(self.patient_column).replace(one_row_each=self.one_row_each)
        read = [name for name, spec in names.items() if not spec.inputs]
        for given in self.column:
            name, column = _variable("--column", given, "=", read)
            matching = matching.with_match(name, column=column or None)
        for given in self.absent:
            matching = matching.with_match(_variable("--absent", f"{given}=", "=", read)[0], absent=True)
        for key in ("factor", "offset"):
            for given in getattr(self, key):
                name, number = _variable(f"--{key}", given, "=", read)
                matching = matching.with_match(name, **{key: _number(f"--{key}", number)})
        for given in self.code:
            name, rest = _variable("--code", given, ":", read)
            matching = matching.with_value(name, *_meaning(rest, getattr(names[name], "levels", ())))
        for given in self.resolve:
            matching = _resolved(matching, given, names)
        if self.accept_suggestions:
            from wardgate.reading.preview import preview
            from wardgate.reading.suggesting import suggest_matching

            matching = suggest_matching(preview(path, study, matching), study, matching)
        return matching


def _wrong_form(option: str) -> Refusal:
    return Refusal(f"Write {option} as {option} {_MATCHING[option]['metavar']}.")


def _variable(option: str, given: str, mark: str, names: Collection[str]) -> tuple[str, str]:
    """The variable that the text starts with, and what follows the mark."""
    from wardgate.study.design import suggestion

    for name in sorted(names, key=len, reverse=True):
        if given[: len(name) + 1].casefold() == f"{name}{mark}".casefold():
            return name, given[len(name) + 1 :]
    if mark not in given:
        raise _wrong_form(option)
    name = given.partition(mark)[0]
    raise Refusal(f"{option}: no variable {name!r} is read from the file. {suggestion(name, names)}")


def _number(option: str, text: str) -> float:
    """Also a fraction, such as 1/2.2."""
    above, _, below = text.partition("/")
    try:
        return float(above) / float(below or 1)
    except (ValueError, ZeroDivisionError):
        raise Refusal(f"{option}: {text!r} is not a number. Write it as 0.4536 or as 1/2.2.") from None


def _meaning(given: str, levels: Collection[str]) -> tuple[str, str | None]:
    for level in sorted(levels, key=len, reverse=True):  # a level may itself hold "=", as ">=65" does
        if given[-len(level) - 1 :].casefold() == f"={level}".casefold():
            return given[: -len(level) - 1], level
    text, mark, meaning = given.rpartition("=")
    if not mark:
        raise _wrong_form("--code")
    return text, None if meaning.casefold() in ("", "missing") else meaning


def _resolved(matching: "Matching", given: str, names: Collection[str]) -> "Matching":
    from wardgate.reading.matching import CHOICES
    from wardgate.study.design import suggestion

    variable, rest = _variable("--resolve", given, ":", names) if ":" in given else ("", given)
    kind, mark, action = rest.partition("=")
    if not mark:
        raise _wrong_form("--resolve")
    if kind not in CHOICES:
        raise Refusal(f"--resolve: there is no kind of problem {kind!r}. {suggestion(kind, CHOICES)}")
    return matching.resolve(kind, variable, action or None)


def _options(declared: dict[str, Any]) -> Callable[[Callable[..., T]], Callable[..., T]]:
    def decorate(command: Callable[..., T]) -> Callable[..., T]:
        @wraps(command)
        def gathered(*arguments: Any, **given: Any) -> T:
            own = {field.name: given.pop(field.name) for field in fields(Corrections) if field.name in given}
            with naming_options():
                return command(*arguments, corrections=Corrections(**own), **given)

        for name, settings in reversed(declared.items()):
            click.option(name, **settings)(gathered)
        return gathered

    return decorate


# Each passes the command one argument, `corrections`.
layout_options = _options(_LAYOUT)
matching_options = _options(_LAYOUT | _MATCHING)
