"""What the cohort table holds, and how it is shown."""

from typing import Any

from wardgate.api import Block, Design, Record, Table, Text, summaries
from wardgate.api.formatting import counted, p_value
from wardgate_describe.flow import flow_tables
from wardgate_describe.groups import Difference


class Grouped(Record):
    """The columns for the levels of the variable `by`."""

    by: str
    groups: tuple[summaries.Summary, ...]  # for each level, and then for those who lack it
    differences: dict[str, Difference]


class Described(Record):
    patients: summaries.Summary
    visits: summaries.Summary | None
    patient_groups: Grouped | None = None
    visit_groups: Grouped | None = None
    flow: summaries.PatientFlow | None = None

    @property
    def contributors(self) -> tuple[str, ...]:
        return self.patients.covered or self.patients.sites

    @property
    def has_several_visits(self) -> bool:
        """Whether the table of visits differs from that of patients by more than noise."""
        if not self.visits:
            return False
        patients, visits = self.patients.overall_size, self.visits.overall_size
        excess = visits.at_least - patients.at_least - 3 * (visits.variance + patients.variance) ** 0.5
        if not (visits.variance or patients.variance):
            return excess > 0
        return excess > 0 or any(tally.max_rows > 1 for tally in self.visits.tallies.values())


def blocks(result: Described, design: Design) -> list[Block]:
    has_other_parts = design.split.has("validation") or design.split.has("test") or bool(design.evaluate_only)
    who = "Training patients" if has_other_parts else "Patients"
    title = f"{who} at their first visit" if result.visits else who
    shown: list[Block] = [Text(text=_scope(result, design, has_other_parts), place="finding")]
    shown += flow_tables(result.flow)
    parts = (
        (result.patients, result.patient_groups, title),
        (result.visits, result.visit_groups, f"All visits of the {who.lower()}"),
    )
    for summary, grouped, name in parts:
        if summary:
            overall, *by_site = _tables(summary, grouped, name, design)
            shown += [overall, *summaries.histograms(summary, f"{name}: distributions"), *by_site]
    return shown


def _scope(result: Described, design: Design, has_other_parts: bool) -> str:
    size = result.patients.overall_size.text(about="about ")
    sites = [site for site in result.contributors if site not in design.evaluate_only]
    text = f"The cohort table describes {size} patients at {counted(len(sites), 'site')}."
    if has_other_parts:
        text += " Patients set aside for validation or testing are not in it."
    lacking = len(design.sites) - len(design.evaluate_only) - len(sites)
    if lacking and not result.patients.network:
        text += f" It leaves out {counted(lacking, 'site')} that released no figures."
    return text


def _tables(summary: summaries.Summary, grouped: Grouped | None, title: str, design: Design) -> list[Table]:
    if not grouped:
        return summaries.cohort_tables(summary, title)
    label, levels = design.label(grouped.by), design.category(grouped.by, "by").levels
    groups = {f"{label}: {level}": group for level, group in zip(levels, grouped.groups, strict=False)}
    notes = []
    lacking = grouped.groups[-1].overall_size
    if lacking.at_least:
        groups[f"{label}: missing"] = grouped.groups[-1]
    elif grouped.by in summary.network and summary.network[grouped.by].small[0, -1]:
        notes.append(f"“Overall” includes {lacking.text()} who lack {label}.")
    differences = grouped.differences.items()
    beside = {"SMD": {name: difference.smd_text() for name, difference in differences if difference.smd is not None}}
    notes.append(
        f"SMD: standardised mean difference{', averaged over pairs of groups' if len(levels) > 2 else ''}, "
        "leaving out missing values, and groups and levels too small to show."
    )
    tests = {name: difference.test for name, difference in differences if difference.test}
    if tests:
        beside["p"] = {name: p_value(test.p) for name, test in tests.items()}
        used = " or ".join(sorted({test.name for test in tests.values()}))
        notes.append(f"p: {used} on the same patients, with any noise included and no correction for multiple tests.")
    overall, *by_site = summaries.cohort_tables(summary, title, groups, beside, notes)
    return [overall.replace(title=f"{title}, by {label}"), *by_site]


def entries(result: Described, design: Design) -> dict[str, Any]:
    found: dict[str, Any] = {"part": "train", "patients": _entries(result.patients, result.patient_groups, design)}
    if result.visits:
        found["visits"] = _entries(result.visits, result.visit_groups, design)
    if result.flow:
        found["flow"] = result.flow.model_dump(mode="json")
    return found


def _entries(summary: summaries.Summary, grouped: Grouped | None, design: Design) -> dict[str, Any]:
    if not grouped:
        return summaries.entries(summary)
    variable = design.category(grouped.by, "by")
    found = summaries.entries(summary, {variable.spell((code,)): group for code, group in enumerate(grouped.groups)})
    for name, difference in grouped.differences.items():
        test = difference.test.model_dump(mode="json", exclude={"sites"}) if difference.test else None
        found["variables"][name] |= {"smd": difference.smd, "group_test": test}
    return found | {"by": grouped.by}
