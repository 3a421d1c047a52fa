"""One table, saved in the ways that hospitals export it."""

import csv
import io

import numpy as np
import pandas as pd
import pyreadstat

from wardgate.reading.checking import check_data
from wardgate.study.file import parse_study


def study_of(variables, top=""):
    return parse_study(f'title = "A study"\n{top}\n[variables]\n{variables}', unfinished=True)


def checked(folder, text, variables, matching=None, top="", **options):
    path = folder / "extract.csv"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return check_data(path, study_of(variables, top), matching, **options)


def kinds(check):
    """Of the problems that are still open."""
    return [problem.kind for problem in check.open]


def same_extract(one, other):
    assert one.sources == other.sources
    for field in ("row_hash", "patient_hash", "position"):
        np.testing.assert_array_equal(getattr(one, field), getattr(other, field), field)
    for name, values in one.values.items():
        np.testing.assert_array_equal(values, other.values[name], name)


def _text(change=lambda rows: rows, encoding="utf-8", **dialect):
    def save(table, path):
        out = io.StringIO()
        csv.writer(out, **dialect).writerows(change([list(table.columns), *table.to_numpy().tolist()]))
        path.write_bytes(out.getvalue().encode(encoding))

    return save


def _cells(change):
    return lambda rows: [rows[0], *([change(cell) for cell in row] for row in rows[1:])]


def _typed(table):
    """Numbers as numbers, with "?" as an empty cell."""
    return pd.read_csv(io.StringIO(table.to_csv(index=False)), na_values=["?"])


def _workbook(table, path):
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"Notes": ["Made up"]}).to_excel(book, sheet_name="Read me", index=False)
        _typed(table).to_excel(book, sheet_name="Data", index=False, startrow=3, startcol=1)
        book.sheets["Data"]["B2"] = "Quarterly export"


def _single_precision(table, path):
    typed = _typed(table)
    typed.astype(dict.fromkeys(typed.select_dtypes(float), "float32")).to_stata(path, write_index=False, version=118)


# Each takes a table of texts and a path.
FORMS = {
    "tabs.tsv": _text(delimiter="\t"),
    "bars.txt": _text(delimiter="|", lineterminator="\r"),
    "decimal-commas.csv": _text(_cells(lambda cell: cell.replace(".", ",")), "cp1252", delimiter=";"),
    "quoted-commas.csv": _text(_cells(lambda cell: cell.replace(".", ",")), quoting=csv.QUOTE_ALL),
    "utf-16.txt": _text(encoding="utf-16", delimiter="\t"),
    "marked.csv": _text(encoding="utf-8-sig"),
    "titled.csv": _text(lambda rows: [["Export, 1 March"], [], ["Made by", "records"], *rows]),
    "gaps.csv": _text(lambda rows: [*rows[:3], [], ["  "], *rows[3:], [""] * len(rows[0]), []]),
    "padded.csv": _text(lambda rows: [[f" {cell} " for cell in row] for row in rows]),
    "cased.csv": _text(
        lambda rows: [[n.upper() for n in rows[0]], *([r[0], *map(str.title, r[1:])] for r in rows[1:])]
    ),
    "points.csv": _text(_cells(lambda cell: f"{cell}.0" if cell.isdigit() else cell)),
    "reversed.csv": _text(lambda rows: [[*row[::-1], ""] for row in rows]),
    "counted.csv": lambda table, path: table.to_csv(path),
    "workbook.xlsx": _workbook,
    "table.parquet": lambda table, path: _typed(table).to_parquet(path),
    "texts.parquet": lambda table, path: table.astype("category").to_parquet(path),
    "transport.xpt": lambda table, path: pyreadstat.write_xport(_typed(table), path),
    "spss.sav": lambda table, path: pyreadstat.write_sav(_typed(table), path),
    "spss.zsav": lambda table, path: pyreadstat.write_sav(_typed(table), path, compress=True),
    "stata.dta": lambda table, path: pyreadstat.write_dta(_typed(table), path),
    "single.dta": _single_precision,
}


def texts_of(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)
