"""Play every part of a study, each in a workspace of its own."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TypeVar

from threadpoolctl import threadpool_limits

from wardgate.display.blocks import Text
from wardgate.methods.host import MAX_AT_ONCE, Host, MethodError
from wardgate.methods.messages import Shown
from wardgate.progress import Cancelled, Progress, silent
from wardgate.rehearsal.pool import SitePool
from wardgate.rehearsal.sites import Setup, SimulatedSites, SiteOutcome
from wardgate.rounds.coordinator import CoordinatedStudy
from wardgate.study.results import Results
from wardgate.study.schema import Study
from wardgate.system.files import temporary_folder
from wardgate.workspace import Workspace
from wardgate_gate.cohort.frozen import Cohort
from wardgate_gate.cohort.preparing import Extract
from wardgate_gate.release.reply import Reply
from wardgate_gate.release.review import Review

T = TypeVar("T")


@dataclass(frozen=True)
class Rehearsal:
    results: Results
    cohorts: dict[str, Cohort]
    sent: dict[str, dict[int, bytes]]  # site → exchange → all that it sent, as JSON
    stored_reviews: dict[str, list[bytes]]
    local: dict[str, dict[str, Shown]]  # site → analysis
    adapted_models: dict[str, dict[str, bytes]]  # site → analysis → model file
    largest_bundle: int  # bytes

    # Parsed only if asked for, since those of hundreds of sites would fill gigabytes.
    @cached_property
    def released(self) -> dict[str, dict[int, Reply]]:
        return {site: {n: Reply.from_bytes(reply) for n, reply in sent.items()} for site, sent in self.sent.items()}

    @cached_property
    def reviews(self) -> dict[str, list[Review]]:
        return {site: list(map(Review.from_bytes, stored)) for site, stored in self.stored_reviews.items()}


def play(
    study: Study,
    extracts: Mapping[str, Extract],
    *,
    seed: int = 0,
    plugins: Mapping[str, str] | None = None,
    host: Host | None = None,
    compare: bool = True,
    processes: int | None = None,
    progress: Progress = silent,
) -> Rehearsal:
    """`plugins` approves outside methods by hash. `compare` adds the fits that need all the rows.

    `processes` is how many share the sites, by default as many as repay starting them. If it is 1, that is this one.
    Others do not use `host`.
    """
    with ExitStack() as stack:
        folder = stack.enter_context(temporary_folder())
        host = host or stack.enter_context(Host())
        # Sites already run side by side. More threads for linear algebra only spin, and double the gate's time.
        stack.enter_context(threadpool_limits(1, "blas"))

        names, taken = sorted(extracts), {name.casefold() for name in extracts}
        setup = Setup(folder, seed, dict(plugins or {}), study)
        own_name = "Coordinator"
        while own_name.casefold() in taken:
            own_name += "′"
        coordinator = stack.enter_context(setup.workspace(own_name, host))
        pool = stack.enter_context(SitePool(setup, host, extracts, processes))
        threads = stack.enter_context(ThreadPoolExecutor(MAX_AT_ONCE + 1))
        try:
            arguments = {name: (coordinator.identity.card, extracts[name]) for name in names}
            for _, card in pool.each("Setting up the sites", progress, SimulatedSites.create, arguments):
                coordinator.contacts.pin(card, card.fingerprint)
            del extracts, arguments  # each site lets go of its own once it has a cohort
            return _Network(coordinator, coordinator.invite(study, names), pool, threads, progress).play(compare)
        except (Cancelled, KeyboardInterrupt):
            pool.stop()
            threads.shutdown(wait=False, cancel_futures=True)
            host.cancel()  # or the threads would first finish their steps
            raise


@dataclass
class _Network:
    coordinator: Workspace
    study: CoordinatedStudy
    pool: SitePool
    threads: ThreadPoolExecutor
    progress: Progress
    largest_bundle: int = 0

    def each(
        self, doing: str, step: Callable[[SimulatedSites, str], T], names: Iterable[str]
    ) -> Iterator[tuple[str, T]]:
        self.pool.post(bundle := self.study.outgoing().data)
        self.largest_bundle = max(self.largest_bundle, len(bundle))
        return self.pool.each(doing, self.progress, step, dict.fromkeys(names, ()))

    def play(self, compare: bool) -> Rehearsal:
        everyone = list(self.study.course.agreement.roster)
        dict(self.each("Preparing each site's cohort", SimulatedSites.join, everyone))
        sent: dict[str, dict[int, bytes]] = {name: {} for name in everyone}
        while not (course := self.study.course).finished:
            for name, bundle in self.each(f"Exchange {course.exchange}", SimulatedSites.reply, course.asked()):
                self.largest_bundle = max(self.largest_bundle, len(bundle))
                opened = self.coordinator.verify(bundle)
                self.coordinator.receive(opened)
                sent[name][course.exchange] = opened.payload
            self.study.advance(without_late=True, extra_exchange=True, progress=self.progress)
        finished = dict(self.each("Applying the results at each site", SimulatedSites.finish, everyone))
        outcomes = {name: finished[name] for name in everyone}
        self.pool.stop()
        results = self._compared(self.study.results(), outcomes) if compare else self.study.results()
        return Rehearsal(
            results=results.replace(notes=(*results.notes, *_notes(results.study, outcomes))),
            cohorts={name: outcome.cohort for name, outcome in outcomes.items()},
            sent=sent,
            stored_reviews={name: outcome.reviews for name, outcome in outcomes.items()},
            local={name: outcome.local for name, outcome in outcomes.items()},
            adapted_models={name: outcome.adapted_models for name, outcome in outcomes.items()},
            largest_bundle=self.largest_bundle,
        )

    def _compared(self, results: Results, outcomes: dict[str, SiteOutcome]) -> Results:
        self.progress("Comparing with the pooled rows", None)
        agreement, approved = self.study.course.agreement, self.coordinator.methods.approved()
        jobs = {}
        for name, analysis in results.analyses.items():
            if analysis.result:
                sites = {site: outcome.at_site[name] for site, outcome in outcomes.items()}
                adapted = {site: model for site, outcome in outcomes.items() if (model := outcome.local[name].model)}
                call = partial(self.coordinator.methods.host.call, analysis.method, approved, Shown, "compare")
                jobs[name] = self.threads.submit(call, agreement.setting(name), analysis.result, sites, adapted)
        analyses = dict(results.analyses)
        heading = Text(text="Possible only in a rehearsal, where one person holds all the rows", tone="heading")
        for name, job in jobs.items():
            try:
                shown = job.result()
            except MethodError as error:  # the network's results stand without it
                shown = Shown(blocks=(Text(text=f"There is no comparison. {error}", tone="problem"),))
            analysis = analyses[name]
            blocks = (*analysis.blocks, heading, *shown.blocks) if shown.blocks else analysis.blocks
            analyses[name] = analysis.replace(blocks=blocks, summary=analysis.summary | shown.summary)
        return results.replace(analyses=analyses)


def _notes(study: Study, outcomes: dict[str, SiteOutcome]) -> list[str]:
    notes = [
        f"The rehearsal granted a waiver that every site's reviewer would have to. {asked}"
        for asked in study.waivers.in_words()
    ]
    if absent := sorted(study.named_sites() - set(outcomes)):
        notes.append(f"The study names sites that are not in the data: {', '.join(absent)}.")
    return notes + list(dict.fromkeys(failure for outcome in outcomes.values() for failure in outcome.failures))
