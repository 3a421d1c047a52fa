"""The cohort table: everyone in one table that can be printed as it is, and the sites in another."""

from collections.abc import Mapping, Sequence

from wardgate.display.blocks import Place, Table
from wardgate.summaries.cells import MEDIAN, Column, columns_of
from wardgate.summaries.count import ABOUT, AT_LEAST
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
    parts = (summary, *groups.values())
    rows: Rows = [(_counted(summary), *(part.overall_size.text() for part in parts), *[""] * len(beside))]
    for name in summary.names:
        if not all(name in group.names for group in groups.values()):
            continue  # it is the variable that makes the groups
        columns = [columns_of(part.whole(name))[-1] for part in parts]
        cells = [column.cells(columns[0].decimals) for column in columns]
        rows += _rows(summary, name, columns[0], cells, [extra.get(name, NONE) for extra in beside.values()])
    headings = ("", "Overall", *groups, *beside)
    overall = Table(title=title, columns=headings, rows=tuple(rows), notes=(*_notes(summary, rows), *notes))
    return [overall, *_by_site(summary, title)]


def _counted(summary: Summary) -> str:
    return "Patients" if summary.unit == "patients" else "Visits"


def _rows(
    summary: Summary, name: str, overall: Column, cells: Sequence[Sequence[tuple[str, str]]], beside: Sequence[str]
) -> Rows:
    """A subheading, and a row for each level or figure. `cells` holds each column's labels and texts."""
    rows: Rows = [(heading(name, summary.whole(name)),)]
    for line in zip(*cells, strict=True):
        label, texts = line[0][0], [text for _, text in line]
        rows.append((label, *texts, *beside))
        beside = [""] * len(beside)  # only the first row has them
    # By site, none missing looks like a few, which is not worth a row.
    has_missing = overall.missing.at_most if name in summary.network else overall.missing.at_least
    return rows if has_missing else rows[:-1]


def _by_site(summary: Summary, title: str) -> list[Table]:
    if not summary.sites or len(summary.sites) + len(summary.covered) < 2:
        return []
    shown = summary.largest(MAX_SITES)
    is_tested = summary.unit == "patients" and len(summary.sites) > 1
    p_column = ["p"] if is_tested else []
    names = ["Site", *(summary.sites[row] for row in shown), *p_column]
    sizes = summary.tallies[summary.names[0]].size_counts()
    rows: Rows = [(_counted(summary), *(sizes[row].text(about="") for row in shown), *[""] * len(p_column))]
    for name, tally in summary.tallies.items():
        overall, columns = columns_of(summary.whole(name))[-1], columns_of(tally)
        cells = [columns[row].cells(overall.decimals, about="") for row in shown]
        test = across_sites(tally) if is_tested else None
        rows += _rows(summary, name, overall, cells, [p_value(test.p) if test else NONE] * len(p_column))
    # A paper has room for a few sites, and a table that lacks some would mislead there.
    is_whole = set(summary.covered) <= set(summary.sites)
    place: Place = "main" if is_whole and len(summary.sites) <= MAX_SITES // 2 else "appendix"
    notes = tuple(_notes_by_site(summary, is_tested))
    return [Table(title=f"{title}, by site", columns=tuple(names), rows=tuple(rows), notes=notes, place=place)]


def _notes_by_site(summary: Summary, is_tested: bool) -> list[str]:
    k = summary.whole(summary.names[0]).k
    notes = [
        "Figures by site have noise, so they need not add up, and a small site's mean is rough. "
        f"<{k}: fewer than {k} patients or barely more, perhaps none; a site may also have joined thin levels. "
        f"{NONE}: not released, or mostly noise. * Estimated from a histogram."
    ]
    if len(summary.sites) > MAX_SITES:
        notes.append(f"These are the {MAX_SITES} largest sites. results.json holds all.")
    only_in_totals = set(summary.covered) - set(summary.sites)
    if only_in_totals:
        notes.append(f"{counted(len(only_in_totals), 'more site')} showed no figures, but counted in the overall ones.")
    if is_tested:
        notes.append(
            "p tests whether the sites that are large enough differ, by χ² with missing as a level or by Welch's test. "
            "It includes the noise, and is not corrected for the number of tests."
        )
    return notes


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
    return notes + [meaning for mark, meaning in marks.items() if any(cell.startswith(mark) for cell in cells)]
