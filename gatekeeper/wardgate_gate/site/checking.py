"""From drafts to verdicts. Nothing that a method says is trusted: drafts arrive as text, and are parsed here."""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
from pydantic import ValidationError

from wardgate_gate.cohort.frozen import Cohort
from wardgate_gate.drafts.base import OUTSIDE_PLAN, TELL_AUTHOR, THIN_CLASS, TOO_FEW, TOO_RICH, Context, Draft, Output
from wardgate_gate.drafts.cross_products import CrossProductsOutput
from wardgate_gate.drafts.network import WeightsOutput
from wardgate_gate.findings import Finding, Rule, worst
from wardgate_gate.plan import Plan, Slot
from wardgate_gate.policy import Policy
from wardgate_gate.record import Record, digest
from wardgate_gate.site.differencing import Memory, parse_draft
from wardgate_gate.site.review import Item

MALFORMED = Rule("malformed", "blocked", "the method drafted something that the gate does not know")
UNCHECKABLE = Rule("uncheckable", "blocked", "the gate could not check a draft")
METHOD_FAILED = Rule("method-failed", "blocked", "the method could not run on the site's data")
ROOM_FOR_ROWS = Rule("room-for-rows", "blocked", "the drafts together have as many terms as the site has patients")
MOST_ALTERNATIVES = 16
# A method's reason for leaving a slot empty goes out unchecked. A free choice among all the rules could spell a value.
FORESEEABLE = (TOO_FEW.name, THIN_CLASS.name, TOO_RICH.name)
WHOLE_ANALYSIS = "*"
Parsed = dict[str, list[tuple[str, Draft]]]  # slot → each alternative, as text and as a draft


class Offer(Record):
    """One analysis's answer to a task."""

    step: int  # the analysis's own exchange, from 1
    drafts: dict[str, tuple[str, ...]] = {}  # slot → alternatives as JSON, richest first
    skipped: dict[str, str] = {}  # slot → the rule that would stop it
    failure: str = ""  # stays at the site


class Checker:
    """Checks one reply. Each draft that passes counts as released for those that follow it."""

    def __init__(
        self,
        cohort: Cohort,
        policy: Policy,
        memory: Memory,
        released: Callable[[], Sequence[Draft]],
        standing: Sequence[Finding] = (),
    ) -> None:
        self._cohort, self._policy, self._memory, self._standing = cohort, policy, memory, standing
        self._released = cache(released)
        self._passed: dict[str, tuple[Draft, Output, list[Finding]]] = {}
        self._held: dict[str, tuple[Draft, Slot, int]] = {}  # by hash, with how many drafts had passed before it
        self.chosen: dict[str, str] = {}  # hash → text, of each draft that could leave

    def check(self, analysis: str, plan: Plan, offer: Offer) -> list[Item]:
        try:
            drafts = {slot: [(text, parse_draft(text)) for text in texts] for slot, texts in offer.drafts.items()}
            faults = self._faults(plan, offer, drafts)
        except ValidationError:
            faults = MALFORMED.check(
                True, "The method offered text, a raw table, or a number that is not finite.", TELL_AUTHOR
            )
            drafts = {}
        items = [] if faults else self._items(analysis, plan, offer, drafts)
        if faults := faults or self._no_room_for_rows(plan, items):
            whole = Item(analysis=analysis, slot=WHOLE_ANALYSIS, purpose="The whole analysis", required=True)
            return [whole.replace(findings=tuple(faults))]
        return items

    def in_case_of_exceptions(self, items: list[Item]) -> list[Item]:
        """A held draft may still leave. So check it again, beside all that passed after it and the other held ones."""
        return [self._again(item) if item.verdict == "held" and item.output else item for item in items]

    def _again(self, item: Item) -> Item:
        text, (draft, slot, passed) = self.chosen[item.draft], self._held[item.draft]
        output, findings = (item.output, []) if passed == len(self._passed) else self._examine(text, draft, slot)
        item = item.replace(findings=tuple(dict.fromkeys([*item.findings, *findings])), output=output)
        if item.verdict == "blocked" or not output:
            return item.replace(output=None)
        if text not in self._passed:
            self._count_as_released(text, draft.as_sent(output), output, list(item.findings))
        return item

    def _count_as_released(self, text: str, sent: Draft, output: Output, findings: list[Finding]) -> None:
        self._passed[text] = (sent, output, findings)
        self._memory.remember(sent)

    def _items(self, analysis: str, plan: Plan, offer: Offer, drafts: Parsed) -> list[Item]:
        items = []
        for name, slot in plan.slots.items():
            item = Item(analysis=analysis, slot=name, purpose=slot.purpose, required=slot.required)
            if drafts.get(name):
                items.append(self._choose(item, slot, drafts[name]))
            elif name in offer.skipped:
                items.append(item.replace(skipped=offer.skipped[name]))
        return items

    def _faults(self, plan: Plan, offer: Offer, drafts: Parsed) -> list[Finding]:
        if offer.failure:
            return METHOD_FAILED.check(True, offer.failure, "Hold this back, and tell the coordinator.")
        strays = [name for name, rule in offer.skipped.items() if name not in plan.slots or rule not in FORESEEABLE]
        strays += [
            name
            for name, alternatives in drafts.items()
            if name not in plan.slots
            or len(alternatives) > MOST_ALTERNATIVES
            or not all(_keeps_to(draft, plan.slots[name], offer.step) for _, draft in alternatives)
            or any(_reads_outcome(draft, self._cohort) for _, draft in alternatives)
        ]
        return OUTSIDE_PLAN.check(
            strays or not 1 <= offer.step <= plan.exchanges,
            "The method drafted more, or other, than this site accepted for this exchange.",
            TELL_AUTHOR,
        )

    def _no_room_for_rows(self, plan: Plan, items: list[Item]) -> list[Finding]:
        """Drafts that are each small enough must not add up to a number for every patient."""
        sent = [(plan.slots[item.slot], item.output) for item in items if item.output]
        numbers = sum(_supplied_numbers(output) for slot, output in sent if slot.kind != "variances")
        if any(slot.kind == "variances" for slot, _ in sent):
            # The gate can verify nothing about these, so every exchange that the plan allows counts.
            variances = [slot for slot in plan.slots.values() if slot.kind == "variances"]
            numbers += sum(slot.size * len(slot.exchanges or range(plan.exchanges)) for slot in variances)
        return ROOM_FOR_ROWS.check(
            numbers and numbers >= self._cohort.train.patients,
            f"Together these drafts have room for {numbers} numbers of the method's own choosing, from only "
            f"{self._cohort.train.patients} patients. That is enough to carry a value for each of them.",
            "Hold this back, and ask the coordinator for a smaller model.",
        )

    def _choose(self, item: Item, slot: Slot, alternatives: list[tuple[str, Draft]]) -> Item:
        """The first alternative that passes, or else the plainest that is only held."""
        best: tuple[str, Output | None, list[Finding]] | None = None
        for text, draft in alternatives:
            output, findings = self._examine(text, draft, slot)
            verdict = worst(finding.verdict for finding in findings)
            if best is None or verdict != "blocked":
                best = (text, None if verdict == "blocked" else output, findings)
            if verdict == "passes":
                break
            self._held.setdefault(digest(text.encode()), (draft, slot, len(self._passed)))
        assert best is not None
        text, output, findings = best
        if output:
            self.chosen[digest(text.encode())] = text
        return item.replace(findings=tuple(findings), output=output, draft=digest(text.encode()))

    def _examine(self, text: str, draft: Draft, slot: Slot) -> tuple[Output | None, list[Finding]]:
        if text in self._passed:
            return self._passed[text][1:]
        try:
            with np.errstate(over="raise", invalid="raise"):
                context = Context(self._cohort, self._policy, slot, self._earlier, lambda: self._memory.elsewhere())
                output, findings = draft.examine(context)
            if output and worst(finding.verdict for finding in findings) != "blocked":
                draft = draft.as_sent(output)
                findings = [*findings, *self._memory.check(draft), *self._standing]
            if worst(finding.verdict for finding in findings) == "passes":
                if output is None:
                    raise ValueError("a draft that passes must have an output")
                self._count_as_released(text, draft, output, findings)
        except Exception as error:  # whatever went wrong, an unchecked draft must not leave
            return None, UNCHECKABLE.check(True, f"Checking this draft failed: {error}", TELL_AUTHOR)
        return output, findings

    def _earlier(self) -> list[Draft]:
        return [*self._released(), *(draft for draft, _, _ in self._passed.values())]


def _supplied_numbers(output: Output) -> int:
    """Those that the gate took from the method, and did not work out from the cohort."""
    if isinstance(output, WeightsOutput):
        return sum(layer.weights.size + layer.bias.size for layer in output.layers)
    return output.totals.size + len(output.matrices) if isinstance(output, CrossProductsOutput) else 0


def _reads_outcome(draft: Draft, cohort: Cohort) -> bool:
    """Under another name. Its weights, and so whether it is stopped, would then depend on single outcomes."""
    sources, outcome = cohort.preparation.sources, getattr(draft, "outcome", None)
    return outcome in sources and any(sources.get(name) == sources[outcome] for name in draft.uses - {outcome})


def _keeps_to(draft: Draft, slot: Slot, step: int) -> bool:
    try:
        return (
            getattr(draft, "kind", None) == slot.kind
            and (slot.exchanges is None or step in slot.exchanges)
            and draft.uses <= set(slot.variables)
            and draft.fits(slot)
        )
    except (IndexError, ValueError):
        return False
