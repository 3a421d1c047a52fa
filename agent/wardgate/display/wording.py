"""Small pieces of English."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeVar

from wardgate_gate.statistics.sample import quoted
from wardgate_gate.variables import Category, Number

K = TypeVar("K")
V = TypeVar("V")
MAX_NAMES = 8  # in a sentence; a table has them all
PART_NAMES = {"train": "training", "validation": "validation", "test": "test"}
KIND_WORDS = {
    "counts": "counts of patients in groups",
    "cox": "sums for a model of survival",
    "cross-products": "sums for a model of a measurement",
    "flow": "the flow of patients",
    "forest": "small decision trees",
    "gradients": "sums for training a model",
    "life-table": "counts for a survival curve",
    "mixed-sums": "sums for a model of repeated measurements",
    "moments": "averages and spreads",
    "network": "a model's weights",
    "open-sums": "sums that the method defines",
    "regression": "sums for a regression",
    "score-sums": "sums for combining models",
    "scores": "sums that show how well a model predicts",
    "variances": "a local model's variances",
}
Variables = Mapping[str, Number | Category]


def in_plain_words(kind: str) -> str:
    """A kind of draft, as a reviewer reads it."""
    return KIND_WORDS.get(kind, kind.replace("-", " "))


def label(name: str, variables: Variables) -> str:
    return (variables[name].label if name in variables else "") or name


def labeller(variables: Variables) -> Callable[[str], str]:
    """The gate's own phrases name variables. This puts in their labels, and leaves a level after "=" alone."""
    labels = {quoted(name): variable.label for name, variable in variables.items() if variable.label}
    if not labels:
        return str
    names = re.compile(
        rf"(?<![\w'])(?<!= )(?:{'|'.join(map(re.escape, sorted(labels, key=len, reverse=True)))})(?![\w'])"
    )
    return lambda phrase: names.sub(lambda match: labels[match[0]], phrase)


def number_words(value: float) -> str:
    return f"{value:.7g}"


def listed(names: Iterable[str], most: int | None = None, word: str = "and") -> str:
    """As in "a, b and c". Past `most`, the rest are only counted."""
    shown = list(names)
    if most and len(shown) > most + 1:
        shown[most:] = [f"{len(shown) - most:,} others"]
    return f"{', '.join(shown[:-1])} {word} {shown[-1]}" if len(shown) > 1 else "".join(shown)


def first_lines(names: Sequence[str], most: int) -> str:
    """For a table's cell: a line for each name. Past `most`, the rest are only counted."""
    lines = list(names[:most])
    if len(names) > most:
        lines.append(f"and {len(names) - most:,} more")
    return "\n".join(lines)


def in_order(names: Iterable[str]) -> list[str]:
    """Site 2 comes before site 10."""
    return sorted(names, key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(12), name.casefold()))


def sites_cell(names: Sequence[str]) -> str:
    """Every name, after their number where they are many."""
    every = listed(in_order(names))
    return f"{len(names):,} sites:\n{every}" if len(names) > MAX_NAMES else every


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:]


def grouped(pairs: Iterable[tuple[K, V]]) -> dict[K, list[V]]:
    groups: dict[K, list[V]] = {}
    for key, value in pairs:
        groups.setdefault(key, []).append(value)
    return groups
