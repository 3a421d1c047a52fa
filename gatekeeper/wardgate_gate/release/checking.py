"""From drafts to verdicts. Nothing that a method says is trusted: drafts arrive as text, and are parsed here."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from pydantic import ValidationError

from wardgate_gate.findings import Finding, Rule, worst
from wardgate_gate.plan import Plan, Slot
from wardgate_gate.protection.blocks import COUNT_SD, Condition
from wardgate_gate.protection.minimum_cell import TOO_FEW
from wardgate_gate.record import Record, digest
from wardgate_gate.release.reply import HomeOutput, MaskedOutput
from wardgate_gate.release.review import Item
from wardgate_gate.statistics.base import TELL_AUTHOR, Draft, Statistic
from wardgate_gate.statistics.context import Context
from wardgate_gate.statistics.kinds import parse_draft
from wardgate_gate.totals.masking import Member, OwnSums
from wardgate_gate.totals.members import Members

MALFORMED = Rule(
    "malformed",
    "blocked",
    "the method drafted something that the gate does not know",
    "The method offers text, rows, an unknown kind or field, or a number that is not finite",
)
OUTSIDE_PLAN = Rule(
    "outside-plan",
    "blocked",
    "the method drafted something that the site had not accepted",
    "A draft is not of the kind, variables, size or exchange that the site accepted, or its model reads the outcome's "
    "own column, or it holds a number over 10¹²",
)
UNCHECKABLE = Rule("uncheckable", "blocked", "the gate could not check a draft", "A check itself fails")
METHOD_FAILED = Rule(
    "method-failed",
    "blocked",
    "the method could not run on the site's data",
    "The method stops. Its message stays at the site",
)
ROOM_FOR_ROWS = Rule(
    "room-for-rows",
    "blocked",
    "the model has as many numbers as the site has patients",
    "An analysis's fitted models together have as many numbers as the site has patients, which could carry a value "
    "for each",
)
MAX_ALTERNATIVES = 16
# With larger coefficients, a sum could overflow at just the sites that have some patient, and the refusal would tell.
MAX_NUMBER = 1e12
WHOLE_ANALYSIS = "*"
Parsed = dict[str, list[tuple[str, Draft]]]  # slot → each alternative, as text and as a draft


class Offer(Record):
    """One analysis's answer to a task."""

    step: int  # the analysis's own exchange, from 1
    task: str = ""  # the hash of what the coordinator asked of it
    drafts: dict[str, tuple[str, ...]] = {}  # slot → alternatives as JSON, richest first
    skipped: tuple[str, ...] = ()  # the slots for which the site has too few patients
    failure: str = ""  # stays at the site


@dataclass(frozen=True)
class Totals:
    """How this reply's totals leave. With `findings` they cannot, and with no `member` they are added at home."""

    members: Members
    member: Member | None = None
    findings: Sequence[Finding] = ()


@dataclass
class Checker:
    """Checks one reply."""

    context: Context  # its slot, route and question are set for each draft
    totals: Totals | None = None
    standing: Sequence[Finding] = ()  # what holds everything
    _examined: dict[str, Item] = field(default_factory=dict)

    def check(self, analysis: str, plan: Plan, offer: Offer, question: str) -> list[Item]:
        try:
            drafts = {slot: [(text, parse_draft(text)) for text in texts] for slot, texts in offer.drafts.items()}
            faults = self._check_plan(plan, offer, drafts)
        except ValidationError:
            reveals = "The method offered text, a raw table, an unknown kind, or a number that is not finite."
            drafts, faults = {}, MALFORMED.check(True, reveals, TELL_AUTHOR)
        if faults:
            whole = Item(analysis=analysis, slot=WHOLE_ANALYSIS, purpose="The whole analysis", required=True)
            return [whole.replace(findings=tuple(faults))]
        items, supplied = [], dict[str, int]()
        for name, slot in plan.slots.items():
            if not drafts.get(name) and name not in offer.skipped:
                continue
            item = Item(analysis=analysis, slot=name, purpose=slot.purpose, required=slot.required)
            context = self._context_for(slot, analysis, offer.step, question, name)
            if drafts.get(name) and self.totals and slot.total:
                items.append(
                    self._into_total(item, drafts[name][0][1], context, self.totals, f"{offer.step} {question}")
                )
            elif drafts.get(name):
                item, draft = self._by_site(item, drafts[name], context)
                if item.output and draft.supplied_numbers():
                    exchanges = 1 if draft.is_checked_as_a_fit else len(slot.exchanges or range(plan.exchanges))
                    supplied[name] = draft.supplied_numbers() * exchanges
                items.append(item.replace(inputs=draft.network_inputs) if draft.network_inputs else item)
            else:
                items.append(item.replace(skipped=TOO_FEW.name))
        # Drafts that are each small enough must not add up to a number for every patient.
        crowded = tuple(_check_room(sum(supplied.values()), self.context)) if supplied else ()
        if crowded:
            return [item.replace(findings=crowded, output=None) if item.slot in supplied else item for item in items]
        return items

    def _context_for(self, slot: Slot, *question: str | int) -> Context:
        noise = self.context.noise.about(*question)
        return replace(self.context, slot=slot, noise=noise, route="added" if slot.total else "site")

    def _check_plan(self, plan: Plan, offer: Offer, drafts: Parsed) -> list[Finding]:
        if offer.failure:
            return METHOD_FAILED.check(True, offer.failure, "Hold this back, and tell the coordinator.")
        keeps_to_plan = (
            1 <= offer.step <= plan.exchanges
            and {*offer.skipped, *drafts} <= plan.slots.keys()
            and all(len(alternatives) <= MAX_ALTERNATIVES for alternatives in drafts.values())
            and all(
                _fits(draft, plan.slots[name], offer.step) and not self._reads_outcome(draft, plan)
                for name, alternatives in drafts.items()
                for _, draft in alternatives
            )
        )
        reveals = "The method drafted more, or other, than this site accepted for this exchange."
        return OUTSIDE_PLAN.check(not keeps_to_plan, reveals, TELL_AUTHOR)

    def _reads_outcome(self, draft: Draft, plan: Plan) -> bool:
        """Whether it also uses an outcome's column under another name."""
        sources, own = self.context.cohort.preparation.sources, getattr(draft, "outcome", None)
        outcomes = draft.uses & {*plan.needs.outcomes, str(getattr(own, "variable", own))}
        return any(sources[name] == sources[outcome] for outcome in outcomes for name in draft.uses - outcomes)

    def _by_site(self, blank: Item, alternatives: list[tuple[str, Draft]], context: Context) -> tuple[Item, Draft]:
        """The first alternative that passes, or else the plainest that is only held."""
        best: tuple[Item, Draft] | None = None
        for number, (text, draft) in enumerate(alternatives):
            whose = context.route if draft.only_names_its_sums else blank.name
            key = digest(f"{whose}\0{text}".encode())
            if key not in self._examined:
                its_context = replace(context, noise=context.noise.about(number))
                if draft.is_on_complete_cases:
                    its_context = its_context.for_its_complete_cases()
                self._examined[key] = self._examine(blank.replace(draft=key), draft, its_context)
            item = blank.replace(findings=self._examined[key].findings, output=self._examined[key].output, draft=key)
            if best is None or item.verdict != "blocked":
                best = item, draft
            if item.verdict == "passes":
                break
        assert best is not None
        return best

    def _examine(self, item: Item, draft: Draft, context: Context) -> Item:
        try:
            with np.errstate(over="raise", invalid="raise"):
                output, findings = draft.examine(context)
            if output and draft.supplied_numbers():
                findings = [*findings, *_check_room(draft.supplied_numbers(), context)]
            if worst(finding.verdict for finding in findings) == "blocked":
                return item.replace(findings=tuple(findings))
            if output is None:
                raise ValueError("a draft that is not blocked must have an output")
            return item.replace(findings=(*findings, *self.standing), output=output)
        except Exception as error:  # whatever went wrong, an unchecked draft must not leave
            return _uncheckable(item, error)

    def _into_total(self, item: Item, draft: Draft, context: Context, totals: Totals, question: str) -> Item:
        if totals.findings:
            return item.replace(findings=tuple(totals.findings))
        assert isinstance(draft, Statistic)
        members = totals.members
        context = replace(
            context,
            route="total",
            noise=context.noise.for_total(members.hash, members.repeat),
            complete=frozenset(members.complete),
            largest=members.largest,
            members=len(members.names),
            exact_waiver=False,
        )
        try:
            with np.errstate(over="raise", invalid="raise"):
                template, blocks = draft.blocks(context)
            if template.figures.names:
                raise ValueError("a total's output must hold no figures")
            sites = Condition("sites with training patients", context.cohort.train.patients, "several sites")
            unprotected = Condition("sites that sent sums without full noise", len(context.without_full_noise), "none")
            own = OwnSums.of(blocks, [sites, unprotected], len(members.names), exact=members.repeat == 1)
            output: MaskedOutput | HomeOutput
            if totals.member:
                purpose = f"{question}\0{item.analysis}\0{item.slot}\0{digest(template.to_bytes())}"
                labels = context.noise.labels(blocks, own.form.layout)
                output = MaskedOutput(of=template, sums=totals.member.mask(own, labels, context.noise, purpose))
            else:
                output = HomeOutput(of=template, sums=own)
        except Exception as error:
            return _uncheckable(item, error)
        return item.replace(findings=tuple(self.standing), output=output, own=own, draft=digest(item.name.encode()))


def _uncheckable(item: Item, error: Exception) -> Item:
    return item.replace(findings=tuple(UNCHECKABLE.check(True, f"Checking this draft failed: {error}", TELL_AUTHOR)))


def _check_room(numbers: int, context: Context) -> list[Finding]:
    """Against the least that the noisy size allows, so that trying ever larger models cannot find the true one."""
    patients = (context.noisy_size(context.everyone()) or 0) - 3 * COUNT_SD * context.noise.scale
    return ROOM_FOR_ROWS.check(
        numbers >= patients,
        f"This analysis would send {numbers} numbers of the method's own choosing, from "
        f"{context.cohort.train.patients} patients. That is room for a value for each of them.",
        "Hold this back, and ask the coordinator for a smaller model.",
    )


def _fits(draft: Draft, slot: Slot, step: int) -> bool:
    try:
        return (
            getattr(draft, "kind", None) == slot.kind
            and slot.is_open(step)
            and (isinstance(draft, Statistic) or not slot.total)
            and draft.uses <= set(slot.variables)
            and draft.largest_number <= MAX_NUMBER
            and draft.fits(slot)
        )
    except (IndexError, ValueError):
        return False
