"""What a site does: train, score the models so far, and fine-tune its own copy."""

import numpy as np

from wardgate import api
from wardgate_fedavg import consensus, scoring
from wardgate_fedavg.descent import Descent
from wardgate_fedavg.imputing import impute
from wardgate_fedavg.layout import Layout
from wardgate_fedavg.messages import WEIGHTS, Kept, Task
from wardgate_fedavg.schedule import Schedule


def descent(layout: Layout, task: Task, site: str) -> Descent:
    options = layout.options
    assert options.epochs and options.batch_size and options.learning_rate and options.learning_rate_factor
    gamma = (options.noniid_strength or 0) * task.degrees.get(site, 0)
    # Mime Lite's step, (1 − β)·gradient + β·momentum, is a shorter one with a constant drift.
    beta = options.momentum or 0
    return Descent(
        epochs=options.epochs,
        batch_size=options.batch_size,
        rate=options.learning_rate * options.learning_rate_factor ** (task.round - 1) * (1 - beta),
        adam=options.optimiser == "adam",
        decay=((options.weight_decay or 0) + gamma * (options.noniid == "penalty")) * layout.penalised,
        proximal=(options.proximal or 0) + gamma * (options.noniid == "proximal"),
        drift=None if task.momentum is None else task.momentum * beta / (1 - beta),
    )


class Trainer:
    def __init__(self, layout: Layout, site: api.Site) -> None:
        self.layout, self.options, self.site = layout, layout.options, site
        self.kept: Kept = site.kept or Kept()
        self._observed = api.Sample.of(site.cohort, self.options.outcome, layout.link, layout.inputs, twins_tied=True)

    def _fills(self) -> dict[str, api.Array]:
        if self.kept.fills is not None:
            return self.kept.fills
        return impute(self._observed) if self.options.missing == "impute" else {}

    def sample(self) -> api.Sample:
        return self._observed.filled(self._fills())

    def obstacle(self) -> str | None:
        """The rule that would stop any model from this site."""
        cohort, classes = self.site.cohort, self._observed.classes
        if len(self._observed) < cohort.k:
            return api.TOO_FEW.name
        if classes is None:
            return None
        counts = np.bincount(classes)
        split = len(cohort.thresholds(self.options.outcome)) == self.layout.outcome.missing_code - 1
        return None if split and cohort.k <= counts[counts > 0].min() < len(classes) else api.THIN_CLASS.name

    def train(self, task: Task) -> tuple[list[api.Weights], Kept]:
        """The drafts, richest first, and what to keep."""
        layout, kept, fills = self.layout, self.kept, self._fills()
        self._require_fitting_scales()
        sample, start = self._observed.filled(fills), layout.blank.with_flat(task.weights)
        inputs = api.learnable_inputs(sample) if kept.inputs is None else kept.inputs.astype(bool)
        if self.options.algorithm == "consensus":
            previous = kept.trained[max(kept.trained)] if kept.trained else None
            trained = consensus.fit_at_site(sample, layout, task.weights, previous, inputs)
        else:
            trained = self._descend(sample, start, inputs, descent(layout, task, self.site.name))
        draft = api.Weights(
            outcome=self.options.outcome,
            link=layout.link,
            start=start,
            trained=start.with_flat(trained),
            fills=fills,
            twins_tied=True,
            drift=task.momentum,
        )
        if self.options.algorithm == "consensus":
            drafts = [draft.replace(gradient_at="trained", curvature=True)]
        else:
            drafts = [draft.replace(gradient_at="start"), draft] if self.options.algorithm == "mime-lite" else [draft]
        return drafts, kept.replace(inputs=inputs, fills=fills, trained=kept.trained | {task.round: trained})

    def _require_fitting_scales(self) -> None:
        """What leaves is rounded, so a number that is a mere speck on the study's scale would get a wrong weight."""
        train = self.site.cohort.train
        for name in self.options.predictors:
            if isinstance(number := train.variables[name], api.Number):
                scaled = (train.values[name][~train.lacks(name)] - number.origin) / number.spread
                if scaled.size and np.ptp(scaled) and scaled.std() < max(abs(scaled.mean()) / 1000, 2e-5):
                    raise api.Refusal(
                        f"{name} varies too little, beside the range that the study gives it, to be fitted accurately. "
                        "Ask the coordinator to narrow its range, or to give it a typical center and scale."
                    )

    def _descend(self, sample: api.Sample, start: api.Network, inputs: api.Array, steps: Descent) -> api.Array:
        """Where a unit ends up responding to too few patients, train again with that unit held still."""
        before, ends = api.Response(sample, start), list[api.Response]()
        free = api.movable(before, ends, inputs)
        while True:
            trained = self._checked(steps.run(sample, start, free, self.site.rng))
            ends.append(api.Response(sample, start.with_flat(trained)))
            still_free = free & api.movable(before, ends, inputs)
            if np.array_equal(free, still_free):
                return trained
            free = still_free

    def _checked(self, trained: api.Array) -> api.Array:
        if not self.layout.holds(trained):
            raise api.Refusal("Training ran away to very large weights. Ask the coordinator for a lower learning_rate.")
        return trained

    def fine_tuned(self, weights: api.Array) -> api.Array | None:
        """It stays at the site, so every weight may move."""
        if self.kept.tuned is not None:
            return self.kept.tuned
        if len(self._observed) < self.site.cohort.k:
            return None
        layout, sample = self.layout, self.sample()
        if self.options.algorithm == "consensus":
            return consensus.fine_tune(sample, layout, weights)
        free = np.ones(layout.size, bool)
        layout.blank.blocks(free)[0][:, :-1] = sample.design.any(axis=0)
        steps = descent(layout, Task(weights=weights), self.site.name)
        return self._checked(steps.run(sample, layout.blank.with_flat(weights), free, self.site.rng))


def answer(layout: Layout, task: Task, site: api.Site) -> api.Answer:
    scored = (weights for one in task.to_score for weights in (one.federated, *one.peers.values()))
    sent = (task.weights, task.momentum, task.best, task.final, task.reweighted, *scored)
    if not all(weights is None or layout.holds(weights) for weights in sent):
        raise api.Refusal("The coordinator's weights do not fit the model that this site accepted. Tell them.")
    trainer = Trainer(layout, site)
    kept = trainer.kept
    drafts: dict[str, api.Draft | list[api.Weights]] = {}
    if site.step == 1 and layout.design.has_part(site.name, "train"):
        drafts |= api.summaries.drafts(site.cohort, Schedule(layout).summarised)
    if site.name in task.trainers:
        if rule := trainer.obstacle():
            return api.Answer(skipped={WEIGHTS: rule})
        drafts[WEIGHTS], kept = trainer.train(task)
    if task.final is not None and kept.trained:
        kept = kept.replace(tuned=trainer.fine_tuned(task.final))
    scores, kept = scoring.drafts(layout, task, site, kept)
    return api.Answer({**drafts, **scores}, kept=kept)
