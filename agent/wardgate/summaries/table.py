"""The cohort table: everyone in one table that can be printed as it is, and the sites in another."""

from collections.abc import Mapping, Sequence

from wardgate.blocks import Table
from wardgate.summaries.cells import ABOUT, AT_LEAST, MEDIAN, Column, column, columns
from wardgate.summaries.formatting import NONE, p_value
from wardgate.summaries.significance import across_sites
from wardgate.summaries.tally import Summary, Tally
from wardgate_gate.variables import Number
from wardgate_gate.words import counted

MAX_SITES = 12
Rows = list[tuple[str, ...]]


def heading(name: str, tally: Tally) -> str:
    variable = tally.variable
    unit = variable.unit if isinstance(variable, Number) else ""
    return f"{variable.label or name}, {unit}" if unit else variable.label or name


def cohort_tables(
    summary: Summary,
    title: str,
    groups: Mapping[str, Summary] | None = None,
    beside: Mapping[str, Mapping[str, str]] | None = None,
    notes: Sequence[str] = (),
) -> list[Table]:
    """`groups` adds a column for each. `beside` adds columns, each with a cell for some of the variables."""
    groups, beside = groups or {}, beside or {}
    rows: Rows = []
    for name in summary.names:
        if groups and not all(name in group.names for group in groups.values()):
            continue  # it is the variable that makes the groups
        its = [column(part.whole(name)) for part in (summary, *groups.values())]
        if not rows:
            rows.append((_counted(summary), *(one.size.text() for one in its), *[""] * len(beside)))
        cells = [one.cells(decimals=its[0].decimals) for one in its]
        rows += _rows(summary, name, its[0], cells, [extra.get(name, NONE) for extra in beside.values()])
    overall = Table(
        title=title,
        columns=("", "Overall", *groups, *beside),
        rows=tuple(rows),
        notes=(*_notes(summary, rows), *notes),
    )
    return [overall, *_by_site(summary, title)]


def _counted(summary: Summary) -> str:
    return "Patients" if summary.unit == "patients" else "Visits"


def _rows(
    summary: Summary, name: str, overall: Column, cells: Sequence[Sequence[tuple[str, str]]], beside: Sequence[str]
) -> Rows:
    rows: Rows = [(heading(name, summary.whole(name)),)]
    for place, line in enumerate(zip(*cells, strict=True)):
        rows.append((line[0][0], *(text for _, text in line), *([""] * len(beside) if place else beside)))
    # By site, none missing looks like a few, which is not worth a row.
    has_missing = overall.missing.at_most if name in summary.network else overall.missing.at_least
    return rows if has_missing else rows[:-1]


def _by_site(summary: Summary, title: str) -> list[Table]:
    if not summary.sites or len(summary.sites) + len(summary.covered) < 2:
        return []
    shown, k = summary.largest(MAX_SITES), summary.whole(summary.names[0]).k
    is_tested = summary.unit == "patients" and len(summary.sites) > 1
    rows: Rows = []
    for name, tally in summary.tallies.items():
        overall, everyone = column(summary.whole(name)), columns(tally)
        its = [everyone[site] for site in shown]
        if not rows:
            rows.append(
                (_counted(summary), *(one.size.text(marked=False) for one in its), *([""] if is_tested else []))
            )
        test = across_sites(tally) if is_tested else None
        cells = [one.cells(marked=False, decimals=overall.decimals) for one in its]
        rows += _rows(summary, name, overall, cells, [p_value(test.p) if test else NONE] if is_tested else [])
    notes = [
        "Figures by site have noise, so they need not add up, and a small site's mean is rough. "
        f"<{k}: fewer than {k} patients or barely more, perhaps none; a site may also have joined thin levels. "
        f"{NONE}: not released, or mostly noise. * Estimated from a histogram."
    ]
    if len(shown) < len(summary.sites):
        notes.append(f"These are the {len(shown)} largest sites. results.json holds all.")
    if small := len(set(summary.covered) - set(summary.sites)):
        notes.append(f"{counted(small, 'more site')} showed no figures, but counted in the overall ones.")
    if is_tested:
        notes.append(
            "p tests whether the sites that are large enough differ, by χ² with missing as a level or by Welch's test. "
            "It includes the noise, and is not corrected for the number of tests."
        )
    names = ("", *(summary.sites[site] for site in shown), *(["p"] if is_tested else []))
    place = "main" if len(summary.sites) <= MAX_SITES // 2 else "appendix"
    return [Table(title=f"{title}, by site", columns=names, rows=tuple(rows), notes=tuple(notes), place=place)]


def _notes(summary: Summary, rows: Rows) -> list[str]:
    k, cells = summary.whole(summary.names[0]).k, [cell for row in rows for cell in row[1:]]
    notes = ["Counts are n (% of the column, missing values included)."]
    if any(row[0] == MEDIAN for row in rows):
        notes.append("* Estimated from a histogram with noise, and from the mean and SD.")
    if summary.unit == "rows" and any(cell.startswith((ABOUT, AT_LEAST)) for cell in cells):
        max_rows = summary.whole(summary.names[0]).max_rows
        notes.append(f"In a figure with noise, a patient counts for at most {counted(max_rows, 'visit')}.")
    if summary.network:
        marks = {
            "<": f"<{k}: fewer than {k} patients, perhaps none; or a few more, nearly all at one hospital.",
            ABOUT: f"{ABOUT}: has a little noise, which protects a small group or one hospital's patients.",
        }
    else:
        marks = {
            "<": f"<: every site has fewer than {k} such patients or barely more, perhaps none.",
            AT_LEAST: f"{AT_LEAST}: leaves out a site that has fewer than {k} such patients, or barely more.",
            ABOUT: f"{ABOUT}: a sum of the sites' figures, which have noise. Up to {k - 1} values a site may be "
            "missing where no row says so.",
        }
    marks[NONE] = f"{NONE}: too few patients, or mostly noise."
    return notes + [meaning for mark, meaning in marks.items() if any(mark in cell[:1] for cell in cells)]
