"""Reading and writing the study file."""

import re
import tomllib
from pathlib import Path
from typing import Any

import tomli_w

from wardgate.study.mistakes import DEEPEST, check_strictly
from wardgate.study.schema import Study
from wardgate.study.spelling import shown
from wardgate.system.files import read_file
from wardgate_gate.errors import Refusal

MAX_BYTES = 1 << 20
# The parser's time grows with the square of a dotted key's length.
_ENDLESS_KEY = re.compile(r"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){50}""")
_TOO_DEEP = f"It is nested more than {DEEPEST} deep. Remove the extra brackets or dots."


def read_study_text(path: Path) -> str:
    try:
        return read_file(path, MAX_BYTES, "study file").decode("utf-8-sig")
    except UnicodeDecodeError:
        raise Refusal(f"{path} is not UTF-8 text. Choose the study file, or save it again as UTF-8.") from None


def load_study(path: Path, *, unfinished: bool = False) -> Study:
    """An unfinished study may lack analyses."""
    text = read_study_text(path)
    try:
        return parse_study(text, unfinished=unfinished)
    except Refusal as refusal:
        raise Refusal(f"In {path.name}: {refusal}") from None


def parse_study(text: str, *, unfinished: bool = False) -> Study:
    given = _parse_toml(text.replace("\r\n", "\n").replace("\r", "\n"))
    if not given:
        raise Refusal("The study is empty. It needs a title, variables and analyses.")
    version = given.get("format")
    if isinstance(version, int) and version > 1:
        raise Refusal(f"format: {version} is from a newer Wardgate. Update this one.")
    study = check_strictly(Study, given)
    if not study.analyses and not unfinished:
        raise Refusal("analyses: the study has none. Add a table [analyses.NAME] with a method.")
    return study


def _parse_toml(text: str) -> dict[str, Any]:
    if _ENDLESS_KEY.search(text):
        raise Refusal(_TOO_DEEP)
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise Refusal(_TOO_DEEP) from None
    except ValueError as error:
        found = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(found[1]) - 1].strip() if found else ""
        remedy = 'Use straight quotes (").' if re.search("[“”‘’]", line) else "Correct it, with any text in quotes."
        raise Refusal(f"This is not valid TOML: {error}{f', in {shown(line)}' if line else ''}. {remedy}") from None


def study_text(study: Study) -> str:
    """TOML that reads back equal, with a line for each variable, and without the keys that have their default."""
    given = study.model_dump(exclude_defaults=True, exclude_none=True)
    variables = {name: {"type": study.variables[name].type} | spec for name, spec in given.pop("variables").items()}
    analyses, rules = given.pop("analyses", {}), given.pop("eligibility", ())
    tables = {key: given.pop(key) for key in list(given) if isinstance(given[key], dict)} | {"variables": variables}
    sections = [
        _lines({"format": study.format} | given),
        *(f"[{key}]\n{_lines(_whole(table))}" for key, table in tables.items()),
        *(f"[[eligibility]]\n{_lines(_whole(rule))}" for rule in rules),
        *(f"[analyses.{_key(name)}]\n{_lines(options)}" for name, options in analyses.items()),
    ]
    return "\n".join(sections)


def _lines(table: dict[str, Any]) -> str:
    return "".join(f"{_key(key)} = {_inline(value)}\n" for key, value in table.items())


def _key(key: str) -> str:
    return tomli_w.dumps({key: 0}).removesuffix(" = 0\n")


def _inline(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{ {', '.join(f'{_key(key)} = {_inline(item)}' for key, item in value.items() if item is not None)} }}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_inline, value))}]"
    return tomli_w.dumps({"key": value}).removeprefix("key = ").removesuffix("\n")


def _whole(value: Any) -> Any:
    """18 for 18.0."""
    if isinstance(value, dict):
        return {key: _whole(inner) for key, inner in value.items()}
    if isinstance(value, tuple):
        return [_whole(inner) for inner in value]
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 2**53 else value
