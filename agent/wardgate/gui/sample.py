"""A sample study to play in both roles. It is a live study in every way, in workspaces that are thrown away."""

import secrets
from collections.abc import Callable
from contextlib import ExitStack

from wardgate.demo import write_sample
from wardgate.gui.designer.draft import StudyDraft, tables_of
from wardgate.gui.designer.screen import NEW
from wardgate.gui.kit.controls import Button
from wardgate.gui.kit.layout import GAP, WIDE, panel, row, stretch
from wardgate.gui.kit.text import text
from wardgate.gui.remembered import remember
from wardgate.gui.routing import Routing
from wardgate.gui.screens.export import LAST_EXPORT
from wardgate.gui.shell import Shell
from wardgate.methods.host import Host
from wardgate.progress import Progress
from wardgate.reading.extract import read_extract
from wardgate.rosters import Roster
from wardgate.rounds.site import SiteStudy
from wardgate.study.file import load_study
from wardgate.system.files import temporary_folder
from wardgate.transport.importing import import_paths
from wardgate.transport.syncing import sync
from wardgate.workspace import Workspace
from wardgate_gate.policy import Policy

_COORDINATOR = "Synthetic Trials Unit"
_OWN_SITE = "Harbour"  # small enough for a strict policy to hold one of its models


class SampleStudy:
    """The person plays the coordinator and one site. The other sites answer by themselves."""

    def __init__(self, host: Host | None, progress: Progress) -> None:
        with ExitStack() as stack:
            folder = stack.enter_context(temporary_folder())
            host = host or stack.enter_context(Host())
            self._sample, self._shared_folder = write_sample(folder / "data"), folder / "shared folder"
            self._shared_folder.mkdir()
            names = [_COORDINATOR, _OWN_SITE, *(site for site in self._sample.extracts if site != _OWN_SITE)]
            workspaces = []
            for number, name in enumerate(names):
                progress("Making up the synthetic hospitals", number / len(names))
                person = "statistician" if name == _COORDINATOR else "analyst"
                made = Workspace.create(folder / name, name, person, secrets.token_hex(), host=host)
                workspaces.append(stack.enter_context(made))
                remember(made, LAST_EXPORT, self._shared_folder)
            self.centre, self.site, *self._other_sites = workspaces
            roster = Roster(cards=tuple(workspace.identity.card for workspace in workspaces))
            for workspace in workspaces:  # as after the meeting
                roster.confirm(workspace, roster.code)
            self.site.desk.agreements.set_policy(Policy(patients_per_term=100))
            design = StudyDraft(tables_of(load_study(self._sample.study)), sites=names[1:])
            remember(self.centre, NEW, vars(design))
            self.extract = self._sample.extracts[self.site.name]
            self.close: Callable[[], None] = stack.pop_all().close

    def deliver(self, workspace: Workspace, progress: Progress) -> list[str]:
        """Bring a role what the shared folder holds for it. Gives the studies that have reached it."""
        if workspace is self.centre:
            for other in self._other_sites:
                import_paths(other, [self._shared_folder])
                for status in other.studies():
                    self._answer(other, other.site(status.study), progress)
        import_paths(workspace, [self._shared_folder], progress)
        return list(dict.fromkeys(status.study for status in workspace.studies()))

    def _answer(self, workspace: Workspace, site: SiteStudy, progress: Progress) -> None:
        """Take every step that is due, as the site's people would."""
        name = workspace.name
        while True:
            sync(workspace, self._shared_folder, site.id, lambda doing, share: progress(f"{name}: {doing}", share))
            match site.status().next:
                case "accept":
                    site.accept()
                case "attach":
                    site.attach(read_extract(self._sample.extracts[name], site.agreement.study))
                case "approve":
                    site.approve(site.review())
                case _:
                    break


def play_sample(shell: Shell, routes: Routing) -> None:
    def begin(sample: SampleStudy) -> None:
        shell.leave()
        shell.sample = sample
        _take_role(shell, routes, sample, sample.centre)

    shell.work("Setting up the sample", lambda: SampleStudy(shell.host, shell.worker.progress), begin)


def _take_role(shell: Shell, routes: Routing, sample: SampleStudy, workspace: Workspace) -> None:
    if workspace is sample.centre:
        role, other_role, other = "the coordinator", "the site", sample.site
    else:
        role, other_role, other = f"the site {workspace.name}", "the coordinator", sample.centre

    def enter(studies: list[str]) -> None:
        if not studies and workspace is sample.site:
            shell.banner.say("The site has nothing to open yet. Invite the sites, and export first.", "info")
            return
        shell.enter(workspace, routes)
        words = text(f"Synthetic sample: you are {role}. After each export, switch to the other role.")
        switch = Button(f"Switch to {other_role}", lambda: _take_role(shell, routes, sample, other))
        leave = Button("Leave the sample", shell.lock, "link")
        shell.sample_bar.hold(panel(row(stretch(words), switch, leave, gap=WIDE, margins=(WIDE, GAP - 4)), "info"))
        if len(studies) == 1:
            shell.go.proceed(studies[0])
        elif studies:
            shell.go.home()
        else:
            shell.banner.say("This study is ready. Look through it with Next, and then invite the sites.", "info")
            shell.go.design()

    shell.work("Passing the bundles on", lambda: sample.deliver(workspace, shell.worker.progress), enter)
