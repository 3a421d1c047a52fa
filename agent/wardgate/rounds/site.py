"""One study at one site: accept, attach, run, review, release, and use the results."""

from typing import TYPE_CHECKING, Literal

from wardgate.methods.host import MethodError
from wardgate.methods.messages import Answered, Planned, Shown
from wardgate.methods.steps import AtSite
from wardgate.model_file import sign_model
from wardgate.progress import Progress, silent
from wardgate.results import Results
from wardgate.rounds.messages import Agreement, Invitation, Outgoing, Task, payload_of
from wardgate_gate.cohort.frozen import Cohort
from wardgate_gate.cohort.preparing import Extract
from wardgate_gate.errors import Refusal
from wardgate_gate.record import Record
from wardgate_gate.site.checking import Offer
from wardgate_gate.site.review import Decision, Review
from wardgate_gate.site.terms import Terms
from wardgate_gate.trust.bundle import Opened
from wardgate_gate.trust.identity import Card

if TYPE_CHECKING:
    from wardgate.workspace import Workspace


class Participation(Record):
    agreement: Agreement
    coordinator: Card
    stance: Literal["invited", "accepted"] = "invited"
    exchange: int
    task_reference: str
    finished: bool = False


class SiteStudy:
    def __init__(self, workspace: "Workspace", study: str) -> None:
        self._workspace, self.id = workspace, study
        self._store, self._desk = workspace.store, workspace.desk

    @property
    def state(self) -> Participation:
        if not (state := self._workspace.cached(Participation, "participation", self.id)):
            raise Refusal("This bundle is for a study that this site has not joined. Import its invitation first.")
        return state

    def take(self, opened: Opened) -> None:
        """Import a verified invitation, task or results, inside the workspace's transaction."""
        header = opened.header
        if header.kind == "invitation":
            return self._take_invitation(opened)
        state = self.state
        if opened.sender != state.coordinator:
            raise Refusal(
                f"{opened.sender.name} sent this, but {state.coordinator.name} coordinates the study. Ignore it."
            )
        if header.study_hash != state.agreement.hash:
            raise Refusal("This bundle is for another version of the study. Ask for the current invitation.")
        if state.finished or header.exchange <= state.exchange:
            raise Refusal(f"This bundle is stale: the study is past exchange {header.exchange}. Use the newest one.")
        if header.kind == "results":
            self._store.save("results", self.id, payload_of(opened, Results))
            return self._store.save("participation", self.id, state.replace(finished=True))
        return self._take_task(state, payload_of(opened, Task), opened)

    def _take_invitation(self, opened: Opened) -> None:
        invitation, header, own = payload_of(opened, Invitation), opened.header, self._workspace.identity.card
        agreement = invitation.agreement
        if (agreement.id, agreement.hash) != (header.study, header.study_hash):
            raise Refusal("This invitation does not match its own label. Check that both run the same version.")
        if agreement.roster.get(own.name) != own.fingerprint:
            raise Refusal("This site is not on the invitation's roster. Send the coordinator this site's card.")
        if self._store.get("participation", self.id):
            raise Refusal("This invitation is stale: the site already has this study. Use the newest bundle.")
        state = Participation(agreement=agreement, coordinator=opened.sender, exchange=0, task_reference="")
        self._take_task(state, invitation.task, opened)

    def _take_task(self, state: Participation, task: Task, opened: Opened) -> None:
        if unknown := set(task.requests) - set(state.agreement.study.analyses):
            raise Refusal(f"The task asks for {min(unknown)!r}, which is not in the study. Tell the coordinator.")
        if head := task.heads.get(self._workspace.name):
            self._desk.compare_ledger(head)
        self._store.save("task", self.id, task)
        state = state.replace(exchange=opened.header.exchange, task_reference=opened.reference)
        self._store.save("participation", self.id, state)

    def plans(self) -> dict[str, Planned]:
        """What each analysis could ever send, worked out here and not taken from the coordinator."""
        agreement = self.state.agreement
        plans = self._workspace.methods.plan(agreement.study, agreement.design)
        for name, planned in plans.items():
            method, theirs = agreement.study.analyses[name].method, agreement.methods[name]
            if planned.version.partition(".")[0] != theirs.version.partition(".")[0]:
                raise Refusal(
                    f"The study uses version {theirs.version} of {method}, and this site has {planned.version}. "
                    "Whoever has the older one must update."
                )
        return plans

    def terms(self) -> Terms:
        state, plans = self.state, self.plans()
        agreement = state.agreement
        return Terms(
            study=self.id,
            study_hash=agreement.hash,
            coordinator=state.coordinator,
            demands=agreement.study.policy,
            criteria=agreement.study.criteria(self._workspace.name, (one.plan.needs for one in plans.values())),
            plans={name: one.plan for name, one in plans.items()},
            editions={name: agreement.edition(name) for name in plans},
        )

    def accept(self) -> None:
        terms = self.terms()
        with self._store.transaction():
            self._desk.agreements.accept(terms)
            self._store.save("participation", self.id, self.state.replace(stance="accepted"))

    def attach(self, extract: Extract, *, agree_to_losses: bool = False) -> Cohort:
        cohort = self._desk.agreements.prepare(self.id, extract)
        self._desk.agreements.freeze(self.id, cohort, agree_to_losses=agree_to_losses)
        return cohort

    def run(self, progress: Progress = silent) -> Review:
        """Answer the current task, and have the gate check the answer. Nothing leaves."""
        state, cohort = self.state, self._desk.agreements.cohort(self.id)
        if state.finished or self._desk.released(self.id, state.exchange):
            raise Refusal("This site has no task to answer. Export its last release again, or wait for the next task.")
        task = self._store.load(Task, "task", self.id)
        assert task
        requests = task.requests_for(self._workspace.name)
        answers: dict[str, Answered] = {}
        for name, request in requests.items():
            progress(f"Running {name}", len(answers) / (len(requests) + 1))
            method, at = state.agreement.study.analyses[name].method, self.at_site(name, cohort, request.step)
            try:
                answers[name] = self._workspace.methods.call(
                    method, Answered, "answer", state.agreement.setting(name), request.task, at
                )
            except MethodError as error:
                answers[name] = Answered(offer=Offer(step=request.step, failure=str(error)), kept=None)
        progress("Checking what would leave", len(answers) / (len(requests) + 1))
        with self._store.transaction():
            for name, answer in answers.items():
                if answer.kept:
                    self._store.put("kept", f"{self._kept(name)}{requests[name].step:04}", answer.kept.encode())
            offers = {name: answer.offer.replace(step=requests[name].step) for name, answer in answers.items()}
            return self._desk.submit(self.id, state.exchange, state.task_reference, offers)

    def _kept(self, analysis: str) -> str:
        edition = self._desk.agreements.terms(self.id).editions[analysis]
        return f"{self.id}/{self._desk.agreements.cohort_id(self.id)}/{edition}/{analysis}/"

    def at_site(self, analysis: str, cohort: Cohort, step: int | None = None) -> AtSite:
        """What a step of the method is given. Without a step, it is the one after the last."""
        prefix = self._kept(analysis)
        steps = [int(key.removeprefix(prefix)) for key in self._store.keys("kept", prefix)]
        last = max((one for one in steps if step is None or one < step), default=0)
        kept = self._store.get("kept", f"{prefix}{last:04}")
        seed = self._desk.agreements.seed(self.state.agreement.study.analyses[analysis].method, step or 0)
        return AtSite(self._workspace.name, cohort, step or last + 1, kept.decode() if kept else None, seed)

    def review(self) -> Review:
        review = self._desk.review(self.id)
        if not review or review.answers != self.state.task_reference:
            raise Refusal("There is nothing to review in this study. Run its task first.")
        return review

    def approve(self, review: Review, decision: Decision | None = None) -> None:
        self._desk.approve(self.id, review.hash, decision or Decision())

    def release(self) -> Outgoing:
        """Seal the approved reply. Asking again gives the same bytes."""
        with self._store.transaction():
            release = self._desk.released(self.id, self.state.exchange) or self._desk.release(self.review().study)
        return Outgoing(release.bundle, release.reference)

    def results(self) -> Results:
        if not (results := self._store.load(Results, "results", self.id)):
            raise Refusal("The coordinator has not sent this study's results yet.")
        return results

    def local_results(self, progress: Progress = silent) -> dict[str, Shown]:
        """Each analysis on this site's own patients, with its adapted model. It stays here, so it needs no gate."""
        results, agreement, cohort = self.results(), self.state.agreement, self._desk.agreements.cohort(self.id)
        shown: dict[str, Shown] = {}
        for name, analysis in results.analyses.items():
            if analysis.result:
                progress(f"Applying {name} to this site's patients", len(shown) / len(results.analyses))
                arguments = (agreement.setting(name), analysis.result, self.at_site(name, cohort))
                method = agreement.study.analyses[name].method
                shown[name] = self._workspace.methods.call(method, Shown, "adapt", *arguments)
        return shown

    def adapted_models(self, shown: dict[str, Shown]) -> dict[str, bytes]:
        identity, study = self._workspace.identity, self.state.agreement.study
        return {n: sign_model(identity, study, n, one.model, identity.name) for n, one in shown.items() if one.model}
