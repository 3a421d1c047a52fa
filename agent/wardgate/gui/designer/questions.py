"""The questions that a study can ask. Each method says which of them it answers."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from PySide6.QtWidgets import QGridLayout, QLayout, QWidget

from wardgate.gui.kit.controls import Button
from wardgate.gui.kit.layout import GAP, TIGHT, WIDE, Part, column, panel, row, stretch
from wardgate.gui.kit.text import text
from wardgate.methods.messages import Description
from wardgate.study.design import Question
from wardgate_gate.words import counted


@dataclass(frozen=True)
class Wording:
    title: str
    sentence: str
    needs: str
    analysis: str  # the name that its analysis starts with


QUESTIONS: dict[Question, Wording] = {
    "describe": Wording(
        "Describe a cohort", "Who are the patients? This gives a paper's Table 1.", "any variables", "cohort"
    ),
    "association": Wording(
        "Compare groups or estimate an association",
        "Does an exposure go with an outcome, other things being equal?",
        "an outcome, an exposure, and what to adjust for",
        "association",
    ),
    "time-to-event": Wording(
        "Time to an event",
        "How long until it happens, and for whom sooner?",
        "the time followed, and whether the event happened",
        "time to event",
    ),
    "change": Wording(
        "Change over time",
        "How does a measurement change from visit to visit?",
        "a patient column, a time and a measurement",
        "change",
    ),
    "prediction": Wording(
        "Build a prediction model",
        "Who will have the outcome? Patients that are held out test the model.",
        "an outcome and its predictors",
        "prediction",
    ),
    "sites": Wording(
        "How do the sites differ?",
        "Do their patients differ, or their units and codes?",
        "any variables",
        "site differences",
    ),
}


def question_cards(methods: dict[str, Description], choose: Callable[[str], object]) -> QLayout:
    """`choose` gets the method."""
    grid = QGridLayout()
    grid.setSpacing(GAP)
    for index, (question, wording) in enumerate(QUESTIONS.items()):
        suitable = {method: about for method, about in methods.items() if about.question == question}
        grid.addWidget(_card(wording, suitable, choose), *divmod(index, 3))
        grid.setColumnStretch(index % 3, 1)
    return grid


def _card(wording: Wording, methods: dict[str, Description], choose: Callable[[str], object]) -> QWidget:
    ways: list[Part] = []
    for method, about in methods.items():
        cost = counted(about.usual_exchanges, "exchange") if about.usual_exchanges else "Exchanges vary"
        sentence = about.about.partition("\n\n")[0]
        if len(methods) == 1:
            button = Button("Start", partial(choose, method), name=wording.title)
        else:
            button = Button(about.title, partial(choose, method), name=f"{wording.title}: {about.title}")
        button.setAccessibleDescription(sentence)
        ways.append(row(button, stretch(text(cost, "note"))))
        if len(methods) > 1:
            ways.append(text(sentence, "note"))
    words = text(wording.title, "strong"), text(wording.sentence, "soft"), text(f"Needs {wording.needs}.", "note")
    ways = ways or [text("No installed method answers this.", "note")]
    return panel(column(*words, *ways, None, gap=TIGHT + 1, margins=(WIDE - 4, GAP)), "card")
