"""A real study whose title, sites, levels and unit all look like code."""

import csv
from xml.etree import ElementTree

import docx
import numpy as np
import pytest

from tests.agent.report.helpers import HOSTILE, Parsed, make_study
from tests.support.cohorts import make_extract
from wardgate.gui.pdf import svgs_to_pdf
from wardgate.rehearsal.network import play
from wardgate.report.exports import export_for_paper
from wardgate.report.html import local_page, report_page
from wardgate.report.invitation import ethics_page
from wardgate.report.page import render_page
from wardgate.report.release import review_page
from wardgate.rounds.messages import Agreement, MethodTerms
from wardgate_gate.policy import Policy
from wardgate_gate.release.review import Decision

TITLE = " ".join(HOSTILE)


@pytest.fixture(scope="module")
def rehearsal(host):
    variables = {
        "age": {"type": "number", "range": (0, 100), "unit": HOSTILE[1]},
        "stage": {"type": "category", "levels": HOSTILE},
    }
    study = make_study(title=TITLE, question=TITLE, variables=variables, analyses={"table": {"method": "describe"}})
    values = {"age": np.linspace(20, 80, 120), "stage": np.arange(120) % len(HOSTILE)}
    return play(study, dict.fromkeys(HOSTILE, make_extract(study.gate_variables(), values)), host=host)


def test_in_every_page(rehearsal):
    results, site = rehearsal.results, HOSTILE[1]
    roster, methods = dict.fromkeys(HOSTILE, "f"), {"table": MethodTerms(title=TITLE, version="1", exchanges=1)}
    agreement = Agreement(id="0" * 32, version=1, study=results.study, roster=roster, methods=methods)
    for page in (
        report_page(results),
        local_page(results, site, {"table": results.analyses["table"].blocks}, rehearsal.cohorts[site]),
        review_page(rehearsal.reviews[site][0], Decision(), results.study, site=site, every_value=True),
        ethics_page(agreement, {}, Policy(), coordinator=site),
    ):
        parsed = Parsed(render_page(page))
        assert TITLE in parsed.texts and all(one in parsed.text.replace(TITLE, "") for one in HOSTILE)
        assert not {"script", "img", "link", "iframe"} & set(parsed.tags)
        assert all(value.startswith("#") for name, value in parsed.attributes if name in ("src", "href"))
        assert any(value.startswith("default-src 'none'") for name, value in parsed.attributes if name == "content")


def test_in_every_exported_file(qapp, rehearsal, tmp_path):
    analysis = rehearsal.results.analyses["table"]
    retitled = tuple(block.replace(title="../../x") for block in analysis.blocks if block.kind != "text")
    results = rehearsal.results.replace(analyses={"table": analysis.replace(blocks=retitled)})
    paths = export_for_paper(results, out := tmp_path / "a" / "paper", svgs_to_pdf)
    assert {path.resolve().parent for path in paths} == {out, out / "tables", out / "figures"}

    tables = (path.read_text("utf-8-sig").splitlines() for path in out.glob("tables/*.csv"))
    cells = {cell for table in tables for row in csv.reader(table) for cell in row}
    assert {"'=cmd()", *HOSTILE[1:]} <= cells
    assert not any(cell.lstrip().startswith("=") for cell in cells)
    rows = (row for table in docx.Document(out / "tables.docx").tables for row in table.rows)
    assert set(HOSTILE) <= {cell.text for row in rows for cell in row.cells}
    drawn = [element for path in out.glob("figures/*.svg") for element in ElementTree.parse(path).iter()]
    assert set(HOSTILE[:4]) <= {element.text for element in drawn}  # a histogram outlines only a few sites
    assert not any(element.tag.endswith(("script", "img")) for element in drawn)
