"""Which of a table's first rows names its columns."""

import re
from collections import Counter
from collections.abc import Collection, Sequence

from wardgate.study.spelling import name_key, tidy

HEADER_WITHIN = 100  # rows
Rows = Sequence[Sequence[str]]


def names_in(row: Sequence[str], wanted: Collection[str]) -> int:
    names = (cell[:300] for cell in row if cell in wanted or not _is_value(cell))
    return len(set(map(name_key, names)).intersection(wanted))


def header_names(rows: Rows, header: int, wanted: Collection[str]) -> list[str]:
    """In a header of two rows, a column that belongs to no group may be named in the upper one."""
    names = [tidy(name) for name in rows[header]]
    for at, above in enumerate(rows[header - 1][: len(names)] if header else ()):
        if not names[at] and names_in([above], wanted) and not names_in(names, {name_key(above)}):
            names[at] = tidy(above)
    return names


def find_header(rows: Rows, wanted: Collection[str], given: int | None) -> int | None:
    """The given row, or else the first that names the most of the wanted columns, or is about as full as the data.

    It is numbered from 0, but given from 1. A row that looks like those below it is a patient's, and never the header.
    """
    if given:
        return min(given, len(rows)) - 1
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    usual = Counter(count for count in filled if count).most_common(1)[0][0] if any(filled) else 0
    named = [
        names_in(header_names(rows, at, wanted), wanted) if names_in(row, wanted) and 3 * filled[at] >= usual else 0
        for at, row in enumerate(rows)
    ]
    if max(named, default=0) >= min(2, len(wanted)) > 0:
        return named.index(max(named))
    above_data = next((at for at, row in enumerate(rows) if any(map(_is_value, row))), 1)
    fullest = max([usual, *filled[:above_data]])
    first = next((at for at, count in enumerate(filled) if count > 0.8 * fullest - 0.5), 0)
    for at in range(first, -1, -1):
        if filled[at] and not _is_data(rows[at], rows[at + 1 :]):
            return at if at == first or filled[at] >= min(2, usual - 1) else None
    return None if any(filled) else 0


def _is_value(cell: str) -> bool:
    """A number, a date or a time."""
    return re.fullmatch(r"\s*[-+]?\d[\d.,:/ -]*\s*", cell) is not None


def _is_data(row: Sequence[str], below: Rows) -> bool:
    """It has numbers where the rows below have them, or a text that recurs in its column."""
    below = [other for other in below[:20] if other != row and "".join(other).strip()]
    alike = unlike = 0
    for at, cell in enumerate(row):
        column = [other[at].strip() for other in below if at < len(other) and other[at].strip()]
        if not cell.strip() or not column:
            continue
        if 2 * sum(map(_is_value, column)) > len(column):
            alike, unlike = alike + _is_value(cell), unlike + (not _is_value(cell))
        else:
            alike += cell.strip() in column
    return alike > 2 * unlike
