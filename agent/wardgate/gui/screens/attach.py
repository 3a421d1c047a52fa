"""Attaching the extract: after the data check, who is in the cohort, and then freezing."""

from wardgate.display.blocks import Block
from wardgate.gui.kit.blocks import Blocks
from wardgate.gui.kit.layout import scrolling
from wardgate.gui.matching.screen import MatchingScreen
from wardgate.gui.shell import Shell
from wardgate.reading.checking import DataCheck, check_data
from wardgate.reading.matching import Matching
from wardgate.report.preparation import preparation_blocks, repeat_blocks
from wardgate.rounds.site_data import Prepared
from wardgate.rounds.stages import Status
from wardgate.study.schema import Study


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
        self._patient_column: str | None = None

    def corrected(self, matching: Matching) -> None:
        super().corrected(matching)
        self.worker.store(lambda: self._site.data.remember_matching(matching))

    def check(self) -> None:
        def show(check: DataCheck) -> None:
            self._patient_column = check.patient_column
            self.show_check(check, self.primary("Prepare the cohort", lambda: self._prepare(check)))

        file, progress = self.file, self.worker.progress
        self.shell.work("Checking", lambda: check_data(file.path, self.study, file.matching, progress=progress), show)

    def _prepare(self, check: DataCheck) -> None:
        def prepare() -> tuple[Prepared, list[Block]]:
            prepared = self._site.data.prepare(check.extract())
            self.worker.progress("Preparing the cohort", None)
            return prepared, [*repeat_blocks(prepared.repeat), *preparation_blocks(prepared.cohort)]

        self.shell.work("Preparing the cohort", prepare, lambda found: self._show_prepared(*found))

    def _show_prepared(self, prepared: Prepared, blocks: list[Block]) -> None:
        freeze = self.primary("Freeze the cohort", lambda: self._freeze(prepared))
        self.step(3, [scrolling(Blocks(self.worker, blocks))], freeze)

    def _freeze(self, prepared: Prepared) -> None:
        # The ledger names the patient's column even where the analyst only went on with the study's.
        site, matching = self._site, self.file.matching.replace(patient=self._patient_column)

        def freeze() -> str:
            cohort = site.attach(prepared.cohort, matching=matching)
            return f"{sum(part.patients for part in cohort.parts.values()):,}"

        self.shell.do("Freezing", freeze, "Froze a cohort of {} patients.", lambda: self.shell.go.proceed(site.id))
