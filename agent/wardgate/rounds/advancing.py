"""One exchange at the coordinator: open the totals, settle the members, and move each analysis on."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

from wardgate.display.wording import listed
from wardgate.methods.approved import Methods
from wardgate.methods.contract import Replies
from wardgate.progress import Progress
from wardgate.rounds import grouping
from wardgate.rounds.combining import answers_to, combine, start
from wardgate.rounds.study_state import AnalysisState, SiteState, StudyState
from wardgate.rounds.totals import gather
from wardgate_gate.errors import Refusal
from wardgate_gate.release.reply import Reply
from wardgate_gate.totals.opening import DoesNotAddUp


class SitesLate(Refusal):
    """The coordinator may wait, or go on without them."""


class TotalsStopped(SitesLate):
    """A member's part of a total is missing. The coordinator may wait, conclude, or go on without it."""


@dataclass(frozen=True)
class Choices:
    without_late: bool = False
    conclude: bool = False  # end each analysis whose totals stopped, from its last whole exchange
    extra_exchange: bool | None = None


@dataclass(frozen=True)
class Exchange:
    methods: Methods
    coordinator: str
    course: StudyState
    site_states: Mapping[str, SiteState]
    late: Collection[str]
    replies_to: Callable[[int], dict[str, Reply]]

    def advance(self, names: Collection[str], choices: Choices, progress: Progress) -> StudyState:
        """The course with just these analyses, each at its next step."""
        course, replies = self.course, self.replies_to(self.course.exchange)
        tracks = {name: course.tracks[name] for name in names}
        if not any(analysis.ask for analysis in tracks.values()):
            return course.replace(tracks=tracks)
        if self.late and not replies:
            raise Refusal("No site has replied to this exchange yet. Import at least one reply first.")
        self.methods.warm_up(course.agreement.study.methods(names))
        corrected = [site for site in replies if self.site_states[site].corrected]
        stale = [name for name, analysis in tracks.items() if set(corrected) & set(analysis.answered)]
        gathered, stopped = self._gather({name: tracks[name] for name in names if name not in stale}, replies)
        without = self._going_on_without(stopped, replies, choices)
        group = grouping.draw_up(course, self.coordinator, self.site_states, replies, without)
        regrouped = group.members != course.members
        after = course.replace(members=group.members, dealers=group.dealers)
        if course.in_force and any(answers.totals for answers in gathered.values()):
            after = after.replace(opened_under=course.in_force.hash)

        started_again = list(stale)
        for number, (name, analysis) in enumerate(tracks.items()):
            progress(f"Combining {name}", number / len(tracks))
            plan = course.plans[name]
            rests_on_members = bool(plan.totals()) and (
                analysis.step > 1 or (bool(plan.totals(1)) and not analysis.waiting)
            )
            if name in stale:
                tracks[name] = start(self.methods, course.agreement, name).after(analysis, replayed=0)
                continue
            if name in stopped and (choices.conclude or not regrouped):
                tracks[name] = analysis.concluded()
            elif name in gathered:
                covered = course.covered if rests_on_members else group.covered
                tracks[name] = combine(
                    self.methods, course, name, analysis, gathered[name], covered, choices.extra_exchange
                )
            if regrouped and rests_on_members and tracks[name].ask:
                tracks[name] = self._rewound(after, name, analysis, group.covered, without, choices)
                started_again.append(name)
        notes = _notes(course, after, corrected if stale else [], without)
        return after.replace(tracks=tracks, attempt=course.attempt + bool(started_again), notes=(*course.notes, *notes))

    def _gather(
        self, tracks: Mapping[str, AnalysisState], replies: Mapping[str, Reply]
    ) -> tuple[dict[str, Replies], dict[str, list[str]]]:
        """Each analysis's replies, or else the members that its totals lack."""
        gathered, stopped = {}, {}
        for name, analysis in tracks.items():
            if analysis.ask and not analysis.waiting:
                try:
                    answers = answers_to(name, analysis, replies)
                    gathered[name] = gather(self.course.plans[name], analysis.step, self.course.in_force, answers)
                except DoesNotAddUp as error:
                    stopped[name] = error.sites
        return gathered, stopped

    def _going_on_without(
        self, stopped: Mapping[str, list[str]], replies: Mapping[str, Reply], choices: Choices
    ) -> set[str]:
        """A member that only asks for new terms gets them. Anyone else's absence is the coordinator's choice."""
        members = self.course.members
        asking_again = set(grouping.outdated(members, self.site_states)) - set(self.late) if members else set()
        lacking = {site for sites in stopped.values() for site in sites} - asking_again
        if stopped and choices.conclude:
            return set()
        if untraceable := [name for name, sites in stopped.items() if not sites]:
            raise TotalsStopped(
                f"The members' masked sums for {listed(untraceable)} do not add up, so no total is used. One member's "
                "sums are corrupt, or its group secret is not the others'. Set aside the site in doubt and go on "
                "without it, or conclude from the last whole exchange."
            )
        if lacking and not choices.without_late:
            raise TotalsStopped(
                f"The totals of {listed(stopped)} lack the part of {listed(sorted(lacking), 8)}, and cannot open "
                f"without it. {' '.join(ways_on(self.course, self.site_states, lacking))}"
            )
        if self.late and not choices.without_late:
            raise SitesLate(self._late_message(replies))
        return lacking

    def _late_message(self, replies: Mapping[str, Reply]) -> str:
        """With what going on would cost the totals. It costs nothing while the sites can still join."""
        message = f"No reply yet from {', '.join(self.late)}. Import their replies, or go on without late sites."
        group = grouping.draw_up(self.course, self.coordinator, self.site_states, replies, ())
        outside = [site for site in self.late if site not in group.covered]
        if group.dealers or not outside:
            return message
        if group.members:
            return (
                f"{message} If you go on, the patients of {listed(outside, 8)} will not be in the network's totals, "
                "unless the members are drawn up again, as when you add a site."
            )
        if self.course.dealers:
            return (
                f"{message} Too few sites have joined the network's totals so far. If you go on, every figure will be "
                "by site, with noise, until you amend the study."
            )
        return message

    def _rewound(
        self,
        course: StudyState,
        name: str,
        analysis: AnalysisState,
        covered: tuple[str, ...],
        without: Collection[str],
        choices: Choices,
    ) -> AnalysisState:
        """Sums over other members cannot be mixed with the next ones. The first replies, by site, serve again."""
        fresh, plan = start(self.methods, course.agreement, name), course.plans[name]
        if plan.totals(1) or not analysis.began:
            return fresh.after(analysis, replayed=0)
        first = {site: reply for site, reply in self.replies_to(analysis.began).items() if site not in without}
        replies = gather(plan, 1, None, answers_to(name, fresh, first))
        at_first = course.replace(exchange=analysis.began)
        return combine(self.methods, at_first, name, fresh, replies, covered, choices.extra_exchange).after(analysis, 1)


def ways_on(course: StudyState, site_states: Mapping[str, SiteState], lacking: Collection[str]) -> list[str]:
    """What each choice would cost, while these members are missing."""
    members = course.members
    if not members or not (lacking := set(lacking) & set(members.covered)):
        return []
    remaining = set(members.names) - set(lacking) - set(course.agreement.design.evaluate_only)
    if len(remaining) < 3:
        cost = "fewer than three members remain, so every figure is then by site, with noise"
    elif any(site_states[site].abstention for site in lacking):
        cost = "it has signed that it added to no total, so the others' totals lose no exactness"
    else:
        cost = (
            "that counts as a repeat, so no total is exact any more. A site that has added to no total can spare you "
            "that by withdrawing"
        )
    under_way = {
        name: analysis for name, analysis in course.tracks.items() if analysis.ask and course.plans[name].totals()
    }
    nothing = [name for name, analysis in under_way.items() if not (analysis.ask and analysis.ask.provisional)]
    ending = f", which leaves {listed(nothing)} without a result" if nothing else ", with its error stated"
    return [
        "You can wait, which loses nothing.",
        f"You can conclude from the last whole exchange{ending}.",
        f"You can go on without it: the unfinished totals are asked for again, and {cost}.",
    ]


def _notes(before: StudyState, after: StudyState, corrected: Collection[str], without: Collection[str]) -> list[str]:
    notes = []
    if corrected:
        notes.append(
            f"{listed(sorted(corrected))} attached a corrected extract in exchange {before.exchange}, so the analyses "
            "that had used the earlier one were run again."
        )
    if without:
        finished = [
            name for name, analysis in before.tracks.items() if analysis.finished and before.plans[name].totals()
        ]
        kept = f" Its patients are still in {listed(finished)}, which had finished." if finished else ""
        notes.append(f"From exchange {before.exchange} on, the totals are without {listed(sorted(without), 8)}.{kept}")
    if before.dealers and not (after.members or after.dealers):
        notes.append(
            "Too few sites joined the network's totals, so every figure is by site, with noise. A site joins once it "
            "has confirmed the roster code."
        )
    return notes
