"""What commands share: signing in, choosing the study, writing bundles, and saying what comes next."""

import os
import sys
from collections.abc import Callable, Sequence
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from wardgate.cli.output import PATH, complain, one_line, say, say_next
from wardgate_gate.errors import Refusal
from wardgate_gate.words import counted

if TYPE_CHECKING:
    from wardgate.rounds.messages import Outgoing
    from wardgate.rounds.party import Party
    from wardgate.rounds.stages import Role, Status
    from wardgate.transport.exporting import Form
    from wardgate.workspace import Workspace
    from wardgate_gate.trust.store import Store

Command = Callable[..., Any]
Send = Callable[["Party", Sequence["Outgoing"]], None]
PASSPHRASE, NEW_PASSPHRASE, RECOVERY_KEY = "WARDGATE_PASSPHRASE", "WARDGATE_NEW_PASSPHRASE", "WARDGATE_RECOVERY_KEY"
_MAX_NAMED = 8
_COMMAND_FOR = {
    "accept": "invitation",
    "attach": "attach EXTRACT",
    "approve": "review",
    "release": "release --to FOLDER",
    "export": "export --to FOLDER",
    "import": "import FILE",
    "advance": "advance --to FOLDER",
    "report": "report --out FOLDER",
    "results": "results --out FOLDER",
}


def _folder(context: click.Context, parameter: click.Parameter, given: Path | None) -> Path:
    from wardgate.system.default_folder import default_folder

    return given or default_folder()


folder_option = click.option(
    "--workspace",
    "-w",
    "folder",
    type=PATH,
    callback=_folder,
    help="The workspace's folder. By default WARDGATE_WORKSPACE, or else Wardgate in your home folder.",
)
person_option = click.option(
    "--as", "person", envvar="WARDGATE_PERSON", metavar="PERSON", help="Who you are. By default WARDGATE_PERSON."
)
study_option = click.option("--study", "-s", "wanted", metavar="STUDY", help="Its id, or part of its title.")


def secret(variable: str, prompt: str, *, new: bool = False) -> str:
    """Never from an argument, which other users and the shell's history can read."""
    given = os.environ.pop(variable, "")  # removed, so that no method's process inherits it
    if given:
        return given
    if not (sys.stdin and sys.stdin.isatty()):
        raise Refusal(f"{prompt} is needed, and there is no terminal to ask at. Set {variable}.")
    return click.prompt(prompt, hide_input=True, confirmation_prompt=new, err=True)


def sign_in(folder: Path, person: str | None) -> "Store":
    from wardgate.rounds.overview import open_store
    from wardgate_gate.trust.people import people_in

    names = people_in(folder)
    if len(names) > 1 and person not in names:
        raise Refusal(f"Say which of this workspace's people you are, with --as: {', '.join(names)}.")
    return open_store(folder, person, secret(PASSPHRASE, "Your passphrase"))


def in_workspace(command: Command) -> Command:
    """The command's first argument is the open workspace."""

    @folder_option
    @person_option
    @wraps(command)
    def run(folder: Path, person: str | None, **options: Any) -> Any:
        store = sign_in(folder, person)
        from wardgate.workspace import Workspace

        with Workspace.of(store) as workspace:
            return command(workspace, **options)

    return run


def in_study(role: "Role | None", *, then_next: bool = True) -> Callable[[Command], Command]:
    """The command's first argument is the study. Without a role, it is the coordinator's side if there is one."""

    def decorate(command: Command) -> Command:
        @in_workspace
        @study_option
        @wraps(command)
        def run(workspace: "Workspace", wanted: str | None, **options: Any) -> None:
            from wardgate.rounds.overview import choose

            status = choose(workspace.studies(), wanted, role)[0]
            open_study = workspace.site if status.role == "site" else workspace.coordinated
            command(open_study(status.study), **options)
            if then_next:
                show_next(workspace.studies(), {status.study})

        return run

    return decorate


def study_argument(studies: Sequence["Status"], study: str) -> str:
    """What a command needs to name the study, where there are several."""
    return f" --study {study[:8]}" if len({status.study for status in studies}) > 1 else ""


def show_next(studies: Sequence["Status"], among: set[str]) -> None:
    from wardgate.rounds.overview import foremost
    from wardgate.rounds.stages import ACTIONS

    for study in sorted(among):
        in_each_role = [status for status in studies if status.study == study]
        for status in in_each_role:
            for warning in status.warnings:
                complain(f"Note: {warning}")
        status, which = foremost(in_each_role), study_argument(studies, study)
        if not status.next:
            say(f"{status.words}.")
            continue
        if status.next == "import":
            _show_awaited(status)
        commands = f"wardgate {_COMMAND_FOR.get(status.next, status.next)}{which}"
        if status.role == "site" and status.next != "results":
            commands += f" (or, for all the steps: wardgate next FOLDER{which})"
        elif status.next == "import":
            commands += f" (or, for all the steps: wardgate sync FOLDER{which})"
        say_next(f"{ACTIONS[status.next]}: {commands}")


def _show_awaited(status: "Status") -> None:
    late = [one_line(line.site) for line in status.sites if line.state == "owes a reply"]
    if late:
        say(f"Waiting for {', '.join(late) if len(late) <= _MAX_NAMED else counted(len(late), 'site')}.")


def export_options(command: Command) -> Command:
    """The command gets `send`, which writes bundles where these options say, or nowhere."""

    @click.option("--to", type=PATH, metavar="FOLDER", help="Export to this stick or folder.")
    @click.option("--text", is_flag=True, help="As text, for mail gateways that strip attachments.")
    @click.option("--email", is_flag=True, help="As an email draft, ready to send.")
    @click.option(
        "--address", multiple=True, help="Whom the email draft is for, once for each. By default, the contacts."
    )
    @wraps(command)
    def run(*arguments: Any, to: Path | None, text: bool, email: bool, address: Sequence[str], **options: Any) -> Any:
        from wardgate.transport.addresses import recipients
        from wardgate.transport.exporting import export, require_folder

        email = email or bool(address)
        form: Form = "text" if text else "file"
        if email:
            form = "email-text" if text else "email"
        if to:
            require_folder(to)
        elif form != "file" or command.__name__ == "export":
            raise Refusal("Say where to write the bundle, with --to FOLDER.")

        def send(workspace: "Party", bundles: Sequence["Outgoing"]) -> None:
            for bundle in bundles:
                say(f"The reference code of the {bundle.kind} is {bundle.code}.")
            known, lacking = recipients(workspace, bundles[-1].study, bundles[-1].kind) if email else ([], "")
            if lacking and not address:
                say(lacking)
            if not to:
                return
            try:
                for path in export(workspace, bundles, to, form, address or known):
                    say(f"Wrote {path}, and read it back.")
            except Refusal as refusal:
                raise Refusal(f"{refusal} The bundle is kept: write it with wardgate export.") from None

        return command(*arguments, send=send, **options)

    return run
