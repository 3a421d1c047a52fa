"""What a reviewer is asked on accepting a study, in the same words in the window and on the command line."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from wardgate_gate.words import counted

if TYPE_CHECKING:
    from wardgate.rounds.site import SiteStudy

EARLIER = (
    "Which earlier studies drew on the same register, clinic or trial? Each one that did makes this study a repeat: "
    "this site's figures get more noise, and no total that includes it is exact, for any site. If in doubt, it did."
)
REASON = "It goes into the ledger under your name."
ROSTER = (
    "A total hides this site's figures only if the other sites in it are real. At a meeting of all the sites, the "
    "coordinator reads out twenty words. Each site types them in, and says aloud whether they were accepted. Do not "
    "take them from an email."
)
READ_OUT = (
    "Read the code out at a meeting of all the sites, so that everyone hears the same words. Each site types them in, "
    "and says aloud whether they were accepted."
)
WITHOUT_ROSTER = (
    "Without the roster code, this site's patients will not count in the network's totals: the overall table and the "
    "models that rest on totals leave them out. Confirm it before the first reply is released."
)


@dataclass(frozen=True)
class Questions:
    """What accepting has to ask. It is false where there is nothing to ask."""

    earlier: dict[str, str]  # id → title
    releases: dict[str, int]  # of each earlier study
    unrelated: tuple[str, ...]  # as answered for an earlier version
    waivers: list[str]
    needs_roster_code: bool

    @classmethod
    def of(cls, site: "SiteStudy") -> Self:
        repeats, waivers = site.workspace.desk.repeats, site.agreement.study.waivers.in_words()
        history, releases = repeats.history(site.id), repeats.earlier(site.id)
        # Once a study has released, its number is set, and a later version need not ask again.
        earlier = {} if history.releases else site.earlier_studies()
        unrelated = tuple(study for study in history.unrelated if study in earlier)
        return cls(earlier, releases, unrelated, waivers, site.needs_roster_code)

    def __bool__(self) -> bool:
        return bool(self.earlier or self.waivers or self.needs_roster_code)

    def cost(self, unrelated: Collection[str]) -> str:
        """What this study's figures lose, if all earlier studies but the `unrelated` ones had the same patients."""
        number = 1 + sum(self.releases[study] for study in self.earlier if study not in unrelated)
        if number == 1:
            return "This will be the first release on these patients, so totals can be exact."
        return f"This will be release number {number}: {number**0.5:.1f} times the usual noise, and no exact totals."


def cautions(site: "SiteStudy") -> list[str]:
    """For the top of an invitation that has not been accepted."""
    questions, texts = Questions.of(site), []
    related = len(questions.earlier) - len(questions.unrelated)
    if related:
        texts.append(
            f"This site has released in {counted(related, 'earlier study', 'earlier studies')}. Unless you say on "
            "accepting that the patients were others, this one is a repeat, with more noise and no exact totals."
        )
    return [*texts, WITHOUT_ROSTER] if questions.needs_roster_code else texts
