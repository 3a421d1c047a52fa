"""A new study, from its first variable to the invitation."""

from collections.abc import Callable
from functools import partial
from itertools import chain, count
from pathlib import Path

from PySide6.QtWidgets import QWidget

from wardgate import papers
from wardgate.display.wording import listed
from wardgate.gui.designer.analyses import Analyses
from wardgate.gui.designer.cohort import cohort_page
from wardgate.gui.designer.draft import Catalogue, StudyDraft, tables_of
from wardgate.gui.designer.mistakes import Mistake, locate
from wardgate.gui.designer.questions import QUESTIONS, question_cards
from wardgate.gui.designer.screen import NEW, Designer, open_draft
from wardgate.gui.designer.sites import SitesPage, totals_warning
from wardgate.gui.designer.trying import ForecastScreen, RehearsalScreen
from wardgate.gui.designer.variables import choose_table, code_warning, draft_from, variables_page
from wardgate.gui.kit.controls import Button
from wardgate.gui.kit.layout import GAP, WIDE, row, scrolling, stretch
from wardgate.gui.kit.text import action_card, text
from wardgate.gui.screen import Screen
from wardgate.gui.screens.page import open_page
from wardgate.gui.shell import Shell
from wardgate.progress import Cancelled
from wardgate.study.dictionary import write_dictionary
from wardgate.study.limits import policy_notes
from wardgate.study.schema import Study
from wardgate_gate.errors import Refusal
from wardgate_gate.words import counted


def open_designer(shell: Shell, path: Path | None = None, tab: str = "") -> None:
    if not path:
        open_draft(shell, NEW, StudyDraft, partial(NewStudy, shell, tab=tab))
    elif isinstance(shell.current, Designer):
        shell.current.open_file(path)
    else:
        open_draft(shell, NEW, StudyDraft, lambda *found: NewStudy(shell, *found).open_file(path))


def duplicate_study(shell: Shell, study: str) -> None:
    """A new study, with the design and the roster of one that is coordinated here."""

    def copy() -> StudyDraft:
        coordinated = shell.workspace.coordinated(study)
        tables, sites = (
            tables_of(coordinated.course.agreement.study),
            [line.site for line in coordinated.status().sites],
        )
        return StudyDraft(tables | {"title": f"Copy of {tables['title']}"}, sites)

    open_draft(shell, NEW, StudyDraft, lambda *found: NewStudy(shell, *found).replace_with("Copying the study", copy))


class NewStudy(Designer):
    place = "Design a study"

    def __init__(self, shell: Shell, draft: StudyDraft, catalogue: Catalogue, tab: str = "") -> None:
        super().__init__(shell, self.place)
        pages: dict[str, Callable[[], QWidget]] = {
            "Question": self._question_page,
            "Study": self.study_page,
            "Variables": lambda: variables_page(self),
            "Cohort": lambda: cohort_page(self),
            "Analyses": lambda: Analyses(self),
            "Sites": lambda: SitesPage(self),
            "Try it": self._trial_page,
        }
        self._order = list(pages)
        is_resumed = draft.table("variables") and not shell.sample
        self.build(draft, catalogue, pages, tab or ("Study" if is_resumed else "Question"))

    def tab_shown(self) -> None:
        def passed(study: Study) -> None:
            self.show_tab(self.tab)
            warnings = [*code_warning(self), *policy_notes(study)]
            self.shell.banner.say(" ".join(["The study is complete.", *warnings]), "problem" if warnings else "done")

        index = self._order.index(self.tab)
        back = Button("‹ Back", lambda: self.show_tab(self._order[index - 1]), name="Back")
        back.setEnabled(index > 0)
        left = [self.save_button(), Button("Check the study", lambda: self.checking(self._checked, passed))]
        if self.tab == "Sites":
            left.append(Button("Invite the sites…", self._invite))
        if self.tab == self._order[-1]:
            onward = Button("Invite the sites…", self._invite, "primary")
        else:
            onward = Button("Next ›", self._next, "primary", name="Next")
        self.bar(*left, None, back, onward)

    def _next(self) -> None:
        """Only this tab's mistakes stand in the way. The tabs themselves never do."""
        tab = self.tab

        def check() -> list[Mistake]:
            try:
                if tab == "Analyses":
                    self._checked()
                else:
                    self.draft.study(unfinished=True)
            except Cancelled:
                raise
            except Refusal as refusal:
                return [mistake for mistake in locate(str(refusal), self.draft.tables) if mistake.tab == tab]
            return []

        def go_on(found: list[Mistake]) -> None:
            if found:
                self.show_mistakes(found)
            else:
                self.mistakes.clear()
                self.show_tab(self._order[self._order.index(tab) + 1])

        self.shell.work("Checking", check, go_on)

    def take_file(self, path: Path) -> bool:
        if self.tab not in ("Question", "Variables"):
            return False
        draft_from(self, path)
        return True

    def _question_page(self) -> QWidget:
        others = row(
            stretch(text("What do you want to find out? A study can ask several of these.", "strong")),
            Button("Open a study file…", self.choose_study_file, "link"),
            Button("Draft from a table…", lambda: choose_table(self), "link"),
            Button("Start an empty study", lambda: self.replace_with("Opening", StudyDraft), "link"),
            gap=WIDE,
        )
        return scrolling(others, question_cards(self.catalogue.methods, self._add_analysis), gap=GAP)

    def _add_analysis(self, method: str) -> None:
        about, taken = self.catalogue.methods[method], self.draft.table("analyses")
        stem = QUESTIONS[about.question].analysis if about.question else method
        name = next(name for name in chain([stem], (f"{stem} {n}" for n in count(2))) if name not in taken)
        self.draft.add_analysis(name, method, about)
        self.chosen["Analyses"] = name
        self.keep()
        self.show_tab("Analyses" if self.draft.table("variables") else "Study")
        self.shell.banner.say(f"Added the analysis “{name}”. You choose its variables under Analyses.", "info")

    def _trial_page(self) -> QWidget:
        shell, back = self.shell, lambda: open_designer(self.shell, tab="Try it")

        def open_screen(make: Callable[..., Screen], *more: object) -> None:
            plugins = self.catalogue.plugins
            self.checking(self._checked, lambda study: shell.show_screen(make(shell, study, plugins, back, *more)))

        def ethics() -> None:
            open_page(shell, lambda: papers.ethics_page(shell.workspace, self.draft.study(), self._roster()), back)

        dictionary = partial(self.save_as, "Save the dictionary", "dictionary.csv", write_dictionary)
        offers = {
            "Forecast": (
                "From each site's expected size: which totals would be exact, and what would be withheld.",
                Button("Make a forecast", lambda: open_screen(ForecastScreen, self.draft)),
            ),
            "Rehearsal": (
                "Play the whole study on this computer, under the real privacy rules, from a table of your own.",
                Button("Rehearse", lambda: open_screen(RehearsalScreen)),
            ),
            "Ethics pack": (
                "The question, the variables, all that would leave a site, and the privacy rules.",
                Button("Show the ethics pack", ethics),
            ),
            "Data dictionary": (
                "For whoever exports the data at each site.",
                Button("Save the dictionary…", dictionary),
            ),
        }
        return scrolling(*(action_card(title, *offer) for title, offer in offers.items()), gap=GAP + 2)

    def _roster(self) -> set[str]:
        """The ticked sites, or until there are any, enough to plan with."""
        return set(self.draft.sites) or self.draft.study().named_sites() | {"Site A", "Site B", "Site C"}

    def _checked(self) -> Study:
        """The study, if it is valid and each of its methods accepts it. Otherwise this refuses."""
        study = self.draft.study()
        self.shell.workspace.methods.plan(study, study.design(self._roster()))
        return study

    def _invite(self) -> None:
        shell, sites = self.shell, sorted(self.draft.sites)

        def invite(study: Study) -> None:
            shell.work("Sealing the invitation", lambda: shell.workspace.invite(study, sites).id, invited)

        def invited(study: str) -> None:
            self.forget()
            shell.go.proceed(study)

        def ask(study: Study) -> None:
            words = f"{listed(sites, 8)}. After this, the variables, eligibility and split can no longer change."
            words = " ".join([words, *totals_warning(self), *code_warning(self), *policy_notes(study)])
            shell.ask(f"Invite {counted(len(sites), 'site')}?", words, {"Invite": lambda: invite(study)})

        if sites:
            self.checking(self._checked, ask)
        else:
            self.show_tab("Sites")
            shell.banner.say("No site is ticked yet. Tick those to invite.", "problem")
