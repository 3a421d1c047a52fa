"""The one table of a study's stages. It says what may be done next, and the steps themselves enforce it."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from wardgate_gate.errors import Refusal
from wardgate_gate.record import Record

Role = Literal["site", "coordinator"]
ACTIONS = {
    "accept": "Read the invitation, and accept it",
    "decline": "Decline the study",
    "attach": "Attach the extract",
    "no-data": "Say that this site has no data",
    "run": "Run the task",
    "approve": "Review the reply, and approve it",
    "reject": "Reject the reply",
    "approve-in-advance": "Approve later exchanges in advance",
    "release": "Release the reply",
    "export": "Export the bundle, and send it",
    "import": "Import the next bundle when it arrives",
    "withdraw": "Withdraw from the study",
    "delete-data": "Delete the cohort",
    "results": "See the results",
    "advance": "Combine the replies",
    "set-aside": "Go on without a site",
    "ask-again": "Send the task again as a new exchange",
    "amend": "Amend the study",
    "report": "Write the report",
}


@dataclass(frozen=True)
class Stage:
    words: str
    next: str | None
    also: tuple[str, ...]

    def allows(self, action: str) -> bool:
        return action == self.next or action in self.also


_TAKING_PART = ("attach", "withdraw", "approve-in-advance", "delete-data")
_UNDER_WAY = ("export", "advance", "set-aside", "ask-again", "amend")
STAGES = {
    # At a site
    "invited": Stage("Invited", "accept", ("decline",)),
    "amended": Stage("Amended, and not yet accepted again", "accept", ("withdraw", "delete-data")),
    "needs-data": Stage("Accepted, with no data attached", "attach", ("no-data", "withdraw", "delete-data")),
    "to-run": Stage("A task is waiting", "run", _TAKING_PART),
    "to-review": Stage("A reply is waiting for review", "approve", ("reject", "run", *_TAKING_PART)),
    "approved": Stage("The reply is approved", "release", ("approve", "reject", "run", *_TAKING_PART)),
    "to-send": Stage("A bundle for the coordinator is ready", "export", _TAKING_PART),
    "waiting": Stage("Waiting for the coordinator", "import", ("export", *_TAKING_PART)),
    "finished": Stage("Finished", "results", ("attach", "withdraw", "delete-data")),
    "leaving": Stage("Leaving: the coordinator has not been told", "export", ("delete-data",)),
    "left": Stage("This site has left the study", None, ("export", "delete-data")),
    # At the coordinator
    "task-to-send": Stage("A bundle for the sites is ready", "export", _UNDER_WAY),
    "collecting": Stage("Waiting for replies", "import", _UNDER_WAY),
    "to-combine": Stage("All replies are in", "advance", _UNDER_WAY),
    "results-to-send": Stage("The results are ready for the sites", "export", ("report", "amend")),
    "concluded": Stage("Finished", "report", ("export", "amend")),
}


def require(stage: str, action: str) -> None:
    if not (now := STAGES[stage]).allows(action):
        remedy = ACTIONS[now.next] if now.next else "To take part again, ask the coordinator for a new invitation"
        raise Refusal(f"“{ACTIONS[action]}” is not possible at this stage of the study. {now.words}. Next: {remedy}.")


class SiteLine(Record):
    """One row of the coordinator's board."""

    site: str
    state: Literal["owes a reply", "replied", "not asked", "set aside", "has no data", "declined", "withdrew"]
    since: datetime | None  # when the oldest task that it owes was made, or when it was last heard from
    code: str  # of its last bundle, to read out by phone
    replied: tuple[int, ...]  # the exchanges
    in_totals: bool = False


class Status(Record):
    study: str
    role: Role
    title: str
    version: int
    coordinator: str
    exchange: int
    stage: str
    since: datetime  # when the newest task was made, or imported
    code: str  # of the newest bundle from the coordinator
    sent_code: str = ""  # at a site: of its own newest bundle in this exchange
    warnings: tuple[str, ...] = ()
    sites: tuple[SiteLine, ...] = ()
    ways_on: tuple[str, ...] = ()  # while a member's part of a total is missing: each choice, with its cost

    @property
    def words(self) -> str:
        return STAGES[self.stage].words

    @property
    def next(self) -> str | None:
        """The one action to offer: a key of ACTIONS."""
        return STAGES[self.stage].next

    def allows(self, action: str) -> bool:
        return STAGES[self.stage].allows(action)

    def state_of(self, line: SiteLine) -> str:
        """As a board shows it. A finished study asks nothing of any site, which is no news."""
        if line.state == "not asked" and self.allows("report"):
            return "took part" if line.replied else "never replied"
        return line.state
