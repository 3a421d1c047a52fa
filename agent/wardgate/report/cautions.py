"""What a reader must know before trusting the results, in a few groups."""

from wardgate.display.blocks import Block, Text
from wardgate.display.wording import MAX_NAMES, grouped, in_order, listed
from wardgate.report.building import paragraphs, table
from wardgate.study.results import Results

TITLE = "All the cautions"
_MAX_IN_GROUP = 2


def few_cautions(results: Results) -> list[Block]:
    """One for each group.

    Problems that a method marks as findings come first, and are never cut short. In a rehearsal, that is how a method
    says that its result differs from the pooled one.
    """
    said = [" ".join(_problems(results, findings=True))]
    for texts in _groups(results).values():
        shown = texts[:_MAX_IN_GROUP]
        if len(texts) > len(shown):
            shown.append(f"See {len(texts) - len(shown):,} more under “{TITLE}”.")
        said.append(" ".join(shown))
    return paragraphs(said, "problem")


def all_cautions(results: Results) -> list[Block]:
    """Nothing, if the few have said it all."""
    groups = _groups(results)
    if all(len(texts) <= _MAX_IN_GROUP for texts in groups.values()):
        return []
    return [table("", ("About", "Caution"), ((group, text) for group, texts in groups.items() for text in texts))]


def _groups(results: Results) -> dict[str, list[str]]:
    failures = grouped((analysis.failure, name) for name, analysis in results.analyses.items() if analysis.failure)
    return {
        "No result": [f"{listed(names)} gave no result. {why}" for why, names in failures.items()],
        "The analyses": _problems(results, findings=False),
        # An amendment is routine, and must not push a withdrawal out of sight.
        "The study": sorted(results.notes, key=lambda note: note.startswith("Amended")),
        "Missing sites": _missing_sites(results),
    }


def _problems(results: Results, *, findings: bool) -> list[str]:
    """Each once, after the analyses that have it."""
    problems = grouped(
        (block.text, name)
        for name, analysis in results.analyses.items()
        for block in analysis.blocks
        if isinstance(block, Text) and block.tone == "problem" and (block.place == "finding") == findings
    )
    return [f"{listed(dict.fromkeys(names))}: {text}" for text, names in problems.items()]


def _missing_sites(results: Results) -> list[str]:
    standings = grouped((record.standing, site) for site, record in results.sites.items())
    present = set(standings.pop("took part", []))
    sat_out: dict[str, list[str]] = {}  # some sites, in words → the analyses
    for name, analysis in results.analyses.items():
        sites = present & analysis.left_out.keys()
        if sites and not analysis.failure:
            sat_out.setdefault(listed(in_order(sites), MAX_NAMES), []).append(name)
    return [
        *(f"{listed(sites, MAX_NAMES)} {standing}." for standing, sites in standings.items()),
        *(f"{sites} sat out of {listed(names)}." for sites, names in sat_out.items()),
    ]
