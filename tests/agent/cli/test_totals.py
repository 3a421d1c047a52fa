"""Rosters, accepting and totals on the command line."""

import json
import shutil
from pathlib import Path

from tests.agent.cli.shell import type_in
from tests.agent.rounds.consortium import CENTRE, ONE_EXCHANGE, SITES, patients, write_csv

NORTH, SOUTH, WEST = SITES


def test_a_roster_and_an_exact_total_by_email(tmp_path, monkeypatch, quick):
    monkeypatch.chdir(tmp_path)
    for folder in ("cards", "mail"):
        Path(folder).mkdir()
    Path("study.toml").write_text(ONE_EXCHANGE + "[policy]\nk = 5\n", encoding="utf-8")
    for name in (CENTRE, *SITES):
        type_in(name, f"wardgate init '{name}' --as analyst")
        type_in(name, "wardgate card --to cards")
    code = type_in(CENTRE, "wardgate roster make cards --to .").find(r"The roster code: (.*)")
    assert code not in type_in(NORTH, "wardgate roster show roster.wgroster").out
    assert "not this roster's code" in type_in(NORTH, "wardgate roster confirm roster.wgroster acorn", status=1).err
    for name in (NORTH, SOUTH, CENTRE):
        type_in(name, f"wardgate roster confirm roster.wgroster {code}")
    invited = type_in(CENTRE, "wardgate invite study.toml --all-pinned --to mail --email --text")
    assert "k = 5 has no effect" in invited.out
    assert "roster confirm roster.wgroster WORDS" in type_in(WEST, "wardgate next .", status=1).out
    type_in(WEST, f"wardgate roster confirm roster.wgroster {code}")

    for typed in ("accept\nfreeze\napprove\n", "values\napprove\n"):
        shutil.rmtree("replies", ignore_errors=True)
        Path("replies").mkdir()
        for name in SITES:
            write_csv(Path("extract.csv"), patients(name))
            said = type_in(name, "wardgate next mail --extract extract.csv --to replies --email", typed=typed)
        type_in(CENTRE, "wardgate import replies")
        advanced = type_in(CENTRE, "wardgate advance --to mail --email")
    assert "own sums, before masking" in said.out and "totals cover all 3 sites" in advanced.out
    assert "k = 5 has no effect" in type_in(CENTRE, "wardgate check-data study.toml extract.csv").out
    type_in(CENTRE, "wardgate report --out report")
    flow = json.loads(Path("report/results.json").read_bytes())["analyses"]["table1"]["flow"]
    assert flow["extracted"] == {"n": 900, "exact": True}
    assert "Patients extracted: 900<" in Path("report/report.html").read_text(encoding="utf-8")


def second_study(group, monkeypatch):
    monkeypatch.chdir(group.folder)
    group.invite(ONE_EXCHANGE, [NORTH])
    group.join(NORTH)
    group.answer(NORTH)
    earlier = group.id
    group.invite(ONE_EXCHANGE + "[waivers]\nk = 5\n")
    group.deliver(NORTH)
    write_csv(Path("extract.csv"), patients(NORTH))
    return earlier[:8], f"--study {group.id[:8]}"


def test_accept_needs_a_reason_for_a_waiver_and_counts_earlier_studies_by_default(group, monkeypatch):
    earlier, study = second_study(group, monkeypatch)
    invitation = type_in(NORTH, f"wardgate invitation {study}")
    assert all(words in invitation.out for words in (earlier, "--unrelated", "--waiver-reason", "--roster-code"))
    assert "--waiver-reason" in type_in(NORTH, f"wardgate accept {invitation.code} {study}", status=1).err
    said = type_in(NORTH, f"wardgate accept {invitation.code} {study} --waiver-reason Rare")
    assert "release number 2" in said.out and "cannot join the network's totals" in said.err
    assert "would be a repeat" in type_in(NORTH, f"wardgate attach extract.csv --preview {study}").out
    type_in(NORTH, f"wardgate attach extract.csv {study}")
    type_in(NORTH, f"wardgate run {study}")
    review = " ".join(type_in(NORTH, f"wardgate review {study}").out.split())
    assert "release number 2" in review and "will not count in them" in review and "granted a waiver" in review


def test_accept_takes_its_answers_as_options(group, monkeypatch):
    earlier, study = second_study(group, monkeypatch)
    code = type_in(CENTRE, f"wardgate roster code {study}").find(r"The roster code: (.*)")
    answers = f"--waiver-reason Rare --unrelated {earlier} --roster-code '{code}'"
    type_in(NORTH, f"wardgate accept {type_in(NORTH, f'wardgate invitation {study}').code} {study} {answers}")
    assert group[NORTH].desk.repeats.next_number(group.id) == 1 and not group.site(NORTH).needs_roster_code


def test_next_asks_for_each_answer(group, monkeypatch):
    _, study = second_study(group, monkeypatch)
    for put_off in ("accept\n\n\n", "accept\n\nRare\n\n\n"):
        type_in(NORTH, f"wardgate next {study}", typed=put_off)
        assert group.stage(NORTH) == "invited"
    type_in(NORTH, f"wardgate next {study}", typed=f"accept\nn\nRare\nacorn\n{group.centre.roster_code}\n\n")
    assert group.stage(NORTH) == "needs-data" and not group.site(NORTH).needs_roster_code
    assert group[NORTH].desk.repeats.next_number(group.id) == 1


def test_the_status_gives_each_way_on_while_a_member_is_silent(group, monkeypatch):
    monkeypatch.chdir(group.folder)
    group.invite(ONE_EXCHANGE)
    group.join(*SITES)
    group.answer(*SITES)
    group.centre.advance()
    group.answer(NORTH, SOUTH)
    board = type_in(CENTRE, "wardgate status").out
    assert all(words in board for words in ("In the totals", f"that of {WEST}.", "--conclude-early", "--without-late"))
    assert "--conclude-early" in type_in(CENTRE, "wardgate advance", status=1).err
    type_in(CENTRE, "wardgate advance --conclude-early")
    assert group.centre.course.finished
