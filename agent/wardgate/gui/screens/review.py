"""The review: one page to decide from, and each item's values one click away."""

from functools import partial

from PySide6.QtWidgets import QTabWidget

from wardgate import papers
from wardgate.display.blocks import Block, Text
from wardgate.display.wording import labeller, listed, sentence
from wardgate.gui.kit.blocks import Blocks
from wardgate.gui.kit.controls import Button
from wardgate.gui.kit.layout import GAP, WIDE, Holder, Part, column, panel, row, scrolling, stretch, tabs
from wardgate.gui.kit.pages import PageView
from wardgate.gui.kit.table import TableView
from wardgate.gui.kit.text import badge, marked, text
from wardgate.gui.remembered import recall, remembering
from wardgate.gui.screen import Screen
from wardgate.gui.screens.page import save_button
from wardgate.gui.shell import Shell
from wardgate.report.preparation import account_table
from wardgate.report.release import item_values, state_of
from wardgate.report.release_overview import is_total
from wardgate.report.values import PRECISION
from wardgate.rounds.site import SiteStudy
from wardgate.rounds.stages import Status
from wardgate_gate.findings import Finding, reason_for
from wardgate_gate.release.review import Decision, Item
from wardgate_gate.words import counted

_TONES = {
    "Blocked": "bad",
    "Held": "warn",
    "Held back": "warn",
    "Leaves by exception": "warn",
    "Leaves readable": "good",
    "Leaves masked": "good",
    "Too few patients": "quiet",
    "Stays": "quiet",
}
_ORDER = ("Blocked", "Held", "Readable", "Masked", "Too few patients")
_FLOW = "The flow of patients"


class PendingReview:
    """A reply that waits for review, with the reviewer's choices so far."""

    def __init__(self, site: SiteStudy) -> None:
        self.review, approval = site.review(), site.workspace.desk.approval(site.id)
        unfinished = (recall(site.workspace, _key(site)) or {}).get(self.review.hash, {})
        self.decision = approval.decision if approval else Decision(**unfinished)
        self.status, self.study = site.status(), site.agreement.study
        self.page = papers.review_page(site, self.review, self.decision)


def open_review(shell: Shell, status: Status) -> None:
    shell.load(lambda: PendingReview(shell.workspace.site(status.study)), lambda pending: ReviewScreen(shell, pending))


def _key(site: SiteStudy) -> str:
    """Of a decision that is not yet approved. Each reviewer has their own, since it is recorded in their name."""
    return f"decision/{site.id}/{site.workspace.store.person}"


def _finding(finding: Finding) -> Part:
    look = {"blocked": "failure", "held": "problem", "passes": "info"}[finding.verdict]
    remedy = text(f"What to do: {finding.remedy}", "soft")
    return panel(column(text(finding.reveals), remedy, gap=2, margins=(GAP, GAP)), look)


class ReviewScreen(Screen):
    def __init__(self, shell: Shell, pending: PendingReview) -> None:
        status, review = pending.status, pending.review
        kind = f"Review what would leave in exchange {review.exchange}"
        super().__init__(shell, status.title, kind=kind, back=lambda: shell.go.study(status))
        self._site, self._review = shell.workspace.site(status.study), review
        self._items = sorted(review.items, key=lambda item: _ORDER.index(state_of(item)))
        self._variables = pending.study.gate_variables()
        self._detail, self._outcome = Holder(), text("")
        self._summary, self._summarised = Holder(PageView(self.worker, pending.page)), pending.decision
        self._approval = self.primary("", self._approve)
        tones = {marked(words, tone): tone for words, tone in _TONES.items() if tone != "quiet"}
        self._list = TableView("Items", ("Item", "What happens"), tones=tones, chosen=self._show)
        items = panel(row(stretch(self._list, 5), stretch(self._detail, 6), gap=WIDE))
        self._tabs: QTabWidget = tabs("Review", {"Summary": self._summary, "Every item and value": items})
        self._tabs.currentChanged.connect(lambda _: self._summarise())
        self.body(self._tabs)
        self.bar(
            save_button(shell, "Review", lambda: papers.review_page(self._site, review, self._decision, True)),
            stretch(self._outcome),
            Button("Reject…", lambda: shell.go.act("reject", status)),
            self._approval,
        )
        self._apply(pending.decision)
        self._list.choose(0)

    def _apply(self, decision: Decision) -> None:
        """The gate refuses a decision that it would not approve, and then nothing here changes."""
        self._leaving = {item.name: item for item in self._review.leaving(decision)}
        self._decision, content = decision, self._review.content(decision)
        states = [*map(self._state, self._items), "Leaves readable" if content.cohort else "Stays"]
        names = [*(f"{item.analysis}: {item.purpose}" for item in self._items), _FLOW]
        self._list.show_rows([(name, marked(state, _TONES[state])) for name, state in zip(names, states, strict=True)])
        outcome = f"{len(self._leaving):,} of {counted(len(self._items), 'item')} will leave."
        sitting_out = [name for name, reply in content.analyses.items() if reply.sits_out]
        if sitting_out:
            outcome += f" Nothing leaves for {', '.join(sitting_out)}."
        self._outcome.setText(outcome)
        kept = any(item.name not in self._leaving and state_of(item) != "Too few patients" for item in self._items)
        some = "Approve and release the rest" if kept else "Approve and release"
        self._approval.reword(some if self._leaving else "Approve a reply with no figures")

    def _decide(self, **changes: object) -> None:
        self._apply(self._decision.replace(**changes))
        unfinished = {self._review.hash: self._decision.model_dump()}
        self.worker.store(remembering(self.shell.workspace, _key(self._site), unfinished))
        self._list.setFocus()
        self._show(self._list.current)

    def _state(self, item: Item) -> str:
        """A key of _TONES."""
        state = state_of(item)
        if item.name in self._leaving:
            return "Leaves by exception" if state == "Held" else f"Leaves {state.lower()}"
        return "Held back" if state in ("Readable", "Masked") else state

    def _show(self, index: int) -> None:
        if index == len(self._items):
            table = Blocks(self.worker, [account_table(self._review.cohort)])
            self._detail.hold(scrolling(text(_FLOW, "heading"), text("It goes with any other item."), table, gap=GAP))
            return
        item, shown = self._items[index], Holder()
        state = row(badge(self._state(item), _TONES[self._state(item)]), stretch(text(self._why(item))))
        in_words = [text(labeller(self._variables)(item.output.in_words()))] if item.output else []
        heading = text(sentence(item.purpose), "heading")
        parts: list[Part] = [heading, *in_words, state, *map(_finding, item.findings), self._choices(item), shown]
        self._detail.hold(scrolling(*parts, gap=GAP))

        def every_value() -> list[Block]:
            return [*item_values(item, self._review, self._variables), Text(text=PRECISION, tone="note")]

        if item.output:
            self.worker.prepare(shown, every_value, lambda blocks: shown.hold(Blocks(self.worker, blocks)))

    def _why(self, item: Item) -> str:
        if not item.output or item.verdict == "blocked":
            final = " No setting or exception releases it." if state_of(item) == "Blocked" else ""
            return f"It stays here, because {reason_for(item.rule)}.{final}"
        if item.name in self._leaving:
            if item.name in self._decision.exceptions:
                return f"Your reason: {self._decision.exceptions[item.name]}"
            return "Only the network's total can be read." if is_total(item.output) else "Under this site's name."
        sharing = [other.analysis for other in self._leaving.values() if other.draft == item.draft]
        if sharing:
            return f"The same figures still leave for {listed(dict.fromkeys(sharing))}. Hold them back there too."
        words = "It stays here, unless you record an exception." if state_of(item) == "Held" else "It stays here."
        return f"{words} Without it, this total opens for nobody." if is_total(item.output) else words

    def _choices(self, item: Item) -> Part:
        decision, buttons = self._decision, []
        if item.name in decision.exceptions:
            others = {name: reason for name, reason in decision.exceptions.items() if name != item.name}
            buttons.append(Button("Take the exception back", lambda: self._decide(exceptions=others)))
        elif item.output and item.verdict == "held":
            buttons.append(Button("Record an exception…", lambda: self._ask_for_exception(item)))
        elif item.output and item.verdict == "passes" and item.analysis not in decision.hold_back:
            buttons.append(self._hold_back(item.name, "Hold it back", "Let it leave"))
        whole = self._hold_back(item.analysis, "Hold back its whole analysis", "Let its analysis leave")
        return row(*buttons, whole, None)

    def _hold_back(self, name: str, to_hold: str, to_free: str) -> Button:
        held = self._decision.hold_back
        toggled = tuple(other for other in held if other != name) if name in held else (*held, name)
        return Button(to_free if name in held else to_hold, lambda: self._decide(hold_back=toggled))

    def _ask_for_exception(self, item: Item) -> None:
        def record(reason: str) -> None:
            self._decide(exceptions=self._decision.exceptions | {item.name: reason})

        title = "Release it, although the gate holds it?"
        words = " ".join(finding.reveals for finding in item.findings if finding.verdict == "held")
        hint = "It goes into the ledger under your name, so put no patient's values in it."
        self.shell.ask_text(title, words, "Record the exception", record, "Reason", hint)

    def _summarise(self) -> None:
        """Bring the summary up to date with the decision, once it is in sight."""
        if self._tabs.currentWidget() is self._summary and self._summarised != self._decision:
            decision = self._summarised = self._decision
            place = stretch(Holder())
            self._summary.hold(place)
            job = partial(papers.review_page, self._site, self._review, decision)
            self.worker.prepare(place, job, lambda page: self._summary.hold(PageView(self.worker, page)))

    def _approve(self) -> None:
        shell, site, decision = self.shell, self._site, self._decision

        def approve() -> None:
            site.approve(self._review, decision)
            site.release()

        shell.do("Sealing the reply", approve, then=lambda: shell.go.proceed(site.id))
