"""The curves' exchanges: a noisy table on a grid of times, and then the steps that it shows to be large enough."""

from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np

from wardgate import api
from wardgate.api import specialised
from wardgate_survival import life_table
from wardgate_survival.curves import curve_of, shown
from wardgate_survival.life_table import LifeTable, bins_for, choose_cuts, round_times
from wardgate_survival.messages import Curves, CurveState, Interval, TableTask
from wardgate_survival.options import Options

EVERYONE = "all"
_AT_RISK_TIMES = 7


@dataclass(frozen=True)
class CurveRounds:
    options: Options
    design: api.Design

    @property
    def labels(self) -> tuple[str, ...]:
        return self.design.category(self.options.by, "by").levels if self.options.by else (EVERYONE,)

    @property
    def _time(self) -> api.Number:
        return self.design.number(self.options.time, "time")

    @property
    def _end(self) -> float:
        return self.options.end(self.design)

    def _grid(self, until: float, events: float) -> TableTask:
        causes = len(self.design.category(self.options.event, "event").levels) - 1
        times = {*round_times(self._time, until, bins_for(events / len(self.labels) / causes)), *self.options.times}
        return TableTask(cuts=(tuple(sorted(times - {self._end})),) * len(self.labels))

    def start(self, events: float) -> CurveState:
        """`events` is a rough count."""
        return CurveState(asked=self._grid(self._end, events))

    def tables(self, state: CurveState) -> list[LifeTable]:
        assert state.grid is not None
        tables = [life_table.from_grid(state.grid, group, state.edges) for group in range(len(self.labels))]
        if state.steps:
            return [table.given_steps(state.steps, group, state.cuts[group]) for group, table in enumerate(tables)]
        return tables

    def advance(self, state: CurveState, output: specialised.LifeTableOutput) -> CurveState:
        assert state.asked is not None
        if state.asked.exact:
            return state.replace(asked=None, steps=output, cuts=state.asked.cuts, at_risk=state.asked.at_risk)
        is_first = state.grid is None
        state = state.replace(grid=output, edges=(0, *state.asked.cuts[0], self._end))
        tables, k = self.tables(state), output.figures.k
        everyone = reduce(add, tables)
        followed = everyone.followed(k)
        if not followed:
            return state.replace(asked=None)
        until = state.edges[followed.stop]
        finer = self._grid(state.edges[min(followed.stop + 1, len(state.edges) - 1)], everyone.events.sum())
        # A generous range leaves most of the grid empty. That costs one more exchange.
        if is_first and len(followed) < 16 and sum(cut < until for cut in finer.cuts[0]) > 2.5 * len(followed):
            return state.replace(asked=finer)
        cuts = tuple(choose_cuts(table, k) for table in tables)
        return state.replace(
            asked=TableTask(cuts=cuts, at_risk=round_times(self._time, until, _AT_RISK_TIMES), exact=True)
        )

    def curves(self, state: CurveState) -> Curves:
        assert state.grid is not None
        tables, k, times = self.tables(state), state.grid.figures.k, self.options.times
        followed = [table.followed(k) for table in tables]
        until = min((state.edges[bins.stop] for bins in followed if bins), default=0)
        cuts = state.cuts or [choose_cuts(table, k) for table in tables]
        groups = [
            curve_of(label, table, group_cuts, k, times, until).replace(at_risk=self._at_risk(state, group, table, k))
            for group, (label, table, group_cuts) in enumerate(zip(self.labels, tables, cuts, strict=True))
        ]
        overall = None
        if self.options.by:
            everyone = reduce(add, tables)
            overall = curve_of(EVERYONE, everyone, choose_cuts(everyone, k), k, times, until)
        return Curves(
            k=k,
            groups=tuple(groups),
            overall=overall,
            at_risk_times=(0, *state.at_risk) if state.steps else (),
            mean_until=until,
            differences={
                curve.label: _difference(curve.restricted_mean, groups[0].restricted_mean)
                for curve in groups[1:]
                if curve.restricted_mean and groups[0].restricted_mean
            },
        )

    def _at_risk(self, state: CurveState, group: int, table: LifeTable, k: int) -> tuple[str, ...]:
        if not (state.steps and state.grid):
            return ()
        sent = state.steps.of_group(group, "at risk")
        at_start = state.grid.of_group(group, "entered").values[0] if self.options.entry else table.patients
        counts = np.append(at_start, sent.values)
        if not self.options.entry:  # noise must not make them rise
            counts = np.minimum.accumulate(counts)
        return tuple(
            f"<{k}" if shown(count, k) is None else f"{'≥' if lacks_a_site else ''}{count:,.0f}"
            for count, lacks_a_site in zip(counts, (table.is_partial, *sent.hidden), strict=True)
        )


def _difference(mean: Interval, reference: Interval) -> Interval:
    estimate = mean.estimate - reference.estimate
    margin = np.hypot(mean.high - mean.estimate, reference.high - reference.estimate)
    return Interval(estimate=estimate, low=estimate - margin, high=estimate + margin)
