"""A list of named entries beside the form of the chosen one: the variables, and the analyses."""

from typing import Any

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QLabel, QWidget

from wardgate.gui.designer.screen import Designer
from wardgate.gui.kit.controls import Button, Choice, field, folded, line_edit
from wardgate.gui.kit.form import Form
from wardgate.gui.kit.layout import WIDE, Holder, Part, column, row, scrolling, stretch
from wardgate.gui.kit.lists import Values
from wardgate.gui.kit.table import TableView
from wardgate.gui.kit.text import marked, text
from wardgate_gate.errors import Refusal


class NamedEntries(QWidget):
    key: str  # of the study file's table
    noun: str  # for one entry, with its article
    kind_key: str  # the entry's key that chooses its form
    empty: str  # what shows while there is no entry

    def __init__(self, designer: Designer) -> None:
        super().__init__()
        self.designer, self.shell = designer, designer.shell
        self.draft, self.catalogue, self.changed = designer.draft, designer.catalogue, designer.keep
        self._form, self._tab = Holder(), self.key.capitalize()
        columns = ("Name", self.kind_key.capitalize())
        self._table = TableView(self.key.capitalize(), columns, chosen=self._show)
        self._edits = [Button("Rename…", self._rename), Button("Remove", self._remove)]
        add = Button("Add…", self._add, name=f"Add {self.noun}")
        listing = column(self._table, row(add, *self._edits, None))
        self.setLayout(row(stretch(listing), stretch(self._form, 2), gap=WIDE))
        wanted = [name for name in self._entries if self.mistakes(name)] or [designer.chosen.get(self._tab, "")]
        self._list(next((index for index, name in enumerate(self._entries) if name in wanted), 0))

    def mistakes(self, name: str) -> dict[str, str]:
        return self.designer.mistakes[self._tab, name]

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
        is_first = {*first, *entry, *self.mistakes(name)}
        keys = [key for key in dict.fromkeys((*first, *schema.get("properties", ()))) if key != self.kind_key]
        fields = form.fields(schema, entry, [key for key in keys if key in is_first])
        rest = [key for key in keys if key not in is_first]
        if rest:
            fields.append(folded("More options", lambda: form.fields(schema, entry, rest)))
        return fields

    @property
    def _entries(self) -> dict[str, Values]:
        return self.draft.table(self.key)

    @property
    def _chosen(self) -> str:
        return list(self._entries)[self._table.current]

    def _list(self, index: int) -> None:
        kinds = self.kinds()
        kind_of = {name: str(entry[self.kind_key]) for name, entry in self._entries.items()}
        self._table.show_rows([(name, kinds.get(kind, kind)) for name, kind in kind_of.items()])
        for button in self._edits:
            button.setEnabled(bool(self._entries))
        if self._entries:
            self._table.setCurrentIndex(self._table.rootIndex())  # so that choosing the same row shows it afresh
            self._table.choose(index)
        else:
            self._form.hold(text(self.empty, "soft"), None)

    def _show(self, index: int) -> None:
        name, entry = list(self._entries.items())[index]
        self.designer.chosen[self._tab] = name
        general = [text(marked(words, "bad"), "mistake") for key, words in self.mistakes(name).items() if not key]
        form = scrolling(text(name, "heading"), *general, *self.fields(name, entry), gap=WIDE - 4)
        self._form.hold(form)
        mistakes = [label for label in form.findChildren(QLabel) if label.property("look") == "mistake"]
        if mistakes:
            QTimer.singleShot(0, mistakes[0], lambda: form.ensureWidgetVisible(mistakes[0]))

    def _unused_name(self, name: str) -> str:
        if not name.strip() or name.strip() in self._entries:
            raise Refusal(f"Give it a name that none of the {self.key} has yet.")
        return name.strip()

    def _add(self) -> None:
        name, kind = line_edit(), Choice(self.kinds())

        def add() -> None:
            self.add_entry(self._unused_name(name.text()), kind.value)
            self._edited(len(self._entries))

        fields = field("Name", name), field(self.kind_key.capitalize(), kind)
        words = "The sites will see its name, and so will the report's readers."
        self.shell.ask(f"Add {self.noun}", words, {"Add": add}, *fields)

    def _rename(self) -> None:
        def rename(name: str) -> None:
            self.draft.rename(self.key, self._chosen, self._unused_name(name))
            self.refresh()

        words = "Checking the study lists whatever still uses the old name."
        self.shell.ask_text(f"Rename {self._chosen}", words, "Rename", rename, "Name", text=self._chosen)

    def _remove(self) -> None:
        def remove() -> None:
            del self._entries[self._chosen]
            self._edited(self._table.current)

        self.shell.ask(f"Remove {self._chosen}?", "Its settings are removed with it.", {"Remove": remove})

    def _edited(self, index: int) -> None:
        self._list(index)
        self.changed()
