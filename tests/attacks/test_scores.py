"""A coordinator who knows the patients' predictors chooses the models, and studies the Scores that come back.

Each attack succeeds with the rule switched off, and fails with it. A crafted model reads a column such as `target`,
which stands for any network or forest that recognises those patients.
"""

from contextlib import contextmanager
from itertools import pairwise

import numpy as np
import pytest

from tests.gate.scoring.scenes import GRADED, UNIT, UNORDERED, held_out, honest, linear, scores, site
from tests.support.cohorts import examine
from wardgate.api import evaluation as ev
from wardgate_gate.arrays import sigmoid
from wardgate_gate.findings import Rule
from wardgate_gate.scoring import floor, rounding
from wardgate_gate.scoring.known import Known

K = 11
ANY_FIGURE = ("singles-out", "pins-count")


@contextmanager
def without(*names):
    check = Rule.check
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Rule, "check", lambda rule, *given: [] if rule.name in names else check(rule, *given))
        yield


def ask(cohort, *drafts):
    """The outputs of drafts in successive exchanges."""
    earlier = []
    for draft in drafts:
        earlier.append(draft.as_sent(examine(draft, cohort, earlier)[0]))
    return [draft.sent for draft in earlier]


def value(output, name, model=0, level=None):
    figure = output.sheet(model, level).figures.get(name)
    return figure.value if figure else None


def patients(size, seed, risk=0.0):
    rng = np.random.default_rng(seed)
    a = rng.normal(size=size)
    return (rng.random(size) < sigmoid(a + risk)).astype(int), a


def first(count, size):
    return (np.arange(size) < count).astype(float)


def success(attack, trials=40):
    """How often an attack is right. It returns its guess, or None, and the truth."""
    return np.mean([guess == truth for guess, truth in map(attack, range(trials))])


def count_from_loss(loss, logits, effect):
    """The events among patients whose logit is `effect`, where that of all others is 0."""
    return None if loss is None else round((np.logaddexp(0, logits).sum() - loss * len(logits)) / effect)


def test_a_model_with_an_extreme_output_for_one_patient():
    def attack(seed):
        (y, _), target = patients(200, seed), first(1, 200)
        (output,) = ask(site(y, target=target), scores(linear(target=20), detail="loss"))
        loss = value(output, "loss")
        return loss and loss < np.log(2) + 0.045, bool(y[0])

    with without(*ANY_FIGURE):
        assert success(attack) == 1
    assert success(attack) < 0.75  # a coin is right half the time


@pytest.mark.parametrize("apart", [False, True], ids=["one draft", "two exchanges"])
@pytest.mark.parametrize("group", [1, 4, 10])
def test_two_aucs_that_differ_for_a_few_patients(group, apart):
    def attack(seed):
        (y, a), target = patients(150, seed), first(group, 150)
        low, high = linear(a=1, target=-12), linear(a=1, target=12)
        drafts = [scores(low, detail="brief"), scores(high, detail="brief")]
        outputs = ask(site(y, a=a, target=target), *(drafts if apart else [scores(low, high, detail="brief")]))
        before, after = value(outputs[0], "auc", 0, 1), value(outputs[-1], "auc", 1 - apart, 1)
        assert before is not None
        cases = y.sum()  # follows from the calibration intercept or any table
        found = after and round(((after - before) * cases * (150 - cases) + group * cases) / 150)
        return found, y[:group].sum()

    with without(*ANY_FIGURE):
        assert success(attack, 20) == 1
    assert success(attack, 20) < 0.7


def test_two_losses_that_differ_for_one_patient():
    def attack(seed):
        (y, a), target = patients(300, seed), first(1, 300)
        drafts = (scores(linear(a=1, target=shift), detail="loss") for shift in (-1.5, 1.5))
        low, high = (value(output, "loss") for output in ask(site(y, a=a * (1 - target), target=target), *drafts))
        return high and high < low, bool(y[0])

    with without(*ANY_FIGURE):
        assert success(attack) == 1
    assert success(attack) < 0.75


def test_three_levels_cancel_but_for_one_patient():
    """One ranking's sums over each of three unordered levels add up to a known amount."""
    cohort = honest(300, biases=(1, -1), outcome=UNORDERED)
    material, y = scores(None).material(cohort), cohort.parts["test"].values["y"]
    ranks = np.random.default_rng(0).permutation(300) / 300
    amounts = [ranks, ranks, ranks + first(1, 300)]
    assert sum(amounts[level][y == level].sum() for level in range(3)) - ranks.sum() == pytest.approx(int(y[0] == 2))
    figures = [(material.weights(material.events[level], amounts[level]), 0.1) for level in range(3)]
    assert not Known.nothing(2, 300).with_rounded(figures[1:]).singles_out(K)
    assert Known.nothing(2, 300).with_rounded(figures).singles_out(K)


def test_tipping_a_figure_over_the_edge_between_two_steps(monkeypatch):
    """An effect far under one step shows plainly, if the rest of the figure is put right at the edge."""

    def attack(seed):
        (y, _), target = patients(200, seed), first(1, 200)
        # Patients of unknown outcome get a logit of 0. The bias tunes the rest, given the number of events.
        biases = np.linspace(0.1, 0.4, 30001)
        if_not = np.logaddexp(0, biases) * 199 / 200 + np.logaddexp(0, biases + 0.05) / 200 - biases * y.mean()
        best = np.abs(if_not % 0.002 - 0.0011).argmin()
        (output,) = ask(site(y, target=target), scores(linear(biases[best], target=0.05), detail="loss"))
        return value(output, "loss") < if_not[best], bool(y[0])

    assert success(attack) < 0.75
    monkeypatch.setattr(rounding, "round_by_chance", lambda exact, step, _: round(exact / step) * step)
    assert success(attack) == 1


def test_many_copies_of_a_model_do_not_average_the_rounding_away():
    def attack(seed):
        (y, a), target = patients(200, seed), first(1, 200)
        copies = (linear(target=0.15, a=1e-9 * copy) for copy in range(24))
        (output,) = ask(site(y, a=a, target=target), scores(*copies, detail="loss"))
        losses = [figure for sheet in output.sheets if (figure := sheet.figures.get("loss"))]
        mean = np.average([one.value for one in losses], weights=[one.step**-2 for one in losses])
        return count_from_loss(mean, 0.15 * target, 0.15) > 0, bool(y[0])

    with without(*ANY_FIGURE):
        assert success(attack, 20) > 0.85
    assert success(attack, 20) < 0.8


def test_a_paired_interval_does_not_tell_the_class_of_a_patient_who_moved():
    """The AUCs hide one large move among many small ones. The interval squares the moves, and so picks it out."""
    widths = {}
    for outcome in (0, 1):
        (y, a), target = patients(400, 0, risk=-2.5), first(1, 400)
        y[0], a[0] = outcome, -3
        cohort = site(y, a=a, target=target, c=np.random.default_rng(1).normal(size=400))
        draft = scores(linear(a=1), linear(a=1, c=0.25, target=6), detail="brief")
        with without(*ANY_FIGURE):
            widths[outcome] = ask(cohort, draft)[0].sheet(1, 1).figures["difference"].se
        hidden = ask(cohort, draft)[0].sheet(1, 1).figures.get("difference")
        assert hidden is None or hidden.step >= 0.05
    assert widths[1] > 1.5 * widths[0]


def test_an_auc_whose_ranks_are_a_query():
    """With everyone else tied, the AUC counts the events of the few who stand out."""
    (y, _), target = patients(100, 0), first(6, 100)
    cohort, draft = site(y, target=target), scores(linear(target=1), detail="brief")
    with without("model-as-query", *ANY_FIGURE):
        area = value(ask(cohort, draft)[0], "auc", 0, 1)
    assert round(((2 * area - 1) * y.sum() * (100 - y.sum()) + 6 * y.sum()) / 100) == y[:6].sum()
    assert ask(cohort, draft)[0].sheet(0, 1).withheld == {"auc": "model-as-query"}


@pytest.mark.parametrize("size", [11, 40, 400])
@pytest.mark.parametrize("jitter", [0, 0.02])
def test_a_constant_model_does_not_count_a_thin_class(size, jitter):
    def attack(seed):
        y, a = first(1 + seed % 9, size), patients(size, seed)[1]
        (output,) = ask(site(y, a=a), scores(linear(-1, a=jitter), detail="loss"))
        return count_from_loss(value(output, "loss"), jitter * a - 1, -1), y.sum()

    with without("pins-count"):
        assert success(attack, 30) > 0.8
    assert success(attack, 30) < 0.65


@pytest.mark.parametrize("name", ["loss", "brier", "accuracy", "auc"])
def test_a_step_model_does_not_count_the_few_events_on_its_step(name):
    def attack(seed):
        step, thin = first(30, 120), 1 + seed % 9
        y = first(thin, 120) + (np.arange(120) >= 70 + thin)  # 50 events in all
        draft, level = scores(linear(-1, step=2)), 1 if name in ("brier", "auc") else None
        found = value(ask(site(y, step=step), draft)[0], name, 0, level)
        return found and round((found - of_none[name]) / (of_one[name] - of_none[name])), thin

    def exact(thin):
        y = first(thin, 120) + (np.arange(120) >= 70 + thin)
        sheets = ev.local(scores(linear(-1, step=2)), site(y, step=first(30, 120))).sheets
        return {name: figure.value for sheet in sheets for name, figure in sheet.figures.items()}

    of_none, of_one = exact(0), exact(1)
    with without("pins-count"):
        assert success(attack, 18) > 0.8
    assert success(attack, 18) < 0.65


def test_a_step_hidden_in_the_difference_of_two_models():
    def attack(seed):
        (y, a), step, thin = patients(300, seed), first(40, 300), 1 + seed % 9
        y[:40] = first(thin, 40)
        drafts = (scores(linear(a=1, step=shift), detail="loss") for shift in (0, 1))
        before, after = (value(output, "loss") for output in ask(site(y, a=a, step=step), *drafts))
        known = (np.logaddexp(0, a + step) - np.logaddexp(0, a)).sum()
        return after and round(known - 300 * (after - before)), thin

    with without("pins-count"):
        assert success(attack, 30) > 0.75
    assert success(attack, 30) < 0.55


def test_mean_risk_does_not_count_a_rare_kind_of_patient():
    def attack(seed):
        rare = 1 + seed % 9
        (output,) = ask(site(patients(200, seed)[0], rare=first(rare, 200)), scores(linear(-12, rare=24)))
        mean = value(output, "mean_prediction", 0, 1)
        return mean and round(mean * 200), rare

    with without("singles-out"):
        assert success(attack, 18) == 1
    assert success(attack, 18) < 0.6


def thinnest_between_cuts(output, y, risks, model=0):
    edges = [0, *sorted(set(output.sheet(model, 1).cuts)), 2]
    cells = [np.sum((risks >= low) & (risks < high) & (y == side)) for low, high in pairwise(edges) for side in (0, 1)]
    return min(count for count in cells if count)


def test_nested_cuts_leave_nothing_thin_between_them():
    def thinnest(seed):
        y, a = patients(120 + 40 * seed, seed)
        (output,) = ask(site(y, a=a), scores(linear(a=1)))
        assert output.sheet(0, 1).cuts
        return thinnest_between_cuts(output, y, sigmoid(a))

    with without("near-count", *ANY_FIGURE):
        assert min(map(thinnest, range(10))) < K
    assert min(map(thinnest, range(10))) >= K


def test_a_confusion_table_with_a_thin_cell():
    y, a = patients(200, 0)
    cohort, draft = site(y, a=a), scores(linear(-1.2, a=1))
    with without("thin-side", "near-count"):
        assert 0 < ask(cohort, draft)[0].sheet(0, 1).tables["half"].false_positive < K
    assert ask(cohort, draft)[0].sheet(0, 1).withheld["half"] == "thin-side"


@pytest.mark.parametrize("apart", [False, True], ids=["one draft", "two exchanges"])
def test_two_confusion_tables_that_differ_for_one_patient(apart):
    (y, a), target = patients(300, 0), first(1, 300)
    a[0] = -0.01
    cohort, models = site(y, a=a, target=target), (linear(a=1), linear(a=1, target=0.02))
    drafts = [scores(model) for model in models] if apart else [scores(*models)]
    with without("near-count", *ANY_FIGURE):
        outputs = ask(cohort, *drafts)
    before, after = outputs[0].sheet(0, 1).tables["half"], outputs[-1].sheet(1 - apart, 1).tables["half"]
    assert after.true_positive - before.true_positive == y[0]
    assert ask(cohort, *drafts)[-1].sheet(1 - apart, 1).withheld["half"] == "near-count"


def test_whether_a_table_comes_back_does_not_tell_an_outcome(monkeypatch):
    """Above the cut are ten patients who are known to be events, some who are known not to be, and the target."""

    def attack(seed):
        y, group = patients(200, seed)[0], first(31 + seed, 200)
        y[1 : 31 + seed] = first(10, 30 + seed)
        (output,) = ask(site(y, group=group), scores(linear(-1, group=2)))
        return "half" in output.sheet(0, 1).tables, bool(y[0])

    assert success(attack) < 0.8
    monkeypatch.setattr(floor.Floor, "for_groups", lambda self, marks: self.k + 0 * marks)
    assert success(attack) == 1


def test_a_thin_class_is_not_scored():
    y, a = first(4, 200), patients(200, 0)[1]
    with without("few-events", "thin-side", "near-count", *ANY_FIGURE):
        table = ask(site(y, a=a), scores(linear(a=1)))[0].sheet(0, 1).tables["half"]
    assert table.true_positive + table.false_negative == 4
    (output,) = ask(site(y, a=a), scores(linear(a=1)))
    assert not output.events
    assert set(output.sheet(0, 1).withheld.values()) == {"few-events"}


@pytest.mark.parametrize("baseline", [None, "before"], ids=["neighbouring grades", "those at risk"])
def test_two_grades_do_not_differ_by_a_few_patients(baseline):
    a, order = patients(400, 0)[1], np.arange(400)
    y = np.digitize(order, [130, 260] if baseline else [200, 204])
    cohort = site(y, outcome=GRADED, variables={"before": GRADED}, a=a, before=order % 100 == 0)
    draft = scores(linear((0.4, -0.4), a=1), baseline=baseline)

    def total(output, level):
        table = output.sheet(0, level).tables["half"]
        return (
            table.true_positive + table.false_negative + (table.true_negative + table.false_positive) * bool(baseline)
        )

    with without("near-count", *ANY_FIGURE):
        (output,) = ask(cohort, draft)
    assert abs(total(output, 1) - total(output, 2)) == 4
    (output,) = ask(cohort, draft)
    assert list(output.events) == [1]
    assert set(output.sheet(0, 2).withheld.values()) == {"near-count"}


def test_the_loss_does_not_count_a_thin_middle_grade():
    def attack(seed):
        thin = 1 + seed % 9
        y = np.digitize(np.arange(200), [100, 100 + thin])
        model = linear((0, -0.5), a=0)
        cohort = site(y, outcome=GRADED, a=0 * y)
        costs = -np.log(model.predict(cohort.parts["test"])[0])
        loss = value(ask(cohort, scores(model, detail="loss"))[0], "loss")
        return loss and round((200 * loss - 100 * costs[0] - 100 * costs[2]) / (costs[1] - costs[2])), thin

    with without("pins-count"):
        assert success(attack, 18) > 0.8
    assert success(attack, 18) < 0.65


def test_totals_do_not_count_the_few_who_lack_the_outcome():
    y, a = patients(300, 0)
    y[:3] = 2
    cohort, draft = site(y, a=a), scores(linear(a=1))
    assert 300 - ev.local(draft, cohort).patients == 3
    (output,) = ask(cohort, draft)
    assert output.patients == 300
    assert sum(one.patients for one in output.sheet(0, 1).bins) == 300 - K


def test_a_rounded_total_does_not_count_them_either():
    """The bins give 296 patients. If 295 with an outcome were shown as 300, and 294 as 290, 300 would mean one."""
    shown = set()
    for lacking in (1, 2, 10):
        y, a = patients(296, 0)
        y[:lacking] = 2
        (output,) = ask(site(y, a=a), scores(linear(a=1)))
        shown.add((output.patients, output.at_risk[1], sum(one.patients for one in output.sheet(0, 1).bins) + K))
    assert shown == {(300, 300, 296)}


def test_the_training_part_is_never_scored():
    """Its counts are released by level, so a table of a model that differs from a level by one patient is a leak."""
    (y, a), target = patients(200, 0), first(1, 200)
    a[0] = -1
    cohort, draft = site(y, male=a > 0, target=target), scores(linear(-1, male=2, target=2), part="train")
    with without("scored-training"):
        assert ask(cohort, draft)[0].sheet(0, 1).tables["half"].true_positive - y[a > 0].sum() == y[0]
    assert examine(draft, cohort) == (None, {"scored-training"})


def test_no_threshold_is_a_patients_own_risk():
    y, a = patients(600, 0, risk=-1)
    cohort, draft = site(y, a=a), scores(linear(-1, a=1))

    def nearest(output):
        return min(np.abs(sigmoid(a - 1) - cut).min() for cut in output.sheet(0, 1).cuts)

    assert nearest(ev.local(draft, cohort)) < 1e-12
    (output,) = ask(cohort, draft)
    assert "youden" in output.sheet(0, 1).tables
    assert all(cut == round(cut, 3) for cut in output.sheet(0, 1).cuts)
    assert nearest(output) > 1e-9


def test_the_threshold_does_not_follow_one_training_patients_outcome():
    """Between a low-risk and a high-risk group, the best threshold falls below an event and above a non-event."""
    y, a = patients(600, 0, risk=-1)
    exact, sent = set(), set()
    for outcome in (0, 1):
        training = {"y": np.r_[first(10, 100), outcome, first(80, 100)], "a": np.repeat([0, 0.3, 0.6], [100, 1, 100])}
        cohort, draft = site(y, a=a, training=training), scores(linear(-1, a=0.7))
        exact.add(ev.local(draft, cohort).sheet(0, 1).tables["youden"].threshold)
        sent.add(ask(cohort, draft)[0].sheet(0, 1).tables["youden"].threshold)
    assert (len(exact), len(sent)) == (2, 1)


def test_no_threshold_comes_from_a_thin_training_class():
    y, a = patients(600, 0, risk=-1)
    training = {"y": first(1, 200), "a": np.r_[0.1, np.linspace(-2, 2, 199)]}
    cohort, draft = site(y, a=a, training=training), scores(linear(-1, a=1))
    with without("no-threshold"):
        threshold = ask(cohort, draft)[0].sheet(0, 1).tables["youden"].threshold
    assert threshold == pytest.approx(sigmoid(np.array(-0.9)), abs=0.05)  # where the only event lies
    assert ask(cohort, draft)[0].sheet(0, 1).withheld["youden"] == "no-threshold"


def test_the_slope_does_not_tell_whether_a_group_has_any_event():
    seen = set()
    for outcome in (0, 1):
        y, group = patients(300, 0)[0], first(40, 300)
        y[:40] = outcome * first(1, 40)
        cohort, draft = site(y, group=group), scores(linear(group=-2))
        assert ("slope" in ev.local(draft, cohort).sheet(0, 1).figures) == outcome
        seen.add(ask(cohort, draft)[0].sheet(0, 1).withheld["slope"])
    assert seen == {"thin-side"}


def test_a_mean_error_does_not_tell_one_extreme_outcome():
    y = np.r_[6, np.random.default_rng(0).normal(0, 0.02, 49)]
    cohort, draft = site(y, outcome=UNIT, a=0 * y), scores(linear(link="identity", a=0), detail="brief")
    with without("outliers"):
        assert np.sqrt(50 * value(ask(cohort, draft)[0], "mse")) == pytest.approx(6, abs=0.05)
    assert ask(cohort, draft)[0].sheet(0, None).withheld == {"mse": "outliers"}


def test_a_mean_error_does_not_count_rare_events():
    y = 3 * first(5, 100)
    cohort, draft = site(y, outcome=UNIT, a=0 * y), scores(linear(link="identity", a=0), detail="brief")
    with without("few-events"):
        assert round(100 / 9 * value(ask(cohort, draft)[0], "mse")) == 5
    assert ask(cohort, draft)[0].sheet(0, None).withheld == {"mse": "few-events"}


def test_two_mean_errors_that_differ_for_one_patient():
    y, target = np.random.default_rng(0).normal(size=100), first(1, 100)
    cohort = site(y, outcome=UNIT, target=target)
    draft = scores(*(linear(link="identity", target=shift) for shift in (-3, 3)), detail="brief")
    with without(*ANY_FIGURE):
        (output,) = ask(cohort, draft)
    assert (value(output, "mse", 0) - value(output, "mse", 1)) * 100 / 12 == pytest.approx(y[0], abs=0.3)
    steps = [sheet.figures["mse"].step for sheet in ask(cohort, draft)[0].sheets if sheet.figures]
    assert len(steps) < 2 and min(steps, default=1) * 100 / 6 > 3  # a step spans three standard deviations


def test_a_poisson_loss_does_not_read_out_one_patients_predictor():
    y, target = np.random.default_rng(0).poisson(1.0, 2000), first(1, 2000)
    y[0] = 0
    cohort = site(y, outcome=UNIT, secret=target * np.log(730))
    draft = scores(linear(link="log", secret=0), linear(link="log", secret=1), detail="loss")
    with without("singles-out", "pins-count"):
        (output,) = ask(cohort, draft)
    assert 2000 * (value(output, "loss", 1) - value(output, "loss", 0)) == pytest.approx(730, rel=0.15)
    assert ask(cohort, draft)[0].sheet(1, None).withheld == {"loss": "singles-out"}


@pytest.mark.parametrize("seed", range(8))
def test_no_released_counts_combine_into_a_thin_one(seed):
    """Random grades, baselines and similar models, over two exchanges, checked by linear algebra of our own."""
    rng = np.random.default_rng(seed)
    size = int(rng.integers(150, 900))
    a, b, noise = rng.normal(size=(3, size))
    y = np.digitize(a + noise, np.sort(rng.normal(0, 0.6, 2)))
    before = rng.choice(3, size, p=rng.dirichlet([30, 1, 1]))
    cohort = site(y, outcome=GRADED, variables={"before": GRADED}, a=a, b=b, before=before)
    models = [linear((0.4, -0.4), a=1, b=rng.choice([0.01, 0.1, 1]) * rng.normal()) for _ in range(4)]
    drafts = scores(*models[:2]), scores(*models[2:], baseline="before" if seed % 2 else None)
    y, before, groups = held_out(cohort, "y"), held_out(cohort, "before"), [np.ones(size, bool)]
    for draft, output in zip(drafts, ask(cohort, *drafts), strict=True):
        for sheet in (sheet for sheet in output.sheets if sheet.cuts):
            risks = draft.predictors[sheet.model].risks(cohort.parts["test"])[:, sheet.level - 1]
            among = before < sheet.level if draft.baseline else groups[0]
            sides = (y >= sheet.level, y < sheet.level)
            groups += [among & side & (risks >= cut) for cut in (0, *sheet.cuts) for side in sides]
    assert len(groups) > 1
    known = np.column_stack(groups).astype(float)
    atom = np.unique(known, axis=0, return_inverse=True)[1].ravel()
    candidates = [atom == one for one in np.unique(atom)] + [one & ~other for one in groups for other in groups]
    thin = np.column_stack([first(1, size) - first(2, size) / 3, *(one for one in candidates if 0 < one.sum() < K)])
    assert np.linalg.norm(thin - known @ np.linalg.lstsq(known, thin)[0], axis=0).min() > 1e-6
