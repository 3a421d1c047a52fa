"""Curves through the gate, against Kaplan and Meier's on the pooled rows."""

import json

import numpy as np
import pytest

from tests.plugins.survival.write_reference import REFERENCE
from tests.support.survival import analyse, follow_up, kaplan_meier
from wardgate import api


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ({}, {}),
        ({"tied_to": 6}, {}),
        ({"late": True}, {"entry": "entered"}),
        ({}, {"horizon": 36}),
        ({}, {"event": "ending"}),
        ({"scale": 5}, {}),
    ],
)
def test_steps_are_within_a_hundredth_of_kaplan_meier(shape, options):
    rows = follow_up(3000, sites=4, **{"tied_to": 0.1} | shape)
    _, done, exchanges = analyse(rows, by="arm", **options)
    assert exchanges <= (4 if "scale" in shape else 3)
    for arm, curve in enumerate(done.result.curves.groups):
        own = rows[rows.arm == arm]
        assert (curve.patients, curve.smooth) == (len(own), ())
        assert sum(point.exact for point in curve.steps) > 5
        events = [own.died[own.months <= point.time].sum() for point in curve.steps if point.exact]
        assert np.diff(events).min() >= 11
        for cause, points in enumerate((curve.steps, *curve.incidence)):
            for point in points[1:]:
                value, at_risk = kaplan_meier(own, point.time, cause)
                assert abs(point.estimate - value) < 0.01 or at_risk < 30


@pytest.mark.parametrize("seed", [2, 3])
def test_at_two_sites_a_step_that_one_of_them_hides_does_not_lift_the_curve(seed):
    rows = follow_up(1500, sites=2, seed=seed, tied_to=0.1)
    for arm, curve in enumerate(analyse(rows, seed, by="arm", times=[12, 24, 36])[1].result.curves.groups):
        for point in curve.at_times:
            assert point.low < kaplan_meier(rows[rows.arm == arm], point.time)[0] < point.high


def test_the_drawn_curves_follow_kaplan_meier_between_the_ends_of_their_steps():
    rows = follow_up(800, tied_to=0.1)
    method, done, _ = analyse(rows, by="arm")
    (panel,) = next(block for block in method.present(done.result, {}) if isinstance(block, api.Figure)).panels
    for arm, line in enumerate(panel.marks):
        assert not line.dashed
        for time in range(3, 58, 6):
            value = kaplan_meier(rows[rows.arm == arm], time)[0]
            assert np.interp(time, line.x, line.y) == pytest.approx(value, abs=0.04)


def test_the_restricted_mean_and_median_equal_survfit():
    curves = analyse(follow_up(900), by="arm")[1].result.curves
    means, errors, medians = np.reshape(json.loads(REFERENCE.read_text("utf-8"))["subgroups"]["means"], (3, 2))
    assert curves.mean_until == 60
    for curve, mean, error, median in zip(curves.groups, means, errors, medians, strict=True):
        assert curve.restricted_mean.estimate == pytest.approx(mean, abs=0.3 * error)
        assert (curve.restricted_mean.high - curve.restricted_mean.low) / 3.92 == pytest.approx(error, rel=0.05)
        assert curve.median[1] < median < curve.median[2]
        assert curve.median[0] == pytest.approx(median, rel=0.05)
    assert curves.differences["treated"].estimate == pytest.approx(means[1] - means[0], abs=0.4 * errors[0])


def test_an_event_at_time_zero_counts_and_one_after_the_horizon_does_not():
    rows = follow_up(1000, tied_to=0.1)
    rows.loc[:99, ["months", "died", "ending"]] = 0, 1, 1
    (curve,) = analyse(rows, horizon=24, times=[24])[1].result.curves.groups
    assert curve.at_times[0].estimate == pytest.approx(kaplan_meier(rows, 24)[0], abs=0.01)
    assert curve.events == pytest.approx(rows.died[rows.months <= 24].sum(), abs=4)


@pytest.mark.parametrize("events", [0, 5])
def test_a_group_with_hardly_any_events_has_a_smooth_curve_and_no_count(events):
    rows = follow_up(200)
    rows.loc[rows.index[(rows.arm == 1) & (rows.died == 1)][events:], ["died", "ending"]] = 0
    method, done, _ = analyse(rows, by="arm", predictors=["arm"], times=[24])
    treated = done.result.curves.groups[1]
    assert (treated.events, bool(treated.smooth)) == (None, True)
    assert treated.at_times[0].low < kaplan_meier(rows[rows.arm == 1], 24)[0] <= treated.at_times[0].high + 0.01
    blocks = method.present(done.result, {})
    assert "<11" in next(block for block in blocks if isinstance(block, api.Table)).rows[1]
    assert "smooth" in next(block for block in blocks if isinstance(block, api.Figure)).caption
    assert done.result.models[0].coefficients[0].estimate < 0


def test_a_group_that_nobody_is_in_is_named_and_the_others_are_drawn():
    method, done, _ = analyse(follow_up(400, stages=(0.5, 0.5, 0)), by="stage", times=[12])
    assert [bool(curve.steps) for curve in done.result.curves.groups] == [True, True, False]
    assert "There is no curve for III" in method.present(done.result, {})[0].text
