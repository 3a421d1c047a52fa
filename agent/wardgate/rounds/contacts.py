"""The cards that this workspace trusts. Each has a name of its own, which a site keeps when its key is replaced."""

from collections.abc import Iterable
from pathlib import Path

from wardgate.rounds.messages import Stale
from wardgate.study.design import suggestion
from wardgate.system.files import read_file
from wardgate_gate.errors import Refusal
from wardgate_gate.release.terms import Agreements
from wardgate_gate.trust.identity import MAX_CARD_BYTES, Card, read_card
from wardgate_gate.trust.ledger import Head, Ledger
from wardgate_gate.trust.people import People
from wardgate_gate.trust.store import Store


def load_card(path: Path) -> Card:
    return read_card(read_file(path, MAX_CARD_BYTES, "card"))


class Contacts:
    def __init__(self, store: Store, ledger: Ledger, own: Card) -> None:
        self._store, self._ledger, self._own = store, ledger, own

    def pin(self, card: Card, fingerprint: str, *, replace: bool = False) -> None:
        """`fingerprint` is the one that the card's owner read out, over another channel than the card came by.

        With `replace`, the card takes the place of the one with its name, in every study.
        """
        People(self._store).require("admin")
        if not card.matches(fingerprint):
            raise Refusal(
                f"That fingerprint is not the one on the card of {card.name}. Check it by phone. "
                "If it still differs, the card was changed on its way: ask for it again."
            )
        with self._store.transaction():
            if (namesake := self.find(card.name)) == card:
                return
            if namesake and not (replace and namesake.name == card.name and namesake != self._own):
                raise Refusal(
                    f"Another card is already pinned as {namesake.name}. If they have replaced their key, pin this one "
                    "as its replacement. If this is someone else, ask them to use another name."
                )
            self._store.save("contact", card.name.casefold(), card)
            self._store.put("fingerprint", card.fingerprint, card.name.encode())
            event = "card replaced" if namesake else "card pinned"
            self._ledger.append(event, name=card.name, fingerprint=card.fingerprint)
            if namesake:
                self.retire(namesake, card)

    def retire(self, old: Card, new: Card) -> None:
        self._store.put("fingerprint", old.fingerprint, old.name.encode())
        Agreements(self._store, self._ledger).replace_coordinator(old, new)

    def find(self, name: str) -> Card | None:
        """This workspace's own card is among them, since a coordinator may be a site too."""
        if name.casefold() == self._own.name.casefold():
            return self._own
        return self._store.load_once(Card, "contact", name.casefold())

    def signers(self, fingerprint: str) -> list[Card]:
        """The pinned card with this fingerprint, if there is one."""
        if not (name := (self._store.get("fingerprint", fingerprint) or b"").decode()):
            return [self._own]
        if not (card := self.find(name)) or card.fingerprint != fingerprint:
            raise Stale(f"This bundle is signed with a key that {name} has replaced. Ask {name} to export it again.")
        return [card]

    def all(self) -> dict[str, Card]:
        """With this workspace's own card."""
        cards = (self.find(name) for name in (*self._store.keys("contact"), self._own.name))
        return {card.name: card for card in cards if card}

    def named(self, names: Iterable[str]) -> dict[str, Card]:
        cards = {}
        for name in sorted(names):
            if not (card := self.find(name)) or card.name != name:
                raise Refusal(f"No card is pinned for {name!r}. {suggestion(name, self.all())} Pin its card first.")
            cards[name] = card
        return cards

    def roster(self, names: Iterable[str]) -> dict[str, str]:
        return {name: card.fingerprint for name, card in self.named(names).items()}

    def note_head(self, name: str, head: Head) -> None:
        self._store.save("contact's ledger", name, head)

    def heads(self, names: Iterable[str]) -> dict[str, Head]:
        """Each one's ledger as last heard of, in any study."""
        return {name: head for name in names if (head := self._store.load(Head, "contact's ledger", name))}
