"""Attaching the extract: after the data check, who is in the cohort, and then freezing."""

from functools import partial

from wardgate.display.blocks import Block
from wardgate.display.outcomes import FROZEN
from wardgate.gui.kit.blocks import Blocks
from wardgate.gui.kit.layout import scrolling
from wardgate.gui.matching.screen import MatchingScreen
from wardgate.gui.shell import Shell
from wardgate.reading.checking import DataCheck, check_data
from wardgate.reading.matching import Matching
from wardgate.report.preparation import preparation_blocks, repeat_blocks
from wardgate.rounds.stages import Status
from wardgate.study.schema import Study
from wardgate_gate.cohort.frozen import Cohort


def open_attach(shell: Shell, status: Status) -> None:
    site = shell.workspace.site(status.study)

    def show(found: tuple[Study, Matching | None]) -> None:
        screen = Attach(shell, status, *found)
        shell.show_screen(screen)
        if shell.sample:
            screen.take_file(shell.sample.extract)

    shell.work("Opening", lambda: (site.agreement.study, site.data.matching()), show)


class Attach(MatchingScreen):
    step_names = (*MatchingScreen.step_names, "Freeze the cohort")
    needs_patient_column = True

    def __init__(self, shell: Shell, status: Status, study: Study, matching: Matching | None) -> None:
        super().__init__(shell, study, "Attach the extract", lambda: shell.go.study(status), matching)
        self._site = shell.workspace.site(status.study)

    def corrected(self, matching: Matching) -> None:
        super().corrected(matching)
        self.worker.store(lambda: self._site.data.remember_matching(matching))

    def check(self) -> None:
        def show(check: DataCheck) -> None:
            self.show_check(check, self.primary("Prepare the cohort", lambda: self._prepare(check)))

        file, progress = self.file, self.worker.progress
        self.shell.work("Checking", lambda: check_data(file.path, self.study, file.matching, progress=progress), show)

    def _prepare(self, check: DataCheck) -> None:
        shell, site = self.shell, self._site

        def prepare() -> tuple[Cohort, list[Block]]:
            prepared = site.data.prepare(check.extract())
            self.worker.progress("Preparing the cohort", None)
            return prepared.cohort, [*repeat_blocks(prepared.repeat), *preparation_blocks(prepared.cohort)]

        def show(found: tuple[Cohort, list[Block]]) -> None:
            cohort, blocks = found
            step = partial(shell.do, "Freezing", lambda: freeze(cohort), FROZEN, lambda: shell.go.proceed(site.id))
            self.step(3, [scrolling(Blocks(self.worker, blocks))], self.primary("Freeze the cohort", step))

        def freeze(cohort: Cohort) -> str:
            # The ledger names the patient's column even where the analyst only went on with the study's.
            frozen = site.attach(cohort, matching=self.file.matching.replace(patient=check.patient_column))
            return f"{sum(part.patients for part in frozen.parts.values()):,}"

        shell.work("Preparing the cohort", prepare, show)
