import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.agent.report.helpers import Parsed, make_results, make_site, make_study
from tests.support.cohorts import make_cohort
from wardgate.display.blocks import Figure, Line, Panel, Table, Text
from wardgate.papers import write_report
from wardgate.report.html import local_page, render_report, report_page
from wardgate.report.methods_text import methods_paragraphs
from wardgate.report.page import WIDEST_TABLE, render_page, slices
from wardgate.report.preparation import noisy_sum
from wardgate.study.results import TotalsRecord
from wardgate_gate.errors import Refusal
from wardgate_gate.release.reply import CohortAccount, Step

TOO_YOUNG = Step(action="ineligible", subject="age is at least 18", patients=50)


def test_it_says_who_sat_out_and_promises_a_model_only_to_those_who_stayed():
    sites = {"big": make_site(), "small": make_site(None), "gone": make_site(standing="withdrew")}
    results = make_results(sites, left_out={"small": "it is small", "gone": "it withdrew"}, model=b"model")
    text = Parsed(render_report(results)).text
    assert "small sat out because it is small, and still receives the model." in text
    assert "gone sat out because it withdrew." in text
    assert "These counts leave out gone" in text
    assert "and still received the model" in render_report(results.replace(rehearsal=True))


def test_problems_come_before_everything_else():
    blocks = (Text(text="Fine."), Text(text="It did not converge.", tone="problem"))
    text = Parsed(render_report(make_results({"a": make_site()}, blocks=blocks, notes=("A note.",)))).text
    assert text.index("It did not converge.") < text.index("A note.") < text.index("on the roster")
    assert text.rindex("It did not converge.") < text.rindex("Fine.")


def test_no_problem_is_lost_among_many():
    notes = tuple(f"Problem {number}." for number in range(40))
    assert set(notes) <= set(Parsed(render_report(make_results({"a": make_site()}, notes=notes))).texts)


def test_a_failed_analysis_and_an_empty_study_are_reported():
    results = make_results({"a": make_site(standing="declined")}, failure="Nobody replied.", left_out={"a": "it did"})
    text = Parsed(render_report(results)).text
    assert "risk gave no result. Nobody replied." in text
    assert "a declined." in text
    assert "still receive" not in text


def test_the_attrition_diagram_allows_for_hidden_counts():
    def site(lost):
        return make_site(200, (Step(action="ineligible", subject="age is at least 18", patients=lost),), extracted=230)

    texts = Parsed(render_report(make_results({"a": site(30), "b": site(None)}))).texts
    assert "Patients extracted: about 460" in texts
    assert "Not eligible, which requires that age is at least 18: about 30 to 45" in texts
    assert "In the cohort: about 400" in texts


def test_a_site_that_only_evaluates_adds_no_training_patients():
    outside = make_site()
    outside = outside.replace(cohort=outside.cohort.replace(extracted=90, parts={"train": None, "test": 70}))
    page = Parsed(
        render_report(make_results({"a": make_site(200), "b": outside}, make_study(sites={"evaluate_only": ("b",)})))
    )
    assert {"Training part: about 200", "Test part: about 70"} <= set(page.texts)


@given(st.lists(st.integers(0, 40), min_size=2, max_size=8), st.integers(0, 5))
def test_a_sum_of_released_counts_allows_for_every_hidden_one(counts, margin):
    account = make_site().cohort
    words = noisy_sum([(count if count >= 11 + margin else None, account) for count in counts])
    numbers = [int(number) for number in re.findall(r"\d+", words)]
    assert (0 if words.startswith("at most") else numbers[0]) <= sum(counts) <= numbers[-1]


def test_the_flow_comes_from_the_total_and_the_report_says_whose_it_is():
    def count(n, **more):
        return {"n": n, "exact": n is not None, **more}

    excluded = [count(31, criterion="age is at least 18"), count(None, criterion="stage is I")]
    flow = {"k": 11, "extracted": count(338), "excluded": excluded, "parts": {"train": count(303)}}
    results = make_results({name: make_site() for name in "abcd"}, summary={"flow": flow})
    results = results.replace(totals=TotalsRecord(sites=("a", "b", "c"), k=11, repeat=1))
    page = Parsed(render_report(results))
    assert {"303", "In the cohort: 303", "Not eligible, which requires that stage is I: <11"} <= set(page.texts)
    assert "cover 3 of the 4 sites, without d. A total is exact" in page.text
    assert "None is exact" in render_report(results.replace(totals=results.totals.replace(repeat=2)))


@pytest.mark.parametrize(
    ("summary", "expected"),
    [
        ({}, {"Patients extracted: about 801", "In the cohort: about 801"}),
        ({"patients": 795}, {"Patients analysed", "about 795"}),
        ({"patients": 805, "exact": True}, {"805", "Patients extracted: about 805", "In the cohort: about 805"}),
        ({"patients": 799, "patients_left_out": 0, "exact": True}, {"799", "In the cohort: 799"}),
    ],
)
def test_without_a_flow_the_analyses_give_the_patients_and_no_step_rises(summary, expected):
    results = make_results({name: make_site(267, (TOO_YOUNG,), extracted=263) for name in "abc"}, summary=summary)
    results = results.replace(totals=TotalsRecord(sites=("a", "b", "c"), k=11, repeat=1))
    assert expected <= set(Parsed(render_report(results)).texts)


def test_results_of_format_1_still_show_what_that_gate_did():
    merged = Step(action="merged", subject="stage: II or III", patients=50)
    account = CohortAccount(k=11, extracted=100, steps=(merged,), parts={"train": 100})
    text = Parsed(render_report(make_results({"a": make_site().replace(cohort=account)}))).text
    assert "Levels merged in stage: II or III" in text and "An earlier version" in text and "added noise" not in text


def test_the_methods_paragraph_tells_what_was_done():
    study = make_study(eligibility=({"variable": "age", "at_least": 18},), split={"test": 0.3})
    sites = {
        "a": make_site(steps=(TOO_YOUNG,)),
        "b": make_site(steps=(TOO_YOUNG,)),
        "c": make_site(standing="declined"),
    }
    whole, risk = methods_paragraphs(make_results(sites, study, methods_text="We fit.", left_out={"c": "it declined"}))
    for expected in ("2 sites took part", "1 site declined", "age is at least 18", "30%", "added noise"):
        assert expected in whole
    assert risk == "We fit. This analysis drew on 2 sites; 1 site sat out because it declined."


def test_466_sites_are_all_named_with_their_reasons():
    names = [f"hospital {number}" for number in range(466)]
    results = make_results(
        {name: make_site(steps=(TOO_YOUNG,)) for name in names},
        left_out=dict.fromkeys(names[:300], "it is small"),
        withheld={name: {f"item {name} {at}": "it is thin" for at in range(30)} for name in names[300:]},
    )
    page = Parsed(render_report(results))
    assert set(names) <= set(page.texts)
    assert f"300 sites {', '.join(names[:299])} and hospital 299" in page.text
    assert "166 sites hospital 300, hospital 301," in page.text
    assert "300 sites each sat out because it is small" in page.text
    assert page.tags.count("tr") < 520 and page.text.count("item hospital") == 4


@given(st.integers(1, 60))
def test_a_wide_table_is_cut_without_losing_a_cell(width):
    row = tuple(f"cell {number}" for number in range(width))
    parts = slices(Table(title="t", columns=row, rows=(("a subheading",), row)))
    assert all(len(part.columns) <= WIDEST_TABLE and part.rows == (("a subheading",), part.columns) for part in parts)
    assert [cell for part in parts for cell in part.columns[1:]] == list(row[1:])


def test_exact_counts_show_at_the_site_and_not_in_the_report():
    study = make_study()
    ages = [float("nan")] * 7 + [50] * 130
    cohort = make_cohort(study.gate_variables(), {"age": ages, "stage": [0] * 100 + [1] * 34 + [2] * 3})
    results = make_results({"a": make_site(140)})
    local = Parsed(render_page(local_page(results, "a", {"risk": [Text(text="Own AUC")]}, cohort)))
    assert {"Patients extracted: 137", "Own AUC"} <= set(local.texts)
    assert "Do not send it" in local.text
    assert not re.search(r"\b(137|37|7)\b", Parsed(render_report(results)).text)


def table(title, *first_column, place="main"):
    return Table(title=title, columns=("", "n"), rows=tuple((cell, "1") for cell in first_column), place=place)


def figure(title, place="main"):
    return Figure(title=title, panels=(Panel(marks=(Line(x=(0, 1), y=(0, 1)),)),), place=place)


def titles(results, place):
    sections = (section for section in report_page(results).sections if section.place == place)
    return [getattr(block, "title", None) or block.text for section in sections for block in section.blocks]


def test_the_report_opens_with_what_a_method_marks_and_folds_its_appendix():
    blocks = (
        table("Fit", "a"),
        figure("Residuals"),
        Text(text="Odds ratio 1.4 (1.1 to 1.8).", place="finding"),
        figure("Forest", "finding"),
        Text(text="On the pooled rows", tone="heading"),
        table("Pairs", "a", place="appendix"),
    )
    results = make_results({"North": make_site(), "South": make_site(200)}, blocks=blocks)
    assert titles(results, "finding") == ["risk: A model", "Odds ratio 1.4 (1.1 to 1.8).", "Forest (risk)"]
    assert {"Table 1. Fit", "Figure 3. Forest"} <= set(titles(results, "main"))
    assert "On the pooled rows" in set(titles(results, "appendix")) - set(titles(results, "main"))
    opening, folded = render_report(results).split('<details class="part">', 1)
    assert opening.index("about 300") < opening.index("Odds ratio") < opening.index("<nav")
    assert all(words in folded and words not in opening for words in ("Pairs", "on the roster"))


def test_results_that_mark_nothing_open_with_their_first_small_table_and_fold_what_goes_by_site():
    blocks = (Text(text="We fit."), table("AUC", "Model"), figure("Calibration"), table("By site", "North", "South"))
    results = make_results({"North": make_site(), "South": make_site()}, blocks=blocks)
    assert titles(results, "finding") == ["risk: A model", "AUC", "Calibration (risk)"]
    assert any(title.endswith("By site") for title in titles(results, "appendix"))


def test_the_cohorts_description_is_table_1_and_its_finding_comes_last():
    results = make_results({"a": make_site()}, blocks=(table("Odds", "age"),), question="association")
    cohort = results.analyses["risk"].replace(question="describe", blocks=(table("Baseline", "age"),))
    results = results.replace(analyses=results.analyses | {"cohort": cohort})
    assert "Table 1. Baseline" in titles(results, "main")
    assert titles(results, "finding")[1::2] == ["Odds", "Baseline"]


def test_many_cautions_open_the_report_as_a_few():
    blocks = tuple(Text(text=f"Trouble {number}.", tone="problem") for number in range(9))
    notes = ("Amended to version 2.", "Amended to version 3.", "b withdrew, and is still part of risk.")
    cautions = titles(make_results({"a": make_site()}, blocks=blocks, notes=notes), "finding")
    assert len(cautions) == 2 and "7 more" in cautions[0] and cautions[1].startswith("b withdrew")


def test_a_difference_from_the_pooled_fit_opens_the_report_however_many_cautions_there_are():
    troubles = tuple(Text(text=f"Trouble {number}.", tone="problem") for number in range(9))
    differs = Text(text="It differs from the pooled fit.", tone="problem", place="finding")
    results = make_results({"a": make_site()}, blocks=(*troubles, differs))
    failed = results.analyses["risk"].replace(blocks=(), failure="Nobody replied.")
    results = results.replace(analyses={"first": failed} | results.analyses)
    assert titles(results, "finding")[0] == "risk: It differs from the pooled fit."


def test_many_analyses_open_with_a_sentence_each_and_no_histograms():
    sentence = Text(text="The AUC was 0.77 (0.73 to 0.80) <here>.", place="finding")
    blocks = (sentence, table("AUCs", "a", place="finding"), figure("ROC", "finding"))
    results = make_results({"a": make_site()}, blocks=blocks)
    assert "AUCs" in titles(results, "finding")
    assert {"0.77 (0.73 to 0.80)", " <here>."} <= set(Parsed(render_report(results)).texts)
    risk = results.analyses["risk"]
    cohort = risk.replace(question="describe", blocks=(figure("Histograms"),))
    opening = titles(results.replace(analyses={"cohort": cohort} | dict.fromkeys("abc", risk)), "finding")
    assert opening[1:6:2] == [sentence.text] * 3 and opening[6:] == ["ROC (a)", "ROC (b)", "ROC (c)"]
    assert titles(results.replace(analyses={"cohort": cohort}), "finding") == ["Histograms (cohort)"]


def test_a_report_replaces_only_its_own_study(tmp_path):
    first = make_results({"a": make_site()})
    write_report(first, tmp_path)
    written = write_report(first, tmp_path).read_bytes()
    namesake = first.replace(study_hash="cd" * 32)
    for other in (namesake, namesake.replace(version=2, study=make_study(title="Another"))):
        with pytest.raises(Refusal, match="another study"):
            write_report(other, tmp_path)
    assert (tmp_path / "report.html").read_bytes() == written
    assert b"cd" * 32 in write_report(namesake.replace(version=2), tmp_path).read_bytes()
