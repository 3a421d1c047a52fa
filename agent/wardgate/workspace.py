"""A workspace: one identity, its contacts, its gate and its studies. Every view of Wardgate starts here."""

from pathlib import Path
from typing import Self

from wardgate.contacts import Contacts
from wardgate.methods.approved import Methods
from wardgate.methods.host import Host
from wardgate.rounds.coordinator import CoordinatedStudy
from wardgate.rounds.messages import Received, RecordT
from wardgate.rounds.site import SiteStudy
from wardgate.study.schema import Study
from wardgate_gate.errors import Refusal
from wardgate_gate.record import Record
from wardgate_gate.site.desk import Desk
from wardgate_gate.trust.bundle import open_bundle
from wardgate_gate.trust.identity import Identity
from wardgate_gate.trust.ledger import Ledger
from wardgate_gate.trust.people import People
from wardgate_gate.trust.store import Store


class Workspace:
    def __init__(self, store: Store, host: Host | None = None) -> None:
        """A given host is shared, and outlives the workspace."""
        if not (secret := store.get("identity")):
            raise Refusal(f"The workspace in {store.folder} was never finished. Delete the folder, and start again.")
        self.store, self.identity = store, Identity.from_secret(secret)
        self.ledger = Ledger(store, self.identity)
        self.people = People(store, self.ledger)
        self.contacts = Contacts(store, self.ledger, self.identity.card)
        self.desk = Desk(store, self.identity, self.ledger)
        self.methods = Methods(store, self.ledger, host or Host())
        self._owns_host = host is None
        self._parsed: dict[tuple[str, str], tuple[bytes, Record]] = {}

    @classmethod
    def create(
        cls,
        folder: Path,
        name: str,
        person: str,
        passphrase: str,
        *,
        host: Host | None = None,
        rehearsal_seed: bytes | None = None,
    ) -> Self:
        identity = Identity.generate(name)
        store = Store.create(folder, person, passphrase, rehearsal=rehearsal_seed is not None)
        with store.transaction():
            store.put("identity", "", identity.to_secret())
            workspace = cls(store, host)
            workspace.desk.agreements.create_secret(rehearsal_seed)
            workspace.ledger.append("workspace created", name=name, fingerprint=identity.card.fingerprint)
        return workspace

    @classmethod
    def open(cls, folder: Path, person: str | None, passphrase: str, *, host: Host | None = None) -> Self:
        store = Store.open(folder, person, passphrase)
        if store.rehearsal:
            store.close()
            raise Refusal("This workspace belongs to a rehearsal, and can never go live. Create a new one.")
        return cls(store, host)

    @property
    def name(self) -> str:
        return self.identity.name

    def cached(self, kind: type[RecordT], name: str, key: str) -> RecordT | None:
        """A stored record, parsed again only when its bytes have changed."""
        if not (data := self.store.get(name, key)):
            return None
        seen, record = self._parsed.get((name, key), (b"", None))
        if seen != data or not isinstance(record, kind):
            record = kind.from_bytes(data)
            self._parsed[name, key] = (data, record)
        return record

    def invite(self, study: Study, sites: list[str]) -> CoordinatedStudy:
        return CoordinatedStudy.invite(self, study, sites)

    def coordinated(self, study: str) -> CoordinatedStudy:
        return CoordinatedStudy(self, study)

    def site(self, study: str) -> SiteStudy:
        return SiteStudy(self, study)

    def receive(self, bundle: bytes) -> Received:
        """Verify and import any bundle. One that is refused changes nothing, and the same one twice is harmless."""
        opened = open_bundle(bundle, [self.identity], self.contacts.all().values())
        header = opened.header
        with self.store.transaction():
            if is_new := not self.store.get("imported", opened.reference):
                role = self.coordinated if header.kind in ("reply", "notice") else self.site
                role(header.study).take(opened)
                self.store.put("imported", opened.reference, header.study.encode())
                self.ledger.append(
                    f"{header.kind} imported",
                    study=header.study,
                    exchange=header.exchange,
                    sender=opened.sender.name,
                    bundle=opened.reference,
                )
        return Received(header.study, header.kind, opened.sender.name, header.exchange, opened.reference, is_new)

    def close(self) -> None:
        if self._owns_host:
            self.methods.host.cancel()
        self.store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
