"""Take the window through a synthetic study, and photograph it.

python -m docs.screenshots                          the few pictures in docs/images
python -m docs.screenshots --all DIR [--scale 2]    every screen, light and dark, to look over
"""

import argparse
import os
from pathlib import Path
from tempfile import TemporaryDirectory

from PySide6.QtGui import QFont, QImage
from PySide6.QtWidgets import QApplication

from tests.agent.gui import journeys
from tests.agent.gui.driver import Person
from wardgate.demo import write_sample
from wardgate.gui import theme
from wardgate.methods.host import Host

IN_DOCS = (
    "invitation",
    "review",
    "review-values",
    "attach-columns",
    "designer-analyses",
    "findings",
    "study",
    "export",
    "board",
)
CENTRE = "Synthetic Clinical Trials and Biostatistics Unit"
SITES = {
    "Synthetic Riverside University Hospitals Trust": "Riverside",
    "Hôpital Synthétique Saint-Étienne & Région": "Harbour",
    "Synthetic Island Community Hospital": "Island",
}
LONG_TITLE = (
    "Loss of kidney function and cardiovascular events after referral to nephrology: "
    "a retrospective cohort study at synthetic hospitals"
)


def tour(root, host, sees, title):
    sample, post = write_sample(root / "sample"), root / "post"
    post.mkdir()
    old_title = "Kidney function at seven synthetic hospitals"
    sample.study.write_text(sample.study.read_text(encoding="utf-8").replace(old_title, title), encoding="utf-8")
    centre = Person(root / "centre", host, sees=sees)
    sites = {name: Person(root / short, host, sees=sees) for name, short in SITES.items()}
    journeys.set_up_network(centre, CENTRE, sites, root / "cards")
    journeys.look_over_a_design(centre, sample)
    invitation = journeys.invite(centre, sample.study, sites, post)
    for name, person in reversed(sites.items()):
        journeys.accept_and_attach(person, invitation, sample.extracts[SITES[name]])
    journeys.exchange_until_done(centre, list(sites.values()), post)
    journeys.look_over_results(centre, next(iter(sites.values())), sample, root)
    journeys.look_over_the_workspace(centre)
    for person in (centre, *sites.values()):
        person.close()


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--all", type=Path)
    parser.add_argument("--scale", type=int, default=1)
    parser.add_argument("--size", type=int, nargs=2, default=(1366, 700), help="1366×768, less title and task bars")
    options = parser.parse_args()
    os.environ |= {"QT_QPA_PLATFORM": "offscreen", "QT_SCALE_FACTOR": str(options.scale)}
    application = QApplication([])
    application.setFont(QFont(["Segoe UI", "Liberation Sans"], 9))
    theme.apply(application, dark=False)
    out, taken = options.all or Path(__file__).parent / "images", []
    out.mkdir(parents=True, exist_ok=True)

    def photograph(person, path):
        person.shell.resize(*options.size)
        person.settle(refused=None)
        person.front.grab()  # a figure is drawn once it has come into sight
        person.settle(refused=None)
        image = person.front.grab().toImage()
        (image if options.all else image.convertToFormat(QImage.Format.Format_RGB888)).save(str(path), "PNG", 0)

    def sees(person, name):
        if name in taken or not (options.all or name in IN_DOCS):
            return
        taken.append(name)
        if not options.all:
            person.banner.clear()
            folders = {edit: edit.text() for edit in person.all("Folder")}
            for edit in folders:
                edit.setText("E:\\")  # in place of a temporary folder
            photograph(person, out / f"{name}.png")
            for edit, folder in folders.items():
                edit.setText(folder)
            return
        for dark in (True, False):
            theme.apply(application, dark=dark)
            photograph(person, out / f"{len(taken):02}-{name}-{'dark' if dark else 'light'}.png")

    with TemporaryDirectory() as folder, Host() as host:
        tour(Path(folder), host, sees, LONG_TITLE if options.all else "Kidney function at synthetic hospitals")


if __name__ == "__main__":
    main()
