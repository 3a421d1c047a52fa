"""Who took part in what, why the others did not, and what was withheld."""

from collections import Counter

from wardgate.display.blocks import Block, Table, Text
from wardgate.display.wording import MAX_NAMES, PART_NAMES, first_lines, grouped, in_order, listed, sentence, sites_cell
from wardgate.report.building import paragraphs, table
from wardgate.report.preparation import noisy_sum
from wardgate.study.results import AnalysisResult, Results
from wardgate.study.schema import Study
from wardgate_gate.cohort.criteria import PARTS
from wardgate_gate.release.reply import CohortAccount
from wardgate_gate.words import counted

_MAX_ITEMS = 4


def parts_in_use(study: Study) -> list[str]:
    return [part for part in PARTS if study.split.has(part) or (part == "test" and study.sites.evaluate_only)]


def cohort_accounts(results: Results) -> dict[str, CohortAccount]:
    """A site hides a count of zero, but one that only evaluates is known to have no other part."""
    accounts = {site: record.cohort for site, record in results.sites.items() if record.cohort}
    for site in accounts.keys() & set(results.study.sites.evaluate_only):
        accounts[site] = accounts[site].replace(parts={"test": accounts[site].parts.get("test")})
    return accounts


def absences(results: Results, analysis: AnalysisResult) -> list[str]:
    """A sentence for each reason to sit out."""
    present = {site for site, record in results.sites.items() if record.standing == "took part"}
    sentences = []
    reasons = grouped(((why, site in present), site) for site, why in analysis.left_out.items())
    for (why, stayed), sites in reasons.items():
        who = listed(in_order(sites)) if len(sites) <= MAX_NAMES else counted(len(sites), "site")
        text = f"{who} {'sat' if len(sites) == 1 else 'each sat'} out because {why}"
        if stayed and not analysis.failure:
            # Only a rehearsal knows that the results arrived: in a live study this report travels with them.
            present_tense = "receives" if len(sites) == 1 else "receive"
            verb = "received" if results.rehearsal else present_tense
            text += f", and still {verb} the {'model' if analysis.model else 'results'}"
        sentences.append(f"{text}.")
    return sentences


def who_took_part(results: Results) -> list[Block]:
    blocks: list[Block] = [_sites_table(results)]
    for name, analysis in results.analyses.items():
        if len(analysis.left_out) <= MAX_NAMES:
            blocks += paragraphs(f"In {name}, {text}" for text in absences(results, analysis))
        else:
            reasons = grouped((why, site) for site, why in analysis.left_out.items())
            rows = tuple((why, sites_cell(sites)) for why, sites in reasons.items())
            blocks.append(table(f"Who sat out of {name}", ("Because", "Sites"), rows))
    return blocks


def _sites_table(results: Results) -> Table:
    parts, accounts = parts_in_use(results.study), cohort_accounts(results)
    members = set(results.totals.sites if results.totals else ())
    contributors = {name: set(analysis.contributors) for name, analysis in results.analyses.items()}

    def role(site: str, name: str) -> str:
        if site in contributors[name]:
            return "took part"
        if results.sites[site].standing != "took part":
            return results.sites[site].standing
        if site in results.study.sites.evaluate_only:
            return "evaluation only"
        return "sat out" if site in results.analyses[name].left_out else "no result"

    rows = []
    for site in in_order(results.sites):
        record, account = results.sites[site], accounts.get(site)
        sizes = [noisy_sum([(account.parts.get(part, 0), account)]) if account else "–" for part in parts]
        replies = str(len(record.replied))
        label = site if record.standing == "took part" else f"{site} ({record.standing})"
        in_totals = [("yes" if site in members else "no")] if members else []
        rows.append((label, *in_totals, *(role(site, name) for name in contributors), *sizes, replies))
    headings = [f"{sentence(PART_NAMES[part])} patients" for part in parts] if len(parts) > 1 else ["Patients"]
    columns = ("Site", *(["In the totals"] if members else []), *contributors, *headings, "Replies")
    return table(f"The {counted(len(rows), 'site')} on the roster", columns, rows)


def withheld(results: Results) -> list[Block]:
    """One row for each analysis and reason, however many sites and items there are."""
    rows = []
    for name, analysis in results.analyses.items():
        kept = ((why, (site, what)) for site, items in analysis.withheld.items() for what, why in items.items())
        for why, pairs in grouped(kept).items():
            commonest = [what for what, _ in Counter(what for _, what in pairs).most_common()]
            sites = list(dict.fromkeys(site for site, _ in pairs))
            rows.append((name, first_lines(commonest, _MAX_ITEMS), sites_cell(sites), why))
    note = (
        "A site whose own figure is withheld can still be in the network's total. A hidden number is marked in its "
        "table."
    )
    if not rows:
        nothing = "No site withheld anything from an analysis in which it took part."
        return [Text(text=nothing), Text(text=note, tone="note")]
    columns = ("Analysis", "What, at one or more of them", "Sites", "Because")
    return [table("Results that stayed at their sites", columns, rows, note)]
