"""Cells that a spreadsheet shows and never runs."""

import csv
import io
import re

from wardgate.display.blocks import Table

_NUMBER = re.compile(r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?%?")
# Where the list separator is a semicolon or a tab, a spreadsheet starts a new cell there, even inside quotes.
_INNER_FORMULA = re.compile(r"""([;\t\r\n][ "]*)(?=[=@]|[-+](?![\d.]+(?:[ );]|$)))""")
_PLAIN_NUMBER = re.compile(r"-?(?:0|[1-9]\d{0,2}(?:,\d{3})+|[1-9]\d*)(?:\.\d+)?(?:e[-+]?\d+)?%?")
_WHOLE_NUMBER = re.compile(r"0|-?[1-9]\d{0,10}")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?"
# What a spreadsheet reads as a number, date, time, fraction, amount or truth value, in one locale or another.
_CONVERTED = re.compile(
    rf"(?=.*\d)[-+(]?[$€£]?(?:[-/.,: ]*(?:\d|{_MONTH}))+(?:e[-+]?\d+| ?[ap]m?| ?[%$€£]|[-.:])?\)?|true|false", re.I
)


def as_text(text: str) -> str:
    """Put an apostrophe before whatever would start a formula."""
    if _NUMBER.fullmatch(text):
        return text
    text = _INNER_FORMULA.sub(r"\1'", text)
    return f"'{text}" if text.lstrip().startswith(tuple("=+-@＝＋－＠")) else text


def as_shown(text: str, *, label: bool) -> str:
    """For a file that people open in a spreadsheet: also mark what it would convert, such as `1-2`, `3/4` or `+5`.

    A figure stays a number. A label does so only if it is a whole number, since `1.10` would show as `1.1`.
    """
    bare = text.strip()
    if (_WHOLE_NUMBER if label else _PLAIN_NUMBER).fullmatch(bare):
        return text
    return f"'{text}" if _CONVERTED.fullmatch(bare) else as_text(text)


def table_csv(table: Table) -> bytes:
    """UTF-8 with a byte-order mark, without which Excel guesses another encoding."""
    out = io.StringIO()
    for number, row in enumerate((table.columns, *table.rows)):
        cells = [as_shown(cell.replace("−", "-"), label=0 in (number, column)) for column, cell in enumerate(row)]
        csv.writer(out).writerow(cells + [""] * (len(table.columns) - len(row)))
    return out.getvalue().encode("utf-8-sig")
