"""Rehearse a study, and then do to its method what a live study would."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np

from wardgate.methods import catalogue
from wardgate.methods.host import Host, MethodError
from wardgate.methods.messages import Answered, Planned
from wardgate.reading.extract import read_by_site
from wardgate.rehearsal.network import Rehearsal, play
from wardgate.rounds.coordinator import TotalsStopped
from wardgate.study.file import load_study
from wardgate.study.schema import Study
from wardgate.testing.differences import difference_of_drafts, difference_of_runs
from wardgate.testing.hosts import Call, WatchedHost
from wardgate_gate.cohort.frozen import Cohort
from wardgate_gate.cohort.preparing import Extract
from wardgate_gate.cohort.rows import Rows
from wardgate_gate.errors import Refusal
from wardgate_gate.protection.minimum_cell import TOO_FEW
from wardgate_gate.release.checking import MALFORMED, METHOD_FAILED, OUTSIDE_PLAN, UNCHECKABLE
from wardgate_gate.release.membership import NOT_A_MEMBER

Promise = Literal[
    "runs to a result",
    "keeps to its plan",
    "passes the gate",
    "adds up in totals",
    "repeats under a seed",
    "resumes after a restart",
    "ignores the order of rows",
    "ignores the order of sites",
]
_FAULTS: dict[str, Promise] = {
    METHOD_FAILED.name: "runs to a result",
    OUTSIDE_PLAN.name: "keeps to its plan",
    MALFORMED.name: "passes the gate",
    UNCHECKABLE.name: "passes the gate",
    NOT_A_MEMBER.name: "adds up in totals",  # a rehearsal goes on without a member whose part is missing or unlike
}
_ADVICE: dict[Promise, str] = {
    "adds up in totals": "Every member must draft the same total, whatever its patients, and even with none.",
    "repeats under a seed": "Draw only from `site.rng`, and depend neither on the clock nor on the order of a set.",
    "resumes after a restart": "Carry things between steps in `Answer.kept` and `Ask.state`, not in a module or class.",
    "ignores the order of rows": "Do not use `position`. If the order of visits matters, set the needs' `order_by`.",
    "ignores the order of sites": "Give no site a part because of where its name sorts.",
}


class BrokenContract(AssertionError):
    def __init__(self, promise: Promise, evidence: str) -> None:
        super().__init__(f'The method fails the check "{promise}". {evidence} {_ADVICE.get(promise, "")}'.strip())
        self.promise = promise


def plugin_hash(method: str) -> str:
    """What a site types to approve the installed plugin."""
    return catalogue.find(method).hash()


def check_method(method: str, study_file: Path, data: Path, site_column: str, *, seed: int = 0) -> Rehearsal:
    """Check an installed method on the study's analyses that use it. Raises BrokenContract at the first fault.

    It runs the plugin without asking for approval. The rehearsal that it returns is for testing the numbers.
    """
    study = load_study(Path(study_file))
    analyses = {name: analysis for name, analysis in study.analyses.items() if analysis.method == method}
    if not analyses:
        raise Refusal(f'No analysis in {study_file} has method = "{method}". Add one.')
    extracts = read_by_site(Path(data), study, site_column)
    if len(extracts) < 2:
        raise Refusal(f"{data} has only one site. Give rows from two or more.")
    plugins = {} if catalogue.find(method).built_in else {method: plugin_hash(method)}
    with WatchedHost() as host:
        trial = _Trial(method, study.replace(analyses=analyses), seed, plugins, host)
        rehearsal = trial.play(extracts, "runs to a result", compare=True)
        _check_verdicts(rehearsal)
        _check_results(rehearsal, host.refusals)
        calls, rows = host.calls, max((cohort.train for cohort in rehearsal.cohorts.values()), key=len)
        trial.check_steps_stand_alone(calls)
        trial.check_order_of_rows(calls)
        host.reverse_order_of(extracts)
        trial.check_order_of_sites(calls, rows, extracts)
    return rehearsal


@dataclass(frozen=True)
class _Trial:
    method: str
    study: Study
    seed: int
    plugins: Mapping[str, str]
    host: WatchedHost

    def play(self, extracts: Mapping[str, Extract], promise: Promise, *, compare: bool = False) -> Rehearsal:
        self.host.calls = []
        try:
            played = play(
                self.study, extracts, seed=self.seed, plugins=self.plugins, host=self.host, compare=compare, processes=1
            )
        except MethodError as error:
            raise BrokenContract(promise, error.details or str(error)) from None
        except TotalsStopped as error:
            raise BrokenContract("adds up in totals", str(error)) from None
        if self.host.crashes:
            raise BrokenContract(promise, self.host.crashes[0])
        return played

    def check_steps_stand_alone(self, calls: Sequence[Call]) -> None:
        """Run backwards in a new process, no step can lean on what an earlier one left in memory."""
        backwards = self._first_change(reversed(calls))
        if not backwards:
            return
        forwards = self._first_change(calls)
        if forwards:
            raise BrokenContract("repeats under a seed", f"Run again, {forwards} gave something else.")
        raise BrokenContract("resumes after a restart", f"{backwards} depends on the steps run before it.")

    def _first_change(self, calls: Iterable[Call]) -> Call | None:
        with Host() as fresh:
            for call in calls:
                try:
                    kind, approved = type(call.response), self.plugins.values()
                    again = fresh.call(self.method, approved, kind, call.step, *call.arguments)
                except MethodError:
                    return call
                if again.to_bytes(packed=True) != call.response.to_bytes(packed=True):
                    return call
        return None

    def check_order_of_rows(self, calls: Sequence[Call]) -> None:
        """Another order of visits is another cohort, with other noise. So the drafts are compared, not the results."""
        plans = [call.response.plan for call in calls if isinstance(call.response, Planned)]
        is_ordered = bool(self.study.rows.order_by) or any(plan.needs.order_by for plan in plans)
        for call in calls:
            if isinstance(call.response, Answered):
                *others, site = call.arguments
                moved = replace(site, cohort=_shuffled(site.cohort, self.seed, is_ordered))
                again = Host.call(self.host, self.method, self.plugins.values(), Answered, "answer", *others, moved)
                difference = difference_of_drafts(call.response, again)
                if difference:
                    raise BrokenContract("ignores the order of rows", f"In {call}, {difference}.")

    def check_order_of_sites(self, calls: Sequence[Call], rows: Rows, extracts: Mapping[str, Extract]) -> None:
        promise: Promise = "ignores the order of sites"
        self.play(extracts, promise)
        for name in self.study.analyses:
            expected, actual = ([call for call in run if call.combines(name)] for run in (calls, self.host.calls))
            difference = difference_of_runs(expected, actual, extracts, rows)
            if difference:
                raise BrokenContract(promise, f"In {name}, {difference}.")


def _check_verdicts(rehearsal: Rehearsal) -> None:
    """The gate may withhold an optional draft, and any draft of a site that is too small."""
    for site, reviews in rehearsal.reviews.items():
        for exchange, item in ((review.exchange, item) for review in reviews for item in review.items):
            for finding in item.findings:
                is_stopped = item.required and finding.verdict != "passes" and finding.rule != TOO_FEW.name
                if finding.rule in _FAULTS or is_stopped:
                    raise BrokenContract(
                        _FAULTS.get(finding.rule, "passes the gate"),
                        f"At {site} in exchange {exchange}, {item.name} is {finding.verdict} by the rule "
                        f"{finding.rule}. {finding.reveals}",
                    )


def _check_results(rehearsal: Rehearsal, refusals: list[str]) -> None:
    for name, analysis in rehearsal.results.analyses.items():
        if analysis.failure:  # the method's own refusal, or else it asked for too many exchanges
            promise: Promise = "runs to a result" if analysis.failure in refusals else "keeps to its plan"
            raise BrokenContract(promise, f"{name}: {analysis.failure}")
        if len(analysis.contributors) < 2:
            raise BrokenContract("runs to a result", f"{name} has under two contributors, which checks too little.")


def _shuffled(cohort: Cohort, seed: int, is_ordered: bool) -> Cohort:
    """As from a shuffled file. Patients keep their places, which follow from their keys."""
    rng, parts = np.random.default_rng(seed), {}
    for part, rows in cohort.parts.items():
        moved = rows if is_ordered else rows.take(np.lexsort((rng.random(len(rows)), rows.key)))
        parts[part] = replace(moved, position=rng.permutation(rows.position))
    return Cohort(cohort.preparation, parts)
