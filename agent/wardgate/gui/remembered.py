"""What the window keeps between runs, such as a study being designed. It lies encrypted in the workspace."""

import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from wardgate.rounds.party import Party
from wardgate_gate.errors import Refusal

_KIND = "window/1"


def recall(workspace: Party, key: str) -> Any:
    return json.loads(workspace.store.get(_KIND, key) or b"null")


def remember(workspace: Party, key: str, value: object) -> None:
    remembering(workspace, key, value)()


def remembering(workspace: Party, key: str, value: object) -> Callable[[], None]:
    """A job that stores the value as it is now, whatever becomes of it meanwhile."""
    data = json.dumps(value, default=str).encode()

    def store() -> None:
        with suppress(Refusal):  # a read-only workspace can still be used to look and to export
            workspace.store.put(_KIND, key, data)

    return store
