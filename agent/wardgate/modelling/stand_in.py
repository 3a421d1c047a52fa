"""The stand-in: a synthetic table with the network's means and covariances.

Newton's method knows only a likelihood's first two derivatives. The stand-in's likelihood supplies the higher ones,
which halves the rounds that a fit needs.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from wardgate.modelling.optimiser import newton
from wardgate.modelling.terms import factors_in
from wardgate_gate.arrays import Array
from wardgate_gate.cohort.rows import Rows
from wardgate_gate.errors import Refusal
from wardgate_gate.models.columns import Column, Level, One, Value, build, variables_of
from wardgate_gate.variables import MAX_STEPS, Category, Number

Variables = Mapping[str, Number | Category]
MAX_ROWS = 40_000
_ROWS_A_COLUMN = 3000
_PILOT_ROWS = 2000
_MIN_VARIANCE = 1e-11
_TAIL_SHARE = 1e-3
_TAIL_SDS = 20  # further out in a wide range, a count's mean would outweigh all the other rows
_MIN_DRAWN_SHARE = 0.02  # a rarer level is drawn this often, and weighted down


@dataclass(frozen=True)
class StandIn:
    rows: Rows
    weights: Array  # they sum to 1


def draw_table(variables: Variables, columns: Sequence[Column], moments: Array, min_share: float = 1e-6) -> StandIn:
    """`moments` is the mean of x·x′ over the patients, for columns of which the first is `One`. It may be noisy.

    Each variable is drawn from its linear regression on those before it. The same arguments give the same table.
    A level under `min_share` of the patients is drawn independently of the rest, since its moments are mostly noise.
    """
    rng, size = np.random.default_rng(0), min(MAX_ROWS, _ROWS_A_COLUMN * len(columns))
    factors = [factor for column in columns for factor in factors_in(column)]
    may_lack = {factor.variable for factor in factors if isinstance(factor, Level) and factor.level is None}
    names = sorted(variables_of(columns), key=lambda name: (isinstance(variables[name], Number), name))
    features = {name: _features(name, variables[name], name in may_lack) for name in names}
    wanted = [One(), *(column for name in names for column in features[name])]

    # A spline's columns span the number itself, so its moments follow from theirs.
    pilot = Rows.of(variables, {"": np.zeros(10 * len(columns) + _PILOT_ROWS)})
    pilot = pilot.with_values({name: _uniform(rng, variables[name], len(pilot), name in may_lack) for name in names})
    combination = np.linalg.lstsq(build(columns, pilot), build(wanted, pilot))[0]
    second = combination.T @ moments @ combination

    is_rare = np.array([isinstance(column, Level) for column in wanted]) & (second[0] < min_share)
    means = np.where(is_rare, np.maximum(second[0], 1e-9), second[0])
    second = np.where(is_rare | is_rare[:, None], np.outer(means, means), second)
    second[is_rare, is_rare] = means[is_rare]

    drawn, weights, values = np.ones((size, len(wanted)), order="F"), np.ones(size), {"": np.zeros(size)}
    done = 1
    for name in names:
        variable, own = variables[name], slice(done, done + len(features[name]))
        earlier = second[:done, :done]
        slopes = np.linalg.lstsq(earlier + 1e-6 * np.diag(np.abs(earlier.diagonal())), second[:done, own])[0]
        expected = drawn[:, :done] @ slopes
        if isinstance(variable, Category):
            values[name], weights = _draw_level(rng, expected, second[0, own], weights)
        else:
            total = second[done, done] - second[0, done] ** 2
            total = total if total > _MIN_VARIANCE else 1  # a column that is held has none
            residual = second[done, done] - second[done, :done] @ slopes[:, 0]
            values[name] = _draw_number(rng, variable, expected[:, 0], max(residual, 0.02 * total), weights)
            if name in may_lack:
                lacks, weights = _draw_level(rng, expected[:, 1:], second[0, own][1:], weights)
                values[name][lacks == 1] = np.nan
        drawn[:, own], done = build(features[name], Rows.of(variables, values)), own.stop
    return StandIn(Rows.of(variables, values), weights / weights.sum())


def check_steepness(variables: Variables, columns: Sequence[Column], coefficients: Array) -> None:
    """Of the gate's columns. It opens no sums at a slope that could act as a cut between two patients' values."""
    rng, names = np.random.default_rng(0), sorted(variables_of(columns))
    rows = Rows.of(variables, {"": np.zeros(_PILOT_ROWS)})
    rows = rows.with_values({name: _uniform(rng, variables[name], _PILOT_ROWS, False) for name in names})
    for column, change in zip(columns, np.abs(coefficients) * np.ptp(build(columns, rows), axis=0), strict=True):
        for name in sorted(column.uses) if change > MAX_STEPS else ():
            if isinstance(number := variables[name], Number):
                raise Refusal(
                    f"The range of {name}, {number.range[0]:g} to {number.range[1]:g}, is far wider than its values, "
                    "so the gate cannot tell its effect from a cut that picks out one patient. Narrow its `range`."
                )


def with_tails(table: StandIn) -> StandIn:
    """Adds rows of little weight in which one number is far from its mean, for `raked` to give weight to."""
    rng, rows = np.random.default_rng(1), table.rows
    numbers = {name: variable for name in rows.values if isinstance(variable := rows.variables.get(name), Number)}
    size, added = len(rows), len(rows) // 4
    values = {name: np.append(column, column[:added]) for name, column in rows.values.items()}
    for at, (name, number) in enumerate(numbers.items()):
        chosen = values[name][size + at :: len(numbers)]
        drawn = rows.values[name]
        reach = np.nanmean(drawn) + _TAIL_SDS * np.nanstd(drawn) * np.array([-1, 1])
        low, high = reach.clip(*number.range)
        chosen[:] = rng.uniform(low, high, len(chosen))
    weights = np.append(table.weights, _TAIL_SHARE * table.weights[:added] * size / added)
    return StandIn(Rows.of(rows.variables, values), weights / weights.sum())


def raked(weights: Array, features: Array, totals: Array) -> Array:
    """The nearest weights, in entropy, under which the features have about these totals (Deville and Särndal, 1992)."""
    scales = np.sqrt(weights @ features**2 * weights.sum()) + 1e-300
    features, totals, size = features * (weights.sum() / scales), totals / scales, weights.sum()
    shares, ridge = weights / size, 1e-6

    def tilted(tilts: Array) -> Array:
        return shares * np.exp(np.minimum(features @ tilts, 50))

    def dual(tilts: Array) -> tuple[float, Array, Array]:
        trial = tilted(tilts)
        value = tilts @ totals - trial.sum() - ridge * tilts @ tilts / 2
        curvature = features.T * trial @ features + ridge * np.eye(len(tilts))
        return value, totals - trial @ features - ridge * tilts, curvature

    return size * tilted(newton(dual, np.zeros(len(totals)), max_step=np.inf)[0])


def _features(name: str, variable: Number | Category, may_lack: bool) -> list[Column]:
    missing: list[Column] = [Level(variable=name, level=None)] if may_lack else []
    if isinstance(variable, Number):
        return [Value(variable=name), *missing]
    return [*(Level(variable=name, level=level) for level in variable.levels[1:]), *missing]


def _uniform(rng: np.random.Generator, variable: Number | Category, size: int, may_lack: bool) -> Array:
    if isinstance(variable, Category):
        return rng.integers(variable.missing_code + may_lack, size=size)
    return np.where(rng.random(size) < 0.2 * may_lack, np.nan, rng.uniform(*variable.range, size))


def _draw_number(rng: np.random.Generator, number: Number, expected: Array, variance: float, weights: Array) -> Array:
    """From a beta distribution on the range. It is close to normal, unless the mean is near an end, which skews it."""
    (low, high), unit = number.range, number.spread / (number.range[1] - number.range[0])
    means = (number.origin - low) / (high - low) + unit * expected
    centre = np.clip(np.average(means, weights=weights), 1e-6, 1 - 1e-6)
    means = np.clip(means, centre / 20, 1 - (1 - centre) / 20)
    concentration = max(np.average(means * (1 - means), weights=weights) / (variance * unit**2) - 1, 0.05)
    return low + (high - low) * rng.beta(concentration * means, concentration * (1 - means))


def _draw_level(rng: np.random.Generator, expected: Array, shares: Array, weights: Array) -> tuple[Array, Array]:
    """`expected` and `shares` are for every level but the first."""
    shares = np.maximum(np.append(1 - shares.sum(), shares), 1e-9)
    others = np.ascontiguousarray(expected.T)  # a row for each level, since sums along short rows are slow
    chances = np.maximum(np.vstack([1 - others.sum(axis=0), others]), 0.02 * shares[:, None])
    boosts = np.maximum(1, _MIN_DRAWN_SHARE / shares)
    cumulative = list(accumulate(chances * boosts[:, None]))
    draws = rng.random(len(expected)) * cumulative[-1]
    codes = sum((draws > below for below in cumulative[:-1]), np.zeros(len(draws), np.intp))
    weights = weights * cumulative[-1] / chances.sum(axis=0) / boosts[codes]
    drawn = np.bincount(codes, weights, len(shares))
    return codes, weights * shares[codes] / drawn[codes]
