"""The window's start-up against an empty one, each screen's waits, and its longest stall under large work."""

import os
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QApplication, QScrollArea

from tests.agent.gui import journeys
from tests.agent.gui.driver import PASSPHRASE, pause
from tests.benchmarks import timing
from tests.benchmarks.waits import Waiting, show_waits
from wardgate.demo import write_sample
from wardgate.gui.app import prepare
from wardgate.methods.host import Host
from wardgate.study.file import parse_study
from wardgate.transport.exporting import export
from wardgate.transport.importing import import_paths
from wardgate.workspace import Workspace

ROWS, SITES, VARIABLES, ENTRIES, STARTS = 5_000_000, 300, 500, 100_000, 7
WATCH = """
import os, time
from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QApplication, QWidget
def exec_until_drawn(application):
    application.processEvents()
    window = next(one for one in application.topLevelWidgets() if one.isVisible())
    while {usable} and type(window.current).__name__ == "CentredScreen":
        time.sleep(0.002)
        application.processEvents()
    window.grab()
    os._exit(0)
QApplication.exec = exec_until_drawn
"""
EMPTY = (
    "application = QApplication([]); window = QWidget(); window.resize(1280, 820); window.show(); application.exec()"
)
WARDGATE = "from wardgate.cli import main; main([])"


def start(root, host):
    Workspace.create(root / "own", "Site", "analyst", PASSPHRASE).close()
    settings = {"WARDGATE_WORKSPACE": str(root / "own"), "QT_QPA_PLATFORM": os.environ["QT_QPA_PLATFORM"]}

    def opening(program, usable=False):
        return timing.python("-c", WATCH.format(usable=usable) + program, **settings)[0]

    sides = partial(opening, EMPTY), partial(opening, WARDGATE), partial(opening, WARDGATE, usable=True)
    empty, drawn, usable = timing.medians(STARTS, *sides)
    timing.show("The window, first drawn", drawn, "An empty Qt window", empty)
    timing.show("The window, asking for the passphrase", usable, "An empty Qt window", empty)


@contextmanager
def stalls(name):
    """How late a 10 ms timer on the window's thread ever was, and the most CPU that this thread used in between."""
    beats, timer = [(time.perf_counter(), time.thread_time())], QTimer(interval=10)
    timer.timeout.connect(lambda: beats.append((time.perf_counter(), time.thread_time())))
    timer.start()
    yield
    pause(20)
    timer.stop()
    wall, cpu = np.diff(beats, axis=0).max(axis=0) * 1000
    timing.note(f"{name}: {beats[-1][0] - beats[0][0]:.1f} s, longest stall {wall:.0f} ms (CPU {cpu:.0f} ms)")


def table(patients, variables, seed=0):
    values = np.random.default_rng(seed).normal(50, 10, (patients, variables)).clip(1, 99).round(2)
    return pd.DataFrame(values, columns=[f"x{number}" for number in range(variables)])


def invited(root, host, sites, variables, methods=("describe",)):
    lines = [
        'title = "Large"',
        "[variables]",
        *(f'x{n} = {{ type = "number", range = [0, 100] }}' for n in range(variables)),
    ]
    (study := root / "study.toml").write_text(
        "\n".join([*lines, *(f'[analyses.{m}]\nmethod = "{m}"' for m in methods)]), encoding="utf-8"
    )
    centre, *others = (Workspace.create(root / n, n, "analyst", PASSPHRASE, host=host) for n in ("Centre", *sites))
    for site in others:
        site.contacts.pin(centre.identity.card, centre.identity.card.fingerprint)
        centre.contacts.pin(site.identity.card, site.identity.card.fingerprint)
    (post := root / "post").mkdir()
    bundles = centre.invite(parse_study(study.read_text(encoding="utf-8")), sites).to_export()
    return others, export(centre, bundles, post), post


def signed_in(folder, host):
    person = Waiting(folder, host)
    person.sign_in()
    return person


def at_a_site(root, host, patients, variables):
    _, invitation, post = invited(root, host, ["Site"], variables)
    pyarrow.csv.write_csv(pa.Table.from_pandas(table(patients, variables)), root / "extract.csv")
    person, size = signed_in(root / "Site", host), f"{patients:,} rows of {variables} variables"
    with stalls(f"{size}, from the invitation to the frozen cohort"):
        journeys.accept_and_attach(person, invitation, root / "extract.csv")
    with stalls(f"{size}, run, review and export"):
        replies = journeys.reply(person, post)
    person.close()
    return replies, post


def read_the_report(centre, size):
    with stalls(f"{size}, every section of the report, scrolled through"):
        centre.click("Write the report")
        centre.tab("Full report")
        for at in range(len(centre.rows("Sections"))):
            centre.find("Sections").choose(at)
            centre.settle()
            bar = next(a for a in centre.shell.findChildren(QScrollArea) if a.isVisible()).verticalScrollBar()
            for position in np.linspace(0, bar.maximum(), 8):
                bar.setValue(int(position))
                centre.settle()


def every_screen(root, host):
    sample, names = write_sample(root / "sample"), ("Riverside", "Northfield", "Harbour")
    centre, sites = Waiting(root / "centre", host), {name: Waiting(root / name, host) for name in names}
    (post := root / "post").mkdir()
    with stalls("The demo's study, set up and designed"):
        journeys.set_up_network(centre, "Trials Unit", sites, root / "cards")
        journeys.look_over_a_design(centre, sample)
    with stalls("The demo's study, from the invitation to the results"):
        invitation = journeys.invite(centre, sample.study, names, post)
        for name, person in sites.items():
            journeys.accept_and_attach(person, invitation, sample.extracts[name])
        journeys.exchange_until_done(centre, list(sites.values()), post)
    with stalls("The demo's study, its results and the workspace's screens"):
        journeys.look_over_results(centre, sites["Riverside"], sample, root)
        journeys.look_over_the_workspace(sites["Riverside"])
    for person in (centre, *sites.values()):
        person.close()
    show_waits("The demo's study")


def rows(root, host):
    at_a_site(root, host, ROWS, 10)
    show_waits(f"{ROWS:,} rows")


def ledger(root, host):
    with Workspace.create(root, "Site", "analyst", PASSPHRASE) as workspace, workspace.store.transaction():
        for number in range(ENTRIES):
            workspace.ledger.append("released", study="an earlier study", exchange=number)
    person = signed_in(root, host)
    with stalls(f"{ENTRIES:,} ledger entries, shown and verified"):
        person.click("Ledger")
        person.click("Verify the ledger")
        journeys.look_over_the_workspace(person)
    person.close()
    show_waits(f"{ENTRIES:,} ledger entries")


def variables(root, host):
    replies, post = at_a_site(root, host, 2000, VARIABLES)
    centre = signed_in(root / "Centre", host)
    journeys.advance(centre, replies, post)
    read_the_report(centre, f"{VARIABLES} variables")
    with stalls(f"{VARIABLES} variables in the designer"):
        centre.drop(root / "study.toml")
        for tab in ("Variables", "Cohort", "Analyses"):
            centre.tab(tab)
    centre.close()
    show_waits(f"{VARIABLES} variables")


def sites(root, host):
    from wardgate.reading.extract import read_extract

    others, invitation, post = invited(root, host, [f"Hospital {n}" for n in range(SITES)], 4, ("describe", "noniid"))
    (replies := root / "replies").mkdir()
    for number, workspace in enumerate(others):
        site = workspace.site(*import_paths(workspace, invitation).studies)
        table(300, 4, number).to_csv(root / "extract.csv", index=False)
        site.accept()
        site.attach(read_extract(root / "extract.csv", site.agreement.study), one_row_each=True)
        site.approve(site.run())
        export(workspace, [site.release()], replies)
        workspace.close()
    centre = signed_in(root / "Centre", host)
    with stalls(f"{SITES} sites, importing, the board and combining"):
        journeys.advance(centre, [replies], post)
    read_the_report(centre, f"{SITES} sites")
    with stalls(f"{SITES} contacts"):
        centre.click("Contacts")
    centre.close()
    show_waits(f"{SITES} sites")


def main():
    os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
    prepare(QApplication([]))
    for part in (start, every_screen, rows, variables, sites, ledger):
        with TemporaryDirectory(ignore_cleanup_errors=True) as folder, Host() as host:
            part(Path(folder), host)
