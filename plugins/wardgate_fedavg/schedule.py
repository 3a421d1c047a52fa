"""What may leave a site in which exchange, and whose turn it is."""

from collections.abc import Collection
from math import ceil

import numpy as np

from wardgate import api
from wardgate.api import evaluation as ev
from wardgate_fedavg.layout import Layout
from wardgate_fedavg.messages import FINAL, FINAL_MODELS, MOST_PEERS, TEST, VALIDATION, WEIGHTS

_SENT = {
    "consensus": (3, ", with the direction in which its patients pull each weight, and roughly how firmly"),
    "mime-lite": (2, ", with the direction in which its patients pull each weight"),
}


class Schedule:
    def __init__(self, layout: Layout) -> None:
        self._layout, self._options, self._design = layout, layout.options, layout.design
        self.sites = [site for site in self._design.sites if site not in self._design.evaluate_only]
        self.most_rounds = layout.options.max_rounds or 1
        self.validates = self._design.split.has("validation")
        self.tests = self._design.split.has("test") or bool(self._design.evaluate_only)

    @property
    def scored_part(self) -> api.Part | None:
        """Where the final model is evaluated."""
        return "test" if self.tests else "validation" if self.validates else None

    @property
    def summarised(self) -> tuple[str, ...]:
        """The variables described in the first exchange: for the non-IID degree, or to count the events."""
        if self._options.by_degree:
            return self._layout.variables
        return (self._options.outcome,) if isinstance(self._layout.outcome, api.Category) else ()

    def plan(self) -> api.Plan:
        layout, rounds = self._layout, tuple(range(1, self.most_rounds + 1))
        later, names = tuple(number + 1 for number in rounds), layout.variables
        size, extra = _SENT.get(self._options.algorithm or "", (1, ""))
        purpose = f"The {layout.size} weights of a model of {self._options.outcome} trained at this site{extra}"
        slots = api.summaries.slots(self._design, self.summarised)
        slots[WEIGHTS] = api.Slot(
            kind="network", purpose=purpose, variables=names, exchanges=rounds, size=size, shape=layout.shape
        )
        if self.scored_part:
            purpose = f"How well the final model predicts the site's {self.scored_part} patients"
            slots[FINAL] = ev.slot(purpose, names, size=len(FINAL_MODELS) + 1, exchanges=later)
        if self.validates:
            purpose = "The latest model's mean loss on the site's validation patients"
            slots[VALIDATION] = ev.slot(purpose, names, size=2, exchanges=later)
        if self.tests:
            peers = min(len(self._design.sites), MOST_PEERS) * self._options.cross_evaluate
            purpose = "How well each round's models predict the site's test patients"
            slots[TEST] = ev.slot(purpose, names, size=(2 + peers) * self.most_rounds, exchanges=later)
        needs = api.Needs(outcomes=(self._options.outcome,))
        return api.Plan(slots=slots, exchanges=self.most_rounds + bool(self.scored_part), needs=needs)

    def trainers(self, turn: int, unable: Collection[str]) -> tuple[str, ...]:
        """Sites take turns in a shuffled order, so that all have trained before any does twice."""
        sites = self.sites
        order = np.random.default_rng(self._options.seed).permutation(len(sites))
        count = ceil(round(self._options.participation * len(sites), 9))
        queue = [sites[position] for position in np.roll(order, -count * (turn - 1))]
        return tuple(sorted([site for site in queue if site not in unable][:count]))
