"""Switch off each rule of the gate in turn, and check that the test of that rule then fails.

python -m tests.attacks.disable_each_rule
"""

import sys
from pathlib import Path

import pytest

from docs.rules import all_rules
from wardgate_gate.findings import Rule
from wardgate_gate.release.review import HELD_BACK

TESTS = Path(__file__).resolve().parents[1]
TEST_OF_RULE = {
    "leverage": "attacks/test_blurred_sums.py::test_two_cuts_that_differ_by_a_few_patients[1]",
    "malformed": "gate/release/test_checking.py::test_what_is_no_draft_blocks_its_analysis",
    "memorised": "gate/statistics/test_trees.py::test_trees_that_get_every_patient_right_are_held",
    "method-failed": "gate/release/test_checking.py::test_a_methods_error_message_stays_at_the_site",
    "not-a-member": "attacks/test_totals.py::test_invented_sites",
    "not-trained": "attacks/test_networks.py::test_a_row_cannot_be_smuggled_as_weights",
    "outside-plan": "gate/release/test_checking.py::test_the_plan_bounds_the_exchanges",
    "restored-workspace": (
        "gate/release/test_gate.py::test_lost_history_holds_every_release_until_a_reviewer_accepts_it"
    ),
    "room-for-rows": "gate/release/test_checking.py::test_a_method_may_not_supply_a_number_for_each_patient",
    "too-few-patients": "gate/release/test_checking.py::test_a_policy_tightened_after_freezing_applies",
    "too-many-repeats": "gate/release/test_gate.py::test_a_held_item_leaves_only_with_a_written_exception",
    "too-rich": "gate/protection/test_memorisation.py::test_a_model_needs_three_patients_a_term",
    "uncheckable": "gate/release/test_checking.py::test_an_error_in_a_rule_blocks",
}


class WithoutItsRule:
    """A pytest plugin that runs each test with its rule off. A test then passes only if it failed."""

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item):
        (name,) = (name for name, test in TEST_OF_RULE.items() if item.nodeid.endswith(test))
        check, suppressed = Rule.check, []

        def check_the_others(rule, *arguments):
            findings = check(rule, *arguments)
            if rule.name != name:
                return findings
            suppressed.extend(findings)
            return []

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Rule, "check", check_the_others)
            try:
                yield
            except (Exception, pytest.fail.Exception):
                if suppressed:
                    return None
                raise
        pytest.fail(f"It still passes without the rule {name}.")


if __name__ == "__main__":
    untested = all_rules().keys() - TEST_OF_RULE.keys() - {HELD_BACK.name}  # that one is a reviewer's choice
    if untested:
        sys.exit(f"Name a test in TEST_OF_RULE for: {', '.join(sorted(untested))}")
    sys.exit(pytest.main(["-q", *(str(TESTS / test) for test in TEST_OF_RULE.values())], [WithoutItsRule()]))
