"""What may leave a site in which exchange, and whose turn it is."""

from collections.abc import Collection
from math import ceil

import numpy as np

from wardgate import api
from wardgate.api import evaluation as ev
from wardgate_fedavg import messages, products, sums
from wardgate_fedavg.layout import Layout
from wardgate_fedavg.options import MAX_INPUTS_IN_TOTALS, MIN_MEMBERS
from wardgate_fedavg.synthetic import WIDE

MAX_EXCHANGES = 100
MAX_WIDTH_FOR_FITS = 10  # the outcome's scale over its SD, at which a site's fit is about as noisy as its gradient


class Schedule:
    def __init__(self, layout: Layout) -> None:
        options, design = layout.options, layout.design
        self._layout, self._options, self._design = layout, options, design
        self.sites = [site for site in design.sites if site not in design.evaluate_only]
        self.validates = design.split.has("validation")
        self.tests = design.split.has("test") or bool(design.evaluate_only)
        self.takes_turns = options.participation < 1 and not layout.is_consensus
        self.may_have_members = len(design.sites) >= MIN_MEMBERS and len(layout.inputs) <= MAX_INPUTS_IN_TOTALS
        self.has_members = self.may_have_members and bool(design.members)
        # A regression's own sums fit it exactly, but they hold one output, and weigh every patient alike.
        suits_sums = layout.shape[1:] == (1,) and options.weighting == "size"
        self.fits_by_sums = layout.is_consensus and self.has_members and suits_sums
        # Sites' weights alone can miss a number's mean, or be mostly noise. So its gradients leave even by site.
        self.checks_weights = isinstance(layout.outcome, api.Number) and len(layout.inputs) <= MAX_INPUTS_IN_TOTALS
        self.max_rounds = options.max_rounds or 1
        # Sites join in the first exchange, so a model that rests on totals has its first round in the second.
        self.last_step = min(self.max_rounds + int(self.may_have_members), MAX_EXCHANGES - 1)
        self.shows_peers = self.tests and options.cross_evaluate and len(design.sites) > 1

    def fits_at_sites(self, state: messages.State) -> bool:
        """Under consensus: whether the model comes from the sites' own fits, for want of good totals."""
        return not self.has_members or (not self._layout.hidden and self.has_noisy_sums(state))

    def has_noisy_sums(self, state: messages.State) -> bool:
        return sums.is_too_noisy(self._layout, state.fitting, state.summary)

    def has_noisy_weights(self, state: messages.State) -> bool:
        """The gate's noise on weights is in the study's scale for the outcome, and on gradients in the coordinator's.

        The first guess at the outcome's SD errs high. Once it is known, a converged fit can bear a wider scale.
        """
        layout = self._layout
        can_do_without = self.checks_weights and self.last_step > 1 and products.is_affordable(layout, state.summary)
        if layout.link != "identity" or not can_do_without:
            return False
        widest = MAX_WIDTH_FOR_FITS if layout.is_consensus and state.step > 1 else WIDE
        return widest * state.outcome_moments(layout)[1] < 1

    @property
    def scored_part(self) -> ev.Part | None:
        """Where the final model is evaluated."""
        return "test" if self.tests else "validation" if self.validates else None

    @property
    def summarised(self) -> tuple[str, ...]:
        """The variables that sites describe in the first exchange."""
        has_many = len(self._layout.inputs) > MAX_INPUTS_IN_TOTALS
        return (self._options.outcome,) if has_many and not self._options.uses_noniid_degree else self._layout.variables

    def plan(self) -> api.Plan:
        layout, names = self._layout, self._layout.variables
        model = f"a model of {self._design.label(self._options.outcome)}"
        training = tuple(range(1, self.last_step + 1))
        later = tuple(step + 1 for step in training)
        slots = api.summaries.slots(self._design, self.summarised)
        of_weights = f"the {layout.size} weights of {model}"
        slots[messages.WEIGHTS] = api.Slot(
            kind="network",
            purpose=f"The values of {of_weights} that is trained at this site",
            variables=names,
            exchanges=training,
            shape=layout.shape,
            required=not self.may_have_members,
        )
        gradients = api.Slot(
            kind="gradients",
            purpose=f"Sums over the patients, to improve {of_weights}",
            variables=names,
            exchanges=training[1:],
            shape=layout.shape,
            total=True,
        )
        if self.may_have_members:
            purpose, columns = f"Sums over all the patients, to fit {model}", len(layout.inputs) + 1
            slots[messages.SUMS] = gradients.replace(kind="regression", purpose=purpose, shape=(columns,))
        if self.may_have_members or self.checks_weights or self._options.algorithm == "mime-lite":
            slots[messages.GRADIENTS] = gradients
        if self.checks_weights:
            slots[messages.PRODUCTS] = products.slot(layout, training[1:])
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
