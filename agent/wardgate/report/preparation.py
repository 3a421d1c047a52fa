"""The flow of patients: exact at a site, and from the network's total or the sites' noisy accounts elsewhere."""

from collections.abc import Mapping, Sequence
from math import ceil

from wardgate.display.blocks import Block, Figure, Flow, FlowBox, Panel, Table, Text
from wardgate.display.wording import PART_NAMES, grouped, sentence, sites_cell
from wardgate.report import format_1
from wardgate.report.building import paragraphs, table
from wardgate_gate.cohort.frozen import Action, Cohort
from wardgate_gate.protection.blocks import COUNT_SD
from wardgate_gate.protection.minimum_cell import MAX_MARGIN
from wardgate_gate.release.reply import CohortAccount
from wardgate_gate.words import counted

_STEPS: dict[Action, str] = {"ineligible": "Not eligible, which requires that {}", **format_1.STEPS}
_MAX_LOSSES = 8
Steps = Sequence[tuple[Action, str, str]]  # each with its subject, and its count of patients in words
ReleasedCount = tuple[int | None, CohortAccount]  # as released, and the account that it is from


def step_words(action: Action, subject: str) -> str:
    return _STEPS[action].format(subject)


def noisy_sum(counts: Sequence[ReleasedCount]) -> str:
    """The sum of released counts, claiming no more than they say."""
    if len(counts) == 1 and counts[0][0] is None:
        return f"<{counts[0][1].k}"
    return _spelled(*_bounds(counts))


def _bounds(counts: Sequence[ReleasedCount]) -> tuple[int, int]:
    """The sum without the hidden counts, and with each at its largest."""
    known = sum(count for count, _ in counts if count)
    return known, known + sum(_largest_hidden(account) for count, account in counts if count is None)


def _spelled(low: int, high: int) -> str:
    if not low:
        return f"at most {high:,}" if high else "0"
    return f"about {low:,} to {high:,}" if high > low else f"about {low:,}"


def _largest_hidden(account: CohortAccount) -> int:
    """A count stays hidden until it reaches k plus a secret margin, which grows with the noise."""
    return account.k - 1 + max(ceil(MAX_MARGIN * account.noise_sd / COUNT_SD) - 1, 0)


def attrition(
    accounts: Sequence[CohortAccount], parts: Sequence[str], training: int | None = None, analysed: int = 0
) -> Figure:
    """The flow of patients from the sites' own accounts, where it has no total.

    `training` is the training part's exact size, and `analysed` an exact count within it. No box contradicts them, and
    none is larger than the one above.
    """
    steps = grouped(((step.action, step.subject), (step.patients, site)) for site in accounts for step in site.steps)
    of_part = {part: [(account.parts.get(part, 0), account) for account in accounts] for part in parts}
    bounds = {part: _bounds(counts) for part, counts in of_part.items()}
    kept = {part: noisy_sum(counts) for part, counts in of_part.items()}
    if training:
        bounds["train"], kept["train"] = (training, training), f"{training:,}"
    elif analysed > bounds["train"][0]:
        bounds["train"] = (analysed, max(analysed, bounds["train"][1]))
        kept["train"] = _spelled(*bounds["train"])
    of_extracts = [(account.extracted, account) for account in accounts]
    extracted, (low, high) = noisy_sum(of_extracts), _bounds(of_extracts)
    least = sum(part_low for part_low, _ in bounds.values())
    if not steps and len(parts) == 1:
        extracted = kept["train"]
    elif low < least:
        extracted = _spelled(least, max(least, high))
    losses = [(action, subject, noisy_sum(counts)) for (action, subject), counts in steps.items()]
    flow = flow_panel(extracted, losses, kept)
    how = format_1.NOTE if format_1.is_format_1(accounts) else "Each site's counts have a little noise."
    hidden = "A site hides a small count, which may be zero. A range allows for those, and the boxes need not add up."
    return Figure(title=f"Patients at {counted(len(accounts), 'site')}", panels=(flow,), caption=f"{how} {hidden}")


def flow_panel(extracted: str, steps: Steps, parts: Mapping[str, str]) -> Panel:
    leaving_out = ("ineligible", *format_1.LEFT_OUT)
    losses = [f"{step_words(action, subject)}: {count}" for action, subject, count in steps if action in leaving_out]
    if len(losses) > _MAX_LOSSES + 1:
        losses[_MAX_LOSSES:] = [f"{len(losses) - _MAX_LOSSES} more reasons, in the table"]
    kept = [f"{sentence(PART_NAMES.get(part, part))} part: {count}" for part, count in parts.items()]
    if list(parts) == ["train"]:
        kept = [f"In the cohort: {parts['train']}"]
    first = FlowBox(text=f"Patients extracted: {extracted}", losses=tuple(losses))
    return Panel(marks=(Flow(stages=(first, FlowBox(text="\n".join(kept)))),))


def exclusions_table(accounts: Mapping[str, CohortAccount]) -> list[Block]:
    """One row for each step, however many sites took it."""
    steps = grouped(
        ((step.action, step.subject), (site, (step.patients, account)))
        for site, account in accounts.items()
        for step in account.steps
    )
    rows = []
    for (action, subject), counts in steps.items():
        sites = list(dict.fromkeys(site for site, _ in counts))
        where = "every site" if len(sites) == len(accounts) > 2 else sites_cell(sites)
        rows.append((step_words(action, subject), noisy_sum([count for _, count in counts]), where))
    return [table("Each step, from the sites' own accounts", ("Step", "Patients", "Where"), rows)] if rows else []


def _flow_table(title: str, extracted: str, steps: Steps, parts: Mapping[str, str], note: str) -> Table:
    rows = [
        ("Extracted", extracted),
        *((step_words(action, subject), count) for action, subject, count in steps),
        *((f"In the {PART_NAMES[part]} part", count) for part, count in parts.items()),
    ]
    return table(title, ("", "Patients"), rows, note)


def account_table(account: CohortAccount) -> Table:
    def words(count: int | None) -> str:
        return f"<{account.k}" if count is None else f"{count:,}"

    steps = [(step.action, step.subject, words(step.patients)) for step in account.steps]
    parts = {str(part): words(count) for part, count in account.parts.items()}
    note = f"Each count has noise with an SD of {account.noise_sd:.2g}." if account.noise_sd else format_1.NOTE
    title = "The flow of patients, as the coordinator reads it"
    return _flow_table(title, words(account.extracted), steps, parts, note)


def preparation_blocks(cohort: Cohort) -> list[Block]:
    """With exact counts, for the site's eyes only."""
    preparation, extracted = cohort.preparation, f"{cohort.preparation.extracted:,}"
    parts = {str(part): f"{rows.patients:,}" for part, rows in cohort.parts.items() if part == "train" or len(rows)}
    steps = [(change.action, change.subject, f"{change.patients:,}") for change in preparation.changes]
    too_few = (
        f"The training part has {counted(cohort.train.patients, 'patient')}, and the policy asks for "
        f"{preparation.k} behind any figure that names this site. So it sends none. Its patients still count in "
        "the network's masked totals, if the study has any, and it receives the results."
    )
    note = f"These exact counts stay here. The coordinator learns them with noise, and none below {preparation.k}."
    return [
        *paragraphs([too_few] if 0 < cohort.train.patients < preparation.k else [], "problem"),
        Figure(title="This site's patients", panels=(flow_panel(extracted, steps, parts),)),
        _flow_table("Who is in the cohort", extracted, steps, parts, note),
    ]


def repeat_words(repeat: int) -> str:
    return (
        f"release number {repeat} on these patients, so its figures get {repeat**0.5:.1f} times the usual noise, and "
        "no total that includes this site is exact"
    )


def repeat_blocks(repeat: int) -> list[Block]:
    """Before attaching."""
    text = (
        f"With this extract the study would be a repeat: {repeat_words(repeat)}. A corrected extract counts, and so "
        "does each earlier study on the same register, clinic or trial."
    )
    return [Text(text=text, tone="problem")] if repeat > 1 else []
