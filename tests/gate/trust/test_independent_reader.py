"""Readers written from docs/formats.md. They use nothing of Wardgate, which only writes the files."""

import hashlib
import json
import sqlite3
import zlib
from base64 import b64decode
from contextlib import closing, suppress

from cryptography.cobblestone import Cobblestone256Decryptor
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives import hashes, hpke
from cryptography.hazmat.primitives.asymmetric import ed25519, mlkem, x25519
from cryptography.hazmat.primitives.ciphers.aead import AESSIV
from cryptography.hazmat.primitives.kdf.argon2 import Argon2id
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from tests.gate.trust.helpers import PASSPHRASE, task
from wardgate_gate.trust.backup import back_up
from wardgate_gate.trust.envelope import sign_alone
from wardgate_gate.trust.ledger import Ledger

SUITE = hpke.Suite(hpke.KEM.MLKEM768_X25519, hpke.KDF.HKDF_SHA256, hpke.AEAD.AES_256_GCM)


def private_key(identity):
    seed = b64decode(json.loads(identity)["seed"])
    return hpke.MLKEM768X25519PrivateKey(
        mlkem.MLKEM768PrivateKey.from_seed_bytes(seed[32:96]), x25519.X25519PrivateKey.from_private_bytes(seed[96:])
    )


def check(card, signature, kind, message):
    signed = b"DSSEv1 %d %b %d %b" % (len(kind), kind.encode(), len(message), message)
    ed25519.Ed25519PublicKey.from_public_bytes(b64decode(card["signing_key"])).verify(signature, signed)


def cobblestone(key, context, data):
    cipher = Cobblestone256Decryptor(key, context)
    return cipher.update(data) + cipher.finalize()


def fingerprint(card):
    keys = b"".join(b64decode(card[field]) for field in ("signing_key", "mlkem_key", "x25519_key"))
    digits = hashlib.sha256(b"wardgate-card/1\n" + keys + card["name"].encode()).hexdigest().upper()
    return "-".join(digits[at : at + 4] for at in range(0, 40, 4))


def self_signed(data, kind):
    envelope = json.loads(data)
    payload = b64decode(envelope["payload"])
    line, _, rest = payload.partition(b"\n")
    check(json.loads(line), b64decode(envelope["signatures"][0]["sig"]), kind, payload)
    return json.loads(line), rest


def test_card_and_bundle(coordinator, site, stranger):
    sealed = task(coordinator, [stranger, site, coordinator], b"the\npayload")
    card, _ = self_signed(coordinator.card_file(), "application/vnd.wardgate.card+json")
    private = private_key(site.to_secret())

    data = sealed.data
    assert (data[:18], data[-32:]) == (b"wardgate-bundle/1\n", hashlib.sha256(data[:-32]).digest())
    end = 20 + 1168 * int.from_bytes(data[18:20], "big")
    keys = []
    for at in range(20, end, 1168):
        with suppress(InvalidTag):
            keys.append(SUITE.decrypt(data[at : at + 1168], private, info=data[:18]))
    [key] = keys
    plain = cobblestone(key, hashlib.sha256(data[:end]).digest(), data[end:-32])
    line, _, packed = plain[64:].partition(b"\n")
    payload = zlib.decompressobj().decompress(packed)
    check(card, plain[:64], "application/vnd.wardgate.bundle", line + b"\n" + payload)

    assert (payload, len(plain), end) == (b"the\npayload", 16 * 1024, 20 + 4 * 1168)
    assert json.loads(line)["sender"] == fingerprint(card)
    assert hashlib.sha256(line + b"\n" + payload).hexdigest() == sealed.reference


def test_signed_model(site):
    card, model = self_signed(sign_alone(site, "model", b"weights"), "model")
    assert (fingerprint(card), model) == (site.card.fingerprint, b"weights")


def test_backup_and_workspace(store, tmp_path):
    store.put("policy", "own", b"value")
    back_up(store, tmp_path / "backup")
    data = (tmp_path / "backup").read_bytes()
    assert data[-50:] == b"wardgate-backup/1\n" + hashlib.sha256(data[:-50]).digest()
    (tmp_path / "snapshot").write_bytes(data[:-50])

    for path in (tmp_path / "snapshot", store.folder / "workspace.db"):
        with closing(sqlite3.connect(path)) as database:
            slot = json.loads(database.execute("SELECT slot FROM keyring WHERE person = 'analyst'").fetchone()[0])
            cost, salt = slot["cost"], b64decode(slot["salt"])
            argon2 = Argon2id(
                salt=salt, length=32, iterations=cost["passes"], lanes=cost["lanes"], memory_cost=cost["memory_kib"]
            )
            holder = cobblestone(argon2.derive(PASSPHRASE.encode()), b"analyst", b64decode(slot["wrapped"]))
            key = SUITE.decrypt(b64decode(slot["sealed"]), private_key(holder), info=b"wardgate-workspace/2 key")
            labels = AESSIV(HKDF(hashes.SHA256(), 64, None, b"wardgate-workspace/1 labels").derive(key))
            values = HKDF(hashes.SHA256(), 32, None, b"wardgate-workspace/1 values").derive(key)
            kind = labels.encrypt(b"/policy", None)
            label = labels.encrypt(b"/own", [kind])
            rows = database.execute("SELECT data FROM items WHERE kind = ? AND label = ? ORDER BY part", (kind, label))
            assert cobblestone(values, label, b"".join(part for (part,) in rows)) == b"value"
            assert key[32:] == b"\1"


def test_ledger_export(store, site, coordinator):
    ledger = Ledger(store, site)
    ledger.append("accepted")
    ledger.change_key(coordinator)
    ledger.append("released")
    *lines, last = ledger.export().splitlines()

    def verified(line, card):
        signed = line[line.index(b":") + 1 : line.rindex(b',"signature"')]
        check(card, b64decode(json.loads(line)["signature"]), "application/vnd.wardgate.ledger+json", signed)
        return json.loads(signed), hashlib.sha256(signed).hexdigest()

    card, previous = json.loads(lines[0])["entry"]["first_card"], ""
    for number, line in enumerate(lines, start=1):
        entry, entry_hash = verified(line, card)
        assert (entry["number"], entry["previous"]) == (number, previous)
        card, previous = entry["next_card"] or card, entry_hash
    head, _ = verified(last, card)
    assert (head["count"], head["hash"], fingerprint(head["card"])) == (3, previous, coordinator.card.fingerprint)
