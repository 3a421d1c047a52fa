"""What a screen may ask of the rest of the window. `routes.py` implements it, and imports every screen."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from wardgate.rounds.coordinator import CoordinatedStudy
    from wardgate.rounds.site import SiteStudy
    from wardgate.rounds.stages import Status

Places = Sequence[dict[str, Callable[[], object]]]  # the sidebar's entries, in groups


class Routing(Protocol):
    def places(self) -> Places: ...

    def arrive(self, *, new: bool = False) -> None: ...

    def home(self) -> None: ...

    def contacts(self, *, first_run: bool = False) -> None: ...

    def design(self) -> None: ...

    def duplicate(self, status: "Status") -> None: ...

    def play_sample(self) -> None: ...

    def side(self, status: "Status") -> "SiteStudy | CoordinatedStudy": ...

    def study(self, status: "Status") -> None: ...

    def act(self, action: str, status: "Status") -> None: ...

    def proceed(self, study: str) -> None: ...

    def open_files(self, paths: Sequence[Path]) -> None: ...


class Sample(Protocol):
    """A sample study that is being played."""

    extract: Path
    close: Callable[[], None]
