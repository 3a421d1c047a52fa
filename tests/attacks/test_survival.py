"""A patient's time, and a site's count of events, from life tables and Cox sums with three or four members."""

from itertools import product

import numpy as np
import pytest

from tests.attacks.guessing import MAX_EXACT, assert_fails, released, without_the_gate
from tests.support.cohorts import context_of, make_cohort, roomy_slot
from tests.support.survival import VARIABLES, cohorts_of, follow_up
from wardgate_gate.models.columns import Level, One, Spline, Value
from wardgate_gate.models.propensity import Propensity
from wardgate_gate.statistics.cox import Cox, Hazards
from wardgate_gate.statistics.survival import FollowUp, LifeTable
from wardgate_gate.variables import Category

FOLLOW_UP = FollowUp(time="months", event="died")
TREATED, AGE = Level(variable="arm", level="treated"), Value(variable="age")
MEMBERS = pytest.mark.parametrize("members", [3, 4])
DRAWS = 60


def table(*cuts, by=None, exact=True, follow_up=FOLLOW_UP):
    draft = LifeTable(follow_up=follow_up, by=by, cuts=(cuts,) * (2 if by else 1), exact=exact)
    return draft, roomy_slot(draft, shape=(len(draft.cuts),))


def cox(*coefficients, columns=(TREATED, AGE), follow_up=FOLLOW_UP, **fields):
    return Cox(
        follow_up=follow_up, models=(Hazards(columns=(One(), *columns), coefficients=[0, *coefficients], **fields),)
    )


def worlds(members, times, died=1):
    """The networks in which one known patient has each of these times. Nobody else leaves between 19 and 22 months."""
    rows = follow_up(80 * members, members)
    rows = rows[~rows.months.between(19, 22)].reset_index(drop=True)
    rows.loc[0, ["died", "arm"]] = died, 1
    return [cohorts_of(rows.assign(months=rows.months.mask(rows.index == 0, time))) for time in times]


def in_one_release(asked, network, seed):
    """Each member remembers what it has let be exact, as between exchanges and analyses."""
    turns = {}  # every member's are the same
    return [
        released("total", draft, network, f"{seed} {n}", slot, turns=turns) for n, (draft, slot) in enumerate(asked)
    ]


def events(output, group=0):
    return output.of_group(group, "cause 1")


@pytest.mark.parametrize(("route", "members"), [("site", 3), ("total", 3), ("total", 4)])
def test_a_step_around_their_time(route, members):
    networks, (draft, slot) = worlds(members, (20.05, 21)), table(20, 20.1, exact=route == "total")
    networks = networks if route == "total" else [network[:1] for network in networks]
    truths = [events(without_the_gate(draft, network, slot)).values[1] for network in networks]

    def read(world, seed):
        output = released(route, draft, networks[world], seed, slot)
        steps = events(output)
        assert not steps.hidden.any()
        assert steps.exact.tolist() == [route == "total", False, False]
        # The step's own figure, and the total less the other steps.
        return (steps.values[1] + output.counts.values[0, 1] - steps.values[[0, 2]].sum()) / 2

    assert_fails(read, truths, DRAWS)


@MEMBERS
@pytest.mark.parametrize("by", [None, "arm"])
def test_two_sets_of_steps_whose_cuts_differ_by_them(members, by):
    networks, asked = worlds(members, (20.05, 21)), [table(20, by=by), table(20.1)]

    def difference(first, second):
        return events(second).values[0] - sum(events(first, group).values[0] for group in range(first.size[0]))

    def read(world, seed):
        first, second = in_one_release(asked, networks[world], seed)
        assert events(first).exact[0]
        assert not events(second).exact.any()
        return difference(first, second)

    truths = [difference(*(without_the_gate(draft, network, slot) for draft, slot in asked)) for network in networks]
    assert_fails(read, truths, DRAWS // 2)


def test_the_same_steps_stay_exact_and_later_ones_have_no_locks_to_search_with():
    first, again, other = in_one_release([table(20), table(20), table(5, 10, 15)], worlds(3, [20.05])[0], 0)
    assert events(first).exact[0]
    assert events(again).exact[0]
    assert not other.figures.closed


def test_no_step_opens_if_the_total_less_it_would_be_small():
    (network,), (draft, slot) = worlds(3, [20]), table(10, 57)
    assert 0 < events(without_the_gate(draft, network, slot)).values[-1] < 11
    output = released("total", draft, network, 0, slot)
    assert output.counts.exact.all()
    assert not events(output).exact.any()


def test_no_step_opens_beside_bands_of_the_time():
    rows, (draft, slot) = follow_up(300, 3), table(20.1)
    network = cohorts_of(rows.assign(band=rows.months >= 20), VARIABLES | {"band": Category(levels=("early", "late"))})
    assert events(released("total", draft, network, 0, slot)).exact[0]
    assert not events(released("total", draft, network, 0, slot, related={"months": ["band"]})).exact.any()


def test_a_cut_at_their_exact_time_is_refused():
    for draft, slot in (table(20.05), table(10, follow_up=FOLLOW_UP.replace(horizon=20.05))):
        with pytest.raises(ValueError, match="must be multiples of"):
            draft.blocks(context_of(worlds(3, [20])[0][0], slot))


@MEMBERS
def test_the_time_of_the_only_patient_censored_in_a_step(members):
    networks, (draft, slot) = worlds(members, (19, 22), died=0), table(19, 22)

    def share(output):
        return np.diff(output.of_group(0, "censored").values[1:3])[0]

    truths = [share(without_the_gate(draft, network, slot)) for network in networks]
    assert_fails(lambda world, seed: share(released("total", draft, networks[world], seed, slot)), truths, DRAWS)


@MEMBERS
def test_two_cox_models_whose_horizons_differ_by_them(members):
    networks = worlds(members, (20.05, 21))
    asked = [(cox(0, 0, follow_up=FOLLOW_UP.replace(horizon=horizon)), None) for horizon in (20, 20.1)]

    def difference(*outputs):
        first, second = (output.figures.select("model 1, score: ").values[1] for output in outputs)
        return second - first

    def read(world, seed):
        outputs = in_one_release(asked, networks[world], seed)
        assert [output.figures.select("model 1, score: ").exact.all() for output in outputs] == [True, False]
        return difference(*outputs)

    truths = [difference(*(without_the_gate(draft, network) for draft, _ in asked)) for network in networks]
    assert_fails(read, truths, DRAWS // 2)


@MEMBERS
def test_each_sites_events_from_the_digits_of_a_cox_total(members):
    """Each site's size is known. Its count of events is one of five, and its arms are in one of four orders."""
    sizes, choices = [31, 37, 41, 43][:members], list(product(range(20, 25), range(4)))

    def arms(size, order):
        return np.random.default_rng([size, order]).integers(2, size=size)

    def site(size, deaths, order):
        rank = np.arange(size)
        values = {"arm": arms(size, order), "months": 1 + rank, "died": rank < deaths}
        return make_cohort(VARIABLES, dict.fromkeys(VARIABLES, 0 * rank) | values)

    def of_site(size, deaths, order):  # Cox's own formulas, without jitter
        treated = arms(size, order)
        means = np.array([(risk := np.exp(0.3 * treated[at:])) @ treated[at:] / risk.sum() for at in range(deaths)])
        return np.array([(treated[:deaths] - means).sum(), (means * (1 - means)).sum()])

    each = np.array([[of_site(size, *choice) for choice in choices] for size in sizes])
    candidates = np.indices([len(choices)] * members).reshape(members, -1).T
    totals, deaths, right = each[np.arange(members), candidates].sum(axis=1), np.array(choices)[candidates, 0], []
    sds = 0.025, 0.14  # of the jitter in the two sums, which the attacker knows
    for seed in range(30):
        truth = np.random.default_rng(seed).integers(len(candidates))
        assert np.linalg.norm(totals - totals[truth], axis=1).argmin() == truth
        network = [site(size, *choices[at]) for size, at in zip(sizes, candidates[truth], strict=True)]
        figures = released("total", cox(0.3, columns=(TREATED,)), network, seed).figures
        assert figures.select("model 1, score: ").exact.all()
        seen = [figures.select(f"model 1, {name}: ").values[-1] for name in ("score", "information")]
        right.append(deaths[np.linalg.norm((totals - seen) / sds, axis=1).argmin()] == deaths[truth])
    assert np.mean(right) <= MAX_EXACT


@MEMBERS
def test_steep_coefficients_that_hand_the_risk_to_the_oldest(members):
    rows = follow_up(80 * members, members).assign(age=lambda own: own.age.clip(upper=80))
    rows.loc[: members - 1, ["age", "months", "died"]] = 100, 60, 0
    network, draft = cohorts_of(rows), cox(0, 20, cap=12)
    assert released("total", cox(0, 0.6), network, 0).figures.select("model 1, score: ").exact.all()
    assert "exact" not in released("total", draft, network, 0).figures.states


@pytest.mark.parametrize("form", ["stratified", "weighted", "shared", "life table"])
def test_no_patient_moves_a_block_by_more_than_its_sensitivity(form):
    """The changed patient is at the extremes of every range, and the coefficients give them most of the risk."""
    rng, late = np.random.default_rng(0), FOLLOW_UP.replace(entry="entered")
    weights = Propensity(treatment="arm", columns=(One(), AGE), coefficients=[0, 1], max_weight=5)
    worst = 0.0
    for seed in range(40):
        beta, slot = rng.choice([-4, 0, 4], 2), None
        if form == "life table":
            draft, slot = table(10, 30, by="arm", exact=False, follow_up=late.replace(horizon=50))
        elif form == "shared":
            spline = Spline(variable="months", knots=(), index=0)
            draft = cox(*beta, 1, columns=(TREATED, AGE, spline), shared=True, cap=2, follow_up=late)
        else:
            draft = cox(*beta, cap=2, middle=20, follow_up=late, weights=weights if form == "weighted" else None)
        rows = follow_up(60, 1, seed, tied_to=rng.choice([0.1, 12]), scale=10, late=seed % 2)
        sums = []
        for age in (np.nan, *rng.choice([20, 100], 3)):
            changed = rng.integers(2), age, rng.choice([0, 30, 60]), rng.choice([0, 25]), rng.integers(2)
            rows.loc[0, ["arm", "age", "months", "entered", "died"]] = changed
            blocks = draft.blocks(context_of(cohorts_of(rows)[0], slot or roomy_slot(draft), route="added"))[1]
            sums.append([block.sums / block.sensitivity for block in blocks])
        moves = (np.linalg.norm(a - b) for one, other in product(sums, sums) for a, b in zip(one, other, strict=True))
        worst = max(worst, *moves)
    assert 0.5 < worst <= 1 + 1e-9
