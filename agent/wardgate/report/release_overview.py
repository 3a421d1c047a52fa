"""The opening of a review or a release: what leaves readable, what leaves masked, and what never leaves."""

import re
from collections.abc import Collection, Iterator, Sequence

import numpy as np

from wardgate.display.blocks import Block, Table
from wardgate.display.wording import KIND_WORDS, MAX_NAMES, Variables, in_order, in_plain_words, labeller, listed
from wardgate.report import format_1
from wardgate.report.building import facts_table, paragraphs
from wardgate_gate.protection.blocks import COUNT_SD
from wardgate_gate.release.reply import CohortAccount, Content, HomeOutput, MaskedOutput, Sent
from wardgate_gate.statistics.base import SumsOutput
from wardgate_gate.totals.members import Members
from wardgate_gate.words import counted

ItemKey = tuple[str, str]  # analysis, slot
READABLE, MASKED, NEVER = "Leaves readable", "Leaves masked", "Never leaves"
SMALLEST, NOISE = "Smallest group", "Noise"


def outputs_of(content: Content) -> dict[ItemKey, Sent]:
    return {
        (name, slot): output for name in content.analyses for slot, output in content.unshared(name).outputs.items()
    }


def is_total(output: Sent) -> bool:
    return isinstance(output, MaskedOutput | HomeOutput)


def kind_words(output: Sent) -> str:
    return in_plain_words(str(getattr(getattr(output, "of", output), "kind", "")))


def never_leaves(identifier: str) -> str:
    which = f", the identifier in the column “{identifier}”," if identifier else ", any identifier,"
    return f"Any patient's row or value{which} and every column that the study does not use."


def overview(
    content: Content, variables: Variables, site: str, identifier: str = "", members: Members | None = None
) -> Table:
    outputs, account = list(outputs_of(content).values()), content.cohort
    totals = [output for output in outputs if is_total(output)]
    readable = [output for output in outputs if not is_total(output)]
    facts = {
        READABLE: _readable(readable, account),
        MASKED: _masked(totals, members, site),
        "What could open": _could_open(totals, members),
        NEVER: never_leaves(identifier),
        SMALLEST: _smallest(readable, account, variables) if account else "",
        NOISE: _noise(account, readable) if account else "",
    }
    return facts_table("", facts)


def with_unusual(overview: Table, unusual: Sequence[str]) -> list[Block]:
    """What is unusual stands above the overview. If nothing is, its last row says so."""
    if unusual:
        return [*paragraphs(unusual, "problem"), overview]
    return [overview.replace(rows=(*overview.rows, ("Anything unusual", "Nothing.")))]


def _kinds(outputs: Sequence[Sent], *more: str) -> str:
    return f"{counted(len(outputs), 'item')}: {'; '.join(dict.fromkeys([*map(kind_words, outputs), *more]))}."


def _readable(outputs: Sequence[Sent], account: CohortAccount | None) -> str:
    if not account:
        return "No figure about any patient leaves."
    what = _kinds(outputs, KIND_WORDS["flow"]) if outputs else "Only the counts in the flow of patients."
    return f"{what} The coordinator reads these under this site's name, and the results can show them to every site."


def _masked(outputs: Sequence[Sent], members: Members | None, site: str) -> str:
    if not outputs:
        return "Nothing in this exchange."
    others = "the other members"
    if members:
        others = listed(in_order(name for name in members.covered if name != site), MAX_NAMES)
    if isinstance(outputs[0], HomeOutput):
        return f"{_kinds(outputs)} This site coordinates, so they are added here to the masked sums of {others}."
    return f"{_kinds(outputs)} They look random, and can be read only once added to those of {others}."


def _could_open(outputs: Sequence[Sent], members: Members | None) -> str:
    if not (outputs and members):
        return ""
    total = f"Only the total over these {len(members.covered):,} sites"
    if not any(output.sums.has_exact for output in outputs if isinstance(output, MaskedOutput | HomeOutput)):
        return f"{total}, with noise. None of these totals can be exact."
    return (
        f"{total}: exactly where each group behind it has {members.k} patients among them, and otherwise with noise. "
        "A member can take its own part from a total."
    )


def _counts(output: Sent, noise_sd: float) -> Iterator[tuple[int, str]]:
    """The counts of patients among an output's figures, which are its whole numbers with a count's noise."""
    if isinstance(output, SumsOutput):
        figures = output.figures.at_noisy_sizes
        starts = np.cumsum(figures.sizes) - figures.sizes
        for name, state, start in zip(figures.names, figures.states, starts, strict=True):
            value, variance = figures.values[start], figures.variances[start]
            is_count = np.isclose(variance, noise_sd**2) or (state == "exact" and ": " not in name)
            if is_count and value >= figures.k and value == round(value):
                yield int(value), name
    patients = getattr(output, "patients", None)
    if isinstance(patients, int) and not isinstance(output, SumsOutput):
        yield patients, "patients behind a model"


def _group_words(name: str, variables: Variables) -> str:
    """An evaluation's count is named as in "internal, level 1: events of 'failure' at 'yes'"."""
    name = re.sub(r"^(internal|external)(, level \d+)?: ", "", name)
    for key, variable in variables.items():
        for level in getattr(variable, "levels", ()):
            for side, who in (("non-events", "without"), ("events", "with")):
                if name == f"{side} of {key!r} at {level!r}":
                    return f"scored patients {who} the outcome, {variable.label or key}: {level}"
    return labeller(variables)(name)


def _smallest(outputs: Sequence[Sent], account: CohortAccount, variables: Variables) -> str:
    minimum = f"This site's minimum is {account.k}."
    if not account.noise_sd:
        return minimum
    flow = (account.extracted, *account.parts.values(), *(step.patients for step in account.steps))
    counts = [count for output in outputs for count in _counts(output, account.noise_sd)]
    counts += [(count, "in the flow of patients") for count in flow if count]
    if not counts:
        return f"No readable count leaves. {minimum}"
    size, name = min(counts)
    hidden = sum(output.figures.states.count("hidden") for output in outputs if isinstance(output, SumsOutput))
    smaller = f" Smaller or empty groups hide {counted(hidden, 'figure')}." if hidden else ""
    return f"About {size:,} ({_group_words(name, variables)}). {minimum}{smaller}"


def _noise(account: CohortAccount, outputs: Sequence[Sent]) -> str:
    if not account.noise_sd:
        return format_1.NOTE
    exact = sum(output.figures.states.count("exact") for output in outputs if isinstance(output, SumsOutput))
    words = noise_words(account.noise_sd, {kind_words(output) for output in outputs})
    return f"None on {counted(exact, 'figure')}, by the waiver. Elsewhere: {words}" if exact else words


def noise_words(count_sd: float, kinds: Collection[str]) -> str:
    """`kinds` are the words for what leaves readable."""
    words = (
        f"Each readable count is off by about {count_sd:.2g} patients (one SD), or a little more. Other figures have "
        "enough to cover one patient."
    )
    if KIND_WORDS["mixed-sums"] in kinds and count_sd == COUNT_SD:
        words += " A model of repeated measurements can have less, and anyone who stands out in it is weighted down."
    return words
