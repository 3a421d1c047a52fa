import email
import email.policy

from tests.agent.cli.shell import type_in
from tests.agent.rounds.consortium import CENTRE, ONE_EXCHANGE, PASSPHRASE, SITES, events, patients, write_csv
from wardgate.cli.output import table

NORTH, SOUTH = SITES[:2]


def invited(group, monkeypatch):
    monkeypatch.chdir(group.folder)
    group.invite(ONE_EXCHANGE, [NORTH, SOUTH])
    type_in(CENTRE, "wardgate export --to post")
    write_csv(group.folder / "extract.csv", patients(NORTH))


def test_one_command_takes_a_site_from_the_invitation_to_its_reply(group, monkeypatch):
    invited(group, monkeypatch)
    said = type_in(NORTH, "wardgate next post", typed="accept\nextract.csv\nfreeze\nvalues\napprove\n")
    assert "Wrote" in said.out and group.site(NORTH).status().stage == "waiting"
    assert f"Imported the reply of {NORTH}, exchange 1" in type_in(CENTRE, "wardgate import post").out
    assert f"Imported before: the reply of {NORTH}, exchange 1" in type_in(CENTRE, "wardgate import post").out


def test_nothing_is_decided_without_an_answer(group, monkeypatch):
    invited(group, monkeypatch)
    for typed, status, stage in (
        ("\n", 0, "invited"),
        ("", 130, "invited"),
        ("accept\n\n", 0, "needs-data"),
        ("freeze\ny\n\n", 0, "to-review"),
        ("reject\nNot yet\n", 0, "to-run"),
    ):
        type_in(NORTH, "wardgate next post --extract extract.csv", typed=typed, status=status)
        assert group.site(NORTH).status().stage == stage
    assert not any("released" in event for event in events(group[NORTH])) and len(list(group.post.iterdir())) == 1


def test_the_overview_stands_just_above_each_question_and_a_mistyped_path_is_asked_for_again(group, monkeypatch):
    invited(group, monkeypatch)
    said = type_in(NORTH, "wardgate next post", typed="accept\nextrct.csv\nextract.csv\nfreeze\n\n")
    assert "There is no file extrct.csv" in said.err and group.site(NORTH).status().stage == "to-review"
    for question in ("Take part on these terms?", "Release this reply?"):
        screen = "\n".join(said.out.partition(question)[0].splitlines()[-24:])
        assert "Leaves readable" in screen and "Anything unusual" in screen


def test_the_coordinator_is_told_who_is_awaited_and_which_command_is_theirs(group, monkeypatch):
    invited(group, monkeypatch)
    type_in(NORTH, "wardgate next post", typed="accept\nextract.csv\nfreeze\napprove\n")
    assert f"Waiting for {SOUTH}." in type_in(CENTRE, "wardgate sync post").out
    assert "wardgate sync FOLDER" in type_in(CENTRE, "wardgate next post", status=1).err


def test_a_terminal_keeps_the_lines_of_a_cell_apart(capsys):
    table(("What", "How"), [("A heading",), ("Sums for a test\nSums for a model", "Masked")])
    assert capsys.readouterr().out.splitlines()[1:] == [
        "  A heading",
        "  Sums for a test   Masked",
        "  Sums for a model",
    ]


def test_it_stops_at_a_step_that_is_someone_elses(group, monkeypatch):
    invited(group, monkeypatch)
    type_in(NORTH, "wardgate people add clerk --role analyst", new_passphrase=PASSPHRASE)
    assert "needs the reviewer role" in type_in(NORTH, "wardgate next post", person="clerk", typed="accept\n").out
    assert group.site(NORTH).status().stage == "invited"


def test_emails_say_what_is_asked_and_by_when_and_name_nobody(group, monkeypatch):
    invited(group, monkeypatch)
    (drafts := group.folder / "drafts").mkdir()
    type_in(CENTRE, f"wardgate contacts --email '{NORTH}' a@example.org --email '{SOUTH}' b@example.org")
    for line, cause in ((f"contacts --email '{NORTH}' nobody", "not an email"), ("due 3/4/30", "year-month-day")):
        assert cause in type_in(CENTRE, f"wardgate {line}", status=1).err
    assert "has passed" in type_in(CENTRE, "wardgate due 2001-01-01", status=1).err
    for line in ("due 2099-03-31", "export --to drafts --email", "remind --to drafts"):
        type_in(CENTRE, f"wardgate {line}")
    reminder, first = (
        email.message_from_bytes(path.read_bytes(), policy=email.policy.default) for path in sorted(drafts.iterdir())
    )
    assert first["To"] == reminder["Bcc"] and set(first["To"].split(", ")) == {"a@example.org", "b@example.org"}
    assert not reminder["To"] and "reminder" in reminder["Subject"]
    for message in (first, reminder):
        words = message["Subject"] + message.get_body().get_content()
        assert "accept or decline" in words and "due by 2099-03-31" in words
        assert not any(name in words for name in (NORTH, SOUTH, group.centre.status().title))
