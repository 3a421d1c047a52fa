"""One party to a study, site or coordinator, as the steps of a study see it."""

from abc import ABC, abstractmethod

from wardgate.methods.approved import Methods
from wardgate.methods.host import Host
from wardgate.rounds.contacts import Contacts
from wardgate.rounds.messages import Outgoing, Received
from wardgate.rounds.stages import Status
from wardgate_gate.release.gate import ReleaseGate
from wardgate_gate.trust.bundle import Opened
from wardgate_gate.trust.identity import Identity
from wardgate_gate.trust.ledger import Ledger
from wardgate_gate.trust.people import People
from wardgate_gate.trust.store import Store


def stored_identity(store: Store) -> Identity:
    return Identity.from_secret(store.get("identity") or b"")


class Party(ABC):
    """Its keys, records and gate. `Workspace` adds the studies."""

    def __init__(self, store: Store, host: Host) -> None:
        self.store, self._host = store, host
        self._load_identity()

    def _load_identity(self) -> None:
        """And set up everything that signs with it."""
        store = self.store
        self.identity = stored_identity(store)
        # Replaced keys still open the bundles that were on their way.
        retired = (store.get("retired identity", key) or b"" for key in store.keys("retired identity"))
        self.identities = [self.identity, *map(Identity.from_secret, retired)]
        self.ledger = Ledger(store, self.identity)
        self.people = People(store, self.ledger)
        self.contacts = Contacts(store, self.ledger, self.identity.card)
        self.desk = ReleaseGate(store, self.identity, self.ledger, self.identities[1:])
        self.methods = Methods(store, self.ledger, self._host)

    @property
    def name(self) -> str:
        return self.identity.name

    def was_exported(self, reference: str) -> bool:
        return self.store.get("exported", reference) is not None

    def note_export(self, outgoing: Outgoing) -> None:
        with self.store.transaction():
            if not self.was_exported(outgoing.reference):
                self.store.put("exported", outgoing.reference, b"1")
                self.ledger.append(f"{outgoing.kind} exported", study=outgoing.study, bundle=outgoing.reference)

    @abstractmethod
    def studies(self) -> list[Status]: ...

    @abstractmethod
    def receive(self, bundle: bytes | Opened) -> Received:
        """A coordinator that is also a site hands its bundles to itself."""
