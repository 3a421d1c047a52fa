"""How the AUC grows with the number of sites, for random draws of them. It is for the first threshold."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from wardgate import api
from wardgate_stacking import lineup, meta
from wardgate_stacking.boosting import Trainer
from wardgate_stacking.case_mix import CaseMix
from wardgate_stacking.pooling import Together
from wardgate_stacking.stack import Stack, Stacked

MOST_SIZES = 12
Curve = dict[str, dict[str, dict[str, Any]]]  # set → model → sizes, means and SDs


@dataclass(frozen=True)
class _Material:
    stack: Stack
    training: Together
    test: Together
    of_training: api.Array  # each base model's scores, with a site's own out of fold
    mix: CaseMix
    design: api.Design
    k: int

    def draw(self, chosen: api.Array, seed: int) -> list[list[float | None]]:
        """For each validation set, the AUCs of these sites stacked and pooled."""
        level, options = self.stack.level, self.training.options
        sites = [self.stack.sites[index] for index in chosen]
        rows = self.training.rows.take(np.isin(self.training.site, sites))
        trainer = Trainer(rows, options.predictors, self.k, np.random.default_rng(seed), alone=False)
        pooled = trainer.fit(rows.codes(options.outcome) >= level, options).raw(self.test.rows)
        forests = tuple(self.stack.forests[index] for index in chosen)
        stack = Stack(level=level, sites=tuple(sites), forests=forests, patients=self.stack.patients[chosen])
        sums = {site: self._sums(site, chosen, stack.shares) for site in sites if site in self.stack.informed}
        stacked = meta.fit(stack, sums, self.mix, options, self.design).stacked().raw(self.test.rows)
        sets = self.test.sets(self.design).values()
        return [[self.test.auc(scores, level, among) for scores in (stacked, pooled)] for among in sets]

    def _sums(self, site: str, chosen: api.Array, shares: api.Array) -> api.ScoreSumsOutput:
        """As the site sent them to the whole network, on every model or on the average, but not blurred."""
        here = self.training.site == site
        scores = self.of_training[here][:, chosen]
        risk, events = api.sigmoid(scores @ shares), self.training.outcomes[here] >= self.stack.level
        columns = np.column_stack([np.ones(len(risk)), scores if self.stack.informed[site] > 1 else scores @ shares])
        hessian = columns.T * (risk * (1 - risk)) @ columns
        return api.ScoreSumsOutput(patients=len(risk), gradient=columns.T @ (events - risk), hessian=hessian)


def curve(
    result: Stacked, training: Together, test: Together, sites: dict[str, api.Site], design: api.Design, seed: int
) -> Curve:
    from joblib import Parallel, delayed

    stack = result.stacks[0]
    of_training = np.column_stack([forest.raw(training.rows) for forest in stack.forests])
    for column, name in zip(of_training.T, stack.sites, strict=True):
        if own := stack.out_of_fold(sites[name]):
            here = training.site == name
            column[here] = own.raw(training.rows.take(here))
    material = _Material(stack, training, test, of_training, result.case_mix, design, sites[stack.sites[0]].cohort.k)
    rng, draws, most = np.random.default_rng(seed), training.options.network_size_draws, len(stack.sites)
    sizes = (
        np.unique(np.geomspace(1, most, MOST_SIZES).round().astype(int)) if most > MOST_SIZES else 1 + np.arange(most)
    )
    chosen = [tuple(np.sort(rng.choice(most, size, replace=False))) for size in sizes for _ in range(draws)]
    seeds = {one: int(rng.integers(2**63)) for one in dict.fromkeys(chosen)}  # the same sites are fitted once
    # LightGBM releases the interpreter's lock, so threads use every core, and they end when the worker does.
    found = Parallel(n_jobs=-1, prefer="threads")(
        delayed(material.draw)(np.array(one), its) for one, its in seeds.items()
    )
    by_draw = dict(zip(seeds, found, strict=True))
    aucs = np.array([by_draw[one] for one in chosen], float).reshape(len(sizes), draws, -1, 2)
    return {
        name: {
            model: {"sites": sizes.tolist(), "mean": its.mean(1).round(6).tolist(), "sd": its.std(1).round(6).tolist()}
            for model, its in zip((lineup.STACKED, lineup.POOLED), np.moveaxis(aucs[:, :, index], 2, 0), strict=True)
        }
        for index, name in enumerate(test.sets(design))
        if not np.isnan(aucs[:, :, index]).any()
    }


def figure(found: Curve, titles: dict[str, str], label: str, draws: int) -> api.Figure:
    def line(model: str, sites: list[int], mean: list[float], sd: list[float]) -> api.Line:
        band = (tuple(np.subtract(mean, sd).tolist()), tuple(np.add(mean, sd).tolist()))
        return api.Line(label=model, x=tuple(sites), y=tuple(mean), band=band, markers=True)

    panels = (
        api.Panel(
            title=titles[name],
            x_label="Sites in the network",
            y_label="AUC",
            marks=tuple(line(model, **its) for model, its in models.items()),
        )
        for name, models in found.items()
    )
    caption = f"The mean over {draws} random draws of sites at each size, with one standard deviation either side."
    return api.Figure(title=f"AUC for {label} as the network grows", panels=tuple(panels), caption=caption)
