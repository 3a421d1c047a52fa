import gzip
import zipfile
from datetime import date, datetime
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pyreadstat
import pytest

from tests.support.exports import FORMS, checked, same_extract, study_of, texts_of
from wardgate.progress import Cancelled
from wardgate.reading import table as tables
from wardgate.reading.extract import read_by_site, read_extract
from wardgate.reading.formats import delimited, source, typed
from wardgate.reading.formats.source import SeveralSheets
from wardgate.reading.matching import Matching
from wardgate.study.file import load_study
from wardgate_gate.errors import Refusal

AGE = 'age = { type = "number", range = [0, 5000] }\n'
SEX = 'sex = { type = "category", levels = ["female", "male"], codes = { 0 = "female", 1 = "male" }, missing = ["?"] }'
STUDY = study_of(AGE + SEX, 'patient = "patient"')


@pytest.fixture(scope="module")
def table():
    rng, size = np.random.default_rng(0), 60
    columns = {
        "site": rng.choice(["Genève", "North"], size),
        "patient": rng.integers(1, 40, size),
        "age": rng.uniform(20, 90, size).round(1),
        "sex": rng.choice(["0", "1", "?"], size),
        "unused": rng.uniform(1, 9, size).round(3),
    }
    return pd.DataFrame(columns).astype(str)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_extract(tmp_path, table, form):
    table.to_csv(tmp_path / "clean.csv", index=False)
    FORMS[form](table, tmp_path / form)
    clean, other = (read_by_site(tmp_path / name, STUDY, "site") for name in ("clean.csv", form))
    assert list(other) == ["Genève", "North"]
    for site, extract in clean.items():
        same_extract(extract, other[site])
        np.testing.assert_array_equal(extract.values["age"], table.age[table.site == site].astype(float))


@pytest.mark.parametrize("name", ["heart", "lungs"])
def test_public_tables_read_the_same_in_every_form(tmp_path, shared, name):
    study, data = load_study(shared / "studies" / f"{name}.toml"), texts_of(shared / "data" / f"{name}.csv")
    (data := data.iloc[:: len(data) // 900]).to_csv(tmp_path / "clean.csv", index=False)
    clean = read_by_site(tmp_path / "clean.csv", study, "site")
    for form, save in FORMS.items():
        save(data, tmp_path / form)
        for site, extract in read_by_site(tmp_path / form, study, "SITE").items():
            same_extract(clean[site], extract)


@pytest.mark.parametrize("form", ["gaps.csv", "decimal-commas.csv", "table.parquet", "spss.zsav", "transport.xpt"])
def test_the_size_of_a_batch_changes_nothing(tmp_path, table, form, monkeypatch):
    FORMS[form](table, tmp_path / form)
    whole, shares = read_extract(tmp_path / form, STUDY), []
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 300)
    monkeypatch.setattr(typed, "CELLS_A_BATCH", 25)
    same_extract(whole, read_extract(tmp_path / form, STUDY, progress=lambda doing, share: shares.append(share)))
    assert len(shares) > 4


@pytest.mark.parametrize("seed", range(12))
def test_the_size_of_a_block_changes_nothing_in_quoted_or_broken_rows(tmp_path, monkeypatch, seed):
    rng = np.random.default_rng(seed)
    notes = ["", "é", '"a, b"', '"two\nlines"', '"say ""no""\r\n"', *(['5" cut', "a,b"] if seed % 2 else [])]
    lines = [f"{age},{rng.choice(notes) if rng.random() < 0.2 else 'ok'},{age % 2}" for age in range(150)]
    text = rng.choice(["\n", "\r\n"]).join(["Title", '"age","note","sex"', *lines, "x,,0", ""])
    content = text.encode(rng.choice(["utf-8-sig", "cp1252"]))
    whole = checked(tmp_path, content, AGE + SEX)
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 100 + seed)
    cut = checked(tmp_path, content, AGE + SEX)
    assert (cut.lines(), cut.problems) == (whole.lines(), whole.problems) and whole.open[-1].examples[0].value == "x"


def test_reading_can_be_cancelled(tmp_path, table):
    def cancel(doing, share):
        if share:
            raise Cancelled

    table.to_csv(tmp_path / "a.csv")
    with pytest.raises(Cancelled):
        read_extract(tmp_path / "a.csv", STUDY, progress=cancel)


def test_rows_are_numbered_as_a_spreadsheet_shows_them(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 32)
    text = "Title\n\nage,sex\n1,0\n\n  \nshort\n2,0\nx,0\n" + "3,1\n" * 20 + "a,b,c\ny,1\n"
    broken, unread, _ = checked(tmp_path, text, AGE + SEX).problems
    assert [(one.value, one.rows) for one in broken.examples] == [("short", (7,)), ("a,b,c", (30,))]
    assert [(one.value, one.rows) for one in unread.examples] == [("x", (9,)), ("y", (31,))]


def test_valid_utf8_is_never_taken_for_a_code_page(tmp_path):
    text = "age,sex\n" + "".join(f"{age},憨蔡咀汲憨蔡\n" for age in range(30))
    check = checked(tmp_path, text, 'sex = { type = "category", levels = ["a", "憨蔡咀汲憨蔡"] }')
    assert check.extract().values["sex"].all() and [one.kind for one in check.problems] == ["one-level"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_the_encoding_is_found_wherever_a_long_files_head_ends(tmp_path, monkeypatch, encoding):
    content = ("\ufeffage,city\n" + "5,Genève 需\n" * 30).encode(encoding)
    for size in range(200, 260, 4):
        monkeypatch.setattr(delimited, "HEAD_BYTES", size)
        check = checked(tmp_path, content, 'city = { type = "category", levels = ["Genève 需", "b"] }')
        assert check.extract().values["city"].tolist() == [0] * 30


def test_another_code_page_is_pointed_out_and_can_be_named(tmp_path):
    text, variables = "city,n\nŁódź,1\n".encode("cp1250"), 'city = { type = "category", levels = ["a", "Łódź"] }'
    assert [one.kind for one in checked(tmp_path, text, variables).problems] == ["unknown-code", "encoding"]
    assert not checked(tmp_path, text, variables, Matching().with_layout(encoding="cp1250")).problems
    with pytest.raises(Refusal, match="not utf-8 throughout"):
        checked(tmp_path, text, variables, Matching().with_layout(encoding="utf-8"))
    with pytest.raises(Refusal, match="unknown"):
        Matching().with_layout(encoding="rot13")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"\xef\xbb\xbf\r\n ,,\r\n", "is empty"),
        (b"age,sex\n", "no rows of data"),
        (b"age,sex", "no rows of data"),
        (np.random.default_rng(0).bytes(5000), "not a table"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\x01\0\0\0\x01\x08\x06", "not a table"),
        ("age,sex\n1,0\n".encode("utf-16-le"), "give the encoding"),
        (gzip.compress(b"age,sex\n1,0\n"), "Unpack it"),
        (b"<html><table></table></html>", "web page"),
        (b"age,sex\n50,0\n6", "cut short"),
        (b'age,sex\n"1,5",1\n50,"0\n60,1\n70,1\n', "never closed"),
        (b'age,sex\n"1,5",1\n"50,0\n60,1\n70,1\n', "never closed"),
        (b"50,0\n60,1\n70,1\n", "no row that names its columns"),
        (b"age,sex,AGE\n1,0,2\n", "2 columns named"),
        (b"\x1c\0\0\0\0\0\0\0ENCRYPTEDSAV\x15\0\0\0", "password"),
        (b"PARE\x01\x02\0\0", "password"),
        (",".join(f"c{n}" for n in range(2001)).encode() + b"\n" + b"1," * 2000 + b"1", "over 2,000 columns"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unreadable_file_gets_a_plain_message(tmp_path, content, message):
    with pytest.raises(Refusal, match=message):
        checked(tmp_path, content, AGE + SEX).extract()


@pytest.mark.parametrize(
    "form", ["workbook.xlsx", "table.parquet", "transport.xpt", "spss.sav", "spss.zsav", "stata.dta"]
)
@pytest.mark.parametrize("share", [0.1, 0.5, 0.9])
def test_a_cut_short_file_is_refused(tmp_path, table, form, share):
    FORMS[form](table, path := tmp_path / form)
    path.write_bytes((whole := path.read_bytes())[: int(len(whole) * share) | 1])
    with pytest.raises(Refusal, match="cut-short"):
        read_extract(path, STUDY)


def test_a_folder_or_a_missing_file_is_refused(tmp_path):
    with pytest.raises(Refusal, match="not a file"):
        read_extract(tmp_path, STUDY)
    with pytest.raises(Refusal, match="Could not read"):
        read_extract(tmp_path / "absent.csv", STUDY)


@pytest.mark.parametrize("form", ["tabs.tsv", "table.parquet", "spss.sav", "workbook.xlsx"])
def test_limits_on_size(tmp_path, table, form, monkeypatch):
    FORMS[form](table, path := tmp_path / form)
    monkeypatch.setattr(source, "MAX_ROWS", 10)
    with pytest.raises(Refusal, match="over 10 rows"):
        read_extract(path, STUDY)
    monkeypatch.setattr(tables, "MAX_BYTES", 10)
    with pytest.raises(Refusal, match="GB"):
        read_extract(path, STUDY)


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return book


def test_two_likely_sheets_need_a_choice(tmp_path):
    study, path = study_of(AGE), tmp_path / "a.xlsx"
    workbook(path, Old=[["age"], [1]], New=[["age"], [1.234], ["2,5"]])
    with pytest.raises(SeveralSheets, match="'Old', 'New'"):
        read_extract(path, study)
    assert read_extract(path, study, matching=Matching().with_layout(sheet="new")).values["age"].tolist() == [
        1.234,
        2.5,
    ]
    with pytest.raises(Refusal, match="Did you mean 'New'"):
        read_extract(path, study, matching=Matching().with_layout(sheet="Neww"))


def test_a_workbooks_error_cell_is_named_by_its_row(tmp_path):
    workbook(tmp_path / "a.xlsx", Data=[[], [], [None, "age"], [None, 5], [None, "#DIV/0!"]])
    with pytest.raises(Refusal, match="'#DIV/0!' in row 5"):
        read_extract(tmp_path / "a.xlsx", study_of(AGE))


def test_a_workbook_that_would_fill_the_memory_is_refused(tmp_path):
    book = workbook(path := tmp_path / "a.xlsx", Data=[["age"], [1]])
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/padding.xml", bytes(12 << 20))
    with pytest.raises(Refusal, match="inflates"):
        read_extract(path, study_of(AGE))
    book["Data"]["ZZ1000000"] = 1
    book.save(path)
    with pytest.raises(Refusal, match="spans over"):
        read_extract(path, study_of(AGE))


def test_a_files_own_labels_outrank_the_studys_codes(tmp_path):
    labels = {"sex": {1: "Female", 2: "Male"}, "site": {1: "North"}}
    frame = pd.DataFrame({"sex": [1, 2, None], "site": 1})
    pyreadstat.write_sav(frame, tmp_path / "a.sav", variable_value_labels=labels)
    assert read_by_site(tmp_path / "a.sav", study_of(SEX), "site")["North"].values["sex"].tolist() == [0, 1, 2]


def test_typed_columns_equal_their_text(tmp_path):
    columns = {
        "patient": [12345678901234.0, 7.0],
        "age": pa.array([Decimal("1.234"), None]),
        "seen": [date(2021, 3, 25), None],
        "at": [datetime(2021, 3, 4, 5, 6, 7), None],
        "flag": [True, False],
        "nothing": [None, None],
    }
    pyarrow.parquet.write_table(pa.table(columns), tmp_path / "a.parquet")
    text = "patient,age,seen,at,flag\n12345678901234,1.234,25/03/2021,4 Mar 2021 05:06:07,TRUE\n7,,,NA,False\n"
    variables, top = AGE + 'seen = { type = "date", range = [2020-01-01, 2022-01-01] }', 'patient = "patient"'
    typed_extract = read_extract(tmp_path / "a.parquet", study_of(variables, top))
    same_extract(checked(tmp_path, text, variables, top=top).extract(), typed_extract)


def test_a_transport_file_cut_at_a_whole_record_is_refused(tmp_path, table):
    FORMS["transport.xpt"](table, path := tmp_path / "a.xpt")
    path.write_bytes(path.read_bytes()[:-160])
    with pytest.raises(Refusal, match="cut-short"):
        read_extract(path, STUDY)


def test_a_workbook_with_a_password_is_known_by_its_container(tmp_path):
    content = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(600) + "EncryptedPackage".encode("utf-16-le")
    with pytest.raises(Refusal, match="is password-protected"):
        checked(tmp_path, content, AGE)


@pytest.mark.parametrize("row", ["\n", " \n"])
def test_endless_empty_rows_are_refused(tmp_path, monkeypatch, row):
    monkeypatch.setattr(source, "MAX_EMPTY_ROWS", 5)
    monkeypatch.setattr(delimited, "MAX_EMPTY_ROWS", 5)
    with pytest.raises(Refusal, match="over 5 empty rows"):
        checked(tmp_path, "age,sex\n1,0\n" + row * 9, AGE)
