"""The site's policy, people and plugins."""

from pathlib import Path

import click

from wardgate.cli.options import NEW_PASSPHRASE, secret
from wardgate.cli.output import PATH, complain, say, say_next, table
from wardgate.cli.session import in_workspace
from wardgate.display.outcomes import PLUGIN_APPROVED
from wardgate.methods.catalogue import installed
from wardgate.methods.signing import sign_wheel
from wardgate.study.mistakes import check_strictly
from wardgate.workspace import Workspace
from wardgate_gate.policy import Policy

roles_option = click.option(
    "--role", "roles", multiple=True, required=True, help="analyst, reviewer or admin. Give it once for each."
)


@click.command()
@click.option("--k", type=int, help="The fewest patients behind any count or figure.")
@click.option("--fewest-members", type=int, help="The fewest sites in a total that this site adds to.")
@click.option("--patients-per-term", type=int, help="The fewest patients for each term of a model.")
@click.option("--most-training-auc", type=float, help="A model that fits its own patients better is held.")
@click.option("--second-reviewer/--no-second-reviewer", default=None, help="Whoever ran a task may not approve it.")
@in_workspace
def policy(workspace: Workspace, **given: float | None) -> None:
    agreements = workspace.desk.agreements
    changes = {name: value for name, value in given.items() if value is not None}
    if changes:
        agreements.set_policy(check_strictly(Policy, dict(agreements.policy) | changes))
        say("Changed the policy. Replies that have not left must be run again, and approvals in advance have ended.")
    rows = [(name, value, Policy.model_fields[name].description) for name, value in agreements.policy]
    table(("Setting", "Value", "Meaning"), rows)


@click.group()
def people() -> None: ...


@people.command("list")
@in_workspace
def list_people(workspace: Workspace) -> None:
    """List the people and their roles."""
    table(("Person", "Roles"), [(name, ", ".join(workspace.people.roles(name))) for name in workspace.people.names()])
    _say_what_the_key_waits_for(workspace)


@people.command()
@click.argument("name")
@roles_option
@in_workspace
def add(workspace: Workspace, name: str, roles: tuple[str, ...]) -> None:
    """Add a person, who types their own passphrase."""
    workspace.people.require("admin")
    workspace.people.add(name, secret(NEW_PASSPHRASE, "The new person's passphrase", new=True), roles)
    say(f"Added {name}.")
    say_next("From now on, each person says who they are with --as, or WARDGATE_PERSON")


@people.command()
@click.argument("name")
@in_workspace
def remove(workspace: Workspace, name: str) -> None:
    """Remove a person who has left."""
    workspace.people.remove(name)
    say(f"Removed {name}. Their passphrase still opens copies and backups from before now.")
    _say_what_the_key_waits_for(workspace)
    say_next(
        "Make a new backup, and destroy the old ones. If they saw the recovery key: wardgate recovery-key. "
        "If they may hold a copy: wardgate replace-key"
    )


@people.command()
@click.argument("name")
@roles_option
@in_workspace
def roles(workspace: Workspace, name: str, roles: tuple[str, ...]) -> None:
    """Set a person's roles."""
    workspace.people.set_roles(name, roles)
    say(f"{name} is now: {', '.join(workspace.people.roles(name))}.")


@people.command()
@in_workspace
def passphrase(workspace: Workspace) -> None:
    """Change your own passphrase."""
    workspace.people.change_passphrase(secret(NEW_PASSPHRASE, "A new passphrase", new=True))
    say("Changed your passphrase. Backups from before now still open with the old one.")
    _say_what_the_key_waits_for(workspace)


def _say_what_the_key_waits_for(workspace: Workspace) -> None:
    waits = workspace.people.key_waits_for()
    if waits:
        complain(f"Note: {waits}")


@click.group()
def plugins() -> None: ...


@plugins.command("list")
@in_workspace
def list_plugins(workspace: Workspace) -> None:
    """List the installed methods, with the hashes of their files."""
    for plugin in installed():
        files_hash, package = plugin.hash(), f"{plugin.distribution.name} {plugin.distribution.version}"
        standing = workspace.methods.standing(plugin, files_hash).replace("not", "NOT")
        table((), [(plugin.method, f"{package}, {standing}"), ("", files_hash)])
        author = workspace.methods.author(plugin.method)
        if author:
            say(f"  Approved author: {author.name}, {author.fingerprint}")


@plugins.command("approve")
@click.argument("method")
@click.argument("files_hash", metavar="HASH")
@in_workspace
def approve_plugin(workspace: Workspace, method: str, files_hash: str) -> None:
    """Let an outside method run here. HASH is the one that its author gave."""
    workspace.methods.approve(method, files_hash)
    say(PLUGIN_APPROVED.format(method))
    say_next("wardgate status")


@plugins.command()
@click.argument("method")
@click.argument("fingerprint", nargs=-1, required=True)
@in_workspace
def approve_author(workspace: Workspace, method: str, fingerprint: tuple[str, ...]) -> None:
    """Let every version of a method that its author signs run here. Get their FINGERPRINT by phone."""
    author = workspace.methods.approve_author(method, "".join(fingerprint))
    say(f"Approved every version of {method} that {author.name} signs with that key.")
    say_next("wardgate status")


@plugins.command()
@click.argument("wheel", type=PATH)
@in_workspace
def sign(workspace: Workspace, wheel: Path) -> None:
    """For a method's author: sign its wheel with this workspace's key."""
    workspace.people.require("admin")
    for method, files_hash in sign_wheel(workspace.identity, wheel).items():
        workspace.ledger.append("plugin signed", method=method, hash=files_hash)
        say(f"Signed {method}, whose hash is {files_hash}")
    say_next(f"Send the wheel, and read out your fingerprint by phone: {workspace.identity.card.fingerprint}")


@plugins.command()
@click.argument("method")
@in_workspace
def revoke(workspace: Workspace, method: str) -> None:
    """Take back a method's approvals, by hash and by author."""
    workspace.methods.revoke(method)
    say(f"No version of an outside method called {method} is approved now.")
