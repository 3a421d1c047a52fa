"""Options that correct a matching and resolve problems, for every command that reads an extract."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import partial, wraps
from pathlib import Path
from typing import Any

import click

from wardgate.cli.remedies import naming_options
from wardgate.cli.session import Command
from wardgate.reading.matching import CHOICES, Matching, load_matching
from wardgate.reading.preview import preview
from wardgate.reading.suggesting import suggest_matching
from wardgate.study.design import suggestion
from wardgate.study.schema import Study
from wardgate_gate.errors import Refusal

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
    given: dict[str, Any]  # by the option's name, as in --header-row

    def layout(self, stored: Matching | None = None) -> Matching:
        saved = self.given.get("--matching")
        # What was affirmed of an earlier extract says nothing of this one.
        start = load_matching(saved) if saved else (stored or Matching()).with_one_row_each(False)
        layout = {_parameter(name): self.given[name] for name in _LAYOUT if self.given[name] is not None}
        marks = {key: layout.pop(key, "") for key in ("separator", "decimal")}
        return start.with_layout(**layout, **{key: _WORDS.get(mark, mark) for key, mark in marks.items() if mark})

    def apply(self, stored: Matching | None, study: Study, path: Path) -> Matching:
        """The stored matching with these corrections."""
        matching, given, variables = self.layout(stored), self.given, study.variables
        if given["--one-row-each"]:
            matching = matching.with_one_row_each()
        if given["--patient-column"]:
            matching = matching.with_patient(given["--patient-column"]).replace(one_row_each=given["--one-row-each"])
        read = [name for name, spec in variables.items() if not spec.inputs]
        for text in given["--column"]:
            name, column = _variable("--column", text, "=", read)
            matching = matching.with_match(name, column=column or None)
        for text in given["--absent"]:
            matching = matching.with_match(_variable("--absent", f"{text}=", "=", read)[0], absent=True)
        for option in ("--factor", "--offset"):
            for text in given[option]:
                name, number = _variable(option, text, "=", read)
                matching = matching.with_match(name, **{_parameter(option): _number(option, number)})
        for text in given["--code"]:
            name, rest = _variable("--code", text, ":", read)
            matching = matching.with_value(name, *_meaning(rest, getattr(variables[name], "levels", ())))
        for text in given["--resolve"]:
            matching = _resolved(matching, text, variables)
        if given["--accept-suggestions"]:
            matching = suggest_matching(preview(path, study, matching), study, matching)
        return matching


def _parameter(option: str) -> str:
    return option.removeprefix("--").replace("-", "_")


def _wrong_form(option: str) -> Refusal:
    return Refusal(f"Write {option} as {option} {_MATCHING[option]['metavar']}.")


def _variable(option: str, given: str, mark: str, names: Collection[str]) -> tuple[str, str]:
    """The variable that the text starts with, and what follows the mark."""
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


def _resolved(matching: Matching, given: str, names: Collection[str]) -> Matching:
    variable, rest = _variable("--resolve", given, ":", names) if ":" in given else ("", given)
    kind, mark, action = rest.partition("=")
    if not mark:
        raise _wrong_form("--resolve")
    if kind not in CHOICES:
        raise Refusal(f"--resolve: there is no kind of problem {kind!r}. {suggestion(kind, CHOICES)}")
    return matching.resolve(kind, variable, action or None)


def _with_options(declared: dict[str, Any], command: Command) -> Command:
    @wraps(command)
    def gathered(*arguments: Any, **given: Any) -> Any:
        corrections = Corrections({name: given.pop(_parameter(name)) for name in declared})
        with naming_options():
            return command(*arguments, corrections=corrections, **given)

    for name, settings in reversed(declared.items()):
        click.option(name, **settings)(gathered)
    return gathered


# Each decorator passes the command one argument, `corrections`.
layout_options = partial(_with_options, _LAYOUT)
matching_options = partial(_with_options, _LAYOUT | _MATCHING)
