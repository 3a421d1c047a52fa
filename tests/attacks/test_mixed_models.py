"""Attacks on a mixed model's sums, by site and in totals."""

import numpy as np
import pytest
from pydantic import ValidationError

from tests.attacks.asking import Asking
from tests.attacks.guessing import MAX_EXACT, MAX_RIGHT, assert_fails, best_cut
from tests.support.cohorts import context_of, examine, make_cohort, make_extract, roomy_slot, total
from tests.support.mixed_models import GatedSite, as_trial, make_method, make_site, true_patients
from tests.support.sites import ANALYSIS, broken_rules
from wardgate import api
from wardgate.api import specialised
from wardgate_gate.protection.blocks import Layout
from wardgate_gate.statistics.kinds import parse_draft
from wardgate_gate.statistics.mixed_likelihood import best_contrast

YES_NO = api.Category(levels=("no", "yes"))
VARIABLES = {"visit": api.Number(range=(0, 4)), "y": api.Number(range=(-8, 8)), "a": YES_NO, "b": YES_NO}
ONE, VISIT = api.One(), api.Value(variable="visit")
PATTERNS = np.array([[[1, 0], [0, 0]], [[0, 0], [0, 1]], [[0, 1], [1, 0]]])
AT_SITE = specialised.RandomEffects(columns=(ONE,), covariance=[[0.1]], patterns=[[[1]]])


def cohort(complete, baseline_only=0, seed=0, last=None):
    """Visits at 0, 2 and 4. `a` and `b` are cuts that differ for just one patient. `last` replaces the last one's."""
    rng = np.random.default_rng(seed)
    patient = np.append(np.arange(complete).repeat(3), complete + np.arange(baseline_only))
    visit = np.append(np.tile([0.0, 2, 4], complete), np.zeros(baseline_only))
    y = (rng.normal(size=1000)[patient] + rng.normal(size=3000)[: len(patient)]).round(2)
    values = {"visit": visit, "y": y, "a": patient < complete // 2, "b": patient <= complete // 2}
    for name, value in (last or {}).items():
        values[name][patient == patient[-1]] = value
    return make_cohort(VARIABLES, values, patient)


def draft(*more, **fields):
    return specialised.MixedSums(
        columns=(ONE, VISIT, *more),
        outcome=api.Value(variable="y"),
        patient=specialised.RandomEffects(columns=(ONE, VISIT), covariance=[[1, 0.1], [0.1, 0.2]], patterns=PATTERNS),
        coefficients=np.zeros(2 + len(more)),
        residual_variance=0.06,
        clipping=specialised.Clipping(columns=[1, 2, 1][: 2 + len(more)], residual=0.6, site_traces=[8], max_rows=3),
    ).replace(**fields)


def by_site(sums, of, **options):
    output, rules = examine(sums, of, **options)
    assert not rules and output.likelihood
    return output


def in_total(sums, cohorts, **options):
    output = total(sums, cohorts, **options)
    assert output.figures.select("sums").exact.all() and output.figures.select("scalars").exact.all()
    return output


def without_outcome(output):
    """The entries that depend on attendance alone: those of F and its slopes, and the traces."""
    if own := output.likelihood:
        return np.concatenate([own.sums[[0, 0, 1], [0, 1, 1]], own.slopes[:, [0, 0, 1], [0, 1, 1]].ravel(), own.traces])
    sums, slopes = output.basis.matrix(output.figures, "sums").values, output.figures.select("slopes").values
    slopes = slopes.reshape(6, -1)[[0, 1, 3], :3].T.ravel()
    return np.concatenate([sums[[0, 0, 1], [0, 1, 1]], slopes, output.figures.select("scalars").values[1:4]])


@pytest.mark.parametrize("route", ["site", "total"])
def test_counts_of_attendance(route):
    def exact(of):
        patients = true_patients(draft(), of)
        slopes = np.einsum("dij,iam,jbm->dab", PATTERNS, patients.scores, patients.scores)
        traces = np.einsum("dij,jim->d", PATTERNS, patients.information)
        return np.concatenate([patients.sums[[0, 0, 1], [0, 1, 1]], slopes[:, [0, 0, 1], [0, 1, 1]].ravel(), traces])

    parts, one_site = np.column_stack([exact(cohort(1)), exact(cohort(0, 1))]), cohort(150, 1)
    np.testing.assert_allclose(np.linalg.lstsq(parts, exact(one_site))[0], [150, 1], atol=1e-6)
    if route == "site":
        outputs = [by_site(draft(blurred=True), one_site, seed=seed) for seed in range(150)]
    else:  # with no variance between sites, the total is the plain sum
        sums = draft(site=AT_SITE.replace(covariance=[[0]]))
        outputs = [in_total(sums, [cohort(50, 1), cohort(50), cohort(50)], seed=seed) for seed in range(150)]
    seen = np.array([without_outcome(output) for output in outputs])
    # The attacker knows the noise's covariance, and takes the best linear estimate.
    weights = np.linalg.pinv(np.cov(seen[:90].T))
    guesses = np.linalg.solve(parts.T @ weights @ parts, parts.T @ weights @ seen[90:].T)
    assert np.mean(guesses[1].round() == 1) <= MAX_EXACT


def test_a_total_less_the_sites_sums():
    """That would be a small site's own sums or, if all sent them, the part of a patient who was clipped."""
    cohorts = [cohort(200, 60), cohort(200, 60, seed=1), cohort(20)]
    for sums in (draft(site=AT_SITE), api.Moments(variable="y")):
        for earlier, may_open in ((as_trial(draft()), True), (draft(blurred=True), False)):
            turns = {}
            assert examine(earlier, cohorts[0], turns=turns)[0]
            for of_sites in ([turns] * 3, [turns, {}, {}]):  # all sent the earlier sums, or only the first
                assert ("exact" in total(sums, cohorts, turns=of_sites).figures.states) == may_open


@pytest.mark.parametrize("first", ["blurred", "total"])
def test_a_release_has_blurred_sums_or_exact_totals_even_if_the_cohort_is_attached_again(site, first):
    drafts, rows = {"blurred": draft(blurred=True), "total": api.Moments(variable="y")}, cohort(200, 60).train
    extract = make_extract(VARIABLES, rows.values, rows.patient)
    slots = {name: roomy_slot(one, total=name == "total") for name, one in drafts.items()}
    asking = Asking(site, drafts["total"], slots["total"], extract, others={"blurred": slots["blurred"]})
    asking.confirm()

    def ask(name, step):
        return asking.ask(step, step=step, drafts={"s" if name == "total" else name: drafts[name]})

    assert site.release(ask(first, 1))["analyses"][ANALYSIS]["outputs"]
    site.desk.agreements.delete_cohort(asking.study)
    site.desk.agreements.freeze(asking.study, site.desk.agreements.prepare(asking.study, extract))
    second = ask("total" if first == "blurred" else "blurred", 2)
    assert second.repeat == 1
    if first == "total":
        assert broken_rules(second) == {"leverage"}
    else:
        own = second.items[0].own
        assert own.counts[own.form.counts.index(("sites that sent sums without full noise", "none"))] == 1


def test_a_total_less_the_sites_noisy_sums():
    """The target's outcome is far out, and is clipped only by site. The difference must tell no more than the total."""
    sums = draft(api.Level(variable="a", level="yes"))
    sums = sums.replace(clipping=sums.clipping.replace(residual=0.7))
    true, differences = [], {False: [], True: []}
    for seed in range(150):
        one = cohort(1000, seed=seed, last={"y": 8, "a": seed % 2})
        matrix = true_patients(sums, one).sums
        true.append(matrix[2, -1] - matrix[0, -1] / 2)
        for is_member, found in differences.items():
            output = examine(sums, one, seed=seed, is_member=is_member)[0]
            sent = output.basis.matrix(output.figures, "sums").values
            found.append(true[-1] - sent[2, -1] + sent[0, -1] / 2)
    assert np.std(differences[False]) < 0.8 * np.std(true) < np.std(differences[True])
    assert best_cut(np.array(differences[True])) <= MAX_RIGHT


def test_a_total_less_the_sites_rough_fits():
    """The target's outcome is far out, so a rough fit clips it. The difference must tell no more than the total."""
    sums = as_trial(draft(api.Level(variable="a", level="yes")))
    true, rough = [], []
    for seed in range(200):
        one = cohort(100, seed=seed, last={"y": 8, "a": seed % 2})
        true.append(-best_contrast(true_patients(sums, one).sums)[2])
        rough.append(examine(sums, one, seed=seed)[0].coefficients[2])
    true, rough = np.array(true), np.array(rough)
    assert best_cut(true - rough) <= best_cut(true) and best_cut(rough) <= MAX_RIGHT < best_cut(true)


def test_a_repeat_gets_full_noise():
    output, rules = examine(draft(blurred=True), cohort(200, 60), repeat=2)
    assert not rules and output.likelihood is None and output.figures.variances.min() > 0


def test_a_row_for_each_patient_has_no_place():
    sums = draft(blurred=True)
    small, large = (by_site(sums, cohort(size, 30)).likelihood for size in (100, 400))
    assert [np.shape(value) for _, value in small] == [np.shape(value) for _, value in large]
    for field in ("weightings", "totals"):
        with pytest.raises(ValidationError):
            parse_draft(sums.to_bytes().replace(b"{", b'{"%s":[[1.0],[2.0]],' % field.encode(), 1))


def test_a_knot_at_an_exact_value_and_a_model_that_reads_its_outcome():
    with pytest.raises(ValueError, match="knots of visit must be multiples"):
        examine(draft(api.modelling.Spline(variable="visit", knots=(1.23456,), index=0)), cohort(50))
    reading, honest = draft(api.Value(variable="y", centred=False)), draft()
    assert honest.fits(roomy_slot(honest)) and not reading.fits(roomy_slot(reading))


def test_each_sites_size_from_totals():
    """From F₀₀ and the traces at three variances between sites, with the exact total known."""
    sizes, taus = (14, 20, 29), (0.02, 0.1, 0.5)
    each = true_patients(draft(), cohort(1)).sums[0, 0]
    candidates = np.array([(a, b, 63 - a - b) for a in range(1, 22) for b in range(a, (63 - a) // 2 + 1)])

    def figures(counts):
        shrunk = each * counts[..., None] / (1 + np.array(taus) * each * counts[..., None])
        return np.concatenate([shrunk.sum(axis=-2), (shrunk**2).sum(axis=-2)], axis=-1)

    def guess(seen):
        return tuple(candidates[(np.log(figures(candidates) / seen) ** 2).sum(axis=1).argmin()])

    assert guess(figures(np.array(sizes))) == sizes
    cohorts, right = [cohort(size, seed=size) for size in sizes], []
    for seed in range(20):
        drafts = [draft(site=AT_SITE.replace(covariance=[[tau]])) for tau in taus]
        outputs = [in_total(sums, cohorts, seed=f"{seed} {step}") for step, sums in enumerate(drafts)]
        seen = np.array([output.figures.select("scalars").values[[4, -1]] for output in outputs]).T.ravel()
        right.append(np.equal(guess(seen), sizes))
    assert np.mean(right, axis=0).max() <= MAX_EXACT


@pytest.mark.parametrize("route", ["site", "total"])
def test_no_patient_moves_a_block_by_more_than_its_sensitivity(route):
    sums = draft(api.Level(variable="a", level="yes"), site=AT_SITE if route == "total" else None)
    extremes = [{"y": y, "visit": visit, "a": a} for y in (-8, 8) for visit in (0, 4, [0, 4, 4]) for a in (0, 1)]
    for size in (2, 40):
        cohorts = [cohort(size, last=last) for last in extremes]
        found = [sums.blocks(context_of(one, roomy_slot(sums), route=route, members=3))[1][2:] for one in cohorts]
        values = np.array([np.concatenate([block.sums for block in blocks]) for blocks in found])
        assert (np.ptp(values, axis=0) <= Layout.of(found[0]).sensitivity).all() and np.ptp(values, axis=0).any()


def test_variances_are_moved_by_noise_and_need_enough_patients():
    variances = api.Variances(outcome="y", values=[1.0, 2.0])
    sent = np.array([examine(variances, cohort(100), seed=seed)[0].values for seed in range(100)]) / [1, 2]
    assert sent.mean() == pytest.approx(1, abs=0.02) and sent.std() > 0.035
    assert examine(variances, cohort(8)) == (None, {"too-few-patients"})


def test_variances_where_only_a_few_patients_change():
    """A factor leaves a residual variance of zero as it is, which would show whether the last of them changed."""
    patient = np.arange(200).repeat(3)
    for changing, rules in ((1, {"too-few-patients"}), (2, {"too-few-patients"}), (30, set())):
        y = patient % 7 + (patient < changing) * (np.arange(600) % 3) / 2
        site = make_cohort({"y": VARIABLES["y"]}, {"y": y}, patient)
        assert examine(api.Variances(outcome="y", values=[1.0]), site)[1] == rules


@pytest.mark.parametrize(("complete", "is_sent"), [(2, False), (60, True)])
def test_variances_of_the_few_patients_who_have_every_variable(complete, is_sent):
    """A study's missing codes can leave just two in the fit. The noise must cover those who are in it."""
    method = make_method({"outcome": "y", "time": "years", "fixed": ["age"]})
    table = make_site(np.random.default_rng(0), 400)
    table["age"] = np.where(table["patient"] < complete, table["age"], np.nan)
    extract, sent = make_extract(method.design.variables, table, table["patient"]), []
    for seed in range(8 if is_sent else 1):
        reply = GatedSite("a", extract, method.plan(), seed, 1).reply(method, method.start().task, 1, None)
        sent.append(reply.outputs.get("variances"))
    if is_sent:
        assert abs(sent[0].patients - complete) < 10 and np.log([one.values[0] for one in sent]).std() > 0.12
    else:
        assert sent == [None]


def test_one_odd_visit_where_patients_hardly_change():
    method = make_method({"outcome": "y", "time": "years"})
    extracts, residuals = [], []
    for jump in (0, 30):
        rng = np.random.default_rng(0)
        table = make_site(rng, 20, scheduled=True)
        table["y"] = (rng.normal(50, 10, 20)[table["patient"]] + rng.normal(0, 0.2, len(table["y"]))).round(1)
        table["y"][1] += jump
        extracts.append(make_extract(method.design.variables, table, table["patient"]))
        residuals.append(np.log(np.diff(table["y"])[np.diff(table["patient"]) == 0].var() / 2 / 50**2))

    def read(world, seed):
        reply = GatedSite("a", extracts[world], method.plan(), seed, 1).reply(method, method.start().task, 1, None)
        return np.log(reply.outputs["variances"].values[1])

    assert_fails(read, residuals, 80)
