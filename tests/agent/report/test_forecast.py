from wardgate.forecast import Expected, forecast
from wardgate.study.file import parse_study

STUDY = """title = "Relapse"
[variables]
age = { type = "number", range = [18, 100], grid = 4 }
relapse = { type = "category", levels = ["no", "yes"] }
[analyses.table1]
method = "describe"
[analyses.odds]
method = "regression"
outcome = "relapse"
predictors = ["age"]
"""


def sections(host, text, **sites):
    return {section.title: section.blocks for section in forecast(parse_study(text), sites, host=host).sections}


def outcomes(found, words):
    return {(row[1], row[3]) for row in found["The network's totals"][0].rows if words in row[2]}


def test_tiny_sites_count_in_exact_totals_and_send_nothing_of_their_own(host):
    found = sections(host, STUDY, Large=Expected(400, 0.3), Small=Expected(60, 0.3), Tiny=Expected(3, 0.3))
    assert outcomes(found, "level of relapse") == {("Exact", "3 of 3")}
    assert {row[1] for row in found["The network's totals"][0].rows} == {"Exact", "Noisy, as it always is"}
    assert outcomes(found, "band of age") == {("Noisy, as it always is", "3 of 3")}
    own = {row[0]: row[1:] for row in found["Each site's own figures"][0].rows}
    assert own["Tiny"][:2] == ("0", "0") and own["Large"][0] == "0" and int(own["Large"][1]) > 5
    assert found["Who would sit out"][0].text == "Every site would take part in everything."


def test_a_rare_outcome_would_be_noisy_and_two_sites_have_no_totals(host):
    rare = sections(host, STUDY, **dict.fromkeys("ABC", Expected(100, 0.02)))
    assert outcomes(rare, "level of relapse") == {("Partly noisy: a group is too small", "3 of 3")}
    table_only = STUDY.partition("[analyses.odds]")[0] + "[policy]\nk = 5\n"
    two = sections(host, table_only, A=Expected(100, 0.3), B=Expected(2))
    assert "no figure would be exact" in two["The network's totals"][0].text and "has no effect" in two[""][0].text
    assert two["Who would sit out"][0].rows[0][:2] == ("B", "table1")
