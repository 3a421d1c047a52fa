"""The cohort table: one table for a few sites; for many, one overall and one by site."""

from collections.abc import Mapping, Sequence

from wardgate.blocks import Table
from wardgate.summaries.cells import MERGED, ROUGH, WITHHELD, Row, rows_of
from wardgate.summaries.formatting import NONE, count, p_value
from wardgate.summaries.significance import Omnibus, across_sites
from wardgate.summaries.tally import Summary, Tally
from wardgate_gate.variables import Number

SITES_A_TABLE = 6
MOST_SITE_CELLS = 30_000
Rows = tuple[tuple[str, ...], ...]


def cohort_tables(summary: Summary, title: str) -> list[Table]:
    """Visits are not independent, so only a table of patients has tests."""
    if not summary.sites:
        return []
    sizes, everyone = summary.sizes, range(len(summary.sites))
    rows = {name: rows_of(tally) for name, tally in summary.tallies.items()}
    tested = summary.unit == "patients" and len(everyone) > 1
    tests = {name: across_sites(tally) for name, tally in summary.tallies.items()} if tested else {}
    counted = "Patients" if summary.unit == "patients" else "Visits, about"
    size = Row(
        counted,
        count(sizes.sum()),
        [count(one) for one in sizes],
        f"{count(sizes.min())} to {count(sizes.max())} ({len(sizes)})",
    )

    def lay_out(sites: Sequence[int], overall: bool) -> Rows:
        def line(row: Row, p: str) -> tuple[str, ...]:
            cells = [row.sites[site] for site in sites] if sites else [row.across]
            return (row.label, row.overall, *cells, *[p] * tested) if overall else (row.label, *cells)

        lines = [line(size, "")]
        for name, its in rows.items():
            shown = [row for row in its if row.for_sites is None or not set(row.for_sites).isdisjoint(sites)]
            lines.append((heading(name, summary.tallies[name]),))
            lines += [line(row, "" if place else _p(tests.get(name))) for place, row in enumerate(shown)]
        return tuple(lines)

    if len(everyone) <= SITES_A_TABLE:
        body, columns = lay_out(everyone, True), ("", "Overall", *summary.sites, *["p"] * tested)
        return [Table(title=title, columns=columns, rows=body, notes=_notes(summary, body, tests))]
    body = lay_out((), True)
    shown = summary.largest(max(MOST_SITE_CELLS // len(body), SITES_A_TABLE))
    by_site = lay_out(shown, False)
    notes = _marks(by_site)
    if len(shown) < len(everyone):
        notes.append(f"These are the {len(shown)} largest sites. results.json holds all {len(everyone)}.")
    return [
        Table(
            title=title,
            columns=("", "Overall", "Lowest to highest site (sites)", *["p"] * tested),
            rows=body,
            notes=(*_notes(summary, body, tests), "The range covers only the sites that gave the figure on its own."),
        ),
        Table(
            title=f"{title}, by site",
            columns=("", *(summary.sites[site] for site in shown)),
            rows=by_site,
            notes=tuple(notes),
        ),
    ]


def heading(name: str, tally: Tally) -> str:
    unit = tally.variable.unit if isinstance(tally.variable, Number) else ""
    return f"{name}, {unit}" if unit else name


def _p(test: Omnibus | None) -> str:
    return p_value(test.p, at_most=test.bound) if test and not (test.bound and test.p > 0.99) else NONE


def _marks(body: Rows) -> list[str]:
    cells = {cell for row in body for cell in row[1:]}
    meanings = {
        MERGED: "“Merged”: the site counted this level together with others, because one of them had few patients.",
        WITHHELD: "“Withheld”: the site did not release the figure.",
        ROUGH: f"{ROUGH} marks a rough figure, for which the histogram's bins leave much room.",
    }
    return [meaning for mark, meaning in meanings.items() if any(mark in cell for cell in cells)]


def _notes(summary: Summary, body: Rows, tests: Mapping[str, Omnibus | None]) -> tuple[str, ...]:
    notes = ["Counts are n (% of the column, missing values included).", *_marks(body)]
    if any(" to " in row[1] and row[1].endswith("%)") for row in body if len(row) > 1):
        notes.append("Where a site merged a level, “Overall” gives the fewest and the most that it can have.")
    if summary.rounded:
        notes.append("Sites round counts of visits to tens, so counts, bounds and totals are approximate.")
    if any(isinstance(tally.variable, Number) for tally in summary.tallies.values()):
        notes.append(
            "Sites round their means and SDs, small sites more coarsely. Medians and quartiles are estimated from "
            "histograms. Where only a few of a site's patients lacked a number, they were given the site's median "
            "and do not count as missing."
        )
    if names := sorted({test.name for test in tests.values() if test}):
        bounds = any(test.bound for test in tests.values() if test)
        notes.append(
            f"p tests whether the sites differ ({', '.join(names)}), with no correction for the number of tests. "
            "Missing counts as a level, and a site that lacks a variable altogether is left out of its test."
            + " Where levels were merged, p is the largest that the unmerged table could give."
            * bounds
        )
    return tuple(notes)
