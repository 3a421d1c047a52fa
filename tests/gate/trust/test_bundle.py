import base64
import random
import tracemalloc
import zlib

import pytest

from tests.gate.trust.helpers import header_line, task, with_checksum, wrap
from wardgate_gate.errors import Refusal
from wardgate_gate.trust import bundle, sealing
from wardgate_gate.trust.bundle import BUNDLE_TYPE, NotForUs, open_bundle, short_code
from wardgate_gate.trust.identity import Identity


def plaintext(signer, line, payload=b"payload"):
    return signer.signature(BUNDLE_TYPE, line + payload) + line + zlib.compress(payload)


@pytest.mark.parametrize("size", [0, 1, 16_384, 1_200_000])
def test_every_recipient_reads_what_was_sealed(coordinator, site, stranger, size):
    payload = random.Random(size).randbytes(size)
    sealed = task(coordinator, [site, coordinator, site], payload, kind="reply", answers="cd" * 32)
    for identities in ([site], [coordinator], [stranger, site]):
        opened = open_bundle(sealed.data, identities, [site.card, coordinator.card])
        assert (opened.payload, opened.sender, opened.reference) == (payload, coordinator.card, sealed.reference)
    header = opened.header
    assert (header.kind, header.study, header.exchange, header.answers) == ("reply", "study-id", 2, "cd" * 32)
    assert header.recipients == (site.card.fingerprint, coordinator.card.fingerprint)


def test_the_reference_names_the_content_not_the_wrapping(coordinator, site):
    first, again = task(coordinator, [site]), task(coordinator, [site])
    assert first.data != again.data
    assert first.reference == again.reference
    assert task(coordinator, [site], b"other").reference != first.reference
    assert task(coordinator, [site], exchange=3).reference != first.reference
    assert short_code("850f8ec8" + "0" * 56) == "850F-8EC8"


def test_the_bytes_show_no_name_title_or_key(coordinator, site):
    first, second = (task(coordinator, [site], b"Outcomes after stroke").data for _ in range(2))
    secrets = [b"Outcomes after stroke", b"study-id", b"task"]
    for card in (coordinator.card, site.card):
        secrets += [card.name.encode(), card.fingerprint.encode(), bytes.fromhex(card.fingerprint.replace("-", ""))]
        secrets += [card.signing_key, card.x25519_key, card.mlkem_key[:16], base64.b64encode(card.signing_key)]
    assert not [secret for secret in secrets if secret in first]
    # Nor is there any fixed mark by which two bundles for one site could be linked.
    stretches = {first[at : at + 8] for at in range(20, len(first) - 8)}
    assert not any(second[at : at + 8] in stretches for at in range(20, len(second) - 8))


def test_the_size_says_little(coordinator, site):
    rng = random.Random(0)
    assert len({len(task(coordinator, [site], rng.randbytes(size)).data) for size in (0, 500, 15_000)}) == 1
    assert len({len(task(coordinator, [site], rng.randbytes(size)).data) for size in (70_000, 130_000)}) == 1
    others = [Identity.generate("site") for _ in range(8)]
    assert len({len(task(coordinator, others[:count]).data) for count in range(5, 9)}) == 1


def test_among_500_recipients_each_finds_its_slot_in_few_tries(coordinator, monkeypatch):
    sites = [Identity.generate(f"site {number}") for number in range(500)]
    data = task(coordinator, sites).data
    suite, tries = bundle.SUITE, []

    class Counting:
        def decrypt(self, *arguments):
            tries.append(1)
            return suite.decrypt(*arguments)

    monkeypatch.setattr(bundle, "SUITE", Counting())
    for site in sites[::10]:
        assert open_bundle(data, [site], [coordinator.card]).payload == b"payload"
    assert len(tries) / 50 < 80


@pytest.mark.parametrize("data", [b"", b"PK\3\4", b"wardgate"])
def test_another_file_is_not_a_bundle(site, data):
    with pytest.raises(Refusal, match="not a Wardgate bundle"):
        open_bundle(data, [site], [])


def test_damage_anywhere_is_told_from_a_wrong_address(coordinator, site, stranger):
    data = task(coordinator, [site]).data
    with pytest.raises(NotForUs, match="someone else"):
        open_bundle(data, [stranger], [coordinator.card])
    flipped = [data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :] for at in (16, 19, 500, 5000, len(data) - 1)]
    rechecksummed = [with_checksum(content) for content in (flipped[3][:-32], data[:-33], data[:-32] + b"x")]
    for damaged in [*flipped, *rechecksummed, data[:18], data[:-1], data + b"\n", data.replace(b"\n", b"\r\n")]:
        with pytest.raises(Refusal, match="damaged") as refusal:
            open_bundle(damaged, [site], [coordinator.card])
        assert type(refusal.value) is Refusal


def test_a_newer_format_says_to_update(coordinator, site):
    outside = task(coordinator, [site]).data.replace(b"bundle/1", b"bundle/2")
    line = header_line(coordinator, site).replace(b'"version":1', b'"version":2,"new":0')
    for data in (outside, wrap(plaintext(coordinator, line), site)):
        with pytest.raises(Refusal, match="Update Wardgate"):
            open_bundle(data, [site], [coordinator.card])


def test_an_unpinned_key_is_refused_even_under_a_pinned_name(coordinator, site, stranger):
    assert stranger.name == coordinator.name
    with pytest.raises(Refusal, match="not pinned"):
        open_bundle(task(stranger, [site]).data, [site], [coordinator.card])


def test_a_forged_or_altered_bundle_is_refused(coordinator, site, stranger):
    line = header_line(coordinator, site)
    honest = plaintext(coordinator, line)
    assert open_bundle(wrap(honest, site), [site], [coordinator.card]).payload == b"payload"
    for plain in (
        plaintext(stranger, line),
        honest.replace(b'"exchange":2', b'"exchange":3'),
        honest[:64] + line + zlib.compress(b"another"),
        coordinator.signature("another type", line + b"payload") + honest[64:],
    ):
        with pytest.raises(Refusal, match="forged"):
            open_bundle(wrap(plain, site), [site], [coordinator.card])


def test_a_bundle_encrypted_again_for_a_third_party_is_refused(coordinator, site, stranger):
    passed_on = wrap(plaintext(coordinator, header_line(coordinator, stranger)), site)
    with pytest.raises(NotForUs, match="passed on"):
        open_bundle(passed_on, [site], [coordinator.card])


def test_padding_carries_nothing(coordinator, site):
    plain = plaintext(coordinator, header_line(coordinator, site)) + b"\0\0hidden"
    with pytest.raises(Refusal, match="damaged"):
        open_bundle(wrap(plain, site), [site], [coordinator.card])


def test_a_zip_bomb_is_refused_within_the_cap(coordinator, site, monkeypatch):
    data = task(coordinator, [site], bytes(30_000_000)).data
    monkeypatch.setattr(bundle, "MAX_PAYLOAD_BYTES", 2**20)
    tracemalloc.start()
    try:
        with pytest.raises(Refusal, match="too large"):
            open_bundle(data, [site], [coordinator.card])
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 5_000_000
    with pytest.raises(Refusal, match="not pinned"):
        open_bundle(data, [site], [])


def test_limits_hold_in_both_directions(coordinator, site, monkeypatch):
    data = task(coordinator, [site]).data
    monkeypatch.setattr(bundle, "MAX_BUNDLE_BYTES", len(data) - 1)
    monkeypatch.setattr(sealing, "MAX_PAYLOAD_BYTES", 10)
    with pytest.raises(Refusal, match="too large"):
        open_bundle(data, [site], [coordinator.card])
    with pytest.raises(Refusal, match="too large"):
        task(coordinator, [site], bytes(11))
    with pytest.raises(Refusal, match="1 to 1024 recipients"):
        task(coordinator, [])
