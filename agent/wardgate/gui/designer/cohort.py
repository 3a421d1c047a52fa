"""Who is eligible, and which patients are held out."""

from collections.abc import Callable
from typing import Any

from PySide6.QtWidgets import QWidget

from wardgate.gui.designer.draft import StudyDraft
from wardgate.gui.designer.mistakes import Mistake
from wardgate.gui.designer.screen import Designer
from wardgate.gui.kit.controls import CheckList, Choice, field
from wardgate.gui.kit.form import Form
from wardgate.gui.kit.layout import WIDE, Holder, Part, column, row, scrolling, stretch
from wardgate.gui.kit.lists import RecordList, Values
from wardgate.gui.kit.text import marked, text

_BY_RULE = "rule"
_SHARES: dict[Any, str] = {0: "None", **{tenths / 10: f"{tenths}0% of the patients" for tenths in range(1, 10)}}


def cohort_page(designer: Designer) -> QWidget:
    def fields_of(number: int, rule: Values) -> list[Part]:
        return [rule_fields(designer.draft, rule, designer.keep, across=True), *_mistakes(designer, str(number))]

    def renumbered() -> None:
        designer.mistakes.clear()  # they go by the rules' numbers
        designer.keep()

    return scrolling(
        text("Eligibility", "heading"),
        text("A patient must meet every rule. With no rule, everyone is eligible.", "soft"),
        RecordList("rule", designer.draft.tables.setdefault("eligibility", []), fields_of, renumbered),
        text("Split", "heading"),
        text("Held-out patients judge a prediction model that never saw them. Every analysis leaves them out.", "soft"),
        row(*(stretch(_held_out(designer, part)) for part in ("validation", "test")), gap=WIDE),
        gap=WIDE - 6,
    )


def rule_fields(draft: StudyDraft, rule: Values, changed: Callable[[], object], *, across: bool = False) -> Part:
    """A variable, with the levels or the bounds that suit its type."""
    condition = Holder()

    def choose_variable(name: str | None) -> None:
        rule.clear()
        if name:
            rule["variable"] = name
        changed()
        show_condition()

    def choose_levels(levels: list[str]) -> None:
        rule["one_of"] = levels
        changed()

    def show_condition() -> None:
        spec = draft.table("variables").get(rule.get("variable", ""))
        if not spec:
            condition.hold()
        elif spec["type"] == "category":
            levels = CheckList(spec.get("levels", ()), rule.get("one_of", ()), rows=4)
            levels.changed.connect(choose_levels)
            condition.hold(field("Is one of", levels))
        else:
            bound = {"type": "string", "format": "date"} if spec["type"] == "date" else {"type": "number"}
            schema = {"properties": dict.fromkeys(("at_least", "above", "at_most", "below"), bound)}
            condition.hold(row(*Form(schema, changed=changed).fields(schema, rule)))

    labels = {name: variable.label for name, variable in draft.variables().items()}
    variable = field("Variable", Choice(labels, rule.get("variable"), choose_variable, unset="Choose…"))
    show_condition()
    return row(stretch(column(variable, None)), stretch(condition, 2)) if across else column(variable, condition)


def _mistakes(designer: Designer, entry: str) -> list[Part]:
    found = designer.mistakes["Cohort", entry].items()
    return [text(marked(str(Mistake("", "", key, words)), "bad"), "mistake") for key, words in found]


def _held_out(designer: Designer, part: str) -> Holder:
    """A part of the split is a share of the patients, or a rule."""
    split, rule = designer.draft.table("split"), Holder()

    def choose(share: Any) -> None:
        split[part] = {} if share == _BY_RULE else share
        designer.keep()
        show_rule()

    def show_rule() -> None:
        is_rule = isinstance(split.get(part), dict)
        rule.hold(*([rule_fields(designer.draft, split[part], designer.keep)] if is_rule else []))

    current = _BY_RULE if isinstance(split.get(part), dict) else split.get(part, 0)
    choice = Choice(_SHARES | {_BY_RULE: "Those who meet a rule"}, current, choose)
    show_rule()
    return Holder(field(f"{part.capitalize()} part", choice), rule, *_mistakes(designer, part), None)
