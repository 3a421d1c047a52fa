"""Scoring a file of new patients with a model."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from wardgate.display.outcomes import SCORED
from wardgate.gui.kit.layout import Part
from wardgate.gui.kit.paths import choose_file
from wardgate.gui.kit.text import drop_zone, text
from wardgate.gui.matching.screen import MatchingScreen
from wardgate.gui.screen import Screen
from wardgate.gui.shell import Shell
from wardgate.reading.predicting import check_scoring, predict
from wardgate.reading.problems import Problem
from wardgate.study.model_file import MODEL_SUFFIX, ModelFile, parse_model
from wardgate.system.files import read_file
from wardgate_gate.trust.envelope import MAX_ENVELOPE_BYTES

PLACE = "Score a file"


def open_model(shell: Shell, path: Path) -> None:
    score_with(shell, path.stem, lambda: read_file(path, MAX_ENVELOPE_BYTES, "model file"))


def score_with(shell: Shell, name: str, read: Callable[[], bytes]) -> None:
    def show(found: tuple[ModelFile, str, bool]) -> None:
        model, signed, pinned = found
        shell.show_screen(Scoring(shell, name, model))
        shell.banner.say(signed, "info" if pinned else "problem")

    def load() -> tuple[ModelFile, str, bool]:
        model, signer = parse_model(read())
        pinned = shell.workspace.contacts.find(signer.name) == signer
        trust = "pinned here" if pinned else f"not pinned here: compare {signer.fingerprint}"
        return model, f"This model is signed by {signer.name}, whose card is {trust}.", pinned

    shell.work("Opening the model", load, show)


class ChooseModel(Screen):
    place = PLACE

    def __init__(self, shell: Shell) -> None:
        super().__init__(shell, PLACE, lead="Apply a study's model to new patients, on this computer.")
        words = f"A model is a {MODEL_SUFFIX} file. A finished study also offers its own, with its results."
        self.body(drop_zone("Drop a model here", words, self.primary("Choose a model…", self._choose)))

    def _choose(self) -> None:
        choose_file(self, "Model", f"*{MODEL_SUFFIX}", lambda path: open_model(self.shell, path))


class Scoring(MatchingScreen):
    place, step_names = PLACE, (*MatchingScreen.step_names[:2], "Check and score")

    def __init__(self, shell: Shell, name: str, model: ModelFile) -> None:
        adapted = f", as adapted at {model.adapted_at}" if model.adapted_at else ""
        super().__init__(shell, model.as_study(), f"Score a file with {model.analysis}{adapted}", shell.go.home)
        self._name, self._model = name, model

    def other_columns(self) -> list[Part]:
        return []  # each row is scored by itself, whoever it is

    def check(self) -> None:
        def show(problems: list[Problem]) -> None:
            note = text("Each row of the file gets one row of scores, in order.", "note")
            self.show_problems(problems, "", self.primary("Save the scores…", self._save), note)

        job = partial(check_scoring, self._model, self.file.path, matching=self.file.matching)
        self.shell.work("Checking", lambda: job(progress=self.worker.progress), show)

    def _save(self) -> None:
        def score(out: Path) -> Path:
            predict(self._model, self.file.path, out, matching=self.file.matching, progress=self.worker.progress)
            return out

        name = f"{self.file.path.stem} scored by {self._name}.csv"
        self.shell.save_as("Save the scores", name, score, SCORED, "Scoring")
