"""Drawing up a version of a study, and how one version differs from another."""

import json
from collections.abc import Collection
from dataclasses import dataclass, replace

from wardgate.rounds.messages import Agreement, MethodTerms
from wardgate.rounds.party import Party
from wardgate.rounds.study_state import StudyState
from wardgate.study.design import suggestion
from wardgate.study.limits import check_limits
from wardgate.study.schema import Analysis, Study
from wardgate.study.spelling import option_words
from wardgate_gate.errors import Refusal
from wardgate_gate.plan import Plan
from wardgate_gate.record import Record
from wardgate_gate.words import counted

# All else in a study shapes the cohort.
_AMENDABLE = {"title", "question", "protocol", "agreement", "retain_until", "analyses", "sites", "policy"}


@dataclass(frozen=True)
class Proposal:
    agreement: Agreement
    plans: dict[str, Plan]
    added: tuple[str, ...] = ()  # sites that are new, or invited again after they left

    def carrying_on(self, earlier: Agreement, analyses: Collection[str]) -> "Proposal":
        methods = {
            name: terms.replace(since=earlier.methods[name].since) if name in analyses else terms
            for name, terms in self.agreement.methods.items()
        }
        fields = {name: getattr(self.agreement, name) for name in Agreement.model_fields}  # without the cached hash
        return Proposal(Agreement(**fields | {"methods": methods}), self.plans)

    def starts(self, analysis: str) -> bool:
        return self.agreement.methods[analysis].since == self.agreement.version


def propose(workspace: Party, study: Study, roster: dict[str, str], study_id: str, version: int) -> Proposal:
    """A version in which every analysis starts afresh. `roster` gives each site's fingerprint."""
    if not roster:
        raise Refusal("A study needs at least one site. Name the sites on its roster.")
    if (strangers := study.named_sites() - set(roster)) and not workspace.store.rehearsal:
        name = min(strangers)
        raise Refusal(f"The study's [sites] names {name!r}, which is not on the roster. {suggestion(name, roster)}")
    check_limits(study)
    planned = workspace.methods.plan(study, study.design(roster))
    filled = {
        name: Analysis(method=study.analyses[name].method, **analysis.options) for name, analysis in planned.items()
    }
    agreement = Agreement(
        id=study_id,
        version=version,
        study=study.replace(analyses=filled),
        roster=roster,
        methods={
            name: MethodTerms(
                title=analysis.title, version=analysis.version, exchanges=analysis.plan.exchanges, since=version
            )
            for name, analysis in planned.items()
        },
    )
    return Proposal(agreement, {name: analysis.plan for name, analysis in planned.items()})


def propose_next(
    workspace: Party,
    course: StudyState,
    study: Study,
    add: Collection[str],
    restart: Collection[str],
    keep: Collection[str],
    *,
    waiting: bool,
) -> Proposal:
    """An amendment. `waiting` is whether replies to the present exchange are still owed."""
    old = course.agreement
    require_same_cohort(old, study)
    roster = workspace.contacts.roster({*old.roster, *add})
    proposal = propose(workspace, study, roster, old.id, old.version + 1)
    new = proposal.agreement
    for name in (*restart, *keep):
        if name not in new.methods:
            raise Refusal(f"The study has no analysis called {name!r}. {suggestion(name, new.methods)}")
    same = {
        name
        for name, terms in new.methods.items()
        if old.study.analyses.get(name) == new.study.analyses[name]
        and old.methods[name].version.partition(".")[0] == terms.version.partition(".")[0]
    } - set(restart)
    if changed := set(keep) - same:
        raise Refusal(f"{min(changed)} is new, changed or to be restarted, so it cannot also keep its progress.")
    carried = set(keep) if add or new.design != old.design else same
    if course.format == 1:
        carried = set()
    if not add and not differences(old, proposal.carrying_on(old, carried).agreement):
        raise Refusal("This amendment changes nothing. Edit the study, add a site, or name an analysis to restart.")
    # Starting one of these again costs no exchange, and spares waiting for its replies.
    carried -= {name for name, track in course.tracks.items() if waiting and track.ask and track.step == 1}
    return replace(proposal.carrying_on(old, carried), added=tuple(add))


def require_same_cohort(old: Agreement, new: Study) -> None:
    """An amendment keeps each site's cohort and split."""
    was = old.study
    changed = [key for key in Study.model_fields if key not in _AMENDABLE and getattr(was, key) != getattr(new, key)]
    if (set(was.sites.evaluate_only) ^ set(new.sites.evaluate_only)) & set(old.roster):
        changed.append("sites.evaluate_only")
    if was.policy.k != new.policy.k:
        changed.append("policy.k")
    if changed:
        raise Refusal(
            f"An amendment cannot change {' or '.join(changed)}, because each site's cohort is frozen for the whole "
            "study. The coordinator can put that back as it was, or invite the sites to a new study."
        )


def differences(old: Agreement, new: Agreement) -> list[str]:
    """Every change, a sentence each."""
    lines = _changes("", old.study, new.study, skip="analyses")
    lines += [f"{site} joins the roster." for site in new.roster if site not in old.roster]
    lines += [f"{site} is off the roster." for site in old.roster if site not in new.roster]
    lines += [f"{site} has a new key." for site, key in new.roster.items() if old.roster.get(site, key) != key]
    lines += [f"The analysis {name} is dropped." for name in old.methods if name not in new.methods]
    for name, terms in new.methods.items():
        most = f"in at most {counted(terms.exchanges, 'exchange')}"
        if name not in old.methods:
            added = f"The analysis {name} is added ({terms.title}), {most}."
            options = option_words(new.study.analyses[name].options)
            lines.append(f"{added} Its options are {options}." if options else added)
            continue
        lines += _changes(f"In the analysis {name}, ", old.study.analyses[name], new.study.analyses[name])
        lines += _changes(f"The method of {name}: ", old.methods[name], terms, skip="since")
        if old.edition(name) != new.edition(name):
            lines.append(f"The analysis {name} starts again, {most}.")
    return lines


def _changes(prefix: str, old: Record, new: Record, skip: str = "") -> list[str]:
    was, now = (_flat(json.loads(record.to_bytes()) | {skip: None}, prefix) for record in (old, new))
    return [
        f"{key} changes from {_text(was.get(key))} to {_text(now.get(key))}."
        for key in was | now
        if was.get(key) != now.get(key)
    ]


def _flat(table: dict[str, object], prefix: str) -> dict[str, object]:
    flat: dict[str, object] = {}
    for key, value in table.items():
        flat |= _flat(value, f"{prefix}{key}.") if isinstance(value, dict) else {f"{prefix}{key}": value}
    return flat


def _text(value: object) -> str:
    if isinstance(value, str) and value:
        return json.dumps(value, ensure_ascii=False)  # in quotes, and on one line
    return "nothing" if value in (None, "") else option_words(value) or "an empty list"
