"""The cards that this workspace trusts."""

from wardgate.methods.design import suggestion
from wardgate_gate.errors import Refusal
from wardgate_gate.trust.identity import Card
from wardgate_gate.trust.ledger import Ledger
from wardgate_gate.trust.people import People
from wardgate_gate.trust.store import Store


class Contacts:
    def __init__(self, store: Store, ledger: Ledger, own: Card) -> None:
        self._store, self._ledger, self._own = store, ledger, own
        self._cards: dict[str, Card] = {}

    def pin(self, card: Card, fingerprint: str) -> None:
        """`fingerprint` is the one that the card's owner read out, over another channel than the card came by."""
        People(self._store).require("admin")
        if not card.matches(fingerprint):
            raise Refusal(
                f"That fingerprint is not the one on the card of {card.name}. Check it by phone. "
                "If it still differs, the card was changed on its way: ask for it again."
            )
        with self._store.transaction():
            namesake = next((c for name, c in self.all().items() if name.casefold() == card.name.casefold()), None)
            if namesake and namesake != card:
                raise Refusal(f"Another card is already pinned as {namesake.name}. Ask the sender for another name.")
            if not namesake:
                self._store.save("contact", card.fingerprint, card)
                self._ledger.append("card pinned", name=card.name, fingerprint=card.fingerprint)

    def all(self) -> dict[str, Card]:
        """By name, with this workspace's own, since a coordinator may be a site too."""
        self._cards = {
            key: card
            for key in self._store.keys("contact")
            if (card := self._cards.get(key) or self._store.load(Card, "contact", key))
        }
        return {card.name: card for card in (*self._cards.values(), self._own)}

    def named(self, names: list[str]) -> dict[str, Card]:
        cards = self.all()
        for name in names:
            if name not in cards:
                raise Refusal(f"No card is pinned for {name!r}. {suggestion(name, cards)} Pin a site's card first.")
        return {name: cards[name] for name in sorted(names)}
