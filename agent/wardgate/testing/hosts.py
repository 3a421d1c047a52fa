"""A host that watches a method's steps, and can change the sites' names."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from wardgate.methods.contract import Replies
from wardgate.methods.host import Host, MethodError
from wardgate.methods.messages import Asked, Combined
from wardgate.methods.steps import AtSite, Setting
from wardgate.study.schema import Study
from wardgate_gate.record import Record, RecordT


@dataclass(frozen=True)
class Call:
    step: str
    arguments: tuple[Any, ...]
    response: Record

    def combines(self, analysis: str) -> bool:
        return self.step == "combine" and getattr(self.arguments[0], "analysis", None) == analysis

    def __str__(self) -> str:
        at = next((argument for argument in self.arguments if isinstance(argument, AtSite)), None)
        return f"`{self.step}` at {at.name} in exchange {at.step}" if at else f"`{self.step}`"


def without_aliases(text: str) -> str:
    return re.sub(r"\d{4}~", "", text)


class WatchedHost(Host):
    """Keeps every step with its response, the message of any that refused, and the traceback of any that crashed."""

    def __init__(self) -> None:
        super().__init__()
        self.calls: list[Call] = []
        self.refusals: list[str] = []
        self.crashes: list[str] = []
        self._aliases: dict[str, str] = {}
        self._names: dict[str, str] = {}

    def warm_up(self, methods: Iterable[str], approved: Collection[str], *, to_run: Study | None = None) -> None:
        """A check has no use for loading in the background."""

    def reverse_order_of(self, sites: Collection[str]) -> None:
        """From now on, the method knows the sites by aliases. Each site keeps its rows, split and randomness."""
        self._aliases = {name: f"{place:04}~{name}" for place, name in enumerate(sorted(sites, reverse=True))}
        self._names = {alias: name for name, alias in self._aliases.items()}

    def call(
        self, method: str, approved: Collection[str], returns: type[RecordT], step: str, *arguments: object
    ) -> RecordT:
        is_renamed = self._aliases and step != "plan"  # a plan is compared with the one that the sites accepted
        if is_renamed:
            arguments = tuple(map(self._inward, arguments))
        try:
            response = super().call(method, approved, returns, step, *arguments)
        except MethodError as error:
            (self.crashes if error.details else self.refusals).append(error.details or str(error))
            raise
        self.calls.append(Call(step, arguments, response))
        return self._outward(response) if is_renamed else response

    def _inward(self, argument: object) -> object:
        if isinstance(argument, AtSite):
            return replace(argument, name=self._aliases[argument.name])
        if isinstance(argument, Setting):
            design = argument.design
            renamed = design.replace(
                sites=tuple(sorted(self._aliased(design.sites))),
                members=tuple(sorted(self._aliased(design.members))),
                evaluate_only=self._aliased(design.evaluate_only),
                traits={trait: self._aliased(sites) for trait, sites in design.traits.items()},
            )
            return Setting(argument.analysis, self._aliased(argument.options), renamed)
        if isinstance(argument, Replies):
            replies = Replies(dict(sorted((self._aliases[site], reply) for site, reply in argument.items())))
            replies.totals, replies.absent = argument.totals, argument.absent
            replies.covered = {slot: tuple(sorted(self._aliased(sites))) for slot, sites in argument.covered.items()}
            return replies
        return argument

    def _aliased(self, value: Any) -> Any:
        if isinstance(value, Mapping):
            return {self._aliased(key): self._aliased(inner) for key, inner in value.items()}
        if isinstance(value, list | tuple):
            return type(value)(map(self._aliased, value))
        return self._aliases.get(value, value) if isinstance(value, str) else value

    def _outward(self, response: Any) -> Any:
        if isinstance(response, Asked) and response.sites:
            return response.replace(sites=tuple(self._names[alias] for alias in response.sites))
        if not isinstance(response, Combined):
            return response
        finished = response.finished
        if finished:
            finished = finished.replace(
                contributors=tuple(sorted(self._names[alias] for alias in finished.contributors)),
                left_out={self._names[alias]: why for alias, why in finished.left_out.items()},
            )
        return response.replace(ask=self._outward(response.ask), finished=finished)
