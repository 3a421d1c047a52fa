"""One page on what leaves a site in an exchange, before its approval or after its release."""

from collections.abc import Mapping, Sequence

from wardgate.blocks import Block, Table, Text
from wardgate.report.page import Page, Section
from wardgate.report.preparation import did, rounded
from wardgate.report.values import PRECISION, values
from wardgate.report.wording import KINDS, PART_NAMES, grouped, listed, sentence
from wardgate.study.schema import Study
from wardgate_gate.findings import Verdict, reason_for
from wardgate_gate.plan import Plan
from wardgate_gate.release.gate import Release
from wardgate_gate.release.reply import CohortAccount, Content
from wardgate_gate.release.review import Decision, Item, Review
from wardgate_gate.statistics.kinds import AnyOutput
from wardgate_gate.words import counted

Place = tuple[str, str]  # analysis, slot
_MOST_ALIKE = 3  # more drafts than this share one line, so that 426 variables still fit the page
_TALLY: dict[Verdict, str] = {"passes": "passed", "held": "held", "blocked": "blocked"}


def review_page(
    review: Review,
    decision: Decision,
    study: Study,
    *,
    site: str,
    previous: Content | None = None,
    every_value: bool = False,
) -> Page:
    """`previous` is the content of the site's last release in this study."""
    purposes = {(item.analysis, item.slot): item.purpose for item in review.items}
    sections = _sections(review.content(decision), purposes, study, previous, every_value)
    sections.insert(1, Section("Verdicts", verdicts(review, decision)))
    facts = [("Site", site), ("Exchange", str(review.exchange)), ("Run by", review.analyst), ("Hash", review.hash)]
    lead = "For this site's eyes only: the findings may quote small counts."
    return Page("Review before release", study.title, sections, lead=lead, facts=facts, compact=True)


def release_page(
    release: Release,
    plans: Mapping[str, Plan],
    study: Study,
    *,
    site: str,
    previous: Content | None = None,
    every_value: bool = False,
) -> Page:
    purposes = {(name, slot): one.purpose for name, plan in plans.items() for slot, one in plan.slots.items()}
    sections = _sections(release.content, purposes, study, previous, every_value)
    facts = [("Site", site), ("Exchange", str(release.exchange)), ("Reference", release.reference)]
    return Page("Summary of a release", study.title, sections, facts=facts, compact=True)


def _sections(
    content: Content, purposes: Mapping[Place, str], study: Study, previous: Content | None, every_value: bool
) -> list[Section]:
    return [
        Section("What leaves", _leaves(content, purposes)),
        Section("What stays, and the reason that the coordinator is given", _stays(content, purposes)),
        Section("Since the last release", _changes(content, previous, purposes)),
        Section("Every value", _every_value(content, purposes, study) if every_value else (), new_page=True),
    ]


def _outputs(content: Content) -> dict[Place, AnyOutput]:
    return {(name, slot): one for name in content.analyses for slot, one in content.unshared(name).outputs.items()}


def _named(places: Sequence[Place], purposes: Mapping[Place, str]) -> str:
    """An amendment may have dropped a slot from the plan since it was released."""
    named = [purposes.get(place, place[1]) for place in places]
    return "\n".join(named) if len(named) <= _MOST_ALIKE else f"{named[0]}, and {len(named) - 1:,} more drafts"


def _leaves(content: Content, purposes: Mapping[Place, str]) -> list[Block]:
    outputs = _outputs(content)
    rows: list[tuple[str, ...]] = []
    for (analysis, kind), places in grouped(((place[0], one.kind), place) for place, one in outputs.items()).items():
        if len(places) <= _MOST_ALIKE:
            rows += [(analysis, _named([place], purposes), outputs[place].in_words()) for place in places]
        else:
            about = dict.fromkeys(name for place in places for name in _about(outputs[place]))
            what = f"{len(places):,} drafts of {KINDS.get(kind, kind)}{', about ' if about else ''}{listed(about, 12)}"
            rows.append((analysis, what, f"The first: {outputs[places[0]].in_words()}"))
    if account := content.cohort:
        words = f"Its size and {counted(len(account.steps), 'step')} of its preparation, to the nearest ten patients."
        rows.append(("All", "The cohort", f"{words} No count below {account.k} is given."))
    always = "The bundle also names this site, the study and the exchange, and carries the ledger's length and hash."
    if not rows:
        return [Text(text="No figure about any patient leaves."), Text(text=always, tone="note")]
    return [Table(title="", columns=("Analysis", "What", "In words"), rows=tuple(rows), notes=(always,))]


def _about(output: AnyOutput) -> tuple[str, ...]:
    return (output.variable,) if output.kind == "moments" else output.variables if output.kind == "counts" else ()


def _stays(content: Content, purposes: Mapping[Place, str]) -> list[Block]:
    rows = []
    for name, reply in content.analyses.items():
        if reply.sits_out:
            rows.append((name, "All of it: the site sits out", reason_for(reply.sits_out)))
        by_rule = grouped((rule, (name, slot)) for slot, rule in reply.withheld.items())
        rows += [(name, _named(places, purposes), reason_for(rule)) for rule, places in by_rule.items()]
    return [Table(title="", columns=("Analysis", "What", "Because"), rows=tuple(rows))] if rows else []


def verdicts(review: Review, decision: Decision) -> list[Block]:
    """Every finding, the worst first. None is summed up, since the reviewer answers for each."""
    leaving = {item.name for item in review.leaving(decision)}
    drafted = [item for item in review.items if not item.skipped]
    tally = grouped((item.verdict, item) for item in drafted)
    counts = ", ".join(f"{len(tally.get(key, ())):,} {word}" for key, word in _TALLY.items())
    summary = f"The gate checked {counted(len(drafted), 'draft')}: {counts}."
    if skipped := len(review.items) - len(drafted):
        summary += f" The methods left {skipped:,} more undrafted, foreseeing that a rule would stop them."
    blocks: list[Block] = [Text(text=summary)]

    def fate(item: Item) -> str:
        if item.name not in leaving:
            return "stays"
        return f"leaves by exception: {decision.exceptions[item.name]}" if item.verdict == "held" else "leaves"

    if excepted := [item.name for item in drafted if item.verdict == "held" and item.name in leaving]:
        blocks.append(Text(text=f"Held, and leaving by exception: {listed(excepted)}.", tone="problem"))
    alike = grouped(
        ((f"{sentence(item.verdict)}, and {fate(item)}", finding.reveals, finding.remedy), item.name)
        for verdict in reversed(_TALLY)
        for item in tally.get(verdict, ())
        for finding in item.findings
    )
    if rows := tuple((listed(dict.fromkeys(names), 5), *finding) for finding, names in alike.items()):
        blocks.append(Table(title="", columns=("Draft", "Verdict", "What it would reveal", "What to do"), rows=rows))
    return blocks


def _changes(content: Content, previous: Content | None, purposes: Mapping[Place, str]) -> list[Block]:
    if previous is None:
        return [Text(text="This is the site's first release in this study.")]
    now, before = _outputs(content), _outputs(previous)

    def change(place: Place) -> str:
        if place not in before or place not in now:
            return "Not in the last release" if place in now else "Not sent this time"
        return "Unchanged" if now[place].to_bytes() == before[place].to_bytes() else "Sent again, with new values"

    changes = grouped(((place[0], change(place)), place) for place in now | before)
    rows = [(analysis, _named(places, purposes), what) for (analysis, what), places in changes.items()]
    if content.cohort and previous.cohort:
        rows.append(("All", "The cohort", "Unchanged" if content.cohort == previous.cohort else "Its account differs"))
    if not rows:
        return [Text(text="Nothing changed.")]
    return [Table(title="", columns=("Analysis", "What", "Change"), rows=tuple(rows))]


def _every_value(content: Content, purposes: Mapping[Place, str], study: Study) -> list[Block]:
    if not content.cohort:
        return []
    blocks: list[Block] = [Text(text=PRECISION, tone="note"), account_table(content.cohort)]
    variables = study.gate_variables()
    for place, output in _outputs(content).items():
        blocks.append(Text(text=f"{place[0]}: {_named([place], purposes)}", tone="heading"))
        blocks += values(output, variables)
    return blocks


def account_table(account: CohortAccount) -> Table:
    counts = [
        ("Extracted", account.extracted),
        *((did(step.action, step.subject), step.patients) for step in account.steps),
        *((f"In the {PART_NAMES[part]} part", count) for part, count in account.parts.items()),
    ]
    rows = tuple((what, rounded([(count, account.k)])) for what, count in counts)
    return Table(title="The cohort, as the coordinator learns it", columns=("", "Patients"), rows=rows)
