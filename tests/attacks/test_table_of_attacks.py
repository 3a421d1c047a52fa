"""Each attack by each kind: the test that mounts it, or why none can. A new kind fails until it is placed."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pytest

from tests.attacks.questions import routes_of
from wardgate_gate.statistics.kinds import KINDS


@dataclass(frozen=True)
class Mounted:
    """Tests, as "file::name" without their "test_". A bare name is in test_every_kind.py."""

    site: str
    total: str = ""  # where another test serves for totals


# Kinds go by name, and no entry stands for "all the others".
TABLES, LINEAR = "Counts Flow LifeTable Moments", "Cox CrossProducts MixedSums Regression"
OF_NETWORKS, FITTED = "Gradients Scores ScoreSums", "Trees Variances Weights"
SUMS = f"{TABLES} {LINEAR} {OF_NETWORKS} OpenSums"
ALL, WITH_GROUPS = f"{SUMS} {FITTED}", f"{SUMS} Trees Weights"
NO_GROUPS = {"Variances": "it is of one outcome over all the patients, and has no groups or predictors"}
NO_COEFFICIENTS = {f"{TABLES} CrossProducts OpenSums Variances": "it is not worked out at anyone's coefficients"}
STEEP_COX = Mounted("trap_weights", "survival::steep_coefficients_that_hand_the_risk_to_the_oldest")

BY_SITE_AND_IN_TOTALS = {
    "rows in a payload": {ALL: Mounted("rows_in_the_payload")},
    "rows smuggled as parameters": {
        "OpenSums": Mounted(
            "one_patient::rows_as_the_entries_of_an_open_sum", "rows_as_the_entries_of_an_open_sum_in_a_total"
        ),
        "Trees": Mounted("forests::rows_cannot_be_smuggled_as_leaves"),
        "Variances": Mounted("smuggling::smuggling_is_blocked_whatever_the_policy_or_exception"),
        "Weights": Mounted("networks::a_row_cannot_be_smuggled_as_weights"),
        "Scores": Mounted("scores::a_threshold_taken_from_a_patient_leaves_rounded"),
        f"{TABLES} {LINEAR} Gradients ScoreSums": "only the gate's sums leave, with the study's names and round cuts",
    },
    "a hairline bin": {WITH_GROUPS: Mounted("a_hairline_bin"), **NO_GROUPS},
    "a missing code": {ALL: Mounted("a_missing_code")},
    "a knot": {
        LINEAR: Mounted("a_knot_is_refused_where_sums_can_be_exact"),
        f"{OF_NETWORKS} OpenSums Weights": Mounted("a_knot_is_covered_by_noise_elsewhere"),
        f"{TABLES} Trees Variances": "it takes no splines",
    },
    "a spike on one record": {
        f"Counts Flow LifeTable {LINEAR} {OF_NETWORKS} OpenSums Trees Weights": Mounted("a_spike"),
        "Moments": Mounted("one_patient::a_number_that_is_a_spike_on_their_record"),
        "Variances": Mounted("one_patient::a_variance_of_a_spike_on_their_record"),
    },
    "an integer program for a small count": {
        f"{TABLES} Cox CrossProducts MixedSums Scores ScoreSums OpenSums": Mounted("solving_a_reply_for_a_small_count"),
        "Gradients": Mounted("networks::an_integer_program_finds_no_count", "solving_a_reply_for_a_small_count"),
        "Regression": Mounted(
            "regressions::solving_the_gradients_for_a_small_cell", "solving_a_reply_for_a_small_count"
        ),
        "Trees": Mounted("forests::small_counts_of_deaths_cannot_be_solved_from_leaves"),
        "Weights": Mounted("networks::an_integer_program_finds_no_count"),
        **NO_GROUPS,
    },
    "counts of attendance": {
        "MixedSums": Mounted("mixed_models::counts_of_attendance"),
        f"{TABLES} Cox CrossProducts Regression {OF_NETWORKS} OpenSums {FITTED}": (
            "only a mixed model's sums weigh a patient by which visits they attended"
        ),
    },
    "subtracting related columns": {
        WITH_GROUPS: Mounted("subtracting_related_columns"),
        "Variances": Mounted("a_missing_code"),
    },
    "a second study with one more patient": {ALL: Mounted("a_second_study_with_one_more_patient")},
    "averaging repeats": {ALL: Mounted("averaging_repeats")},
    "averaging many wordings in one study": {
        f"{TABLES} CrossProducts": Mounted("many_wordings_in_one_study_share_one_draw"),
        "Scores": Mounted("scores::averaging_many_models_does_no_better_than_the_stated_noise"),
        "ScoreSums": Mounted("forests::models_that_respond_to_one_patient_do_not_give_their_outcome"),
        "Cox Regression": Mounted("many_wordings_of_one_subgroup"),
        f"Gradients MixedSums OpenSums {FITTED}": "the plan that the site accepted counts each fresh draw",
    },
    "raising k step by step": {ALL: Mounted("raising_k_step_by_step", "averaging_repeats")},
    "visits counted as people": {ALL: Mounted("visits_counted_as_people")},
    "a plugin's Σy and Σy under a cut": {
        "OpenSums": Mounted("one_patient::a_plugins_sum_of_y_and_its_sum_under_a_cut"),
        f"{TABLES} {LINEAR} {OF_NETWORKS} {FITTED}": "it takes no vector of the plugin's for each patient",
    },
    "a model that reads its outcome under another name": {
        f"{LINEAR} {OF_NETWORKS} Trees Weights": Mounted("a_model_that_reads_its_outcome_under_another_name"),
        f"{TABLES} OpenSums Variances": "it has no model that the gate feeds with columns",
    },
    "a model or trap weights that respond to one patient": {
        f"MixedSums Regression {OF_NETWORKS} Weights": Mounted("trap_weights"),
        "Cox": STEEP_COX,
        "Trees": Mounted("a_hairline_bin"),
        **NO_COEFFICIENTS,
    },
    "two models that differ for one patient": {
        f"Cox MixedSums Regression {OF_NETWORKS} Trees Weights": Mounted("two_models_that_differ_for_one"),
        **NO_COEFFICIENTS,
    },
    "rows from trees": {
        "Trees": Mounted("forests::rows_cannot_be_rebuilt_from_trees"),
        f"{SUMS} Variances Weights": "no tree leaves",
    },
    "membership from an overfitted model": {
        "Trees": Mounted("forests::membership_cannot_be_read_from_overfitted_trees"),
        "Weights": Mounted("networks::a_model_that_tells_its_members_is_held"),
        f"{SUMS} Variances": "no model leaves that could score a patient",
    },
    "everyone, minus those under a cut, minus those over it": {
        WITH_GROUPS: Mounted("everyone_minus_two_bands"),
        **NO_GROUPS,
    },
    "the same, by a draft's own criteria": {
        "Cox LifeTable Regression": Mounted("everyone_minus_two_subgroups"),
        f"Counts Flow Moments CrossProducts MixedSums {OF_NETWORKS} OpenSums {FITTED}": "it takes no criteria",
    },
    "a row from a steep Poisson model": {
        "Regression": Mounted("regressions::a_row_from_a_steep_poisson_model"),
        "Cox": STEEP_COX,
        "Gradients Scores Weights": Mounted("a_steep_poisson_model"),
        f"{TABLES} CrossProducts MixedSums OpenSums ScoreSums Trees Variances": "it has no log link",
    },
}
ONLY_BY_SITE = {
    "whether a second study is refused; a folder copied back": {
        ALL: Mounted("no_second_study_is_refused_and_a_folder_copied_back_has_other_noise")
    },
}
NO_TOTAL = {FITTED: "a fitted model goes into no total"}
ONLY_IN_TOTALS = {
    "one masked reply alone": {SUMS: Mounted("one_masked_reply_alone"), **NO_TOTAL},
    "totals with and without a site; a late reply": {SUMS: Mounted("totals_with_and_without_a_site"), **NO_TOTAL},
    "invented sites; reused randomness": {SUMS: Mounted("invented_sites_and_reused_masks"), **NO_TOTAL},
    "a thin total": {SUMS: Mounted("solving_a_reply_for_a_small_count"), **NO_TOTAL},
    "each site's size and deaths": {
        "Cox": Mounted("survival::each_sites_events_from_the_digits_of_a_cox_total"),
        "MixedSums": Mounted("mixed_models::each_sites_size_from_totals"),
        "Regression": Mounted("regressions::each_sites_size_and_deaths_from_a_random_intercept"),
        f"{TABLES} CrossProducts {OF_NETWORKS} OpenSums": "a plain sum is alike however sites share the patients",
        **NO_TOTAL,
    },
}
ATTACKS = {
    attack: (entries, routes)
    for table, routes in (
        (BY_SITE_AND_IN_TOTALS, ("site", "total")),
        (ONLY_BY_SITE, ("site",)),
        (ONLY_IN_TOTALS, ("total",)),
    )
    for attack, entries in table.items()
}


@pytest.fixture(scope="module")
def collected(request):
    """A file's tests, as pytest collects them, whichever this run selected."""

    @cache
    def collect(path):
        return list(pytest.Module.from_parent(request.node.parent, path=path).collect())

    return collect


def is_mounted(collected, test, kind, route):
    file, _, name = test.rpartition("::")
    path, name = Path(__file__).with_name(f"test_{file or 'every_kind'}.py"), f"test_{name}"
    items = [item for item in collected(path) if item.originalname == name]
    cases = [
        item.callspec.params if hasattr(item, "callspec") else {}
        for item in items
        if not any(mark.name in ("skip", "skipif", "xfail") for mark in item.iter_markers())
    ]
    word, text = kind.__name__.lower(), path.read_text(encoding="utf-8").lower()

    def is_of_kind(case):
        """A test that takes no kind is written for one, which its file or its parameters must name."""
        return case["kind"] in (kind, word) if "kind" in case else word in text or word in map(str, case.values())

    return any(case.get("route", route) == route and is_of_kind(case) for case in cases)


@pytest.mark.parametrize("attack", ATTACKS)
def test_every_kind_is_placed(attack, collected):
    entries, routes = ATTACKS[attack]
    placed = [(name, entry) for names, entry in entries.items() for name in names.split()]
    assert sorted(name for name, _ in placed) == sorted(kind.__name__ for kind in KINDS)
    for kind in KINDS:
        entry = dict(placed)[kind.__name__]
        if not isinstance(entry, Mounted):
            assert entry
            continue
        applying = [route for route in routes_of(kind) if route in routes]
        assert applying, f"{kind.__name__} has no such route"
        for route in applying:
            test = entry.total if route == "total" and entry.total else entry.site
            assert is_mounted(collected, test, kind, route), f"{test} is not collected for {kind.__name__}, {route}"
