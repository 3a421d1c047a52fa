import json

import pytest

from tests.agent.gui import journeys
from tests.agent.gui.conftest import STUDY
from wardgate.gui.kit.field_text import FieldText, alternatives
from wardgate.study.file import load_study, parse_study


def add(person, what, name, kind_field, kind):
    person.click(f"Add {what}")
    person.type("Name", name)
    person.choose(kind_field, kind)
    person.click("Add")


def test_a_study_is_designed_from_nothing_and_outlasts_the_window(signed_in, tmp_path):
    person = signed_in("Centre")
    person.click("Design a study")
    person.click("Start an empty study")
    person.type("Title", "Designed")
    person.type("Patient column", "id")
    person.type("Keep the cohorts until", "2040-01-31")
    person.tab("Variables")
    for name, limits in (("age", "18, 100"), ("time", "0, 5"), ("egfr", "0, lots")):
        add(person, "a variable", name, "Type", "Number")
        person.type("Range", limits)
    person.click("Check the study", refused=True)
    assert person.message.startswith("Variables › egfr › Range: Must be a number")
    assert "✕ Must be a number" in person.reads()
    person.click("Dismiss")
    person.type("Range", "0, 130.5")
    add(person, "a variable", "arm", "Type", "Category")
    person.type("Levels", "usual, or none\nnew")
    person.click("More options")
    person.type("Codes", "0 = usual, or none\n1 = new")
    person.tab("Cohort")
    person.click("Add a rule")
    person.choose("Variable", "age")
    person.type("At least", "30")
    person.choose("Test part", "30% of the patients")
    person.close()

    person = signed_in("Centre")
    person.click("Design a study")
    person.tab("Analyses")
    add(person, "an analysis", "course", "Method", "Course over time (PEAL)")
    assert person.find("Outcome").findText("arm") < 0  # its schema asks for a number
    person.choose("Outcome", "egfr")
    person.choose("Time", "time")
    person.tick("Fixed", "time", "arm")
    person.click("Fixed: add an interaction")
    person.choose("Fixed: variable 1 of a new interaction", "arm")
    person.choose("Fixed: variable 2 of a new interaction", "time")
    person.click("Add the interaction")
    person.click("More options")
    person.type("Knots", "1, 2.5, 4")
    person.click("Site intercept")
    person.click("Check the study")
    person.click("Save the study file", tmp_path / "study.toml")
    assert load_study(tmp_path / "study.toml") == parse_study("""
        title = "Designed"
        patient = "id"
        retain_until = 2040-01-31
        split.test = 0.3
        eligibility = [{ variable = "age", at_least = 30 }]
        [variables]
        age = { type = "number", range = [18, 100] }
        time = { type = "number", range = [0, 5] }
        egfr = { type = "number", range = [0, 130.5] }
        arm = { type = "category", levels = ["usual, or none", "new"], codes = { 0 = "usual, or none", 1 = "new" } }
        [analyses.course]
        method = "peal"
        outcome = "egfr"
        time = "time"
        fixed = ["time", "arm", ["arm", "time"]]
        spline.knots = [1, 2.5, 4]
        site_intercept = false
    """)


def test_variables_are_drafted_from_a_table_and_what_was_left_out_is_told(signed_in, sample):
    person = signed_in("Centre")
    person.click("Design a study")
    person.click("Draft from a table", sample.extracts["Harbour"])
    assert {("age", "Number"), ("sex", "Category")} <= set(person.rows("Variables"))
    assert "Left out 'hospital'" in person.message
    person.select("Variables", "pressure")
    person.click("Rename")
    person.type("Name", "age")
    person.click("Rename", refused=True)
    person.type("Name", "systolic")
    person.click("Rename")
    assert ("systolic", "Number") in person.rows("Variables")
    person.click("Remove")
    person.click("Remove")
    assert ("systolic", "Number") not in person.rows("Variables")


def test_looking_at_every_form_changes_nothing_in_a_study(signed_in, sample, tmp_path):
    person = signed_in("Centre")
    journeys.look_over_a_design(person, sample)
    person.drop(sample.study)
    for part in ("Variables", "Analyses"):
        person.tab(part)
        for at in range(len(person.rows(part))):
            person.find(part).choose(at)
            if person.can("More options"):
                person.click("More options")
    person.tab("Cohort")
    person.tab("Sites")
    person.click("Save the study file", tmp_path / "again.toml")
    assert (tmp_path / "again.toml").read_bytes() == sample.study.read_bytes()


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        ({"type": "string"}, "007"),
        ({"type": "number"}, -1e-7),
        ({"type": "array", "items": {"type": "integer"}}, [16]),
        ({"type": "array", "items": {"anyOf": [{"type": "string"}, {"type": "number"}]}}, ["n/a", -9]),
        ({"anyOf": [{"type": "integer"}, {"type": "array", "items": {"type": "number"}}]}, 32),
        ({"anyOf": [{"type": "integer"}, {"type": "array", "items": {"type": "number"}}]}, [40]),
        ({"type": "object", "additionalProperties": {"type": "string"}}, {">=5": "high"}),
        ({"type": "array", "items": {"$ref": "#/$defs/Tree"}}, [[[], []]]),
    ],
)
def test_an_option_of_any_schema_reads_back_from_its_field(schema, value):
    definitions = {"Tree": {"type": "array", "items": {"$ref": "#/$defs/Tree"}}}
    field_text = FieldText(alternatives(schema, definitions), definitions)
    assert field_text.read(field_text.write(value)) == value


def test_a_forecast_and_a_rehearsal(signed_in, network, tmp_path):
    (study := tmp_path / "study.toml").write_text(STUDY, encoding="utf-8")
    header, *rows = network.extract.read_text(encoding="utf-8").splitlines()
    pooled = [f"{header},where", *(f"{row},{'AB'[at < 140]}" for at, row in enumerate(rows))]
    (table := tmp_path / "pooled.csv").write_text("\n".join(pooled), encoding="utf-8")
    person = signed_in("Centre")
    person.drop(study)
    person.tab("Try it")
    person.click("Make a forecast")
    person.type("The sites", "North, many")
    person.click("Run the forecast", refused=True)
    person.type("The sites", "North, the large, 400, 0.2\nTiny\t6\t0.2")
    person.click("Run the forecast")
    person.see("forecast-page")
    assert "Tiny" in str([one.rows for one in person.controls() if hasattr(one, "rows")])
    person.click("Back")
    person.click("Rehearse")
    person.drop(table)
    person.click("Match the columns")
    person.choose("The column that names the site", "where")
    person.click("Check the data")
    person.click("Rehearse", tmp_path / "rehearsal")
    assert "Report of a rehearsal" in person.reads()
    results = json.loads((tmp_path / "rehearsal" / "results.json").read_bytes())
    assert results["analyses"]["table1"]["contributors"] == ["A", "B"]


def test_going_on_without_a_late_site_and_joining_ones_own_study_by_an_amendment(signed_in, network):
    centre, north = signed_in("Centre"), signed_in("North")
    journeys.accept_and_attach(north, [network.invitation], network.extract)
    centre.drop(*journeys.reply(north, network.post))
    assert [row[:2] for row in centre.rows("Sites by exchange")] == [
        ("South", "▲ Owes a reply"),
        ("North", "✓ Replied"),
    ]
    centre.select("Sites by exchange", "South")
    centre.click("Set the site aside")
    assert centre.can("Combine the replies")
    centre.select("Sites by exchange", "South")
    centre.click("Wait for the site again")
    centre.click("Go on without late sites")
    assert "South" in centre.reads()
    centre.click("Go on")
    north.drop(*journeys.export(centre, network.post))
    assert north.can("Save the report")
    north.click("Studies")
    assert "Results of" in north.reads() and "Exchange 2" not in north.reads()  # the results are no exchange

    centre.click("Amend")
    add(centre, "an analysis", "shift", "Method", "Differences between sites")
    centre.tab("Sites")
    centre.tick("Sites to add", "Centre")
    centre.tab("Progress")
    centre.tick("Start again", "table1")
    centre.see("amendment-progress")
    centre.click("Review the changes")
    centre.see("amendment")
    assert "shift" in centre.find("The changes").toPlainText()
    centre.click("Amend the study")
    north.drop(*journeys.export(centre, network.post))
    assert "What has changed" in north.reads() and north.can("Accept the study")
    centre.click("Studies")
    assert centre.can("Read the invitation, and accept it") and centre.can("Import the next bundle when it arrives")


def test_the_sample_is_played_in_both_roles_and_leaves_nothing_behind(window, network, tmp_path):
    person = window("nothing yet")
    journeys.start_the_sample(person)
    assert "They look random" in dict(person.all("Table")[0].rows)["Leaves masked"]
    extract = person.shell.sample.extract
    person.click("Leave the sample")
    assert person.can("Set up this site") and not extract.exists() and not (tmp_path / "nothing yet").exists()
