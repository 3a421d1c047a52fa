"""The sites that one process plays. Each one's reviewer approves what passes, and makes no exception."""

import secrets
from dataclasses import dataclass, field
from pathlib import Path

from wardgate.methods.host import Host
from wardgate.methods.messages import Shown
from wardgate.methods.steps import AtSite
from wardgate.rounds.site import SiteStudy
from wardgate.workspace import Workspace
from wardgate_gate.cohort.frozen import Cohort
from wardgate_gate.cohort.preparing import Extract
from wardgate_gate.release.review import Review
from wardgate_gate.trust.identity import Card
from wardgate_gate.trust.store import closing_on_failure


@dataclass(frozen=True)
class Stage:
    """What all the parties to a rehearsal have in common."""

    folder: Path
    seed: int
    plugins: dict[str, str]  # outside method → the hash that is approved
    methods: tuple[str, ...]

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
class Ending:
    """What a rehearsal keeps of one site. The mappings go by analysis."""

    cohort: Cohort
    reviews: list[Review]
    local: dict[str, Shown]
    adapted_models: dict[str, bytes]
    at_site: dict[str, AtSite]


@dataclass
class _Player:
    workspace: Workspace
    extract: Extract | None
    reviews: list[Review] = field(default_factory=list)


class Troupe:
    """Every step after `enter` starts from the bundle that was last posted."""

    def __init__(self, stage: Stage, host: Host) -> None:
        self._stage, self._host, self._bundle = stage, host, b""
        self._players: dict[str, _Player] = {}
        host.warm_up(stage.methods, list(stage.plugins.values()))

    def post(self, bundle: bytes) -> None:
        self._bundle = bundle

    def enter(self, name: str, coordinator: Card, extract: Extract) -> Card:
        workspace = self._stage.workspace(name, self._host)
        self._players[name] = _Player(workspace, extract)
        workspace.contacts.pin(coordinator, coordinator.fingerprint)
        return workspace.identity.card

    def _receive(self, name: str) -> tuple[_Player, SiteStudy]:
        player = self._players[name]
        return player, player.workspace.site(player.workspace.receive(self._bundle).study)

    def join(self, name: str) -> None:
        player, study = self._receive(name)
        study.confirm_roster(study.roster_code)
        study.accept(waiver_reason="A rehearsal grants every waiver.")
        assert player.extract
        study.attach(player.extract)
        player.extract = None

    def reply(self, name: str) -> bytes:
        player, study = self._receive(name)
        player.reviews.append(review := study.run())
        study.approve(review)
        return study.release().data

    def finish(self, name: str) -> Ending:
        player, study = self._receive(name)
        local, cohort = study.local_results(), study.data.cohort()
        at_site = {analysis: study.at_site(analysis, cohort) for analysis in local}
        ending = Ending(cohort, player.reviews, local, study.adapted_models(local), at_site)
        self._players.pop(name).workspace.close()
        return ending

    def close(self) -> None:
        while self._players:
            self._players.popitem()[1].workspace.close()
