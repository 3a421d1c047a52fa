"""The next version of a study that is under way, or has finished."""

from collections.abc import Callable
from functools import partial

from PySide6.QtWidgets import QWidget

from wardgate.gui.designer.analyses import Analyses
from wardgate.gui.designer.draft import Catalogue, StudyDraft, tables_of
from wardgate.gui.designer.screen import Designer, open_draft
from wardgate.gui.designer.sites import SitesPage
from wardgate.gui.kit.controls import Button, CheckList, field, read_only_text
from wardgate.gui.kit.layout import row, scrolling
from wardgate.gui.screens.combining import combine
from wardgate.gui.shell import Shell
from wardgate.rounds.agreeing import Proposal, differences
from wardgate.rounds.stages import Status


def open_amendment(shell: Shell, status: Status) -> None:
    coordinated = shell.workspace.coordinated(status.study)

    def start() -> StudyDraft:
        return StudyDraft(tables_of(coordinated.course.agreement.study))

    open_draft(shell, Amendment.key_of(status), start, lambda *found: Amendment(shell, status, *found))


class Amendment(Designer):
    frozen = True

    @staticmethod
    def key_of(status: Status) -> str:
        return f"amendment/{status.study}/{status.version}"

    def __init__(self, shell: Shell, status: Status, draft: StudyDraft, catalogue: Catalogue) -> None:
        lead = "It takes the place of the next task. Each site's cohort is frozen, so the variables cannot change."
        super().__init__(shell, status.title, kind="Amend the study", lead=lead, back=lambda: shell.go.study(status))
        self.key, self._coordinated = self.key_of(status), shell.workspace.coordinated(status.study)
        self._chosen: dict[str, list[str]] = {"restart": [], "keep": []}
        roster = tuple(line.site for line in status.sites if line.state not in ("declined", "withdrew"))
        pages: dict[str, Callable[[], QWidget]] = {
            "Analyses": lambda: Analyses(self),
            "Study": lambda: self.study_page(without=("patient", "rows", "waivers")),
            "Sites": lambda: SitesPage(self, roster),
            "Progress": self._progress,
        }
        self.build(draft, catalogue, pages)
        review = self.primary("Review the changes…", lambda: self.checking(self._propose, self._confirm))
        discard = Button("Discard the changes", lambda: self._discard(status))
        self.bar(Button("Open a study file…", self.choose_study_file), self.save_button(), None, discard, review)

    def _discard(self, status: Status) -> None:
        def discard() -> None:
            self.forget()
            self.shell.go.study(status)

        self.shell.ask("Discard the changes?", "The study stays as the sites accepted it.", {"Discard": discard})

    def _progress(self) -> QWidget:
        def analyses(key: str) -> CheckList:
            ticks = CheckList(list(self.draft.table("analyses")), self._chosen[key])
            ticks.changed.connect(lambda names: self._chosen.update({key: names}))
            return ticks

        cost = "Starting again is a repeat: more noise, and no exact totals. A changed analysis starts again anyway."
        otherwise = "Otherwise a new site makes every analysis start again."
        restart = field("Start again", analyses("restart"), cost)
        return scrolling(row(restart, field("Keep, although a site joins", analyses("keep"), otherwise)))

    def _propose(self) -> tuple[Proposal, list[str]]:
        proposal = self._coordinated.propose_amendment(self.draft.study(), add=self.draft.sites, **self._chosen)
        return proposal, differences(self._coordinated.course.agreement, proposal.agreement)

    def _confirm(self, found: tuple[Proposal, list[str]]) -> None:
        (proposal, changes), coordinated = found, self._coordinated
        amend = partial(combine, self.shell, coordinated.id, partial(coordinated.amend, proposal), self.forget)
        listing = read_only_text("The changes", "\n".join(changes), 8)
        title = f"Send version {proposal.agreement.version}?"
        words = "Each site reads these changes, and accepts again."
        self.shell.ask(title, words, {"Amend the study": amend}, field("The changes", listing), stays=False)
