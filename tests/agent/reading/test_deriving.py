from datetime import date, timedelta

import numpy as np
import pytest
from dateutil.relativedelta import relativedelta

from tests.support.cohorts import SECRET
from tests.support.exports import checked, study_of
from wardgate.reading.matching import Matching
from wardgate_gate.cohort.preparing import prepare
from wardgate_gate.errors import Refusal

DATES = """
start = { type = "date", range = [1900-01-01, 2030-12-31], input_only = true }
end = { type = "date", range = [1900-01-01, 2030-12-31] }
"""
BODY = """
kg = { type = "number", range = [0, 300] }
cm = { type = "number", range = [0, 250] }
bmi = { type = "number", ratio = ["kg", "cm"], power = 2, factor = 10000, range = [10, 70] }
size = { type = "category", bands = "bmi", cuts = [25, 30], levels = ["normal", "overweight", "obese"] }
"""


def gaps(tmp_path, pairs, *units):
    variables = DATES + "".join(
        f'{unit} = {{ type = "number", difference = ["end", "start"], unit = "{unit}", range = [-1e6, 1e6] }}\n'
        for unit in units
    )
    values = checked(tmp_path, "start,end\n" + "".join(f"{a},{b}\n" for a, b in pairs), variables).extract().values
    assert "start" not in values
    return values


def test_date_differences_agree_with_the_calendar(tmp_path):
    rng = np.random.default_rng(0)
    starts = [date(1950, 1, 1) + timedelta(int(days)) for days in rng.integers(0, 15000, 300)]
    starts = [start for start in starts if start.day <= 28]
    pairs = [
        (one, one + relativedelta(years=int(rng.integers(1, 30)), days=int(rng.integers(-1, 2)))) for one in starts
    ]
    values = gaps(tmp_path, pairs, "days", "months", "years")
    spans = [relativedelta(end, start) for start, end in pairs]
    assert values["days"].tolist() == [(end - start).days for start, end in pairs]
    assert np.floor(values["years"]).tolist() == [span.years for span in spans]
    assert np.floor(values["months"]).tolist() == [12 * span.years + span.months for span in spans]


def test_hours_follow_the_clock_change_and_days_the_calendar(tmp_path):
    values = gaps(tmp_path, [("2021-03-27T23:00+01:00", "2021-03-28T04:30+02:00"), ("2021-01-01", "")], "hours", "days")
    np.testing.assert_array_equal([values["hours"], values["days"]], [[4.5, np.nan], [1, np.nan]])


def test_ratios_and_bands(tmp_path):
    extract = checked(tmp_path, "kg,cm\n81,180\n80.9,180\n120,200\n70,\n", BODY).extract()
    np.testing.assert_allclose(extract.values["bmi"], [25, 80.9 / 1.8**2, 30, np.nan])
    assert extract.values["size"].tolist() == [1, 0, 2, 3]
    assert extract.sources["size"] == extract.sources["bmi"] == "kg/cm" and extract.variables["size"].ordered


def test_a_derived_value_is_held_to_its_range(tmp_path):
    text = "kg,cm\n81,180\n80,0\n0,0\n"
    with pytest.raises(Refusal, match=r"bmi, derived from kg and cm.*rows 3, 4"):
        checked(tmp_path, text, BODY).extract()
    matching = Matching().resolve("out-of-range", "bmi", "drop")
    assert checked(tmp_path, text, BODY, matching).extract().position.tolist() == [0]


@pytest.mark.parametrize(("keep", "train", "test"), [("first", [2, 4], [5]), ("last", [4], [0, 5])])
def test_eligibility_one_row_a_patient_and_a_split_by_date(tmp_path, keep, train, test):
    top = f"""patient = "id"
    rows = {{ keep = "{keep}", order_by = "end" }}
    split.test = {{ variable = "end", above = 2020-12-31 }}
    eligibility = [{{ variable = "end", at_least = 2020-01-01, at_most = 2021-06-30 }}]
    """
    rows = ["a,2021-01-01", "a,2019-12-31 23:59", "a,2020-01-01", "a,", "b,2020-12-31 23:59", "c,2021-06-30 12:00"]
    variables = DATES.splitlines()[2]
    study = study_of(variables, top)
    extract = checked(tmp_path, "\n".join(["id,end", *rows, "d,2021-07-01"]), variables, top=top).extract()
    cohort = prepare(extract, study.criteria("site", ()), 3, SECRET)
    assert [sorted(cohort.parts[part].position) for part in ("train", "test")] == [train, test]
    (change,) = cohort.preparation.changes
    assert (change.subject, change.patients) == ("end is on or after 2020-01-01 and on or before 2021-06-30", 1)
