"""Write the table of rules in privacy.md from the gate's own code: python -m docs.rules"""

import importlib
import pkgutil
import re
from pathlib import Path

import wardgate_gate
from wardgate_gate.findings import RULES

PAGE = Path(__file__).with_name("privacy.md")
HEAD = "| Rule | Verdict | Applies when |\n|---|---|---|\n"


def all_rules():
    for module in pkgutil.walk_packages(wardgate_gate.__path__, "wardgate_gate."):
        importlib.import_module(module.name)
    return RULES


def with_current_rules(page):
    rules = sorted(all_rules().values(), key=lambda rule: (rule.verdict, rule.name))
    table = HEAD + "".join(f"| `{rule.name}` | {rule.verdict} | {rule.applies} |\n" for rule in rules)
    return re.sub(re.escape(HEAD) + r"(\|.*\n)*", lambda _: table, page)


if __name__ == "__main__":
    PAGE.write_text(with_current_rules(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
