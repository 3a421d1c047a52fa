"""How long work reports itself, and is cancelled."""

from collections.abc import Callable

from wardgate_gate.errors import Refusal

# Called with what is happening and the share done, where that is known. It may raise Cancelled.
Progress = Callable[[str, float | None], None]


class Cancelled(Refusal):
    def __init__(self) -> None:
        super().__init__("Cancelled. Nothing was changed.")

    def __reduce__(self) -> tuple[type["Cancelled"], tuple[()]]:
        return Cancelled, ()


def silent(doing: str, share: float | None) -> None:
    pass
