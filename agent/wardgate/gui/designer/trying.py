"""Trying a study before inviting anyone: a forecast from expected sizes, and a rehearsal on a table."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from wardgate.forecast import Expected, forecast
from wardgate.gui.designer.draft import StudyDraft
from wardgate.gui.designer.screen import NEW
from wardgate.gui.kit.controls import Choice, field, text_edit
from wardgate.gui.kit.layout import Part, narrow, scrolling, stretch
from wardgate.gui.kit.paths import choose_folder
from wardgate.gui.matching.screen import MatchingScreen
from wardgate.gui.remembered import remembering
from wardgate.gui.screen import Screen
from wardgate.gui.screens.page import open_page
from wardgate.gui.shell import Shell
from wardgate.reading.checking import DataCheck, check_data
from wardgate.rehearsal.folder import rehearse
from wardgate.report.html import report_page
from wardgate.report.page import Page
from wardgate.study.file import study_text
from wardgate.study.schema import Study
from wardgate.system.files import temporary_folder, write_file
from wardgate_gate.errors import Refusal

PLACE = "Design a study"
Back = Callable[[], object]


class ForecastScreen(Screen):
    place = PLACE

    def __init__(self, shell: Shell, study: Study, plugins: dict[str, str], back: Back, draft: StudyDraft) -> None:
        lead = "It rehearses the study on synthetic sites of these sizes."
        super().__init__(shell, study.title, kind="Forecast", lead=lead, back=back)
        self._study, self._plugins, self._back = study, plugins, back
        self._sites = text_edit(draft.expected or "\n".join(f"{site}, 500, 0.2" for site in draft.sites), rows=10)

        def keep() -> None:
            draft.expected = self._sites.toPlainText()
            self.worker.store(remembering(shell.workspace, NEW, vars(draft)))

        self._sites.textChanged.connect(keep)
        hint = (
            "A line for each site: its name, its eligible patients, and the share of them with the outcome, "
            "such as North, 400, 0.15. You can paste three columns from a spreadsheet."
        )
        self.body(scrolling(narrow(field("The sites", self._sites, hint))))
        self.bar(None, self.primary("Run the forecast", self._run))

    def _run(self) -> None:
        sites = dict(map(_expected, filter(str.strip, self._sites.toPlainText().splitlines())))
        host, progress = self.shell.workspace.methods.host, self.worker.progress
        foresee = partial(forecast, self._study, sites, plugins=self._plugins, host=host, progress=progress)
        open_page(self.shell, foresee, self._back, "Forecasting")


def _expected(typed: str) -> tuple[str, Expected]:
    try:
        site, patients, rate = typed.strip().rsplit("\t" if "\t" in typed else ",", 2)
        return site.strip(), Expected(int(patients), float(rate))
    except ValueError:
        raise Refusal(f"“{typed}” cannot be read. Write each site like this: North, 400, 0.15") from None


class RehearsalScreen(MatchingScreen):
    place, step_names = PLACE, (*MatchingScreen.step_names[:2], "Check and rehearse")

    def __init__(self, shell: Shell, study: Study, plugins: dict[str, str], back: Back) -> None:
        super().__init__(shell, study, "Rehearse on a table of several sites", back)
        self._plugins, self._back, self._site_column = plugins, back, ""

    def other_columns(self) -> list[Part]:
        def choose(name: str | None) -> None:
            self._site_column = name or ""

        assert self.file.preview
        table = self.file.preview.table
        found = table.find(self._site_column) if self._site_column else []
        choice = Choice(table.columns, table.columns[found[0]] if found else None, choose, unset="Choose…")
        return [stretch(field("The column that names the site", choice)), *super().other_columns()]

    def check(self) -> None:
        def check() -> DataCheck:
            if not self._site_column:
                raise Refusal("Choose the column that says which site each row belongs to.")
            path, matching, progress = self.file.path, self.file.matching, self.worker.progress
            return check_data(path, self.study, matching, site_column=self._site_column, progress=progress)

        def show(found: DataCheck) -> None:
            title = "Choose a folder for the rehearsal's results"
            self.show_check(found, self.primary("Rehearse…", lambda: choose_folder(self, title, self._rehearse)))

        self.shell.work("Checking", check, show)

    def _rehearse(self, out: Path) -> None:
        def play() -> Page:
            path, column, matching = self.file.path, self._site_column, self.file.matching
            with temporary_folder() as folder:
                study = write_file(folder / "study.toml", study_text(self.study).encode())
                played = rehearse(
                    study, path, column, out, matching=matching, plugins=self._plugins, progress=self.worker.progress
                )
            return report_page(played.results)

        open_page(self.shell, play, self._back, "Rehearsing")
