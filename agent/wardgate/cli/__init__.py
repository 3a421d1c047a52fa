"""The command line: a thin view of the Python API. Commands import what they need when they run, to start fast."""

import io
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

import click

from wardgate import __version__
from wardgate.cli import (
    admin,
    bundles,
    coordinator,
    data,
    guided,
    identity,
    ledger,
    results,
    reviewing,
    rosters,
    site,
    trying,
)
from wardgate.cli.output import complain
from wardgate.system.failures import is_library_failure, library_advice, log_failure, starting
from wardgate_gate.errors import Refusal

SECTIONS: dict[str, Sequence[click.Command]] = {
    "Without a workspace": (*trying.COMMANDS, *data.COMMANDS),
    "Setting up": (*identity.COMMANDS, *rosters.COMMANDS),
    "In every study": bundles.COMMANDS,
    "At a site": (*guided.COMMANDS, *site.COMMANDS),
    "For the site's reviewer": reviewing.COMMANDS,
    "At the coordinator": coordinator.COMMANDS,
    "After a study": results.COMMANDS,
    "Looking after the workspace": (*admin.COMMANDS, *ledger.COMMANDS, *identity.KEY_COMMANDS),
}


class _Wardgate(click.Group):
    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        """A file in place of a command opens the window on it, as a double click does."""
        if args[0] not in self.commands and Path(args[0]).is_file():
            return window.name, window, args
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, commands in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(str(command.name), command.get_short_help_str(100)) for command in commands])


@click.command()
@click.argument("file", type=click.Path(path_type=Path), required=False)
def window(file: Path | None) -> None:
    with starting():
        from wardgate.gui.app import main as open_window

        open_window(file)


@click.group(
    cls=_Wardgate,
    commands=[command for commands in SECTIONS.values() for command in commands],
    invoke_without_command=True,
    subcommand_metavar="[FILE | COMMAND ...]",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(__version__, message="Wardgate %(version)s")
@click.pass_context
def wardgate(context: click.Context) -> None:
    """Hospitals run a study together, offline, without sharing patients. With no command, the window opens."""
    if context.invoked_subcommand is None:
        context.invoke(window, file=None)


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    for stream in (sys.stdout, sys.stderr):
        # A Windows pipe would otherwise use a code page that lacks most letters.
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    sys.exit(run(arguments))


def run(arguments: Sequence[str] | None = None) -> int:
    """The exit status. Whatever goes wrong becomes one plain message."""
    try:
        return wardgate.main(arguments, "wardgate", standalone_mode=False, windows_expand_args=False) or 0
    except Refusal as refusal:
        complain(str(refusal))
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "wardgate"
        complain(f"{error.format_message()}\nSee: {command} --help")
        return 2
    except (click.Abort, KeyboardInterrupt):
        complain("Stopped. No step is ever left half done: wardgate status shows where things stand.")
        return 130
    except MemoryError:
        complain("There is not enough memory for this step. Close other programs, and try again.")
    except Exception as error:
        if os.environ.get("WARDGATE_TRACEBACK"):
            raise
        log_failure(error)
        if is_library_failure(error):
            complain(f"Wardgate {library_advice()}")
            return 1
        # The error's own text could quote a patient's value, and people paste such messages into emails.
        complain(
            f"Wardgate met a fault of its own ({type(error).__name__}). No step is left half done. "
            "To see details for a bug report, set WARDGATE_TRACEBACK=1 and run it again."
        )
    return 1
