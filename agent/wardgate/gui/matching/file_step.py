"""The file's first rows, with the controls that correct how it is read."""

from collections.abc import Callable
from typing import Any

from wardgate.gui.kit.controls import Choice, field
from wardgate.gui.kit.layout import Part, row, stretch
from wardgate.gui.kit.table import TableView
from wardgate.gui.kit.text import callout, text
from wardgate.gui.matching.state import MatchedFile
from wardgate.gui.wording import explain
from wardgate.reading.matching import Matching

_SETTINGS: dict[str, tuple[str, dict[Any, str]]] = {
    "encoding": ("Encoding", {name: name for name in ("utf-8", "utf-16", "cp1252", "cp1250", "cp1251", "cp932")}),
    "separator": ("Separator", {",": "Comma", ";": "Semicolon", "\t": "Tab", "|": "Bar", " ": "Space"}),
    "header_row": ("Header row", {number: str(number) for number in range(1, 101)}),
    "decimal": ("Decimal mark", {".": "Point", ",": "Comma"}),
    "dates": ("Dates", {"day-first": "Day first", "month-first": "Month first"}),
    "quotes": ("Quotes", {"enclose": "Enclose cells", "ordinary": "Ordinary text"}),
}


def file_step(file: MatchedFile, correct: Callable[[Matching], object]) -> list[Part]:
    def setting(key: str, name: str, options: dict[Any, str]) -> Part:
        given, found = getattr(file.matching.layout, key), getattr(file.preview.layout, key) if file.preview else None
        automatic = f"Found: {options.get(found, found)}" if found and not given else "Automatic"
        among = {None: automatic, **options}
        return stretch(field(name, Choice(among, given, lambda new: correct(file.matching.with_layout(**{key: new})))))

    sheet = {"sheet": ("Sheet", {name: name for name in file.sheets})}
    settings = (sheet if file.sheets or file.matching.layout.sheet else {}) | _SETTINGS
    controls = row(*(setting(key, *about) for key, about in settings.items()))
    if not file.preview:
        return [controls, callout(explain(file.refusal or ValueError())[0], "failure"), None]
    about = f"The first rows of {file.path.name}. If they look wrong, correct how the file is read."
    rows = TableView("The file's first rows", file.preview.columns, file.rows, fills=True)
    return [controls, text(about, "note"), rows]
