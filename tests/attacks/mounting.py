"""Mounting an attack on any kind of statistic, with few draws.

In these helpers a seed fixes the noise whatever the cohort holds. So two worlds under one seed differ by just what the
target's secret moves, and that is set beside the noise that the figure states. `test_solving_a_reply_for_a_small_count`
checks, for each kind and route, that the noise has its stated size.
"""

from dataclasses import dataclass, field, replace
from functools import cache
from unittest.mock import patch

import numpy as np
import pytest
from scipy.stats import norm

from tests.attacks.guessing import MAX_RIGHT
from tests.attacks.questions import ASKED, Question, Site, cohort_of, routes_of
from tests.support.cohorts import context_of, examine, total
from wardgate_gate.protection import by_site
from wardgate_gate.statistics.base import Statistic
from wardgate_gate.statistics.forest import Trees
from wardgate_gate.statistics.network import Weights

NETWORK = tuple(map(Site, range(3)))
# A fitted model states no noise, and an exact total does not state its jitter. So those are measured.
_DRAWS, _SAMPLING_ERROR = 12, 0.05
_ROUNDING = 1e-3


def on_each(kinds, routes=("site", "total")):
    """Runs a test for each kind and each of its routes."""

    def parametrise(test):
        pairs = [(kind, route) for kind in kinds for route in routes_of(kind) if route in routes]
        ids = [f"{kind.__name__}-{route}" for kind, route in pairs]
        return pytest.mark.parametrize(("kind", "route"), pairs, ids=ids)(test)

    return parametrise


@dataclass(frozen=True)
class Reading:
    """Any output as a vector. A hidden figure is NaN."""

    values: np.ndarray
    variances: np.ndarray  # as stated
    own: np.ndarray  # less the noise on the sizes, which whoever knows the other patients can take off
    exact: np.ndarray
    form: tuple  # the blocks' states, the closed locks and the blocks' names; or a model's inputs


@dataclass(frozen=True)
class Release:
    """A question to the first of these sites, or to all of them for a total."""

    question: Question = field(default_factory=Question)
    sites: tuple = NETWORK
    sign: int = 1  # in the attack's figure
    repeat: int = 1
    options: dict = field(default_factory=dict, compare=False)  # of `Context`

    def in_world(self, **changes):
        return replace(self, sites=tuple(replace(site, **changes) for site in self.sites))

    def drafted(self, kind, route, k=11):
        """The cohorts, their drafts, and the slot."""
        asked, sites = ASKED[kind], self.sites[: None if route == "total" else 1]
        cohorts = [cohort_of(site, asked.criteria(self.question), k) for site in sites]
        drafts = [asked.draft(self.question, cohort, route) for cohort in cohorts]
        return cohorts, drafts, asked.slot(drafts[0], route)

    def bare(self, kind, route):
        """The same figures, without the gate."""
        cohorts, drafts, slot = self.drafted(kind, route)
        if issubclass(kind, Statistic):
            options = self.options | {"route": route, "members": len(cohorts)}
            options["repeated"] = cohorts[0].preparation.repeated
            each = (one.blocks(context_of(its, slot, **options))[1] for one, its in zip(drafts, cohorts, strict=True))
            return np.sum([np.concatenate([block.sums for block in blocks]) for blocks in each], axis=0)
        (draft,), rows = drafts, cohorts[0].train.first
        if kind is Trees:
            return _scores(draft.forest.with_fitted_leaves(rows, rows.values["death"] == 1, 1, 0))
        return draft.trained.flat if kind is Weights else draft.values

    def read(self, kind, route, seed, slot_name=0):
        """It must really leave, or the attack would prove nothing."""
        cohorts, drafts, slot = self.drafted(kind, route)
        options = self.options | {"seed": seed, "repeat": self.repeat, "question": slot_name}
        if route == "total":
            return reading_of(total(drafts, cohorts, slot, **options))
        output, rules = examine(drafts[0], cohorts[0], slot, **options)
        assert not rules
        return reading_of(output)


@cache
def _known_patients():
    return cohort_of(Site(), ASKED[Trees].criteria(None)).train


def _scores(forest):
    rows = _known_patients()
    return forest.raw(rows)[np.argsort(rows.position)[:2]]


def reading_of(output):
    """Trees are read by their scores for the target, and for a patient in `rare`."""
    if hasattr(output, "figures"):
        figures, own = output.figures.select(), output.figures.at_noisy_sizes.variances
        form = output.figures.states, output.figures.closed, output.figures.names
        return Reading(np.where(figures.hidden, np.nan, figures.values), figures.variances, own, figures.exact, form)
    if output.kind == "forest":
        values, form = _scores(output.forest), sorted(output.forest.features)
    else:
        values, form = (output.flat, output.learned) if output.kind == "network" else (output.values, ())
    return Reading(values, *np.zeros((2, len(values))), np.zeros(len(values), bool), tuple(form))


def unscaled():
    """Without the scaling to noisy sizes. It comes after each sum's own noise, which must do by itself."""
    return patch.object(by_site, "_size_factors", lambda blocks, *_: (np.ones(len(blocks)), np.zeros(len(blocks))))


@unscaled()
def assert_keeps_the_secret(kind, route, *releases):
    """Each figure is the releases' signed sum. The attacker may pick any one, to guess the target's secret.

    Against noise they know every other patient. No exact total survives that, so there they know nobody else, and
    need a figure that rests on the target alone.
    """

    def bare(**world):
        return sum(one.sign * one.in_world(**world).bare(kind, route) for one in releases)

    def read(seed=0, **world):
        each = [one.in_world(**world).read(kind, route, seed, at) for at, one in enumerate(releases)]
        values = sum(one.sign * its.values for one, its in zip(releases, each, strict=True))
        exact = np.any([its.exact for its in each], axis=0)
        variances, own = np.sum([(its.variances, its.own) for its in each], axis=0)
        return Reading(values, variances, own, exact, tuple(its.form for its in each))

    assert (np.abs(bare(secret=1) - bare()) > _ROUNDING).any(), "the attack must work without the gate"
    first, second = read(), read(secret=1)
    assert first.form == second.form, "what shows or opens must not tell"
    assert not np.isnan(first.values).all()
    shift, is_statistic = np.abs(second.values - first.values), issubclass(kind, Statistic)

    # The stated noise must be there. Releases that shared a draw would state some that their difference lacks.
    sds = np.sqrt(first.variances)
    is_fixed = (shift > _ROUNDING) & (sds > 0)
    for seed in range(1, 9):
        if is_fixed.any():
            is_fixed &= np.abs(read(seed).values - first.values) < sds / 20
    assert not is_fixed.any(), "a figure lacks its stated noise"

    tells = shift > np.maximum(2 * norm.ppf(MAX_RIGHT) * sds, _ROUNDING)
    if is_statistic:
        assert not (tells & ~first.exact).any(), "the noise does not cover the target"
        assert route == "total" or not first.exact.any()
        for others in (1, 2):
            if tells.any():
                tells &= np.abs(read(others=others).values - first.values) < shift / 2
    else:
        tells[:] = True
    if tells.any():
        worlds = np.array([[read(seed, secret=secret).values[tells] for seed in range(_DRAWS)] for secret in (0, 1)])
        distances = np.abs(np.diff(worlds.mean(axis=1), axis=0)) / np.maximum(worlds.std(axis=1).sum(axis=0), 1e-12)
        assert norm.cdf(distances).max() <= MAX_RIGHT + _SAMPLING_ERROR, "a figure tells the target's secret"
