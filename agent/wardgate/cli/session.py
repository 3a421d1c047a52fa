"""What gives a command its workspace, its study, and a way to write bundles."""

from collections.abc import Callable, Sequence
from functools import wraps
from pathlib import Path
from typing import Any

import click

from wardgate.cli.options import folder_option, person_option, sign_in, study_option
from wardgate.cli.output import PATH, say
from wardgate.cli.status import show_next
from wardgate.display.outcomes import READ_BACK
from wardgate.papers import study_of
from wardgate.rounds.messages import Outgoing
from wardgate.rounds.overview import choose
from wardgate.rounds.party import Party
from wardgate.rounds.stages import Role
from wardgate.study.file import load_study
from wardgate.study.limits import policy_notes
from wardgate.study.schema import Study
from wardgate.transport.addresses import recipients
from wardgate.transport.exporting import Form, export, require_folder
from wardgate.workspace import Workspace
from wardgate_gate.errors import Refusal

Command = Callable[..., Any]
Send = Callable[[Party, Sequence[Outgoing]], None]


def in_workspace(command: Command) -> Command:
    """The command's first argument is the open workspace."""

    @folder_option
    @person_option
    @wraps(command)
    def run(folder: Path, person: str | None, **options: Any) -> Any:
        with Workspace.of(sign_in(folder, person)) as workspace:
            return command(workspace, **options)

    return run


def in_study(role: Role | None, *, then_next: bool = True) -> Callable[[Command], Command]:
    """The command's first argument is the study. Without a role, it is the coordinator's side if there is one."""

    def decorate(command: Command) -> Command:
        @in_workspace
        @study_option
        @wraps(command)
        def run(workspace: Workspace, wanted: str | None, **options: Any) -> None:
            status = choose(workspace.studies(), wanted, role)[0]
            command(study_of(workspace, status), **options)
            if then_next:
                show_next(workspace.studies(), {status.study})

        return run

    return decorate


def export_options(command: Command) -> Command:
    """The command gets `send`, which writes bundles where these options say, or nowhere."""
    whom = "Whom the email draft is for, once for each. By default, the contacts."

    @click.option("--to", type=PATH, metavar="FOLDER", help="Export to this stick or folder.")
    @click.option("--text", is_flag=True, help="As text, for mail gateways that strip attachments.")
    @click.option("--email", is_flag=True, help="As an email draft, ready to send.")
    @click.option("--address", multiple=True, help=whom)
    @wraps(command)
    def run(*arguments: Any, to: Path | None, text: bool, email: bool, address: Sequence[str], **options: Any) -> Any:
        email = email or bool(address)
        form: Form = "text" if text else "file"
        if email:
            form = "email-text" if text else "email"
        if to:
            require_folder(to)
        elif form != "file" or command.__name__ == "export":
            raise Refusal("Say where to write the bundle, with --to FOLDER.")

        def send(workspace: Party, bundles: Sequence[Outgoing]) -> None:
            for bundle in bundles:
                say(f"The reference code of the {bundle.kind} is {bundle.code}.")
            known, lacking = recipients(workspace, bundles[-1].study, bundles[-1].kind) if email else ([], "")
            if lacking and not address:
                say(lacking)
            try:
                for path in export(workspace, bundles, to, form, address or known) if to else ():
                    say(READ_BACK.format(path))
            except Refusal as refusal:
                raise Refusal(f"{refusal} The bundle is kept: write it with wardgate export.") from None

        return command(*arguments, send=send, **options)

    return run


def read_study(path: Path, *, unfinished: bool = False) -> Study:
    """It says what the file's policy asks in vain."""
    study = load_study(path, unfinished=unfinished)
    for note in policy_notes(study):
        say(f"Note: {note}")
    return study
