"""The site's policy."""

from functools import partial
from typing import Any

from wardgate.gui.kit.form import Form
from wardgate.gui.kit.layout import narrow, scrolling
from wardgate.gui.screen import Screen
from wardgate.gui.shell import Shell
from wardgate.study.mistakes import check_strictly
from wardgate_gate.policy import Policy

NAMES = {
    "k": "Smallest group (k)",
    "fewest_members": "Fewest sites in a total",
    "most_training_auc": "Highest training AUC",
}


def open_policy(shell: Shell) -> None:
    agreements = shell.workspace.desk.agreements
    shell.load(lambda: (Policy.model_json_schema(), dict(agreements.policy)), lambda found: PolicyScreen(shell, *found))


class PolicyScreen(Screen):
    place = "Policy"

    def __init__(self, shell: Shell, schema: dict[str, Any], values: dict[str, Any]) -> None:
        super().__init__(shell, "Policy", lead="A study may ask for a stricter policy than this, never a looser one.")
        self._values = values
        self.body(scrolling(narrow(*Form(schema, names=NAMES).fields(schema, values))))
        self.bar(None, self.primary("Change the policy", self._change))

    def _change(self) -> None:
        shell, values = self.shell, dict(self._values)

        def change() -> None:
            shell.workspace.desk.agreements.set_policy(check_strictly(Policy, values))

        record = partial(shell.do, "Recording", change, "Changed the policy.", lambda: open_policy(shell))
        words = "Replies that have not left must be run again, and approvals in advance end."
        shell.ask("Change the policy?", words, {"Change it": record})
