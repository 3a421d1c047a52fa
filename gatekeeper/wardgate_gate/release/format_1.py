"""What the gate of format 1 stored. Its releases still open, and count as earlier studies."""

from typing import Any

from pydantic import ConfigDict, TypeAdapter, model_validator

from wardgate_gate.arrays import Floats, Integers
from wardgate_gate.cohort.frozen import Cohort
from wardgate_gate.record import Record
from wardgate_gate.release.repeats import History
from wardgate_gate.trust.ledger import Ledger
from wardgate_gate.trust.store import Store

MUST_RESTART = (
    "This study began under an earlier version of the gate, whose figures cannot be mixed with today's. The "
    "coordinator must amend it once, which starts its analyses again. Nothing that was released is lost."
)
MUST_ATTACH_AGAIN = (
    "An earlier version of the gate filled in values or left out patients in this cohort. Attach the same extract "
    "again, so that every patient counts as they are."
)


def _spelled_out(value: Any) -> Any:
    if isinstance(value, dict) and value.keys() == {"type", "shape", "data"}:
        return TypeAdapter(Floats if "f" in value["type"] else Integers).validate_python(value).tolist()
    if isinstance(value, dict):
        return {key: _spelled_out(part) for key, part in value.items()}
    return [_spelled_out(part) for part in value] if isinstance(value, list) else value


class Format1Output(Record):
    """Kept as the plain JSON that left, to be shown. No method is ever given one."""

    model_config = ConfigDict(extra="allow")
    kind: str

    @model_validator(mode="before")
    @classmethod
    def _has_no_format(cls, value: Any) -> Any:
        if not isinstance(value, dict) or "format" in value:
            raise ValueError("not an output of format 1")
        return _spelled_out(value)

    def in_words(self) -> str:
        return f"Figures of the kind {self.kind!r}, released by an earlier version of the gate."


def upgrade(store: Store, ledger: Ledger) -> None:
    """Count each cohort that something was released from, and delete the memory of patients. It runs once.

    A reply that had not left is thrown away, since it would be exact by site.
    """
    if store.get("gate format"):
        return
    with store.transaction():
        remembered = {name.partition("/")[0] for name in store.keys("footprint")}
        for study in store.keys("participation"):
            cohorts, current = store.keys(f"cohorts/{study}"), (store.get("cohort-id", study) or b"").decode()
            if store.keys(f"release/{study}"):
                released = remembered & {*cohorts, *store.keys(f"deletion/{study}")}
                store.save("repeats", study, History(releases=max(len(released), 1)))
            for cohort in cohorts:
                store.clear(f"draft/{cohort}")
                if cohort != current:
                    store.delete("cohort", cohort)
            if (data := store.get("cohort", current)) and Cohort.from_bytes(data).preparation.was_altered:
                store.put("altered cohort", study, b"1")
            for kind in ("cohorts", "deletion", "pending"):
                store.clear(f"{kind}/{study}")
            store.delete("advance", study)
        store.clear("footprint")
        store.clear("rows")
        store.put("gate format", "", b"2")
        ledger.append("gate upgraded", format=2)
