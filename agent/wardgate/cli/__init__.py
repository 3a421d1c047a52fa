"""The command line: a thin view of the Python API. `commands.py` lists the commands."""

import io
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import NoReturn

import click

from wardgate import __version__
from wardgate.cli.commands import SECTIONS
from wardgate.cli.output import complain
from wardgate.display.outcomes import NO_MEMORY
from wardgate.system.failures import is_library_failure, library_advice, log_failure, starting
from wardgate_gate.errors import Refusal


def _name(place: str) -> str:
    """From "site:no_data" to no-data."""
    return place.partition(":")[2].rstrip("_").replace("_", "-")


_PLACES = {_name(place): place for section in SECTIONS.values() for place in section}


class _Wardgate(click.Group):
    """Its `commands` hold only names and help, so that listing them imports nothing."""

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _PLACES:
            return None
        command: click.Command = resolve_name(f"{__name__}.{_PLACES[cmd_name]}")
        command.help = self.commands[cmd_name].help
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        """A file in place of a command opens the window on it, as a double click does."""
        if args[0] not in self.commands and Path(args[0]).is_file():
            return window.name, window, args
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, section in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl(
                    [(name, self.commands[name].get_short_help_str(100)) for name in map(_name, section)]
                )


@click.command()
@click.argument("file", type=click.Path(path_type=Path), required=False)
def window(file: Path | None) -> None:
    with starting():
        from wardgate.gui.app import main as open_window

        open_window(file)


@click.group(
    cls=_Wardgate,
    commands=[click.Command(_name(place), help=text) for part in SECTIONS.values() for place, text in part.items()],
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
        complain(NO_MEMORY)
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
