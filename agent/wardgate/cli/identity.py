"""Making a workspace, swapping cards, and keeping keys safe."""

from pathlib import Path

import click

from wardgate.cli.options import NEW_PASSPHRASE, PASSPHRASE, RECOVERY_KEY, folder_option, secret
from wardgate.cli.output import PATH, say, say_next, table
from wardgate.cli.session import in_workspace
from wardgate.display.outcomes import PINNED
from wardgate.rounds.contacts import load_card
from wardgate.system.recovery_key import ADVICE, as_shown
from wardgate.transport.addresses import addresses, set_address
from wardgate.workspace import Workspace
from wardgate_gate.trust import backup as backups


@click.command()
@click.argument("name")
@click.option("--as", "person", envvar="WARDGATE_PERSON", required=True, metavar="PERSON", help="Your own name.")
@folder_option
def init(name: str, person: str, folder: Path) -> None:
    with Workspace.create(folder, name, person, secret(PASSPHRASE, "A new passphrase", new=True)) as workspace:
        say(f"Made the workspace of {name} in {folder}.")
        _show_recovery_key(workspace)
    say_next("Write this workspace's card, and send it to the others: wardgate card --to FOLDER")


@click.command()
@click.option("--to", type=PATH, metavar="FOLDER", help="Write the card file there.")
@in_workspace
def card(workspace: Workspace, to: Path | None) -> None:
    say(f"Fingerprint of {workspace.name}: {workspace.identity.card.fingerprint}")
    if to:
        say(f"Wrote {workspace.write_card(to)}.")
    say_next("Send the card, and read the fingerprint out by phone. Pin theirs: wardgate pin CARD FINGERPRINT")


@click.command()
@click.argument("card", type=PATH)
@click.argument("fingerprint", nargs=-1, required=True)
@click.option("--replace", is_flag=True, help="Its owner has replaced their key, and the old card is void.")
@in_workspace
def pin(workspace: Workspace, card: Path, fingerprint: tuple[str, ...], replace: bool) -> None:
    theirs = load_card(card)
    workspace.contacts.pin(theirs, "".join(fingerprint), replace=replace)
    say(PINNED.format(theirs.name))
    say_next("wardgate status" if replace else "A coordinator: wardgate invite. A site: wardgate next FOLDER")


@click.command()
@click.option("--email", type=(str, str), multiple=True, metavar="NAME ADDRESS", help="Keep a contact's address.")
@in_workspace
def contacts(workspace: Workspace, email: list[tuple[str, str]]) -> None:
    for name, address in email:
        set_address(workspace, name, address)
    cards = workspace.contacts.all()
    known = addresses(workspace, cards)
    rows = [(name, card.fingerprint, known.get(name, "")) for name, card in cards.items()]
    table(("Name", "Fingerprint", "Email"), rows)


@click.command()
@click.confirmation_option(prompt="Everyone who pinned this workspace's card will have to pin the new one. Go on?")
@in_workspace
def replace_key(workspace: Workspace) -> None:
    fingerprint = workspace.replace_key().fingerprint
    say(f"The new fingerprint is {fingerprint}. Older backups hold the old key: make a new one.")
    say_next("Send the new card (wardgate card --to FOLDER). The others pin it with wardgate pin --replace")


@click.command()
@click.argument("file", type=PATH)
@in_workspace
def backup(workspace: Workspace, file: Path) -> None:
    workspace.back_up(file)
    say(f"Wrote {file}, and read it back. It holds the encrypted cohorts, so keep it within the hospital.")


@click.command()
@click.argument("file", type=PATH)
@folder_option
def restore(file: Path, folder: Path) -> None:
    backups.restore(file, folder)
    say(f"Restored the workspace to {folder}. It opens with the passphrases of the time of the backup.")
    say("A site's replies are held until a reviewer has checked what was released since the backup.")
    say_next("Import each study's newest bundle, which shows lost releases. Then: wardgate accept-lost-history REASON")


@click.command()
@click.option("--as", "person", required=True, metavar="PERSON", help="Who gets a new passphrase.")
@folder_option
def recover(person: str, folder: Path) -> None:
    key = secret(RECOVERY_KEY, "The recovery key")
    Workspace.recover(folder, key, person, secret(NEW_PASSPHRASE, "A new passphrase", new=True)).close()
    say(f"{person} has a new passphrase.")
    say_next("If others saw the recovery key, replace it: wardgate recovery-key")


@click.command()
@in_workspace
def recovery_key(workspace: Workspace) -> None:
    _show_recovery_key(workspace)


def _show_recovery_key(workspace: Workspace) -> None:
    say(f"Recovery key: {as_shown(workspace.people.new_recovery_key())}")
    say(f"It is shown only now. {ADVICE}")
