import csv
import io
import re

import docx
import pytest

from tests.agent.report.helpers import make_results, make_site
from wardgate.display.blocks import Figure, Line, Panel, Table, Text
from wardgate.display.spreadsheet import as_text, table_csv
from wardgate.gui.pdf import svg_to_png, svgs_to_pdf
from wardgate.report.exports import export_for_paper
from wardgate.report.word import word_document
from wardgate_gate.errors import Refusal

TABLE = Table(title="Effects", columns=("Term", "β"), rows=(("Fixed",), ('âge, "x"', "−0.25")), notes=("A note",))


@pytest.mark.parametrize("text", ["=cmd()", "+cmd()", "-1+cmd()", "@SUM(A1)", " =1", "\t=1", "-2-3", "a;=cmd()"])
def test_a_formula_stays_text(text):
    assert not any(re.match(r"\s*[-+=@]", cell) for cell in re.split("[;\t]", as_text(text)))
    assert as_text(text).replace("'", "") == text


@pytest.mark.parametrize("text", ["-0.25", "+3", "-1e-5", "0.4 (-0.7 to 0.9)", "St Mary's", "ST-T", "007", ""])
def test_numbers_and_names_are_left_alone(text):
    assert as_text(text) == text


@pytest.mark.parametrize("level", ["1-2", "3/4", "+5", "007", "1.2.3", "10:30", "Mar-1", "2 May", "1E5", "(5)", "TRUE"])
def test_a_level_that_a_spreadsheet_would_convert_is_marked_in_any_cell(level):
    table = Table(title="", columns=(level, "n"), rows=((level, level),))
    assert table_csv(table).decode("utf-8-sig").split() == f"'{level},n '{level},'{level}".split()


@pytest.mark.parametrize("figure", ["12", "-0.25", "1.10", "1e-05", "5.0%", "1,234", "12 (5.0%)", "<11", "May", "1–2"])
def test_a_figure_stays_as_it_is(figure):
    table = Table(title="", columns=("Dose", "n"), rows=(("1.10", figure), ("2", "")))
    assert list(csv.reader(io.StringIO(table_csv(table).decode("utf-8-sig"))))[1:] == [["'1.10", figure], ["2", ""]]


def test_a_csv_has_full_rows_and_a_minus_that_spreadsheets_read():
    rows = list(csv.reader(io.StringIO(table_csv(TABLE).decode("utf-8-sig"))))
    assert rows == [["Term", "β"], ["Fixed", ""], ['âge, "x"', "-0.25"]]


def test_another_library_reads_the_word_table():
    document = docx.Document(io.BytesIO(word_document([TABLE])))
    cells = [[cell.text for cell in row.cells] for row in document.tables[0].rows]
    assert cells == [["Term", "β"], ["Fixed", "Fixed"], ['âge, "x"', "−0.25"]]
    assert [paragraph.text for paragraph in document.paragraphs][:2] == ["Effects", "A note"]


def test_an_export_holds_each_table_and_figure_and_overwrites_nothing(qapp, tmp_path):
    figure = Figure(title="Course", panels=(Panel(marks=(Line(x=(0, 1), y=(0, 1)),)),) * 20)
    results = make_results({"a": make_site()}, blocks=(TABLE, figure), methods_text="We fitted it.")
    paths = export_for_paper(results, tmp_path, svgs_to_pdf)
    assert next(tmp_path.glob("tables/*-effects.csv")).read_bytes() == table_csv(TABLE)
    assert len(docx.Document(tmp_path / "tables.docx").tables) == len(list(tmp_path.glob("tables/*.csv")))
    assert "We fitted it." in docx.Document(tmp_path / "methods.docx").paragraphs[-1].text
    pdf = next(tmp_path.glob("figures/*-course.pdf")).read_bytes()
    assert len(re.findall(rb"/Type /Page\b", pdf)) == len(list(tmp_path.glob("figures/*-course-*.svg"))) == 2
    assert b"/Subtype /Image" not in pdf
    paths[0].write_bytes(b"edited")
    with pytest.raises(Refusal, match="not an empty folder"):
        export_for_paper(results, tmp_path, svgs_to_pdf)
    assert paths[0].read_bytes() == b"edited"


def test_the_word_results_hold_the_main_tables_and_pictures_without_the_appendix(qapp, tmp_path):
    figure = Figure(title="Course", panels=(Panel(marks=(Line(x=(0, 1), y=(0, 1)),)),), place="finding")
    blocks = (Text(text="It rises.", place="finding"), TABLE, figure, TABLE.replace(title="Pairs", place="appendix"))
    export_for_paper(make_results({"a": make_site()}, blocks=blocks), tmp_path, svgs_to_pdf, to_png=svg_to_png)
    document = docx.Document(tmp_path / "results.docx")
    texts = [paragraph.text for paragraph in document.paragraphs]
    assert texts.index("It rises.") < texts.index("Table 1. Effects") < texts.index("Figure 2. Course")
    styles = {paragraph.text: paragraph.style.name for paragraph in document.paragraphs}
    assert [styles[text] for text in ("A study", "Findings", "Table 1. Effects")] == ["Title", "Heading 1", "Caption"]
    assert len(document.tables) == 1 and len(document.inline_shapes) == 2
    assert all(50 < shape.width.mm <= 170 for shape in document.inline_shapes)
    assert all(part.image.px_width > 1500 for part in document.part.package.image_parts)
