import pytest

from wardgate_gate.errors import Refusal
from wardgate_gate.trust import envelope
from wardgate_gate.trust.dsse import to_be_signed
from wardgate_gate.trust.envelope import sign_alone, verify_alone
from wardgate_gate.trust.identity import CARD_TYPE, Identity, read_card


def test_an_identity_survives_storage(site):
    again = Identity.from_secret(site.to_secret())
    assert again.card == site.card == read_card(again.card_file())


def test_a_card_survives_windows_line_endings(site):
    assert read_card(site.card_file().replace(b"\n", b"\r\n")) == site.card


@pytest.mark.parametrize("field", ["name", "signing_key", "mlkem_key", "x25519_key"])
def test_the_fingerprint_covers_every_field(site, coordinator, field):
    assert site.card.replace(**{field: getattr(coordinator.card, field)}).fingerprint != site.card.fingerprint


def test_only_the_whole_fingerprint_matches_however_it_is_typed(site, coordinator):
    fingerprint = site.card.fingerprint
    for separator in ("", " ", " – ", "\n"):
        assert site.card.matches(fingerprint.lower().replace("-", separator))
    for typed in ("", fingerprint[:-1], fingerprint + "0", coordinator.card.fingerprint):
        assert not site.card.matches(typed)


@pytest.mark.parametrize("name", ["<script>", "../x", "Hôpital Ørsted 医院", "x" * 100])
def test_any_printable_name_is_kept(name):
    assert read_card(Identity.generate(name).card_file()).name == name


@pytest.mark.parametrize("name", ["", "  ", "x" * 101, "a\nb", "a\x1b[0m", "a\u202eb", "a\u200bb", "\ud800"])
def test_a_deceptive_name_is_refused(name):
    with pytest.raises(Refusal, match="1 to 100 printable"):
        Identity.generate(name)


def test_a_card_signed_by_another_key_is_forged(site, stranger):
    with pytest.raises(Refusal, match="forged"):
        read_card(stranger.envelope(CARD_TYPE, site.card.to_bytes()))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "newer version"),
        ({"name": "a\u202eb"}, "damaged"),
        ({"signing_key": b"short"}, "damaged"),
        ({"mlkem_key": b"\xff" * 1184}, "damaged"),
        ({"x25519_key": bytes(32)}, "damaged"),
    ],
)
def test_a_self_signed_but_unusable_card_is_refused(site, change, message):
    with pytest.raises(Refusal, match=message):
        read_card(site.envelope(CARD_TYPE, site.card.model_copy(update=change).to_bytes()))


def test_other_files_are_not_cards(site):
    for data in (b"", b"[" * 100_000, site.to_secret()):
        with pytest.raises(Refusal, match="not a Wardgate card"):
            read_card(data)
    with pytest.raises(Refusal, match="too large"):
        read_card(bytes(2**20 + 1))


def test_the_signed_bytes_are_those_of_the_dsse_specification():
    expected = b"DSSEv1 29 http://example.com/HelloWorld 11 hello world"
    assert to_be_signed("http://example.com/HelloWorld", b"hello world") == expected


def test_an_envelope_verifies_only_for_its_type(site):
    data = sign_alone(site, "type/a", b"\0payload")
    with pytest.raises(Refusal, match="right file"):
        verify_alone(data, "type/b", "file")
    with pytest.raises(Refusal, match="forged"):
        verify_alone(data.replace(b"type/a", b"type/b"), "type/b", "file")


def test_a_file_that_travels_alone_names_its_true_signer(site, stranger):
    assert verify_alone(sign_alone(site, "t", b"a\nb"), "t", "model file") == (site.card, b"a\nb")
    with pytest.raises(Refusal, match=r"model file does not match"):
        verify_alone(stranger.envelope("t", site.card.to_bytes() + b"\nmodel"), "t", "model file")
    with pytest.raises(Refusal, match="model file is damaged"):
        verify_alone(site.envelope("t", b"no card"), "t", "model file")


def test_an_envelope_too_large_to_read_is_not_written(site, monkeypatch):
    monkeypatch.setattr(envelope, "MAX_ENVELOPE_BYTES", 1000)
    with pytest.raises(Refusal, match="too large"):
        sign_alone(site, "t", bytes(1000))
