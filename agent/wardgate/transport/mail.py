"""Email without a network: a draft to send by hand, and the parts of a message that was saved."""

import email
import email.policy
import html
import io
import re
from collections.abc import Callable, Iterator, Sequence
from email.message import EmailMessage

import olefile

from wardgate.rounds.messages import Outgoing
from wardgate.transport.text import as_utf8, to_text
from wardgate_gate.errors import Refusal

_BODY = """This message holds an encrypted Wardgate bundle, which only its addressees can open.
Reference code: {codes}

Save this message as a file, or save what it holds, and import that into Wardgate.
"""
# Outlook keeps each property of a message in a stream that is named for its tag ([MS-OXMSG] 2.1.3).
_ATTACHMENT, _ATTACHMENT_NAME = "__substg1.0_37010102", "__substg1.0_3707001F"
_BODY_UTF16, _BODY_8_BIT, _BODY_HTML = "__substg1.0_1000001F", "__substg1.0_1000001E", "__substg1.0_10130102"


def draft(bundles: Sequence[Outgoing], to: Sequence[str] = (), *, as_text: bool = False) -> bytes:
    """It names no site and no study. `as_text` puts the bundles in the body, in place of attachments."""
    codes = ", ".join(bundle.code for bundle in bundles)
    message = EmailMessage(email.policy.SMTP)
    for address in to:
        if not re.fullmatch(r"[A-Za-z0-9.!#$%&'*+/^_`{|}~-]+@[A-Za-z0-9-]+(\.[A-Za-z0-9-]+)*", address):
            raise Refusal(f"{address!r} is not an email address. Write it as name@example.org, or leave it out.")
    if to:
        message["To"] = ", ".join(to)
    message["Subject"] = f"Wardgate bundle {codes}"
    message["X-Unsent"] = "1"  # Outlook then opens it ready to send
    texts = [to_text(bundle.data) for bundle in bundles] if as_text else []
    message.set_content("\n".join([_BODY.format(codes=codes), *texts]), cte="7bit")
    for bundle in () if as_text else bundles:
        message.add_attachment(bundle.data, maintype="application", subtype="octet-stream", filename=bundle.file_name)
    return message.as_bytes()


def parts(saved: bytes) -> Iterator[tuple[str, bytes]]:
    """Each attachment and body, with its file name if it has one. Forwarded messages are included."""
    for part in email.message_from_bytes(as_utf8(saved)).walk():
        if isinstance(content := part.get_payload(decode=True), bytes):
            if part.get_content_type() == "text/html":
                content = without_markup(content)
            yield part.get_filename(""), content


def outlook_parts(saved: bytes, count: Callable[[int], None]) -> Iterator[tuple[str, bytes]]:
    """The same for Outlook's .msg. `count` is told each stream's size first, and may refuse it."""
    with olefile.OleFileIO(io.BytesIO(saved), raise_defects=olefile.DEFECT_INCORRECT) as message:

        def read(path: list[str]) -> bytes:
            count(message.get_size(path))
            return message.openstream(path).read()

        for path in message.listdir():
            if path[-1] == _ATTACHMENT:
                name = [*path[:-1], _ATTACHMENT_NAME]
                yield read(name).decode("utf-16-le").rstrip("\0") if message.exists(name) else "", read(path)
            elif path[-1] == _BODY_UTF16:
                yield "", read(path).decode("utf-16-le", errors="replace").encode()
            elif path[-1] == _BODY_8_BIT:
                yield "", read(path)
            elif path[-1] == _BODY_HTML:
                yield "", without_markup(read(path))


def without_markup(page: bytes) -> bytes:
    return html.unescape(re.sub(r"<[^<>]*>", " ", as_utf8(page).decode(errors="replace"))).encode()
