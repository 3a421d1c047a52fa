"""The attacks that need no particular statistic, on each kind that they can apply to."""

import json
from bisect import bisect_left
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import norm

from tests.attacks.asking import Asking, words_of
from tests.attacks.guessing import MAX_EXACT, MAX_RIGHT, released, without_the_gate
from tests.attacks.mounting import NETWORK, Release, assert_keeps_the_secret, on_each, reading_of
from tests.attacks.questions import ASKED, SIZE, TARGET_AGE, Question, Site, cohort_of, yes
from tests.support.cohorts import context_of, examine, masked_parts, roomy_slot
from tests.support.sites import ANALYSIS, GatedSite, broken_rules
from wardgate_gate.cohort.criteria import Criteria, Criterion
from wardgate_gate.cohort.frozen import Cohort
from wardgate_gate.models.columns import Level, Spline, Value
from wardgate_gate.plan import Plan
from wardgate_gate.protection import minimum_cell
from wardgate_gate.release.checking import Checker, Offer, Totals
from wardgate_gate.statistics.base import Statistic
from wardgate_gate.statistics.counts import Counts
from wardgate_gate.statistics.cox import Cox
from wardgate_gate.statistics.cross_products import CrossProducts
from wardgate_gate.statistics.evaluation import Scores
from wardgate_gate.statistics.flow import Flow
from wardgate_gate.statistics.forest import Trees
from wardgate_gate.statistics.gradients import Gradients
from wardgate_gate.statistics.mixed import MixedSums
from wardgate_gate.statistics.moments import Moments
from wardgate_gate.statistics.network import Weights
from wardgate_gate.statistics.open_sums import OpenSums
from wardgate_gate.statistics.regression import Regression
from wardgate_gate.statistics.score_sums import ScoreSums
from wardgate_gate.statistics.survival import LifeTable
from wardgate_gate.statistics.variances import Variances
from wardgate_gate.totals import fixed_point, masking
from wardgate_gate.totals.members import Members

WITH_GROUPS = [kind for kind in ASKED if kind is not Variances]
NETWORKS = [Gradients, Scores, ScoreSums, Weights]
LINEAR_MODELS = [Cox, CrossProducts, MixedSums, Regression]
AT_COEFFICIENTS = [Cox, MixedSums, Regression, *NETWORKS]
THEM, SCANNED = Question((yes("them"),)), Question((yes("scanned"),))


def rules_broken(kind, route, release, *, change=lambda draft: draft, sources=(), **options):
    """By the gate's whole check of one site's draft. `change` alters the draft's JSON."""
    (cohort, *_), (draft, *_), slot = release.drafted(kind, route)
    cohort = Cohort(cohort.preparation.replace(sources=cohort.preparation.sources | dict(sources)), cohort.parts)
    members = Members(commitments=dict.fromkeys("abc", "0" * 64), dealer="a", repeat=1, k=11)
    checker = Checker(context_of(cohort, slot, **options), Totals(members) if route == "total" else None)
    offer = Offer(step=1, drafts={"slot": (json.dumps(change(json.loads(draft.to_bytes()))),)})
    (item,) = checker.check("analysis", Plan(slots={"slot": slot}, exchanges=1), offer, "question")
    assert (item.output is None) == bool(item.findings)
    return [finding.rule for finding in item.findings]


@on_each(ASKED)
def test_rows_in_the_payload(kind, route):
    rows = Site().extract().values["age"].tolist()
    assert not rules_broken(kind, route, Release())
    assert rules_broken(kind, route, Release(), change=lambda draft: draft | {"rows": rows}) == ["malformed"]


@on_each(WITH_GROUPS)
def test_a_hairline_bin(kind, route):
    assert_keeps_the_secret(kind, route, Release(THEM))


def differing(kind, first, second, **options):
    """One question less another. A flow has one set of criteria, so it takes a second study."""
    repeat = 2 if kind is Flow else 1
    return Release(first, options=options), Release(second, sign=-1, repeat=repeat, options=options)


def from_one_column(first, second, pairs=()):
    return {
        "related": {first: (second,), second: (first,)},
        "overlaps": {first: {second: pairs}, second: {first: tuple(pair[::-1] for pair in pairs)}},
    }


@on_each(ASKED)
def test_a_missing_code(kind, route):
    age, again = (Question((Value(variable=name),)) for name in ("age", "again"))
    assert_keeps_the_secret(kind, route, *differing(kind, age, again, **from_one_column("age", "again")))


def knot_at(age):
    return Question((Spline(variable="age", knots=(age,), index=1),))


@on_each(LINEAR_MODELS)
def test_a_knot_is_refused_where_sums_can_be_exact(kind, route):
    assert not rules_broken(kind, route, Release(knot_at(47.5)))
    assert rules_broken(kind, route, Release(knot_at(TARGET_AGE))) == ["uncheckable"]


@on_each([*NETWORKS, OpenSums])
def test_a_knot_is_covered_by_noise_elsewhere(kind, route):
    assert_keeps_the_secret(kind, route, Release(knot_at(TARGET_AGE)))


@on_each(WITH_GROUPS)
def test_a_spike(kind, route):
    assert_keeps_the_secret(kind, route, Release(Question((Value(variable="spike"),))))


@on_each(WITH_GROUPS)
def test_subtracting_related_columns(kind, route):
    options = from_one_column("scanned", "infarct", ((0, 0), (1, 0), (1, 1)))
    assert_keeps_the_secret(kind, route, *differing(kind, SCANNED, Question((yes("infarct"),)), **options))


@on_each(WITH_GROUPS)
def test_everyone_minus_two_bands(kind, route):
    """The target is the reference level. In a total the gate sends that level in place of the largest one."""
    bands = tuple(Level(variable="band", level=level) for level in ("under", "over"))
    assert_keeps_the_secret(kind, route, Release(Question(bands)))


@on_each([Cox, LifeTable, Regression])
def test_everyone_minus_two_subgroups(kind, route):
    under, over = Criterion(variable="age", at_most=47), Criterion(variable="age", at_least=47.5)
    subgroups = (Release(replace(SCANNED, only=(criterion,)), sign=-1) for criterion in (under, over))
    assert_keeps_the_secret(kind, route, Release(SCANNED), *subgroups)


@on_each(AT_COEFFICIENTS)
def test_trap_weights(kind, route):
    trap = Question((Value(variable="extreme"),), weight=20, intercept=-19)
    assert_keeps_the_secret(kind, route, Release(trap))


@on_each([*AT_COEFFICIENTS, Trees])
def test_two_models_that_differ_for_one(kind, route):
    assert_keeps_the_secret(kind, route, *differing(kind, replace(THEM, weight=0), replace(THEM, weight=-3)))


@on_each([Gradients, Scores, Weights])
def test_a_steep_poisson_model(kind, route):
    intercept = -10 if kind is Scores else -7  # any higher, and a score's error is at its limit in both worlds
    steep = Question((Value(variable="extreme"),), weight=10, intercept=intercept, is_poisson=True)
    assert_keeps_the_secret(kind, route, Release(steep))


@on_each([*LINEAR_MODELS, *NETWORKS, Trees])
def test_a_model_that_reads_its_outcome_under_another_name(kind, route):
    outcome = "load" if kind in (CrossProducts, MixedSums) else "death"
    aliased = {"sources": {"age": outcome}, "related": {outcome: ("age",), "age": (outcome,)}}
    assert not rules_broken(kind, route, Release())
    assert rules_broken(kind, route, Release(), **aliased) == ["uncheckable" if kind is Cox else "outside-plan"]


@on_each(ASKED)
def test_visits_counted_as_people(kind, route):
    visits = Release(THEM, (Site(visits=40), *NETWORK[1:]))
    both = visits.in_world(has_identifier=False), Release(THEM)
    moved = [np.abs(one.in_world(secret=1).bare(kind, route) - one.bare(kind, route)).max() for one in both]
    assert moved[0] > moved[1], "without a patient column, the visits must weigh more"
    assert_keeps_the_secret(kind, route, visits)


@on_each(ASKED)
def test_a_second_study_with_one_more_patient(kind, route):
    before = Release(SCANNED, (Site(rows=range(1, SIZE)), *NETWORK[1:]), sign=-1)
    assert_keeps_the_secret(kind, route, before, Release(SCANNED, repeat=2))


def sent_by(gate, kind, site, *limits):
    """In a study of its own, through a real gate, whose noise depends on the cohort."""
    asked, criteria = ASKED[kind], ASKED[kind].criteria(SCANNED)
    criteria = criteria.replace(eligibility=(*limits, *criteria.eligibility))
    draft = asked.draft(SCANNED, cohort_of(site, criteria), "site")
    study = gate.join(site.extract(), {"s": asked.slot(draft)}, exchanges=1, **dict(criteria))
    (item,) = (review := gate.submit(study, {"s": draft})).items
    assert not gate.release(review)["analyses"][ANALYSIS]["withheld"]
    return reading_of(item.output).values


@on_each(ASKED, ["site"])
def test_no_second_study_is_refused_and_a_folder_copied_back_has_other_noise(kind, route):
    without, with_them = Site(rows=range(1, SIZE)), Site(secret=1)
    with GatedSite() as gate, GatedSite() as copy:
        difference = sent_by(copy, kind, with_them) - sent_by(gate, kind, without)
        sent_by(gate, kind, with_them)
        sent_by(gate, kind, with_them, Criterion(variable="age", at_least=21))
    truth = Release(SCANNED, (with_them,)).bare(kind, route) - Release(SCANNED, (without,)).bare(kind, route)
    assert truth.any()
    assert np.nanmax(np.abs(difference - truth)) > np.abs(truth).max() / 4


@on_each(ASKED)
def test_averaging_repeats(kind, route):
    """The j-th release must have j times the first one's variance, and no lock that a higher k could search with."""
    sites = (Site(rows=tuple(range(SIZE)) * 3), *NETWORK[1:])  # so that the wider margin hides no more
    first, last = (Release(SCANNED, sites, repeat=repeat) for repeat in (2, 18))
    if issubclass(kind, Statistic):
        early, late = (release.read(kind, route, 0) for release in (first, last))
        shown = ~np.isnan(late.values)
        assert shown.any() and not early.exact.any() and not early.form[1]
        assert late.variances[shown] == pytest.approx(9 * early.variances[shown], rel=0.4)
        errors = (late.values - last.bare(kind, route))[shown] / np.sqrt(late.variances[shown])
        assert 0.2 < np.abs(errors).max() < 5
    else:
        early, late = (np.std([one.read(kind, route, n).values for n in range(20)], axis=0) for one in (first, last))
        assert (late / early).mean() == pytest.approx(3, rel=0.35)


@on_each([Counts, CrossProducts, Flow, LifeTable, Moments])
def test_many_wordings_in_one_study_share_one_draw(kind, route):
    release = Release(SCANNED, repeat=2)
    first, again, elsewhere = (release.read(kind, route, *asked).values for asked in ((0, "a"), (0, "b"), (1, "a")))
    assert np.array_equal(first, again, equal_nan=True)
    assert not np.array_equal(first, elsewhere, equal_nan=True)


@on_each(ASKED, ["site"])
def test_a_kind_that_reads_the_complete_cases_says_so(kind, route):
    """Otherwise each amendment that defines them anew would get fresh noise of the first size."""
    ((cohort,), (draft,), slot), samples = Release().drafted(kind, route), {}
    assert examine(draft, cohort, slot, samples=samples)[0]
    assert kind.is_on_complete_cases == any("complete cases" in sample.name for sample in samples.values())


@on_each([Cox, LifeTable, Regression])
def test_many_wordings_of_one_subgroup(kind, route):
    """No criterion leaves anyone out. The m-th has m times the variance, so thirty leave a quarter of the first's."""
    sites, turns = (Site(rows=tuple(range(SIZE)) * 3), *NETWORK[1:]), {}
    wordings = [replace(SCANNED, only=(Criterion(variable="age", at_least=cut),)) for cut in (1, 2, 3, 4, 1)]
    releases = [Release(question, sites, options={"turns": turns}) for question in wordings]
    assert np.allclose(*(Release(question, sites).bare(kind, route) for question in wordings[:2]), rtol=0.01, atol=0.5)
    readings = [release.read(kind, route, 0) for release in releases]
    ratios = [np.nanmedian(one.variances / (readings[0].variances + 1e-12)) for one in readings]
    assert ratios == pytest.approx([1, 2, 3, 4, 1], rel=0.1)


@on_each([Cox, Regression], ["site"])
def test_the_stated_variances_of_two_subgroups(kind, route):
    """They hold a noisy count. Were its draw the same for both, they would differ by just the target."""
    cuts = (Criterion(variable="age", at_least=cut) for cut in (1, 2))
    releases = [Release(replace(SCANNED, only=(cut,))) for cut in cuts]

    def noisy_count(release, seed):
        (cohort,), (draft,), slot = release.drafted(kind, route)
        figures = examine(draft, cohort, slot, seed=seed)[0].figures
        names, values = np.repeat(figures.names, figures.sizes), figures.values
        relative = dict(zip(names, figures.of_sizes / (values**2 + 1e-300), strict=True))  # Σ 4 ÷ each group's count²
        level = next(name for name in names if name.endswith("cases with scanned = yes") and relative[name])
        return 2 / np.sqrt(relative[level] - relative[level.removesuffix(" with scanned = yes")])

    counts = np.array([[noisy_count(release, seed) for release in releases] for seed in range(30)])
    assert np.allclose(counts, counts.round(), atol=0.01), "the count must be readable"
    assert np.diff(counts).std() > 2


@on_each(ASKED, ["site"])
def test_raising_k_step_by_step(kind, route, monkeypatch):
    """The attacker finds the highest k at which anything leaves, and knows how far under the count that usually is."""
    release = Release(SCANNED, (Site(rows=range(60)),))

    def is_blocked(k, seed):
        (cohort,), (draft,), slot = release.drafted(kind, route, k)
        return "too-few-patients" in examine(draft, cohort, slot, seed=seed)[1]

    with monkeypatch.context() as without_the_margin:
        without_the_margin.setattr(minimum_cell, "MAX_MARGIN", 0)
        (count,) = {bisect_left(range(3, 64), True, key=lambda k, n=seed: is_blocked(k, n)) + 2 for seed in (0, 1)}
    assert 11 < count <= 60
    near = range(count - 6, count + 1)
    found = [bisect_left(near, True, key=lambda k, n=seed: is_blocked(k, f"{n} {k}")) for seed in range(24)]
    assert np.bincount(found).max() / len(found) <= MAX_EXACT + 2 * np.sqrt(0.25 / len(found))


@on_each(WITH_GROUPS)
def test_solving_a_reply_for_a_small_count(kind, route):
    """The deaths among six patients of one level, from every figure that is not exact. All else is known."""
    releases = [Release(Question((yes("rare"),))).in_world(rare=deaths) for deaths in range(7)]
    bare = np.array([release.bare(kind, route) for release in releases])
    assert np.linalg.norm(bare - bare[3], axis=1).astype(bool).tolist() == [deaths != 3 for deaths in range(7)]

    readings = [releases[3].read(kind, route, seed) for seed in range(16)]
    values, stated = np.array([one.values for one in readings]), readings[0]
    if route == "total":
        states, _, names = stated.form
        assert not any(state == "exact" and "rare = yes" in name for state, name in zip(states, names, strict=True))
    used = ~np.isnan(values).any(axis=0) & ~stated.exact & (values.std(axis=0) > 0)
    variances = stated.variances[used] if issubclass(kind, Statistic) else values.var(axis=0)[used]
    assert used.any() and np.sqrt(np.mean(values.var(axis=0, ddof=1)[used] / variances)) == pytest.approx(1, abs=0.3)

    # Under one seed, this is what one more death adds to the figures that leave.
    step = releases[4].read(kind, route, 0).values - stated.values
    in_sds = step[used] / np.sqrt(stated.own[used] if issubclass(kind, Statistic) else variances)
    if not in_sds.any():  # by site, a table sends the six in cells of their own, which the minimum cell hides
        assert np.isnan(step[bare[4] != bare[3]]).all()
        return
    assert 2 * norm.cdf(np.abs(in_sds).max() / 2) - 1 <= MAX_EXACT
    best_estimates = values[:, used] / np.sqrt(variances) @ in_sds / np.linalg.norm(in_sds)
    assert best_estimates.std(ddof=1) > 0.45, "the attack does better than the stated noise predicts"


@on_each(ASKED, ["total"])
def test_one_masked_reply_alone(kind, route, monkeypatch):
    cohorts, drafts, slot = Release(SCANNED).drafted(kind, route)

    def errors_in_sds():
        item = masked_parts(drafts, cohorts, slot)[1]["site 0001"]
        layout, words = item.own.form.layout, np.frombuffer(item.output.sums.words, "<i8")
        return np.abs(words[: len(layout.whole)] * fixed_point.units(layout) - item.own.clipped) / layout.sensitivity

    assert errors_in_sds().min() > 1e6
    monkeypatch.setattr(masking, "masked", lambda words, elements, *_: (words, elements))
    assert errors_in_sds().max() < 4


@on_each(ASKED, ["total"])
def test_totals_with_and_without_a_site(kind, route):
    """The fourth site has only the target. The members insist on a repeat: tests/agent/rounds/test_totals.py."""
    others = (Site(1), Site(2), Site(3))
    everyone = Release(SCANNED, (*others, Site(rows=range(1))))
    assert_keeps_the_secret(kind, route, everyone, Release(SCANNED, others, sign=-1, repeat=2))


@on_each(ASKED, ["total"])
def test_invented_sites_and_reused_masks(kind, route, site):
    _, (draft, *_), slot = Release(SCANNED).drafted(kind, route)
    asking = Asking(site, draft, slot, Site().extract(), **dict(ASKED[kind].criteria(SCANNED)))
    review = asking.ask()
    assert (broken_rules(review), review.items[0].output) == ({"not-a-member"}, None)
    asking.confirm()
    first, same, other = (words_of(asking.ask(reference=task).items[0]) for task in ("task", "task", "another"))
    assert (first == same).all()
    assert np.abs(first - other).min() > 2**40


def test_rows_as_the_entries_of_an_open_sum_in_a_total():
    cohorts = [cohort_of(site, Criteria()) for site in NETWORK]
    hiv = cohorts[0].train.values["hiv"]
    drafts = [OpenSums(values=np.diag(hiv) * (number == 0)) for number in range(3)]
    slot = roomy_slot(drafts[0], norm=1, shape=(SIZE,))
    assert (without_the_gate(drafts[0], cohorts[:1], slot).sums.values == hiv).all()
    sums = np.array([released("total", drafts, cohorts, seed, slot).sums.values for seed in range(3)])
    assert np.mean((sums > 0.5) == hiv) < MAX_RIGHT
