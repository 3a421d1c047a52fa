"""Setting up many sites at one meeting: one file of everyone's cards, and one code that they all compare."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, ValidationError

from wardgate.rounds.contacts import load_card
from wardgate.system.files import read_file, write_file
from wardgate.workspace import Workspace
from wardgate_gate.errors import Refusal
from wardgate_gate.record import Record
from wardgate_gate.trust.bundle import MAX_RECIPIENTS
from wardgate_gate.trust.dsse import MIB, damaged
from wardgate_gate.trust.envelope import sign_alone, verify_alone
from wardgate_gate.trust.identity import CARD_SUFFIX, Card
from wardgate_gate.trust.roster import confirm_roster, roster_code

ROSTER_SUFFIX = ".wgroster"
ROSTER_TYPE = "application/vnd.wardgate.roster+json"
MAX_ROSTER_BYTES = 8 * MIB


class Roster(Record):
    format: Literal[1] = 1
    cards: Annotated[tuple[Card, ...], Field(min_length=2, max_length=MAX_RECIPIENTS)]  # the coordinator's first

    @classmethod
    def of_cards(cls, workspace: Workspace, paths: Iterable[Path]) -> Self:
        """At the coordinator, from card files and folders of them. Nothing is pinned until `confirm`."""
        files = [file for path in paths for file in (sorted(path.rglob("*")) if path.is_dir() else [path])]
        cards = {workspace.name.casefold(): workspace.identity.card}
        for file in files:
            if file.suffix.lower() != CARD_SUFFIX or file.name.startswith("._"):
                continue
            card = load_card(file)
            if cards.setdefault(card.name.casefold(), card) != card:
                raise Refusal(f"There are two different cards named {card.name}. Remove the older one, and try again.")
        if not 2 <= len(cards) <= MAX_RECIPIENTS:
            most = MAX_RECIPIENTS - 1
            raise Refusal(f"A roster needs 1 to {most:,} other cards, in files that end in {CARD_SUFFIX}.")
        own, *others = cards.values()
        return cls(cards=(own, *sorted(others, key=lambda card: card.name)))

    @classmethod
    def load(cls, path: Path) -> Self:
        """The file is intact. Whether everyone was given the same one, only comparing the code can tell."""
        signer, payload = verify_alone(read_file(path, MAX_ROSTER_BYTES, "roster"), ROSTER_TYPE, "roster")
        try:
            roster = cls.from_bytes(payload)
        except ValidationError:
            raise damaged("roster") from None
        if signer != roster.cards[0] or len({card.name.casefold() for card in roster.cards}) < len(roster.cards):
            raise damaged("roster")
        return roster

    @property
    def code(self) -> str:
        return roster_code([card.fingerprint for card in self.cards])

    def write(self, workspace: Workspace, folder: Path) -> Path:
        signed = sign_alone(workspace.identity, ROSTER_TYPE, self.to_bytes())
        return write_file(folder / f"roster{ROSTER_SUFFIX}", signed)

    def confirm(self, workspace: Workspace, code: str) -> None:
        """After the meeting. The coordinator pins every card. A site pins the coordinator's, and trusts the rest."""
        coordinator, *sites = self.cards
        if workspace.identity.card not in self.cards:
            raise Refusal("This workspace's own card is not in the roster. Say so at the meeting, and send it again.")
        with workspace.store.transaction():
            confirm_roster(workspace.store, workspace.ledger, [card.fingerprint for card in self.cards], code)
            for card in sites if coordinator == workspace.identity.card else [coordinator]:
                workspace.contacts.pin(card, card.fingerprint)
