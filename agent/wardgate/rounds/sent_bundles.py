"""The bundles that a coordinator has made, kept so that any can be exported again."""

from collections.abc import Iterable
from typing import Literal

from wardgate.rounds.messages import Outgoing
from wardgate.rounds.party import Party
from wardgate_gate.outbox import send_to_sites
from wardgate_gate.record import Record


class Label(Record):
    kind: Literal["invitation", "task", "results"]
    study_hash: str
    exchange: int
    reference: str = ""
    fingerprints: frozenset[str] = frozenset()  # of the sender and the recipients


class SentBundles:
    def __init__(self, workspace: Party, study: str) -> None:
        self._workspace, self._store, self._study, self._kind = workspace, workspace.store, study, f"sent/{study}"

    def seal(self, label: Label, message: bytes, sites: Iterable[str]) -> Outgoing:
        workspace = self._workspace
        cards = list(workspace.contacts.named(sites).values())
        with self._store.transaction():
            sealed = send_to_sites(
                workspace.identity,
                workspace.ledger,
                cards,
                message,
                kind=label.kind,
                study=self._study,
                study_hash=label.study_hash,
                exchange=label.exchange,
            )
            keys = frozenset(card.fingerprint for card in (workspace.identity.card, *cards))
            self._store.save(
                self._kind, f"{label.exchange}/label", label.replace(reference=sealed.reference, fingerprints=keys)
            )
            self._store.put(self._kind, f"{label.exchange}/message", message)
            self._store.put(self._kind, f"{label.exchange}/bundle", sealed.data)
        return Outgoing(sealed.data, sealed.reference, self._study, label.kind)

    def label(self, exchange: int) -> Label:
        return Label.from_bytes(self._store.get(self._kind, f"{exchange}/label") or b"")

    def message(self, exchange: int) -> bytes:
        return self._store.get(self._kind, f"{exchange}/message") or b""

    def is_current(self, label: Label, sites: Iterable[str]) -> bool:
        """Whether no key has been replaced since it was sealed."""
        cards = (self._workspace.identity.card, *self._workspace.contacts.named(sites).values())
        return all(card.fingerprint in label.fingerprints for card in cards)

    def outgoing(self, exchange: int, sites: list[str]) -> Outgoing:
        if not self.is_current(label := self.label(exchange), sites):
            return self.seal(label, self.message(exchange), sites)
        bundle = self._store.get(self._kind, f"{exchange}/bundle") or b""
        return Outgoing(bundle, label.reference, self._study, label.kind)
