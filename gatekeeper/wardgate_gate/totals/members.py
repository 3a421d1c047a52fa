"""Who is in a study's totals: joining, the group secret, and the list that every mask depends on."""

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from typing import Annotated

from cryptography.exceptions import InvalidTag
from pydantic import Field

from wardgate_gate.errors import Refusal
from wardgate_gate.policy import FewestMembers, MinimumCell
from wardgate_gate.record import Binary, Record, digest
from wardgate_gate.trust.bundle import SUITE
from wardgate_gate.trust.dsse import check_signature
from wardgate_gate.trust.identity import Card, Identity

DEALERS = 3  # any one of them is enough
ABSTENTION_TYPE = "application/vnd.wardgate.abstention"
Hash = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
RepeatNumber = Annotated[int, Field(ge=1, le=10_000)]


class Joining(Record):
    """A site's offer to be a member. It holds nothing about any patient."""

    repeat: RepeatNumber  # its j
    repeat_with_others: RepeatNumber  # its j if the members changed now
    masked_under: str = ""  # the hash of the members with whom it has already sent masked sums, in this release
    k: MinimumCell  # the smallest minimum cell that it accepts for totals
    fewest_members: FewestMembers
    seals: dict[str, Binary] = {}  # from a dealer: site → the group secret, which only that site can open


class Members(Record):
    """The coordinator draws it up, and each member checks its own part. Any difference keeps masks from cancelling."""

    commitments: dict[str, Hash]  # member → a salted hash of its frozen cohort
    dealer: str  # the member whose secret is the group's
    repeat: RepeatNumber  # the noise is that of the j-th release, and only the first is exact
    k: MinimumCell
    largest: dict[str, int] = {}  # category → the level that takes up the noise of its thin ones. By default the first
    complete: tuple[str, ...] = ()  # the variables that the models' patients all have
    home: str = ""  # the coordinator's own site, if it adds its sums. It is no member
    abstentions: dict[str, Binary] = {}  # former member → its signed word that it added to no total

    @cached_property
    def hash(self) -> str:
        return digest(self.to_bytes())

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(sorted(self.commitments))

    @property
    def covered(self) -> tuple[str, ...]:
        """Every site whose patients are in the totals."""
        return tuple(sorted((*self.names, self.home))) if self.home else self.names


def willing(joined: Mapping[str, Joining], evaluate_only: Collection[str]) -> list[str]:
    """The most sites that all have as many fellow members as they ask for. Only those that train count as fellows."""
    sites = sorted(joined)
    while True:
        training = len(set(sites) - set(evaluate_only))
        content = [site for site in sites if joined[site].fewest_members <= training]
        if content == sites:
            return sites
        sites = content


def _purpose(study: str) -> bytes:
    return f"wardgate group secret {study}".encode()


def deal(group_secret: bytes, study: str, cards: Mapping[str, Card]) -> dict[str, bytes]:
    """No signature is needed. The dealer masks with its own secret, so under a forged one the masks do not cancel."""
    return {site: SUITE.encrypt(group_secret, card.encryption_key(), _purpose(study)) for site, card in cards.items()}


def open_seal(seal: bytes, study: str, identities: Sequence[Identity]) -> bytes | None:
    for identity in identities:
        try:
            return SUITE.decrypt(seal, identity.decryption_key, _purpose(study))
        except (InvalidTag, ValueError):
            continue
    return None


def abstain(identity: Identity, study: str, commitment: str) -> bytes:
    """A site's word that it has added to no total under this commitment, and never will."""
    return identity.signature(ABSTENTION_TYPE, f"{study} {commitment}".encode())


def has_abstained(card: Card, signature: bytes, study: str, commitment: str) -> bool:
    try:
        check_signature(card.signing_key, signature, ABSTENTION_TYPE, f"{study} {commitment}".encode(), Refusal())
    except Refusal:
        return False
    return True
