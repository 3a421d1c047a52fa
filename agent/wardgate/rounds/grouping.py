"""Who the members of a study's totals are, as the coordinator draws them up after each exchange."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from wardgate.rounds.study_state import SiteState, StudyState
from wardgate_gate.release.reply import Reply
from wardgate_gate.statistics.counts import CountsOutput
from wardgate_gate.totals.lock import MIN_SITES
from wardgate_gate.totals.members import DEALERS, Joining, Members, willing
from wardgate_gate.variables import Category


@dataclass(frozen=True)
class Group:
    """With `dealers`, enough sites are willing, but one of them must first deal a group secret."""

    members: Members | None = None
    dealers: tuple[str, ...] = ()
    covered: tuple[str, ...] = ()


def first_dealers(course: StudyState, coordinator: str, site_states: Mapping[str, SiteState]) -> tuple[str, ...]:
    """Empty where the study has no totals, or too few sites for them."""
    agreement = course.agreement
    peers = [
        site
        for site in sorted(agreement.roster)
        if site != coordinator and not site_states.get(site, SiteState()).has_left
    ]
    training = [site for site in peers if site not in agreement.design.evaluate_only]
    has_totals = any(plan.totals() for plan in course.plans.values())
    return tuple(training[:DEALERS]) if has_totals and len(training) >= MIN_SITES else ()


def outdated(members: Members, site_states: Mapping[str, SiteState]) -> list[str]:
    """Those that still offer to join, but no longer on these terms: as after a corrected extract, or a restart."""
    return [
        site
        for site in members.covered
        if (joining := site_states[site].joining)
        and (
            members.commitments.get(site, site_states[site].commitment) != site_states[site].commitment
            or _repeat_under(joining, members) > members.repeat
            or joining.k > members.k
        )
    ]


def _repeat_under(joining: Joining, members: Members) -> int:
    is_same_release = joining.masked_under in ("", members.hash) or members.abstentions
    return joining.repeat if is_same_release else joining.repeat_with_others


def draw_up(
    course: StudyState,
    coordinator: str,
    site_states: Mapping[str, SiteState],
    replies: Mapping[str, Reply],
    without: Collection[str],
) -> Group:
    """The members for the next exchange. They stay as they are for as long as they can."""
    before = course.members
    if not (before or course.dealers):
        return Group()
    known = before.covered if before and not course.dealers else ()
    joined = {
        site: site_state.joining
        for site, site_state in site_states.items()
        if site_state.joining and not site_state.has_left and site not in without and (site in replies or site in known)
    }
    if before and not outdated(before, site_states):
        staying = set(joined) if course.dealers else joined.keys() & set(before.covered)
        if staying == set(before.covered):
            return Group(before, covered=before.covered)
    peers = {site: joining for site, joining in joined.items() if site != coordinator}
    if not (names := willing(peers, course.agreement.design.evaluate_only)):
        return Group()
    home = [coordinator] if coordinator in joined and joined[coordinator].fewest_members <= len(names) else []
    covered = tuple(sorted((*names, *home)))
    dealer = next((site for site in names if set(site_states[site].dealt_to) >= set(names) - {site}), None)
    if dealer is None:
        return Group(before, dealers=tuple(names[:DEALERS]), covered=covered)
    abstentions = {
        site: site_states[site].abstention
        for site in (before.names if before else ())
        if site_states[site].abstention and site not in names
    }
    members = Members(
        commitments={site: site_states[site].commitment for site in names},
        dealer=dealer,
        repeat=max(_repeat_at(joined[site], before, bool(abstentions), heard=site in replies) for site in covered),
        k=max(joined[site].k for site in covered),
        largest=(before.largest if before else {}) | _largest_levels(course, replies.values()),
        complete=tuple(sorted({name for plan in course.plans.values() for name in plan.needs.inferential})),
        home="".join(home),
        abstentions=abstentions,
    )
    return Group(members, covered=covered)


def _repeat_at(joining: Joining, before: Members | None, abstained: bool, *, heard: bool) -> int:
    """The site's j under new members. It rises if the site has gone past joining, or may have."""
    if not before or (abstained and joining.masked_under == before.hash):
        return joining.repeat
    return joining.repeat_with_others if heard else max(joining.repeat_with_others, joining.repeat + 1)


def _largest_levels(course: StudyState, replies: Iterable[Reply]) -> dict[str, int]:
    """From the noisy counts by site, wherever an analysis asked for them."""
    variables, counts = course.agreement.design.variables, dict[str, np.ndarray]()
    for reply in replies:
        outputs = (output for analysis in reply.content.analyses.values() for output in analysis.outputs.values())
        for table in (output for output in outputs if isinstance(output, CountsOutput) and len(output.variables) == 1):
            if isinstance(variable := variables.get(table.variables[0]), Category):
                total = counts.setdefault(table.variables[0], np.zeros(variable.missing_code))
                for group, count in zip(table.groups[0], table.counts, strict=True):
                    if len(group) == 1 and 0 <= group[0] < len(total):
                        total[group[0]] += count
    return {name: int(total.argmax()) for name, total in sorted(counts.items()) if total.any()}
