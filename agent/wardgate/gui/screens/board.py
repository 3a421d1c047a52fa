"""One study at its coordinator: the sites, exchange by exchange."""

from collections.abc import Callable
from datetime import date, timedelta
from functools import partial
from pathlib import Path

from wardgate import acceptance
from wardgate.correspondence.due_dates import due_date, due_words, set_due_date
from wardgate.correspondence.reminders import write_reminder
from wardgate.gui.kit.controls import Button, field
from wardgate.gui.kit.controls import line as line_edit
from wardgate.gui.kit.layout import GAP, TIGHT, WIDE, column, panel, row, wide
from wardgate.gui.kit.paths import choose_folder
from wardgate.gui.kit.table import TableView
from wardgate.gui.kit.text import MARKS, badge, marked, text
from wardgate.gui.screen import Screen
from wardgate.gui.screens.home import next_button, role_words, state_badge, warnings
from wardgate.gui.screens.page import open_page
from wardgate.gui.screens.roster import code_in_lines
from wardgate.gui.shell import Shell
from wardgate.gui.transfers import Transfers
from wardgate.gui.wording import when
from wardgate.gui.work import Answers
from wardgate.overview import awaited_words
from wardgate.report.html import report_page
from wardgate.rounds.combining import ExchangeOffered
from wardgate.rounds.coordinator import SitesLate, TotalsStopped
from wardgate.rounds.stages import ACTIONS, SiteLine, Status
from wardgate_gate.errors import Refusal
from wardgate_gate.words import counted

_TONES = {"replied": "good", "took part": "good", "owes a reply": "warn", "declined": "bad", "withdrew": "bad"}
_OTHERS = {"amend": "Amend…", "export": "Export again", "advance": "Go on without late sites…", "report": "Report"}


def open_board(shell: Shell, study: str) -> None:
    centre = shell.workspace.coordinated(study)
    shell.load(lambda: (centre.status(), centre.course.tasks, due_date(centre)), lambda found: Board(shell, *found))


def combine(
    shell: Shell,
    study: str,
    step: Callable[..., object],
    then: Callable[[], object] | None = None,
    *,
    may_conclude: bool = False,
) -> None:
    """Advance or amend, and put to the coordinator each choice that this calls for."""

    def done(_: object) -> None:
        if then:
            then()
        shell.go.proceed(study)

    def attempt(**chosen: bool) -> None:
        def late(refusal: SitesLate) -> None:
            words = f"{refusal} They can answer any later task, and still get the results."
            shell.ask("Go on without the late sites?", words, {"Go on": lambda: attempt(**chosen, without_late=True)})

        def stopped(refusal: TotalsStopped) -> None:
            answers: dict[str, Callable[[], object]] = {
                "Go on without them": lambda: attempt(**chosen | {"without_late": True}),
                **({"Conclude now": lambda: attempt(**chosen, conclude_early=True)} if may_conclude else {}),
                "Wait": lambda: None,
            }
            shell.ask("The totals cannot open yet", str(refusal).replace(" You can ", "\n\nYou can "), answers)

        def offered(refusal: ExchangeOffered) -> None:
            answers: dict[str, Callable[[], object]] = {
                "Finish it now": lambda: attempt(**chosen, extra_exchange=False),
                "Ask for one more": lambda: attempt(**chosen, extra_exchange=True),
            }
            shell.ask("One more exchange?", str(refusal), answers)

        questions: Answers = {TotalsStopped: stopped, SitesLate: late, ExchangeOffered: offered}
        shell.work("Combining the replies", lambda: step(progress=shell.worker.progress, **chosen), done, questions)

    attempt()


def _state(state: str) -> str:
    return marked(state.capitalize(), _TONES.get(state, "quiet"))


class Board(Screen):
    def __init__(self, shell: Shell, status: Status, exchanges: tuple[int, ...], due: date | None) -> None:
        super().__init__(shell, status.title, lead=role_words(status), back=shell.go.home)
        self.status, self._centre = status, shell.workspace.coordinated(status.study)
        self._sites = sorted(status.sites, key=lambda line: line.state != "owes a reply")
        self._has_totals = any(line.in_totals for line in status.sites)
        totals = ["In the totals"] if self._has_totals else []
        self._table = TableView(
            "Sites by exchange",
            ("Site", "State", *totals, "Since", "Last bundle", *(f"Exchange {number}" for number in exchanges)),
            [self._row(line, exchanges) for line in self._sites],
            tones={_state(state): tone for state, tone in _TONES.items()} | {MARKS["good"]: "good"},
            chosen=lambda at: self._offer(self._sites[at]),
            fills=True,
        )
        replied = sum(line.state == "replied" for line in self._sites)
        said = [f"Exchange {status.exchange}", f"Version {status.version}", f"Bundle {status.code}"]
        said += [f"{replied} of {len(self._sites)} sites have replied"] if status.allows("advance") else []
        if status.allows("report"):
            said[0] = counted(len(exchanges), "exchange")
        owed = any(line.state == "owes a reply" for line in self._sites)
        deadline = [badge(due_words(due), "bad" if due < date.today() else "quiet")] if due and owed else []
        duplicate = Button("Duplicate this study", lambda: shell.go.duplicate(status), "link")
        summary = row(state_badge(status), *deadline, wide(text("  ·  ".join(said), "soft")), duplicate, gap=WIDE)
        chasing = [
            Button("Set a due date…", lambda: self._set_due(due), "link"),
            Button(
                "Draft a reminder…", lambda: choose_folder(self, "Choose a folder for the draft", self._remind), "link"
            ),
        ]
        self._aside = Button("Set the site aside", self._toggle_aside, "link")
        self._aside.setEnabled(False)
        under_way = [
            *(chasing if owed else []),
            self._aside,
            Button("Interim results", self._interim, "link"),
            Button("Roster code", self._show_code, "link"),
            Button("Ask again…", self._ask_again, "link"),
            None,
            Button("Import a folder of replies…", Transfers(shell).import_folder, "link"),
        ]
        below = [row(*under_way, gap=WIDE)] if status.allows("set-aside") else []
        ways = [text(awaited_words(status), "strong"), *(text(way) for way in status.ways_on)]
        waiting = [panel(column(*ways, gap=TIGHT, margins=(GAP + 2, GAP)), "info")] if status.ways_on else []
        self.body(summary, *warnings(status), *waiting, self._table, *below)
        others = [self._other(action) for action in _OTHERS if status.allows(action) and action != status.next]
        self.bar(*others, None, *next_button(shell, status))

    def _row(self, line: SiteLine, exchanges: tuple[int, ...]) -> tuple[str, ...]:
        replies = (MARKS["good" if number in line.replied else "quiet"] for number in exchanges)
        in_totals = ["Yes" if line.in_totals else "No"] if self._has_totals else []
        return (line.site, _state(self.status.state_of(line)), *in_totals, when(line.since), line.code, *replies)

    def _other(self, action: str) -> Button:
        return Button(_OTHERS[action], lambda: self.shell.go.act(action, self.status))

    def _offer(self, line: SiteLine) -> None:
        self._aside.reword("Wait for the site again" if line.state == "set aside" else "Set the site aside")
        self._aside.setEnabled(line.state in ("set aside", "owes a reply", "replied"))

    def _back(self) -> None:
        self.shell.go.study(self.status)

    def _toggle_aside(self) -> None:
        line = self._sites[self._table.current]
        aside = line.state != "set aside"
        done = "is set aside until its next reply. It still gets the results." if aside else "counts again."
        self.shell.do(
            "Recording", lambda: self._centre.set_aside(line.site, aside=aside), f"{line.site} {done}", self._back
        )

    def _set_due(self, due: date | None) -> None:
        typed = line_edit(str(due or date.today() + timedelta(days=7)))

        def save() -> None:
            day = typed.text()
            self.shell.work("Saving", lambda: set_due_date(self._centre, day), lambda _: self._back())

        words = "Email drafts and reminders state it. Nothing happens by itself once it has passed."
        hint = "As year-month-day. Leave it empty for none."
        self.shell.ask("When are the replies due?", words, {"Save": save}, field("Due by", typed, hint))

    def _show_code(self) -> None:
        def show(code: str) -> None:
            words = f"Sites that have not confirmed a roster file need it to join the totals. {acceptance.READ_OUT}"
            self.shell.ask("This study's roster code", words, {"Done": lambda: None}, text(code_in_lines(code), "code"))

        self.shell.work("Opening", lambda: self._centre.roster_code, show)

    def _ask_again(self) -> None:
        typed = line_edit(str(self.status.exchange))

        def send() -> None:
            if not (after := typed.text().strip()).isdecimal():
                raise Refusal("Give the exchange as a whole number, such as 3.")
            go_on = partial(self.shell.go.proceed, self.status.study)
            self.shell.work("Sealing the task", lambda: self._centre.ask_again(int(after)), lambda _: go_on())

        words = (
            "This is for a workspace that was restored from an older backup. Every site must answer again, and one "
            "that had answered a different task counts this as a repeat, after which no total is exact."
        )
        hint = "The one that the refused reply, or the site, names."
        self.shell.ask(f"{ACTIONS['ask-again']}?", words, {"Ask again": send}, field("After exchange", typed, hint))

    def _remind(self, folder: Path) -> None:
        self.shell.do("Drafting the reminder", lambda: write_reminder(self._centre, folder), "{}", self._back)

    def _interim(self) -> None:
        open_page(self.shell, lambda: report_page(self._centre.interim_results(self.worker.progress)), self._back)
