"""How many patients a study had, and whose are in its totals."""

from pydantic import ValidationError

from wardgate.display.blocks import Block, Figure, Text
from wardgate.display.wording import MAX_NAMES, in_order, listed
from wardgate.report.participation import cohort_accounts, parts_in_use
from wardgate.report.preparation import attrition, flow_panel, noisy_sum
from wardgate.study.results import Results
from wardgate.summaries.count import FlowCount, PatientFlow
from wardgate_gate.words import counted

_ABOUT = "about "


def _total_flow(results: Results) -> PatientFlow | None:
    for analysis in results.analyses.values():
        if results.totals and "flow" in analysis.summary:
            try:
                return PatientFlow.model_validate(analysis.summary["flow"])
            except ValidationError:  # an outside method may mean something else by the word
                continue
    return None


def _analysed(results: Results) -> FlowCount | None:
    """The patients in the largest exact analysis, or else the largest, from the key "patients" of its summary."""
    counts = [
        FlowCount(n=analysis.summary["patients"], exact=analysis.summary.get("exact") is True)
        for analysis in results.analyses.values()
        if results.totals and isinstance(analysis.summary.get("patients"), int) and analysis.summary["patients"]
    ]
    return max(counts, key=lambda count: (count.exact, count.n), default=None)


def _exact_training(results: Results) -> int | None:
    """An exact analysis of every site that also counts whom it left out gives the size of the training part."""
    if not results.totals or cohort_accounts(results).keys() - {*results.totals.sites}:
        return None
    for summary in (analysis.summary for analysis in results.analyses.values()):
        analysed, left_out = summary.get("patients"), summary.get("patients_left_out")
        if summary.get("exact") is True and isinstance(analysed, int) and isinstance(left_out, int):
            return analysed + left_out
    return None


def patient_facts(results: Results) -> list[tuple[str, str]]:
    """The cohort's size, and that of its training part if it has others."""
    accounts, parts, flow = cohort_accounts(results).values(), parts_in_use(results.study), _total_flow(results)
    analysed, exact_training = _analysed(results), _exact_training(results)
    if flow:
        known = sum(count.n or 0 for count in flow.parts.values())
        is_exact = all(count.exact for count in flow.parts.values())
        patients = FlowCount(n=known or None, exact=is_exact).text(flow.k, _ABOUT)
        training = flow.parts.get("train", FlowCount(n=0, exact=True)).text(flow.k, _ABOUT)
    elif exact_training:
        return [("Patients" if len(parts) == 1 else "Training patients", f"{exact_training:,}")]
    elif analysed and results.totals:
        label = "Patients analysed" if len(parts) == 1 else "Training patients analysed"
        return [(label, analysed.text(results.totals.k, _ABOUT))]
    elif accounts:
        patients = noisy_sum([(account.parts.get(part, 0), account) for account in accounts for part in parts])
        training = noisy_sum([(account.parts.get("train", 0), account) for account in accounts])
    else:
        return [("Patients", "Not known")]
    if len(parts) == 1:
        return [("Patients", patients)]
    return [("Patients", patients), ("In the training part", training)]


def totals_fact(results: Results) -> tuple[str, str]:
    totals = results.totals
    if not totals:
        return "Network totals", "None"
    exactness = f"exact for groups of {totals.k} or more" if totals.repeat == 1 else "with noise"
    return "Network totals", f"{counted(len(totals.sites), 'site')}, {exactness}"


def totals_words(results: Results) -> str:
    totals = results.totals
    if not totals:
        return "The study has no masked totals. Overall figures are sums of the sites' own, each with its noise."
    outside = in_order(results.sites.keys() - set(totals.sites))
    who = f"all {len(totals.sites):,} sites"
    if outside:
        who = f"{len(totals.sites):,} of the {len(results.sites):,} sites, without {listed(outside, MAX_NAMES)}"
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
    flow, accounts = _total_flow(results), cohort_accounts(results)
    if flow and results.totals:
        extracted = flow.extracted
        if extracted.n and not extracted.exact:  # the noise on a small count can be negative
            extracted = extracted.replace(n=max(extracted.n, sum(count.n or 0 for count in flow.parts.values())))
        panel = flow_panel(
            extracted.text(flow.k, _ABOUT),
            [("ineligible", count.criterion, count.text(flow.k, _ABOUT)) for count in flow.excluded],
            {part: count.text(flow.k, _ABOUT) for part, count in flow.parts.items()},
        )
        how = "which are exact" if flow.extracted.exact else "in which “about” marks a count with a little noise"
        title = f"Patients at {counted(len(results.totals.sites), 'site')}"
        return [Figure(title=title, panels=(panel,), caption=f"From the network's totals, {how}.")]
    if not accounts:
        return [Text(text="No site released an account of its cohort.")]
    analysed = _analysed(results)
    least = (analysed.n or 0) if analysed and analysed.exact else 0
    figure = attrition([*accounts.values()], parts_in_use(results.study), _exact_training(results), least)
    silent = listed(in_order(site for site in results.sites if site not in accounts), MAX_NAMES)
    note = Text(text=f"These counts leave out {silent}, which released none.", tone="note")
    return [figure, note] if silent else [figure]
