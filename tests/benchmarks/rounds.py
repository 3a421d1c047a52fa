"""The command line's start, and a coordinator's steps as the roster grows tenfold."""

import tempfile
from functools import partial
from pathlib import Path

from tests.agent.rounds.consortium import CENTRE, ONE_EXCHANGE, PASSPHRASE, SITES, Consortium
from tests.benchmarks import timing
from wardgate.methods.host import Host
from wardgate.transport.exporting import export
from wardgate.transport.importing import import_paths
from wardgate.workspace import Workspace
from wardgate_gate.trust import keyring


def coordinate(folder, host, size):
    """What it costs the coordinator to import every reply, see the board and combine. Its workers are not counted."""
    cost = keyring._LIVE_COST
    with Consortium(folder, host) as group:
        keyring._LIVE_COST = keyring._REHEARSAL_COST  # only for the sites, which are not timed
        group.invite(ONE_EXCHANGE, names := [f"Site {number}" for number in range(size)])
        keyring._LIVE_COST = cost
        group.join(*names)
        for name in names:
            export(group[name], [group.release(name)], group.post)
        with Workspace.open(folder / CENTRE, None, PASSPHRASE, host=host) as centre:
            with timing.stopwatch() as cost:
                import_paths(centre, [group.post])
                centre.studies()
                centre.coordinated(group.id).advance()
            centre.studies()
    return cost


def command(*arguments, **variables):
    return timing.python(*arguments, **variables)[0]


def start():
    with tempfile.TemporaryDirectory() as folder:
        with Host() as host:
            coordinate(Path(folder), host, 30)
        signed_in = {"WARDGATE_WORKSPACE": str(Path(folder, CENTRE)), "WARDGATE_PASSPHRASE": PASSPHRASE}
        theirs, helping, status = timing.medians(
            9,
            partial(command, "-c", "import pandas"),
            partial(command, "-m", "wardgate", "--help"),
            partial(command, "-m", "wardgate", "status", **signed_in),
        )
    timing.show("`wardgate --help`", helping, "`import pandas`", theirs, "1")
    timing.show("`wardgate status`, 30 sites, unlocking included", status, "`import pandas`", theirs, "1")


def twentieth_study():
    """A site's `run`, after nineteen other studies of the same patients and after none."""
    costs = []
    with tempfile.TemporaryDirectory() as folder, Host() as host, Consortium(Path(folder), host) as group:
        for _ in range(20):
            group.invite(ONE_EXCHANGE)
            group.join(*SITES)
            group.site(SITES[1]).run()  # so that the worker has started
            costs.append(timing.timed(group.site(SITES[0]).run)[0])
            group.release(SITES[0])
    timing.show("A site's `run` in its twentieth study", costs[-1], "Its first", costs[0], "1")


def roster():
    with tempfile.TemporaryDirectory() as folder, Host() as host:
        small, large = (coordinate(Path(folder, str(size)), host, size) for size in (30, 300))
    timing.show("A coordinator imports and combines 300 replies", large, "30", small, "0.1")
