"""A site's steps that need no screen of their own."""

from collections.abc import Callable

from wardgate.display.outcomes import REJECTED
from wardgate.gui.shell import Shell
from wardgate.rounds.stages import ACTIONS, Status

NO_VALUES = "It goes into the ledger, so put no patient's values in it."
_CONSEQUENCES = {
    "decline": "The coordinator is told that this site will not take part, and sends it nothing more.",
    "no-data": "The coordinator stops waiting for this site, which still gets the results.",
    "withdraw": "This site will get no results. What it has released cannot be recalled, and stays in the tables and "
    "models made from it, unless the coordinator starts them again.",
    "delete-data": "Later exchanges, amendments and local results need the cohort. Older backups still hold it.",
    "approve-in-advance": "Later replies are approved in your name, as long as every item that an analysis needs "
    "passes. This ends with an amendment, another extract, a change of policy or a rejection.",
}


def take_site_step(shell: Shell, action: str, status: Status) -> None:
    site = shell.workspace.site(status.study)

    def do(doing: str, step: Callable[[], object], done: str = "") -> None:
        """A step with a message stays on the study's screen, and the others lead on."""
        shell.do(doing, step, done, lambda: shell.go.study(status) if done else shell.go.proceed(site.id))

    def after_asking(step: Callable[[], object], done: str = "") -> None:
        shell.ask(f"{ACTIONS[action]}?", _CONSEQUENCES[action], {ACTIONS[action]: lambda: do("Recording", step, done)})

    def reject(reason: str) -> None:
        do("Rejecting", lambda: site.reject(reason), REJECTED)

    match action:
        case "run":
            do("Running", lambda: site.run(shell.worker.progress))
        case "release":
            do("Sealing the reply", site.release)
        case "reject":
            words = "The reply is thrown away, and nothing leaves. The task can be run again."
            shell.ask_text("Reject the reply?", words, ACTIONS["reject"], reject, "Reason", NO_VALUES)
        case "delete-data":
            after_asking(site.delete_data, "Deleted the cohort.")
        case "approve-in-advance":
            after_asking(site.approve_in_advance, "Later exchanges that pass are approved.")
        case "decline":
            after_asking(lambda: site.give_notice("declines"))
        case "no-data":
            after_asking(lambda: site.give_notice("has no data"))
        case "withdraw":
            after_asking(lambda: site.give_notice("withdraws"))
