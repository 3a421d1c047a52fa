"""Three sites and their totals at the window: the roster, accepting, the review of a masked sum, and the board."""

import pytest

from tests.agent.gui import journeys
from tests.agent.rounds.consortium import CENTRE, ONE_EXCHANGE, SITES, events, patients
from tests.agent.rounds.consortium import PASSPHRASE as THEIR_PASSPHRASE
from wardgate.workspace import Workspace

NORTH, SOUTH, WEST = SITES
LABELLED = ONE_EXCHANGE.replace('sex = { type = "category",', 'sex = { label = "Sex at birth", type = "category",')


@pytest.fixture
def at(window):
    def sign_in(name):
        person = window(f"group/{name}")
        person.sign_in(THEIR_PASSPHRASE)
        return person

    return sign_in


def glance(person):
    return dict(person.all("Table")[0].rows)


def test_a_folder_of_cards_and_one_code_set_everyone_up(group, at, host, tmp_path):
    (cards := tmp_path / "cards").mkdir()
    for name in SITES:
        workspace = Workspace.create(group.folder / name, name, "analyst", THEIR_PASSPHRASE, host=host)
        group.workspaces[name] = group.enter_context(workspace)
        workspace.write_card(cards)
    centre, north = at(CENTRE), at(NORTH)
    centre.click("Contacts")
    centre.click("Make a roster", cards)
    centre.see("roster")
    code = journeys.ROSTER_CODE.search(centre.reads())[0]
    centre.click("Save the roster file", tmp_path)
    assert not centre.can("Confirm the roster") and set(group[CENTRE].contacts.all()) == {CENTRE}

    north.drop(tmp_path / "roster.wgroster")
    north.see("roster-at-a-site")
    assert code.split("\n")[0] not in north.reads()
    north.type("The roster code", " ".join(reversed(code.split())))
    north.click("Confirm the roster", refused=True)
    assert set(group[NORTH].contacts.all()) == {NORTH}
    north.type("The roster code", code.upper())
    north.click("Confirm the roster")
    centre.click(centre.named("Every site has said"))
    centre.click("Confirm the roster")
    assert set(group[CENTRE].contacts.all()) == {CENTRE, *SITES}
    group.invite(ONE_EXCHANGE)
    group.deliver(NORTH)
    assert not group.site(NORTH).needs_roster_code


def test_accepting_asks_about_earlier_studies_the_waiver_and_the_roster_code(group, at):
    group.invite(ONE_EXCHANGE, [NORTH])
    group.join(NORTH)
    group.answer(NORTH)
    earlier = group.id
    group.invite(LABELLED + "[waivers]\nk = 5\n")
    group.deliver(NORTH)
    north = at(NORTH)
    north.click("Read the invitation, and accept it")
    north.see("invitation-unusual")
    assert all(words in north.reads() for words in ("asks for a waiver", "1 earlier study", "will not count"))
    assert "has 5 patients" in glance(north)["What could open"]
    north.tab("In full")
    north.select("Sections", "Every setting")
    north.see("invitation-in-full")
    north.tab("Summary")
    north.click("Accept the study")
    north.see("accepting")
    assert "release number 2" in north.reads()
    north.tick("Earlier studies on the same patients", f"Relapse after discharge ({earlier[:8]})")
    assert "the first release" in north.reads()
    north.click("Accept the study", refused=True)
    assert "will not count" in north.message
    north.click(north.named("Go on without the code"), refused=True)  # the message stays
    north.click("Accept the study", refused=True)
    assert "written reason" in north.message
    north.type("Your reason for granting it", "A rare disease")
    north.click("Accept the study")
    assert group[NORTH].desk.repeats.next_number(group.id) == 1 and "waiver granted" in events(group[NORTH])
    north.click("Back")
    north.click("Confirm the roster code")
    north.type("The roster code", group.centre.roster_code)
    north.click("Confirm")
    assert not group.site(NORTH).needs_roster_code and not north.all("Confirm the roster code")


@pytest.fixture
def joined(group):
    group.invite(LABELLED)
    group.join(*SITES)
    group.answer(*SITES)
    group.centre.advance()
    group.deliver(*SITES)
    return group


def test_the_reviewer_sees_the_sums_that_leave_masked_and_holds_back_one_alone(joined, at):
    north = at(NORTH)
    north.click("Run the task")
    north.see("review-masked")
    said = glance(north)
    assert f"{SOUTH} and {WEST}" in said["Leaves masked"] and "11 patients" in said["What could open"]
    assert "“id”" in said["Never leaves"] and said["Anything unusual"] == "Nothing."
    north.tab("Every item and value")
    north.select("Items", "band of age")
    youngest = str(sum(float(row["age"]) < 38.5 for row in patients(NORTH)))
    assert north.rows("This site's own sums, before masking")[0] == (
        "Patients by age: 18 to 38.5",
        youngest,
        "2",
        "never",
    )
    north.select("Items", "Sex at birth")
    north.see("review-masked-values")
    counts = {row[0]: row[1] for row in north.rows("What an exact total waits for")}
    assert counts["Patients with Sex at birth = male"] == str(sum(row["sex"] == "male" for row in patients(NORTH)))
    north.click("Hold it back")
    states = [state for _, state in north.rows("Items")]
    assert states.count("▲ Held back") == 1 and states.count("✓ Leaves masked") == len(states) - 2
    north.tab("Summary")
    assert "stops those totals for all" in north.reads()


@pytest.mark.parametrize("answer", ["Conclude now", "Go on without them"])
def test_the_board_says_who_is_awaited_and_what_each_way_on_costs(joined, at, answer):
    joined.answer(NORTH, SOUTH)
    centre = at(CENTRE)
    centre.click(centre.named("Details of"))
    centre.see("board-waiting")
    assert f"still lack that of {WEST}" in centre.reads() and "fewer than three members remain" in centre.reads()
    assert {row[2] for row in centre.rows("Sites by exchange")} == {"Yes"}
    centre.click("Roster code")
    centre.see("board-code")
    assert " ".join(joined.centre.roster_code.split()[:5]) in centre.reads().replace("  ", " ")
    centre.click("Done")
    centre.click("Stop waiting")
    centre.see("board-stopped")
    centre.click("Wait")
    assert joined.centre.course.exchange == 2
    centre.click("Go on without late sites")
    centre.click(answer)
    results = joined.centre.results()
    assert results.totals is None and not results.analyses["table1"].failure
    assert any(f"totals are without {WEST}" in note for note in results.notes) == (answer == "Go on without them")


def test_the_window_warns_that_a_late_site_stays_out_of_the_totals(group, at):
    group.invite(ONE_EXCHANGE, [*SITES, "Eastbrook"])
    group.join(*SITES)
    group.answer(*SITES)
    centre = at(CENTRE)
    centre.click(centre.named("Details of"))
    centre.click("Go on without late sites")
    assert "the patients of Eastbrook will not be in the network's totals" in centre.reads()
    centre.click("Go on")
    assert set(group.centre.course.covered) == set(SITES)


def test_the_board_asks_again_past_a_lost_exchange(joined, at):
    centre = at(CENTRE)
    centre.click(centre.named("Details of"))
    centre.click("After a restore")
    centre.type("After exchange", "four")
    centre.click("Ask again", refused=True)
    centre.type("After exchange", "4")
    centre.click("Ask again")
    journeys.export(centre, joined.post)
    assert joined.centre.course.exchange == 5
