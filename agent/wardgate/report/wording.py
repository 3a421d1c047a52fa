"""Small pieces of English."""

import re
from collections.abc import Iterable, Sequence
from typing import TypeVar

K = TypeVar("K")
V = TypeVar("V")
MOST_NAMES = 8  # in a sentence; a table has them all
PART_NAMES = {"train": "training", "validation": "validation", "test": "test"}
KINDS = {
    "counts": "counts of patients in groups",
    "moments": "rounded averages and spreads",
    "variances": "a local model's variances, to two figures",
    "cross-products": "sums over all patients, of products of a model's terms",
    "score-sums": "blurred sums over all patients, of how well models fit them",
    "network": "a model's weights",
    "forest": "small decision trees, without counts",
    "scores": "rounded measures of how well a model predicts",
}


def listed(names: Iterable[str], most: int | None = None, word: str = "and") -> str:
    """As in "a, b and c". Past `most`, the rest are only counted."""
    shown = list(names)
    if most and len(shown) > most + 1:
        shown[most:] = [f"{len(shown) - most:,} others"]
    return f"{', '.join(shown[:-1])} {word} {shown[-1]}" if len(shown) > 1 else "".join(shown)


def in_order(names: Iterable[str]) -> list[str]:
    """Site 2 comes before site 10."""
    return sorted(names, key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(12), name.casefold()))


def sites_cell(names: Sequence[str]) -> str:
    """Every name, after their number where they are many."""
    every = listed(in_order(names))
    return f"{len(names):,} sites:\n{every}" if len(names) > MOST_NAMES else every


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:]


def grouped(pairs: Iterable[tuple[K, V]]) -> dict[K, list[V]]:
    groups: dict[K, list[V]] = {}
    for key, value in pairs:
        groups.setdefault(key, []).append(value)
    return groups
