"""All that a study has sent on one outcome in one part, and whether more may join it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from wardgate_gate.arrays import Array
from wardgate_gate.findings import Finding
from wardgate_gate.scoring import rules
from wardgate_gate.scoring.figures import Figure, figures
from wardgate_gate.scoring.floor import Floor
from wardgate_gate.scoring.known import Known
from wardgate_gate.scoring.material import Event, Material
from wardgate_gate.scoring.rounding import fingerprint
from wardgate_gate.scoring.sheets import Detail, ScoresOutput

Rounded = tuple[Figure, float]


@dataclass(frozen=True, eq=False)
class Sent:
    """Each `with_…` returns what would have been sent with that added, and the checks are asked of the result."""

    floor: Floor
    keys: Array
    outcomes: Known
    presence: Known  # from sums of predictions, which tell who is there
    groups: tuple[Array, ...] = ()  # of patients, whose sizes are known
    figures: frozenset[tuple[bytes, float]] = frozenset()  # each one's seed and step
    has_full: bool = False

    @classmethod
    def nothing(cls, material: Material, keys: Array, k: int) -> Self:
        indicators, size = max(len(getattr(material.variable, "levels", ())) - 1, 1), len(material)
        known = Known.nothing(indicators, size)
        # The mean of a number counts as known. A category's counts do once they are found to be large enough.
        outcomes = known if material.events else known.with_exact([np.ones(size)])
        return cls(Floor.of(keys, k), keys, outcomes, Known.nothing(1, size))

    @property
    def k(self) -> int:
        return self.floor.k

    def seed(self, figure: Figure) -> bytes:
        return fingerprint(self.keys, figure.digest)

    def with_cuts(self, material: Material, event: Event, above: Sequence[Array | bool] = (True,)) -> "Sent":
        """The events and non-events in each of these groups of those at risk. By default, in all of them."""
        weights = [material.weights(event, np.asarray(group)) for group in above]
        groups = {group.tobytes(): group for group in self.groups}
        groups |= {(one := side & its.any(axis=0)).tobytes(): one for its in weights for side in event.sides}
        if len(groups) == len(self.groups):
            return self
        return replace(self, outcomes=self.outcomes.with_exact(weights), groups=tuple(groups.values()))

    def _new(self, added: Sequence[Rounded]) -> dict[tuple[bytes, float], Rounded]:
        return {key: one for one in added if (key := (self.seed(one[0]), one[1])) not in self.figures}

    def with_figures(self, added: Sequence[Rounded]) -> "Sent":
        new = self._new(added)
        outcomes = [(figure.weights, step) for figure, step in new.values() if figure.weights is not None]
        presence = [(figure.presence, step) for figure, step in new.values() if figure.presence is not None]
        return replace(
            self,
            outcomes=self.outcomes.with_rounded(outcomes) if outcomes else self.outcomes,
            presence=self.presence.with_rounded(presence) if presence else self.presence,
            figures=self.figures.union(new),
        )

    def with_output(self, material: Material, detail: Detail, output: ScoresOutput) -> "Sent":
        """An earlier draft's figures and counts: only those that left, as they were rounded."""
        sent = replace(self, has_full=self.has_full or detail == "full")
        for level in output.events:
            sent = sent.with_cuts(material, material.events[level])
        for sheet in output.sheets:
            if sheet.level is not None and sheet.cuts:
                risks = material.risks(sheet.model, event := material.events[sheet.level])
                sent = sent.with_cuts(material, event, [risks >= cut for cut in sheet.cuts])
        steps = {(s.model, s.level, name): one.step for s in output.sheets for name, one in s.figures.items()}
        every = figures(material, detail, output.interval, output.events)
        return sent.with_figures([(f, step) for f in every if (step := steps.get((f.model, f.level, f.name)))])

    def check_figures(
        self, before: "Sent", material: Material, added: Sequence[Rounded], caution: float
    ) -> list[Finding]:
        """Check what `before.with_figures` added."""
        pairs = ((self.outcomes, before.outcomes), (self.presence, before.presence))
        changed = {now: then for now, then in pairs if now is not then and not now.is_faint}
        found = rules.singles_out_nobody(any(now.singles_out(self.k, caution, then) for now, then in changed.items()))
        if found or self.outcomes not in changed:
            return found
        new = [figure for figure, _ in before._new(added).values()]
        weighted = [(figure.level, figure.weights) for figure in new if figure.weights is not None]
        classes, orders = _every_class(material), dict[Event, list[Array]]()
        for column, (level, weights) in enumerate(weighted, len(before.outcomes.rounded)):
            for event in classes if level is None else [material.events[level]]:
                contrast = material.by_indicator(event.classes)
                orders.setdefault(event, []).extend([contrast @ weights, contrast @ self.outcomes.peculiar(column)])
        return rules.pins_no_count(any(self._pins(material, *one, caution) for one in orders.items()), self.k)

    def check_cuts(
        self, before: "Sent", material: Material, event: Event, risks: Array, counted: int, caution: float
    ) -> list[Finding]:
        """Check what `with_cuts` added. Only the first `counted` patients are in the counts that leave."""
        order = np.zeros(len(material))
        order[event.among] = risks
        return (
            rules.counts_stay_apart([group[:counted] for group in self.groups], self.k)
            or rules.singles_out_nobody(self.outcomes.singles_out(self.k, caution, before.outcomes))
            or rules.pins_no_count(not self.outcomes.is_faint and self._pins(material, event, [order]), self.k)
        )

    def _pins(self, material: Material, event: Event, orders: Sequence[Array], caution: float = 1.0) -> bool:
        contrast = material.by_indicator(event.classes)
        return self.outcomes.pins_thin_count(contrast, event.happened, event.among, orders, self.floor, caution)


def _every_class(material: Material) -> list[Event]:
    """Each level that is scored, and each single class, once."""
    scored = [event.classes for event in material.events.values()]
    single = list(np.eye(len(scored[0]), dtype=bool)) if scored else []
    distinct = {(classes ^ classes[0]).tobytes(): classes for classes in (*single, *scored)}
    return [material.event(classes) for classes in distinct.values()]
