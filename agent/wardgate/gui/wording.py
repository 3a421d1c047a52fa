"""How the window words a variable and a failure."""

import traceback

from wardgate.display.outcomes import NO_MEMORY
from wardgate_gate.errors import Refusal


def variable_words(name: str, label: str) -> str:
    """Its label, with the name that files and messages use, where the two differ."""
    if not label:
        return name
    return label if label.casefold() == name.casefold() else f"{label} ({name})"


def explain(error: BaseException) -> tuple[str, str]:
    """A plain message, and any details for a bug report."""
    if isinstance(error, Refusal):
        return str(error), getattr(error, "details", "")
    if isinstance(error, MemoryError):
        return NO_MEMORY, ""
    # The error's own text could quote a patient's value, and people paste such details into emails.
    details = "".join(traceback.format_tb(error.__traceback__)) + type(error).__name__
    return "Wardgate met a fault of its own. No step is left half done. Try again, or report the details.", details
