"""Repeats: how often this site has released on a population, which sets the noise.

A release is all that one study sends from one cohort, with one list of members and one task for each step. The gate
never compares patients between releases, so no refusal can tell on one, and it keeps no memory of them.
"""

from collections.abc import Collection, Mapping

from wardgate_gate.findings import Finding, Rule
from wardgate_gate.protection.noise import MAX_REPEATS
from wardgate_gate.record import Record
from wardgate_gate.secret import derive
from wardgate_gate.totals.members import Members
from wardgate_gate.trust.store import Store

TOO_MANY_REPEATS = Rule(
    "too-many-repeats",
    "held",
    "the site has already released many studies on the same patients",
    f"There have been {MAX_REPEATS} releases on this population. Averaging more would leave a count less than one "
    "patient's worth of noise",
)


class Repeat(Record):
    """One release."""

    number: int  # j
    cohort: str
    members: Members | None = None  # once masked sums have left
    questions: dict[str, str] = {}  # "step analysis" → the hash of its options, task and drafts
    turns: dict[str, list[str]] = {}  # see `Context.turn`

    def findings(self) -> list[Finding]:
        return TOO_MANY_REPEATS.check(
            self.number > MAX_REPEATS,
            f"This would be release {self.number} on the same population. Averaging so many could wear the noise down.",
            "Release it only if the earlier studies went to people who cannot pool them.",
        )


class History(Record):
    """One study's releases."""

    releases: int = 0
    last: Repeat | None = None
    unrelated: tuple[str, ...] = ()  # the studies that a reviewer said drew on other patients
    has_masked: bool = False
    abstentions: int = 0


class Repeats:
    def __init__(self, store: Store) -> None:
        self._store = store

    def history(self, study: str) -> History:
        return self._store.load_once(History, "repeats", study) or History()

    def update(self, study: str, **changes: object) -> None:
        self._store.keep("repeats", study, self.history(study).replace(**changes))

    def commitment(self, secret: bytes, study: str, cohort: str) -> str:
        """Stands for the cohort in a total's list of members. It changes with each abstention."""
        return derive(secret, "commitment", study, cohort, self.history(study).abstentions).hex()

    def earlier(self, study: str) -> dict[str, int]:
        """The other studies that have released, and how often."""
        counts = {other: self.history(other).releases for other in self._store.keys("repeats") if other != study}
        return {other: releases for other, releases in counts.items() if releases}

    def next_number(self, study: str, unrelated: Collection[str] | None = None) -> int:
        history = self.history(study)
        skipped = history.unrelated if unrelated is None else unrelated
        others = sum(releases for other, releases in self.earlier(study).items() if other not in skipped)
        return 1 + max(history.releases + others, history.last.number if history.last else 0)

    def current(
        self, study: str, cohort: str, questions: Mapping[str, str], members: Members | None, *, excused: bool
    ) -> Repeat:
        """The release that this reply belongs to. `excused` says that the last one's totals can never open."""
        last = self.history(study).last
        if last and last.cohort == cohort:
            regrouped = members and last.members and members.hash != last.members.hash
            restarted = any(last.questions.get(step, asked) != asked for step, asked in questions.items())
            if regrouped and excused:  # its later steps start again too
                first_steps = {step: asked for step, asked in last.questions.items() if step.startswith("1 ")}
                if all(first_steps.get(step, asked) == asked for step, asked in questions.items()):
                    return last.replace(members=members, questions=first_steps | dict(questions))
            if not regrouped and not restarted:
                return last.replace(members=members or last.members, questions=last.questions | dict(questions))
        return Repeat(number=self.next_number(study), cohort=cohort, members=members, questions=dict(questions))

    def record(self, study: str, repeat: Repeat) -> None:
        history = self.history(study)
        is_new = history.last is None or history.last.number != repeat.number
        has_masked = history.has_masked or repeat.members is not None
        self.update(study, releases=history.releases + is_new, last=repeat, has_masked=has_masked)
