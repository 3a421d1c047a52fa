"""What people do at the window, step by step. The tests and the screenshots take the same journeys."""

import re
from types import SimpleNamespace

from tests.agent.gui.driver import PASSPHRASE

FINGERPRINT = re.compile(r"^(?:[0-9A-Z]{4}[ -]){4,}[0-9A-Z]{4}$", re.MULTILINE)
ROSTER_CODE = re.compile(r"^(?:(?:[a-z]+  ){4}[a-z]+\n?){4}", re.MULTILINE)
RECOVERY_KEY = re.compile(r"SECRET(?: [0-9a-f]{8}){5}")


def first_run(person, site, role, cards):
    """Gives the recovery key and the fingerprint, as the window showed them."""
    person.see("welcome")
    person.click("Set up this site")
    person.type("The site's name", site)
    person.type("Your own name", role)
    person.type("Passphrase", PASSPHRASE)
    person.type("Passphrase, again", PASSPHRASE)
    person.see("set-up")
    person.click("Create the workspace")
    key = RECOVERY_KEY.search(person.reads())[0]
    assert not FINGERPRINT.search(person.reads())
    assert not person.can("Continue")
    person.click("I have stored the key away from this computer")
    person.see("recovery-key")
    person.click("Continue")
    before = set(cards.iterdir())
    person.click("Save the card", cards)
    (card,) = set(cards.iterdir()) - before
    return SimpleNamespace(key=key, card=card, fingerprint=FINGERPRINT.search(person.reads())[0])


def pin(person, theirs):
    person.drop(theirs.card)
    assert theirs.fingerprint not in person.reads()
    person.type("Their fingerprint", theirs.fingerprint)
    person.see("pin")
    person.click("Pin the card")


def set_up_network(centre, name, sites, cards):
    """The first site also pins the coordinator by phone. Then all confirm one roster."""
    cards.mkdir()
    own = first_run(centre, name, "statistician", cards)
    for number, (site, person) in enumerate(sites.items()):
        theirs = first_run(person, site, "analyst", cards)
        if not number:
            pin(person, own)
            pin(centre, theirs)
            person.see("contacts")
        person.click("Finish")
        person.see("home-empty")
    centre.click("Make a roster", cards)
    centre.click("Save the roster file", cards)
    centre.see("roster")
    code = ROSTER_CODE.search(centre.reads())[0]
    for person in sites.values():
        person.drop(cards / "roster.wgroster")
        person.type("The roster code", code)
        person.click("Confirm the roster")
    centre.click(centre.named("Every site has said"))
    centre.click("Confirm the roster")
    centre.click("Finish")


def export(person, post):
    """Gives the files that were written."""
    before = set(post.iterdir())
    if person.find("Folder").text() != str(post):
        person.type("Folder", post)
    person.see("export" if "Send the reply" in person.reads() else "export-task")
    person.click("Export")
    return sorted(set(post.iterdir()) - before)


def invite(centre, study, sites, post):
    centre.drop(study)
    centre.tab("Sites")
    centre.tick("Sites to invite", *sites)
    centre.see("designer-sites")
    centre.click("Invite the sites")
    centre.see("invite")
    centre.click("Invite")
    return export(centre, post)


def accept_and_attach(person, invitation, extract):
    person.drop(*invitation)
    person.see("invitation")
    person.click("Accept the study")
    person.see("attach")
    person.drop(extract)
    person.see("attach-file")
    person.click("Match the columns")
    person.see("attach-columns")
    person.click("Check the data")
    person.see("attach-check")
    for affirmation in [one.accessibleName() for one in person.controls() if "I affirm" in one.accessibleName()]:
        person.click(affirmation)
    person.click("Prepare the cohort")
    person.see("attach-cohort")
    person.click("Freeze the cohort")


def reply(person, post):
    person.see("study")
    person.click("Run the task")
    person.see("review")
    if "They look random" in str(person.all("Table")[0].rows):
        person.tab("Every item and value")
        masked = [name for name, state in person.rows("Items") if state.endswith("masked")]
        person.select("Items", next((name for name in masked if "each level" in name), masked[0]))
        person.see("review-values")
    person.click(person.named("Approve"))
    return export(person, post)


def advance(centre, replies, post):
    centre.drop(*replies)
    centre.see("board")
    centre.click("Combine the replies")
    if centre.shell.dialog:
        centre.click("Finish it now")
    return export(centre, post)


def exchange_until_done(centre, sites, post):
    """Each site has its first task ready to run. Gives what each later exchange cost a site, in clicks."""
    replies, costs = [file for person in sites for file in reply(person, post)], []
    while True:
        (task,), replies = advance(centre, replies, post), []
        for person in sites:
            person.clicks = 0
            person.drop(task)
            if person.can("Run the task"):
                replies += reply(person, post)
                costs.append(person.clicks)
        if not replies:
            return costs


def start_the_sample(person):
    """As docs/first-study.md tells it, up to the review of the first masked totals."""
    person.click("Play a sample study")
    person.see("sample-questions")
    person.click("Switch to the site")
    assert "Invite the sites" in person.message
    person.tab("Analyses")
    person.select("Analyses", "odds")
    person.see("sample-analysis")
    while person.can("Next"):
        person.click("Next")
    for step in ("Invite the sites", "Invite", "Export", "Switch to the site"):
        person.click(step)
    person.see("sample-invitation")
    person.click("Accept the study")
    person.click("Match the columns")
    person.select("Variables", "cause")
    person.see("sample-columns")
    for step in ("Check the data", "Prepare the cohort", "Freeze the cohort"):
        person.click(step)
    person.see("sample-study")
    person.click("Run the task")
    person.see("sample-held")
    assert "The gate holds" in person.reads()
    person.tab("Every item and value")
    person.see("sample-held-item")
    assert person.can("Record an exception")
    for step in ("Approve", "Export", "Switch to the coordinator", "Combine the replies", "Export"):
        person.click(person.named(step))
    person.click("Switch to the site")
    person.click("Run the task")
    person.see("sample-review")


def finish_the_sample(person):
    person.tab("Every item and value")
    person.select("Items", "each level of Sex")
    person.see("sample-masked-item")
    person.click("Switch to the coordinator")
    person.see("sample-silent-member")
    person.click("Switch to the site")
    while not person.can("Save the report"):
        if person.can("Run the task"):
            person.click("Run the task")
        for step in ("Approve", "Export", "Switch to the coordinator", "Combine the replies"):
            person.click(person.named(step))
        if person.shell.dialog:
            person.click("Finish it now")
        person.click("Export")
        person.click("Switch to the site")
    person.see("sample-findings")


def look_over_a_design(centre, sample):
    """It leaves the designer empty again."""
    centre.click("Design a study")
    centre.see("designer-start")
    centre.click("Open a study file", sample.study)
    for tab in ("Study", "Variables", "Cohort", "Analyses"):
        centre.tab(tab)
        centre.see(f"designer-{tab.lower()}")
    for analysis in ("odds", "admission"):
        centre.select("Analyses", analysis)
        centre.see(f"designer-{analysis}")
    centre.select("Analyses", "course")
    centre.click("More options")
    centre.see("designer-interactions")
    centre.tab("Try it")
    centre.see("designer-try")
    centre.click("Show the ethics pack")
    centre.see("ethics")
    centre.click("Back")
    centre.click("Make a forecast")
    centre.see("forecast")
    centre.click("Back")
    centre.click("Rehearse")
    centre.drop(sample.data)
    centre.click("Match the columns")
    centre.click("Check the data", refused=True)
    centre.see("rehearsal")
    centre.click("Back")
    centre.tab("Question")
    centre.click("Start an empty study")
    centre.click("Replace it")


def look_over_results(centre, site, sample, folder):
    """Leaves the report in `folder`, and the scores of another site's file."""
    centre.see("board-finished")
    assert {row[1] for row in centre.rows("Sites by exchange")} == {"✓ Took part"}
    centre.click("Write the report")
    centre.see("findings")
    centre.tab("Full report")
    centre.select("Sections", "course")
    centre.see("results")
    centre.select("Sections", "table1")
    centre.see("results-table")
    centre.click("Save the report", folder / "report")
    site.tab("This site's patients")
    site.see("local-results")
    assert "must stay at this site" in site.reads()
    site.tab("One patient")
    site.type("The patient's identifier, as in the extract", "nobody", enter=True, refused=True)
    site.type("The patient's identifier, as in the extract", "R0003", enter=True)
    site.see("patient")
    assert "This describes one patient" in site.reads()
    site.tab("Models")
    site.see("models")
    site.click("Score a file with risk")
    site.drop(sample.extracts["Harbour"])
    site.click("Match the columns")
    site.click("Check the data")
    site.see("scoring")
    site.click("Save the scores", folder / "scores.csv")
    site.click("Studies")
    site.see("home")
    site.click(site.named("Details of"))
    site.click("What has left this site")
    site.click("Show")
    site.see("release")
    assert "What leaves" in site.reads()
    centre.click("Back")
    centre.click("Amend")
    centre.see("amend")


def look_over_the_workspace(person):
    seen_elsewhere = ("Studies", "Design a study", "Contacts", "Help", "People")
    places = [place for group in person.shell.go.places() for place in group if place not in seen_elsewhere]
    for place in (*places, "People"):
        person.click(place)
        person.see(place.lower().replace(" ", "-"))
    person.click("Add a person")
    person.click("Add", refused=True)
    person.see("add-person")
    person.click("Cancel")
    person.click("Lock")
    person.see("sign-in")
