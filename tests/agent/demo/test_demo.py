import json
import math
import re

import pandas as pd
from markupsafe import escape

from wardgate.demo import run_demo, write_sample
from wardgate.methods.catalogue import installed
from wardgate.report.page import render_page
from wardgate.report.release import review_page
from wardgate_gate.release.review import Decision


def test_the_sample_repeats_and_each_extract_is_one_sites_rows(tmp_path):
    sample, again = write_sample(tmp_path / "a"), write_sample(tmp_path / "b")
    assert sample.data.read_bytes() == again.data.read_bytes()
    visits = pd.read_csv(sample.data)
    for site, path in sample.extracts.items():
        own = visits[visits[sample.site_column] == site].reset_index(drop=True)
        pd.testing.assert_frame_equal(pd.read_csv(path), own, check_dtype=False)


def test_the_demo_runs_every_method_and_the_tiny_sites_count_in_the_totals(tmp_path):
    rehearsal = run_demo(tmp_path)
    results = rehearsal.results
    analyses = json.loads((tmp_path / "results.json").read_text("utf-8"))["analyses"]
    assert {one["method"] for one in analyses.values()} == {one.method for one in installed() if one.built_in}
    assert not any("failure" in one for one in analyses.values())
    for name in ("odds", "admission"):
        assert analyses[name]["exact"]
        assert {"Moor", "Valley"} < set(analyses[name]["contributors"])
    visits = pd.read_csv(tmp_path / "sample" / "synthetic-visits.csv")
    assert visits[visits.dialysis == "yes"].patient.is_unique
    report = (tmp_path / "report.html").read_text("utf-8")
    for expected in ("synthetic", "Cause of kidney disease", "Number at risk", "Treatment: new × Time, per year"):
        assert expected in report
    assert "treatment[new]:time" not in report
    tables = [block for block in results.analyses["risk"].blocks if block.kind == "table"]
    aucs = next(table for table in tables if table.title.startswith("AUC of each model"))
    assert len({len(row[1]) for row in aucs.rows if len(row) > 1}) == 1  # the same decimals down the column
    # The generator gives the new treatment 1.1 units a year, and a hazard ratio of 0.7.
    effect = next(one for one in analyses["course"]["fixed"] if one["term"] == "treatment[new]:time")
    assert abs(effect["estimate"] - 1.1) < 3 * effect["se"] < 0.4
    effect = analyses["admission"]["coefficients"][0]
    assert abs(effect["estimate"] - math.log(0.7)) < 3 * effect["se"] < 0.2

    # Between them the methods send most kinds of output, so this is where each is seen to have a page.
    for review in rehearsal.reviews["Harbour"]:
        page = render_page(review_page(review, Decision(), results.study, site="Harbour", every_value=True))
        assert all(escape(item.purpose) in page for item in review.leaving(Decision()))
        assert not re.search(r"About \d+ \(internal", page)
