"""The report of a finished study, and a site's own results."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import count

from wardgate.display.blocks import Block, Text
from wardgate.report import cautions, format_1
from wardgate.report.building import facts_table, paragraphs
from wardgate.report.cohort_flow import flow_blocks, patient_facts, totals_fact, totals_words
from wardgate.report.methods_text import methods_paragraphs
from wardgate.report.page import Page, Section, render_page
from wardgate.report.participation import absences, cohort_accounts, who_took_part, withheld
from wardgate.report.placing import Placed, place
from wardgate.report.preparation import exclusions_table, preparation_blocks
from wardgate.report.protocol import design_blocks
from wardgate.study.results import AnalysisResult, Results
from wardgate_gate.cohort.frozen import Cohort
from wardgate_gate.words import counted

METHODS = "Methods, for the paper"
_MAX_WITH_TABLES = 3  # analyses; with more, the first screen has room for only a sentence on each


def render_report(results: Results) -> str:
    return render_page(report_page(results))


def report_page(results: Results) -> Page:
    """The findings, then the paper's tables and figures, then an appendix."""
    # The cohort's description comes first, so that it is Table 1.
    names = sorted(results.analyses, key=lambda name: results.analyses[name].question != "describe")
    placed = {name: place(results.analyses[name].blocks, results.sites) for name in names}
    main = [
        Section("The cohort", _cohort(results)),
        *(Section(_heading(name, results.analyses[name]), _analysis(results, name, placed[name])) for name in names),
    ]
    sections = [
        Section("Findings", _findings(results, placed), place="finding"),
        Section(cautions.TITLE, cautions.all_cautions(results)),
        *_numbered(main),
        Section(METHODS, paragraphs(methods_paragraphs(results))),
        *(replace(section, place="appendix") for section in _numbered(_appendix(results, placed), "A")),
    ]
    kind = "Report of a rehearsal" if results.rehearsal else "Study report"
    return Page(kind, results.study.title, sections, lead=results.study.question, facts=_facts(results), contents=True)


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


def _facts(results: Results) -> list[tuple[str, str]]:
    took_part = sum(site.standing == "took part" for site in results.sites.values())
    return [
        *patient_facts(results),
        ("Sites", f"{took_part} of {len(results.sites)} replied"),
        totals_fact(results),
        ("Exchanges", str(results.exchanges)),
        ("Run", "On one machine") if results.rehearsal else ("Coordinator", results.coordinator),
        ("Date", results.date),
    ]


def _findings(results: Results, placed: Mapping[str, Placed]) -> list[Block]:
    """The cautions, every estimate, and then the figures. Answers come before descriptions, and sentences first."""

    def rank(name: str) -> tuple[bool, bool]:
        has_sentence = any(isinstance(block, Text) for block in placed[name].estimates)
        return results.analyses[name].question in ("describe", "sites"), not has_sentence

    blocks = cautions.few_cautions(results)
    figures: dict[str, Block] = {}
    for name in sorted(placed, key=rank):
        analysis, estimates, figure = results.analyses[name], placed[name].estimates, placed[name].figure
        if len(placed) > _MAX_WITH_TABLES:
            estimates = [block for block in estimates if isinstance(block, Text)] or estimates
        if estimates:
            blocks += [Text(text=_heading(name, analysis), tone="heading"), *estimates]
        # A cohort's histograms are no finding, unless there is nothing else to show.
        if figure and not (analysis.question == "describe" and figures):
            figures[name] = figure.replace(title=f"{figure.title} ({name})")
    return [*blocks, *figures.values()]


def _numbered(sections: Sequence[Section], prefix: str = "") -> list[Section]:
    numbers = {"table": count(1), "figure": count(1)}

    def number(block: Block) -> Block:
        if isinstance(block, Text):
            return block
        label = f"{block.kind.capitalize()} {prefix}{next(numbers[block.kind])}."
        return block.model_copy(update={"title": f"{label} {block.title}".strip()})

    return [replace(section, blocks=[number(block) for block in section.blocks]) for section in sections]


def _appendix(results: Results, placed: Mapping[str, Placed]) -> list[Section]:
    record = {
        "Version": str(results.version),
        "Study hash (SHA-256)": results.study_hash,
        **{f"Method of {name}": f"{result.method} {result.version}" for name, result in results.analyses.items()},
    }
    return [
        Section("Who took part", who_took_part(results)),
        Section("How the cohorts were selected", exclusions_table(cohort_accounts(results))),
        *(Section(f"More on {name}", blocks.appendix) for name, blocks in placed.items()),
        Section("What was withheld", withheld(results)),
        Section("The study", [*design_blocks(results.study), facts_table("What the sites accepted", record)]),
    ]


def _cohort(results: Results) -> list[Block]:
    if format_1.is_format_1(cohort_accounts(results).values()):
        return flow_blocks(results)
    return [Text(text=totals_words(results)), *flow_blocks(results)]


def _analysis(results: Results, name: str, placed: Placed) -> list[Block]:
    analysis = results.analyses[name]
    if analysis.failure:
        return [Text(text=f"This analysis gave no result. {analysis.failure}", tone="problem")]
    sites = f"{len(analysis.contributors)} of {counted(len(results.sites), 'site')}"
    lines = [f"From {sites}, in {counted(analysis.exchanges, 'exchange')}.", *absences(results, analysis)]
    return [Text(text="\n".join(lines), tone="note"), *placed.main]
