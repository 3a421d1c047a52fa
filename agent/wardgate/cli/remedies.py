"""A problem's remedies as the options that apply them."""

from collections.abc import Iterator
from contextlib import contextmanager

from wardgate.reading.checking import OpenProblems
from wardgate.reading.matching import ACTIONS, NeedsSetting
from wardgate.reading.problems import Problem
from wardgate_gate.errors import Refusal

# For each setting of a matching, what to show where the problem suggests no value.
_PLACEHOLDERS = {
    **dict.fromkeys(("sheet", "encoding"), "NAME"),
    **dict.fromkeys(("site", "patient", "column"), "COLUMN"),
    **dict.fromkeys(("factor", "offset"), "NUMBER"),
    "separator": "MARK",
    "header_row": "N",
    "quotes": "enclose or --quotes ordinary",
    "decimal": "point or --decimal comma",
    "dates": "day-first or --dates month-first",
}
_AFTER_VARIABLE = {"column": "=", "factor": "=", "offset": "=", "code": ":", "absent": ""}


def quoted(text: str) -> str:
    """As it is typed after an option, on any system."""
    return text if all(character.isalnum() or character in "_-:=.," for character in text) else f'"{text}"'


def option(setting: str, value: str | None = None, variable: str = "") -> str:
    name = f"--{setting}-column" if setting in ("site", "patient") else f"--{setting.replace('_', '-')}"
    usual = _PLACEHOLDERS.get(setting, "")
    if setting in _AFTER_VARIABLE:
        return f"{name} {quoted(variable + _AFTER_VARIABLE[setting] + (value or usual))}"
    return f"{name} {quoted(value) if value else usual}".strip()


def remedy(problem: Problem) -> str:
    if problem.action:
        return problem.remedy
    options = [option(setting, value, problem.variable) for setting, value in problem.settings.items()]
    advice = _with_options(problem.advice, options)
    target = f"{problem.variable}:{problem.kind}" if problem.variable else problem.kind
    choices = [f"{ACTIONS[action].lower()} (--resolve {quoted(f'{target}={action}')})" for action in problem.actions]
    return f"{advice} Or: {'; '.join(choices)}." if choices else advice


def _with_options(sentences: str, options: list[str]) -> str:
    return f"{sentences.removesuffix('.')} ({', '.join(options)})." if options else sentences


@contextmanager
def naming_options() -> Iterator[None]:
    """The reader's refusals gain the options that mend them."""
    try:
        yield
    except NeedsSetting as refusal:
        raise Refusal(_with_options(str(refusal), list(map(option, refusal.settings)))) from None
    except OpenProblems as refusal:
        raise OpenProblems(refusal.problems, lambda problem: f"{problem.message} {remedy(problem)}") from None
