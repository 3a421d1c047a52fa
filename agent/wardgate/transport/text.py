"""A bundle as text, for mail gateways that strip attachments which they do not know."""

import base64
import codecs
import re

# Mail programs wrap, quote and indent lines, and turn dashes into longer ones.
_MARK = re.compile(rb"(BEGIN|END)[\s>|]{1,200}WARDGATE[\s>|]{1,200}BUNDLE")


def to_text(bundle: bytes) -> str:
    digits = base64.b64encode(bundle).decode()
    lines = (digits[start : start + 64] for start in range(0, len(digits), 64))
    return "\n".join(("-----BEGIN WARDGATE BUNDLE-----", *lines, "-----END WARDGATE BUNDLE-----", ""))


def as_utf8(text: bytes) -> bytes:
    """Notepad, Outlook and PowerShell can save text as UTF-16, which they start with a byte-order mark."""
    if text.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return text.decode("utf-16", errors="replace").encode()
    return text


def from_text(text: bytes) -> list[bytes]:
    """Every bundle in the text. One that was cut short comes back as such, for its own checksum to refuse."""
    text, bundles, start = as_utf8(text), [], None
    for mark in _MARK.finditer(text):
        if start is not None:
            bundles.append(_decode(text[start : mark.start()]))
        start = mark.end() if mark[1] == b"BEGIN" else None
    return bundles if start is None else [*bundles, _decode(text[start:])]


def _decode(block: bytes) -> bytes:
    digits = re.sub(rb"[^A-Za-z0-9+/=]+", b"", block).partition(b"=")[0]
    if len(digits) % 4 == 1:  # a lone last digit holds no whole byte
        digits = digits[:-1]
    return base64.b64decode(digits + b"==")
