"""Cells that a spreadsheet shows and never runs."""

import csv
import io
import re

from wardgate.blocks import Table

_NUMBER = re.compile(r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?%?")
# Where the list separator is a semicolon or a tab, a spreadsheet starts a new cell there, even inside quotes.
_INNER_FORMULA = re.compile(r"""([;\t\r\n][ "]*)(?=[=@]|[-+](?![\d.]+(?:[ );]|$)))""")


def as_text(text: str) -> str:
    """Put an apostrophe before whatever would start a formula."""
    if _NUMBER.fullmatch(text):
        return text
    text = _INNER_FORMULA.sub(r"\1'", text)
    return f"'{text}" if text.lstrip().startswith(tuple("=+-@＝＋－＠")) else text


def table_csv(table: Table) -> bytes:
    """UTF-8 with a byte-order mark, without which Excel guesses another encoding."""
    out = io.StringIO()
    for row in (table.columns, *table.rows):
        cells = [as_text(cell.replace("−", "-")) for cell in row]
        csv.writer(out).writerow(cells + [""] * (len(table.columns) - len(row)))
    return out.getvalue().encode("utf-8-sig")
