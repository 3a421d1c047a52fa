"""Reading, verifying and exporting the ledger."""

from pathlib import Path

import click

from wardgate.cli.options import study_option
from wardgate.cli.output import PATH, one_line, say, say_next
from wardgate.cli.session import in_workspace
from wardgate.display.outcomes import when
from wardgate.papers import verify_ledger, write_ledger
from wardgate.rounds.contacts import load_card
from wardgate.rounds.overview import choose
from wardgate.system.files import read_file
from wardgate.workspace import Workspace
from wardgate_gate.trust import chain


@click.group()
def ledger() -> None: ...


@ledger.command()
@click.option("--last", type=click.IntRange(1), default=50, show_default=True, help="How many entries.")
@study_option
@in_workspace
def show(workspace: Workspace, last: int, wanted: str | None) -> None:
    """Show the newest entries."""
    study = choose(workspace.studies(), wanted)[0].study if wanted else None
    for entry in workspace.ledger.entries(study, last=last):
        details = "".join(f"; {name}: {value}" for name, value in entry.details.items() if value != "")
        within = f" in {entry.study[:8]}" if entry.study else ""
        say(one_line(f"{entry.number}  {when(entry.time)}  {entry.person}  {entry.event}{within}{details}"))


@ledger.command()
@in_workspace
def verify(workspace: Workspace) -> None:
    """Check that no entry was edited, removed or moved."""
    say(verify_ledger(workspace))


@ledger.command()
@click.argument("file", type=PATH)
@in_workspace
def export(workspace: Workspace, file: Path) -> None:
    """Write the ledger for an auditor. It holds no patient values."""
    say(f"Wrote {write_ledger(workspace, file)}.")
    say_next("The auditor needs no workspace: wardgate ledger verify-export FILE --card CARD")


@ledger.command()
@click.argument("file", type=PATH)
@click.option("--card", type=PATH, help="The card of the site whose ledger it should be.")
def verify_export(file: Path, card: Path | None) -> None:
    """Check an exported ledger."""
    expected = load_card(card) if card else None
    signer, head = chain.verify_export(read_file(file, chain.MAX_EXPORT_BYTES, "ledger export"), expected)
    say(f"The export is intact. It has {head.count} entries, and its head is {head.hash}.")
    say(f"It is signed by {signer.name}, with the fingerprint {signer.fingerprint}.")
    if not card:
        say_next("Anyone can sign under any name, so compare that fingerprint with the site's")
