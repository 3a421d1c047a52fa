"""The privacy officer's page must say what the code does."""

from docs.rules import PAGE, all_rules, with_current_rules
from wardgate_gate.policy import Policy

TEXT = PAGE.read_text(encoding="utf-8")


def test_its_table_of_rules_is_the_codes():
    assert with_current_rules(TEXT) == TEXT, "run: python -m docs.rules"
    assert all(f"| `{name}` |" in TEXT for name in all_rules())


def test_there_are_few_enough_rules_to_read():
    assert len(all_rules()) <= 20


def test_it_gives_every_setting_with_its_default():
    for name, default in Policy():
        assert f"| `{name}` | {'off' if default is False else default} |" in TEXT
