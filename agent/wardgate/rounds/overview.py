"""Where a workspace's studies stand. It loads no numerical library, so that it answers at once."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import date
from pathlib import Path

from wardgate.rounds.stages import Role, Status
from wardgate_gate.errors import Refusal
from wardgate_gate.record import Record, digest
from wardgate_gate.trust.ledger import TIP
from wardgate_gate.trust.store import Store


class _Overview(Record):
    as_of: str
    studies: tuple[Status, ...]


def open_store(folder: Path, person: str | None, passphrase: str) -> Store:
    store = Store.open(folder, person, passphrase)
    if store.rehearsal:
        store.close()
        raise Refusal("This workspace belongs to a rehearsal, and can never go live. Create a new one.")
    return store


def _cache_key(store: Store) -> str:
    """Every step writes to the ledger, and only retention dates pass without one."""
    return f"{date.today()} {digest(store.get(TIP) or b'')}"


def remembered(store: Store) -> list[Status] | None:
    """What `Workspace.studies` last said, if it still holds."""
    with suppress(ValueError):  # written by another version
        last = store.load(_Overview, "overview")
        if last and last.as_of == _cache_key(store):
            return list(last.studies)
    return None


def refresh(store: Store, work_out: Callable[[], list[Status]]) -> list[Status]:
    """The cached statuses, or else new ones from `work_out`, which are then cached."""
    with store.database.snapshot():
        studies = remembered(store)
        if studies is not None:
            return studies
        overview = _Overview(as_of=_cache_key(store), studies=tuple(work_out()))
    with suppress(Refusal):  # a read-only workspace still has a status
        store.save("overview", "", overview)
    return list(overview.studies)


def foremost(statuses: Iterable[Status]) -> Status:
    """Where the coordinator is a site too, work comes before waiting."""
    return min(statuses, key=lambda status: status.next in ("import", None))


def choose(studies: list[Status], wanted: str | None, role: Role | None = None) -> list[Status]:
    """One study's status, in one or both roles. `wanted` is the start of its id, or part of its title."""
    found = [status for status in studies if role in (None, status.role)]
    if not found:
        remedy = {"site": "Import an invitation first.", "coordinator": "Invite the sites first."}
        raise Refusal(f"This workspace is the {role} of no study. {remedy[role]}" if role else "There is no study yet.")
    choices = "; ".join(dict.fromkeys(f"{status.study[:8]} ({status.title})" for status in found))
    if wanted:
        by_id = [status for status in found if len(wanted) >= 4 and status.study.startswith(wanted.lower())]
        found = by_id or [status for status in found if wanted.casefold() in status.title.casefold()]
    if len({status.study for status in found}) != 1:
        raise Refusal(f"Say which study you mean, by its id or part of its title: {choices}.")
    return found


def awaited_words(status: Status) -> str:
    """Whose part the network's totals still lack."""
    from wardgate.display.wording import MAX_NAMES, in_order, listed

    lacking = in_order(line.site for line in status.sites if line.in_totals and line.state != "replied")
    return f"The totals need every member's part, and still lack that of {listed(lacking, MAX_NAMES)}."
