"""How a site's file answers to the study: the analyst's corrections and choices. It stays at the site."""

import codecs
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationError, field_validator

from wardgate.study.mistakes import check_strictly
from wardgate.study.spelling import plain
from wardgate.system.files import read_file, write_file
from wardgate_gate.errors import Refusal
from wardgate_gate.record import Record

Action = Literal["missing", "number", "drop", "first", "swap", "keep"]
ACTIONS: dict[Action, str] = {
    "missing": "Treat as missing",
    "number": "Use the number in the text",
    "drop": "Leave out these rows",
    "first": "Use the patient's first value",
    "swap": "Swap their day and month",
    "keep": "Keep as it is",
}
# Each kind of problem, and what an analyst may do about it besides correcting the matching or the export.
CHOICES: dict[str, tuple[Action, ...]] = {
    "missing-column": (),
    "identifier-variable": (),
    "ambiguous-number": (),
    "ambiguous-date": (),
    "half-converted-date": ("swap", "keep"),
    "broken-row": ("drop",),
    "total-row": ("drop", "keep"),
    "no-patient": ("drop",),
    "rounded-patient": ("drop",),
    "cased-patient": ("keep",),
    "repeated-identifier": ("keep",),
    "no-site": ("drop",),
    "uncalculated": ("missing", "drop"),
    "disputed-label": ("keep", "missing"),
    "labelled-number": ("missing", "keep", "drop"),
    "unknown-code": ("missing", "drop"),
    "not-a-number": ("missing", "number", "drop"),
    "not-a-date": ("missing", "drop"),
    "wrong-unit": ("keep",),
    "out-of-range": ("missing", "drop"),
    "duplicate-row": ("drop", "keep"),
    "duplicate-patient": ("drop",),
    "changed-trait": ("first", "missing", "drop", "keep"),
}


class NeedsSetting(Refusal):
    """A file that cannot be read until one of these fields of its Layout is given."""

    def __init__(self, message: str, *settings: str) -> None:
        super().__init__(message)
        self.settings = settings


class Layout(Record):
    """What is left unset is worked out from the file."""

    sheet: str | None = None
    encoding: str | None = None
    separator: Annotated[str, Field(pattern=r"^[\t !#-/:-@\[-`{-~]$")] | None = None
    header_row: Annotated[int, Field(ge=1, le=100)] | None = None
    decimal: Literal[".", ","] | None = None
    dates: Literal["day-first", "month-first"] | None = None
    quotes: Literal["enclose", "ordinary"] | None = None

    @field_validator("encoding")
    @classmethod
    def _known(cls, name: str | None) -> str | None:
        if not name:
            return name
        try:
            "".encode(name)  # refuses a codec that is not for text
            return codecs.lookup(name).name
        except LookupError:
            raise ValueError(f"{name!r} is unknown. Usual ones are utf-8, utf-16, cp1252 and cp1250") from None


class Match(Record):
    column: str | None = None
    absent: bool = False  # the site does not record it, so every value is missing
    factor: Annotated[float, Field(gt=0)] = 1  # the study's number is the file's × factor + offset
    offset: float = 0
    values: dict[str, str | None] = {}  # text in the file → a level, a number in the file's unit, or None for missing


class Resolution(Record):
    kind: str
    variable: str = ""  # empty for every variable, and for a problem of whole rows
    action: Action


class Matching(Record):
    format: Literal[1] = 1
    layout: Layout = Layout()
    patient: str | None = None  # the column that identifies a patient, whatever the study calls it
    one_row_each: bool = False  # the site affirms that each row is another person
    variables: dict[str, Match] = {}
    resolutions: tuple[Resolution, ...] = ()

    def match(self, variable: str) -> Match:
        return self.variables.get(variable) or Match()

    def action(self, kind: str, variable: str = "") -> Action | None:
        chosen = {resolution.variable: resolution.action for resolution in self.resolutions if resolution.kind == kind}
        return chosen.get(variable, chosen.get(""))

    def with_layout(self, **changes: Any) -> Self:
        return self.replace(layout=check_strictly(Layout, dict(self.layout) | changes))

    def with_patient(self, column: str | None) -> Self:
        return self.replace(patient=column, one_row_each=False)

    def with_one_row_each(self, affirmed: bool = True) -> Self:
        return self.replace(patient=None if affirmed else self.patient, one_row_each=affirmed)

    def with_match(self, variable: str, **changes: Any) -> Self:
        present = {"absent": False} if changes.get("column") else {}
        match = check_strictly(Match, dict(self.match(variable)) | present | changes, variable)
        return self.replace(variables=self.variables | {variable: match})

    def with_value(self, variable: str, text: str, meaning: str | None) -> Self:
        others = {old: meaning for old, meaning in self.match(variable).values.items() if plain(old) != plain(text)}
        return self.with_match(variable, values=others | {text: meaning})

    def resolve(self, kind: str, variable: str, action: str | None) -> Self:
        """None takes an earlier choice back."""
        if action and action not in CHOICES.get(kind, ()):
            choices = ", ".join(CHOICES.get(kind, ())) or "none; correct the matching or the export"
            raise Refusal(f"{action!r} does not resolve {kind!r}. The choices are: {choices}.")
        kept = [earlier for earlier in self.resolutions if (earlier.kind, earlier.variable) != (kind, variable)]
        chosen = [Resolution.model_validate({"kind": kind, "variable": variable, "action": action})] if action else []
        return self.replace(resolutions=(*kept, *chosen))

    def summary(self) -> list[str]:
        """For the ledger, so with nothing from the file's rows."""
        lines = [f"{key.replace('_', ' ')}: {value!r}" for key, value in self.layout if value is not None]
        lines += [f"patient: column {self.patient!r}"] if self.patient else []
        lines += ["patient: the analyst affirms that each row is another person"] if self.one_row_each else []
        for name, match in self.variables.items():
            parts = {
                "not recorded": match.absent,
                f"column {match.column!r}": match.column and not match.absent,
                f"times {match.factor:g}": match.factor != 1,
                f"plus {match.offset:g}": match.offset,
                f"values matched by the analyst: {len(match.values)}": match.values,
            }
            said = [part for part, applies in parts.items() if applies]
            if said:
                lines.append(f"{name}: {', '.join(said)}")
        for resolution in self.resolutions:
            where = f" in {resolution.variable}" if resolution.variable else ""
            lines.append(f"{resolution.kind}{where}: {ACTIONS[resolution.action].lower()}")
        return lines


def load_matching(path: Path) -> Matching:
    try:
        return Matching.from_bytes(read_file(path, 10 << 20, "matching"))
    except ValidationError:
        raise Refusal(f"{path} is not a saved matching, or is from a newer Wardgate. Choose another file.") from None


def write_matching(matching: Matching, path: Path) -> Path:
    """It replaces an earlier matching, and no other file."""
    if path.exists():
        load_matching(path)
    return write_file(path, matching.model_dump_json(indent=1).encode())
