import pandas as pd
import pytest

from wardgate.forecast import Expected, read_expected
from wardgate.reading.matching import Matching
from wardgate_gate.errors import Refusal

SITES = {"Genève": Expected(1000, 0.15), "South": Expected(85, 0.075)}


def read(folder, text, matching=None):
    (path := folder / "sites.csv").write_text(text, encoding="cp1252")
    return read_expected(path, matching)


@pytest.mark.parametrize(
    "text",
    [
        "Forecast\n\nSite;Patients;Event rate\nGenève;1.000;0,15\n\nSouth;85;0,075\n",
        'event_rate,site,patients\n15%,Genève,"1,000"\n7.5 %,South,85.0\n',
    ],
)
def test_a_table_of_sites_is_read_as_people_save_it(tmp_path, text):
    assert read(tmp_path, text) == SITES


def test_a_workbook_of_sites(tmp_path):
    table = pd.DataFrame({"site": list(SITES), "patients": [1000, 85], "event_rate": [0.15, 0.075]})
    table.to_excel(tmp_path / "sites.xlsx")
    assert read_expected(tmp_path / "sites.xlsx") == SITES


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("A,many,0.1", "'many' in row 2"),
        ("A,10,0.1\nB,10", "row 3"),
        ("A,10.5,0.1", "Row 2"),
        ("A,10,15", "0 to 1"),
        ("A,9,0\nA,9,0", "twice"),
        ("A,100,0.1\nB,300,0.2\nTotal,400,0.175", "looks like a total"),
        ("A,100,0.1\nB,300,0.2\nC,50,0.3\nAlles,450,0.2", "looks like a total"),
        ("A,100,0.1\nB,300,0.2\nKaikki,400,", "looks like a total"),
    ],
)
def test_a_bad_table_of_sites_is_refused(tmp_path, rows, message):
    with pytest.raises(Refusal, match=message):
        read(tmp_path, f"site,patients,event_rate\n{rows}\n")


def test_a_site_as_large_as_two_others_is_no_total(tmp_path):
    text = "site,patients,event_rate\nA,100,0.2\nB,200,0.2\nC,300,0.2\n"
    assert list(read(tmp_path, text)) == ["A", "B", "C"]
    assert list(read(tmp_path, text + "All,600,0.2\n", Matching().resolve("total-row", "", "drop"))) == ["A", "B", "C"]
