"""A site's steps that need no screen of their own."""

from collections.abc import Callable
from pathlib import Path

from wardgate.gui.kit.controls import field, line_edit
from wardgate.gui.kit.paths import choose_new_file
from wardgate.gui.shell import Shell
from wardgate.rounds.site import SiteStudy
from wardgate.rounds.stages import ACTIONS, Status
from wardgate.study.dictionary import write_dictionary

_CONSEQUENCES = {
    "decline": "The coordinator is told that this site will not take part, and sends it nothing more.",
    "no-data": "The coordinator stops waiting for this site, which still gets the results.",
    "withdraw": "This site will get no results. What it has released cannot be recalled, and stays in the tables and "
    "models made from it, unless the coordinator starts them again.",
    "delete-data": "Later exchanges, amendments and local results need the cohort. Older backups still hold it.",
    "approve-in-advance": "Later replies are approved in your name, as long as every item that an analysis needs "
    "passes. This ends with an amendment, another extract, a change of policy or a rejection.",
}


class SiteSteps:
    def __init__(self, shell: Shell) -> None:
        self._shell = shell

    def actions(self) -> dict[str, Callable[[Status], object]]:
        return {
            "run": lambda status: self._do(status, "Running", lambda site: site.run(self._shell.worker.progress)),
            "release": lambda status: self._do(status, "Sealing the reply", SiteStudy.release),
            "reject": self._reject,
            "decline": self._after_asking("decline", lambda site: site.give_notice("declines")),
            "no-data": self._after_asking("no-data", lambda site: site.give_notice("has no data")),
            "withdraw": self._after_asking("withdraw", lambda site: site.give_notice("withdraws")),
            "delete-data": self._after_asking("delete-data", SiteStudy.delete_data, "Deleted the cohort."),
            "approve-in-advance": self._after_asking(
                "approve-in-advance", SiteStudy.approve_in_advance, "Later exchanges that pass are approved."
            ),
        }

    def stop_in_advance(self, status: Status) -> None:
        done = "Each exchange needs a review again."
        self._do(status, "Recording", lambda site: site.approve_in_advance(allowed=False), done)

    def dictionary(self, site: SiteStudy) -> None:
        def save(path: Path) -> None:
            self._shell.do("Saving", lambda: write_dictionary(site.agreement.study, path), "Wrote {}.")

        choose_new_file(self._shell, "Save the data dictionary", "dictionary.csv", save)

    def _do(self, status: Status, doing: str, step: Callable[[SiteStudy], object], done: str = "") -> None:
        """A step with a message stays on the study's screen, and the others lead on."""
        shell, site = self._shell, self._shell.workspace.site(status.study)
        if done:
            shell.do(doing, lambda: step(site), done, lambda: shell.go.study(status))
        else:
            shell.work(doing, lambda: step(site), lambda _: shell.go.proceed(status.study))

    def _after_asking(
        self, action: str, step: Callable[[SiteStudy], object], done: str = ""
    ) -> Callable[[Status], None]:
        def ask(status: Status) -> None:
            confirm = {ACTIONS[action]: lambda: self._do(status, "Recording", step, done)}
            self._shell.ask(f"{ACTIONS[action]}?", _CONSEQUENCES[action], confirm)

        return ask

    def _reject(self, status: Status) -> None:
        reason = line_edit()

        def reject() -> None:
            given = reason.text()
            self._do(
                status, "Rejecting", lambda site: site.reject(given), "Rejected the reply. Nothing left this site."
            )

        self._shell.ask(
            "Reject the reply?",
            "The reply is thrown away, and nothing leaves. The task can be run again.",
            {ACTIONS["reject"]: reject},
            field("Reason", reason, "It goes into the ledger, so put no patient's values in it."),
        )
