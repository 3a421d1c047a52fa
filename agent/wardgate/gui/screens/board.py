"""One study at its coordinator: the sites, exchange by exchange."""

from datetime import date, timedelta
from functools import partial

from wardgate.display.outcomes import COUNTS_AGAIN, SET_ASIDE, when
from wardgate.gui.kit.controls import Button, links
from wardgate.gui.kit.layout import GAP, TIGHT, WIDE, Part, column, panel, row, stretch
from wardgate.gui.kit.table import TableView
from wardgate.gui.kit.text import MARKS, badge, marked, text
from wardgate.gui.screen import Screen
from wardgate.gui.screens.home import next_button, role_words, state_badge, warnings
from wardgate.gui.screens.page import open_page
from wardgate.gui.screens.roster import code_in_lines
from wardgate.gui.shell import Shell
from wardgate.gui.transfers import import_folder
from wardgate.report.html import report_page
from wardgate.rounds import acceptance
from wardgate.rounds.overview import awaited_words
from wardgate.rounds.stages import ACTIONS, SiteLine, Status
from wardgate.transport.due_dates import due_date, due_words, set_due_date
from wardgate.transport.reminders import write_reminder
from wardgate_gate.errors import Refusal
from wardgate_gate.words import counted

_TONES = {"replied": "good", "took part": "good", "owes a reply": "warn", "declined": "bad", "withdrew": "bad"}
_OTHERS = {"amend": "Amend…", "export": "Export again", "advance": "Go on without late sites…", "report": "Report"}


def open_board(shell: Shell, study: str) -> None:
    coordinated = shell.workspace.coordinated(study)
    shell.load(
        lambda: (coordinated.status(), coordinated.course.tasks, due_date(coordinated)),
        lambda found: Board(shell, *found),
    )


def _state(state: str) -> str:
    return marked(state.capitalize(), _TONES.get(state, "quiet"))


class Board(Screen):
    def __init__(self, shell: Shell, status: Status, exchanges: tuple[int, ...], due: date | None) -> None:
        super().__init__(shell, status.title, lead=role_words(status), back=shell.go.home)
        self.status, self._coordinated = status, shell.workspace.coordinated(status.study)
        self._sites = sorted(status.sites, key=lambda site: site.state != "owes a reply")
        self._due, self._is_waiting = due, any(site.state == "owes a reply" for site in status.sites)
        self._has_totals = any(site.in_totals for site in status.sites)
        totals = ["In the totals"] if self._has_totals else []
        self._table = TableView(
            "Sites by exchange",
            ("Site", "State", *totals, "Since", "Last bundle", *(f"Exchange {number}" for number in exchanges)),
            [self._row(site, exchanges) for site in self._sites],
            tones={_state(state): tone for state, tone in _TONES.items()} | {MARKS["good"]: "good"},
            chosen=lambda index: self._follow_choice(self._sites[index]),
        )
        self._aside = Button("Set the site aside", self._toggle_aside, "link")
        self._aside.setEnabled(False)
        self.body(self._summary(exchanges), *warnings(status), *self._ways_on(), self._table, *self._links())
        others = [action for action in _OTHERS if status.allows(action) and action != status.next]
        buttons = (Button(_OTHERS[action], partial(shell.go.act, action, status)) for action in others)
        self.bar(*buttons, None, *next_button(shell, status))

    def _summary(self, exchanges: tuple[int, ...]) -> Part:
        status, badges = self.status, [state_badge(self.status)]
        progress = counted(len(exchanges), "exchange") if status.allows("report") else f"Exchange {status.exchange}"
        said = [progress, f"Version {status.version}", f"Bundle {status.code}"]
        if status.allows("advance"):
            replied = sum(site.state == "replied" for site in self._sites)
            said.append(f"{replied} of {len(self._sites)} sites have replied")
        if self._due and self._is_waiting:
            badges.append(badge(due_words(self._due), "bad" if self._due < date.today() else "quiet"))
        duplicate = Button("Duplicate this study", lambda: self.shell.go.duplicate(status), "link")
        return row(*badges, stretch(text("  ·  ".join(said), "soft")), duplicate, gap=WIDE)

    def _ways_on(self) -> list[Part]:
        """The coordinator's choices while a member's part of the totals is missing."""
        status = self.status
        if not status.ways_on:
            return []
        ways = column(text(awaited_words(status), "strong"), *map(text, status.ways_on), gap=TIGHT)
        decide = Button("Stop waiting…", lambda: self.shell.go.act("advance", status))
        return [panel(row(stretch(ways), decide, margins=(GAP + 2, GAP)), "info")]

    def _links(self) -> list[Part]:
        if not self.status.allows("set-aside"):
            return []
        steps = {"Interim results": self._interim, "Roster code": self._show_code, "After a restore…": self._ask_again}
        chasing = {"Set a due date…": self._set_due, "Draft a reminder…": self._remind} if self._is_waiting else {}
        replies = Button("Import a folder of replies…", lambda: import_folder(self.shell), "link")
        return [row(*links(chasing), self._aside, *links(steps), None, replies, gap=WIDE)]

    def _row(self, site: SiteLine, exchanges: tuple[int, ...]) -> tuple[str, ...]:
        replies = (MARKS["good" if number in site.replied else "quiet"] for number in exchanges)
        in_totals = ["Yes" if site.in_totals else "No"] if self._has_totals else []
        return (site.site, _state(self.status.state_of(site)), *in_totals, when(site.since), site.code, *replies)

    def _follow_choice(self, site: SiteLine) -> None:
        self._aside.reword("Wait for the site again" if site.state == "set aside" else "Set the site aside")
        self._aside.setEnabled(site.state in ("set aside", "owes a reply", "replied"))

    def _back(self) -> None:
        self.shell.go.study(self.status)

    def _toggle_aside(self) -> None:
        site = self._sites[self._table.current]
        aside = site.state != "set aside"
        done = (SET_ASIDE if aside else COUNTS_AGAIN).format(site.site)
        self.shell.do("Recording", lambda: self._coordinated.set_aside(site.site, aside=aside), done, self._back)

    def _set_due(self) -> None:
        def save(day: str) -> None:
            self.shell.do("Saving", lambda: set_due_date(self._coordinated, day), then=self._back)

        words = "Email drafts and reminders state it. Nothing happens by itself once it has passed."
        hint, day = "As year-month-day. Leave it empty for none.", self._due or date.today() + timedelta(days=7)
        self.shell.ask_text("When are the replies due?", words, "Save", save, "Due by", hint, str(day))

    def _show_code(self) -> None:
        def show(code: str) -> None:
            words = f"Sites that have not confirmed a roster file need it to join the totals. {acceptance.READ_OUT}"
            self.shell.ask("This study's roster code", words, {"Done": None}, text(code_in_lines(code), "code"))

        self.shell.work("Opening", lambda: self._coordinated.roster_code, show)

    def _ask_again(self) -> None:
        shell, coordinated = self.shell, self._coordinated

        def send(after: str) -> None:
            if not after.strip().isdecimal():
                raise Refusal("Give the exchange as a whole number, such as 3.")
            shell.do(
                "Sealing the task",
                lambda: coordinated.ask_again(int(after)),
                then=lambda: shell.go.proceed(coordinated.id),
            )

        words = (
            "This is for a workspace that was restored from an older backup. Every site must answer again, and one "
            "that had answered a different task counts this as a repeat, after which no total is exact."
        )
        title, hint = f"{ACTIONS['ask-again']}?", "The one that the refused reply, or the site, names."
        shell.ask_text(title, words, "Ask again", send, "After exchange", hint, str(self.status.exchange))

    def _remind(self) -> None:
        write = partial(write_reminder, self._coordinated)
        self.shell.save_in("Choose a folder for the draft", write, "{}", "Drafting the reminder")

    def _interim(self) -> None:
        open_page(self.shell, lambda: report_page(self._coordinated.interim_results(self.worker.progress)), self._back)
