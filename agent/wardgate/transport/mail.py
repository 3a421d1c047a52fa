"""Email without a network: a draft to send by hand, and the parts of a message that was saved."""

import email
import email.policy
import html
import io
import re
from collections.abc import Callable, Iterator, Sequence
from datetime import date
from email.message import EmailMessage

import olefile

from wardgate.rounds.messages import Outgoing
from wardgate.transport.text import as_utf8, to_text
from wardgate_gate.errors import Refusal

_BODY = """{asked}

This message holds an encrypted Wardgate bundle, which only its addressees can open.
Reference code: {codes}

Save this message as a file, or save what it holds, and drop that on Wardgate's window.
"""
_ASKED = {  # by kind of bundle: the subject's words, and the first sentence
    "invitation": ("an invitation to read", "Please read this invitation in Wardgate, and accept or decline it."),
    "task": ("a task to run", "Please run this task in Wardgate, have the reply reviewed, and send it back."),
    "results": ("the results", "These are the results. Open them in Wardgate. No reply is needed."),
    "reply": ("a reply to import", "Please import this reply into Wardgate, and combine it with the others."),
    "notice": ("a notice to import", "Please import this notice into Wardgate."),
}
# Outlook keeps each property of a message in a stream that is named for its tag ([MS-OXMSG] 2.1.3).
_ATTACHMENT, _ATTACHMENT_NAME = "__substg1.0_37010102", "__substg1.0_3707001F"
_BODY_UTF16, _BODY_8_BIT, _BODY_HTML = "__substg1.0_1000001F", "__substg1.0_1000001E", "__substg1.0_10130102"


def check_address(address: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9.!#$%&'*+/^_`{|}~-]+@[A-Za-z0-9-]+(\.[A-Za-z0-9-]+)*", address):
        raise Refusal(f"{address!r} is not an email address. Write it as name@example.org, or leave it out.")
    return address


def draft(
    bundles: Sequence[Outgoing],
    to: Sequence[str] = (),
    *,
    as_text: bool = False,
    due: date | None = None,
    reminder: bool = False,
) -> bytes:
    """It names no site and no study. `as_text` puts the bundles in the body, in place of attachments."""
    codes = ", ".join(bundle.code for bundle in bundles)
    subject, step = _ASKED[bundles[-1].kind]
    asked = ["We have not had your reply yet."] if reminder else []
    asked.append(step)
    if bundles[0].kind == "invitation" and bundles[-1].kind != "invitation":
        asked.append("The invitation is here too. If you have not accepted it yet, do that first.")
    if due:
        asked.append(f"Your reply {'was' if due < date.today() else 'is'} due by {due}.")
    message = EmailMessage(email.policy.SMTP)
    if to:
        # A reminder does not tell one site which others are late.
        message["Bcc" if reminder and len(to) > 1 else "To"] = ", ".join(map(check_address, to))
    message["Subject"] = f"Wardgate {'reminder' if reminder else 'bundle'} {codes}: {subject}"
    message["X-Unsent"] = "1"  # Outlook then opens it ready to send
    texts = [to_text(bundle.data) for bundle in bundles] if as_text else []
    message.set_content("\n".join([_BODY.format(asked="\n".join(asked), codes=codes), *texts]), cte="7bit")
    if not as_text:
        for bundle in bundles:
            message.add_attachment(
                bundle.data, maintype="application", subtype="octet-stream", filename=bundle.file_name
            )
    return message.as_bytes()


def parts(saved: bytes) -> Iterator[tuple[str, bytes]]:
    """Each attachment and body, with its file name if it has one. Forwarded messages are included."""
    for part in email.message_from_bytes(as_utf8(saved)).walk():
        content = part.get_payload(decode=True)
        if isinstance(content, bytes):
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
