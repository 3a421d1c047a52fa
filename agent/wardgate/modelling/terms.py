"""A model's terms and their spelling. Sums are taken on centred and scaled columns, and mapped to the data's units."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, pairwise, product
from math import prod
from typing import Annotated, TypeVar

import numpy as np
from pydantic import Field

from wardgate.study.design import Design, NumberName, VariableName
from wardgate_gate.errors import Refusal
from wardgate_gate.models.columns import Column, Level, One, Product, Spline, Value
from wardgate_gate.record import Record
from wardgate_gate.variables import Number

INTERCEPT = "(Intercept)"
MAX_KNOTS = 20
MAX_COEFFICIENTS = 200
Interaction = Annotated[tuple[VariableName, ...], Field(min_length=1, max_length=4)]
Predictors = tuple[VariableName | Interaction, ...]  # an option: variables, and lists of them for interactions
T = TypeVar("T")


class Knots(Record):
    variable: NumberName = Field(description="The number that enters as a natural cubic spline")
    knots: tuple[float, ...] = Field(min_length=1, max_length=MAX_KNOTS, description="Where the curve may bend")


@dataclass(frozen=True)
class Factor:
    """In the data's units it is origin + spread × its column."""

    label: str
    column: Value | Level | Spline
    origin: float = 0
    spread: float = 1


class Terms:
    """The intercept, then the main effects, then the interactions. A model without an intercept skips position 0.

    `columns`, `labels` and `factors` have an entry for each coefficient. Labels are spelled `age`, `sex[male]`,
    `spline(age)[1]` and `group[treated]:visit`. `positions` gives each term's coefficients. `to_data @ coefficients`
    is in the data's own units. `knots` names the numbers that enter as splines.
    """

    def __init__(
        self, design: Design, predictors: Predictors, knots: Mapping[str, Sequence[float]] | None = None
    ) -> None:
        self.design, self.knots = design, {name: tuple(map(float, at)) for name, at in (knots or {}).items()}
        self.terms = as_terms(predictors)
        self.factors: list[tuple[Factor, ...]] = [()]
        self.positions: dict[tuple[str, ...], list[int]] = {}
        for term in self.terms:
            products = list(product(*(self.factors_of(name, self._may_centre(term)) for name in term)))
            self.positions[term] = list(range(len(self.factors), len(self.factors) + len(products)))
            self.factors += products
        self.labels = [":".join(factor.label for factor in factors) or INTERCEPT for factors in self.factors]
        self.columns = tuple(_column(factors) for factors in self.factors)
        position = {frozenset(factors): at for at, factors in enumerate(self.factors)}
        from_data = np.zeros((len(self.factors),) * 2)
        for at, factors in enumerate(self.factors):
            for dropped in _subsets([factor for factor in factors if factor.origin]):
                kept = frozenset(factors) - set(dropped)
                from_data[position[kept], at] = prod(factor.origin for factor in dropped)
                from_data[position[kept], at] *= prod(factor.spread for factor in kept)
        self.to_data = np.linalg.inv(from_data)

    @property
    def variables(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for term in self.terms for name in term))

    def title(self, term: tuple[str, ...]) -> str:
        return " × ".join(map(self.design.label, term))

    def factors_of(self, name: str, centred: bool = True) -> list[Factor]:
        variable = self.design.variables[name]
        if not isinstance(variable, Number):
            return [Factor(f"{name}[{level}]", Level(variable=name, level=level)) for level in variable.levels[1:]]
        knots = self.knots.get(name)
        if knots:
            columns = (Spline(variable=name, knots=knots, index=index) for index in range(len(knots) + 1))
            return [Factor(f"spline({name})[{column.index + 1}]", column) for column in columns]
        return [Factor(name, Value(variable=name, centred=centred), variable.origin * centred, variable.spread)]

    def _may_centre(self, term: tuple[str, ...]) -> bool:
        """Centring a product brings in its lower-order terms, so it needs them all in the model, and centred too."""
        numbers = [name for name in term if isinstance(self.factors_of(name)[0].column, Value)]
        present = [set(), *map(set, self.terms)]
        return all(set(term) - set(dropped) in present for dropped in _subsets(numbers))


def check_predictors(
    design: Design, predictors: Predictors, splines: Sequence[Knots], outcomes: Collection[str], option: str
) -> None:
    """Refuse, in the words of `option`, what `Terms` or the gate could not take."""
    terms = as_terms(predictors)
    for term in terms:
        for name in term:
            design.variable(name, option)
            if name in outcomes:
                raise Refusal(f"{option}: {name!r} is the outcome, and cannot explain itself. Remove it.")
        _check_once(option, term)
    _check_once(option, [":".join(sorted(term)) for term in terms])
    _check_once("splines", [spline.variable for spline in splines])
    for spline in splines:
        name, number = spline.variable, design.number(spline.variable, "splines")
        low, high = number.range
        if not any(name in term for term in terms):
            raise Refusal(f"splines: {name!r} is not among the {option}. Add it there, or remove its spline.")
        if any(left >= right for left, right in pairwise((low, *spline.knots, high))):
            raise Refusal(f"splines: the knots of {name!r} must rise, and lie strictly between {low:g} and {high:g}.")
        for knot in spline.knots:
            if not number.is_round(knot):
                raise Refusal(
                    f"splines: a knot at {knot:g} could point at one patient. Use a multiple of "
                    f"{number.round_step:g}, such as {number.nearest_round(knot):g}."
                )
    plain = Terms(design, (), {spline.variable: spline.knots for spline in splines})
    size = sum(prod(len(plain.factors_of(name)) for name in term) for term in terms)
    if size > MAX_COEFFICIENTS:
        raise Refusal(f"{option}: these make {size:,} coefficients, and the limit is {MAX_COEFFICIENTS}. Use fewer.")


def _check_once(option: str, names: Sequence[str]) -> None:
    for position, name in enumerate(names):
        if name in names[:position]:
            raise Refusal(f"{option}: {name!r} is named twice. Remove one.")


def as_terms(predictors: Predictors) -> list[tuple[str, ...]]:
    """Each as the names of its variables, with the main effects first."""
    return sorted(((term,) if isinstance(term, str) else tuple(term) for term in predictors), key=len)


def names_in(predictors: Predictors) -> list[str]:
    return [name for term in predictors for name in ((term,) if isinstance(term, str) else term)]


def factors_in(column: Column) -> tuple[Column, ...]:
    return column.factors if isinstance(column, Product) else (column,)


def is_level(column: Column) -> bool:
    """Whether it indicates a level, or a combination of levels."""
    return all(isinstance(factor, Level) for factor in factors_in(column))


def _column(factors: tuple[Factor, ...]) -> Column:
    columns = tuple(factor.column for factor in factors)
    return One() if not columns else columns[0] if len(columns) == 1 else Product(factors=columns)


def _subsets(items: list[T]) -> list[tuple[T, ...]]:
    return [subset for size in range(len(items) + 1) for subset in combinations(items, size)]
