import numpy as np
import pandas as pd
import pytest

from wardgate.api import Refusal
from wardgate_noniid import one_table
from wardgate_noniid.one_table.measures import client_index, non_iid_index


@pytest.fixture(scope="module")
def table():
    rng, shift = np.random.default_rng(0), np.repeat([0, 1.5], [1500, 900])
    x = rng.normal(shift, 1)
    columns = {"site": np.where(shift, "far", "home"), "x": x, "noise": rng.normal(size=2400), "empty": np.nan}
    return pd.DataFrame(columns | {"kind": rng.choice(["a", "b", None], 2400), "y": rng.normal(x - shift, 0.3) > 0})


def test_one_feature_differs_of_the_four_that_can_be_compared(table):
    assert one_table.degrees(table, "site").loc["home"].to_dict() == {"far": pytest.approx(1 / 4), "home": 0}


def test_every_measure_sees_a_large_shift(table):
    samples = one_table.sample_measures(table, "site", "y", shares=(0.8,), repeats=2)
    assert len(samples) == 4 * 2 * 2 * 3
    scores = one_table.score_measures(samples)
    assert scores.index.unique("measure").tolist() == ["degree", "He", "Li", "Zhao"]
    assert (scores["ranges apart"] == 1).all()


def test_variability_and_separability_follow_the_papers_equations():
    values = {("a", False): [0.1, 0.3], ("b", False): [0.2, 0.5], ("c", False): [0.8, 1], ("b", True): [0.3, 0.3]}
    rows = [("m", "a", site, mixed, 1, value, 1) for (site, mixed), its in values.items() for value in its]
    samples = pd.DataFrame(rows, columns=["measure", "benchmark", "site", "mixed", "share", "value", "seconds"])
    scores = one_table.score_measures(samples).loc["m", "a"]
    expected = {"variability": 0.35 / 3, "separability": 1 - 0.2 / 3, "ranges apart": 2 / 3, "mixture between": 1}
    assert scores[list(expected)].to_dict() == pytest.approx(expected)


def test_the_two_indices_on_activations_worked_by_hand():
    first = {0: np.array([[0.0, 5], [0, 5]]), 1: np.array([[2.0, 5], [2, 5]])}
    second = {0: first[1], 1: first[1]}
    assert non_iid_index(first, second) == pytest.approx((2 + 0) / 2)
    assert client_index(first, second) == pytest.approx(1 / np.sqrt(0.75))


def test_every_family_errs_more_at_the_shifted_site(table):
    errors = one_table.degree_against_error(table, "site", "y").set_index(["site", "mixed", "family"]).sort_index()
    home, mixed, far = (errors.loc[key] for key in (("home", False), ("far", True), ("far", False)))
    assert len(home) == 6 and (home["degree"] < far["degree"]).all()
    assert (home["error"] < mixed["error"]).all() and (mixed["error"] < far["error"]).all()


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda table: table.rename(columns={"site": "sites"}), "Did you mean 'sites'"),
        (lambda table: table.assign(site="one"), "fewer than two sites"),
        (lambda table: table.assign(y=table["x"]), "outcome with two"),
        (lambda table: table.assign(x=np.inf), "infinite"),
        (lambda table: table.assign(kind=table["x"].astype(str)), "different texts"),
        (lambda table: table[:1510], "Leave out far"),
    ],
)
def test_an_unfit_table_is_refused(table, spoil, message):
    with pytest.raises(Refusal, match=message):
        one_table.compare_measures(spoil(table), "site", "y")
