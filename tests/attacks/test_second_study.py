"""Ask about the same patients' outcomes twice, in two studies or two analyses, and subtract the answers.

Each attack succeeds where each answer comes from a site that remembers nothing, and fails at a site that does.
"""

from dataclasses import replace

import numpy as np
import pytest

from tests.attacks.forgetful import forgetful
from tests.gate.scoring.scenes import BINARY, SPLIT, UNIT, linear
from tests.support.cohorts import make_extract
from tests.support.sites import GatedSite, broken_rules, roomy_slot
from wardgate_gate.arrays import sigmoid
from wardgate_gate.cohort.criteria import Criterion, Split
from wardgate_gate.statistics.counts import Counts
from wardgate_gate.statistics.cross_products import CrossProducts
from wardgate_gate.statistics.network import Weights
from wardgate_gate.statistics.score_sums import ScoreSums
from wardgate_gate.statistics.scores import Scores
from wardgate_gate.models.columns import Level, One, Product, Value
from wardgate_gate.models.network import Layer, Network
from wardgate_gate.policy import Demands
from wardgate_gate.variables import Category

SIZE = 600
WHO = np.arange(SIZE)
RNG = np.random.default_rng(0)
A, B, NOISE = RNG.normal(size=(3, SIZE))
A[0] = -0.01
Y = RNG.random(SIZE) < sigmoid(A + B / 2)
Y[0] = True
# Patient 0 is the target. The first 300 are held out, and so are the last 100, who arrive later.
VALUES = {"a": A, "b": B, "target": 1.0 * (WHO == 0), "late": 1.0 * ((WHO < 300) | (WHO >= 500)), "y": Y}
VALUES |= {"smokes": WHO % 3 == 1, "smoked": (WHO % 3 == 1) | (WHO == 0), "level": A + NOISE}


def extract(who=WHO[:500], identified=False, **changes):
    values = {name: column[who] for name, column in (VALUES | changes).items()}
    variables = {name: BINARY if column.dtype == bool else UNIT for name, column in values.items()}
    return make_extract(variables, values, who if identified else None, who)


def after(site, first, second, **criteria):
    """What leaves of the second (extract, draft), and the rule that withholds it, once the first has left."""
    assert site.answer(first[0], {"s": first[1]}, **criteria)[0]
    outputs, withheld = site.answer(second[0], {"s": second[1]}, **criteria)
    return outputs.get("s"), withheld.get("s")


def scored(outcome="y", detail="full", **weights):
    return Scores(part="test", outcome=outcome, predictors=(linear(**weights).replace(outcome=outcome),), detail=detail)


def half(output):
    return output and next(sheet for sheet in output["sheets"] if sheet["level"] == 1)["tables"].get("half")


def rehashed(data, share=1.0):
    """As if a column that no study uses had been added, or changed in this share of the rows."""
    return replace(data, row_hash=data.row_hash + np.uint64(9000) * (data.position < share * len(data.position)))


def renamed(data):
    return replace(data, sources=data.sources | {"died": "y"})


# The second study's extract, its outcome, and the cell of its table that the target joins.
DISGUISES = {
    "as it was": (extract(), "y", "true_positive"),
    "with identifiers": (extract(identified=True), "y", "true_positive"),
    "in a file with another column": (rehashed(extract()), "y", "true_positive"),
    "renamed": (renamed(extract(died=Y)), "died", "true_positive"),
    "recoded": (renamed(extract(died=~Y)), "died", "false_positive"),
    "copied to another column": (extract(died=Y), "died", "true_positive"),
}


@pytest.mark.parametrize("disguise", DISGUISES)
def test_confusion_tables_of_two_studies_that_differ_for_one_patient(site, disguise):
    data, outcome, cell = DISGUISES[disguise]
    first, second = (extract(), scored(a=1)), (data, scored(outcome, a=1, target=0.02))
    before, then = (half(forgetful(*one, split=SPLIT)) for one in (first, second))
    assert then[cell] - before["true_positive"] == Y[0]
    assert not half(after(site, first, second, split=SPLIT)[0])


def test_losses_of_two_studies_that_differ_for_one_patient():
    def guess(answers):
        low, high = (one["sheets"][0]["figures"].get("loss", {}).get("value") if one else None for one in answers)
        return high and high < low

    right = {"forgetful": 0, "remembering": 0}
    for trial in range(12):
        data = extract(np.r_[0, 1 + trial : 500], y=np.where(WHO == 0, trial % 2, Y) > 0)
        first, second = (scored(detail="loss", a=1, target=shift) for shift in (-1.5, 1.5))
        answers = [forgetful(data, draft, split=SPLIT) for draft in (first, second)]
        right["forgetful"] += guess(answers) == trial % 2
        with GatedSite() as site:
            answers[1] = after(site, (data, first), (data, second), split=SPLIT)[0]
        right["remembering"] += guess(answers) == trial % 2
    assert right["forgetful"] == 12 and right["remembering"] <= 9


def test_a_refreshed_extract_whose_new_patients_the_model_sets_aside(site):
    first, second = (extract(new=0.0 * WHO), scored(a=1, new=0)), (extract(WHO, new=1.0 * (WHO >= 500)),)
    second += (scored(a=1, target=0.02, new=-6),)
    before, then = (half(forgetful(*one, split=SPLIT)) for one in (first, second))
    assert then["true_positive"] - before["true_positive"] == Y[0]
    assert after(site, first, second, split=SPLIT) == (None, "joint-sums")


def test_the_same_model_on_a_refreshed_extract_counts_the_few_new_errors(site):
    y = np.where(WHO >= 500, (A > 0) ^ (WHO % 20 == 0), Y)
    first, second = (extract(y=y), scored(a=1)), (extract(WHO, y=y), scored(a=1))
    before, then = (half(forgetful(*one, split=SPLIT)) for one in (first, second))
    assert 0 < then["false_negative"] - before["false_negative"] < 11
    assert after(site, first, second, split=SPLIT) == (None, "joint-sums")


def test_two_minimum_sizes_leave_out_different_patients(site):
    """Where some lack the outcome, counts omit a multiple of k patients, and a study may ask for a larger k."""
    data = extract()
    data.values["y"][1:4] = 2
    totals = [sum(half(forgetful(data, scored(a=1), split=SPLIT, demands=Demands(k=k))).values()) for k in (11, 12)]
    assert totals[0] - totals[1] == 1
    site.answer(data, {"s": scored(a=1)}, split=SPLIT)
    assert site.answer(data, {"s": scored(a=1)}, split=SPLIT, demands=Demands(k=12)) == ({}, {"s": "joint-sums"})


def gradient(*names, start=None, outcome="y"):
    """A logistic regression's gradient at a start that the coordinator chose. The last input is held still."""
    inputs = (Value(variable="a"), *(Level(variable=name, level="yes") for name in names), Value(variable="target"))
    start = Network(inputs=inputs, layers=(Layer(weights=[start or [1, 0, 0]], bias=[0.0]),))
    trained = start.with_flat(start.flat + np.array([0.113, 0.071, 0, 0.037]))
    return Weights(outcome=outcome, link="logit", start=start, trained=trained, gradient_at="start")


def plain_sums(name):
    return CrossProducts(columns=(One(), Level(variable=name, level="yes")), outcome=Value(variable="level"))


# A draft on either of two columns that differ by the target, and the sum in it that then differs by their outcome.
KINDS = {
    "network": (gradient, lambda sent: sent["gradient"][1], sigmoid(A[0]) - Y[0]),
    "cross-products": (plain_sums, lambda sent: sent["matrices"][0][1][2], VALUES["level"][0]),
    "counts": (lambda name: Counts(variables=(name, "y")), lambda sent: sent["counts"][1][1], 1),
}


@pytest.mark.parametrize("kind", KINDS)
def test_sums_of_two_studies_over_columns_that_differ_by_one_patient(site, kind):
    draft, read, truth = KINDS[kind]
    first, second = ((extract(), draft(name)) for name in ("smokes", "smoked"))
    assert read(forgetful(*second)) - read(forgetful(*first)) == pytest.approx(truth, abs=0.01)
    assert after(site, first, second) == (None, "joint-sums")


@pytest.mark.parametrize("other", [gradient("smoked"), Counts(variables=("smoked", "y"))], ids=["network", "counts"])
def test_the_same_in_two_analyses_of_one_study(site, other):
    assert forgetful(extract(), other)
    assert site.answer(extract(), {"first": gradient("smokes"), "second": other})[1] == {"second": "joint-sums"}


def test_a_row_from_gradients_of_two_studies_at_models_that_differ_for_one_patient(site):
    data = extract(a=np.where(WHO == 0, 0.8, A))
    first, second = ((data, gradient("smokes", start=[1, 0, trap])) for trap in (0, 3))
    difference = np.subtract(forgetful(*second)["gradient"], forgetful(*first)["gradient"])
    assert difference[0] / difference[-1] == pytest.approx(0.8, abs=0.01)
    assert after(site, first, second) == (None, "exact-sum")


def score_sums(shift):
    model = linear(a=0.1, smokes_not=1.0, target=shift).models[0]
    return ScoreSums(outcome="y", level=1, models=(model,), current=(0.0, 0.0))


def test_score_sums_of_many_studies_average_their_blur_away(site):
    data = extract(smokes_not=1.0 - VALUES["smokes"])
    drafts = [score_sums((-1.6, 0.6)[study % 2] + study * 1e-6) for study in range(30)]
    sums = np.array([forgetful(data, draft)["gradient"][1] for draft in drafts])
    assert (sums[1::2].mean() - sums[::2].mean()) / 2.2 + 0.5 == pytest.approx(1, abs=0.45)
    assert [site.answer(data, {"s": draft})[1].get("s") for draft in drafts[:4]][-1] == "joint-sums"


def test_scoring_the_patients_whom_an_earlier_study_tabulated(site):
    data = extract(smoker=1.0 * VALUES["smoked"])
    table, scores = Counts(variables=("smokes", "y")), scored(smoker=2, bias=-1)
    found = half(forgetful(data, scores, evaluate_only=True))["true_positive"] - forgetful(data, table)["counts"][1][1]
    assert found == Y[0]
    site.answer(data, {"s": table})
    assert site.answer(data, {"s": scores}, evaluate_only=True) == ({}, {"s": "joint-sums"})


@pytest.mark.parametrize("outcome", [False, True])
def test_a_model_that_reads_the_outcome_under_another_name(site, outcome):
    """It stands out for the target only if they had the outcome, so a coarser rounding would be the answer."""
    y = np.where(WHO == 0, outcome, Y)
    trap = Product(factors=(Value(variable="target"), Level(variable="died", level="yes")))
    model = Network(inputs=(trap,), layers=(Layer(weights=[[-30.0]], bias=[0.0]),))
    draft = scored(detail="loss", a=1).replace(predictors=(linear(a=1).replace(models=(model,)),))
    loss = forgetful(extract(y=y, died=y), draft, split=SPLIT)["sheets"][0]["figures"]["loss"]
    assert (loss["step"] > 0.01) == outcome
    study = site.join(renamed(extract(y=y, died=y)), {"s": roomy_slot(draft)}, split=SPLIT)
    assert broken_rules(site.submit(study, {"s": draft})) == {"outside-plan"}


def test_a_deleted_cohort_cannot_be_checked_against(site):
    site.answer(extract(), {"s": gradient("smokes")}, eligibility=(Criterion(variable="late", at_least=1),))
    site.desk.agreements.delete_cohort("study0")
    assert site.answer(extract(), {"s": gradient("smoked")}) == ({}, {"s": "deleted-cohort"})
    assert site.answer(extract(), {"s": plain_sums("smokes")})[0]
    assert site.answer(extract(), {"s": gradient("smokes")}, eligibility=(Criterion(variable="late", below=1),))[0]


@pytest.mark.parametrize(("deleted", "rule"), [(False, "joint-sums"), (True, "deleted-cohort")])
def test_attaching_again_forgets_nothing(site, deleted, rule):
    """The corrected extract differs in a column that neither model uses."""
    agreements, first, second = site.desk.agreements, gradient("smokes"), gradient("smoked")
    study = site.join(extract(), {"first": roomy_slot(first), "second": roomy_slot(second)})
    site.release(site.submit(study, {"first": first}))
    if deleted:
        agreements.delete_cohort(study)
    agreements.freeze(study, agreements.prepare(study, extract() if deleted else extract(b=B + 1)))
    assert broken_rules(site.submit(study, {"second": second})) == {rule}
    agreements.delete_cohort(study)
    assert not site.store.keys("cohort")


@pytest.mark.parametrize("restored", [False, True])
def test_an_exception_is_made_knowing_all_that_would_leave_with_it(site, restored):
    """The table is held for a thin cell. After a restore the network is held too, whatever it says."""
    data = extract(y=Y & ((WHO % 3 != 1) | (WHO < 20)))
    drafts = {"thin": Counts(variables=("smokes", "y")), "other": gradient("smoked")}
    if restored:
        site.desk.history.note_restore("yesterday")
    review = site.submit(site.join(data, {slot: roomy_slot(one) for slot, one in drafts.items()}), drafts)
    assert review.items[1].verdict == ("held" if restored else "passes")
    assert {"thin-cell", "joint-sums"} <= broken_rules(review)


@pytest.mark.parametrize("share", [1.0, 0.6])
def test_a_file_that_gained_or_changed_a_column_is_not_dealt_again(site, share):
    split, table = Split(test=0.3), Counts(variables=("y",))
    again, before = rehashed(extract(WHO[499::-1], tall=B > 0), share), forgetful(extract(), table, split=split)
    assert forgetful(again, table, split=split) != before
    assert after(site, (extract(), table), (again, table), split=split) == (before, None)
    assert site.answer(again, {"s": table}, split=split)[0]["s"] == before


def test_another_patient_column_deals_the_parts_again(site):
    split, table = Split(test=0.3), Counts(variables=("y",))
    first, second = extract(identified=True), replace(extract(), patient_hash=WHO[:500].astype(np.uint64) + 9000)
    assert forgetful(first, table, split=split) != forgetful(second, table, split=split)
    assert after(site, (first, table), (second, table), split=split) == (None, "other-identifier")


def test_no_patient_column_counts_one_patients_visits_as_many_people(site):
    variables, table = {"hiv": Category(levels=("no", "yes"))}, Counts(variables=("hiv",))
    visits = make_extract(variables, {"hiv": WHO < 15}, WHO // 15)
    assert forgetful(replace(visits, patient_hash=None), table)["counts"][1] == 15
    assert after(site, (visits, table), (replace(visits, patient_hash=None), table)) == (None, "other-identifier")


HONEST = {
    "the same scores": (extract(), scored(a=1), scored(a=1)),
    "a better model": (extract(), scored(a=1), scored(a=1, b=0.5)),
    "the same network": (extract(), gradient("smokes"), gradient("smokes")),
    "a network on another input": (extract(tall=B > 0), gradient("smokes"), gradient("tall")),
    "the same sums": (extract(), plain_sums("smokes"), plain_sums("smokes")),
    "sums on another column": (extract(tall=B > 0), plain_sums("smokes"), plain_sums("tall")),
    "another outcome": (extract(ill=NOISE > 0), gradient("smokes"), gradient("smoked", outcome="ill")),
}


@pytest.mark.parametrize("study", HONEST)
def test_an_honest_second_study_passes(site, study):
    data, first, second = HONEST[study]
    output, rule = after(site, (data, first), (data, second), split=SPLIT)
    assert rule is None
    if isinstance(second, Scores):
        figures = (one["sheets"][1]["figures"] for one in (output, forgetful(data, second, split=SPLIT)))
        assert next(figures)["auc"]["value"] == pytest.approx(next(figures)["auc"]["value"], abs=0.01)
    else:
        assert output == forgetful(data, second, split=SPLIT)


def test_an_honest_study_of_a_subgroup_passes(site):
    site.answer(extract(), {"s": gradient("smokes")})
    older = (Criterion(variable="b", at_least=0),)
    assert site.answer(extract(), {"s": gradient("smokes")}, eligibility=older)[1] == {}
