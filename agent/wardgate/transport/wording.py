"""What to tell someone about the bundles that they imported."""

from wardgate.rounds.messages import Received
from wardgate.transport.importing import Imported

_MAX_LISTED = 3


def bundle_words(bundle: Received) -> str:
    return f"the {bundle.kind} of {bundle.sender}, exchange {bundle.exchange}, code {bundle.code}"


def nothing_new(imported: Imported) -> list[str]:
    """What the files held instead, the newest first."""
    known = sorted(dict.fromkeys(imported.known), key=lambda bundle: -bundle.exchange)
    lines = [f"Imported before: {bundle_words(bundle)}." for bundle in known]
    lines += dict.fromkeys(why for _, why in imported.passed_over)
    if not lines:
        return ["Nothing is new: no bundle was found."]
    if len(lines) > _MAX_LISTED:
        lines[_MAX_LISTED - 1 :] = [f"And {len(lines) - _MAX_LISTED + 1:,} more that are old, or for others."]
    return ["Nothing is new.", *lines]
