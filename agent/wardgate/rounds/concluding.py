"""From finished analyses to the study's results."""

from collections.abc import Mapping
from datetime import date
from typing import Literal

from wardgate.methods.messages import Shown
from wardgate.progress import Progress
from wardgate.rounds.party import Party
from wardgate.rounds.study_state import SiteState, StudyState
from wardgate.study.limits import policy_notes
from wardgate.study.model_file import sign_model
from wardgate.study.results import AnalysisResult, Results, SiteRecord, TotalsRecord
from wardgate_gate.findings import reason_for

_ABSENT: dict[str, Literal["had no data", "declined", "withdrew"]] = {
    "has no data": "had no data",
    "declined": "declined",
    "withdrew": "withdrew",
}


def conclude(workspace: Party, course: StudyState, site_states: Mapping[str, SiteState], progress: Progress) -> Results:
    agreement = course.agreement
    workspace.methods.warm_up(agreement.study.methods())
    analyses = {name: _result(workspace, course, site_states, name) for name in course.tracks}
    entries = {name: result.entry() for name, result in analyses.items()}
    for name, result in analyses.items():
        if result.result:
            progress(f"Drawing up {name}", None)
            others = {other: entry for other, entry in entries.items() if other != name}
            shown = workspace.methods.call(
                result.method, Shown, "present", agreement.setting(name), result.result, others
            )
            question = workspace.methods.describe(result.method).question
            analyses[name] = result.replace(blocks=shown.blocks, question=question)
    return Results(
        study=agreement.study,
        version=agreement.version,
        study_hash=agreement.hash,
        coordinator=workspace.name,
        date=date.today().isoformat(),
        exchanges=len(course.tasks),
        sites={site: _record(site_state, agreement.roster[site]) for site, site_state in site_states.items()},
        analyses=analyses,
        rehearsal=workspace.store.rehearsal,
        notes=(*policy_notes(agreement.study), *course.amendments, *course.notes, *withdrawals(course, site_states)),
        totals=_totals(course),
    )


def _totals(course: StudyState) -> TotalsRecord | None:
    """Members may have been drawn up in a study that ended before any of their totals opened."""
    if not (members := course.members) or members.hash != course.opened_under:
        return None
    return TotalsRecord(sites=members.covered, k=members.k, repeat=members.repeat)


def withdrawals(course: StudyState, site_states: Mapping[str, SiteState]) -> list[str]:
    """What each withdrawal means for what was already fitted."""
    return [
        f"{site} withdrew. What it had already released cannot be recalled, and is still part of {', '.join(names)}, "
        "and of any model from them. Only an amendment that starts them again would leave it out."
        for site, site_state in site_states.items()
        if site_state.has_left
        and (names := [name for name, analysis in course.tracks.items() if site in analysis.answered])
    ]


def _record(site_state: SiteState, fingerprint: str) -> SiteRecord:
    account = site_state.account if site_state.used else None
    record = SiteRecord(fingerprint=fingerprint, standing="took part", replied=site_state.used, cohort=account)
    if site_state.used and not site_state.has_left:
        return record
    return record.replace(standing=_ABSENT.get(site_state.standing, "never replied"))


def _result(workspace: Party, course: StudyState, site_states: Mapping[str, SiteState], name: str) -> AnalysisResult:
    agreement, analysis, plan = course.agreement, course.tracks[name], course.plans[name]
    finished = analysis.finished
    contributors = finished.contributors if finished else ()
    result = AnalysisResult(
        method=agreement.study.analyses[name].method,
        title=agreement.methods[name].title,
        version=agreement.methods[name].version,
        exchanges=analysis.fitting_exchanges,
        contributors=contributors,
        left_out={
            site: why
            for site in sorted(site_states.keys() - contributors)
            if (why := _why(course, name, site, site_states[site]))
        },
        withheld={
            site: {plan.slots[slot].purpose: reason_for(rule) for slot, rule in slots.items() if slot in plan.slots}
            for site, slots in sorted(analysis.withheld.items())
        },
        failure=analysis.failure,
    )
    if not finished:
        return result
    model = finished.model and sign_model(workspace.identity, agreement.study, name, finished.model)
    return result.replace(
        summary=finished.summary, methods_text=finished.methods_text, result=finished.result, model=model
    )


def _why(course: StudyState, name: str, site: str, site_state: SiteState) -> str:
    """Why a site is not among an analysis's contributors. Empty where it did its part and the analysis failed."""
    analysis = course.tracks[name]
    if site not in analysis.answered:
        if site_state.standing in _ABSENT:
            return f"it {_ABSENT[site_state.standing]}"
        if site_state.joined > analysis.ended:
            return "it joined the study after this analysis had finished"
        if site_state.standing == "set aside":
            return "the coordinator went on without it"
        if not site_state.used or site not in course.agreement.design.evaluate_only:
            return "it did not reply in time" if site_state.used else "it did not reply"
    if site in course.agreement.design.evaluate_only:
        return "the study keeps it for evaluation only"
    if analysis.finished and site in analysis.finished.left_out:
        return analysis.finished.left_out[site]
    if course.members and site not in course.members.covered and course.plans[name].totals():
        return "it was not a member of the network's totals"
    if rule := analysis.sat_out.get(site) or next(iter(analysis.withheld.get(site, {}).values()), None):
        return reason_for(rule)
    return "it sent nothing for this analysis" if analysis.finished else ""
