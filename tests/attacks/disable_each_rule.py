"""Switch off each rule of the gate in turn, and check that some test then fails.

python -m tests.attacks.disable_each_rule [RULE ...]
"""

import subprocess
import sys
from pathlib import Path

from docs.rules import all_rules
from wardgate_gate.release.review import HELD_BACK

TESTS = Path(__file__).resolve().parents[1]


def is_missed(rule):
    """Only the files that name the rule are run, which is quick, and stricter than running them all."""
    files = [path for path in TESTS.rglob("test_*.py") if f'"{rule}"' in path.read_text(encoding="utf-8")]
    command = [sys.executable, "-m", "pytest", "-x", "-q", "--disable-rule", rule, *files]
    return bool(files) and subprocess.run(command, capture_output=True).returncode == 1


if __name__ == "__main__":
    checks = [rule for rule in all_rules() if rule != HELD_BACK.name]  # that one is a reviewer's choice
    unmissed = [rule for rule in sys.argv[1:] or checks if not is_missed(rule)]
    print(f"No test fails without: {', '.join(unmissed)}" if unmissed else "Each rule is missed by a test.")
    sys.exit(bool(unmissed))
