"""Follow-up, and the life table behind a survival curve. No time leaves, and only counts of events are ever exact."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from wardgate_gate.arrays import Array
from wardgate_gate.cohort.criteria import Criterion
from wardgate_gate.cohort.rows import Rows
from wardgate_gate.plan import Slot
from wardgate_gate.protection.blocks import COUNT_SD, Block, Condition, Estimate
from wardgate_gate.record import Record
from wardgate_gate.statistics import tables
from wardgate_gate.statistics.base import Statistic, SumsOutput
from wardgate_gate.statistics.context import Context
from wardgate_gate.statistics.sample import Sample, quoted
from wardgate_gate.variables import MAX_STEPS, Category, Number

MAX_AT_RISK_TIMES = 8  # one patient is in each of these counts


class FollowUp(Record):
    """The event's first level is censoring, and each other one is a cause. A patient's first row counts."""

    time: str
    event: str
    entry: str | None = None
    horizon: float | None = None
    having: tuple[str, ...] = ()  # further variables that its complete cases have
    only: tuple[Criterion, ...] = ()

    @property
    def _needed(self) -> frozenset[str]:
        return frozenset({self.time, self.event, self.entry or self.time, *self.having})

    @property
    def uses(self) -> frozenset[str]:
        return self._needed | {criterion.variable for criterion in self.only}

    @property
    def name(self) -> str:
        entry, horizon = self.entry and quoted(self.entry), self.horizon
        return f"{quoted(self.time)}{f' since {entry}' if entry else ''}{f' up to {horizon!r}' if horizon else ''}"

    def sample(self, context: Context, also: frozenset[str]) -> Sample:
        return context.complete_cases(self._needed | also, "patients", self.only)

    def end(self, rows: Rows, *cuts: float) -> float:
        """The end of follow-up, once it and these cuts have been checked."""
        number, event = rows.variables[self.time], rows.variables[self.event]
        if not (isinstance(number, Number) and number.range[0] >= 0 and isinstance(event, Category)):
            raise ValueError("follow-up needs a time that cannot be negative, and a category for its event")
        end = number.range[1] if self.horizon is None else self.horizon
        if not all(0 < cut <= end <= number.range[1] and number.is_round(cut) for cut in (*cuts, end)):
            raise ValueError(f"cuts in {self.time} must be multiples of {number.round_step:g}, within follow-up")
        return end

    def of(self, rows: Rows) -> tuple[Array, Array, Array]:
        """Each patient's entry, exit and cause. They are at risk after entry; one who is at time 0 has entry −1."""
        time, end = rows.values[self.time], self.end(rows)
        leaves = np.clip(time, 0, end)
        enters = rows.values[self.entry] if self.entry else np.zeros(len(rows))
        enters = np.where(enters > 0, np.minimum(enters, leaves), -1.0)
        return enters, leaves, np.where((time <= end) & (enters < leaves), rows.values[self.event], 0)

    def is_first(self, context: Context, steps: str = "") -> bool:
        """Whether this is the one follow-up, or the one set of `steps` in it, that the release lets be exact.

        Two could differ by one patient. So the first claims the time, the event and all from their columns.
        """
        names = {name for own in (self.time, self.event) for name in (own, *context.related.get(own, ()))}
        kind, division = ("steps", steps) if steps else ("follow-up", self.name)
        claims = [context.is_first_choice(f"{kind} of {name}", division) for name in sorted(names)]
        return all(claims)


class LifeTableOutput(SumsOutput):
    """Its estimates leave out the noise on a group's size, which cancels in a curve."""

    kind: Literal["life-table"] = "life-table"
    size: tuple[int, int]  # groups, and levels of the event
    balance: tables.Balance

    @property
    def counts(self) -> Estimate:
        """Patients by group and by the event's level, whatever their time."""
        sent = tables.reshaped(self.figures.at_noisy_sizes.select(), self.size, slice(math.prod(self.size)))
        return tables.unbalanced(sent, self.balance, np.zeros(self.size, bool))

    def of_group(self, group: int, title: str) -> Estimate:
        """The title is "cause 1" and so on, "unfollowed", "timing", "censored", "entered" or "at risk"."""
        return self.figures.at_noisy_sizes.select(f"group {group + 1}, {title}: ")

    def in_words(self) -> str:
        return "The numbers of patients who had the event, or left follow-up, in each of several spans of time."


class LifeTable(Statistic):
    """`cuts` has, for each level of `by`, the times that end its steps. A step includes its end.

    For each group it gives each cause's events in each step; those outside follow-up; the sum of how far through their
    steps the events were; the censored and the late entrants, each shared between the two nearest cuts; and the
    numbers at risk at `at_risk`. All have noise. With `exact`, a step's events open where they and the group's last
    step's reach k. That last step never opens, so the group's total less its exact steps is never a small count.
    """

    output_type = LifeTableOutput
    is_on_complete_cases = True
    kind: Literal["life-table"] = "life-table"
    follow_up: FollowUp
    by: str | None = None
    cuts: tuple[Annotated[tuple[float, ...], Field(max_length=MAX_STEPS)], ...]
    at_risk: Annotated[tuple[float, ...], Field(max_length=MAX_AT_RISK_TIMES)] = ()
    exact: bool = False

    @model_validator(mode="after")
    def _rises(self) -> Self:
        if any(a >= b for times in (*self.cuts, self.at_risk) for a, b in pairwise(times)):
            raise ValueError("times must rise")
        return self

    @property
    def uses(self) -> frozenset[str]:
        return self.follow_up.uses | ({self.by} if self.by else set())

    def fits(self, slot: Slot) -> bool:
        return len(self.cuts) == slot.shape[0] and self.by not in (self.follow_up.time, self.follow_up.event)

    def blocks(self, context: Context) -> tuple[SumsOutput, Sequence[Block]]:
        follow_up, names = self.follow_up, (*([self.by] if self.by else []), self.follow_up.event)
        sample, variables = follow_up.sample(context, frozenset(names)), context.cohort.variables
        end = follow_up.end(sample.rows, *self.at_risk, *(cut for cuts in self.cuts for cut in cuts))
        groups = variables[self.by].missing_code if self.by else 1
        if len(self.cuts) != groups or any(end in cuts for cuts in self.cuts) or variables[names[0]].type != "category":
            raise ValueError("a life table needs a category's levels, each with cuts before the end of follow-up")
        # Bands of the time have exact counts of their own, which a step could be subtracted from.
        is_banded = any(variables[name].type == "category" for name in context.related.get(follow_up.time, ()))
        may_open = self.exact and not is_banded and sample.exact_if is not None and any(self.cuts)
        division = repr((follow_up.name, names, self.cuts, sample.shared))
        may_open = may_open and follow_up.is_first(context) and follow_up.is_first(context, division)

        cells, balance = tables.cells_of(sample, names)
        known = [cell for cell in cells if all(code != variables[name].missing_code for name, code in cell)]
        blocks, times = [tables.count_block(sample, cell) for cell in known], follow_up.of(sample.rows)
        for group, cuts in enumerate(self.cuts):
            blocks += self._of_group(sample, group, np.array([0, *cuts, end]), times, may_open)
        size = (groups, variables[follow_up.event].missing_code)
        output = LifeTableOutput(size=size, balance=balance if self.by else (None, *balance))
        return output, sample.with_its_noise(blocks)

    def _of_group(
        self, sample: Sample, group: int, edges: Array, times: Sequence[Array], may_open: bool
    ) -> list[Block]:
        follow_up, cell = self.follow_up, ((self.by, group),) if self.by else ()
        inside, event = sample.flags(cell), quoted(follow_up.event)
        enters, leaves, cause = (values[inside] for values in times)
        step, share = _positions(leaves, edges)
        levels, steps = sample.rows.variables[follow_up.event].missing_code, len(edges) - 1
        events = np.bincount(step + steps * cause.astype(np.intp), minlength=levels * steps).reshape(levels, steps)
        # By site a group's figures show or hide together, so that no curve is made from some of them.
        behind = [sample.count(cell), sample.count(cell, (f"with {event} in {follow_up.name}", times[2] > 0))]
        of_whom = f"{event} in {follow_up.name} at {edges.tolist()} among {sample.spell(cell)}"

        def noisy(title: str, sums: Array, sensitivity: float, rests_on: Sequence[Condition] = behind) -> Block:
            return Block(
                name=f"group {group + 1}, {title}: {of_whom}",
                sums=sums.astype(float),
                sensitivity=sensitivity,
                rests_on=rests_on,
                exact=None,
                exact_if=(),
                grows_with=tables.size_of(sample, cell),
                shared=sample.shared,
            )

        def count(title: str, name: str, patients: int, exact_if: Sequence[Condition] | None = None) -> Block:
            own = Condition(f"group {group + 1}, {title}: {name}", int(patients), turn=sample.turn)
            return Block.count(own, exact_if and (own, *exact_if), sample.shared, tables.size_of(sample, cell))

        blocks = []
        for code in range(1, levels):
            title, with_cause = f"cause {code}", (*cell, (follow_up.event, code))
            if not may_open:
                blocks.append(noisy(title, events[code], COUNT_SD))
                continue
            spans = (f"{start:.12g} to {stop:.12g}" for start, stop in pairwise(edges))
            names = [f"{sample.spell(with_cause)}, {follow_up.name} {span}" for span in spans]
            last = count(title, names[-1], events[code, -1])
            needs = sample.conditions(with_cause[-1:])
            exact_if = None if needs is None else (*last.rests_on, *needs)
            blocks += [
                *(count(title, name, n, exact_if) for name, n in zip(names[:-1], events[code], strict=False)),
                last,
            ]
        if follow_up.horizon or follow_up.entry:
            recorded = sample.rows.values[follow_up.event][inside]
            blocks.append(noisy("unfollowed", np.bincount(recorded[cause == 0], minlength=levels)[1:], COUNT_SD))
        blocks.append(noisy("timing", share[cause > 0].sum(keepdims=True), 1))
        blocks.append(noisy("censored", _shared_out(leaves[cause == 0], edges), math.sqrt(2)))
        if follow_up.entry:
            blocks.append(noisy("entered", _shared_out(enters, edges), math.sqrt(2)))
        for time in self.at_risk:
            name = f"{sample.spell(cell)}, at {time:.12g} of {follow_up.name}"
            blocks.append(count("at risk", name, ((enters < time) & (time <= leaves)).sum()))
        return blocks


def _positions(times: Array, edges: Array) -> tuple[Array, Array]:
    """Each time's step, and how far through it the time is, from 0 to 1."""
    step = np.searchsorted(edges[1:-1], times)
    return step, np.clip((times - edges[step]) / np.diff(edges)[step], 0, 1)


def _shared_out(times: Array, edges: Array) -> Array:
    """Each patient adds 1, split between their step's two ends by nearness. Changing one moves it by at most √2."""
    step, share = _positions(times, edges)
    return np.bincount(step, 1 - share, len(edges)) + np.bincount(step + 1, share, len(edges))
