"""The methods that one workspace may run: the built-in ones, and outside plugins approved by hash or by author."""

from collections.abc import Iterable
from dataclasses import replace

from wardgate.methods import catalogue
from wardgate.methods.host import Host
from wardgate.methods.messages import Answered, Description, Planned, Reads
from wardgate.methods.signing import author_of
from wardgate.methods.steps import AtSite, Setting
from wardgate.study.design import Design
from wardgate.study.schema import Study
from wardgate_gate.errors import Refusal
from wardgate_gate.record import RecordT
from wardgate_gate.trust.identity import Card
from wardgate_gate.trust.ledger import Ledger
from wardgate_gate.trust.people import People
from wardgate_gate.trust.store import Store


class Methods:
    def __init__(self, store: Store, ledger: Ledger, host: Host) -> None:
        self._store, self._ledger, self.host = store, ledger, host

    def approved(self) -> list[str]:
        """The hashes that may run: those approved one by one, and those of installed files that an author signed."""
        hashes = self._store.keys("plugin")
        if methods := self._store.keys("plugin author"):
            for plugin in catalogue.installed():
                if plugin.method in methods and self._is_by_approved_author(plugin, files_hash := plugin.hash()):
                    hashes.append(files_hash)
        return hashes

    def author(self, method: str) -> Card | None:
        """Whose signed versions of this method are approved."""
        return self._store.load(Card, "plugin author", method)

    def _is_by_approved_author(self, plugin: catalogue.Plugin, files_hash: str) -> bool:
        author = self.author(plugin.method)
        return author is not None and author == author_of(plugin, files_hash)

    def standing(self, plugin: catalogue.Plugin, files_hash: str) -> str:
        if plugin.built_in:
            return "built in"
        if self._is_by_approved_author(plugin, files_hash):
            return "approved by its author's key"
        return "approved" if files_hash in self.approved() else "not approved"

    def _to_approve(self, method: str) -> catalogue.Plugin:
        People(self._store).require("admin")
        plugin = catalogue.find(method)
        if plugin.built_in:
            raise Refusal(f"{method} is built in, and needs no approval.")
        return plugin

    def approve_author(self, method: str, fingerprint: str) -> Card:
        """Approve every version of this one method that the same key signs, in place of any earlier author."""
        plugin = self._to_approve(method)
        if not (author := author_of(plugin, plugin.hash())):
            raise Refusal(
                f"The installed files of {method} are not signed, or have changed since. Install a wheel that its "
                "author signed, or approve this version by its hash."
            )
        if not author.matches(fingerprint):
            raise Refusal(
                f"{method} is signed by a key with another fingerprint. Have its author read out all ten groups again."
            )
        with self._store.transaction():
            self._store.save("plugin author", method, author)
            self._ledger.append(
                "plugin author approved", method=method, author=author.name, fingerprint=author.fingerprint
            )
        return author

    def approve(self, method: str, files_hash: str) -> None:
        """`files_hash` is the one that the plugin's author or the coordinator gave."""
        plugin = self._to_approve(method)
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
            if author := self.author(method):
                self._store.delete("plugin author", method)
                self._ledger.append("plugin author revoked", method=method, fingerprint=author.fingerprint)
            for files_hash in self._store.keys("plugin"):
                if self._store.get("plugin", files_hash) == method.encode():
                    self._store.delete("plugin", files_hash)
                    self._ledger.append("plugin revoked", method=method, hash=files_hash)

    def call(self, method: str, returns: type[RecordT], step: str, *arguments: object) -> RecordT:
        return self.host.call(method, self.approved(), returns, step, *arguments)

    def warm_up(self, methods: Iterable[str], *, to_run: Study | None = None) -> None:
        self.host.warm_up(methods, self.approved(), to_run=to_run)

    def describe(self, method: str) -> Description:
        return self.call(method, Description, "describe")

    def answer(self, method: str, setting: Setting, task: str, at: AtSite) -> Answered:
        may_do_without = "reads_rows" in self.describe(method).steps_at_site
        if may_do_without and not self.call(method, Reads, "reads_rows", setting, task).rows:
            at = replace(at, cohort=replace(at.cohort, parts={}))
        return self.call(method, Answered, "answer", setting, task, at)

    def plan(self, study: Study, design: Design) -> dict[str, Planned]:
        """Check every analysis's options, and work out what each could send."""
        self.warm_up(study.methods())
        return {
            name: self.call(analysis.method, Planned, "plan", Setting(name, analysis.options, design))
            for name, analysis in study.analyses.items()
        }
