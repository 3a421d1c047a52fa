"""A site's own trees: the drafts that it offers, and the models that score its patients out of fold."""

from math import ceil

import numpy as np

from wardgate import api
from wardgate.api import specialised
from wardgate_stacking.boosting import Trainer, log_odds
from wardgate_stacking.options import Options
from wardgate_stacking.stack import Folds

# No noise can be added to a split. So only two of the five secret folds choose the splits, and the gate fits the
# leaves on everyone. A patient is then absent from that choice 60% of the time, and whatever the splits show, a guess
# about them is right at most 40% + 60% ÷ 2 = 70% of the time. No study can deal the folds again.
CHOOSING_FOLDS = (0, 1)
_OTHER_FOLDS = (2, 3)  # these choose the splits that score the first two out of fold, which never leave the site
_USUAL_MARGIN = 3  # patients, beyond k, that the gate asks of a leaf


class BaseModels:
    def __init__(self, site: api.Site, options: Options) -> None:
        self._options, self._min_leaf = options, site.cohort.k + _USUAL_MARGIN
        self._rows = site.cohort.train.only(options.outcome, *options.predictors).having(options.outcome).first
        min_leaf = ceil(self._min_leaf * len(CHOOSING_FOLDS) / specialised.FOLDS)
        # A generator for each, so that the other folds' patients cannot move the draws behind what leaves.
        self._trainers = [
            Trainer(self._rows.take(np.isin(self._rows.fold, folds)), options.predictors, min_leaf, rng)
            for folds, rng in zip((CHOOSING_FOLDS, _OTHER_FOLDS), site.rng.spawn(2), strict=True)
        ]

    def fit(self, level: int) -> tuple[list[api.Trees], Folds]:
        """The drafts are shorter and shorter, should the whole forest memorise its patients."""
        options = self._options
        chosen, other = (trainer.fit(options.outcome, level, options) for trainer in self._trainers)
        draft = api.Trees(
            outcome=options.outcome, level=level, forest=chosen, learning_rate=options.learning_rate, l2=options.l2
        )
        lengths = sorted({len(chosen.roots) // parts for parts in (4, 16)} | {0}, reverse=True)
        drafts = [draft, *(draft.replace(forest=chosen.rebuilt(chosen.roots[:length])) for length in lengths)]
        chosen, other = self._pruned(chosen), self._pruned(other)
        forests = (
            self._without(fold, other if fold in CHOOSING_FOLDS else chosen, level) for fold in range(specialised.FOLDS)
        )
        return drafts, Folds(trees=len(chosen.roots), forests=tuple(forests))

    def _pruned(self, forest: specialised.Forest) -> specialised.Forest:
        """About as the gate will prune it."""
        return forest.pruned(forest.sizes(self._rows) >= self._min_leaf)

    def _without(self, fold: int, splits: specialised.Forest, level: int) -> specialised.Forest:
        options = self._options
        events, among = self._rows.codes(options.outcome) >= level, self._rows.fold != fold
        start = splits.replace(base=round(log_odds(events[among]), 2))
        return start.with_fitted_leaves(self._rows, events, options.learning_rate, options.l2, among=among)
