"""One study at a site: where it stands, and all that the table of stages allows."""

from collections.abc import Callable
from functools import partial

from PySide6.QtWidgets import QWidget

from wardgate import papers
from wardgate.display.outcomes import CODE_CONFIRMED, REVIEW_EACH, when
from wardgate.gui.kit.controls import Button, Choice, field, links, text_edit
from wardgate.gui.kit.layout import WIDE, Part, card, column, row, scrolling, stretch
from wardgate.gui.kit.text import callout, facts, steps, text
from wardgate.gui.screen import Screen
from wardgate.gui.screens.home import is_finished, next_button, role_words, state_badge
from wardgate.gui.screens.page import open_page
from wardgate.gui.shell import Shell
from wardgate.gui.site_steps import NO_VALUES
from wardgate.rounds import acceptance
from wardgate.rounds.site import SiteStudy
from wardgate.rounds.stages import ACTIONS, STAGES
from wardgate.study.dictionary import write_dictionary

STEPS = ("Invitation", "Data", "Run", "Review", "Send", "Hear back")
_STEP_OF = {"accept": 0, "attach": 1, "run": 2, "approve": 3, "release": 4, "export": 4, "import": 5, "results": 6}
_ADVICE = {
    "accept": "The invitation lists all that could ever leave this site.",
    "attach": "The extract is checked on this computer, and then frozen for the whole study.",
    "run": "The analyses run on this computer, and the privacy rules check the results. Nothing leaves yet.",
    "approve": "Nothing leaves until a reviewer has seen it and approved it.",
    "release": "Releasing seals what was approved, so that only the coordinator can open it.",
    "export": "Write it to a stick, a shared folder or an email draft.",
    "import": "The coordinator will send the next task, or the results. Drop that file on this window.",
    "results": "The report, what it means for this site's own patients, and the models.",
}
Acts = dict[str, Callable[[], object]]  # a link's words → what it does
_AGAIN = {"export": "Export the bundle again", "run": "Run the task again", "attach": "Attach a corrected extract"}


class Overview:
    """What the screen shows, read from the workspace."""

    def __init__(self, site: SiteStudy) -> None:
        self.status, self.has_results, desk = site.status(), site.has_results, site.workspace.desk
        self.released = desk.exchanges_released(site.id)
        self.approved_in_advance_by = desk.in_advance.reviewer(site.id)
        self.has_lost_releases = bool(desk.history.unaccepted())  # since it was restored from a backup
        is_under_way = self.status.allows("attach") and self.status.stage != "finished"
        self.needs_roster_code = is_under_way and site.needs_roster_code
        if self.status.next == "run":
            site.workspace.methods.warm_up(site.agreement.study.methods(), to_run=site.agreement.study)


def open_site_study(shell: Shell, study: str) -> None:
    shell.load(lambda: Overview(shell.workspace.site(study)), lambda overview: SiteStudyScreen(shell, overview))


def _links(title: str, acts: Acts) -> QWidget:
    return stretch(card(text(title, "strong"), column(*links(acts), gap=0), None, gap=4))


class SiteStudyScreen(Screen):
    def __init__(self, shell: Shell, overview: Overview) -> None:
        status, in_advance = overview.status, overview.approved_in_advance_by
        super().__init__(shell, status.title, lead=role_words(status), back=shell.go.home)
        self.status, self._site, self._released = status, shell.workspace.site(status.study), overview.released
        top: list[Part] = [steps(STEPS, _STEP_OF[status.next])] if status.next else []
        top += map(callout, status.warnings)
        if overview.has_lost_releases:
            top.append(Button("Record a decision on the lost releases…", self._accept_lost_history))
        if overview.needs_roster_code:
            top.append(Button("Confirm the roster code…", self._confirm_roster))
        known = [
            ("Exchange", "" if is_finished(status) else str(status.exchange)),
            ("Version", str(status.version)),
            ("Coordinator's bundle", status.code),
            ("Imported", when(status.since)),
            ("This site's bundle", status.sent_code),
            ("Approved in advance by", in_advance or ""),
        ]
        advice = _ADVICE.get(status.next or "", "To take part again, ask the coordinator for a new invitation.")
        now = card(state_badge(status), row(stretch(text(advice)), *next_button(shell, status), gap=WIDE), facts(known))
        others = dict(self._other(action, in_advance) for action in STAGES[status.stage].also)
        lower = row(_links("To read", self._to_read(overview.has_results)), _links("Other steps", others), gap=WIDE)
        self.body(scrolling(*top, now, lower))

    def _other(self, action: str, in_advance: str | None) -> tuple[str, Callable[[], object]]:
        if action == "approve-in-advance" and in_advance:
            stop = partial(self._site.approve_in_advance, allowed=False)
            return "Review each exchange again", lambda: self.shell.do("Recording", stop, REVIEW_EACH, self._back)
        return _AGAIN.get(action, ACTIONS[action]), lambda: self.shell.go.act(action, self.status)

    def _to_read(self, has_results: bool) -> Acts:
        acts: Acts = {
            "The invitation": lambda: self.shell.go.act("accept", self.status),
            "The pack for an ethics board": self._ethics,
            "The data dictionary, for whoever exports the data…": self._save_dictionary,
        }
        if self._released:
            acts["What has left this site…"] = self._choose_release
        if has_results:
            acts["The results"] = lambda: self.shell.go.act("results", self.status)
        return acts

    def _save_dictionary(self) -> None:
        title = "Save the data dictionary"
        self.shell.save_as(title, "dictionary.csv", lambda path: write_dictionary(self._site.agreement.study, path))

    def _back(self) -> None:
        self.shell.go.study(self.status)

    def _ethics(self) -> None:
        open_page(self.shell, lambda: papers.invitation_page(self._site, for_ethics=True), self._back)

    def _choose_release(self) -> None:
        which = Choice({number: f"Exchange {number}" for number in reversed(self._released)})

        def show() -> None:
            open_page(self.shell, partial(papers.release_page, self._site, which.value, every_value=True), self._back)

        words = "Each release has a summary with every value, to print and file."
        self.shell.ask("What has left this site", words, {"Show": show}, field("Release", which))

    def _confirm_roster(self) -> None:
        shell, typed = self.shell, text_edit(rows=3)

        def confirm() -> None:
            shell.do("Confirming", partial(self._site.confirm_roster, typed.toPlainText()), CODE_CONFIRMED, self._back)

        shell.ask("Confirm the roster code", acceptance.ROSTER, {"Confirm": confirm}, field("The roster code", typed))

    def _accept_lost_history(self) -> None:
        def accept(reason: str) -> None:
            job = partial(self.shell.workspace.desk.history.accept, reason)
            self.shell.do("Recording", job, "Replies are no longer held for the restore.", self._back)

        words = (
            "The gate cannot count releases that the backup lacks, so a repeat could get too little noise. Restore a "
            "newer backup if there is one. Otherwise check the printed summaries for releases on the same patients."
        )
        self.shell.ask_text(
            "Go on without the lost releases", words, "Record the decision", accept, "Reason", NO_VALUES
        )
