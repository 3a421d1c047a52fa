"""The methods that one workspace may run: the built-in ones, and outside plugins that it approved by hash."""

from collections.abc import Iterable

from wardgate.methods import catalogue
from wardgate.methods.design import Design
from wardgate.methods.host import Host
from wardgate.methods.messages import Description, Planned
from wardgate.methods.steps import Setting
from wardgate.study.schema import Study
from wardgate_gate.errors import Refusal
from wardgate_gate.record import RecordT
from wardgate_gate.trust.ledger import Ledger
from wardgate_gate.trust.people import People
from wardgate_gate.trust.store import Store


class Methods:
    def __init__(self, store: Store, ledger: Ledger, host: Host) -> None:
        self._store, self._ledger, self.host = store, ledger, host

    def approved(self) -> list[str]:
        return self._store.keys("plugin")

    def standing(self, plugin: catalogue.Plugin, files_hash: str) -> str:
        return "built in" if plugin.built_in else "approved" if files_hash in self.approved() else "not approved"

    def approve(self, method: str, files_hash: str) -> None:
        """`files_hash` is the one that the plugin's author or the coordinator gave."""
        People(self._store).require("admin")
        plugin = catalogue.find(method)
        if plugin.built_in:
            raise Refusal(f"{method} is built in, and needs no approval.")
        if (actual := plugin.hash()) != files_hash.strip().lower():
            raise Refusal(
                f"The installed files of {method} do not have that hash. Install the author's own wheel and try again."
            )
        with self._store.transaction():
            self._store.put("plugin", actual, method.encode())
            self._ledger.append("plugin approved", method=method, version=plugin.distribution.version, hash=actual)

    def revoke(self, method: str) -> None:
        People(self._store).require("admin")
        with self._store.transaction():
            for files_hash in self.approved():
                if self._store.get("plugin", files_hash) == method.encode():
                    self._store.delete("plugin", files_hash)
                    self._ledger.append("plugin revoked", method=method, hash=files_hash)

    def call(self, method: str, returns: type[RecordT], step: str, *arguments: object) -> RecordT:
        return self.host.call(method, self.approved(), returns, step, *arguments)

    def warm_up(self, methods: Iterable[str], *, libraries: bool = False) -> None:
        self.host.warm_up(methods, self.approved(), libraries=libraries)

    def describe(self, method: str) -> Description:
        return self.call(method, Description, "describe")

    def plan(self, study: Study, design: Design) -> dict[str, Planned]:
        """Check every analysis's options, and work out what each could send."""
        self.warm_up(study.methods())
        return {
            name: self.call(analysis.method, Planned, "plan", Setting(name, analysis.options, design))
            for name, analysis in study.analyses.items()
        }
