"""A workspace: one identity, its contacts, its gate and its studies. Every view of Wardgate starts here."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Self

from wardgate.methods.host import Host
from wardgate.rounds import overview
from wardgate.rounds.coordinator import CoordinatedStudy
from wardgate.rounds.messages import Received
from wardgate.rounds.party import Party, stored_identity
from wardgate.rounds.site import SiteStudy
from wardgate.rounds.stages import Status
from wardgate.study.schema import Study
from wardgate.system.files import file_name, write_file
from wardgate.system.recovery_key import as_typed
from wardgate_gate.errors import Refusal
from wardgate_gate.release.format_1 import upgrade
from wardgate_gate.release.gate import ReleaseGate
from wardgate_gate.trust import backup, people
from wardgate_gate.trust.bundle import Opened, open_bundle
from wardgate_gate.trust.database import closing_on_failure
from wardgate_gate.trust.identity import CARD_SUFFIX, Card, Identity
from wardgate_gate.trust.ledger import Ledger
from wardgate_gate.trust.store import Store


class Workspace(Party):
    def __init__(self, store: Store, host: Host | None = None) -> None:
        """Use `create`, `open` or `recover`. A given host is shared, and outlives the workspace."""
        super().__init__(store, host or Host())
        self._owns_host = host is None
        self._coordinated: dict[str, CoordinatedStudy] = {}  # each keeps the replies that it has parsed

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

        def fill(store: Store) -> None:
            store.put("identity", "", identity.to_secret())
            ledger = Ledger(store, identity)
            ReleaseGate(store, identity, ledger).agreements.create_secret(rehearsal_seed)
            ledger.append("workspace created", name=name, fingerprint=identity.card.fingerprint)

        return cls(Store.create(folder, person, passphrase, rehearsal=rehearsal_seed is not None, fill=fill), host)

    @classmethod
    def open(cls, folder: Path, person: str | None, passphrase: str, *, host: Host | None = None) -> Self:
        return cls.of(overview.open_store(folder, person, passphrase), host=host)

    @classmethod
    def recover(
        cls, folder: Path, recovery_key: str, person: str, passphrase: str, *, host: Host | None = None
    ) -> Self:
        """Give `person` a new passphrase, with the printed recovery key."""

        def record(store: Store) -> None:
            Ledger(store, stored_identity(store)).append("recovery key used")

        return cls.of(people.recover(folder, as_typed(recovery_key), person, passphrase, record), host=host)

    @classmethod
    def of(cls, store: Store, *, host: Host | None = None) -> Self:
        """Take over an open store, and finish what a restore or a killed backup left."""
        with closing_on_failure(store.database):
            self = cls(store, host)
            with suppress(Refusal):  # a read-only workspace can still be read, and no step can run in it
                upgrade(store, self.ledger)
                self._note_restore()
                self.people.replace_key_if_due()
            backup.remove_unfinished(store.folder)
        return self

    def _note_restore(self) -> None:
        if made := self.store.get(backup.MADE_AS_BACKUP):
            with self.store.transaction():
                self.store.delete(backup.MADE_AS_BACKUP)
                self.desk.history.note_restore(made.decode())

    def write_card(self, folder: Path) -> Path:
        return write_file(folder / f"{file_name(self.name, dots=True)}{CARD_SUFFIX}", self.identity.card_file())

    def back_up(self, path: Path) -> None:
        """`wardgate_gate.trust.backup.restore` makes a workspace of it again."""
        backup.back_up(self.store, path)
        with suppress(Refusal):  # a workspace on a full or failing disk is the one that most needs its backup
            self.ledger.append("backup made")

    def replace_key(self) -> Card:
        """Everyone who pinned the old card must pin the new one in its place. Studies go on as they were."""
        self.people.require("admin")
        old, new = self.identity, Identity.generate(self.name)
        with self.store.transaction():
            self.ledger.change_key(new)
            self.store.put("identity", "", new.to_secret())
            self.store.put("retired identity", old.card.fingerprint, old.to_secret())
            self.contacts.retire(old.card, new.card)
        self._load_identity()
        return new.card

    def studies(self) -> list[Status]:
        """Each study's stage and next action. One that is coordinated here, with this site on it, is listed twice."""

        def work_out() -> list[Status]:
            coordinated = [self.coordinated(study).status() for study in self.store.keys("course")]
            joined = [self.site(study).status() for study in self.store.keys("participation")]
            return sorted(coordinated + joined, key=lambda status: (status.title, status.study))

        return overview.refresh(self.store, work_out)

    def invite(self, study: Study, sites: Iterable[str]) -> CoordinatedStudy:
        return self.coordinated(CoordinatedStudy.invite(self, study, sites).id)

    def coordinated(self, study: str) -> CoordinatedStudy:
        return self._coordinated.setdefault(study, CoordinatedStudy(self, study))

    def site(self, study: str) -> SiteStudy:
        return SiteStudy(self, study)

    def verify(self, bundle: bytes) -> Opened:
        return open_bundle(bundle, self.identities, self.contacts.signers)

    def receive(self, bundle: bytes | Opened) -> Received:
        """Verify and import any bundle. One that is refused changes nothing, and the same one twice is harmless."""
        opened = bundle if isinstance(bundle, Opened) else self.verify(bundle)
        header = opened.header
        if opened.sender.name == self.name and header.kind not in ("reply", "notice"):
            self.site(header.study).require_remembered(opened)
        with self.store.transaction():
            if is_new := not self.was_imported(opened.reference):
                role = self.coordinated if header.kind in ("reply", "notice") else self.site
                role(header.study).take(opened)
                self.store.put("imported", opened.reference, b"1")
                self.ledger.append(
                    f"{header.kind} imported",
                    study=header.study,
                    exchange=header.exchange,
                    sender=opened.sender.name,
                    bundle=opened.reference,
                )
        return Received(header.study, header.kind, opened.sender.name, header.exchange, opened.reference, is_new)

    def was_imported(self, reference: str) -> bool:
        return self.store.get("imported", reference) is not None

    def close(self) -> None:
        if self._owns_host:
            self._host.cancel()
        self.store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
