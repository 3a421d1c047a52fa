"""A forecast's page: what would be exact, noisy or hidden."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from wardgate.display.blocks import Block, Table, Text
from wardgate.display.wording import first_lines, grouped, in_order, listed, sites_cell
from wardgate.report.building import paragraphs, table
from wardgate.report.page import Page, Section
from wardgate.study.limits import policy_notes
from wardgate.study.results import Results

_MAX_NAMED = 4


@dataclass(frozen=True)
class Outcome:
    """Of one rehearsal."""

    results: Results
    totals: set[tuple[str, str, str]]  # the analysis, how its total would open, and the total's purpose
    by_site: dict[str, Counter[str]]  # site → state → figures


def forecast_page(outcomes: Sequence[Outcome], assumptions: str) -> Page:
    rehearsals = [outcome.results for outcome in outcomes]
    study = rehearsals[0].study
    in_totals = min(len(results.totals.sites) if results.totals else 0 for results in rehearsals)
    analyses = [analysis for results in rehearsals for analysis in results.analyses.items()]
    failed = Counter((name, analysis.failure) for name, analysis in analyses if analysis.failure)
    problems = [
        f"{name} would give no result in {times} of {len(rehearsals)} rehearsals. {why}"
        for (name, why), times in failed.items()
    ]
    sections = [
        Section("", paragraphs([*problems, *policy_notes(study)], "problem")),
        Section("The network's totals", _totals(outcomes)),
        Section("Who would sit out", _sitting_out(rehearsals)),
        Section("Each site's own figures", [_by_site(outcomes)]),
        Section("What this assumes", [Text(text=assumptions)]),
    ]
    facts = [
        ("Sites", f"{len(rehearsals[0].sites):,}"),
        ("In the totals", f"{in_totals:,}"),
        ("Exchanges", f"about {max(results.exchanges for results in rehearsals)}"),
    ]
    return Page("Forecast", study.title, sections, facts=facts)


def _totals(outcomes: Sequence[Outcome]) -> list[Block]:
    seen = Counter(total for outcome in outcomes for total in outcome.totals)
    if not seen:
        text = "There would be none, so no figure would be exact. Totals need three sites, and a method that has them."
        return [Text(text=text)]
    alike = grouped(((analysis, how, times), what) for (analysis, how, what), times in seen.items())
    rows = tuple(
        (analysis, how, first_lines(sorted(whats), _MAX_NAMED), f"{times} of {len(outcomes)}")
        for (analysis, how, times), whats in sorted(alike.items())
    )
    return [table("", ("Analysis", "Would be", "What", "Rehearsals"), rows)]


def _sitting_out(rehearsals: Sequence[Results]) -> list[Block]:
    seen = Counter(
        (site, name, why)
        for results in rehearsals
        for name, analysis in results.analyses.items()
        for site, why in analysis.left_out.items()
        if site not in results.study.sites.evaluate_only
    )
    if not seen:
        return [Text(text="Every site would take part in everything.")]
    alike = sorted(grouped(((name, why, times), site) for (site, name, why), times in seen.items()).items())
    rows = ((sites_cell(sites), name, why, f"{times} of {len(rehearsals)}") for (name, why, times), sites in alike)
    return [table("", ("Sites", "Analysis", "Because", "Rehearsals"), rows)]


def _by_site(outcomes: Sequence[Outcome]) -> Table:
    rows, analyses = [], [analysis for outcome in outcomes for analysis in outcome.results.analyses.items()]
    for site in in_order(outcomes[0].results.sites):
        states = sum((outcome.by_site[site] for outcome in outcomes), Counter[str]())
        kept = [(name, what) for name, analysis in analyses for what in analysis.withheld.get(site, ())]
        counts = (f"{round(states[state] / len(outcomes)):,}" for state in ("exact", "noisy", "hidden"))
        where = f", in {listed(dict.fromkeys(name for name, _ in kept))}" if kept else ""
        rows.append((site, *counts, f"{len(set(kept)):,}{where}"))
    note = (
        "A figure that names a site is exact only under a waiver. What is hidden or withheld by site still counts in "
        "the network's totals. Figures are the rehearsals' average, and items are those withheld in any of them."
    )
    return table("", ("Site", "Exact figures", "With noise", "Hidden", "Items withheld whole"), rows, note)
