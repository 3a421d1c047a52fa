"""What a person reads or keeps at each step of a live study. The window and the command line show the same pages."""

import json
import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from wardgate.progress import Progress, silent
from wardgate.report import html, invitation, release
from wardgate.report.building import paragraphs
from wardgate.report.page import Page, Section, render_page
from wardgate.rounds import acceptance
from wardgate.rounds.agreeing import propose
from wardgate.rounds.coordinator import CoordinatedStudy
from wardgate.rounds.site import SiteStudy
from wardgate.rounds.stages import Status
from wardgate.study.model_file import MODEL_SUFFIX
from wardgate.study.results import Results
from wardgate.study.schema import Study
from wardgate.system.files import file_name, plain_errors, require_new, write_file
from wardgate.workspace import Workspace
from wardgate_gate.errors import Refusal
from wardgate_gate.policy import Policy
from wardgate_gate.release.reply import Content
from wardgate_gate.release.review import Decision, Review

NOT_GATED = "An adapted model was fitted to this site's patients and has passed no gate. It must stay at this site."


def verify_ledger(workspace: Workspace) -> str:
    head = workspace.ledger.verify()
    return f"The ledger is intact. It has {head.count:,} entries, and its head is {head.hash}."


def write_ledger(workspace: Workspace, path: Path) -> Path:
    return write_file(require_new(path), workspace.ledger.export(), verify=True)


def study_of(workspace: Workspace, status: Status) -> SiteStudy | CoordinatedStudy:
    """The study in the role that the status is about."""
    return workspace.site(status.study) if status.role == "site" else workspace.coordinated(status.study)


def invitation_page(site: SiteStudy, *, for_ethics: bool = False) -> Page:
    """What is asked and what would leave. An amendment starts with what has changed."""
    terms, workspace = site.terms(), site.workspace
    policy = workspace.desk.agreements.policy.tightened(terms.demands)
    make_page = invitation.ethics_page if for_ethics else invitation.invitation_page
    cautions = acceptance.cautions(site) if site.status().allows("accept") else []
    page = make_page(
        site.agreement, terms.plans, policy, coordinator=terms.coordinator.name, site=workspace.name, cautions=cautions
    )
    return replace(page, sections=[Section("What has changed", paragraphs(site.changes())), *page.sections])


def ethics_page(workspace: Workspace, study: Study, sites: Iterable[str]) -> Page:
    """Before inviting, so it needs no site's card. It assumes the default policy."""
    proposal = propose(workspace, study, dict.fromkeys(sorted(sites), "not yet known"), "0" * 32, version=1)
    policy = Policy().tightened(study.policy)
    return invitation.ethics_page(proposal.agreement, proposal.plans, policy, coordinator=workspace.name)


def review_page(site: SiteStudy, review: Review, decision: Decision | None = None, every_value: bool = False) -> Page:
    study, matching = site.agreement.study, site.data.matching()
    return release.review_page(
        review,
        decision or Decision(),
        study,
        site=site.workspace.name,
        identifier=(matching and matching.patient) or study.patient or "",
        needs_roster_code=site.needs_roster_code,
        previous=_previous_release(site, review.exchange),
        every_value=every_value,
    )


def release_page(site: SiteStudy, exchange: int | None = None, every_value: bool = False) -> Page:
    """What left in an exchange, by default the last."""
    workspace = site.workspace
    exchanges = workspace.desk.exchanges_released(site.id)
    sent = workspace.desk.released(site.id, exchange or max(exchanges, default=0))
    if not sent:
        known = f"Choose from: {', '.join(map(str, exchanges))}." if exchanges else "Run, approve and release it first."
        raise Refusal(f"This site has released nothing in that exchange. {known}")
    agreement = site.agreement_of(sent.address.study_hash)
    planned = workspace.methods.plan(agreement.study, agreement.design)
    plans = {name: analysis.plan for name, analysis in planned.items()}
    previous = _previous_release(site, sent.exchange)
    return release.release_page(
        sent, plans, agreement.study, site=workspace.name, previous=previous, every_value=every_value
    )


def _previous_release(site: SiteStudy, exchange: int) -> Content | None:
    desk = site.workspace.desk
    last = max((number for number in desk.exchanges_released(site.id) if number < exchange), default=0)
    earlier = desk.released(site.id, last)
    return earlier.content if earlier else None


def local_page(site: SiteStudy, progress: Progress = silent) -> Page:
    """The results on this site's own patients. It has passed no gate."""
    results, cohort = site.results(), site.data.cohort()
    local = {name: shown.blocks for name, shown in site.local_results(progress).items()}
    return html.local_page(results, site.workspace.name, local, cohort)


def patient_page(site: SiteStudy, identifier: str, analysis: str | None = None) -> Page:
    sections = [Section(name, blocks) for name, blocks in site.show_patient(identifier, analysis).items()]
    lead = "This describes one patient, and must stay at this site."
    return Page("One patient", site.agreement.study.title, sections, lead=lead)


def write_page(page: Page, path: Path) -> Path:
    if path.suffix.lower() not in (".html", ".htm"):
        raise Refusal(f"{path} is not the name of a web page. Give a name that ends in .html.")
    return write_file(path, render_page(page).encode())


def check_report_folder(results: Results, folder: Path) -> None:
    """A report may replace only that of the same study, or of an earlier version of it."""
    report, summary = folder / "report.html", folder / "results.json"
    with plain_errors("read", folder):
        if not report.exists() and not summary.exists():
            return
        page = report.read_text("utf-8", "replace") if report.exists() else ""
        listing = summary.read_text("utf-8", "replace") if summary.exists() else ""
    same_title = f'"title": {json.dumps(results.study.title, ensure_ascii=False)},' in listing
    version = re.search(r"<td>Version</td>\s*<td[^>]*>(\d{1,6})</td>", page)
    is_rehearsal = (folder / "cohort.csv").exists()
    is_earlier = same_title and version and int(version[1]) < results.version and not is_rehearsal
    if not (results.study_hash in page or is_earlier or (same_title and not page)):
        raise Refusal(f"{folder} holds the report of another study, which was left as it is. Choose another folder.")


def write_report(results: Results, folder: Path) -> Path:
    """A model that an earlier version left in the folder is brought up to date with the report."""
    check_report_folder(results, folder)
    if (folder / "report.html").exists():
        for name, model in results.models().items():
            if _model_path(folder, name).exists():
                write_file(_model_path(folder, name), model)
    write_file(folder / "results.json", results.summary_json())
    return write_file(folder / "report.html", html.render_report(results).encode())


def write_models(study: SiteStudy | CoordinatedStudy, folder: Path) -> list[Path]:
    """The network's models, which may be passed on."""
    results = study.results()
    check_report_folder(results, folder)
    return [write_file(_model_path(folder, name), model) for name, model in results.models().items()]


def _model_path(folder: Path, analysis: str) -> Path:
    return folder / f"{file_name(analysis)}{MODEL_SUFFIX}"


def write_adapted_models(site: SiteStudy, folder: Path, progress: Progress = silent) -> list[Path]:
    """Each says that it is not gated, in its name and inside its signature, and the ledger records it."""
    site.workspace.people.require("analyst")
    check_report_folder(site.results(), folder)
    paths = []
    for name, model in site.adapted_models(site.local_results(progress)).items():
        site.workspace.ledger.append("adapted model exported", study=site.id, analysis=name, gated=False)
        path = folder / f"{file_name(name)}.{file_name(site.workspace.name, dots=True)}.not-gated{MODEL_SUFFIX}"
        paths.append(write_file(path, model))
    return paths
