"""Whole studies, through bundles and the default gate, against lme4's fits to the same rows."""

import json

import numpy as np
import pytest

from tests.support.mixed_models import play_peal
from wardgate.reading.extract import read_by_site
from wardgate.rehearsal.network import play
from wardgate.report.html import render_report
from wardgate.study.file import load_study

SHARED_LUNGS = {'"independent"': '"correlated"', '"per-site"': '"shared"'}


def rehearse(shared, host, tmp_path, name, site_column, changes):
    text = (shared / "studies" / f"{name}.toml").read_text(encoding="utf-8")
    for old, new in changes.items():
        text = text.replace(old, new)
    (tmp_path / "study.toml").write_text(text, encoding="utf-8")
    study = load_study(tmp_path / "study.toml")
    rehearsal = play(study, read_by_site(shared / "data" / f"{name}.csv", study, site_column), host=host)
    return rehearsal, rehearsal.results.summary()["analyses"]["course"]


def reference(shared, name):
    return json.loads((shared / "reference" / "lme4.json").read_text(encoding="utf-8"))[name]


def distance(result, theirs):
    ours = np.array([[one["estimate"], one["se"]] for one in result["fixed"]]).T
    estimates, errors = (np.array(list(theirs[key].values())) for key in ("estimate", "se"))
    return np.max(np.abs(ours - [estimates, errors]) / errors)


@pytest.mark.parametrize(("name", "changes"), [("lungs_per_site", {}), ("lungs_shared", SHARED_LUNGS)])
def test_lungs(shared, host, tmp_path, name, changes):
    _, result = rehearse(shared, host, tmp_path, "lungs", "site", changes)
    theirs = reference(shared, name)
    assert result["exchanges"] == 2 and result["visits"] == pytest.approx(theirs["rows"], rel=0.01)
    assert distance(result, theirs) < 0.03  # one patient's long follow-up is weighted down
    sds = [result["residual_sd"], *(sd for part in result["random"] for sd in part["sd"].values())]
    expected = [part["sdcor"] for part in theirs["sd_or_correlation"] if "var2" not in part]
    np.testing.assert_allclose(sorted(sds), sorted(expected), rtol=0.008)
    assert result["deviance"] == pytest.approx(theirs["reml_deviance"], rel=0.01)
    assert result["pooled"]["distance"] <= result["error_bound"] < 0.05


def test_a_second_model_of_the_outcome_keeps_most_of_its_accuracy(shared, host, tmp_path):
    """It comes after a straight line, whose sums fix the patients' weights for both."""
    first = """[analyses.straight]
method = "peal"
outcome = "fvc"
time = "years"
fixed = ["age", "years"]
patient_slopes = ["years"]

[analyses.course]"""
    rehearsal, result = rehearse(shared, host, tmp_path, "lungs", "site", {"[analyses.course]": first})
    assert rehearsal.results.summary()["analyses"]["straight"]["pooled"]["distance"] < 0.03
    assert max(distance(result, reference(shared, "lungs_per_site")), result["error_bound"]) < 0.5
    assert result["aic"] is not None


def test_periodontal_in_two_exchanges_with_everyone(shared, host, tmp_path):
    rehearsal, result = rehearse(shared, host, tmp_path, "periodontal", "Clinic", {})
    theirs = reference(shared, "periodontal")
    assert (result["exchanges"], result["patients"], result["visits"]) == (2, 823, theirs["rows"])
    terms = ["(Intercept)", "group[treated]", "visit", "age", "group[treated]:visit"]
    assert [one["term"] for one in result["fixed"]] == terms
    assert distance(result, theirs) < 0.05 and result["error_bound"] < 0.1
    assert distance(result["pooled"], theirs) < 1e-4
    page = render_report(rehearsal.results)
    assert all(title in page for title in ("Variance components", "Predicted course of depth", "All visits"))
    assert all(local["course"].blocks for local in rehearsal.local.values())


def test_periodontal_closer_by_a_third_exchange(shared, host, tmp_path):
    tighter = {'method = "peal"': 'method = "peal"\ntolerance = 0.01'}
    _, result = rehearse(shared, host, tmp_path, "periodontal", "Clinic", tighter)
    assert result["exchanges"] >= 3
    assert distance(result, reference(shared, "periodontal")) <= min(result["error_bound"], 0.02)


def test_schools_keeps_every_site_and_pupil(shared):
    """Through the gate's checks, masks and locks alone, since 80 workspaces would take most of the time."""
    study = load_study(shared / "studies" / "schools.toml")
    extracts = read_by_site(shared / "data" / "schools.csv", study, "sch")
    tables = {site: {**extract.values, "patient": extract.patient_hash} for site, extract in extracts.items()}
    played = play_peal(tables, study.analyses["course"].options, variables=study.gate_variables())
    result = played.result
    assert len(result.contributions) == 80 and result.exchanges <= 4
    assert (result.estimates.patients, result.estimates.rows) == (10_765, 23_965)
    assert result.estimates.distance(played.pooled()) < 0.05
