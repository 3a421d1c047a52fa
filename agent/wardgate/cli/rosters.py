"""Setting up many sites at one meeting."""

from pathlib import Path

import click

from wardgate.cli.output import PATH, say, say_next, table
from wardgate.cli.session import in_study, in_workspace
from wardgate.display.outcomes import CODE_CONFIRMED
from wardgate.rosters import Roster
from wardgate.rounds import acceptance
from wardgate.rounds.coordinator import CoordinatedStudy
from wardgate.rounds.site import SiteStudy
from wardgate.transport.exporting import require_folder
from wardgate.workspace import Workspace

words_argument = click.argument("words", nargs=-1, required=True)


@click.group()
def roster() -> None: ...


@roster.command()
@click.argument("cards", type=PATH, nargs=-1, required=True)
@click.option("--to", type=PATH, required=True, metavar="FOLDER", help="Where to write the roster file.")
@in_workspace
def make(workspace: Workspace, cards: tuple[Path, ...], to: Path) -> None:
    """At the coordinator: one roster file from the sites' cards, or folders of them."""
    require_folder(to)
    made = Roster.of_cards(workspace, cards)
    say(f"Wrote {made.write(workspace, to)}. Send it to every site.")
    _show(workspace, made)


@roster.command()
@click.argument("file", type=PATH)
@in_workspace
def show(workspace: Workspace, file: Path) -> None:
    """See who is on a roster. Its coordinator also sees the code."""
    _show(workspace, Roster.load(file))


def _show(workspace: Workspace, shown: Roster) -> None:
    """A site is not shown the code, so that it has to come from the meeting."""
    table(("Name", "Fingerprint"), [(card.name, card.fingerprint) for card in shown.cards])
    if shown.cards[0] == workspace.identity.card:
        say(f"The roster code: {shown.code}")
        say(acceptance.READ_OUT)
    else:
        say(f"Its coordinator is {shown.cards[0].name}. {acceptance.ROSTER}")
    say_next("wardgate roster confirm FILE WORDS")


@roster.command()
@click.argument("file", type=PATH)
@words_argument
@in_workspace
def confirm(workspace: Workspace, file: Path, words: tuple[str, ...]) -> None:
    """Trust a roster, with the twenty words that were read out at the meeting."""
    loaded = Roster.load(file)
    loaded.confirm(workspace, " ".join(words))
    say(f"Confirmed the roster of {len(loaded.cards)} cards. Say so at the meeting.")
    say_next("A coordinator: wardgate invite. A site: wardgate next FOLDER")


@roster.command()
@in_study("coordinator", then_next=False)
def code(coordinated: CoordinatedStudy) -> None:
    """At the coordinator: a study's own roster code, where there was no roster file."""
    say(f"The roster code: {coordinated.roster_code}")
    say(acceptance.READ_OUT)
    say_next("Each site: wardgate roster confirm-study WORDS")


@roster.command()
@words_argument
@in_study("site")
def confirm_study(site: SiteStudy, words: tuple[str, ...]) -> None:
    """Confirm a study's own roster code, where there was no roster file."""
    site.confirm_roster(" ".join(words))
    say(CODE_CONFIRMED)
