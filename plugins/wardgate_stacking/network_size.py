"""How the AUC grows with the number of sites, for random draws of them. It is for the first threshold."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from wardgate import api
from wardgate.api import specialised
from wardgate_stacking import terms, variants
from wardgate_stacking.boosting import Trainer
from wardgate_stacking.meta import MAX_STEPS, MetaModel
from wardgate_stacking.pooling import PooledRows
from wardgate_stacking.stack import Stack, Stacked
from wardgate_stacking.step import Derivatives

MAX_SIZES = 12
Curve = dict[str, dict[str, dict[str, Any]]]  # set → model → sizes, means and SDs


@dataclass(frozen=True)
class _Subnetworks:
    """Fits and scores the models that a network of only some of the sites would have had."""

    stack: Stack
    training: PooledRows
    test: PooledRows
    scores: api.Array  # training patients × base models, with a site's own out of fold
    design: api.Design
    k: int

    def aucs(self, sites: tuple[str, ...], seed: int) -> list[list[float | None]]:
        """For each validation set, those of these sites stacked and pooled."""
        level, options, among = self.stack.level, self.training.options, np.isin(self.training.site, sites)
        rows = self.training.rows.take(among)
        trainer = Trainer(rows, options.predictors, self.k, np.random.default_rng(seed), may_use_threads=False)
        models = self._stacked(sites, rows, self.scores[among]), trainer.fit(options.outcome, level, options)
        found = [model.raw(self.test.rows) for model in models]
        sets = self.test.sets(self.design).values()
        return [[self.test.auc(scores, level, in_set) for scores in found] for in_set in sets]

    def _stacked(self, sites: tuple[str, ...], rows: api.Rows, scores: api.Array) -> specialised.Blend:
        """From the trees that the sites sent to the whole network, and sums without noise."""
        options = self.training.options.replace(site_traits=(), outcome_rates=False)
        chosen = np.flatnonzero([site in sites for site in self.stack.sites])
        forests = tuple(self.stack.forests[position] for position in chosen)
        stack = Stack(
            level=self.stack.level,
            sites=tuple(self.stack.sites[position] for position in chosen),
            forests=forests,
            patients=self.stack.patients[chosen],
            predictors=terms.choose_predictors(forests, options, self.design),
            lines=self.stack.lines,
        )
        model, events = MetaModel(stack, options, self.design), rows.codes(options.outcome) >= stack.level
        of_terms = api.modelling.build(model.all_terms, rows)
        of_scores = (scores[:, chosen] @ weights + intercept for weights, intercept in model.scores)
        columns, current = np.column_stack([np.ones(len(rows)), *of_scores, of_terms]), model.start()
        has_term = np.count_nonzero(of_terms, axis=0) >= self.k
        for step in range(1, MAX_STEPS + 1):
            risks = api.modelling.sigmoid(columns @ current)
            gradient, hessian = columns.T @ (events - risks), columns.T * (risks * (1 - risks)) @ columns
            derivatives = Derivatives(gradient, hessian, 0 * gradient, 0 * hessian, np.array(current))
            stack = model.fit(derivatives, has_term, sites, is_last=step == MAX_STEPS)
            current = stack.current
            if not current:
                break
        return stack.stacked()


def curve(
    result: Stacked, training: PooledRows, test: PooledRows, sites: dict[str, api.Site], design: api.Design, seed: int
) -> Curve:
    from joblib import Parallel, delayed

    stack, names = result.stacks[0], np.unique(training.site).tolist()
    scores = np.empty((len(training.rows), len(stack.sites)))
    for column, name, forest in zip(scores.T, stack.sites, stack.forests, strict=True):
        column[:] = forest.raw(training.rows)
        own = stack.out_of_fold(sites[name])
        if own:
            column[training.site == name] = own.raw(training.rows.take(training.site == name))
    subnetworks = _Subnetworks(stack, training, test, scores, design, sites[names[0]].cohort.k)
    rng, draws = np.random.default_rng(seed), training.options.network_size_draws
    sizes = 1 + np.arange(len(names))
    if len(names) > MAX_SIZES:
        sizes = np.unique(np.geomspace(1, len(names), MAX_SIZES).round().astype(int))
    chosen = [tuple(sorted(rng.choice(names, size, replace=False).tolist())) for size in sizes for _ in range(draws)]
    seeds = {draw: int(rng.integers(2**63)) for draw in dict.fromkeys(chosen)}  # the same sites are fitted once
    # LightGBM releases the interpreter's lock, so threads use every core, and they end when the worker does.
    found = Parallel(n_jobs=-1, prefer="threads")(delayed(subnetworks.aucs)(*pair) for pair in seeds.items())
    by_draw = dict(zip(seeds, found, strict=True))
    aucs = np.array([by_draw[draw] for draw in chosen], float).reshape(len(sizes), draws, -1, 2)
    means, sds = aucs.mean(axis=1).round(6).T.tolist(), aucs.std(axis=1).round(6).T.tolist()  # model × set × size
    return {
        name: {
            label: {"sites": sizes.tolist(), "mean": means[model][index], "sd": sds[model][index]}
            for model, label in enumerate((variants.STACKED, variants.POOLED))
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
            marks=tuple(line(model, **points) for model, points in models.items()),
        )
        for name, models in found.items()
    )
    caption = f"The mean over {draws} random draws of sites at each size, with one standard deviation either side."
    return api.Figure(title=f"AUC for {label} as the network grows", panels=tuple(panels), caption=caption)
