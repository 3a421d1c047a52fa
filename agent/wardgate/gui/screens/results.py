"""A finished study: the report and its exports, and at a site what it means for the site's own patients."""

from dataclasses import replace
from pathlib import Path

from PySide6.QtWidgets import QWidget

from wardgate import papers
from wardgate.gui.kit.controls import Button, field, line_edit
from wardgate.gui.kit.layout import GAP, Holder, Part, column, narrow, panel, row, scrolling, stretch, tabs
from wardgate.gui.kit.pages import PageView, page_tabs
from wardgate.gui.kit.paths import choose_folder
from wardgate.gui.kit.text import action_card, text
from wardgate.gui.pdf import svg_to_png, svgs_to_pdf
from wardgate.gui.screen import Screen
from wardgate.gui.screens.page import save_button
from wardgate.gui.screens.scoring import score_with
from wardgate.gui.shell import Shell
from wardgate.report.exports import export_for_paper
from wardgate.report.html import report_page
from wardgate.report.page import Page
from wardgate.rounds.stages import Status
from wardgate.study.results import Results
from wardgate.system.files import file_name
from wardgate_gate.words import counted


def open_results(shell: Shell, status: Status) -> None:
    def load() -> tuple[Results, Page, bool]:
        results = papers.study_of(shell.workspace, status).results()
        return results, report_page(results), status.role == "site" and shell.workspace.site(status.study).data.usable

    shell.load(load, lambda found: ResultsScreen(shell, status, *found))


class ResultsScreen(Screen):
    def __init__(self, shell: Shell, status: Status, results: Results, page: Page, has_cohort: bool) -> None:
        super().__init__(shell, status.title, kind="Results", back=lambda: shell.go.study(status))
        self._status, self._results, self._site = status, results, shell.workspace.site(status.study)
        self._local, self._patient, self._identifier = Holder(), Holder(), line_edit()
        pages = page_tabs(self.worker, page, "Findings", "Full report")
        if has_cohort:
            pages["This site's patients"] = self._local
        if has_cohort and results.study.patient:
            pages["One patient"] = self._patient_page()
        models = [name for name, analysis in results.analyses.items() if analysis.model]
        if models:
            pages["Models"] = self._models_page(models, has_cohort)
        self._tabs, self._has_local_page = tabs("Results", pages), False
        self._tabs.currentChanged.connect(lambda _: self._show_local_results())
        self.body(self._tabs)
        self.bar(
            None,
            Button("Export for a paper…", lambda: choose_folder(self, "Choose an empty folder", self._for_paper)),
            self.primary("Save the report…", lambda: choose_folder(self, "Choose a folder for the report", self._save)),
        )

    def _save(self, folder: Path) -> None:
        done = "Wrote {}, with results.json beside it."
        self.shell.do("Writing the report", lambda: papers.write_report(self._results, folder), done)

    def _for_paper(self, folder: Path) -> None:
        def export() -> Path:
            export_for_paper(self._results, folder, svgs_to_pdf, to_png=svg_to_png, progress=self.worker.progress)
            return folder

        self.shell.do("Exporting", export, "Wrote the tables, figures and methods to {}. Start with results.docx.")

    def _show_local_results(self) -> None:
        def show(page: Page) -> None:
            self._has_local_page = True
            warning = text(
                "These pages show exact counts and have passed no gate. They must stay at this site.", "soft"
            )
            save = save_button(self.shell, "local.not-gated", lambda: page)
            titled = replace(
                page, sections=[section for section in page.sections if section.title], facts=(), contents=True
            )
            self._local.hold(row(stretch(warning), save), PageView(self.worker, titled))

        if self._tabs.currentWidget() is self._local and not self._has_local_page:
            self.shell.work("Applying the results", lambda: papers.local_page(self._site, self.worker.progress), show)

    def _patient_page(self) -> QWidget:
        def look_up() -> None:
            identifier = self._identifier.text()
            self._patient.hold()  # or a refusal would leave the last patient under the new identifier
            self.shell.work(
                "Looking the patient up",
                lambda: papers.patient_page(self._site, identifier),
                lambda page: self._patient.hold(PageView(self.worker, page)),
            )

        self._identifier.returnPressed.connect(look_up)
        entry = panel(row(stretch(self._identifier), Button("Show the patient", look_up)))
        entry.setFocusProxy(self._identifier)
        return panel(
            column(narrow(field("The patient's identifier, as in the extract", entry)), stretch(self._patient))
        )

    def _models_page(self, models: list[str], has_cohort: bool) -> QWidget:
        parts: list[Part] = [text("A model scores new patients on this computer. Nothing is sent anywhere.", "soft")]
        parts += [self._model_row(name) for name in models]
        saving = [Button("Save the models…", lambda: choose_folder(self, "Choose a folder", self._save_models))]
        if has_cohort:
            words = "Save the copies adapted to this site…"
            saving.append(Button(words, lambda: choose_folder(self, "Choose a folder", self._save_adapted)))
        return scrolling(*parts, row(*saving, None), gap=GAP + 2)

    def _model_row(self, name: str) -> Part:
        def score() -> None:
            score_with(self.shell, file_name(name), lambda: self._results.models()[name])

        return action_card(
            name, self._results.analyses[name].title, Button("Score a file", score, name=f"Score a file with {name}")
        )

    def _save_models(self, folder: Path) -> None:
        study = papers.study_of(self.shell.workspace, self._status)
        self.shell.do("Saving", lambda: counted(len(papers.write_models(study, folder)), "model"), "Saved {}.")

    def _save_adapted(self, folder: Path) -> None:
        def save() -> str:
            return counted(len(papers.write_adapted_models(self._site, folder, self.worker.progress)), "model")

        self.shell.do("Saving", save, f"Saved {{}}. {papers.NOT_GATED}")
