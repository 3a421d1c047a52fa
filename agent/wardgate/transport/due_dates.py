"""The day by which the coordinator wants the replies to an exchange. Sites learn it from the email."""

from datetime import date

from wardgate.rounds.coordinator import CoordinatedStudy
from wardgate_gate.errors import Refusal

_KIND = "due date/1"


def _key(centre: CoordinatedStudy) -> str:
    return f"{centre.id}/{centre.course.exchange}"


def due_date(centre: CoordinatedStudy) -> date | None:
    """Of the current exchange."""
    stored = centre.workspace.store.get(_KIND, _key(centre))
    return date.fromisoformat(stored.decode()) if stored else None


def set_due_date(centre: CoordinatedStudy, typed: str) -> None:
    """Empty text removes it."""
    store, typed = centre.workspace.store, typed.strip()
    if centre.course.finished:
        raise Refusal("The study has finished, so no reply is due.")
    if not typed:
        store.delete(_KIND, _key(centre))
        return
    try:
        due = date.fromisoformat(typed)
    except ValueError:
        raise Refusal(f"“{typed[:40]}” is not a date. Write year-month-day, such as {date.today()}.") from None
    if due < date.today() and due != due_date(centre):
        raise Refusal(f"{due} has passed. Give today or a later day.")
    store.put(_KIND, _key(centre), due.isoformat().encode())


def due_words(due: date) -> str:
    return f"Overdue since {due}" if due < date.today() else f"Due by {due}"
