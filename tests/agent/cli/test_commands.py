"""What the command line says when things go wrong, and what it lets through to a terminal."""

import csv
import sys
from types import SimpleNamespace

import pytest

from tests.agent.cli.shell import type_in
from tests.agent.rounds.consortium import CENTRE, ONE_EXCHANGE, SEVERAL_EXCHANGES, SITES, events, patients, write_csv
from wardgate import cli
from wardgate.demo import write_sample
from wardgate.reading.extract import read_extract
from wardgate.study.file import load_study
from wardgate.transport.exporting import export
from wardgate.workspace import Workspace

NORTH = SITES[0]


@pytest.fixture
def north(group, monkeypatch):
    monkeypatch.chdir(group.folder)
    group.invite(ONE_EXCHANGE, [NORTH])
    group.deliver(NORTH)
    group.site(NORTH).accept()
    return lambda line, **options: type_in(NORTH, f"wardgate {line}", **options)


@pytest.mark.parametrize(
    ("spoil", "named"),
    [
        (lambda rows: [row.pop("weight") for row in rows], ["weight"]),
        (lambda rows: rows[40].update(sex="unknown"), ["sex", "unknown", "42"]),
        (lambda rows: rows[97].update(age="230"), ["age", "230", "99"]),
    ],
)
def test_bad_data_is_named_and_nothing_is_released(group, north, spoil, named):
    spoil(rows := patients(NORTH))
    write_csv(group.folder / "extract.csv", rows)
    said = north("attach extract.csv", status=1)
    assert all(word in said.err for word in named)
    for line in ("run", "release --to post"):
        assert "Attach the extract" in north(line, status=1).err
    assert "cohort frozen" not in events(group[NORTH]) and len(list(group.post.iterdir())) == 1


def test_refusals_are_one_plain_message(group, north):
    (group.folder / "cut.wgbundle").write_bytes(group.centre.outgoing().data[:-9])
    for line, options, cause in (
        ("status", {"passphrase": "not the passphrase"}, "not the passphrase of analyst"),
        ("status", {"passphrase": None}, "Set WARDGATE_PASSPHRASE"),
        ("status --workspace nowhere", {}, "no workspace in nowhere"),
        ("status --study other", {}, "Relapse after discharge"),
        ("import cut.wgbundle", {}, "cut.wgbundle: This bundle is damaged"),
        ("accept 0000", {}, "not the code"),
        ("advance", {}, "coordinator of no study"),
        ("policy --k 1", {}, "k"),
        ("export --to absent", {}, "drive is connected"),
        ("results --out results", {}, "not been imported"),
        ("pin study.toml 1234", {}, "not a Wardgate card"),
        ("init Again --as analyst", {}, "already holds a workspace"),
        ("ledger export study.toml", {}, "already exists"),
        ("invitation --out study.toml", {}, ".html"),
        ("plugins approve absent 00", {}, "No method called"),
    ):
        said = north(line, status=1, **options)
        assert cause in said.err and said.err.count("\n") == 1, said
    assert "Did you mean" in north("statsu", status=2).err


@pytest.mark.parametrize(
    ("error", "status", "message"),
    [(KeyboardInterrupt, 130, "Stopped"), (MemoryError, 1, "memory"), (KeyError("MRN123"), 1, "fault of its own")],
)
def test_no_traceback_and_no_patient_value_after_an_unexpected_error(north, monkeypatch, error, status, message):
    def fail(*_):
        raise error

    monkeypatch.setattr(Workspace, "studies", fail)
    said = north("run", status=status)
    assert message in said.err and "Traceback" not in said.err and "MRN123" not in said.err


def test_a_studys_text_cannot_control_the_terminal(group):
    title = "[bold red]Trial \x1b]0;x\x07\x9b2J\u202e\r\nNext: wardgate withdraw"
    group.add(NORTH)
    group.id = group[CENTRE].invite(group.study(ONE_EXCHANGE).replace(title=title, question=title), [NORTH]).id
    group.deliver(NORTH)
    for line in ("status", "invitation"):
        out = type_in(group.folder / NORTH, f"wardgate {line}").out
        assert r"[bold red]Trial \x1b]0;x\x07\x9b2J\u202e\r" in out
        assert all(line.isprintable() and not line.startswith("Next: wardgate withdraw") for line in out.split("\n"))


def test_no_option_takes_a_passphrase():
    def options(command):
        yield from (parameter.name for parameter in command.params)
        for one in getattr(command, "commands", {}).values():
            yield from options(one)

    assert not [name for name in options(cli.wardgate) if "pass" in name or "key" in name]


def test_with_no_command_the_window_opens(tmp_path, monkeypatch):
    opened, bundle = [], tmp_path / "a.wgbundle"
    bundle.touch()
    monkeypatch.setitem(sys.modules, "wardgate.gui.app", SimpleNamespace(main=opened.append))
    assert (cli.run([]), cli.run([str(bundle)]), opened) == (0, 0, [None, bundle])


def test_two_studies_must_be_told_apart(group, north):
    group.invite(ONE_EXCHANGE.replace("Relapse after", "Readmission after"), [NORTH])
    group.deliver(NORTH)
    assert "Say which study" in north("invitation", status=1).err
    assert f"wardgate invitation --study {group.id[:8]}" in north("status").out
    assert "Readmission" in north("invitation --study readmission").out


def test_the_matching_is_kept_for_the_next_extract_and_the_ledger_holds_no_value_of_it(group, north):
    rows = [row | {"sex": {"male": "Herr", "female": "Dam"}[row["sex"]]} for row in patients(NORTH)]
    for row in rows:
        row["vikt"] = row.pop("weight")
    write_csv(group.folder / "first.csv", rows[:200])
    write_csv(group.folder / "second.csv", rows)
    north("attach first.csv --column weight=vikt --code sex:Herr=male --code sex:Dam=female")
    assert "300 patients" in north("attach second.csv").out
    ledger = north("ledger show").out
    assert ledger.count("extract matched") == 2 and "vikt" in ledger
    assert not any(value in ledger for value in ("Herr", "Dam", rows[0]["id"]))
    north("delete-data --yes")
    assert group.site(NORTH).data.matching() is None


def test_one_patients_view(group, tmp_path):
    sample = write_sample(tmp_path / "sample")
    study, names = load_study(sample.study), list(sample.extracts)[:3]
    study = study.replace(analyses={n: one for n, one in study.analyses.items() if one.method == "peal"})
    for name in names:
        group.add(name)
    group.id = group[CENTRE].invite(study, names).id
    group.deliver(*names)
    for name in names:
        group.site(name).accept()
        group.site(name).attach(read_extract(sample.extracts[name], study))
    group.finish(*names)
    with sample.extracts[names[0]].open(encoding="utf-8-sig") as file:
        identifier = list(csv.DictReader(file))[group.site(names[0]).data.cohort().train.position[0]][study.patient]
    folder, page = group.folder / names[0], tmp_path / "patient.html"
    type_in(folder, f"wardgate patient --id {identifier} --out '{page}'")
    assert "<svg" in page.read_text(encoding="utf-8")
    assert "not in this study's cohort" in type_in(folder, "wardgate patient --id nobody", status=1).err


def test_a_rehearsal_takes_corrections_too(group, monkeypatch):
    monkeypatch.chdir(group.folder)
    group.study(ONE_EXCHANGE)
    rows = [row | {"site": name} for name in SITES for row in patients(name, 60)]
    rows[3]["sex"] = "Herr"
    write_csv(group.folder / "all.csv", rows)
    line = "wardgate rehearse study.toml all.csv --site-column site --out out"
    assert "Herr" in type_in("", line, status=1).err and not (group.folder / "out").exists()
    assert "3 of 3 sites contributed" in type_in("", f"{line} --code sex:Herr=male").out


@pytest.mark.parametrize(
    ("criterion", "size", "cause"),
    [
        ('[[eligibility]]\nvariable = "age"\nabove = 99\n', 40, "“age is above 99” leaves out 120 of 120"),
        ("", 7, "at least 11 training patients, and the largest has 7"),
    ],
)
def test_a_rehearsal_with_no_result_fails_and_names_the_cause(group, monkeypatch, criterion, size, cause):
    monkeypatch.chdir(group.folder)
    group.study(ONE_EXCHANGE + criterion)
    write_csv(group.folder / "all.csv", [row | {"site": name} for name in SITES for row in patients(name, size)])
    said = type_in("", "wardgate rehearse study.toml all.csv --site-column site --out out", status=1)
    assert cause in " ".join(said.err.split()) and (group.folder / "out/report.html").exists()


def test_a_late_reply_in_a_folder_is_pointed_out_until_its_site_is_heard_from(group):
    group.invite(SEVERAL_EXCHANGES, SITES[:2])
    group.join(*SITES[:2])
    group.answer(SITES[1])
    group.centre.advance(without_late=True)
    interim = type_in(group[CENTRE].store.folder, f"wardgate report --interim --out '{group.folder}/interim'")
    assert "wardgate models" not in interim.out
    group.release(NORTH)
    group.send(NORTH)
    line = f"wardgate import '{group.post}'"
    assert f"The reply from {NORTH} is stale" in type_in(group[CENTRE].store.folder, line).out
    group.deliver(NORTH)
    export(group[NORTH], [group.release(NORTH)], group.post)
    assert "stale" not in type_in(group[CENTRE].store.folder, line).out
    assert "Nothing is new" in type_in(group[CENTRE].store.folder, line).out


def test_a_rehearsal_keeps_a_sites_name_and_fits_the_remedy_to_the_cause(group, monkeypatch):
    monkeypatch.chdir(group.folder)
    course = '[analyses.course]\nmethod = "peal"\noutcome = "weight"\ntime = "age"\n'
    group.study(SEVERAL_EXCHANGES + course)
    visits = [row | {"age": 20 + 15 * visit + at % 9} for at, row in enumerate(patients(NORTH)) for visit in range(3)]
    write_csv(group.folder / "all.csv", [row | {"site": "St. Mary's", "relapse": "no", "weight": 70} for row in visits])
    said = " ".join(type_in("", "wardgate rehearse study.toml all.csv --site-column site --out out").out.split())
    assert "Check how the outcome is coded" in said
    assert "fewer predictors" not in said and "smaller sites" not in said
    assert (group.folder / "out/released/St. Mary's/1.json").exists()


def test_a_site_says_who_its_rows_are_each_time_it_attaches(group, north):
    write_csv(group.folder / "extract.csv", [{key: row[key] for key in row if key != "id"} for row in patients(NORTH)])
    assert "--one-row-each" in north("attach extract.csv", status=1).err
    assert "300 patients" in north("attach extract.csv --one-row-each").out
    assert "affirms" in north("ledger show").out
    assert "--one-row-each" in north("attach extract.csv", status=1).err


def test_a_study_without_a_patient_column_needs_the_sites_word(group, monkeypatch):
    monkeypatch.chdir(group.folder)
    group.invite(ONE_EXCHANGE.replace('patient = "id"', ""), [NORTH])
    group.deliver(NORTH)
    group.site(NORTH).accept()
    write_csv(group.folder / "extract.csv", patients(NORTH))
    assert "Nothing was attached" in type_in(NORTH, "wardgate attach extract.csv", status=1).err
    assert "300 patients" in type_in(NORTH, "wardgate attach extract.csv --patient-column id").out
