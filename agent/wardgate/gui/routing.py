"""What a screen may ask of the rest of the window. `routes.py` implements it, and imports every screen."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from wardgate.rounds.stages import Status

Group = dict[str, Callable[[], object]]  # of the sidebar's entries


class Routing(Protocol):
    def places(self) -> Sequence[Group]: ...

    def after_sign_in(self, *, new: bool = False) -> None:
        """Open the recovery key if it has yet to be saved, and otherwise the list of studies."""

    def home(self) -> None: ...

    def contacts(self, *, first_run: bool = False) -> None: ...

    def design(self) -> None: ...

    def duplicate(self, status: "Status") -> None: ...

    def play_sample(self) -> None: ...

    def study(self, status: "Status") -> None:
        """Open a study's own screen: the board, at its coordinator."""

    def act(self, action: str, status: "Status") -> None:
        """Take an action, or open its screen. `action` is a key of `stages.ACTIONS`."""

    def proceed(self, study: str) -> None:
        """Open a study at its next step."""

    def open_files(self, paths: Sequence[Path]) -> None: ...


class Sample(Protocol):
    """A sample study that is being played."""

    extract: Path
    close: Callable[[], None]
