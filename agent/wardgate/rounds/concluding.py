"""From finished analyses to the study's results."""

from datetime import date
from typing import TYPE_CHECKING

from wardgate.methods.messages import Shown
from wardgate.model_file import sign_model
from wardgate.progress import Progress
from wardgate.results import AnalysisResult, Results, SiteRecord
from wardgate.rounds.course import Course
from wardgate_gate.findings import reason_for
from wardgate_gate.plan import Plan

if TYPE_CHECKING:
    from wardgate.workspace import Workspace


def conclude(workspace: "Workspace", course: Course, progress: Progress) -> Results:
    agreement = course.agreement
    plans = workspace.methods.plan(agreement.study, agreement.design)
    analyses = {name: _result(workspace, course, name, plans[name].plan) for name in course.tracks}
    entries = {name: result.entry() for name, result in analyses.items()}
    for name, result in analyses.items():
        if result.result:
            progress(f"Drawing up {name}", None)
            others = {other: entry for other, entry in entries.items() if other != name}
            shown = workspace.methods.call(
                result.method, Shown, "present", agreement.setting(name), result.result, others
            )
            analyses[name] = result.replace(blocks=shown.blocks)
    sites = {
        site: SiteRecord(
            fingerprint=card.fingerprint,
            standing="took part" if site in course.replied else "never replied",
            replied=course.replied.get(site, ()),
            cohort=course.accounts.get(site),
        )
        for site, card in course.cards.items()
    }
    return Results(
        study=agreement.study,
        version=agreement.version,
        study_hash=agreement.hash,
        coordinator=workspace.name,
        date=date.today().isoformat(),
        exchanges=course.exchange - 1,
        sites=sites,
        analyses=analyses,
        rehearsal=workspace.store.rehearsal,
    )


def _result(workspace: "Workspace", course: Course, name: str, plan: Plan) -> AnalysisResult:
    agreement, track = course.agreement, course.tracks[name]
    finished = track.finished
    contributors = finished.contributors if finished else ()
    result = AnalysisResult(
        method=agreement.study.analyses[name].method,
        title=agreement.methods[name].title,
        version=agreement.methods[name].version,
        exchanges=track.fitting_exchanges,
        contributors=contributors,
        left_out={site: why for site in course.cards if site not in contributors and (why := _why(course, name, site))},
        withheld={
            site: {plan.slots[slot].purpose: reason_for(rule) for slot, rule in slots.items() if slot in plan.slots}
            for site, slots in sorted(track.withheld.items())
        },
        failure=track.failure,
    )
    if not finished:
        return result
    model = finished.model and sign_model(workspace.identity, agreement.study, name, finished.model)
    return result.replace(
        summary=finished.summary, methods_text=finished.methods_text, result=finished.result, model=model
    )


def _why(course: Course, name: str, site: str) -> str:
    """Why a site is not among an analysis's contributors. Empty where it did its part and the analysis failed."""
    track = course.tracks[name]
    if site not in course.replied:
        return "it did not reply"
    if site in course.agreement.design.evaluate_only:
        return "the study keeps it for evaluation only"
    if track.finished and site in track.finished.left_out:
        return track.finished.left_out[site]
    if rule := track.sat_out.get(site) or next(iter(track.withheld.get(site, {}).values()), None):
        return reason_for(rule)
    return "it sent nothing for this analysis" if track.finished else ""
