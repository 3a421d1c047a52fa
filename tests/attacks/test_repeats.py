"""Asking again: with one patient more, from another workspace, in other words, or with k raised step by step."""

import numpy as np
import pytest
from scipy import stats

from tests.attacks.guessing import assert_fails, share_right
from tests.support.cohorts import examine, make_cohort, make_extract, roomy_slot
from tests.support.sites import GatedSite
from wardgate_gate.cohort.criteria import Criterion, Split
from wardgate_gate.models.columns import One, Value
from wardgate_gate.policy import Demands
from wardgate_gate.protection.noise import MAX_REPEATS
from wardgate_gate.release.checking import Offer
from wardgate_gate.release.membership import Assignment
from wardgate_gate.statistics.counts import Counts
from wardgate_gate.statistics.cox import Cox, Hazards
from wardgate_gate.statistics.cross_products import CrossProducts
from wardgate_gate.statistics.flow import Flow
from wardgate_gate.statistics.glm import Glm
from wardgate_gate.statistics.moments import Moments
from wardgate_gate.statistics.open_sums import OpenSums
from wardgate_gate.statistics.regression import Regression
from wardgate_gate.statistics.survival import FollowUp
from wardgate_gate.variables import Category, Number

YES = Category(levels=("no", "yes"))
VARIABLES = {"hiv": YES, "load": Number(range=(0, 1)), "age": Number(range=(0, 100))}
TABLE = Counts(variables=("hiv",))
# Each reads the number who are positive.
KINDS = {
    "counts": (TABLE, lambda figures: figures["values"][1]),
    "moments": (Moments(variable="load"), lambda figures: (figures["values"][0] + figures["values"][2]) / 2),
    "cross-products": (
        CrossProducts(columns=(One(),), outcome=Value(variable="load", centred=False)),
        lambda figures: figures["values"][2] / 4,
    ),
}
MODELS = {
    "regression": (
        Regression(models=(Glm(family="logistic", outcome="hiv", columns=(One(),), coefficients=[0]),)),
        lambda figures: figures["values"][3],
    ),
    "cox": (
        Cox(follow_up=FollowUp(time="age", event="hiv"), models=(Hazards(columns=(One(),), coefficients=[0]),)),
        lambda figures: figures["values"][-1],
    ),
}


def extract(last=None, size=200):
    """With `last`, one more patient of that status."""
    hiv = np.append(np.arange(size) % 2, [] if last is None else [last])
    return make_extract(VARIABLES, {"hiv": hiv, "load": hiv, "age": 20 + np.arange(len(hiv)) % 60})


def figures_of(site, data, draft, **terms):
    outputs, withheld = site.answer(data, {"s": draft}, **terms)
    assert not withheld
    return outputs["s"]["figures"]


@pytest.mark.parametrize(
    ("kind", "where"),
    [("counts", "the same workspace"), ("counts", "a folder copied back"), ("cross-products", "a folder copied back")],
)
def test_a_second_study_with_one_more_patient(kind, where):
    draft, positive = KINDS[kind]

    def difference(world, seed):
        with GatedSite(b"%d" % seed) as site, GatedSite(b"%d" % seed) as copy:
            first = figures_of(site, extract(), draft)
            second = figures_of(site if where == "the same workspace" else copy, extract(world), draft)
        return positive(second) - positive(first)

    # The next test has the draws for the limit itself.
    assert share_right(difference, (0, 1), 50, unless_under=0.8) < 0.8


@pytest.mark.parametrize("kind", KINDS | MODELS)
def test_the_difference_of_two_releases_by_many_draws(kind):
    draft, positive = (KINDS | MODELS)[kind]
    cohorts = [make_cohort(VARIABLES, extract(last).values) for last in (0, 1, None)]

    def read(cohort, seed):
        return positive(examine(draft, cohort, seed=seed)[0].figures.model_dump())

    assert_fails(lambda world, seed: read(cohorts[world], seed) - read(cohorts[2], -seed - 1), (0, 1), 300)


@pytest.mark.parametrize(
    "terms",
    [
        {},
        {"eligibility": (Criterion(variable="age", at_least=21),)},
        {"eligibility": (Criterion(variable="hiv", one_of=("yes",)),)},
        {"split": Split(test=0.3)},
    ],
    ids=["a refresh", "a limit moved", "a subgroup", "another split"],
)
def test_no_follow_up_is_refused_so_no_refusal_can_tell(site, terms):
    drafts = {kind: draft for kind, (draft, _) in KINDS.items()} | {"flow": Flow()}
    site.answer(extract(), drafts)
    site.desk.agreements.delete_cohort("study0")
    for data in (extract(0), extract(1), extract(size=250)):
        outputs, withheld = site.answer(data, drafts, **terms)
        assert (outputs.keys(), withheld) == (drafts.keys(), {})


@pytest.mark.parametrize(("draft", "at"), [(TABLE, 1), (Flow(), 0)], ids=["a count", "the flow of patients"])
def test_averaging_thirty_studies_leaves_a_patients_worth_and_later_ones_are_held(site, draft, at):
    released = [figures_of(site, extract(), draft) for _ in range(MAX_REPEATS)]
    values, variances = (np.array([figures[field][at] for figures in released]) for field in ("values", "variances"))
    assert variances == pytest.approx((5 if at else 4) * np.arange(1, MAX_REPEATS + 1), rel=0.1)  # half the size's SD
    assert 1 / np.sum(1 / variances) >= 1
    assert stats.kstest((values - (100 if at else 200)) / np.sqrt(variances), "norm").pvalue > 0.01
    assert site.answer(extract(), {"s": draft})[1] == {"s": "too-many-repeats"}


def test_many_wordings_within_one_study_share_one_draw(site):
    drafts = {f"s{n}": TABLE.replace(max_rows=n + 1) for n in range(12)}
    outputs, _ = site.answer(extract(), drafts)
    assert len(outputs) == 12 and len({output["figures"]["values"][1] for output in outputs.values()}) == 1


def test_other_sums_for_the_same_task_never_get_the_same_noise(site):
    def ask(attempt, values):
        draft = OpenSums(values=values[:, None]).to_bytes(packed=True).decode()
        offer = Offer(step=1, task="the same", drafts={"s": (draft,)})
        review = site.desk.submit(study, Assignment(attempt, "task", attempt), {"analysis": offer})
        site.release(review)
        return review.repeat

    study = site.join(extract(), {"s": roomy_slot(OpenSums(values=[[0]]), bounds=((0, 1),))})
    assert [ask(1, np.ones(200)), ask(2, np.ones(200)), ask(3, np.arange(200) > 0)] == [1, 1, 2]


def test_a_reply_does_not_show_that_two_open_sums_are_equal(site):
    draft = OpenSums(values=np.ones((200, 1)))
    slots = dict.fromkeys("ab", roomy_slot(draft, bounds=((0, 1),)))
    reply = site.release(site.submit(site.join(extract(), slots), dict.fromkeys("ab", draft)))["analyses"]["analysis"]
    assert not reply["shared"] and reply["outputs"]["a"] != reply["outputs"]["b"]


def test_raising_k_step_by_step_does_not_find_a_count():
    data, exactly = make_extract({"hiv": YES}, {"hiv": np.arange(200) < 20}), []
    for seed in range(12):
        with GatedSite(b"%d" % seed) as site:
            studies = {k: site.join(data, {"s": roomy_slot(TABLE)}, demands=Demands(k=k)) for k in range(14, 23)}
            sent = {k: site.release(site.submit(study, {"s": TABLE})) for k, study in studies.items()}
        states = {k: reply["analyses"]["analysis"]["outputs"]["s"]["figures"]["states"] for k, reply in sent.items()}
        exactly.append(max((k for k in states if states[k][1] != "hidden"), default=0) == 20)
    assert np.mean(exactly) < 0.25
