"""Labels, display formats, merged cells, hidden sheets and storage types. Every file is synthetic."""

import struct
import zipfile
from datetime import date

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pyreadstat
import pytest
from numpy.testing import assert_array_equal
from openpyxl.chart import BarChart

from tests.support.exports import checked, kinds, study_of
from wardgate.reading.checking import check_data
from wardgate.reading.extract import patient_hash_of
from wardgate.reading.formats.source import SeveralSheets
from wardgate.reading.matching import Matching
from wardgate.reading.preview import preview
from wardgate.reading.suggesting import suggest_matching
from wardgate_gate.errors import Refusal

AGE = 'age = { type = "number", range = [0, 110] }\n'
SEX = 'sex = { type = "category", levels = ["female", "male"], codes = { 0 = "female", 1 = "male" }, missing = [9] }\n'
SEEN = 'seen = { type = "date", range = [2000-01-01, 2030-12-31] }\n'
EF = 'ef = { type = "number", range = [0, 100], unit = "%" }\n'


def check(path, variables, matching=None):
    return check_data(path, study_of(variables, 'patient = "id"'), matching)


def values(path, variables, matching=None):
    return [column.tolist() for column in check(path, variables, matching).extract().values.values()]


def workbook(folder, rows, change=lambda sheet: None):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    change(book.active)
    book.save(path := folder / "a.xlsx")
    return path


def rewritten(path, change):
    with zipfile.ZipFile(path) as archive:
        parts = dict(change(name, archive.read(name)) for name in archive.namelist())
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return path


def typed(folder, kind, columns, **options):
    frame = pd.DataFrame({"id": 1.0 + np.arange(len(next(iter(columns.values()))))} | columns)
    getattr(pyreadstat, f"write_{kind}")(frame, path := folder / f"a.{kind}", **options)
    return path


@pytest.mark.parametrize("kind", ["sav", "dta"])
@pytest.mark.parametrize("labels", [{0: "M", 1: "F"}, {0: "Mann", 1: "Frau"}, {9: "Intersex"}])
def test_a_label_that_may_disagree_with_the_studys_code_is_asked_about(tmp_path, kind, labels):
    path = typed(tmp_path, kind, {"sex": [0, 1, 9]}, variable_value_labels={"sex": labels})
    (problem,) = check(path, SEX).open
    assert problem.kind == "disputed-label" and all(f"labelled {one!r}" in problem.message for one in labels.values())
    said = Matching().with_value("sex", "0", "male").with_value("sex", "1", "female").with_value("sex", "9", None)
    assert values(path, SEX, said) == [[1, 0, 2]]
    assert values(path, SEX, Matching().resolve("disputed-label", "sex", "keep")) == [[0, 1, 2]]


@pytest.mark.parametrize(
    ("labels", "sex", "noted"),
    [({0: "F", 1: "M", 9: "Not known"}, [0, 1, 2], []), ({0: "0 = Male", 1: "1 = Female"}, [1, 0, 2], ["relabelled"])],
)
def test_a_label_that_is_clear_needs_no_question(tmp_path, labels, sex, noted):
    path = typed(tmp_path, "sav", {"sex": [0, 1, 9]}, variable_value_labels={"sex": labels})
    assert values(path, SEX) == [sex] and [one.kind for one in check(path, SEX).problems] == noted


def test_a_labelled_number_is_asked_about(tmp_path):
    path = typed(tmp_path, "sav", {"age": [50, 99, 72]}, variable_value_labels={"age": {99: "Not recorded"}})
    assert kinds(check(path, AGE)) == ["labelled-number"]
    study = study_of(AGE, 'patient = "id"')
    assert_array_equal(values(path, AGE, suggest_matching(preview(path, study), study)), [[50, np.nan, 72]])
    assert_array_equal(values(path, AGE.replace(" }", ", missing = [99] }")), [[50, np.nan, 72]])
    assert values(path, AGE, Matching().resolve("labelled-number", "age", "keep")) == [[50, 99, 72]]


@pytest.mark.parametrize(
    ("kind", "died", "options"),
    [
        ("sav", [1, None, 8], {"missing_ranges": {"died": [8]}}),
        ("dta", [1, None, "a"], {"missing_user_values": {"died": ["a"]}}),
    ],
)
def test_a_files_own_missing_code_is_not_a_blank_that_means_no(tmp_path, kind, died, options):
    variable = 'died = { type = "category", levels = ["no", "yes"], codes = { "" = "no", 1 = "yes" } }'
    assert values(typed(tmp_path, kind, {"died": died}, **options), variable) == [[1, 0, 2]]


DAYS = (date(2020, 1, 1) - date(1960, 1, 1)).days
SPSS_SECONDS = (date(2020, 1, 1) - date(1582, 10, 14)).days * 86400
FORMATS = [
    *(("dta", code, DAYS) for code in ("%td", "%tdDD/NN/CCYY", "%-tdMon_dd,_CCYY", "%dD_m_Y")),
    *(("dta", code, DAYS * 86_400_000) for code in ("%tc", "%tcCCYY-NN-DD_HH:MM", "%tC")),
    *(("dta", code, 60 * periods) for code, periods in (("%tw", 52), ("%tm", 12), ("%tq", 4), ("%th", 2))),
    *(("xport", code, DAYS) for code in ("DATE9.", "DDMMYYS10.", "YYMMDDN8.", "E8601DA.", "WORDDATX18.", "MONYY7.")),
    *(("xport", code, DAYS * 86400) for code in ("DATETIME22.3", "DTDATE9.", "E8601DT19.", "DATEAMPM22.", "NLDATM.")),
    *(("sav", code, SPSS_SECONDS) for code in ("DATE11", "EDATE10", "SDATE8", "DATETIME23.2", "MOYR8", "QYR6")),
]


@pytest.mark.parametrize(("kind", "code", "stored"), FORMATS)
def test_a_date_is_known_by_any_of_its_formats(tmp_path, kind, code, stored):
    path = typed(tmp_path, kind, {"seen": [float(stored), None]}, variable_format={"seen": code})
    assert_array_equal(values(path, SEEN), [[2020, np.nan]])


@pytest.mark.parametrize(("kind", "code"), [("sav", "DATE11"), ("xport", "DATE9."), ("dta", "%td")])
def test_an_impossible_date_stops_only_a_study_that_uses_it(tmp_path, kind, code):
    path = typed(tmp_path, kind, {"age": [50, 61], "seen": [6.4e12, None]}, variable_format={"seen": code})
    assert values(path, AGE) == [[50, 61]] and kinds(check(path, SEEN)) == ["not-a-date"]


@pytest.mark.parametrize("kind", ["sav", "parquet", "csv"])
def test_undecodable_text_stops_only_a_study_that_uses_it(tmp_path, kind):
    columns = {"id": [1, 2], "age": [50, 61], "note": ["fine", "café"]}
    if kind == "sav":
        path = typed(tmp_path, kind, columns)
    elif kind == "parquet":
        pyarrow.parquet.write_table(pa.table(columns), path := tmp_path / "a", compression="none")
    else:
        pd.DataFrame(columns).to_csv(path := tmp_path / "a", index=False)
    path.write_bytes(path.read_bytes().replace("é".encode(), b"\xffe"))
    matching = Matching().with_layout(encoding="utf-8")
    assert values(path, AGE, matching) == [[50, 61]]
    with pytest.raises(Refusal, match=r"encoding|no valid string"):
        check(path, 'note = { type = "category", levels = ["fine", "café"] }', matching)


@pytest.mark.parametrize("version", [5, 8])
def test_a_transport_file_with_two_data_sets_needs_a_choice(tmp_path, version):
    first, second = (
        typed(tmp_path, "xport", {"age": ages}, table_name=name, file_format_version=version).read_bytes()
        for name, ages in (("DM", [50, 61, 72]), ("VS", [1, 2]))
    )
    (path := tmp_path / "two.xpt").write_bytes(first + second[240:])
    with pytest.raises(SeveralSheets, match="'DM', 'VS'"):
        check(path, AGE)
    assert values(path, AGE, Matching().with_layout(sheet="dm")) == [[50, 61, 72]]
    assert values(path, AGE, Matching().with_layout(sheet="VS")) == [[1, 2]]


@pytest.mark.parametrize(("first", "found"), [(40_000_000, ["rounded-patient"]), (4000, [])])
def test_identifiers_too_long_for_single_precision_are_refused(tmp_path, first, found):
    frame = pd.DataFrame({"id": (first + np.arange(8)).astype("float32"), "age": 50 + np.arange(8)})
    frame.to_stata(tmp_path / "a.dta", write_index=False)
    frame.to_parquet(tmp_path / "a.parquet")
    assert kinds(check(tmp_path / "a.dta", AGE)) == kinds(check(tmp_path / "a.parquet", AGE)) == found


@pytest.mark.parametrize(("code", "stored"), [("0%", 0.55), ("0.0%;[Red]-0.0%", 0.55), ('0"%"', 55), (r"0\%", 55)])
def test_a_percentage_is_read_as_it_is_shown(tmp_path, code, stored):
    def change(sheet):
        sheet["B2"].number_format = code
        sheet.parent.create_chartsheet().add_chart(BarChart())

    path = workbook(tmp_path, [["id", "ef"], [1, stored], [2, 60]], change)
    assert values(path, EF) == [[55, 60]]


def test_a_percentage_follows_the_studys_unit(tmp_path):
    path = typed(tmp_path, "xport", {"ef": [0.55, 0.07]}, variable_format={"ef": "PERCENT8.1"})
    assert values(path, EF) == values(path, EF, Matching().with_match("ef", factor=100)) == [[55, 7]]
    assert values(path, 'ef = { type = "number", range = [0, 1] }') == [[0.55, 0.07]]
    assert kinds(check(path, 'ef = { type = "number", range = [0, 100] }')) == ["not-a-number"]
    assert kinds(checked(tmp_path, "ef\n0.55\n0.6\n", EF)) == ["wrong-unit"]


def test_zeros_that_a_format_adds_belong_to_a_code(tmp_path):
    def change(sheet):
        sheet["A2"].number_format = sheet["B2"].number_format = "000"
        sheet["B3"].number_format = "0000"

    variable = 'dx = { type = "category", levels = ["042", "0042"] }'
    extract = check(workbook(tmp_path, [["id", "dx"], [7, 42], [8, 42]], change), variable).extract()
    assert extract.values["dx"].tolist() == [0, 1] and extract.patient_hash[0] == patient_hash_of("7")


@pytest.mark.parametrize("state", ["hidden", "veryHidden"])
def test_a_hidden_sheet_is_read_only_when_it_is_asked_for(tmp_path, state):
    def change(sheet):
        old = sheet.parent.create_sheet("old")
        old.sheet_state, sheet.title = state, "Corrected"
        old.append(["id", "age"]), old.append([1, 70])

    path = workbook(tmp_path, [["id", "Alter"], [1, 50]], change)
    assert "sheet 'Corrected'" in check(path, AGE).summary and kinds(check(path, AGE)) == ["missing-column"]
    assert values(path, AGE, Matching().with_layout(sheet="old")) == [[70]]


def test_merged_cells_are_filled(tmp_path):
    rows = [["Ward list"], ["id", "Demographics", None], [None, "sex", "age"], [1, 1, 50], [None, None, 51], [2, 0, 60]]
    path = workbook(
        tmp_path, rows, lambda sheet: [*map(sheet.merge_cells, ("A1:C1", "A2:A3", "B2:C2", "A4:A5", "B4:B5"))]
    )
    assert values(path, SEX + AGE) == [[1, 1, 0], [50, 51, 60]] and check(path, AGE).patients == 2
    path = workbook(tmp_path, [["id", "age"], [], [1, 50]], lambda sheet: [*map(sheet.merge_cells, ("A1:A2", "B1:B2"))])
    assert values(path, AGE) == [[50]]


def test_a_header_of_two_rows_is_read_from_text_too(tmp_path):
    text = "id,Demographics,\n,sex,age\n1,1,50\n2,0,60\n"
    assert checked(tmp_path, text, SEX + AGE, top='patient = "id"').extract().values["age"].tolist() == [50, 60]


@pytest.mark.parametrize("stored", [b"<v />", b"<v>0</v>"])
def test_a_formula_without_a_value_is_asked_about_where_it_is_used(tmp_path, stored):
    path = workbook(tmp_path, [["id", "sex", "age"], [1, 0, "=5*10"], [2, 1, 60], [None, None, "=1"]])
    rewritten(path, lambda name, content: (name, content.replace(b"<v></v>", b"<v />").replace(b"<v />", stored)))
    assert "uncalculated" in kinds(check(path, AGE)) and values(path, SEX) == [[0, 1]]
    rewritten(path, lambda name, content: (name, content.replace(b"</f>" + stored, b"</f><v>50</v>")))
    assert values(path, AGE, Matching().resolve("no-patient", "", "drop")) == [[50, 60]]


def test_dates_that_a_spreadsheet_half_converted_are_asked_about(tmp_path):
    rows = [["id", "seen"], [1, date(2020, 1, 12)], [2, "25/03/2020"], [3, date(2020, 2, 2)]]
    path = workbook(tmp_path, rows)
    assert kinds(check(path, SEEN)) == ["half-converted-date"]
    (seen,) = values(path, SEEN, Matching().resolve("half-converted-date", "seen", "swap"))
    assert seen == pytest.approx([2020 + days / 366 for days in (335, 84, 32)])
    assert not check(workbook(tmp_path, [*rows, [4, date(2020, 1, 30)]]), SEEN).open


def test_a_workbook_is_read_however_its_archive_is_laid_out(tmp_path):
    path = workbook(tmp_path, [["id", "age"], [1, 50], [2, 61]])
    content = bytearray(path.read_bytes())
    for member in zipfile.ZipFile(path).infolist():
        content[member.header_offset + 10] ^= 1  # the time, which then differs from the directory's
    path.write_bytes(content)
    assert values(path, AGE) == [[50, 61]]
    rewritten(path, lambda name, content: (name.removeprefix("xl/"), content.replace(b"xl/", b"")))
    assert values(path, AGE) == [[50, 61]]
    with pytest.raises(Refusal, match="is an archive"):
        check(rewritten(path, lambda name, content: ("extract.csv", b"id,age\n")), AGE)


def test_an_opendocument_workbook(tmp_path):
    def number(value, kind="float", more=""):
        return f'<table:table-cell office:value-type="{kind}" office:value="{value}" {more}/>'

    def save(rows):
        spaces = (
            f'xmlns:{one}="urn:oasis:names:tc:opendocument:xmlns:{one}:1.0"' for one in ("office", "table", "text")
        )
        table = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
        with zipfile.ZipFile(path := tmp_path / "a.ods", "w") as archive:
            archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
            archive.writestr("META-INF/manifest.xml", "<manifest/>")
            archive.writestr(
                "content.xml",
                f"<office:document-content {' '.join(spaces)}><office:body><office:spreadsheet><table:table "
                f'table:name="Data">{table}</table:table></office:spreadsheet></office:body></office:document-content>',
            )
        return path

    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    rows = [
        "".join(map(cell.format, ("id", "sex", "ef"))),
        number(1) + number(1, more='table:number-rows-spanned="2"') + number(0.55, "percentage"),
        number(2) + "<table:covered-table-cell/>" + number(60),
    ]
    assert values(save(rows), SEX + EF) == [[1, 1], [55, 60]]
    with pytest.raises(Refusal, match="over 2,000 columns"):
        check(save([*rows, number(1, more='table:number-columns-repeated="99999999"')]), SEX)


def test_a_binary_workbook(tmp_path):
    def record(kind, body=b""):
        return (bytes([kind]) if kind < 128 else bytes([kind & 127 | 128, kind >> 7])) + bytes([len(body)]) + body

    def text(words):
        return struct.pack("<I", len(words)) + words.encode("utf-16-le")

    def save(last_row, last_column):
        cells = b""
        for number, row in enumerate([["id", "age"], [1, 50], [2, 61]]):
            cells += record(0, struct.pack("<I", number) + bytes(13))
            for at, cell in enumerate(row):
                place = struct.pack("<II", at, 0)
                cells += record(5, place + struct.pack("<d", cell)) if number else record(6, place + text(cell))
        extent = record(148, struct.pack("<4I", 0, last_row, 0, last_column))
        sheets = record(143) + record(156, struct.pack("<II", 0, 1) + text("rId1") + text("Data")) + record(144)
        links = '<Relationships><Relationship Id="rId1" Type="{}" Target="{}"/></Relationships>'
        kind = "http://schemas.openxmlformats.org/officeDocument/2006/relationships/"
        with zipfile.ZipFile(path := tmp_path / "a.xlsb", "w") as archive:
            archive.writestr("_rels/.rels", links.format(f"{kind}officeDocument", "xl/workbook.bin"))
            archive.writestr("xl/workbook.bin", record(131) + sheets + record(132))
            archive.writestr("xl/_rels/workbook.bin.rels", links.format(f"{kind}worksheet", "worksheets/sheet1.bin"))
            archive.writestr(
                "xl/worksheets/sheet1.bin", record(129) + extent + record(145) + cells + record(146) + record(130)
            )
        return path

    assert values(save(2, 1), AGE) == [[50, 61]]
    with pytest.raises(Refusal, match="spans over"):
        check(save(1_000_000, 100), AGE)
