from datetime import datetime

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.exports import checked
from wardgate.reading.dates import parse_dates
from wardgate.reading.extract import patient_hash_of
from wardgate.reading.hashing import hash_texts, occurrences
from wardgate.reading.matching import Matching
from wardgate.reading.numbers import parse_numbers
from wardgate.reading.texts import fold_all, tidy_all
from wardgate.study.spelling import plain
from wardgate_gate.errors import Refusal

X = 'x = { type = "number", range = [-1e7, 1e7] }\n'
DATE = 'x = { type = "date", range = [1900-01-01, 2100-01-01] }\n'


def column(tmp_path, cells, variables=X, matching=None):
    text = "n;x\n" + "".join(f"{at};{cell}\n" for at, cell in enumerate(cells))
    return checked(tmp_path, text, variables, matching).extract().values["x"].tolist()


@settings(max_examples=50)
@given(st.lists(st.floats(-1e9, 1e9), min_size=1, max_size=5), st.sampled_from([",.", ".,", " ,", "'."]))
def test_grouped_numbers_read_back(numbers, marks):
    texts = [f"{number:,.3f}".translate(str.maketrans(",.", marks)) for number in numbers]
    assert parse_numbers(pa.array(texts), marks[1]).tolist() == [float(f"{number:.3f}") for number in numbers]


@pytest.mark.parametrize("text", ["inf", "-inf", "nan", "1e999", "0x10", "1_0", "1,23,4", "10³", "½", "5-", "1 2", "-"])
def test_what_only_looks_like_a_number_is_text(tmp_path, text):
    with pytest.raises(Refusal, match="text among its numbers"):
        column(tmp_path, ["1", text])


def test_the_decimal_mark_is_never_guessed(tmp_path):
    with pytest.raises(Refusal, match=r"decimals or thousands.*'1.234' in row 2.*decimal mark"):
        column(tmp_path, ["1.234", "5"])
    with pytest.raises(Refusal, match="decimals or thousands"):
        checked(tmp_path, 'n,x\n1,"1,234"\n', X).extract()
    assert column(tmp_path, ["1.234", "5"], matching=Matching().with_layout(decimal=",")) == [1234, 5]
    assert column(tmp_path, ["1.234", "5,5"]) == [1234, 5.5]
    assert column(tmp_path, ["1.234", "−５.5", "1\u00a0234.5"]) == [1.234, -5.5, 1234.5]


@settings(max_examples=30)
@given(st.lists(st.datetimes(datetime(1900, 1, 1), datetime(2099, 1, 1)), min_size=1, max_size=4))
def test_dates_agree_with_the_standard_library(moments):
    forms = [
        "%Y-%m-%dT%H:%M:%S.%f",
        "%d.%m.%Y %H:%M:%S",
        "%d%b%Y:%H:%M:%S",
        "%B %d, %Y %I:%M:%S %p",
        "%Y/%m/%d %H:%M:%SZ",
    ]
    expected = [(moment.replace(microsecond=0) - datetime(1970, 1, 1)).total_seconds() for moment in moments]
    texts = pa.array([moment.strftime(form).lower() for form in forms for moment in moments])
    assert parse_dates(texts, "day-first").seconds.tolist() == expected * len(forms)


def test_day_and_month_are_never_guessed(tmp_path):
    with pytest.raises(Refusal, match=r"either way round.*'01/02/2021' in row 2.*their order"):
        column(tmp_path, ["01/02/2021", "03/03/2021"], DATE)
    with pytest.raises(Refusal, match="either way round"):
        column(tmp_path, ["13/02/2021", "02/13/2021", "01/02/2021"], DATE)
    second_of_january = pytest.approx(2021 + 1 / 365, abs=1e-9)
    assert column(tmp_path, ["01/02/2021", "01/13/2021"], DATE)[0] == second_of_january
    assert column(tmp_path, ["01/02/2021"], DATE, Matching().with_layout(dates="month-first")) == [second_of_january]


@pytest.mark.parametrize("text", ["2021-02-30", "31/04/2021", "01/02/21", "44221", "5 Foo 2021", "2021-01-01 25:00"])
def test_what_is_no_date_is_reported(tmp_path, text):
    with pytest.raises(Refusal, match="no date"):
        column(tmp_path, [text], DATE)


def test_a_code_matches_however_its_number_is_written(tmp_path):
    variables = 'x = { type = "category", levels = ["NA", "None", "b"], codes = { 1 = "b" }, missing = [9] }'
    assert column(tmp_path, ["1", "1.0", " 1 ", "1,0", "na", "None", "", "9.0"], variables) == [2, 2, 2, 2, 0, 1, 3, 3]


def test_codes_that_are_the_same_number_stay_apart(tmp_path):
    variables = 'x = { type = "category", levels = ["1.1", "1.10"] }'
    assert column(tmp_path, ["1.10", "1.1"], variables) == [1, 0]
    with pytest.raises(Refusal, match="no level"):
        column(tmp_path, ["1.1000"], variables)


def test_levels_do_not_pass_for_codes_that_reuse_their_names(tmp_path):
    with pytest.raises(Refusal, match="'2' in row 3"):
        column(tmp_path, ["1", "2"], 'x = { type = "category", levels = ["1", "2"], codes = { 0 = "1", 1 = "2" } }')


def test_identifiers_stay_as_written(tmp_path):
    names = ["007", "7", "7.0", " a1 ", "A1", "12345678901234567890", "12345678901234567891"]
    text = "id,x\n" + "".join(f"{name},{at}\n" for at, name in enumerate(names))
    with pytest.raises(Refusal, match="only in letter case, in 1 row: row 6"):
        checked(tmp_path, text, X, top='patient = "id"').extract()
    hashes = (
        checked(tmp_path, text, X, Matching().resolve("cased-patient", "", "keep"), 'patient = "id"')
        .extract()
        .patient_hash.tolist()
    )
    assert hashes == list(map(patient_hash_of, names))
    assert [hashes.index(one) for one in hashes] == [0, 1, 1, 3, 3, 5, 6]


def test_a_rows_hash_depends_on_the_studys_values_and_not_on_their_order(tmp_path):
    hashes = checked(tmp_path, "x,a\n1,p\n2,q\n1,r\n,p\n", X).extract().row_hash.tolist()
    assert len(set(hashes)) == 4
    assert sorted(checked(tmp_path, "B,x\nu,\nv,1.0\nw,1\nz,2\n", X).extract().row_hash.tolist()) == sorted(hashes)


def test_a_rows_hash_does_not_depend_on_other_sites_rows(tmp_path):
    one, other = (checked(tmp_path, f"s,x\n{rows}", X, site_column="s").by_site() for rows in ("a,1\nb,1", "b,1\na,1"))
    assert one["a"].row_hash == other["a"].row_hash


def test_a_patients_hash_never_changes(tmp_path):
    """It decides their part in every site's split."""
    extract = checked(tmp_path, "id,x\nÅ007,2.5\n", X, top='patient = "id"').extract()
    assert extract.patient_hash.tolist() == [15417811076908972668]


@settings(max_examples=50)
@given(st.lists(st.text(max_size=20), min_size=1, max_size=6))
def test_arrays_of_text_agree_with_single_texts(texts):
    keys = fold_all(tidy_all(pa.array(texts, pa.string())))
    assert keys.to_pylist() == list(map(plain, texts))
    assert hash_texts(keys).tolist() == [hash_texts(keys.slice(at, 1))[0] for at in range(len(texts))]
    assert len(set(hash_texts(keys))) == len(set(keys.to_pylist()))


@given(st.lists(st.integers(0, 5), max_size=20))
def test_occurrences_count_earlier_equals(values):
    assert occurrences(np.array(values, np.uint64)).tolist() == [values[:at].count(v) for at, v in enumerate(values)]
