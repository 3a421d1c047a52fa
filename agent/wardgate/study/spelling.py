"""When two spellings are the same name or value. Rows are hashed through these, so a change re-rolls every split."""

import math
import re
import unicodedata
from collections.abc import Sequence

PADDING = ' \t\r\n\0"'
# Superscripts are marked first, or normalising would turn 10³ into 103.
_TYPOGRAPHY = str.maketrans(
    {"−": "-", "–": "-", "—": "-", "‘": "'", "’": "'", "“": '"', "”": '"', "\ufeff": "", "\u200b": "", "\r": ""}
    | {raised: f"^{raised}" for raised in "⁰¹²³⁴⁵⁶⁷⁸⁹"}
)


def tidy(text: str) -> str:
    """Without padding or typography. A ditto mark is no padding."""
    normal = unicodedata.normalize("NFKC", text.translate(_TYPOGRAPHY))
    return normal.strip(PADDING) or ('"' if normal.count('"') == 1 else "")


def plain(text: str) -> str:
    return tidy(text).casefold()


def words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", plain(name))


def name_key(name: str) -> str:
    """Formats differ in the punctuation that they allow in a column's name, so it does not count."""
    return "".join(words(name))


def value_key(value: str | float) -> str | float:
    """The number that a declared code spells, or else its plain text."""
    if not isinstance(value, str):
        return float(value)
    text = plain(value)
    is_number = re.fullmatch(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", text) and math.isfinite(float(text))
    return float(text) if is_number else text


def shown(value: object) -> str:
    """A value from a file, short and with no control characters, for a message."""
    text = str(value)
    return repr(text if len(text) <= 60 else f"{text[:59]}…")


def abridged(texts: Sequence[str], most: int, separator: str = ", ") -> str:
    """The first few, and an ellipsis if there are more."""
    return separator.join([*texts[:most], "…"] if len(texts) > most else texts)


def option_words(value: object) -> str:
    """An option, or a table of them, without brackets and quotes. One that is not set gives no words."""
    if isinstance(value, dict):
        texts = {key: _inner_words(inner, dict) for key, inner in value.items()}
        return "; ".join(f"{key}: {text}" for key, text in texts.items() if text)
    if isinstance(value, list | tuple):
        return ", ".join(_inner_words(inner, list, tuple, dict) for inner in value)
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "" if value is None else str(value)


def _inner_words(value: object, *bracketed: type) -> str:
    text = option_words(value)
    return f"({text})" if text and isinstance(value, bracketed) else text
