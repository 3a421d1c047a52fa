"""How many patients a study had, and whose are in its totals."""

from typing import Literal

from pydantic import ValidationError

from wardgate.blocks import Block, Figure, Text
from wardgate.report.participation import cohort_accounts, parts_in_use
from wardgate.report.preparation import attrition, flow_panel, noisy_sum
from wardgate.report.wording import MOST_NAMES, in_order, listed
from wardgate.results import Results
from wardgate_gate.record import Record
from wardgate_gate.words import counted


class _Count(Record):
    n: int | None
    exact: bool
    criterion: str = ""

    def words(self, k: int) -> str:
        return f"<{k}" if self.n is None else f"{self.n:,}" if self.exact else f"about {self.n:,}"


class _Flow(Record):
    """The key "flow" of a cohort table's summary."""

    k: int
    extracted: _Count
    excluded: list[_Count]
    parts: dict[Literal["train", "validation", "test"], _Count]


def _total_flow(results: Results) -> _Flow | None:
    for analysis in results.analyses.values():
        if results.totals and "flow" in analysis.summary:
            try:
                return _Flow.model_validate(analysis.summary["flow"])
            except ValidationError:  # an outside method may mean something else by the word
                continue
    return None


def patient_facts(results: Results) -> list[tuple[str, str]]:
    accounts, parts = cohort_accounts(results).values(), parts_in_use(results.study)
    if flow := _total_flow(results):
        counts = list(flow.parts.values())
        known = _Count(n=sum(one.n or 0 for one in counts) or None, exact=all(one.exact for one in counts))
        patients, training = known.words(flow.k), flow.parts.get("train", _Count(n=0, exact=True)).words(flow.k)
    elif accounts:
        patients = noisy_sum([(account.parts.get(part, 0), account) for account in accounts for part in parts])
        training = noisy_sum([(account.parts.get("train", 0), account) for account in accounts])
    else:
        return [("Patients", "Not known")]
    return [("Patients", patients), *([("In the training part", training)] if len(parts) > 1 else [])]


def totals_fact(results: Results) -> tuple[str, str]:
    if not (totals := results.totals):
        return "Network totals", "None"
    exactness = f"exact from {totals.k} patients" if totals.repeat == 1 else "with noise"
    return "Network totals", f"{counted(len(totals.sites), 'site')}, {exactness}"


def totals_words(results: Results) -> str:
    if not (totals := results.totals):
        return "The study has no masked totals. Overall figures are sums of the sites' own, each with its noise."
    outside = in_order(results.sites.keys() - set(totals.sites))
    who = f"all {len(totals.sites):,} sites"
    if outside:
        who = f"{len(totals.sites):,} of the {len(results.sites):,} sites, without {listed(outside, MOST_NAMES)}"
    if totals.repeat > 1:
        return (
            f"The network's totals cover {who}. None is exact, because this is release {totals.repeat} on these "
            f"patients: they have {totals.repeat**0.5:.1f} times the usual noise, which the intervals include."
        )
    return (
        f"The network's totals cover {who}. A total is exact where each group behind it has {totals.k} patients in the "
        "network, and otherwise has noise. Histograms and measures of prediction always have noise."
    )


def flow_blocks(results: Results) -> list[Block]:
    if (flow := _total_flow(results)) and results.totals:
        panel = flow_panel(
            flow.extracted.words(flow.k),
            [("ineligible", count.criterion, count.words(flow.k)) for count in flow.excluded],
            {part: count.words(flow.k) for part, count in flow.parts.items()},
        )
        how = "which are exact" if flow.extracted.exact else "in which “about” marks a count with a little noise"
        title = f"Patients at {counted(len(results.totals.sites), 'site')}"
        return [Figure(title=title, panels=(panel,), caption=f"From the network's totals, {how}.")]
    if not (accounts := cohort_accounts(results)):
        return [Text(text="No site released an account of its cohort.")]
    blocks: list[Block] = [attrition(list(accounts.values()), parts_in_use(results.study))]
    if silent := [site for site in results.sites if site not in accounts]:
        text = f"These counts leave out {listed(in_order(silent), MOST_NAMES)}, which released none."
        blocks.append(Text(text=text, tone="note"))
    return blocks
