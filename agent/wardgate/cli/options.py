"""Options that many commands share, and signing in. It imports nothing heavy."""

import os
import sys
from pathlib import Path

import click

from wardgate.cli.output import PATH
from wardgate.rounds.overview import open_store
from wardgate.system.default_folder import default_folder
from wardgate_gate.errors import Refusal
from wardgate_gate.trust.people import people_in
from wardgate_gate.trust.store import Store

PASSPHRASE, NEW_PASSPHRASE, RECOVERY_KEY = "WARDGATE_PASSPHRASE", "WARDGATE_NEW_PASSPHRASE", "WARDGATE_RECOVERY_KEY"

folder_option = click.option(
    "--workspace",
    "-w",
    "folder",
    type=PATH,
    callback=lambda _context, _option, given: given or default_folder(),
    help="The workspace's folder. By default WARDGATE_WORKSPACE, or else Wardgate in your home folder.",
)
person_option = click.option(
    "--as", "person", envvar="WARDGATE_PERSON", metavar="PERSON", help="Who you are. By default WARDGATE_PERSON."
)
study_option = click.option("--study", "-s", "wanted", metavar="STUDY", help="Its id, or part of its title.")
page_option = click.option("--out", type=PATH, metavar="FILE.html", help="Write it as a page to print, with figures.")


def secret(variable: str, prompt: str, *, new: bool = False) -> str:
    """Never from an argument, which other users and the shell's history can read."""
    given = os.environ.pop(variable, "")  # removed, so that no method's process inherits it
    if given:
        return given
    if not (sys.stdin and sys.stdin.isatty()):
        raise Refusal(f"{prompt} is needed, and there is no terminal to ask at. Set {variable}.")
    return click.prompt(prompt, hide_input=True, confirmation_prompt=new, err=True)


def sign_in(folder: Path, person: str | None) -> Store:
    names = people_in(folder)
    if len(names) > 1 and person not in names:
        raise Refusal(f"Say which of this workspace's people you are, with --as: {', '.join(names)}.")
    return open_store(folder, person, secret(PASSPHRASE, "Your passphrase"))
