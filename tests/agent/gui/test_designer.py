"""Designing from a question, and the window's small helps."""

import email
import re
import threading

import pytest
from PySide6.QtCore import Qt, QUrl
from PySide6.QtGui import QGuiApplication
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QListWidget, QWidget

from tests.agent.gui import journeys
from wardgate.gui import handover
from wardgate.gui.designer.mistakes import locate
from wardgate.gui.kit.table import TableView
from wardgate.gui.manual import FOLDER, Manual
from wardgate.methods.approved import Methods
from wardgate.study.file import load_study, parse_study


@pytest.fixture
def one_predicts(monkeypatch):
    """Whatever the installed methods declare, only one answers a question."""
    describe = Methods.describe

    def declared(methods, method):
        return describe(methods, method).replace(
            question="prediction" if method == "fedavg" else None, usual_exchanges=3
        )

    monkeypatch.setattr(Methods, "describe", declared)


def test_a_prediction_model_from_a_question_and_a_table(signed_in, one_predicts, tmp_path):
    rows = (
        f"{20 + number % 61},{1 + number % 2},{number % 3},{('no', 'yes')[number % 5 == 0]}" for number in range(200)
    )
    (table := tmp_path / "ward.csv").write_text("\n".join(("age,sex,visits,died", *rows)), encoding="utf-8")
    person = signed_in("Centre")
    person.click("Design a study")
    person.see("designer-question")
    assert "3 exchanges" in person.reads() and not person.can("Time to an event")
    person.click("Build a prediction model")
    person.click("Next", refused=True)
    person.see("designer-mistake")
    assert "✕ Fill this in." in person.reads()
    person.type("Title", "Deaths")
    assert "✕" not in person.reads()
    person.click("Next")
    person.click("Next", refused=True)
    person.drop(table)
    assert "codes of sex and visits" in person.message
    assert person.rows("The sample table")[0] == ("20", "1", "0", "yes")
    person.select("Variables", "sex")
    person.see("designer-codes")
    person.click("Name the codes")
    person.type("1 means", "male")
    person.click("Save", refused=True)
    person.type("2 means", "female")
    person.see("designer-name-codes")
    person.click("Save")
    person.select("Variables", "visits")
    person.choose("Type", "Number")
    person.type("Range", "0, 20")
    person.choose("Type", "Category")
    assert person.find("Levels").toPlainText() == "0\n1\n2"
    person.choose("Type", "Number")
    for step in ("Next", "Next", "Back", "Next"):
        person.click(step)
    person.click("Next", refused=True)
    person.see("designer-analysis-mistake")
    assert "Analyses › prediction › Outcome: Fill this in." in person.message
    person.choose("Outcome", "died")
    ticks = person.find("Predictors")
    for row, x in ((0, 200), (1, 12), (2, 200), (2, 200)):  # on the label, and on the box
        spot = ticks.visualItemRect(ticks.item(row)).center()
        spot.setX(ticks.visualItemRect(ticks.item(row)).left() + x)
        QTest.mouseClick(ticks.viewport(), Qt.MouseButton.LeftButton, pos=spot)
    person.click("Save the study file", tmp_path / "study.toml")
    study = load_study(tmp_path / "study.toml")
    assert study.split.test == 0.3
    assert study.analyses["prediction"].options == {"outcome": "died", "predictors": ["age", "sex"]}
    assert study.variables["sex"].codes == {"1": "male", "2": "female"}
    assert study.variables["visits"].range == (0, 20)


VARIABLES = """
title = "After discharge"
[variables]
age = { type = "number", range = [18, 98] }
arm = { type = "category", label = "Treatment", levels = ["usual", "new"] }
months = { type = "number", label = "Follow-up", range = [0, 60] }
died = { type = "category", levels = ["no", "yes"] }
"""


def test_a_regression_and_a_survival_analysis_are_designed_without_typing_any_syntax(signed_in, tmp_path):
    (start := tmp_path / "start.toml").write_text(VARIABLES, encoding="utf-8")
    person = signed_in("Centre")
    person.drop(start)
    person.click("Privacy settings")
    person.type("Smallest group (k)", "5")  # the last of that name is the waiver's
    person.see("designer-privacy")
    person.tab("Question")
    person.click("Compare groups or estimate an association")
    person.choose("Outcome", "died")
    person.tick("Predictors", "Treatment (arm)", "age")
    assert "In this order: arm and age." in person.reads()
    person.see("designer-regression")
    person.click("More options")
    person.click("Add a spline")
    person.click("Check the study", refused=True)
    assert person.message.startswith("Analyses › association › Splines: ")
    person.click("Dismiss")
    person.choose("Variable", "age")
    person.type("Knots", "40, 60, 80")
    person.click("More options")
    person.click("Add a rule")
    person.choose("Variable", "age")
    person.type("At least", "30")
    person.see("designer-records")
    person.tab("Question")
    person.click("Time to an event")
    person.choose("Time", "Follow-up (months)")
    person.choose("Event", "died")
    person.tick("Predictors", "Treatment (arm)")
    person.see("designer-survival")
    person.click("Check the study")
    person.tab("Sites")
    person.tick("Sites to invite", "North", "South", "Centre")
    assert "every figure has noise" in person.reads()
    person.click("Save the study file", tmp_path / "study.toml")
    assert load_study(tmp_path / "study.toml") == parse_study(f"""{VARIABLES}
        [waivers]
        k = 5
        [analyses.association]
        method = "regression"
        outcome = "died"
        predictors = ["arm", "age"]
        splines = [{{ variable = "age", knots = [40, 60, 80] }}]
        eligibility = [{{ variable = "age", at_least = 30 }}]
        [analyses."time to event"]
        method = "survival"
        time = "months"
        event = "died"
        predictors = ["arm"]
    """)


@pytest.mark.parametrize(
    ("message", "told"),
    [
        ("variables.a.b.range[2]: is required. Add it.", "Variables › a.b › Range: Give the lowest and the highest"),
        ("variables.a: levels has 'x' twice.", "Variables › a › Levels: Levels has 'x' twice."),
        ("In analyses.risk, outcome: 'a' is a number.", "Analyses › risk › Outcome: 'a' is a number."),
        ("eligibility[1].at_least: must be a number.", "Cohort › rule 1 › At least: Must be a number."),
        ("analyses.risk.splines[1].knots: is required. Add it.", "Analyses › risk › Splines: Knots: fill this in."),
        ("waivers.k: must be at least 3.", "Study › Waivers: Smallest group (k): must be at least 3."),
        ("Something else went wrong.", "Something else went wrong."),
    ],
)
def test_a_mistake_is_traced_to_its_field(message, told):
    (mistake,) = locate(message, {"variables": {"a": {}, "a.b": {}}, "analyses": {"risk": {}}})
    assert str(mistake).startswith(told)


def test_the_board_reminds_late_sites_and_duplicates_the_study(signed_in, network, tmp_path):
    person = signed_in("Centre")
    person.click("Contacts")
    person.select("Pinned cards", "South")
    person.click("Set the email address")
    person.type("Email address", "south")
    person.click("Save", refused=True)
    person.type("Email address", "south@example.org")
    person.click("Save")
    person.see("contacts-email")
    person.click("Studies")
    person.click(person.named("Details of"))
    person.click("Set a due date")
    person.type("Due by", "2099-03-31")
    person.click("Save")
    person.click("Draft a reminder", tmp_path)
    person.see("board-due")
    assert "Due by 2099-03-31" in person.reads() and "address of North" in person.message
    assert email.message_from_bytes(next(tmp_path.glob("*.eml")).read_bytes())["To"] == "south@example.org"
    person.click("Export again")
    person.choose("Write it as", "An email draft, with the file attached")
    person.see("export-email")
    assert person.find("Email addresses").text() == "south@example.org"
    journeys.export(person, network.post)
    person.click("Duplicate this study")
    assert person.find("Title").text().startswith("Copy of Age at")
    person.tab("Sites")
    person.click("Invite the sites")
    person.click("Invite")
    assert [len(status.sites) for status in network.centre.studies()] == [2, 2]


def test_a_table_is_copied_whole_and_no_cell_becomes_a_formula(qapp):
    view = TableView("t", ("Term", "β"), [("=cmd()", "−0.25"), ("<b>", "1\n2 sites")])
    QTest.keyClick(view, Qt.Key.Key_C, Qt.KeyboardModifier.ControlModifier)
    copied = QGuiApplication.clipboard().mimeData()
    assert copied.text() == "Term\tβ\n'=cmd()\t-0.25\n<b>\t1 2 sites\n"
    assert "<td>&lt;b&gt;</td>" in copied.html()
    QGuiApplication.clipboard().clear()


def test_a_narrow_table_wraps_its_cells_and_does_not_scroll_sideways(qtbot):
    cells = ("Fine-tuned at this site", "0.73 (0.65 to 0.81)", "−0.01 (−0.09 to 0.06)")
    qtbot.addWidget(view := TableView("t", ("Model", "AUC", "Difference"), [cells]))
    view.setFixedWidth(sum(map(view.fontMetrics().horizontalAdvance, cells)))  # no room for any padding
    view.show()
    qtbot.waitUntil(lambda: view.rowHeight(0) > 2 * view.fontMetrics().height())
    assert view.horizontalHeader().length() <= view.width()


def test_every_picture_in_the_manual_exists_and_is_used():
    pages = (page.read_text(encoding="utf-8") for page in FOLDER.glob("*.md"))
    shown = {name for page in pages for name in re.findall(r"\]\(images/(.*?)\)", page)}
    assert shown == {path.name for path in (FOLDER / "images").iterdir()}


def test_help_opens_the_manual_and_follows_only_its_own_links(window):
    person = window("none yet")
    person.click("Help")
    manual = person.shell.findChild(Manual)
    assert manual.isVisible() and manual.text.toPlainText().startswith("A first study")
    listed = manual.findChild(QListWidget)
    assert listed.findItems("Glossary", Qt.MatchFlag.MatchExactly)
    for link in ("site.md#results", "https://example.org/window.md", "../README.md"):
        manual.follow(QUrl(link))
        assert manual.text.toPlainText().startswith("For the site's analyst")
    manual.close()


def test_a_double_clicked_file_goes_to_the_open_window(qtbot, tmp_path):
    bundle, folder, taken, answers = tmp_path / "réponse.wgbundle", tmp_path / "handover", [], []
    assert not handover.hand_over(bundle, folder)
    qtbot.addWidget(owner := QWidget())
    receiver = handover.Receiver(owner, folder, taken.extend)
    threading.Thread(target=lambda: answers.append(handover.hand_over(bundle, folder))).start()
    qtbot.waitUntil(lambda: bool(answers))
    assert answers == [True] and taken == [bundle]
    receiver.close()
    assert not handover.hand_over(bundle, folder)
