"""Which columns look as if they identify people, by their names or by how their values recur."""

import re
from collections.abc import Sequence
from enum import IntEnum

import numpy as np

from wardgate.reading.cells import Cells
from wardgate.reading.texts import matches
from wardgate.study.spelling import words
from wardgate_gate.arrays import Array

SAMPLE_ROWS, MAX_TRAITS = 20_000, 20
MAX_OTHER_IDENTIFIERS = 5
MIN_PEOPLE, MIN_PAIRS, MAX_ROWS_EACH = 10, 20, 50

_NUMBER = "(id|identifier|no|nr|num|number|nummer|numero|número|key|code)"
_PERSON = (
    "(patient(en|s)?|subject|subj|participant|person(en)?|paciente|paziente|pasient|individual|client|proband(en)?)"
)
_ENCOUNTER = (
    "(visit|encounter|enc|admission|adm|hadm|stay|icustay|episode|spell|sample|specimen|order|event|row|fall|sejour)"
)
_NO_PERSON = re.compile(
    r"\b(site|cent(er|re)|hosp\w*|ward|unit|clinic|arm|group|treatment|drug|diagnosis|stage|school|class|family|doctor|physician|surgeon|provider|age|year|date"
    r"|day|time|born|birth\w*|dob|weight|height)\b"
)


class Rank(IntEnum):
    """How surely a column's name says that it identifies a person."""

    ENCOUNTER = 0
    UNKNOWN = 1
    ANY = 2  # a bare "id"
    RECORD = 3
    PERSON = 4


_NAMES = {
    Rank.PERSON: (
        rf"{_PERSON}|(.* )?({_PERSON}|u?subj|pat|pt) ?{_NUMBER}|{_NUMBER} ?(de |du )?({_PERSON}|pat)"
        rf"|(.* )?(mrn|pid|ssn|nhs|ipp|bsn|cpr|pnr|medical record|hospital(?= n))( ?{_NUMBER})?"
    ),
    Rank.RECORD: rf"record|(record|rec|study|studien?|case|akten|chart|dossier|screening) ?{_NUMBER}",
    Rank.ANY: "id|identifier|uid",
    Rank.ENCOUNTER: (
        rf"(.* )?{_ENCOUNTER}( \w+)? ?(id|key|identifier|nummer)|(encounter|admission) ?{_NUMBER}|(.* )?csn( id)?"
    ),
}


def name_words(column: str) -> str:
    return " ".join(words(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", column[:200])))


def rank(column: str) -> Rank:
    name = name_words(column)
    return next((candidate for candidate, pattern in _NAMES.items() if re.fullmatch(pattern, name)), Rank.UNKNOWN)


def could_identify(cells: Cells) -> bool:
    """A study's own number, or a flag such as "patient: yes or no", could not."""
    texts = cells.take(slice(SAMPLE_ROWS))
    known = texts.keys.filter(~texts.lacking)
    return len(known) > 2 or (len(known) == 2 and bool(matches(known, r".*\d.*").all()))


def likelier_identifiers(columns: list[str], sample: list[Cells], patient: int, site: int, record: int) -> list[int]:
    """The columns whose names say "person" more surely than the patient column's does. `record` is REDCap's."""
    ranks = [max(rank(column), Rank.RECORD) if at == record else rank(column) for at, column in enumerate(columns)]
    least = max(ranks[patient], Rank.UNKNOWN) if patient >= 0 else Rank.UNKNOWN
    found = [at for at, column_rank in enumerate(ranks) if column_rank > least and at != site]
    found = [at for at in found if at == record or could_identify(sample[at])]
    return sorted(found, key=lambda at: -ranks[at])[:MAX_OTHER_IDENTIFIERS]


def numbers_people(column: str, cells: Cells) -> bool:
    """Whether it runs P1, P1, P2, P2, P3 and so on, as in a small sample of patients' visits."""
    codes = cells.take(~cells.lacking[cells.index])
    in_runs = len(codes.texts) > 2 and np.count_nonzero(np.diff(codes.index)) < len(codes.texts)
    return bool(in_runs and not _NO_PERSON.search(name_words(column)) and matches(codes.keys, r"\pL+[-_ ]?\d+").all())


def groups_people(column: str, cells: Cells, traits: Sequence[Array], site: Array | None = None) -> bool:
    """Whether the rows that share one of its codes also share traits that otherwise vary, as a person's rows do."""
    name = name_words(column)
    is_numbering = re.search(rf"\b{_NUMBER}$|nummer$", name) is not None
    fewest = 3 if is_numbering else MIN_PEOPLE
    if rank(column) == Rank.ENCOUNTER or _NO_PERSON.search(name) or len(cells.texts) < fewest:
        return False
    cells = cells.take(slice(SAMPLE_ROWS))
    is_code = matches(cells.keys, r"[\pL\d_-]*\d[\pL\d_-]*") & ~matches(cells.keys, r"\d{4}-\d\d-\d\d.*")
    if not (is_code | cells.lacking).all():
        return False
    rows = np.flatnonzero(is_code[cells.index])
    key = cells.index[rows] if site is None else cells.index[rows] + len(cells.texts) * site[rows].astype(np.intp)
    order = np.argsort(key, kind="stable")
    same = np.flatnonzero(np.diff(key[order]) == 0)
    earlier, later, people = rows[order[same]], rows[order[same + 1]], len(rows) - len(same)
    if people < max(fewest, len(rows) / MAX_ROWS_EACH) or len(same) < MIN_PAIRS:
        return False
    is_sorted = np.mean(later - earlier == 1) >= 0.9
    if people < MIN_PEOPLE and not is_sorted:
        return False
    shared = sum(_is_shared(trait, earlier, later) for trait in traits[:MAX_TRAITS])
    return shared >= (1 if is_sorted or is_numbering else 2)


def _is_shared(trait: Array, earlier: Array, later: Array) -> bool:
    """The trait is NaN where it is missing."""
    known = ~np.isnan(trait[earlier] + trait[later])
    first, second = trait[earlier[known]], trait[later[known]]
    if len(first) < MIN_PAIRS:
        return False
    by_chance = np.sum((np.unique(first, return_counts=True)[1] / len(first)) ** 2)
    return bool(np.mean(first == second) >= 0.98 and by_chance <= 0.8)
