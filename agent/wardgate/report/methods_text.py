"""A methods paragraph for the paper, on what was really done."""

from wardgate import __version__
from wardgate.display.wording import grouped, listed
from wardgate.report import format_1
from wardgate.report.cohort_flow import totals_words
from wardgate.report.participation import cohort_accounts
from wardgate.report.protocol import eligibility, held_out, rows_kept
from wardgate.study.results import AnalysisResult, Results
from wardgate_gate.words import counted


def methods_paragraphs(results: Results) -> list[str]:
    """The study as a whole, then each analysis."""
    whole = " ".join([*_network(results), *_cohort(results)])
    return [whole, *(_analysis(name, analysis) for name, analysis in results.analyses.items())]


def _network(results: Results) -> list[str]:
    standings = grouped((record.standing, site) for site, record in results.sites.items())
    sites, exchanges = counted(len(standings.pop("took part", [])), "site"), counted(results.exchanges, "exchange")
    if results.rehearsal:
        return [
            f"A federated study of {sites} was rehearsed on one machine with Wardgate {__version__}, in {exchanges}, "
            "each site's part of the data passing through the same disclosure checks as in a live study."
        ]
    return [
        f"In a federated study run with Wardgate {__version__}, {sites} took part in {exchanges} of signed, encrypted "
        "files. Patient records stayed at each site, which checked and approved every summary before releasing it.",
        *(f"Of those invited, {counted(len(names), 'site')} {standing}." for standing, names in standings.items()),
    ]


def _cohort(results: Results) -> list[str]:
    study = results.study
    accounts = cohort_accounts(results)
    sentences = [f"Eligibility was defined as: {eligibility(study)}."] if study.eligibility else []
    if study.patient:
        sentences.append(f"The cohort held {rows_kept(study)}.")
    parts = held_out(study)
    if parts:
        sentences.append(f"Each site held out {parts}; tables and fits describe the rest.")
    only = [site for site in study.sites.evaluate_only if site in results.sites]
    if only:
        sentences.append(f"The study kept {counted(len(only), 'site')} for evaluation only.")
    limits = sorted({account.k for account in accounts.values()})
    if limits:
        k = f"{limits[0]} patients" if len(limits) == 1 else f"{limits[0]} to {limits[-1]} patients, by site"
        sentences.append(f"The disclosure rules set the smallest reportable group at {k}.")
    if format_1.is_format_1(accounts.values()):
        return [*sentences, format_1.NOTE]
    if results.totals:
        sentences.append("Sites masked their sums, so that only the total over all of them could be read.")
        sentences.append(totals_words(results))
    if study.waivers.k:
        least = study.waivers.k
        sentences.append(f"The sites granted a waiver, under which totals could be exact from {least} patients.")
    waived = "Under a waiver, figures that name a site had no noise where their groups were large enough."
    noisy = "Figures that name a site were released with added noise."
    return [*sentences, waived if study.waivers.exact_by_site else noisy]


def _analysis(name: str, analysis: AnalysisResult) -> str:
    if analysis.failure:
        return f"The analysis {name} ({analysis.title}) gave no result. {analysis.failure}"
    absent = grouped((why, site) for site, why in analysis.left_out.items())
    reasons = listed(f"{counted(len(sites), 'site')} sat out because {why}" for why, sites in absent.items())
    sites = "; ".join(filter(None, (counted(len(analysis.contributors), "site"), reasons)))
    return f"{analysis.methods_text or analysis.title + '.'} This analysis drew on {sites}."
