"""Take the window through synthetic studies, and photograph it.

python -m docs.screenshots                                   the sample study, for the pictures in docs/images
python -m docs.screenshots --all DIR [--dark] [--scale 2]    every screen, with long names, to look over
"""

import argparse
import os
from pathlib import Path
from tempfile import TemporaryDirectory

from PySide6.QtGui import QFont, QFontDatabase, QImage
from PySide6.QtWidgets import QApplication

from tests.agent.gui import journeys
from tests.agent.gui.driver import Person
from wardgate.demo import write_sample
from wardgate.gui import theme
from wardgate.methods.host import Host
from wardgate.study.file import load_study

FONTS = ("Segoe UI", "Liberation Sans")  # that of Windows, and one about as wide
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


def play_the_sample(root, host, sees):
    person = Person(root / "none", host, sees=sees)
    journeys.start_the_sample(person)
    journeys.finish_the_sample(person)
    person.close()


def tour_every_screen(root, host, sees):
    sample, post = write_sample(root / "sample"), root / "post"
    post.mkdir()
    study = sample.study.read_text(encoding="utf-8").replace(load_study(sample.study).title, LONG_TITLE)
    sample.study.write_text(study, encoding="utf-8")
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


def photograph(person, size, path):
    person.shell.resize(*size)
    person.settle(refused=None)
    person.front.grab()  # a figure is drawn once it has come into sight
    person.settle(refused=None)
    person.front.grab().toImage().convertToFormat(QImage.Format.Format_RGB888).save(str(path), "PNG", 0)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--all", type=Path)
    parser.add_argument("--dark", action="store_true")
    parser.add_argument("--scale", type=int, default=1)
    parser.add_argument("--size", type=int, nargs=2, default=(1366, 700), help="1366×768, less title and task bars")
    options = parser.parse_args()
    os.environ |= {"QT_QPA_PLATFORM": "offscreen", "QT_SCALE_FACTOR": str(options.scale)}
    application = QApplication([])
    families = [family for family in FONTS if QFontDatabase.hasFamily(family)]
    if not families:  # Qt would fall back to any font, even one with serifs
        parser.error(f"install the font {' or '.join(FONTS)} first")
    application.setFont(QFont(families, 9))
    theme.apply(application, dark=options.dark)
    out, taken = options.all or Path(__file__).parent / "images", []
    out.mkdir(parents=True, exist_ok=True)

    def for_the_manual(person, name):
        person.banner.clear()
        photograph(person, options.size, out / f"{name.removeprefix('sample-')}.png")

    def numbered(person, name):
        if name not in taken:
            taken.append(name)
            photograph(person, options.size, out / f"{len(taken):02}-{name}.png")

    with TemporaryDirectory() as folder, Host() as host:
        if options.all:
            tour_every_screen(Path(folder), host, numbered)
        else:
            play_the_sample(Path(folder), host, for_the_manual)


if __name__ == "__main__":
    main()
