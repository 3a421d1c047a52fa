"""How the window words a time and a failure."""

import re
import traceback
from datetime import datetime

from wardgate_gate.errors import Refusal

_OPTION = re.compile(r' \((?:such as |give )?--[a-z](?:"[^"]*"|[^()"])*\)')
_CONVERSION = re.compile(r'\(--factor .*?=([-+.\de]+)"?(?: --offset .*?=([-+.\de]+)"?)?\)')


def when(moment: datetime | None) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M}" if moment else ""


def without_options(message: str) -> str:
    """Messages name the command line's options in brackets. The window has a control for each."""
    worded = _CONVERSION.sub(lambda found: f"(multiply by {' and add '.join(filter(None, found.groups()))})", message)
    return _OPTION.sub("", worded)


def explain(error: BaseException) -> tuple[str, str]:
    """A plain message, and any details for a bug report."""
    if isinstance(error, Refusal):
        return without_options(str(error)), getattr(error, "details", "")
    if isinstance(error, MemoryError):
        return "There is not enough memory for this step. Close other programs, and try again.", ""
    # The error's own text could quote a patient's value, and people paste such details into emails.
    details = "".join(traceback.format_tb(error.__traceback__)) + type(error).__name__
    return "Wardgate met a fault of its own. No step is left half done. Try again, or report the details.", details
