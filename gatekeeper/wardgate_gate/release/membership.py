"""This site's part in a study's totals: its offer to join, and its checks on the members that a task names."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from wardgate_gate.errors import Refusal
from wardgate_gate.findings import Finding, Rule
from wardgate_gate.policy import Policy
from wardgate_gate.release.repeats import Repeat
from wardgate_gate.release.terms import Terms
from wardgate_gate.secret import derive
from wardgate_gate.totals.masking import Member
from wardgate_gate.totals.masks import neighbours, pair_key
from wardgate_gate.totals.members import Joining, Members, deal, has_abstained, open_seal
from wardgate_gate.trust.identity import Card, Identity

NOT_A_MEMBER = Rule(
    "not-a-member",
    "blocked",
    "the site is not a member of this total",
    "A total's list of members lacks this site's cohort, has too few sites or ones whose cards are unconfirmed, or "
    "allows a smaller k or less noise than the site does",
)


def _no_card(site: str) -> Card:
    raise Refusal(f"The invitation has no card for {site}. Ask the coordinator to amend the study.")


@dataclass(frozen=True)
class Assignment:
    """What a task says to the gate."""

    exchange: int
    reference: str
    attempt: int = 1  # it rises when the coordinator starts steps again
    dealers: Sequence[str] = ()
    members: Members | None = None
    seal: bytes = b""  # this site's copy of the group secret
    card_of: Callable[[str], Card] = _no_card  # from the invitation


@dataclass(frozen=True)
class Membership:
    terms: Terms
    policy: Policy
    assignment: Assignment
    identities: Sequence[Identity]  # the present one, and then those that it replaced
    secret: bytes
    commitment: str
    peers_confirmed: bool

    @property
    def name(self) -> str:
        return self.identities[0].name

    @property
    def is_home(self) -> bool:
        """The coordinator's own site stays outside the masks, the locks and the group secret."""
        return self.terms.coordinator == self.identities[0].card

    @property
    def _k(self) -> int:
        return min(self.policy.k, self.terms.waivers.k or self.policy.k)

    @property
    def _own_group_secret(self) -> bytes:
        return derive(self.secret, "group secret", self.terms.study, self.commitment)

    def _card(self, site: str) -> Card:
        card = self.assignment.card_of(site)
        if (card.name, card.fingerprint) != (site, self.terms.roster.get(site)):
            raise Refusal(f"The invitation's card for {site} is not the one on its roster. Tell the coordinator.")
        return card

    def offer(self, repeat: Repeat, next_number: int) -> Joining | None:
        if not (self.terms.has_totals and (self.is_home or self.peers_confirmed)):
            return None
        deals = self.name in self.assignment.dealers and not self.is_home
        peers = {site: self._card(site) for site in self.terms.peers if site != self.name} if deals else {}
        is_past_joining = repeat.members or any(not step.startswith("1 ") for step in repeat.questions)
        return Joining(
            repeat=repeat.number,
            repeat_with_others=max(next_number, repeat.number + 1) if is_past_joining else repeat.number,
            masked_under=repeat.members.hash if repeat.members else "",
            k=self._k,
            fewest_members=self.policy.fewest_members,
            seals=deal(self._own_group_secret, self.terms.study, peers),
        )

    def excuses(self, earlier: Members | None) -> bool:
        """Whether an earlier member has signed that it added to no total. Then none of their totals can ever open."""
        if not (earlier and self.assignment.members):
            return False
        return any(
            has_abstained(self._card(site), signature, self.terms.study, earlier.commitments[site])
            for site, signature in self.assignment.members.abstentions.items()
            if site in earlier.commitments and site in self.terms.peers and site not in self.assignment.members.names
        )

    def check(self, members: Members, repeat: Repeat) -> list[Finding]:
        training = set(members.names) - set(self.terms.evaluate_only)
        is_listed = members.home == self.name if self.is_home else members.commitments.get(self.name) == self.commitment
        faults = {
            "this site, with the cohort that it now has, is not among them": not is_listed,
            "their cards have not been confirmed by the roster code": not (self.is_home or self.peers_confirmed),
            "they are not all on the roster": not {members.dealer} <= set(members.names) <= set(self.terms.peers),
            f"fewer than {self.policy.fewest_members} of them take part": len(training) < self.policy.fewest_members,
            f"they would open counts of under {self._k}": members.k < self._k,
            f"this is release {repeat.number} here, which needs more noise": members.repeat < repeat.number,
            "the group's secret did not come": is_listed and not self.is_home and self._group_secret(members) is None,
        }
        causes = [cause for cause, is_so in faults.items() if is_so]
        return NOT_A_MEMBER.check(
            causes,
            f"The task names the members of a total, but {', and '.join(causes)}.",
            "Release the rest. It tells the coordinator, who can draw up the members again.",
        )

    def _group_secret(self, members: Members) -> bytes | None:
        return self._own_group_secret if members.dealer == self.name else self._dealt_secret

    @cached_property
    def _dealt_secret(self) -> bytes | None:
        return open_seal(self.assignment.seal, self.terms.study, self.identities)

    def member(self, members: Members, patients: int) -> Member:
        """After `check`. The masks use the keys on the accepted roster, even where one has been replaced since."""
        own = next(keys for keys in self.identities if keys.card.fingerprint == self.terms.roster[self.name])
        group_secret = self._group_secret(members)
        assert group_secret
        pair_keys = {
            site: pair_key(own.shared_secret(self._card(site)), group_secret)
            for site in neighbours(members.names, self.name)
        }
        return Member(self.name, members, group_secret, pair_keys, self.assignment.reference, patients)
