import hashlib
import os
import random

from wardgate_gate.trust import bundle
from wardgate_gate.trust.cipher import encrypt
from wardgate_gate.trust.sealing import seal

PASSPHRASE = "four unrelated words here"
OTHER_PASSPHRASE = "some other long phrase"


def task(sender, recipients, payload=b"payload", **changes):
    fields = {"kind": "task", "study": "study-id", "study_hash": "ab" * 32, "exchange": 2} | changes
    return seal(sender, [recipient.card for recipient in recipients], payload, **fields)


def with_checksum(content):
    return content + hashlib.sha256(content).digest()


def wrap(plain, recipient):
    """Encrypt any plaintext as a bundle, which anyone who has the recipient's card can do."""
    key = os.urandom(32)
    preamble = bundle.MAGIC + b"\0\1" + bundle.SUITE.encrypt(key, recipient.card.encryption_key(), bundle.MAGIC)
    return with_checksum(preamble + encrypt(key, hashlib.sha256(preamble).digest(), plain))


def header_line(sender, recipient):
    header = bundle.Header(
        kind="task",
        study="study-id",
        study_hash="ab" * 32,
        exchange=2,
        sender=sender.card.fingerprint,
        recipients=(recipient.card.fingerprint,),
    )
    return header.to_bytes() + b"\n"


def mutations(data, count, seed):
    """Copies of `data` with a bit flipped, the end cut off, a stretch dropped or something inserted."""
    rng = random.Random(seed)
    insertions = [b'"', b"\n", b"\0", b"\xff", b"null", b"[" * 300, b"9" * 5000, b"\\ud800", b"-", b"{}"]
    for _ in range(count):
        at = rng.randrange(min(len(data), rng.choice([100, len(data), len(data)])))
        before, after = data[:at], data[at:]
        yield rng.choice(
            [
                before + bytes([after[0] ^ 1 << rng.randrange(8)]) + after[1:],
                before,
                before + after[rng.randint(1, 40) :],
                before + rng.choice(insertions) + after,
            ]
        )


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def sql(store, statement, *values):
    with store.database.reading() as connection:
        return connection.execute(statement, values).fetchall()
