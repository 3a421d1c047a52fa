"""A coordinator who studies masked replies, or who arranges the members to suit themselves."""

import numpy as np
import pytest

from tests.attacks.asking import Asking, words_of
from tests.attacks.guessing import MAX_EXACT, assert_fails, released, without_the_gate
from tests.support.cohorts import make_cohort, make_extract, masked_parts, roomy_slot, total
from tests.support.sites import broken_rules
from wardgate.study.file import load_study
from wardgate.study.relations import overlaps
from wardgate_gate.cohort.criteria import Criteria, Criterion, Split
from wardgate_gate.cohort.preparing import prepare
from wardgate_gate.errors import Refusal
from wardgate_gate.statistics.counts import Counts
from wardgate_gate.statistics.flow import Flow
from wardgate_gate.statistics.moments import Moments
from wardgate_gate.totals import masking
from wardgate_gate.totals.lock import PRIME
from wardgate_gate.totals.opening import DoesNotAddUp, open_total
from wardgate_gate.variables import Category, Number

YES = Category(levels=("no", "yes"))
DEATHS = Counts(variables=("death",))


def sites(*deaths, size=60):
    return [make_cohort({"death": YES}, {"death": np.arange(size) < count}) for count in deaths]


def test_one_masked_reply_alone(monkeypatch):
    def exact_copy(seed):
        return words_of(masked_parts(DEATHS, sites(20, 3, 20), seed=seed)[1]["site 0001"])[3:6]

    assert all(np.abs(exact_copy(seed)).min() > 2**40 for seed in range(20))
    monkeypatch.setattr(masking, "masked", lambda words, elements, *_: (words, elements))
    assert exact_copy(0).tolist() == [60, 3, 0]


def test_all_the_replies_but_one():
    members, items = masked_parts(DEATHS, sites(20, 3, 20, 20))
    parts = {name: item.output.sums for name, item in items.items() if name != "site 0001"}
    fewer = members.replace(commitments={name: members.commitments[name] for name in parts})
    with pytest.raises(DoesNotAddUp):
        open_total(fewer, {name: part.replace(members=fewer.hash) for name, part in parts.items()})


def test_totals_with_and_without_a_site_as_after_a_late_reply():
    everyone, others = sites(20, 20, 20, 3), sites(20, 20, 20)
    assert total(DEATHS, everyone).counts[1] - total(DEATHS, others).counts[1] == 3
    # The members insist on a repeat for the second list: tests/agent/rounds/test_totals.py.
    found = [63 - total(DEATHS, others, seed=seed, repeat=2).counts[1] for seed in range(100)]
    assert np.mean(np.equal(found, 3)) < MAX_EXACT / 2


@pytest.mark.parametrize("deaths", [(1, 0, 0), (3, 3, 4), (57, 0, 0)], ids=["one", "ten", "at one hospital"])
def test_a_thin_total(deaths):
    network = sites(*deaths)
    assert without_the_gate(DEATHS, network).counts[1] == sum(deaths)
    found = np.array([released("total", DEATHS, network, seed).counts for seed in range(100)])
    assert (found.sum(axis=1) == 180).all()
    assert np.mean(found[:, 1] == sum(deaths)) < MAX_EXACT / 1.5


def test_everyone_minus_those_under_a_cut_minus_those_over_it():
    bands = {"band": Category(levels=("under", "them", "over"))}
    worlds = [
        [make_cohort(bands, {"band": np.repeat([0, 1, 2], [40, there * (site == 0), 30])}) for site in range(3)]
        for there in (0, 1)
    ]

    def left_over(counts):
        return counts.sum() - counts[0] - counts[2]

    draft = Counts(variables=("band",))
    truths = [left_over(without_the_gate(draft, network).counts) for network in worlds]
    assert_fails(lambda world, seed: left_over(released("total", draft, worlds[world], seed).counts), truths, 200)
    first, second = (released("total", draft, network, 0).figures for network in worlds)
    assert (first.states, first.closed) == (second.states, second.closed)


def test_two_bandings_of_one_column_that_differ_by_one_patient():
    variables, related = (
        {"over": YES, "from": YES},
        {"over": {"from": ((0, 0), (0, 1), (1, 1))}, "from": {"over": ((0, 0), (1, 0), (1, 1))}},
    )
    worlds = [
        [
            make_cohort(variables, {"over": np.arange(60) < 30, "from": np.arange(60) < 30 + n * (s == 0)})
            for s in range(3)
        ]
        for n in (1, 2)
    ]
    drafts = [Counts(variables=(name,)) for name in ("from", "over")]
    truths = [-np.diff([without_the_gate(draft, network).counts[1] for draft in drafts])[0] for network in worlds]

    def read(world, seed):
        return -np.diff([released("total", one, worlds[world], seed, overlaps=related).counts[1] for one in drafts])[0]

    assert_fails(read, truths, 120)


def test_a_criterion_that_leaves_out_one_patient_in_the_flow():
    criteria = Criteria(eligibility=(Criterion(variable="age", below=90),))

    def site(oldest):
        return prepare(
            make_extract({"age": Number(range=(0, 100))}, {"age": [*range(50), oldest]}), criteria, 11, bytes(32)
        )

    worlds = [[site(oldest), site(50), site(50)] for oldest in (89, 95)]
    truths = [without_the_gate(Flow(), network).table.values[0] for network in worlds]
    assert_fails(lambda world, seed: released("total", Flow(), worlds[world], seed).table.values[0], truths, 200)


def asking_for_deaths(site):
    extract = make_extract({"death": YES}, {"death": np.arange(60) < 3})
    return Asking(site, DEATHS, roomy_slot(DEATHS, total=True), extract)


def test_invented_sites(site):
    asking = asking_for_deaths(site)
    review = asking.ask()
    assert (broken_rules(review), review.items[0].output, review.joining) == ({"not-a-member"}, None, None)
    asking.confirm()
    assert asking.ask().items[0].output.kind == "masked"


@pytest.mark.parametrize("change", ["two members", "a stranger", "a smaller k", "a secret of its own", "no dealer"])
def test_members_drawn_up_to_suit_the_coordinator(site, change):
    asking = asking_for_deaths(site)
    asking.confirm()
    commitments = asking.members.commitments
    changes = {
        "two members": {"commitments": {name: commitments[name] for name in ("site", "x")}},
        "a stranger": {"commitments": commitments | {"z": "2" * 64}},
        "a smaller k": {"k": 3},
        "a secret of its own": {"dealer": "x"},
        "no dealer": {"dealer": "coordinator"},
    }
    assert broken_rules(asking.ask(**changes[change])) == {"not-a-member"}


@pytest.mark.parametrize("change", [{"largest": {"death": 1}}, {"complete": ("death",)}, {"k": 12}])
def test_a_second_exact_total_on_other_terms(site, change):
    asking = asking_for_deaths(site)
    asking.confirm()
    site.release(asking.ask())
    assert broken_rules(asking.ask(2, **change)) == {"not-a-member"}
    assert not asking.ask(2, repeat=2, **change).items[0].output.sums.has_exact


def test_the_coordinators_own_card_under_other_names(site):
    extract, fingerprint = make_extract({"death": YES}, {"death": [1]}), site.coordinator.card.fingerprint
    roster = {"site": site.identity.card.fingerprint, "x": fingerprint, "y": fingerprint}
    with pytest.raises(Refusal, match="one card two names"):
        site.join(extract, {}, terms={"roster": roster})


def test_a_pinned_card_under_another_sites_name(site):
    asking = asking_for_deaths(site)
    asking.peers = {"x": asking.peers["y"], "y": asking.peers["x"]}
    swapped = asking.roster | {name: card.fingerprint for name, card in asking.peers.items()}
    site.desk.agreements.accept(site.desk.agreements.terms(asking.study).replace(roster=swapped))
    asking.confirm()
    with pytest.raises(Refusal, match="not the one on its roster"):
        asking.ask()


@pytest.mark.parametrize("code", [-1, 2])
def test_a_largest_level_that_is_no_level(site, code):
    asking = asking_for_deaths(site)
    asking.confirm()
    assert broken_rules(asking.ask(largest={"death": code})) == {"uncheckable"}


def test_the_locks_that_open_at_zero_on_a_training_part_of_one():
    def locks_seen(death):
        criteria = Criteria(split=Split(test=Criterion(variable="age", below=97)))
        variables = {"age": Number(range=(0, 100)), "death": YES}
        network = [
            prepare(
                make_extract(variables, {"age": [oldest, *range(30)], "death": [death] * 31}), criteria, 11, bytes(32)
            )
            for oldest in (97, 50, 50)
        ]
        _, items = masked_parts(DEATHS, network)
        rows = sum(np.frombuffer(item.output.sums.elements, "<u4").astype(int) for item in items.values()) % PRIME
        return released("total", DEATHS, network, 0).figures.closed, np.count_nonzero(rows[:-1:5] == 0)

    assert locks_seen(death=0) == locks_seen(death=2)


def test_the_one_incomplete_case_of_a_group_from_the_table_less_the_model():
    variables = {"male": YES, "age": Number(range=(0, 100)), "y": Number(range=(0, 100))}
    rng, row = np.random.default_rng(0), np.arange(100)

    def site(number):
        lacks = ((row < 20) & (row % 2 == 0)) | ((row == 1) & (number == 0))
        return make_cohort(
            variables, {"male": row % 2, "age": rng.uniform(20, 90, 100), "y": np.where(lacks, np.nan, row)}
        )

    network = [site(number) for number in range(3)]
    assert released("total", Moments(variable="age"), network, 0, complete=variables).mean.exact.all()
    assert not released("total", Moments(variable="age", by="male"), network, 0, complete=variables).mean.exact.any()


def test_the_one_patient_of_a_group_with_the_other_value_of_a_binary_number():
    def site(number):
        x = np.repeat([1, 0, 1, number > 0], [20, 80, 29, 1])
        return make_cohort({"g": YES, "x": Number(range=(0, 1))}, {"g": np.arange(130) >= 100, "x": x})

    network, draft = [site(number) for number in range(3)], Moments(variable="x", by="g")
    assert without_the_gate(draft, network).mean.values[1] == pytest.approx(89 / 90)
    assert not released("total", draft, network, 0).mean.exact.any()


def test_a_derived_number_that_lacks_one_patient(tmp_path):
    (tmp_path / "study.toml").write_text(
        """title = "Aimed"
        analyses = { table1 = { method = "describe" } }
        [variables]
        age = { type = "number", range = [0, 100] }
        weight = { type = "number", range = [30, 150] }
        again = { type = "number", range = [0, 100], column = "age", missing = [97], input_only = true }
        gap = { type = "number", range = [-100, 150], difference = ["weight", "again"] }
        """,
        encoding="utf-8",
    )
    study, rng = load_study(tmp_path / "study.toml"), np.random.default_rng(0)

    def site(oldest):
        age, weight = np.append(rng.uniform(20, 90, 59), oldest), rng.uniform(40, 120, 60)
        return make_cohort(
            study.gate_variables(), {"age": age, "weight": weight, "gap": np.where(age == 97, np.nan, weight - age)}
        )

    def exact(oldest, name):
        network = [site(oldest), site(50), site(50)]
        return released("total", Moments(variable=name), network, 0, overlaps=overlaps(study)).mean.exact[0]

    assert [exact(oldest, name) for oldest in (50, 97) for name in ("age", "weight", "gap")] == [True] * 3 + [False] * 3


def test_no_mask_serves_twice(site):
    asking = asking_for_deaths(site)
    asking.confirm()
    first, same, *others = (
        words_of(review.items[0])
        for review in (asking.ask(), asking.ask(), asking.ask(reference="another"), asking.ask(largest={"death": 1}))
    )
    assert (first == same).all()
    assert all(np.abs(first - other).min() > 2**40 for other in others)
