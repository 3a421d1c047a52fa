"""The study's variables, above the sample table that they were drafted from."""

from pathlib import Path

from PySide6.QtWidgets import QWidget

from wardgate.display.wording import MAX_NAMES, listed
from wardgate.gui.designer.draft import SampleTable, tables_of
from wardgate.gui.designer.entries import NamedEntries
from wardgate.gui.designer.screen import Designer
from wardgate.gui.designer.wording import HINTS, NAMES
from wardgate.gui.kit.controls import Button, Choice, field, line_edit
from wardgate.gui.kit.form import Form, Variable
from wardgate.gui.kit.layout import GAP, TIGHT, Part, column, panel, row, scrolling, stretch
from wardgate.gui.kit.lists import Values
from wardgate.gui.kit.paths import choose_file
from wardgate.gui.kit.table import TableView
from wardgate.gui.kit.text import text
from wardgate.reading.drafting import draft_study
from wardgate.reading.preview import preview
from wardgate.study.file import parse_study
from wardgate_gate.errors import Refusal

_OF_EVERY_TYPE = ("label", "column", "missing", "description", "fixed", "input_only")
_PREVIEW_LINES = 7


def variables_page(designer: Designer) -> QWidget:
    choose = Button("Draft from a table…", lambda: choose_table(designer), "link")
    sample = designer.sample
    if not sample:
        words = "A sample table fills in the types, ranges and levels. Its rows stay on this computer."
        return panel(column(row(stretch(text(words, "soft")), choose), stretch(Variables(designer))))
    rows = TableView("The sample table", sample.columns, sample.rows, fills=True)
    rows.setFixedHeight(rows.fontMetrics().height() * _PREVIEW_LINES + 16)
    rows.setProperty("stretch", 0)
    caption = row(stretch(text(f"The first rows of {sample.name}. They are not part of the study.", "note")), choose)
    return panel(column(stretch(Variables(designer)), caption, rows, gap=TIGHT))


def choose_table(designer: Designer) -> None:
    choose_file(designer, "Choose the table", "", lambda path: draft_from(designer, path))


def draft_from(designer: Designer, path: Path) -> None:
    """Variables that the study already has stay as they are."""
    draft = designer.draft

    def read() -> tuple[str, Values, SampleTable]:
        drafted, sample = draft_study(path), preview(path)
        tables = tables_of(parse_study(drafted, unfinished=True))
        return drafted, tables, SampleTable(path.name, sample.columns, sample.rows)

    def take(found: tuple[str, Values, SampleTable]) -> None:
        drafted, tables, designer.sample = found
        for name, variable in tables["variables"].items():
            draft.table("variables").setdefault(name, variable)
        if "patient" in tables:
            draft.tables.setdefault("patient", tables["patient"])
        designer.mistakes.clear()
        designer.keep()
        designer.show_tab("Variables")
        notes = ["Check each type, range and level, and add the units.", *code_warning(designer)]
        notes += [note[2:] for note in drafted.splitlines() if note.startswith("# Left out")]
        designer.shell.banner.say(" ".join(notes), "info")

    designer.shell.work(f"Reading {path.name}", read, take)


def code_warning(designer: Designer) -> list[str]:
    names = designer.draft.unexplained_codes()
    return [f"Nothing says what the codes of {listed(names, MAX_NAMES)} mean."] if names else []


class Variables(NamedEntries):
    key, noun, kind_key = "variables", "a variable", "type"
    empty = "Add each variable that the sites must extract, or draft them all from a table."

    def __init__(self, designer: Designer) -> None:
        self._as_other_type: dict[tuple[str, str], Values] = {}  # so that changing a type back loses nothing
        super().__init__(designer)

    def kinds(self) -> dict[str, str]:
        return {"number": "Number", "category": "Category", "date": "Date"}

    def fields(self, name: str, entry: Values) -> list[Part]:
        root, variables = self.catalogue.schema, self.draft.table(self.key)
        numbers = [other for other, spec in variables.items() if other != name and spec["type"] == "number"]
        inputs = {other: Variable("number", other) for other in numbers}  # what it could be derived from
        form = Form(root, inputs, self.changed, NAMES, HINTS, self.mistakes(name))
        schema = root["$defs"][f"{entry['type'].capitalize()}Spec"]
        kind = Choice(self.kinds(), entry["type"], lambda chosen: self._change_type(name, chosen))
        first = ["label", "range", "unit", "levels", "ordered", "description"]
        return [*self._code_notice(name), field("Type", kind), *self.with_more(form, schema, name, first)]

    def _change_type(self, name: str, kind: str) -> None:
        entry = self.draft.table(self.key)[name]
        own = {key: entry.pop(key) for key in list(entry) if key not in _OF_EVERY_TYPE}
        self._as_other_type[name, own["type"]] = own
        entry.update({"type": kind} | self._as_other_type.get((name, kind), {}))
        self.mistakes(name).clear()
        self.refresh()

    def _code_notice(self, name: str) -> list[Part]:
        if name not in self.draft.unexplained_codes():
            return []
        words = text("These levels are bare codes. A site whose codes mean something else would not notice.")
        button = Button("Name the codes…", lambda: self._name_codes(name))
        return [panel(row(stretch(words), button, margins=(GAP + 2, GAP - 2)), "problem")]

    def _name_codes(self, name: str) -> None:
        meanings = {code: line_edit() for code in self.draft.table(self.key)[name]["levels"]}

        def save() -> None:
            if not all(meaning.text().strip() for meaning in meanings.values()):
                raise Refusal("Say what each code means.")
            self.draft.name_codes(name, {code: meaning.text().strip() for code, meaning in meanings.items()})
            self.refresh()

        fields = scrolling(*(field(f"{code} means", meaning) for code, meaning in meanings.items()), gap=GAP)
        fields.setMinimumHeight(min(len(meanings), 5) * self.fontMetrics().height() * 9 // 2)
        words = "The invitation, the data dictionary and the report then use these words."
        self.shell.ask(f"What do the codes of {name} mean?", words, {"Save": save}, fields)
