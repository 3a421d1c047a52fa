"""Controls for the options that are lists: of variables, and of records such as eligibility rules."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from PySide6.QtWidgets import QWidget

from wardgate.display.wording import listed
from wardgate.gui.kit.controls import Button, CheckList, Choice, folded
from wardgate.gui.kit.layout import GAP, TIGHT, Holder, Part, card, column, row, stretch
from wardgate.gui.kit.text import text

Values = dict[str, Any]  # a table of the study file, which need not be valid yet
Term = str | list[str]  # a variable, or an interaction of several
_FEW_VARIABLES = 12
_MAX_FACTORS = 3


class VariableList(QWidget):
    """Ticked variables, and where the option takes them, interactions among them."""

    def __init__(
        self, name: str, labels: Mapping[str, str], terms: list[Term], interacts: bool, put: Callable[[Any], None]
    ) -> None:
        """`labels` words each variable that may be chosen."""
        super().__init__()
        self._name, self._labels, self._terms, self._put = name, labels, list(terms), put
        self._ticks = CheckList(labels, [term for term in terms if isinstance(term, str)], columns=2)
        self._ticks.changed.connect(self._ticked)
        self._order, self._interactions = text("", "note"), Holder()
        self.setFocusProxy(self._ticks)
        below = row(stretch(self._order))
        if len(labels) > _FEW_VARIABLES:
            below.addWidget(Button("Tick them all", self._ticks.tick_all, "link", name=f"{name}: tick them all"))
        layout = column(self._ticks, below, gap=TIGHT)
        self.setLayout(layout)
        self._show_order()
        if interacts:
            layout.addWidget(self._interactions)
            self._show_interactions()

    def _show_order(self) -> None:
        """It matters, since a model's first predictor is its exposure."""
        ticked = self._ticks.value
        self._order.setText(f"In this order: {listed(ticked, _FEW_VARIABLES)}." if ticked else "None is ticked.")

    def _ticked(self, ticked: list[str]) -> None:
        kept = [term for term in self._terms if isinstance(term, list) or term in ticked]
        self._terms = kept + [name for name in ticked if name not in kept]
        self._put(self._terms or None)
        self._show_order()

    def _set_terms(self, terms: list[Term]) -> None:
        self._terms = terms
        self._put(terms or None)
        self._show_interactions()
        self._ticks.setFocus()

    def _show_interactions(self) -> None:
        rows = [self._interaction(term) for term in self._terms if isinstance(term, list)]
        new = folded("Add an interaction…", self._new_interaction, name=f"{self._name}: add an interaction")
        self._interactions.hold(*rows, new, gap=TIGHT)

    def _interaction(self, factors: list[str]) -> Part:
        def remove() -> None:
            self._set_terms([term for term in self._terms if term != factors])

        words = " × ".join(map(str, factors))
        return row(stretch(text(words)), Button("Remove", remove, "link", name=f"Remove {words}"))

    def _new_interaction(self) -> list[Part]:
        choices = [Choice(self._labels, unset="–") for _ in range(_MAX_FACTORS)]
        for number, choice in enumerate(choices, 1):
            choice.setAccessibleName(f"{self._name}: variable {number} of a new interaction")

        def add() -> None:
            factors = [choice.value for choice in choices if choice.value]
            if len(factors) > 1 and factors not in self._terms:
                self._set_terms([*self._terms, factors])

        return [row(*map(stretch, choices), Button("Add", add, name="Add the interaction"), gap=GAP - 4)]


class RecordList(Holder):
    """A card for each record. It edits `records` in place, and calls `changed` when one is added or removed."""

    def __init__(
        self,
        noun: str,
        records: list[Values],
        fields_of: Callable[[int, Values], list[Part]],
        changed: Callable[[], object],
    ) -> None:
        """`fields_of` gets a record's number, counted from 1, and the record."""
        super().__init__()
        self._noun, self._records, self._fields_of, self._changed = noun, records, fields_of, changed
        self._show()

    def _show(self) -> None:
        cards = []
        for number, record in enumerate(self._records, 1):
            remove = Button("Remove", partial(self._remove, number), "link", name=f"Remove {self._noun} {number}")
            cards.append(card(*self._fields_of(number, record), remove, gap=GAP - 2))
        self.hold(*cards, Button(f"Add a {self._noun}", self._add))

    def _add(self) -> None:
        self._records.append({})
        self._changed()
        self._show()

    def _remove(self, number: int) -> None:
        del self._records[number - 1]
        self._changed()
        self._show()
