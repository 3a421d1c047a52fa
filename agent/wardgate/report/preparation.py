"""What preparing the cohorts did: exactly at a site, and in rounded counts everywhere else."""

from collections.abc import Mapping, Sequence

from wardgate.blocks import Block, Figure, Flow, Panel, Stage, Table, Text
from wardgate.report.wording import PART_NAMES, grouped, sentence, sites_cell
from wardgate_gate.cohort.frozen import Action, Cohort
from wardgate_gate.release.reply import CohortAccount
from wardgate_gate.words import counted

_DID: dict[Action, str] = {
    "ineligible": "Not eligible, which requires that {}",
    "incomplete": "Left out with no complete row of {}",
    "no-outcome": "Left out for lacking {}",
    "thin-cell": "Left out for being in a small group of {}",
    "median": "Missing {} filled with the site's median",
    "blanked": "{} set to missing, since too few patients had it",
    "merged": "Levels merged in {}",
}
_FROM_TRAINING = ("incomplete", "no-outcome", "thin-cell")
_MOST_LOSSES = 8
Count = tuple[int | None, int]  # as released, and the site's k


def did(action: Action, subject: str) -> str:
    return _DID[action].format(subject)


def rounded(counts: Sequence[Count]) -> str:
    """The sum of released counts, claiming no more than they say."""
    known = sum(count for count, _ in counts if count)
    hidden = sum(k - 1 for count, k in counts if count is None)
    if not known:
        return "0" if not hidden else f"fewer than {hidden + 1}" if len(counts) == 1 else f"at most {hidden:,}"
    # A site never rounds below its k, so a sum can look more exact than it is.
    low, high = (round(total, -1) if len(counts) > 1 else total for total in (known, known + hidden))
    return f"about {low:,}" if low == high else f"about {low:,} to {high:,}"


def attrition(accounts: Sequence[CohortAccount], parts: Sequence[str]) -> Figure:
    steps = grouped(((s.action, s.subject), (s.patients, a.k)) for a in accounts for s in a.steps)
    flow = _flow(
        rounded([(a.extracted, a.k) for a in accounts]),
        [(action, subject, rounded(counts)) for (action, subject), counts in steps.items()],
        {part: rounded([(a.parts.get(part, 0), a.k) for a in accounts]) for part in parts},
    )
    caption = (
        "Each site rounds its counts to the nearest ten and hides those below its minimum, which may be zero. "
        "A range allows for the hidden ones, and the boxes need not add up."
    )
    if unsaid := sum(not account.steps and not account.parts.get("train") for account in accounts):
        caption += f" Exclusions are not known for {counted(unsaid, 'site')} with few or no training patients."
    return Figure(title=f"Patients at {counted(len(accounts), 'site')}", panels=(flow,), caption=caption)


def _flow(extracted: str, steps: Sequence[tuple[Action, str, str]], parts: Mapping[str, str]) -> Panel:
    losses = [f"{did(a, subject)}: {count}" for a, subject, count in steps if a in ("ineligible", *_FROM_TRAINING)]
    if len(losses) > _MOST_LOSSES + 1:
        losses[_MOST_LOSSES:] = [f"{len(losses) - _MOST_LOSSES} more reasons, in the table"]
    kept = "\n".join(f"{sentence(PART_NAMES.get(part, part))} part: {count}" for part, count in parts.items())
    first = Stage(text=f"Patients extracted: {extracted}", losses=tuple(losses))
    return Panel(marks=(Flow(stages=(first, Stage(text=kept))),))


def changes_table(accounts: Mapping[str, CohortAccount]) -> list[Block]:
    """One row for each thing done, however many sites did it."""
    order = list(_DID)
    done = grouped(
        ((step.action, step.subject), (site, (step.patients, account.k)))
        for site, account in accounts.items()
        for step in account.steps
    )
    rows = []
    for action, subject in sorted(done, key=lambda key: (order.index(key[0]), key[1])):
        sites = list(dict.fromkeys(site for site, _ in done[action, subject]))
        where = "every site" if len(sites) == len(accounts) > 2 else sites_cell(sites)
        rows.append((did(action, subject), rounded([count for _, count in done[action, subject]]), where))
    if not rows:
        return [Text(text="No site reported merging a level, filling in a number or leaving out a patient.")]
    note = (
        "Apart from eligibility, all of this concerns the training part. A merge counts the whole merged group. Tables "
        "show it as one, and a prediction model sees its largest level, though an outcome is never recoded."
    )
    title = "What was merged, filled in or left out"
    return [Table(title=title, columns=("What was done", "Patients", "Where"), rows=tuple(rows), notes=(note,))]


def preparation_blocks(cohort: Cohort) -> list[Block]:
    """With exact counts, for the site's eyes only."""
    done = cohort.preparation
    parts = {str(part): f"{rows.patients:,}" for part, rows in cohort.parts.items() if part == "train" or len(rows)}
    steps = [(change.action, change.subject, f"{change.patients:,}") for change in done.changes]
    blocks: list[Block] = []
    if 0 < cohort.train.patients < done.k:
        text = (
            f"The training part has {counted(cohort.train.patients, 'patient')}, and the policy asks for {done.k}. "
            "This site will sit out of the tables and fits, and still receive the results and models."
        )
        blocks.append(Text(text=text, tone="problem"))
    blocks.append(Figure(title="This site's patients", panels=(_flow(f"{done.extracted:,}", steps, parts),)))
    if steps:
        rows = tuple((did(action, subject), count) for action, subject, count in steps)
        blocks.append(Table(title="What preparing the cohort did", columns=("What was done", "Patients"), rows=rows))
    else:
        blocks.append(Text(text="Nothing had to be merged, filled in or left out."))
    note = f"These exact counts stay here. The coordinator learns them to the nearest ten, and none below {done.k}."
    return [*blocks, Text(text=note, tone="note")]


def repeat_blocks(repeat: int) -> list[Block]:
    if repeat == 1:
        return []
    text = (
        f"This would be release number {repeat} on these patients. Its figures get {repeat**0.5:.1f} times the usual "
        "noise, and no total that includes this site will be exact."
    )
    return [Text(text=text, tone="problem")]
