"""What may leave a site in which exchange, and whose turn it is."""

from collections.abc import Collection
from math import ceil

import numpy as np

from wardgate import api
from wardgate.api import evaluation as ev
from wardgate_fedavg import messages
from wardgate_fedavg.layout import Layout
from wardgate_fedavg.options import MAX_INPUTS_IN_TOTALS, MIN_MEMBERS

MAX_EXCHANGES = 100


class Schedule:
    def __init__(self, layout: Layout) -> None:
        options, design = layout.options, layout.design
        self._layout, self._options, self._design = layout, options, design
        self.sites = [site for site in design.sites if site not in design.evaluate_only]
        self.validates = design.split.has("validation")
        self.tests = design.split.has("test") or bool(design.evaluate_only)
        self.is_consensus = options.algorithm == "consensus"
        # A regression's own sums fit it exactly, but they hold one output, and weigh every patient alike.
        self.fits_by_sums = self.is_consensus and not layout.hidden and layout.outputs == 1
        self.fits_by_sums &= options.weighting == "size"
        may_have_members = len(design.sites) >= MIN_MEMBERS and len(layout.inputs) <= MAX_INPUTS_IN_TOTALS
        self.has_totals = may_have_members or options.algorithm in ("consensus", "mime-lite")
        # Sites join in the first exchange, so a model that rests on totals has its first round in the second.
        self.max_rounds = options.max_rounds or 1
        self.last_step = min(self.max_rounds + (self.is_consensus or may_have_members), MAX_EXCHANGES - 1)
        self.shows_peers = self.tests and options.cross_evaluate and len(design.sites) > 1

    @property
    def scored_part(self) -> api.Part | None:
        """Where the final model is evaluated."""
        return "test" if self.tests else "validation" if self.validates else None

    @property
    def summarised(self) -> tuple[str, ...]:
        """The variables that sites describe in the first exchange."""
        is_wide = len(self._layout.inputs) > MAX_INPUTS_IN_TOTALS
        return (self._options.outcome,) if is_wide and not self._options.by_degree else self._layout.variables

    def plan(self) -> api.Plan:
        layout, names = self._layout, self._layout.variables
        model = f"a model of {self._design.label(self._options.outcome)}"
        training = tuple(range(1, self.last_step + 1))
        later = tuple(step + 1 for step in training)
        slots = api.summaries.slots(self._design, self.summarised)
        if not self.is_consensus or self.shows_peers:
            slots[messages.WEIGHTS] = api.Slot(
                kind="network",
                purpose=f"The {layout.size} weights of {model}, trained at this site",
                variables=names,
                exchanges=(2,) if self.is_consensus else training,
                shape=layout.shape,
                required=not self.has_totals,
            )
        if self.has_totals:
            slots[messages.SUMS] = sums = api.Slot(
                kind="regression",
                purpose=f"Sums over all the patients, to fit {model}",
                variables=names,
                exchanges=training[1:],
                shape=(len(layout.inputs) + 1,),
                total=True,
            )
            if not self.fits_by_sums:
                purpose = f"The direction in which the patients pull each of the {layout.size} weights of {model}"
                slots[messages.GRADIENTS] = sums.replace(kind="gradients", purpose=purpose, shape=layout.shape)
        if self.scored_part:
            purpose = f"How well the final model predicts the {self.scored_part} patients"
            slots |= ev.slots(messages.FINAL, purpose, names, size=len(messages.FINAL_MODELS) + 1, exchanges=later)
        if self.validates:
            purpose = "The latest model's mean loss on the validation patients"
            slots |= ev.slots(messages.VALIDATION, purpose, names, size=2, exchanges=later)
        if self.shows_peers:
            purpose = "How well the largest sites' own models predict the test patients"
            slots[messages.PEERS] = ev.slot(purpose, names, size=messages.MAX_PEERS, exchanges=later)
        if self.tests:
            purpose = "How well each round's models predict the test patients"
            slots |= ev.slots(messages.ROUNDS, purpose, names, size=2 * self.max_rounds, exchanges=later)
        needs = api.Needs(outcomes=(self._options.outcome,))
        return api.Plan(slots=slots, exchanges=self.last_step + bool(self.scored_part), needs=needs)

    def trainers(self, turn: int, unable: Collection[str]) -> tuple[str, ...]:
        """Sites take turns in a shuffled order, so that all have trained before any does twice."""
        sites = self.sites
        order = np.random.default_rng(self._options.seed).permutation(len(sites))
        count = ceil(round(self._options.participation * len(sites), 9))
        queue = [sites[position] for position in np.roll(order, -count * (turn - 1))]
        return tuple(sorted([site for site in queue if site not in unable][:count]))
