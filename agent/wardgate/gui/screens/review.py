"""The review: each item in words, its verdict, and the exact values that would leave."""

from collections import Counter
from dataclasses import dataclass

from PySide6.QtWidgets import QTabWidget

from wardgate import papers
from wardgate.blocks import Block, Text
from wardgate.gui.kit.blocks import Blocks, PageView
from wardgate.gui.kit.controls import Button, field, line
from wardgate.gui.kit.layout import GAP, WIDE, Holder, Part, column, panel, row, scrolling, tabs, wide
from wardgate.gui.kit.table import TableView
from wardgate.gui.kit.text import badge, marked, text
from wardgate.gui.remembered import recall, remembering
from wardgate.gui.screen import Screen
from wardgate.gui.screens.page import save_button
from wardgate.gui.shell import Shell
from wardgate.report.release import account_table
from wardgate.report.values import PRECISION, values
from wardgate.rounds.site import SiteStudy
from wardgate.rounds.stages import Status
from wardgate.study.schema import Study
from wardgate_gate.findings import reason_for
from wardgate_gate.release.review import Decision, Item, Review
from wardgate_gate.words import counted

_TONES = {"Blocked": "bad", "Held": "warn", "Passes": "good", "Not drafted": "quiet"}  # in the order of the list
_COHORT = "The cohort's size, and how it was prepared"


@dataclass(frozen=True)
class Pending:
    status: Status
    study: Study
    review: Review
    decision: Decision


def open_review(shell: Shell, status: Status) -> None:
    workspace, site = shell.workspace, shell.workspace.site(status.study)

    def load() -> Pending:
        review, approval = site.review(), workspace.desk.approval(site.id)
        unfinished = (recall(workspace, _key(site)) or {}).get(review.hash, {})
        decision = approval.decision if approval else Decision(**unfinished)
        return Pending(site.status(), site.agreement.study, review, decision)

    shell.load(load, lambda pending: ReviewScreen(shell, pending))


def _key(site: SiteStudy) -> str:
    """Of a decision that is not yet approved. Each reviewer has their own, since it is recorded in their name."""
    return f"decision/{site.id}/{site.workspace.store.person}"


def _verdict(item: Item) -> str:
    return "Not drafted" if item.skipped else item.verdict.capitalize()


class ReviewScreen(Screen):
    def __init__(self, shell: Shell, pending: Pending) -> None:
        status, review = pending.status, pending.review
        kind = f"Review what would leave in exchange {review.exchange}"
        super().__init__(shell, status.title, kind=kind, back=lambda: shell.go.study(status))
        self._pending, self._site, self._review = pending, shell.workspace.site(status.study), review
        self._items = sorted(review.items, key=lambda item: list(_TONES).index(_verdict(item)))
        self._detail, self._summary, self._outcome = Holder(), Holder(), text("")
        self._approval = self.primary("", self._approve)
        tones = {marked(verdict, tone): tone for verdict, tone in _TONES.items() if tone != "quiet"}
        self._list = TableView("Items", ("Item", "Verdict", "Fate"), tones=tones, chosen=self._show, fills=True)
        tally = Counter(map(_verdict, self._items))
        badges = [badge(f"{verdict}: {tally[verdict]:,}", tone) for verdict, tone in _TONES.items() if tally[verdict]]
        items = panel(row(wide(self._list), wide(self._detail), gap=WIDE))
        self._tabs: QTabWidget = tabs("Review", {"Item by item": items, "Summary": self._summary})
        self._tabs.setCornerWidget(panel(row(*badges, gap=GAP - 4, margins=(0, 4))))
        self._tabs.currentChanged.connect(lambda _: self._summarise())
        self.body(self._tabs)
        self.bar(
            save_button(shell, "Review", lambda: papers.review_page(self._site, review, self._decision, True)),
            wide(self._outcome),
            Button("Reject…", lambda: shell.go.act("reject", status)),
            self._approval,
        )
        self._take(pending.decision)
        self._list.choose(0)

    def _take(self, decision: Decision) -> None:
        """The gate refuses a decision that it would not approve, and then nothing here changes."""
        self._leaving = {item.name for item in self._review.leaving(decision)}
        self._decision = decision
        rows = [
            (f"{item.analysis}: {item.purpose}", marked(verdict := _verdict(item), _TONES[verdict]), self._fate(item))
            for item in self._items
        ]
        self._list.show_rows([*rows, (_COHORT, marked("Passes", "good"), "Leaves" if self._leaving else "Stays")])
        outcome = (
            f"Run by {self._review.analyst}. {len(self._leaving):,} of {counted(len(self._items), 'item')} will leave."
        )
        analyses = self._review.content(decision).analyses
        if out := [name for name, reply in analyses.items() if reply.sits_out]:
            outcome += f" This site sits out of {', '.join(out)}."
        self._outcome.setText(outcome)
        some = "Approve and release" if len(self._leaving) == len(self._items) else "Approve and release the rest"
        self._approval.reword(some if self._leaving else "Approve a reply with no figures")

    def _decide(self, **changes: object) -> None:
        self._take(self._decision.replace(**changes))
        unfinished = {self._review.hash: self._decision.model_dump()}
        self.worker.keep(remembering(self.shell.workspace, _key(self._site), unfinished))
        self._list.setFocus()
        self._show(self._list.current)

    def _fate(self, item: Item) -> str:
        return "Leaves" if item.name in self._leaving else "Stays"

    def _show(self, at: int) -> None:
        if at == len(self._items):
            words = "It goes along with any other item, to the nearest ten patients."
            table = Blocks(self.worker, [account_table(self._review.cohort)])
            self._detail.hold(scrolling(text(_COHORT, "heading"), text(words), table, gap=GAP))
            return
        item, shown = self._items[at], Holder()
        findings = [
            panel(column(text(one.reveals), text(f"What to do: {one.remedy}", "soft"), gap=2, margins=(GAP, GAP)), look)
            for one in item.findings
            for look in [{"blocked": "failure", "held": "problem", "passes": "info"}[one.verdict]]
        ]
        verdict = row(badge(_verdict(item), _TONES[_verdict(item)]), wide(text(self._why(item))))
        in_words = [text(item.output.in_words())] if item.output else []
        parts: list[Part] = [text(item.purpose, "heading"), *in_words, verdict, *findings, self._choices(item), shown]
        self._detail.hold(scrolling(*parts, gap=GAP))
        if output := item.output:

            def exact() -> list[Block]:
                blocks = values(output, self._pending.study.gate_variables())
                return [Text(text="The exact values", tone="heading"), *blocks, Text(text=PRECISION, tone="note")]

            self.worker.draw(shown, exact, lambda blocks: shown.hold(Blocks(self.worker, blocks)))

    def _why(self, item: Item) -> str:
        decision = self._decision
        if item.name in self._leaving:
            reason = decision.exceptions.get(item.name)
            return f"It leaves by exception: {reason}" if reason else "It leaves."
        if item.skipped:
            return f"Nothing was drafted, because {reason_for(item.skipped)}."
        if item.verdict == "blocked":
            return "It stays here. No setting or exception releases it."
        if {item.name, item.analysis} & set(decision.hold_back):
            return "It stays here, because you hold it back."
        if item.verdict == "held" and item.name not in decision.exceptions:
            return "It stays here, unless you record an exception." if item.output else "It stays here."
        return f"It stays here, because this site sits out of {item.analysis}."

    def _choices(self, item: Item) -> Part:
        decision, buttons = self._decision, []
        if item.name in decision.exceptions:
            others = {name: reason for name, reason in decision.exceptions.items() if name != item.name}
            buttons.append(Button("Take the exception back", lambda: self._decide(exceptions=others)))
        elif item.output and item.verdict == "held":
            buttons.append(Button("Record an exception…", lambda: self._except(item)))
        elif item.output:
            buttons.append(self._hold_back(item.name, "Hold it back", "Let it leave"))
        return row(*buttons, self._hold_back(item.analysis, "Hold back its analysis", "Let its analysis leave"), None)

    def _hold_back(self, name: str, to_hold: str, to_free: str) -> Button:
        held = self._decision.hold_back
        toggled = tuple(one for one in held if one != name) if name in held else (*held, name)
        return Button(to_free if name in held else to_hold, lambda: self._decide(hold_back=toggled))

    def _except(self, item: Item) -> None:
        reason = line()
        self.shell.ask(
            "Release it, although the gate holds it?",
            " ".join(finding.reveals for finding in item.findings if finding.verdict == "held"),
            {
                "Record the exception": lambda: self._decide(
                    exceptions=self._decision.exceptions | {item.name: reason.text()}
                )
            },
            field("Reason", reason, "It goes into the ledger under your name, so put no patient's values in it."),
        )

    def _summarise(self) -> None:
        if self._tabs.currentWidget() is self._summary:
            decision, place = self._decision, wide(Holder())
            self._summary.hold(place)
            self.worker.draw(
                place,
                lambda: papers.review_page(self._site, self._review, decision),
                lambda page: self._summary.hold(PageView(self.worker, page)),
            )

    def _approve(self) -> None:
        shell, site, decision = self.shell, self._site, self._decision

        def approve() -> None:
            site.approve(self._review, decision)
            site.release()

        shell.work("Sealing the reply", approve, lambda _: shell.go.proceed(site.id))
