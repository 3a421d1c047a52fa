"""A study's tables, figures and methods, as files for the paper."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from wardgate.display.blocks import Figure, Table, Text
from wardgate.display.spreadsheet import table_csv
from wardgate.progress import Progress, silent
from wardgate.report.building import paragraphs
from wardgate.report.drawing.figure import figure_svgs
from wardgate.report.html import METHODS, report_page
from wardgate.report.methods_text import methods_paragraphs
from wardgate.report.page import Page, Section
from wardgate.report.word import ToPng, page_document, word_document
from wardgate.study.results import Results
from wardgate.system.files import file_name, plain_errors, write_file
from wardgate_gate.errors import Refusal

# From a figure's sheets of SVG to one PDF. It is passed in because it needs Qt: see wardgate.gui.pdf.
ToPdf = Callable[[Sequence[str]], bytes]


def export_for_paper(
    results: Results, folder: Path, to_pdf: ToPdf, *, to_png: ToPng | None = None, progress: Progress = silent
) -> list[Path]:
    """Into a new or empty folder: the author may have edited an earlier export, whose numbers may also be stale."""
    with plain_errors("read", folder):
        if folder.is_file() or (folder.is_dir() and any(folder.iterdir())):
            raise Refusal(f"{folder} is not an empty folder. Give a new one, so that nothing is overwritten.")
    page = report_page(results)
    blocks = [block for section in page.sections if section.place != "finding" for block in section.blocks]
    tables = [block for block in blocks if isinstance(block, Table) and block.title]
    figures = [block for block in blocks if isinstance(block, Figure)]
    methods = [Text(text="Methods", tone="heading"), *paragraphs(methods_paragraphs(results))]
    legends = paragraphs(f"{figure.title}. {figure.caption}".strip() for figure in figures)
    progress("Writing the Word documents", None)
    files = {
        "results.docx": page_document(_main_results(page), to_png),
        "methods.docx": word_document(methods),
        "tables.docx": word_document(tables),
        "figure-legends.docx": word_document(legends),
    }
    files |= {f"tables/{_stem(table.title)}.csv": table_csv(table) for table in tables}
    for number, figure in enumerate(figures):
        progress("Drawing the figures", number / len(figures))
        stem, sheets = f"figures/{_stem(figure.title)}", figure_svgs(figure)
        files[f"{stem}.pdf"] = to_pdf(sheets)
        for sheet, svg in enumerate(sheets, 1):
            files[f"{stem}-{sheet}.svg" if len(sheets) > 1 else f"{stem}.svg"] = svg.encode()
    return [write_file(folder / name, content) for name, content in files.items()]


def _main_results(page: Page) -> Page:
    """The findings, and then each analysis's tables and figures, without the appendix."""
    opening = [block for section in page.sections if section.place == "finding" for block in section.blocks]
    findings = Section("Findings", [block for block in opening if not isinstance(block, Figure)])
    main = [section for section in page.sections if section.place == "main" and section.title != METHODS]
    return replace(page, sections=[findings, *main])


def _stem(title: str) -> str:
    """From “Table 2. Odds ratios” to 02-odds-ratios."""
    _, number, *words = re.findall(r"\w+", title.lower())
    number = re.sub(r"\d+", lambda digits: digits[0].zfill(2), number)
    return file_name("-".join([number, *words])[:48].rstrip("-"))
