"""A finished study at one site: the network's results, and what they mean for the site's own patients."""

import numpy as np

from wardgate.display.blocks import Block, Text
from wardgate.methods.host import MethodError
from wardgate.methods.messages import Shown
from wardgate.methods.steps import AtSite
from wardgate.progress import Progress, silent
from wardgate.rounds.messages import Agreement
from wardgate.rounds.participation import Inbox
from wardgate.rounds.party import Party
from wardgate.rounds.site_data import SiteData
from wardgate.study.design import suggestion
from wardgate.study.model_file import sign_model
from wardgate.study.results import Results
from wardgate_gate.cohort.frozen import Cohort
from wardgate_gate.errors import Refusal
from wardgate_gate.secret import keyed


class SiteResults:
    """The part of `SiteStudy` that releases nothing, and so needs no gate."""

    def __init__(self, workspace: Party, study: str) -> None:
        self.workspace, self._store, self.id = workspace, workspace.store, study
        self._inbox, self.data = Inbox(workspace, study), SiteData(workspace, study)

    @property
    def has_results(self) -> bool:
        state = self._inbox.state
        return any(version in state.accepted for version in state.concluded)

    def _concluded(self) -> Agreement:
        """The newest version that this site accepted and has the results of."""
        state = self._inbox.state
        if not self.has_results:
            raise Refusal(
                "These results are of a version that this site has not accepted. Read the invitation and accept it."
                if state.version in state.concluded
                else "The coordinator's results have not been imported yet. Import them when they arrive."
            )
        return self._inbox.agreement(max(set(state.accepted) & set(state.concluded)))

    def results(self) -> Results:
        return self._inbox.results(self._concluded().version)

    def at_site(self, analysis: str, cohort: Cohort) -> AtSite:
        return self.data.at_site(self._concluded(), analysis, cohort)

    def local_results(self, progress: Progress = silent) -> dict[str, Shown]:
        """Each analysis on this site's own patients, with its adapted model. Without data there are none."""
        results = self.results()
        if not self.data.usable:
            return {}
        self.workspace.methods.warm_up(results.study.methods(), to_run=results.study)
        cohort, shown = self.data.cohort(), dict[str, Shown]()
        for name in (name for name, analysis in results.analyses.items() if analysis.result):
            progress(f"Applying {name} to this site's patients", len(shown) / len(results.analyses))
            try:
                shown[name] = self._apply("adapt", results, name, cohort)
            except MethodError as error:
                if error.details:
                    raise
                shown[name] = Shown(blocks=(Text(text=str(error), tone="problem"),))
        return shown

    def show_patient(self, identifier: str, analysis: str | None = None) -> dict[str, tuple[Block, ...]]:
        """One patient, as each analysis that has such a view shows them."""
        from wardgate.reading.extract import patient_hash_of

        results = self.results()
        if not results.study.patient:
            raise Refusal("This study has no patient identifier, so one patient cannot be looked up. Use a model file.")
        names = [name for name, result in results.analyses.items() if result.result]
        if analysis and analysis not in names:
            raise Refusal(f"No analysis called {analysis!r} has a result. {suggestion(analysis, names)}")
        wanted = [analysis] if analysis else names
        self.workspace.methods.warm_up(results.study.methods(wanted))
        secret, cohort = self.workspace.desk.agreements.secret, self.data.cohort()
        key = int(keyed(secret, np.array([patient_hash_of(identifier)], np.uint64))[0])
        views = {name: self._apply("show_patient", results, name, cohort, key).blocks for name in wanted}
        if not any(views.values()):
            raise Refusal(f"No view of a single patient comes with {', '.join(wanted)}. Use a model file instead.")
        return {name: blocks for name, blocks in views.items() if blocks}

    def _apply(self, step: str, results: Results, name: str, cohort: Cohort, *more: object) -> Shown:
        agreement, analysis = self._concluded(), results.analyses[name]
        if step not in self.workspace.methods.describe(analysis.method).steps_at_site:
            return Shown()  # which spares sending it the cohort
        arguments = (agreement.setting(name), analysis.result, self.at_site(name, cohort), *more)
        return self.workspace.methods.call(analysis.method, Shown, step, *arguments)

    def adapted_models(self, shown: dict[str, Shown]) -> dict[str, bytes]:
        """Each is marked, inside its signature, as a copy that has passed no gate."""
        identity, study = self.workspace.identity, self._concluded().study
        return {
            n: sign_model(identity, study, n, local.model, identity.name) for n, local in shown.items() if local.model
        }
