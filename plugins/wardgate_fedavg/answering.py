"""What a site does: train or add to the totals, score the models, and fine-tune its own copy."""

from functools import cached_property
from typing import Literal

import numpy as np

from wardgate import api
from wardgate.api import evaluation as ev
from wardgate.api import specialised
from wardgate_fedavg import bounding, local, messages, products, sums
from wardgate_fedavg.imputing import filled, impute
from wardgate_fedavg.layout import Layout
from wardgate_fedavg.messages import MAX_PEERS, Final, GradientTask, Kept, Task
from wardgate_fedavg.schedule import Schedule

Detail = Literal["loss", "brief", "full"]
MAX_HIDDEN_REACH = 100  # a hidden unit's size, for inputs of size 1. Training seldom passes 10


class SiteModels:
    """The models that a site fits to its own patients."""

    def __init__(self, layout: Layout, site: api.Site) -> None:
        self.layout, self.site = layout, site
        self.kept: Kept = site.kept or Kept()
        if self.kept.units != layout.units:  # its own model is then fitted again
            self.kept = Kept(fills=self.kept.fills, units=layout.units)

    @cached_property
    def rows(self) -> api.Rows:
        rows = self.layout.rows_of(self.site.cohort)
        if not self.layout.imputes:
            return rows
        if self.kept.fills is None:
            self.kept = self.kept.replace(fills=impute(self.layout, rows, self.site.cohort.k))
        return filled(rows, self.kept.fills or {})

    @property
    def shares(self) -> api.Array:
        """Of each patient's loss, in every round."""
        if self.kept.lower_shares is None:
            of_inputs = bounding.by_inputs(self.layout, self.rows, self.site.cohort.k)
            shares = of_inputs * bounding.by_outcome(self.layout, self.rows, self.site.cohort.k, of_inputs)
            self.kept = self.kept.replace(lower_shares={int(at): shares[at] for at in np.flatnonzero(shares < 1)})
        shares, lower = np.ones(len(self.rows)), self.kept.lower_shares or {}
        shares[list(lower)] = list(lower.values())
        return shares

    def train(self, task: Task) -> api.Weights:
        layout = self.layout
        is_alone = layout.is_consensus and task.round == 1
        start = layout.first_weights() if is_alone else task.weights
        if np.concatenate(layout.network(start).reaches(np.ones(len(layout.inputs)))).max() > MAX_HIDDEN_REACH:
            raise api.Refusal(
                "The coordinator's network is so steep that training could follow one patient. Ask for a lower "
                "learning_rate, or for a center and scale that suit each number."
            )
        shares = self.shares
        if not is_alone or layout.options.warm_start is not None:
            shares = shares * bounding.by_start(layout, self.rows, start, self.site.rng)
        if not layout.is_consensus:
            degree = task.degrees.get(self.site.name, 0)
            steps = local.local_training(layout, self.rows, task.round, degree, task.momentum)
            trained = local.train(layout, self.rows, start, steps, self.site.rng, shares)
        else:
            trained = local.fit_near(layout, self.rows, None if is_alone else start, shares)
        self.kept = self.kept.replace(trained=self.kept.trained | {task.round: trained})
        first, last = layout.network(start), layout.network(trained)
        return api.Weights(outcome=layout.options.outcome, link=layout.link, start=first, trained=last, is_bounded=True)

    def own(self) -> api.Array:
        """The weights that have seen only this site's patients."""
        if 1 not in self.kept.trained:
            weights = local.alone(self.layout, self.rows, self.site.rng)
            self.kept = self.kept.replace(trained=self.kept.trained | {1: weights})
        return self.kept.trained[1]

    def own_and_tuned(self, shared: api.Array) -> tuple[api.Array | None, api.Array | None]:
        """Neither leaves the site. One that only evaluates has neither."""
        if self.site.name in self.layout.design.evaluate_only:
            return None, None
        if self.kept.tuned is None:
            tuned = local.fine_tuned(self.layout, self.rows, shared, self.site.rng)
            self.kept = self.kept.replace(tuned=tuned)
        return self.own(), self.kept.tuned


def gradients_draft(layout: Layout, task: GradientTask, site: str = "") -> specialised.Gradients:
    return specialised.Gradients(
        network=layout.network(task.weights),
        outcome=layout.options.outcome,
        link=layout.link,
        norm=task.norm,
        max_residual=task.max_residual,
        centres=task.scaling.centres,
        scales=task.scaling.scales,
        share=task.shares.get(site, 1),
    )


def scores(
    layout: Layout, part: ev.Part, detail: Detail, classes: tuple[int, ...], *models: api.Array | None
) -> ev.Scores:
    return ev.Scores(
        part=part,
        outcome=layout.options.outcome,
        predictors=tuple(None if weights is None else layout.predictor(weights) for weights in models),
        detail=detail,
        interval=layout.options.interval,
        shares=classes,
        main=detail == "full",
    )


def _final_drafts(layout: Layout, task: Task, final: Final, models: SiteModels) -> dict[str, api.Draft]:
    schedule, design, site = Schedule(layout), layout.design, models.site.name
    assert schedule.scored_part
    reweighted = [] if final.reweighted is None else [final.reweighted]
    compared = (final.weights, *models.own_and_tuned(final.weights), *reweighted)
    main = scores(layout, schedule.scored_part, "full", task.classes, *compared)
    drafts: dict[str, api.Draft] = {**ev.drafts(messages.FINAL, main, site, design)}
    others = [None if name == site else weights for name, weights in final.peers.items()]
    if design.has_part(site, "test") and any(weights is not None for weights in others):
        drafts[messages.PEERS] = scores(layout, "test", "brief", task.classes, *others)
    if final.rounds:
        by_site = len(design.sites) <= MAX_PEERS and not layout.is_consensus
        own = [models.kept.trained.get(number + 1) for number in range(len(final.rounds))] if by_site else []
        of_rounds = scores(layout, "test", "brief", task.classes, *final.rounds, *own)
        drafts |= ev.drafts(messages.ROUNDS, of_rounds, site, design, by_site=by_site)
    return drafts


def _check_weights(layout: Layout, task: Task) -> None:
    sent = [task.weights, task.momentum, task.best, task.gradients.weights if task.gradients else None]
    if task.final:
        sent += [task.final.weights, task.final.reweighted, *task.final.peers.values(), *task.final.rounds]
    if not all(weights is None or layout.is_valid(weights) for weights in sent):
        raise api.Refusal("The coordinator's weights do not fit the model that this site accepted. Tell them.")


def answer(layout: Layout, task: Task, site: api.Site) -> api.Answer:
    _check_weights(layout, task)
    design, models = layout.design, SiteModels(layout, site)
    trains = site.name not in design.evaluate_only
    drafts: dict[str, api.Draft] = {}
    if task.describe and trains:
        drafts |= api.summaries.drafts(site.cohort, Schedule(layout).summarised)
    if site.name in task.trainers:
        drafts[messages.WEIGHTS] = models.train(task)
    if site.name in design.members or (trains and not design.members):
        if task.sums:
            drafts[messages.SUMS] = sums.draft(layout, task.sums)
        if task.gradients:
            drafts[messages.GRADIENTS] = gradients_draft(layout, task.gradients, site.name)
        if task.products:
            drafts[messages.PRODUCTS] = products.draft(layout, site.cohort, task.products)
    if task.validate_round:
        best = [] if task.best is None else [task.best]
        losses = scores(layout, "validation", "loss", task.classes, task.weights, *best)
        # Sites whose turn it is not are not asked, so there is no total of them.
        asked = design if task.asks_all else design.replace(members=())
        drafts |= ev.drafts(messages.VALIDATION, losses, site.name, asked, by_site=False)
    if task.final:
        drafts |= _final_drafts(layout, task, task.final, models)
    return api.Answer(drafts, kept=models.kept)
