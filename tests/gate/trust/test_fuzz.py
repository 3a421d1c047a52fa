"""A mutated file gives a Refusal, or exactly what the original gave. Any other exception fails the test."""

import zlib

from tests.gate.trust.helpers import header_line, mutations, task, with_checksum, wrap
from wardgate_gate.errors import Refusal
from wardgate_gate.trust.bundle import BUNDLE_TYPE, open_bundle
from wardgate_gate.trust.envelope import sign_alone, verify_alone
from wardgate_gate.trust.identity import CARD_TYPE, read_card
from wardgate_gate.trust.ledger import Ledger, verify_export

RUNS = 1500


def fuzz(read, original, *, same=True):
    expected, refused = read(original), 0
    for mutated in mutations(original, RUNS, seed=1):
        try:
            result = read(mutated)
        except Refusal:
            refused += 1
        else:
            assert result == expected or not same
    assert refused > RUNS * 0.8


def test_bundle(coordinator, site):
    data = task(coordinator, [site]).data
    fuzz(lambda data: open_bundle(data, [site], [coordinator.card]), data)
    fuzz(lambda content: open_bundle(with_checksum(content), [site], [coordinator.card]), data[:-32])


def test_bundle_inside_the_encryption(coordinator, site):
    line = header_line(coordinator, site)
    plain = coordinator.signature(BUNDLE_TYPE, line + b"payload") + line + zlib.compress(b"payload")
    fuzz(lambda plain: open_bundle(wrap(plain, site), [site], [coordinator.card]), plain)


def test_card(site):
    fuzz(read_card, site.card_file())
    fuzz(lambda payload: read_card(site.envelope(CARD_TYPE, payload)), site.card.to_bytes(), same=False)


def test_envelope(site):
    fuzz(lambda data: verify_alone(data, "type", "model file"), sign_alone(site, "type", b"payload"))


def test_ledger_export(store, site):
    ledger = Ledger(store, site)
    for number in range(3):
        ledger.append("released", study="s", exchange=number)
    fuzz(verify_export, ledger.export())
