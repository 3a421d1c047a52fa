"""One study at a site: where it stands, and all that the table of stages allows."""

from dataclasses import dataclass

from PySide6.QtWidgets import QWidget

from wardgate import papers
from wardgate.gui.kit.controls import Button, Choice, field, line_edit, text_edit
from wardgate.gui.kit.layout import WIDE, Part, card, column, row, scrolling, stretch
from wardgate.gui.kit.text import callout, facts, steps, text
from wardgate.gui.screen import Screen
from wardgate.gui.screens.home import is_finished, next_button, role_words, state_badge
from wardgate.gui.screens.page import open_page
from wardgate.gui.shell import Shell
from wardgate.gui.site_steps import SiteSteps
from wardgate.gui.wording import when
from wardgate.rounds import acceptance
from wardgate.rounds.stages import ACTIONS, STAGES, Status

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
_AGAIN = {"export": "Export the bundle again", "run": "Run the task again", "attach": "Attach a corrected extract"}


@dataclass(frozen=True)
class Standing:
    """What the screen shows, read from the workspace."""

    status: Status
    released: list[int]  # exchanges
    approved_in_advance_by: str | None
    has_lost_releases: bool  # since it was restored from a backup
    has_results: bool
    needs_roster_code: bool


def open_site_study(shell: Shell, study: str) -> None:
    workspace = shell.workspace

    def load() -> Standing:
        site, desk = workspace.site(study), workspace.desk
        status = site.status()
        if status.next == "run":
            workspace.methods.warm_up(site.agreement.study.methods(), libraries=True)
        is_under_way = status.allows("attach") and status.stage != "finished"
        return Standing(
            status,
            released=desk.exchanges_released(study),
            approved_in_advance_by=desk.in_advance.reviewer(study),
            has_lost_releases=bool(desk.history.unaccepted()),
            has_results=site.has_results,
            needs_roster_code=is_under_way and site.needs_roster_code,
        )

    shell.load(load, lambda standing: SiteStudyScreen(shell, standing))


def _links(title: str, buttons: list[Button]) -> QWidget:
    return stretch(card(text(title, "strong"), column(*buttons, gap=0), None, gap=4))


class SiteStudyScreen(Screen):
    def __init__(self, shell: Shell, standing: Standing) -> None:
        status, in_advance = standing.status, standing.approved_in_advance_by
        super().__init__(shell, status.title, lead=role_words(status), back=shell.go.home)
        self.status, self._site, self._released = status, shell.workspace.site(status.study), standing.released
        top: list[Part] = [steps(STEPS, _STEP_OF[status.next])] if status.next else []
        top += map(callout, status.warnings)
        if standing.has_lost_releases:
            top.append(Button("Record a decision on the lost releases…", self._accept_lost_history))
        if standing.needs_roster_code:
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
        others = [self._other(action, in_advance) for action in STAGES[status.stage].also]
        lower = row(_links("To read", self._to_read(standing.has_results)), _links("Other steps", others), gap=WIDE)
        self.body(scrolling(*top, now, lower))

    def _other(self, action: str, in_advance: str | None) -> Button:
        if action == "approve-in-advance" and in_advance:
            return Button(
                "Review each exchange again", lambda: SiteSteps(self.shell).stop_in_advance(self.status), "link"
            )
        return Button(_AGAIN.get(action, ACTIONS[action]), lambda: self.shell.go.act(action, self.status), "link")

    def _to_read(self, has_results: bool) -> list[Button]:
        go, site = self.shell.go, self._site
        buttons = [
            Button("The invitation", lambda: go.act("accept", self.status), "link"),
            Button("The pack for an ethics board", self._ethics, "link"),
            Button(
                "The data dictionary, for whoever exports the data…",
                lambda: SiteSteps(self.shell).dictionary(site),
                "link",
            ),
        ]
        if self._released:
            buttons.append(Button("What has left this site…", self._choose_release, "link"))
        if has_results:
            buttons.append(Button("The results", lambda: go.act("results", self.status), "link"))
        return buttons

    def _back(self) -> None:
        self.shell.go.study(self.status)

    def _ethics(self) -> None:
        open_page(self.shell, lambda: papers.invitation_page(self._site, for_ethics=True), self._back)

    def _choose_release(self) -> None:
        which = Choice({number: f"Exchange {number}" for number in reversed(self._released)})

        def show() -> None:
            exchange = which.value
            open_page(self.shell, lambda: papers.release_page(self._site, exchange, every_value=True), self._back)

        words = "Each release has a summary with every value, to print and file."
        self.shell.ask("What has left this site", words, {"Show": show}, field("Release", which))

    def _confirm_roster(self) -> None:
        shell, typed = self.shell, text_edit(rows=3)

        def confirm() -> None:
            code, done = typed.toPlainText(), "Confirmed the roster code. Say so at the meeting."
            shell.do("Confirming", lambda: self._site.confirm_roster(code), done, self._back)

        shell.ask("Confirm the roster code", acceptance.ROSTER, {"Confirm": confirm}, field("The roster code", typed))

    def _accept_lost_history(self) -> None:
        shell, reason = self.shell, line_edit()

        def accept() -> None:
            given, done = reason.text(), "Replies are no longer held for the restore."
            shell.do("Recording", lambda: shell.workspace.desk.history.accept(given), done, self._back)

        shell.ask(
            "Go on without the lost releases",
            "The gate cannot count releases that the backup lacks, so a repeat could get too little noise. Restore a "
            "newer backup if there is one. Otherwise check the printed summaries for releases on the same patients.",
            {"Record the decision": accept},
            field("Reason", reason, "It goes into the ledger, so put no patient's values in it."),
        )
