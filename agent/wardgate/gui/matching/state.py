"""A file as it is being matched. It is worked out on the worker's thread, after each correction."""

from dataclasses import dataclass, field
from pathlib import Path

from wardgate.reading.formats.source import SeveralSheets
from wardgate.reading.matching import Matching
from wardgate.reading.preview import Preview, preview
from wardgate.reading.suggesting import column_for, meaning_of, suggest_matching
from wardgate.study.schema import Study
from wardgate_gate.errors import Refusal


@dataclass(frozen=True)
class MatchedFile:
    path: Path
    matching: Matching
    guessed: frozenset[str] = frozenset()  # variables whose column or codes Wardgate suggested
    preview: Preview | None = None
    refusal: Refusal | None = None  # why there is no preview; another layout may mend it
    sheets: list[str] = field(default_factory=list)
    rows: list[tuple[str, ...]] = field(default_factory=list)
    columns: dict[str, str | None] = field(default_factory=dict)  # variable → the column in effect
    meanings: dict[str, dict[str, str | None]] = field(default_factory=dict)  # variable → text → its level


def read_matched(path: Path, study: Study, matching: Matching, guessed: frozenset[str] | None = None) -> MatchedFile:
    """Without `guessed`, the file or its layout is new, and Wardgate suggests what the matching leaves open."""
    try:
        seen = preview(path, study, matching)
    except Refusal as refusal:
        sheets = refusal.sheets if isinstance(refusal, SeveralSheets) else []
        return MatchedFile(path, matching, refusal=refusal, sheets=sheets)
    if guessed is None:
        earlier, matching = matching, suggest_matching(seen, study, matching)
        guessed = frozenset(name for name in study.variables if matching.match(name) != earlier.match(name))
    read = [name for name, spec in study.variables.items() if not spec.inputs]
    columns = {name: column_for(seen, study, matching, name) for name in read}
    meanings = {name: meaning_of(seen, study, matching, name) for name in read}
    return MatchedFile(path, matching, guessed, seen, None, seen.sheets, seen.rows, columns, meanings)
