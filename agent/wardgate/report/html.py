"""The report of a finished study, and a site's own results."""

from collections.abc import Mapping, Sequence

from wardgate.blocks import Block, Table, Text
from wardgate.report.methods_text import methods_paragraphs
from wardgate.report.page import Page, Section, render_page
from wardgate.report.participation import absences, cohort_accounts, parts_in_use, who_took_part, withheld
from wardgate.report.preparation import attrition, changes_table, preparation_blocks
from wardgate.report.protocol import design_blocks, facts_table
from wardgate.report.wording import MOST_NAMES, grouped, in_order, listed
from wardgate.results import AnalysisResult, Results
from wardgate_gate.cohort.frozen import Cohort
from wardgate_gate.words import counted

_MOST_BOXES = 10


def render_report(results: Results) -> str:
    return render_page(report_page(results))


def report_page(results: Results) -> Page:
    record = {
        "Version": str(results.version),
        "Study hash (SHA-256)": results.study_hash,
        **{f"Method of {name}": f"{one.method} {one.version}" for name, one in results.analyses.items()},
    }
    sections = [
        Section("Read this first", _problems(results)),
        Section("Who took part", who_took_part(results)),
        Section("The cohort", _cohort(results)),
        *(Section(_heading(name, one), _analysis(results, one)) for name, one in results.analyses.items()),
        Section("What was withheld", withheld(results)),
        Section("Methods, for the paper", [Text(text=text) for text in methods_paragraphs(results)]),
        Section("The study", [*design_blocks(results.study), facts_table("What the sites accepted", record)]),
    ]
    took_part = sum(site.standing == "took part" for site in results.sites.values())
    facts = [
        ("Sites", f"{took_part} of {len(results.sites)} replied"),
        ("Exchanges", str(results.exchanges)),
        ("Run", "On one machine") if results.rehearsal else ("Coordinator", results.coordinator),
        ("Date", results.date),
    ]
    kind = "Report of a rehearsal" if results.rehearsal else "Study report"
    return Page(kind, results.study.title, sections, lead=results.study.question, facts=facts, contents=True)


def local_page(results: Results, site: str, local: Mapping[str, Sequence[Block]], cohort: Cohort | None = None) -> Page:
    """`local` holds each analysis's blocks on the site's own patients."""
    warning = "This page describes this site's own patients and has not passed the gate. Do not send it to anyone."
    sections = [
        Section("", [Text(text=warning, tone="problem")]),
        Section("The cohort", preparation_blocks(cohort) if cohort else ()),
        *(Section(_heading(name, results.analyses[name]), blocks) for name, blocks in local.items()),
    ]
    return Page("A site's own results", results.study.title, sections, facts=[("Site", site), ("Date", results.date)])


def _heading(name: str, analysis: AnalysisResult) -> str:
    return f"{name}: {analysis.title}"


def _problems(results: Results) -> list[Block]:
    texts = []
    for name, analysis in results.analyses.items():
        if analysis.failure:
            texts.append(f"{name} gave no result. {analysis.failure}")
        texts += [f"{name}: {one.text}" for one in analysis.blocks if isinstance(one, Text) and one.tone == "problem"]
    absent = grouped((one.standing, site) for site, one in results.sites.items() if one.standing != "took part")
    texts += [f"{listed(sites, MOST_NAMES)} {standing}." for standing, sites in absent.items()]
    texts += results.notes
    blocks: list[Block] = [Text(text=text, tone="problem") for text in texts[:_MOST_BOXES]]
    if rest := tuple((text,) for text in texts[_MOST_BOXES:]):
        blocks.append(Table(title=f"And {len(rest):,} more", columns=("",), rows=rest))
    return blocks


def _cohort(results: Results) -> list[Block]:
    accounts = cohort_accounts(results)
    if not accounts:
        return [Text(text="No site released an account of its cohort.")]
    blocks: list[Block] = [attrition(list(accounts.values()), parts_in_use(results.study))]
    if silent := [site for site in results.sites if site not in accounts]:
        text = f"These counts leave out {listed(in_order(silent), MOST_NAMES)}, which released none."
        blocks.append(Text(text=text, tone="note"))
    return blocks + changes_table(accounts)


def _analysis(results: Results, analysis: AnalysisResult) -> list[Block]:
    if analysis.failure:
        return [Text(text=f"This analysis gave no result. {analysis.failure}", tone="problem")]
    sites = f"{len(analysis.contributors)} of {counted(len(results.sites), 'site')}"
    lines = [f"From {sites}, in {counted(analysis.exchanges, 'exchange')}.", *absences(results, analysis)]
    basis = Text(text="\n".join(lines), tone="note")
    return [basis, *sorted(analysis.blocks, key=lambda one: not (isinstance(one, Text) and one.tone == "problem"))]
