"""The privacy officer's page must say what the code does."""

import re
from pathlib import Path

from tests.attacks.disable_each_rule import all_rules
from wardgate_gate.policy import Policy

PAGE = (Path(__file__).resolve().parents[2] / "docs/privacy.md").read_text(encoding="utf-8")


def test_it_lists_every_rule_once_with_its_verdict():
    listed = re.findall(r"^\| `([a-z-]+)` \| (blocked|held|passes) \|", PAGE, re.MULTILINE)
    assert sorted(listed) == sorted((rule.name, rule.verdict) for rule in all_rules().values())


def test_it_gives_every_setting_with_its_default():
    for name, default in Policy():
        assert f"| `{name}` | {'off' if default is False else default} |" in PAGE
