"""A list of named entries beside the form of the chosen one: the variables, and the analyses."""

from typing import Any

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QLabel, QWidget

from wardgate.gui.designer.screen import Designer
from wardgate.gui.kit.controls import Button, Choice, field, line
from wardgate.gui.kit.form import Form, Values
from wardgate.gui.kit.layout import WIDE, Holder, Part, column, row, scrolling, wide
from wardgate.gui.kit.table import TableView
from wardgate.gui.kit.text import marked, text
from wardgate_gate.errors import Refusal


class NamedEntries(QWidget):
    key: str  # of the study file's table
    noun: str
    kind_key: str  # the entry's key that chooses its form
    empty: str

    def __init__(self, designer: Designer) -> None:
        super().__init__()
        self.designer, self.shell, self.draft, self.offered = designer, designer.shell, designer.draft, designer.offered
        self.changed, self._form, self._tab = designer.keep, Holder(), self.key.capitalize()
        columns = ("Name", self.kind_key.capitalize())
        self._table = TableView(self.key.capitalize(), columns, chosen=self._show, fills=True)
        self._edits = [Button("Rename…", self._rename), Button("Remove", self._remove)]
        add = Button("Add…", self._add, name=f"Add {self.noun}")
        self.setLayout(row(wide(column(self._table, row(add, *self._edits, None)), 2), wide(self._form, 3), gap=WIDE))
        at_fault = designer.mistakes.entries(self._tab)
        self._list(next((at for at, name in enumerate(self._entries) if name in at_fault), 0))

    def mistakes(self, name: str) -> dict[str, str]:
        return self.designer.mistakes.at(self._tab, name)

    def add_entry(self, name: str, kind: str) -> None:
        self._entries[name] = {self.kind_key: kind}

    def refresh(self) -> None:
        self._edited(self._table.current)

    def kinds(self) -> dict[str, str]:
        raise NotImplementedError

    def fields(self, name: str, entry: Values) -> list[Part]:
        raise NotImplementedError

    def with_more(self, form: Form, schema: dict[str, Any], name: str, first: list[str]) -> list[Part]:
        """The other fields wait behind a button, unless they have a value or a mistake."""
        entry = self._entries[name]
        first = [key for key in dict.fromkeys((*first, *entry, *self.mistakes(name))) if key != self.kind_key]
        if not (rest := [key for key in schema.get("properties", ()) if key not in (*first, self.kind_key)]):
            return form.fields(schema, entry, first)
        more = Holder()
        more.hold(Button("More options", lambda: more.hold(*form.fields(schema, entry, rest), gap=WIDE - 4), "link"))
        return [*form.fields(schema, entry, first), more]

    @property
    def _entries(self) -> dict[str, Values]:
        return self.draft.table(self.key)

    @property
    def _chosen(self) -> str:
        return list(self._entries)[self._table.current]

    def _list(self, at: int) -> None:
        kinds = self.kinds()
        self._table.show_rows([(n, kinds.get(kind := str(e[self.kind_key]), kind)) for n, e in self._entries.items()])
        for button in self._edits:
            button.setEnabled(bool(self._entries))
        if self._entries:
            self._table.setCurrentIndex(self._table.rootIndex())
            self._table.choose(at)
        else:
            self._form.hold(text(self.empty, "soft"), None)

    def _show(self, at: int) -> None:
        name, entry = list(self._entries.items())[at]
        general = [text(marked(words, "bad"), "mistake") for key, words in self.mistakes(name).items() if not key]
        self._form.hold(form := scrolling(text(name, "heading"), *general, *self.fields(name, entry), gap=WIDE - 4))
        labels = form.findChildren(QLabel)
        if first := next((label for label in labels if label.property("look") == "mistake"), None):
            QTimer.singleShot(0, first, lambda: form.ensureWidgetVisible(first))

    def _free(self, name: str) -> str:
        if not name.strip() or name.strip() in self._entries:
            raise Refusal(f"Give it a name that none of the {self.key} has yet.")
        return name.strip()

    def _add(self) -> None:
        name, kind = line(), Choice(self.kinds())

        def add() -> None:
            self.add_entry(self._free(name.text()), kind.value)
            self._edited(len(self._entries))

        fields = field("Name", name), field(self.kind_key.capitalize(), kind)
        self.shell.ask(
            f"Add {self.noun}", "The sites will see its name, and so will the report's readers.", {"Add": add}, *fields
        )

    def _rename(self) -> None:
        old = self._chosen
        name = line(old)

        def rename() -> None:
            self.draft.rename(self.key, old, self._free(name.text()))
            self._edited(self._table.current)

        words = "Checking the study lists whatever still uses the old name."
        self.shell.ask(f"Rename {old}", words, {"Rename": rename}, field("Name", name))

    def _remove(self) -> None:
        def remove() -> None:
            del self._entries[self._chosen]
            self._edited(self._table.current)

        self.shell.ask(f"Remove {self._chosen}?", "Its settings are removed with it.", {"Remove": remove})

    def _edited(self, at: int) -> None:
        self._list(at)
        self.changed()
