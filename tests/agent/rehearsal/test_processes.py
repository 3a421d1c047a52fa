"""A rehearsal whose sites are shared among processes."""

import tempfile

import pytest

from tests.plugins.stacking.test_study import extract, study
from wardgate.methods import process
from wardgate.progress import Cancelled
from wardgate.rehearsal import site_process
from wardgate.rehearsal.network import play
from wardgate_gate.errors import Refusal

STUDY = study("death", {"split": {"test": 0.3}}, paper_comparison=False)
# For the mishaps, where the method plays no part: its workers start without LightGBM.
LIGHT = study("death", {"analyses": {"table1": {"method": "describe"}}})
EXTRACTS = {f"Site {size}": extract(size, "") for size in (600, 300, 250, 14)}


@pytest.fixture
def started(monkeypatch, tmp_path):
    """The other processes. Afterwards none of them, and no workspace, may be left."""
    processes = []

    def start(module):
        processes.append(process.start_module(module))
        return processes[-1]

    monkeypatch.setattr(site_process, "start_module", start)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    yield processes
    assert processes and all(one.poll() is not None for one in processes)
    assert not list(tmp_path.glob("wardgate-rehearsal-*"))


def unmasked(review):
    return [(item.own or item.output).to_bytes() for item in review.items if item.output]


def test_which_process_plays_a_site_changes_nothing(host, started):
    def outcome(rehearsal):
        return (
            rehearsal.results.summary_json(),
            # Masks follow from each site's own new keys, so the sums under them are compared.
            {site: list(map(unmasked, reviews)) for site, reviews in rehearsal.reviews.items()},
            {site: [item.findings for one in its for item in one.items] for site, its in rehearsal.reviews.items()},
            {site: shown["risk"].to_bytes() for site, shown in rehearsal.local.items()},
            {site: cohort.to_bytes() for site, cohort in rehearsal.cohorts.items()},
        )

    alone, shared = (play(STUDY, EXTRACTS, host=host, processes=count) for count in (1, 2))
    assert alone.results.analyses["risk"].contributors and outcome(shared) == outcome(alone)


def test_a_refusal_in_another_process_keeps_its_words(host, started):
    with pytest.raises(Refusal, match="name"):
        play(LIGHT, {"Site 600": EXTRACTS["Site 600"], "x" * 300: EXTRACTS["Site 300"]}, host=host, processes=2)


def test_cancelling_ends_the_other_processes(started):
    def progress(doing, share):
        if doing == "Exchange 1":
            raise Cancelled

    with pytest.raises(Cancelled):
        play(LIGHT, EXTRACTS, processes=2, progress=progress)


def test_a_process_that_dies_gives_a_plain_message(host, started):
    def progress(doing, share):
        if doing == "Exchange 1":
            started[0].kill()

    with pytest.raises(Refusal, match="plays some of the sites ended unexpectedly"):
        play(LIGHT, EXTRACTS, host=host, processes=2, progress=progress)
