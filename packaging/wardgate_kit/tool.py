"""`wardgate-kit`: look after this copy of the kit."""

import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import click

from wardgate_gate.errors import Refusal
from wardgate_kit import checksums
from wardgate_kit.desktop import SUFFIXES, Desktop

SITE_PACKAGES = Path(__file__).resolve().parents[1]
KIT = SITE_PACKAGES.parents[2 if sys.platform == "win32" else 3]
MAX_LISTED = 20


@click.group()
def tool() -> None:
    """Look after this copy of Wardgate. Nothing here needs admin rights or a network."""


@tool.command()
def verify() -> None:
    """Check every file of the kit against its checksum."""
    if found := checksums.differences(KIT):
        listed = "\n".join(found[:MAX_LISTED])
        raise Refusal(f"{listed}\n{len(found)} file(s) are not as built. Delete this folder, and unpack the kit again.")
    click.echo(f"Every file is as built. The hash of {checksums.SUMS} is {checksums.file_hash(KIT / checksums.SUMS)}")


@tool.command()
def register() -> None:
    """Add Wardgate to your menu, and open its files with it."""
    try:
        Desktop().register(KIT)
    except subprocess.CalledProcessError as error:
        failed = Path(error.cmd[0]).name
        raise Refusal(f"{failed} failed, so the menu may lack Wardgate. Start it with wardgate-window.") from None
    click.echo(f"Wardgate is in your menu, and opens {' and '.join(SUFFIXES)} files.")


@tool.command()
def unregister() -> None:
    """Undo register."""
    Desktop().unregister()
    click.echo("Removed the menu entry and the file association. Workspaces are untouched.")


@tool.command("add-plugin")
@click.argument("wheels", nargs=-1, required=True, type=click.Path(exists=True, dir_okay=False, path_type=Path))
def add_plugin(wheels: Sequence[Path]) -> None:
    """Install an outside method's wheel, with any wheels that it needs."""
    from wardgate.methods.catalogue import installed
    from wardgate_kit.plugins import Plugins

    Plugins(KIT / checksums.PLUGINS, SITE_PACKAGES).add(wheels)
    click.echo("Installed. An outside method runs only in a workspace that has approved its hash or its author.")
    for plugin in installed():
        if not plugin.built_in:
            click.echo(f"{plugin.method}, from {plugin.distribution.name}, has the hash {plugin.hash()}")


@tool.command("remove-plugin")
@click.argument("package")
def remove_plugin(package: str) -> None:
    """Remove an outside package, by its name."""
    from wardgate_kit.plugins import Plugins

    Plugins(KIT / checksums.PLUGINS, SITE_PACKAGES).remove(package)
    click.echo(f"Removed {package}.")


def main(arguments: Sequence[str]) -> None:
    try:
        tool.main(arguments, "wardgate-kit")
    except Refusal as refusal:
        sys.exit(str(refusal))
    except OSError as error:
        sys.exit(f"{error}. Close Wardgate, and check that the kit is whole and that you may write to its folder.")
