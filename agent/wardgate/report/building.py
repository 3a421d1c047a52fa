"""Short ways to make the blocks that every page has."""

from collections.abc import Iterable, Mapping
from typing import Literal

from wardgate.display.blocks import Block, Table, Text


def paragraphs(texts: Iterable[str], tone: Literal["plain", "note", "problem"] = "plain") -> list[Block]:
    """One for each text that is not empty."""
    return [Text(text=text, tone=tone) for text in texts if text]


def table(title: str, columns: tuple[str, ...], rows: Iterable[tuple[str, ...]], *notes: str) -> Table:
    return Table(title=title, columns=columns, rows=tuple(rows), notes=notes)


def facts_table(title: str, facts: Mapping[str, str], *notes: str) -> Table:
    """A row for each fact that has any text."""
    return table(title, ("", ""), ((name, text) for name, text in facts.items() if text), *notes)
