"""Every problem in the file, each with what can be done about it."""

from collections.abc import Callable, Sequence

from PySide6.QtWidgets import QWidget

from wardgate.gui.kit.controls import Choice
from wardgate.gui.kit.layout import GAP, Part, card, row, stretch
from wardgate.gui.kit.text import badge, text
from wardgate.reading.matching import ACTIONS, Matching
from wardgate.reading.problems import Problem

_MAX_SHOWN = 30


def problem_cards(problems: Sequence[Problem], matching: Matching, correct: Callable[[Matching], object]) -> list[Part]:
    cards: list[Part] = [_card(problem, matching, correct) for problem in problems[:_MAX_SHOWN]]
    rest = len(problems) - _MAX_SHOWN
    if rest > 0:
        cards.append(text(f"There are {rest:,} more. Those that need a choice always come first.", "note"))
    return cards


def _card(problem: Problem, matching: Matching, correct: Callable[[Matching], object]) -> QWidget:
    if problem.blocks:
        state = badge("To resolve", "bad")
    else:
        state = badge("Resolved", "good") if problem.action else badge("Note", "quiet")
    remedy: list[Part] = [stretch(text(problem.advice, "soft"), 2)]
    if problem.actions:

        def resolve(action: str | None) -> None:
            correct(matching.resolve(problem.kind, problem.variable, action))

        options = {action: ACTIONS[action] for action in problem.actions}
        choice = Choice(options, problem.action, resolve, unset="Or choose what to do…")
        choice.setAccessibleName(f"What to do: {problem.cause}")
        remedy.append(stretch(choice))
    return card(row(state, stretch(text(problem.message))), row(*remedy), gap=GAP - 4)
