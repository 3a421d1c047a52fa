"""How the recovery key is written. It is secret, so it must never look like a fingerprint, which is read aloud."""

import re
from textwrap import wrap

from wardgate_gate.trust.identity import ungrouped

ADVICE = (
    "Never read it aloud or send it to anyone: it opens this workspace without a passphrase. "
    "Print it or write it down, and lock it away. Nothing else can replace a lost passphrase."
)


def as_shown(key: str) -> str:
    return " ".join(["SECRET", *wrap(ungrouped(key).lower(), 8)])


def as_typed(words: str) -> str:
    """With or without the word in front, so that keys printed earlier still work."""
    return re.sub(r"^SECRET:?", "", ungrouped(words))
