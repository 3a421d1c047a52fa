"""One page on what leaves a site in an exchange, before its approval or after its release."""

from collections.abc import Mapping, Sequence

from wardgate.display.blocks import Block, Text
from wardgate.display.wording import MAX_NAMES, Variables, grouped, label, labeller, listed, sentence, sites_cell
from wardgate.report.building import facts_table, table
from wardgate.report.page import Page, Section
from wardgate.report.preparation import account_table, repeat_words
from wardgate.report.release_overview import ItemKey, is_total, kind_words, outputs_of, overview, with_unusual
from wardgate.report.values import PRECISION, values
from wardgate.study.schema import Study
from wardgate_gate.findings import reason_for
from wardgate_gate.plan import Plan
from wardgate_gate.protection.blocks import COUNT_SD
from wardgate_gate.protection.minimum_cell import TOO_FEW
from wardgate_gate.release.gate import Release
from wardgate_gate.release.reply import Content, MaskedOutput, Sent
from wardgate_gate.release.review import Decision, Item, Review
from wardgate_gate.words import counted

Purposes = Mapping[ItemKey, str]
STATES = ("Readable", "Masked", "Too few patients", "Held", "Blocked")
FINDINGS = "What the gate found"
NOT_JOINING = (
    "This site has not confirmed the roster code, so this reply does not join the network's totals, and its patients "
    "will not count in them. To join, confirm the code and run the task again."
)
_BOOKKEEPING = (
    "The file also names this site, the study and the exchange. It carries the number of this release, any offer to "
    "join the totals, a salted hash of the cohort, and the ledger's length and hash."
)


def review_page(
    review: Review,
    decision: Decision,
    study: Study,
    *,
    site: str,
    identifier: str = "",
    needs_roster_code: bool = False,
    previous: Content | None = None,
    every_value: bool = False,
) -> Page:
    """`identifier` is the extract's column for the patient, and `previous` the site's last release in this study."""
    purposes = {(item.analysis, item.slot): item.purpose for item in review.items}
    content, variables = review.content(decision), study.gate_variables()
    unusual = _unusual(review, decision, study, previous)
    if needs_roster_code:
        unusual.append(NOT_JOINING)
    glance = overview(content, variables, site, identifier, review.members)
    members = sites_cell(review.members.covered) if review.members else ""
    record = {"Members of the totals": members, "This review's hash": review.hash}
    sections = [
        Section("", with_unusual(glance, unusual)),
        Section(FINDINGS, _findings(review, decision)),
        *_details(content, purposes, variables, previous, record),
        *(_every_value(content, purposes, variables, review) if every_value else ()),
    ]
    facts = [*_facts(site, review.exchange, review.repeat), ("Run by", review.analyst), ("This page", "Stays here")]
    return Page("Review before release", study.title, sections, facts=facts, compact=True)


def release_page(
    release: Release,
    plans: Mapping[str, Plan],
    study: Study,
    *,
    site: str,
    previous: Content | None = None,
    every_value: bool = False,
) -> Page:
    purposes = {(name, slot): plan.slots[slot].purpose for name, plan in plans.items() for slot in plan.slots}
    content, variables = release.content, study.gate_variables()
    sections = [
        Section("", [overview(content, variables, site)]),
        *_details(content, purposes, variables, previous, {"Reference": release.reference}),
        *(_every_value(content, purposes, variables) if every_value else ()),
    ]
    repeat = round((content.cohort.noise_sd / COUNT_SD) ** 2) if content.cohort else 0
    facts = _facts(site, release.exchange, repeat)
    return Page("Summary of a release", study.title, sections, facts=facts, compact=True)


def _facts(site: str, exchange: int, repeat: int) -> list[tuple[str, str]]:
    facts = [("Site", site), ("Exchange", str(exchange))]
    if repeat:
        facts.append(("Release on these patients", "The first" if repeat == 1 else f"Number {repeat}"))
    return facts


def is_routine(item: Item) -> bool:
    """Whether it stays only because this site has few patients, which calls for no decision."""
    return not item.output and item.rule == TOO_FEW.name


def state_of(item: Item) -> str:
    """One of STATES, before the reviewer decides anything."""
    if not item.output or item.verdict == "blocked":
        return "Too few patients" if is_routine(item) else "Blocked"
    if item.verdict == "held":
        return "Held"
    return "Masked" if is_total(item.output) else "Readable"


def _unusual(review: Review, decision: Decision, study: Study, previous: Content | None) -> list[str]:
    leaving = {item.name for item in review.leaving(decision)}
    held = [item for item in review.items if item.verdict == "held" and item.output]
    staying = [item for item in held if item.name not in leaving]
    excepted = [item for item in held if item.name in leaving]
    blocked = [item for item in review.items if state_of(item) == "Blocked"]
    held_back = [item for item in review.items if item.output and {item.name, item.analysis} & set(decision.hold_back)]
    staying_totals = [item for item in review.items if item.own and item.name not in leaving]
    groups = {
        "The gate holds {}. Without an exception, what is held stays here.": staying,
        "By your exception, {} that the gate holds will leave.": excepted,
        "The gate blocks {}, and nothing can release what is blocked.": blocked,
        "You hold back {}.": held_back,
        "A total opens only with every member's part, so keeping {} here stops those totals for all.": staying_totals,
    }
    texts = [words.format(_items_words(items)) for words, items in groups.items() if items]
    if review.repeat > 1:
        texts.append(f"This is {repeat_words(review.repeat)}.")
    if previous and previous.commitment and previous.commitment != review.commitment:
        texts.append("The cohort has changed since the last release.")
    return texts + [f"This site granted a waiver. {words}" for words in study.waivers.in_words()]


def _items_words(items: list[Item]) -> str:
    analyses = listed(dict.fromkeys(f"“{item.analysis}”" for item in items), 3)
    return f"{counted(len(items), 'item')} in {analyses}"


def _findings(review: Review, decision: Decision) -> list[Block]:
    """Every finding that may call for a decision, the worst first."""
    leaving = {item.name for item in review.leaving(decision)}

    def outcome(item: Item) -> str:
        if item.name not in leaving:
            return f"{sentence(item.verdict)}, and stays"
        if item.verdict == "held":
            return f"Held, and leaves by exception: {decision.exceptions[item.name]}"
        return "Leaves"

    alike = grouped(
        ((outcome(item), finding.reveals, finding.remedy), item.name)
        for verdict in ("blocked", "held", "passes")
        for item in review.items
        if item.verdict == verdict and not is_routine(item)
        for finding in item.findings
    )
    rows = tuple((listed(dict.fromkeys(names), 3), *finding) for finding, names in alike.items())
    return [table("", ("Item", "Verdict", "What it would reveal", "What to do"), rows)] if rows else []


def _details(
    content: Content, purposes: Purposes, variables: Variables, previous: Content | None, record: Mapping[str, str]
) -> list[Section]:
    return [
        Section("What leaves", _leaves(content, purposes, variables)),
        Section("What stays, and the reason that the coordinator is given", _stays(content, purposes)),
        Section("Since the last release", _changes(content, previous, purposes)),
        Section("For the record", [facts_table("", record, _BOOKKEEPING)]),
    ]


def _leaves(content: Content, purposes: Purposes, variables: Variables) -> list[Block]:
    outputs, with_labels, rows = outputs_of(content), labeller(variables), []
    alike = grouped(((key[0], is_total(output), kind_words(output)), key) for key, output in outputs.items())
    for (analysis, masked, kind), keys in alike.items():
        about = dict.fromkeys(label(name, variables) for key in keys for name in _about(outputs[key]))
        what = f"{sentence(kind)}: {listed(about, MAX_NAMES)}" if about else with_labels(purposes_cell(keys, purposes))
        rows.append((analysis, what, "Masked" if masked else "Readable", f"{len(keys):,}"))
    return [table("", ("Analysis", "What", "How", "Items"), rows)] if rows else []


def _about(output: Sent) -> tuple[str, ...]:
    statistic = getattr(output, "of", output)
    names = (getattr(statistic, "variable", None), *getattr(statistic, "variables", ()))
    return tuple(name for name in names if isinstance(name, str))


def _stays(content: Content, purposes: Purposes) -> list[Block]:
    rows = []
    for name, reply in content.analyses.items():
        if reply.sits_out:
            rows.append((name, "All of it, in this exchange", reason_for(reply.sits_out)))
        by_rule = grouped((rule, (name, slot)) for slot, rule in reply.withheld.items())
        rows += [(name, purposes_cell(keys, purposes), reason_for(rule)) for rule, keys in by_rule.items()]
    return [table("", ("Analysis", "What", "Because"), rows)] if rows else []


def _changes(content: Content, previous: Content | None, purposes: Purposes) -> list[Block]:
    if previous is None:
        return [Text(text="This is the site's first reply in this study.")]
    now, before = outputs_of(content), outputs_of(previous)

    def change(key: ItemKey) -> str:
        if key not in now:
            return "Not sent this time"
        if key not in before:
            return "Not in the last release"
        if isinstance(now[key], MaskedOutput):
            return "Sent again, under a new mask"
        return "Unchanged" if now[key].to_bytes() == before[key].to_bytes() else "Sent again, with new values"

    changes = grouped(((key[0], change(key)), key) for key in now | before)
    rows = [(analysis, purposes_cell(keys, purposes), what) for (analysis, what), keys in changes.items()]
    if content.cohort and previous.cohort:
        rows.append(("All", "The flow of patients", "Unchanged" if content.cohort == previous.cohort else "It differs"))
    return [table("", ("Analysis", "What", "Change"), rows) if rows else Text(text="Nothing changed.")]


def purposes_cell(keys: Sequence[ItemKey], purposes: Purposes) -> str:
    """What some items are for, a line each. One that an amendment has dropped from the plan goes by its name."""
    names = list(dict.fromkeys(sentence(purposes.get(key, key[1])) for key in keys))
    return "\n".join(names) if len(names) <= 3 else f"{names[0]}, and {len(keys) - 1:,} more"


def item_values(item: Item, review: Review, variables: Variables) -> list[Block]:
    if not item.output:
        return []
    return values(item.output, variables, own=item.own, members=review.members, inputs=item.inputs)


def _every_value(
    content: Content, purposes: Purposes, variables: Variables, review: Review | None = None
) -> list[Section]:
    if not content.cohort:
        return []
    blocks: list[Block] = [Text(text=PRECISION, tone="note"), account_table(content.cohort)]
    items = {(item.analysis, item.slot): item for item in review.items} if review else {}
    for key, output in outputs_of(content).items():
        blocks.append(Text(text=f"{key[0]}/{key[1]}: {purposes_cell([key], purposes)}", tone="heading"))
        blocks += item_values(items[key], review, variables) if review else values(output, variables)
    return [Section("Every value", blocks, new_page=True)]
