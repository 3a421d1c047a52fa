"""Email without a network: a draft to send by hand, and the parts of a message that was saved."""

import email
import email.policy
import html
import re
from collections.abc import Iterator, Sequence
from email.message import EmailMessage

from wardgate.rounds.messages import Outgoing
from wardgate.transport.text import to_text
from wardgate_gate.errors import Refusal

_BODY = """This message holds an encrypted Wardgate bundle, which only its addressees can open.
Reference code: {codes}

Save this message as a file, or save what it holds, and import that into Wardgate.
"""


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
    for part in email.message_from_bytes(saved).walk():
        if isinstance(content := part.get_payload(decode=True), bytes):
            if part.get_content_type() == "text/html":
                content = html.unescape(re.sub(r"<[^<>]*>", " ", content.decode(errors="replace"))).encode()
            yield part.get_filename(""), content
