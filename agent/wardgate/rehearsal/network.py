"""Play every part of a study, each in a workspace of its own."""

import gc
import secrets
import tempfile
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

from threadpoolctl import threadpool_limits

from wardgate.blocks import Text
from wardgate.methods.host import MOST_AT_ONCE, Host
from wardgate.methods.messages import NEW_OBJECTS_BETWEEN_COLLECTIONS, Shown
from wardgate.progress import Cancelled, Progress, silent
from wardgate.results import Results
from wardgate.rounds.coordinator import CoordinatedStudy
from wardgate.rounds.site import SiteStudy
from wardgate.study.schema import Study
from wardgate.workspace import Workspace
from wardgate_gate.cohort.frozen import Cohort
from wardgate_gate.cohort.preparing import MOST_LEFT_OUT, Extract
from wardgate_gate.site.checking import METHOD_FAILED, UNCHECKABLE
from wardgate_gate.site.reply import Reply
from wardgate_gate.site.review import Review

T = TypeVar("T")


@dataclass(frozen=True)
class Rehearsal:
    results: Results
    cohorts: dict[str, Cohort]
    released: dict[str, dict[int, Reply]]  # site → exchange → all that it sent
    reviews: dict[str, list[Review]]
    local: dict[str, dict[str, Shown]]  # site → analysis
    adapted_models: dict[str, dict[str, bytes]]  # site → analysis → model file
    largest_bundle: int  # bytes


class _Player:
    """One site, whose reviewer approves what passes and makes no exception."""

    def __init__(self, workspace: Workspace, extract: Extract, study: str) -> None:
        self.workspace, self._extract = workspace, extract
        self.study = SiteStudy(workspace, study)
        self.reviews: list[Review] = []

    def join(self, invitation: bytes) -> Cohort:
        self.workspace.receive(invitation)
        self.study.accept()
        return self.study.attach(self._extract, agree_to_losses=True)

    def reply(self, task: bytes) -> bytes:
        self.workspace.receive(task)
        self.reviews.append(review := self.study.run())
        self.study.approve(review)
        return self.study.release().data

    def finish(self, results: bytes) -> dict[str, Shown]:
        self.workspace.receive(results)
        return self.study.local_results()


def play(
    study: Study,
    extracts: Mapping[str, Extract],
    *,
    seed: int = 0,
    plugins: Mapping[str, str] | None = None,
    host: Host | None = None,
    compare: bool = True,
    progress: Progress = silent,
) -> Rehearsal:
    """`plugins` approves outside methods by hash. `compare` adds the fits that need all the rows."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="wardgate-rehearsal-")))
        host = host or stack.enter_context(Host())
        stack.callback(gc.set_threshold, *gc.get_threshold())
        gc.set_threshold(NEW_OBJECTS_BETWEEN_COLLECTIONS)
        # Sites already run side by side. More threads for linear algebra only spin, and double the gate's time.
        stack.enter_context(threadpool_limits(1, "blas"))

        def create(name: str) -> Workspace:
            # Nobody ever learns the passphrase, so a rehearsal that is cut short leaves nothing readable.
            where, passphrase, own_seed = folder / secrets.token_hex(8), secrets.token_hex(), f"{seed} {name}".encode()
            workspace = Workspace.create(where, name, "rehearsal", passphrase, host=host, rehearsal_seed=own_seed)
            stack.enter_context(workspace).store.database.keep_to_itself()
            for method, files_hash in (plugins or {}).items():
                workspace.methods.approve(method, files_hash)
            return workspace

        names = sorted(extracts)
        taken = {name.casefold() for name in names}
        centre = create(
            next(n for i in range(len(names) + 1) if (n := "Coordinator" + "′" * i).casefold() not in taken)
        )
        for analysis in study.analyses.values():
            host.warm_up(analysis.method, centre.methods.approved())
        workspaces = {name: create(name) for name in names}
        for workspace in workspaces.values():
            for one, other in ((centre, workspace), (workspace, centre)):
                one.contacts.pin(other.identity.card, other.identity.card.fingerprint)
        coordinated = centre.invite(study, names)
        players = {name: _Player(workspaces[name], extracts[name], coordinated.id) for name in names}
        threads = ThreadPoolExecutor(MOST_AT_ONCE + 1)  # the gate can use only about one core, so keep the workers fed
        stack.callback(threads.shutdown, cancel_futures=True)
        try:
            return _Network(centre, coordinated, players, threads, progress).play(compare)
        except (Cancelled, KeyboardInterrupt):
            threads.shutdown(wait=False, cancel_futures=True)
            host.cancel()  # or the threads would first finish their steps
            raise


@dataclass
class _Network:
    centre: Workspace
    study: CoordinatedStudy
    players: dict[str, _Player]
    threads: ThreadPoolExecutor
    progress: Progress
    largest_bundle: int = 0

    def each(self, doing: str, step: Callable[[_Player, bytes], T], names: list[str]) -> dict[str, T]:
        bundle = self.study.outgoing().data
        self.largest_bundle = max(self.largest_bundle, len(bundle))
        jobs = {name: self.threads.submit(partial(step, self.players[name], bundle)) for name in names}
        done: dict[str, T] = {}
        for name, job in jobs.items():
            self.progress(doing, len(done) / len(jobs))
            done[name] = job.result()
        return done

    def play(self, compare: bool) -> Rehearsal:
        everyone = list(self.players)
        cohorts = self.each("Preparing each site's cohort", _Player.join, everyone)
        released: dict[str, dict[int, Reply]] = {name: {} for name in everyone}
        while not (course := self.study.course).finished:
            for bundle in self.each(f"Exchange {course.exchange}", _Player.reply, course.asked()).values():
                self.largest_bundle = max(self.largest_bundle, len(bundle))
                self.centre.receive(bundle)
            for name, reply in self.study.replies(course.exchange).items():
                released[name][course.exchange] = reply
            self.study.advance(extra_exchange=True, progress=self.progress)
        local = self.each("Applying the results at each site", _Player.finish, everyone)
        results = self.study.results()
        if compare:
            results = self._compared(results, cohorts, local)
        return Rehearsal(
            results=results.replace(notes=tuple(self._notes(results.study, cohorts))),
            cohorts=cohorts,
            released=released,
            reviews={name: player.reviews for name, player in self.players.items()},
            local=local,
            adapted_models={name: player.study.adapted_models(local[name]) for name, player in self.players.items()},
            largest_bundle=self.largest_bundle,
        )

    def _compared(self, results: Results, cohorts: dict[str, Cohort], local: dict[str, dict[str, Shown]]) -> Results:
        self.progress("Comparing with the pooled rows", None)
        agreement, approved = self.study.course.agreement, self.centre.methods.approved()
        jobs = {}
        for name, analysis in results.analyses.items():
            if analysis.result:
                sites = {site: player.study.at_site(name, cohorts[site]) for site, player in self.players.items()}
                adapted = {site: model for site in sites if (model := local[site][name].model)}
                call = partial(self.centre.methods.host.call, analysis.method, approved, Shown, "compare")
                jobs[name] = self.threads.submit(call, agreement.setting(name), analysis.result, sites, adapted)
        analyses = dict(results.analyses)
        heading = Text(text="Possible only in a rehearsal, where one person holds all the rows", tone="heading")
        for name, job in jobs.items():
            analysis, shown = analyses[name], job.result()
            blocks = (*analysis.blocks, heading, *shown.blocks) if shown.blocks else analysis.blocks
            analyses[name] = analysis.replace(blocks=blocks, summary=analysis.summary | shown.summary)
        return results.replace(analyses=analyses)

    def _notes(self, study: Study, cohorts: dict[str, Cohort]) -> list[str]:
        notes = [
            f"At {name}, protecting small groups left out more than {MOST_LEFT_OUT:.0%} of the complete cases. "
            "The rehearsal agreed to that; in a live study the site's analyst must."
            for name, cohort in cohorts.items()
            if cohort.preparation.share_left_out > MOST_LEFT_OUT
        ]
        if absent := sorted(study.named_sites() - set(cohorts)):
            notes.append(f"The study names sites that are not in the data: {', '.join(absent)}.")
        failures = (
            f"{item.analysis} stopped at {name}. {finding.reveals}"
            for name, player in self.players.items()
            for review in player.reviews
            for item in review.items
            for finding in item.findings
            if finding.rule in (METHOD_FAILED.name, UNCHECKABLE.name)
        )
        return notes + list(dict.fromkeys(failures))
