"""A finished study: the report and its exports, and at a site what it means for the site's own patients."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from PySide6.QtWidgets import QWidget

from wardgate import papers
from wardgate.display.outcomes import FOR_PAPER
from wardgate.gui.kit.controls import Button, field, line_edit
from wardgate.gui.kit.layout import GAP, Holder, Part, column, narrow, panel, row, scrolling, stretch, tabs
from wardgate.gui.kit.pages import PageView, page_tabs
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
        self._local, self._patient = Holder(), Holder()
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
        self.bar(None, Button("Export for a paper…", self._for_paper), self.primary("Save the report…", self._save))

    def _save(self) -> None:
        write, done = partial(papers.write_report, self._results), "Wrote {}, with results.json beside it."
        self.shell.save_in("Choose a folder for the report", write, done, "Writing the report")

    def _for_paper(self) -> None:
        def export(folder: Path) -> Path:
            export_for_paper(self._results, folder, svgs_to_pdf, to_png=svg_to_png, progress=self.worker.progress)
            return folder

        self.shell.save_in("Choose an empty folder", export, FOR_PAPER, "Exporting")

    def _show_local_results(self) -> None:
        def show(page: Page) -> None:
            self._has_local_page = True
            warning = "These pages show exact counts and have passed no gate. They must stay at this site."
            top = row(stretch(text(warning, "soft")), save_button(self.shell, "local.not-gated", lambda: page))
            titled = [section for section in page.sections if section.title]
            self._local.hold(top, PageView(self.worker, replace(page, sections=titled, facts=(), contents=True)))

        if self._tabs.currentWidget() is self._local and not self._has_local_page:
            self.shell.work("Applying the results", lambda: papers.local_page(self._site, self.worker.progress), show)

    def _patient_page(self) -> QWidget:
        def look_up() -> None:
            self._patient.hold()  # or a refusal would leave the last patient under the new identifier
            job = partial(papers.patient_page, self._site, identifier.text())
            self.shell.work("Looking the patient up", job, lambda page: self._patient.hold(PageView(self.worker, page)))

        identifier = line_edit()
        identifier.returnPressed.connect(look_up)
        entry = panel(row(stretch(identifier), Button("Show the patient", look_up)))
        entry.setFocusProxy(identifier)
        form = narrow(field("The patient's identifier, as in the extract", entry))
        return panel(column(form, stretch(self._patient)))

    def _models_page(self, models: list[str], has_cohort: bool) -> QWidget:
        lead = text("A model scores new patients on this computer. Nothing is sent anywhere.", "soft")
        saving = [Button("Save the models…", self._save_models)]
        if has_cohort:
            saving.append(Button("Save the copies adapted to this site…", self._save_adapted))
        return scrolling(lead, *map(self._model_card, models), row(*saving, None), gap=GAP + 2)

    def _model_card(self, name: str) -> Part:
        score = partial(score_with, self.shell, file_name(name), lambda: self._results.models()[name])
        button = Button("Score a file", score, name=f"Score a file with {name}")
        return action_card(name, self._results.analyses[name].title, button)

    def _save_models(self) -> None:
        write = partial(papers.write_models, papers.study_of(self.shell.workspace, self._status))
        self.shell.save_in("Choose a folder", lambda folder: counted(len(write(folder)), "model"), "Saved {}.")

    def _save_adapted(self) -> None:
        def write(folder: Path) -> str:
            return counted(len(papers.write_adapted_models(self._site, folder, self.worker.progress)), "model")

        self.shell.save_in("Choose a folder", write, f"Saved {{}}. {papers.NOT_GATED}")
