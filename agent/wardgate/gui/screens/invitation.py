"""What a study asks, and what would leave. Accepting is tied to the version on the screen."""

from dataclasses import replace

from wardgate import papers
from wardgate.gui.kit.controls import Button
from wardgate.gui.screens.page import PageScreen, save_button
from wardgate.gui.shell import Shell
from wardgate.report.page import Page
from wardgate.rounds.stages import ACTIONS, Status


def open_invitation(shell: Shell, status: Status) -> None:
    site = shell.workspace.site(status.study)

    def load() -> tuple[str, Status, Page]:
        return site.agreement.hash, site.status(), papers.invitation_page(site)

    shell.load(load, lambda found: Invitation(shell, *found), "Working out what would leave")


class Invitation(PageScreen):
    def __init__(self, shell: Shell, study_hash: str, status: Status, page: Page) -> None:
        super().__init__(shell, replace(page, contents=False), lambda: shell.go.study(status))
        if not status.allows("accept"):
            return
        site, leave = shell.workspace.site(status.study), "decline" if status.allows("decline") else "withdraw"

        def accept() -> None:
            done = f"Accepted version {status.version} of the study."
            shell.do("Accepting", lambda: site.accept(study_hash), done, lambda: shell.go.proceed(status.study))

        self.bar(
            save_button(shell, page.kind, lambda: page),
            None,
            Button(f"{ACTIONS[leave]}…", lambda: shell.go.act(leave, status)),
            self.primary("Accept the study", accept),
        )
