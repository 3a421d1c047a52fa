"""Every study, with its state and its one next action."""

from functools import partial

from PySide6.QtWidgets import QLabel, QWidget

from wardgate.display.outcomes import when
from wardgate.gui.kit.controls import Button, read_only_text
from wardgate.gui.kit.layout import GAP, card, row, scrolling
from wardgate.gui.kit.text import action_card, badge, callout, text
from wardgate.gui.screen import Screen
from wardgate.gui.shell import Shell
from wardgate.gui.transfers import choose_bundles, import_folder, paste_bundle, sync_folder
from wardgate.rounds.stages import ACTIONS, Status

_FEW_WARNINGS = 2


def open_home(shell: Shell) -> None:
    shell.load(shell.workspace.studies, lambda studies: Home(shell, studies))


def needs_a_person(status: Status) -> bool:
    return status.next not in (None, "import", "results", "report")


def is_finished(status: Status) -> bool:
    return status.allows("results") or status.allows("report")


def state_badge(status: Status) -> QLabel:
    return badge(status.words, "next" if needs_a_person(status) else "good" if is_finished(status) else "quiet")


def next_button(shell: Shell, status: Status) -> list[Button]:
    action = status.next
    look = "" if action == "import" else "primary"
    return [Button(ACTIONS[action], partial(shell.go.act, action, status), look)] if action else []


def warnings(status: Status) -> list[QWidget]:
    if len(status.warnings) <= _FEW_WARNINGS:
        return [callout(warning) for warning in status.warnings]
    return [text(f"{len(status.warnings)} warnings", "strong"), read_only_text("Warnings", "\n".join(status.warnings))]


def role_words(status: Status) -> str:
    return "You coordinate this study" if status.role == "coordinator" else f"Coordinated by {status.coordinator}"


class Home(Screen):
    def __init__(self, shell: Shell, studies: list[Status]) -> None:
        super().__init__(shell, "Studies", lead="Drop a bundle, a saved email or a folder anywhere on this window.")
        cards = [self._card(status) for status in sorted(studies, key=lambda status: not needs_a_person(status))]
        self.body(scrolling(*cards or self._ways_to_start(), gap=GAP + 2))
        self.bar(
            Button("Import files…", lambda: choose_bundles(shell)),
            Button("Import a folder…", lambda: import_folder(shell)),
            Button("Paste a bundle…", lambda: paste_bundle(shell)),
            None,
            Button("Sync a shared folder…", lambda: sync_folder(shell)),
        )

    def _card(self, status: Status) -> QWidget:
        details = Button("Details", lambda: self.shell.go.study(status), name=f"Details of {status.title}")
        owing = sum(site.state == "owes a reply" for site in status.sites)
        latest = "Results of" if is_finished(status) else f"Exchange {status.exchange}, since"
        said = [role_words(status), f"{latest} {when(status.since)}"]
        if owing:
            said.append(f"{owing} of {len(status.sites)} sites to reply")
        return card(
            text(status.title, "heading"),
            text("  ·  ".join(said), "soft"),
            *warnings(status),
            row(state_badge(status), None, details, *next_button(self.shell, status)),
            gap=GAP - 2,
        )

    def _ways_to_start(self) -> list[QWidget]:
        go = self.shell.go
        join = "Swap cards with its coordinator. Then drop their invitation on this window."
        lead = "Start from your question, rehearse the study, and invite the sites."
        play = "Play a whole study on synthetic patients. Your workspace is locked meanwhile."
        return [
            action_card("Join a study", join, Button("Swap cards", go.contacts)),
            action_card("Lead a study", lead, Button("Start designing", go.design)),
            action_card("Try it first", play, Button("Play a sample study", go.play_sample)),
        ]
