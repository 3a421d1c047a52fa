"""A coordinator and two sites, from the first run to the exported report, by the widgets alone."""

import csv
import json
import re
import shutil

from tests.agent.gui import journeys
from tests.agent.gui.driver import PASSPHRASE
from wardgate import cli
from wardgate.study.file import load_study

SITES = ("Riverside", "Northfield")


def by_command_line(root, sample, monkeypatch, capsys):
    def run(who, *arguments):
        monkeypatch.setenv("WARDGATE_PASSPHRASE", PASSPHRASE)
        status = cli.run([*map(str, arguments), "--workspace", str(root / who)])
        said = capsys.readouterr()
        assert status == 0, said
        return said.out

    (post := root / "post").mkdir()
    run("centre", "invite", sample.study, "--all-pinned", "--to", post)
    for site in SITES:
        run(site, "import", post)
        run(site, "accept", re.search(r"wardgate accept (\S+)", run(site, "invitation"))[1])
        run(site, "attach", sample.extracts[site])
    while "wardgate report" not in run("centre", "status"):
        for site in SITES:
            run(site, "import", post)
            run(site, "run")
            run(site, "approve", re.findall(r"wardgate approve (\S+)", run(site, "review"))[-1])
            run(site, "release", "--to", post)
        run("centre", "import", post)
        run("centre", "advance", "--no-extra-exchange", "--to", post)
    run("centre", "report", "--out", root / "report")
    run("centre", "models", "--out", root / "report")
    return root / "report"


def test_a_whole_study_gives_the_command_lines_numbers(window, sample, host, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("wardgate.rounds.coordinator._new_id", lambda _: "a" * 32)  # the noise depends on it
    centre, sites = window("centre"), {site: window(site) for site in SITES}
    journeys.set_up_network(centre, "Trials Unit", sites, tmp_path / "cards")
    for who in ("centre", *SITES):  # with the same secrets, the command line gets the same split
        shutil.copytree(tmp_path / who, tmp_path / "terminal" / who)
    (post := tmp_path / "post").mkdir()
    invitation = journeys.invite(centre, sample.study, SITES, post)
    for site, person in sites.items():
        journeys.accept_and_attach(person, invitation, sample.extracts[site])
    clicks = journeys.exchange_until_done(centre, list(sites.values()), post)
    assert len(clicks) >= 2 and max(clicks) <= 3

    journeys.look_over_results(centre, sites["Riverside"], sample, tmp_path)
    centre.click("Back")
    centre.click("Write the report")
    centre.click("Export for a paper", tmp_path / "paper")
    assert next((tmp_path / "paper" / "figures").glob("*.pdf")).read_bytes().startswith(b"%PDF")
    assert "Kidney function" in (tmp_path / "report" / "report.html").read_text(encoding="utf-8")

    monkeypatch.setattr("wardgate.workspace.Host", lambda: host)  # so that torch loads once, and not for each command
    monkeypatch.setattr(host, "cancel", lambda: None)
    report = by_command_line(tmp_path / "terminal", sample, monkeypatch, capsys)
    results = json.loads((tmp_path / "report" / "results.json").read_bytes())
    assert results == json.loads((report / "results.json").read_bytes())
    analyses = results["analyses"].values()
    assert {one["method"] for one in analyses} == set(load_study(sample.study).methods())
    assert all(sorted(one["contributors"]) == sorted(SITES) and "failure" not in one for one in analyses)
    arguments = ("predict", report / "risk.wgmodel", sample.extracts["Harbour"], "--out", report / "scores.csv")
    assert cli.run([str(one) for one in arguments]) == 0
    scores = (tmp_path / "scores.csv").read_text(encoding="utf-8")
    assert scores == (report / "scores.csv").read_text(encoding="utf-8")
    assert len(list(csv.reader(scores.splitlines()))) > 500
