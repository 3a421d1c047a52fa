"""The sites that one process plays. Each one's reviewer approves what passes, and makes no exception."""

import secrets
from dataclasses import dataclass, field
from pathlib import Path

from wardgate.methods.host import Host
from wardgate.methods.messages import Shown
from wardgate.methods.steps import AtSite
from wardgate.rounds.site import SiteStudy
from wardgate.study.schema import Study
from wardgate.workspace import Workspace
from wardgate_gate.cohort.frozen import Cohort
from wardgate_gate.cohort.preparing import Extract
from wardgate_gate.release.checking import METHOD_FAILED, UNCHECKABLE
from wardgate_gate.trust.database import closing_on_failure
from wardgate_gate.trust.identity import Card


@dataclass(frozen=True)
class Setup:
    """What all the parties to a rehearsal have in common."""

    folder: Path
    seed: int
    plugins: dict[str, str]  # outside method → the hash that is approved
    study: Study

    def workspace(self, name: str, host: Host) -> Workspace:
        # Nobody ever learns the passphrase, so a rehearsal that is cut short leaves nothing readable.
        where, passphrase, seed = self.folder / secrets.token_hex(8), secrets.token_hex(), f"{self.seed} {name}"
        workspace = Workspace.create(where, name, "rehearsal", passphrase, host=host, rehearsal_seed=seed.encode())
        with closing_on_failure(workspace.store.database):
            workspace.store.database.keep_to_itself()
            for method, files_hash in self.plugins.items():
                workspace.methods.approve(method, files_hash)
        return workspace


@dataclass(frozen=True)
class SiteOutcome:
    """What a rehearsal keeps of one site. The mappings go by analysis."""

    cohort: Cohort
    reviews: list[bytes]
    failures: list[str]  # why a method or the gate stopped
    local: dict[str, Shown]
    adapted_models: dict[str, bytes]
    at_site: dict[str, AtSite]


@dataclass
class _SimulatedSite:
    workspace: Workspace
    extract: Extract | None
    reviews: list[bytes] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)


class SimulatedSites:
    """Every step after `create` starts from the bundle that was last posted."""

    def __init__(self, setup: Setup, host: Host) -> None:
        self._setup, self._host, self._bundle = setup, host, b""
        self._sites: dict[str, _SimulatedSite] = {}
        host.warm_up(setup.study.methods(), list(setup.plugins.values()), to_run=setup.study)

    def post(self, bundle: bytes) -> None:
        self._bundle = bundle

    def create(self, name: str, coordinator: Card, extract: Extract) -> Card:
        workspace = self._setup.workspace(name, self._host)
        self._sites[name] = _SimulatedSite(workspace, extract)
        workspace.contacts.pin(coordinator, coordinator.fingerprint)
        return workspace.identity.card

    def _receive(self, name: str) -> tuple[_SimulatedSite, SiteStudy]:
        site = self._sites[name]
        return site, site.workspace.site(site.workspace.receive(self._bundle).study)

    def join(self, name: str) -> None:
        site, study = self._receive(name)
        study.confirm_roster(study.roster_code)
        study.accept(waiver_reason="A rehearsal grants every waiver.")
        assert site.extract
        study.attach(site.extract, one_row_each=True)
        site.extract = None

    def reply(self, name: str) -> bytes:
        site, study = self._receive(name)
        review = study.run()
        site.reviews.append(review.stored)
        site.failures += [
            f"{item.analysis} stopped at {name}. {finding.reveals}"
            for item in review.items
            for finding in item.findings
            if finding.rule in (METHOD_FAILED.name, UNCHECKABLE.name)
        ]
        study.approve(review)
        return study.release().data

    def finish(self, name: str) -> SiteOutcome:
        site, study = self._receive(name)
        local, cohort = study.local_results(), study.data.cohort()
        at_site = {analysis: study.at_site(analysis, cohort) for analysis in local}
        outcome = SiteOutcome(cohort, site.reviews, site.failures, local, study.adapted_models(local), at_site)
        self._sites.pop(name).workspace.close()
        return outcome

    def close(self) -> None:
        while self._sites:
            self._sites.popitem()[1].workspace.close()
