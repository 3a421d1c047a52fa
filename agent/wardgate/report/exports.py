"""A study's tables, figures and methods, as files for the paper."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

from wardgate.blocks import Figure, Table, Text
from wardgate.files import file_name, plain_errors, write_file
from wardgate.progress import Progress, silent
from wardgate.report.drawing.figure import figure_svgs
from wardgate.report.html import report_page
from wardgate.report.methods_text import methods_paragraphs
from wardgate.report.spreadsheet import table_csv
from wardgate.report.word import word_document
from wardgate.results import Results
from wardgate_gate.errors import Refusal

# From a figure's sheets of SVG to one PDF. It is passed in because it needs Qt: see wardgate.gui.pdf.
ToPdf = Callable[[Sequence[str]], bytes]


def export_for_paper(results: Results, folder: Path, to_pdf: ToPdf, *, progress: Progress = silent) -> list[Path]:
    """Into a new or empty folder: the author may have edited an earlier export, whose numbers may also be stale."""
    with plain_errors("read", folder):
        if folder.is_file() or (folder.is_dir() and any(folder.iterdir())):
            raise Refusal(f"{folder} is not an empty folder. Give a new one, so that nothing is overwritten.")
    blocks = report_page(results).blocks()
    tables = [block for block in blocks if isinstance(block, Table)]
    figures = [block for block in blocks if isinstance(block, Figure)]
    legends = [f"Figure {number}. {one.title}. {one.caption}".strip() for number, one in enumerate(figures, 1)]
    methods = [Text(text="Methods", tone="heading"), *(Text(text=text) for text in methods_paragraphs(results))]
    files = {
        "methods.docx": word_document(methods),
        "tables.docx": word_document(t.replace(title=f"Table {n}. {t.title}") for n, t in enumerate(tables, 1)),
        "figure-legends.docx": word_document(Text(text=legend) for legend in legends),
    }
    files |= {f"tables/{_stem(number, one.title)}.csv": table_csv(one) for number, one in enumerate(tables, 1)}
    for number, figure in enumerate(figures, 1):
        progress("Drawing the figures", (number - 1) / len(figures))
        stem, sheets = f"figures/{_stem(number, figure.title)}", figure_svgs(figure)
        files[f"{stem}.pdf"] = to_pdf(sheets)
        for sheet, svg in enumerate(sheets, 1):
            files[f"{stem}-{sheet}.svg" if len(sheets) > 1 else f"{stem}.svg"] = svg.encode()
    return [write_file(folder / name, content) for name, content in files.items()]


def _stem(number: int, title: str) -> str:
    return file_name("-".join([f"{number:02}", *re.findall(r"\w+", title.lower())])[:48].rstrip("-"))
