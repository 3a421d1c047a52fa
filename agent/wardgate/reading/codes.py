"""When a file's text is one of the study's codes, and when a word is likely to mean one of its levels."""

import re
from collections.abc import Callable, Mapping
from difflib import SequenceMatcher

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wardgate.reading.cells import MISSING_WORDS, Cells
from wardgate.reading.texts import among
from wardgate.study.spelling import name_key, plain, value_key
from wardgate_gate.arrays import Array

# How programs respell a code: 1.0 for 1, 1,5 for 1.5, and 1.2340 as this reader writes a typed format's 1.234.
_SPELLINGS = (
    (r"^(-?(?:0|[1-9]\d*))[.,]0+$", r"\1"),
    (r"^(-?\d+),(\d{1,2})$", r"\1.\2"),
    (r"^(-?[1-9]\d{0,2}\.\d\d[1-9])0$", r"\1"),
)
_SAME_LEVELS = (
    {"yes", "y", "true", "present", "positive", "pos", "checked"},
    {"no", "n", "false", "absent", "negative", "neg", "unchecked"},
    {"female", "f", "woman"},
    {"male", "m", "man"},
)
_SAYS_MISSING = re.compile(r"missing|unknown|refused|not (known|recorded|done|applicable|available)|don'?t know")


def code_key(text: str) -> str:
    """1.0 is how a program wrote the code 1. But 042 is not 42, and 250.10 is not 250.1."""
    text = plain(text)
    for pattern, replacement in _SPELLINGS:
        text = re.sub(pattern, replacement, text)
    return text


def look_up(cells: Cells, meanings: Mapping[str, float], *, as_numbers: bool) -> tuple[Array, Array]:
    """Each distinct text's meaning, and whether it has one: by its spelling, or else as the same code or number."""
    spelled = {plain(text): meaning for text, meaning in meanings.items()}
    at = among(cells.keys, list(spelled))
    values, known = np.append(list(spelled.values()), np.nan).take(at), at >= 0
    alike: dict[str | float, set[str]] = {}
    for text, meaning in spelled.items():
        number = value_key(text)
        if isinstance(number, float):
            alike.setdefault(number if as_numbers else code_key(text), set()).add(repr(float(meaning)))
    # Where 1 and 1.0 are different codes, 1.00 is neither.
    clear = {key: float(min(its)) for key, its in alike.items() if len(its) == 1}
    if not clear or known.all():
        return values, known
    keys = cells.numbers if as_numbers else cells.keys
    for pattern, replacement in () if as_numbers else _SPELLINGS:
        keys = pc.replace_substring_regex(keys, pattern, replacement)
    at = pc.index_in(keys, pa.array(list(clear))).fill_null(-1).to_numpy()
    same = ~known & (at >= 0)
    values[same] = np.array(list(clear.values()))[at[same]]
    return values, known | same


def says_missing(label: str) -> bool:
    return plain(label) in set(MISSING_WORDS) - {"none"} or _SAYS_MISSING.search(plain(label)) is not None


def likely_level(text: str, levels: tuple[str, ...]) -> str | None:
    """Only where one level stands out. A bare number is never guessed at, but for 0 and 1 as no and yes."""
    if len(levels) == 2 and {plain(level) for level in levels} in ({"no", "yes"}, {"n", "y"}):
        text = {"0": "no", "1": "yes"}.get(text, text)
    if not any(character.isalpha() for character in text):
        return None
    tests: tuple[Callable[[str], bool], ...] = (
        lambda level: name_key(level) == name_key(text) and text[-1] not in "+-",
        lambda level: any({level, text.rstrip(".")} <= same for same in _SAME_LEVELS),
        lambda level: level.startswith(text) and text not in MISSING_WORDS and level[len(text) :][:1].isalpha(),
        lambda level: len(text) > 4 and level[0] == text[0] and level[-1] == text[-1] and _is_typo(level, text),
    )
    for test in tests:
        found = [level for level in levels if test(plain(level))]
        if found:
            return found[0] if len(found) == 1 else None
    return None


def _is_typo(level: str, text: str) -> bool:
    return re.findall(r"\d+", level) == re.findall(r"\d+", text) and SequenceMatcher(None, level, text).ratio() >= 0.85
