import json
from typing import get_args

import pandas as pd

from wardgate.demo import run_demo, write_sample
from wardgate.report.page import render_page
from wardgate.report.release import review_page
from wardgate.report.wording import KINDS
from wardgate_gate.plan import Kind
from wardgate_gate.release.review import Decision


def test_the_sample_repeats_and_each_extract_is_one_sites_rows(tmp_path):
    sample, again = write_sample(tmp_path / "a"), write_sample(tmp_path / "b")
    assert sample.data.read_bytes() == again.data.read_bytes()
    visits = pd.read_csv(sample.data)
    for site, path in sample.extracts.items():
        own = visits[visits[sample.site_column] == site].reset_index(drop=True)
        pd.testing.assert_frame_equal(pd.read_csv(path), own, check_dtype=False)


def test_the_demo_runs_its_methods_and_the_small_site_sits_out(tmp_path):
    rehearsal = run_demo(tmp_path)
    results = rehearsal.results
    analyses = json.loads((tmp_path / "results.json").read_text("utf-8"))["analyses"]
    assert {one["method"] for one in analyses.values()} == {"describe", "noniid", "fedavg", "stacking", "peal"}
    assert not results.notes
    assert all(len(one["contributors"]) >= 4 and "failure" not in one for one in analyses.values())
    report = (tmp_path / "report.html").read_text("utf-8")
    for expected in ("synthetic", "Island sat out because", "still received the model"):
        assert expected in report
    assert "cause: glomerular or polycystic" in {step.subject for step in results.sites["Harbour"].cohort.steps}
    # The generator gives the new treatment 1.1 units a year.
    effect = next(one for one in analyses["course"]["fixed"] if one["term"] == "treatment[new]:time")
    assert abs(effect["estimate"] - 1.1) < 3 * effect["se"] < 0.4

    # Between them the methods send every kind of output, so this is where each is seen to have words and tables.
    reviews = rehearsal.reviews["Harbour"]
    sent = {item.output.kind for review in reviews for item in review.leaving(Decision())}
    assert sent == set(KINDS) == set(get_args(Kind))
    for review in reviews:
        page = review_page(review, Decision(), results.study, site="Harbour", every_value=True)
        assert render_page(page).count("<h3>") == len(review.leaving(Decision()))
