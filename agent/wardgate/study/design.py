"""What a method knows of the study, and the markers that tie an option to a variable."""

from collections.abc import Iterable
from difflib import get_close_matches
from functools import cached_property
from typing import Annotated, Literal

from pydantic import Field

from wardgate.study.spelling import abridged
from wardgate_gate.cohort.criteria import Part, Split
from wardgate_gate.errors import Refusal
from wardgate_gate.record import Record
from wardgate_gate.variables import Category, Number, Variable

Question = Literal["describe", "association", "time-to-event", "change", "prediction", "sites"]

# A form offers only suitable variables for an option of one of these types.
VariableName = Annotated[str, Field(json_schema_extra={"variable": "any"})]
NumberName = Annotated[str, Field(json_schema_extra={"variable": "number"})]
CategoryName = Annotated[str, Field(json_schema_extra={"variable": "category"})]


def suggestion(given: str, valid: Iterable[str]) -> str:
    """A sentence with the nearest valid spelling, or else the choices."""
    choices = {name.casefold(): name for name in valid}
    nearest = get_close_matches(given.casefold(), choices, n=1)
    if nearest:
        return f"Did you mean {choices[nearest[0]]!r}?"
    return f"Choose from: {abridged(list(choices.values()), 20)}." if choices else "There are none."


class Design(Record):
    variables: dict[str, Variable]
    sites: tuple[str, ...]  # the roster, in order of name
    evaluate_only: tuple[str, ...] = ()  # all their patients are in the test part
    traits: dict[str, tuple[str, ...]] = {}  # trait → the sites that have it
    split: Split = Split()
    repeated: bool = False  # whether a patient may have several rows
    # The sites whose patients are in the network's totals. Empty before they have joined, and if under three did.
    members: tuple[str, ...] = ()

    @cached_property
    def stored(self) -> bytes:
        return self.to_bytes()

    def label(self, name: str) -> str:
        """What tables and figures call a variable."""
        return self.variables[name].label or name

    def has_part(self, site: str, part: Part) -> bool:
        """Whether the study means this site to have patients in the part."""
        return part == "test" if site in self.evaluate_only else part == "train" or self.split.has(part)

    def variable(self, name: str, option: str) -> Number | Category:
        """The variable that an option names, or a refusal that names the option."""
        if name not in self.variables:
            raise Refusal(f"{option}: the study has no variable {name!r}. {suggestion(name, self.variables)}")
        return self.variables[name]

    def number(self, name: str, option: str) -> Number:
        variable = self.variable(name, option)
        if not isinstance(variable, Number):
            raise Refusal(f"{option}: {name!r} is a category. Choose a number.")
        return variable

    def category(self, name: str, option: str) -> Category:
        variable = self.variable(name, option)
        if not isinstance(variable, Category):
            raise Refusal(f"{option}: {name!r} is a number. Choose a category.")
        return variable
