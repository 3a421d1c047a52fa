"""A list of named entries beside the form of the chosen one: the variables, and the analyses."""

from collections.abc import Callable
from typing import Any

from PySide6.QtWidgets import QWidget

from wardgate.gui.designer.draft import Draft, Palette
from wardgate.gui.designer.wording import HINTS, NAMES
from wardgate.gui.kit.controls import Button, Choice, field, line
from wardgate.gui.kit.form import Form, Values
from wardgate.gui.kit.layout import WIDE, Holder, Part, column, row, scrolling, wide
from wardgate.gui.kit.table import TableView
from wardgate.gui.kit.text import callout, text
from wardgate.gui.shell import Shell
from wardgate_gate.errors import Refusal


class NamedEntries(QWidget):
    key: str  # of the study file's table
    noun: str
    kind_key: str  # the entry's key that chooses its form
    empty: str

    def __init__(self, shell: Shell, draft: Draft, palette: Palette, changed: Callable[[], object]) -> None:
        super().__init__()
        self.shell, self.draft, self.offered, self.changed, self._form = shell, draft, palette, changed, Holder()
        columns = ("Name", self.kind_key.capitalize())
        self._table = TableView(self.key.capitalize(), columns, chosen=self._show, fills=True)
        self._edits = [Button("Rename…", self._rename), Button("Remove", self._remove)]
        add = Button("Add…", self._add, name=f"Add {self.noun}")
        self.setLayout(row(wide(column(self._table, row(add, *self._edits, None)), 2), wide(self._form, 3), gap=WIDE))
        self._list(0)

    def kinds(self) -> dict[str, str]:
        raise NotImplementedError

    def fields(self, name: str, entry: Values) -> list[Part]:
        raise NotImplementedError

    def with_more(self, form: Form, schema: dict[str, Any], entry: Values, first: list[str]) -> list[Part]:
        """The other fields wait behind a button, unless they have a value."""
        first = [*first, *(key for key in entry if key not in first and key != self.kind_key)]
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
        self._form.hold(scrolling(text(name, "heading"), *self.fields(name, entry), gap=WIDE - 4))

    def _free(self, name: str) -> str:
        if not name.strip() or name.strip() in self._entries:
            raise Refusal(f"Give it a name that none of the {self.key} has yet.")
        return name.strip()

    def _add(self) -> None:
        name, kind = line(), Choice(self.kinds())

        def add() -> None:
            self._entries[self._free(name.text())] = {self.kind_key: kind.value}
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


class Variables(NamedEntries):
    key, noun, kind_key = "variables", "a variable", "type"
    empty = "Add each variable that the sites must extract, or draft them all from a table, under Start."

    def kinds(self) -> dict[str, str]:
        return {"number": "Number", "category": "Category", "date": "Date"}

    def fields(self, name: str, entry: Values) -> list[Part]:
        root, variables = self.offered.schema, self.draft.table(self.key)
        others = {other: one["type"] for other, one in variables.items() if other != name and one["type"] == "number"}
        form = Form(root, others, self.changed, names=NAMES, hints=HINTS)
        schema = root["$defs"][f"{entry['type'].capitalize()}Spec"]
        return self.with_more(form, schema, entry, ["range", "unit", "levels", "ordered", "description"])


class Analyses(NamedEntries):
    key, noun, kind_key = "analyses", "an analysis", "method"
    empty = "Add an analysis. All of a study's analyses share each exchange."

    def kinds(self) -> dict[str, str]:
        return {method: about.title for method, about in self.offered.methods.items()}

    def fields(self, name: str, entry: Values) -> list[Part]:
        if not (about := self.offered.methods.get(entry["method"])):
            return [callout(f"The method {entry['method']} is not installed, or not approved. See Plugins.")]
        schema = about.options_schema
        form = Form(schema, self.draft.variable_types(), self.changed)
        first = list(dict.fromkeys([*schema.get("required", ()), *list(schema.get("properties", ()))[:3]]))
        return [text(about.about.partition("\n\n")[0], "soft"), *self.with_more(form, schema, entry, first)]
