"""What a reader must know before trusting the results, in a few groups."""

from wardgate.blocks import Block, Table, Text
from wardgate.report.wording import MOST_NAMES, grouped, in_order, listed
from wardgate.results import Results

TITLE = "All the cautions"
_MAX_IN_GROUP = 2


def _groups(results: Results) -> dict[str, list[str]]:
    analyses = results.analyses.items()
    failures = grouped((analysis.failure, name) for name, analysis in analyses if analysis.failure)
    problems = grouped(
        (block.text, name)
        for name, analysis in analyses
        for block in analysis.blocks
        if isinstance(block, Text) and block.tone == "problem"
    )
    standings = grouped((record.standing, site) for site, record in results.sites.items())
    present = set(standings.pop("took part", []))
    sat_out = grouped(
        (listed(in_order(sites), MOST_NAMES), name)
        for name, analysis in analyses
        if (sites := present & analysis.left_out.keys()) and not analysis.failure
    )
    groups = {
        "No result": [f"{listed(names)} gave no result. {why}" for why, names in failures.items()],
        "The analyses": [f"{listed(dict.fromkeys(names))}: {text}" for text, names in problems.items()],
        # An amendment is routine, and must not push a withdrawal out of sight.
        "The study": sorted(results.notes, key=lambda note: note.startswith("Amended")),
        "Missing sites": [
            *(f"{listed(sites, MOST_NAMES)} {standing}." for standing, sites in standings.items()),
            *(f"{sites} sat out of {listed(names)}." for sites, names in sat_out.items()),
        ],
    }
    return {group: texts for group, texts in groups.items() if texts}


def few_cautions(results: Results) -> list[Block]:
    """One for each group, so never more than four."""
    blocks: list[Block] = []
    for texts in _groups(results).values():
        shown = texts[:_MAX_IN_GROUP]
        if more := len(texts) - len(shown):
            shown.append(f"See {more:,} more under “{TITLE}”.")
        blocks.append(Text(text=" ".join(shown), tone="problem"))
    return blocks


def all_cautions(results: Results) -> list[Block]:
    """Nothing, if the few have said it all."""
    groups = _groups(results)
    if all(len(texts) <= _MAX_IN_GROUP for texts in groups.values()):
        return []
    rows = tuple((group, text) for group, texts in groups.items() for text in texts)
    return [Table(title="", columns=("About", "Caution"), rows=rows)]
