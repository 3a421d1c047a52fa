"""What a study asks, and what would leave. Accepting is tied to the version on the screen."""

from dataclasses import replace
from typing import Any

from wardgate import papers
from wardgate.display.outcomes import ACCEPTED
from wardgate.gui.kit.controls import Button, CheckList, checkbox, field, line_edit, text_edit
from wardgate.gui.kit.layout import PAGE_WIDTH, Part, card, narrow, scrolling
from wardgate.gui.kit.text import callout, text
from wardgate.gui.screen import Screen
from wardgate.gui.screens.page import PageScreen, save_button
from wardgate.gui.shell import Shell
from wardgate.report.page import Page
from wardgate.rounds import acceptance
from wardgate.rounds.acceptance import Questions
from wardgate.rounds.stages import ACTIONS, Status
from wardgate_gate.errors import Refusal


def open_invitation(shell: Shell, status: Status) -> None:
    site = shell.workspace.site(status.study)

    def load() -> tuple[str, Status, Page, Questions]:
        return site.agreement.hash, site.status(), papers.invitation_page(site), Questions.of(site)

    shell.load(load, lambda found: Invitation(shell, *found), "Working out what would leave")


def _accept(shell: Shell, study_hash: str, status: Status, roster_code: str = "", **answers: Any) -> None:
    site = shell.workspace.site(status.study)

    def accept() -> None:
        if roster_code:
            site.confirm_roster(roster_code)
        site.accept(study_hash, **answers)

    shell.do("Accepting", accept, ACCEPTED.format(status.version), lambda: shell.go.proceed(site.id))


class Invitation(PageScreen):
    def __init__(self, shell: Shell, study_hash: str, status: Status, page: Page, questions: Questions) -> None:
        summary = [replace(section, place="finding") for section in page.sections[:2]]  # the changes, and the overview
        super().__init__(shell, replace(page, sections=[*summary, *page.sections[2:]]), lambda: shell.go.study(status))
        self.place = Screen.place  # the file may have been dropped anywhere
        leave = "decline" if status.allows("decline") else "withdraw"

        def accept() -> None:
            if questions:
                shell.show_screen(Accepting(shell, study_hash, status, questions))
            else:
                _accept(shell, study_hash, status)

        decisions = [
            Button(f"{ACTIONS[leave]}…", lambda: shell.go.act(leave, status)),
            self.primary("Accept the study…" if questions else "Accept the study", accept),
        ]
        self.bar(save_button(shell, page.kind, lambda: page), None, *(decisions if status.allows("accept") else ()))


class Accepting(Screen):
    def __init__(self, shell: Shell, study_hash: str, status: Status, questions: Questions) -> None:
        super().__init__(shell, status.title, kind="Before you accept", back=lambda: shell.go.act("accept", status))
        self._hash, self._status, self._questions = study_hash, status, questions
        earlier = {study: f"{title} ({study[:8]})" for study, title in questions.earlier.items()}
        same = [study for study in earlier if study not in questions.unrelated]
        self._same, self._cost = CheckList(earlier, same, rows=4), text("", "strong")
        self._reason, self._code = line_edit(), text_edit(rows=2)
        self._skip = checkbox("Go on without the code. This site will not count in the totals until it is confirmed")
        parts: list[Part] = []
        if questions.earlier:
            self._same.changed.connect(lambda _: self._show_cost())
            self._show_cost()
            asked = field("Earlier studies on the same patients", self._same, acceptance.EARLIER, hint_first=True)
            parts.append(card(asked, self._cost))
        if questions.waivers:
            waiver = callout(f"The study asks for a waiver. {' '.join(questions.waivers)}")
            parts.append(card(waiver, field("Your reason for granting it", self._reason, acceptance.REASON)))
        if questions.needs_roster_code:
            parts.append(card(field("The roster code", self._code, acceptance.ROSTER, hint_first=True), self._skip))
        self.body(scrolling(narrow(*parts, width=PAGE_WIDTH)))
        self.bar(None, self.primary("Accept the study", self._accept))

    def _unrelated(self) -> list[str]:
        return [study for study in self._questions.earlier if study not in self._same.value]

    def _show_cost(self) -> None:
        self._cost.setText(self._questions.cost(self._unrelated()))

    def _accept(self) -> None:
        code = self._code.toPlainText().strip()
        if self._questions.needs_roster_code and not (code or self._skip.isChecked()):
            raise Refusal(f"Type the roster code, or tick the box to go on without it. {acceptance.WITHOUT_ROSTER}")
        unrelated, reason = self._unrelated() if self._questions.earlier else None, self._reason.text()
        _accept(self.shell, self._hash, self._status, code, unrelated=unrelated, waiver_reason=reason)
