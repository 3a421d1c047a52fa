"""Rules, and what they find."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from wardgate_gate.record import Record

Verdict = Literal["passes", "held", "blocked"]
_ORDER: tuple[Verdict, ...] = ("passes", "held", "blocked")
RULES: dict[str, "Rule"] = {}


class Finding(Record):
    """For the site's eyes only: it may quote small counts. Only the rule's name ever leaves."""

    rule: str
    verdict: Verdict
    reveals: str
    remedy: str


@dataclass(frozen=True)
class Rule:
    """A rule whose verdict is "passes" only informs the reviewer."""

    name: str
    verdict: Verdict
    reason: str  # what the coordinator is told, to follow "because"
    applies: str  # when, with the source or derivation of any constant: its row in the manual's table of rules

    def __post_init__(self) -> None:
        if RULES.setdefault(self.name, self) != self:
            raise ValueError(f"two rules are named {self.name}")

    def check(self, broken: object, reveals: str, remedy: str) -> list[Finding]:
        """Every decision of the gate goes through here."""
        return [Finding(rule=self.name, verdict=self.verdict, reveals=reveals, remedy=remedy)] if broken else []


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    return max(verdicts, key=_ORDER.index, default="passes")


def reason_for(rule: str) -> str:
    return RULES[rule].reason if rule in RULES else "of a rule in the site's version of Wardgate"
