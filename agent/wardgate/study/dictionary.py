"""What the coordinator hands to the people who make each site's export."""

import csv
import io
from collections.abc import Iterable, Sequence
from pathlib import Path

from wardgate.display.spreadsheet import as_text
from wardgate.study.schema import Study
from wardgate.study.variables import CategorySpec, DateSpec, NumberSpec, Spec
from wardgate.system.files import plain_errors, write_file
from wardgate_gate.errors import Refusal

HEADINGS = ("column", "variable", "type", "unit", "allowed values", "missing values", "description", "notes")


def dictionary_rows(study: Study) -> list[tuple[str, ...]]:
    """A row for the patient's identifier, if there is one, and one for each variable."""
    identifier = "Any code that is the same in all of a patient's rows and in later exports. It never leaves the site."
    rows: list[tuple[str, ...]] = []
    if study.patient:
        rows.append((study.patient, "", "identifier", "", "", "", "", identifier))
    for name, spec in study.variables.items():
        blank = [] if isinstance(spec, CategorySpec) and "" in spec.codes else ["blank"]
        missing = "" if spec.inputs else "; ".join([*blank, *map(_written, spec.missing)])
        column, unit = "" if spec.inputs else spec.column or name, getattr(spec, "unit", "")
        rows.append((column, name, spec.type, unit, _allowed(spec), missing, spec.description, _notes(name, study)))
    return rows


def _written(value: str | float) -> str:
    return value if isinstance(value, str) else f"{value:.15g}"


def _allowed(spec: Spec) -> str:
    if isinstance(spec, DateSpec):
        return f"{spec.range[0]} to {spec.range[1]}, written year-month-day"
    if isinstance(spec, NumberSpec):
        return f"from {_written(spec.range[0])} to {_written(spec.range[1])}"
    codes = {
        level: " or ".join(code or "blank" for code, meaning in spec.codes.items() if meaning == level)
        for level in spec.levels
    }
    return "; ".join(f"{level} (code {code})" if code else level for level, code in codes.items())


def _derivation(spec: Spec) -> str:
    if isinstance(spec, CategorySpec):
        return f"bands of {spec.bands}, starting anew at {', '.join(map(_written, spec.cuts))}"
    if isinstance(spec, NumberSpec) and spec.ratio:
        factor = f"{spec.factor:g} × " if spec.factor != 1 else ""
        power = f" to the power {spec.power:g}" if spec.power != 1 else ""
        return f"{factor}{' ÷ '.join(spec.ratio)}{power}"
    return " less ".join(spec.inputs)


def _notes(name: str, study: Study) -> str:
    spec = study.variables[name]
    notes = [f"Not exported: Wardgate derives it as {_derivation(spec)}."] if spec.inputs else []
    notes += ["The same in all of a patient's rows."] if spec.fixed else []
    notes += ["Used only to derive other variables."] if spec.input_only else []
    rules = [rule for rule in study.eligibility if rule.variable == name]
    notes += [f"Eligible where {rule.describe(study.gate_variables())}; Wardgate applies this." for rule in rules]
    if name == study.rows.order_by and study.rows.keep in ("first", "last"):
        notes.append(f"Wardgate keeps each patient's {study.rows.keep} row by it.")
    return " ".join(notes)


def write_dictionary(study: Study, path: Path) -> Path:
    old = _start(path)
    if old and not old.startswith(",".join(HEADINGS)):
        raise Refusal(f"{path} exists, and is not a data dictionary. Give another name.")
    return _write(path, [HEADINGS, *dictionary_rows(study)])


def write_template(study: Study, path: Path) -> Path:
    """The header of an export that needs no matching."""
    if "\n" in _start(path):
        raise Refusal(f"{path} already holds rows, which an empty template would replace. Give another name.")
    return _write(path, [list(dict.fromkeys(row[0] for row in dictionary_rows(study) if row[0]))])


def _start(path: Path) -> str:
    """Of what writing would replace."""
    if not path.is_file():
        return ""
    with plain_errors("read", path), path.open(encoding="utf-8-sig", errors="replace") as file:
        return file.read(1 << 20).strip()


def _write(path: Path, rows: Iterable[Sequence[str]]) -> Path:
    if path.suffix.lower() != ".csv":
        raise Refusal(f"This is written as CSV, which Excel opens. Give a name that ends in .csv, not {path.name}.")
    text = io.StringIO()
    csv.writer(text).writerows([as_text(cell) for cell in row] for row in rows)
    return write_file(path, text.getvalue().encode("utf-8-sig"))
