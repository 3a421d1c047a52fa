"""What users stored with commit b2b3a76 opens whole. Never change files/ to make one of these tests pass."""

import json
import shutil

import pytest

from tests.released import stored
from tests.released.stored import FILES
from tests.released.write_files import synthetic_visits
from wardgate import cli, papers
from wardgate.demo.synthetic import as_csv
from wardgate.reading.extract import read_extract
from wardgate.rounds.contacts import load_card
from wardgate.study.file import load_study
from wardgate.study.model_file import load_model
from wardgate.transport.importing import import_paths
from wardgate.workspace import Workspace
from wardgate_gate.errors import Refusal

EXPECTED = json.loads((FILES / "expected.json").read_text(encoding="utf-8"))
WORKSPACES = EXPECTED["workspaces"]
STUDY = WORKSPACES["finished/Centre"]["statuses"][0]["study"]
TITLE = EXPECTED["results"]["title"]


@pytest.fixture
def copy(tmp_path):
    return lambda name: shutil.copyfile(FILES / name, tmp_path / (FILES / name).name)


@pytest.fixture
def opened(tmp_path, host):
    return lambda name: stored.open_workspace(stored.unpack(name, tmp_path), host)


@pytest.fixture
def command(monkeypatch, capsys):
    """Run a command that must succeed, and give what it printed, on one line."""
    monkeypatch.setenv("WARDGATE_TRACEBACK", "1")

    def run(*arguments):
        monkeypatch.setenv("WARDGATE_PASSPHRASE", stored.PASSPHRASE)  # each command removes it
        status, printed = cli.run([str(argument) for argument in arguments]), capsys.readouterr()
        assert status == 0, printed.err
        return " ".join(printed.out.split())

    return run


def page_text(page, folder):
    return papers.write_page(page, folder / "page.html").read_text(encoding="utf-8")


def check_report(folder):
    assert json.loads((folder / "results.json").read_bytes()) == EXPECTED["results"]
    assert TITLE in (folder / "report.html").read_text(encoding="utf-8")


def check_history(workspace, expected):
    """Opening may add to the ledger, but what it held stays."""
    assert workspace.identity.card.fingerprint == expected["fingerprint"]
    # A reply that had not left would be exact by site, so it must be made again.
    again = {"to-review": "to-run", "approved": "to-run"}
    statuses = [status | {"stage": again.get(status["stage"], status["stage"])} for status in expected["statuses"]]
    assert stored.read_statuses(workspace) == statuses
    count = expected["ledger"]["count"]
    assert workspace.ledger.verify().count >= count
    assert stored.count_events(workspace.ledger.entries()[:count]) == expected["events"]
    if "releases" in expected:
        assert stored.read_releases(workspace, STUDY) == expected["releases"]


def test_the_files_cover_every_method_output_and_stage():
    methods = {analysis["method"] for analysis in EXPECTED["results"]["analyses"].values()}
    assert methods == {"describe", "noniid", "fedavg", "stacking", "peal"}
    site = WORKSPACES["finished/Northgate"]
    kinds = {kind for release in site["releases"].values() for kind in release["outputs"].values()}
    assert kinds == {"counts", "moments", "variances", "cross-products", "score-sums", "network", "forest", "scores"}
    assert {"merged", "median"} <= {change["action"] for change in site["preparation"]}
    stages = {status["stage"] for workspace in WORKSPACES.values() for status in workspace["statuses"]}
    assert stages == {"invited", "to-review", "approved", "waiting", "finished", "collecting", "concluded"}


@pytest.mark.parametrize("name", WORKSPACES)
def test_a_workspace_opens_whole(name, opened, tmp_path):
    expected = WORKSPACES[name]
    with opened(name) as workspace:
        check_history(workspace, expected)
        for exchange, kinds in expected.get("replies", {}).items():
            replies = workspace.coordinated(STUDY).replies(int(exchange))
            assert {site: stored.output_kinds(reply.content) for site, reply in replies.items()} == kinds
        site = workspace.site(STUDY)
        if "releases" in expected:
            assert TITLE in page_text(papers.invitation_page(site), tmp_path)
        for exchange in expected.get("releases", {}):
            assert TITLE in page_text(papers.release_page(site, int(exchange), every_value=True), tmp_path)
        if "patients" in expected:
            assert {part: rows.patients for part, rows in site.data.cohort().parts.items()} == expected["patients"]
        assert not workspace.store.keys("footprint") and not workspace.store.keys("rows")


@pytest.mark.parametrize("name", ["finished/Centre", "finished/Northgate"])
def test_the_command_line_reads_a_finished_study(name, command, tmp_path):
    folder = stored.unpack(name, tmp_path)
    assert "Finished" in command("status", "-w", folder)
    assert "The ledger is intact" in command("ledger", "verify", "-w", folder)
    command("report", "-w", folder, "--out", tmp_path / "report")
    check_report(tmp_path / "report")


def test_the_command_line_shows_a_past_release(command, tmp_path):
    folder = stored.unpack("mid-study/Northgate", tmp_path)
    command("released", "-w", folder, "--exchange", 1, "--out", tmp_path / "release.html")
    assert TITLE in (tmp_path / "release.html").read_text(encoding="utf-8")


def test_a_site_gets_its_local_results_and_models(opened, tmp_path):
    with opened("finished/Northgate") as workspace:
        site = workspace.site(STUDY)
        local = site.local_results()
        assert local.keys() == EXPECTED["local_results"].keys()
        for name, expected in EXPECTED["local_results"].items():
            assert local[name].blocks or not expected["blocks"]
            assert (local[name].model is not None) == expected["model"]
            assert not [block for block in local[name].blocks if getattr(block, "tone", None) == "problem"]
        assert TITLE in page_text(papers.local_page(site), tmp_path)
        assert "course" in site.show_patient("N0100")
        written = {path.name: path.read_bytes() for path in papers.write_models(site, tmp_path)}
    shared = (name for name in EXPECTED["predictions"] if "not-gated" not in name)
    assert written == {name: (FILES / "models" / name).read_bytes() for name in shared}


def test_a_study_under_way_restarts_by_one_amendment_and_its_releases_count(opened, tmp_path):
    with (
        opened("mid-study/Centre") as centre,
        opened("mid-study/Northgate") as north,
        opened("mid-study/Southbank") as south,
        opened("mid-study/Westfield") as west,
        opened("mid-study/Eastmoor") as east,
    ):
        study, sites = centre.coordinated(STUDY), [workspace.site(STUDY) for workspace in (north, south, west)]
        for step in (study.advance, sites[1].run, east.site(STUDY).accept):
            with pytest.raises(Refusal, match="must amend it once"):
                step()
        assert all("must amend it once" in one.status().warnings[0] for one in (study, *sites))

        bundle = study.amend(study.propose_amendment(study.course.agreement.study))
        for site in sites:
            site.workspace.receive(bundle.data)
            site.confirm_roster(study.roster_code)
            site.accept()
        assert [site.status().stage for site in sites] == ["needs-data", "to-run", "to-run"]
        assert "Attach the same extract again" in sites[0].status().warnings[0]
        (extract := tmp_path / "north.csv").write_bytes(as_csv(synthetic_visits("Northgate")))
        sites[0].attach(read_extract(extract, study.course.agreement.study))
        while not study.course.finished:
            for site in sites:
                site.workspace.receive(bundle.data)
                if site.status().next == "run":
                    site.approve(site.run())
                    centre.receive(site.release().data)
            bundle = study.advance(without_late=True, extra_exchange=False)
        results = study.results()
    assert results.totals.repeat == 2
    assert {name: (list(one.contributors), one.failure) for name, one in results.analyses.items()} == {
        name: (analysis["contributors"], "") for name, analysis in EXPECTED["results"]["analyses"].items()
    }


@pytest.mark.parametrize(
    ("kind", "name", "stage"),
    [
        ("invitation", "new/Eastmoor", "invited"),
        ("task", "mid-study/Northgate", "to-run"),
        ("results", "mid-study/Northgate", "finished"),
    ],
)
def test_a_site_imports_a_bundle(kind, name, stage, opened, copy, tmp_path):
    with opened(name) as workspace:
        imported = import_paths(workspace, [copy(f"{kind}.wgbundle")])
        assert not imported.refused
        assert [(one.kind, one.reference) for one in imported.new] == [(kind, EXPECTED["bundles"][kind]["reference"])]
        assert workspace.site(STUDY).status().stage == stage
        if kind == "results":
            check_report(papers.write_report(workspace.site(STUDY).results(), tmp_path / "report").parent)


def test_the_coordinator_imports_a_reply_and_a_notice(command, copy, tmp_path, host):
    folder = stored.unpack("mid-study/Centre", tmp_path)
    command("import", copy("reply.wgbundle"), copy("notice.wgbundle"), "-w", folder)
    with stored.open_workspace(folder, host) as workspace:
        study = workspace.coordinated(STUDY)
        board = {line.site: line.state for line in study.status().sites}
        kinds = stored.output_kinds(study.replies(2)["Westfield"].content)
    assert (board["Westfield"], board["Eastmoor"], board["Southbank"]) == ("replied", "declined", "owes a reply")
    assert kinds == WORKSPACES["finished/Centre"]["replies"]["2"]["Westfield"]


def test_a_backup_restores_and_opens_with_the_passphrase_or_the_recovery_key(command, tmp_path, host):
    folder = tmp_path / "restored"
    command("restore", stored.unpack("Northgate.wgbackup", tmp_path), "-w", folder)
    with stored.open_workspace(folder, host) as workspace:
        check_history(workspace, EXPECTED["backup"])
    with Workspace.recover(folder, EXPECTED["recovery_key"], "successor", "another long passphrase") as workspace:
        check_history(workspace, EXPECTED["backup"])


def test_a_card_can_be_pinned(opened, copy):
    assert {name: load_card(copy(f"{name}.wgcard")).fingerprint for name in EXPECTED["cards"]} == EXPECTED["cards"]
    with opened("new/Eastmoor") as workspace:
        workspace.contacts.pin(card := load_card(copy("Northgate.wgcard")), EXPECTED["cards"]["Northgate"])
        assert workspace.contacts.named(["Northgate"]) == {"Northgate": card}


def test_a_ledger_export_verifies(command, copy):
    head = WORKSPACES["finished/Northgate"]["ledger"]
    printed = command("ledger", "verify-export", copy("ledger.jsonl"), "--card", copy("Northgate.wgcard"))
    assert f"{head['count']} entries" in printed and head["hash"] in printed


@pytest.mark.parametrize("name", EXPECTED["predictions"])
def test_a_model_predicts_as_it_did(name, command, copy, tmp_path):
    model = copy(f"models/{name}")
    assert load_model(model)[0].adapted_at == ("Northgate" if "not-gated" in name else None)
    command("predict", model, copy("patients.csv"), "--out", tmp_path / "scores.csv")
    expected = {column: pytest.approx(scores, rel=1e-6) for column, scores in EXPECTED["predictions"][name].items()}
    assert stored.read_predictions(tmp_path / "scores.csv") == expected


def test_the_study_file_loads_as_the_study_that_was_run(opened, copy):
    study = load_study(copy("study.toml"))
    assert study.retain_until is None
    with opened("first-exchange/Centre") as workspace:
        agreed = workspace.coordinated(STUDY).course.agreement.study
    assert (study.title, study.variables, study.methods()) == (agreed.title, agreed.variables, agreed.methods())
